//! Where the elements of some data lie, and how they get into and out of a message.
//!
//! # Safety
//! A span borrows nothing. Each unsafe function here asks that its elements are valid: for reading, or for writing
//! with nothing else touching them, for as long as the function runs or its result's buffer is in use.

#![allow(clippy::missing_safety_doc, reason = "the module states the one contract")]

use std::ops::Range;

use smallvec::SmallVec;

use super::element::Wire;
use super::layouts::with_memory_datatype;
use super::{BounceBuffer, count_of, invalid};
use crate::Result;
use lull_core::Buffer;

/// One dimension of scattered elements.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Axis {
    pub length: usize,
    /// In elements.
    pub stride: isize,
}

pub type Axes = SmallVec<[Axis; 3]>;

/// Elements in memory, in the order in which a message holds them.
#[derive(Clone)]
pub struct Span<T> {
    first: *mut T,
    length: usize,
    /// The last varies fastest. `None` if the elements lie side by side.
    axes: Option<Axes>,
}

// SAFETY: it is only an address, and elements are `Send` and `Sync`.
unsafe impl<T: Wire> Send for Span<T> {}
// SAFETY: as above.
unsafe impl<T: Wire> Sync for Span<T> {}

/// Room on the stack for a message.
pub type Short = [u8; 32];

/// Bytes to send.
pub struct Outgoing {
    /// Where they are.
    pub buffer: Buffer,
    /// What holds them, unless the data does.
    pub bounce: Option<BounceBuffer>,
}

impl From<BounceBuffer> for Outgoing {
    #[inline]
    fn from(mut bounce: BounceBuffer) -> Self {
        Self { buffer: bounce.buffer(), bounce: Some(bounce) }
    }
}

/// Memory to receive into.
pub struct Incoming<T> {
    /// Where any bytes may be written.
    pub buffer: Buffer,
    bounced: Option<(BounceBuffer, Span<T>)>,
}

impl<T: Wire> Span<T> {
    /// For reading.
    #[inline(always)]
    pub fn of(elements: &[T]) -> Self {
        Self { first: elements.as_ptr().cast_mut(), length: elements.len(), axes: None }
    }

    /// For writing.
    #[inline(always)]
    pub fn of_mut(elements: &mut [T]) -> Self {
        Self { first: elements.as_mut_ptr(), length: elements.len(), axes: None }
    }

    /// The elements that the axes reach from the first.
    pub fn scattered(first: *mut T, axes: impl IntoIterator<Item = Axis>) -> Self {
        let (axes, mut length, mut is_contiguous) = (Axes::from_iter(axes), 1_usize, true);
        for axis in axes.iter().rev() {
            is_contiguous &= axis.length == 1 || axis.stride == length.cast_signed();
            length = length.saturating_mul(axis.length);
        }
        Self { first, length, axes: (!is_contiguous && length > 0).then_some(axes) }
    }

    /// Whether the elements can be seen as an array of this shape.
    pub fn has_shape(&self, shape: &[usize]) -> bool {
        match &self.axes {
            Some(axes) => axes.iter().map(|axis| &axis.length).eq(shape),
            None => shape.iter().try_fold(1, |size: usize, &it| size.checked_mul(it)) == Some(self.length),
        }
    }

    /// A box within the array, which [has the shape](Self::has_shape). `range` gives its extent along each axis.
    pub fn part(&self, shape: &[usize], range: impl Fn(usize) -> Range<usize>) -> Self {
        let (mut first, mut axes, mut row) = (self.first, Axes::new(), 1_usize);
        for (index, &length) in shape.iter().enumerate().rev() {
            let stride = self.axes.as_ref().map_or(row.cast_signed(), |axes| axes[index].stride);
            let range = range(index);
            assert!(range.start <= range.end && range.end <= length);
            first = first.wrapping_offset(range.start.cast_signed().wrapping_mul(stride));
            axes.push(Axis { length: range.len(), stride });
            row = row.saturating_mul(length);
        }
        Self::scattered(first, axes.into_iter().rev())
    }

    /// The same elements of an array at `base`, if these are of one at address zero.
    #[inline]
    pub fn based_at(&self, base: *mut T) -> Self {
        Self { first: base.wrapping_byte_add(self.first.addr()), ..self.clone() }
    }

    /// Where the elements begin, if they lie side by side.
    #[inline]
    pub fn start(&self) -> Option<*mut T> {
        self.axes.is_none().then_some(self.first)
    }

    /// So many elements side by side, at address zero.
    pub fn unplaced(length: usize) -> Self {
        Self { first: std::ptr::null_mut(), length, axes: None }
    }

    /// How many elements there are.
    #[inline(always)]
    pub fn length(&self) -> usize {
        self.length
    }

    /// The size of their message. A broadcast `ndarray` may have more than any memory holds.
    #[inline(always)]
    pub fn bytes(&self) -> usize {
        self.length.saturating_mul(T::WIRE_SIZE)
    }

    /// The elements' own memory, if that is their message.
    #[inline(always)]
    pub fn as_run(&self) -> Option<Buffer> {
        (T::WIRE_IS_PLAIN && self.axes.is_none()).then(|| Buffer::bytes(self.first.cast(), self.bytes()))
    }

    /// The elements' own memory, unless received bits must be checked.
    #[inline(always)]
    pub fn in_place(&self) -> Option<Buffer> {
        if T::WIRE_IS_PLAIN && self.axes.is_none() || !T::WIRE_TAKES_ANY_BITS || T::WIRE_SIZE == 0 {
            return self.as_run();
        }
        let (axes, count) = self.axes.as_ref().map_or((&[][..], self.length), |axes| (axes, 1));
        with_memory_datatype::<T, _>(axes, |datatype| Buffer::new(self.first.cast(), count, datatype)).ok()
    }

    fn long_axes(&self) -> Axes {
        let whole = [Axis { length: self.length, stride: 1 }];
        self.axes.as_deref().unwrap_or(&whole).iter().copied().filter(|axis| axis.length != 1).collect()
    }

    /// Whether they are few, side by side, and best copied through the stack.
    #[inline(always)]
    pub fn is_short_copy(&self) -> bool {
        !T::WIRE_IS_PLAIN && self.axes.is_none() && self.bytes() <= size_of::<Short>()
    }

    /// The elements' bytes if they need no bounce buffer: in their own memory, or copied to `short`.
    #[inline(always)]
    pub unsafe fn outgoing_within(&self, short: &mut Short) -> Option<Buffer> {
        if !self.is_short_copy() {
            return self.in_place();
        }
        // SAFETY: the caller's promise.
        unsafe { pack_row(self.first, 1, &mut short[..self.bytes()]) };
        Some(Buffer::bytes(short.as_mut_ptr(), self.bytes()))
    }

    /// Overwrites the first elements of a [short copy](Self::is_short_copy), up to one that is not valid.
    #[inline(always)]
    pub unsafe fn store_short(&self, bytes: &[u8]) -> Result<()> {
        // SAFETY: the caller's promise, and there are no more bytes than elements for them.
        unsafe { store_row(self.first, 1, &bytes[..bytes.len().min(self.bytes())]) }.ok_or_else(invalid::<T>)
    }

    /// The elements' bytes.
    #[inline(always)]
    pub unsafe fn outgoing(&self) -> Result<Outgoing> {
        match self.in_place() {
            Some(buffer) => Ok(Outgoing { buffer, bounce: None }),
            // SAFETY: the caller's promise.
            None => unsafe { self.copied() },
        }
    }

    /// The same, side by side.
    #[inline(always)]
    pub unsafe fn outgoing_run(&self) -> Result<Outgoing> {
        match self.as_run() {
            Some(buffer) => Ok(Outgoing { buffer, bounce: None }),
            // SAFETY: the caller's promise.
            None => unsafe { self.copied() },
        }
    }

    /// The same, in a copy.
    pub unsafe fn copied(&self) -> Result<Outgoing> {
        let mut bounce = BounceBuffer::new(self.bytes())?;
        // SAFETY: the caller's promise.
        unsafe { self.pack(&mut bounce.0) };
        Ok(bounce.into())
    }

    /// Fills `rest`, which has their size, with the elements' bytes.
    pub unsafe fn pack(&self, mut rest: &mut [u8]) {
        for_each_row(self.first, &self.long_axes(), &mut |first, Axis { length, stride }| {
            // SAFETY: the caller's promise.
            unsafe {
                if stride == 1 && T::WIRE_IS_PLAIN {
                    let row = std::slice::from_raw_parts(first.cast::<u8>(), length * size_of::<T>());
                    rest.split_off_mut(..row.len())?.copy_from_slice(row);
                } else {
                    pack_row(first, stride, rest.split_off_mut(..length * T::WIRE_SIZE)?);
                }
            }
            Some(())
        });
    }

    /// Room for the elements' bytes.
    #[inline(always)]
    pub fn incoming(&self) -> Result<Incoming<T>> {
        self.in_place().map_or_else(|| self.bounced(BounceBuffer::new(self.bytes())?), Incoming::direct)
    }

    /// The same, side by side.
    #[inline(always)]
    pub fn incoming_run(&self) -> Result<Incoming<T>> {
        self.as_run().map_or_else(|| self.bounced(BounceBuffer::new(self.bytes())?), Incoming::direct)
    }

    /// The same, holding the elements as they are now.
    #[inline(always)]
    pub unsafe fn updated_run(&self) -> Result<Incoming<T>> {
        match self.as_run() {
            Some(buffer) => Incoming::direct(buffer),
            // SAFETY: the caller's promise.
            None => self.bounced(unsafe { self.copied() }?.bounce.expect("a copy has a bounce buffer")),
        }
    }

    fn bounced(&self, mut bounce: BounceBuffer) -> Result<Incoming<T>> {
        Ok(Incoming { buffer: bounce.buffer(), bounced: Some((bounce, self.clone())) })
    }

    /// Overwrites the first elements, up to one that is not valid.
    pub unsafe fn store(&self, mut bytes: &[u8]) -> Result<()> {
        for_each_row(self.first, &self.long_axes(), &mut |first, Axis { length, stride }| {
            let length = length.min(bytes.len().checked_div(T::WIRE_SIZE)?);
            let row = &bytes[..length * T::WIRE_SIZE];
            // SAFETY: the caller's promise, and what is stored is plain or has been checked.
            unsafe {
                if stride == 1 && T::WIRE_IS_PLAIN {
                    first.cast::<u8>().copy_from_nonoverlapping(row.as_ptr(), row.len());
                } else {
                    store_row(first, stride, row)?;
                }
            }
            bytes = &bytes[length * T::WIRE_SIZE..];
            (!bytes.is_empty()).then_some(())
        });
        if bytes.is_empty() { Ok(()) } else { Err(invalid::<T>()) }
    }
}

/// Fills `bytes` from elements that are `stride` apart.
#[inline(always)]
unsafe fn pack_row<T: Wire>(first: *const T, stride: isize, bytes: &mut [u8]) {
    for (at, bytes) in (0..).zip(bytes.chunks_exact_mut(T::WIRE_SIZE.max(1))) {
        // SAFETY: the caller's promise.
        unsafe { *first.offset(at * stride) }.to_wire(bytes);
    }
}

/// The reverse, up to an element that is not valid.
#[inline(always)]
unsafe fn store_row<T: Wire>(first: *mut T, stride: isize, bytes: &[u8]) -> Option<()> {
    for (at, bytes) in (0..).zip(bytes.chunks_exact(T::WIRE_SIZE.max(1))) {
        // SAFETY: the caller's promise.
        unsafe { first.offset(at * stride).write(T::from_wire(bytes)?) };
    }
    Some(())
}

/// Visits the runs along the last axis, until `visit` gives nothing.
fn for_each_row<T>(
    first: *mut T,
    axes: &[Axis],
    visit: &mut impl FnMut(*mut T, Axis) -> Option<()>,
) -> Option<()> {
    match axes {
        [] => visit(first, Axis { length: 1, stride: 1 }),
        [Axis { length: 0, .. }] => Some(()),
        [row] => visit(first, *row),
        [outer, row] => (0..outer.length)
            .try_for_each(|at| visit(first.wrapping_offset(at.cast_signed() * outer.stride), *row)),
        [outer, inner @ ..] => (0..outer.length).try_for_each(|at| {
            for_each_row(first.wrapping_offset(at.cast_signed() * outer.stride), inner, visit)
        }),
    }
}

impl<T: Wire> Incoming<T> {
    #[inline(always)]
    fn direct(buffer: Buffer) -> Result<Self> {
        Ok(Self { buffer, bounced: None })
    }

    /// The buffer, for the one receive that it serves.
    #[inline(always)]
    pub fn take_buffer(&mut self) -> Buffer {
        std::mem::replace(&mut self.buffer, Buffer::EMPTY)
    }

    /// Makes the elements hold the first bytes of the buffer.
    ///
    /// # Safety
    /// The elements are still valid for writing.
    #[inline(always)]
    pub unsafe fn finish(self, bytes: usize) -> Result<()> {
        count_of::<T>(bytes)?;
        // SAFETY: the caller's promise.
        self.bounced.map_or(Ok(()), |(bounce, span)| unsafe { span.store(&bounce.0[..bytes]) })
    }
}
