//! The frames of the point-to-point protocol.

#![forbid(unsafe_code)]

use lull_transport::Header;

use super::RequestId;
use super::calls::InquiryKind;
use super::context::ContextId;
use super::matching::Envelope;
use super::wait_graph::{Need, QueryId};

/// Is added to the size of an RTS that is made only for want of credit.
pub const DEFERRED: u64 = 1 << 63;

/// What a frame's header says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packet {
    /// A message with its data as the payload.
    Eager(Envelope),
    /// The same, and the sender waits for [`Packet::Ack`].
    EagerSync(Envelope, RequestId),
    /// A message whose data stays with the sender until [`Packet::Cts`]. The payload is its size, perhaps [`DEFERRED`],
    /// and perhaps a key with which the receiver may read the data and answer [`Packet::Ack`] instead.
    Rts(Envelope, RequestId),
    /// A receive has taken an RTS, and wants this many of its bytes. The payload, if any, is a key to send them with.
    Cts { send: RequestId, receive: RequestId, bytes: usize },
    /// The accepted bytes, as the payload.
    RndvData { receive: RequestId },
    /// The send needs to do no more.
    Ack { send: RequestId },
    /// The sender may send this many more bytes eagerly.
    Credit(usize),
    /// The sender is waiting for a deferred send.
    CreditRequest,
    /// The sender stalls waiting for the receiver, and would know whether that leads to a rank that starves.
    Query(QueryId),
    /// The answer to that, if the query does not come round.
    Answer(QueryId, Option<Need>),
    /// Asks for [`Packet::Ack`] in return.
    Ping { asker: RequestId },
    /// The sender would like its message of this number back, if no receive has taken it.
    CancelSend { number: u32, asker: RequestId },
    /// The answer to that. If it is granted, the message is frozen.
    CancelAck { asker: RequestId, granted: bool },
    /// Whether the message of this number, if it is frozen, is dropped.
    Verdict { number: u32, is_cancelled: bool },
    /// The sender, which belongs to another job, is finalising.
    Close,
    /// The type that the sender's next code stands for.
    Type { signature: u64 },
    /// A piece of that type's name.
    Name { index: u32, piece: u128 },
    /// The payload is about the collective calls of a communicator.
    Inquiry { context: ContextId, kind: InquiryKind },
}

impl Packet {
    #[inline(always)]
    pub fn encode(self) -> Header {
        let header = |kind: u64, id: RequestId, first: u64, second: u64| {
            Header([first, second, kind | u64::from(id) << 32])
        };
        let message = |kind, id, envelope: Envelope| {
            let (context, source_and_tag) = envelope.words();
            header(kind, id, context, source_and_tag)
        };
        match self {
            Self::Eager(envelope) => message(0, 0, envelope),
            Self::EagerSync(envelope, send) => message(1, send, envelope),
            Self::Rts(envelope, send) => message(2, send, envelope),
            Self::Cts { send, receive, bytes } => header(3, send, bytes as u64, receive.into()),
            Self::RndvData { receive } => header(4, receive, 0, 0),
            Self::Ack { send } => header(5, send, 0, 0),
            Self::Credit(bytes) => header(6, 0, bytes as u64, 0),
            Self::CreditRequest => header(7, 0, 0, 0),
            Self::CancelSend { number, asker } => header(8, asker, number.into(), 0),
            Self::CancelAck { asker, granted } => header(9, asker, granted.into(), 0),
            Self::Verdict { number, is_cancelled } => header(20, number, is_cancelled.into(), 0),
            Self::Ping { asker } => header(21, asker, 0, 0),
            Self::Query(QueryId { origin, serial }) => header(22, 0, origin, serial),
            Self::Answer(QueryId { origin, serial }, need) => {
                header(23, need.map_or(RequestId::MAX, |need| need as RequestId), origin, serial)
            }
            Self::Inquiry { context, kind } => header(25, kind as RequestId, context, 0),
            Self::Close => header(255, 0, 0, 0),
            Self::Type { signature } => header(24, 0, signature, 0),
            Self::Name { index, piece } => header(10, index, piece as u64, (piece >> 64) as u64),
        }
    }

    /// Adds a type's code, in the 24 bits beside the kind.
    #[inline(always)]
    pub fn typed(Header([first, second, third]): Header, code: u32) -> Header {
        Header([first, second, third | u64::from(code << 8)])
    }

    #[inline(always)]
    pub fn type_code(header: Header) -> u32 {
        header.0[2] as u32 >> 8
    }

    /// The envelope of a [`Packet::Eager`], which is nearly every frame.
    #[inline(always)]
    pub fn eager_envelope(header: Header) -> Option<Envelope> {
        (header.0[2] as u8 == 0).then(|| Self::envelope(header))
    }

    #[inline(always)]
    fn envelope(Header([first, second, _]): Header) -> Envelope {
        Envelope::from_words(first, second)
    }

    pub fn decode(header @ Header([first, second, third]): Header) -> Self {
        let (id, envelope) = ((third >> 32) as RequestId, Self::envelope(header));
        match third as u8 {
            0 => Self::Eager(envelope),
            1 => Self::EagerSync(envelope, id),
            2 => Self::Rts(envelope, id),
            3 => Self::Cts { send: id, receive: second as RequestId, bytes: first as usize },
            4 => Self::RndvData { receive: id },
            5 => Self::Ack { send: id },
            6 => Self::Credit(first as usize),
            7 => Self::CreditRequest,
            8 => Self::CancelSend { number: first as u32, asker: id },
            9 => Self::CancelAck { asker: id, granted: first != 0 },
            10 => Self::Name { index: id, piece: u128::from(first) | u128::from(second) << 64 },
            20 => Self::Verdict { number: id, is_cancelled: first != 0 },
            21 => Self::Ping { asker: id },
            22 => Self::Query(QueryId { origin: first, serial: second }),
            23 => {
                let need = [Need::Possible, Need::Probable].get(id as usize).copied();
                Self::Answer(QueryId { origin: first, serial: second }, need)
            }
            24 => Self::Type { signature: first },
            25 => Self::Inquiry { context: first, kind: InquiryKind::ALL[id as usize] },
            255 => Self::Close,
            kind => panic!("a rank of the same wire version sent a frame of unknown kind {kind}"),
        }
    }
}
