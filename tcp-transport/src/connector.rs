//! Calling a peer: a race among its addresses, which the first to prove itself wins.
//!
//! Only a silent *kernel* fails an attempt. One that has connected waits without limit, for the peer may be
//! computing.

#![forbid(unsafe_code)]

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use lull_transport::Peer;
use mio::net::TcpStream;
use mio::{Interest, Registry};
use nix::poll::{PollFd, PollFlags};

use crate::handshake::{Exchange, Failure, Kind};
use crate::identity::Identity;
use crate::socket;
use crate::token::Token;

/// The head start of each address over the next.
const STAGGER: Duration = Duration::from_millis(25);
/// The pause before the first call back to an address that hung up. It doubles each time.
const FIRST_PAUSE: Duration = Duration::from_millis(5);
/// How often an address may hang up without proving itself. The peer does so to a caller that is slow to speak.
const MAX_HANG_UPS: u32 = 10;
/// The pause before another call to a host that is unreachable, which the kernel may say of a brief outage.
const UNREACHABLE_PAUSE: Duration = Duration::from_millis(200);
/// How long a call back may wait to connect, in milliseconds.
const CALL_BACK_WAIT: u16 = 100;

pub struct Connector {
    peer: Peer,
    /// Calls not yet made, the earliest first.
    planned: VecDeque<(Instant, Route)>,
    attempts: Vec<Attempt>,
    /// What went wrong with each address that was given up.
    failures: Vec<String>,
    /// Whether a host has said that nothing listens.
    is_refused: bool,
    began: Instant,
}

#[derive(Clone, Copy)]
struct Route {
    address: SocketAddr,
    hang_ups: u32,
    is_new: bool,
}

struct Attempt {
    route: Route,
    exchange: Exchange,
    state: AttemptState,
}

#[derive(Clone, Copy, PartialEq)]
enum AttemptState {
    Connecting,
    SentHello,
    /// An attempt in this state is the connector's only one.
    SentProof,
    Welcomed,
}

impl Connector {
    pub fn new(peer: Peer, addresses: Vec<SocketAddr>) -> Self {
        let now = Instant::now();
        let plan = |(address, place)| (now + STAGGER * place, Route { address, hang_ups: 0, is_new: true });
        let planned = addresses.into_iter().zip(0..).map(plan).collect();
        Self { peer, planned, attempts: Vec::new(), failures: Vec::new(), is_refused: false, began: now }
    }

    /// Whether the peer may already have welcomed this connector.
    pub fn is_committed(&self) -> bool {
        self.attempts.iter().any(|attempt| attempt.state == AttemptState::SentProof)
    }

    /// When [`advance`](Self::advance) must be called even if no socket stirs.
    pub fn deadline(&self) -> Option<Instant> {
        self.planned.front().map(|&(due, _)| due)
    }

    /// Does all that can be done now, and gives the link's stream if that is the outcome.
    pub fn advance(&mut self, identity: &Identity, registry: &Registry) -> io::Result<Option<TcpStream>> {
        loop {
            for mut attempt in std::mem::take(&mut self.attempts) {
                let outcome = attempt.advance(identity, self.peer);
                let has_won = matches!(attempt.state, AttemptState::SentProof | AttemptState::Welcomed);
                if has_won {
                    self.attempts.clear();
                    self.planned.clear();
                }
                match outcome {
                    Ok(()) if attempt.state == AttemptState::Welcomed => {
                        return Ok(Some(attempt.exchange.stream));
                    }
                    Ok(()) => self.attempts.push(attempt),
                    // The peer prefers its own connector, which will most likely have ended this one by then.
                    Err(Failure::HungUp) if has_won => {
                        self.plan(STAGGER, Route { hang_ups: 0, ..attempt.route })
                    }
                    Err(failure) => self.fail(attempt.route, failure, identity),
                }
                if has_won {
                    break;
                }
            }
            let Some(route) = self.next_route() else { break };
            match self.call(route, identity, registry) {
                Ok(attempt) => self.attempts.push(attempt),
                Err(error) => self.fail(route, Failure::Io(socket::with_cure(error)), identity),
            }
        }
        if self.attempts.is_empty() && self.planned.is_empty() {
            let kind = if self.is_refused {
                io::ErrorKind::ConnectionRefused
            } else {
                io::ErrorKind::HostUnreachable
            };
            return Err(io::Error::new(kind, self.failures.join("; ")));
        }
        Ok(None)
    }

    fn next_route(&mut self) -> Option<Route> {
        let &(due, route) = self.planned.front()?;
        let has_no_rival = self.attempts.is_empty() && route.is_new && !self.failures.is_empty();
        (has_no_rival || due <= Instant::now()).then(|| {
            self.planned.pop_front();
            route
        })
    }

    fn call(&self, route: Route, identity: &Identity, registry: &Registry) -> io::Result<Attempt> {
        let mut stream = socket::connect(route.address, identity.link_timeout)?;
        registry.register(
            &mut stream,
            Token::Peer(self.peer).into(),
            Interest::READABLE | Interest::WRITABLE,
        )?;
        if route.hang_ups == 1 {
            // A rank that polls very rarely would be too slow to speak every time, unless it speaks in this poll.
            let _ = nix::poll::poll(&mut [PollFd::new(stream.as_fd(), PollFlags::POLLOUT)], CALL_BACK_WAIT);
        }
        Ok(Attempt { route, exchange: Exchange::new(stream), state: AttemptState::Connecting })
    }

    fn plan(&mut self, pause: Duration, route: Route) {
        let due = Instant::now() + pause;
        self.planned.insert(
            self.planned.partition_point(|&(other, _)| other <= due),
            (due, Route { is_new: false, ..route }),
        );
    }

    fn fail(&mut self, route: Route, failure: Failure, identity: &Identity) {
        let cause = match failure {
            Failure::HungUp if route.hang_ups < MAX_HANG_UPS => {
                let pause = FIRST_PAUSE * (1 << route.hang_ups);
                return self.plan(pause, Route { hang_ups: route.hang_ups + 1, ..route });
            }
            Failure::Io(error)
                if error.kind() == io::ErrorKind::HostUnreachable
                    && self.began.elapsed() < identity.link_timeout =>
            {
                return self.plan(UNREACHABLE_PAUSE, route);
            }
            Failure::HungUp => "whatever listens there keeps hanging up".into(),
            Failure::Garbage => "something other than lull answered".into(),
            Failure::Mismatch(cause) => cause,
            Failure::Io(error) if error.kind() == io::ErrorKind::TimedOut => {
                "no answer (if a firewall is in the way, see --iface and --port-range)".into()
            }
            Failure::Io(error) => {
                self.is_refused |= error.kind() == io::ErrorKind::ConnectionRefused;
                error.to_string()
            }
        };
        self.failures.push(format!("{}: {cause}", route.address));
    }
}

impl Attempt {
    fn advance(&mut self, identity: &Identity, peer: Peer) -> Result<(), Failure> {
        if self.state == AttemptState::Connecting {
            match self.exchange.send(identity, Kind::Hello, peer) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(()),
                outcome => outcome?,
            }
            self.state = AttemptState::SentHello;
        }
        if self.state == AttemptState::SentHello {
            if self.exchange.receive(identity, &[Kind::Challenge], Some(peer))?.is_none() {
                return Ok(());
            }
            self.state = AttemptState::SentProof;
            self.exchange.send(identity, Kind::Proof, peer)?;
        }
        match self.exchange.receive(identity, &[Kind::Welcome, Kind::Gone], Some(peer))? {
            Some((Kind::Welcome, _)) => self.state = AttemptState::Welcomed,
            Some(_) => {
                return Err(Failure::Mismatch("it has lost an earlier connection to this rank".into()));
            }
            None => {}
        }
        Ok(())
    }
}
