//! Starting receives, and taking frames from the transport.

use std::mem::MaybeUninit;

use lull_monitor::trace::{self, Record};
use lull_transport::{Header, Peer, RemoteKey, Sink, Transport};
use smallvec::SmallVec;

use super::flow::OVERHEAD;
use super::matching::Envelope;
use super::message::{Body, Message, status_of};
use super::packet::{DEFERRED, Packet};
use super::requests::TransferState;
use super::{FastRecv, P2p, Protocol, RequestId, Status};
use crate::datatype::Buffer;
use crate::{Error, ErrorKind};

/// Where the rest of a peer's unfinished frame goes.
pub(crate) enum Incoming {
    Nothing,
    /// Into a receive's buffer. Afterwards `send`, if any, is told that it was matched.
    Receive {
        receive: RequestId,
        offset: usize,
        size: usize,
        send: Option<RequestId>,
    },
    /// Into a message, which is matched only once it is whole.
    Message(Box<Message>),
    /// Into the payload of an RTS or an inquiry.
    Control {
        header: Header,
        size: usize,
        payload: SmallVec<[u8; 24]>,
    },
}

impl<T: Transport> P2p<T> {
    /// Starts a receive. `peer` is the sender that `pattern` names, if it names one.
    ///
    /// # Safety
    /// `into` stays writable, and nothing else touches it, until the receive is done or detached.
    #[inline(always)]
    pub unsafe fn receive(&mut self, peer: Option<Peer>, pattern: Envelope, into: Buffer) -> RequestId {
        if self.protocol.unexpected.is_empty() {
            return self.protocol.post(peer, pattern, into);
        }
        // SAFETY: the caller's promise.
        unsafe { self.receive_or_post(peer, pattern, into) }
    }

    #[inline(never)]
    unsafe fn receive_or_post(&mut self, peer: Option<Peer>, pattern: Envelope, into: Buffer) -> RequestId {
        let receive = self.protocol.requests.start(TransferState::Receiving, into, peer);
        self.protocol.enter_matching(receive, pattern);
        self.flush();
        receive
    }

    /// [`fast_recv`](Self::fast_recv) while messages wait. Gives nothing if the receive is to be posted.
    #[inline(never)]
    pub(super) unsafe fn fast_recv_unexpected(
        &mut self,
        peer: Option<Peer>,
        pattern: Envelope,
        into: &Buffer,
        is_blocked: bool,
    ) -> Option<FastRecv> {
        if self.protocol.unexpected.has_frozen() {
            // SAFETY: the caller's promise.
            return Some(FastRecv::started(unsafe { self.receive_or_post(peer, pattern, into.clone()) }));
        }
        let place = self.protocol.unexpected.find(pattern)?;
        let mut message = self.protocol.unexpected.remove(place);
        Some(match &mut message.body {
            Body::Eager { data, send: None } if into.accepts(data.len()) => {
                // SAFETY: the buffer is valid and large enough.
                unsafe { into.unpack(0, data) };
                self.protocol.spare_blocks.give_back(std::mem::take(data));
                message.trace_match();
                self.protocol.return_credit(message.peer(), message.size + OVERHEAD);
                self.flush();
                FastRecv::done(message.status())
            }
            _ => {
                let receive = self.protocol.start_receiving(message, into.clone());
                self.flush_blocked(is_blocked);
                FastRecv::started(receive)
            }
        })
    }

    /// Starts receiving a message of [`claim`](Self::claim).
    ///
    /// # Safety
    /// As for [`receive`](Self::receive).
    pub unsafe fn receive_message(&mut self, message: Message, into: Buffer) -> RequestId {
        let receive = self.protocol.start_receiving(message, into);
        self.flush();
        receive
    }

    /// The status of the message that a receive with this pattern would take now.
    pub fn probe(&mut self, pattern: Envelope) -> Option<Status> {
        let place = self.protocol.find_unexpected(pattern)?;
        Some(self.protocol.unexpected.get(place).status())
    }

    /// Takes that message out of the reach of other receives.
    pub fn claim(&mut self, pattern: Envelope) -> Option<Message> {
        let place = self.protocol.find_unexpected(pattern)?;
        let mut message = self.protocol.unexpected.remove(place);
        self.protocol.fetch_claimed(&mut message);
        self.flush();
        Some(message)
    }
}

impl Protocol {
    fn start_receiving(&mut self, message: Message, into: Buffer) -> RequestId {
        let receive = self.requests.start(TransferState::Receiving, into, Some(message.peer()));
        self.deliver(message, receive);
        receive
    }

    fn find_unexpected(&mut self, pattern: Envelope) -> Option<usize> {
        self.unexpected.find(pattern).filter(|&place| !self.awaits_verdict(pattern, Some(place)))
    }

    /// Matches, posts or parks a receive that has just started.
    #[inline]
    pub(super) fn enter_matching(&mut self, receive: RequestId, pattern: Envelope) {
        match self.unexpected.find(pattern) {
            place if self.awaits_verdict(pattern, place) => {
                self.requests[receive].state = TransferState::Parked;
                self.parked.push((receive, pattern));
            }
            Some(place) => {
                let message = self.unexpected.remove(place);
                self.deliver(message, receive);
            }
            None => {
                self.requests[receive].state =
                    TransferState::Posted(self.posted.push(pattern, receive) as u32)
            }
        }
    }

    #[inline(always)]
    pub(super) fn post(&mut self, peer: Option<Peer>, pattern: Envelope, into: Buffer) -> RequestId {
        let receive = self.requests.start(TransferState::Receiving, into, peer);
        self.requests[receive].state = TransferState::Posted(self.posted.push(pattern, receive) as u32);
        receive
    }

    #[inline(always)]
    fn begin_eager(
        &mut self,
        peer: Peer,
        header: Header,
        envelope: Envelope,
        send: Option<RequestId>,
        size: usize,
        first: &[u8],
    ) {
        let (number, signature) = (self.next_number(peer), self.signature_of(peer, header));
        if let Some(receive) = self.posted.take(envelope) {
            trace::message(Record::RECEIVED, peer, number, size);
            self.pair(receive, peer, envelope, signature, number, size);
            self.return_credit(peer, size + OVERHEAD);
            self.fill(peer, receive, 0, size, send, first);
        } else {
            let body = Body::Eager { data: SmallVec::new(), send };
            self.begin_unexpected(Message::new(peer, envelope, signature, number, size, body), first);
        }
    }

    #[inline(never)]
    fn begin_unexpected(&mut self, mut message: Message, first: &[u8]) {
        message.make_room(&mut self.spare_blocks);
        if message.append(first) {
            self.unexpected.push(message);
        } else {
            self.await_rest(message.peer(), Incoming::Message(Box::new(message)));
        }
    }

    #[inline]
    pub(super) fn next_number(&mut self, peer: Peer) -> u32 {
        let received = &mut self.endpoints[peer].received;
        std::mem::replace(received, received.wrapping_add(1))
    }

    fn continue_control(&mut self, peer: Peer, header: Header, size: usize, payload: SmallVec<[u8; 24]>) {
        if payload.len() < size {
            return self.await_rest(peer, Incoming::Control { header, size, payload });
        }
        let (envelope, send) = match Packet::decode(header) {
            Packet::Rts(envelope, send) => (envelope, send),
            Packet::Inquiry { context, kind } => return self.hear_inquiry(peer, context, kind, &payload),
            _ => unreachable!("no other packet has such a payload"),
        };
        let (&size, key) = payload.split_first_chunk().expect("an RTS has a size");
        let (size, key) = (u64::from_le_bytes(size), key_in(key));
        let (size, is_deferred) = ((size & !DEFERRED) as usize, size & DEFERRED != 0);
        let (number, signature) = (self.next_number(peer), self.signature_of(peer, header));
        self.arrive(Message::new(
            peer,
            envelope,
            signature,
            number,
            size,
            Body::Rendezvous { send, is_deferred, key },
        ));
        if is_deferred {
            self.widen_window(peer);
        }
    }

    fn arrive(&mut self, message: Message) {
        match self.posted.take(message.envelope) {
            Some(receive) => self.deliver(message, receive),
            None => self.unexpected.push(message),
        }
    }

    pub(super) fn deliver(&mut self, message: Message, receive: RequestId) {
        let peer = message.peer();
        message.trace_match();
        if let Body::Returned { owner } = message.body {
            self.consider_inheriting(owner, receive);
        }
        let bytes =
            self.pair(receive, peer, message.envelope, message.signature, message.number, message.size);
        match message.body {
            Body::Eager { data, send } => {
                self.return_credit(peer, message.size + OVERHEAD);
                self.fill(peer, receive, 0, message.size, send, &data);
                self.spare_blocks.give_back(data);
            }
            Body::Rendezvous { send, is_deferred, key } => {
                if is_deferred {
                    self.end_credit_request(peer);
                }
                self.queue_cts(peer, Packet::Cts { send, receive, bytes }, key);
            }
            Body::Fetched { owner, cost } => {
                self.set_next_match(owner, receive);
                self.return_credit(peer, cost);
            }
            Body::Returned { owner } => self.set_next_match(owner, receive),
        }
    }

    /// Records that a message has matched a receive, and gives the number of bytes that fit.
    #[inline(always)]
    pub(super) fn pair(
        &mut self,
        receive: RequestId,
        peer: Peer,
        envelope: Envelope,
        signature: u64,
        number: u32,
        size: usize,
    ) -> usize {
        if self.requests[receive].is_allocating {
            self.allocate_for(receive, envelope, number, size);
        }
        self.volume += size as u64;
        let request = &mut self.requests[receive];
        let room = request.buffer.size();
        request.state = TransferState::Receiving;
        request.peer = Some(peer);
        request.completion.status = status_of(envelope, signature, size.min(room));
        if !request.buffer.accepts(size) {
            request.completion.error = Some(misfit(peer, envelope, size, room));
        }
        size.min(room)
    }

    /// Stores the part of `bytes` that fits, as the data from `offset` on of a frame with `size` in all.
    #[inline(always)]
    fn fill(
        &mut self,
        peer: Peer,
        receive: RequestId,
        offset: usize,
        size: usize,
        send: Option<RequestId>,
        bytes: &[u8],
    ) {
        let buffer = &self.requests[receive].buffer;
        let fitting = bytes.len().min(buffer.size().saturating_sub(offset));
        if fitting > 0 {
            // SAFETY: the buffer is valid, and the range lies inside it.
            unsafe { buffer.unpack(offset, &bytes[..fitting]) };
        }
        self.advance(peer, receive, offset + bytes.len(), size, send);
    }

    #[inline(always)]
    pub(super) fn advance(
        &mut self,
        peer: Peer,
        receive: RequestId,
        offset: usize,
        size: usize,
        send: Option<RequestId>,
    ) {
        if offset < size {
            self.await_rest(peer, Incoming::Receive { receive, offset, size, send });
            return;
        }
        if let Some(send) = send {
            self.queue_control(peer, Packet::Ack { send });
        }
        let is_allocating = self.requests[receive].is_allocating;
        self.requests.finish(receive);
        self.has_received = true;
        if is_allocating {
            self.pass_on(receive);
        }
    }

    #[inline(never)]
    pub(super) fn begin_any(&mut self, peer: Peer, header: Header, size: usize, first: &[u8]) {
        self.traffic.arrivals += 1;
        match Packet::decode(header) {
            Packet::Eager(envelope) => self.begin_eager(peer, header, envelope, None, size, first),
            Packet::EagerSync(envelope, send) => {
                self.begin_eager(peer, header, envelope, Some(send), size, first)
            }
            Packet::Rts(..) | Packet::Inquiry { .. } => {
                self.continue_control(peer, header, size, SmallVec::from_slice(first))
            }
            Packet::Cts { send, receive, bytes } => {
                self.queue_data(peer, send, receive, bytes, key_in(first))
            }
            Packet::RndvData { receive } => self.fill(peer, receive, 0, size, None, first),
            Packet::Ack { send } => self.requests.finish(send),
            Packet::Credit(credit) => self.endpoints[peer].flow.gain(credit),
            Packet::Close => {}
            Packet::CreditRequest => self.hear_credit_request(peer),
            Packet::Query(id) => self.hear_query(peer, id),
            Packet::Answer(id, need) => self.hear_answer(id, need),
            Packet::Ping { asker } => self.queue_control(peer, Packet::Ack { send: asker }),
            Packet::Type { signature } => self.hear_type(peer, signature),
            Packet::Name { index, piece } => self.hear_name(peer, index, piece),
            Packet::CancelSend { number, asker } => self.hear_cancel_send(peer, number, asker),
            Packet::CancelAck { asker, granted } => self.hear_cancel_ack(peer, asker, granted),
            Packet::Verdict { number, is_cancelled } => self.hear_verdict(peer, number, is_cancelled),
        }
    }

    fn await_rest(&mut self, peer: Peer, incoming: Incoming) {
        self.traffic.unfinished += 1;
        self.endpoints[peer].incoming = incoming;
    }

    fn take_incoming(&mut self, peer: Peer) -> Incoming {
        self.traffic.unfinished -= 1;
        std::mem::replace(&mut self.endpoints[peer].incoming, Incoming::Nothing)
    }
}

fn key_in(bytes: &[u8]) -> Option<RemoteKey> {
    bytes.as_chunks().0.first_chunk().map(|words| RemoteKey(words.map(u64::from_le_bytes)))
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
        match Packet::eager_envelope(header) {
            Some(envelope) => {
                self.traffic.arrivals += 1;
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
                if message.append(bytes) {
                    self.arrive(*message);
                } else {
                    self.await_rest(peer, Incoming::Message(message));
                }
            }
            Incoming::Control { header, size, mut payload } => {
                payload.extend_from_slice(bytes);
                self.continue_control(peer, header, size, payload);
            }
            Incoming::Nothing => unreachable!("a transport delivers no more than a frame's size"),
        }
    }

    fn recv_buffer(&mut self, peer: Peer) -> Option<&mut [MaybeUninit<u8>]> {
        let Incoming::Receive { receive, offset, size, .. } = self.endpoints[peer].incoming else {
            return None;
        };
        let buffer = &self.requests[receive].buffer;
        let length = size.min(buffer.size()).checked_sub(offset).filter(|&length| length > 0)?;
        // SAFETY: the buffer is valid and ours alone, and the range lies inside it.
        buffer
            .contiguous()
            .map(|start| unsafe { std::slice::from_raw_parts_mut(start.add(offset).cast(), length) })
    }

    unsafe fn commit(&mut self, peer: Peer, count: usize) {
        let Incoming::Receive { receive, offset, size, send } = self.take_incoming(peer) else {
            unreachable!("only a receive gives a receive buffer")
        };
        self.advance(peer, receive, offset + count, size, send);
    }

    fn accessed(&mut self, token: u32) {
        self.finish_access(token);
    }

    /// Messages left in the transport go straight into their buffers once the caller has posted more receives.
    #[inline]
    fn should_pause(&self) -> bool {
        self.has_received && self.posted.is_empty()
    }
}
