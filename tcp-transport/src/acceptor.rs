//! Answering calls. Whatever a stranger does, it costs a bounded number of descriptors and bytes, for a bounded
//! time, and a rank that is turned away by mistake calls again.

#![forbid(unsafe_code)]

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::time::Instant;

use lull_transport::{Peer, above_stdio};
use mio::net::{TcpListener, TcpStream};
use mio::{Interest, Registry};
use socket2::SockRef;

use crate::business_card::MAX_ADDRESSES;
use crate::handshake::{Exchange, Failure, Kind};
use crate::identity::Identity;
use crate::knocks::KnockSource;
use crate::socket;
use crate::token::Token;

/// How many connections may be open that have not said a genuine Hello.
const MAX_UNKNOWN: usize = 64;
/// How many calls are taken before the links get a turn.
const BATCH: usize = 64;

pub struct Acceptor {
    listeners: Vec<TcpListener>,
    /// How many of them it began with.
    first_listeners: usize,
    /// Callers that owe a Hello, and by when, the oldest first.
    unknown: BTreeMap<usize, (Exchange, Instant)>,
    /// Callers that owe a Proof. They may take any time over it, since their rank may be computing.
    challenged: HashMap<usize, (Exchange, Peer)>,
    next_serial: usize,
    pub knocks: KnockSource,
}

impl Acceptor {
    pub fn new(listeners: Vec<TcpListener>, registry: &Registry) -> io::Result<Self> {
        let mut acceptor = Self {
            listeners: Vec::new(),
            first_listeners: listeners.len(),
            unknown: BTreeMap::new(),
            challenged: HashMap::new(),
            next_serial: 0,
            knocks: KnockSource::new()?,
        };
        acceptor.add(listeners, registry).map(|()| acceptor)
    }

    pub fn add(&mut self, listeners: Vec<TcpListener>, registry: &Registry) -> io::Result<()> {
        for mut listener in listeners {
            registry.register(
                &mut listener,
                Token::Listener(self.listeners.len()).into(),
                Interest::READABLE,
            )?;
            self.knocks.add(&listener)?;
            self.listeners.push(listener);
        }
        Ok(())
    }

    /// Closes the listeners that were added, or all, and hangs up on callers that claim to be `first_unwanted` or
    /// later.
    pub fn narrow(&mut self, keeps_first: bool, first_unwanted: Peer) {
        self.listeners.truncate(if keeps_first { self.first_listeners } else { 0 });
        self.challenged.retain(|_, &mut (_, peer)| peer < first_unwanted);
        if !keeps_first {
            self.unknown.clear();
        }
    }

    /// Takes calls that wait at a listener.
    pub fn accept(&mut self, index: usize, identity: &Identity, registry: &Registry) -> io::Result<()> {
        for _ in 0..BATCH {
            match above_stdio(|| self.listeners[index].accept()) {
                Ok((stream, _)) => self.admit(stream, identity, registry),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(()),
                Err(error) if socket::is_out_of_descriptors(&error) => {
                    if self.unknown.pop_first().is_none() {
                        return Err(socket::with_cure(error));
                    }
                }
                // Any other error belongs to the one call.
                Err(_) => {}
            }
        }
        // This raises a new event if more calls wait.
        registry.reregister(&mut self.listeners[index], Token::Listener(index).into(), Interest::READABLE)
    }

    fn admit(&mut self, mut stream: TcpStream, identity: &Identity, registry: &Registry) {
        let serial = self.next_serial;
        self.next_serial += 1;
        if registry.register(&mut stream, Token::Caller(serial).into(), Interest::READABLE).is_err() {
            return;
        }
        self.unknown.insert(serial, (Exchange::new(stream), Instant::now() + identity.link_timeout / 3));
        self.hear_hello(serial, identity);
        if self.unknown.len() > MAX_UNKNOWN {
            self.dismiss_oldest(identity);
        }
    }

    /// Listens to a caller, and hands it over, with its rank, once it has proved itself.
    pub fn hear(&mut self, serial: usize, identity: &Identity) -> Option<(Exchange, Peer)> {
        self.hear_hello(serial, identity);
        let (exchange, peer) = self.challenged.get_mut(&serial)?;
        let proof = exchange.receive(identity, &[Kind::Proof], Some(*peer)).transpose()?;
        self.challenged.remove(&serial).filter(|_| proof.is_ok())
    }

    fn hear_hello(&mut self, serial: usize, identity: &Identity) -> Option<()> {
        let hello = self.unknown.get_mut(&serial)?.0.receive(identity, &[Kind::Hello], None).transpose()?;
        let (mut exchange, _) = self.unknown.remove(&serial)?;
        match hello {
            Ok((_, peer)) => {
                socket::prepare(SockRef::from(&exchange.stream), identity.link_timeout).ok()?;
                exchange.send(identity, Kind::Challenge, peer).ok()?;
                self.limit_replays(peer);
                self.challenged.insert(serial, (exchange, peer));
            }
            Err(Failure::Mismatch(_)) => exchange.refuse(),
            Err(_) => {}
        }
        Some(())
    }

    /// Makes room for a caller that claims to be `peer`, which calls each address at most once at a time.
    fn limit_replays(&mut self, peer: Peer) {
        let claims = self.challenged.iter().filter(|(_, claim)| claim.1 == peer).map(|(&serial, _)| serial);
        if claims.clone().count() >= MAX_ADDRESSES
            && let Some(oldest) = claims.min()
        {
            self.challenged.remove(&oldest);
        }
    }

    /// Whether any handshake is unfinished.
    #[inline]
    pub fn has_callers(&self) -> bool {
        !self.unknown.is_empty() || !self.challenged.is_empty()
    }

    /// When [`expire`](Self::expire) must be called.
    pub fn deadline(&self) -> Option<Instant> {
        self.unknown.first_key_value().map(|(_, &(_, due))| due)
    }

    /// Drops the callers that have been silent for too long.
    pub fn expire(&mut self, identity: &Identity) {
        while self.deadline().is_some_and(|due| due <= Instant::now()) {
            self.dismiss_oldest(identity);
        }
    }

    fn dismiss_oldest(&mut self, identity: &Identity) {
        if let Some((&serial, _)) = self.unknown.first_key_value() {
            // It may have spoken while this rank was busy.
            self.hear_hello(serial, identity);
            self.unknown.remove(&serial);
        }
    }
}
