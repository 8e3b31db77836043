//! Fortran's array sections, in which a datatype counts as if the elements lay side by side.

#![forbid(unsafe_code)]

use std::collections::VecDeque;

use super::{Constructor, Datatype, Field, Unit};
use crate::{Result, fail};

/// `extent` parts of a section, `stride` bytes apart.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Dimension {
    pub extent: usize,
    pub stride: isize,
}

/// Some elements of an array. It is not empty.
#[derive(Clone, Debug)]
pub struct Section {
    /// The bytes in an element.
    pub element: usize,
    /// The one that varies fastest comes first.
    pub dimensions: Vec<Dimension>,
}

impl Section {
    /// A datatype of which one item, at the first element, is `count` items of `datatype` within the section.
    pub fn datatype_for(mut self, count: usize, datatype: &Datatype) -> Result<Datatype> {
        if datatype.size_of(count)? == 0 {
            return Datatype::derive(Constructor::Contiguous { count, item: datatype.clone() });
        }
        let (span, bytes) = (datatype.span(count), self.element * elements(&self.dimensions));
        if span.start < 0 || span.end as usize > bytes {
            fail!(
                Count,
                "the count and datatype reach bytes {span:?}, but the array section has only {bytes}"
            );
        }
        while let Some(&Dimension { extent, stride }) = self.dimensions.first()
            && stride == self.element as isize
        {
            self.element *= extent;
            self.dimensions.remove(0);
        }
        let divides = |item: &Datatype| {
            let is_within_extent =
                item.true_lb() >= 0 && item.true_lb() + item.true_extent() <= item.extent();
            is_within_extent && self.element.is_multiple_of(item.extent() as usize)
        };
        let basic =
            datatype.element().map(Datatype::from).filter(|_| datatype.is_dense() && datatype.true_lb() == 0);
        match basic {
            _ if divides(datatype) => self.items(count, datatype),
            Some(basic) if basic.is_dense() && divides(&basic) => {
                self.items(count * datatype.size() / basic.size(), &basic)
            }
            _ => self.piece_by_piece(count, datatype),
        }
    }

    /// The case in which each element holds a whole number of items.
    fn items(&self, count: usize, item: &Datatype) -> Result<Datatype> {
        let in_element = Dimension { extent: self.element / item.extent() as usize, stride: item.extent() };
        first_items(count, item, &[&[in_element], &self.dimensions[..]].concat())
    }

    fn piece_by_piece(&self, count: usize, datatype: &Datatype) -> Result<Datatype> {
        let (mut basics, mut fields) = (VecDeque::new(), Vec::new());
        datatype.for_each_element(count, &mut |basic, many| basics.push_back((basic, many * basic.size())));
        basics.retain(|&(_, bytes)| bytes > 0);
        datatype.for_each_stride(0..count * datatype.size(), |stride| {
            for run in 0..stride.count {
                let mut at = (stride.offset + run as isize * stride.step) as usize;
                let end = at + stride.len;
                while at < end
                    && let Some(&mut (basic, ref mut left)) = basics.front_mut()
                {
                    let bytes = (end - at).min(*left).min(self.element - at % self.element);
                    // One that lies across a gap can only go as bytes.
                    let is_whole = left.is_multiple_of(basic.size()) && bytes.is_multiple_of(basic.size());
                    let item = if is_whole { basic.into() } else { Datatype::BYTE };
                    fields.push(Field { count: bytes / item.size(), offset: self.offset_of(at), item });
                    (at, *left) = (at + bytes, *left - bytes);
                    basics.pop_front_if(|(_, left)| *left == 0);
                }
            }
        });
        Datatype::derive(Constructor::Struct { fields })
    }

    /// Where the byte lies that would be at `position` without the gaps.
    fn offset_of(&self, position: usize) -> isize {
        let (mut index, mut offset) = (position / self.element, (position % self.element) as isize);
        for Dimension { extent, stride } in &self.dimensions {
            offset += (index % extent) as isize * stride;
            index /= extent;
        }
        offset
    }
}

fn elements(dimensions: &[Dimension]) -> usize {
    dimensions.iter().map(|dimension| dimension.extent).product()
}

/// The first `count` items of an array of them: whole parts of the last dimension, and then some of the next part.
fn first_items(count: usize, item: &Datatype, dimensions: &[Dimension]) -> Result<Datatype> {
    let Some((&Dimension { stride, .. }, inner)) = dimensions.split_last() else { return Ok(item.clone()) };
    let in_part = elements(inner);
    let (parts, rest) = (count / in_part, count % in_part);
    let part = first_items(in_part, item, inner)?;
    let whole = Datatype::derive(Constructor::Vector {
        count: parts,
        block: 1,
        stride,
        unit: Unit::Bytes,
        item: part,
    })?;
    if rest == 0 {
        return Ok(whole);
    }
    let pieces = [(0, whole), (parts as isize * stride, first_items(rest, item, inner)?)];
    Datatype::derive(Constructor::Struct {
        fields: pieces.map(|(offset, item)| Field { count: 1, offset, item }).into(),
    })
}
