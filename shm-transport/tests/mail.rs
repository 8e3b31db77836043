//! Letters, among more ranks than have rings from the start.
#![cfg(not(loom))]

use std::sync::Arc;

use lull_shm_transport::{Segment, ShmTransport};
use lull_transport::{Cursor, Header, Peer, Sink, Transport};

const RANKS: usize = 100;

/// Counts each sender's frames, which carry their number and are filled with it.
struct Counts([u64; RANKS]);

impl Sink for Counts {
    fn begin(&mut self, peer: Peer, header: Header, size: usize, first: &[u8]) {
        assert_eq!((header.0, first), ([self.0[peer], size as u64, 7], &*vec![self.0[peer] as u8; size]));
        self.0[peer] += 1;
    }

    fn more(&mut self, _: Peer, _: &[u8]) {
        unreachable!("the frames fit in a fragment")
    }
}

/// Rank 0 sends to all others in turn, and those read after every so many rounds.
fn deal(rounds: u64, read_every: u64, size_of: impl Fn(u64) -> usize) {
    let segment = Arc::new(Segment::create(RANKS).unwrap());
    let join = |rank| ShmTransport::join(segment.clone(), rank, (0..RANKS).collect()).unwrap();
    let (mut sender, mut receivers) =
        (join(0), Vec::from_iter((1..RANKS).map(|it| (join(it), Counts([0; _])))));
    for round in 0..rounds {
        let bytes = vec![round as u8; size_of(round)];
        let header = Header([round, bytes.len() as u64, 7]);
        (1..RANKS)
            .for_each(|to| assert!(sender.send(to, header, &bytes[..], &mut Cursor::default()).unwrap()));
        for (receiver, counts) in receivers.iter_mut().filter(|_| (round + 1) % read_every == 0) {
            assert!(!receiver.arm());
            while receiver.poll(counts).unwrap() {}
            assert_eq!(counts.0[0], round + 1);
        }
    }
}

#[test]
fn mail_cells_are_used_again_once_they_are_read() {
    deal(120, 3, |round| [0, 32, 33, 1000][round as usize % 4]);
}

#[test]
fn frames_keep_their_order_when_the_mail_cells_run_out() {
    deal(20, 10, |_| 1000);
}
