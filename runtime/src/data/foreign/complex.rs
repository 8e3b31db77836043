//! The complex numbers of `num-complex`, which are laid out as those of C and Fortran.

use lull_core::{Predefined, TypeTag};
use num_complex::Complex;

use crate::data::element::{Reducible, Single, Wire, reducible};
use crate::op::{Product, Sum};

impl<T: Wire> Single for Complex<T> {}

// SAFETY: it is a `repr(C)` struct of two `T`s, and so has the layout of their array.
unsafe impl<T: Wire> Wire for Complex<T> {
    type Leaf = Self;
    const WIRE_SIGNATURE: u64 = TypeTag::hashed("Complex", &[T::WIRE_SIGNATURE, T::WIRE_SIZE as u64]);
    const WIRE_SIZE: usize = <[T; 2]>::WIRE_SIZE;
    const WIRE_IS_PLAIN: bool = T::WIRE_IS_PLAIN;

    #[inline]
    fn to_wire(&self, bytes: &mut [u8]) {
        [self.re, self.im].to_wire(bytes);
    }

    #[inline]
    fn from_wire(bytes: &[u8]) -> Option<Self> {
        <[T; 2]>::from_wire(bytes).map(|[re, im]| Self { re, im })
    }

    fn list_wire_numbers(numbers: &mut Vec<Predefined>) {
        <[T; 2]>::list_wire_numbers(numbers);
    }
}

impl<T: Reducible<Sum>> Reducible<Sum> for Complex<T> {
    const WIRE_NUMBER: Option<Predefined> = T::WIRE_NUMBER;

    #[inline]
    fn combine_numbers(a: Self, b: Self) -> Self {
        Self { re: T::combine_numbers(a.re, b.re), im: T::combine_numbers(a.im, b.im) }
    }
}

reducible!(Complex<f32> as Predefined::CFloatComplex: Product = std::ops::Mul::mul);
reducible!(Complex<f64> as Predefined::CDoubleComplex: Product = std::ops::Mul::mul);
