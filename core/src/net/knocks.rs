//! When to knock at a remote peer that does not expect this rank's packets.

#![forbid(unsafe_code)]

use std::time::{Duration, Instant};

use lull_transport::{Peer, Transport};
use rustc_hash::FxHashMap;

use super::Router;
use crate::p2p::P2p;

/// A peer that is inside MPI has answered within this time, apart from the network's own.
const KNOCK_AFTER: Duration = Duration::from_micros(150);
const ROUND_TRIPS: u32 = 3;
/// A peer does not know of a remote access, and so may stop polling before its end.
const KNOCK_FOR_ACCESS_AFTER: Duration = Duration::from_millis(20);

/// The peers to knock at unless they answer in time.
#[derive(Default)]
pub(super) struct Knocks {
    /// When each is due, and whether that allows for the network yet.
    due: FxHashMap<Peer, (Instant, bool)>,
    /// None is due before this.
    earliest: Option<Instant>,
}

impl Knocks {
    pub fn plan(&mut self, peer: Peer) {
        let due = Instant::now() + KNOCK_AFTER;
        self.due.insert(peer, (due, false));
        self.earliest = Some(self.earliest.map_or(due, |earliest| earliest.min(due)));
    }
}

impl P2p<Router> {
    /// When [`knock`](Self::knock) has to be called by a rank that waits.
    #[inline]
    pub fn next_knock(&self) -> Option<Instant> {
        self.transport.knocks.earliest
    }

    /// Knocks at the peers that are overdue.
    #[cold]
    pub fn knock(&mut self, now: Instant) {
        let mut knocks = std::mem::take(&mut self.transport.knocks);
        let mut pending = None;
        knocks.due.retain(|&peer, (due, is_final)| {
            if *due > now {
                return true;
            }
            let pending = pending.get_or_insert_with(|| self.protocol.peers_of_requests());
            let is_backed_up = !self.protocol.endpoints[peer].queue.is_empty();
            if !is_backed_up && pending.as_ref().is_some_and(|pending| !pending.contains(&peer)) {
                return false;
            }
            if !std::mem::replace(is_final, true) {
                *due += ROUND_TRIPS * self.transport.round_trip(peer);
            }
            if *due <= now {
                self.transport.knock(peer);
                if self.protocol.is_accessing(peer) {
                    *due = now + KNOCK_FOR_ACCESS_AFTER;
                }
            }
            *due > now
        });
        knocks.earliest = knocks.due.values().map(|&(due, _)| due).min();
        self.transport.knocks = knocks;
    }
}
