//! Remote reads and writes, and their keys.

use std::mem::MaybeUninit;
use std::sync::{Arc, OnceLock};

use lull_transport::conformance::{Node, run};
use lull_transport::{
    Access, Cursor, Direction, Header, Payload, Peer, RemoteKey, Sink, Transport, TransportError,
};

use crate::support::Rdma;

type Rank = Node<Rdma<false>>;

const SIZE: usize = 3 << 20;

fn pattern(seed: usize, size: usize) -> Vec<u8> {
    (0..size).map(|index| ((index + seed) % 251) as u8).collect()
}

/// Takes one frame into its buffer, and notes how.
#[derive(Default)]
struct DirectSink {
    buffer: Vec<u8>,
    filled: usize,
    copied: usize,
    tokens: Vec<u32>,
}

impl Sink for DirectSink {
    fn begin(&mut self, peer: Peer, _: Header, _: usize, first: &[u8]) {
        self.more(peer, first);
    }

    fn more(&mut self, _: Peer, bytes: &[u8]) {
        self.buffer[self.filled..][..bytes.len()].copy_from_slice(bytes);
        self.filled += bytes.len();
        self.copied += bytes.len();
    }

    fn recv_buffer(&mut self, _: Peer) -> Option<&mut [MaybeUninit<u8>]> {
        let rest = &mut self.buffer[self.filled..];
        // SAFETY: a transport stores only initialised bytes.
        Some(unsafe { std::slice::from_raw_parts_mut(rest.as_mut_ptr().cast(), rest.len()) })
    }

    unsafe fn commit(&mut self, _: Peer, count: usize) {
        self.filled += count;
    }

    fn accessed(&mut self, token: u32) {
        self.tokens.push(token);
    }
}

impl DirectSink {
    fn wait(&mut self, node: &mut Rank, is_over: impl Fn(&Self) -> bool) -> Result<(), TransportError> {
        while !is_over(self) {
            _ = node.endpoint.poll(self)? || node.sleep();
        }
        Ok(())
    }
}

/// Starts the accesses at once, and waits for all.
fn access(
    node: &mut Rank,
    key: RemoteKey,
    all: Vec<(Direction, usize, &mut [u8])>,
) -> Result<(), TransportError> {
    let count = all.len();
    for (token, (direction, offset, local)) in (0..).zip(all) {
        // SAFETY: the bytes are borrowed until the end, or until the link is lost.
        assert!(unsafe {
            node.endpoint.start_access(Access { peer: 1, direction, local, key, offset }, token)
        });
    }
    DirectSink::default().wait(node, |sink| sink.tokens.len() == count)
}

/// Rank 1 sends its key, as it were, and both have a link.
fn share(
    node: &mut Rank,
    slot: &OnceLock<RemoteKey>,
    make: impl FnOnce(&mut Rank) -> Option<RemoteKey>,
) -> RemoteKey {
    node.greet(1 - node.me);
    *if node.me == 1 { slot.get_or_init(|| make(node).unwrap()) } else { slot.wait() }
}

fn send_into(node: &mut Rank, key: RemoteKey, payload: &(impl Payload + ?Sized)) {
    let mut cursor = Cursor::default();
    // SAFETY: the payload is borrowed until it has gone.
    while !unsafe { node.endpoint.send_into(1, Header::default(), payload, key, &mut cursor) }.unwrap() {
        node.advance();
    }
}

#[test]
fn a_frame_is_written_into_its_place_if_it_is_contiguous() {
    for is_contiguous in [true, false] {
        let slot = Arc::new(OnceLock::new());
        run::<Rdma<false>>(2, move |node| {
            let mut sink = DirectSink { buffer: vec![0; SIZE], ..DirectSink::default() };
            // SAFETY: it is the sink's buffer, which waits for the frame.
            let key = share(node, &slot, |node| unsafe { node.endpoint.offer(0, &raw mut *sink.buffer) });
            let frame = lull_transport::conformance::Frame { source: 0, serial: 0, size: SIZE };
            match node.me {
                0 if is_contiguous => send_into(node, key, &frame.to_vec()[..]),
                0 => send_into(node, key, &frame),
                _ => {
                    sink.wait(node, |sink| sink.filled == SIZE).unwrap();
                    assert!(sink.buffer == frame.to_vec());
                    assert_eq!(sink.copied, if is_contiguous { 0 } else { SIZE });
                }
            }
        });
    }
}

#[test]
fn many_accesses_reach_their_bytes_and_no_others() {
    let slot = Arc::new(OnceLock::new());
    run::<Rdma<false>>(2, move |node| {
        let (mut window, mut changes) = (pattern(0, SIZE), pattern(7, SIZE));
        // SAFETY: it is deregistered below.
        let key = share(node, &slot, |node| unsafe { node.endpoint.register(&raw mut *window) });
        let written = 5..SIZE / 2;
        if node.me == 1 {
            node.receive(0, 2);
            node.endpoint.deregister(key);
            let mut expected = pattern(0, SIZE);
            expected[written.clone()].copy_from_slice(&changes[written]);
            return assert!(window == expected);
        }
        let (mut read, mut all) = (vec![0; SIZE], Vec::new());
        for (direction, mut offset, mut rest) in [
            (Direction::Write, written.start, &mut changes[written.clone()]),
            (Direction::Read, written.end, &mut read[written.end..]),
        ] {
            for size in (1..100).chain([20_000, 70_000, SIZE]) {
                let piece = rest.split_off_mut(..size.min(rest.len())).unwrap();
                all.push((direction, offset, piece));
                offset += size;
            }
        }
        access(node, key, all).unwrap();
        assert!(read[written.end..] == window[written.end..]);
        node.send(1, 0);
    });
}

#[test]
fn a_key_fails_beyond_its_bytes_and_after_its_end() {
    for (offset, has_ended) in [(4090, false), (0, true)] {
        let (slot, outcome) = (Arc::new(OnceLock::new()), Arc::new(OnceLock::new()));
        run::<Rdma<false>>(2, move |node| {
            let mut memory = vec![1; 8192];
            let key = share(node, &slot, |node| {
                // SAFETY: it is deregistered below.
                let key = unsafe { node.endpoint.register(&raw mut memory[..4096]) };
                key.filter(|_| has_ended).inspect(|&key| node.endpoint.deregister(key));
                key
            });
            if node.me == 0 {
                let all = vec![(Direction::Write, offset, vec![2; 100].leak())];
                return assert!(outcome.get_or_init(|| access(node, key, all).is_err()));
            }
            while outcome.get().is_none() {
                _ = node.endpoint.poll(&mut node.inbox);
                std::thread::yield_now();
            }
            node.endpoint.deregister(key);
            assert!(memory == [1; 8192]);
        });
    }
}
