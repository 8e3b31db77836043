//! The links of one rank: sending, polling and sleeping. `events` opens links and watches over them.

mod events;
mod listening;

use std::collections::{HashMap, VecDeque};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::time::{Duration, Instant};

use ipnet::IpNet;
use lull_transport::{
    Cursor, Header, Payload, Peer, PeerAddress, PeerState, Readable, Sink, Transport, TransportError,
    WaitSource, above_stdio,
};
use mio::{Events, Interest, Poll};

use crate::Secret;
use crate::acceptor::Acceptor;
use crate::connection::{Connection, ReadResult, SCRATCH};
use crate::connector::Connector;
use crate::identity::{Credential, Identity};
use crate::knocks::Knocks;
use crate::listener::Listener;
use crate::socket::{self, Health};
use crate::timer::Timer;
use crate::token::Token;

/// Fetches the [business card](Listener::card) of a peer. It is called for the first send or knock.
pub type CardSource = Box<dyn FnMut(Peer) -> io::Result<String> + Send>;

/// After so many reads in a row from one peer, its socket is read without asking epoll.
const LAST_ACTIVE_STREAK: u32 = 4;
/// So many polls in a row may read the last active peer's socket alone.
const LAST_ACTIVE_TURNS: u32 = 7;

/// Frames over TCP. While it is armed, its [descriptor](AsFd) is readable whenever it has work.
///
/// The first frame for a peer goes only once that peer has polled, since it must prove who it is. An error
/// about this rank's own listener names this rank as the peer.
pub struct TcpTransport {
    identity: Identity,
    card: String,
    first_card: String,
    cards: CardSource,
    /// Those of the peers of other jobs, until they are closed.
    dynamic_cards: HashMap<Peer, String>,
    own: Vec<IpNet>,
    epoll: Poll,
    /// Absent only while its events are being handled.
    events: Option<Events>,
    timer: Timer,
    acceptor: Acceptor,
    peers: Vec<PeerEntry>,
    scratch: Box<[u8]>,
    /// Links that may hold unread bytes. Events are edge-triggered, so none will say so again.
    unread: VecDeque<Peer>,
    /// How many slots are [`Flow::Resumable`].
    resumable: usize,
    /// Links with bytes that may be unacknowledged, and when to look at them.
    watched: Vec<Peer>,
    next_check: Option<Instant>,
    /// Peers that have been called, some of which may have answered since.
    connecting: Vec<Peer>,
    failures: VecDeque<TransportError>,
    last_active: LastActive,
    armed: bool,
    knocks: Knocks,
    /// Whether somebody has called since a poll last found nothing.
    is_knocked: bool,
    /// Whether the end of a link to a rank of this job is an error.
    reports_ends: bool,
}

#[derive(Default)]
struct PeerEntry {
    state: ConnState,
    flow: Flow,
    is_unread: bool,
    is_watched: bool,
    /// The end of the stream has been announced, so reading goes on until it is reached.
    is_ending: bool,
}

#[derive(Default)]
enum ConnState {
    #[default]
    Unused,
    Connecting(Box<Connector>),
    Open(Box<Connection>),
    Closed,
}

/// The state of the frame being sent to a peer.
#[derive(Clone, Copy, Default, PartialEq)]
enum Flow {
    #[default]
    Free,
    /// It waits for an event.
    Blocked,
    /// The event has come, and the frame has not been tried since.
    Resumable,
}

/// The peer that was last heard from.
#[derive(Default)]
struct LastActive {
    peer: Peer,
    streak: u32,
    /// How many more polls may skip epoll.
    turns: u32,
}

impl TcpTransport {
    /// The transport of rank `me` in a job of `size` ranks.
    pub fn new(
        listener: Listener,
        me: Peer,
        size: usize,
        secret: Secret,
        cards: CardSource,
    ) -> io::Result<Self> {
        let epoll = above_stdio(Poll::new)?;
        Ok(Self {
            identity: Identity::new(me, size, secret, listener.link_timeout),
            card: listener.card().into(),
            first_card: listener.card().into(),
            dynamic_cards: HashMap::new(),
            cards,
            own: listener.own,
            events: Some(Events::with_capacity(256)),
            timer: above_stdio(|| Timer::new(epoll.registry()))?,
            acceptor: Acceptor::new(listener.sockets, epoll.registry())?,
            epoll,
            peers: (0..size).map(|_| PeerEntry::default()).collect(),
            scratch: vec![0; SCRATCH].into(),
            unread: VecDeque::new(),
            resumable: 0,
            watched: Vec::new(),
            next_check: None,
            connecting: Vec::new(),
            failures: VecDeque::new(),
            last_active: LastActive::default(),
            armed: false,
            knocks: Knocks::default(),
            is_knocked: false,
            reports_ends: false,
        })
    }

    /// Sets whether it is an error, [`io::ErrorKind::ConnectionAborted`], that a rank of this job closes its link. Says
    /// whether it was one.
    pub fn report_ends(&mut self, reports: bool) -> bool {
        std::mem::replace(&mut self.reports_ends, reports)
    }

    /// Opens the links to these peers, which must be doing the same. No frame is read. `wait` returns once the descriptor
    /// is readable.
    pub fn open_connections(
        &mut self,
        peers: &[Peer],
        mut wait: impl FnMut(BorrowedFd<'_>) -> io::Result<()>,
    ) -> Result<(), TransportError> {
        for &peer in peers {
            self.connect(peer).map_err(|cause| TransportError { peer, cause })?;
        }
        while peers.iter().any(|&peer| self.peer_state(peer) != PeerState::Open) {
            wait(self.as_fd()).map_err(|cause| TransportError { peer: self.identity.me, cause })?;
            self.handle_events();
            self.failures.pop_front().map_or(Ok(()), Err)?;
        }
        Ok(())
    }

    /// Reads once from a link, and says whether anything came.
    #[inline]
    fn read(&mut self, peer: Peer, sink: &mut impl Sink) -> bool {
        let entry = &mut self.peers[peer];
        let ConnState::Open(connection) = &mut entry.state else { return false };
        match connection.read(peer, sink, &mut self.scratch) {
            Ok(ReadResult::Nothing) => {
                // The announcement, if any, was of a rival connection.
                entry.is_ending = false;
                return false;
            }
            Ok(ReadResult::Drained) if !entry.is_ending => {}
            Ok(ReadResult::Drained | ReadResult::Full) => self.mark_unread(peer),
            Ok(ReadResult::End) if peer < self.identity.size && !self.reports_ends => self.end(peer),
            Ok(ReadResult::End) => self
                .fail(peer, io::Error::new(io::ErrorKind::ConnectionAborted, "it ended without finalizing")),
            Err(cause) => self.fail(peer, cause),
        }
        let streak = if self.last_active.peer == peer { self.last_active.streak } else { 0 };
        (self.last_active.peer, self.last_active.streak) = (peer, streak.saturating_add(1));
        true
    }

    fn mark_unread(&mut self, peer: Peer) {
        if !std::mem::replace(&mut self.peers[peer].is_unread, true) {
            self.unread.push_back(peer);
        }
    }

    /// Notes that a blocked frame is worth trying again, and says whether there is one.
    fn unblock(&mut self, peer: Peer) -> bool {
        let was_blocked = self.peers[peer].flow == Flow::Blocked;
        if was_blocked {
            self.peers[peer].flow = Flow::Resumable;
            self.resumable += 1;
        }
        was_blocked
    }

    /// Chooses the events of an open link, and raises those that hold already.
    fn listen_for(&mut self, peer: Peer, interest: Interest) -> io::Result<()> {
        let ConnState::Open(connection) = &mut self.peers[peer].state else { return Ok(()) };
        self.epoll.registry().reregister(&mut connection.stream, Token::Peer(peer).into(), interest)
    }

    fn end(&mut self, peer: Peer) {
        self.peers[peer].state = ConnState::Closed;
        self.unblock(peer);
    }

    #[cold]
    fn fail(&mut self, peer: Peer, cause: io::Error) {
        self.end(peer);
        self.failures.push_back(TransportError { peer, cause });
    }

    /// Whether there is work of which epoll will not tell.
    fn has_work(&self) -> bool {
        !self.unread.is_empty() || self.resumable > 0 || !self.failures.is_empty()
    }

    #[inline]
    fn write<P: Payload + ?Sized>(
        &mut self,
        peer: Peer,
        header: Header,
        payload: &P,
        cursor: &mut Cursor,
    ) -> io::Result<bool> {
        let entry = &mut self.peers[peer];
        match std::mem::replace(&mut entry.flow, Flow::Blocked) {
            Flow::Blocked => return Ok(false),
            Flow::Resumable => self.resumable -= 1,
            Flow::Free => {}
        }
        let gone = match &entry.state {
            ConnState::Open(connection) => connection.write(header, payload, cursor, &mut self.scratch)?,
            ConnState::Unused => return self.connect(peer).map(|()| false),
            ConnState::Connecting(_) => return Ok(false),
            ConnState::Closed => {
                return Err(io::Error::new(io::ErrorKind::BrokenPipe, "the connection is closed"));
            }
        };
        if gone {
            entry.flow = Flow::Free;
        }
        if !entry.is_watched {
            self.watch(peer);
        }
        if !gone {
            self.listen_for(peer, Interest::READABLE | Interest::WRITABLE)?;
        }
        Ok(gone)
    }

    /// Wakes a thread that sleeps on the descriptor if this one has taken an event and left its work.
    #[inline]
    fn pass_on_work(&mut self) {
        if self.armed && self.has_work() {
            self.timer.fire_by(Instant::now());
        }
    }
}

impl Transport for TcpTransport {
    #[inline]
    fn send<P: Payload + ?Sized>(
        &mut self,
        peer: Peer,
        header: Header,
        payload: &P,
        cursor: &mut Cursor,
    ) -> Result<bool, TransportError> {
        let outcome = self.write(peer, header, payload, cursor);
        if outcome.is_err() {
            // The link stays open for what the peer sent before it went.
            self.peers[peer].flow = Flow::Free;
        }
        self.pass_on_work();
        outcome.map_err(|cause| TransportError { peer, cause })
    }

    fn poll(&mut self, sink: &mut impl Sink) -> Result<bool, TransportError> {
        let (mut moved, mut is_answered) = (false, false);
        if self.last_active.streak >= LAST_ACTIVE_STREAK && self.last_active.turns > 0 {
            self.last_active.turns -= 1;
            if self.unread.is_empty() {
                moved = self.read(self.last_active.peer, sink);
            }
        } else {
            self.last_active.turns = LAST_ACTIVE_TURNS;
            is_answered = std::mem::take(&mut self.is_knocked);
            moved = self.handle_events();
        }
        let mut delivered = false;
        for _ in 0..self.unread.len() {
            if delivered && sink.should_pause() {
                break;
            }
            let Some(peer) = self.unread.pop_front() else { break };
            self.peers[peer].is_unread = false;
            delivered |= self.read(peer, sink);
        }
        self.is_knocked |= is_answered && !self.unread.is_empty();
        let failure = self.failures.pop_front();
        self.pass_on_work();
        failure.map_or(Ok(moved || delivered), Err)
    }

    fn arm(&mut self) -> bool {
        let is_idle = !self.has_work();
        self.armed |= is_idle;
        is_idle
    }

    fn disarm(&mut self) {
        self.armed = false;
        self.last_active.turns = 0;
    }

    fn wait_source(&self) -> io::Result<Box<dyn WaitSource>> {
        Ok(Box::new(Readable(above_stdio(|| self.as_fd().try_clone_to_owned())?)))
    }

    fn prefers_eager(&mut self, _: Peer, _: bool) -> bool {
        true
    }

    fn knock(&mut self, peer: Peer) {
        let _it_answers_in_its_next_call = self.knock_at(peer);
    }

    fn knock_source(&self) -> io::Result<Box<dyn WaitSource>> {
        Ok(Box::new(self.acceptor.knocks.clone()))
    }

    #[inline]
    fn has_callers(&self) -> bool {
        self.is_knocked || self.acceptor.has_callers()
    }

    fn round_trip(&self, peer: Peer) -> Duration {
        let ConnState::Open(connection) = &self.peers[peer].state else { return Duration::ZERO };
        socket::round_trip(&connection.stream)
    }

    fn add_peer(&mut self, PeerAddress { name, public_key, business_card }: PeerAddress) -> io::Result<Peer> {
        let peer = self.peers.len();
        self.identity.admit(Credential { name, public_key });
        self.dynamic_cards.insert(peer, business_card);
        self.peers.push(PeerEntry::default());
        Ok(peer)
    }

    fn peer_state(&self, peer: Peer) -> PeerState {
        match self.peers[peer].state {
            ConnState::Unused => PeerState::Unused,
            ConnState::Connecting(_) => PeerState::Connecting,
            ConnState::Open(_) => PeerState::Open,
            ConnState::Closed => PeerState::Closed,
        }
    }

    /// Flushed bytes are those that the peer's host has acknowledged.
    fn is_flushed(&mut self, peer: Peer) -> bool {
        let ConnState::Open(connection) = &self.peers[peer].state else { return true };
        !matches!(socket::health(&connection.stream, self.identity.link_timeout), Ok(Health::Waiting { .. }))
    }

    fn close(&mut self, peer: Peer) {
        let entry = &mut self.peers[peer];
        entry.state = ConnState::Closed;
        self.resumable -= usize::from(std::mem::take(&mut entry.flow) == Flow::Resumable);
        self.dynamic_cards.remove(&peer);
    }
}

impl AsFd for TcpTransport {
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: `epoll` keeps its descriptor open for as long as it lives.
        unsafe { BorrowedFd::borrow_raw(self.epoll.as_raw_fd()) }
    }
}
