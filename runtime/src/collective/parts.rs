//! One buffer seen as a part for each rank.

#![forbid(unsafe_code)]

use crate::Result;
use crate::data::{Data, DataMut, Element, Span};
use lull_core::coll::{BufPtr, OwnedBlocks};
use lull_core::fail;
use lull_core::{Buffer, Datatype};

/// Data to send, with a part for each rank: `&data` for equal parts, or [`Uneven`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not data in parts, with elements of type `{T}`",
    note = "pass `&data` or `Uneven(&data, &counts)`, with the same type of element on both sides of the call"
)]
pub trait Parts<T>: sealed::Parts<T> {}

/// Room to receive into, with a part for each rank: `&mut data` for equal parts, or [`Uneven`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not room in parts, for elements of type `{T}`",
    note = "pass `&mut data` or `Uneven(&mut data, &counts)`, with the same type of element on both sides of the call"
)]
pub trait PartsMut<T>: sealed::PartsMut<T> {}

/// What a [`Persistent`](crate::Persistent) operation keeps: data in equal parts, or `Uneven(data, &counts)`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not data in parts",
    note = "pass `data` or `Uneven(data, &counts)`, where `data` consists of elements"
)]
pub trait OwnedParts<D>: sealed::OwnedParts<D> {}

impl<D: Data> OwnedParts<D> for D {}
impl<D: Data> OwnedParts<D> for Uneven<'_, D> {}

impl<D: Data> sealed::OwnedParts<D> for D {
    const IS_UNEVEN: bool = false;

    fn into_counted(self) -> (D, Option<Vec<usize>>) {
        (self, None)
    }
}

impl<D: Data> sealed::OwnedParts<D> for Uneven<'_, D> {
    const IS_UNEVEN: bool = true;

    fn into_counted(self) -> (D, Option<Vec<usize>>) {
        (self.0, Some(self.1.into()))
    }
}

/// Data whose parts lie one after another, with the number of elements in each.
///
/// ```
/// # let world = lull_mpi::init()?;
/// use lull_mpi::Uneven;
///
/// let counts: Vec<usize> = (1..=world.size()).collect();
/// let mut all = vec![0_u8; counts.iter().sum()];
/// world.all_gather_into(&vec![7_u8; world.rank() + 1], Uneven(&mut all, &counts))?;
/// assert!(all.iter().all(|&byte| byte == 7));
/// # Ok::<(), lull_mpi::Error>(())
/// ```
#[derive(Debug)]
pub struct Uneven<'a, R>(pub R, pub &'a [usize]);

impl<D: Data + ?Sized> Parts<D::Element> for &D {}
impl<D: Data + ?Sized> Parts<D::Element> for Uneven<'_, &D> {}
impl<D: DataMut + ?Sized> PartsMut<D::Element> for &mut D {}
impl<D: DataMut + ?Sized> PartsMut<D::Element> for Uneven<'_, &mut D> {}
impl<D: DataMut + ?Sized> sealed::PartsMut<D::Element> for &mut D {}
impl<D: DataMut + ?Sized> sealed::PartsMut<D::Element> for Uneven<'_, &mut D> {}

pub(crate) mod sealed {
    pub trait Parts<T> {
        /// Whether the parts' sizes may differ. All ranks must agree on it.
        const IS_UNEVEN: bool;

        /// The parts, which are valid for as long as `self` is.
        fn parted(&mut self) -> super::Parted<'_, T>;
    }

    pub trait OwnedParts<D> {
        const IS_UNEVEN: bool;

        fn into_counted(self) -> (D, Option<Vec<usize>>);
    }

    /// The parts may be written. Without this seal, a program could claim that for a `&[T]` of its own `T`.
    pub trait PartsMut<T>: Parts<T> {}
}

/// Elements, and how many are in each part unless that is the same for all.
pub struct Parted<'a, T> {
    pub span: Span<T>,
    pub counts: Option<&'a [usize]>,
}

impl<T> From<Span<T>> for Parted<'_, T> {
    #[inline]
    fn from(span: Span<T>) -> Self {
        Self { span, counts: None }
    }
}

impl<T: Element> Parted<'_, T> {
    /// How many elements so many parts hold in all, if there can be so many.
    #[inline(always)]
    pub fn total(&self, parts: usize) -> Result<usize> {
        let length = self.span.length();
        let Some(counts) = self.counts else {
            if !length.is_multiple_of(parts) {
                fail!(
                    Count,
                    "{length} elements do not make {parts} equal parts; give their sizes with `Uneven`"
                );
            }
            return Ok(length);
        };
        if counts.len() != parts {
            fail!(Count, "there are {} counts for {parts} ranks", counts.len());
        }
        let total = counts.iter().fold(0_usize, |total, &count| total.saturating_add(count));
        if total > length {
            fail!(Count, "the counts add up to {total}, but there are only {length} elements");
        }
        Ok(total)
    }

    /// Cuts the elements' bytes, which lie side by side, into so many parts. They have a [`total`](Self::total).
    #[inline(always)]
    pub fn cut(&self, bytes: &Buffer, parts: usize) -> OwnedBlocks {
        let mut next = start_of(bytes);
        let Some(counts) = self.counts else { return even(next, bytes.size() / parts) };
        let part = |&count: &usize| {
            let start = next;
            next = next.wrapping_add(count * T::WIRE_SIZE);
            Buffer::bytes(start, count * T::WIRE_SIZE)
        };
        OwnedBlocks::Listed(counts.iter().map(part).collect())
    }
}

#[inline]
pub fn start_of(bytes: &Buffer) -> *mut u8 {
    bytes.contiguous().expect("the bytes lie side by side")
}

/// Parts of `size` bytes each.
#[inline]
pub fn even(start: *mut u8, size: usize) -> OwnedBlocks {
    OwnedBlocks::Even(BufPtr(start), size, Datatype::BYTE)
}

/// What stands for the parts of a rank that has none.
pub const NO_PARTS: OwnedBlocks = OwnedBlocks::Listed(Vec::new());

impl<D: Data + ?Sized> sealed::Parts<D::Element> for &D {
    const IS_UNEVEN: bool = false;

    fn parted(&mut self) -> Parted<'_, D::Element> {
        D::span(self).into()
    }
}

impl<D: DataMut + ?Sized> sealed::Parts<D::Element> for &mut D {
    const IS_UNEVEN: bool = false;

    fn parted(&mut self) -> Parted<'_, D::Element> {
        D::span_mut(self).into()
    }
}

impl<D: Data + ?Sized> sealed::Parts<D::Element> for Uneven<'_, &D> {
    const IS_UNEVEN: bool = true;

    fn parted(&mut self) -> Parted<'_, D::Element> {
        Parted { span: self.0.span(), counts: Some(self.1) }
    }
}

impl<D: DataMut + ?Sized> sealed::Parts<D::Element> for Uneven<'_, &mut D> {
    const IS_UNEVEN: bool = true;

    fn parted(&mut self) -> Parted<'_, D::Element> {
        Parted { span: self.0.span_mut(), counts: Some(self.1) }
    }
}
