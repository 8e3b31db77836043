//! A send and a receive in one call.

use lull_core::SendMode;

use super::{Outgoing, start_receive};
use crate::prelude::*;

/// A send and a receive that have started.
struct Exchange {
    send: Request,
    receive: Request,
    has_source: bool,
}

impl Exchange {
    /// Without `into`, the message replaces the one that is sent.
    #[inline(always)]
    fn start(outgoing: Outgoing, into: Option<Buffer>, source: In<Rank>, tag: In<Tag>) -> Result<Self> {
        let pattern = source.pattern(tag, outgoing.comm)?;
        let mut send = outgoing.start(SendMode::Standard)?;
        if into.is_none() && outgoing.to.is_some() {
            send.detach();
        }
        let receive = start_receive(outgoing.comm, into.unwrap_or(outgoing.data), pattern)?;
        Ok(Self { send, receive, has_source: pattern.is_some() })
    }

    /// The blocking form of that.
    #[inline(always)]
    fn run(
        outgoing: Outgoing,
        into: Option<Buffer>,
        source: In<Rank>,
        tag: In<Tag>,
        status: StatusOut,
    ) -> Result<()> {
        if let (Some(to), Some(from)) = (outgoing.to, source.pattern(tag, outgoing.comm)?) {
            let Outgoing { comm, data, tag, .. } = outgoing;
            // SAFETY: the program keeps the buffers valid during the call.
            return status.report(unsafe {
                match into {
                    Some(into) => comm.exchange(&data, to, tag, into, from),
                    None => comm.replace(data, to, tag, from),
                }
            }?);
        }
        let _call = outgoing.comm.progress().begin_call();
        let Self { send, receive, .. } = Self::start(outgoing, into, source, tag)?;
        let received = receive.wait();
        send.wait().into_result()?;
        status.report(received)
    }

    fn give(self, comm: In<Comm>, request: Out<Request>) -> Result<()> {
        if self.has_source {
            request.start_exchange(comm, self.send, self.receive)
        } else {
            request.start(comm, self.send)
        }
    }
}

pub fn MPI_Sendrecv(
    sendbuf: Buf,
    sendcount: In<Count>,
    sendtype: In<Datatype>,
    dest: In<Rank>,
    sendtag: In<Tag>,
    recvbuf: BufMut,
    recvcount: In<Count>,
    recvtype: In<Datatype>,
    source: In<Rank>,
    recvtag: In<Tag>,
    comm: In<Comm>,
    status: StatusOut,
) -> Result<()> {
    let outgoing = Outgoing::new(sendbuf, sendcount, sendtype, dest, sendtag, comm)?;
    Exchange::run(outgoing, Some(recvbuf.of(recvcount, recvtype)?), source, recvtag, status)
}

pub fn MPI_Isendrecv(
    sendbuf: Buf,
    sendcount: In<Count>,
    sendtype: In<Datatype>,
    dest: In<Rank>,
    sendtag: In<Tag>,
    recvbuf: BufMut,
    recvcount: In<Count>,
    recvtype: In<Datatype>,
    source: In<Rank>,
    recvtag: In<Tag>,
    comm: In<Comm>,
    request: Out<Request>,
) -> Result<()> {
    let outgoing = Outgoing::new(sendbuf, sendcount, sendtype, dest, sendtag, comm)?;
    Exchange::start(outgoing, Some(recvbuf.of(recvcount, recvtype)?), source, recvtag)?.give(comm, request)
}

pub fn MPI_Sendrecv_replace(
    buf: BufMut,
    count: In<Count>,
    datatype: In<Datatype>,
    dest: In<Rank>,
    sendtag: In<Tag>,
    source: In<Rank>,
    recvtag: In<Tag>,
    comm: In<Comm>,
    status: StatusOut,
) -> Result<()> {
    Exchange::run(Outgoing::new(*buf, count, datatype, dest, sendtag, comm)?, None, source, recvtag, status)
}

pub fn MPI_Isendrecv_replace(
    buf: BufMut,
    count: In<Count>,
    datatype: In<Datatype>,
    dest: In<Rank>,
    sendtag: In<Tag>,
    source: In<Rank>,
    recvtag: In<Tag>,
    comm: In<Comm>,
    request: Out<Request>,
) -> Result<()> {
    let outgoing = Outgoing::new(*buf, count, datatype, dest, sendtag, comm)?;
    Exchange::start(outgoing, None, source, recvtag)?.give(comm, request)
}
