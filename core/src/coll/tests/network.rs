//! A simulated network on which all ranks of a call run in one thread, in a seeded order.
//!
//! Bytes move at some random time after a send and its receive have both started, and neither completes before.
//! So an algorithm that counts on buffering deadlocks, and one that reuses a buffer too early gets wrong data.
//! Collective areas are the real ones, in a segment for each host.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

use lull_shm_transport::{CollArea, Segment, SharesMemory, ShmTransport};
use rand::Rng;
use rand::rngs::SmallRng;

use crate::coll::{AreaPtr, AreaState, Attempt, CollArgs, CollTransport, NodeMap};
use crate::datatype::Buffer;
use crate::{Error, ErrorKind, Result};

/// What a call cost.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    /// The longest chain of messages of which each was sent after the one before had arrived.
    pub rounds: usize,
    /// The most messages and bytes that one rank sent.
    pub messages: usize,
    pub bytes: usize,
    /// The most transfers that one rank had started and not yet seen end.
    pub in_flight: usize,
    /// The messages of all ranks, and their looks at other ranks' collective slots.
    pub contacts: usize,
}

#[derive(Default)]
struct Process {
    cost: Cost,
    in_flight: usize,
    is_runnable: bool,
}

struct PendingTransfer {
    owner: usize,
    buffer: Buffer,
    round: usize,
    result: Option<Result<usize>>,
    is_awaited: bool,
}

enum Event {
    Run(usize),
    Deliver { send: usize, receive: usize },
}

type Stream = (usize, bool);

#[derive(Default)]
struct State {
    processes: Vec<Process>,
    transfers: Vec<PendingTransfer>,
    vacant: Vec<usize>,
    /// For each receiver: by sender and whether it is a nudge, whether it is a send, and age.
    unmatched: Vec<BTreeMap<(Stream, bool, usize), usize>>,
    started: usize,
    events: Vec<Event>,
}

impl State {
    fn start(&mut self, from: Stream, to: usize, is_send: bool, buffer: Buffer) -> usize {
        let owner = if is_send { from.0 } else { to };
        let process = &mut self.processes[owner];
        process.in_flight += 1;
        process.cost.in_flight = process.cost.in_flight.max(process.in_flight);
        if is_send {
            process.cost.messages += 1;
            process.cost.bytes += buffer.size();
        }
        let round = if is_send { process.cost.rounds } else { 0 };
        let transfer = PendingTransfer { owner, buffer, round, result: None, is_awaited: false };
        let id = self.vacant.pop().unwrap_or(self.transfers.len());
        match self.transfers.get_mut(id) {
            Some(place) => *place = transfer,
            None => self.transfers.push(transfer),
        }
        self.started += 1;
        let unmatched = &mut self.unmatched[to];
        if let Some((&key, &other)) =
            unmatched.range((from, !is_send, 0)..(from, !is_send, usize::MAX)).next()
        {
            unmatched.remove(&key);
            let (send, receive) = if is_send { (id, other) } else { (other, id) };
            self.events.push(Event::Deliver { send, receive });
        } else {
            unmatched.insert((from, is_send, self.started), id);
        }
        id
    }

    fn deliver(&mut self, send: usize, receive: usize) {
        let [send, receive] = self.transfers.get_disjoint_mut([send, receive]).unwrap();
        let (sent, room) = (send.buffer.size(), receive.buffer.size());
        // SAFETY: both ranks promised their buffers until these operations end.
        unsafe { receive.buffer.copy_from(&send.buffer.clone().truncated(room)) };
        receive.round = send.round + 1;
        send.result = Some(Ok(sent));
        receive.result =
            Some(if sent > room { Err(Error::new(ErrorKind::Truncate, "too long")) } else { Ok(sent) });
        for transfer in [send, receive] {
            let process = &mut self.processes[transfer.owner];
            if transfer.is_awaited && !std::mem::replace(&mut process.is_runnable, true) {
                self.events.push(Event::Run(transfer.owner));
            }
        }
    }
}

/// A group's node map, and the number of its first process.
pub struct Group {
    pub first: usize,
    pub size: usize,
    pub node_map: NodeMap,
    /// That of each host's area, if there are areas.
    pub reach: Option<usize>,
}

impl Group {
    /// Each rank's state, after so many rounds.
    fn area_states(&self, rounds: usize) -> Vec<Option<AreaState>> {
        let mut area_states: Vec<_> = (0..self.size).map(|_| None).collect();
        let Some(reach) = self.reach.filter(|_| self.node_map.allows_areas()) else { return area_states };
        let hosts: Vec<Vec<_>> = match &self.node_map.hosts {
            Some(hosts) => {
                (0..hosts.leaders.len()).map(|host| hosts.ranks(hosts.span(host)).collect()).collect()
            }
            None => vec![(0..self.size).collect()],
        };
        for ranks in hosts.iter().filter(|ranks| ranks.len() > 1) {
            let segment = Arc::new(Segment::create(ranks.len()).unwrap());
            let open = |place| {
                ShmTransport::join(segment.clone(), place, ranks.clone()).unwrap().coll_slots().open(0)
            };
            let areas: Vec<_> = (0..ranks.len()).map(|place| open(place).unwrap()).collect();
            let ids: Vec<_> = areas.iter().map(CollArea::id).collect();
            for (&rank, mut area) in ranks.iter().zip(areas) {
                // SAFETY: all are given the same ids, once.
                unsafe { area.gather(&ids) };
                (0..rounds).for_each(|_| area.begin());
                area_states[rank] = Some(AreaState::new(area, reach, self.node_map.is_crowded()));
            }
        }
        area_states
    }
}

struct SimulatedTransport<'a> {
    state: &'a Mutex<State>,
    process: usize,
    rank: usize,
    group: &'a Group,
    area_state: Option<AreaPtr>,
}

impl<'a> SimulatedTransport<'a> {
    fn start(&self, other: usize, is_send: bool, is_nudge: bool, buffer: Buffer) -> Transfer<'a> {
        assert!(other < self.group.size);
        let other = self.group.first + other;
        let (from, to) = if is_send { (self.process, other) } else { (other, self.process) };
        Transfer(self.state, self.state.lock().unwrap().start((from, is_nudge), to, is_send, buffer))
    }
}

struct Transfer<'a>(&'a Mutex<State>, usize);

impl<'a> CollTransport for SimulatedTransport<'a> {
    type Transfer = Transfer<'a>;

    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.group.size
    }

    fn node_map(&self) -> &NodeMap {
        &self.group.node_map
    }

    unsafe fn send(&self, to: usize, data: Buffer) -> Transfer<'a> {
        self.start(to, true, false, data)
    }

    unsafe fn receive(&self, from: usize, into: Buffer) -> Transfer<'a> {
        self.start(from, false, false, into)
    }

    fn area_state(&self) -> Option<AreaPtr> {
        self.area_state
    }

    fn nudge(&self, to: usize, _: u32) -> Transfer<'a> {
        self.start(to, true, true, Buffer::EMPTY)
    }

    fn await_nudge(&self, from: usize) -> Transfer<'a> {
        self.start(from, false, true, Buffer::EMPTY)
    }
}

impl Future for Transfer<'_> {
    type Output = Result<usize>;

    fn poll(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Self::Output> {
        let state = &mut *self.0.lock().unwrap();
        let transfer = &mut state.transfers[self.1];
        transfer.is_awaited = true;
        let Some(result) = transfer.result.take() else { return Poll::Pending };
        let process = &mut state.processes[transfer.owner];
        process.cost.rounds = process.cost.rounds.max(transfer.round);
        process.in_flight -= 1;
        state.vacant.push(self.1);
        Poll::Ready(result)
    }
}

/// How a run ended.
pub struct Run {
    /// Each process's result, or `None` if it hangs.
    pub results: Vec<Option<Result<()>>>,
    pub cost: Cost,
}

/// Runs one call of each process, in one group or between two. A process with no call never arrives.
///
/// # Safety
/// The calls' buffers are valid.
pub unsafe fn run(groups: &[Group], calls: &[Option<CollArgs>], random: &mut SmallRng) -> Run {
    let state = &Mutex::new(State {
        processes: calls.iter().map(|_| Process::default()).collect(),
        unmatched: vec![BTreeMap::new(); calls.len()],
        events: (0..calls.len()).filter(|&process| calls[process].is_some()).map(Event::Run).collect(),
        ..State::default()
    });
    let mut area_states = groups[0].area_states(random.random_range(0..40));
    // SAFETY: each state is for one call, and stays until all have ended.
    let pointers: Vec<_> = area_states
        .iter_mut()
        .map(|area_state| area_state.as_mut().map(|area_state| unsafe { AreaPtr::new(area_state) }))
        .collect();
    let start = |process: usize| {
        let side = usize::from(process >= groups[0].size);
        let area_state = pointers.get(process).copied().flatten().filter(|_| groups.len() == 1);
        let transport = |group| SimulatedTransport {
            state,
            process,
            rank: process - groups[side].first,
            group,
            area_state,
        };
        let (local, remote, call) =
            (transport(&groups[side]), groups.get(1 - side).map(transport), &calls[process]);
        Box::pin(async move {
            // SAFETY: the caller's promise. A future that hangs is dropped only when nothing else runs.
            unsafe {
                let call = call.as_ref().unwrap();
                let result = match call.try_in_area(&local) {
                    Attempt::Done(result) => Some(result),
                    Attempt::Begun(begun) => call.finish_in_area(&local, begun).await,
                    Attempt::Unfit => None,
                };
                if let Some(result) = result {
                    return result;
                }
                match &remote {
                    None => call.within(&local).await,
                    Some(remote) => call.between(&local, remote).await,
                }
            }
        })
    };
    let mut futures: Vec<_> = (0..calls.len()).map(start).collect();
    let mut results = vec![None; calls.len()];
    loop {
        let mut locked = state.lock().unwrap();
        if locked.events.is_empty() {
            break;
        }
        let next = random.random_range(0..locked.events.len());
        match locked.events.swap_remove(next) {
            Event::Deliver { send, receive } => locked.deliver(send, receive),
            Event::Run(process) => {
                locked.processes[process].is_runnable = false;
                drop(locked);
                if let Poll::Ready(result) =
                    futures[process].as_mut().poll(&mut Context::from_waker(Waker::noop()))
                {
                    assert_eq!(
                        state.lock().unwrap().processes[process].in_flight,
                        0,
                        "a transfer outlives its call"
                    );
                    results[process] = Some(result);
                }
            }
        }
    }
    let processes = &state.lock().unwrap().processes;
    let most =
        |field: fn(&Cost) -> usize| processes.iter().map(|process| field(&process.cost)).max().unwrap();
    let (rounds, in_flight) = (most(|cost| cost.rounds), most(|cost| cost.in_flight));
    let looks: usize = area_states.iter().flatten().map(|area_state| area_state.looks).sum();
    let contacts = looks + processes.iter().map(|process| process.cost.messages).sum::<usize>();
    Run {
        results,
        cost: Cost {
            rounds,
            in_flight,
            contacts,
            messages: most(|cost| cost.messages),
            bytes: most(|cost| cost.bytes),
        },
    }
}
