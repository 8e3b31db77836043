//! Failing the requests that wait for a dynamic peer which has left, or for a [rank that has exited](super::exits).
//!
//! A program may still cancel a send or receive of its own, so those fail only when a blocking call has nothing else
//! to wait for. The transfers of collectives and futures, and whatever an ended link has cut short, fail as soon as
//! that is known. A peer sends `Close` only where it has a link, so a wait opens one.

#![forbid(unsafe_code)]

use std::cell::RefCell;

use lull_monitor::InternalThread;
use lull_transport::{Peer, PeerState, Transport};

use super::dynamic_peers::{FENCE, Presence};
use super::{JobInfo, Router};
use crate::p2p::context::names_sender_by_peer;
use crate::p2p::matching::Envelope;
use crate::p2p::{Group, Incoming, P2p, Packet, RequestId, TransferState};
use crate::{Error, ErrorKind, Result};

fn refusal(cause: &str) -> Error {
    Error::new(ErrorKind::Other, format!("it can never finish: {cause}"))
}

impl P2p<Router> {
    /// Makes sure that this process hears when the peer leaves, and says why nothing will come of it if it has.
    fn absence_of(&mut self, peer: Peer) -> Option<String> {
        if let Some(cause) = self.exit_of(peer) {
            return Some(cause);
        }
        match self.transport.dynamic_peers().and_then(|all| all.get(peer)) {
            Some(dynamic_peer) if dynamic_peer.presence != Presence::Active => {
                return Some(dynamic_peer.absence());
            }
            None if !self.transport.expects_exits() => return None,
            _ => {}
        }
        if self.transport.peer_state(peer) == PeerState::Unused
            && self.protocol.endpoints[peer].queue.is_empty()
        {
            self.protocol.queue_control(peer, Packet::Credit(0));
            self.flush();
        }
        None
    }

    /// The same for all who could send a message that the pattern accepts. `peer` is the one that it names.
    fn absence_of_senders(&mut self, peer: Option<Peer>, pattern: Envelope) -> Option<String> {
        if let Some(peer) = peer {
            return self.absence_of(peer);
        }
        let job = JobInfo::get()?;
        let senders: &Group = &*self.transport.dynamic_peers()?.senders(pattern.context)?;
        let others = || senders.peers().filter(|&peer| peer != job.rank);
        if !others().all(|peer| job.is_dynamic_peer(peer)) {
            return None;
        }
        // All must leave, so it is enough to watch one at a time.
        let last = others().try_fold(None, |_, peer| self.absence_of(peer).map(Some))??;
        let may_send_itself = senders.rank_of(job.rank).is_some() && !InternalThread::are_the_only_others();
        (!may_send_itself).then(|| format!("nobody is left who could send, and {last}"))
    }

    /// Whether a peer that has left, and for which nothing is queued, will take none of the sends that it has not
    /// taken. If that is not known, it is asked.
    fn has_matched_all(&mut self, peer: Peer) -> bool {
        let dynamic_peer =
            self.transport.dynamic_peers_mut().and_then(|dynamic_peers| dynamic_peers.get_mut(peer));
        let Some(dynamic_peer) =
            dynamic_peer.filter(|dynamic_peer| dynamic_peer.presence == Presence::Finalized)
        else {
            return true;
        };
        match dynamic_peer.fence {
            Some((_, false)) => {}
            Some((sent, true)) if sent == dynamic_peer.packets[0] => return true,
            _ => {
                dynamic_peer.fence = Some((dynamic_peer.packets[0] + 1, false));
                self.protocol.queue_control(peer, Packet::Ping { asker: FENCE });
                self.flush();
            }
        }
        false
    }

    /// Why the request can never finish, if it cannot.
    fn doom_of(&mut self, id: RequestId) -> Option<String> {
        let request = &self.protocol.requests[id];
        match (request.state, request.peer) {
            (TransferState::Posted(_), Some(peer)) => self.absence_of(peer),
            (TransferState::Posted(_), None) => {
                let (_, pattern) = self.protocol.posted.iter().find(|&(&other, _)| other == id)?;
                self.absence_of_senders(None, pattern)
            }
            // What is queued may be data that it has accepted.
            (TransferState::Sending, Some(peer)) => self
                .absence_of(peer)
                .filter(|_| self.protocol.endpoints[peer].queue.is_empty() && self.has_matched_all(peer)),
            _ => None,
        }
    }

    pub(super) fn fail(&mut self, id: RequestId, cause: &str) {
        let request = &self.protocol.requests[id];
        match (request.state, request.peer) {
            (TransferState::Posted(place), _) => _ = self.protocol.posted.remove(place as usize),
            (TransferState::Sending, Some(peer)) if request.is_deferred => {
                self.protocol.requests[id].is_deferred = false;
                self.protocol.release_deferred(peer);
                let receiver = self.transport.dynamic_peers_mut().and_then(|all| all.get_mut(peer));
                receiver.into_iter().for_each(|receiver| receiver.is_written_off = true);
            }
            _ => {}
        }
        self.protocol.requests[id].completion.error = Some(refusal(cause));
        self.protocol.requests.finish(id);
    }

    /// For a caller that blocks until one of these requests is done: fails the first if none ever will be, and says
    /// whether it did.
    #[inline(always)]
    pub fn give_up_on(&mut self, pending: &[RequestId]) -> bool {
        self.transport.may_lose_peers() && self.give_up_if_doomed(pending)
    }

    #[inline(never)]
    fn give_up_if_doomed(&mut self, pending: &[RequestId]) -> bool {
        let cause = pending.iter().rev().try_fold(None, |_, &id| self.doom_of(id).map(Some)).flatten();
        let Some(cause) = cause else { return false };
        self.abort_if_collective(pending[0]);
        self.fail(pending[0], &cause);
        true
    }

    /// One `check` of a blocking call. If given a list, it adds the unfinished requests that it asks about, and
    /// those are [given up](Self::give_up_on).
    #[inline(always)]
    pub fn check_or_give_up<R>(
        &mut self,
        mut check: impl FnMut(&Self, Option<&RefCell<Vec<RequestId>>>) -> Option<R>,
    ) -> Option<R> {
        loop {
            let pending = self.transport.may_lose_peers().then(RefCell::default);
            let result = check(self, pending.as_ref());
            if result.is_some() || !self.give_up_if_doomed(&pending?.take()) {
                return result;
            }
        }
    }

    /// [`seek`](Self::seek), which fails once the message can no longer come.
    pub fn seek_or_give_up<R>(
        &mut self,
        peer: Option<Peer>,
        pattern: Envelope,
        attempt: impl FnOnce(&mut Self) -> Option<R>,
    ) -> Option<Result<R>> {
        self.seek(pattern, |p2p| match attempt(p2p) {
            Some(found) => Some(Ok(found)),
            None => p2p.absence_of_senders(peer, pattern).map(|cause| Err(refusal(&cause))),
        })
    }

    /// For a future that waits for the request: makes sure that this process hears when its peer leaves.
    #[inline(always)]
    pub fn watch_peer_of(&mut self, id: RequestId) {
        if self.transport.may_lose_peers()
            && let Some(peer) = self.peer_of(id)
            && self.absence_of(peer).is_some()
        {
            self.watch_for_exit(id);
            self.transport
                .dynamic_peers_mut()
                .into_iter()
                .for_each(|dynamic_peers| dynamic_peers.note_wait(peer));
        }
    }

    /// Fails what need not wait for a blocking call. Says whether waits should look again.
    #[inline(always)]
    pub fn fail_for_lost_peers(&mut self) -> bool {
        self.transport.may_lose_peers() && self.fail_for_exited() | self.fail_for_departed()
    }

    #[inline(never)]
    fn fail_for_departed(&mut self) -> bool {
        let Some(dynamic_peers) = self.transport.dynamic_peers_mut().filter(|it| !it.departed.is_empty())
        else {
            return false;
        };
        let has_departure = dynamic_peers.take_departure();
        let departed = std::mem::take(&mut dynamic_peers.departed);
        for &peer in &departed {
            self.drop_packets_if_gone(peer);
        }
        let is_awaited = |id: RequestId| self.protocol.requests[id].waker.is_some();
        let posted = self.protocol.posted.iter();
        let posted = posted.filter(|&(&id, pattern)| names_sender_by_peer(pattern.context) || is_awaited(id));
        let mut suspects: Vec<RequestId> = posted.map(|(&id, _)| id).collect();
        let mut doomed = Vec::new();
        let dynamic_peers = self.transport.dynamic_peers_mut().expect("some have departed");
        for (id, request) in (0..).zip(self.protocol.requests.entries()) {
            let Some(dynamic_peer) = request.peer.and_then(|peer| dynamic_peers.get(peer)) else {
                continue;
            };
            match request.state {
                TransferState::Sending | TransferState::Receiving | TransferState::Elsewhere
                    if dynamic_peer.presence == Presence::Gone =>
                {
                    doomed.push((id, dynamic_peer.absence()));
                }
                TransferState::Sending
                    if names_sender_by_peer(request.sent_as.context) || request.waker.is_some() =>
                {
                    suspects.push(id)
                }
                _ => {}
            }
        }
        // A send may be doomed only once its queue has emptied. Any other wait puts its peer back on the list.
        let is_backed_up = |&peer: &Peer| !self.protocol.endpoints[peer].queue.is_empty();
        dynamic_peers.departed = departed.into_iter().filter(is_backed_up).collect();
        let has_left = |peer| {
            dynamic_peers.get(peer).is_some_and(|dynamic_peer| dynamic_peer.presence != Presence::Active)
        };
        suspects.retain(|&id| self.protocol.requests[id].peer.is_some_and(has_left));
        doomed.extend(suspects.into_iter().filter_map(|id| Some((id, self.doom_of(id)?))));
        doomed.iter().for_each(|(id, cause)| self.fail(*id, cause));
        has_departure || !doomed.is_empty()
    }

    /// Forgets the packets to and from a dynamic peer that its link will never carry.
    fn drop_packets_if_gone(&mut self, peer: Peer) {
        let dynamic_peers = self.transport.dynamic_peers_mut().expect("it is a dynamic peer");
        if dynamic_peers.get(peer).is_some_and(|dynamic_peer| dynamic_peer.presence == Presence::Gone) {
            let endpoint = &mut self.protocol.endpoints[peer];
            dynamic_peers.packets[0] += std::mem::take(&mut endpoint.queue).len() as u64;
            let incoming = std::mem::replace(&mut endpoint.incoming, Incoming::Nothing);
            self.protocol.traffic.unfinished -= u64::from(!matches!(incoming, Incoming::Nothing));
            self.protocol.backed_up.retain(|&other| other != peer);
        }
    }
}
