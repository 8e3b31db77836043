//! Reduction operations.

mod bound;
mod kernel;
mod narrow;
mod number;
mod operand;
#[cfg(test)]
mod tests;

use std::fmt;

use bound::Method;
pub use bound::{BoundOp, Loop, LoopFunction};
pub use number::{Arithmetic, Scalar};
pub use operand::Operand;

use crate::datatype::Datatype;
use crate::sys::{Counted, WithCount};
use crate::{Error, ErrorKind, Result};

/// An operation that MPI names. The discriminant is the low byte of MPICH's handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
#[allow(missing_docs)]
pub enum Builtin {
    Max = 1,
    Min,
    Sum,
    Prod,
    Land,
    Band,
    Lor,
    Bor,
    Lxor,
    Bxor,
    MinLoc,
    MaxLoc,
    /// Keeps the left operand.
    Replace,
    /// Keeps the right operand.
    NoOp,
}

impl Builtin {
    /// Every built-in operation, in the order of the discriminants.
    pub const ALL: [Self; 14] = {
        use Builtin::*;
        [Max, Min, Sum, Prod, Land, Band, Lor, Bor, Lxor, Bxor, MinLoc, MaxLoc, Replace, NoOp]
    };

    /// The inverse of `self as u8`.
    #[inline]
    pub fn from_code(code: u8) -> Option<Self> {
        Self::ALL.get(usize::from(code).wrapping_sub(1)).copied()
    }

    /// The name in C.
    pub fn name(self) -> String {
        if self == Self::NoOp { "MPI_NO_OP".into() } else { format!("MPI_{self:?}").to_uppercase() }
    }
}

/// A user's reduction: `inout[i] = input[i] op inout[i]` for `count` items of the datatype.
type UserFunction = dyn Fn(*const u8, *mut u8, usize, &Datatype) + Send + Sync;

struct User<F: ?Sized = UserFunction> {
    is_commutative: bool,
    max_count: usize,
    function: F,
}

/// A reduction operation, not yet tied to a datatype.
#[derive(Clone)]
pub struct Op(Kind);

#[derive(Clone)]
enum Kind {
    Builtin(Builtin),
    User(Counted<User>),
}

impl Op {
    /// The operation that MPI names so.
    #[inline]
    pub const fn builtin(which: Builtin) -> Self {
        Self(Kind::Builtin(which))
    }

    /// An operation computed by `function(input, inout, count, datatype)`, which sets
    /// `inout[i] = input[i] op inout[i]`. Longer arrays are fed to it `max_count` items at a time.
    pub fn user(
        is_commutative: bool,
        max_count: usize,
        function: impl Fn(*const u8, *mut u8, usize, &Datatype) + Send + Sync + 'static,
    ) -> Self {
        let user: Box<WithCount<User>> =
            WithCount::boxed(User { is_commutative, max_count: max_count.max(1), function });
        Self(Kind::User(user.into()))
    }

    /// Which built-in operation this is, if it is not a user's.
    #[inline]
    pub fn as_builtin(&self) -> Option<Builtin> {
        match self.0 {
            Kind::Builtin(which) => Some(which),
            Kind::User(_) => None,
        }
    }

    /// Whether the operands may change places.
    pub fn is_commutative(&self) -> bool {
        match &self.0 {
            Kind::Builtin(which) => !matches!(which, Builtin::Replace | Builtin::NoOp),
            Kind::User(user) => user.is_commutative,
        }
    }

    /// Ties the operation to a datatype. A built-in one takes a derived datatype that is made of one
    /// predefined type.
    #[inline]
    pub fn bind(&self, datatype: &Datatype) -> Result<BoundOp> {
        self.clone().into_bound(datatype)
    }

    /// The same for an operation that is not needed again.
    #[inline(always)]
    pub fn into_bound(self, datatype: &Datatype) -> Result<BoundOp> {
        let (meaning, own) = (self.as_builtin(), datatype.clone());
        let method = match self.0 {
            Kind::User(user) => Method::User(user),
            Kind::Builtin(Builtin::Replace) => Method::KeepLeft,
            Kind::Builtin(Builtin::NoOp) => Method::KeepRight,
            Kind::Builtin(op) => match datatype.element().and_then(|e| Some((kernel::find(op, e)?, e))) {
                Some((kernel, _)) if datatype.as_predefined().is_some() => Method::Direct(kernel),
                Some((kernel, element)) => Method::ByElement(kernel, element),
                None => return Err(Self::builtin(op).refuse(datatype)),
            },
        };
        Ok(BoundOp::new(method, own, meaning))
    }

    #[cold]
    fn refuse(&self, datatype: &Datatype) -> Error {
        let allowed = match self.as_builtin() {
            Some(Builtin::Max | Builtin::Min) => "integers and reals",
            Some(Builtin::Sum | Builtin::Prod) => "integers, reals and complex numbers",
            Some(Builtin::Land | Builtin::Lor | Builtin::Lxor) => "logicals, integers and reals",
            Some(Builtin::Band | Builtin::Bor | Builtin::Bxor) => "integers and MPI_BYTE",
            _ => "pairs such as MPI_DOUBLE_INT",
        };
        Error::new(ErrorKind::Op, format!("{self:?} does not apply to {datatype:?}, only to {allowed}"))
    }
}

impl From<Builtin> for Op {
    #[inline]
    fn from(which: Builtin) -> Self {
        Self::builtin(which)
    }
}

impl fmt::Debug for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.as_builtin().map_or("a user's operation".into(), Builtin::name))
    }
}
