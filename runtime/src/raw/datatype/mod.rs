//! Datatypes: what they hold, where its bytes lie, and how to move them.

mod buffer;
mod copy;
mod plan;
mod predefined;

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

pub use buffer::Buffer;
use plan::Plan;
pub use predefined::Predefined;
pub(crate) use predefined::{Class, Real};

use crate::{Result, fail};

/// A datatype. It is immutable and ready for use; cloning shares it.
#[derive(Clone)]
pub struct Datatype(Repr);

#[derive(Clone)]
enum Repr {
    Predefined(Predefined),
}

/// What it takes to move an array of some datatype.
#[derive(Debug)]
struct Layout {
    plan: Plan,
    size: usize,
    extent: isize,
}

impl Datatype {
    /// `MPI_BYTE`.
    pub const BYTE: Self = Self::predefined(Predefined::Byte);

    /// The datatype that MPI names so.
    #[inline]
    pub const fn predefined(which: Predefined) -> Self {
        Self(Repr::Predefined(which))
    }

    /// Which predefined datatype this is, if it is not derived.
    #[inline]
    pub fn as_predefined(&self) -> Option<Predefined> {
        match self.0 {
            Repr::Predefined(which) => Some(which),
        }
    }

    /// The one predefined datatype that all the data is made of, if there is one.
    pub fn element(&self) -> Option<Predefined> {
        self.as_predefined()
    }

    /// Bytes of data in one item.
    #[inline]
    pub fn size(&self) -> usize {
        let Repr::Predefined(which) = self.0;
        which.size()
    }

    /// The lower bound.
    #[inline]
    pub fn lb(&self) -> isize {
        0
    }

    /// The distance between the items of an array. It may be negative.
    #[inline]
    pub fn extent(&self) -> isize {
        let Repr::Predefined(which) = self.0;
        which.extent() as isize
    }

    /// The offset of the lowest byte of data.
    #[inline]
    pub fn true_lb(&self) -> isize {
        0
    }

    /// From the lowest byte of data to just past the highest.
    #[inline]
    pub fn true_extent(&self) -> isize {
        let Repr::Predefined(which) = self.0;
        which.true_extent() as isize
    }

    /// The packed size of `count` items, if that can be addressed.
    #[inline]
    pub fn size_of(&self, count: usize) -> Result<usize> {
        match count.checked_mul(self.size()) {
            Some(size) if isize::try_from(size).is_ok() => Ok(size),
            _ => fail!(Count, "{count} items of {} bytes are more than can be addressed", self.size()),
        }
    }

    /// The offsets that the data of `count` items spans: what a scratch copy with the same layout must cover.
    pub fn span(&self, count: usize) -> Range<isize> {
        if count == 0 || self.size() == 0 {
            return 0..0;
        }
        let last = plan::step(0, count - 1, self.extent());
        self.true_lb() + last.min(0)..self.true_lb() + self.true_extent() + last.max(0)
    }

    /// Whether an array of any length is one run of bytes, which starts at [`Self::true_lb`].
    #[inline]
    pub fn is_dense(&self) -> bool {
        let Repr::Predefined(which) = self.0;
        !which.has_padding()
    }

    fn layout(&self) -> &Arc<Layout> {
        static LAYOUTS: [OnceLock<Arc<Layout>>; 128] = [const { OnceLock::new() }; 128];
        let Repr::Predefined(which) = self.0;
        LAYOUTS[which as usize].get_or_init(|| {
            let plan = match which.pair() {
                Some((value, index)) => {
                    let index = Plan::solid(index.size()).shifted(self.extent() / 2);
                    Plan::sequence([Plan::solid(value.size()), index].into_iter())
                }
                None => Plan::solid(which.size()),
            };
            Arc::new(Layout { plan, size: which.size(), extent: self.extent() })
        })
    }
}

impl From<Predefined> for Datatype {
    #[inline]
    fn from(which: Predefined) -> Self {
        Self::predefined(which)
    }
}

impl fmt::Debug for Datatype {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Repr::Predefined(which) = self.0;
        f.write_str(which.name())
    }
}
