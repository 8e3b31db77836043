//! The point-to-point protocol: matching, eager and rendezvous messages, and flow control.
//!
//! It touches no socket or thread and never waits, so tests run many ranks on a simulated network.
//!
//! A request's buffer is valid from the unsafe call that starts it until the request is done or
//! [detached](P2p::detach). Every access to a buffer in this module rests on that promise.

mod alloc_recv;
mod awaited;
mod backlog;
pub(crate) mod calls;
mod cancel;
pub(crate) mod context;
mod fast_recv;
mod flow;
mod group;
mod in_flight;
pub mod matching;
mod message;
mod packet;
mod quiesce;
mod receiving;
mod remote_access;
mod requests;
mod sending;
mod spare_blocks;
#[cfg(test)]
mod tests;
mod to_self;
mod traffic;
mod type_codes;
mod type_tag;
mod wait_graph;

use std::collections::VecDeque;
use std::task::Waker;

use lull_transport::{Peer, Transport, TransportError};
use rustc_hash::FxHashMap;

pub use alloc_recv::RecvAllocator;
pub use awaited::Awaited;
pub use backlog::{Backlog, Overflow, Stall};
pub use calls::Collective;
pub use fast_recv::FastRecv;
pub use flow::Limits;
pub use group::{Comparison, Group};
pub use message::Message;
pub(crate) use packet::Packet;
pub(crate) use receiving::Incoming;
pub use requests::{Completion, RequestId, Status, Wakers};
pub(crate) use requests::{RequestState, TransferState};
pub use sending::{SendId, SendMode};
pub(crate) use traffic::weight;
pub use type_codes::SendOptions;
pub use type_tag::TypeTag;
pub(crate) use type_tag::hear_name;

use crate::datatype::Buffer;
use crate::p2p::matching::{Envelope, Posted};
use alloc_recv::AllocRecv;
use calls::Calls;
use flow::Flow;
use message::UnexpectedQueue;
use remote_access::PendingAccess;
use requests::RequestTable;
use sending::Outgoing;
use spare_blocks::SpareBlocks;
use traffic::TrafficCounts;
use type_codes::Codes;

/// One rank's protocol state, and the transport under it.
pub struct P2p<T> {
    /// The transport, for arming it and for closing it.
    pub transport: T,
    pub(crate) protocol: Protocol,
    on_lost_link: fn(TransportError) -> !,
}

/// All that a transport's delivery can change.
pub(crate) struct Protocol {
    pub(crate) requests: RequestTable,
    pub(crate) posted: Posted<RequestId>,
    /// The receives that wait for a verdict, oldest first.
    parked: Vec<(RequestId, Envelope)>,
    unexpected: UnexpectedQueue,
    spare_blocks: SpareBlocks,
    pub(crate) endpoints: Vec<Endpoint>,
    /// The peers whose queues are not empty.
    pub(crate) backed_up: Vec<Peer>,
    own: Option<Peer>,
    backlog: Backlog,
    eager_limit: usize,
    /// Up to this size a message goes eagerly too, if its transport prefers that and there is credit to spare.
    stretched_eager_limit: usize,
    /// Whether a receive finished during this poll.
    has_received: bool,
    /// The bytes of all messages that were ever matched by a posted receive.
    volume: u64,
    /// By receive. An entry means nothing unless that request is allocating.
    alloc_recvs: FxHashMap<RequestId, AllocRecv>,
    /// The remote reads and writes that are under way, by their request.
    accesses: FxHashMap<RequestId, PendingAccess>,
    pub(crate) traffic: TrafficCounts,
    calls: Calls,
}

/// The conversation with one peer.
pub(crate) struct Endpoint {
    flow: Flow,
    /// Frames that the transport had no room for yet.
    pub(crate) queue: VecDeque<Outgoing>,
    pub(crate) incoming: Incoming,
    /// Both ends number the messages between them, so that one can be named without a number on the wire.
    sent: u32,
    received: u32,
    codes: Codes,
    /// What a frame to the peer adds to the traffic counts.
    pub(crate) weight: u64,
    /// Whether it is listed among those that may have deferred sends to accept.
    is_throttling: bool,
    /// Whether it has yet to answer a cancellation that was given up.
    is_unresponsive: bool,
}

impl Endpoint {
    pub(crate) fn new((peer, limits): (Peer, Limits)) -> Self {
        Self {
            flow: Flow::new(limits),
            queue: VecDeque::new(),
            incoming: Incoming::Nothing,
            sent: 0,
            received: 0,
            codes: Codes::default(),
            weight: weight(peer),
            is_throttling: false,
            is_unresponsive: false,
        }
    }
}

impl<T: Transport> P2p<T> {
    /// It has one peer for each of `limits`. A lost link cannot be mended, so its handler does not return.
    pub fn new(
        transport: T,
        limits: impl Iterator<Item = Limits>,
        backlog: Backlog,
        on_lost_link: fn(TransportError) -> !,
    ) -> Self {
        let mut limits = limits.peekable();
        let protocol = Protocol {
            eager_limit: limits.peek().map_or(0, |limits| limits.eager),
            stretched_eager_limit: 0,
            requests: RequestTable::default(),
            posted: Posted::default(),
            parked: Vec::new(),
            unexpected: UnexpectedQueue::default(),
            spare_blocks: SpareBlocks::default(),
            endpoints: limits.enumerate().map(Endpoint::new).collect(),
            backed_up: Vec::new(),
            own: None,
            backlog,
            has_received: false,
            volume: 0,
            alloc_recvs: FxHashMap::default(),
            accesses: FxHashMap::default(),
            traffic: TrafficCounts::default(),
            calls: Calls::default(),
        };
        Self { transport, protocol, on_lost_link }
    }

    /// Lets messages up to this size go eagerly where that [pays](Transport::prefers_eager).
    pub fn stretching_eager_limit(mut self, limit: usize) -> Self {
        self.protocol.stretched_eager_limit = limit;
        self
    }

    /// Tells it which peer it is itself, so that its messages to that are mostly copied only once.
    pub fn being(mut self, own: Peer) -> Self {
        self.protocol.own = Some(own);
        self
    }

    /// Takes in what has arrived and sends what is queued. Says whether anything moved.
    #[inline(always)]
    pub fn progress(&mut self) -> bool {
        self.progress_blocked(false)
    }

    /// The same. A caller that `is_blocked` may spend as long as a whole message takes.
    #[inline(always)]
    pub fn progress_blocked(&mut self, is_blocked: bool) -> bool {
        self.protocol.has_received = false;
        let moved =
            self.transport.poll(&mut self.protocol).unwrap_or_else(|error| (self.on_lost_link)(error));
        self.flush_blocked(is_blocked) | moved
    }

    /// Starts a request that [`finish`](Self::finish) ends.
    pub fn start_elsewhere(&mut self) -> RequestId {
        let id = self.protocol.requests.start(TransferState::Elsewhere, Buffer::EMPTY, None);
        self.protocol.requests.discount(id);
        id
    }

    /// Ends a request of [`start_elsewhere`](Self::start_elsewhere).
    pub fn finish(&mut self, id: RequestId, completion: Completion) {
        self.protocol.requests[id].completion = completion;
        self.protocol.requests.finish(id);
    }

    /// The request's completion, if it is done.
    #[inline]
    pub fn completion(&self, id: RequestId) -> Option<&Completion> {
        let request = &self.protocol.requests[id];
        (request.state == TransferState::Done).then_some(&request.completion)
    }

    /// If the request is done, forgets it and gives its completion.
    #[inline(always)]
    pub fn take_completion(&mut self, id: RequestId) -> Option<Completion> {
        self.completion(id)?;
        Some(self.protocol.requests.remove(id))
    }

    /// The same for one that is done without an error.
    #[inline(always)]
    pub fn take_success(&mut self, id: RequestId) -> Option<Status> {
        self.completion(id).filter(|completion| completion.error.is_none())?;
        Some(self.protocol.requests.remove(id).status)
    }

    /// The only peer that the request depends on, if there is one.
    #[inline]
    pub fn peer_of(&self, id: RequestId) -> Option<Peer> {
        self.protocol.requests[id].peer
    }

    /// Has `waker` woken when the request is done. Gives back the one that it replaces.
    pub fn set_waker(&mut self, id: RequestId, waker: Waker) -> Option<Waker> {
        self.protocol.requests[id].waker.replace(waker)
    }

    /// The wakers of requests that have finished, if there are any.
    #[inline]
    pub fn take_wakers(&mut self) -> Option<Wakers> {
        let wakers = &mut self.protocol.requests.wakers;
        (!wakers.is_empty()).then(|| std::mem::take(wakers))
    }

    /// How many requests have ever finished.
    #[inline]
    pub fn finished(&self) -> u64 {
        self.protocol.requests.finished
    }

    /// Whether any request has started and has not been forgotten.
    pub fn has_requests(&self) -> bool {
        !self.protocol.requests.is_empty()
    }

    /// Roughly how many bytes have ever been sent and received.
    pub fn volume(&self) -> u64 {
        self.protocol.volume + self.protocol.traffic.bytes_sent
    }

    /// Lets the request go on, and forgets it when it is done.
    pub fn abandon(&mut self, id: RequestId) {
        if self.take_completion(id).is_none() {
            self.protocol.requests[id].is_abandoned = true;
        }
    }

    /// Makes a send or receive let go of its buffer at once, without the peer's help. A send goes on from a copy.
    /// A receive is cancelled or, if a message has matched it, drops the rest of that. Only a transfer that a fabric has
    /// begun is waited for.
    pub fn detach(&mut self, id: RequestId) {
        let request = &mut self.protocol.requests[id];
        match request.state {
            _ if request.is_lent => self.await_lent(id),
            TransferState::Posted(_) | TransferState::Parked => _ = self.cancel_receive(id),
            TransferState::Receiving => request.buffer = Buffer::EMPTY,
            TransferState::Sending if request.copy.is_none() => {
                // SAFETY: the buffer is valid until this call returns.
                let copy = request.copy.insert(unsafe { request.buffer.packed() });
                request.buffer = Buffer::bytes(copy.as_mut_ptr(), copy.len());
                if request.buffer.size() > self.protocol.eager_limit {
                    self.transport.withdraw_keys();
                }
            }
            TransferState::Sending
            | TransferState::Elsewhere
            | TransferState::Done
            | TransferState::Unused => {}
        }
    }
}
