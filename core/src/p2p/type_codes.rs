//! Telling the receiver what type a message holds.
//!
//! A message has room for a short code in spare bits of its header. The types that every rank knows are their own
//! codes. Any other is introduced to a peer, with its signature and its name, and from then on has the next free code.

#![forbid(unsafe_code)]

use lull_transport::{Header, Peer, Transport};
use rustc_hash::FxHashMap;

use super::packet::Packet;
use super::type_tag::{TypeTag, hear_name};
use super::{P2p, Protocol, SendMode};

/// The bytes of a name that one frame carries.
const PIECE: usize = size_of::<u128>();

/// How a message is sent.
#[derive(Clone, Copy, Debug)]
pub struct SendOptions(pub SendMode, pub TypeTag);

impl From<SendMode> for SendOptions {
    #[inline(always)]
    fn from(mode: SendMode) -> Self {
        Self(mode, TypeTag::NONE)
    }
}

/// The types that this rank has introduced to one peer, and has had introduced by it.
#[derive(Default)]
pub(super) struct Codes {
    told: FxHashMap<u64, u32>,
    /// The latest entry of that which was used.
    latest: (u64, u32),
    /// Signatures in the order of their codes.
    heard: Vec<u64>,
}

impl Codes {
    /// The signature behind a code of the peer's, once that has been introduced.
    #[inline(always)]
    pub fn signature(&self, code: u32) -> Option<u64> {
        let place = u64::from(code).checked_sub(TypeTag::FIRST_INTRODUCED);
        place.map_or(Some(code.into()), |at| self.heard.get(at as usize).copied())
    }
}

impl Protocol {
    /// That of the message with this header.
    #[inline(always)]
    pub(super) fn signature_of(&self, peer: Peer, header: Header) -> u64 {
        self.endpoints[peer].codes.signature(Packet::type_code(header)).expect("a type comes before its code")
    }

    pub(super) fn hear_type(&mut self, peer: Peer, signature: u64) {
        self.endpoints[peer].codes.heard.push(signature);
    }

    pub(super) fn hear_name(&mut self, peer: Peer, index: u32, piece: u128) {
        let signature = self.endpoints[peer].codes.heard.last().expect("a type comes before its name");
        hear_name(*signature, index as usize * PIECE, &piece.to_le_bytes());
    }
}

impl<T: Transport> P2p<T> {
    /// The code by which the peer knows the type.
    #[inline(always)]
    pub(super) fn code_of(&mut self, to: Peer, type_tag: TypeTag) -> u32 {
        if type_tag.signature < TypeTag::FIRST_INTRODUCED {
            return type_tag.signature as u32;
        }
        let (signature, code) = self.protocol.endpoints[to].codes.latest;
        if signature == type_tag.signature { code } else { self.introduce(to, type_tag) }
    }

    #[inline(never)]
    fn introduce(&mut self, to: Peer, TypeTag { signature, name }: TypeTag) -> u32 {
        let codes = &mut self.protocol.endpoints[to].codes;
        let next = TypeTag::FIRST_INTRODUCED as u32 + codes.told.len() as u32;
        let code = *codes.told.entry(signature).or_insert(next);
        codes.latest = (signature, code);
        if code == next {
            self.protocol.queue_control(to, Packet::Type { signature });
            for (index, text) in (0..).zip(name.as_bytes().chunks(PIECE)) {
                let mut piece = [0; PIECE];
                piece[..text.len()].copy_from_slice(text);
                self.protocol.queue_control(to, Packet::Name { index, piece: u128::from_le_bytes(piece) });
            }
            self.flush();
        }
        code
    }
}
