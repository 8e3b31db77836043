//! The transports between hosts, as one type. The trait's methods are generic, so this is an enum and no trait object.

use std::io;
use std::time::Duration;

use lull_rdma_transport::RdmaTransport;
use lull_tcp_transport::{KeyPair, Listener, Secret, TcpTransport};
use lull_transport::{
    Access, Cursor, Header, Payload, Peer, PeerAddress, PeerState, RemoteKey, Sink, Transport,
    TransportError, WaitSource,
};

/// The transport that reaches the peers which share no memory with this rank.
#[expect(clippy::large_enum_variant, reason = "a rank has one, in a box")]
pub enum NetworkTransport {
    Tcp(TcpTransport),
    Rdma(Box<RdmaTransport>),
}

/// Evaluates the expression for whichever transport it is.
macro_rules! dispatch {
    ($network:expr, $transport:ident => $call:expr) => {
        match $network {
            NetworkTransport::Tcp($transport) => $call,
            NetworkTransport::Rdma($transport) => $call,
        }
    };
}

impl NetworkTransport {
    /// One for dynamic peers only, since all `size` ranks of the job share memory.
    pub(super) fn for_dynamic_peers(listener: Listener, rank: Peer, size: usize) -> io::Result<Self> {
        let (mut unknown, no_cards) = (Secret::default(), |_| Err(io::ErrorKind::NotFound.into()));
        getrandom::fill(&mut unknown)?;
        TcpTransport::new(listener, rank, size, unknown, Box::new(no_cards)).map(Self::Tcp)
    }

    /// Listens for other jobs, at a further listener and under a new name and keys if given those. Gives the
    /// business card.
    pub(super) fn listen(
        &mut self,
        listener: Option<Listener>,
        identity: Option<(u64, KeyPair)>,
    ) -> io::Result<String> {
        let tcp = self.tcp();
        listener.map(|listener| tcp.listen_also(listener)).transpose()?;
        identity.into_iter().for_each(|(name, keys)| tcp.set_credential(name, keys));
        Ok(tcp.card().to_owned())
    }

    /// Undoes that. The job's own ranks can still connect, if it has any that are reached this way.
    pub(super) fn stop_listening(&mut self, job_has_network: bool) {
        self.tcp().stop_listening(job_has_network);
    }

    /// Other jobs are always reached over TCP.
    fn tcp(&mut self) -> &mut TcpTransport {
        match self {
            Self::Tcp(tcp) => tcp,
            Self::Rdma(rdma) => rdma.tcp(),
        }
    }
}

impl Transport for NetworkTransport {
    #[inline(always)]
    fn send<P: Payload + ?Sized>(
        &mut self,
        peer: Peer,
        header: Header,
        payload: &P,
        cursor: &mut Cursor,
    ) -> Result<bool, TransportError> {
        dispatch!(self, it => it.send(peer, header, payload, cursor))
    }

    #[inline(always)]
    fn poll(&mut self, sink: &mut impl Sink) -> Result<bool, TransportError> {
        dispatch!(self, it => it.poll(sink))
    }

    fn arm(&mut self) -> bool {
        dispatch!(self, it => it.arm())
    }

    fn disarm(&mut self) {
        dispatch!(self, it => it.disarm());
    }

    fn wait_source(&self) -> io::Result<Box<dyn WaitSource>> {
        dispatch!(self, it => it.wait_source())
    }

    fn prefers_eager(&mut self, peer: Peer, is_blocked: bool) -> bool {
        dispatch!(self, it => it.prefers_eager(peer, is_blocked))
    }

    unsafe fn offer(&mut self, peer: Peer, into: *mut [u8]) -> Option<RemoteKey> {
        // SAFETY: the caller's promise.
        unsafe { dispatch!(self, it => it.offer(peer, into)) }
    }

    unsafe fn send_into<P: Payload + ?Sized>(
        &mut self,
        peer: Peer,
        header: Header,
        payload: &P,
        key: RemoteKey,
        cursor: &mut Cursor,
    ) -> Result<bool, TransportError> {
        // SAFETY: the caller's promise.
        unsafe { dispatch!(self, it => it.send_into(peer, header, payload, key, cursor)) }
    }

    fn shortest_access(&self) -> Option<usize> {
        dispatch!(self, it => it.shortest_access())
    }

    unsafe fn register(&mut self, bytes: *mut [u8]) -> Option<RemoteKey> {
        // SAFETY: the caller's promise.
        unsafe { dispatch!(self, it => it.register(bytes)) }
    }

    fn deregister(&mut self, key: RemoteKey) {
        dispatch!(self, it => it.deregister(key));
    }

    unsafe fn start_access(&mut self, access: Access, token: u32) -> bool {
        // SAFETY: the caller's promise.
        unsafe { dispatch!(self, it => it.start_access(access, token)) }
    }

    fn knock(&mut self, peer: Peer) {
        dispatch!(self, it => it.knock(peer));
    }

    fn knock_source(&self) -> io::Result<Box<dyn WaitSource>> {
        dispatch!(self, it => it.knock_source())
    }

    #[inline]
    fn has_callers(&self) -> bool {
        dispatch!(self, it => it.has_callers())
    }

    fn round_trip(&self, peer: Peer) -> Duration {
        dispatch!(self, it => it.round_trip(peer))
    }

    fn add_peer(&mut self, address: PeerAddress) -> io::Result<Peer> {
        dispatch!(self, it => it.add_peer(address))
    }

    fn peer_state(&self, peer: Peer) -> PeerState {
        dispatch!(self, it => it.peer_state(peer))
    }

    fn is_flushed(&mut self, peer: Peer) -> bool {
        dispatch!(self, it => it.is_flushed(peer))
    }

    fn close(&mut self, peer: Peer) {
        dispatch!(self, it => it.close(peer));
    }
}
