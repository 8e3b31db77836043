//! A send or receive in progress on memory that something else keeps valid.

use crate::Result;
use crate::data::{Element, Outgoing, Payload, Span, count_of, type_tag_of};
use crate::status::{Status, check_type_tag};
use lull_core::{Completion, DetachOnDrop, Pattern, SendMode, SendOptions};

/// Dropping it lets go of the memory at once: a send goes on from a copy, and a receive is cancelled.
pub struct Transfer {
    /// Comes first, so that it is dropped before any bounce buffer.
    request: DetachOnDrop,
    /// Refuses a message of another type. It takes a reference, since copying a completion that was just stored stalls.
    judge: fn(&lull_core::Status) -> Result<()>,
    /// Owns the bounce buffer, if there is one, and is told how many bytes were received.
    rest: Option<Box<dyn FnOnce(usize) -> Result<()> + Send>>,
}

impl Transfer {
    /// Starts a send, and has it kept unless it is done at once, as most small ones are.
    ///
    /// # Safety
    /// The data stays valid and unchanged until the transfer is finished or dropped.
    #[inline(always)]
    pub unsafe fn send<P: Payload + ?Sized, R>(
        comm: &lull_core::Comm,
        data: &P,
        (to, tag, mode): (usize, i32, SendMode),
        keep: impl FnOnce(Self) -> R,
    ) -> Result<Option<R>> {
        let Outgoing { buffer, bounce } = data.outgoing()?;
        // SAFETY: the caller's promise, and the bounce buffer is kept below.
        let request = unsafe { comm.start_send(&buffer, to, tag, SendOptions(mode, P::type_tag())) }?;
        if request.is_trivial() {
            return Ok(None);
        }
        let rest = bounce.map(|bounce| {
            Box::new(move |_| {
                drop(bounce);
                Ok(())
            }) as _
        });
        Ok(Some(keep(Self { request: request.detach_on_drop(), judge: |_| Ok(()), rest })))
    }

    /// Starts a receive, and has it kept.
    ///
    /// # Safety
    /// The elements stay valid for writing, and nothing else touches them, until the transfer is finished or dropped.
    #[inline(always)]
    pub unsafe fn receive<T: Element, R>(
        comm: &lull_core::Comm,
        into: &Span<T>,
        pattern: Pattern,
        keep: impl FnOnce(Self) -> R,
    ) -> Result<R> {
        let (buffer, rest) = match into.in_place() {
            Some(buffer) => (buffer, None),
            None => {
                let into = into.incoming()?;
                // SAFETY: the caller's promise.
                (into.buffer.clone(), Some(Box::new(|bytes| unsafe { into.finish(bytes) }) as _))
            }
        };
        let judge = |status: &lull_core::Status| {
            check_type_tag(status, type_tag_of::<T>())?;
            count_of::<T>(status.bytes).map(drop)
        };
        // SAFETY: the caller's promise, and the bounce buffer is kept.
        let request = unsafe { comm.start_receive(buffer, pattern) }?.detach_on_drop();
        Ok(keep(Self { request, judge, rest }))
    }

    #[inline]
    pub fn request(&self) -> &lull_core::Request {
        &self.request.0
    }

    /// Withdraws a receive, unless a message has matched it.
    pub fn cancel(&mut self) {
        self.request.0.cancel();
    }

    /// Waits until it is done.
    #[inline(always)]
    pub fn finish(mut self) -> Result<Status> {
        let mut completion = self.request.0.finish();
        self.conclude(&mut completion).map(|()| Status(completion.status))
    }

    /// The same, without moving it or its status. Afterwards it is only good for dropping.
    #[inline(always)]
    pub fn finish_in_place(&mut self) -> Result<()> {
        let mut completion = self.request.0.finish();
        self.conclude(&mut completion)
    }

    #[inline(always)]
    fn conclude(&mut self, completion: &mut Completion) -> Result<()> {
        (self.judge)(&completion.status)?;
        completion.error.take().map_or(Ok(()), Err)?;
        self.rest.take().map_or(Ok(()), |rest| rest(completion.status.bytes))
    }
}
