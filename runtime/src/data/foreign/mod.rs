//! Other crates' types as elements, each behind the feature of that crate's name.

#[cfg(feature = "num-complex")]
mod complex;
#[cfg(feature = "glam")]
mod glam;
#[cfg(feature = "half")]
mod half;
#[cfg(feature = "nalgebra")]
mod nalgebra;
pub mod plain;

/// Makes a type an element that travels as the array `$twin` does.
///
/// # Safety
/// If the two have one size and the twin is plain, they have the same bytes.
#[cfg(any(feature = "glam", feature = "nalgebra"))]
macro_rules! like_array {
    (unsafe [$($generics:tt)*] $foreign:ty as $twin:ty, $into:expr, $from:expr) => {
        impl<$($generics)*> $crate::Single for $foreign {}

        // SAFETY: the macro's contract.
        unsafe impl<$($generics)*> Wire for $foreign {
            type Leaf = <$twin as Wire>::Leaf;
            const WIRE_SIGNATURE: u64 = <$twin>::WIRE_SIGNATURE;
            const WIRE_SIZE: usize = <$twin>::WIRE_SIZE;
            const WIRE_IS_PLAIN: bool = <$twin>::WIRE_IS_PLAIN && size_of::<Self>() == size_of::<$twin>();

            #[inline]
            fn to_wire(&self, bytes: &mut [u8]) {
                <$twin>::to_wire(&$into(self), bytes);
            }

            #[inline]
            fn from_wire(bytes: &[u8]) -> Option<Self> {
                <$twin>::from_wire(bytes).map($from)
            }

            fn list_wire_numbers(numbers: &mut Vec<lull_core::Predefined>) {
                <$twin>::list_wire_numbers(numbers);
            }
        }

        impl<O, $($generics)*> Reducible<O> for $foreign
        where
            $twin: Reducible<O>,
        {
            const WIRE_NUMBER: Option<lull_core::Predefined> = <$twin as Reducible<O>>::WIRE_NUMBER;

            #[inline]
            fn combine_numbers(a: Self, b: Self) -> Self {
                $from(<$twin as Reducible<O>>::combine_numbers($into(&a), $into(&b)))
            }
        }
    };
}

#[cfg(any(feature = "glam", feature = "nalgebra"))]
use like_array;
