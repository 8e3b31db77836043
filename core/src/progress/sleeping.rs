//! Where the program's threads sleep, and which of them an event wakes.
//!
//! One, the *leader*, sleeps on the transports, and the others are parked. Each says what it is interested in, and
//! whoever makes that happen wakes it. While another thread polls, the leader is *muted*, so that this thread's frames do
//! not wake it.

#![forbid(unsafe_code)]

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Release;
use std::time::{Duration, Instant};

use lull_shm_transport::{CollSlotId, SharesMemory};
use lull_transport::{Transport, WaitSource};
use parking_lot::{Condvar, Mutex};
use smallvec::SmallVec;

use super::task::thread_name;
use super::{ProgressEngine, State, signals_of};
use crate::net::Router;
use crate::p2p::matching::Envelope;
use crate::p2p::{P2p, RequestId};
use crate::sys::{AllThreads, CsGuard, Threads};

/// A wait for any of more requests than this is interested in everything.
const MOST_REQUESTS: usize = 64;

/// So many polls may be spent on what arrives while the leader is unmuted, before it is woken instead.
const POLLS_BEFORE_WAKING: usize = 3;

/// What can end a wait, apart from a [signal](ProgressEngine::signal).
#[derive(Clone)]
pub(crate) enum Interest {
    /// The completion of any of these.
    Requests(SmallVec<[RequestId; 4]>),
    /// An unexpected message that the pattern accepts.
    Message(Envelope),
    /// The filling of this shared-memory collective's round.
    Round(CollSlotId),
    Everything,
}

impl Interest {
    pub fn requests(ids: &[RequestId]) -> Self {
        if (1..=MOST_REQUESTS).contains(&ids.len()) { Self::Requests(ids.into()) } else { Self::Everything }
    }

    /// Whether an event may have ended the wait.
    pub fn is_touched(&self, p2p: &mut P2p<Router>) -> bool {
        // Each wait judges for itself what a lost peer or a lack of credit means for it.
        if !AllThreads::are_enabled_for_good() || p2p.transport.has_lost_peers() || p2p.is_congested() {
            return true;
        }
        match self {
            Self::Requests(ids) => ids.iter().any(|&id| !p2p.is_pending(id)),
            Self::Message(pattern) => p2p.probe(*pattern).is_some(),
            Self::Round(id) => !p2p.transport.is_watching(*id),
            Self::Everything => true,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum LeaderState {
    Armed,
    Muted,
    Woken,
}

#[derive(Default)]
struct Parker {
    is_woken: Mutex<bool>,
    condition: Condvar,
}

impl Parker {
    fn park(&self, limit: Option<Duration>) -> bool {
        let (mut is_woken, limit) = (self.is_woken.lock(), limit.unwrap_or(Duration::MAX));
        !self.condition.wait_while_for(&mut is_woken, |is_woken| !*is_woken, limit).timed_out()
    }

    fn unpark(&self) {
        *self.is_woken.lock() = true;
        self.condition.notify_one();
    }
}

#[derive(Default)]
pub(super) struct Sleepers {
    leader: Option<(Interest, LeaderState)>,
    parked: Vec<(Interest, Arc<Parker>)>,
    /// The counts of finished requests and of signals when the sleepers were last told.
    told: (u64, u64),
    /// The thread that was last in the critical section, and how often that has changed.
    latest_thread: usize,
    switches: u64,
}

impl Sleepers {
    #[inline(always)]
    pub fn has_leader(&self) -> bool {
        self.leader.is_some()
    }

    fn is_leader(&self, state: LeaderState) -> bool {
        self.leader.as_ref().is_some_and(|leader| leader.1 == state)
    }

    fn set_leader(&mut self, state: LeaderState) {
        self.leader.iter_mut().for_each(|leader| leader.1 = state);
    }
}

/// A waiting thread that polls beside others. When it stops, some sleeper must watch the transports.
pub(super) struct Poller<'a> {
    progress: &'a ProgressEngine,
    /// The count of switches when it began, or last went to rest.
    switches: u64,
}

impl Poller<'_> {
    /// Whether another thread has used the engine since.
    pub fn has_company(&self, state: &State) -> bool {
        self.switches != state.sleepers.switches
    }

    pub fn forget_company(&mut self, state: &State) {
        self.switches = state.sleepers.switches;
    }
}

impl Drop for Poller<'_> {
    fn drop(&mut self) {
        self.progress.step_back();
    }
}

/// Signals when its thread ends. What the others have shown the launcher lacks that thread's traffic.
struct SignalOnExit(Cell<Option<&'static ProgressEngine>>);

impl Drop for SignalOnExit {
    fn drop(&mut self) {
        self.0.get().inspect(|progress| progress.signal());
    }
}

thread_local! {
    static ON_EXIT: SignalOnExit = const { SignalOnExit(Cell::new(None)) };
}

impl ProgressEngine {
    /// Wakes the threads that may care about what happened inside the critical section.
    #[inline(never)]
    pub(super) fn tell_other_threads(&self, state: &mut State, moved: bool) {
        let State { p2p, sleepers, publisher, .. } = state;
        publisher.amend(p2p);
        let thread = thread_name();
        if std::mem::replace(&mut sleepers.latest_thread, thread) != thread {
            sleepers.switches += 1;
            let _it_is_ending = ON_EXIT.try_with(|on_exit| on_exit.0.set(self.own()));
        }
        let now = (p2p.finished(), signals_of(self.events()));
        let (finished, signals) = std::mem::replace(&mut sleepers.told, now);
        if moved || finished != now.0 {
            self.events.fetch_add(1, Release);
        } else if signals == now.1 {
            return;
        }
        let mut is_due = |interest: &Interest| signals != now.1 || interest.is_touched(p2p);
        sleepers.parked.retain(|(interest, parker)| !is_due(interest) || (parker.unpark(), false).1);
        if sleepers
            .leader
            .as_ref()
            .is_some_and(|(interest, state)| *state != LeaderState::Woken && is_due(interest))
        {
            self.wake_leader(sleepers);
        }
    }

    pub(super) fn wake_leader(&self, sleepers: &mut Sleepers) {
        if sleepers.is_leader(LeaderState::Muted) {
            self.wait_set().ring_muted()
        } else {
            self.wait_set().ring()
        }
        sleepers.set_leader(LeaderState::Woken);
    }

    /// Keeps frames from waking the leader, since the caller polls.
    #[inline(never)]
    pub(super) fn join_pollers<'a>(&'a self, state: &mut State, poller: &mut Option<Poller<'a>>) {
        poller.get_or_insert_with(|| Poller { progress: self, switches: state.sleepers.switches });
        if state.sleepers.is_leader(LeaderState::Armed) {
            state.p2p.transport.disarm();
            self.wait_set().set_muted(true);
            state.sleepers.set_leader(LeaderState::Muted);
        }
    }

    /// Sees to it that some sleeper watches the transports, since the caller stops polling.
    #[inline(never)]
    fn step_back(&self) {
        for polls in 0.. {
            let mut guard = self.cs.enter();
            let state = &mut *guard;
            if !state.sleepers.has_leader() {
                // The one that has slept for longest is the likeliest to stay leader.
                let parked = &mut state.sleepers.parked;
                return parked.drain(..parked.len().min(1)).for_each(|(_, parker)| parker.unpark());
            }
            if !state.sleepers.is_leader(LeaderState::Muted) {
                return;
            }
            let is_armed = state.p2p.transport.arm();
            // Arming has fenced, so `signal` either finds it armed or is seen here.
            let is_overtaken =
                signals_of(self.events()) != state.sleepers.told.1 || self.tasks.has_free_work();
            if is_armed && !is_overtaken {
                self.wait_set().set_muted(false);
                state.solicit_overdue(Instant::now, true);
                return state.sleepers.set_leader(LeaderState::Armed);
            }
            if is_overtaken || polls == POLLS_BEFORE_WAKING {
                return self.wake_leader(&mut state.sleepers);
            }
            let moved = state.p2p.progress() | state.p2p.fail_for_lost_peers();
            self.leave(guard, moved);
        }
    }

    /// Sleeps for at most `limit`, unless what is of `interest` may have happened since the event count was `events`.
    /// If there was a sleep, gives the state afterwards, and whether a wake-up ended it.
    pub(super) fn doze(
        &self,
        events: u64,
        interest: Interest,
        limit: Option<Duration>,
    ) -> Option<(CsGuard<'_, State, AllThreads>, bool)> {
        let mut guard = self.cs.enter();
        let state = &mut *guard;
        self.come_back(state);
        state.solicit_overdue(Instant::now, true);
        let until_knock = state.p2p.next_knock().map(|due| due.saturating_duration_since(Instant::now()));
        let limit = limit.into_iter().chain(until_knock).min();
        let is_overtaken = |p2p: &mut P2p<Router>| {
            let now = self.events();
            now != events && (signals_of(now) != signals_of(events) || interest.is_touched(p2p))
                || self.tasks.has_work()
        };
        if state.sleepers.has_leader() {
            if is_overtaken(&mut state.p2p) {
                return None;
            }
            let parker = Arc::<Parker>::default();
            state.sleepers.parked.push((interest, parker.clone()));
            drop(guard);
            self.step_back();
            let was_woken = parker.park(limit);
            guard = self.cs.enter();
            if !was_woken {
                guard.sleepers.parked.retain(|(_, other)| !Arc::ptr_eq(other, &parker));
            }
            return Some((guard, was_woken));
        }
        if !state.p2p.transport.arm() {
            return None;
        }
        // Arming has fenced, so `signal` either finds us armed or is seen here.
        if is_overtaken(&mut state.p2p) {
            state.p2p.transport.disarm();
            return None;
        }
        let wait_set = self.wait_set();
        if AllThreads::are_enabled_for_good() {
            wait_set.allow_muting();
        }
        state.sleepers.leader = Some((interest, LeaderState::Armed));
        drop(guard);
        let was_woken = wait_set.wait(limit);
        guard = self.cs.enter();
        guard.sleepers.leader = None;
        guard.p2p.transport.disarm();
        Some((guard, was_woken))
    }
}
