//! The operations that reductions apply, number by number.

use super::data::Scalar;
use crate::Result;
use crate::raw::{Builtin, Datatype, Op, Reducer};

/// An operation that applies to numbers of type `T`.
pub trait Operator<T>: sealed::Operator {}

mod sealed {
    pub trait Operator {
        fn into_raw(self) -> crate::raw::Op;
    }
}

#[inline]
pub(super) fn reducer<T: Scalar>(operator: impl Operator<T>) -> Result<Reducer> {
    operator.into_raw().bind(&Datatype::predefined(T::DATATYPE))
}

macro_rules! operators {
    ($($(#[$doc:meta])* $name:ident = $builtin:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub struct $name;

        impl sealed::Operator for $name {
            #[inline]
            fn into_raw(self) -> Op {
                Op::builtin(Builtin::$builtin)
            }
        }
    )*};
}

operators! {
    /// The sum. Integers wrap around.
    Sum = Sum;
    /// The product. Integers wrap around.
    Product = Prod;
    /// The least.
    Min = Min;
    /// The greatest.
    Max = Max;
    /// The bits that all integers have.
    BitAnd = Band;
    /// The bits that any integer has.
    BitOr = Bor;
    /// The bits that an odd number of the integers have.
    BitXor = Bxor;
}

impl<T: Scalar> Operator<T> for Sum {}
impl<T: Scalar> Operator<T> for Product {}
impl<T: Scalar> Operator<T> for Min {}
impl<T: Scalar> Operator<T> for Max {}
impl<T: Scalar + std::ops::BitAnd> Operator<T> for BitAnd {}
impl<T: Scalar + std::ops::BitOr> Operator<T> for BitOr {}
impl<T: Scalar + std::ops::BitXor> Operator<T> for BitXor {}
