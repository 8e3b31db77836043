//! Sums of floats that are never rounded.
//!
//! Every finite `f64` is a whole multiple of 2⁻¹⁰⁷⁴, so a sum is one long integer. Its digits have 32 bits but are kept
//! in 64, which leaves room to put off carrying. So ranks combine sums by adding digits, in any order.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign};

use super::data::element::{Single, Wire, reducible};
use lull_core::{Predefined, TypeTag};

const DIGIT_BITS: u32 = 32;
/// The 2,098 bits that floats span, and more than 64 for carries.
const DIGITS: usize = 68;
/// The exponent of the lowest bit.
const LOWEST: i32 = -1074;
/// Each addition changes a digit by less than 2³², so this many cannot overflow one.
const MOST_UNCARRIED: u32 = 1 << 30;

/// A sum of `f64`s with no rounding, so that its [`value`](Self::value) depends neither on the order of the terms nor
/// on how they were spread over ranks.
///
/// Add each rank's terms to one, and reduce those with [`Sum`](crate::op::Sum). It takes 568 bytes in a message.
///
/// ```
/// # let world = lull_mpi::init()?;
/// use lull_mpi::{ExactSum, op::Sum};
///
/// let terms = [1e100, 0.1, -1e100, 0.2];
/// let own: ExactSum = terms.iter().skip(world.rank()).step_by(world.size()).sum();
/// assert_eq!(world.all_reduce(&own, Sum)?.value(), 0.1 + 0.2);
/// # Ok::<(), lull_mpi::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct ExactSum {
    /// The lowest first. After carrying, only the last can be negative.
    digits: [i64; DIGITS],
    /// Whether there has been a NaN, an infinity and a negative infinity.
    oddities: [bool; 3],
    uncarried: u32,
}

impl ExactSum {
    /// The sum of no terms.
    pub const ZERO: Self = Self { digits: [0; DIGITS], oddities: [false; 3], uncarried: 0 };

    /// The nearest `f64`, with ties to even. A NaN among the terms, or both infinities, make it NaN.
    pub fn value(&self) -> f64 {
        match self.oddities {
            [true, _, _] | [_, true, true] => return f64::NAN,
            [_, true, _] => return f64::INFINITY,
            [_, _, true] => return f64::NEG_INFINITY,
            _ => {}
        }
        let digits = carried(self.digits);
        if digits[DIGITS - 1] < 0 { -round(&carried(digits.map(i64::wrapping_neg))) } else { round(&digits) }
    }
}

/// It wraps, since digits may come from another rank.
fn carried(mut digits: [i64; DIGITS]) -> [i64; DIGITS] {
    for at in 1..DIGITS {
        digits[at] = digits[at].wrapping_add(digits[at - 1] >> DIGIT_BITS);
        digits[at - 1] &= (1 << DIGIT_BITS) - 1;
    }
    digits
}

/// The nearest float to carried digits that are not negative.
fn round(digits: &[i64; DIGITS]) -> f64 {
    let lowest = digits.iter().rposition(|&digit| digit != 0).unwrap_or(0).saturating_sub(2);
    let top = digits[lowest..][..3].iter().rev().fold(0, |top, &digit| top << DIGIT_BITS | digit as u128);
    // With digits below it, the top has over 64 bits, so its last one can stand for them all.
    let top = top | u128::from(digits[..lowest].iter().any(|&digit| digit != 0));
    // Only the conversion rounds: a subnormal result has too few bits to need it. Two factors stay in range.
    let exponent = LOWEST + lowest as i32 * DIGIT_BITS as i32;
    let power = |exponent: i32| f64::from_bits(((exponent + 1023) as u64) << 52);
    top as f64 * power(exponent / 2) * power(exponent - exponent / 2)
}

impl AddAssign<f64> for ExactSum {
    #[inline]
    fn add_assign(&mut self, term: f64) {
        if !term.is_finite() {
            self.oddities[if term.is_nan() { 0 } else { 1 + usize::from(term < 0.0) }] = true;
            return;
        }
        if self.uncarried == MOST_UNCARRIED {
            (self.digits, self.uncarried) = (carried(self.digits), 0);
        }
        self.uncarried += 1;
        let (bits, sign) = (term.abs().to_bits(), if term < 0.0 { -1 } else { 1 });
        let shift = ((bits >> 52) as u32).saturating_sub(1);
        let mantissa = u128::from(bits - (u64::from(shift) << 52)) << (shift % DIGIT_BITS);
        for (at, digit) in (0..).zip(&mut self.digits[(shift / DIGIT_BITS) as usize..][..3]) {
            *digit += sign * i64::from((mantissa >> (at * DIGIT_BITS)) as u32);
        }
    }
}

impl AddAssign for ExactSum {
    fn add_assign(&mut self, other: Self) {
        let theirs = carried(other.digits);
        let digits = carried(std::array::from_fn(|at| self.digits[at].wrapping_add(theirs[at])));
        let oddities = std::array::from_fn(|at| self.oddities[at] | other.oddities[at]);
        *self = Self { digits, oddities, uncarried: 0 };
    }
}

impl<T> Add<T> for ExactSum
where
    Self: AddAssign<T>,
{
    type Output = Self;

    fn add(mut self, term: T) -> Self {
        self += term;
        self
    }
}

impl<T> Sum<T> for ExactSum
where
    Self: AddAssign<T>,
{
    fn sum<I: Iterator<Item = T>>(terms: I) -> Self {
        let mut sum = Self::ZERO;
        terms.for_each(|term| sum += term);
        sum
    }
}

impl AddAssign<&f64> for ExactSum {
    #[inline]
    fn add_assign(&mut self, term: &f64) {
        *self += *term;
    }
}

impl From<f64> for ExactSum {
    fn from(term: f64) -> Self {
        Self::ZERO + term
    }
}

impl Default for ExactSum {
    fn default() -> Self {
        Self::ZERO
    }
}

impl fmt::Debug for ExactSum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ExactSum").field(&self.value()).finish()
    }
}

/// The carried digits, and a count of each oddity.
type Packed = ([i64; DIGITS], [i64; 3]);

impl Single for ExactSum {}

reducible!(ExactSum as Predefined::Int64: crate::op::Sum = Add::add);

// SAFETY: it is not plain.
unsafe impl Wire for ExactSum {
    type Leaf = Self;
    const WIRE_SIGNATURE: u64 = TypeTag::hashed("ExactSum", &[]);
    const WIRE_SIZE: usize = Packed::WIRE_SIZE;
    const WIRE_IS_PLAIN: bool = false;

    fn to_wire(&self, bytes: &mut [u8]) {
        (carried(self.digits), self.oddities.map(i64::from)).to_wire(bytes);
    }

    fn from_wire(bytes: &[u8]) -> Option<Self> {
        let (digits, oddities) = Packed::from_wire(bytes)?;
        Some(Self { digits: carried(digits), oddities: oddities.map(|count| count != 0), uncarried: 0 })
    }

    fn list_wire_numbers(numbers: &mut Vec<Predefined>) {
        Packed::list_wire_numbers(numbers);
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::SmallRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    fn exact(terms: &[f64]) -> f64 {
        terms.iter().sum::<ExactSum>().value()
    }

    /// One addition of floats is correctly rounded, so the hardware is a reference.
    #[test]
    fn two_terms_round_as_the_hardware_does_whatever_cancels_around_them() {
        let mut random = SmallRng::seed_from_u64(8);
        for _ in 0..20_000 {
            let [a, noise] =
                [(); 2].map(|()| f64::from_bits(random.random::<u64>() >> random.random_range(0..14)));
            let near = a.to_bits().wrapping_add_signed(random.random_range(-60 << 52..60 << 52));
            let b = f64::from_bits(near & !0 << random.random_range(0..53) ^ random.random::<u64>() << 63);
            if [a, b, noise].iter().all(|term| term.is_finite()) {
                assert_eq!(exact(&[noise, a, -noise, b]), a + b, "{a:e} + {b:e}");
                assert_eq!((ExactSum::from(a) + noise + (ExactSum::from(b) + -noise)).value(), a + b);
            }
        }
    }

    #[test]
    fn the_edges_are_right() {
        let (tiny, half_ulp) = (f64::from_bits(1), f64::EPSILON / 2.0);
        assert_eq!(exact(&[]), 0.0);
        assert_eq!(exact(&[1.0, half_ulp]), 1.0);
        assert_eq!(exact(&[1.0, half_ulp, tiny]), 1.0 + f64::EPSILON);
        assert_eq!(exact(&[-1.0, -half_ulp, -tiny]), -1.0 - f64::EPSILON);
        assert_eq!(exact(&[f64::MAX, f64::MAX, tiny, -f64::MAX, -f64::MAX]), tiny);
        assert_eq!(exact(&[f64::MAX, f64::MAX]), f64::INFINITY);
        assert_eq!(exact(&[f64::MAX, f64::NEG_INFINITY]), f64::NEG_INFINITY);
        assert!(exact(&[f64::INFINITY, f64::NEG_INFINITY]).is_nan() && exact(&[1.0, f64::NAN]).is_nan());
    }

    #[test]
    fn digits_are_carried_before_they_overflow() {
        let mut sum = ExactSum { uncarried: MOST_UNCARRIED, ..ExactSum::ZERO };
        sum.digits[40] = 1 << 62;
        let before = sum.value();
        sum += before;
        assert_eq!((sum.value(), sum.uncarried, sum.digits[40]), (2.0 * before, 1, 0));
    }
}
