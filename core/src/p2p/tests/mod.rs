//! Many ranks in one thread, on a seeded, simulated network.

mod backlog;
mod interpreter;
mod program;

use lull_transport::sim::{Endpoint as SimEndpoint, Network};
use lull_transport::{Cursor, Header, Payload, Sink, WaitSource};
use rand::rngs::SmallRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};

use super::*;
use crate::ErrorKind;

const EAGER: usize = 100;
const WINDOW: usize = 2000;

/// An endpoint that also carries a rank's frames to itself.
struct Loopback {
    own: Peer,
    endpoint: SimEndpoint,
    frames: VecDeque<(Header, Vec<u8>)>,
}

impl Transport for Loopback {
    fn send<P: Payload + ?Sized>(
        &mut self,
        peer: Peer,
        header: Header,
        payload: &P,
        cursor: &mut Cursor,
    ) -> Result<bool, TransportError> {
        if peer != self.own {
            return self.endpoint.send(peer, header, payload, cursor);
        }
        let mut bytes = vec![0; payload.size()];
        payload.copy_to(0, &mut bytes);
        self.frames.push_back((header, bytes));
        Ok(true)
    }

    fn poll(&mut self, sink: &mut impl Sink) -> Result<bool, TransportError> {
        let own =
            self.frames.pop_front().map(|(header, bytes)| sink.begin(self.own, header, bytes.len(), &bytes));
        Ok(self.endpoint.poll(sink)? || own.is_some())
    }

    fn arm(&mut self) -> bool {
        self.frames.is_empty() && self.endpoint.arm()
    }

    fn disarm(&mut self) {
        self.endpoint.disarm();
    }

    fn wait_source(&self) -> std::io::Result<Box<dyn WaitSource>> {
        self.endpoint.wait_source()
    }

    fn prefers_eager(&mut self, _: Peer, _: bool) -> bool {
        true
    }
}

/// So many bytes are left.
struct Budget(usize);

impl Overflow for Budget {
    fn take(&mut self, bytes: usize) -> Result<(), String> {
        self.0.checked_sub(bytes).map(|left| self.0 = left).ok_or("the test's limit is reached".into())
    }

    fn repay(&mut self, bytes: usize) {
        self.0 += bytes;
    }
}

fn protocols(size: usize, seed: u64, window: usize, overflow: usize) -> (Network, Vec<P2p<Loopback>>) {
    let (network, endpoints) = Network::new(size, seed);
    let limits = std::iter::repeat_n(Limits { eager: EAGER, window }, size);
    let p2p = |(own, endpoint)| {
        let (transport, backlog) = (
            Loopback { own, endpoint, frames: VecDeque::new() },
            Backlog::new(own as u64, 0, Budget(overflow)),
        );
        let p2p = P2p::new(transport, limits.clone(), backlog, |error| panic!("{error}"));
        // Only then do a rank's messages to itself ever go round the transport.
        if seed % 2 == 1 { p2p.being(own) } else { p2p }
    };
    (network, endpoints.into_iter().enumerate().map(p2p).collect())
}

struct Job {
    network: Network,
    protocols: Vec<P2p<Loopback>>,
    /// Every buffer stays here, unmoved, until the end.
    buffers: Vec<Vec<u8>>,
}

#[derive(Clone, Copy)]
struct Started {
    rank: Peer,
    id: Option<RequestId>,
    buffer: usize,
}

fn envelope(source: Peer, tag: u32) -> Envelope {
    Envelope { context: 0, source: source as u32, tag }
}

fn pattern_of(seed: usize, size: usize) -> Vec<u8> {
    (0..size).map(|index| ((seed >> (index % 2 * 8)) * 31 + index) as u8).collect()
}

impl Job {
    fn new(size: usize, seed: u64) -> Self {
        Self::with_overflow(size, seed, usize::MAX)
    }

    fn with_overflow(size: usize, seed: u64, overflow: usize) -> Self {
        let (network, protocols) = protocols(size, seed, WINDOW, overflow);
        Self { network, protocols, buffers: Vec::new() }
    }

    fn keep(&mut self, mut bytes: Vec<u8>) -> (usize, Buffer) {
        let buffer = Buffer::bytes(bytes.as_mut_ptr(), bytes.len());
        self.buffers.push(bytes);
        (self.buffers.len() - 1, buffer)
    }

    fn send(&mut self, rank: Peer, to: Peer, tag: u32, data: Vec<u8>, mode: SendMode) -> (Started, SendId) {
        let (buffer, data) = self.keep(data);
        // SAFETY: the job keeps the bytes.
        let (id, send_id) = unsafe { self.protocols[rank].send(to, envelope(rank, tag), &data, mode) };
        (Started { rank, id, buffer }, send_id)
    }

    fn receive(&mut self, rank: Peer, from: Peer, tag: u32, room: usize) -> Started {
        let (buffer, into) = self.keep(vec![0; room]);
        // SAFETY: the job keeps the bytes.
        let id = unsafe { self.protocols[rank].receive(Some(from), envelope(from, tag), into) };
        Started { rank, id: Some(id), buffer }
    }

    /// Runs until nothing more can happen.
    fn settle(&mut self) {
        while self.protocols.iter_mut().fold(false, |moved, p2p| p2p.progress() | moved)
            || !self.network.is_quiet()
        {}
    }

    fn completion(&self, started: Started) -> Option<Completion> {
        started.id.map_or(Some(Completion::EMPTY), |id| self.protocols[started.rank].completion(id).cloned())
    }

    fn received(&self, started: Started) -> &[u8] {
        let status = self.completion(started).expect("the receive is done").into_result().unwrap();
        &self.buffers[started.buffer][..status.bytes]
    }
}

fn random_traffic(size: usize, messages: usize, seed: u64) {
    let (mut job, mut random) = (Job::new(size, seed), SmallRng::seed_from_u64(seed));
    let routes: Vec<_> = (0..messages)
        .map(|_| {
            let from = random.random_range(0..size);
            (from, (from + random.random_range(1..size.min(4))) % size, random.random_range(0..3))
        })
        .collect();
    let mut steps: Vec<_> = routes.iter().flat_map(|&route| [(route, true), (route, false)]).collect();
    steps.shuffle(&mut random);
    let (mut sends, mut receives) = (Vec::new(), Vec::new());
    for (number, (route @ (from, to, tag), is_send)) in steps.into_iter().enumerate() {
        if is_send {
            let data = pattern_of(number, random.random_range(0..2 * EAGER));
            let mode = if random.random_ratio(1, 5) { SendMode::Synchronous } else { SendMode::Standard };
            sends.push((route, job.send(from, to, tag, data, mode).0));
        } else {
            receives.push((route, job.receive(to, from, tag, 2 * EAGER)));
        }
        job.protocols[random.random_range(0..size)].progress();
    }
    job.settle();
    // A stable sort pairs the nth send on a route with its nth receive.
    sends.sort_by_key(|send| send.0);
    receives.sort_by_key(|receive| receive.0);
    for ((_, send), (_, receive)) in sends.into_iter().zip(receives) {
        assert!(job.completion(send).is_some(), "seed {seed}");
        assert_eq!(job.received(receive), job.buffers[send.buffer], "seed {seed}");
    }
}

#[test]
fn random_traffic_arrives_whole_and_in_order() {
    (0..60).for_each(|seed| random_traffic(2 + seed as usize % 5, 600, seed));
}

#[test]
fn a_thousand_ranks_talk() {
    random_traffic(1000, 10_000, 1);
}

#[test]
fn a_flood_stays_with_its_sender_and_a_later_tag_gets_past_it() {
    let mut job = Job::new(2, 1);
    let flood: Vec<_> =
        (0..500).map(|n| job.send(0, 1, 0, pattern_of(n, EAGER), SendMode::Standard).0).collect();
    job.send(0, 1, 1, vec![42], SendMode::Standard);
    let later = job.receive(1, 0, 1, 1);
    job.settle();
    assert_eq!(job.received(later), [42]);
    assert!(job.network.traffic().bytes as usize <= WINDOW + 500 * 8);

    let receives: Vec<_> = flood.iter().map(|_| job.receive(1, 0, 0, EAGER)).collect();
    job.settle();
    for (number, receive) in receives.into_iter().enumerate() {
        assert_eq!(job.received(receive), pattern_of(number, EAGER));
    }
}

#[test]
fn longer_messages_go_eagerly_only_on_half_the_credit() {
    let mut job = Job::new(2, 1);
    job.protocols = job.protocols.into_iter().map(|p2p| p2p.stretching_eager_limit(3 * EAGER)).collect();
    let sizes = [3 * EAGER + 1, 3 * EAGER, 3 * EAGER, 3 * EAGER, EAGER];
    let sends = sizes.map(|size| job.send(0, 1, 0, pattern_of(size, size), SendMode::Standard).0);
    job.settle();
    assert_eq!(sends.map(|send| job.completion(send).is_some()), [false, true, true, false, true]);
    for size in sizes {
        let receive = job.receive(1, 0, 0, size);
        job.settle();
        assert_eq!(job.received(receive), pattern_of(size, size));
    }
}

#[test]
fn a_synchronous_send_waits_for_its_receive() {
    for size in [0, EAGER, 10 * EAGER] {
        let mut job = Job::new(2, 1);
        let (send, _) = job.send(0, 1, 0, pattern_of(1, size), SendMode::Synchronous);
        job.settle();
        assert!(job.completion(send).is_none());
        let receive = job.receive(1, 0, 0, size);
        job.settle();
        assert!(job.completion(send).is_some());
        assert_eq!(job.received(receive), pattern_of(1, size));
    }
}

#[test]
fn a_long_message_is_cut_and_the_next_is_whole() {
    for (seed, size) in (0..20).zip([EAGER, 10 * EAGER].into_iter().cycle()) {
        let mut job = Job::new(2, seed);
        let (short, next) = (job.receive(1, 0, 0, 10), job.receive(1, 0, 0, size));
        (1..3).for_each(|number| _ = job.send(0, 1, 0, pattern_of(number, size), SendMode::Standard));
        job.settle();
        let completion = job.completion(short).unwrap();
        assert_eq!((completion.error.unwrap().kind(), completion.status.bytes), (ErrorKind::Truncate, 10));
        assert_eq!(job.buffers[short.buffer], pattern_of(1, 10));
        assert_eq!(job.received(next), pattern_of(2, size));
    }
}

#[test]
fn only_an_unmatched_message_can_be_retracted() {
    for size in [1, 10 * EAGER] {
        let mut job = Job::new(2, 1);
        let first = job.receive(1, 0, 0, size);
        let sends = [1, 2, 3].map(|number| job.send(0, 1, 0, pattern_of(number, size), SendMode::Standard));
        let askers = [0, 1].map(|index| job.protocols[0].ask_to_cancel(sends[index].1));
        job.settle();
        // This receive comes while the second message is frozen.
        let second = job.receive(1, 0, 0, size);
        let verdicts =
            [0, 1].map(|index| job.protocols[0].conclude(sends[index].1, askers[index], sends[index].0.id));
        assert_eq!(verdicts, [false, true]);
        job.settle();
        assert_eq!([job.received(first), job.received(second)], [pattern_of(1, size), pattern_of(3, size)]);
        assert!(job.completion(sends[2].0).is_some());
    }
}

#[test]
fn a_retraction_that_is_given_up_leaves_its_message_in_order() {
    for size in [1, 10 * EAGER] {
        let mut job = Job::new(2, 1);
        let sends = [1, 2].map(|number| job.send(0, 1, 0, pattern_of(number, size), SendMode::Synchronous));
        for (index, (send, send_id)) in sends.into_iter().enumerate() {
            let asker = job.protocols[0].ask_to_cancel(send_id);
            assert_eq!(asker.is_some(), index == 0, "a silent peer is asked only once");
            assert!(!job.protocols[0].conclude(send_id, asker, send.id));
            job.buffers[send.buffer].fill(0xee);
        }
        job.settle();
        let receives = [(); 2].map(|()| job.receive(1, 0, 0, size));
        job.settle();
        assert_eq!(receives.map(|it| job.received(it)), [1, 2].map(|number| pattern_of(number, size)));
        assert!(!job.protocols[0].has_requests());
    }
}

#[test]
fn a_detached_operation_never_touches_its_buffer_again() {
    for polls in 0..40 {
        let mut job = Job::new(2, polls);
        let sends = [1, 2].map(|tag| job.send(0, 1, tag, pattern_of(7, 50 * EAGER), SendMode::Standard).0);
        let [dropped, kept] = [1, 2].map(|tag| job.receive(1, 0, tag, 50 * EAGER));
        (0..polls as usize).for_each(|poll| _ = job.protocols[poll % 2].progress());
        for started in [sends[0], sends[1], dropped] {
            job.protocols[started.rank].detach(started.id.unwrap());
            job.buffers[started.buffer].fill(0xee);
        }
        job.settle();
        assert_eq!(job.buffers[dropped.buffer], [0xee; 50 * EAGER]);
        assert_eq!(job.received(kept), pattern_of(7, 50 * EAGER));
    }
}

#[test]
fn a_message_that_is_given_back_keeps_its_place() {
    for (seed, size) in (0..120).zip([1, EAGER, 50 * EAGER].into_iter().cycle()) {
        let (mut job, mut random) = (Job::new(2, seed), SmallRng::seed_from_u64(seed));
        let sends = [1, 2].map(|number| job.send(0, 1, 0, pattern_of(number, size), SendMode::Standard).0);
        for _ in 0..3 {
            let allocator = std::ptr::NonNull::from(Box::leak(Box::new(Vec::<u8>::new())));
            // SAFETY: the allocator comes from a box, and is the protocol's from here on.
            let id = unsafe { job.protocols[1].alloc_recv(Some(0), envelope(0, 0), allocator) };
            (0..random.random_range(0..20)).for_each(|poll| _ = job.protocols[poll % 2].progress());
            // SAFETY: as above.
            unsafe { job.protocols[1].requeue(id) };
        }
        let receives = [(); 2].map(|()| job.receive(1, 0, 0, size));
        job.settle();
        assert_eq!(receives.map(|it| job.received(it)), [1, 2].map(|n| pattern_of(n, size)), "seed {seed}");
        assert!(sends.iter().all(|&send| job.completion(send).is_some()));
        assert!(job.protocols[1].protocol.alloc_recvs.is_empty());
    }
}

#[test]
fn the_name_of_a_type_arrives_before_its_first_message() {
    let name = "a name that needs more than two frames";
    let type_tag = TypeTag { signature: TypeTag::hashed(name, &[]), name };
    for size in [1, 10 * EAGER] {
        let mut job = Job::new(2, 1);
        let (_, data) = job.keep(vec![0; size]);
        // SAFETY: the job keeps the bytes.
        unsafe { job.protocols[0].send(1, envelope(0, 0), &data, SendOptions(SendMode::Standard, type_tag)) };
        let receive = job.receive(1, 0, 0, size);
        job.settle();
        assert_eq!(job.completion(receive).unwrap().status.signature, type_tag.signature);
        assert_eq!(type_tag::name_of(type_tag.signature), name);
    }
}

#[test]
fn types_whose_signatures_share_their_low_bits_stay_apart() {
    let mut job = Job::new(2, 1);
    let type_tags = [1, 2, 1, 3, 2].map(|high: u64| TypeTag { signature: high << 48 | 77, name: "a type" });
    for type_tag in type_tags {
        // SAFETY: the buffer is empty.
        unsafe {
            job.protocols[0].send(
                1,
                envelope(0, 0),
                &Buffer::EMPTY,
                SendOptions(SendMode::Standard, type_tag),
            )
        };
        let receive = job.receive(1, 0, 0, 0);
        job.settle();
        assert_eq!(job.completion(receive).unwrap().status.signature, type_tag.signature);
    }
}
