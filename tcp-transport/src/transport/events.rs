//! What the transport does about each event: opening links, settling crossed calls, and finding cut links.

#![forbid(unsafe_code)]

use std::io;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use lull_transport::{Peer, TransportError};
use mio::Interest;
use mio::event::Event;
use mio::net::TcpStream;

use super::{ConnState, TcpTransport};
use crate::business_card;
use crate::connection::Connection;
use crate::connector::Connector;
use crate::handshake::{Exchange, Kind};
use crate::socket::{self, Health};
use crate::token::Token;

impl TcpTransport {
    /// Handles what epoll has to tell, and says whether a blocked frame can now go on.
    pub(super) fn handle_events(&mut self) -> bool {
        let Some(mut events) = self.events.take() else { return false };
        let resumable = self.resumable;
        match self.epoll.poll(&mut events, Some(Duration::ZERO)) {
            Ok(()) => events.iter().for_each(|event| self.handle(event)),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(cause) => self.failures.push_back(TransportError { peer: self.identity.me, cause }),
        }
        self.events = Some(events);
        self.resumable > resumable
    }

    fn handle(&mut self, event: &Event) {
        match event.token().into() {
            Token::Peer(peer) => match self.peers[peer].state {
                ConnState::Open(_) => self.handle_connection(peer, event),
                _ => self.advance_connector(peer),
            },
            Token::Caller(serial) => {
                if let Some((exchange, peer)) = self.acceptor.hear(serial, &self.identity) {
                    self.judge(exchange, peer);
                }
            }
            Token::Listener(index) => {
                self.is_knocked = true;
                if let Err(error) = self.acceptor.accept(index, &self.identity, self.epoll.registry()) {
                    let cause = io::Error::other(format!("cannot accept a connection: {error}"));
                    self.failures.push_back(TransportError { peer: self.identity.me, cause });
                }
                self.time_acceptor();
            }
            Token::Timer => self.handle_timer(),
            Token::Knock => self.knocks.drop_landed(),
        }
    }

    fn handle_connection(&mut self, peer: Peer, event: &Event) {
        let is_ending = event.is_read_closed() || event.is_error();
        self.peers[peer].is_ending |= is_ending;
        if event.is_readable() || is_ending {
            self.mark_unread(peer);
        }
        if event.is_writable() {
            self.unblock(peer);
            // Otherwise every arrival that was read without epoll would leave an event behind.
            if let Err(cause) = self.listen_for(peer, Interest::READABLE) {
                self.fail(peer, cause);
            }
        }
    }

    fn handle_timer(&mut self) {
        self.timer.fired();
        self.acceptor.expire(&self.identity);
        self.time_acceptor();
        self.connecting.retain(|&peer| matches!(self.peers[peer].state, ConnState::Connecting(_)));
        for peer in self.connecting.clone() {
            if let ConnState::Connecting(connector) = &self.peers[peer].state {
                match connector.deadline() {
                    Some(due) if due <= Instant::now() => self.advance_connector(peer),
                    Some(due) => self.timer.fire_by(due),
                    None => {}
                }
            }
        }
        match self.next_check {
            Some(due) if due <= Instant::now() => self.check_connections(),
            Some(due) => self.timer.fire_by(due),
            None => {}
        }
    }

    fn time_acceptor(&mut self) {
        if let Some(due) = self.acceptor.deadline() {
            self.timer.fire_by(due);
        }
    }

    #[cold]
    pub(super) fn connect(&mut self, peer: Peer) -> io::Result<()> {
        let card = self.dynamic_cards.get(&peer).cloned().map_or_else(|| (self.cards)(peer), Ok)?;
        let addresses = business_card::read(&card, &self.own)?;
        self.peers[peer].state = ConnState::Connecting(Box::new(Connector::new(peer, addresses)));
        self.connecting.push(peer);
        self.last_active.streak = 0;
        self.try_connect(peer).inspect_err(|_| self.peers[peer].state = ConnState::Closed)
    }

    #[cold]
    pub(super) fn knock_at(&mut self, peer: Peer) -> io::Result<()> {
        let ConnState::Open(connection) = &mut self.peers[peer].state else { return Ok(()) };
        if connection.listener.is_none() {
            let card = self.dynamic_cards.get(&peer).cloned().map_or_else(|| (self.cards)(peer), Ok)?;
            let (addresses, linked) =
                (business_card::read(&card, &self.own)?, connection.stream.peer_addr()?);
            connection.listener = addresses.into_iter().min_by_key(|address| address.ip() != linked.ip());
        }
        let address = connection.listener.ok_or(io::ErrorKind::NotFound)?;
        self.knocks.start(address, self.identity.link_timeout, self.epoll.registry())
    }

    fn advance_connector(&mut self, peer: Peer) {
        if let Err(cause) = self.try_connect(peer) {
            self.fail(peer, cause);
        }
    }

    fn try_connect(&mut self, peer: Peer) -> io::Result<()> {
        let ConnState::Connecting(connector) = &mut self.peers[peer].state else { return Ok(()) };
        if let Some(stream) = connector.advance(&self.identity, self.epoll.registry())? {
            return self.open(peer, stream.peer_addr().ok(), stream);
        }
        if let Some(due) = connector.deadline() {
            self.timer.fire_by(due);
        }
        Ok(())
    }

    /// Welcomes a caller that has proved itself, or hangs up because the pair's link is another connection.
    ///
    /// A rank that welcomes a call drops its own connector. So both could welcome only if their Proofs crossed, and
    /// then just the one with the higher name does.
    fn judge(&mut self, mut exchange: Exchange, peer: Peer) {
        let verdict = match &self.peers[peer].state {
            ConnState::Open(_) => return,
            ConnState::Connecting(connector)
                if connector.is_committed() && self.identity.names(peer).is_sorted() =>
            {
                return;
            }
            ConnState::Unused | ConnState::Connecting(_) => Kind::Welcome,
            ConnState::Closed => Kind::Gone,
        };
        if exchange.send(&self.identity, verdict, peer).is_ok()
            && verdict == Kind::Welcome
            && let Err(cause) = self.open(peer, None, exchange.stream)
        {
            self.fail(peer, cause);
        }
    }

    fn open(&mut self, peer: Peer, listener: Option<SocketAddr>, stream: TcpStream) -> io::Result<()> {
        socket::promote(&stream)?;
        socket::limit_back_off(&stream, self.identity.link_timeout / 4);
        self.peers[peer].state = ConnState::Open(Box::new(Connection::new(stream, listener)));
        self.listen_for(peer, Interest::READABLE)?;
        self.unblock(peer);
        Ok(())
    }

    /// Keepalive pauses while bytes are unacknowledged, so a link that was written to is looked at later.
    #[cold]
    pub(super) fn watch(&mut self, peer: Peer) {
        self.watch_after(peer, self.identity.link_timeout / 3);
    }

    fn watch_after(&mut self, peer: Peer, pause: Duration) {
        self.peers[peer].is_watched = true;
        self.watched.push(peer);
        let due = self.next_check.into_iter().fold(Instant::now() + pause, Instant::min);
        self.next_check = Some(due);
        self.timer.fire_by(due);
    }

    fn check_connections(&mut self) {
        self.next_check = None;
        let limit = self.identity.link_timeout;
        for peer in std::mem::take(&mut self.watched) {
            self.peers[peer].is_watched = false;
            let ConnState::Open(connection) = &self.peers[peer].state else { continue };
            match socket::health(&connection.stream, limit) {
                Ok(Health::Settled) => {}
                Ok(Health::Waiting { pause }) => self.watch_after(peer, pause),
                Ok(Health::Cut) => {
                    let cause = format!("its host has acknowledged nothing for {} s", limit.as_secs());
                    self.fail(peer, io::Error::new(io::ErrorKind::TimedOut, cause));
                }
                Err(cause) => self.fail(peer, cause),
            }
        }
    }
}
