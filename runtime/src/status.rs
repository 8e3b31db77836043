//! Which messages a receive accepts, and what it says of the one that it got.

#![forbid(unsafe_code)]

use super::data::Element;
use crate::{Error, ErrorKind, Result};
use lull_core::{Completion, Pattern, TypeTag};

/// The wildcard that accepts every source, or every tag.
#[derive(Clone, Copy, Debug)]
pub struct Any;

/// Which sender a receive accepts: a rank, or [`Any`].
pub trait Source: sealed::Choice<usize> {}
impl Source for usize {}
impl Source for Any {}

/// Which tag a receive accepts: an `i32` from 0 up, or [`Any`].
pub trait Tag: sealed::Choice<i32> {}
impl Tag for i32 {}
impl Tag for Any {}

mod sealed {
    pub trait Choice<T> {
        fn one(self) -> Option<T>;
    }

    impl Choice<usize> for usize {
        #[inline]
        fn one(self) -> Option<usize> {
            Some(self)
        }
    }

    impl Choice<i32> for i32 {
        #[inline]
        fn one(self) -> Option<i32> {
            Some(self)
        }
    }

    impl<T> Choice<T> for super::Any {
        fn one(self) -> Option<T> {
            None
        }
    }
}

#[inline]
pub(super) fn pattern(from: impl Source, tag: impl Tag) -> Pattern {
    Pattern { source: from.one(), tag: tag.one() }
}

/// Who sent a message, with which tag, and how long it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status(pub(super) lull_core::Status);

impl Status {
    /// The sender's rank.
    #[inline]
    pub fn source(&self) -> usize {
        self.0.source as usize
    }

    /// The message's tag.
    #[inline]
    pub fn tag(&self) -> i32 {
        self.0.tag
    }

    /// The message's size in bytes. Padding is not sent, and so not counted.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.0.bytes
    }

    /// How many whole elements of type `T` the message holds.
    pub fn count<T: Element>(&self) -> usize {
        self.bytes().checked_div(T::WIRE_SIZE).unwrap_or(0)
    }

    /// The status of a receive, if it succeeded and its message has the type.
    #[inline(always)]
    pub(super) fn of(completion: Completion, type_tag: TypeTag) -> Result<Self> {
        check_type_tag(&completion.status, type_tag)?;
        completion.into_result().map(Self)
    }
}

/// Refuses a message of another type.
#[inline(always)]
pub(super) fn check_type_tag(status: &lull_core::Status, type_tag: TypeTag) -> Result<()> {
    if type_tag.accepts(status.signature) { Ok(()) } else { Err(mismatch(*status, type_tag)) }
}

#[cold]
fn mismatch(lull_core::Status { source, tag, signature, .. }: lull_core::Status, type_tag: TypeTag) -> Error {
    #[cfg(not(feature = "ffi"))]
    let (theirs, ours) = type_tag.contrast(signature);
    #[cfg(feature = "ffi")]
    let (theirs, ours) = lull_core::contrast(type_tag, signature);
    Error::new(
        ErrorKind::Type,
        format!("the message from rank {source} with tag {tag} holds {theirs}, not {ours}"),
    )
}
