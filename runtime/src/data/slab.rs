//! A box that is copied out of or into arrays of one shape, again and again.

use std::marker::PhantomData;
use std::ops::Range;

use super::{Element, Span};
use crate::Result;
use lull_core::{Buffer, fail};

/// A box within a tile, and its elements as a message.
pub struct Slab<T, const N: usize> {
    ranges: [Range<usize>; N],
    /// The box in a tile without gaps, and that tile's address. It spares most tiles the arithmetic.
    placed: Option<(Buffer, usize)>,
    /// It has the box's size on the wire.
    pub bytes: Vec<u8>,
    element: PhantomData<T>,
}

impl<T: Element, const N: usize> Slab<T, N> {
    pub fn new(ranges: [Range<usize>; N]) -> Result<Self> {
        let size = ranges.iter().fold(T::WIRE_SIZE, |size, range| size.saturating_mul(range.len()));
        let Ok(bytes) = bytemuck::try_zeroed_vec(size) else {
            fail!(NoMem, "there is no memory for {size} bytes")
        };
        Ok(Self { ranges, placed: None, bytes, element: PhantomData })
    }

    /// The message.
    pub fn buffer(&mut self) -> Buffer {
        Buffer::bytes(self.bytes.as_mut_ptr(), self.bytes.len())
    }

    fn within(&self, tile: &Span<T>, shape: &[usize]) -> Span<T> {
        tile.part(shape, |axis| self.ranges[axis].clone())
    }

    /// The box and the message, if the core can copy between them.
    #[inline]
    fn place(&mut self, tile: &Span<T>, shape: &[usize]) -> Option<(&Buffer, &mut [u8])> {
        let start = tile.start()?.expose_provenance();
        if self.placed.is_none() {
            self.placed = Some((self.within(tile, shape).in_place()?, start));
        }
        let (buffer, origin) = self.placed.as_mut()?;
        buffer.shift(start.wrapping_sub(std::mem::replace(origin, start)).cast_signed());
        Some((buffer, &mut self.bytes))
    }

    /// Makes the message of the tile's box.
    ///
    /// # Safety
    /// The tile is valid for reading, and has the `shape`, which is always the same.
    pub unsafe fn pack(&mut self, tile: &Span<T>, shape: &[usize]) {
        // SAFETY: the caller's promise, and the bytes have the box's size.
        unsafe {
            match self.place(tile, shape) {
                Some((elements, bytes)) => elements.pack(0, bytes),
                None => self.within(tile, shape).pack(&mut self.bytes),
            }
        }
    }

    /// The reverse.
    ///
    /// # Safety
    /// The same, for writing.
    pub unsafe fn store(&mut self, tile: &Span<T>, shape: &[usize]) -> Result<()> {
        // SAFETY: the caller's promise, and elements that are placed take any bits.
        unsafe {
            match self.place(tile, shape) {
                Some((elements, bytes)) => elements.unpack(0, bytes),
                None => self.within(tile, shape).store(&self.bytes)?,
            }
        }
        Ok(())
    }
}
