//! Receives and probes.

use lull_core::{Completion, Message, Status};

use super::{done, start_receive};
use crate::prelude::*;

pub fn MPI_Recv(
    buf: BufMut,
    count: In<Count>,
    datatype: In<Datatype>,
    source: In<Rank>,
    tag: In<Tag>,
    comm: In<Comm>,
    status: StatusOut,
) -> Result<()> {
    let (comm, into) = (comm.get()?, buf.of(count, datatype)?);
    let Some(pattern) = source.pattern(tag, comm)? else { return status.report(done(comm).wait()) };
    // SAFETY: the program leaves the memory alone during the call.
    status.report(unsafe { comm.receive(into, pattern) }?)
}

pub fn MPI_Irecv(
    buf: BufMut,
    count: In<Count>,
    datatype: In<Datatype>,
    source: In<Rank>,
    tag: In<Tag>,
    comm: In<Comm>,
    request: Out<Request>,
) -> Result<()> {
    let on = comm.get()?;
    let (into, pattern) = (buf.of(count, datatype)?, source.pattern(tag, on)?);
    request.start_by(
        comm,
        #[inline(always)]
        || start_receive(on, into, pattern),
    )
}

pub fn MPI_Recv_init(
    buf: BufMut,
    count: In<Count>,
    datatype: In<Datatype>,
    source: In<Rank>,
    tag: In<Tag>,
    comm: In<Comm>,
    request: Out<Request>,
) -> Result<()> {
    let (on, into) = (comm.get()?.clone(), buf.of(count, datatype)?);
    let pattern = source.pattern(tag, &on)?;
    request.persistent(comm, move || start_receive(&on, into.clone(), pattern))
}

pub fn MPI_Probe(source: In<Rank>, tag: In<Tag>, comm: In<Comm>, status: StatusOut) -> Result<()> {
    let comm = comm.get()?;
    comm.progress().tick();
    status.set(source.pattern(tag, comm)?.map_or(Ok(Status::EMPTY), |pattern| comm.probe(pattern))?.into());
    Ok(())
}

pub fn MPI_Iprobe(
    source: In<Rank>,
    tag: In<Tag>,
    comm: In<Comm>,
    flag: Out<Flag>,
    status: StatusOut,
) -> Result<()> {
    let comm = comm.get()?;
    comm.progress().tick();
    let found =
        source.pattern(tag, comm)?.map_or(Ok(Some(Status::EMPTY)), |pattern| comm.try_probe(pattern))?;
    if let Some(found) = found {
        status.set(found.into());
    }
    flag.set(found.is_some())
}

/// `claimed` is `None` for `MPI_PROC_NULL`.
fn give_message(
    claimed: Option<Message>,
    comm: In<Comm>,
    message: Out<Message>,
    status: StatusOut,
) -> Result<()> {
    status.set(claimed.as_ref().map_or(Status::EMPTY, Message::status).into());
    message.set(claimed.map(|claimed| (claimed, Owner::new(comm.errhandler_owner()))))
}

pub fn MPI_Mprobe(
    source: In<Rank>,
    tag: In<Tag>,
    comm: In<Comm>,
    message: Out<Message>,
    status: StatusOut,
) -> Result<()> {
    let on = comm.get()?;
    give_message(
        source.pattern(tag, on)?.map(|pattern| on.claim(pattern)).transpose()?,
        comm,
        message,
        status,
    )
}

pub fn MPI_Improbe(
    source: In<Rank>,
    tag: In<Tag>,
    comm: In<Comm>,
    flag: Out<Flag>,
    message: Out<Message>,
    status: StatusOut,
) -> Result<()> {
    let on = comm.get()?;
    let claimed = source.pattern(tag, on)?.map(|pattern| on.try_claim(pattern)).transpose()?;
    flag.set(!matches!(claimed, Some(None)))?;
    match claimed {
        Some(None) => message.set_raw(MPI_MESSAGE_NULL),
        _ => give_message(claimed.flatten(), comm, message, status),
    }
}

fn start_matched(into: Buffer, message: InOut<Message>) -> Result<(Owner, Request)> {
    let (runtime, claimed) = (runtime()?, message.get()?);
    message.set_raw(MPI_MESSAGE_NULL)?;
    Ok(match claimed {
        // SAFETY: the program leaves the memory alone until the receive is complete.
        Some((claimed, owner)) => (owner, unsafe { runtime.progress().receive_claimed(claimed, into) }),
        None => (Owner::new(ErrhandlerOwner::None), runtime.progress().completed(Completion::EMPTY)),
    })
}

pub fn MPI_Mrecv(
    buf: BufMut,
    count: In<Count>,
    datatype: In<Datatype>,
    message: InOut<Message>,
    status: StatusOut,
) -> Result<(), Failure> {
    let _call = progress()?.begin_call();
    let (owner, receive) = start_matched(buf.of(count, datatype)?, message)?;
    status.report(receive.wait()).map_err(|error| Failure::from(error).on(owner.errhandler_owner()))
}

pub fn MPI_Imrecv(
    buf: BufMut,
    count: In<Count>,
    datatype: In<Datatype>,
    message: InOut<Message>,
    request: Out<Request>,
) -> Result<()> {
    let (owner, receive) = start_matched(buf.of(count, datatype)?, message)?;
    request.start(owner.errhandler_owner(), receive)
}
