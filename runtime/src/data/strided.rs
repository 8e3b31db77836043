//! Views of some of a slice's elements.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut, Range};
use std::ptr::null_mut;

use super::{Axis, Element, Span, data, data_mut};
use crate::Result;
use lull_core::fail;

/// Some of a slice's elements, to send from where they lie.
///
/// ```
/// # let world = lull_mpi::init()?;
/// use lull_mpi::{Strided, StridedMut};
///
/// let matrix = [11, 12, 13, 21, 22, 23];
/// world.send(&Strided::new(&matrix[2..], 1, 3)?, world.rank(), 0)?;
///
/// let mut other = [0; 6];
/// world.receive_into(&mut StridedMut::subarray(&mut other, &[3, 2], &[1..3, 0..1])?, world.rank(), 0)?;
/// assert_eq!(other, [0, 0, 13, 0, 23, 0]);
/// # Ok::<(), lull_mpi::Error>(())
/// ```
#[derive(Clone)]
pub struct Strided<'a, T: Element>(Span<T>, PhantomData<&'a [T]>);

/// Like [`Strided`], and it can be received into.
pub struct StridedMut<'a, T: Element>(Span<T>, PhantomData<&'a mut [T]>);

/// A `Vec` that counts as only some of its elements, for the calls that own their buffers. It derefs to all of them.
///
/// ```
/// # let world = lull_mpi::init()?;
/// use lull_mpi::StridedVec;
///
/// let column = StridedVec::subarray(vec![0; 6], &[2, 3], &[0..2, 1..2])?;
/// let mut receive = world.persistent().receive_into(column, world.rank(), 0);
/// receive.start()?;
/// world.send(&[12, 22], world.rank(), 0)?;
/// assert_eq!(receive.wait()?[..], [0, 12, 0, 0, 22, 0]);
/// # Ok::<(), lull_mpi::Error>(())
/// ```
#[derive(Clone)]
pub struct StridedVec<T: Element> {
    elements: Vec<T>,
    /// As if the elements began at address zero.
    span: Span<T>,
}

impl<T: Element> StridedVec<T> {
    /// See [`Strided::new`].
    pub fn new(elements: Vec<T>, block: usize, period: usize) -> Result<Self> {
        Ok(Self { span: blocks(null_mut(), elements.len(), block, period)?, elements })
    }

    /// See [`Strided::subarray`].
    pub fn subarray(elements: Vec<T>, shape: &[usize], ranges: &[Range<usize>]) -> Result<Self> {
        let whole = Span::unplaced(elements.len());
        Ok(Self { span: subarray(&whole, shape, ranges)?, elements })
    }

    /// All the elements.
    pub fn into_vec(self) -> Vec<T> {
        self.elements
    }
}

impl<T: Element> Deref for StridedVec<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.elements
    }
}

impl<T: Element> DerefMut for StridedVec<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.elements
    }
}

impl<'a, T: Element> Strided<'a, T> {
    /// The first `block` elements of every `period`, for as long as there are whole blocks.
    pub fn new(elements: &'a [T], block: usize, period: usize) -> Result<Self> {
        Ok(Self(blocks(elements.as_ptr().cast_mut(), elements.len(), block, period)?, PhantomData))
    }

    /// A box within an array that has the given `shape` and whose last index varies fastest.
    pub fn subarray(elements: &'a [T], shape: &[usize], ranges: &[Range<usize>]) -> Result<Self> {
        Ok(Self(subarray(&Span::of(elements), shape, ranges)?, PhantomData))
    }
}

impl<'a, T: Element> StridedMut<'a, T> {
    /// See [`Strided::new`].
    pub fn new(elements: &'a mut [T], block: usize, period: usize) -> Result<Self> {
        Ok(Self(blocks(elements.as_mut_ptr(), elements.len(), block, period)?, PhantomData))
    }

    /// See [`Strided::subarray`].
    pub fn subarray(elements: &'a mut [T], shape: &[usize], ranges: &[Range<usize>]) -> Result<Self> {
        Ok(Self(subarray(&Span::of_mut(elements), shape, ranges)?, PhantomData))
    }
}

data!([T: Element] Strided<'_, T> => Vec<T>, |view| view.0.clone());
data!([T: Element] StridedMut<'_, T> => Vec<T>, |view| view.0.clone());
data_mut!([T: Element] StridedMut<'_, T>, |view| view.0.clone());
data!([T: Element] StridedVec<T> => Vec<T>, |view| view.span.based_at(view.elements.as_ptr().cast_mut()));
data_mut!([T: Element] StridedVec<T>, |view| view.span.based_at(view.elements.as_mut_ptr()));

fn blocks<T: Element>(first: *mut T, length: usize, block: usize, period: usize) -> Result<Span<T>> {
    if period == 0 || block > period {
        fail!(Arg, "a view's period is {period}, but must be 1 or more and hold its block of {block}");
    }
    let blocks = length.checked_sub(block).map_or(0, |beyond| (beyond / period).saturating_add(1));
    let axes = [Axis { length: blocks, stride: period.cast_signed() }, Axis { length: block, stride: 1 }];
    Ok(Span::scattered(first, axes))
}

fn subarray<T: Element>(whole: &Span<T>, shape: &[usize], ranges: &[Range<usize>]) -> Result<Span<T>> {
    if !whole.has_shape(shape) {
        fail!(Count, "{} elements are no array of the shape {shape:?}", whole.length());
    }
    let fits = |(range, &length): (&Range<usize>, _)| range.start <= range.end && range.end <= length;
    if ranges.len() != shape.len() || !ranges.iter().zip(shape).all(fits) {
        fail!(Arg, "the ranges {ranges:?} are no box within the shape {shape:?}");
    }
    Ok(whole.part(shape, |axis| ranges[axis].clone()))
}

impl<T: Element> fmt::Debug for Strided<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Strided").field("length", &self.0.length()).finish()
    }
}

impl<T: Element> fmt::Debug for StridedMut<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StridedMut").field("length", &self.0.length()).finish()
    }
}

impl<T: Element> fmt::Debug for StridedVec<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StridedVec").field("length", &self.span.length()).finish()
    }
}
