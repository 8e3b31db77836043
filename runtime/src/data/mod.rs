//! What can be sent and received.
//!
//! The core moves only bytes. Elements of numbers are handed to it where they lie, with a datatype if there are gaps.
//! All else passes through a [`BounceBuffer`], which is where received bits are checked.

#[cfg(feature = "ndarray")]
mod arrays;
mod bounce;
pub mod element;
pub mod foreign;
mod layouts;
#[cfg(feature = "serde")]
mod outline;
#[cfg(feature = "serde")]
pub mod serial;
mod slab;
mod span;
mod storage;
pub mod strided;
mod text;
mod type_names;

use std::sync::Arc;

pub use bounce::BounceBuffer;
use element::Wire;
pub use element::{Element, Scalar, Single, type_tag_of};
pub use layouts::wire_datatype;
pub use slab::Slab;
pub use span::{Axis, Incoming, Outgoing, Short, Span};
pub use storage::RecvStorage;

use crate::{Error, ErrorKind, Result};
use lull_core::{Buffer, TypeTag};

/// What can be sent: any [`Data`], text, [`Serde`](crate::Serde), or an `Arc` of one of those.
#[cfg_attr(not(feature = "serde"), allow(rustdoc::broken_intra_doc_links))]
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be sent",
    note = "elements, slices and `Vec`s of them, views and text can; make a struct an element with `#[derive(Element)]`",
    note = "with the feature `serde`, any type that has `Serialize` can be sent as `Serde(value)`"
)]
pub trait Payload: sealed::Payload {
    /// What calls return that make something of this shape: the type itself, a `Vec` or a `String`.
    type Owned;
}

/// [`Element`]s in some order: one alone, or an array, slice, `Vec`, [`Strided`](crate::Strided) view or `ndarray`
/// array of them.
///
/// Only the elements are sent, not the shape. So a column can arrive in a `Vec`, and a `[[f64; 3]]` in a `[f64]`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not consist of elements",
    note = "an element does, and so do arrays, slices, `Vec`s and views of them; see `#[derive(Element)]`"
)]
pub trait Data: Payload<Owned: Value> + sealed::Data<Self::Element> {
    /// What it holds.
    type Element: Element;
}

/// [`Data`] that can be received into.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be received into",
    note = "an element can, and so can arrays, slices, `Vec`s and mutable views of them; see `#[derive(Element)]`"
)]
pub trait DataMut: Data + sealed::DataMut<Self::Element> {}

/// What calls can return: an [`Element`], or a `Vec` of them, a `String` or a [`Serde`](crate::Serde), whose length
/// then comes from the sender.
#[cfg_attr(not(feature = "serde"), allow(rustdoc::broken_intra_doc_links))]
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be received",
    note = "an element, a `Vec` of them and a `String` can; make a struct an element with `#[derive(Element)]`",
    note = "with the feature `serde`, any `T` that has `Serialize` and `Deserialize` can be received as `Serde<T>`"
)]
pub trait Value: Payload<Owned = Self> + sealed::Value {}

/// The methods behind the public traits. Unsafe code relies on them, so nobody else may implement them.
pub(crate) mod sealed {
    use super::{Buffer, Outgoing, Result, Short, Span, TypeTag};

    pub trait Payload {
        fn type_tag() -> TypeTag;
        /// Its bytes, which are valid while it is borrowed.
        fn outgoing(&self) -> Result<Outgoing>;

        /// The same without a bounce buffer, if they can do without. They may be copied to `_short`.
        #[inline(always)]
        fn outgoing_within(&self, _short: &mut Short) -> Option<Buffer> {
            None
        }
    }

    pub trait Data<E> {
        /// For reading while it is borrowed.
        fn span(&self) -> Span<E>;
    }

    pub trait DataMut<E> {
        /// For writing while it is borrowed. No element occurs twice.
        fn span_mut(&mut self) -> Span<E>;
    }

    pub trait Value: Sized {
        /// The size of its message, unless that varies.
        const BYTES: Option<usize>;
        /// Whether it has a [`blank`](Self::blank). With a fixed size, its own memory is then its message.
        const IS_PLAIN: bool = false;

        /// A value whose [`memory`](Self::memory) has this size, if there can be one.
        fn blank(_bytes: usize) -> Option<Self> {
            None
        }

        /// Where any bytes may be written into a blank.
        fn memory(&mut self) -> Buffer {
            Buffer::EMPTY
        }

        fn decode(bytes: &[u8]) -> Result<Self>;
    }
}

#[cold]
pub fn invalid<T>() -> Error {
    Error::new(ErrorKind::Type, format!("the data holds bits that are no {}", std::any::type_name::<T>()))
}

#[cold]
pub fn misfit<T>(bytes: usize, amount: &str) -> Error {
    let name = std::any::type_name::<T>();
    Error::new(ErrorKind::Type, format!("the data has {bytes} bytes, which is not {amount} {name}"))
}

/// How many `T`s there are in so many bytes of a message.
#[inline(always)]
pub fn count_of<T: Wire>(bytes: usize) -> Result<usize> {
    let count = bytes.checked_div(T::WIRE_SIZE).unwrap_or(0);
    if count * T::WIRE_SIZE == bytes { Ok(count) } else { Err(misfit::<T>(bytes, "a whole number of")) }
}

/// Makes a type [`Data`], given its span.
macro_rules! data {
    ([$($generics:tt)*] $data:ty => $owned:ty, |$this:ident| $span:expr) => {
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> $crate::Payload for $data {
            type Owned = $owned;
        }

        #[diagnostic::do_not_recommend]
        impl<$($generics)*> $crate::Data for $data {
            type Element = T;
        }

        impl<$($generics)*> $crate::data::sealed::Payload for $data {
            #[inline(always)]
            fn type_tag() -> lull_core::TypeTag {
                $crate::data::type_tag_of::<T>()
            }

            #[inline(always)]
            fn outgoing(&self) -> $crate::Result<$crate::data::Outgoing> {
                // SAFETY: the elements are borrowed.
                unsafe { $crate::data::sealed::Data::span(self).outgoing() }
            }

            #[inline(always)]
            fn outgoing_within(&self, short: &mut $crate::data::Short) -> Option<lull_core::Buffer> {
                // SAFETY: the elements are borrowed.
                unsafe { $crate::data::sealed::Data::span(self).outgoing_within(short) }
            }
        }

        impl<$($generics)*> $crate::data::sealed::Data<T> for $data {
            #[inline(always)]
            fn span(&self) -> $crate::data::Span<T> {
                let $this = self;
                $span
            }
        }
    };
}

/// Makes [`Data`] [`DataMut`], given its span.
macro_rules! data_mut {
    ([$($generics:tt)*] $data:ty, |$this:ident| $span:expr) => {
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> $crate::DataMut for $data {}

        impl<$($generics)*> $crate::data::sealed::DataMut<T> for $data {
            #[inline(always)]
            fn span_mut(&mut self) -> $crate::data::Span<T> {
                let $this = self;
                $span
            }
        }
    };
}

use {data, data_mut};

data!([T: Single] T => T, |one| Span::of(std::slice::from_ref(one)));
data!([T: Element] [T] => Vec<T>, |slice| Span::of(slice));
data!([T: Element] &[T] => Vec<T>, |slice| Span::of(slice));
data!([T: Element] Vec<T> => Vec<T>, |vec| Span::of(vec));
data!([T: Element] Box<[T]> => Vec<T>, |slice| Span::of(slice));
data!([T: Element, const N: usize] [T; N] => [T; N], |array| Span::of(array));
data_mut!([T: Single] T, |one| Span::of_mut(std::slice::from_mut(one)));
data_mut!([T: Element] [T], |slice| Span::of_mut(slice));
data_mut!([T: Element] Vec<T>, |vec| Span::of_mut(vec));
data_mut!([T: Element] Box<[T]>, |slice| Span::of_mut(slice));
data_mut!([T: Element, const N: usize] [T; N], |array| Span::of_mut(array));

impl<P: Payload + ?Sized> Payload for Arc<P> {
    type Owned = P::Owned;
}

impl<P: Payload + ?Sized> sealed::Payload for Arc<P> {
    fn type_tag() -> TypeTag {
        P::type_tag()
    }

    fn outgoing(&self) -> Result<Outgoing> {
        P::outgoing(self)
    }
}

macro_rules! fixed_values {
    ($([$($generics:tt)*] $value:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> Value for $value {}

        impl<$($generics)*> sealed::Value for $value {
            const BYTES: Option<usize> = Some(Self::WIRE_SIZE);
            const IS_PLAIN: bool = Self::WIRE_IS_PLAIN;

            #[inline(always)]
            fn blank(bytes: usize) -> Option<Self> {
                // SAFETY: any bytes are valid for a plain element.
                (Self::WIRE_IS_PLAIN && bytes == Self::WIRE_SIZE).then(|| unsafe { std::mem::zeroed() })
            }

            #[inline(always)]
            fn memory(&mut self) -> Buffer {
                Buffer::bytes(std::ptr::from_mut(self).cast(), size_of::<Self>())
            }

            #[inline]
            fn decode(bytes: &[u8]) -> Result<Self> {
                if bytes.len() != Self::WIRE_SIZE {
                    return Err(misfit::<Self>(bytes.len(), "one"));
                }
                Self::from_wire(bytes).ok_or_else(invalid::<Self>)
            }
        }
    )*};
}

fixed_values!([T: Single] T, [T: Element, const N: usize] [T; N]);

#[diagnostic::do_not_recommend]
impl<T: Element> Value for Vec<T> {}

impl<T: Element> sealed::Value for Vec<T> {
    const BYTES: Option<usize> = None;
    const IS_PLAIN: bool = T::WIRE_IS_PLAIN;

    fn blank(bytes: usize) -> Option<Self> {
        // SAFETY: any bytes are valid for a plain element.
        T::WIRE_IS_PLAIN.then(|| unsafe { storage::zeroes(count_of::<T>(bytes).ok()?) })?
    }

    #[inline]
    fn memory(&mut self) -> Buffer {
        Buffer::bytes(self.as_mut_ptr().cast(), self.len() * size_of::<T>())
    }

    fn decode(mut bytes: &[u8]) -> Result<Self> {
        let (count, mut elements) = (count_of::<T>(bytes.len())?, Vec::new());
        elements.try_reserve_exact(count).map_err(|_| bounce::no_memory(bytes.len()))?;
        for _ in 0..count {
            elements.push(element::take_field(&mut bytes).ok_or_else(invalid::<T>)?);
        }
        Ok(elements)
    }
}
