//! Requests as futures of the program's own executor.
//!
//! Handing a wait to the [progress thread](super::thread) costs two wake-ups. So while messages flow, a future's first
//! poll waits for a moment itself. Only one that is still not done is *parked*, and the thread waits while any is.

#![forbid(unsafe_code)]

use std::cell::Cell;
use std::sync::Arc;
use std::task::{Wake, Waker};
use std::time::{Duration, Instant};

use super::{ProgressEngine, ProgressGuard, Request};
use crate::p2p::{Awaited, RequestId};

/// A first poll waits for this long after the last frame has moved, which outlasts a peer's own wake-up ...
const SPIN_BUDGET: Duration = Duration::from_micros(25);
/// ... and keeps its executor for this long in all.
const LONGEST: Duration = Duration::from_micros(200);
const POLLS_A_READING: u32 = 32;

/// A task that never has to park lets its executor serve timers and other tasks after so many waits.
const TURN: u32 = 64;
/// Each wait in vain doubles the number that are then left out, up to this.
const MOST_SKIPPED: u32 = 127;

/// How a thread's latest first polls have fared.
#[derive(Clone, Copy)]
struct History {
    waits_in_turn: u32,
    skips_left: u32,
    skipped: u32,
}

thread_local! {
    static HISTORY: Cell<History> = const { Cell::new(History { waits_in_turn: 0, skips_left: 0, skipped: 0 }) };
}

/// What came of [`Request::linger`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lingered {
    /// The request is done.
    Done,
    /// It is not, and should be parked.
    InVain,
    /// The executor is to have a turn first.
    NotYet,
}

/// The waker of a parked future. It lives until the request is done.
struct Parked {
    waker: Waker,
    guard: ProgressGuard,
}

impl Wake for Parked {
    fn wake(self: Arc<Self>) {
        match Arc::try_unwrap(self) {
            Ok(Self { waker, guard }) => {
                // First, so that the thread is on its way to sleep when the executor wants a core.
                drop(guard);
                waker.wake();
            }
            Err(shared) => shared.waker.wake_by_ref(),
        }
    }
}

impl ProgressEngine {
    /// A waker that keeps the progress thread waiting for as long as a request holds it.
    pub fn parking(&'static self, waker: &Waker) -> Waker {
        Arc::new(Parked { waker: waker.clone(), guard: self.guard_future() }).into()
    }

    pub(super) fn linger_for(&self, id: RequestId) -> Lingered {
        let mut history = HISTORY.get();
        let lingered = if history.waits_in_turn == TURN {
            Lingered::NotYet
        } else if history.skips_left > 0 {
            history.skips_left -= 1;
            Lingered::InVain
        } else if self.waits_briefly(id) {
            history.skipped = 0;
            Lingered::Done
        } else {
            history.skips_left = history.skipped;
            history.skipped = (2 * history.skipped + 1).min(MOST_SKIPPED);
            Lingered::InVain
        };
        history.waits_in_turn = if lingered == Lingered::Done { history.waits_in_turn + 1 } else { 0 };
        HISTORY.set(history);
        lingered
    }

    /// Polls or yields for a moment, as far as the wait mode does, and says whether the request is then done.
    fn waits_briefly(&self, id: RequestId) -> bool {
        let (mut polls, mut times) = (0_u32, None);
        let mut has_moved = false;
        loop {
            let mut state = self.cs.enter();
            self.before_poll(&mut state);
            let moved = state.p2p.progress_blocked(true) | state.p2p.fail_for_lost_peers();
            let (is_done, spins) =
                (state.p2p.completion(id).is_some(), state.adaptive.spins(self.choice.opening()));
            state.counters.polls += u64::from(!moved);
            self.leave(state, moved);
            if is_done {
                return true;
            }
            self.tasks.run();
            if !spins {
                let is_done = || self.with(|p2p| p2p.completion(id).is_some());
                let peer = self.with(|p2p| p2p.peer_of(id));
                return self.yield_until(Awaited::request(peer), &is_done);
            }
            (polls, has_moved) = (polls + 1, has_moved || moved);
            if moved || polls.is_multiple_of(POLLS_A_READING) {
                let now = Instant::now();
                let (began, moved_at) = times.get_or_insert((now, now));
                if std::mem::take(&mut has_moved) {
                    *moved_at = now;
                }
                if now - *moved_at > SPIN_BUDGET || now - *began > LONGEST {
                    return false;
                }
            }
            self.spin();
        }
    }
}

impl Request {
    /// Waits for a moment, unless that has been of no use lately. It is for a future's first poll.
    #[inline]
    pub fn linger(&self) -> Lingered {
        match self.pending_id() {
            Some(id) => self.progress().linger_for(id),
            None => Lingered::Done,
        }
    }
}
