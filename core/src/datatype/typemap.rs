//! The algebra of type maps: repeat, shift, concatenate and resize, with every bound checked.

#![forbid(unsafe_code)]

use std::ops::Range;

use super::dataloop::{Dataloop, Sequence};
use super::{Datatype, Layout, Predefined};
use crate::{Error, ErrorKind, Result};

/// A datatype's bytes and bounds, without its signature. Each bound and each distance between two fits `isize`.
#[derive(Clone)]
pub(super) struct TypeMap {
    dataloop: Dataloop,
    size: usize,
    /// The lower and upper bound, which may be in either order. `None` if nothing was ever placed.
    bounds: Option<(isize, isize)>,
    /// The lowest byte of data and the one past the highest. `None` if there is no data.
    data: Option<(isize, isize)>,
}

#[cold]
#[inline(never)]
fn unaddressable(wide: i128) -> Error {
    Error::new(
        ErrorKind::Arg,
        format!("the datatype's size or bounds would reach {wide}, past what can be addressed"),
    )
}

/// `a + b`, checked.
#[inline(always)]
fn sum(a: isize, b: isize) -> Result<isize> {
    a.checked_add(b).ok_or_else(|| unaddressable(a as i128 + b as i128))
}

/// Narrows a result of wide arithmetic.
#[inline(always)]
fn fit(wide: i128) -> Result<isize> {
    wide.try_into().map_err(|_| unaddressable(wide))
}

/// `index * unit`, checked.
#[inline(always)]
pub(super) fn scale(index: impl TryInto<i128>, unit: isize) -> Result<isize> {
    // The product of two words fits.
    fit(index.try_into().unwrap_or(usize::MAX as i128).wrapping_mul(unit as i128))
}

/// Moves the ends of an interval.
#[inline(always)]
fn moved(interval: Option<(isize, isize)>, low: isize, high: isize) -> Result<Option<(isize, isize)>> {
    let Some((a, b)) = interval else { return Ok(None) };
    checked(sum(a, low)?, sum(b, high)?)
}

#[inline(always)]
fn checked(low: isize, high: isize) -> Result<Option<(isize, isize)>> {
    high.checked_sub(low).map(|_| Some((low, high))).ok_or_else(|| unaddressable(high as i128 - low as i128))
}

#[inline(always)]
fn hull(a: Option<(isize, isize)>, b: Option<(isize, isize)>) -> Result<Option<(isize, isize)>> {
    match (a, b) {
        (Some(a), Some(b)) => checked(a.0.min(b.0), a.1.max(b.1)),
        _ => Ok(a.or(b)),
    }
}

impl TypeMap {
    #[inline(always)]
    pub fn empty() -> Self {
        Self { dataloop: Dataloop::solid(0), size: 0, bounds: None, data: None }
    }

    pub fn predefined(which: Predefined) -> Self {
        let dataloop = match which.pair() {
            Some((value, index)) => {
                let index = Dataloop::solid(index.size()).shifted(which.extent() as isize / 2);
                Dataloop::sequence([Dataloop::solid(value.size()), index].into_iter())
            }
            None => Dataloop::solid(which.size()),
        };
        Self::with_dataloop(&which.into(), dataloop)
    }

    #[inline(always)]
    pub fn of(datatype: &Datatype) -> Self {
        match datatype.as_predefined() {
            Some(which) if !which.has_padding() => {
                let (size, ends) = (which.size(), Some((0, which.size() as isize)));
                Self { dataloop: Dataloop::solid(size), size, bounds: ends, data: ends.filter(|_| size > 0) }
            }
            _ => Self::with_dataloop(datatype, datatype.layout().dataloop.clone()),
        }
    }

    #[inline(always)]
    fn with_dataloop(datatype: &Datatype, dataloop: Dataloop) -> Self {
        let (size, lb, true_lb) = (datatype.size(), datatype.lb(), datatype.true_lb());
        let data = (size > 0).then(|| (true_lb, true_lb + datatype.true_extent()));
        Self { dataloop, size, bounds: Some((lb, lb + datatype.extent())), data }
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn lb(&self) -> isize {
        self.bounds.map_or(0, |(lb, _)| lb)
    }

    pub fn ub(&self) -> isize {
        self.bounds.map_or(0, |(_, ub)| ub)
    }

    pub fn extent(&self) -> isize {
        self.ub() - self.lb()
    }

    pub fn data(&self) -> Range<isize> {
        self.data.map_or(0..0, |(low, high)| low..high)
    }

    #[inline(always)]
    pub fn into_layout(self, grain: usize) -> Layout {
        Layout { size: self.size, extent: self.extent(), dataloop: self.dataloop, grain, reduction: None }
    }

    /// `count` copies, each an extent after the last.
    #[inline(always)]
    pub fn array(self, count: usize) -> Result<Self> {
        let extent = self.extent();
        self.repeated(count, extent)
    }

    /// `count` copies, `stride` apart.
    #[inline(always)]
    pub fn repeated(self, count: usize, stride: isize) -> Result<Self> {
        if count == 0 {
            return Ok(Self::empty());
        }
        let size = scale(count, self.size as isize)? as usize;
        let last = scale(count - 1, stride)?;
        let (low, high) = (last.min(0), last.max(0));
        let (bounds, data) = (moved(self.bounds, low, high)?, moved(self.data, low, high)?);
        Ok(Self { dataloop: self.dataloop.repeated(count, stride), size, bounds, data })
    }

    #[inline(always)]
    pub fn shifted(self, by: isize) -> Result<Self> {
        let (bounds, data) = (moved(self.bounds, by, by)?, moved(self.data, by, by)?);
        Ok(Self { dataloop: self.dataloop.shifted(by), size: self.size, bounds, data })
    }

    #[inline(always)]
    pub fn resized(self, lb: isize, extent: i128) -> Result<Self> {
        Ok(Self { bounds: checked(lb, fit(lb as i128 + extent)?)?, ..self })
    }

    /// Drops the bounds of a type with neither data nor extent, so that placing it marks nothing.
    #[inline(always)]
    pub fn unless_void(self) -> Self {
        if self.size == 0 && self.extent() == 0 { Self::empty() } else { self }
    }

    /// Arrays of it one after another, each given by its count and by its displacement in steps of `unit` bytes.
    pub fn blocks(&self, blocks: impl Iterator<Item = (usize, isize)> + Clone, unit: isize) -> Result<Self> {
        match self.solid_blocks(blocks.clone(), unit) {
            Some(map) => Ok(map),
            None => {
                Self::sequence(blocks.map(|(count, at)| self.clone().array(count)?.shifted(scale(at, unit)?)))
            }
        }
    }

    /// The same without a map for each block, if each is one run and nothing overflows.
    fn solid_blocks(
        &self,
        blocks: impl Iterator<Item = (usize, isize)> + Clone,
        unit: isize,
    ) -> Option<Self> {
        let first =
            self.dataloop.solid_at().filter(|_| self.size > 0 && self.extent() == self.size as isize)?;
        // The bounds are those of the lowest item and of the highest.
        let (mut size, mut lowest, mut highest) = (0_isize, isize::MAX, isize::MIN);
        for (count, at) in blocks.clone() {
            let (start, len) = (at.checked_mul(unit)?, isize::try_from(count.checked_mul(self.size)?).ok()?);
            if len > 0 {
                size = size.checked_add(len)?;
                (lowest, highest) = (lowest.min(start), highest.max(start.checked_add(len - self.extent())?));
            }
        }
        if size == 0 {
            return Some(Self::empty());
        }
        let [bounds, data] = [self.bounds, self.data].map(|ends| moved(ends, lowest, highest).ok());
        let (capacity, filled) = (blocks.size_hint().0, blocks.filter(|&(count, _)| count > 0));
        let runs = filled.map(|(count, at)| (first.wrapping_add(at * unit), count * self.size));
        Some(Self {
            bounds: bounds?,
            data: data?,
            dataloop: Dataloop::of_runs(capacity, runs),
            size: size as usize,
        })
    }

    /// One map after another.
    #[inline]
    pub fn sequence(maps: impl Iterator<Item = Result<Self>>) -> Result<Self> {
        let (mut size, mut bounds, mut data, mut dataloops) = (0, None, None, Sequence::default());
        for map in maps {
            let map = map?;
            size = sum(size, map.size as isize)?;
            (bounds, data) = (hull(bounds, map.bounds)?, hull(data, map.data)?);
            dataloops.push(map.dataloop);
        }
        Ok(Self { dataloop: dataloops.finish(), size: size as usize, bounds, data })
    }
}
