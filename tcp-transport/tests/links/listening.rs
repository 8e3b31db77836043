//! Where a rank listens.

use std::net::TcpStream;
use std::time::Duration;

use lull_tcp_transport::{Listener, Options, PortRange};
use socket2::SockRef;

use crate::support::*;

#[test]
fn one_host_means_loopback_whatever_the_interfaces() {
    let options = Options { interfaces: Some("absent0".parse().unwrap()), ..loopback() };
    assert!(address(Listener::bind(&options).unwrap().card()).ip().is_loopback());
    let error = Listener::bind(&Options { loopback_only: false, ..options }).err().unwrap();
    assert!(error.to_string().contains("no interface that is up matches `absent0`"), "{error}");
}

#[test]
fn the_port_range_is_kept_to() {
    // The ports from here on lie below those that the kernel hands out.
    const FIRST: u16 = 23_000;
    let options =
        |last: u16| Options { ports: Some(format!("{FIRST}-{last}").parse().unwrap()), ..loopback() };
    let (_listeners, cards) = listeners(3, &options(FIRST + 200));
    let ports: Vec<_> = cards.iter().map(|card| address(card).port()).collect();
    assert!(ports.iter().all(|port| (FIRST..=FIRST + 200).contains(port)), "{ports:?}");

    let taken = Options { ports: Some(ports[0].to_string().parse().unwrap()), ..loopback() };
    let error = Listener::bind(&taken).err().unwrap();
    assert!(error.to_string().contains("are taken; the range needs one for each rank"), "{error}");
}

#[test]
fn port_ranges_are_parsed() {
    let parse = |text: &str| text.parse::<PortRange>().map(|range| range.to_string());
    assert_eq!(parse("5000:5010").unwrap(), "5000-5010");
    assert_eq!(parse("5000").unwrap(), "5000-5000");
    for text in ["", "0-9", "9-8", "1-65536", "a-b", "-5"] {
        assert!(parse(text).unwrap_err().contains("not a range of ports"), "{text}");
    }
}

#[test]
fn thousands_of_callers_all_wait_for_a_rank_that_does_not_answer() {
    // More than the default of `net.core.somaxconn`.
    const CALLERS: usize = 6000;
    let listener = Listener::bind(&Options { callers: CALLERS, ..loopback() }).unwrap();
    let address = listener.card().split_once('/').unwrap().1.parse().unwrap();
    for _ in 0..CALLERS {
        let call = TcpStream::connect_timeout(&address, Duration::from_secs(30)).unwrap();
        // A reset frees the caller's port, but not its place in the queue.
        SockRef::from(&call).set_linger(Some(Duration::ZERO)).unwrap();
    }
    let rival =
        Options { ports: Some(address.port().to_string().parse().unwrap()), callers: CALLERS, ..loopback() };
    assert!(Listener::bind(&rival).is_err());
}
