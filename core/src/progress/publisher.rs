//! Keeping a rank's status up to date as it waits.

#![forbid(unsafe_code)]

use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Instant;

use lull_monitor::status_table::{Name, RankEntry, RankStatus, Times, WaitSnapshot, activity};
use lull_monitor::{ExternalWaker, OWN_STATUS, Schedule, latest_call, now, thread_time, trace};
use lull_transport::Peer;

use super::internal_work::InternalWork;
use super::{Counters, WaitAction};
use crate::config::WaitMode;
use crate::net::{JobInfo, Router};
use crate::p2p::P2p;
use crate::sys::{AllThreads, Threads};

/// Nanoseconds after which a wait that polls is shown even if nobody has asked.
const NOTABLE: u64 = 1_000_000;
/// Reading the CPU clock is a system call, so the first nanoseconds of a wait simply count as spent on a core.
const SURELY_ON_CORE: u64 = 50_000;
/// So many fruitless tests in so many nanoseconds, not counting yields, are a loop that does nothing else.
const TEST_ROUND: u32 = 32;
const TIGHT_ROUND: u64 = 160_000;

thread_local! {
    static HAS_INITIALISED: Cell<bool> = const { Cell::new(false) };
    static THREAD_ID: Cell<u64> = const { Cell::new(0) };
}

/// What a waiting thread knows.
pub struct WaitContext<'a> {
    pub p2p: &'a P2p<Router>,
    /// The only peer that it depends on, if there is one.
    pub awaited: Option<Peer>,
    /// Whether other threads may use the runtime at the same time.
    pub is_shared: bool,
    pub job: &'a JobInfo,
    pub is_finalized: bool,
    /// The event count, and where it stood when the thread last looked at what it waits for.
    pub events: (&'a AtomicU64, u64),
}

/// It lives behind the critical section, so its status has one writer at a time.
#[derive(Default)]
pub struct Publisher {
    /// Whether a wait has reached its first reading of the clock, and has not ended.
    is_open: bool,
    is_shown: bool,
    is_timed: bool,
    /// Whether the wait snapshot is of another thread than the one that initialised.
    is_delegated: bool,
    /// Whether the program's other threads cannot enable threads by themselves.
    is_confined: bool,
    began: u64,
    serial: u64,
    /// What the rank had addressed by the latest wait snapshot.
    addressed: u64,
    times: Times,
    /// How many tests in a row have found nothing.
    tests: u32,
    /// When their present round began, and the time that it has spent in yields.
    round_began: u64,
    round_yielded: u64,
    handle: Option<StatusHandle>,
}

#[derive(Clone, Copy)]
struct StatusHandle {
    status: &'static RankStatus,
    rank: Peer,
    /// One moment by both clocks.
    epoch: (Instant, u64),
}

impl Publisher {
    /// Attaches to the launcher's status table, if there is one.
    pub fn attached(job: &str, rank: Peer, init_began: u64, mode: WaitMode) -> Self {
        let Some(place @ RankEntry { status, .. }) = RankEntry::inherited(job) else {
            return Self::default();
        };
        HAS_INITIALISED.set(true);
        OWN_STATUS.get_or_init(|| status);
        if status.wants_times.load(Relaxed) != 0 {
            let schedule = Schedule::read("/proc/thread-self").unwrap_or_default();
            status.schedule_at_init.write(&Schedule { on_core: thread_time(), ..schedule });
        }
        let epoch = (Instant::now(), now());
        status.thread.store(nix::unistd::gettid().as_raw() as u64, Relaxed);
        status.mode.write(&mode.to_words());
        status.init[0].store(init_began, Relaxed);
        status.init[1].store(epoch.1, Relaxed);
        // A wrapper may run one program after another.
        status.snapshot.write(&WaitSnapshot::default());
        status.times.write(&Times::default());
        status.counts.write(&Counters::default().counts());
        status.internal_threads.store(0, Relaxed);
        status.internal_ids.iter().chain([&status.leader]).for_each(|id| id.store(0, Relaxed));
        status.activity.store(activity::RUNNING, Release);
        trace::start(place, init_began);
        Self { handle: Some(StatusHandle { status, rank, epoch }), ..Self::default() }
    }

    /// Of threads that may wait at the same time, only the one that initialised is followed.
    fn handle_of_caller(&self, is_shared: bool) -> Option<StatusHandle> {
        self.handle.filter(|_| !is_shared || HAS_INITIALISED.get())
    }

    /// Notes a fruitless poll at which the clock was read, and what the caller does next.
    #[inline(never)]
    pub fn waits(
        &mut self,
        wait_context: &WaitContext<'_>,
        counters: &Counters,
        instant: Instant,
        action: WaitAction,
    ) {
        let Some(handle @ StatusHandle { status, epoch, .. }) = self.handle_of_caller(wait_context.is_shared)
        else {
            return self.delegate(wait_context, action);
        };
        self.end_delegation();
        let now = epoch.1 + instant.saturating_duration_since(epoch.0).as_nanos() as u64;
        if !std::mem::replace(&mut self.is_open, true) {
            (self.began, self.is_timed) = (now, status.wants_times.load(Relaxed) != 0);
        }
        let sleeps = action.rests();
        let is_notable = now.saturating_sub(self.began) > NOTABLE;
        self.is_timed |= is_notable && status.wants_times.load(Relaxed) != 0;
        if self.is_timed {
            self.time(status, now, sleeps);
        }
        if !self.is_shown && (sleeps || self.is_timed || is_notable) {
            self.is_shown = true;
            self.state(handle, wait_context);
        }
        if self.is_shown {
            let activity = match action {
                WaitAction::Poll | WaitAction::Yield => activity::POLLING,
                WaitAction::Nap(_) => activity::NAPPING,
                WaitAction::Block(_) => activity::ASLEEP,
            };
            show(status, activity);
            self.show_counters(counters);
        }
    }

    /// Shows the wait of another thread that goes to sleep, unless the one that initialised waits too.
    fn delegate(&mut self, wait_context: &WaitContext<'_>, action: WaitAction) {
        if let (Some(handle), WaitAction::Block(_)) = (self.handle, action)
            && !self.is_open
            && !wait_context.is_finalized
        {
            self.is_delegated = true;
            self.state(handle, wait_context);
            show(handle.status, activity::DELEGATED);
        }
    }

    fn end_delegation(&mut self) {
        if std::mem::take(&mut self.is_delegated) {
            self.restart();
        }
    }

    /// Notes that the calling thread begins or ends its sleep on the transports.
    pub fn show_leader(&self, is_leader: bool) {
        if THREAD_ID.get() == 0 {
            THREAD_ID.set(nix::unistd::gettid().as_raw() as u64);
        }
        self.handle
            .inspect(|it| it.status.leader.store(if is_leader { THREAD_ID.get() } else { 0 }, Release));
    }

    /// Notes that no thread can enable threads unless the one that initialised lets it.
    pub fn confine(&mut self) {
        self.is_confined = true;
    }

    /// Notes that a nap or a sleep is over, though perhaps not the wait.
    pub fn gets_up(&self, is_shared: bool) {
        if let Some(StatusHandle { status, .. }) = self.handle_of_caller(is_shared).filter(|_| self.is_shown)
        {
            status.activity.store(activity::POLLING, Release);
        }
    }

    /// Brings the launcher's copy of the counters up to date.
    pub fn show_counters(&self, counters: &Counters) {
        self.handle.inspect(|handle| handle.status.counts.write(&counters.counts()));
    }

    fn state(&mut self, handle: StatusHandle, wait_context: &WaitContext<'_>) {
        let WaitContext { p2p, awaited, is_shared, events: (events, seen), .. } = *wait_context;
        let mut snapshot = p2p.snapshot(handle.rank, wait_context.job.terms().id, awaited);
        p2p.account_for_network(handle.rank, awaited, &mut snapshot);
        (self.serial, self.addressed) = (self.serial + 1, p2p.addressed());
        (snapshot.serial, snapshot.call) = (self.serial, Name::new(latest_call()));
        snapshot.is_finalizing = wait_context.is_finalized.into();
        snapshot.is_confined = (self.is_confined && !AllThreads::are_allowed()).into();
        let is_overtaken = is_shared && (InternalWork::spoils_snapshot() || events.load(Acquire) != seen);
        if is_overtaken || ExternalWaker::is_expected() {
            snapshot.is_passive = 0;
        }
        handle.status.snapshot.write(&snapshot);
    }

    /// Counts the frames that another thread has sent during a wait. That thread may be gone before they arrive.
    #[inline]
    pub fn amend(&mut self, p2p: &P2p<Router>) {
        if (self.is_shown || self.is_delegated)
            && self.addressed != p2p.addressed()
            && let Some(StatusHandle { status, .. }) = self.handle
            && let Some(stated) = status.snapshot.read()
        {
            // Their route is not known here. Counting them on each can only hide a deadlock.
            let [balance, socket_balance, foreign_balance] =
                [stated.balance, stated.socket_balance, stated.foreign_balance]
                    .map(|share| share.wrapping_add(p2p.addressed().wrapping_sub(self.addressed)));
            (self.serial, self.addressed) = (self.serial + 1, p2p.addressed());
            status.snapshot.write(&WaitSnapshot {
                serial: self.serial,
                balance,
                socket_balance,
                foreign_balance,
                ..stated
            });
        }
    }

    fn time(&mut self, status: &RankStatus, now: u64, sleeps: bool) {
        let times = &mut self.times;
        let waited = now.saturating_sub(self.began);
        let starts_cpu_clock = times.waiting_cpu_since == 0 && (sleeps || waited > SURELY_ON_CORE);
        if times.waiting_since != 0 && !starts_cpu_clock && sleeps == (times.asleep_since != 0) {
            return;
        }
        if starts_cpu_clock {
            times.waiting_cpu += waited.min(SURELY_ON_CORE);
            times.waiting_cpu_since = thread_time();
        }
        times.asleep += close(&mut times.asleep_since, || now).unwrap_or(0);
        (times.waiting_since, times.asleep_since) = (self.began, if sleeps { now } else { 0 });
        status.times.write(times);
    }

    /// Notes that a wait ends, or at least that something has moved.
    #[inline(always)]
    pub fn resumes(&mut self, is_shared: bool) {
        if self.is_open | self.is_delegated {
            self.end_wait(is_shared);
        }
    }

    #[inline(never)]
    fn end_wait(&mut self, is_shared: bool) {
        self.end_delegation();
        let Some(StatusHandle { status, .. }) = self.handle_of_caller(is_shared) else { return };
        (self.is_open, self.tests) = (false, 0);
        if std::mem::take(&mut self.is_shown) {
            status.activity.store(activity::RUNNING, Release);
        }
        if std::mem::take(&mut self.is_timed) {
            let (now, times) = (now(), &mut self.times);
            let waited = close(&mut times.waiting_since, || now).unwrap_or(0);
            times.waiting += waited;
            times.waiting_cpu +=
                close(&mut times.waiting_cpu_since, thread_time).unwrap_or(SURELY_ON_CORE).min(waited);
            times.asleep += close(&mut times.asleep_since, || now).unwrap_or(0);
            status.times.write(times);
        }
    }

    /// Notes a test that found something, or in which something moved.
    #[inline]
    pub fn test_succeeded(&mut self) {
        self.tests = 0;
    }

    /// Notes a fruitless test.
    #[inline]
    pub fn test_failed(&mut self, wait_context: &WaitContext<'_>, counters: &Counters) {
        // It never comes back to the first two rounds.
        self.tests = self.tests.checked_add(1).unwrap_or(3 * TEST_ROUND);
        if self.tests.is_multiple_of(TEST_ROUND) {
            self.end_round(wait_context);
            self.show_counters(counters);
        }
    }

    pub fn yielded_between_tests(&mut self, began: Instant, ended: Instant) {
        self.round_yielded += (ended - began).as_nanos() as u64;
    }

    #[inline(never)]
    fn end_round(&mut self, wait_context: &WaitContext<'_>) {
        let Some(handle @ StatusHandle { status, .. }) = self.handle_of_caller(wait_context.is_shared) else {
            return;
        };
        let now = now();
        let took = now - std::mem::replace(&mut self.round_began, now);
        let on_core = took.saturating_sub(std::mem::take(&mut self.round_yielded));
        if self.tests == TEST_ROUND || on_core > TIGHT_ROUND {
            return;
        }
        self.times.waiting += took;
        self.times.waiting_cpu += took.min(TIGHT_ROUND);
        status.times.write(&self.times);
        if self.tests == 2 * TEST_ROUND || status.activity.load(Relaxed) != activity::TESTING {
            self.state(handle, wait_context);
        }
        show(status, activity::TESTING);
    }

    /// Notes that a rank which had finished has joined again.
    pub fn restart(&mut self) {
        self.handle.inspect(|handle| handle.status.activity.store(activity::RUNNING, Release));
    }

    /// Leaves the figures that are final unless the rank joins again.
    pub fn finish(&mut self, wait_context: &WaitContext<'_>) {
        if let Some(handle) = self.handle {
            self.resumes(false);
            self.state(handle, wait_context);
            handle.status.activity.store(activity::FINISHED, Release);
        }
    }
}

/// Whoever acquires the activity sees the wait snapshot that goes with it, or a later one.
fn show(status: &RankStatus, activity: u64) {
    status.activity.store(activity, Release);
    status.pulse.store(status.pulse.load(Relaxed).wrapping_add(1), Relaxed);
}

/// Ends a span, if one has begun, and gives its length.
fn close(since: &mut u64, now: impl FnOnce() -> u64) -> Option<u64> {
    (*since != 0).then(|| now().saturating_sub(std::mem::take(since)))
}
