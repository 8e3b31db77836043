//! The transports of one rank, as one.

use lull_shm_transport::{Doorbell, ShmTransport};
use lull_transport::{Cursor, Header, LinkError, Payload, Peer, Sink, Transport};

/// Routes each peer's frames to the transport that reaches it.
pub struct Links {
    shm: ShmTransport,
    /// Each peer's place in this rank's shared memory, if it has one.
    places: Vec<Option<u32>>,
}

impl Links {
    /// `neighbours` are the peers that share `shm`, in the order of their places, in a job of `size`.
    pub fn new(shm: ShmTransport, neighbours: &[Peer], size: usize) -> Self {
        let mut places = vec![None; size];
        (0..).zip(neighbours).for_each(|(place, &peer)| places[peer] = Some(place));
        Self { shm, places }
    }

    /// Where to sleep while these links are armed.
    pub fn bed(&self) -> Bed {
        Bed { doorbell: self.shm.doorbell().clone() }
    }
}

impl Transport for Links {
    #[inline]
    fn send<P: Payload + ?Sized>(
        &mut self,
        peer: Peer,
        header: Header,
        payload: &P,
        cursor: &mut Cursor,
    ) -> Result<bool, LinkError> {
        match self.places[peer] {
            Some(place) => self.shm.send(place as usize, header, payload, cursor),
            None => Err(LinkError { peer, cause: std::io::Error::other("it is on another host") }),
        }
    }

    #[inline]
    fn poll(&mut self, sink: &mut impl Sink) -> Result<bool, LinkError> {
        self.shm.poll(sink)
    }

    fn arm(&mut self) -> bool {
        self.shm.arm()
    }

    fn disarm(&mut self) {
        self.shm.disarm();
    }
}

/// The one place where a rank sleeps. It is used outside the gate.
pub struct Bed {
    doorbell: Doorbell,
}

impl Bed {
    /// Sleeps until the armed links have news or the bell rings, and says whether that is why it returned.
    pub fn sleep(&self) -> bool {
        self.doorbell.wait()
    }

    /// Ends the sleep of this rank's own sleeper, if it has one.
    pub fn ring(&self) {
        self.doorbell.ring();
    }
}
