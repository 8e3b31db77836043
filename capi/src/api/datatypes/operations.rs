//! Reduction operations.

use crate::prelude::*;

pub fn create(function: Option<UserFunction>, commute: In<Flag>, op: Out<Op>) -> Result<()> {
    let function = function.ok_or_else(|| refuse(ErrorKind::Arg, "user_fn", "NULL", "a function"))?;
    op.set(UserOp { function, is_commutative: commute.get()?, proxy: Default::default() })
}

pub fn MPI_Op_create(user_fn: Option<MPI_User_function>, commute: In<Flag>, op: Out<Op>) -> Result<()> {
    create(user_fn.map(UserFunction::Small), commute, op)
}

pub fn MPI_Op_create_c(user_fn: Option<MPI_User_function_c>, commute: In<Flag>, op: Out<Op>) -> Result<()> {
    create(user_fn.map(UserFunction::Large), commute, op)
}

pub fn MPI_Op_free(op: InOut<Op>) -> Result<()> {
    op.free()
}

pub fn MPI_Op_commutative(op: In<Op>, commute: Out<Flag>) -> Result<()> {
    commute.set(match op.get()? {
        OpObject::Builtin(which) => Op::builtin(which).is_commutative(),
        OpObject::User(user) => user.is_commutative,
    })
}

pub fn MPI_Reduce_local(
    inbuf: Buf,
    inoutbuf: BufMut,
    count: In<Count>,
    datatype: In<Datatype>,
    op: In<Op>,
) -> Result<()> {
    let (items, count) = (datatype.committed()?, count.get()?);
    let (input, inout) = (inbuf.checked(count, items)?, inoutbuf.checked(count, items)?);
    if input == inout && count > 0 {
        return Err(refuse(ErrorKind::Buffer, "inoutbuf", "the same as inbuf", "another buffer"));
    }
    let op = op.bind(datatype)?;
    // SAFETY: the caller promises two buffers of `count` items.
    unsafe { op.apply(input, inout, count) };
    Ok(())
}
