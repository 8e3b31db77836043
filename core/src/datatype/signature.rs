//! The sequence of basic elements in a datatype, whatever their places.

#![forbid(unsafe_code)]

use super::{Constructor, Datatype, Predefined};

/// A summary of a datatype's signature.
#[derive(Clone, Copy)]
pub(super) struct Signature {
    /// The predefined type of all the data, if there is data and just one such type.
    element: Option<Predefined>,
    elements: usize,
    external_size: usize,
    alignment: usize,
}

/// By the datatype's code.
static PREDEFINED: [Signature; 128] = {
    let (mut table, mut at) = ([Signature::EMPTY; 128], 0);
    while at < Predefined::ALL.len() {
        let which = Predefined::ALL[at];
        table[which as usize] = Signature {
            element: Some(which),
            elements: (which.size() > 0) as usize + which.pair().is_some() as usize,
            external_size: which.external_size(),
            alignment: which.alignment(),
        };
        at += 1;
    }
    table
};

impl Signature {
    const EMPTY: Self = Self { element: None, elements: 0, external_size: 0, alignment: 1 };

    /// No sum overflows: each is at most `size`, or twice that for addresses on a 32-bit machine.
    #[inline]
    pub fn of(constructor: &Constructor, size: usize) -> Self {
        let mut whole = Self::EMPTY;
        constructor.parts(size).enumerate().for_each(|(index, (item, count))| {
            let item = item.signature();
            whole.element = item.element.filter(|&element| index == 0 || whole.element == Some(element));
            whole.elements += count * item.elements;
            whole.external_size += count * item.external_size;
            whole.alignment = whole.alignment.max(item.alignment);
        });
        whole
    }

    /// The size of each basic element, if they are all of one type, and otherwise 1.
    #[inline]
    pub fn grain(&self) -> usize {
        self.element.filter(|basic| basic.pair().is_none()).map_or(1, |basic| basic.size().max(1))
    }
}

impl Datatype {
    #[inline]
    fn signature(&self) -> &Signature {
        self.either(|which| &PREDEFINED[which as usize], |it| &it.signature)
    }

    /// The one predefined datatype that all the data is made of, if there is one.
    #[inline]
    pub fn element(&self) -> Option<Predefined> {
        self.either(Some, |it| it.signature.element)
    }

    /// The number of basic elements in one item. A pair has two.
    pub fn elements(&self) -> usize {
        self.signature().elements
    }

    /// Bytes that one item takes in the `external32` representation.
    pub fn external_size(&self) -> usize {
        self.signature().external_size
    }

    /// The strictest alignment among the elements.
    pub fn alignment(&self) -> usize {
        self.signature().alignment
    }

    /// The number of basic elements in `bytes` packed bytes, unless they end inside one.
    pub fn elements_in(&self, bytes: usize) -> Option<usize> {
        let (elements, left_over) = self.measure(bytes, Self::size, Self::elements);
        (left_over == 0).then_some(elements)
    }

    /// The packed size of the first `elements` basic elements of an array, if that can be addressed.
    pub fn size_of_elements(&self, elements: usize) -> Option<usize> {
        let (bytes, left_over) = self.measure(elements, Self::elements, Self::size);
        (left_over == 0 && isize::try_from(bytes).is_ok()).then_some(bytes)
    }

    /// The packed size of the whole elements among `bytes` bytes of `external32` data.
    pub fn size_of_external(&self, bytes: usize) -> usize {
        self.measure(bytes, Self::external_size, Self::size).0
    }

    /// Takes whole elements from the start of an array until `amount`, measured by `given`, is used up.
    /// Returns how much they are by `wanted`, and what is left of `amount`.
    fn measure(
        &self,
        mut amount: usize,
        given: impl Fn(&Self) -> usize,
        wanted: impl Fn(&Self) -> usize,
    ) -> (usize, usize) {
        let Some(items) = amount.checked_div(given(self)) else { return (0, amount) };
        let mut total = items.saturating_mul(wanted(self));
        amount %= given(self);
        if amount == 0 {
            return (total, 0);
        }
        let mut parts = self.parts().into_iter();
        while let Some((item, count)) = parts.next() {
            let Some(whole) = amount.checked_div(given(&item)).map(|whole| whole.min(count)) else { break };
            total = total.saturating_add(whole.saturating_mul(wanted(&item)));
            amount -= whole * given(&item);
            if amount == 0 {
                break;
            }
            if whole < count {
                parts = item.parts().into_iter();
            }
        }
        (total, amount)
    }

    /// What one item consists of. Nothing, if it is a basic element.
    fn parts(&self) -> Vec<(Self, usize)> {
        self.either(
            |which| which.pair().into_iter().flat_map(|(a, b)| [(a.into(), 1), (b.into(), 1)]).collect(),
            |it| it.constructor.parts(self.size()).map(|(item, count)| (item.clone(), count)).collect(),
        )
    }

    /// Calls `visit(basic, how_many)` for the elements of `count` items, in order.
    pub fn for_each_element(&self, count: usize, visit: &mut impl FnMut(Predefined, usize)) {
        match (self.element(), self.constructor()) {
            _ if self.size() == 0 => {}
            (Some(basic), _) if basic.pair().is_none() => visit(basic, count * self.elements()),
            (Some(pair), _) => {
                (0..count * self.elements() / 2).flat_map(|_| basics(pair)).for_each(|basic| visit(basic, 1));
            }
            (None, constructor) => {
                for (item, many) in
                    constructor.iter().flat_map(|it| (0..count).flat_map(|_| it.parts(self.size())))
                {
                    item.for_each_element(many, visit);
                }
            }
        }
    }
}

fn basics(which: Predefined) -> impl Iterator<Item = Predefined> {
    let both = which.pair().map_or([Some(which), None], |(value, index)| [Some(value), Some(index)]);
    both.into_iter().flatten().filter(|basic| basic.size() > 0)
}
