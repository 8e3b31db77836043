//! The arrays of a reduction, and the local steps on them. The rules of [`Team`] hold here too.

use std::num::NonZeroUsize;
use std::ops::Range;

use super::CollTransport;
pub(super) use super::blocks::BufPtr;
use super::blocks::segments;
use super::scratch::{ALIGNMENT, Scratch};
use super::selection::{KIB, MIB};
use super::team::Team;
use crate::Result;
use crate::datatype::{Buffer, ReduceOnRecv};
use crate::op::BoundOp;

/// How much a rank combines at a time: little enough for operands and result to stay in its cache.
pub(super) const SLICE: usize = 128 * KIB;
/// How much of the arrays is in progress at a time, which bounds the scratch memory.
pub(super) const SEGMENT: usize = 2 * MIB;

/// From this size on, a copy costs more than preparing to do without it.
const LEAST_REDUCED_ON_RECV: usize = 4 * KIB;

/// One rank's part in a reduction. The count and the datatype are the same on every rank.
#[derive(Clone, Copy)]
pub struct Reduction<'a> {
    pub(super) input: BufPtr,
    pub(super) output: BufPtr,
    pub(super) count: usize,
    pub(super) bound_op: &'a BoundOp,
    /// The size of an element if arrays are plain bytes, which spares small calls the datatype's arithmetic.
    pub(super) plain: Option<NonZeroUsize>,
}

impl<'a> Reduction<'a> {
    /// `input` and `output` are either the same, for a reduction in place, or do not overlap.
    #[inline]
    pub fn new(input: *const u8, output: *mut u8, count: usize, bound_op: &'a BoundOp) -> Self {
        let basic = bound_op.datatype().as_predefined().filter(|basic| !basic.has_padding());
        let plain = basic.and_then(|basic| NonZeroUsize::new(basic.size()));
        Self { input: BufPtr(input.cast_mut()), output: BufPtr(output), count, bound_op, plain }
    }

    #[inline]
    pub(super) fn size(&self) -> usize {
        self.count * self.width()
    }

    /// The packed size of an element.
    #[inline]
    pub(super) fn width(&self) -> usize {
        self.plain.map_or_else(|| self.bound_op.datatype().size(), NonZeroUsize::get)
    }

    /// The size of an array, if it is plain bytes that the operation can combine wherever they lie.
    #[inline(always)]
    pub(super) fn plain_size(&self) -> Option<usize> {
        self.plain.filter(|_| !self.bound_op.needs_own_arrays()).map(|size| size.get() * self.count)
    }

    #[inline]
    pub(super) fn is_commutative(&self) -> bool {
        self.bound_op.is_commutative()
    }

    pub(super) fn is_in_place(&self) -> bool {
        self.input == self.output
    }

    #[inline]
    pub(super) fn at(&self, array: BufPtr, index: usize) -> BufPtr {
        match self.plain {
            Some(size) => BufPtr(array.0.wrapping_add(index * size.get())),
            None => array.at(index, self.bound_op.datatype()),
        }
    }

    #[inline]
    pub(super) fn buffer(&self, array: BufPtr, range: Range<usize>) -> Buffer {
        match self.plain {
            Some(size) => {
                Buffer::bytes(self.at(array, range.start).0, (range.end - range.start) * size.get())
            }
            None => array.buffer(range, self.bound_op.datatype()),
        }
    }

    #[inline]
    pub(super) fn whole(&self, array: BufPtr) -> Buffer {
        self.buffer(array, 0..self.count)
    }

    /// The same reduction on some of the elements.
    #[inline]
    pub(super) fn part(&self, range: Range<usize>) -> Self {
        let (input, output) = (self.at(self.input, range.start), self.at(self.output, range.start));
        Self { input, output, count: range.len(), ..*self }
    }

    /// How many elements fit in `bytes`, but at least one.
    #[inline]
    pub(super) fn elements_in(&self, bytes: usize) -> usize {
        // Small calls skip the division.
        if self.size() <= bytes { self.count } else { bytes / self.bound_op.datatype().size() }.max(1)
    }

    /// The same reduction in parts of at most `bytes`, or of one element.
    #[inline]
    pub(super) fn segments(self, bytes: usize) -> impl Iterator<Item = Self> {
        segments(self.count, self.elements_in(bytes)).map(move |range| self.part(range))
    }

    /// `out = left op right`, where `out` is one of the two or overlaps neither.
    #[inline]
    pub(super) fn combine(&self, left: BufPtr, right: BufPtr, out: BufPtr, count: usize) {
        if count > 0 {
            // SAFETY: rules 1 and 2.
            unsafe { self.bound_op.combine(left.0, right.0, out.0, count) }
        }
    }

    /// Combines this rank's operand with a peer's, in the order of their ranks.
    #[inline]
    pub(super) fn merge(&self, ours: BufPtr, theirs: BufPtr, ours_first: bool, out: BufPtr, count: usize) {
        let (left, right) = if ours_first { (ours, theirs) } else { (theirs, ours) };
        self.combine(left, right, out, count);
    }

    /// A buffer that makes the receive of `theirs` do the [`merge`](Self::merge) too, if that pays.
    #[inline]
    pub(super) fn merging(
        &self,
        ours: BufPtr,
        theirs: BufPtr,
        ours_first: bool,
        out: BufPtr,
        count: usize,
    ) -> Option<Buffer> {
        let width = self.plain?.get();
        let kernel = self.bound_op.kernel().filter(|_| count * width >= LEAST_REDUCED_ON_RECV)?;
        Some(Buffer::reducing(
            out.0,
            count * width,
            ReduceOnRecv { kernel, width, ours: ours.0, ours_first, spare: theirs.0 },
        ))
    }

    #[inline]
    pub(super) fn copy<P: CollTransport>(
        &self,
        team: &mut Team<'_, P>,
        from: BufPtr,
        into: BufPtr,
        count: usize,
    ) {
        if from != into {
            team.copy(&self.buffer(from, 0..count), &self.buffer(into, 0..count));
        }
    }

    /// Scratch memory for `arrays` arrays of `count` elements, each aligned as an array at address zero is.
    #[inline(always)]
    pub(super) fn temp_arrays(&self, arrays: usize, count: usize) -> Result<TempArrays> {
        let span = self.plain.map_or_else(|| self.span(count), |size| 0..(count * size.get()) as isize);
        let low = span.start & -(ALIGNMENT as isize);
        let stride = span.end.abs_diff(low).next_multiple_of(ALIGNMENT);
        let scratch = Scratch::new(stride.saturating_mul(arrays))?;
        Ok(TempArrays { first: BufPtr(scratch.start().0.wrapping_offset(-low)), stride, _memory: scratch })
    }

    /// The offsets that a reduction may touch. A user's function may store whole structures, padding included.
    #[inline(never)]
    fn span(&self, count: usize) -> Range<isize> {
        let datatype = self.bound_op.datatype();
        let margin = if self.bound_op.needs_own_arrays() { datatype.extent().abs().min(4096) } else { 0 };
        let data = datatype.span(count);
        data.start - margin..data.end + margin
    }
}

/// Scratch arrays with the layout of a reduction's datatype.
pub(super) struct TempArrays {
    first: BufPtr,
    stride: usize,
    _memory: Scratch,
}

impl TempArrays {
    #[inline]
    pub fn get(&self, index: usize) -> BufPtr {
        BufPtr(self.first.0.wrapping_add(index * self.stride))
    }
}
