//! Point-to-point calls on a communicator.

use std::ptr::NonNull;

use lull_transport::{Peer, Solicitation};

use super::{Comm, ContextOffset};
use crate::datatype::Buffer;
use crate::net::Router;
use crate::p2p::matching::Envelope;
use crate::p2p::{Completion, FastRecv, Message, P2p, RecvAllocator, SendMode, SendOptions, Status, TypeTag};
use crate::progress::{Interest, Leaver, Request};
use crate::{Error, ErrorKind, Result};

/// Which messages a receive or a probe accepts. `None` is a wildcard.
#[derive(Clone, Copy, Debug)]
pub struct Pattern {
    /// The sender's rank.
    pub source: Option<usize>,
    /// The tag.
    pub tag: Option<i32>,
}

#[inline]
fn checked_tag(tag: i32) -> Result<u32> {
    #[cold]
    fn refuse(tag: i32) -> Error {
        Error::new(ErrorKind::Tag, format!("tag {tag} is out of range; tags are 0 to {}", i32::MAX))
    }
    u32::try_from(tag).map_err(|_| refuse(tag))
}

impl Comm {
    #[inline]
    pub(super) fn target_peer(&self, rank: usize) -> Result<Peer> {
        #[cold]
        fn refuse(rank: usize, size: usize) -> Error {
            Error::new(
                ErrorKind::Rank,
                format!("rank {rank} does not exist; the ranks are 0 to {}", size - 1),
            )
        }
        self.target_group().peer(rank).ok_or_else(|| refuse(rank, self.target_group().size()))
    }

    #[inline(always)]
    fn address(&self, to: usize, tag: i32) -> Result<(Peer, Envelope)> {
        let context = self.context(ContextOffset::PointToPoint);
        Ok((self.target_peer(to)?, Envelope { context, source: self.rank() as u32, tag: checked_tag(tag)? }))
    }

    #[inline(always)]
    fn filter(&self, pattern: Pattern) -> Result<(Option<Peer>, Envelope)> {
        let peer = pattern.source.map(|rank| self.target_peer(rank)).transpose()?;
        let source = pattern.source.map_or(Envelope::ANY, |rank| rank as u32);
        let tag = pattern.tag.map_or(Ok(Envelope::ANY), checked_tag)?;
        Ok((peer, Envelope { context: self.context(ContextOffset::PointToPoint), source, tag }))
    }

    /// Sends, and waits until that is done.
    ///
    /// # Safety
    /// `data` is readable and unchanged until it returns.
    #[inline(always)]
    pub unsafe fn send(
        &self,
        data: &Buffer,
        to: usize,
        tag: i32,
        mode: impl Into<SendOptions>,
    ) -> Result<()> {
        let (peer, envelope) = self.address(to, tag)?;
        let progress = self.progress();
        // SAFETY: the caller's promise, since we wait below.
        let id = progress.with(
            #[inline(always)]
            |p2p| unsafe { p2p.send_blocked(peer, envelope, data, mode) },
        );
        if id.is_some() {
            return Request::new(self.progress(), id, None).wait_or_detach().into_result().map(drop);
        }
        progress.tick();
        Ok(())
    }

    /// Starts a send.
    ///
    /// # Safety
    /// `data` stays readable and unchanged until the request is done or detached.
    #[inline(always)]
    pub unsafe fn start_send(
        &self,
        data: &Buffer,
        to: usize,
        tag: i32,
        mode: impl Into<SendOptions>,
    ) -> Result<Request> {
        let (peer, envelope) = self.address(to, tag)?;
        // SAFETY: the caller's promise.
        let (id, send_id) = self.progress().with_last(
            Leaver::Starter,
            #[inline(always)]
            |p2p| unsafe { p2p.send(peer, envelope, data, mode) },
        );
        Ok(Request::new(self.progress(), id, Some(send_id)))
    }

    /// Starts a send that goes on from a copy, unless it can leave at once.
    ///
    /// # Safety
    /// `data` is readable until it returns.
    #[inline]
    pub(super) unsafe fn start_detached_send(&self, data: &Buffer, to: usize, tag: i32) -> Result<Request> {
        let ((peer, envelope), progress) = (self.address(to, tag)?, self.progress());
        // SAFETY: the caller's promise.
        let id =
            progress.with_last(Leaver::Starter, |p2p| unsafe { p2p.send_detached(peer, envelope, data) });
        Ok(Request::new(progress, id, None))
    }

    /// [`start_send`](Self::start_send) for a message to a server, which takes it even while its rank computes. Tasks
    /// may run before it returns.
    ///
    /// # Safety
    /// As for `start_send`.
    pub unsafe fn start_send_to_server(&self, data: &Buffer, to: usize, tag: i32) -> Result<Request> {
        let (peer, envelope) = self.address(to, tag)?;
        let id = self.progress().with_last(Leaver::Waiter, |p2p| {
            // SAFETY: the caller's promise.
            let (id, _) = unsafe { p2p.send(peer, envelope, data, SendMode::Standard) };
            p2p.solicit(peer, Solicitation::Unexpected);
            id
        });
        Ok(Request::new(self.progress(), id, None))
    }

    /// Has a server take the messages so far even while its rank computes. The caller waits next.
    pub(crate) fn solicit_server(&self, rank: usize) {
        let peer = self.target_peer(rank).expect("the rank exists");
        self.progress().with(|p2p| p2p.solicit(peer, Solicitation::Unexpected));
    }

    /// Receives. It fails for bad arguments, and the completion tells of a truncated message.
    ///
    /// # Safety
    /// `into` is writable, and nothing else touches it, until it returns.
    #[inline(always)]
    pub unsafe fn receive(&self, into: Buffer, pattern: Pattern) -> Result<Completion> {
        let (peer, envelope) = self.filter(pattern)?;
        // SAFETY: the caller's promise, since we wait.
        let FastRecv { request, status } = unsafe { self.progress().fast_recv(peer, envelope, &into) };
        Ok(match request {
            None => Completion { status, error: None },
            Some(_) => Request::new(self.progress(), request, None).wait_or_detach(),
        })
    }

    /// Starts a receive.
    ///
    /// # Safety
    /// `into` stays writable, and nothing else touches it, until the request is done or detached.
    #[inline(always)]
    pub unsafe fn start_receive(&self, into: Buffer, pattern: Pattern) -> Result<Request> {
        let (peer, envelope) = self.filter(pattern)?;
        let id = self.progress().with_last(
            Leaver::Starter,
            #[inline(always)]
            |p2p| {
                if p2p.is_large(into.size()) {
                    p2p.transport.expect_long_transfer();
                }
                // SAFETY: the caller's promise.
                unsafe { p2p.receive(peer, envelope, into) }
            },
        );
        Ok(Request::new(self.progress(), Some(id), None))
    }

    /// Starts a receive of any length, which [`Request::requeue`] can undo. It expects so many `bytes`, if that is known.
    ///
    /// # Safety
    /// `allocator` comes from a `Box`, and nothing else uses it until the request is done.
    pub unsafe fn start_alloc_recv(
        &self,
        allocator: NonNull<dyn RecvAllocator>,
        bytes: Option<usize>,
        pattern: Pattern,
    ) -> Result<Request> {
        let (peer, envelope) = self.filter(pattern)?;
        let id = self.progress().with_last(Leaver::Starter, |p2p| {
            if bytes.is_none_or(|bytes| p2p.is_large(bytes)) {
                p2p.transport.expect_long_transfer();
            }
            // SAFETY: the caller's promise.
            unsafe { p2p.alloc_recv(peer, envelope, allocator) }
        });
        Ok(Request::new(self.progress(), Some(id), None))
    }

    /// Sends and receives at the same time, and waits for both. Nothing starts if an argument is bad.
    ///
    /// # Safety
    /// As for [`send`](Self::send) and [`receive`](Self::receive).
    #[inline]
    pub unsafe fn exchange(
        &self,
        data: &Buffer,
        to: usize,
        tag: i32,
        into: Buffer,
        from: Pattern,
    ) -> Result<Completion> {
        // SAFETY: the caller's promise.
        unsafe { self.exchange_typed((data, TypeTag::NONE), to, tag, into, from) }
    }

    /// The same, saying what type is sent.
    ///
    /// # Safety
    /// As for [`exchange`](Self::exchange).
    #[inline]
    pub unsafe fn exchange_typed(
        &self,
        (data, type_tag): (&Buffer, TypeTag),
        to: usize,
        tag: i32,
        into: Buffer,
        from: Pattern,
    ) -> Result<Completion> {
        self.filter(from)?;
        let ((peer, envelope), progress) = (self.address(to, tag)?, self.progress());
        let options = SendOptions(SendMode::Standard, type_tag);
        // SAFETY: the caller's promises, since we wait for both.
        unsafe {
            if peer == self.process().peer() {
                return self.exchange_with_self((data, options), envelope, into, from);
            }
            let (id, _) = progress.with(
                #[inline(always)]
                |p2p| p2p.send(peer, envelope, data, options),
            );
            let _call = id.map(|_| progress.begin_call());
            let send = Request::new(progress, id, None).detach_on_drop();
            let completion = self.receive(into, from);
            send.wait().into_result().and(completion)
        }
    }

    /// The receive is posted first, so that the data can go straight into it.
    #[inline(never)]
    unsafe fn exchange_with_self(
        &self,
        (data, options): (&Buffer, SendOptions),
        envelope: Envelope,
        into: Buffer,
        from: Pattern,
    ) -> Result<Completion> {
        let (progress, (source, pattern)) = (self.progress(), self.filter(from)?);
        // SAFETY: the promises made to `exchange_typed`, since we wait for both.
        unsafe {
            let id = progress.with(|p2p| p2p.receive(source, pattern, into));
            let receive = Request::new(progress, Some(id), None).detach_on_drop();
            let (id, _) = progress.with(|p2p| p2p.send(self.process().peer(), envelope, data, options));
            let _call = id.map(|_| progress.begin_call());
            let (send, completion) = (Request::new(progress, id, None).detach_on_drop(), receive.wait());
            send.wait().into_result().map(|_| completion)
        }
    }

    /// [`exchange`](Self::exchange) with one buffer, in which the message replaces what is sent.
    ///
    /// # Safety
    /// `data` is valid, and used by nothing else, until it returns.
    pub unsafe fn replace(&self, data: Buffer, to: usize, tag: i32, from: Pattern) -> Result<Completion> {
        self.filter(from)?;
        let ((peer, envelope), progress) = (self.address(to, tag)?, self.progress());
        // SAFETY: the caller's promise.
        let id = progress.with(|p2p| unsafe { p2p.send_detached(peer, envelope, &data) });
        let _call = id.map(|_| progress.begin_call());
        let send = Request::new(progress, id, None);
        // SAFETY: the caller's promise, and the send has let go of the buffer.
        let completion = unsafe { self.receive(data, from) };
        send.wait().into_result().and(completion)
    }

    /// Waits for a message that the pattern accepts, and leaves it to be received.
    pub fn probe(&self, pattern: Pattern) -> Result<Status> {
        let (peer, envelope) = self.filter(pattern)?;
        let attempt = |p2p: &mut P2p<Router>| p2p.probe(envelope);
        self.progress().wait_on(peer, &|| Interest::Message(envelope), |p2p| {
            p2p.seek_or_give_up(peer, envelope, attempt)
        })
    }

    /// Like [`probe`](Self::probe), but does not wait.
    pub fn try_probe(&self, pattern: Pattern) -> Result<Option<Status>> {
        let (peer, envelope) = self.filter(pattern)?;
        Ok(self.progress().test_with(peer, |p2p| p2p.probe(envelope)))
    }

    /// Waits for a message that the pattern accepts, and takes it for [`receive_claimed`](crate::ProgressEngine::receive_claimed).
    pub fn claim(&self, pattern: Pattern) -> Result<Message> {
        let (peer, envelope) = self.filter(pattern)?;
        let attempt = |p2p: &mut P2p<Router>| p2p.claim(envelope);
        self.progress().wait_on(peer, &|| Interest::Message(envelope), |p2p| {
            p2p.seek_or_give_up(peer, envelope, attempt)
        })
    }

    /// Like [`claim`](Self::claim), but does not wait.
    pub fn try_claim(&self, pattern: Pattern) -> Result<Option<Message>> {
        let (peer, envelope) = self.filter(pattern)?;
        Ok(self.progress().test_with(peer, |p2p| p2p.claim(envelope)))
    }
}
