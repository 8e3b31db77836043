//! Starting sends, and feeding frames to the transport in order.

use lull_monitor::trace::{self, Record};
use lull_transport::{Cursor, Header, Payload, Peer, RemoteKey, Solicitation, Transport};

use super::matching::Envelope;
use super::packet::{DEFERRED, Packet};
use super::requests::{RequestState, RequestTable, TransferState};
use super::{P2p, Protocol, RequestId, SendOptions};
use crate::datatype::Buffer;

/// A queue that has emptied gives back its memory if it has room for more frames than this.
const KEPT: usize = 256;

/// When a send counts as done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SendMode {
    /// Once its buffer may be used again.
    Standard,
    /// Once, moreover, a receive has matched it.
    Synchronous,
}

/// What the caller does once its send has started, which decides whether a long one goes before it is matched.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Sender {
    GoesOn,
    Blocks,
    /// It has what cannot leave at once copied, so an early send never takes more copies.
    Detaches,
}

/// Names a message that was sent, for cancelling it.
#[derive(Clone, Copy, Debug)]
pub struct SendId {
    pub(super) peer: u32,
    pub(super) number: u32,
}

/// A frame that waits for room in the transport.
pub(crate) struct Outgoing {
    header: Header,
    payload: PendingPayload,
    cursor: Cursor,
    has_stalled: bool,
    /// Is due once it has gone.
    solicitation: Option<Solicitation>,
}

impl Outgoing {
    fn new(header: Header, payload: PendingPayload, cursor: Cursor) -> Self {
        Self { header, payload, cursor, has_stalled: false, solicitation: solicitation_of(header, payload) }
    }
}

/// Why the receiver must act on this packet for anything to go on, if it must.
fn solicitation_of(header: Header, payload: PendingPayload) -> Option<Solicitation> {
    match (Packet::decode(header), payload) {
        (Packet::Rts(..), PendingPayload::Size(size, _)) if size & DEFERRED != 0 => {
            Some(Solicitation::Unexpected)
        }
        (Packet::Rts(..) | Packet::Cts { .. } | Packet::RndvData { .. }, _) => Some(Solicitation::Expected),
        (Packet::EagerSync(..) | Packet::CancelSend { .. } | Packet::Verdict { .. }, _) => {
            Some(Solicitation::Unexpected)
        }
        _ => None,
    }
}

#[derive(Clone, Copy)]
enum PendingPayload {
    Nothing,
    /// That of an RTS.
    Size(u64, Option<RemoteKey>),
    /// Nothing, after a CTS that need not go if the data can be read with this key.
    Unread(RemoteKey),
    /// Nothing, after a CTS for which the transport may offer a key.
    Unoffered,
    /// That key.
    Offer(RemoteKey),
    /// The bytes that such a CTS has asked for.
    DataInto {
        send: RequestId,
        bytes: usize,
        key: RemoteKey,
    },
    /// The first bytes of a send's buffer, and whether the send is done once they have gone.
    Data {
        send: RequestId,
        bytes: usize,
        is_last: bool,
    },
}

/// The memory into which a receive takes so many bytes, if that is one piece.
fn place_of(request: &RequestState, bytes: usize) -> Option<*mut [u8]> {
    let start = request.buffer.contiguous().filter(|_| (1..=request.buffer.size()).contains(&bytes))?;
    Some(std::ptr::slice_from_raw_parts_mut(start, bytes))
}

/// Asks for a key with which the data of a CTS can go straight into its buffer.
fn offer(
    transport: &mut impl Transport,
    requests: &mut RequestTable,
    peer: Peer,
    cts: Header,
) -> Option<RemoteKey> {
    let Packet::Cts { receive, bytes, .. } = Packet::decode(cts) else { return None };
    let request = &mut requests[receive];
    // SAFETY: the buffer is valid and ours alone, and is not given up while it is lent.
    unsafe { transport.offer(peer, place_of(request, bytes)?) }.inspect(|_| request.is_lent = true)
}

/// Tries to read the data that a CTS would ask for, and gives the packet that then takes its place.
fn read_instead(
    transport: &mut impl Transport,
    requests: &mut RequestTable,
    (peer, is_own): (Peer, bool),
    cts: Header,
    key: RemoteKey,
    is_blocked: bool,
) -> Option<Packet> {
    let Packet::Cts { send, receive, bytes } = Packet::decode(cts) else { return None };
    let request = Some(&requests[receive]).filter(|request| !request.is_allocating)?;
    let place = place_of(request, bytes)?;
    // SAFETY: the buffer is valid and ours alone, and holds that many bytes. A send's is valid until it is acknowledged.
    let is_read = unsafe {
        if is_own {
            requests[send].buffer.pack_raw(0, place.cast(), bytes);
        }
        is_own || transport.read(peer, key, std::slice::from_raw_parts_mut(place.cast(), bytes), is_blocked)
    };
    is_read.then(|| {
        requests.finish(receive);
        Packet::Ack { send }
    })
}

/// The first bytes of a buffer that is valid for as long as this lives.
struct Prefix<'a>(&'a Buffer, usize);

impl Payload for Prefix<'_> {
    #[inline]
    fn size(&self) -> usize {
        self.1
    }

    #[inline]
    fn contiguous(&self) -> Option<&[u8]> {
        match self.1 {
            0 => Some(&[]),
            // SAFETY: the buffer is valid and holds at least that many bytes.
            size => self.0.contiguous().map(|start| unsafe { std::slice::from_raw_parts(start, size) }),
        }
    }

    #[inline(always)]
    fn copy_to(&self, offset: usize, out: &mut [u8]) {
        assert!(offset + out.len() <= self.1);
        // SAFETY: the buffer is valid, and the range lies inside it.
        unsafe { self.0.pack(offset, out) }
    }
}

impl<T: Transport> P2p<T> {
    /// Starts a send. There is no request to wait for if it is done at once.
    ///
    /// # Safety
    /// `data` stays readable and unchanged until the send is done or detached.
    #[inline(always)]
    pub unsafe fn send(
        &mut self,
        to: Peer,
        envelope: Envelope,
        data: &Buffer,
        options: impl Into<SendOptions>,
    ) -> (Option<RequestId>, SendId) {
        // SAFETY: the caller's promise.
        unsafe { self.send_as(Sender::GoesOn, to, envelope, data, options.into()) }
    }

    /// The same for a caller that does nothing else until the send is done.
    ///
    /// # Safety
    /// As for [`send`](Self::send).
    #[inline(always)]
    pub unsafe fn send_blocked(
        &mut self,
        to: Peer,
        envelope: Envelope,
        data: &Buffer,
        options: impl Into<SendOptions>,
    ) -> Option<RequestId> {
        // SAFETY: the caller's promise.
        unsafe { self.send_as(Sender::Blocks, to, envelope, data, options.into()) }.0
    }

    /// Starts a standard send that is [detached](Self::detach) from its buffer.
    ///
    /// # Safety
    /// `data` is readable until this returns.
    #[inline]
    pub unsafe fn send_detached(&mut self, to: Peer, envelope: Envelope, data: &Buffer) -> Option<RequestId> {
        // SAFETY: the caller's promise, since the send lets go of the buffer at once.
        let (send, _) =
            unsafe { self.send_as(Sender::Detaches, to, envelope, data, SendMode::Standard.into()) };
        send.inspect(|&send| self.detach(send))
    }

    #[inline(always)]
    unsafe fn send_as(
        &mut self,
        sender: Sender,
        to: Peer,
        envelope: Envelope,
        data: &Buffer,
        SendOptions(mode, type_tag): SendOptions,
    ) -> (Option<RequestId>, SendId) {
        let code = self.code_of(to, type_tag);
        if self.protocol.own == Some(to)
            // SAFETY: the caller's promise.
            && let Some(send_id) = unsafe { self.protocol.send_to_self(to, envelope.words(), data, code) }
        {
            return (None, send_id);
        }
        self.protocol.traffic.bytes_sent += data.size() as u64;
        let endpoint = &mut self.protocol.endpoints[to];
        let send_id = SendId { peer: to as u32, number: endpoint.sent };
        endpoint.sent = endpoint.sent.wrapping_add(1);
        let is_eager = endpoint.flow.spend(data.size());
        let mut cursor = Cursor::default();
        if is_eager && mode == SendMode::Standard && endpoint.queue.is_empty() && !trace::is_on() {
            let sent = self.transport.send(
                to,
                Packet::typed(Packet::Eager(envelope).encode(), code),
                &Prefix(data, data.size()),
                &mut cursor,
            );
            if sent.unwrap_or_else(|error| (self.on_lost_link)(error)) {
                self.protocol.traffic.address(endpoint.weight);
                self.protocol.traffic.messages_sent += 1;
                return (None, send_id);
            }
        }
        let eager = is_eager.then_some(cursor);
        (Some(self.queue_send(to, envelope.words(), data, (mode, code), eager, sender)), send_id)
    }

    /// `eager` says how far an eager frame has got; without it the message goes by rendezvous. The envelope comes in
    /// registers: written to memory for this call, it would stall the caller's fast path too.
    #[inline(never)]
    fn queue_send(
        &mut self,
        to: Peer,
        (context, source_and_tag): (u64, u64),
        data: &Buffer,
        (mode, code): (SendMode, u32),
        eager: Option<Cursor>,
        sender: Sender,
    ) -> RequestId {
        let envelope = Envelope::from_words(context, source_and_tag);
        let send = self.protocol.requests.start(TransferState::Sending, data.clone(), Some(to));
        let bytes = data.size();
        let eager = eager.or_else(|| {
            let may_stretch = bytes <= self.protocol.stretched_eager_limit
                && (sender == Sender::Detaches || self.transport.prefers_eager(to, sender == Sender::Blocks));
            (may_stretch && self.protocol.endpoints[to].flow.spend_spare(bytes)).then(Cursor::default)
        });
        let is_deferred = eager.is_none() && mode == SendMode::Standard && self.protocol.defer(to, bytes);
        let start = data.contiguous().filter(|_| eager.is_none() && self.is_large(bytes));
        let key = start.and_then(|start| self.transport.expose(to, start));
        let request = &mut self.protocol.requests[send];
        (request.sent_as, request.is_deferred, request.is_accepted) = (envelope, is_deferred, false);
        self.protocol.traffic.messages_sent += 1;
        trace::message(Record::SENT, to, self.protocol.endpoints[to].sent.wrapping_sub(1), bytes);
        let (frame, payload) = match (eager, mode) {
            (None, _) => (
                Packet::Rts(envelope, send),
                PendingPayload::Size(bytes as u64 | if is_deferred { DEFERRED } else { 0 }, key),
            ),
            (_, SendMode::Standard) => {
                (Packet::Eager(envelope), PendingPayload::Data { send, bytes, is_last: true })
            }
            (_, SendMode::Synchronous) => {
                (Packet::EagerSync(envelope, send), PendingPayload::Data { send, bytes, is_last: false })
            }
        };
        let header = Packet::typed(frame.encode(), code);
        self.protocol.queue(to, Outgoing::new(header, payload, eager.unwrap_or_default()));
        self.flush();
        send
    }

    /// Makes the peer look at the messages so far, even while its program computes.
    pub fn solicit(&mut self, peer: Peer, why: Solicitation) {
        match self.protocol.endpoints[peer].queue.back_mut() {
            Some(last) => last.solicitation = last.solicitation.max(Some(why)),
            None => self.transport.solicit(peer, why),
        }
    }

    /// How many frames wait to go to the receiver of this message.
    pub fn frames_queued(&self, send_id: SendId) -> usize {
        self.protocol.endpoints[send_id.peer as Peer].queue.len()
    }

    /// Sends what the transport has room for, and says whether any frame has gone.
    #[inline]
    pub(crate) fn flush(&mut self) -> bool {
        self.flush_blocked(false)
    }

    /// The same for a caller that blocks, and so has time to read large messages from their senders.
    #[inline]
    pub(super) fn flush_blocked(&mut self, is_blocked: bool) -> bool {
        !self.protocol.backed_up.is_empty() && self.flush_queues(is_blocked)
    }

    #[inline(never)]
    fn flush_queues(&mut self, is_blocked: bool) -> bool {
        let Protocol { endpoints, backed_up, requests, own, .. } = &mut self.protocol;
        let mut moved = false;
        backed_up.retain(|&peer| {
            let queue = &mut endpoints[peer].queue;
            while let Some(Outgoing { header, payload, cursor, has_stalled, solicitation }) =
                queue.front_mut()
            {
                if let PendingPayload::Unread(key) = *payload {
                    *payload = PendingPayload::Nothing;
                    if let Some(ack) = read_instead(
                        &mut self.transport,
                        requests,
                        (peer, *own == Some(peer)),
                        *header,
                        key,
                        is_blocked,
                    ) {
                        (*header, moved) = (ack.encode(), true);
                    }
                }
                if let PendingPayload::Unoffered = *payload {
                    let key = offer(&mut self.transport, requests, peer, *header);
                    *payload = key.map_or(PendingPayload::Nothing, PendingPayload::Offer);
                }
                let before = *cursor;
                let sent = match *payload {
                    PendingPayload::Nothing | PendingPayload::Unread(_) | PendingPayload::Unoffered => {
                        self.transport.send(peer, *header, &[][..], cursor)
                    }
                    PendingPayload::Offer(RemoteKey(words)) => {
                        self.transport.send(peer, *header, words.map(u64::to_le_bytes).as_flattened(), cursor)
                    }
                    PendingPayload::DataInto { send, bytes, key } => {
                        let request = &mut requests[send];
                        request.is_lent = request.buffer.contiguous().is_some();
                        // SAFETY: the buffer is valid, and is not given up while it is lent.
                        unsafe {
                            self.transport.send_into(
                                peer,
                                *header,
                                &Prefix(&request.buffer, bytes),
                                key,
                                cursor,
                            )
                        }
                    }
                    PendingPayload::Size(size, key) => {
                        let RemoteKey([first, second]) = key.unwrap_or(RemoteKey([0; 2]));
                        let words = [size, first, second].map(u64::to_le_bytes);
                        self.transport.send(
                            peer,
                            *header,
                            words[..if key.is_some() { 3 } else { 1 }].as_flattened(),
                            cursor,
                        )
                    }
                    PendingPayload::Data { send, bytes, .. } => {
                        self.transport.send(peer, *header, &Prefix(&requests[send].buffer, bytes), cursor)
                    }
                };
                if !sent.unwrap_or_else(|error| (self.on_lost_link)(error)) {
                    if !std::mem::replace(has_stalled, true) || *cursor != before {
                        let is_accepted = matches!(Packet::decode(*header), Packet::RndvData { .. });
                        self.transport.solicit(
                            peer,
                            if is_accepted { Solicitation::Expected } else { Solicitation::Unexpected },
                        );
                    }
                    return true;
                }
                solicitation.inspect(|&why| self.transport.solicit(peer, why));
                if let PendingPayload::Data { send, is_last: true, .. }
                | PendingPayload::DataInto { send, .. } = *payload
                {
                    requests.finish(send);
                }
                queue.pop_front();
                moved = true;
            }
            queue.shrink_to(KEPT);
            false
        });
        moved
    }
}

impl Protocol {
    fn queue(&mut self, peer: Peer, frame: Outgoing) {
        self.traffic.address(self.endpoints[peer].weight);
        let queue = &mut self.endpoints[peer].queue;
        if queue.is_empty() {
            self.backed_up.push(peer);
        }
        queue.push_back(frame);
    }

    /// Queues a frame with no payload.
    pub(crate) fn queue_control(&mut self, peer: Peer, frame: Packet) {
        self.queue(peer, Outgoing::new(frame.encode(), PendingPayload::Nothing, Cursor::default()));
    }

    /// Queues one with a payload, which a request that nobody waits for keeps.
    pub(super) fn queue_with_payload(&mut self, peer: Peer, frame: Packet, payload: Box<[u8]>) {
        let bytes = payload.len();
        let send = self.requests.start(TransferState::Sending, Buffer::EMPTY, Some(peer));
        let request = &mut self.requests[send];
        request.buffer = Buffer::bytes(request.copy.insert(payload).as_mut_ptr(), bytes);
        (request.is_abandoned, request.is_deferred, request.is_accepted) = (true, false, true);
        let payload = PendingPayload::Data { send, bytes, is_last: true };
        self.queue(peer, Outgoing::new(frame.encode(), payload, Cursor::default()));
    }

    /// Queues the answer to an RTS.
    pub(super) fn queue_cts(&mut self, peer: Peer, cts: Packet, key: Option<RemoteKey>) {
        let payload = key.map_or(PendingPayload::Unoffered, PendingPayload::Unread);
        self.queue(peer, Outgoing::new(cts.encode(), payload, Cursor::default()));
    }

    /// Queues the data of an RTS that was accepted.
    pub(super) fn queue_data(
        &mut self,
        peer: Peer,
        send: RequestId,
        receive: RequestId,
        bytes: usize,
        key: Option<RemoteKey>,
    ) {
        let request = &mut self.requests[send];
        assert!(bytes <= request.buffer.size(), "a CTS asks for more than its RTS announced");
        request.is_accepted = true;
        if std::mem::take(&mut request.is_deferred) {
            self.release_deferred(peer);
        }
        let payload = match key {
            Some(key) => PendingPayload::DataInto { send, bytes, key },
            None => PendingPayload::Data { send, bytes, is_last: true },
        };
        self.queue(peer, Outgoing::new(Packet::RndvData { receive }.encode(), payload, Cursor::default()));
    }
}
