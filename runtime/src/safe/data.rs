//! What can be sent and received.

use bytemuck::Zeroable;

use crate::raw::{Buffer, Predefined};
use crate::{Result, fail};

/// A primitive integer or floating-point number.
pub trait Scalar: Element<Scalar = Self> + sealed::Scalar {}

/// A [`Scalar`], or an array of elements. Every bit pattern is a valid one, so receiving is safe.
pub trait Element: Copy + Value + sealed::Element + 'static {
    /// The number that it consists of, which reductions work on.
    type Scalar: Scalar;
}

/// Contiguous elements: a single number, or an array, slice or `Vec` of [`Element`]s.
pub trait Data: sealed::Data<Self::Element> {
    /// What it holds.
    type Element: Element;
    /// What calls return that make data of this shape: the type itself or, for a slice, a `Vec`.
    type Owned: Value<Element = Self::Element>;
}

/// [`Data`] that can be returned: a number, an array, or a `Vec`, whose length then comes from the sender.
pub trait Value: Data + Sized + sealed::Value {}

/// The methods behind the public traits. Unsafe code relies on them, so nobody else may implement them.
pub(crate) mod sealed {
    use crate::raw::Predefined;

    pub trait Scalar {
        const DATATYPE: Predefined;
    }

    /// Implemented only for types without padding or invalid bit patterns.
    pub trait Element: bytemuck::Zeroable {}

    pub trait Data<E> {
        fn elements(&self) -> &[E];
        fn elements_mut(&mut self) -> &mut [E];
    }

    pub trait Value {
        /// How many elements each value has, unless that varies. If it does not, the value is just its elements.
        const LENGTH: Option<usize>;
        /// Zeroes: this many, if the length varies.
        fn zeroes(length: usize) -> Option<Self>
        where
            Self: Sized;
    }
}

macro_rules! scalars {
    ($($number:ty: $datatype:expr),*) => {$(
        impl Scalar for $number {}
        impl Value for $number {}
        impl sealed::Element for $number {}

        impl sealed::Scalar for $number {
            const DATATYPE: Predefined = { use Predefined::*; $datatype };
        }

        impl Element for $number {
            type Scalar = Self;
        }

        impl Data for $number {
            type Element = Self;
            type Owned = Self;
        }

        impl sealed::Data<Self> for $number {
            #[inline]
            fn elements(&self) -> &[Self] {
                std::slice::from_ref(self)
            }

            #[inline]
            fn elements_mut(&mut self) -> &mut [Self] {
                std::slice::from_mut(self)
            }
        }

        impl sealed::Value for $number {
            const LENGTH: Option<usize> = Some(1);

            #[inline]
            fn zeroes(_: usize) -> Option<Self> {
                Some(Self::zeroed())
            }
        }
    )*};
}

scalars! {
    i8: Int8, i16: Int16, i32: Int32, i64: Int64, isize: if isize::BITS == 64 { Int64 } else { Int32 },
    u8: Uint8, u16: Uint16, u32: Uint32, u64: Uint64, usize: if usize::BITS == 64 { Uint64 } else { Uint32 },
    f32: Float, f64: Double
}

macro_rules! sequences {
    ($([$($generics:tt)*] $sequence:ty => $owned:ty),*) => {$(
        impl<T: Element, $($generics)*> Data for $sequence {
            type Element = T;
            type Owned = $owned;
        }

        impl<T: Element, $($generics)*> sealed::Data<T> for $sequence {
            #[inline]
            fn elements(&self) -> &[T] {
                self
            }

            #[inline]
            fn elements_mut(&mut self) -> &mut [T] {
                self
            }
        }
    )*};
}

sequences!([] [T] => Vec<T>, [] Vec<T> => Vec<T>, [] Box<[T]> => Vec<T>, [const N: usize] [T; N] => [T; N]);

impl<T: Element, const N: usize> Value for [T; N] {}
impl<T: Element, const N: usize> sealed::Element for [T; N] {}

impl<T: Element, const N: usize> Element for [T; N] {
    type Scalar = T::Scalar;
}

impl<T: Element, const N: usize> sealed::Value for [T; N] {
    const LENGTH: Option<usize> = Some(N);

    #[inline]
    fn zeroes(_: usize) -> Option<Self> {
        Some(Self::zeroed())
    }
}

impl<T: Element> Value for Vec<T> {}

impl<T: Element> sealed::Value for Vec<T> {
    const LENGTH: Option<usize> = None;

    fn zeroes(length: usize) -> Option<Self> {
        bytemuck::try_zeroed_vec(length).ok()
    }
}

/// A value of `length` zeroes, or of its type's own length. The length may come from another rank.
#[inline]
pub fn zeroes<V: Value>(length: usize) -> Result<V> {
    match V::zeroes(length) {
        Some(value) => Ok(value),
        None => fail!(
            NoMem,
            "there is no memory for {length} elements of {}",
            std::any::type_name::<V::Element>()
        ),
    }
}

/// The data's memory, for reading only.
#[inline]
pub fn readable<D: Data + ?Sized>(data: &D) -> Buffer {
    let elements = data.elements();
    Buffer::bytes(elements.as_ptr().cast_mut().cast(), size_of_val(elements))
}

/// The data's memory, into which any bytes may be written.
#[inline]
pub fn writable<D: Data + ?Sized>(data: &mut D) -> Buffer {
    let elements = data.elements_mut();
    Buffer::bytes(elements.as_mut_ptr().cast(), size_of_val(elements))
}

/// The datatype of the numbers that an element consists of.
pub fn scalar_type<T: Element>() -> Predefined {
    <T::Scalar as sealed::Scalar>::DATATYPE
}
