//! Posting cells and transfers, and what their completions set going.

use std::io;

use lull_transport::{Access, Cursor, Direction, Header, Payload, Peer, RemoteKey, TransportError};

use super::{Event, RdmaTransport};
use crate::cells::Cell;
use crate::fabric::{Completion, Transfer};
use crate::link::{Link, Placing};
use crate::wire::{Label, Start};

/// The provider may have so many cells for one peer, so that one which stalls leaves some for the others.
const MOST_LENT: usize = 24;

impl RdmaTransport {
    /// The link if it is open. If it is unused, it starts to open.
    #[inline]
    fn open_link(&mut self, peer: Peer) -> io::Result<Option<&mut Link>> {
        match self.links.get(peer) {
            // The poll that tells why comes first.
            Some(link) if link.is_closed && self.events.is_empty() => {
                Err(io::Error::new(io::ErrorKind::BrokenPipe, "the connection is closed"))
            }
            Some(link) if link.is_open() && !link.is_ending() => Ok(self.links.get_mut(peer)),
            Some(_) => Ok(None),
            None => self.call(peer).map(|()| None),
        }
    }

    /// A cell for the peer, unless it must wait for one that it has.
    #[inline]
    fn cell_for(&mut self, peer: Peer) -> io::Result<Option<Cell>> {
        match self.links.get(peer).map_or(0, |link| link.lent) {
            MOST_LENT.. => Ok(None),
            lent => self.fabric.take_cell(lent == 0),
        }
    }

    /// Sends the link's next cell, if there is room. `fill` writes what follows the label, and gives its length.
    #[inline]
    pub(super) fn send_cell(
        &mut self,
        peer: Peer,
        fill: impl FnOnce(&mut [u8]) -> usize,
    ) -> io::Result<bool> {
        let Some(cell) = self.cell_for(peer)? else { return Ok(false) };
        let link = self.links.get_mut(peer).expect("cells go only on a link");
        let (address, password) = link.route.expect("cells follow the peer's hello");
        let label = Label { password, source: self.me, number: link.sent as u32 };
        let has_gone = self.fabric.send(cell, peer, address, |room| {
            let length = label.write(room);
            length + fill(&mut room[length..])
        })?;
        link.sent += u64::from(has_gone);
        link.lent += usize::from(has_gone);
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
        let Some(link) = self.open_link(peer)? else { return Ok(false) };
        link.is_blocked = false;
        let (size, is_placed) = (payload.size(), link.placing == Placing::Written);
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
        while !self.is_hardware && self.links.get(peer).is_some_and(|link| link.lent > 0) {
            if !self.reap_for(peer) {
                return Ok(false);
            }
        }
        self.links.get_mut(peer).into_iter().for_each(|link| link.placing = Placing::Untried);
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
        let Some(link) = self.open_link(peer)? else { return Ok(false) };
        link.is_blocked = false;
        if link.placing == Placing::Untried {
            link.placing = Placing::Writing;
            let has_started = payload.contiguous().is_some_and(|bytes| {
                let local = std::ptr::from_ref(bytes).cast_mut();
                let access = Access { peer, direction: Direction::Write, local, key, offset: 0 };
                // SAFETY: the caller's promise, and a write only reads the bytes.
                unsafe { self.start_transfer(access, None) }
            });
            if has_started {
                self.reap();
            } else {
                self.links.get_mut(peer).into_iter().for_each(|link| link.placing = Placing::Declined);
            }
        }
        Ok(self.links.get(peer).is_some_and(|link| link.placing != Placing::Writing))
    }

    /// Says whether the access is under way. It is not if the link has yet to open, or its memory cannot be registered.
    ///
    /// # Safety
    /// Its local memory stays valid until it ends.
    pub(super) unsafe fn start_transfer(&mut self, access: Access, token: Option<u32>) -> bool {
        let link = self.links.get(access.peer).filter(|link| link.is_open() && !link.is_ending());
        let Some((address, _)) = link.and_then(|link| link.route) else { return false };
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
        let cell = match self.links.get(peer) {
            Some(link) if link.is_closed => Err(io::ErrorKind::BrokenPipe.into()),
            _ => self.cell_for(peer),
        };
        let posted = match cell {
            Ok(Some(cell)) => self.fabric.post(cell, transfer),
            none => Err((transfer, none.err())),
        };
        match posted {
            Ok(()) => self.links.get_mut(peer).into_iter().for_each(|link| link.lent += 1),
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
        let lent = |this: &Self| this.links.get(peer).map_or(0, |link| link.lent);
        let before = lent(self);
        self.reap();
        lent(self) < before && self.links.get(peer).is_some_and(|link| !link.is_closed)
    }

    /// Takes in some completions. Those that concern the sink become events.
    #[inline]
    pub(super) fn reap(&mut self) {
        let mut failures = Vec::new();
        self.fabric.reap(|completion| {
            let (peer, transfer, outcome) = match completion {
                Completion::Received(cell, length) => {
                    return self.events.push_back(Event::Arrival(cell, length));
                }
                Completion::Broken(cause) => return failures.push((self.me, cause, None)),
                Completion::Sent(peer, outcome) => (peer, None, outcome),
                Completion::Transferred(transfer, outcome) => (transfer.peer(), Some(transfer), outcome),
            };
            let link = self.links.get_mut(peer).expect("cells go only on a link");
            link.lent -= 1;
            self.is_resumable |= link.is_blocked;
            match (transfer, outcome) {
                (transfer, Err(cause)) => failures.push((peer, cause, transfer.and_then(|it| it.token))),
                (None, Ok(())) => {}
                (Some(transfer), Ok(())) if !transfer.is_whole() => self.unposted.push_back(transfer),
                (Some(transfer), Ok(())) => match transfer.token {
                    Some(token) => self.events.push_back(Event::Accessed(token)),
                    None => link.placing = Placing::Written,
                },
            }
        });
        failures.into_iter().for_each(|(peer, cause, token)| self.fail_operation(peer, cause, token));
    }

    /// An access is reported even if its link has ended quietly, or it would seem to have succeeded.
    #[cold]
    fn fail_operation(&mut self, peer: Peer, cause: io::Error, token: Option<u32>) {
        // No kind of the provider's may pass for an orderly end.
        let cause = io::Error::other(cause);
        let Some(token) = token else { return self.fail(peer, cause) };
        self.links.get_mut(peer).into_iter().for_each(|link| link.is_closed = true);
        self.events.extend([Event::Failure(TransportError { peer, cause }), Event::Accessed(token)]);
    }
}
