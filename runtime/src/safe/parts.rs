//! One buffer seen as a part for each rank.

use super::data::{Data, Element, Value, readable, writable};
use crate::raw::coll::Blocks;
use crate::raw::{BYTE, Buffer};
use crate::{Result, fail};

/// Data to send, with a part for each rank: `&data` for equal parts, or [`Uneven`].
pub trait Parts<T>: sealed::Parts {}

/// Room to receive into, with a part for each rank: `&mut data` for equal parts, or [`Uneven`].
pub trait PartsMut<T>: sealed::Parts {}

/// Data whose parts lie one after another, with the number of elements in each.
///
/// ```
/// # let world = lull_mpi::init()?;
/// use lull_mpi::Uneven;
///
/// let counts: Vec<usize> = (1..=world.size()).collect();
/// let mut all = vec![0_u8; counts.iter().sum()];
/// world.all_gather_into(&vec![7_u8; world.rank() + 1], Uneven(&mut all, &counts))?;
/// # assert_eq!(all, [7]);
/// # Ok::<(), lull_mpi::Error>(())
/// ```
#[derive(Debug)]
pub struct Uneven<'a, R>(pub R, pub &'a [usize]);

impl<D: Data + ?Sized> Parts<D::Element> for &D {}
impl<D: Data + ?Sized> Parts<D::Element> for Uneven<'_, &D> {}
impl<D: Data + ?Sized> PartsMut<D::Element> for &mut D {}
impl<D: Data + ?Sized> PartsMut<D::Element> for Uneven<'_, &mut D> {}

pub(super) mod sealed {
    pub trait Parts {
        /// Whether the parts' sizes may differ. All ranks must agree on it.
        const IS_UNEVEN: bool;

        /// The parts, which are valid for as long as the borrow that `self` holds.
        fn cut(self, ranks: usize) -> crate::Result<super::Cut>;
    }
}

/// The memory of each rank's part.
pub enum Cut {
    /// Where the first part starts, and the size of each.
    Even(*mut u8, usize),
    Listed(Vec<Buffer>),
}

impl Cut {
    #[inline]
    pub fn blocks(&self) -> Blocks<'_> {
        match self {
            Self::Even(start, size) => Blocks::even(*start, *size, &BYTE),
            Self::Listed(all) => Blocks::Listed(all),
        }
    }

    /// The size in bytes of one rank's part.
    pub fn size_of(&self, rank: usize) -> usize {
        match self {
            Self::Even(_, size) => *size,
            Self::Listed(all) => all[rank].size(),
        }
    }

    /// One value for each rank, for reading only.
    pub fn of_values<V: Value>(values: &[V]) -> Self {
        match V::LENGTH {
            Some(_) => Self::Even(values.as_ptr().cast_mut().cast(), size_of::<V>()),
            None => Self::Listed(values.iter().map(readable).collect()),
        }
    }

    /// One value for each rank, for writing.
    pub fn of_values_mut<V: Value>(values: &mut [V]) -> Self {
        match V::LENGTH {
            Some(_) => Self::Even(values.as_mut_ptr().cast(), size_of::<V>()),
            None => Self::Listed(values.iter_mut().map(writable).collect()),
        }
    }

    #[inline]
    fn even<T: Element>(elements: *const [T], ranks: usize) -> Result<Self> {
        let length = elements.len();
        if !length.is_multiple_of(ranks) {
            fail!(Count, "{length} elements do not make {ranks} equal parts; give their sizes with `Uneven`");
        }
        Ok(Self::Even(elements.cast_mut().cast(), length / ranks * size_of::<T>()))
    }

    fn uneven<T: Element>(elements: *const [T], counts: &[usize], ranks: usize) -> Result<Self> {
        if counts.len() != ranks {
            fail!(Count, "there are {} counts for {ranks} ranks", counts.len());
        }
        let total = counts.iter().fold(0_usize, |total, &count| total.saturating_add(count));
        if total > elements.len() {
            fail!(Count, "the counts add up to {total}, but there are only {} elements", elements.len());
        }
        let mut next = elements.cast::<T>().cast_mut();
        let part = |&count: &usize| {
            let start = next;
            next = next.wrapping_add(count);
            Buffer::bytes(start.cast(), count * size_of::<T>())
        };
        Ok(Self::Listed(counts.iter().map(part).collect()))
    }
}

impl<D: Data + ?Sized> sealed::Parts for &D {
    const IS_UNEVEN: bool = false;

    fn cut(self, ranks: usize) -> Result<Cut> {
        Cut::even(self.elements(), ranks)
    }
}

impl<D: Data + ?Sized> sealed::Parts for &mut D {
    const IS_UNEVEN: bool = false;

    fn cut(self, ranks: usize) -> Result<Cut> {
        Cut::even(&raw mut *self.elements_mut(), ranks)
    }
}

impl<D: Data + ?Sized> sealed::Parts for Uneven<'_, &D> {
    const IS_UNEVEN: bool = true;

    fn cut(self, ranks: usize) -> Result<Cut> {
        Cut::uneven(self.0.elements(), self.1, ranks)
    }
}

impl<D: Data + ?Sized> sealed::Parts for Uneven<'_, &mut D> {
    const IS_UNEVEN: bool = true;

    fn cut(self, ranks: usize) -> Result<Cut> {
        Cut::uneven(&raw mut *self.0.elements_mut(), self.1, ranks)
    }
}
