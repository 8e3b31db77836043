//! The links over sockets to ranks of this job, any of which may finalise and exit while the others go on.

#![forbid(unsafe_code)]

use std::io::ErrorKind;

use lull_transport::{Peer, PeerState, Transport, TransportError};
use rustc_hash::FxHashMap;

use super::parting::{link_balance, pair_weight};

#[derive(Default)]
struct Rank {
    /// Packets to it and from it.
    packets: [u64; 2],
    /// Whether it has ever sent `Close`. It may have come back since.
    has_left: bool,
    /// Whether this rank has ever sent it one.
    is_told: bool,
    /// Whether both have known of their link from the start.
    is_neighbour: bool,
}

/// The ranks that this one has exchanged a packet with over a socket.
#[derive(Default)]
pub struct RemoteRanks {
    all: FxHashMap<Peer, Rank>,
    /// Those that have left, until their links end.
    pub(super) leaving: Vec<Peer>,
    /// Whether no launcher watches over the job, so that the ranks must themselves tell a death from an exit.
    pub(super) is_guarding: bool,
    /// Whether, moreover, some may have exited without ever having had a link to this one.
    pub(super) expects_exits: bool,
}

impl RemoteRanks {
    /// Their numbers.
    pub fn peers(&self) -> impl Iterator<Item = Peer> {
        self.all.keys().copied()
    }

    #[inline]
    pub(super) fn note_arrival(&mut self, peer: Peer, is_close: bool) {
        let rank = self.all.entry(peer).or_default();
        rank.packets[1] += 1;
        if is_close && !std::mem::replace(&mut rank.has_left, true) {
            self.leaving.push(peer);
        }
    }

    /// Says whether the peer has yet to be sent a `Close`, which the caller then does.
    pub(super) fn note_close(&mut self, peer: Peer) -> bool {
        !std::mem::replace(&mut self.all.entry(peer).or_default().is_told, true)
    }

    pub(super) fn add_neighbour(&mut self, peer: Peer) {
        self.all.entry(peer).or_default().is_neighbour = true;
    }

    /// Whether the link to the peer, which has failed for this `cause`, has done so because the peer has left.
    #[cold]
    pub(super) fn excuses(&mut self, peer: Peer, cause: ErrorKind) -> bool {
        let rank = self.all.entry(peer).or_default();
        // A rank sends `Close` wherever it has sent anything else.
        if rank.has_left || rank.is_neighbour || rank.packets[1] > 0 {
            return rank.has_left;
        }
        use ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionRefused, ConnectionReset};
        rank.has_left = self.expects_exits
            && matches!(cause, BrokenPipe | ConnectionAborted | ConnectionRefused | ConnectionReset);
        self.leaving.extend(rank.has_left.then_some(peer));
        rank.has_left || cause == ConnectionAborted
    }

    /// Says whether a packet has gone. Those for a rank that has exited are dropped, as in shared memory.
    #[inline]
    pub(super) fn note_send(
        &mut self,
        peer: Peer,
        sent: Result<bool, TransportError>,
        is_open: bool,
    ) -> Result<bool, TransportError> {
        match &sent {
            Ok(true) => self.all.entry(peer).or_default().packets[0] += 1,
            Err(_) if self.all.get(&peer).is_some_and(|rank| rank.has_left) => return Ok(true),
            // A `Close` may be among what is still to be read.
            Err(_) if is_open => return Ok(false),
            Err(error) if self.expects_exits && self.excuses(peer, error.cause.kind()) => return Ok(true),
            _ => {}
        }
        sent
    }

    /// The share of the rank `own` in a sum that is 0 if no packet is in flight on a link that is still open.
    pub(super) fn balance(&self, own: Peer, transport: &impl Transport) -> u64 {
        let share = |(&peer, rank): (&Peer, &Rank)| {
            let (own, peer) = (own as u64, peer as u64);
            link_balance(rank.packets, [pair_weight(own, peer), pair_weight(peer, own)])
        };
        self.all
            .iter()
            .filter(|&(&peer, _)| transport.peer_state(peer) == PeerState::Open)
            .map(share)
            .fold(0, u64::wrapping_add)
    }
}
