//! The arithmetic of each kind of number that a reduction can meet.

#![forbid(unsafe_code)]

use std::cmp::Ordering;
use std::marker::PhantomData;

use rustc_apfloat::{Float, ieee};

/// A value that can be added and multiplied. Every bit pattern is valid.
#[allow(missing_docs)]
pub trait Arithmetic: Copy {
    /// Whether loops over it are worth vectorising.
    const IS_NATIVE: bool;
    fn add(self, other: Self) -> Self;
    fn sub(self, other: Self) -> Self;
    fn mul(self, other: Self) -> Self;
}

/// A number on the real line.
#[allow(missing_docs)]
pub trait Scalar: Arithmetic + PartialOrd {
    fn is_true(self) -> bool;
    fn from_bool(value: bool) -> Self;
    /// IEEE 754's `maximum`, so that the order of operands cannot show: a NaN wins, and 0 is greater than -0.
    fn greater(self, other: Self) -> Self;
    /// Its `minimum`.
    fn lesser(self, other: Self) -> Self;

    #[inline(always)]
    fn is_nan(self) -> bool {
        self.partial_cmp(&self).is_none()
    }
}

macro_rules! native {
    ($($number:ty),*: $add:path, $sub:path, $mul:path, $greater:expr, $lesser:expr) => {$(
        impl Arithmetic for $number {
            const IS_NATIVE: bool = size_of::<Self>() <= 8;
            #[inline(always)]
            fn add(self, other: Self) -> Self { $add(self, other) }
            #[inline(always)]
            fn sub(self, other: Self) -> Self { $sub(self, other) }
            #[inline(always)]
            fn mul(self, other: Self) -> Self { $mul(self, other) }
        }

        impl Scalar for $number {
            #[inline(always)]
            fn is_true(self) -> bool { self != 0 as Self }
            #[inline(always)]
            fn from_bool(value: bool) -> Self { u8::from(value) as Self }
            #[inline(always)]
            fn greater(self, other: Self) -> Self { $greater(self, other) }
            #[inline(always)]
            fn lesser(self, other: Self) -> Self { $lesser(self, other) }
        }
    )*};
}

/// It has no branch, so that it vectorises. The two picks differ only for zeroes, whose signs are then merged.
macro_rules! extreme {
    ($beats:tt, $merge:tt) => {
        |a: Self, b: Self| {
            let picks = (if a $beats b { a } else { b }, if b $beats a { b } else { a });
            let merged = Self::from_bits(picks.0.to_bits() $merge picks.1.to_bits());
            if a.is_nan() | b.is_nan() { Self::NAN } else { merged }
        }
    };
}

native!(i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, u128, usize: Self::wrapping_add, Self::wrapping_sub, Self::wrapping_mul, Ord::max, Ord::min);
native!(f32, f64: std::ops::Add::add, std::ops::Sub::sub, std::ops::Mul::mul, extreme!(>, &), extreme!(<, |));

/// A float that Rust lacks, stored in 16 bytes and computed in software with IEEE rounding.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct Soft<F>(u128, PhantomData<F>);

pub(super) type Extended = Soft<ieee::X87DoubleExtended>;
pub(super) type Quad = Soft<ieee::Quad>;

impl<F: Float> Soft<F> {
    /// Bits above the format's own are padding, and may hold anything.
    fn get(self) -> F {
        F::from_bits(self.0 & (u128::MAX >> (128 - F::BITS)))
    }

    fn new(value: F) -> Self {
        Self(value.to_bits(), PhantomData)
    }
}

impl<F: Float> Arithmetic for Soft<F> {
    const IS_NATIVE: bool = false;

    fn add(self, other: Self) -> Self {
        Self::new((self.get() + other.get()).value)
    }

    fn sub(self, other: Self) -> Self {
        Self::new((self.get() - other.get()).value)
    }

    fn mul(self, other: Self) -> Self {
        Self::new((self.get() * other.get()).value)
    }
}

impl<F: Float> PartialEq for Soft<F> {
    fn eq(&self, other: &Self) -> bool {
        self.get() == other.get()
    }
}

impl<F: Float> PartialOrd for Soft<F> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        self.get().partial_cmp(&other.get())
    }
}

impl<F: Float> Scalar for Soft<F> {
    fn is_true(self) -> bool {
        !self.get().is_zero()
    }

    fn from_bool(value: bool) -> Self {
        Self::new(F::from_u128(value.into()).value)
    }

    fn greater(self, other: Self) -> Self {
        Self::new(if self.is_nan() || other.is_nan() { F::NAN } else { self.get().maximum(other.get()) })
    }

    fn lesser(self, other: Self) -> Self {
        Self::new(if self.is_nan() || other.is_nan() { F::NAN } else { self.get().minimum(other.get()) })
    }
}

/// A real part, then an imaginary one.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Complex<T>(T, T);

impl<T: Arithmetic> Arithmetic for Complex<T> {
    const IS_NATIVE: bool = T::IS_NATIVE;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self(self.0.add(other.0), self.1.add(other.1))
    }

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self(self.0.sub(other.0), self.1.sub(other.1))
    }

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        Self(self.0.mul(other.0).sub(self.1.mul(other.1)), self.0.mul(other.1).add(self.1.mul(other.0)))
    }
}
