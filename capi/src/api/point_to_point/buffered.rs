//! Buffered sends, and the buffers that they draw on.

use lull_core::Completion;
use lull_core::comm::buffered::BsendBuffer;

use super::{Outgoing, done};
use crate::prelude::*;

/// Serves the communicators that have no buffer of their own or of their session's.
static PROCESS_BUFFER: AttachedBuffer = no_buffer();

/// `handle` is that of the send's communicator, which a persistent request may outlive.
fn send_buffered(send: &Outgoing<impl std::borrow::Borrow<Comm>>, handle: MPI_Comm) -> Result<()> {
    let Some(to) = send.to else { return Ok(()) };
    let object = CommObject::find(handle);
    let if_attached =
        |buffer: &'static AttachedBuffer| Some(buffer.enter()).filter(|attached| attached.is_some());
    let own = object
        .and_then(|it| if_attached(&it.buffer).or_else(|| if_attached(&Session::find(it.session)?.buffer)));
    let Some((_, bsend)) = &mut *own.unwrap_or_else(|| PROCESS_BUFFER.enter()) else {
        fail!(Buffer, "no buffer is attached for buffered sends; call MPI_Buffer_attach first")
    };
    // SAFETY: the program leaves the data alone during the call.
    unsafe { bsend.send(send.comm.borrow(), &send.data, to, send.tag) }
}

pub fn MPI_Bsend(
    buf: Buf,
    count: In<Count>,
    datatype: In<Datatype>,
    dest: In<Rank>,
    tag: In<Tag>,
    comm: In<Comm>,
) -> Result<()> {
    send_buffered(&Outgoing::new(buf, count, datatype, dest, tag, comm)?, comm.raw() as MPI_Comm)
}

pub fn MPI_Ibsend(
    buf: Buf,
    count: In<Count>,
    datatype: In<Datatype>,
    dest: In<Rank>,
    tag: In<Tag>,
    comm: In<Comm>,
    request: Out<Request>,
) -> Result<()> {
    MPI_Bsend(buf, count, datatype, dest, tag, comm)?;
    request.start(comm, done(comm.get()?))
}

pub fn MPI_Bsend_init(
    buf: Buf,
    count: In<Count>,
    datatype: In<Datatype>,
    dest: In<Rank>,
    tag: In<Tag>,
    comm: In<Comm>,
    request: Out<Request>,
) -> Result<()> {
    let send = Outgoing::new(buf, count, datatype, dest, tag, comm)?.owned();
    request.persistent(comm, move || send_buffered(&send, comm.raw() as MPI_Comm).map(|()| done(&send.comm)))
}

pub fn attach(attached: &AttachedBuffer, buffer: BufMut, size: In<Count>) -> Result<()> {
    let capacity = if buffer.address().addr() == MPI_BUFFER_AUTOMATIC.get() {
        usize::MAX
    } else {
        buffer.checked(size.get()?, &Datatype::BYTE)?;
        size.get()?
    };
    let mut attached = attached.enter();
    if attached.is_some() {
        fail!(Buffer, "a buffer is attached already; detach it first");
    }
    *attached = Some((buffer.address().expose_provenance(), BsendBuffer::new(capacity)));
    Ok(())
}

pub fn flush(attached: &AttachedBuffer) -> Result<Request> {
    let progress = progress()?;
    Ok(attached
        .enter()
        .as_mut()
        .map_or_else(|| progress.completed(Completion::EMPTY), |(_, bsend)| bsend.flush(progress)))
}

/// With nothing attached it gives a null buffer of no size, which libraries that swap in their own rely on.
pub fn detach(attached: &AttachedBuffer, buffer_addr: AddressOut, size: Out<Count>) -> Result<()> {
    flush(attached)?.wait();
    let mut attached = attached.enter();
    let (address, capacity) =
        attached.as_ref().map_or((0, 0), |(address, bsend)| (*address, bsend.capacity()));
    buffer_addr.set(address)?;
    size.set_or_undefined(Some(if capacity == usize::MAX { 0 } else { capacity }))?;
    *attached = None;
    Ok(())
}

pub fn MPI_Buffer_attach(buffer: BufMut, size: In<Count>) -> Result<()> {
    attach(&PROCESS_BUFFER, buffer, size)
}

pub fn MPI_Buffer_detach(buffer_addr: AddressOut, size: Out<Count>) -> Result<()> {
    detach(&PROCESS_BUFFER, buffer_addr, size)
}

pub fn MPI_Buffer_flush() -> Result<()> {
    flush(&PROCESS_BUFFER)?.wait().into_result().map(drop)
}

pub fn MPI_Buffer_iflush(request: Out<Request>) -> Result<()> {
    request.start(ErrhandlerOwner::None, flush(&PROCESS_BUFFER)?)
}

pub fn MPI_Comm_attach_buffer(comm: In<Comm>, buffer: BufMut, size: In<Count>) -> Result<()> {
    attach(&comm.object()?.buffer, buffer, size)
}

pub fn MPI_Comm_detach_buffer(comm: In<Comm>, buffer_addr: AddressOut, size: Out<Count>) -> Result<()> {
    detach(&comm.object()?.buffer, buffer_addr, size)
}

pub fn MPI_Comm_flush_buffer(comm: In<Comm>) -> Result<()> {
    flush(&comm.object()?.buffer)?.wait().into_result().map(drop)
}

pub fn MPI_Comm_iflush_buffer(comm: In<Comm>, request: Out<Request>) -> Result<()> {
    request.start(comm, flush(&comm.object()?.buffer)?)
}
