//! The links to peers of other jobs, which may end before this one does.
//!
//! A process that finalises sends `Close` on each such link. One that ends without it is a failure, unless the two
//! processes have disconnected.

use std::io;
use std::mem::MaybeUninit;
use std::sync::{Arc, Weak};

use lull_transport::{Header, Peer, Sink, Transport, TransportError};
use rustc_hash::FxHashMap;

use super::Connection;
use super::parting::{blank, is_answer, is_close, link_balance, pair_weight, readdress};
use super::remote_ranks::RemoteRanks;
use crate::p2p::context::names_sender_by_peer;
use crate::p2p::{Group, Packet, RequestId};

/// The asker in a ping that no request waits for. Its answer shows that the peer has matched all that came before.
pub const FENCE: RequestId = RequestId::MAX;

/// What can still be expected of a dynamic peer.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Presence {
    /// Anything.
    Active,
    /// No new message and no new receive. Those that it has started can still match, and then complete.
    Finalized,
    /// Nothing, and all that it sent has been read.
    Gone,
}

pub struct DynamicPeer {
    /// Within its job.
    pub rank: u32,
    /// Such as "rank 3 of another job, on b".
    description: String,
    pub connection: Connection,
    pub presence: Presence,
    /// Why its link ended, if that came before any `Close`.
    loss: Option<Box<str>>,
    /// How many rounds of the [closing handshake](super::parting) have been queued for it, and have come from it.
    pub closes: [u8; 2],
    /// The number of packets to it, up to and including the latest [`FENCE`], and whether that has been answered.
    pub fence: Option<(u64, bool)>,
    /// Whether a deferred send to it has been failed. It may yet fetch that, and so name another request.
    pub is_written_off: bool,
    /// Packets to it and from it, and what each of them weighs.
    pub packets: [u64; 2],
    weights: [u64; 2],
}

impl DynamicPeer {
    /// Whether this process is connected to it and has yet to hear its `Close`.
    pub fn is_expected(&self) -> bool {
        self.presence == Presence::Active && self.connection.is_connected()
    }

    /// Why a wait for it is in vain.
    pub fn absence(&self) -> String {
        match &self.loss {
            Some(cause) => format!("{}, has gone or cannot be reached ({cause})", self.description),
            None => format!("{}, has finalized", self.description),
        }
    }

    /// This process's share of the link's balance.
    pub fn balance(&self) -> u64 {
        link_balance(self.packets, self.weights)
    }
}

/// All the peers of other jobs that this process has met.
pub struct DynamicPeers {
    /// The number of the first, which is the size of the job.
    first: Peer,
    all: Vec<DynamicPeer>,
    /// Their packets come through the same sockets.
    pub(super) ranks: RemoteRanks,
    /// By context, who can send to this process in each communicator that has dynamic peers.
    senders: FxHashMap<u64, Weak<Group>>,
    /// Those that have left, and whose requests are to be looked through.
    pub departed: Vec<Peer>,
    /// Whether one has left since the requests were last looked through.
    has_departure: bool,
    pub(super) has_ever_lost: bool,
    /// The balances of the connected dynamic peers that had no link when this process finalised, and so cannot know of
    /// it.
    pub unlinked_balance: u64,
    /// Whether this process is in its closing handshakes.
    pub is_leaving: bool,
    /// The packets to all dynamic peers and from them.
    pub packets: [u64; 2],
}

impl DynamicPeers {
    pub(super) fn new(first: Peer) -> Self {
        let (all, ranks, senders, departed, unlinked_balance, packets) = Default::default();
        Self {
            first,
            all,
            ranks,
            senders,
            departed,
            has_departure: false,
            has_ever_lost: false,
            unlinked_balance,
            is_leaving: false,
            packets,
        }
    }

    /// `names` are this process's and the dynamic peer's.
    pub(super) fn add(
        &mut self,
        names: [u64; 2],
        (rank, description): (u32, String),
        connection: Connection,
    ) {
        self.all.push(DynamicPeer {
            rank,
            description,
            connection,
            presence: Presence::Active,
            loss: None,
            closes: [0; 2],
            fence: None,
            is_written_off: false,
            packets: [0; 2],
            weights: [pair_weight(names[0], names[1]), pair_weight(names[1], names[0])],
        });
    }

    /// Whether the peer is one.
    #[inline]
    pub fn contains(&self, peer: Peer) -> bool {
        peer >= self.first
    }

    /// The peer, if it is one.
    pub fn get(&self, peer: Peer) -> Option<&DynamicPeer> {
        self.all.get(peer.checked_sub(self.first)?)
    }

    /// The same, for changing it.
    pub fn get_mut(&mut self, peer: Peer) -> Option<&mut DynamicPeer> {
        self.all.get_mut(peer.checked_sub(self.first)?)
    }

    /// Those whose links have not ended, with their numbers.
    pub fn remaining(&self) -> impl Iterator<Item = (Peer, &DynamicPeer)> {
        (self.first..).zip(&self.all).filter(|(_, dynamic_peer)| dynamic_peer.presence != Presence::Gone)
    }

    /// Notes who can send to this process in a new communicator, for as long as `senders` lives.
    pub fn register(&mut self, context: u64, senders: &Arc<Group>) {
        self.senders.retain(|_, group| group.strong_count() > 0);
        // A communicator lends its context to those that are being made from it.
        self.senders.entry(context).or_insert_with(|| Arc::downgrade(senders));
    }

    /// Who can send point-to-point messages in this context, if its communicator has dynamic peers.
    pub fn senders(&self, context: u64) -> Option<Arc<Group>> {
        self.senders.get(&context)?.upgrade()
    }

    /// Whether a dynamic peer has left, and the progress engine has yet to act on it.
    pub fn has_departure(&self) -> bool {
        self.has_departure
    }

    /// The same, for the progress engine.
    pub fn take_departure(&mut self) -> bool {
        std::mem::take(&mut self.has_departure)
    }

    /// Notes that the dynamic peer has come this far.
    pub fn depart(&mut self, peer: Peer, presence: Presence) {
        let dynamic_peer = &mut self.all[peer - self.first];
        dynamic_peer.presence = dynamic_peer.presence.max(presence);
        (self.has_departure, self.has_ever_lost) = (true, true);
        self.note_wait(peer);
    }

    fn lose(&mut self, peer: Peer, cause: &io::Error) {
        let dynamic_peer = &mut self.all[peer - self.first];
        if dynamic_peer.presence == Presence::Active {
            dynamic_peer.loss = Some(cause.to_string().into());
        }
        self.depart(peer, Presence::Gone);
    }

    /// Has the progress engine look through the peer's requests at its next poll, if the peer has left.
    pub fn note_wait(&mut self, peer: Peer) {
        if self.get(peer).is_some_and(|dynamic_peer| dynamic_peer.presence != Presence::Active)
            && !self.departed.contains(&peer)
        {
            self.departed.push(peer);
        }
    }

    #[inline]
    pub(super) fn poll(
        &mut self,
        transport: &mut impl Transport,
        sink: &mut impl Sink,
    ) -> Result<bool, TransportError> {
        transport.poll(&mut DynamicPeerSink { dynamic_peers: self, sink }).or_else(|error| self.judge(error))
    }

    /// A link on which nothing was ever heard may have been opened just as its other end finalised.
    #[cold]
    fn judge(&mut self, TransportError { peer, cause }: TransportError) -> Result<bool, TransportError> {
        let is_excused = !self.contains(peer) && self.ranks.excuses(peer, cause.kind());
        match self.get(peer) {
            None if is_excused => Ok(true),
            None => Err(TransportError { peer, cause }),
            Some(dynamic_peer) if dynamic_peer.is_expected() && dynamic_peer.packets[1] > 0 => {
                Err(TransportError {
                    peer,
                    cause: io::Error::other(format!("{}: {cause}", dynamic_peer.description)),
                })
            }
            Some(_) => {
                self.lose(peer, &cause);
                Ok(true)
            }
        }
    }

    /// Says whether a packet to a dynamic peer has gone. One that cannot stays queued, until the progress engine fails
    /// its request.
    #[inline]
    pub(super) fn note_send(
        &mut self,
        peer: Peer,
        sent: Result<bool, TransportError>,
        is_open: bool,
    ) -> bool {
        match sent {
            Ok(has_gone) => {
                self.all[peer - self.first].packets[0] += u64::from(has_gone);
                self.packets[0] += u64::from(has_gone);
                return has_gone;
            }
            // Reading the link to its end will tell what became of the dynamic peer.
            Err(_) if is_open || self.all[peer - self.first].packets[1] > 0 => self.note_wait(peer),
            Err(error) => self.lose(peer, &error.cause),
        }
        false
    }
}

/// Passes packets on, and puts those of dynamic peers into this process's terms.
struct DynamicPeerSink<'a, S> {
    dynamic_peers: &'a mut DynamicPeers,
    sink: &'a mut S,
}

impl<S: Sink> Sink for DynamicPeerSink<'_, S> {
    #[inline]
    fn begin(&mut self, peer: Peer, mut header: Header, size: usize, first: &[u8]) {
        if let Some(dynamic_peer) = self.dynamic_peers.get_mut(peer) {
            let rank = dynamic_peer.rank;
            dynamic_peer.packets[1] += 1;
            if is_close(header) {
                dynamic_peer.closes[1] = dynamic_peer.closes[1].saturating_add(1);
                self.dynamic_peers.depart(peer, Presence::Finalized);
            } else if header == (Packet::Ack { send: FENCE }).encode() {
                dynamic_peer.fence.iter_mut().for_each(|(_, is_answered)| *is_answered = true);
                self.dynamic_peers.depart(peer, Presence::Finalized);
                header = blank();
            } else if dynamic_peer.is_written_off && is_answer(header) {
                header = blank();
            }
            self.dynamic_peers.packets[1] += 1;
            header = readdress(header, |envelope| {
                if names_sender_by_peer(envelope.context) {
                    // It is the sender's own number, mixed with a digest.
                    envelope.source ^= rank ^ peer as u32;
                }
            });
        } else {
            self.dynamic_peers.ranks.note_arrival(peer, is_close(header));
        }
        self.sink.begin(peer, header, size, first);
    }

    #[inline]
    fn more(&mut self, peer: Peer, bytes: &[u8]) {
        self.sink.more(peer, bytes);
    }

    #[inline]
    fn recv_buffer(&mut self, peer: Peer) -> Option<&mut [MaybeUninit<u8>]> {
        self.sink.recv_buffer(peer)
    }

    #[inline]
    unsafe fn commit(&mut self, peer: Peer, count: usize) {
        // SAFETY: the caller's promise.
        unsafe { self.sink.commit(peer, count) };
    }

    fn accessed(&mut self, token: u32) {
        self.sink.accessed(token);
    }

    #[inline]
    fn should_pause(&self) -> bool {
        self.sink.should_pause()
    }
}
