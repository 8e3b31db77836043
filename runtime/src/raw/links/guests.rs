//! The links to peers of other jobs, which may end before this one does.
//!
//! A process that finalises says farewell on each such link. One that ends without it is a failure, unless the two
//! processes have disconnected.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use lull_tcp_transport::TcpTransport;
use lull_transport::{Header, LinkError, Peer, Sink, Transport};

use crate::raw::comm::names_sender_by_peer;
use crate::raw::engine::guests::{is_farewell, is_message, readdress};

/// What connects this process to a guest. The peer table, the link and each communicator with the guest hold one.
#[derive(Clone, Default)]
pub struct Tie(Arc<AtomicBool>);

impl Tie {
    /// A copy for a new communicator.
    pub fn bind(&self) -> Self {
        self.0.store(true, Relaxed);
        self.clone()
    }

    /// Notes that a communicator was disconnected. Freeing one does not count.
    pub fn loosen(&self) {
        self.0.store(false, Relaxed);
    }

    fn holds(&self) -> bool {
        self.0.load(Relaxed) || Arc::strong_count(&self.0) > 2
    }
}

struct Guest {
    /// Such as "rank 3 on host b".
    label: String,
    tie: Tie,
    has_left: bool,
}

pub struct Guests {
    /// The number of the first, which is the size of the job.
    first: Peer,
    all: Vec<Guest>,
    /// Whether this process has said its own farewells.
    pub is_leaving: bool,
}

impl Guests {
    pub fn new(first: Peer) -> Self {
        Self { first, all: Vec::new(), is_leaving: false }
    }

    pub fn add(&mut self, label: String, tie: Tie) {
        self.all.push(Guest { label, tie, has_left: false });
    }

    fn get(&self, peer: Peer) -> Option<&Guest> {
        self.all.get(peer.checked_sub(self.first)?)
    }

    /// Whether this process is still connected to a guest that has not said farewell.
    pub fn expects(&self, peer: Peer) -> bool {
        self.get(peer).is_some_and(|guest| !guest.has_left && guest.tie.holds())
    }

    #[inline]
    pub fn poll(&mut self, tcp: &mut TcpTransport, sink: &mut impl Sink) -> Result<bool, LinkError> {
        tcp.poll(&mut Reception { guests: self, sink }).or_else(|error| {
            let matters = self.expects(error.peer) && !self.is_leaving;
            let index = error.peer.checked_sub(self.first);
            let verdict = self.judge(error, matters);
            index.into_iter().for_each(|index| self.all[index].has_left = true);
            verdict
        })
    }

    /// A guest that has gone needs no answers. If it should not have gone, reading its link will say so.
    #[cold]
    pub fn send_failed(&self, header: Header, error: LinkError) -> Result<bool, LinkError> {
        self.judge(error, is_message(header))
    }

    /// `matters` is whether the error counts if it is about a guest.
    #[cold]
    fn judge(&self, LinkError { peer, cause }: LinkError, matters: bool) -> Result<bool, LinkError> {
        let cause = match self.get(peer) {
            None => cause,
            Some(_) if !matters => return Ok(true),
            Some(Guest { label, has_left: true, .. }) => io::Error::other(format!("{label}: it has left")),
            Some(Guest { label, .. }) => io::Error::other(format!("{label}: {cause}")),
        };
        Err(LinkError { peer, cause })
    }
}

/// Passes frames on, and puts those of guests into this process's terms.
struct Reception<'a, S> {
    guests: &'a mut Guests,
    sink: &'a mut S,
}

impl<S: Sink> Sink for Reception<'_, S> {
    #[inline]
    fn begin(&mut self, peer: Peer, mut header: Header, size: usize, first: &[u8]) {
        if let Some(index) = peer.checked_sub(self.guests.first) {
            self.guests.all[index].has_left |= is_farewell(header);
            header = readdress(header, |envelope| {
                if names_sender_by_peer(envelope.context) {
                    envelope.source = peer as u32;
                }
            });
        }
        self.sink.begin(peer, header, size, first);
    }

    #[inline]
    fn more(&mut self, peer: Peer, bytes: &[u8]) {
        self.sink.more(peer, bytes);
    }

    #[inline]
    fn landing(&mut self, peer: Peer) -> Option<&mut [u8]> {
        self.sink.landing(peer)
    }

    #[inline]
    fn landed(&mut self, peer: Peer, count: usize) {
        self.sink.landed(peer, count);
    }

    #[inline]
    fn is_sated(&self) -> bool {
        self.sink.is_sated()
    }
}
