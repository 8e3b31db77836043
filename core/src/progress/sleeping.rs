//! Where the program's threads sleep, and which of them an event wakes.
//!
//! One, the *leader*, sleeps on the transports, and the others are parked. Each says what it is interested in, and
//! whoever makes that happen wakes it. Every frame would wake a leader, so beside threads that poll all the time there is
//! none. One parked thread then *stands by*: it looks now and then whether they still do.

#![forbid(unsafe_code)]

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Release;
use std::time::{Duration, Instant};

use lull_critical_section::thread_name;
use lull_transport::{Transport, WaitSource};
use parking_lot::{Condvar, Mutex};
use smallvec::SmallVec;

use super::{ProgressEngine, State, signals_of};
use crate::net::Router;
use crate::p2p::matching::Envelope;
use crate::p2p::{P2p, RequestId};
use crate::sys::{AllThreads, CsGuard, Threads};

/// A wait for any of more requests than this is interested in everything.
const MOST_REQUESTS: usize = 64;

/// A thread is idle once it has waited for so long, if others have moved frames this often since it last slept.
const IDLE_AFTER: Duration = Duration::from_millis(2);
const BUSY_PERIOD: Duration = Duration::from_micros(60);
const LEAST_MOVES: u64 = 8;

/// How often an idle thread looks whether the busy ones still poll.
const STANDING_BY: Duration = Duration::from_micros(500);

/// What can end a wait, apart from a [signal](ProgressEngine::signal).
#[derive(Clone)]
pub(crate) enum Interest {
    /// The completion of any of these.
    Requests(SmallVec<[RequestId; 4]>),
    /// An unexpected message that the pattern accepts.
    Message(Envelope),
    Everything,
}

impl Interest {
    pub fn requests(ids: &[RequestId]) -> Self {
        if (1..=MOST_REQUESTS).contains(&ids.len()) { Self::Requests(ids.into()) } else { Self::Everything }
    }

    /// Whether an event may have ended the wait.
    pub fn is_touched(&self, p2p: &mut P2p<Router>) -> bool {
        concerns_all(p2p) || self.has_come(p2p)
    }

    #[inline]
    fn has_come(&self, p2p: &mut P2p<Router>) -> bool {
        match self {
            Self::Requests(ids) => ids.iter().any(|&id| !p2p.is_pending(id)),
            Self::Message(pattern) => p2p.probe(*pattern).is_some(),
            Self::Everything => true,
        }
    }
}

/// Whether each wait must judge for itself what an event means, as after a peer's loss or without credit.
#[inline]
fn concerns_all(p2p: &P2p<Router>) -> bool {
    !AllThreads::are_enabled_for_good() || p2p.transport.has_lost_peers() || p2p.is_congested()
}

/// What a thread that may go to sleep knows.
pub(super) struct Doze {
    /// The event count when it last looked at what it waits for.
    pub events: u64,
    pub interest: Interest,
    /// Whether it has waited for long beside threads that poll all the time.
    pub is_idle: bool,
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
    leader: Option<Interest>,
    parked: Vec<(Interest, Arc<Parker>)>,
    /// Whether one of those may wait for anything but requests.
    has_parked_for_frames: bool,
    is_standing_by: bool,
    /// How many polls have moved frames.
    moves: u64,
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

    /// Whether some sleeper will notice frames that no other thread takes.
    fn is_watched(&self) -> bool {
        self.has_leader() || self.is_standing_by
    }

    fn unpark(&mut self, mut is_due: impl FnMut(&Interest) -> bool) {
        if self.parked.extract_if(.., |(interest, _)| is_due(interest)).map(|(_, it)| it.unpark()).count() > 0
        {
            self.has_parked_for_frames =
                self.parked.iter().any(|(it, _)| !matches!(it, Interest::Requests(_)));
        }
    }
}

/// A waiting thread that polls beside others. When it stops, some sleeper must watch the transports.
pub(super) struct Poller<'a> {
    progress: &'a ProgressEngine,
    /// The count of switches when it began, or last went to rest.
    switches: u64,
    /// The count of moves when it last judged the others, plus its own since, and when that was.
    moves: u64,
    rested: Option<Instant>,
}

impl Poller<'_> {
    /// Notes that it has moved a frame, and says whether another thread has used the engine since it last rested.
    pub fn moves_in_company(&mut self, state: &State) -> bool {
        self.moves += 1;
        self.switches != state.sleepers.switches
    }

    /// Notes that it goes to rest, and says whether it is idle.
    pub fn rests(&mut self, state: &State, now: Instant, waited: Duration) -> bool {
        self.switches = state.sleepers.switches;
        let (moves, time) =
            (state.sleepers.moves.saturating_sub(self.moves), now - *self.rested.get_or_insert(now));
        if moves < LEAST_MOVES && time < STANDING_BY {
            return false;
        }
        (self.moves, self.rested) = (state.sleepers.moves, Some(now));
        waited >= IDLE_AFTER && moves >= LEAST_MOVES && time.div_f64(moves as f64) < BUSY_PERIOD
    }
}

impl Drop for Poller<'_> {
    fn drop(&mut self) {
        let state = &mut *self.progress.cs.enter();
        // The sleepers may depend on peers that this thread's polls have made necessary.
        if state.sleepers.has_leader() {
            state.solicit_overdue(Instant::now, true);
        }
        if !state.sleepers.is_watched() && !state.sleepers.parked.is_empty() {
            // The one that has slept for longest is the likeliest to go on waiting.
            state.sleepers.parked.remove(0).1.unpark();
        }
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
            sleepers.moves += u64::from(moved);
            self.events.fetch_add(1, Release);
        } else if signals == now.1 {
            return;
        }
        let concerns_all = signals != now.1 || concerns_all(p2p);
        let mut is_due = |interest: &Interest| concerns_all || interest.has_come(p2p);
        if concerns_all || finished != now.0 || sleepers.has_parked_for_frames {
            sleepers.unpark(&mut is_due);
        }
        if sleepers.leader.as_ref().is_some_and(is_due) {
            self.wait_set().ring();
        }
    }

    /// Makes the caller a [`Poller`], unless it is one.
    #[inline(never)]
    pub(super) fn join_pollers<'a>(&'a self, state: &State, poller: &mut Option<Poller<'a>>) {
        let Sleepers { switches, moves, .. } = state.sleepers;
        poller.get_or_insert_with(|| Poller { progress: self, switches, moves, rested: None });
    }

    /// Sleeps for at most `limit`, unless what is of `interest` may have happened since the event count was `events`.
    /// If there was a sleep, gives the state afterwards, and whether a wake-up ended it.
    pub(super) fn doze(
        &self,
        Doze { events, interest, is_idle }: Doze,
        limit: Option<Duration>,
    ) -> Option<(CsGuard<'_, State, AllThreads>, bool)> {
        let mut guard = self.cs.enter();
        let state = &mut *guard;
        self.come_back(state);
        state.solicit_overdue(Instant::now, true);
        let due = state.p2p.next_knock().into_iter().chain(state.p2p.next_inquiry());
        let until_due = due.map(|due| due.saturating_duration_since(Instant::now()));
        let stands_by = is_idle && !state.sleepers.is_watched();
        let limit = limit.into_iter().chain(until_due).chain(stands_by.then_some(STANDING_BY)).min();
        let is_overtaken = |p2p: &mut P2p<Router>| {
            let now = self.events();
            now != events && (signals_of(now) != signals_of(events) || interest.is_touched(p2p))
                || self.tasks.has_work()
        };
        if state.sleepers.has_leader() || is_idle {
            if is_overtaken(&mut state.p2p) {
                return None;
            }
            let parker = Arc::<Parker>::default();
            state.sleepers.has_parked_for_frames |= !matches!(interest, Interest::Requests(_));
            state.sleepers.parked.push((interest, parker.clone()));
            state.sleepers.is_standing_by |= stands_by;
            drop(guard);
            let was_woken = parker.park(limit);
            guard = self.cs.enter();
            guard.sleepers.is_standing_by &= !stands_by;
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
        state.sleepers.leader = Some(interest);
        state.publisher.show_leader(true);
        let wait_set = self.wait_set();
        drop(guard);
        let was_woken = wait_set.wait(limit);
        guard = self.cs.enter();
        guard.sleepers.leader = None;
        guard.publisher.show_leader(false);
        guard.p2p.transport.disarm();
        Some((guard, was_woken))
    }
}
