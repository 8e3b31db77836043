//! Giving the sink what has arrived, in the order in which it was sent.

use std::io;

use lull_transport::{Peer, RemoteKey, Sink, TransportError};

use super::{Event, RdmaTransport};
use crate::cells::Cell;
use crate::connection::Connection;
use crate::fabric::{Fabric, RECEIVES};
use crate::wire::{CellHeader, Start};

/// What a peer has sent in one cell.
pub(super) enum Arrival {
    InCell(Cell, usize),
    Copied(Box<[u8]>),
}

impl Arrival {
    #[inline]
    fn bytes<'a>(&'a self, fabric: &'a Fabric) -> &'a [u8] {
        match self {
            Self::InCell(cell, length) => fabric.bytes(cell).get(..*length).unwrap_or_default(),
            Self::Copied(bytes) => bytes,
        }
    }

    #[inline]
    fn release(self, fabric: &mut Fabric) {
        if let Self::InCell(cell, _) = self {
            fabric.release(cell);
        }
    }
}

impl RdmaTransport {
    /// Comes before reaping while nothing can be delivered, as in a send. Copies free the cells, if many wait.
    #[inline]
    pub(super) fn make_room(&mut self) {
        let is_new = |event: &&Event| !matches!(event, Event::Arrival(Arrival::Copied(_)));
        let new = self.events.iter().rev().take_while(is_new).count();
        if new > RECEIVES / 3 {
            for event in self.events.iter_mut().rev().take(new) {
                if let Event::Arrival(arrival) = event {
                    let copy = Arrival::Copied(arrival.bytes(&self.fabric).into());
                    std::mem::replace(arrival, copy).release(&mut self.fabric);
                }
            }
        }
        self.post_receives();
    }

    #[inline]
    pub(super) fn deliver_events(&mut self, sink: &mut impl Sink) -> Result<(), TransportError> {
        while let Some(event) = self.events.pop_front() {
            match event {
                Event::Arrival(arrival) => {
                    self.take_in(&arrival, sink);
                    arrival.release(&mut self.fabric);
                }
                Event::Accessed(token) => sink.accessed(token),
                Event::Failure(error) => return Err(error),
            }
            if sink.should_pause() {
                break;
            }
        }
        Ok(())
    }

    /// A cell without the password of a connection is a stranger's, and is dropped.
    #[inline]
    fn take_in(&mut self, arrival: &Arrival, sink: &mut impl Sink) {
        let mut bytes = arrival.bytes(&self.fabric);
        let Some(CellHeader { password, source: peer, number }) = CellHeader::read(&mut bytes) else {
            return;
        };
        let Some(connection) =
            self.connections.get_mut(peer).filter(|connection| connection.password == password)
        else {
            return;
        };
        if number != connection.received as u32 {
            connection.early.insert(number, bytes.into());
            return drop(self.connections.list(peer));
        }
        if connection.is_listed {
            self.lifelines_due = None;
            self.is_resumable |= connection.is_blocked;
        }
        let mut delivered = deliver(connection, peer, bytes, sink);
        loop {
            match delivered {
                Ok(key) => key.into_iter().for_each(|key| self.fabric.revoke(key)),
                Err(cause) => return self.fail(peer, cause),
            }
            let Some(connection) =
                self.connections.get_mut(peer).filter(|connection| !connection.early.is_empty())
            else {
                return;
            };
            let Some(bytes) = connection.early.remove(&(connection.received as u32)) else { return };
            delivered = deliver(connection, peer, &bytes, sink);
        }
    }
}

/// Takes what follows the header of the connection's next cell, and gives the key that ends with it.
#[inline]
fn deliver(
    connection: &mut Connection,
    peer: Peer,
    mut bytes: &[u8],
    sink: &mut impl Sink,
) -> io::Result<Option<RemoteKey>> {
    let garbled = || io::Error::new(io::ErrorKind::InvalidData, "the fabric has garbled one of its messages");
    connection.received += 1;
    if connection.received == 1 {
        return Ok(None);
    }
    if connection.owed > 0 {
        connection.owed = connection.owed.checked_sub(bytes.len()).ok_or_else(garbled)?;
        sink.more(peer, bytes);
        return Ok(None);
    }
    let Start { header, size, key, is_placed } = Start::read(&mut bytes).ok_or_else(garbled)?;
    connection.owed = size.checked_sub(bytes.len()).ok_or_else(garbled)?;
    sink.begin(peer, header, size, bytes);
    if is_placed {
        // A sink that has given the buffer up meanwhile may not be told that it is filled.
        sink.recv_buffer(peer).filter(|place| place.len() == connection.owed).ok_or_else(garbled)?;
        // SAFETY: it is the buffer that was offered for this frame, and the peer has written all of it.
        unsafe { sink.commit(peer, std::mem::take(&mut connection.owed)) };
    }
    Ok(key)
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;
    use std::time::Duration;

    use lull_tcp_transport::{Listener, Options, TcpTransport};
    use lull_transport::conformance::{Frame, Inbox};

    use super::*;
    use crate::Choice;

    #[test]
    fn cells_need_their_password_and_are_put_in_order() {
        let listener = Listener::bind(&Options { loopback_only: true, ..Options::default() }).unwrap();
        let tcp =
            TcpTransport::new(listener, 0, 2, [0; 32], Box::new(|_| Err(io::ErrorKind::NotFound.into())));
        let choice = Choice { addresses: vec![Ipv4Addr::LOCALHOST.into()], ranks: 2, ..Choice::default() };
        let mut rank =
            RdmaTransport::new(Fabric::open(&choice).unwrap(), tcp.unwrap(), 0, 2, Duration::from_secs(3600))
                .unwrap();
        let connection = rank.connections.list(1).unwrap();
        (connection.sent, connection.received, connection.outbox) = (1, 1, Default::default());
        let (password, mut inbox) = (connection.password, Inbox::default());
        let mut arrive = |password, source, number, serial| {
            let (frame, cell) =
                (Frame { source: 1, serial, size: 0 }, rank.fabric.take_cell(true).unwrap().unwrap());
            let room = rank.fabric.bytes_mut(&cell);
            let cell_header = CellHeader { password, source, number }.write(room);
            let start = Start { header: frame.header(), size: 0, key: None, is_placed: false }
                .write(&mut room[cell_header..]);
            rank.take_in(&Arrival::InCell(cell, cell_header + start), &mut inbox);
            inbox.count(1)
        };
        assert_eq!(
            [arrive(!password, 1, 1, 9), arrive(password, 7, 1, 9), arrive(password, 0, 1, 9)],
            [0; 3]
        );
        assert_eq!(
            [arrive(password, 1, 3, 2), arrive(password, 1, 2, 1), arrive(password, 1, 1, 0)],
            [0, 0, 3]
        );
    }
}
