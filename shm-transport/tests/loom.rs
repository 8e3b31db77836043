//! Loom explores the interleavings of the shipped rings and sleep protocol, shrunk to two slots and one cell.
//!
//! Every wait here sleeps with no time-out, so a lost wake-up shows as a deadlock. Run it with
//! `RUSTFLAGS='--cfg loom' cargo test -p lull-shm-transport --test loom`.
#![cfg(loom)]

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};

use loom::sync::atomic::AtomicBool;
use loom::thread;
use lull_shm_transport::{Segment, SharesMemory, ShmColl, ShmTransport};
use lull_transport::{Cursor, Header, Peer, Sink, Solicitation, Transport, WaitSource};

struct Rank {
    transport: ShmTransport,
    inbox: Inbox,
}

/// Each frame's sender, size and bytes so far.
#[derive(Default)]
struct Inbox(Vec<(Peer, usize, Vec<u8>)>);

impl Sink for Inbox {
    fn begin(&mut self, peer: Peer, header: Header, size: usize, first: &[u8]) {
        assert_eq!(header, Header([size as u64; 3]));
        self.0.push((peer, size, first.to_vec()));
    }

    fn more(&mut self, peer: Peer, bytes: &[u8]) {
        self.0.iter_mut().rfind(|frame| frame.0 == peer).unwrap().2.extend(bytes);
    }
}

fn payload(size: usize) -> Vec<u8> {
    (0..size).map(|index| (index + size) as u8).collect()
}

impl Rank {
    /// One round, as the runtime does it. Gives each member's first byte.
    fn meet(&mut self, shm_coll: &mut ShmColl, members: usize, byte: u8) -> Vec<u8> {
        shm_coll.begin(0, |data| data.0[0] = byte);
        self.transport.watch(shm_coll);
        if shm_coll.is_full() {
            shm_coll.wake_members();
        }
        while !shm_coll.is_full() {
            self.poll_or_sleep();
        }
        self.transport.unwatch(shm_coll);
        (0..members).map(|member| shm_coll.data(member).0[0]).collect()
    }

    fn poll_or_sleep(&mut self) {
        if !self.transport.poll(&mut self.inbox).unwrap() && self.transport.arm() {
            self.transport.doorbell().wait(None);
            self.transport.disarm();
        }
    }

    fn send(&mut self, to: Peer, sizes: &[usize]) {
        for &size in sizes {
            let mut cursor = Cursor::default();
            while !self.transport.send(to, Header([size as u64; 3]), &payload(size)[..], &mut cursor).unwrap()
            {
                self.poll_or_sleep();
            }
        }
    }

    /// Waits until these are all the frames that `from` has ever sent.
    fn expect(&mut self, from: Peer, sizes: &[usize]) {
        let whole = |inbox: &Inbox| -> Vec<_> {
            let frames = inbox.0.iter().filter(|(peer, size, bytes)| *peer == from && bytes.len() == *size);
            frames.map(|frame| frame.2.clone()).collect()
        };
        while whole(&self.inbox).len() < sizes.len() {
            self.poll_or_sleep();
        }
        assert_eq!(whole(&self.inbox), sizes.iter().map(|&size| payload(size)).collect::<Vec<_>>());
    }
}

fn check<const N: usize>(preemptions: usize, scenario: fn([Rank; N])) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(preemptions);
    model.max_branches = 10_000;
    model.check(move || {
        let segment = Arc::new(Segment::create(N).unwrap());
        scenario(std::array::from_fn(|rank| Rank {
            transport: ShmTransport::join(segment.clone(), rank, (0..N).collect()).unwrap(),
            inbox: Inbox::default(),
        }));
    });
}

fn one_way([mut sender, mut receiver]: [Rank; 2], sizes: &'static [usize]) {
    let sending = thread::spawn(move || sender.send(1, sizes));
    receiver.expect(0, sizes);
    sending.join().unwrap();
}

#[test]
fn a_sleeping_receiver_is_woken_by_a_first_and_a_later_frame() {
    check(4, |ranks| one_way(ranks, &[1, 2]));
}

#[test]
fn a_sender_sleeps_on_a_full_ring() {
    check(2, |ranks| one_way(ranks, &[1, 2, 3, 4]));
}

#[test]
fn a_cell_is_reused_only_after_it_was_read() {
    check(2, |ranks| one_way(ranks, &[200]));
}

#[test]
fn the_arena_is_reused_only_after_it_was_read() {
    check(2, |ranks| one_way(ranks, &[40, 41, 42]));
}

#[test]
fn two_ranks_wake_each_other() {
    check(3, |[mut first, mut second]| {
        let echo = thread::spawn(move || {
            second.expect(0, &[1]);
            second.send(0, &[2]);
        });
        first.send(1, &[1]);
        first.expect(1, &[2]);
        echo.join().unwrap();
    });
}

#[test]
fn a_frame_is_seen_while_its_ring_stops_being_watched() {
    check(3, |[mut receiver, mut old, mut new]| {
        old.send(0, &[1]);
        receiver.expect(1, &[1]);
        new.send(0, &[2]);
        let sending = thread::spawn(move || old.send(0, &[3]));
        receiver.expect(1, &[1, 3]);
        receiver.expect(2, &[2]);
        sending.join().unwrap();
    });
}

fn shm_coll<const N: usize>(ranks: [Rank; N], rounds: u8) {
    let shm_colls = ranks.each_ref().map(|rank| rank.transport.coll_slots(0..N).unwrap().open().unwrap());
    let ids = shm_colls.each_ref().map(ShmColl::id);
    let members = (0..).zip(ranks.into_iter().zip(shm_colls)).map(|(own, (mut rank, mut shm_coll))| {
        // SAFETY: all are given the same ids, once.
        unsafe { shm_coll.gather(&ids) };
        move || {
            for round in 0..rounds {
                let expected: Vec<_> = (0..N as u8).map(|member| 10 * round + member).collect();
                assert_eq!(rank.meet(&mut shm_coll, N, 10 * round + own), expected);
            }
        }
    });
    let mut members: Vec<_> = members.collect();
    let mut last = members.pop().unwrap();
    let others: Vec<_> = members.into_iter().map(thread::spawn).collect();
    last();
    others.into_iter().for_each(|other| other.join().unwrap());
}

#[test]
fn a_coll_buffer_is_reused_only_after_it_was_read() {
    check(2, |ranks: [Rank; 2]| shm_coll(ranks, 3));
}

#[test]
fn the_last_member_of_a_collective_wakes_the_others() {
    check(2, |ranks: [Rank; 3]| shm_coll(ranks, 1));
}

#[test]
fn a_thread_wakes_its_own_rank() {
    check(6, |[mut rank]| {
        let (event, doorbell) = (Arc::new(AtomicBool::new(false)), rank.transport.doorbell().clone());
        let telling = thread::spawn({
            let event = event.clone();
            move || {
                event.store(true, Release);
                doorbell.ring();
            }
        });
        while !event.load(Acquire) {
            assert!(rank.transport.arm());
            if !event.load(Acquire) {
                rank.transport.doorbell().wait(None);
            }
            rank.transport.disarm();
        }
        telling.join().unwrap();
    });
}

#[test]
fn an_exit_wakes_the_others_and_follows_the_last_frame() {
    check(3, |[mut leaver, mut other]| {
        let leaving = thread::spawn(move || {
            leaver.send(1, &[1]);
            leaver.transport.announce_exit();
        });
        while let Ok(moved) = other.transport.poll(&mut other.inbox) {
            if !moved && other.transport.arm() {
                other.transport.doorbell().wait(None);
                other.transport.disarm();
            }
        }
        assert_eq!(other.inbox.0, [(0, 1, payload(1))]);
        other.send(0, &[1, 2, 3]);
        leaving.join().unwrap();
    });
}

/// What the runtime does as a rank returns to its program, or as its progress thread has served.
fn go_away(rank: &mut Rank, send: &mut impl FnMut(&mut Rank)) {
    loop {
        rank.transport.solicit_now();
        if !rank.transport.mark_away(false) {
            return;
        }
        while rank.transport.poll(&mut rank.inbox).unwrap() {}
        send(rank);
    }
}

/// The rank goes away, and from then on only its progress thread acts, until it `is_done`.
fn compute(rank: &mut Rank, mut send: impl FnMut(&mut Rank), is_done: impl Fn(&Rank) -> bool) {
    let doorbell = rank.transport.thread_doorbell().clone();
    send(rank);
    go_away(rank, &mut send);
    while !is_done(rank) {
        doorbell.await_solicitation(false, || false, || _ = doorbell.wait(None));
        go_away(rank, &mut send);
    }
}

#[test]
fn a_solicited_frame_reaches_a_rank_that_computes() {
    check(3, |[mut sender, mut receiver]| {
        let sending = thread::spawn(move || {
            for size in [1, 2] {
                sender.send(1, &[size]);
                sender.transport.solicit(1, Solicitation::Expected);
                sender.transport.solicit_now();
            }
        });
        compute(&mut receiver, |_| (), |receiver| receiver.inbox.0.len() == 2);
        sending.join().unwrap();
    });
}

#[test]
fn a_receiver_wakes_a_stalled_sender_that_computes() {
    check(2, |[mut sender, mut receiver]| {
        let receiving = thread::spawn(move || {
            while receiver.inbox.0.first().is_none_or(|frame| frame.2.len() < 100) {
                if !receiver.transport.poll(&mut receiver.inbox).unwrap() {
                    receiver.transport.solicit_now();
                    if receiver.transport.arm() {
                        receiver.transport.doorbell().wait(None);
                        receiver.transport.disarm();
                    }
                }
            }
        });
        let (has_gone, mut cursor) = (std::cell::Cell::new(false), Cursor::default());
        let send = |sender: &mut Rank| {
            if !has_gone.get() {
                has_gone
                    .set(sender.transport.send(1, Header([100; 3]), &payload(100)[..], &mut cursor).unwrap());
            }
        };
        compute(&mut sender, send, |_| has_gone.get());
        receiving.join().unwrap();
    });
}
