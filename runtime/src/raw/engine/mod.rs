//! The point-to-point protocol: matching, eager and offered messages, and flow control.
//!
//! It touches no socket, clock or thread and never waits, so tests run many engines on a simulated network.
//!
//! An operation's buffer is valid from the unsafe call that starts it until the operation is done or
//! [detached](Engine::detach). Every access to a buffer in this module rests on that promise.

mod catching;
mod flow;
mod frame;
pub mod guests;
mod holding;
mod labels;
mod operations;
mod receiving;
mod sending;
mod statement;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::task::Waker;

use lull_transport::{LinkError, Peer, Transport};
use rustc_hash::FxHashMap;

pub use catching::Catch;
pub use flow::Limits;
pub use holding::Home;
pub use labels::{Label, Manner};
pub use operations::{Id, Outcome, Status};
pub use receiving::Message;
pub use sending::{SendMode, Ticket};
pub(super) use statement::huddle_share;

use super::Buffer;
use super::matching::{Posted, Unexpected};
use flow::Flow;
use frame::Frame;
use holding::Hold;
use labels::Names;
use operations::{Operations, Stage};
use receiving::Incoming;
use sending::Outgoing;
use statement::Ledger;

/// One rank's protocol state, and the transport under it.
pub struct Engine<T> {
    /// The transport, for arming it and for closing it.
    pub transport: T,
    protocol: Protocol,
    on_lost_link: fn(LinkError) -> !,
}

/// All that a transport's delivery can change.
#[derive(Default)]
struct Protocol {
    operations: Operations,
    posted: Posted<Id>,
    unexpected: Unexpected<Message>,
    partners: Vec<Partner>,
    /// The peers whose queues are not empty.
    backed_up: Vec<Peer>,
    /// The peers that wait for credit.
    starved: Vec<Peer>,
    /// Whether a receive finished during this poll.
    has_received: bool,
    /// The bytes of all messages that were ever matched by a posted receive.
    volume: u64,
    names: Names,
    /// By receive. An entry means nothing unless that operation is holding.
    holds: FxHashMap<Id, Hold>,
    ledger: Ledger,
}

/// The conversation with one peer.
struct Partner {
    flow: Flow,
    /// Frames that the transport had no room for yet.
    queue: VecDeque<Outgoing>,
    incoming: Incoming,
    /// Both ends number the messages between them, so that one can be named without a number on the wire.
    sent: u32,
    received: u32,
    /// The signature whose name the peer was last known to have.
    introduced: u32,
    /// What a frame to the peer adds to the ledger.
    weight: u64,
}

impl Partner {
    fn new((peer, limits): (Peer, Limits)) -> Self {
        Self {
            flow: Flow::new(limits),
            queue: VecDeque::new(),
            incoming: Incoming::Nothing,
            sent: 0,
            received: 0,
            introduced: 0,
            weight: statement::weight(peer),
        }
    }
}

impl<T: Transport> Engine<T> {
    /// An engine with one peer for each of `limits`. A lost link cannot be mended, so its handler does not return.
    pub fn new(transport: T, limits: impl Iterator<Item = Limits>, on_lost_link: fn(LinkError) -> !) -> Self {
        let protocol =
            Protocol { partners: limits.enumerate().map(Partner::new).collect(), ..Protocol::default() };
        Self { transport, protocol, on_lost_link }
    }

    /// Takes in what has arrived and sends what is queued. Says whether anything moved.
    #[inline(always)]
    pub fn progress(&mut self) -> bool {
        self.protocol.has_received = false;
        let moved =
            self.transport.poll(&mut self.protocol).unwrap_or_else(|error| (self.on_lost_link)(error));
        self.flush() | moved
    }

    /// Lends credit to the starving peers that a stuck caller may be waiting for: `awaited`, or else all.
    #[inline(always)]
    pub fn relieve_starved(&mut self, awaited: Option<Peer>) {
        if !self.protocol.starved.is_empty() {
            self.lend_credit(awaited);
        }
    }

    #[cold]
    fn lend_credit(&mut self, awaited: Option<Peer>) {
        while let Some(&peer) =
            self.protocol.starved.iter().find(|&&peer| awaited.is_none_or(|one| one == peer))
        {
            let loan = self.protocol.partners[peer].flow.lend();
            self.protocol.give_credit(peer, loan);
            self.flush();
        }
    }

    /// Starts an operation that [`finish`](Self::finish) ends.
    pub fn start_elsewhere(&mut self) -> Id {
        self.protocol.operations.start(Stage::Elsewhere, Buffer::EMPTY, None)
    }

    /// Ends an operation of [`start_elsewhere`](Self::start_elsewhere).
    pub fn finish(&mut self, id: Id, outcome: Outcome) {
        self.protocol.operations[id].outcome = outcome;
        self.protocol.operations.finish(id);
    }

    /// The operation's outcome, if it is done.
    #[inline]
    pub fn outcome(&self, id: Id) -> Option<&Outcome> {
        let operation = &self.protocol.operations[id];
        (operation.stage == Stage::Done).then_some(&operation.outcome)
    }

    /// If the operation is done, forgets it and gives its outcome.
    #[inline(always)]
    pub fn take_outcome(&mut self, id: Id) -> Option<Outcome> {
        self.outcome(id)?;
        Some(self.protocol.operations.remove(id))
    }

    /// The only peer that the operation depends on, if there is one.
    #[inline]
    pub fn peer_of(&self, id: Id) -> Option<Peer> {
        self.protocol.operations[id].peer
    }

    /// Has `waker` woken when the operation is done. Gives back the one that it replaces.
    pub fn set_waker(&mut self, id: Id, waker: Waker) -> Option<Waker> {
        self.protocol.operations[id].waker.replace(waker)
    }

    /// The wakers of operations that have finished, if there are any.
    #[inline]
    pub fn take_wakers(&mut self) -> Option<Vec<Waker>> {
        let wakers = &mut self.protocol.operations.wakers;
        (!wakers.is_empty()).then(|| std::mem::take(wakers))
    }

    /// How many operations have ever finished.
    #[inline]
    pub fn finished(&self) -> u64 {
        self.protocol.operations.finished
    }

    /// Roughly how many bytes have ever been sent and received.
    pub fn volume(&self) -> u64 {
        self.protocol.volume + self.protocol.ledger.bytes_sent
    }

    /// Lets the operation go on, and forgets it when it is done.
    pub fn abandon(&mut self, id: Id) {
        if self.take_outcome(id).is_none() {
            self.protocol.operations[id].is_abandoned = true;
        }
    }

    /// Cancels a receive that no message has matched yet, and says whether it was one.
    pub fn cancel_receive(&mut self, id: Id) -> bool {
        let Stage::Posted(place) = self.protocol.operations[id].stage else { return false };
        self.protocol.posted.remove(place as usize);
        self.protocol.operations[id].outcome.status.cancelled = true;
        self.protocol.operations.finish(id);
        true
    }

    /// Makes a send or receive let go of its buffer at once, without the peer's help. A send goes on from a copy.
    /// A receive is cancelled or, if a message has matched it, drops the rest of that.
    pub fn detach(&mut self, id: Id) {
        let operation = &mut self.protocol.operations[id];
        match operation.stage {
            Stage::Posted(_) => _ = self.cancel_receive(id),
            Stage::Receiving => operation.buffer = Buffer::EMPTY,
            Stage::Sending if operation.copy.is_none() => {
                let copy = operation.copy.insert(vec![0; operation.buffer.size()].into());
                // SAFETY: the buffer is valid until this call returns.
                unsafe { operation.buffer.pack(0, copy) };
                operation.buffer = Buffer::bytes(copy.as_mut_ptr(), copy.len());
            }
            Stage::Sending | Stage::Elsewhere | Stage::Done | Stage::Unused => {}
        }
    }
}

impl Protocol {
    #[cold]
    fn give_credit(&mut self, peer: Peer, credit: usize) {
        self.starved.retain(|&other| other != peer);
        self.queue_notice(peer, Frame::Credit(credit));
    }
}
