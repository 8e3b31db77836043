//! The transport's state, polling and sleeping.

mod lifelines;
mod receiving;
mod sending;

use std::collections::VecDeque;
use std::io;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use lull_tcp_transport::TcpTransport;
use lull_transport::{
    Access, Cursor, Header, Payload, Peer, PeerAddress, PeerState, RemoteKey, Sink, Transport,
    TransportError, WaitSource,
};

use crate::connection::Connection;
use crate::fabric::{Fabric, Transfer};
use crate::wait_descriptor::WaitDescriptor;
use receiving::Arrival;

/// The longest nap where the provider has no wait object, and where it has one that may not tell of all that is awaited.
const LONGEST_BLIND_NAP: Duration = Duration::from_millis(4);
const LONGEST_NAP: Duration = Duration::from_millis(32);

/// A rank that polls looks at its lifelines this often, and reads the clock for that after so many busy polls.
const LIFELINE_PERIOD: Duration = Duration::from_micros(200);
const BUSY_POLLS: u32 = 64;

/// A shorter frame is copied through cells sooner than its buffers are registered, at both ends.
const SHORTEST_PINNED_FRAME: usize = 256 << 10;
/// Without an adapter, a shorter access is better sent together with others.
const SHORTEST_SOFTWARE_ACCESS: usize = 32 << 10;

/// What a poll has yet to tell, in order.
enum Event {
    Arrival(Arrival),
    Accessed(u32),
    Failure(TransportError),
}

/// Frames, remote reads and remote writes over a [`Fabric`]. Peers of other jobs are reached over TCP.
///
/// The first frame for a peer goes only once that peer has polled. An error of the endpoint itself names this rank as
/// the peer.
pub struct RdmaTransport {
    /// Transfers that have yet to be posted. Their registrations end before the fabric does.
    unposted: VecDeque<Box<Transfer>>,
    fabric: Fabric,
    is_hardware: bool,
    lifelines: TcpTransport,
    me: Peer,
    timeout: Duration,
    /// Whether it is an error that a rank closes its lifeline.
    reports_ends: bool,
    has_dynamic_peers: bool,
    connections: Connections,
    events: VecDeque<Event>,
    wait_descriptor: WaitDescriptor,
    /// Whether a blocked frame is worth trying again.
    is_resumable: bool,
    /// Whether the provider has had no room since the rank last slept. It need not tell when it has some again.
    was_refused: bool,
    /// When the lifelines are next polled; nothing if at once.
    lifelines_due: Option<Instant>,
    busy_polls: u32,
}

/// A connection for each rank that this one has talked to.
struct Connections {
    all: Vec<Option<Box<Connection>>>,
    /// Those that may have [chores](Connection::has_chores).
    listed: Vec<Peer>,
}

impl Connections {
    #[inline]
    fn get(&self, peer: Peer) -> Option<&Connection> {
        self.all.get(peer)?.as_deref()
    }

    #[inline]
    fn get_mut(&mut self, peer: Peer) -> Option<&mut Connection> {
        self.all.get_mut(peer)?.as_deref_mut()
    }

    /// Gives the connection, which is made if need be, and has it looked after.
    fn list(&mut self, peer: Peer) -> io::Result<&mut Connection> {
        let connection = match &mut self.all[peer] {
            Some(connection) => connection,
            none => none.insert(Box::new(Connection::new()?)),
        };
        if !std::mem::replace(&mut connection.is_listed, true) {
            self.listed.push(peer);
        }
        Ok(connection)
    }
}

impl RdmaTransport {
    /// The transport of rank `me` in a job of `size` ranks, all of which have opened the same provider. A fabric that is
    /// silent for the `timeout` while a lifeline is not counts as cut.
    pub fn new(
        fabric: Fabric,
        mut lifelines: TcpTransport,
        me: Peer,
        size: usize,
        timeout: Duration,
    ) -> io::Result<Self> {
        Ok(Self {
            wait_descriptor: WaitDescriptor::new(fabric.descriptor().into_iter().chain([lifelines.as_fd()]))?,
            unposted: VecDeque::new(),
            is_hardware: fabric.provider().is_hardware(),
            fabric,
            reports_ends: lifelines.report_ends(true),
            lifelines,
            me,
            timeout,
            has_dynamic_peers: false,
            connections: Connections { all: (0..size).map(|_| None).collect(), listed: Vec::new() },
            events: VecDeque::new(),
            is_resumable: false,
            was_refused: false,
            lifelines_due: None,
            busy_polls: 0,
        })
    }

    /// The transport of its lifelines, which also listens for other jobs.
    pub fn tcp(&mut self) -> &mut TcpTransport {
        &mut self.lifelines
    }

    /// Gives up the fabric, before any frame has been sent.
    pub fn into_tcp(mut self) -> TcpTransport {
        self.lifelines.report_ends(self.reports_ends);
        self.lifelines
    }

    #[inline]
    fn is_rank(&self, peer: Peer) -> bool {
        peer < self.connections.all.len()
    }

    /// Closes the connection, and has that reported after what has arrived so far.
    #[cold]
    fn fail(&mut self, peer: Peer, cause: io::Error) {
        let was_closed = self
            .connections
            .get_mut(peer)
            .is_some_and(|connection| std::mem::replace(&mut connection.is_closed, true));
        self.is_resumable = true;
        if !was_closed && (self.reports_ends || cause.kind() != io::ErrorKind::ConnectionAborted) {
            self.events.push_back(Event::Failure(TransportError { peer, cause }));
        }
    }

    /// Whether there is work of which no descriptor will tell.
    #[inline]
    fn has_work(&self) -> bool {
        !self.events.is_empty() || self.is_resumable
    }

    /// Whether something is awaited of which none may ever tell.
    #[inline]
    fn needs_naps(&self) -> bool {
        self.was_refused || !self.unposted.is_empty() || !self.connections.listed.is_empty()
    }

    fn longest_nap(&self) -> Option<Duration> {
        let provider = self.fabric.provider();
        if !provider.has_wait_object || !provider.is_connected() && self.fabric.is_busy() {
            return Some(LONGEST_BLIND_NAP);
        }
        self.needs_naps().then_some(LONGEST_NAP)
    }

    /// Wakes a thread that sleeps on the source if this one leaves work behind.
    #[inline]
    fn pass_on_work(&mut self) {
        if !self.wait_descriptor.is_ringing()
            && (self.has_work() || self.needs_naps() && !self.wait_descriptor.is_timed())
        {
            self.wait_descriptor.ring();
        }
    }

    #[inline]
    fn are_lifelines_due(&mut self, is_busy: bool) -> bool {
        if self.has_dynamic_peers {
            return true;
        }
        self.busy_polls = if is_busy { (self.busy_polls + 1) % BUSY_POLLS } else { 0 };
        self.busy_polls == 0 && self.lifelines_due.is_none_or(|due| due <= Instant::now())
    }

    #[inline]
    fn send_frame(
        &mut self,
        peer: Peer,
        send: impl FnOnce(&mut Self) -> io::Result<bool>,
    ) -> Result<bool, TransportError> {
        let outcome = send(self);
        if let Some(connection) = self.connections.get_mut(peer) {
            connection.is_blocked = matches!(outcome, Ok(false));
        }
        self.pass_on_work();
        outcome.map_err(|cause| TransportError { peer, cause })
    }
}

impl Transport for RdmaTransport {
    #[inline]
    fn send<P: Payload + ?Sized>(
        &mut self,
        peer: Peer,
        header: Header,
        payload: &P,
        cursor: &mut Cursor,
    ) -> Result<bool, TransportError> {
        if !self.is_rank(peer) {
            return self.lifelines.send(peer, header, payload, cursor);
        }
        self.send_frame(peer, |this| this.send_cells(peer, header, payload, None, cursor))
    }

    fn poll(&mut self, sink: &mut impl Sink) -> Result<bool, TransportError> {
        if self.events.is_empty() {
            self.post_receives();
            self.reap();
        }
        if !self.unposted.is_empty() {
            self.post_transfers();
        }
        let is_busy = !self.events.is_empty();
        let delivered = self.deliver_events(sink);
        let tended = delivered.and_then(|()| match self.are_lifelines_due(is_busy) {
            true => self.tend_lifelines(sink, !is_busy),
            false => Ok(false),
        });
        let moved = is_busy | std::mem::take(&mut self.is_resumable);
        if moved {
            self.wait_descriptor.shorten_naps();
        }
        self.pass_on_work();
        Ok(tended? | moved)
    }

    fn arm(&mut self) -> bool {
        self.lifelines_due = None;
        self.post_receives();
        // A provider that fails here fails the next read too.
        let is_idle = !self.has_work() && self.fabric.try_wait().unwrap_or(false) && self.lifelines.arm();
        if is_idle {
            self.wait_descriptor.silence(self.longest_nap());
            self.was_refused = false;
        } else {
            self.wait_descriptor.ring();
        }
        is_idle
    }

    fn disarm(&mut self) {
        self.lifelines.disarm();
        self.lifelines_due = None;
    }

    fn wait_source(&self) -> io::Result<Box<dyn WaitSource>> {
        self.wait_descriptor.source()
    }

    unsafe fn offer(&mut self, peer: Peer, into: *mut [u8]) -> Option<RemoteKey> {
        let shortest = if self.is_hardware { SHORTEST_PINNED_FRAME } else { SHORTEST_SOFTWARE_ACCESS };
        let is_worth_it = self.is_rank(peer) && into.len() >= shortest;
        // SAFETY: the caller's promise, and the frame ends the key.
        is_worth_it.then(|| unsafe { self.fabric.expose(into, false) })?
    }

    unsafe fn send_into<P: Payload + ?Sized>(
        &mut self,
        peer: Peer,
        header: Header,
        payload: &P,
        key: RemoteKey,
        cursor: &mut Cursor,
    ) -> Result<bool, TransportError> {
        self.send_frame(peer, |this| {
            // SAFETY: the caller's promise.
            let is_ready = *cursor != Cursor::default() || unsafe { this.place(peer, payload, key) }?;
            Ok(is_ready && this.send_cells(peer, header, payload, Some(key), cursor)?)
        })
    }

    unsafe fn register(&mut self, bytes: *mut [u8]) -> Option<RemoteKey> {
        // SAFETY: the caller's promise.
        unsafe { self.fabric.expose(bytes, true) }
    }

    fn deregister(&mut self, key: RemoteKey) {
        self.fabric.revoke(key);
    }

    fn shortest_access(&self) -> Option<usize> {
        Some(if self.is_hardware { 1 } else { SHORTEST_SOFTWARE_ACCESS })
    }

    unsafe fn start_access(&mut self, access: Access, token: u32) -> bool {
        // SAFETY: the caller's promise.
        let has_started = unsafe { self.start_transfer(access, Some(token)) };
        self.pass_on_work();
        has_started
    }

    fn knock(&mut self, peer: Peer) {
        self.lifelines.knock(peer);
    }

    fn knock_source(&self) -> io::Result<Box<dyn WaitSource>> {
        self.lifelines.knock_source()
    }

    #[inline]
    fn has_callers(&self) -> bool {
        self.lifelines.has_callers() || !self.connections.listed.is_empty()
    }

    fn round_trip(&self, peer: Peer) -> Duration {
        self.lifelines.round_trip(peer)
    }

    fn add_peer(&mut self, address: PeerAddress) -> io::Result<Peer> {
        self.has_dynamic_peers = true;
        self.lifelines.add_peer(address)
    }

    fn peer_state(&self, peer: Peer) -> PeerState {
        match self.connections.get(peer) {
            None if !self.is_rank(peer) => self.lifelines.peer_state(peer),
            None => PeerState::Unused,
            Some(connection) if connection.is_closed => PeerState::Closed,
            Some(connection) if connection.is_open() => PeerState::Open,
            Some(_) => PeerState::Connecting,
        }
    }

    fn is_flushed(&mut self, peer: Peer) -> bool {
        let has_parted = self.part_from(peer);
        self.pass_on_work();
        has_parted && self.lifelines.is_flushed(peer)
    }

    fn close(&mut self, peer: Peer) {
        self.lifelines.close(peer);
    }
}
