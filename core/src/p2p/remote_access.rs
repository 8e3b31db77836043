//! Remote reads and writes as requests, and waiting for memory that a transport has been lent.

use std::time::Duration;

use lull_transport::{Access, Peer, Solicitation, Transport};

use super::requests::TransferState;
use super::{P2p, Protocol, RequestId};
use crate::datatype::Buffer;

/// A rank that must have its memory back naps for this long between polls, and knocks once in so many naps.
const NAP: Duration = Duration::from_micros(50);
const NAPS_BETWEEN_KNOCKS: u32 = 256;

/// An access that is under way.
pub(super) struct PendingAccess {
    peer: Peer,
    /// A second request that ends with it.
    twin: Option<RequestId>,
}

impl<T: Transport> P2p<T> {
    /// Starts an access, unless the transport declines. Gives its request, and a second one if it `has_twin`. One that
    /// `is_copied` writes a copy of its bytes.
    ///
    /// # Safety
    /// Its local memory stays valid until a request is done or detached, or for this call if it is copied.
    pub unsafe fn start_access(
        &mut self,
        mut access: Access,
        is_copied: bool,
        has_twin: bool,
    ) -> Option<(RequestId, Option<RequestId>)> {
        let (peer, Protocol { requests, traffic, accesses, .. }) = (access.peer, &mut self.protocol);
        let id = requests.start(TransferState::Elsewhere, Buffer::EMPTY, Some(peer));
        if is_copied {
            // SAFETY: the caller's promise.
            let copy = unsafe { Buffer::bytes(access.local.cast(), access.local.len()).packed() };
            access.local = &raw mut **requests[id].copy.insert(copy);
        }
        // SAFETY: the caller's promise, and the copy lives until the request is done.
        if !unsafe { self.transport.start_access(access, id) } {
            requests.finish(id);
            requests.remove(id);
            return None;
        }
        let twin = has_twin.then(|| requests.start(TransferState::Elsewhere, Buffer::EMPTY, Some(peer)));
        twin.into_iter().chain([id]).for_each(|id| requests[id].is_lent = true);
        accesses.insert(id, PendingAccess { peer, twin });
        traffic.unfinished += 1;
        traffic.bytes_sent += access.local.len() as u64;
        // Some providers carry it out only while the peer polls.
        self.transport.solicit(peer, Solicitation::Unexpected);
        Some((id, twin))
    }

    /// Waits until the request is done, since neither an adapter nor a peer with a key can be told to let go.
    #[cold]
    pub(super) fn await_lent(&mut self, id: RequestId) {
        let mut naps = 0_u32;
        while self.is_pending(id) {
            if !self.progress() {
                naps = naps.wrapping_add(1);
                let peer = self.peer_of(id).filter(|_| naps.is_multiple_of(NAPS_BETWEEN_KNOCKS));
                peer.inspect(|&peer| self.transport.knock(peer));
                std::thread::sleep(NAP);
            }
        }
    }
}

impl Protocol {
    pub(super) fn finish_access(&mut self, id: RequestId) {
        let PendingAccess { twin, .. } = self.accesses.remove(&id).expect("the transport has been given it");
        self.traffic.unfinished -= 1;
        twin.into_iter().chain([id]).for_each(|id| self.requests.finish(id));
    }

    pub(crate) fn is_accessing(&self, peer: Peer) -> bool {
        self.accesses.values().any(|access| access.peer == peer)
    }
}
