//! A send or receive of a collective call, and the checks on what it brings.

#![forbid(unsafe_code)]

use std::pin::Pin;
use std::task::{Context, Poll};

use lull_transport::Peer;

use super::Comm;
use super::agreement::NO_LOG;
use super::intercomm::Witness;
use crate::p2p::calls::{CallId, has_mismatch};
use crate::p2p::{FastRecv, Status, TypeTag};
use crate::progress::{DetachOnDrop, ProgressEngine, Request};
use crate::{Error, ErrorKind, Result};

/// It gives the bytes received, and lets go of its buffer if dropped early.
pub struct Transfer {
    request: DetachOnDrop,
    /// The length and the type of a message that was received without a request.
    done: (usize, u64),
    /// The type and size that a message must have, unless it may be of any type.
    expected: (TypeTag, usize),
    call: CallId,
    peer: u32,
    witness: Witness,
}

impl Transfer {
    #[inline(always)]
    pub(super) fn new(
        comm: &Comm,
        (call, peer): (CallId, Peer),
        started: FastRecv,
        expected: (TypeTag, usize),
    ) -> Self {
        let done = (started.status.bytes, started.status.signature);
        let request = Request::new(comm.progress(), started.request, None).detach_on_drop();
        Self { request, done, expected, call, peer: peer as u32, witness: comm.witness() }
    }

    #[cold]
    pub(super) fn failed(comm: &Comm, error: Error) -> Self {
        let unchecked = (CallId { log: NO_LOG, ..CallId::default() }, 0);
        let mut transfer = Self::new(comm, unchecked, FastRecv::done(Status::EMPTY), (TypeTag::NONE, 0));
        transfer.request = comm.progress().completed(Err(error).into()).detach_on_drop();
        transfer
    }

    /// That of one which ended as it started.
    #[inline(always)]
    pub(super) fn result(&self) -> Option<Result<usize>> {
        let (bytes, signature) = self.done;
        self.request.0.is_trivial().then(|| self.check(Status { bytes, signature, ..Status::EMPTY }))
    }

    #[inline(always)]
    fn check(&self, status: Status) -> Result<usize> {
        self.witness.check_message(status)?;
        let (type_tag, size) = self.expected;
        if type_tag.signature == 0 || (type_tag.accepts(status.signature) && status.bytes == size) {
            return Ok(status.bytes);
        }
        Err(refuse(self.request.0.progress(), (self.call, self.peer as Peer), self.expected, status))
    }

    /// Gives up one that has not ended, if the ranks are known to disagree about its call.
    #[inline(always)]
    fn give_up(&mut self) -> Option<Error> {
        let progress = self.request.0.progress();
        let error = check_agreement(progress, &self.call).err()?;
        self.request = Request::new(progress, None, None).detach_on_drop();
        Some(error)
    }
}

/// Fails if the ranks are known to disagree about the call.
#[inline(always)]
pub(super) fn check_agreement(progress: &ProgressEngine, call: &CallId) -> Result<()> {
    #[cold]
    fn look_up(progress: &ProgressEngine, call: &CallId) -> Result<()> {
        progress.with(|p2p| p2p.mismatch_of(*call)).map_or(Ok(()), Err)
    }
    if has_mismatch() && call.log != NO_LOG { look_up(progress, call) } else { Ok(()) }
}

/// The error for data that is not as `expected`. Data of another type might be passed on, so all ranks hear of that.
#[cold]
pub(super) fn refuse(
    progress: &ProgressEngine,
    (call, source): (CallId, Peer),
    (type_tag, size): (TypeTag, usize),
    Status { bytes, signature, .. }: Status,
) -> Error {
    let own = progress.job().rank;
    if type_tag.accepts(signature) {
        let sent = if bytes == size { "more".into() } else { format!("{bytes} bytes") };
        let details = format!("world rank {source} sent {sent}, and world rank {own} expects {size} bytes");
        let kind = if type_tag.signature == 0 { ErrorKind::Truncate } else { ErrorKind::Count };
        return Error::new(kind, format!("the ranks disagree about a length: {details}"));
    }
    let (theirs, ours) = type_tag.contrast(signature);
    let details = format!("world rank {source} has {theirs}, and world rank {own} {ours}");
    if call.log != NO_LOG {
        progress.with(|p2p| p2p.report_other_type(call, &details));
    }
    Error::new(ErrorKind::Type, format!("the ranks disagree about the type: {details}"))
}

impl Future for Transfer {
    type Output = Result<usize>;

    #[inline(always)]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        if let Some(result) = self.result() {
            return Poll::Ready(result);
        }
        let Poll::Ready(completion) = Pin::new(&mut self.request.0).poll(context) else {
            return self.give_up().map_or(Poll::Pending, |error| Poll::Ready(Err(error)));
        };
        self.witness.check_error(completion.error.as_ref())?;
        Poll::Ready(match (self.check(completion.status), completion.error) {
            (Ok(_), Some(error)) if self.expected.0.signature != 0 || error.kind() == ErrorKind::Truncate => {
                let (progress, source) = (self.request.0.progress(), self.peer as Peer);
                Err(refuse(progress, (self.call, source), self.expected, completion.status))
            }
            (Ok(_), Some(error)) => Err(error),
            (checked, _) => checked,
        })
    }
}
