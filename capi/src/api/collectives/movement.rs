//! The collectives that move data without combining it.

#![forbid(unsafe_code)]

use lull_core::coll::{CollArgs, OwnedBlocks};

use super::arguments::{Role, Several, Single, in_place, keep_apart};
use crate::prelude::*;

pub fn MPI_Barrier(comm: In<Comm>, form: Form) -> Result<()> {
    form.issue(comm, CollArgs::Barrier)
}

pub fn MPI_Bcast(
    buffer: BufMut,
    count: In<Count>,
    datatype: In<Datatype>,
    root: In<Rank>,
    comm: In<Comm>,
    form: Form,
) -> Result<()> {
    let Role { root, is_root, is_partner } = Role::of(root, comm)?;
    let data = if is_root || is_partner { buffer.of(count, datatype)? } else { Buffer::EMPTY };
    form.issue(comm, CollArgs::Broadcast { data, root })
}

pub fn MPI_Gather(
    sendbuf: Buf,
    sendcount: In<Count>,
    sendtype: In<Datatype>,
    recvbuf: BufMut,
    recvcount: In<Count>,
    recvtype: In<Datatype>,
    root: In<Rank>,
    comm: In<Comm>,
    form: Form,
) -> Result<()> {
    let send = Single(sendbuf, sendcount, sendtype);
    let receive = Several::Even(*recvbuf, recvcount, recvtype);
    form.issue(comm, gather(send, receive, root, comm)?)
}

pub fn MPI_Gatherv(
    sendbuf: Buf,
    sendcount: In<Count>,
    sendtype: In<Datatype>,
    recvbuf: BufMut,
    recvcounts: Array<Count>,
    displs: Array<Displacement>,
    recvtype: In<Datatype>,
    root: In<Rank>,
    comm: In<Comm>,
    form: Form,
) -> Result<()> {
    let send = Single(sendbuf, sendcount, sendtype);
    let receive = Several::Varied(*recvbuf, recvcounts, displs, recvtype);
    form.issue(comm, gather(send, receive, root, comm)?)
}

pub fn MPI_Scatter(
    sendbuf: Buf,
    sendcount: In<Count>,
    sendtype: In<Datatype>,
    recvbuf: BufMut,
    recvcount: In<Count>,
    recvtype: In<Datatype>,
    root: In<Rank>,
    comm: In<Comm>,
    form: Form,
) -> Result<()> {
    let send = Several::Even(sendbuf, sendcount, sendtype);
    let receive = Single(*recvbuf, recvcount, recvtype);
    form.issue(comm, scatter(send, receive, root, comm)?)
}

pub fn MPI_Scatterv(
    sendbuf: Buf,
    sendcounts: Array<Count>,
    displs: Array<Displacement>,
    sendtype: In<Datatype>,
    recvbuf: BufMut,
    recvcount: In<Count>,
    recvtype: In<Datatype>,
    root: In<Rank>,
    comm: In<Comm>,
    form: Form,
) -> Result<()> {
    let send = Several::Varied(sendbuf, sendcounts, displs, sendtype);
    let receive = Single(*recvbuf, recvcount, recvtype);
    form.issue(comm, scatter(send, receive, root, comm)?)
}

pub fn MPI_Allgather(
    sendbuf: Buf,
    sendcount: In<Count>,
    sendtype: In<Datatype>,
    recvbuf: BufMut,
    recvcount: In<Count>,
    recvtype: In<Datatype>,
    comm: In<Comm>,
    form: Form,
) -> Result<()> {
    let send = Single(sendbuf, sendcount, sendtype);
    let receive = Several::Even(*recvbuf, recvcount, recvtype);
    form.issue(comm, allgather(send, receive, comm)?)
}

pub fn MPI_Allgatherv(
    sendbuf: Buf,
    sendcount: In<Count>,
    sendtype: In<Datatype>,
    recvbuf: BufMut,
    recvcounts: Array<Count>,
    displs: Array<Displacement>,
    recvtype: In<Datatype>,
    comm: In<Comm>,
    form: Form,
) -> Result<()> {
    let send = Single(sendbuf, sendcount, sendtype);
    let receive = Several::Varied(*recvbuf, recvcounts, displs, recvtype);
    form.issue(comm, allgather(send, receive, comm)?)
}

pub fn MPI_Alltoall(
    sendbuf: Buf,
    sendcount: In<Count>,
    sendtype: In<Datatype>,
    recvbuf: BufMut,
    recvcount: In<Count>,
    recvtype: In<Datatype>,
    comm: In<Comm>,
    form: Form,
) -> Result<()> {
    let send = Several::Even(sendbuf, sendcount, sendtype);
    let receive = Several::Even(*recvbuf, recvcount, recvtype);
    form.issue(comm, alltoall(send, receive, comm)?)
}

pub fn MPI_Alltoallv(
    sendbuf: Buf,
    sendcounts: Array<Count>,
    sdispls: Array<Displacement>,
    sendtype: In<Datatype>,
    recvbuf: BufMut,
    recvcounts: Array<Count>,
    rdispls: Array<Displacement>,
    recvtype: In<Datatype>,
    comm: In<Comm>,
    form: Form,
) -> Result<()> {
    let send = Several::Varied(sendbuf, sendcounts, sdispls, sendtype);
    let receive = Several::Varied(*recvbuf, recvcounts, rdispls, recvtype);
    form.issue(comm, alltoall(send, receive, comm)?)
}

pub fn MPI_Alltoallw(
    sendbuf: Buf,
    sendcounts: Array<Count>,
    sdispls: Array<Displacement>,
    sendtypes: Array<Datatype>,
    recvbuf: BufMut,
    recvcounts: Array<Count>,
    rdispls: Array<Displacement>,
    recvtypes: Array<Datatype>,
    comm: In<Comm>,
    form: Form,
) -> Result<()> {
    let send = Several::Typed(sendbuf, sendcounts, sdispls, sendtypes);
    let receive = Several::Typed(*recvbuf, recvcounts, rdispls, recvtypes);
    form.issue(comm, alltoall(send, receive, comm)?)
}

#[inline(always)]
fn gather(send: Single, receive: Several, root: In<Rank>, comm: In<Comm>) -> Result<CollArgs> {
    let (role, is_even) = (Role::of(root, comm)?, receive.is_even());
    let (send, receive) = one_and_all(send, receive, role, comm.get()?)?;
    Ok(CollArgs::Gather { send, receive, root: role.root, is_even })
}

#[inline(always)]
fn scatter(send: Several, receive: Single, root: In<Rank>, comm: In<Comm>) -> Result<CollArgs> {
    let (role, is_even) = (Role::of(root, comm)?, send.is_even());
    let (receive, send) = one_and_all(receive, send, role, comm.get()?)?;
    Ok(CollArgs::Scatter { send, receive, root: role.root, is_even })
}

/// Reads a rank's own block and the root's blocks, each only where it matters.
#[inline(always)]
fn one_and_all(
    one: Single,
    all: Several,
    role: Role,
    comm: &Comm,
) -> Result<(Option<Buffer>, Option<OwnedBlocks>)> {
    let has_own = role.is_partner && !(role.is_root && one.0.is_in_place());
    let one = if has_own { Some(one.get()?) } else { None };
    let all = if role.is_root { Some(all.get(comm.target_group().size())?) } else { None };
    if let (Some(one), Some(all)) = (&one, &all) {
        keep_apart(one, &all.get(comm.rank()))?;
    }
    Ok((one, all))
}

#[inline(always)]
fn allgather(send: Single, receive: Several, comm: In<Comm>) -> Result<CollArgs> {
    let comm = comm.get()?;
    let send = if in_place(send.0, comm)? { None } else { Some(send.get()?) };
    let receive = receive.get(comm.target_group().size())?;
    if let (Some(send), None) = (&send, comm.remote_group()) {
        keep_apart(send, &receive.get(comm.rank()))?;
    }
    Ok(CollArgs::Allgather { send, receive })
}

#[inline(always)]
fn alltoall(send: Several, receive: Several, comm: In<Comm>) -> Result<CollArgs> {
    let comm = comm.get()?;
    let size = comm.target_group().size();
    let send = if in_place(send.buffer(), comm)? { None } else { Some(send.get(size)?) };
    let receive = receive.get(size)?;
    if let (Some(send), None) = (&send, comm.remote_group()) {
        keep_apart(&send.get(comm.rank()), &receive.get(comm.rank()))?;
    }
    Ok(CollArgs::Alltoall { send, receive })
}
