//! The interface between lull's protocol and the transports that carry it.
//!
//! A transport moves *frames*, a fixed [`Header`] and a payload of any length, reliably and in order between
//! each pair of peers. It never waits, and it knows nothing of tags, matching or flow control.

#[cfg(feature = "testing")]
pub mod conformance;
mod descriptor;
#[cfg(feature = "testing")]
pub mod sim;
pub mod valgrind;
mod wait;

use std::io;
use std::mem::MaybeUninit;
use std::time::Duration;

pub use descriptor::above_stdio;
pub use wait::{Readable, WaitSource, ready_among, wait_for_any};

/// A process, numbered from 0 in the job's peer table.
pub type Peer = usize;

/// The part of a frame that the protocol reads. Transports carry it unchanged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Header(pub [u64; 3]);

/// The bytes of an outgoing frame, which need not be contiguous in memory.
pub trait Payload {
    /// The length in bytes.
    fn size(&self) -> usize;

    /// All the bytes, if they lie side by side.
    fn contiguous(&self) -> Option<&[u8]>;

    /// Fills `out` with the bytes from `offset` on.
    fn copy_to(&self, offset: usize, out: &mut [u8]);
}

impl Payload for [u8] {
    #[inline]
    fn size(&self) -> usize {
        self.len()
    }

    #[inline]
    fn contiguous(&self) -> Option<&[u8]> {
        Some(self)
    }

    #[inline]
    fn copy_to(&self, offset: usize, out: &mut [u8]) {
        out.copy_from_slice(&self[offset..offset + out.len()]);
    }
}

/// How far a transport has got with one frame. It starts as the default; only the transport interprets it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cursor(pub usize);

/// Takes the frames that arrive.
///
/// A frame comes as one call of [`begin`](Self::begin), then calls of [`more`](Self::more) or
/// [`commit`](Self::commit) until its payload is whole. Frames of different peers may interleave.
pub trait Sink {
    /// A frame with `size` bytes of payload starts, and `first` holds the first of them, perhaps all or none.
    fn begin(&mut self, peer: Peer, header: Header, size: usize, first: &[u8]);

    /// The next bytes of the peer's unfinished frame.
    fn more(&mut self, peer: Peer, bytes: &[u8]);

    /// Memory into which the next bytes of the peer's unfinished frame may be read directly, if the sink has any.
    /// It is never empty, and never longer than the rest of the frame.
    fn recv_buffer(&mut self, _peer: Peer) -> Option<&mut [MaybeUninit<u8>]> {
        None
    }

    /// Takes the first `count` bytes of the latest [`recv_buffer`](Self::recv_buffer).
    ///
    /// # Safety
    /// The caller has filled them, and has written nothing else there.
    unsafe fn commit(&mut self, _peer: Peer, _count: usize) {
        unreachable!("this sink has no receive buffers")
    }

    /// The [access](Transport::start_access) with this token has ended. If it has failed, so has its link, and a poll
    /// has said that before.
    fn accessed(&mut self, _token: u32) {
        unreachable!("this sink has started no access")
    }

    /// Whether the sink would rather get further frames in a later poll, when it may have a place for them.
    /// This is a hint, to be consulted only after something was delivered.
    fn should_pause(&self) -> bool {
        false
    }
}

/// A link to a peer is lost for good, or could not be made.
#[derive(Debug, thiserror::Error)]
#[error("cannot reach rank {peer}: {cause}")]
pub struct TransportError {
    /// The far end.
    pub peer: Peer,
    /// What happened and, where there is one, the cure.
    pub cause: io::Error,
}

/// All that is needed to reach a process of another job, and to know it. None of it is secret.
#[derive(Clone, Debug, Default)]
pub struct PeerAddress {
    /// Differs from that of every other process.
    pub name: u64,
    /// That of the key pair with which it proves who it is.
    pub public_key: [u8; 32],
    /// Where it listens, in its transport's own words.
    pub business_card: String,
}

/// How far the connection to a peer has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PeerState {
    /// Neither end has asked for one.
    Unused,
    /// This end has, and the other has yet to answer.
    Connecting,
    /// It carries frames, or has some left to deliver.
    Open,
    /// Nothing more will be delivered.
    Closed,
}

/// Why a peer should look at its frames even while its program computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Solicitation {
    /// They belong to a long operation that it has started itself, if they matter to it at all.
    Expected,
    /// It cannot know that this process waits for it.
    Unexpected,
}

/// Lets a peer read or write some of this process's memory. Only the transport that made it interprets it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RemoteKey(pub [u64; 2]);

/// Which way an [`Access`] moves bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From the peer's memory.
    Read,
    /// Into it.
    Write,
}

/// A copy between this process's memory and some that a peer has [registered](Transport::register).
#[derive(Clone, Copy, Debug)]
pub struct Access {
    /// The far end.
    pub peer: Peer,
    /// Which way it goes.
    pub direction: Direction,
    /// The bytes at this end, at least one.
    pub local: *mut [u8],
    /// The peer's.
    pub key: RemoteKey,
    /// Where the bytes start in the peer's registered memory, within which they lie.
    pub offset: usize,
}

/// Moves frames between this process and other peers. No method waits.
///
/// To sleep: [`arm`](Self::arm), wait on the [`wait_source`](Self::wait_source) unless it refused, then
/// [`disarm`](Self::disarm). Another thread may send and poll while one is armed.
///
/// The provided methods are right for a transport whose peers are fixed, and always connected.
pub trait Transport {
    /// Sends as much of a frame as fits, and says whether all of it has gone. A frame that has gone is delivered
    /// with no further call by the sender.
    ///
    /// After `false` the caller sends the same frame with the same cursor again, before any other frame for
    /// that peer.
    fn send<P: Payload + ?Sized>(
        &mut self,
        peer: Peer,
        header: Header,
        payload: &P,
        cursor: &mut Cursor,
    ) -> Result<bool, TransportError>;

    /// Delivers a bounded amount of what has arrived, favouring no peer for ever, and says whether anything
    /// moved.
    fn poll(&mut self, sink: &mut impl Sink) -> Result<bool, TransportError>;

    /// Asks to be woken when something arrives or an unfinished send can go on. Refuses, with `false`, if that
    /// is so already; the transport is then not armed.
    fn arm(&mut self) -> bool;

    /// Withdraws the request of a successful [`arm`](Self::arm).
    fn disarm(&mut self);

    /// What a thread sleeps on while the transport is armed.
    fn wait_source(&self) -> io::Result<Box<dyn WaitSource>>;

    /// Whether a frame of a few hundred KiB should go at once, because asking its receiver first costs more than the copy
    /// that it risks there. A sender that `is_blocked` does nothing else until it has gone.
    fn prefers_eager(&mut self, _peer: Peer, _is_blocked: bool) -> bool {
        false
    }

    /// A key with which the peer can read from this address on, if the transport has such a thing.
    fn expose(&mut self, _peer: Peer, _bytes: *const u8) -> Option<RemoteKey> {
        None
    }

    /// Makes reads with all keys so far fail, those under way included.
    fn withdraw_keys(&mut self) {}

    /// Fills `into` from the peer's memory, if that works and is the quicker way.
    /// After `false`, `into` may hold any bytes. A caller that `is_blocked` has time for a long copy.
    fn read(
        &mut self,
        _peer: Peer,
        _key: RemoteKey,
        _into: &mut [MaybeUninit<u8>],
        _is_blocked: bool,
    ) -> bool {
        false
    }

    /// A key with which the peer can [send](Self::send_into) one payload straight into this memory, if that is the quicker
    /// way. The key ends as that frame begins. A transport that gives keys never splits a payload of a key's size.
    ///
    /// # Safety
    /// The memory stays valid until then, is as long as the payload, and is then the sink's
    /// [`recv_buffer`](Sink::recv_buffer). Nothing else touches it meanwhile.
    unsafe fn offer(&mut self, _peer: Peer, _into: *mut [u8]) -> Option<RemoteKey> {
        None
    }

    /// [`send`](Self::send), for a frame for which the peer has [offered](Self::offer) a key.
    ///
    /// # Safety
    /// A contiguous payload stays valid, unchanged and in its place until the frame has gone or failed.
    unsafe fn send_into<P: Payload + ?Sized>(
        &mut self,
        peer: Peer,
        header: Header,
        payload: &P,
        _key: RemoteKey,
        cursor: &mut Cursor,
    ) -> Result<bool, TransportError> {
        self.send(peer, header, payload, cursor)
    }

    /// The shortest [access](Self::start_access) that is worth its cost, if the transport has any.
    fn shortest_access(&self) -> Option<usize> {
        None
    }

    /// A key with which peers can read and write these bytes and no others, unless it cannot be had.
    ///
    /// # Safety
    /// They stay valid until the key is [deregistered](Self::deregister).
    unsafe fn register(&mut self, _bytes: *mut [u8]) -> Option<RemoteKey> {
        None
    }

    /// Ends such a key, which no access may be using.
    fn deregister(&mut self, _key: RemoteKey) {}

    /// Starts an access, and says whether it could. It is in no order with frames or other accesses, and may need the
    /// peer to poll. A poll tells the sink once it is complete at both ends.
    ///
    /// # Safety
    /// Its local memory stays valid until then. Nothing changes that meanwhile, or reads what is being filled.
    unsafe fn start_access(&mut self, _access: Access, _token: u32) -> bool {
        false
    }

    /// Notes that the frames so far need the peer to act, even if its program computes.
    fn solicit(&mut self, _peer: Peer, _why: Solicitation) {}

    /// Makes the peer's [`knock_source`](Self::knock_source) ready, at far more than a frame's cost. It may fail silently.
    fn knock(&mut self, _peer: Peer) {}

    /// A source with a descriptor, which frames leave quiet, and which is ready when a peer knocks or first connects.
    fn knock_source(&self) -> io::Result<Box<dyn WaitSource>> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Whether such a peer still needs this process to poll.
    fn has_callers(&self) -> bool {
        false
    }

    /// Roughly how long a frame and its answer are on their way.
    fn round_trip(&self, _peer: Peer) -> Duration {
        Duration::ZERO
    }

    /// Makes a process of another job the next peer, and gives its number. Neither may send before both have done so.
    ///
    /// When such a *dynamic peer* closes its end, [`poll`](Self::poll) delivers all that it had flushed, and then
    /// reports it as lost.
    fn add_peer(&mut self, _address: PeerAddress) -> io::Result<Peer> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// How far the connection to the peer has come. It takes no system call.
    fn peer_state(&self, _peer: Peer) -> PeerState {
        PeerState::Open
    }

    /// Whether the frames that have gone to the peer would survive a [`close`](Self::close) or an exit, or else can
    /// never arrive. Nothing wakes a sleeper when this becomes so, and the caller polls before it asks again.
    fn is_flushed(&mut self, _peer: Peer) -> bool {
        true
    }

    /// Ends the connection to a dynamic peer for good, and drops any unfinished frame. Later sends to it fail.
    fn close(&mut self, _peer: Peer) {}
}
