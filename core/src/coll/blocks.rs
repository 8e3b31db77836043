//! Buffers that hold one block for each rank, and ways to cut a buffer up.

use std::ops::Range;

use super::CollTransport;
use super::scratch::Scratch;
use super::team::Team;
use crate::Result;
use crate::datatype::{Buffer, Datatype};

/// The address of an array, as MPI means it: the elements lie where their datatype puts them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BufPtr(pub *mut u8);

// SAFETY: it is only an address. Whoever follows it answers for the memory.
unsafe impl Send for BufPtr {}
// SAFETY: as above.
unsafe impl Sync for BufPtr {}

impl BufPtr {
    /// The address of the element at `index`.
    #[inline]
    pub fn at(self, index: usize, datatype: &Datatype) -> Self {
        Self(self.0.wrapping_offset((index as isize).wrapping_mul(datatype.extent())))
    }

    /// The elements at `range`.
    #[inline]
    pub fn buffer(self, range: Range<usize>, datatype: &Datatype) -> Buffer {
        Buffer::new(self.at(range.start, datatype).0, range.len(), datatype)
    }
}

/// One block for each rank, or for each neighbour.
#[derive(Clone, Copy, Debug)]
pub enum Blocks<'a> {
    /// Blocks of so many elements each follow each other. Every rank of a call uses this form, or none does.
    Even(BufPtr, usize, &'a Datatype),
    /// The blocks of the `v` and `w` calls.
    Listed(&'a [Buffer]),
    /// So many elements are shared, as evenly as they can be, among so many blocks.
    Split(BufPtr, usize, &'a Datatype, usize),
}

impl<'a> Blocks<'a> {
    /// What a rank passes when the blocks only matter on the root.
    pub const NONE: Self = Self::Listed(&[]);

    /// Blocks of `count` elements that follow each other from `base` on.
    #[inline]
    pub fn even(base: *mut u8, count: usize, datatype: &'a Datatype) -> Self {
        Self::Even(BufPtr(base), count, datatype)
    }

    #[inline(always)]
    pub(super) fn get(&self, index: usize) -> Buffer {
        match *self {
            Self::Even(base, count, datatype) => base.buffer(index * count..(index + 1) * count, datatype),
            Self::Listed(blocks) => blocks[index].clone(),
            Self::Split(base, count, datatype, parts) => base.buffer(share(count, parts, index), datatype),
        }
    }

    /// The size of every block, in the form that tells all ranks that it is the same.
    #[inline]
    pub(super) fn even_size(&self) -> Option<usize> {
        if let Self::Even(_, count, datatype) = self { Some(count * datatype.size()) } else { None }
    }

    /// The packed size of some blocks.
    #[inline]
    pub(super) fn size(&self, indices: impl Iterator<Item = usize>) -> usize {
        match self.even_size() {
            Some(size) => size * indices.count(),
            None => indices.map(|index| self.get(index).size()).sum(),
        }
    }

    /// Packs some blocks side by side from `offset` on, and gives the offset after them.
    pub(super) fn pack<P: CollTransport>(
        &self,
        team: &mut Team<'_, P>,
        indices: impl Iterator<Item = usize>,
        scratch: &Scratch,
        offset: usize,
    ) -> usize {
        indices.map(|index| self.get(index)).fold(offset, |offset, block| {
            team.copy(&block, &scratch.bytes(offset..offset + block.size()));
            offset + block.size()
        })
    }

    /// The reverse of [`Self::pack`].
    pub(super) fn unpack<P: CollTransport>(
        &self,
        team: &mut Team<'_, P>,
        indices: impl Iterator<Item = usize>,
        scratch: &Scratch,
        mut offset: usize,
    ) {
        for block in indices.map(|index| self.get(index)) {
            team.copy(&scratch.bytes(offset..offset + block.size()), &block);
            offset += block.size();
        }
    }
}

/// An empty message, whose arrival is all that it says.
#[inline]
pub(super) fn nothing() -> Buffer {
    Buffer::EMPTY
}

/// The block, unless it is empty and so needs no message.
#[inline]
pub(super) fn filled(block: Buffer) -> Option<Buffer> {
    (block.size() > 0).then_some(block)
}

/// One of `parts` nearly equal parts of `0..count`.
pub(super) fn share(count: usize, parts: usize, index: usize) -> Range<usize> {
    let start = |index: usize| index * (count / parts) + index.min(count % parts);
    start(index)..start(index + 1)
}

/// Cuts `0..count` into pieces of at most `limit`.
#[inline]
pub(super) fn segments(count: usize, limit: usize) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0;
    std::iter::from_fn(move || {
        let piece = start..start + limit.min(count - start);
        start = piece.end;
        (!piece.is_empty()).then_some(piece)
    })
}

/// A range of a buffer's packed bytes, side by side in memory: where they lie if possible, or else in a copy.
pub(super) struct PackedRange<'a> {
    pub start: BufPtr,
    buffer: &'a Buffer,
    range: Range<usize>,
    copy: Option<Scratch>,
}

impl<'a> PackedRange<'a> {
    pub fn new(buffer: &'a Buffer, range: Range<usize>) -> Result<Self> {
        match buffer.contiguous() {
            Some(base) => {
                Ok(Self { start: BufPtr(base.wrapping_add(range.start)), buffer, range, copy: None })
            }
            None => Self::aside(buffer, range),
        }
    }

    /// One that is always a copy.
    pub fn aside(buffer: &'a Buffer, range: Range<usize>) -> Result<Self> {
        assert!(range.end <= buffer.size());
        let copy = Scratch::new(range.len())?;
        Ok(Self { start: copy.start(), buffer, range, copy: Some(copy) })
    }

    pub fn bytes(&self) -> Buffer {
        Buffer::bytes(self.start.0, self.range.len())
    }

    /// Makes the range show what the buffer holds.
    pub fn load(&self) {
        if self.copy.is_some() {
            // SAFETY: the buffer is valid by the rules of `Team`, and the copy has the size of the range.
            unsafe { self.buffer.pack_raw(self.range.start, self.start.0, self.range.len()) }
        }
    }

    /// Makes the buffer hold what the range shows.
    pub fn store(&self) {
        if self.copy.is_some() {
            // SAFETY: as in `load`.
            unsafe { self.buffer.unpack_raw(self.range.start, self.start.0, self.range.len()) }
        }
    }
}
