//! Opening and ending connections, by the notes on their lifelines.

use std::io;
use std::mem::MaybeUninit;
use std::time::{Duration, Instant};

use lull_transport::{Header, Peer, Sink, Transport, TransportError};

use super::{Connections, LIFELINE_PERIOD, RdmaTransport};
use crate::connection::{Connection, unanswered};
use crate::fabric::Fabric;
use crate::wire::Note;

/// How long the first connections may take over the fabric, once their lifelines have answered.
const PATIENCE: Duration = Duration::from_secs(10);
/// If a round of that wait takes longer, this rank was held up itself.
const LONGEST_ROUND: Duration = Duration::from_millis(250);

impl RdmaTransport {
    /// Opens the connections to these peers, which must be doing the same, or gives one that the fabric does not reach. Either
    /// way no note is left on its way to this rank.
    pub fn open_connections(&mut self, peers: &[Peer]) -> Result<Option<TransportError>, TransportError> {
        // So no further `Hello` is sent.
        let timeout = std::mem::replace(&mut self.timeout, 1000 * PATIENCE);
        let outcome = self.await_connections(peers);
        self.timeout = timeout;
        outcome
    }

    fn await_connections(&mut self, peers: &[Peer]) -> Result<Option<TransportError>, TransportError> {
        let source = self.wait_source().map_err(|cause| TransportError { peer: self.me, cause })?;
        for &peer in peers {
            self.call(peer).map_err(|cause| TransportError { peer, cause })?;
        }
        let (mut looked, mut waited, mut failure) = (None, Duration::ZERO, None);
        loop {
            let moved = match self.poll(&mut NoFrames) {
                Err(error)
                    if self
                        .connections
                        .get(error.peer)
                        .is_none_or(|connection| connection.route.is_none()) =>
                {
                    return Err(error);
                }
                polled => polled.unwrap_or_else(|error| failure.replace(error).is_none()),
            };
            let connections = || peers.iter().filter_map(|&peer| Some((peer, self.connections.get(peer)?)));
            if connections().all(|(_, connection)| connection.route.is_some() && connection.outbox.is_empty())
            {
                let now = Instant::now();
                waited +=
                    looked.replace(now).map_or(Duration::ZERO, |before| LONGEST_ROUND.min(now - before));
                match connections().find(|(_, connection)| !connection.is_open() || connection.lent > 0) {
                    Some((peer, _)) if waited > PATIENCE || failure.is_some() => {
                        return Ok(failure.or(Some(TransportError { peer, cause: unanswered() })));
                    }
                    Some(_) => {}
                    None => return Ok(failure),
                }
            }
            if !moved && self.arm() {
                source.wait(Some(LONGEST_ROUND));
                self.disarm();
            }
        }
    }

    /// Starts to open a connection.
    #[cold]
    pub(super) fn call(&mut self, peer: Peer) -> io::Result<()> {
        self.connections.list(peer)?;
        self.send_notes(peer);
        Ok(())
    }

    /// Whether the peer can do without this rank from now on.
    pub(super) fn part_from(&mut self, peer: Peer) -> bool {
        let Some(connection) = self
            .connections
            .get_mut(peer)
            .filter(|connection| connection.is_open() && !connection.is_ending())
        else {
            return true;
        };
        let is_excused = connection.part();
        if !is_excused && connection.should_knock(Instant::now()) {
            self.lifelines.knock(peer);
        }
        self.send_notes(peer);
        self.lifelines_due = None;
        self.connections
            .list(peer)
            .is_ok_and(|connection| is_excused && connection.lent == 0 && connection.outbox.is_empty())
    }

    fn send_notes(&mut self, peer: Peer) {
        let Some(connection) = self.connections.get_mut(peer) else { return };
        while let Some((note, cursor)) = connection.outbox.front_mut() {
            let payload = if matches!(note, Note::Hello { .. }) { self.fabric.name() } else { &[] };
            match self.lifelines.send(peer, note.encode(), payload, cursor) {
                Ok(true) => _ = connection.outbox.pop_front(),
                Ok(false) => break,
                // Reading it to its end will tell why.
                Err(_) if connection.route.is_some() => connection.outbox.clear(),
                Err(error) => connection.end(error.cause),
            }
        }
    }

    /// Polls the lifelines and looks after the connections. Says whether anything moved.
    #[inline(never)]
    pub(super) fn tend_lifelines(
        &mut self,
        sink: &mut impl Sink,
        is_drained: bool,
    ) -> Result<bool, TransportError> {
        let mut notes =
            Notes { connections: &mut self.connections, fabric: &mut self.fabric, sink, failure: None };
        let polled = self.lifelines.poll(&mut notes);
        notes.failure.into_iter().for_each(|(peer, cause)| self.fail(peer, cause));
        let moved = match polled {
            Err(TransportError { peer, cause }) if self.is_rank(peer) && peer != self.me => {
                self.connections.list(peer).map_err(|cause| TransportError { peer, cause })?.end(cause);
                true
            }
            polled => polled?,
        };
        let now = Instant::now();
        self.lifelines_due = (!moved).then(|| now + LIFELINE_PERIOD);
        for peer in std::mem::take(&mut self.connections.listed) {
            if let Err(cause) = self.look_after(peer, now, is_drained) {
                self.fail(peer, cause);
            }
            let connection = self.connections.get_mut(peer).expect("it was listed");
            connection.is_listed = connection.has_chores();
            if connection.is_listed {
                self.connections.listed.push(peer);
            }
        }
        Ok(moved)
    }

    fn look_after(&mut self, peer: Peer, now: Instant, is_drained: bool) -> io::Result<()> {
        let Some(connection) = self.connections.get_mut(peer).filter(|connection| !connection.is_closed)
        else {
            return Ok(());
        };
        connection.look_after(now, self.timeout, is_drained)?;
        let owes_greeting = connection.owes_greeting(self.me < peer) && !connection.is_ending();
        self.send_notes(peer);
        if owes_greeting && self.send_cell(peer, |_| 0)? {
            self.is_resumable = true;
        }
        Ok(())
    }
}

/// Keeps the frames of the job's own ranks, which are notes, and passes on those of other jobs.
struct Notes<'a, S> {
    connections: &'a mut Connections,
    fabric: &'a mut Fabric,
    sink: &'a mut S,
    failure: Option<(Peer, io::Error)>,
}

impl<S> Notes<'_, S> {
    fn is_rank(&self, peer: Peer) -> bool {
        peer < self.connections.all.len()
    }

    fn take(&mut self, peer: Peer, start: Option<(Header, usize)>, bytes: &[u8]) {
        let taken = self
            .connections
            .list(peer)
            .and_then(|connection| continue_note(connection, self.fabric, start, bytes));
        self.failure = self.failure.take().or(taken.err().map(|cause| (peer, cause)));
    }
}

fn continue_note(
    connection: &mut Connection,
    fabric: &mut Fabric,
    start: Option<(Header, usize)>,
    bytes: &[u8],
) -> io::Result<()> {
    let begun = start.map(|(header, size)| (Note::decode(header), size, Vec::new()));
    let Some((note, size, mut payload)) = begun.or(connection.incoming.take()) else { return Ok(()) };
    payload.extend_from_slice(bytes);
    if payload.len() < size {
        connection.incoming = Some((note, size, payload));
        return Ok(());
    }
    let note = note.ok_or_else(|| io::Error::other("it does not use the fabric"))?;
    if let (Note::Hello { password }, None) = (note, connection.route) {
        connection.route = Some((fabric.insert(&payload)?, password));
    }
    connection.hear(note);
    Ok(())
}

impl<S: Sink> Sink for Notes<'_, S> {
    fn begin(&mut self, peer: Peer, header: Header, size: usize, first: &[u8]) {
        match self.is_rank(peer) {
            true => self.take(peer, Some((header, size)), first),
            false => self.sink.begin(peer, header, size, first),
        }
    }

    fn more(&mut self, peer: Peer, bytes: &[u8]) {
        if self.is_rank(peer) { self.take(peer, None, bytes) } else { self.sink.more(peer, bytes) }
    }

    fn recv_buffer(&mut self, peer: Peer) -> Option<&mut [MaybeUninit<u8>]> {
        (!self.is_rank(peer)).then(|| self.sink.recv_buffer(peer))?
    }

    unsafe fn commit(&mut self, peer: Peer, count: usize) {
        // SAFETY: the caller's promise.
        unsafe { self.sink.commit(peer, count) };
    }

    fn should_pause(&self) -> bool {
        self.sink.should_pause()
    }
}

/// The sink of a rank whose peers cannot have begun to send.
struct NoFrames;

impl Sink for NoFrames {
    fn begin(&mut self, peer: Peer, _: Header, _: usize, _: &[u8]) {
        unreachable!("rank {peer} has sent a frame before all ranks have opened their first connections")
    }

    fn more(&mut self, _: Peer, _: &[u8]) {}
}
