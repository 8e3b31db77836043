//! Starting receives, and taking frames from the transport.

use lull_transport::{Header, Peer, Sink, Transport};
use smallvec::SmallVec;

use super::frame::Frame;
use super::operations::Stage;
use super::{Catch, Engine, Id, Protocol, Status};
use crate::raw::Buffer;
use crate::raw::insight::trace::{self, Record};
use crate::raw::matching::Envelope;
use crate::{Error, ErrorKind};

/// A message that has arrived and that no receive has taken yet.
pub struct Message {
    pub(super) envelope: Envelope,
    signature: u32,
    peer: u32,
    number: u32,
    size: usize,
    /// The send that waits for an answer, if one does.
    send: Option<Id>,
    /// An eager message's data; that of an offer is still with its sender.
    data: Option<SmallVec<[u8; 32]>>,
    /// The receive that has the data instead, if the message was given back.
    holder: Option<Id>,
}

impl Message {
    /// What a probe says of it.
    pub fn status(&self) -> Status {
        status_of(self.envelope, self.signature, self.size)
    }

    #[inline(always)]
    fn new(
        peer: Peer,
        envelope: Envelope,
        signature: u32,
        number: u32,
        size: usize,
        send: Option<Id>,
    ) -> Self {
        Self { envelope, signature, peer: peer as u32, number, size, send, data: None, holder: None }
    }

    pub(super) fn held_by(holder: Id, peer: Peer, envelope: Envelope, number: u32, status: Status) -> Self {
        Self {
            holder: Some(holder),
            ..Self::new(peer, envelope, status.signature, number, status.bytes, None)
        }
    }

    /// Whether the same peer sent this one first.
    pub(super) fn precedes(&self, other: &Self) -> bool {
        self.peer == other.peer && self.number.wrapping_sub(other.number).cast_signed() < 0
    }

    /// Its sender and its envelope.
    pub(super) fn origin(&self) -> (Peer, Envelope) {
        (self.peer as Peer, self.envelope)
    }

    fn trace_match(&self) {
        trace::message(Record::RECEIVED, self.peer as Peer, self.number, self.size);
    }
}

#[inline]
pub(super) fn status_of(envelope: Envelope, signature: u32, bytes: usize) -> Status {
    Status { source: envelope.source as i32, tag: envelope.tag as i32, bytes, cancelled: false, signature }
}

/// Where the rest of a peer's unfinished frame goes.
pub(super) enum Incoming {
    Nothing,
    /// Into a receive's buffer. Afterwards `send`, if any, is told that it was matched.
    Receive {
        receive: Id,
        offset: usize,
        size: usize,
        send: Option<Id>,
    },
    /// Into a message, which is matched only once it is whole.
    Message(Box<Message>),
    /// Into the size of an offer.
    Offer {
        header: Header,
        envelope: Envelope,
        send: Id,
        size: SmallVec<[u8; 8]>,
    },
}

impl<T: Transport> Engine<T> {
    /// Starts a receive. `peer` is the sender that `pattern` names, if it names one.
    ///
    /// # Safety
    /// `into` stays writable, and nothing else touches it, until the receive is done or detached.
    #[inline(always)]
    pub unsafe fn receive(&mut self, peer: Option<Peer>, pattern: Envelope, into: Buffer) -> Id {
        if self.protocol.unexpected.is_empty() {
            return self.protocol.post(peer, pattern, into);
        }
        // SAFETY: the caller's promise.
        unsafe { self.receive_or_post(peer, pattern, into) }
    }

    #[inline(never)]
    unsafe fn receive_or_post(&mut self, peer: Option<Peer>, pattern: Envelope, into: Buffer) -> Id {
        match self.protocol.unexpected.take(pattern) {
            // SAFETY: the caller's promise.
            Some(message) => unsafe { self.receive_message(message, into) },
            None => self.protocol.post(peer, pattern, into),
        }
    }

    /// [`catch`](Self::catch) for a message that was waiting.
    #[inline(never)]
    pub(super) unsafe fn catch_message(&mut self, message: Message, into: &Buffer) -> Catch {
        match &message.data {
            Some(data) if message.send.is_none() && into.accepts(data.len()) => {
                // SAFETY: the buffer is valid and large enough.
                unsafe { into.unpack(0, data) };
                message.trace_match();
                self.protocol.return_credit(message.peer as Peer, message.size);
                self.flush();
                Catch::Caught(message.status())
            }
            // SAFETY: the caller's promise.
            _ => Catch::Started(unsafe { self.receive_message(message, into.clone()) }),
        }
    }

    /// Starts receiving a message of [`claim`](Self::claim).
    ///
    /// # Safety
    /// As for [`receive`](Self::receive).
    pub unsafe fn receive_message(&mut self, message: Message, into: Buffer) -> Id {
        let receive = self.protocol.operations.start(Stage::Receiving, into, Some(message.peer as Peer));
        self.protocol.deliver(message, receive);
        self.flush();
        receive
    }

    /// The status of the message that a receive with this pattern would take now.
    pub fn probe(&mut self, pattern: Envelope) -> Option<Status> {
        self.protocol.unexpected.peek(pattern).map(Message::status)
    }

    /// Takes that message out of the reach of other receives.
    pub fn claim(&mut self, pattern: Envelope) -> Option<Message> {
        self.protocol.unexpected.take(pattern)
    }
}

impl Protocol {
    #[inline(always)]
    pub(super) fn post(&mut self, peer: Option<Peer>, pattern: Envelope, into: Buffer) -> Id {
        let receive = self.operations.start(Stage::Receiving, into, peer);
        self.operations[receive].stage = Stage::Posted(self.posted.push(pattern, receive) as u32);
        receive
    }

    #[inline(always)]
    fn begin_eager(
        &mut self,
        peer: Peer,
        header: Header,
        envelope: Envelope,
        send: Option<Id>,
        size: usize,
        first: &[u8],
    ) {
        let (number, signature) = (self.next_number(peer), Frame::signature(header));
        if let Some(receive) = self.posted.take(envelope) {
            trace::message(Record::RECEIVED, peer, number, size);
            self.pair(receive, peer, envelope, signature, number, size);
            self.return_credit(peer, size);
            self.fill(peer, receive, 0, size, send, first);
        } else {
            self.begin_unexpected(Message::new(peer, envelope, signature, number, size, send), first);
        }
    }

    #[inline(never)]
    fn begin_unexpected(&mut self, mut message: Message, first: &[u8]) {
        message.data.insert(SmallVec::with_capacity(message.size)).extend_from_slice(first);
        if first.len() == message.size {
            self.unexpected.push(message.envelope, message);
        } else {
            let peer = message.peer as Peer;
            self.await_rest(peer, Incoming::Message(Box::new(message)));
        }
    }

    #[inline]
    pub(super) fn next_number(&mut self, peer: Peer) -> u32 {
        let received = &mut self.partners[peer].received;
        std::mem::replace(received, received.wrapping_add(1))
    }

    fn continue_offer(
        &mut self,
        peer: Peer,
        header: Header,
        envelope: Envelope,
        send: Id,
        size: SmallVec<[u8; 8]>,
    ) {
        match size.into_inner() {
            Ok(size) => {
                let (number, size) = (self.next_number(peer), u64::from_le_bytes(size) as usize);
                self.arrive(Message::new(peer, envelope, Frame::signature(header), number, size, Some(send)));
            }
            Err(size) => self.await_rest(peer, Incoming::Offer { header, envelope, send, size }),
        }
    }

    fn arrive(&mut self, message: Message) {
        match self.posted.take(message.envelope) {
            Some(receive) => self.deliver(message, receive),
            None => self.unexpected.push(message.envelope, message),
        }
    }

    pub(super) fn deliver(&mut self, message: Message, receive: Id) {
        let peer = message.peer as Peer;
        message.trace_match();
        let bytes =
            self.pair(receive, peer, message.envelope, message.signature, message.number, message.size);
        match (&message.data, message.send) {
            (Some(data), send) => {
                self.return_credit(peer, message.size);
                self.fill(peer, receive, 0, message.size, send, data);
            }
            (None, Some(send)) => self.queue_notice(peer, Frame::Accept { send, receive, bytes }),
            (None, None) => self.bequeath(message.holder.expect("an offer has a send"), receive),
        }
    }

    /// Records that a message has matched a receive, and gives the number of bytes that fit.
    #[inline(always)]
    fn pair(
        &mut self,
        receive: Id,
        peer: Peer,
        envelope: Envelope,
        signature: u32,
        number: u32,
        size: usize,
    ) -> usize {
        if self.operations[receive].is_holding {
            self.house(receive, envelope, number, size);
        }
        self.volume += size as u64;
        let operation = &mut self.operations[receive];
        let room = operation.buffer.size();
        operation.stage = Stage::Receiving;
        operation.peer = Some(peer);
        operation.outcome.status = status_of(envelope, signature, size.min(room));
        if !operation.buffer.accepts(size) {
            operation.outcome.error = Some(misfit(peer, envelope, size, room));
        }
        size.min(room)
    }

    #[inline(always)]
    pub(super) fn return_credit(&mut self, peer: Peer, size: usize) {
        if let Some(credit) = self.partners[peer].flow.consumed(size) {
            self.give_credit(peer, credit);
        }
    }

    /// Stores the part of `bytes` that fits, as the data from `offset` on of a frame with `size` in all.
    #[inline(always)]
    fn fill(&mut self, peer: Peer, receive: Id, offset: usize, size: usize, send: Option<Id>, bytes: &[u8]) {
        let buffer = &self.operations[receive].buffer;
        let fitting = bytes.len().min(buffer.size().saturating_sub(offset));
        if fitting > 0 {
            // SAFETY: the buffer is valid, and the range lies inside it.
            unsafe { buffer.unpack(offset, &bytes[..fitting]) };
        }
        self.advance(peer, receive, offset + bytes.len(), size, send);
    }

    #[inline(always)]
    fn advance(&mut self, peer: Peer, receive: Id, offset: usize, size: usize, send: Option<Id>) {
        if offset < size {
            self.await_rest(peer, Incoming::Receive { receive, offset, size, send });
            return;
        }
        if let Some(send) = send {
            self.queue_notice(peer, Frame::Matched { send });
        }
        let is_holding = self.operations[receive].is_holding;
        self.operations.finish(receive);
        self.has_received = true;
        if is_holding {
            self.pass_on(receive);
        }
    }

    #[inline(never)]
    pub(super) fn begin_any(&mut self, peer: Peer, header: Header, size: usize, first: &[u8]) {
        self.ledger.arrivals += 1;
        match Frame::decode(header) {
            Frame::Eager(envelope) => self.begin_eager(peer, header, envelope, None, size, first),
            Frame::EagerSync(envelope, send) => {
                self.begin_eager(peer, header, envelope, Some(send), size, first)
            }
            Frame::Offer(envelope, send) => {
                self.continue_offer(peer, header, envelope, send, SmallVec::from_slice(first))
            }
            Frame::Accept { send, receive, bytes } => self.queue_data(peer, send, receive, bytes),
            Frame::Data { receive } => self.fill(peer, receive, 0, size, None, first),
            Frame::Matched { send } => self.operations.finish(send),
            Frame::Credit(credit) => self.partners[peer].flow.gain(credit),
            Frame::Farewell => {}
            Frame::Starved if self.starved.contains(&peer) => {}
            Frame::Starved => self.starved.push(peer),
            Frame::Name { signature, index, piece } => self.names.hear(signature, index, piece),
            Frame::Retract { number, asker } => self.retract(peer, number, asker),
            Frame::Retracted { asker, granted } => {
                self.operations[asker].outcome.status.cancelled = granted;
                self.operations.finish(asker);
            }
        }
    }

    fn retract(&mut self, peer: Peer, number: u32, asker: Id) {
        let message = self.unexpected.take_if(|message| {
            (message.peer as Peer, message.number) == (peer, number) && message.holder.is_none()
        });
        if let Some(message) = &message {
            if message.data.is_some() {
                self.return_credit(peer, message.size);
            }
            if let Some(send) = message.send {
                self.queue_notice(peer, Frame::Matched { send });
            }
        }
        self.queue_notice(peer, Frame::Retracted { asker, granted: message.is_some() });
    }

    fn await_rest(&mut self, peer: Peer, incoming: Incoming) {
        self.ledger.unfinished += 1;
        self.partners[peer].incoming = incoming;
    }

    fn take_incoming(&mut self, peer: Peer) -> Incoming {
        self.ledger.unfinished -= 1;
        std::mem::replace(&mut self.partners[peer].incoming, Incoming::Nothing)
    }
}

#[cold]
fn misfit(peer: Peer, envelope: Envelope, size: usize, room: usize) -> Error {
    let message = format!("the message from world rank {peer} with tag {} has {size} bytes", envelope.tag);
    if size > room {
        return Error::new(ErrorKind::Truncate, format!("{message}, but the buffer has room for {room}"));
    }
    Error::new(
        ErrorKind::Type,
        format!("{message}, which end inside an element; send and receive the same types"),
    )
}

impl Sink for Protocol {
    #[inline(always)]
    fn begin(&mut self, peer: Peer, header: Header, size: usize, first: &[u8]) {
        match Frame::eager_envelope(header) {
            Some(envelope) => {
                self.ledger.arrivals += 1;
                self.begin_eager(peer, header, envelope, None, size, first);
            }
            None => self.begin_any(peer, header, size, first),
        }
    }

    fn more(&mut self, peer: Peer, bytes: &[u8]) {
        match self.take_incoming(peer) {
            Incoming::Receive { receive, offset, size, send } => {
                self.fill(peer, receive, offset, size, send, bytes)
            }
            Incoming::Message(mut message) => {
                let data = message.data.get_or_insert_default();
                data.extend_from_slice(bytes);
                if data.len() == message.size {
                    self.arrive(*message);
                } else {
                    self.await_rest(peer, Incoming::Message(message));
                }
            }
            Incoming::Offer { header, envelope, send, mut size } => {
                size.extend_from_slice(bytes);
                self.continue_offer(peer, header, envelope, send, size);
            }
            Incoming::Nothing => unreachable!("a transport delivers no more than a frame's size"),
        }
    }

    fn landing(&mut self, peer: Peer) -> Option<&mut [u8]> {
        let Incoming::Receive { receive, offset, size, .. } = self.partners[peer].incoming else {
            return None;
        };
        let buffer = &self.operations[receive].buffer;
        let length = size.min(buffer.size()).checked_sub(offset).filter(|&length| length > 0)?;
        // SAFETY: the buffer is valid and ours alone, and the range lies inside it.
        buffer.contiguous().map(|start| unsafe { std::slice::from_raw_parts_mut(start.add(offset), length) })
    }

    fn landed(&mut self, peer: Peer, count: usize) {
        let Incoming::Receive { receive, offset, size, send } = self.take_incoming(peer) else {
            unreachable!("only a receive offers a landing")
        };
        self.advance(peer, receive, offset + count, size, send);
    }

    /// Messages left in the transport go straight into their buffers once the caller has posted more receives.
    #[inline]
    fn is_sated(&self) -> bool {
        self.has_received && self.posted.is_empty()
    }
}
