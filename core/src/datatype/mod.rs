//! Datatypes: what they hold, where its bytes lie, and how to move them.
//!
//! A [`Constructor`] is what the user asked for. Building it checks it and yields a type map (bounds, and a
//! `dataloop` of the bytes), which a [`Buffer`] follows to pack and unpack.

mod array;
mod buffer;
mod constructor;
mod contents;
mod copy;
mod dataloop;
mod external;
mod fortran;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod pool;
mod predefined;
mod reduce_on_recv;
mod runs;
mod section;
mod signature;
#[cfg(test)]
mod tests;
mod typemap;

use std::fmt;
use std::ops::Range;
use std::sync::OnceLock;

pub use array::{Distribution, GridAxis, Order, SubarrayAxis};
pub use buffer::Buffer;
pub use constructor::{Constructor, Field, Unit};
pub use contents::{Combiner, Contents, Integer};
pub(crate) use copy::pieces_for;
use dataloop::Dataloop;
pub use fortran::TypeClass;
pub use pool::PooledBytes;
pub use predefined::Predefined;
pub(crate) use predefined::{Class, Real};
pub(crate) use reduce_on_recv::{Kernel, ReduceOnRecv};
pub use runs::Stride;
pub use section::{Dimension, Section};
use signature::Signature;
use typemap::TypeMap;

use crate::sys::Counted;
use crate::{Error, ErrorKind, Result, fail};

/// How deeply datatypes may nest. Walking and dropping them recurses.
pub const MAX_DEPTH: usize = 2048;

/// A datatype. It is immutable and ready for use; cloning shares it.
#[derive(Clone)]
pub struct Datatype(Repr);

#[derive(Clone)]
enum Repr {
    Predefined(Predefined),
    Derived(Counted<Derived>),
}

struct Derived {
    constructor: Constructor,
    /// Whether a large-count constructor made it, which changes how its contents are listed.
    is_large: bool,
    depth: usize,
    lb: isize,
    data: Range<isize>,
    signature: Signature,
    layout: Counted<Layout>,
}

/// What it takes to move an array of some datatype.
#[derive(Debug)]
struct Layout {
    dataloop: Dataloop,
    size: usize,
    extent: isize,
    /// Divides the size of every basic element.
    grain: usize,
    /// Only in the layout of a [`Buffer::reducing`].
    reduction: Option<ReduceOnRecv>,
}

/// The datatype of plain bytes.
pub static BYTE: Datatype = Datatype::predefined(Predefined::Byte);

impl Datatype {
    /// `MPI_BYTE`.
    pub const BYTE: Self = Self::predefined(Predefined::Byte);

    /// The datatype that MPI names so.
    #[inline]
    pub const fn predefined(which: Predefined) -> Self {
        Self(Repr::Predefined(which))
    }

    /// Builds a derived datatype.
    pub fn derive(constructor: Constructor) -> Result<Self> {
        Self::derive_with_counts(constructor, false)
    }

    /// [`Self::derive`], noting whether the request came through a large-count constructor.
    pub fn derive_with_counts(constructor: Constructor, is_large: bool) -> Result<Self> {
        let depth = 1 + constructor.ingredients().map(Self::depth).max().unwrap_or(0);
        if depth > MAX_DEPTH {
            fail!(Type, "datatypes nest at most {MAX_DEPTH} deep; list the pieces in one struct instead");
        }
        let map = constructor.type_map()?;
        let signature = Signature::of(&constructor, map.size());
        let (lb, data) = (map.lb(), map.data());
        let layout = Counted::new(map.into_layout(signature.grain()));
        Ok(Self(Repr::Derived(Counted::new(Derived {
            constructor,
            is_large,
            depth,
            lb,
            data,
            signature,
            layout,
        }))))
    }

    #[inline]
    fn either<'a, T>(
        &'a self,
        named: impl FnOnce(Predefined) -> T,
        derived: impl FnOnce(&'a Derived) -> T,
    ) -> T {
        match &self.0 {
            Repr::Predefined(which) => named(*which),
            Repr::Derived(it) => derived(it),
        }
    }

    #[inline]
    fn depth(&self) -> usize {
        self.either(|_| 0, |it| it.depth)
    }

    /// Which predefined datatype this is, if it is not derived.
    #[inline]
    pub fn as_predefined(&self) -> Option<Predefined> {
        self.either(Some, |_| None)
    }

    /// How the datatype was built, if it is derived.
    #[inline]
    pub fn constructor(&self) -> Option<&Constructor> {
        self.either(|_| None, |it| Some(&it.constructor))
    }

    /// Whether both are the same predefined datatype, or clones of one derived datatype.
    pub fn is_same(&self, other: &Self) -> bool {
        match (&self.0, &other.0) {
            (Repr::Derived(a), Repr::Derived(b)) => a.is_same(b),
            _ => self.as_predefined() == other.as_predefined(),
        }
    }

    /// Bytes of data in one item.
    #[inline]
    pub fn size(&self) -> usize {
        self.either(Predefined::size, |it| it.layout.size)
    }

    /// The lower bound.
    #[inline]
    pub fn lb(&self) -> isize {
        self.either(|_| 0, |it| it.lb)
    }

    /// The distance between the items of an array. It may be negative.
    #[inline]
    pub fn extent(&self) -> isize {
        self.either(|which| which.extent() as isize, |it| it.layout.extent)
    }

    /// The offset of the lowest byte of data.
    #[inline]
    pub fn true_lb(&self) -> isize {
        self.either(|_| 0, |it| it.data.start)
    }

    /// From the lowest byte of data to just past the highest.
    #[inline]
    pub fn true_extent(&self) -> isize {
        self.either(|which| which.true_extent() as isize, |it| it.data.end - it.data.start)
    }

    /// The packed size of `count` items, if that can be addressed.
    #[inline]
    pub fn size_of(&self, count: usize) -> Result<usize> {
        match count.checked_mul(self.size()) {
            Some(size) if isize::try_from(size).is_ok() => Ok(size),
            _ => Err(self.too_many(count)),
        }
    }

    #[cold]
    #[inline(never)]
    fn too_many(&self, count: usize) -> Error {
        Error::new(
            ErrorKind::Count,
            format!("{count} items of {} bytes are more than can be addressed", self.size()),
        )
    }

    /// The offsets that the data of `count` items spans: what a scratch copy with the same layout must cover.
    pub fn span(&self, count: usize) -> Range<isize> {
        if count == 0 || self.size() == 0 {
            return 0..0;
        }
        let last = dataloop::step(0, count - 1, self.extent());
        self.true_lb() + last.min(0)..self.true_lb() + self.true_extent() + last.max(0)
    }

    /// Whether an array of any length is one run of bytes, which starts at [`Self::true_lb`].
    #[inline]
    pub fn is_dense(&self) -> bool {
        self.either(
            |which| !which.has_padding(),
            |it| it.layout.dataloop.solid_at().is_some() && it.layout.extent == it.layout.size as isize,
        )
    }

    #[inline]
    fn layout(&self) -> &Counted<Layout> {
        static NAMED: [OnceLock<Counted<Layout>>; 128] = [const { OnceLock::new() }; 128];
        self.either(
            |which| {
                NAMED[which as usize].get_or_init(|| Counted::new(TypeMap::predefined(which).into_layout(1)))
            },
            |it| &it.layout,
        )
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
        match (self.as_predefined(), self.element()) {
            (Some(which), _) => f.write_str(which.name()),
            (None, Some(element)) => write!(f, "a derived datatype made of {}", element.name()),
            (None, None) if self.size() == 0 => f.write_str("an empty derived datatype"),
            (None, None) => f.write_str("a derived datatype that mixes several types"),
        }
    }
}
