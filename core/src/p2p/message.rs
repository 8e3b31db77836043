//! Messages that have arrived before their receives.

#![forbid(unsafe_code)]

use lull_monitor::trace::{self, Record};
use lull_transport::{Peer, RemoteKey};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::matching::{Envelope, Index, Unexpected};
use super::spare_blocks::SpareBlocks;
use super::{RequestId, Status};
use crate::datatype::pieces_for;

/// A message that has arrived and that no receive has taken yet.
pub struct Message {
    pub(super) envelope: Envelope,
    pub(super) signature: u64,
    peer: u32,
    pub(super) number: u32,
    pub(super) size: usize,
    pub(super) body: Body,
}

// The rest is for its place in the queue, and the allocator's header.
const _: () = assert!(size_of::<Message>() + 40 <= super::flow::OVERHEAD);

pub(super) type EagerData = SmallVec<[u8; 32]>;

/// Where a message's data is.
pub(super) enum Body {
    /// Here. `send` waits to hear of the match.
    Eager { data: EagerData, send: Option<RequestId> },
    /// With its sender, where `key` may reach it. If it `is_deferred`, that is only for want of credit.
    Rendezvous { send: RequestId, is_deferred: bool, key: Option<RemoteKey> },
    /// In or on its way into the internal receive `owner`, which fetched it early at this `cost` in credit.
    Fetched { owner: RequestId, cost: usize },
    /// Likewise, but `owner` is a receive of the program's that gave it back.
    Returned { owner: RequestId },
}

impl Message {
    #[inline(always)]
    pub(super) fn new(
        peer: Peer,
        envelope: Envelope,
        signature: u64,
        number: u32,
        size: usize,
        body: Body,
    ) -> Self {
        Self { envelope, signature, peer: peer as u32, number, size, body }
    }

    /// What a probe says of it.
    pub fn status(&self) -> Status {
        status_of(self.envelope, self.signature, self.size)
    }

    #[inline(always)]
    pub(super) fn peer(&self) -> Peer {
        self.peer as Peer
    }

    /// Its sender and its envelope.
    pub(super) fn origin(&self) -> (Peer, Envelope) {
        (self.peer(), self.envelope)
    }

    #[inline(always)]
    pub(super) fn is_deferred(&self) -> bool {
        matches!(self.body, Body::Rendezvous { is_deferred: true, .. })
    }

    /// Gives an eager message room for its data.
    #[inline]
    pub(super) fn make_room(&mut self, spare_blocks: &mut SpareBlocks) {
        let Body::Eager { data, .. } = &mut self.body else { unreachable!("only an eager frame has data") };
        if self.size > data.capacity() {
            *data = spare_blocks.take(self.size);
        }
    }

    /// Adds to an eager message's data, and says whether that is now whole.
    #[inline]
    pub(super) fn append(&mut self, bytes: &[u8]) -> bool {
        let Body::Eager { data, .. } = &mut self.body else { unreachable!("only an eager frame has data") };
        pieces_for(bytes, data.as_ptr_range().end).for_each(|piece| data.extend_from_slice(piece));
        data.len() == self.size
    }

    /// Whether the same peer sent this one first.
    fn precedes(&self, other: &Self) -> bool {
        self.peer == other.peer && self.number.wrapping_sub(other.number).cast_signed() < 0
    }

    pub(super) fn trace_match(&self) {
        trace::message(Record::RECEIVED, self.peer(), self.number, self.size);
    }
}

#[inline]
pub(super) fn status_of(envelope: Envelope, signature: u64, bytes: usize) -> Status {
    Status { source: envelope.source as i32, tag: envelope.tag as i32, bytes, cancelled: false, signature }
}

/// The unexpected messages. Each keeps its place until it is removed.
#[derive(Default)]
pub(super) struct UnexpectedQueue {
    table: Unexpected<Message>,
    /// Each sender's deferred messages that may be fetched, oldest first.
    deferred: Index,
    /// Places by sender and number. It is filled by the first search, and kept until it is empty.
    numbered: FxHashMap<(u32, u32), usize>,
    /// The places of those whose senders are deciding whether to cancel them.
    frozen: Vec<usize>,
}

fn key_of(peer: Peer) -> Envelope {
    Envelope { context: 0, source: peer as u32, tag: 0 }
}

impl UnexpectedQueue {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.table.is_empty()
    }

    pub fn count(&self) -> usize {
        self.table.count()
    }

    pub fn oldest(&self) -> Option<&Message> {
        self.table.iter().next().map(|(_, message)| message)
    }

    #[inline]
    pub fn get(&self, place: usize) -> &Message {
        self.table.get(place)
    }

    #[inline]
    pub fn push(&mut self, message: Message) {
        let place = self.table.push(message.envelope, message);
        self.index(place);
    }

    /// Puts a message before those that its sender sent later.
    pub fn put_back(&mut self, message: Message) {
        let earlier = self.table.iter().filter(|(_, other)| other.precedes(&message)).last();
        let place = self.table.insert_after(earlier.map(|(place, _)| place), message.envelope, message);
        self.index(place);
    }

    #[inline(always)]
    fn index(&mut self, place: usize) {
        let message = self.table.get(place);
        if message.is_deferred() {
            self.deferred.push(key_of(message.peer()), place);
        }
        if !self.numbered.is_empty() {
            self.numbered.insert((message.peer, message.number), place);
        }
    }

    /// The place of the oldest message that the pattern accepts.
    #[inline(always)]
    pub fn find(&mut self, pattern: Envelope) -> Option<usize> {
        self.table.find(pattern)
    }

    /// The place of a peer's message of this number.
    pub fn find_numbered(&mut self, peer: Peer, number: u32) -> Option<usize> {
        if self.numbered.is_empty() {
            self.numbered = self.table.iter().map(|(place, it)| ((it.peer, it.number), place)).collect();
        }
        self.numbered.get(&(peer as u32, number)).copied()
    }

    /// Takes out a message that is not frozen.
    #[inline]
    pub fn remove(&mut self, place: usize) -> Message {
        let message = self.table.remove(place);
        if message.is_deferred() {
            self.deferred.remove(key_of(message.peer()), place);
        }
        if !self.numbered.is_empty() {
            self.forget_number(&message);
        }
        message
    }

    #[cold]
    fn forget_number(&mut self, message: &Message) {
        self.numbered.remove(&(message.peer, message.number));
        if self.numbered.is_empty() {
            self.numbered.shrink_to_fit();
        }
    }

    /// The place of the peer's oldest deferred message.
    pub fn first_deferred(&self, peer: Peer) -> Option<usize> {
        self.deferred.first(key_of(peer))
    }

    /// Gives the message of [`first_deferred`](Self::first_deferred) the body that it has once it is fetched.
    pub fn set_fetched(&mut self, place: usize, body: Body) {
        let message = self.table.get_mut(place);
        message.body = body;
        self.deferred.remove(key_of(message.peer()), place);
    }

    #[inline(always)]
    pub fn has_frozen(&self) -> bool {
        !self.frozen.is_empty()
    }

    pub fn is_frozen(&self, place: usize) -> bool {
        self.frozen.contains(&place)
    }

    /// Keeps a message from being fetched. Callers keep it from being matched.
    pub fn freeze(&mut self, place: usize) {
        self.frozen.push(place);
        let message = self.table.get(place);
        if message.is_deferred() {
            self.deferred.remove(key_of(message.peer()), place);
        }
    }

    /// Undoes the freezing of a peer's message of this number, and gives its place, if it was frozen.
    pub fn thaw(&mut self, peer: Peer, number: u32) -> Option<usize> {
        let is_it = |message: &Message| (message.peer(), message.number) == (peer, number);
        let at = self.frozen.iter().position(|&place| is_it(self.table.get(place)))?;
        let place = self.frozen.swap_remove(at);
        self.index(place);
        Some(place)
    }
}
