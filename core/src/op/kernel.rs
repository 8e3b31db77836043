//! The loops of the built-in reductions, and which of them applies to which datatype.

use std::ops::{BitAnd, BitOr, BitXor};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicPtr, compiler_fence};

use super::Builtin;
use super::narrow::{Brain, Half};
use super::number::{Arithmetic, Complex, Extended, Quad, Scalar};
use crate::datatype::{Class, Kernel, Predefined, Real};

trait Binary<T> {
    fn of(left: T, right: T) -> T;
}

macro_rules! binary {
    ($($name:ident<T: $bound:path>($left:ident, $right:ident) = $result:expr;)*) => {$(
        struct $name;

        impl<T: $bound> Binary<T> for $name {
            #[inline(always)]
            fn of($left: T, $right: T) -> T {
                $result
            }
        }
    )*};
}

binary! {
    Sum<T: Arithmetic>(a, b) = a.add(b);
    Prod<T: Arithmetic>(a, b) = a.mul(b);
    Max<T: Scalar>(a, b) = a.greater(b);
    Min<T: Scalar>(a, b) = a.lesser(b);
    Land<T: Scalar>(a, b) = T::from_bool(a.is_true() & b.is_true());
    Lor<T: Scalar>(a, b) = T::from_bool(a.is_true() | b.is_true());
    Lxor<T: Scalar>(a, b) = T::from_bool(a.is_true() ^ b.is_true());
    Band<T: BitAnd<Output = T>>(a, b) = a & b;
    Bor<T: BitOr<Output = T>>(a, b) = a | b;
    Bxor<T: BitXor<Output = T>>(a, b) = a ^ b;
}

/// Combines `LANES` elements at a time from `at` on, and says how far it came. They are loaded before any is stored,
/// which lets the compiler vectorise although `out` aliases.
#[inline(always)]
unsafe fn in_lanes<T: Arithmetic, F: Binary<T>, const LANES: usize>(
    [left, right, out]: [*mut T; 3],
    mut at: usize,
    count: usize,
) -> usize {
    while count - at >= LANES {
        // SAFETY: the contract of `Kernel`; the lanes end within `count`, and every bit pattern is a valid `T`.
        unsafe {
            let mut lanes = left.add(at).cast::<[T; LANES]>().read_unaligned();
            for (lane, value) in lanes.iter_mut().enumerate() {
                *value = F::of(*value, right.add(at + lane).read_unaligned());
            }
            out.add(at).cast::<[T; LANES]>().write_unaligned(lanes);
        }
        if LANES > 1 {
            // Otherwise LLVM vectorises across iterations, with AVX-512's gathers and scatters, at a fifth of the speed.
            compiler_fence(SeqCst);
        }
        at += LANES;
    }
    at
}

#[inline(always)]
unsafe fn portable<T: Arithmetic, F: Binary<T>>(
    left: *const u8,
    right: *const u8,
    out: *mut u8,
    count: usize,
) {
    let (arrays, mut at) = ([left.cast_mut().cast(), right.cast_mut().cast(), out.cast()], 0);
    // SAFETY: the same contract.
    unsafe {
        if const { T::IS_NATIVE && size_of::<T>() <= 2 } {
            at = in_lanes::<T, F, 64>(arrays, at, count);
        }
        if T::IS_NATIVE {
            at = in_lanes::<T, F, 16>(arrays, at, count);
        }
        in_lanes::<T, F, 1>(arrays, at, count);
    }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
unsafe fn avx2<T: Arithmetic, F: Binary<T>>(left: *const u8, right: *const u8, out: *mut u8, count: usize) {
    // SAFETY: the same contract.
    unsafe { portable::<T, F>(left, right, out, count) }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl")]
unsafe fn avx512<T: Arithmetic, F: Binary<T>>(left: *const u8, right: *const u8, out: *mut u8, count: usize) {
    // SAFETY: the same contract.
    unsafe { portable::<T, F>(left, right, out, count) }
}

/// Processors from before VBMI2 lower their clock for AVX-512, which would slow the program's own code.
#[cfg(target_arch = "x86_64")]
fn has_cheap_avx512() -> bool {
    is_x86_feature_detected!("avx512vbmi2")
        && is_x86_feature_detected!("avx512f")
        && is_x86_feature_detected!("avx512bw")
        && is_x86_feature_detected!("avx512dq")
        && is_x86_feature_detected!("avx512vl")
}

fn best<T: Arithmetic, F: Binary<T>>() -> Option<Kernel> {
    #[cfg(target_arch = "x86_64")]
    if T::IS_NATIVE && is_x86_feature_detected!("avx2") {
        return Some(if has_cheap_avx512() { avx512::<T, F> } else { avx2::<T, F> });
    }
    Some(portable::<T, F>)
}

/// MINLOC and MAXLOC, in which a NaN wins. Fields move one by one, since the padding after the last may not be the caller's.
unsafe fn locate<V: Scalar, I: Scalar, const MAX: bool>(
    left: *const u8,
    right: *const u8,
    out: *mut u8,
    count: usize,
) {
    let index_at = size_of::<V>().max(size_of::<I>());
    for at in (0..count).map(|element| element * 2 * index_at) {
        // SAFETY: the contract of `Kernel`; a pair is two fields, each padded to the size of the larger.
        unsafe {
            let read = |pair: *const u8| {
                (
                    pair.add(at).cast::<V>().read_unaligned(),
                    pair.add(at + index_at).cast::<I>().read_unaligned(),
                )
            };
            let (a, b) = (read(left), read(right));
            let order = if MAX { a.0.partial_cmp(&b.0) } else { b.0.partial_cmp(&a.0) };
            let order = order.unwrap_or_else(|| a.0.is_nan().cmp(&b.0.is_nan()));
            let (value, index) = if order.is_gt() || (order.is_eq() && a.1 < b.1) { a } else { b };
            out.add(at).cast::<V>().write_unaligned(value);
            out.add(at + index_at).cast::<I>().write_unaligned(index);
        }
    }
}

fn arithmetic<T: Arithmetic>(op: Builtin) -> Option<Kernel> {
    match op {
        Builtin::Sum => best::<T, Sum>(),
        Builtin::Prod => best::<T, Prod>(),
        _ => None,
    }
}

fn ordered<T: Scalar>(op: Builtin) -> Option<Kernel> {
    match op {
        Builtin::Max => best::<T, Max>(),
        Builtin::Min => best::<T, Min>(),
        _ => None,
    }
}

fn logical<T: Scalar>(op: Builtin) -> Option<Kernel> {
    match op {
        Builtin::Land => best::<T, Land>(),
        Builtin::Lor => best::<T, Lor>(),
        Builtin::Lxor => best::<T, Lxor>(),
        _ => None,
    }
}

fn bitwise<T: Arithmetic + BitAnd<Output = T> + BitOr<Output = T> + BitXor<Output = T>>(
    op: Builtin,
) -> Option<Kernel> {
    match op {
        Builtin::Band => best::<T, Band>(),
        Builtin::Bor => best::<T, Bor>(),
        Builtin::Bxor => best::<T, Bxor>(),
        _ => None,
    }
}

fn scalar<T: Scalar>(op: Builtin) -> Option<Kernel> {
    arithmetic::<T>(op).or_else(|| ordered::<T>(op)).or_else(|| logical::<T>(op))
}

fn pair<V: Scalar, I: Scalar>(op: Builtin) -> Option<Kernel> {
    match op {
        Builtin::MaxLoc => Some(locate::<V, I, true>),
        Builtin::MinLoc => Some(locate::<V, I, false>),
        _ => None,
    }
}

/// Evaluates `$body` with `$t` standing for the type that matches.
macro_rules! with_type {
    ($t:ident in $key:expr, { $($pattern:pat => $type:ty),* }, $body:expr) => {
        match $key {
            $($pattern => {
                type $t = $type;
                $body
            })*
        }
    };
}

macro_rules! with_unsigned {
    ($t:ident in $size:expr, $body:expr) => {
        with_type!($t in $size, { 1 => u8, 2 => u16, 4 => u32, 8 => u64, _ => u128 }, $body)
    };
}

macro_rules! with_signed {
    ($t:ident in $size:expr, $body:expr) => {
        with_type!($t in $size, { 1 => i8, 2 => i16, 4 => i32, 8 => i64, _ => i128 }, $body)
    };
}

macro_rules! with_real {
    ($t:ident in $real:expr, $body:expr) => {
        with_type!($t in $real, {
            Real::Half => Half, Real::Brain => Brain, Real::Single => f32, Real::Double => f64,
            Real::Extended => Extended, Real::Quad => Quad
        }, $body)
    };
}

/// The loop for `op` on `element`, if it applies.
#[inline(always)]
pub(super) fn find(op: Builtin, element: Predefined) -> Option<Kernel> {
    static CHOSEN: [[AtomicPtr<()>; 16]; 128] =
        [const { [const { AtomicPtr::new(std::ptr::null_mut()) }; 16] }; 128];
    let chosen = &CHOSEN[element as usize][op as usize];
    // SAFETY: only kernels are stored there, and null is `None`.
    let known = unsafe { std::mem::transmute::<*mut (), Option<Kernel>>(chosen.load(Relaxed)) };
    known.or_else(|| choose(op, element).inspect(|&kernel| chosen.store(kernel as *mut (), Relaxed)))
}

/// Beyond the standard, and as in MPICH, characters count as integers, and the logical operations take any integer or
/// real.
#[cold]
fn choose(op: Builtin, element: Predefined) -> Option<Kernel> {
    let size = element.size();
    match element.class() {
        // With wrapping arithmetic, only order depends on the sign.
        Class::Signed if matches!(op, Builtin::Max | Builtin::Min) => {
            with_signed!(T in size, ordered::<T>(op))
        }
        Class::Signed | Class::Unsigned => {
            with_unsigned!(T in size, scalar::<T>(op).or_else(|| bitwise::<T>(op)))
        }
        Class::Logical => with_unsigned!(T in size, logical::<T>(op)),
        Class::Byte => bitwise::<u8>(op),
        Class::Opaque => None,
        Class::Float(real) => with_real!(T in real, scalar::<T>(op)),
        Class::Complex(real) => with_real!(T in real, arithmetic::<Complex<T>>(op)),
        Class::Pair(value, index) => match (value.class(), index.class()) {
            (Class::Float(Real::Single), Class::Float(_)) => pair::<f32, f32>(op),
            (_, Class::Float(_)) => pair::<f64, f64>(op),
            (Class::Float(real), _) => with_real!(T in real, pair::<T, i32>(op)),
            _ => with_signed!(T in value.size(), pair::<T, i32>(op)),
        },
    }
}
