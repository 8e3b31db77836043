//! The short way for a receive that its caller will wait for at once.
//!
//! It polls for a moment without being posted. If the next frame is a small message that it alone accepts, the bytes go
//! straight into its buffer and no request is ever made. Before any other frame is looked at, it is posted.

use std::mem::MaybeUninit;

use lull_monitor::trace;
use lull_transport::{Header, Peer, Sink, Transport};

use super::flow::OVERHEAD;
use super::matching::Envelope;
use super::message::status_of;
use super::packet::Packet;
use super::{P2p, Protocol, RequestId, Status};
use crate::datatype::Buffer;

/// How a receive stands after its first polls. As an enum it would be copied in pieces that straddle its fields, and
/// each such load waits for the stores before it.
#[derive(Clone, Copy)]
pub struct FastRecv {
    /// The request that it became, unless it is done with no error.
    pub request: Option<RequestId>,
    /// That of one which is done.
    pub status: Status,
}

impl FastRecv {
    /// One that is done.
    #[inline(always)]
    pub fn done(status: Status) -> Self {
        Self { request: None, status }
    }

    /// One that became this request.
    #[inline(always)]
    pub fn started(id: RequestId) -> Self {
        Self { request: Some(id), status: Status::EMPTY }
    }
}

struct FastRecvSink<'a> {
    protocol: &'a mut Protocol,
    peer: Option<Peer>,
    pattern: Envelope,
    into: &'a Buffer,
    result: Option<FastRecv>,
}

impl<T: Transport> P2p<T> {
    /// Like [`receive`](Self::receive), but first polls up to `polls` times, and counts down those in vain.
    ///
    /// # Safety
    /// As for [`receive`](Self::receive).
    #[inline(always)]
    pub unsafe fn fast_recv(
        &mut self,
        peer: Option<Peer>,
        pattern: Envelope,
        into: &Buffer,
        polls: &mut u32,
        is_blocked: bool,
    ) -> FastRecv {
        if !self.protocol.unexpected.is_empty()
            // SAFETY: the caller's promise.
            && let Some(fast_recv) = unsafe { self.fast_recv_unexpected(peer, pattern, into, is_blocked) }
        {
            return fast_recv;
        }
        // Only the long way is traced.
        let may_poll = self.protocol.backed_up.is_empty() && !trace::is_on();
        let mut sink = FastRecvSink { protocol: &mut self.protocol, peer, pattern, into, result: None };
        while may_poll && *polls > 0 {
            sink.protocol.has_received = false;
            self.transport.poll(&mut sink).unwrap_or_else(|error| (self.on_lost_link)(error));
            // Field by field, as it was stored.
            if let Some(FastRecv { request, status: Status { source, tag, bytes, signature, .. } }) =
                sink.result
            {
                self.flush_blocked(is_blocked);
                return FastRecv {
                    request,
                    status: Status { source, tag, bytes, signature, cancelled: false },
                };
            }
            *polls -= 1;
            std::hint::spin_loop();
        }
        FastRecv::started(self.protocol.post(peer, pattern, into.clone()))
    }
}

impl FastRecvSink<'_> {
    #[inline(never)]
    fn post(&mut self) -> &mut Protocol {
        if self.result.is_none() {
            self.result =
                Some(FastRecv::started(self.protocol.post(self.peer, self.pattern, self.into.clone())));
        }
        self.protocol
    }
}

impl Sink for FastRecvSink<'_> {
    #[inline(always)]
    fn begin(&mut self, peer: Peer, header: Header, size: usize, first: &[u8]) {
        if let Some(envelope) = Packet::eager_envelope(header)
            && self.result.is_none()
            && self.pattern.accepts(&envelope)
            && size == first.len()
            && self.into.accepts(size)
            && !self.protocol.posted.accepts(envelope)
        {
            // SAFETY: the buffer is valid and large enough.
            unsafe { self.into.unpack(0, first) };
            self.protocol.traffic.arrivals += 1;
            self.protocol.next_number(peer);
            self.protocol.return_credit(peer, size + OVERHEAD);
            self.protocol.has_received = true;
            self.result =
                Some(FastRecv::done(status_of(envelope, self.protocol.signature_of(peer, header), size)));
        } else {
            self.post().begin_any(peer, header, size, first);
        }
    }

    fn more(&mut self, peer: Peer, bytes: &[u8]) {
        self.post().more(peer, bytes);
    }

    fn recv_buffer(&mut self, peer: Peer) -> Option<&mut [MaybeUninit<u8>]> {
        self.protocol.recv_buffer(peer)
    }

    unsafe fn commit(&mut self, peer: Peer, count: usize) {
        // SAFETY: the caller's promise.
        unsafe { self.post().commit(peer, count) };
    }

    fn accessed(&mut self, token: u32) {
        self.post().accessed(token);
    }

    #[inline(always)]
    fn should_pause(&self) -> bool {
        matches!(self.result, Some(FastRecv { request: None, .. })) || self.protocol.should_pause()
    }
}
