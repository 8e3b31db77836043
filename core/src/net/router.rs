//! The transports of one rank, as one.

use std::io;
use std::mem::MaybeUninit;
use std::time::{Duration, Instant};

use lull_shm_transport::{CollSlots, SharedHeap, SharesMemory, ShmTransport};
use lull_tcp_transport::{KeyPair, Listener};
use lull_transport::{
    Access, Cursor, Header, Payload, Peer, PeerAddress, PeerState, RemoteKey, Sink, Solicitation, Transport,
    TransportError, WaitSource,
};
use rustc_hash::FxHashSet;

use super::WaitSet;
use super::dynamic_peers::DynamicPeers;
use super::knocks::Knocks;
use super::network::NetworkTransport;
use crate::p2p::RequestId;

/// Polling sockets takes a system call, which costs more than a message in shared memory. So a rank with
/// local peers pauses between such polls for this fraction of the time since the sockets were last used ...
const PAUSE_DIVISOR: u32 = 16;
/// ... but no longer than this.
const LONGEST_PAUSE: Duration = Duration::from_micros(20);
/// Even reading the clock would show, so while shared memory is in use so many polls pass without it.
const BLIND_POLLS: u32 = 16;

/// Routes each peer's frames to the transport that reaches it.
pub struct Router {
    shm: ShmTransport,
    /// Each peer's place in this rank's shared memory, if it has one.
    places: Vec<Option<u32>>,
    network: Option<Box<Netmod>>,
    /// Whether the network has ever had a dynamic peer.
    has_dynamic_peers: bool,
    /// The ranks of this job that have left it and exited, and whose last frames have been delivered.
    pub(super) exited: FxHashSet<Peer>,
    /// Whether the requests that wait for those are to be looked through.
    pub(super) has_new_exit: bool,
    /// Those of them that futures have asked about since.
    pub(super) stranded: Vec<RequestId>,
    /// Whether there are such ranks or dynamic peers.
    may_lose_peers: bool,
    wait_set: WaitSet,
    pub(super) knocks: Knocks,
    /// Whether a long transfer or a handshake may have begun since that was last asked.
    expects_long_transfer: bool,
}

/// The way to the peers that share no memory with this rank.
struct Netmod {
    transport: NetworkTransport,
    dynamic_peers: DynamicPeers,
    has_local_peers: bool,
    /// Whether shared memory has been in use since the clock was last read.
    is_busy: bool,
    /// How many more polls may pass without the clock.
    blind_polls: u32,
    /// When the sockets were last used; nothing if that was since the clock was last read.
    used: Option<Instant>,
    /// When they are next polled; nothing if at once.
    due: Option<Instant>,
}

impl Router {
    /// `local_peers` are the peers that share `shm`, in the order of their places, in a job of `size`.
    pub fn new(shm: ShmTransport, local_peers: &[Peer], size: usize) -> Self {
        let mut places = vec![None; size];
        (0..).zip(local_peers).for_each(|(place, &peer)| places[peer] = Some(place));
        let wait_set = WaitSet::new(&shm);
        let (network, has_dynamic_peers, exited, has_new_exit, stranded, may_lose_peers) = Default::default();
        Self {
            shm,
            places,
            network,
            has_dynamic_peers,
            exited,
            has_new_exit,
            stranded,
            may_lose_peers,
            wait_set,
            knocks: Knocks::default(),
            expects_long_transfer: false,
        }
    }

    /// Reaches all other peers through this transport.
    pub(super) fn add_network(&mut self, transport: NetworkTransport) -> io::Result<()> {
        self.wait_set.add(&transport)?;
        self.expect_long_transfer();
        let dynamic_peers = DynamicPeers::new(self.places.len());
        let has_local_peers = self.places.iter().flatten().count() > 1;
        let network = Netmod {
            transport,
            dynamic_peers,
            has_local_peers,
            is_busy: false,
            blind_polls: 0,
            used: None,
            due: None,
        };
        self.network = Some(Box::new(network));
        Ok(())
    }

    /// Takes the end of a link for a death unless the rank has said that it leaves. Links to `neighbours` are open.
    pub(super) fn guard(&mut self, neighbours: &[Peer]) {
        let Some(all) = self.dynamic_peers_mut() else { return };
        all.ranks.is_guarding = true;
        neighbours.iter().for_each(|&peer| all.ranks.add_neighbour(peer));
    }

    /// Notes that ranks may exit while this one goes on. Without lull's launcher, only a link will tell.
    pub fn expect_exits(&mut self) {
        if let Some(all) = self.dynamic_peers_mut().filter(|all| all.ranks.is_guarding) {
            all.ranks.expects_exits = true;
            self.may_lose_peers = true;
        }
    }

    /// Whether a wait for a rank must then open one.
    pub(super) fn expects_exits(&self) -> bool {
        self.network.as_ref().is_some_and(|network| network.dynamic_peers.ranks.expects_exits)
    }

    /// [Listens](NetworkTransport::listen) for other jobs on behalf of `rank`, and gives the business card.
    pub fn listen(
        &mut self,
        rank: Peer,
        mut listener: Option<Listener>,
        identity: Option<(u64, KeyPair)>,
    ) -> io::Result<String> {
        if let Some(listener) = listener.take_if(|_| self.network.is_none()) {
            self.add_network(NetworkTransport::for_dynamic_peers(listener, rank, self.places.len())?)?;
        }
        self.network.as_mut().ok_or(io::ErrorKind::NotConnected)?.transport.listen(listener, identity)
    }

    /// Undoes that.
    pub(super) fn stop_listening(&mut self, job_has_network: bool) {
        self.network.iter_mut().for_each(|network| network.transport.stop_listening(job_has_network));
    }

    /// What is known of the peers of other jobs, if there are any.
    #[inline(always)]
    pub fn dynamic_peers(&self) -> Option<&DynamicPeers> {
        self.has_dynamic_peers.then(|| self.network.as_ref().map(|network| &network.dynamic_peers))?
    }

    /// The same, for changing it.
    pub fn dynamic_peers_mut(&mut self) -> Option<&mut DynamicPeers> {
        self.network.as_mut().map(|network| &mut network.dynamic_peers)
    }

    /// The ranks of this job to which a socket is open.
    pub fn linked_ranks(&self) -> impl Iterator<Item = Peer> {
        self.network.iter().flat_map(|it| it.dynamic_peers.ranks.peers().filter(|&peer| it.is_open(peer)))
    }

    /// The share of the rank `own` in a sum that is 0 if no frame is in flight on those sockets.
    pub fn socket_balance(&self, own: Peer) -> u64 {
        self.network
            .as_ref()
            .map_or(0, |network| network.dynamic_peers.ranks.balance(own, &network.transport))
    }

    /// Whether the peer shares memory with this rank.
    pub fn is_local_peer(&self, peer: Peer) -> bool {
        self.places[peer].is_some()
    }

    /// Whether it does, and seems to be running on another core than the caller.
    pub fn runs_elsewhere(&self, peer: Peer) -> bool {
        self.places[peer].is_some_and(|place| self.shm.doorbell().runs_elsewhere(place as usize))
    }

    /// Whether a wait might be for a process that has gone.
    #[inline(always)]
    pub fn may_lose_peers(&self) -> bool {
        self.may_lose_peers
    }

    #[cold]
    fn note_exit(&mut self, rank: Peer) {
        self.exited.insert(rank);
        (self.may_lose_peers, self.has_new_exit) = (true, true);
    }

    /// A rank that has left can come back until its link ends.
    #[cold]
    fn look_for_remote_exits(&mut self) {
        let Some(Netmod { transport, dynamic_peers, .. }) = self.network.as_deref_mut() else { return };
        let is_closed = |rank: &mut Peer| transport.peer_state(*rank) == PeerState::Closed;
        let exited: Vec<_> = dynamic_peers.ranks.leaving.extract_if(.., is_closed).collect();
        exited.into_iter().for_each(|rank| self.note_exit(rank));
    }

    /// Whether any has.
    pub fn has_lost_peers(&self) -> bool {
        !self.exited.is_empty()
            || self.dynamic_peers().is_some_and(|dynamic_peers| dynamic_peers.has_ever_lost)
    }

    /// The transport within the host, which has the rank's presence.
    #[inline(always)]
    pub fn shm(&self) -> &ShmTransport {
        &self.shm
    }

    #[inline(always)]
    pub fn shm_mut(&mut self) -> &mut ShmTransport {
        &mut self.shm
    }

    pub fn has_network(&self) -> bool {
        self.network.is_some()
    }

    /// Whether the network has no work of which its wait source will not tell. The next poll looks at all of it.
    /// The router must not be armed.
    pub fn is_network_idle(&mut self) -> bool {
        self.network.as_mut().is_none_or(|network| {
            let is_idle = network.transport.arm();
            network.transport.disarm();
            network.due = None;
            is_idle
        })
    }

    /// Notes that frames may come which must be taken even while the program computes.
    #[inline(always)]
    pub fn expect_long_transfer(&mut self) {
        self.expects_long_transfer = true;
    }

    pub fn take_long_transfer(&mut self) -> bool {
        std::mem::take(&mut self.expects_long_transfer)
    }

    /// Whether there is such a note, or a local peer to solicit.
    #[inline(always)]
    pub fn needs_hand_over(&self) -> bool {
        self.expects_long_transfer | self.shm.owes_solicitations()
    }

    /// Where to sleep while this router is armed.
    pub fn wait_set(&self) -> WaitSet {
        self.wait_set.clone()
    }

    /// Its arguments stay in registers, which a closure's would not on the way to shared memory.
    #[inline(never)]
    fn send_plainly_far<P: Payload + ?Sized>(
        &mut self,
        peer: Peer,
        header: Header,
        payload: &P,
        cursor: &mut Cursor,
    ) -> Result<bool, TransportError> {
        self.send_far(peer, cursor, |network, cursor| network.send(peer, header, payload, cursor))
    }

    /// The network, if it is the way to the peer.
    fn network_to(&mut self, peer: Peer) -> Option<&mut Netmod> {
        self.network.as_deref_mut().filter(|_| self.places[peer].is_none())
    }

    #[inline(always)]
    fn send_far(
        &mut self,
        peer: Peer,
        cursor: &mut Cursor,
        send: impl FnOnce(&mut NetworkTransport, &mut Cursor) -> Result<bool, TransportError>,
    ) -> Result<bool, TransportError> {
        let Some(network) = &mut self.network else {
            return Err(TransportError { peer, cause: io::Error::other("this rank has left the job") });
        };
        let before = *cursor;
        let sent = send(&mut network.transport, cursor);
        let has_failed = sent.is_err();
        let is_open = !has_failed || network.is_open(peer);
        let gone = if network.dynamic_peers.contains(peer) {
            network.dynamic_peers.note_send(peer, sent, is_open)
        } else {
            network.dynamic_peers.ranks.note_send(peer, sent, is_open)?
        };
        if *cursor != before {
            (network.used, network.due) = (None, None);
        }
        if has_failed {
            self.look_for_remote_exits();
        }
        Ok(gone)
    }
}

impl Netmod {
    fn is_open(&self, peer: Peer) -> bool {
        self.transport.peer_state(peer) == PeerState::Open
    }

    #[inline]
    fn poll(&mut self, sink: &mut impl Sink, is_busy: bool) -> Result<bool, TransportError> {
        self.is_busy |= is_busy;
        if self.blind_polls > 0 && self.due.is_some() {
            self.blind_polls -= 1;
            return Ok(false);
        }
        self.poll_if_due(sink)
    }

    #[inline(never)]
    fn poll_if_due(&mut self, sink: &mut impl Sink) -> Result<bool, TransportError> {
        if !self.has_local_peers {
            return self.dynamic_peers.poll(&mut self.transport, sink);
        }
        self.blind_polls = if std::mem::take(&mut self.is_busy) { BLIND_POLLS } else { 0 };
        let now = Instant::now();
        if self.due.is_some_and(|due| now < due) {
            return Ok(false);
        }
        let unused = now - *self.used.get_or_insert(now);
        self.due = Some(now + (unused / PAUSE_DIVISOR).min(LONGEST_PAUSE));
        let moved = self.dynamic_peers.poll(&mut self.transport, sink)?;
        if moved {
            (self.used, self.due) = (None, None);
        }
        Ok(moved)
    }
}

impl Transport for Router {
    #[inline(always)]
    fn send<P: Payload + ?Sized>(
        &mut self,
        peer: Peer,
        header: Header,
        payload: &P,
        cursor: &mut Cursor,
    ) -> Result<bool, TransportError> {
        match self.places[peer] {
            Some(place) => self.shm.send(place as usize, header, payload, cursor),
            None => self.send_plainly_far(peer, header, payload, cursor),
        }
    }

    #[inline(always)]
    fn poll(&mut self, sink: &mut impl Sink) -> Result<bool, TransportError> {
        let moved = self.shm.poll(sink).unwrap_or_else(|exit| {
            self.note_exit(exit.peer);
            true
        });
        let Some(network) = &mut self.network else { return Ok(moved) };
        let has_moved = network.poll(sink, moved)?;
        self.expects_long_transfer |= network.transport.has_callers();
        if !has_moved {
            return Ok(moved);
        }
        if !network.dynamic_peers.ranks.leaving.is_empty() {
            self.look_for_remote_exits();
        }
        Ok(true)
    }

    fn arm(&mut self) -> bool {
        if self.has_new_exit {
            return false;
        }
        let Some(network) = &mut self.network else { return self.shm.arm() };
        self.wait_set.note_network_armed();
        network.due = None;
        if network.dynamic_peers.has_departure() || !network.transport.arm() {
            return false;
        }
        let is_armed = self.shm.arm();
        if !is_armed {
            network.transport.disarm();
        }
        is_armed
    }

    fn disarm(&mut self) {
        self.shm.disarm();
        if let Some(network) = &mut self.network {
            network.transport.disarm();
            network.due = None;
        }
    }

    fn wait_source(&self) -> io::Result<Box<dyn WaitSource>> {
        Ok(Box::new(self.wait_set.clone()))
    }

    fn prefers_eager(&mut self, peer: Peer, is_blocked: bool) -> bool {
        match self.places[peer] {
            Some(place) => self.shm.prefers_eager(place as usize, is_blocked),
            None => self.network.as_mut().is_some_and(|it| it.transport.prefers_eager(peer, is_blocked)),
        }
    }

    fn expose(&mut self, peer: Peer, bytes: *const u8) -> Option<RemoteKey> {
        self.shm.expose(self.places[peer]? as usize, bytes)
    }

    fn withdraw_keys(&mut self) {
        self.shm.withdraw_keys();
    }

    fn read(&mut self, peer: Peer, key: RemoteKey, into: &mut [MaybeUninit<u8>], is_blocked: bool) -> bool {
        self.places[peer].is_some_and(|place| self.shm.read(place as usize, key, into, is_blocked))
    }

    unsafe fn offer(&mut self, peer: Peer, into: *mut [u8]) -> Option<RemoteKey> {
        // SAFETY: the caller's promise.
        unsafe { self.network_to(peer)?.transport.offer(peer, into) }
    }

    unsafe fn send_into<P: Payload + ?Sized>(
        &mut self,
        peer: Peer,
        header: Header,
        payload: &P,
        key: RemoteKey,
        cursor: &mut Cursor,
    ) -> Result<bool, TransportError> {
        // SAFETY: the caller's promise.
        self.send_far(peer, cursor, |network, cursor| unsafe {
            network.send_into(peer, header, payload, key, cursor)
        })
    }

    fn shortest_access(&self) -> Option<usize> {
        self.network.as_ref()?.transport.shortest_access()
    }

    unsafe fn register(&mut self, bytes: *mut [u8]) -> Option<RemoteKey> {
        // SAFETY: the caller's promise.
        unsafe { self.network.as_mut()?.transport.register(bytes) }
    }

    fn deregister(&mut self, key: RemoteKey) {
        self.network.iter_mut().for_each(|network| network.transport.deregister(key));
    }

    unsafe fn start_access(&mut self, access: Access, token: u32) -> bool {
        let Some(network) = self.network_to(access.peer) else { return false };
        (network.used, network.due) = (None, None);
        // SAFETY: the caller's promise.
        unsafe { network.transport.start_access(access, token) }
    }

    fn solicit(&mut self, peer: Peer, why: Solicitation) {
        self.expect_long_transfer();
        match self.places[peer] {
            Some(place) => self.shm.solicit(place as usize, why),
            None if why == Solicitation::Unexpected => self.knocks.plan(peer),
            None => {}
        }
    }

    fn knock(&mut self, peer: Peer) {
        self.network.iter_mut().for_each(|network| network.transport.knock(peer));
    }

    fn has_callers(&self) -> bool {
        self.network.as_ref().is_some_and(|network| network.transport.has_callers())
    }

    fn round_trip(&self, peer: Peer) -> Duration {
        self.network.as_ref().map_or(Duration::ZERO, |network| network.transport.round_trip(peer))
    }

    fn add_peer(&mut self, address: PeerAddress) -> io::Result<Peer> {
        let peer = self.network.as_mut().ok_or(io::ErrorKind::NotConnected)?.transport.add_peer(address)?;
        self.places.push(None);
        (self.has_dynamic_peers, self.may_lose_peers) = (true, true);
        Ok(peer)
    }

    fn peer_state(&self, peer: Peer) -> PeerState {
        match (self.places[peer], &self.network) {
            (Some(place), _) => self.shm.peer_state(place as usize),
            (None, Some(network)) => network.transport.peer_state(peer),
            (None, None) => PeerState::Unused,
        }
    }

    fn is_flushed(&mut self, peer: Peer) -> bool {
        self.network_to(peer).is_none_or(|network| network.transport.is_flushed(peer))
    }

    fn close(&mut self, peer: Peer) {
        self.network.iter_mut().for_each(|network| network.transport.close(peer));
    }
}

impl SharesMemory for Router {
    fn coll_slots(&self) -> CollSlots {
        self.shm.coll_slots()
    }

    fn announce_exit(&self) {
        self.shm.announce_exit();
    }

    fn shared_heap(&self) -> SharedHeap {
        self.shm.shared_heap()
    }
}
