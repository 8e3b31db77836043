//! lull's transport between the ranks of one host: lock-free rings in unnamed shared memory.
//!
//! All ranks of a host map one sparse [`Segment`]. Each ordered pair has a ring of cache-line slots, which is
//! first touched when the pair talks. A small frame lies whole in its slot; a larger one travels in fragments that
//! the slots point to, so that sender and receiver copy at the same time. Where a host has many ranks, a pair that
//! seldom talks sends letters instead: see `mail`.
//!
//! # Who may touch what
//!
//! 1. A slot's body, and the fragment it points to, belong to the sender until it stores the slot's stamp, and again
//!    once it has loaded a head that is past the slot.
//! 2. From loading the stamp until storing that head, they belong to the receiver, which only reads.
//! 3. Each rank joins a segment once, so each ring has one sender and one receiver.
//!
//! # Why no wake-up is lost
//!
//! One side stores its event, fences, and loads the other's flag; the other stores its flag, fences, and looks for
//! the event. At least one of them sees the other. The fences of one such pair share a label: `SLEEP` for the mark of a
//! sleeping rank, `WATCH` for the flag of a ring that is polled directly, and `FAVOUR` where a busy receiver has taken
//! the cost of both fences upon itself.

mod coll_area;
#[cfg_attr(loom, expect(dead_code))]
mod copy_choice;
mod doorbell;
#[cfg(not(loom))]
pub mod fd_passing;
#[cfg(not(loom))]
mod heap_slots;
mod inbound;
mod layout;
#[cfg(not(loom))]
mod liveness;
mod long_store;
mod mail;
#[cfg(not(loom))]
mod mapping;
#[cfg(not(loom))]
mod memory;
mod non_temporal;
#[cfg(not(loom))]
pub mod numa;
mod outbound;
mod prefetch;
mod presence;
#[cfg(not(loom))]
mod process_memory;
mod processor;
mod rebalancing;
mod ring;
#[cfg_attr(loom, path = "model/segment.rs")]
mod segment;
#[cfg(not(loom))]
mod shared_heap;
#[cfg(not(loom))]
mod single_copy;
#[cfg_attr(loom, path = "model/sys.rs")]
mod sys;
#[cfg(not(loom))]
mod system_v;
#[cfg(not(loom))]
mod turns;

use std::io;
#[cfg(not(loom))]
use std::mem::MaybeUninit;
use std::sync::Arc;

#[cfg(not(loom))]
use lull_transport::RemoteKey;
use lull_transport::{
    Cursor, Header, Payload, Peer, PeerState, Sink, Solicitation, Transport, TransportError, WaitSource,
};

pub use coll_area::{Audience, CollArea, CollSlotId, CollSlots, Heading, Need};
pub use doorbell::Doorbell;
#[cfg(not(loom))]
pub use heap_slots::HeapSlots;
use inbound::Inbound;
pub use layout::MAX_RANKS;
#[cfg(not(loom))]
pub use liveness::Liveness;
pub use long_store::{is_long_store, store_long};
#[cfg(not(loom))]
pub use mapping::{Mapping, page_size};
#[cfg(not(loom))]
pub use memory::SharedMemory;
pub use non_temporal::NonTemporalCopy;
use outbound::Outbound;
use presence::{Owed, Reason};
#[cfg(not(loom))]
pub use process_memory::{ProcessMemory, ProcessName};
pub use segment::Segment;
#[cfg(not(loom))]
pub use shared_heap::{Location, SharedHeap, SharedRegion};
#[cfg(not(loom))]
pub use single_copy::withdraw_keys;
#[cfg(not(loom))]
pub use turns::OffCore;

/// One rank's end of a segment. Its peers are the segment's ranks, itself included.
pub struct ShmTransport {
    inbound: Inbound,
    outbound: Outbound,
    doorbell: Doorbell,
    thread_doorbell: Doorbell,
    /// The rank's presence as it left it on going away, or 0.
    away: u32,
    postponed: Owed,
    /// The memory of the senders that it has tried to read.
    #[cfg(not(loom))]
    senders: std::collections::BTreeMap<usize, Option<ProcessMemory>>,
    coll_slots: CollSlots,
    armed: bool,
}

impl ShmTransport {
    /// Takes the place of `rank` in the segment. `peers` holds the number by which each of its ranks is known to
    /// the caller; [`Transport::send`] takes the rank in the segment, and a [`Sink`] is told the caller's number.
    pub fn join(segment: Arc<Segment>, rank: usize, peers: Vec<Peer>) -> io::Result<Self> {
        if peers.len() != segment.ranks() || rank >= peers.len() || !segment.control(rank).claim() {
            let ranks = segment.ranks();
            return Err(io::Error::other(format!(
                "place {rank} of the host's {ranks} is taken or does not exist"
            )));
        }
        #[cfg(not(loom))]
        segment.control(rank).turn.begin();
        Ok(Self {
            doorbell: Doorbell::new(segment.clone(), rank, false),
            thread_doorbell: Doorbell::new(segment.clone(), rank, true),
            away: 0,
            postponed: Owed::default(),
            #[cfg(not(loom))]
            senders: Default::default(),
            coll_slots: CollSlots::new(segment.clone(), rank),
            outbound: Outbound::new(segment.clone(), rank),
            inbound: Inbound::new(segment, rank, peers),
            armed: false,
        })
    }

    /// Says that the host's ranks outnumber its cores, so that a receiver may well have the sender's own cache.
    pub fn set_crowded(&mut self, is_crowded: bool) {
        self.outbound.is_crowded = is_crowded;
    }

    /// The place where this rank sleeps, which any thread may use without the transport.
    pub fn doorbell(&self) -> &Doorbell {
        &self.doorbell
    }

    /// The place where its progress thread sleeps.
    pub fn thread_doorbell(&self) -> &Doorbell {
        &self.thread_doorbell
    }

    /// Says whether the frame is dropped, because its receiver has exited.
    #[inline(never)]
    fn handle_full_ring(&mut self, peer: Peer) -> bool {
        let is_closed = self.inbound.is_closed(peer);
        if is_closed {
            self.outbound.abandon(peer);
        } else if self.armed {
            // The sleeping thread must arm again, this time asking for space.
            self.doorbell.ring();
        }
        is_closed
    }
}

/// An optional capability of a transport: memory that this rank shares with some of its peers. Without it,
/// collectives and windows work by messages.
pub trait SharesMemory: Transport {
    /// Where this rank can open a collective area with those peers.
    fn coll_slots(&self) -> CollSlots;

    /// Tells those peers that this process is exiting. A poll of each reports it as lost after its last frame, and
    /// frames for it are dropped from then on.
    fn announce_exit(&self);

    /// The further memory that this rank can share with those peers.
    #[cfg(not(loom))]
    fn shared_heap(&self) -> SharedHeap;
}

impl SharesMemory for ShmTransport {
    fn coll_slots(&self) -> CollSlots {
        self.coll_slots.clone()
    }

    fn announce_exit(&self) {
        self.doorbell.announce_exit();
    }

    #[cfg(not(loom))]
    fn shared_heap(&self) -> SharedHeap {
        SharedHeap(self.doorbell.segment.clone())
    }
}

impl Transport for ShmTransport {
    #[inline(always)]
    fn send<P: Payload + ?Sized>(
        &mut self,
        peer: Peer,
        header: Header,
        payload: &P,
        cursor: &mut Cursor,
    ) -> Result<bool, TransportError> {
        let gone = self.outbound.send(peer, header, payload, &mut cursor.0);
        Ok(gone || self.handle_full_ring(peer))
    }

    #[inline(always)]
    fn poll(&mut self, sink: &mut impl Sink) -> Result<bool, TransportError> {
        let published = self.outbound.take_moved();
        let moved = self.inbound.poll(sink) | published;
        if !moved {
            if self.inbound.has_exits() {
                return Err(self.inbound.take_exit());
            }
            self.outbound.use_idle_time();
        }
        Ok(moved)
    }

    /// In an exchange, or at a receiver that lags, such frames would mostly come before their receives.
    fn prefers_eager(&mut self, peer: Peer, is_blocked: bool) -> bool {
        is_blocked && peer != self.doorbell.rank && self.outbound.has_kept_up(peer)
    }

    #[cfg(not(loom))]
    fn expose(&mut self, _: Peer, bytes: *const u8) -> Option<RemoteKey> {
        Some(self.key_of(bytes))
    }

    #[cfg(not(loom))]
    fn withdraw_keys(&mut self) {
        withdraw_keys();
    }

    #[cfg(not(loom))]
    fn read(&mut self, peer: Peer, key: RemoteKey, into: &mut [MaybeUninit<u8>], is_blocked: bool) -> bool {
        self.read_if_quicker(peer, key, into, is_blocked)
    }

    fn solicit(&mut self, peer: Peer, _: Solicitation) {
        self.inbound.owed.add(peer, Reason::Frame);
    }

    fn arm(&mut self) -> bool {
        self.inbound.prepare_to_sleep();
        self.doorbell.mark_asleep(self.outbound.is_stalled());
        self.armed = !self.inbound.has_arrivals() && !self.outbound.has_new_space();
        if !self.armed {
            self.disarm();
        }
        self.armed
    }

    fn disarm(&mut self) {
        self.armed = false;
        self.inbound.wake_up();
        self.doorbell.mark_awake();
    }

    fn wait_source(&self) -> io::Result<Box<dyn WaitSource>> {
        Ok(Box::new(self.doorbell.clone()))
    }

    fn peer_state(&self, peer: Peer) -> PeerState {
        if self.inbound.is_closed(peer) { PeerState::Closed } else { PeerState::Open }
    }
}
