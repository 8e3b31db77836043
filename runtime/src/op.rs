//! The operations that reductions apply.
//!
//! The operators here work number by number, also within arrays, tuples and derived structs:
//!
//! ```
//! # let world = lull_mpi::init()?;
//! use lull_mpi::op::{MaxLoc, Sum};
//!
//! let (cells, mass) = world.all_reduce(&(100_usize, 0.5), Sum)?;
//! assert_eq!((cells, mass), (100 * world.size(), 0.5 * world.size() as f64));
//!
//! let (_, highest) = world.all_reduce(&(1.5 * world.rank() as f64, world.rank()), MaxLoc)?;
//! assert_eq!(highest, world.size() - 1);
//! # Ok::<(), lull_mpi::Error>(())
//! ```
//!
//! A closure works on whole elements. It must be associative, and do the same on all ranks. It need not commute, since
//! its first argument always comes from lower ranks. It must not call lull.
//!
//! A function that is generic over its elements names one of [`Summable`], [`Number`], [`Real`] and [`Bits`].

use std::cmp::Ordering;
use std::slice::{from_raw_parts, from_raw_parts_mut};

use super::data::element::{Reducible, Wire};
use super::data::{Data, Element, wire_datatype};
use crate::Result;
use lull_core::op::Loop;
use lull_core::{BoundOp, Builtin, Op};

/// An operation on elements of type `T`: one of this module's, or any `Fn(T, T) -> T`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot combine elements of type `{T}`",
    note = "the operators in `op` apply to numbers, and to what consists of them; otherwise pass a closure `|a, b| ...`"
)]
pub trait Operator<T>: sealed::Operator<T> {}

pub(crate) mod sealed {
    use lull_core::{BoundOp, Builtin};

    pub trait Operator<T> {
        /// It works on the elements' bytes in a message.
        ///
        /// # Safety
        /// It is used only while the operator stays where it is, and only on a thread that may use the operator.
        unsafe fn bind(&self) -> crate::Result<BoundOp>;
    }

    /// An operator that works number by number.
    pub trait Named {
        const BUILTIN: Builtin;
    }
}

macro_rules! bounds {
    ($($(#[$doc:meta])* $name:ident: $parent:ident $(+ $op:ident)*;)*) => {$(
        $(#[$doc])*
        #[diagnostic::on_unimplemented(message = "`{Self}` does not consist of numbers that these operators apply to")]
        pub trait $name: $parent $(+ Reducible<$op> + Data<Element: Reducible<$op>>)* {}

        #[diagnostic::do_not_recommend]
        impl<T: $parent $(+ Reducible<$op> + Data<Element: Reducible<$op>>)*> $name for T {}
    )*};
}

bounds! {
    /// An [`Element`] that [`Sum`] applies to.
    ///
    /// ```
    /// use lull_mpi::{Comm, ExactSum, Result, op::{Sum, Summable}};
    ///
    /// fn totals<T: Summable>(comm: &Comm, one: T, many: &[T]) -> Result<(T, Vec<T>)> {
    ///     Ok((comm.all_reduce(&one, Sum)?, comm.all_reduce(many, Sum)?))
    /// }
    ///
    /// let world = lull_mpi::init()?;
    /// totals(&world, [1.0, 2.0], &[[3.0, 4.0]])?;
    /// totals(&world, (1_u64, ExactSum::ZERO), &[])?;
    /// # Ok::<(), lull_mpi::Error>(())
    /// ```
    Summable: Element + Sum;
    /// An [`Element`] that [`Sum`] and [`Product`] apply to, such as a complex number.
    Number: Summable + Product;
    /// A [`Number`] that [`Min`] and [`Max`] apply to as well.
    Real: Number + Min + Max;
    /// An [`Element`] that [`BitAnd`], [`BitOr`] and [`BitXor`] apply to.
    Bits: Element + BitAnd + BitOr + BitXor;
}

macro_rules! operators {
    ($($(#[$doc:meta])* $name:ident = $builtin:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub struct $name;

        impl sealed::Named for $name {
            const BUILTIN: Builtin = Builtin::$builtin;
        }

        #[diagnostic::do_not_recommend]
        impl<T: Element + Reducible<$name>> Operator<T> for $name {}

        impl<T: Element + Reducible<$name>> sealed::Operator<T> for $name {
            #[inline(always)]
            unsafe fn bind(&self) -> Result<BoundOp> {
                match T::WIRE_NUMBER {
                    Some(number) => Op::builtin(Builtin::$builtin).into_bound(&number.into()),
                    None => standing_for(Builtin::$builtin, <T as Reducible<$name>>::combine_numbers),
                }
            }
        }
    )*};
}

operators! {
    /// The sum of numbers, or of [`ExactSum`](crate::ExactSum)s. Integers wrap around.
    Sum = Sum;
    /// The product of numbers. Integers wrap around.
    Product = Prod;
    /// The least number. A NaN on any rank makes it NaN, and -0 is less than 0.
    Min = Min;
    /// The greatest number. A NaN on any rank makes it NaN, and 0 is greater than -0.
    Max = Max;
    /// The bits that all integers have, or whether all `bool`s are true.
    BitAnd = Band;
    /// The bits that any integer has, or whether any `bool` is true.
    BitOr = Bor;
    /// The bits that an odd number of the integers or `bool`s have.
    BitXor = Bxor;
}

macro_rules! locators {
    ($($(#[$doc:meta])* $name:ident = $wanted:expr;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub struct $name;

        #[diagnostic::do_not_recommend]
        impl<V: Element + PartialOrd, L: Element + Ord> Operator<(V, L)> for $name {}

        impl<V: Element + PartialOrd, L: Element + Ord> sealed::Operator<(V, L)> for $name {
            #[inline(always)]
            unsafe fn bind(&self) -> Result<BoundOp> {
                standing_for(Builtin::$name, |a: (V, L), b| locate($wanted, a, b))
            }
        }
    )*};
}

locators! {
    /// Of pairs `(value, location)`, the one with the least value, or with a NaN. Among equals, the least location wins.
    MinLoc = Ordering::Less;
    /// Of pairs `(value, location)`, the one with the greatest value, or with a NaN. Among equals, the least location wins.
    MaxLoc = Ordering::Greater;
}

#[inline(always)]
fn locate<V: PartialOrd, L: Ord>(wanted: Ordering, a: (V, L), b: (V, L)) -> (V, L) {
    let is_nan = |value: &V| value.partial_cmp(value).is_none();
    let is_first = match (is_nan(&a.0), is_nan(&b.0), a.0.partial_cmp(&b.0)) {
        (true, false, _) => true,
        (false, true, _) => false,
        (false, false, Some(order)) if order.is_ne() => order == wanted,
        _ => a.1 < b.1,
    };
    if is_first { a } else { b }
}

impl<T: Element, F: Fn(T, T) -> T> Operator<T> for F {}

impl<T: Element, F: Fn(T, T) -> T> sealed::Operator<T> for F {
    #[inline(always)]
    unsafe fn bind(&self) -> Result<BoundOp> {
        // SAFETY: the caller's promise.
        unsafe { looping(self, false) }
    }
}

/// A function of no size, as the way to do a built-in operation.
#[inline(always)]
fn standing_for<T: Wire, F: Fn(T, T) -> T + Copy + Sync>(meaning: Builtin, function: F) -> Result<BoundOp> {
    const { assert!(size_of::<F>() == 0) };
    // SAFETY: any aligned address holds a value of no size, for ever.
    Ok(unsafe { looping(&function, true) }?.standing_for(meaning))
}

/// # Safety
/// The `closure` may be called whenever the result is used.
#[inline(always)]
unsafe fn looping<T: Wire, F: Fn(T, T) -> T>(closure: &F, is_commutative: bool) -> Result<BoundOp> {
    let body =
        Loop { context: std::ptr::from_ref(closure).cast(), function: combine::<T, F>, is_commutative };
    // SAFETY: the caller's promise, and an item of the datatype has the bytes of one element.
    Ok(unsafe { BoundOp::looping(body, wire_datatype::<T>()?) })
}

/// # Safety
/// As for [`Loop::function`], and `closure` points to an `F`.
unsafe extern "C-unwind" fn combine<T: Wire, F: Fn(T, T) -> T>(
    closure: *const (),
    lefts: *mut u8,
    rights: *mut u8,
    outs: *mut u8,
    count: usize,
) {
    let bytes = count * T::WIRE_SIZE;
    // SAFETY: the caller's promise, by which the two slices of each case are apart.
    unsafe {
        let closure = &*closure.cast::<F>();
        if outs == lefts {
            return update(from_raw_parts_mut(outs, bytes), from_raw_parts(rights, bytes), closure);
        } else if outs != rights {
            outs.copy_from_nonoverlapping(rights, bytes);
        }
        update(from_raw_parts_mut(outs, bytes), from_raw_parts(lefts, bytes), |b, a| closure(a, b));
    }
}

/// Sets `ours[i] = closure(ours[i], theirs[i])`.
#[inline]
fn update<T: Wire>(ours: &mut [u8], theirs: &[u8], closure: impl Fn(T, T) -> T) {
    let size = T::WIRE_SIZE.max(1);
    for (ours, theirs) in ours.chunks_exact_mut(size).zip(theirs.chunks_exact(size)) {
        // An invalid operand becomes the result, which every rank then refuses.
        match (T::from_wire(ours), T::from_wire(theirs)) {
            (Some(a), Some(b)) => closure(a, b).to_wire(ours),
            (None, _) => {}
            (_, None) => ours.copy_from_slice(theirs),
        }
    }
}
