//! Telling the receiver what type a message holds.
//!
//! Each message carries a signature in spare bits of its header. So that an error can name the sender's type, a peer
//! is told the name behind a signature before the first message that bears it.

use lull_transport::{Peer, Transport};
use rustc_hash::{FxHashMap, FxHashSet};

use super::frame::Frame;
use super::{Engine, SendMode};

/// The bytes of a name that one frame carries.
const PIECE: usize = size_of::<u128>();

/// The type of a message's elements.
#[derive(Clone, Copy, Debug)]
pub struct Label {
    /// Below [`Self::LIMIT`]. Zero stands for any type, as in all that C sends.
    pub signature: u32,
    /// What to call it in errors.
    pub name: &'static str,
}

impl Label {
    /// No type in particular.
    pub const NONE: Self = Self { signature: 0, name: "untyped data" };
    /// Every rank knows the names of the signatures below this one.
    pub const FIRST_INTRODUCED: u32 = 32;
    /// Signatures have 24 bits.
    pub const LIMIT: u32 = 1 << 24;

    /// Whether a message with this signature can be received as this type.
    #[inline(always)]
    pub fn accepts(self, signature: u32) -> bool {
        signature == self.signature || signature == 0 || self.signature == 0
    }
}

/// How a message is sent.
#[derive(Clone, Copy, Debug)]
pub struct Manner(pub SendMode, pub Label);

impl From<SendMode> for Manner {
    #[inline(always)]
    fn from(mode: SendMode) -> Self {
        Self(mode, Label::NONE)
    }
}

/// The names that this rank has told, and has been told.
#[derive(Default)]
pub(super) struct Names {
    told: FxHashSet<(Peer, u32)>,
    heard: FxHashMap<u32, Vec<u8>>,
}

impl Names {
    /// Several peers may tell the same name at once, so each piece has its place.
    pub fn hear(&mut self, signature: u32, index: u32, piece: u128) {
        let (name, start) = (self.heard.entry(signature).or_default(), index as usize * PIECE);
        name.resize(name.len().max(start + PIECE), 0);
        name[start..][..PIECE].copy_from_slice(&piece.to_le_bytes());
    }
}

impl<T: Transport> Engine<T> {
    /// Makes sure that the peer can name the type.
    #[inline(always)]
    pub(super) fn introduce(&mut self, to: Peer, label: Label) {
        if label.signature >= Label::FIRST_INTRODUCED
            && self.protocol.partners[to].introduced != label.signature
        {
            self.tell_name(to, label);
        }
    }

    #[inline(never)]
    fn tell_name(&mut self, to: Peer, Label { signature, name }: Label) {
        self.protocol.partners[to].introduced = signature;
        if self.protocol.names.told.insert((to, signature)) {
            for (index, text) in (0..).zip(name.as_bytes().chunks(PIECE)) {
                let mut piece = [0; PIECE];
                piece[..text.len()].copy_from_slice(text);
                let piece = u128::from_le_bytes(piece);
                self.protocol.queue_notice(to, Frame::Name { signature, index, piece });
            }
            self.flush();
        }
    }

    /// The name that a peer has given a signature.
    pub fn name_of(&self, signature: u32) -> Option<String> {
        let name = self.protocol.names.heard.get(&signature)?;
        Some(String::from_utf8_lossy(name).trim_end_matches('\0').into())
    }
}
