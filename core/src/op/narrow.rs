//! The floats of 16 bits. They are computed as singles, which have enough bits for the second rounding to do no harm.

#![forbid(unsafe_code)]

use std::cmp::Ordering;

use super::number::{Arithmetic, Scalar};

/// IEEE's half precision, or else bfloat16. Its conversions have no branch that a vector could not take.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct Narrow<const IS_HALF: bool>(u16);

pub(super) type Half = Narrow<true>;
pub(super) type Brain = Narrow<false>;

/// How many more bits a single's fraction has than a half's, and what its exponent's bias adds.
const EXTRA: u32 = 13;
const BIAS: u32 = (127 - 15) << 23;

/// Drops so many bits, to the nearest with ties to even.
#[inline(always)]
fn round(bits: u32, dropped: u32) -> u32 {
    bits.wrapping_add((1 << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped
}

impl<const IS_HALF: bool> Narrow<IS_HALF> {
    #[inline(always)]
    fn get(self) -> f32 {
        let (sign, rest) = (u32::from(self.0 & 0x8000) << 16, u32::from(self.0 & 0x7fff));
        let magnitude = match rest {
            _ if !IS_HALF => rest << 16,
            ..0x400 => (rest.cast_signed() as f32 / (1 << 24) as f32).to_bits(),
            0x7c00.. => rest << EXTRA | f32::INFINITY.to_bits(),
            _ => (rest << EXTRA) + BIAS,
        };
        f32::from_bits(sign | magnitude)
    }

    #[inline(always)]
    fn new(value: f32) -> Self {
        let (sign, size) = (value.to_bits() >> 16 & 0x8000, value.abs());
        let magnitude = match size {
            _ if size.is_nan() && IS_HALF => 0x7e00,
            _ if size.is_nan() => 0x7fc0,
            _ if !IS_HALF => round(size.to_bits(), 16),
            // The last bit of a single above 0.5 is worth as much as that of a subnormal half.
            _ if size < 1.0 / (1 << 14) as f32 => (size + 0.5).to_bits().wrapping_sub(0.5_f32.to_bits()),
            _ => round(size.to_bits().wrapping_sub(BIAS), EXTRA).min(0x7c00),
        };
        Self((sign | magnitude) as u16)
    }
}

macro_rules! as_singles {
    ($($method:ident),*) => {$(
        #[inline(always)]
        fn $method(self, other: Self) -> Self {
            Self::new(self.get().$method(other.get()))
        }
    )*};
}

impl<const IS_HALF: bool> Arithmetic for Narrow<IS_HALF> {
    const IS_NATIVE: bool = true;
    as_singles!(add, sub, mul);
}

impl<const IS_HALF: bool> Scalar for Narrow<IS_HALF> {
    as_singles!(greater, lesser);

    #[inline(always)]
    fn is_true(self) -> bool {
        self.0 << 1 != 0
    }

    #[inline(always)]
    fn from_bool(value: bool) -> Self {
        Self::new(value.into())
    }
}

impl<const IS_HALF: bool> PartialEq for Narrow<IS_HALF> {
    fn eq(&self, other: &Self) -> bool {
        self.get() == other.get()
    }
}

impl<const IS_HALF: bool> PartialOrd for Narrow<IS_HALF> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        self.get().partial_cmp(&other.get())
    }
}

#[cfg(test)]
mod tests {
    use rustc_apfloat::{Float, ieee};

    use super::*;

    fn agrees_with<F: Float, const IS_HALF: bool>() {
        for a in 0..=u16::MAX {
            for b in [a, a ^ 0x8001, a.wrapping_mul(40_503), a.wrapping_sub(11 << 10), a.rotate_left(7), 1] {
                let (ours, theirs) =
                    ([a, b].map(Narrow::<IS_HALF>), [a, b].map(|it| F::from_bits(it.into())));
                let sum = (ours[0].add(ours[1]), (theirs[0] + theirs[1]).value);
                for (ours, theirs) in [sum, (ours[0].mul(ours[1]), (theirs[0] * theirs[1]).value)] {
                    let is_same =
                        if theirs.is_nan() { ours.is_nan() } else { theirs.to_bits() == ours.0.into() };
                    assert!(is_same, "{a:#x} and {b:#x} give {:#x}", ours.0);
                }
            }
        }
    }

    #[test]
    fn sums_and_products_are_rounded_as_in_software() {
        agrees_with::<ieee::Half, true>();
        agrees_with::<ieee::BFloat, false>();
    }
}
