//! What a cell holds, in little-endian words.
//!
//! Each starts with its [`CellHeader`]. The first of a connection holds nothing more, and is its *greeting*. One that begins a
//! frame goes on with the [`Start`]. The rest is payload.

#![forbid(unsafe_code)]

use lull_transport::{Header, Peer, RemoteKey};

const WORD: usize = size_of::<u64>();
/// These are added to a frame's size.
const HAS_KEY: u64 = 1 << 63;
const IS_PLACED: u64 = 1 << 62;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CellHeader {
    /// The receiver has drawn it, and told only this sender.
    pub password: u64,
    pub source: Peer,
    /// How many cells the sender has sent to the receiver before, wrapping around.
    pub number: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Start {
    pub header: Header,
    pub size: usize,
    /// The key that the receiver has given for this frame, which ends now.
    pub key: Option<RemoteKey>,
    /// Whether the payload has been written with that key, and so does not follow.
    pub is_placed: bool,
}

#[inline]
fn put<const N: usize>(room: &mut [u8], words: [u64; N]) -> usize {
    room[..N * WORD].copy_from_slice(words.map(u64::to_le_bytes).as_flattened());
    N * WORD
}

#[inline]
fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u64; N]> {
    let (words, _) = bytes.split_off(..N * WORD)?.as_chunks();
    Some(std::array::from_fn(|index| u64::from_le_bytes(words[index])))
}

impl CellHeader {
    /// Gives its length.
    #[inline]
    pub fn write(self, room: &mut [u8]) -> usize {
        put(room, [self.password, (self.source as u64) << 32 | u64::from(self.number)])
    }

    #[inline]
    pub fn read(bytes: &mut &[u8]) -> Option<Self> {
        take(bytes).map(|[password, both]| Self {
            password,
            source: (both >> 32) as Peer,
            number: both as u32,
        })
    }
}

impl Start {
    /// Gives its length.
    #[inline]
    pub fn write(self, room: &mut [u8]) -> usize {
        let Header([first, second, third]) = self.header;
        let flags = self.key.map_or(0, |_| HAS_KEY) | if self.is_placed { IS_PLACED } else { 0 };
        let length = put(room, [first, second, third, self.size as u64 | flags]);
        length + self.key.map_or(0, |key| put(&mut room[length..], key.0))
    }

    #[inline]
    pub fn read(bytes: &mut &[u8]) -> Option<Self> {
        let [first, second, third, size] = take(bytes)?;
        Some(Self {
            header: Header([first, second, third]),
            size: (size & !(HAS_KEY | IS_PLACED)).try_into().ok()?,
            key: if size & HAS_KEY != 0 { Some(RemoteKey(take(bytes)?)) } else { None },
            is_placed: size & IS_PLACED != 0,
        })
    }
}

/// A frame on a lifeline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Note {
    /// The password for cells to its sender, whose address is the payload. Each is answered with one.
    Hello { password: u64 },
    /// Its sender would exit, and has sent so many cells.
    Close { cells: u64 },
    /// The answer to that, once they have all come.
    Receipt { cells: u64 },
}

impl Note {
    pub fn encode(self) -> Header {
        match self {
            Self::Hello { password } => Header([0, password, 0]),
            Self::Close { cells } => Header([1, cells, 0]),
            Self::Receipt { cells } => Header([2, cells, 0]),
        }
    }

    pub fn decode(Header([kind, word, _]): Header) -> Option<Self> {
        let all =
            [Self::Hello { password: word }, Self::Close { cells: word }, Self::Receipt { cells: word }];
        all.get(kind as usize).copied()
    }
}
