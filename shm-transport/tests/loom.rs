//! Loom explores the interleavings of the shipped rings and sleep protocol, shrunk to two slots and one cell.
//!
//! Every wait here sleeps with no time-out, so a lost wake-up shows as a deadlock. Run it with
//! `RUSTFLAGS='--cfg loom' cargo test -p lull-shm-transport --test loom`.
#![cfg(loom)]

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};

use loom::sync::atomic::AtomicBool;
use loom::sync::{Condvar, Mutex};
use loom::thread;
use lull_shm_transport::{Audience, CollArea, Heading, Need, Segment, SharesMemory, ShmTransport};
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

/// A member of a collective area, whose nudges are notifications.
struct Member {
    area: CollArea,
    rank: usize,
    nudges: Arc<[(Mutex<bool>, Condvar)]>,
}

impl Member {
    fn nudge(&self) {
        self.area.fence();
        for (member, (is_nudged, condition)) in self.nudges.iter().enumerate() {
            if member != self.rank && self.area.take_note(member).is_some() {
                assert!(!std::mem::replace(&mut *is_nudged.lock().unwrap(), true), "a nudge is left over");
                condition.notify_one();
            }
        }
    }

    fn until(&self, need: Need) {
        while !self.area.is_met(need) {
            if self.area.enlist(need, 0) {
                let (is_nudged, condition) = &self.nudges[self.rank];
                let mut is_nudged = is_nudged.lock().unwrap();
                while !std::mem::take(&mut *is_nudged) {
                    is_nudged = condition.wait(is_nudged).unwrap();
                }
            }
        }
    }

    /// One round, in which each of the `writers` posts so many chunks of this stride for all others.
    fn round(&mut self, key: u8, writers: Range<usize>, stride: usize, chunks: usize) {
        let byte = |member: usize, chunk: usize| key * 16 + (member * 4 + chunk) as u8;
        let (rank, others) = (self.rank, Audience { first: self.rank + 1, count: self.nudges.len() - 1 });
        let heading = Heading { call: key.into(), type_signature: 0, length: chunks, stride };
        self.area.begin();
        for chunk in 0..chunks {
            if writers.contains(&rank) {
                // SAFETY: the chunks come in order, and each has room for a byte.
                while let Some(need) =
                    unsafe { self.area.write(heading, others, chunk, |place| *place = byte(rank, chunk)) }
                {
                    self.until(need);
                }
                self.nudge();
            }
            for member in writers.clone().filter(|&member| member != rank) {
                let need = self.area.need(member, chunk);
                self.until(need);
                assert!(self.area.is_posted(need) && self.area.heading(member) == heading);
                // SAFETY: the chunk is there, and this member has not finished it.
                assert_eq!(unsafe { *self.area.chunk(member, stride, chunk) }, byte(member, chunk));
            }
            if chunk + 1 < chunks {
                self.area.finish_chunks(chunk + 1)
            } else {
                self.area.leave()
            }
            self.nudge();
        }
    }
}

fn in_area<const N: usize>(ranks: [Rank; N], rounds: fn(&mut Member)) {
    let areas = ranks.each_ref().map(|rank| rank.transport.coll_slots().open(0).unwrap());
    let (ids, nudges) = (areas.each_ref().map(CollArea::id), (0..N).map(|_| Default::default()).collect());
    let members = areas.into_iter().enumerate().map(|(rank, mut area)| {
        // SAFETY: all are given the same ids, once.
        unsafe { area.gather(&ids) };
        let mut member = Member { area, rank, nudges: Arc::clone(&nudges) };
        move || rounds(&mut member)
    });
    let mut members: Vec<_> = members.collect();
    let mut last = members.pop().unwrap();
    let others: Vec<_> = members.into_iter().map(thread::spawn).collect();
    last();
    others.into_iter().for_each(|other| other.join().unwrap());
}

#[test]
fn a_post_is_reused_only_after_it_was_read() {
    check(2, |ranks: [Rank; 2]| {
        in_area(ranks, |member| (0..3).for_each(|key| member.round(key, 0..1, 1, 1)))
    });
    check(1, |ranks: [Rank; 2]| {
        in_area(ranks, |member| (0..3).for_each(|key| member.round(key, 0..2, 1, 1)))
    });
}

#[test]
fn a_block_is_reused_only_after_it_was_read() {
    check(2, |ranks: [Rank; 2]| in_area(ranks, |member| member.round(0, 0..1, CollArea::LONGEST_CHUNK, 3)));
}

#[test]
fn every_member_that_waits_is_nudged() {
    check(1, |ranks: [Rank; 3]| in_area(ranks, |member| member.round(0, 0..3, 1, 1)));
}

#[test]
fn a_member_that_leaves_without_posting_ends_the_wait_for_it() {
    check(3, |ranks: [Rank; 2]| {
        in_area(ranks, |member| {
            member.area.begin();
            if member.rank == 0 {
                let need = member.area.need(1, 0);
                member.until(need);
                assert!(!member.area.is_posted(need));
            }
            member.area.leave();
            member.nudge();
        });
    });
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
