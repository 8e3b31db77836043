//! What the protocol needs for dynamic peers, which come and go.
//!
//! Finalizing completes every message between connected processes that has a receive. Each sends the other
//! [`Packet::Close`] three times, and waits for the other's before the next. Packets keep their order, so:
//!
//! 1. The first follows all of its sender's RTSs, and says that it posts no more receives.
//! 2. The second follows all of its CTSs.
//! 3. The third follows all the data that those of the other asked for.

#![forbid(unsafe_code)]

use lull_monitor::status_table::{WaitItem, WaitSnapshot};
use lull_transport::{Header, Peer, PeerAddress, PeerState, Transport};
use rustc_hash::FxHashSet;

use super::dynamic_peers::{DynamicPeer, DynamicPeers, Presence};
use super::{Connection, Router};
use crate::p2p::context::names_sender_by_peer;
use crate::p2p::matching::Envelope;
use crate::p2p::{Endpoint, Limits, P2p, Packet, RequestState, TransferState, weight};

/// Both ends must agree on these, whatever the settings of their jobs.
const LIMITS: Limits = Limits { eager: 64 << 10, window: 1 << 20 };
const CLOSE_ROUNDS: u8 = 3;
/// A rank with more requests than this is taken to depend on its dynamic peers, so that a wait snapshot stays cheap.
const SEARCHED: usize = 256;

/// What a packet to any dynamic peer adds to the traffic counts, until a wait snapshot takes it out again.
fn dynamic_peer_weight() -> u64 {
    weight(u32::MAX as Peer)
}

/// The weight of a packet between the processes of these names.
pub fn pair_weight(from: u64, to: u64) -> u64 {
    weight((weight(from as Peer) as Peer).wrapping_add(to as Peer))
}

/// One end's account of the packets that it has sent and received on a link. Both ends' add up to 0 if none is in
/// flight, and one end's alone never does.
pub fn link_balance(packets: [u64; 2], weights: [u64; 2]) -> u64 {
    let [sent, received] = [0, 1].map(|way| (packets[way] + 1).wrapping_mul(weights[way]));
    sent.wrapping_sub(received)
}

impl P2p<Router> {
    /// Tells the ranks of this job that have a socket to this one that it may exit from now on. Says whether all packets
    /// for them have reached their hosts.
    pub fn settle_with_ranks(&mut self) -> bool {
        for peer in self.transport.linked_ranks().collect::<Vec<_>>() {
            if self.transport.dynamic_peers_mut().is_some_and(|all| all.ranks.note_close(peer)) {
                self.protocol.queue_control(peer, Packet::Close);
            }
        }
        self.flush();
        let mut unsettled: Vec<_> = self.transport.linked_ranks().collect();
        // Asking may start an exchange with the peer, so all are asked.
        unsettled.retain(|&peer| {
            !self.protocol.endpoints[peer].queue.is_empty() || !self.transport.is_flushed(peer)
        });
        unsettled.is_empty()
    }

    /// Adds a peer of another job to the end of the table. `who` is its rank there, and its description.
    pub fn add_dynamic_peer(
        &mut self,
        own_name: u64,
        address: PeerAddress,
        who: (u32, String),
        connection: Connection,
    ) {
        let names = [own_name, address.name];
        let peer = self.transport.add_peer(address).expect("a rank listens before it is introduced");
        self.transport.dynamic_peers_mut().expect("it has just been added").add(names, who, connection);
        let mut endpoint = Endpoint::new((peer, LIMITS));
        endpoint.weight = dynamic_peer_weight();
        self.protocol.endpoints.push(endpoint);
    }

    /// Takes the closing handshake as far as it can go with each dynamic peer that this process has talked to, or has
    /// a receive for. Says whether it is over with all that are still connected.
    pub fn advance_closing(&mut self) -> bool {
        let Some(dynamic_peers) = self.transport.dynamic_peers() else { return true };
        // Nothing stands for any source.
        let sources: FxHashSet<Option<Peer>> =
            self.protocol.posted.iter().map(|(&id, _)| self.protocol.requests[id].peer).collect();
        let may_send = |peer| sources.contains(&Some(peer)) || sources.contains(&None);
        let is_involved = |&(peer, dynamic_peer): &(Peer, &DynamicPeer)| {
            self.transport.peer_state(peer) != PeerState::Unused
                || dynamic_peer.connection.is_connected() && may_send(peer)
        };
        let involved: Vec<_> = dynamic_peers.remaining().filter(is_involved).map(|(peer, _)| peer).collect();
        let mut is_over = true;
        for peer in involved {
            let dynamic_peers = self.transport.dynamic_peers_mut().expect("it has dynamic peers");
            dynamic_peers.is_leaving = true;
            let dynamic_peer = dynamic_peers.get_mut(peer).expect("it is a dynamic peer");
            let ([queued, heard], is_connected) =
                (dynamic_peer.closes, dynamic_peer.connection.is_connected());
            dynamic_peer.closes[0] = CLOSE_ROUNDS.min(heard.saturating_add(1));
            (queued..dynamic_peer.closes[0]).for_each(|_| self.protocol.queue_control(peer, Packet::Close));
            self.flush();
            is_over &=
                !is_connected || heard >= CLOSE_ROUNDS && self.protocol.endpoints[peer].queue.is_empty();
        }
        is_over
    }

    /// Closes all links to dynamic peers, unless a `Close` or an acknowledgement is outstanding. Says whether it did.
    pub fn close_dynamic_peers(&mut self, job_has_network: bool) -> bool {
        let remaining = self.transport.dynamic_peers().into_iter().flat_map(DynamicPeers::remaining);
        let peers: Vec<Peer> = remaining.map(|(peer, _)| peer).collect();
        if !self.advance_closing() || peers.iter().any(|&peer| !self.transport.is_flushed(peer)) {
            return false;
        }
        let unlinked = peers.iter().filter(|&&peer| self.transport.peer_state(peer) == PeerState::Unused);
        let unlinked = unlinked
            .filter_map(|&peer| self.transport.dynamic_peers()?.get(peer))
            .filter(|it| it.connection.is_connected());
        let unlinked_balance =
            unlinked.fold(0, |sum: u64, dynamic_peer| sum.wrapping_add(dynamic_peer.balance()));
        peers.iter().for_each(|&peer| self.transport.close(peer));
        self.transport.stop_listening(job_has_network);
        if let Some(dynamic_peers) = self.transport.dynamic_peers_mut() {
            (dynamic_peers.is_leaving, dynamic_peers.unlinked_balance) = (false, unlinked_balance);
            peers.into_iter().for_each(|peer| dynamic_peers.depart(peer, Presence::Gone));
        }
        self.fail_for_lost_peers();
        true
    }

    /// Adds what the links know to the `snapshot`, and takes the packets to and from dynamic peers out of its balance.
    pub fn account_for_network(&self, own: Peer, awaited: Option<Peer>, snapshot: &mut WaitSnapshot) {
        snapshot.socket_balance = self.transport.socket_balance(own);
        snapshot.is_passive &=
            u32::from(self.protocol.backed_up.iter().all(|&it| self.transport.is_local_peer(it)));
        let Some(dynamic_peers) = self.transport.dynamic_peers() else { return };
        let (sent, received) = (
            dynamic_peers.packets[0].wrapping_mul(dynamic_peer_weight()),
            dynamic_peers.packets[1].wrapping_mul(weight(own)),
        );
        snapshot.balance = snapshot.balance.wrapping_sub(sent).wrapping_add(received);
        let connected =
            dynamic_peers.remaining().filter(|(_, dynamic_peer)| dynamic_peer.connection.is_connected());
        let shares = connected.map(|(_, dynamic_peer)| dynamic_peer.balance());
        snapshot.foreign_balance = shares.fold(dynamic_peers.unlinked_balance, u64::wrapping_add);
        snapshot.is_exposed =
            (dynamic_peers.is_leaving || self.depends_on_dynamic_peers(dynamic_peers, awaited)).into();
        snapshot.is_passive &= u32::from(!dynamic_peers.has_departure());
        for item in snapshot.awaited.iter_mut().chain([&mut snapshot.unreceived]) {
            item.peer = dynamic_peers
                .get(item.peer as Peer)
                .map_or(item.peer, |dynamic_peer| WaitItem::FOREIGN | dynamic_peer.rank);
        }
    }

    /// Whether a packet from a dynamic peer could do more than join the messages that wait.
    fn depends_on_dynamic_peers(&self, dynamic_peers: &DynamicPeers, awaited: Option<Peer>) -> bool {
        let (protocol, requests) = (&self.protocol, self.protocol.requests.entries());
        let is_dynamic_peer = |peer: Option<Peer>| peer.is_some_and(|peer| dynamic_peers.contains(peer));
        let is_pending =
            |it: &&RequestState| !matches!(it.state, TransferState::Done | TransferState::Unused);
        let is_open_to_dynamic_peers = |pattern: Envelope| {
            pattern.source == Envelope::ANY
                && (names_sender_by_peer(pattern.context) || dynamic_peers.senders(pattern.context).is_some())
        };
        let patterns = protocol.posted.iter().map(|(_, pattern)| pattern);
        is_dynamic_peer(awaited)
            || requests.len() > SEARCHED
            || requests.iter().filter(is_pending).any(|request| is_dynamic_peer(request.peer))
            || patterns.chain(protocol.traffic.sought).any(is_open_to_dynamic_peers)
    }
}

/// Whether the packet is the one of [`P2p::advance_closing`].
#[inline]
pub fn is_close(header: Header) -> bool {
    header.0[2] as u8 == blank().0[2] as u8
}

/// Whether the packet names a send of its receiver's.
pub fn is_answer(header: Header) -> bool {
    matches!(Packet::decode(header), Packet::Cts { .. } | Packet::Ack { .. })
}

/// A packet that the progress engine counts, and otherwise ignores.
#[inline]
pub fn blank() -> Header {
    Packet::Close.encode()
}

/// The header with its envelope changed, if it has one.
pub fn readdress(header: Header, change: impl FnOnce(&mut Envelope)) -> Header {
    let mut packet = Packet::decode(header);
    if let Packet::Eager(envelope) | Packet::EagerSync(envelope, _) | Packet::Rts(envelope, _) = &mut packet {
        change(envelope);
    }
    Packet::typed(packet.encode(), Packet::type_code(header))
}
