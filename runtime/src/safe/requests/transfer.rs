//! A send or receive in progress on memory that something else keeps valid.

use crate::Result;
use crate::raw::{self, Guarded, Label, Manner, Outcome, Pattern, SendMode};
use crate::safe::data::{Element, Outgoing, Payload, Span, count_of, label_of};
use crate::safe::status::Status;

/// Dropping it lets go of the memory at once: a send goes on from a copy, and a receive is cancelled.
pub struct Transfer {
    /// Comes first, so that it is dropped before any stage.
    request: Guarded,
    judge: fn(Outcome) -> Result<Status>,
    /// Owns the stage, if there is one, and is told how many bytes were received.
    rest: Option<Box<dyn FnOnce(usize) -> Result<()> + Send>>,
}

impl Transfer {
    /// # Safety
    /// The data stays valid and unchanged until the transfer is finished or dropped.
    #[inline]
    pub unsafe fn send<P: Payload + ?Sized>(
        comm: &raw::Comm,
        data: &P,
        (to, tag, mode): (usize, i32, SendMode),
    ) -> Result<Self> {
        let Outgoing { buffer, stage } = data.outgoing()?;
        // SAFETY: the caller's promise, and the stage is kept below.
        let request = unsafe { comm.start_send(&buffer, to, tag, Manner(mode, P::label())) }?.guarded();
        let stage = stage.filter(|_| !request.0.is_trivial());
        let rest = stage.map(|stage| {
            Box::new(move |_| {
                drop(stage);
                Ok(())
            }) as _
        });
        Ok(Self { request, judge: |outcome| Status::of(outcome, Label::NONE), rest })
    }

    /// # Safety
    /// The elements stay valid for writing, and nothing else touches them, until the transfer is finished or dropped.
    #[inline]
    pub unsafe fn receive<T: Element>(comm: &raw::Comm, into: &Span<T>, pattern: Pattern) -> Result<Self> {
        let into = into.incoming()?;
        // SAFETY: the caller's promise, and the stage is kept below.
        let request = unsafe { comm.start_receive(into.buffer.clone(), pattern) }?.guarded();
        // SAFETY: the caller's promise.
        let rest = into.is_staged().then(|| Box::new(|bytes| unsafe { into.finish(bytes) }) as _);
        let judge = |outcome| {
            let status = Status::of(outcome, label_of::<T>())?;
            count_of::<T>(status.bytes()).map(|_| status)
        };
        Ok(Self { request, judge, rest })
    }

    #[inline]
    pub fn request(&self) -> &raw::Request {
        &self.request.0
    }

    /// Withdraws a receive, unless a message has matched it.
    pub fn cancel(&mut self) {
        self.request.0.cancel();
    }

    /// Waits until it is done.
    #[inline]
    pub fn finish(self) -> Result<Status> {
        let status = (self.judge)(self.request.wait())?;
        self.rest.map_or(Ok(()), |rest| rest(status.bytes())).map(|()| status)
    }
}
