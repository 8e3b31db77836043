//! Jobs of transports within the test's process.

use std::net::Ipv4Addr;
use std::time::Duration;

use lull_rdma_transport::{Choice, Fabric, RdmaTransport};
use lull_tcp_transport::{KeyPair, Listener, Options, TcpTransport};
use lull_transport::PeerAddress;
use lull_transport::conformance::{DynamicFixture, Fixture};

/// Ranks that sleep on the provider's descriptor or, with `NAPS`, do without it.
pub struct Rdma<const NAPS: bool>;

impl<const NAPS: bool> Fixture for Rdma<NAPS> {
    type Endpoint = RdmaTransport;

    const SLEEPS_ON_DESCRIPTOR: bool = true;

    fn connect(ranks: usize) -> Vec<RdmaTransport> {
        let options = Options { loopback_only: true, ..Options::default() };
        let listeners: Vec<_> = (0..ranks).map(|_| Listener::bind(&options).unwrap()).collect();
        let cards: Vec<_> = listeners.iter().map(|listener| listener.card().to_owned()).collect();
        let choice =
            Choice { addresses: vec![Ipv4Addr::LOCALHOST.into()], ranks, naps: NAPS, needs_adapter: false };
        let transport = |(me, listener)| {
            let cards = cards.clone();
            let tcp = TcpTransport::new(
                listener,
                me,
                ranks,
                [7; 32],
                Box::new(move |peer| Ok(cards[peer].clone())),
            );
            let fabric = Fabric::open(&choice).unwrap();
            RdmaTransport::new(fabric, tcp.unwrap(), me, ranks, Duration::from_secs(100)).unwrap()
        };
        listeners.into_iter().enumerate().map(transport).collect()
    }
}

impl<const NAPS: bool> DynamicFixture for Rdma<NAPS> {
    fn two_jobs() -> [(RdmaTransport, PeerAddress); 2] {
        [1, 2].map(|name| {
            let (mut transport, keys) = (Self::connect(1).remove(0), KeyPair::generate().unwrap());
            let (public_key, business_card) = (keys.public_key(), transport.tcp().card().into());
            transport.tcp().set_credential(name, keys);
            (transport, PeerAddress { name, public_key, business_card })
        })
    }
}
