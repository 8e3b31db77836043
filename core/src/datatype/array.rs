//! Pieces of multidimensional arrays: subarrays and distributed arrays.

#![forbid(unsafe_code)]

use super::Datatype;
use super::typemap::{TypeMap, scale};
use crate::{Result, fail};

/// Which axis of an array varies fastest in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// The last.
    C,
    /// The first.
    Fortran,
}

/// One axis of a subarray: `len` of the array's `size` positions, from `start`.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct SubarrayAxis {
    pub size: usize,
    pub len: usize,
    pub start: usize,
}

/// How an axis is dealt out to ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distribution {
    /// One block each.
    Block,
    /// Blocks in turn, until none is left.
    Cyclic,
    /// The axis is not divided.
    None,
}

/// One axis of a distributed array: `size` positions dealt out to `ranks` ranks.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct GridAxis {
    pub size: usize,
    pub distribution: Distribution,
    /// The length of a block, if it is not the default.
    pub block: Option<usize>,
    pub ranks: usize,
}

/// Builds from the fastest axis outwards. `select(axis, row)` picks from an array of `row`s.
fn by_axes(
    sizes: impl ExactSizeIterator<Item = usize> + DoubleEndedIterator,
    order: Order,
    item: &Datatype,
    select: impl Fn(usize, TypeMap) -> Result<TypeMap>,
) -> Result<TypeMap> {
    if !(1..=super::MAX_DEPTH).contains(&sizes.len()) {
        fail!(Arg, "an array has 1 to {} dimensions, not {}", super::MAX_DEPTH, sizes.len());
    }
    let (mut row, mut sizes) = (TypeMap::of(item), sizes.enumerate());
    while let Some((axis, size)) = if order == Order::C { sizes.next_back() } else { sizes.next() } {
        let extent = row.extent();
        row = select(axis, row)?.resized(0, scale(size, extent)? as i128)?;
    }
    Ok(row)
}

#[inline(always)]
fn slice(row: TypeMap, start: usize, len: usize) -> Result<TypeMap> {
    let extent = row.extent();
    row.array(len)?.shifted(scale(start, extent)?)
}

pub(super) fn subarray(axes: &[SubarrayAxis], order: Order, item: &Datatype) -> Result<TypeMap> {
    by_axes(axes.iter().map(|axis| axis.size), order, item, |axis, row| {
        let SubarrayAxis { size, len, start } = axes[axis];
        if len > size || start > size - len {
            fail!(
                Arg,
                "in dimension {axis}, a subsize of {len} from start {start} passes the array's size, {size}"
            );
        }
        slice(row, start, len)
    })
}

pub(super) fn darray(
    ranks: usize,
    rank: usize,
    axes: &[GridAxis],
    order: Order,
    item: &Datatype,
) -> Result<TypeMap> {
    if rank >= ranks {
        fail!(Rank, "rank is {rank}, but must be below the size, {ranks}");
    }
    let grid: Vec<_> = axes.iter().map(|axis| axis.ranks).collect();
    if grid.iter().try_fold(1usize, |product, ranks| product.checked_mul(*ranks)) != Some(ranks) {
        fail!(Arg, "the process grid {grid:?} does not have {ranks} ranks in it");
    }
    by_axes(axes.iter().map(|axis| axis.size), order, item, |axis, row| {
        // Ranks fill the grid in C order, whatever the array's.
        let coordinate = rank / grid[axis + 1..].iter().product::<usize>() % grid[axis];
        axes[axis].share(axis, coordinate, &row)
    })
}

impl GridAxis {
    /// Every distribution is a cyclic one with the right block length.
    fn cycle_block(&self, axis: usize) -> Result<usize> {
        let Self { size, ranks, .. } = *self;
        Ok(match (self.distribution, self.block) {
            (Distribution::None, _) if ranks > 1 => {
                fail!(Arg, "dimension {axis} is not distributed, so it takes 1 rank, not {ranks}")
            }
            (Distribution::None, _) | (Distribution::Block, None) => size.div_ceil(ranks).max(1),
            (_, Some(0)) => fail!(Arg, "the block length of dimension {axis} is 0, but must be positive"),
            (Distribution::Block, Some(block)) if block.saturating_mul(ranks) < size => {
                fail!(Arg, "in dimension {axis}, {ranks} blocks of {block} do not cover the size, {size}")
            }
            (_, block) => block.unwrap_or(1),
        })
    }

    fn share(&self, axis: usize, coordinate: usize, row: &TypeMap) -> Result<TypeMap> {
        let block = self.cycle_block(axis)?;
        let first = coordinate.saturating_mul(block).min(self.size);
        let period = block.saturating_mul(self.ranks);
        let (cycles, rest) = ((self.size - first) / period, (self.size - first) % period);
        let last = slice(row.clone(), self.size - rest, rest.min(block))?;
        if cycles == 0 {
            return Ok(last);
        }
        let (first, period) = (slice(row.clone(), first, block)?, scale(period, row.extent())?);
        if rest >= block {
            return first.repeated(cycles + 1, period);
        }
        TypeMap::sequence([first.repeated(cycles, period), Ok(last)].into_iter())
    }
}
