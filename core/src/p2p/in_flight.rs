//! What a rank has in flight, as progress on demand must know it.

#![forbid(unsafe_code)]

use lull_transport::Peer;
use rustc_hash::FxHashSet;

use super::requests::{RequestState, TransferState};
use super::{P2p, Protocol, RequestId};

/// A larger table of requests is taken to hold whatever is looked for.
const MOST_SEARCHED: usize = 4096;

impl<T> P2p<T> {
    /// Whether any packet could advance an operation of this rank's.
    #[inline(always)]
    pub fn has_in_flight(&self) -> bool {
        self.protocol.requests.in_flight > 0 || !self.protocol.backed_up.is_empty()
    }

    /// Whether a peer may count on this rank to take its packets at once.
    pub fn has_long_transfers(&self) -> bool {
        let is_long = |request: &RequestState| match request.state {
            TransferState::Sending | TransferState::Receiving => true,
            TransferState::Posted(_) | TransferState::Parked if !request.is_listening => {
                request.waker.is_some() || request.is_allocating || self.is_large(request.buffer.size())
            }
            _ => false,
        };
        let Protocol { requests, backed_up, .. } = &self.protocol;
        !backed_up.is_empty()
            || requests.in_flight > 0
                && (requests.entries().len() > MOST_SEARCHED || requests.entries().iter().any(is_long))
    }

    /// Whether a message of this size goes by rendezvous.
    #[inline(always)]
    pub fn is_large(&self, size: usize) -> bool {
        size > self.protocol.eager_limit
    }

    /// Counts a server as a transfer in flight, or no longer.
    pub fn count_server(&mut self, counts: bool) {
        let in_flight = &mut self.protocol.requests.in_flight;
        *in_flight = if counts { *in_flight + 1 } else { *in_flight - 1 };
    }

    /// Marks a receive as the one by which a server listens.
    pub fn mark_listening(&mut self, id: RequestId) {
        self.protocol.requests[id].is_listening = true;
        self.protocol.requests.discount(id);
    }

    /// Whether the request exists, and is not done.
    pub fn is_pending(&self, id: RequestId) -> bool {
        self.protocol.requests.entries().get(id as usize).is_some_and(is_pending)
    }

    /// How many frames have begun to arrive.
    pub fn arrivals(&self) -> u64 {
        self.protocol.traffic.arrivals
    }

    /// Wakes whoever awaits a request, done or not.
    pub fn wake_all(&mut self) {
        self.protocol.requests.wake_all();
    }
}

fn is_pending(request: &RequestState) -> bool {
    !matches!(request.state, TransferState::Done | TransferState::Unused)
}

impl Protocol {
    /// The peers that unfinished requests name, unless there are too many requests to tell.
    pub(crate) fn peers_of_requests(&self) -> Option<FxHashSet<Peer>> {
        let requests = Some(self.requests.entries()).filter(|all| all.len() <= MOST_SEARCHED)?;
        Some(
            requests
                .iter()
                .filter(|request| is_pending(request))
                .filter_map(|request| request.peer)
                .collect(),
        )
    }
}
