//! Connections that are not the job's.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use crate::support::*;

/// What the transport says before it hangs up. It has hung up already.
fn last_words(mut stream: TcpStream) -> Vec<u8> {
    let mut words = Vec::new();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    if let Err(error) = stream.read_to_end(&mut words) {
        assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset);
    }
    words
}

/// Steps rank 1 until it has taken a call that is known to be waiting, and then until `left` connections remain.
fn settle(ranks: &mut [Rank], left: usize) {
    assert!(wakes([&ranks[1].transport], 60_000u16));
    drive(ranks, |ranks| connections(&ranks[1]) == left).unwrap();
}

#[test]
fn garbage_and_silence_are_dropped() {
    let huge_length = [&[0; 24][..], &u64::MAX.to_le_bytes()].concat();
    let forged_hello = [&b"lull\x01\x00\x01\x00\0\0\0\0\x01\0\0\0"[..], &[0; 48]].concat();
    let other_version = [&b"lull\x09\x00"[..], &[0; 58]].concat();
    let refusal = [&b"lull\x01\x00"[..], &[0; 58]].concat();
    let cases: [(&[u8], &[u8]); 7] = [
        (b"", b""),
        (b"lull\x01", b""),
        (b"GET / HTTP/1.1\r\n\r\n", b""),
        (&[0xff; 10_000], b""),
        (&huge_length, b""),
        (&forged_hello, &refusal),
        (&other_version, &refusal),
    ];
    for (said, answer) in cases {
        let (mut ranks, addresses) = pair(&impatient());
        let mut stranger = TcpStream::connect(addresses[1]).unwrap();
        stranger.write_all(said).unwrap();
        settle(&mut ranks, 0);
        assert_eq!(last_words(stranger), answer);
        deliver(&mut ranks, 8).unwrap();
    }
}

#[test]
fn a_crowd_of_silent_connections_is_bounded_and_lets_ranks_through() {
    let (mut ranks, addresses) = pair(&loopback());
    let crowd: Vec<_> = (0..120).map(|_| TcpStream::connect(addresses[1]).unwrap()).collect();
    deliver(&mut ranks, 8).unwrap();
    assert!(connections(&ranks[1]) <= 65);
    drop(crowd);
    drive(&mut ranks, |ranks| connections(&ranks[1]) == 1).unwrap();
    deliver(&mut ranks, 8).unwrap();
}

#[test]
fn a_recorded_handshake_opens_nothing() {
    let (listeners, mut cards) = listeners(2, &loopback());
    let (relay, target) = (TcpListener::bind("127.0.0.1:0").unwrap(), address(&cards[1]));
    cards[1] = format!("1/{}", relay.local_addr().unwrap());
    let mut ranks = ranks(listeners, &cards, SECRET);
    let recorder = std::thread::spawn(move || {
        let (mut caller, mut callee) = (relay.accept().unwrap().0, TcpStream::connect(target).unwrap());
        let [mut hello, mut challenge, mut proof] = [[0; 64]; 3];
        caller.read_exact(&mut hello).unwrap();
        callee.write_all(&hello).unwrap();
        callee.read_exact(&mut challenge).unwrap();
        caller.write_all(&challenge).unwrap();
        caller.read_exact(&mut proof).unwrap();
        [hello, proof].concat()
    });
    ranks[0].post(1, 8);
    drive(&mut ranks, |_| false).expect_err("the relay has gone");
    ranks[0].unsent = None;
    let recording = recorder.join().unwrap();
    drive(&mut ranks, |ranks| connections(&ranks[1]) == 0).unwrap();

    let mut replay = TcpStream::connect(target).unwrap();
    replay.write_all(&recording).unwrap();
    settle(&mut ranks, 0);
    assert_eq!(last_words(replay).len(), 64, "a Challenge, and no Welcome");
}
