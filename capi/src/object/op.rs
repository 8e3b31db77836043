//! Handles of reduction operations.

use std::fmt::Display;
use std::sync::{Arc, OnceLock};

use lull_core::{BoundOp, Builtin};

use crate::prelude::*;

static USER_OPS: Table<UserOp> = Table::new(Class::Op);

pub struct UserOp {
    pub function: UserFunction,
    pub is_commutative: bool,
    /// What calls the function, if that is in C++.
    pub proxy: OnceLock<MPII_Op_proxy>,
}

#[derive(Clone)]
pub enum UserFunction {
    Small(MPI_User_function),
    Large(MPI_User_function_c),
    WithState(MPIX_User_function_x, Arc<ExtraState>),
}

/// What an `MPI_Op` stands for.
#[derive(Clone, Copy)]
pub enum OpObject {
    Builtin(Builtin),
    User(&'static UserOp),
}

impl Kind for Op {
    type Small = MPI_Op;
    type Large = MPI_Op;
    type Value = OpObject;
    const IS_HANDLE: bool = true;

    #[inline]
    fn read(raw: i64, name: impl Display) -> Result<OpObject> {
        (builtin_op(raw as MPI_Op).map(OpObject::Builtin))
            .or_else(|| USER_OPS.get(raw).map(OpObject::User))
            .ok_or_else(|| USER_OPS.refuse(raw, name, MPI_OP_NULL.into()))
    }
}

impl Emit for Op {
    type Given = UserOp;

    fn emit(op: UserOp) -> Result<i64> {
        USER_OPS.insert(op).map(i64::from)
    }
}

impl In<Op> {
    /// The operation as it applies to `datatype` in a reduction.
    #[inline(always)]
    pub fn bind(self, datatype: In<Datatype>) -> Result<BoundOp> {
        let op = match self.get()? {
            OpObject::Builtin(which @ (Builtin::Replace | Builtin::NoOp)) => {
                return Err(self.only_one_sided(which));
            }
            OpObject::Builtin(which) => Op::builtin(which),
            OpObject::User(user) => user.for_datatype(datatype.show()),
        };
        op.into_bound(datatype.committed()?)
    }

    #[cold]
    fn only_one_sided(self, which: Builtin) -> Error {
        Error::new(
            ErrorKind::Op,
            format!("{} is {}, which is allowed only in one-sided calls", self.name(), which.name()),
        )
    }
}

impl UserOp {
    /// The callback is told the very handle that the program passed.
    fn for_datatype(&self, datatype: ShownDatatype) -> Op {
        let (function, proxy) = (self.function.clone(), self.proxy.get().copied());
        let max_count =
            if let UserFunction::Small(_) = self.function { c_int::MAX as usize } else { usize::MAX };
        Op::user(self.is_commutative, max_count, move |input, inout, count, _| {
            let handle = datatype.handle();
            let (input, inout, mut place) = (input.cast_mut().cast(), inout.cast(), HandlePlace::new(handle));
            // SAFETY: the program gave this callback for this use, and the runtime passes `count` items.
            showing_handles(|| unsafe {
                match function {
                    UserFunction::Small(function) if let Some(proxy) = proxy => {
                        proxy(input, inout, count as c_int, handle, function)
                    }
                    UserFunction::WithState(function, ref state) => {
                        function(input, inout, count as MPI_Count, handle as WideHandle, state.address())
                    }
                    UserFunction::Small(function) => {
                        function(input, inout, &mut (count as c_int), place.address())
                    }
                    UserFunction::Large(function) => {
                        function(input, inout, &mut (count as MPI_Count), place.address())
                    }
                }
            })
        })
    }
}

impl Out<Op> {
    pub fn free(self) -> Result<()> {
        if let OpObject::Builtin(which) = self.get()? {
            return Err(refuse(
                ErrorKind::Op,
                self.input().name(),
                which.name(),
                "an operation that the program made",
            ));
        }
        // SAFETY: the program frees it, so no other call is using it.
        unsafe { USER_OPS.remove(self.input().raw()) };
        self.set_raw(MPI_OP_NULL)
    }
}
