//! Posting cells and transfers, and what their completions set going.

use std::io;

use lull_transport::{Access, Cursor, Direction, Header, Payload, Peer, RemoteKey, TransportError};

use super::{Arrival, Event, RdmaTransport};
use crate::cells::Cell;
use crate::connection::{Connection, Placing};
use crate::fabric::{Completion, Transfer};
use crate::wire::{CellHeader, Start};

/// The provider may have so many cells for one peer, so that one which stalls leaves some for the others.
const MOST_LENT: usize = 24;

impl RdmaTransport {
    /// The connection if it is open. If it is unused, it starts to open.
    #[inline]
    fn open_connection(&mut self, peer: Peer) -> io::Result<Option<&mut Connection>> {
        match self.connections.get(peer) {
            // The poll that tells why comes first.
            Some(connection) if connection.is_closed && self.events.is_empty() => {
                Err(io::Error::new(io::ErrorKind::BrokenPipe, "the connection is closed"))
            }
            Some(connection) if connection.is_open() && !connection.is_ending() => {
                Ok(self.connections.get_mut(peer))
            }
            Some(_) => Ok(None),
            None => self.call(peer).map(|()| None),
        }
    }

    /// A cell for the peer, unless it must wait for one that it has.
    #[inline]
    fn cell_for(&mut self, peer: Peer) -> io::Result<Option<Cell>> {
        match self.connections.get(peer).map_or(0, |connection| connection.lent) {
            MOST_LENT.. => Ok(None),
            lent => self.fabric.take_cell(lent == 0),
        }
    }

    /// Sends the connection's next cell, if there is room. `fill` writes what follows the header, and gives its length.
    #[inline]
    pub(super) fn send_cell(
        &mut self,
        peer: Peer,
        fill: impl FnOnce(&mut [u8]) -> usize,
    ) -> io::Result<bool> {
        let Some(cell) = self.cell_for(peer)? else { return Ok(false) };
        let connection = self.connections.get_mut(peer).expect("cells go only on a connection");
        let (address, password) = connection.route.expect("cells follow the peer's hello");
        let cell_header = CellHeader { password, source: self.me, number: connection.sent as u32 };
        let has_gone = self.fabric.send(cell, peer, address, |room| {
            let length = cell_header.write(room);
            length + fill(&mut room[length..])
        })?;
        connection.sent += u64::from(has_gone);
        connection.lent += usize::from(has_gone);
        self.was_refused |= !has_gone;
        Ok(has_gone)
    }

    /// Sends as much of a frame as fits. The cursor counts its start as one, and then its bytes.
    #[inline]
    pub(super) fn send_cells<P: Payload + ?Sized>(
        &mut self,
        peer: Peer,
        header: Header,
        payload: &P,
        key: Option<RemoteKey>,
        cursor: &mut Cursor,
    ) -> io::Result<bool> {
        let Some(connection) = self.open_connection(peer)? else { return Ok(false) };
        connection.is_blocked = false;
        let (size, is_placed) = (payload.size(), connection.placing == Placing::Written);
        while cursor.0 <= size {
            let (offset, mut end) = (cursor.0.saturating_sub(1), size);
            let has_gone = self.send_cell(peer, |room| {
                let length =
                    if cursor.0 == 0 { Start { header, size, key, is_placed }.write(room) } else { 0 };
                let count = if is_placed { 0 } else { (size - offset).min(room.len() - length) };
                if count > 0 {
                    payload.copy_to(offset, &mut room[length..][..count]);
                    end = offset + count;
                }
                length + count
            })?;
            if has_gone {
                cursor.0 = end + 1;
            } else if !self.reap_for(peer) {
                return Ok(false);
            }
        }
        // Without an adapter, what the provider still has goes on only in further calls.
        while !self.is_hardware && self.connections.get(peer).is_some_and(|connection| connection.lent > 0) {
            if !self.reap_for(peer) {
                return Ok(false);
            }
        }
        self.connections
            .get_mut(peer)
            .into_iter()
            .for_each(|connection| connection.placing = Placing::Untried);
        Ok(true)
    }

    /// Writes a frame's payload with the key if that can be done, and says whether its cells may go.
    ///
    /// # Safety
    /// A contiguous payload stays valid until it has said so.
    pub(super) unsafe fn place<P: Payload + ?Sized>(
        &mut self,
        peer: Peer,
        payload: &P,
        key: RemoteKey,
    ) -> io::Result<bool> {
        let Some(connection) = self.open_connection(peer)? else { return Ok(false) };
        connection.is_blocked = false;
        if connection.placing == Placing::Untried {
            connection.placing = Placing::Writing;
            let has_started = payload.contiguous().is_some_and(|bytes| {
                let local = std::ptr::from_ref(bytes).cast_mut();
                let access = Access { peer, direction: Direction::Write, local, key, offset: 0 };
                // SAFETY: the caller's promise, and a write only reads the bytes.
                unsafe { self.start_transfer(access, None) }
            });
            if has_started {
                self.make_room();
                self.reap();
            } else {
                self.connections
                    .get_mut(peer)
                    .into_iter()
                    .for_each(|connection| connection.placing = Placing::Declined);
            }
        }
        Ok(self.connections.get(peer).is_some_and(|connection| connection.placing != Placing::Writing))
    }

    /// Says whether the access is under way. It is not if the connection has yet to open, or its memory cannot be registered.
    ///
    /// # Safety
    /// Its local memory stays valid until it ends.
    pub(super) unsafe fn start_transfer(&mut self, access: Access, token: Option<u32>) -> bool {
        let connection = self
            .connections
            .get(access.peer)
            .filter(|connection| connection.is_open() && !connection.is_ending());
        let Some((address, _)) = connection.and_then(|connection| connection.route) else { return false };
        // SAFETY: the caller's promise.
        let Some(transfer) = (unsafe { self.fabric.prepare(access, address, token) }) else { return false };
        self.post_transfer(transfer);
        true
    }

    pub(super) fn post_transfers(&mut self) {
        for _ in 0..self.unposted.len() {
            self.unposted.pop_front().into_iter().for_each(|transfer| self.post_transfer(transfer));
        }
    }

    fn post_transfer(&mut self, transfer: Box<Transfer>) {
        let peer = transfer.peer();
        let cell = match self.connections.get(peer) {
            Some(connection) if connection.is_closed => Err(io::ErrorKind::BrokenPipe.into()),
            _ => self.cell_for(peer),
        };
        let posted = match cell {
            Ok(Some(cell)) => self.fabric.post(cell, transfer),
            none => Err((transfer, none.err())),
        };
        match posted {
            Ok(()) => self.connections.get_mut(peer).into_iter().for_each(|connection| connection.lent += 1),
            Err((transfer, None)) => self.unposted.push_back(transfer),
            Err((transfer, Some(cause))) => self.fail_operation(peer, cause, transfer.token),
        }
    }

    #[inline]
    pub(super) fn post_receives(&mut self) {
        if let Err(cause) = self.fabric.post_receives() {
            self.fail(self.me, cause);
        }
    }

    /// Reaps, and says whether the peer has got a cell back.
    #[inline]
    fn reap_for(&mut self, peer: Peer) -> bool {
        let lent = |this: &Self| this.connections.get(peer).map_or(0, |connection| connection.lent);
        let before = lent(self);
        self.make_room();
        self.reap();
        lent(self) < before && self.connections.get(peer).is_some_and(|connection| !connection.is_closed)
    }

    /// Takes in some completions. Those that concern the sink become events.
    #[inline]
    pub(super) fn reap(&mut self) {
        let mut failures = Vec::new();
        self.fabric.reap(|completion| {
            let (peer, transfer, outcome) = match completion {
                Completion::Received(cell, length) => {
                    return self.events.push_back(Event::Arrival(Arrival::InCell(cell, length)));
                }
                Completion::Broken(cause) => return failures.push((self.me, cause, None)),
                Completion::Sent(peer, outcome) => (peer, None, outcome),
                Completion::Transferred(transfer, outcome) => (transfer.peer(), Some(transfer), outcome),
            };
            let connection = self.connections.get_mut(peer).expect("cells go only on a connection");
            connection.lent -= 1;
            self.is_resumable |= connection.is_blocked;
            match (transfer, outcome) {
                (transfer, Err(cause)) => failures.push((peer, cause, transfer.and_then(|it| it.token))),
                (None, Ok(())) => {}
                (Some(transfer), Ok(())) if !transfer.is_whole() => self.unposted.push_back(transfer),
                (Some(transfer), Ok(())) => match transfer.token {
                    Some(token) => self.events.push_back(Event::Accessed(token)),
                    None => connection.placing = Placing::Written,
                },
            }
        });
        failures.into_iter().for_each(|(peer, cause, token)| self.fail_operation(peer, cause, token));
    }

    /// An access is reported even if its connection has ended quietly, or it would seem to have succeeded.
    #[cold]
    fn fail_operation(&mut self, peer: Peer, cause: io::Error, token: Option<u32>) {
        // No kind of the provider's may pass for an orderly end.
        let cause = io::Error::other(cause);
        let Some(token) = token else { return self.fail(peer, cause) };
        self.connections.get_mut(peer).into_iter().for_each(|connection| connection.is_closed = true);
        self.events.extend([Event::Failure(TransportError { peer, cause }), Event::Accessed(token)]);
    }
}
