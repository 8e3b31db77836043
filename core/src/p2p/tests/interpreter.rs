//! Running a [`Program`] on ranks that have little credit, in a seeded order of turns.

use std::collections::HashMap;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Mutex, MutexGuard};
use std::task::{Context, Poll, Waker};

use lull_transport::Peer;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::program::{Call, Collective, Ending, LONGEST, Mode, Program};
use super::{EAGER, Loopback, pattern_of, protocols};
use crate::Result;
use crate::coll::{self, Blocks, CollTransport, NodeMap, Reduction};
use crate::datatype::{BYTE, Buffer, Constructor, Datatype, Predefined, Unit};
use crate::op::Op;
use crate::p2p::flow::OVERHEAD;
use crate::p2p::matching::Envelope;
use crate::p2p::{Awaited, Completion, Message, P2p, RequestId, SendMode, Stall, Status};

const COLLECTIVE_CONTEXT: u64 = 9;
/// So many turns in a row in which nothing moves are a deadlock.
const PATIENCE: u32 = 5000;
const WORD: usize = size_of::<u32>();

type Task<'a> = Pin<Box<dyn Future<Output = ()> + 'a>>;

struct Node {
    p2p: P2p<Loopback>,
    /// The peer of the transfer that a collective last found pending.
    pending_on: Option<Peer>,
    has_moved: bool,
}

/// Memory that holds its bytes side by side, or in every second word.
struct Memory {
    bytes: Vec<u8>,
    is_strided: bool,
}

impl Memory {
    fn of(data: &[u8], is_strided: bool) -> Self {
        let spread = || data.chunks(WORD).flat_map(|word| [word, &[0xee; WORD]]).flatten().copied().collect();
        Self { bytes: if is_strided { spread() } else { data.to_vec() }, is_strided }
    }

    /// Its datatype is freed before it is used.
    fn buffer(&mut self) -> Buffer {
        if !self.is_strided {
            return Buffer::bytes(self.bytes.as_mut_ptr(), self.bytes.len());
        }
        let (count, item) = (self.bytes.len() / (2 * WORD), Datatype::predefined(Predefined::Int));
        let words =
            Datatype::derive(Constructor::Vector { count, block: 1, stride: 2, unit: Unit::Items, item })
                .unwrap();
        Buffer::new(self.bytes.as_mut_ptr(), 1, &words)
    }

    fn data(&self) -> Vec<u8> {
        self.bytes.chunks(WORD).step_by(1 + usize::from(self.is_strided)).flatten().copied().collect()
    }
}

enum Request<'a> {
    Transfer(Option<RequestId>),
    Claimed(Message),
    Collective(Option<Task<'a>>),
}

struct Rank<'a> {
    node: &'a Mutex<Node>,
    own: Peer,
    program: &'a Program,
    random: SmallRng,
    requests: HashMap<usize, Request<'a>>,
    memory: HashMap<usize, Memory>,
    statuses: HashMap<usize, Status>,
}

fn lock(node: &Mutex<Node>) -> MutexGuard<'_, Node> {
    node.lock().unwrap()
}

async fn end_turn() {
    let mut has_ended = false;
    poll_fn(|_| if std::mem::replace(&mut has_ended, true) { Poll::Ready(()) } else { Poll::Pending }).await;
}

fn is_ready(task: &mut Task<'_>) -> bool {
    task.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_ready()
}

impl<'a> Rank<'a> {
    /// Makes progress once, as any call that waits or tests does, and then lets other ranks run.
    async fn advance(&mut self, stall: Option<(Awaited, Stall)>) {
        {
            let Node { p2p, has_moved, .. } = &mut *lock(self.node);
            let moved = p2p.progress();
            if let Some((awaited, stall)) = stall.filter(|_| !moved && p2p.is_congested()) {
                let is_task = |request: &&Request<'_>| matches!(request, Request::Collective(Some(_)));
                p2p.stall(awaited, self.requests.values().filter(is_task).count(), stall).unwrap();
            }
            *has_moved |= moved;
        }
        let mut collectives: Vec<_> = self.requests.iter_mut().collect();
        collectives.sort_by_key(|(number, _)| **number);
        for (_, request) in collectives {
            if let Request::Collective(task) = request {
                task.take_if(is_ready);
            }
        }
        end_turn().await;
    }

    async fn wait<R>(
        &mut self,
        (awaited, stall): (Awaited, Stall),
        mut check: impl FnMut(&mut P2p<Loopback>) -> Option<R>,
    ) -> R {
        loop {
            if let Some(result) = check(&mut lock(self.node).p2p) {
                return result;
            }
            // A rank polls for a while before it counts as stalled.
            let stalls = self.random.random_ratio(1, 3);
            self.advance(stalls.then_some((awaited, stall))).await;
        }
    }

    async fn linger(&mut self, id: Option<RequestId>) {
        for _ in 0..self.random.random_range(0..40) {
            if id.is_some_and(|id| lock(self.node).p2p.completion(id).is_some()) {
                return;
            }
            self.advance(None).await;
        }
    }

    fn keep(&mut self, request: usize, data: &[u8]) -> Buffer {
        let memory = Memory::of(data, self.random.random_ratio(1, 4));
        self.memory.entry(request).or_insert(memory).buffer()
    }

    async fn send(
        &mut self,
        request: usize,
        to: Peer,
        envelope: Envelope,
        mode: Mode,
        mut is_cancelled: bool,
    ) {
        let data = self.keep(request, &pattern_of(request, self.program.sends[&request].1));
        let options = if mode == Mode::Synchronous { SendMode::Synchronous } else { SendMode::Standard };
        let mut id = loop {
            // SAFETY: the rank keeps the memory until the job is over.
            let (id, send_id) = unsafe { lock(self.node).p2p.send(to, envelope, &data, options) };
            if !std::mem::take(&mut is_cancelled) {
                break id;
            }
            self.linger(None).await;
            let asker = lock(self.node).p2p.ask_to_cancel(send_id);
            self.linger(asker).await;
            if !lock(self.node).p2p.conclude(send_id, asker, id) {
                break None;
            }
        };
        if let Some(id) = id.take_if(|_| mode == Mode::Buffered) {
            let p2p = &mut lock(self.node).p2p;
            p2p.detach(id);
            p2p.abandon(id);
        }
        self.requests.insert(request, Request::Transfer(id));
    }

    async fn receive(&mut self, request: usize, pattern: Envelope, is_cancelled: bool) {
        let (into, node) = (self.keep(request, &[0; LONGEST]), self.node);
        // SAFETY: the rank keeps the memory until the job is over.
        let start = || unsafe { lock(node).p2p.receive(source_of(pattern), pattern, into.clone()) };
        let mut id = start();
        if is_cancelled {
            self.linger(Some(id)).await;
            if lock(node).p2p.cancel_receive(id) {
                assert!(lock(node).p2p.take_completion(id).unwrap().status.cancelled);
                id = start();
            }
        }
        self.requests.insert(request, Request::Transfer(Some(id)));
    }

    async fn end(&mut self, request: usize, ending: Ending) {
        let stall = if ending == Ending::TestLoop { Stall::Testing } else { Stall::Blocked };
        while let Request::Collective(Some(_)) = self.requests[&request] {
            self.advance(Some((Awaited::Requests, stall))).await;
        }
        let id = match self.requests.remove(&request).unwrap() {
            Request::Collective(_) => return,
            Request::Transfer(id) => id,
            Request::Claimed(message) => {
                let into = self.keep(request, &[0; LONGEST]);
                // SAFETY: the rank keeps the memory until the job is over.
                Some(unsafe { lock(self.node).p2p.receive_message(message, into) })
            }
        };
        if ending == Ending::Free {
            return id.into_iter().for_each(|id| lock(self.node).p2p.abandon(id));
        }
        let mut completion = Completion::EMPTY;
        if let Some(id) = id {
            let awaited =
                Awaited::request(lock(self.node).p2p.peer_of(id).filter(|_| ending != Ending::WaitAny));
            completion = self.wait((awaited, stall), |p2p| p2p.take_completion(id)).await;
        }
        if self.program.sends.contains_key(&request) {
            self.memory.get_mut(&request).unwrap().bytes.fill(0xdd);
        }
        self.statuses.insert(request, completion.into_result().unwrap());
    }

    async fn block_on(&mut self, mut task: Task<'a>) {
        while !is_ready(&mut task) {
            let awaited = Awaited::request(lock(self.node).pending_on);
            self.advance(Some((awaited, Stall::Blocked))).await;
        }
    }

    async fn call(&mut self, call: &'a Call) {
        match *call {
            Call::Send { request, to, envelope, mode, is_cancelled } => {
                self.send(request, to, envelope, mode, is_cancelled).await
            }
            Call::Receive { request, pattern, is_cancelled } => {
                self.receive(request, pattern, is_cancelled).await
            }
            Call::Probe { pattern, send } => {
                let status =
                    self.wait((source_of(pattern).into(), Stall::Blocked), |p2p| p2p.probe(pattern)).await;
                assert_eq!(status, status_of(self.program, send));
            }
            Call::Claim { request, pattern } => {
                let message =
                    self.wait((source_of(pattern).into(), Stall::Blocked), |p2p| p2p.claim(pattern)).await;
                self.requests.insert(request, Request::Claimed(message));
            }
            Call::Collective { kind, ref members, tag, count, request } => {
                let mut task: Task<'a> =
                    Box::pin(collective(Team::new(self.node, self.own, members, tag), kind, count));
                match request {
                    Some(request) => {
                        let task = (!is_ready(&mut task)).then_some(task);
                        self.requests.insert(request, Request::Collective(task));
                    }
                    None => self.block_on(task).await,
                }
            }
            Call::End(request, ending) => self.end(request, ending).await,
            Call::Compute(turns) => {
                for _ in 0..turns {
                    end_turn().await;
                }
            }
        }
    }

    /// Runs the rank's calls, and then ends as `MPI_Finalize` does.
    async fn run(&mut self, everyone: &'a [Peer]) {
        for call in &self.program.calls[self.own] {
            self.call(call).await;
            lock(self.node).has_moved = true;
        }
        let barrier = |rank: &Self, tag| {
            collective(Team::new(rank.node, rank.own, everyone, tag), Collective::Barrier, 0)
        };
        self.block_on(Box::pin(barrier(self, u32::MAX - 1))).await;
        for &peer in everyone.iter().chain(everyone) {
            let answer = lock(self.node).p2p.ping(peer);
            if let Some(answer) = answer {
                self.wait((Awaited::Peer(peer), Stall::Blocked), |p2p| p2p.take_completion(answer)).await;
            }
        }
        self.block_on(Box::pin(barrier(self, u32::MAX - 2))).await;
    }
}

fn source_of(pattern: Envelope) -> Option<Peer> {
    (pattern.source != Envelope::ANY).then_some(pattern.source as Peer)
}

fn status_of(program: &Program, send: usize) -> Status {
    let (Envelope { source, tag, .. }, bytes) = program.sends[&send];
    Status { source: source as i32, tag: tag as i32, bytes, ..Status::EMPTY }
}

/// One rank's port to a collective call.
struct Team<'a> {
    node: &'a Mutex<Node>,
    own: Peer,
    members: &'a [Peer],
    tag: u32,
    node_map: NodeMap,
}

struct Transfer<'a>(&'a Mutex<Node>, Option<RequestId>);

impl<'a> Team<'a> {
    fn new(node: &'a Mutex<Node>, own: Peer, members: &'a [Peer], tag: u32) -> Self {
        Self {
            node,
            own,
            members,
            tag,
            node_map: NodeMap::new(&vec![0; members.len()], tag.is_multiple_of(2)),
        }
    }

    fn envelope(&self, source: Peer) -> Envelope {
        Envelope { context: COLLECTIVE_CONTEXT, source: source as u32, tag: self.tag }
    }
}

impl<'a> CollTransport for Team<'a> {
    type Transfer = Transfer<'a>;

    fn rank(&self) -> usize {
        self.members.iter().position(|&peer| peer == self.own).unwrap()
    }

    fn size(&self) -> usize {
        self.members.len()
    }

    fn node_map(&self) -> &NodeMap {
        &self.node_map
    }

    unsafe fn send(&self, to: usize, data: Buffer) -> Transfer<'a> {
        let (p2p, envelope) = (&mut lock(self.node).p2p, self.envelope(self.own));
        // SAFETY: the caller's promise.
        Transfer(self.node, unsafe { p2p.send(self.members[to], envelope, &data, SendMode::Standard) }.0)
    }

    unsafe fn receive(&self, from: usize, into: Buffer) -> Transfer<'a> {
        let (p2p, from) = (&mut lock(self.node).p2p, self.members[from]);
        // SAFETY: the caller's promise.
        Transfer(self.node, Some(unsafe { p2p.receive(Some(from), self.envelope(from), into) }))
    }
}

impl Future for Transfer<'_> {
    type Output = Result<usize>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<usize>> {
        let Some(id) = self.1 else { return Poll::Ready(Ok(0)) };
        let Node { p2p, pending_on, .. } = &mut *lock(self.0);
        *pending_on = p2p.peer_of(id);
        if p2p.completion(id).is_none() {
            p2p.set_waker(id, context.waker().clone());
        }
        p2p.take_completion(id)
            .map_or(Poll::Pending, |completion| Poll::Ready(completion.into_result().map(|it| it.bytes)))
    }
}

async fn collective(team: Team<'_>, kind: Collective, count: usize) {
    let (rank, size) = (team.rank() as u32, team.size() as u32);
    let block = |from: u32, to: u32| (0..count as u32).map(move |at| from << 20 | to << 10 | at);
    let mut own: Vec<u32> = (0..size).flat_map(|to| block(rank, to)).collect();
    let mut result = own.clone();
    let (input, output, bytes) =
        (own.as_mut_ptr().cast::<u8>(), result.as_mut_ptr().cast::<u8>(), count * WORD);
    // SAFETY: the arrays have a block for each rank, and outlive the calls.
    let expected: Vec<u32> = unsafe {
        match kind {
            Collective::Barrier => return coll::barrier(&team).await.unwrap(),
            Collective::Broadcast { root } => {
                coll::broadcast(&team, &Buffer::bytes(output, bytes), root).await.unwrap();
                block(root as u32, 0).collect()
            }
            Collective::Allreduce => {
                // The request and the datatype are freed before they are used.
                let sum = Op::user(false, usize::MAX, |input, inout, count, _| {
                    (0..count).for_each(|at| *inout.cast::<u32>().add(at) += *input.cast::<u32>().add(at));
                });
                let word = Constructor::Dup { item: Datatype::predefined(Predefined::Int) };
                let sum = sum.bind(&Datatype::derive(word).unwrap()).unwrap();
                coll::allreduce(&team, Reduction::new(input, output, count, &sum)).await.unwrap();
                (0..count).map(|at| (0..size).map(|from| block(from, 0).nth(at).unwrap()).sum()).collect()
            }
            Collective::Alltoall => {
                let [send, receive] = [input, output].map(|base| Blocks::even(base, bytes, &BYTE));
                coll::alltoall(&team, Some(send), receive).await.unwrap();
                (0..size).flat_map(|from| block(from, rank)).collect()
            }
        }
    };
    assert_eq!(result[..expected.len()], expected, "{kind:?}");
}

/// Checks that each set of receives has got its set of messages.
fn check_matches(program: &Program, ranks: &[Rank<'_>]) {
    for (receives, sends) in &program.matches {
        let mut unclaimed = sends.clone();
        // A freed receive does not show its status, so the longest message that fits is taken for it.
        unclaimed.sort_by_key(|send| std::cmp::Reverse(program.sends[send].1));
        for receive in receives {
            let rank = ranks.iter().find(|rank| rank.memory.contains_key(receive)).unwrap();
            let (data, status) = (rank.memory[receive].data(), rank.statuses.get(receive));
            let fits = |&send: &usize| {
                let (sent, rest) = data.split_at(program.sends[&send].1);
                sent == pattern_of(send, sent.len())
                    && rest.iter().all(|&byte| byte == 0)
                    && status.is_none_or(|status| status.bytes == sent.len())
                    && (sent.is_empty() && sends.len() > 1
                        || status.is_none_or(|it| *it == status_of(program, send)))
            };
            let Some(at) = unclaimed.iter().position(fits) else {
                panic!("receive {receive} has none of {sends:?}")
            };
            unclaimed.remove(at);
        }
    }
}

fn run(seed: u64) {
    let program = Program::random(seed);
    let (everyone, mut random) = (Vec::from_iter(0..program.calls.len()), SmallRng::seed_from_u64(seed));
    // Most have credit for one message, and some a little to spare for longer ones.
    let window = (EAGER + OVERHEAD) * if seed % 8 == 7 { 5 } else { 1 };
    let node = |p2p: P2p<_>| {
        Mutex::new(Node { p2p: p2p.stretching_eager_limit(LONGEST), pending_on: None, has_moved: false })
    };
    let nodes: Vec<_> = protocols(everyone.len(), seed, window, usize::MAX).1.into_iter().map(node).collect();
    let rank = |(own, node)| {
        let (requests, memory, statuses) = Default::default();
        Rank {
            node,
            own,
            program: &program,
            random: SmallRng::from_rng(&mut random),
            requests,
            memory,
            statuses,
        }
    };
    let mut ranks: Vec<_> = nodes.iter().enumerate().map(rank).collect();
    let mut tasks: Vec<_> =
        ranks.iter_mut().map(|rank| Some(Box::pin(rank.run(&everyone)) as Task<'_>)).collect();
    let mut idle_turns = 0;
    while tasks.iter().any(Option::is_some) {
        let turn = random.random_range(0..tasks.len());
        match &mut tasks[turn] {
            task @ Some(_) => _ = task.take_if(is_ready),
            // What a rank has queued leaves before it exits.
            None => _ = lock(&nodes[turn]).p2p.flush(),
        }
        idle_turns = if std::mem::take(&mut lock(&nodes[turn]).has_moved) { 0 } else { idle_turns + 1 };
        assert!(idle_turns < PATIENCE, "the program hangs");
    }
    drop(tasks);
    check_matches(&program, &ranks);
}

fn run_seeds(seeds: std::ops::Range<u64>) {
    for seed in seeds {
        assert!(
            std::panic::catch_unwind(|| run(seed)).is_ok(),
            "seed {seed}: {:?}",
            Program::random(seed).calls
        );
    }
}

#[test]
fn legal_programs_finish_with_credit_for_one_message() {
    run_seeds(0..2000);
}

#[test]
#[ignore = "it takes minutes"]
fn a_hundred_thousand_legal_programs_finish() {
    run_seeds(0..100_000);
}
