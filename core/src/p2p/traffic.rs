//! Saying what a rank waits for and whether frames are in flight, in a time that does not grow with the job.
//!
//! Each frame adds its addressee's [`weight`] to the sender's balance, and the receiver subtracts it. So if all
//! balances add up to zero, each rank has received exactly as many frames as were addressed to it, short of a 64-bit
//! coincidence. If each was also passive when it gave its balance, then none will ever act again, however far apart
//! those moments were: the first to act would need a frame that an active rank had sent. Plain totals prove no such
//! thing, since a frame that is counted at neither end can cancel another.

#![forbid(unsafe_code)]

use lull_monitor::status_table::{WaitItem, WaitSnapshot};
use lull_transport::Peer;

use super::P2p;
use super::context::stream_of;
use super::matching::Envelope;
use super::requests::{RequestState, TransferState};

/// How many receives and sends are looked through for those that a wait is about.
const SEARCHED: usize = 32;

/// A rank's account of all that it has sent and received.
#[derive(Default)]
pub(crate) struct TrafficCounts {
    addressed: u64,
    /// Frames that have begun to arrive, and how many of them have not ended.
    pub arrivals: u64,
    pub unfinished: u64,
    pub messages_sent: u64,
    pub bytes_sent: u64,
    /// What a blocking probe waits for.
    pub sought: Option<Envelope>,
}

impl TrafficCounts {
    /// Notes a frame to the peer of this weight.
    #[inline(always)]
    pub fn address(&mut self, weight: u64) {
        self.addressed = self.addressed.wrapping_add(weight);
    }
}

/// An odd number without pattern.
pub(crate) fn weight(peer: Peer) -> u64 {
    let stir = |bits: u64| (bits ^ bits >> 31).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    stir(stir(stir((peer as u64).wrapping_add(1)))) | 1
}

impl<T> P2p<T> {
    /// Runs one `attempt` of a blocking probe, and remembers the pattern for as long as it finds nothing.
    pub fn seek<R>(&mut self, pattern: Envelope, attempt: impl FnOnce(&mut Self) -> Option<R>) -> Option<R> {
        let found = attempt(self);
        self.protocol.traffic.sought = found.is_none().then_some(pattern);
        found
    }

    /// The part of the balance that sending changes.
    #[inline]
    pub fn addressed(&self) -> u64 {
        self.protocol.traffic.addressed
    }

    /// The protocol's part of the wait snapshot of the rank `own` of this `job`, which waits for `awaited` alone, or else for anyone.
    pub fn snapshot(&self, own: Peer, job: u64, awaited: Option<Peer>) -> WaitSnapshot {
        let item = |kind, peer: Option<Peer>, envelope| WaitItem {
            kind,
            peer: peer.map_or(u32::MAX, |peer| peer as u32),
            stream: stream_of(envelope, job),
        };
        let protocol = &self.protocol;
        let traffic = &protocol.traffic;
        let unreceived = protocol.unexpected.oldest().map(|message| message.origin());
        let mut snapshot = WaitSnapshot {
            is_passive: u32::from(traffic.unfinished == 0),
            is_backed_up: u32::from(!protocol.backed_up.is_empty()),
            balance: traffic.addressed.wrapping_sub(traffic.arrivals.wrapping_mul(weight(own))),
            messages_sent: traffic.messages_sent,
            bytes_sent: traffic.bytes_sent,
            posted: protocol.posted.count() as u64,
            unexpected: protocol.unexpected.count() as u64,
            unreceived: unreceived
                .map(|(peer, it)| item(WaitItem::RECEIVE, Some(peer), it))
                .unwrap_or_default(),
            ..WaitSnapshot::default()
        };
        if let Some(pattern) = traffic.sought {
            snapshot.awaited[0] = item(WaitItem::RECEIVE, awaited, pattern);
        } else if let Some(peer) = awaited.filter(|&peer| protocol.endpoints[peer].flow.is_starving()) {
            snapshot.awaited[0] =
                WaitItem { kind: WaitItem::CREDIT, peer: peer as u32, ..WaitItem::default() };
        } else {
            let is_relevant = |request: &RequestState| awaited.is_none() || request.peer == awaited;
            let mut note = |item| snapshot.awaited = [item, snapshot.awaited[0], snapshot.awaited[1]];
            for send in protocol.requests.entries().iter().take(SEARCHED) {
                if send.state == TransferState::Sending && is_relevant(send) {
                    note(item(WaitItem::SEND, send.peer, send.sent_as));
                }
            }
            for (&id, pattern) in protocol.posted.iter().take(SEARCHED) {
                let receive = &protocol.requests[id];
                // The servers of windows and files always listen, and no call waits for them.
                let is_server = receive.peer.is_none() && receive.waker.is_some() && !receive.is_allocating;
                if is_relevant(receive) && !is_server {
                    note(item(WaitItem::RECEIVE, receive.peer, pattern));
                }
            }
        }
        snapshot
    }
}
