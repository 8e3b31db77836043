//! Calls that never come to wait: they too advance everything now and then, and tell flow control when they are stuck.

#![forbid(unsafe_code)]

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use lull_critical_section::thread_name;

use super::ProgressEngine;
use super::hand_over::Leaver;
use super::task::blocked_tasks;
use crate::net::{Router, abort};
use crate::p2p::{Awaited, P2p, Stall};

/// Of the calls that find their work done, one in so many makes progress.
const CALLS_BETWEEN_POLLS: u32 = 64;

/// A wait in which nothing has moved for this long is stalled, even if it polls on.
pub(super) const STALLED_AFTER: Duration = Duration::from_micros(100);

/// So many fruitless tests are a stall, and the fewer are one if they take this long.
const MANY_TESTS: u32 = 1024;
const FEW_TESTS: (u32, Duration) = (8, Duration::from_millis(250));

/// For so long a thread's stall counts. One that still waits stalls again whenever a frame moves.
const STALL_LASTS: Duration = Duration::from_secs(1);

/// Any calls at all that go on for this long may be a loop that polls.
const BUSY_ROUND: Duration = Duration::from_secs(1);

/// The calls that a rank has made while sends were deferred.
#[derive(Default)]
pub(super) struct Congestion {
    /// The count of fruitless polls when the rank last caught up.
    polls: u64,
    tests: Option<Tests>,
    busy_since: Option<Instant>,
    /// The threads that have stalled lately, what each waited for, and when.
    stalled: Vec<(usize, Awaited, Instant)>,
}

struct Tests {
    began: Instant,
    count: u32,
    /// What they were about.
    awaited: Awaited,
}

/// Says whether a frame moved.
fn stall(p2p: &mut P2p<Router>, awaited: Awaited, kind: Stall) -> bool {
    p2p.stall(awaited, blocked_tasks(), kind).unwrap_or_else(|error| abort(1, error.cause()))
}

impl Congestion {
    /// Notes a stalled wait, and says whether a frame moved.
    #[cold]
    pub fn blocks(&mut self, p2p: &mut P2p<Router>, awaited: Awaited) -> bool {
        stall(p2p, self.with_other_threads(awaited), Stall::Blocked)
    }

    /// What the rank as a whole waits for. If each thread gave its own answer, they would undo each other's queries.
    fn with_other_threads(&mut self, awaited: Awaited) -> Awaited {
        let (thread, now) = (thread_name(), Instant::now());
        self.stalled.retain(|&(other, _, when)| other != thread && now - when < STALL_LASTS);
        let together = self.stalled.iter().fold(awaited, |all, &(_, other, _)| all.or(other));
        self.stalled.push((thread, awaited, now));
        together
    }

    /// Notes a fruitless test.
    #[cold]
    pub fn tests_in_vain(&mut self, p2p: &mut P2p<Router>, awaited: Awaited) {
        let now = Instant::now();
        let tests = self.tests.get_or_insert(Tests { began: now, count: 0, awaited });
        tests.count += 1;
        tests.awaited = tests.awaited.or(awaited);
        if tests.count >= MANY_TESTS || tests.count >= FEW_TESTS.0 && now - tests.began >= FEW_TESTS.1 {
            let awaited = tests.awaited;
            stall(p2p, self.with_other_threads(awaited), Stall::Testing);
            self.tests = None;
        }
    }

    fn is_busy(&mut self, p2p: &mut P2p<Router>) {
        if !p2p.is_congested() {
            (self.tests, self.busy_since) = (None, None);
        } else if self.busy_since.get_or_insert_with(Instant::now).elapsed() >= BUSY_ROUND {
            stall(p2p, Awaited::Anything, Stall::Busy);
            self.busy_since = None;
        }
    }
}

impl ProgressEngine {
    /// Notes a call that waits or tests, since a program may spin on ones that are done at once.
    #[inline(always)]
    pub fn tick(&self) {
        // Threads may lose counts, which does no harm.
        let left = self.calls_until_poll.load(Relaxed);
        self.calls_until_poll.store(left.wrapping_sub(1), Relaxed);
        if left == 0 {
            self.catch_up();
        }
    }

    #[cold]
    #[inline(never)]
    fn catch_up(&self) {
        self.calls_until_poll.store(CALLS_BETWEEN_POLLS, Relaxed);
        let (finished, has_polled, was_away) = {
            let state = &mut *self.cs.enter();
            let polls = state.counters.polls;
            let has_polled = std::mem::replace(&mut state.congestion.polls, polls) != polls;
            (state.p2p.finished(), has_polled, state.p2p.transport.shm().is_away())
        };
        // A fruitless poll since the previous time has drained the transports.
        let moved = if has_polled {
            self.tasks.run();
            false
        } else {
            self.advance()
        };
        let mut guard = self.cs.enter();
        let state = &mut *guard;
        // A large message needs many polls. Polling right behind a stream of small ones would slow their sender.
        if moved && state.p2p.finished() == finished && state.p2p.has_requests() {
            self.calls_until_poll.store(0, Relaxed);
        }
        state.congestion.is_busy(&mut state.p2p);
        state.solicit_overdue(Instant::now, false);
        // Otherwise the transfers are those of a blocking call, which need no thread.
        if was_away || state.p2p.transport.has_network() || !state.p2p.has_in_flight() {
            self.leave_last(guard, false, Leaver::Waiter);
        } else {
            self.leave(guard, false);
        }
        self.obey_launcher();
    }
}
