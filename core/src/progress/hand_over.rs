//! Progress on demand, as the program's threads see it: going away, coming back, and soliciting peers.
//!
//! A rank that returns to its program with transfers in flight *goes away*. From then on a peer that needs it wakes its
//! [progress thread](super::thread). Local peers find that out in shared memory. Remote ones cannot, so the thread
//! watches the network while a long transfer is in flight, and otherwise waits for a knock.
//!
//! The mark stays through short waits, so that small messages cost nothing. It is taken back once a peer solicits.

#![forbid(unsafe_code)]

use std::cell::Cell;
use std::time::{Duration, Instant};

use lull_transport::Transport;

use super::wake_budget::WakeBudget;
use super::{ProgressEngine, State};
use crate::net::Router;
use crate::p2p::P2p;
use crate::sys::{AllThreads, CsGuard};

/// A rank that waits gives its local peers this long to act by themselves.
const SOLICIT_AFTER: Duration = Duration::from_micros(40);

/// After a knock, the network is watched during so many absences.
const WATCHES_AFTER_KNOCK: u8 = 16;

/// After so many polls a rank that is solicited leaves the rest to its thread.
const MOST_POLLS: usize = 16;
const MOST_ROUNDS: usize = 4;

thread_local! {
    static IS_IN_CALL: Cell<bool> = const { Cell::new(false) };
}

/// While it exists, the calling thread does not return to the program.
pub(crate) struct InCall(bool);

impl InCall {
    #[inline]
    pub fn enter() -> Self {
        Self(IS_IN_CALL.replace(true))
    }
}

impl Drop for InCall {
    #[inline]
    fn drop(&mut self) {
        IS_IN_CALL.set(self.0);
    }
}

/// A call that starts or waits several times, and goes away only at its end.
#[must_use]
pub struct Call<'a>(&'a ProgressEngine, Option<InCall>);

impl Drop for Call<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.1.take().is_some_and(|inside| !inside.0) {
            self.0.go_away_if_needed(Leaver::Waiter);
        }
    }
}

/// Who goes away.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Leaver {
    /// A call that may hold a lock which a task needs.
    Starter,
    /// A call in which tasks may run.
    Waiter,
    Thread,
}

#[derive(Default)]
pub(super) struct HandOver {
    /// Whether the next poll must come back, solicited or not.
    pub is_eager: bool,
    /// Whether the progress thread is at work, and no other has polled since it began.
    pub is_serving: bool,
    /// Whether a long transfer has begun, and the network is yet to be watched for it.
    is_long: bool,
    /// Whether a remote peer has knocked during this absence.
    pub is_knocked: bool,
    budget: WakeBudget,
    /// In how many more absences it is watched, since remote peers have needed the thread lately.
    watches_left: u8,
    /// Whether it has left the watching to a reminder.
    owes_watch: bool,
    /// Whether the thread's reminder is for solicitations that are all still owed.
    is_reminded: bool,
    /// When a wait or test first saw solicitations that are still owed.
    owing_since: Option<Instant>,
}

impl HandOver {
    /// Notes that the thread has served remote peers to the end. After a knock, that spares them the next ones.
    pub fn note_remote_service(&mut self) {
        if self.is_knocked || self.watches_left > 0 {
            self.watches_left = WATCHES_AFTER_KNOCK;
        }
    }
}

impl State {
    /// Solicits the peers that have been needed for a while, or all if the caller `rests` next.
    #[inline]
    pub(super) fn solicit_overdue(&mut self, clock: impl FnOnce() -> Instant, rests: bool) {
        let shm = self.p2p.transport.shm();
        if shm.owes_solicitations() || shm.has_postponed() || self.p2p.next_knock().is_some() {
            self.solicit_by(clock(), rests);
        }
    }

    #[inline(never)]
    fn solicit_by(&mut self, now: Instant, rests: bool) {
        let is_overdue = now - *self.hand_over.owing_since.get_or_insert(now) >= SOLICIT_AFTER;
        if rests || is_overdue || self.p2p.transport.shm().owes_to_computing_peer() {
            (self.hand_over.owing_since, self.hand_over.is_reminded) = (None, false);
            self.p2p.transport.shm_mut().solicit_now();
        }
        if self.p2p.next_knock().is_some_and(|due| due <= now) {
            self.p2p.knock(now);
        }
    }

    fn solicit_on_leaving(&mut self, leaver: Leaver, has_thread: bool) {
        let (shm, hand_over) = (self.p2p.transport.shm_mut(), &mut self.hand_over);
        hand_over.owing_since = None;
        if leaver == Leaver::Thread || !has_thread {
            shm.solicit_now();
        } else if hand_over.budget.is_left(Instant::now) {
            if let rings @ 1.. = shm.solicit_now() {
                hand_over.budget.note_rings(rings, Instant::now());
                hand_over.is_eager = true;
            }
        } else {
            shm.postpone_solicitations();
            hand_over.is_eager = true;
        }
    }
}

impl ProgressEngine {
    /// Comes before each poll by a thread of the program's.
    #[inline(always)]
    pub(super) fn before_poll(&self, state: &mut State) {
        if state.hand_over.is_eager || state.p2p.transport.shm().is_solicited() {
            self.come_back(state);
        }
    }

    /// Takes back all that going away did.
    #[inline(never)]
    pub(super) fn come_back(&self, state: &mut State) {
        let hand_over = &mut state.hand_over;
        (hand_over.is_eager, hand_over.is_knocked, hand_over.is_reminded) = (false, false, false);
        hand_over.budget.note_return(Instant::now);
        state.p2p.transport.shm_mut().mark_present();
        if std::mem::take(&mut hand_over.is_serving)
            | std::mem::take(&mut hand_over.owes_watch)
            | self.wait_set().is_watched()
        {
            self.wait_set().set_watched(false);
            state.p2p.transport.expect_long_transfer();
        }
    }

    /// Whether a call must [`go_away`](Self::go_away) before it returns to the program.
    #[inline(always)]
    pub(super) fn must_go_away(&self, state: &State, leaver: Leaver) -> bool {
        let transport = &state.p2p.transport;
        transport.needs_hand_over()
            || leaver != Leaver::Starter && self.tasks.has_free_work()
            || !transport.shm().is_away()
                && state.p2p.has_in_flight()
                && !state.sleepers.has_leader()
                && self.thread.is_allowed()
    }

    /// Begins a [`Call`].
    #[inline]
    pub fn begin_call(&self) -> Call<'_> {
        Call(self, Some(InCall::enter()))
    }

    /// The same, if it may save anything. Between waits for small messages the rank just stays away.
    #[inline]
    pub fn begin_call_if_needed(&self) -> Option<Call<'_>> {
        let is_needed = self.cs.enter().hand_over.is_eager;
        is_needed.then(|| self.begin_call())
    }

    /// [`with`](Self::with), for a caller that may return to the program next.
    #[inline(always)]
    pub(crate) fn with_last<R>(&self, leaver: Leaver, action: impl FnOnce(&mut P2p<Router>) -> R) -> R {
        let mut state = self.cs.enter();
        let result = action(&mut state.p2p);
        self.leave_last(state, false, leaver);
        result
    }

    /// The same for [`leave`](Self::leave).
    #[inline(always)]
    pub(super) fn leave_last(&self, state: CsGuard<'_, State, AllThreads>, moved: bool, leaver: Leaver) {
        let must_go = self.must_go_away(&state, leaver);
        if self.leave(state, moved) || must_go {
            self.go_away(leaver);
        }
    }

    #[inline]
    pub(super) fn go_away_if_needed(&self, leaver: Leaver) {
        if self.must_go_away(&self.cs.enter(), leaver) {
            self.go_away(leaver);
        }
    }

    /// Sees to it that the rank's operations go on without the caller.
    #[cold]
    #[inline(never)]
    pub(super) fn go_away(&self, leaver: Leaver) {
        if self.has_nothing_to_hand_over() {
            return;
        }
        let inside = InCall::enter();
        if inside.0 && leaver != Leaver::Thread {
            return;
        }
        let run_tasks = || {
            if leaver != Leaver::Starter && !std::thread::panicking() {
                self.tasks.run();
            }
        };
        run_tasks();
        for round in 0..MOST_ROUNDS {
            if !self.mark_away(leaver, round > 0) {
                return self.leave_rest();
            }
            let is_drained = (0..MOST_POLLS).any(|_| !self.take_arrivals());
            run_tasks();
            if !is_drained {
                break;
            }
        }
        self.mark_away(leaver, true);
        self.leave_work_to_thread();
    }

    /// The short way for the end of a blocking call between ranks that never go away.
    #[inline(always)]
    fn has_nothing_to_hand_over(&self) -> bool {
        let State { p2p, hand_over, .. } = &mut *self.cs.enter();
        let is_busy = p2p.has_in_flight() || self.tasks.has_free_work();
        let may_be_away = p2p.transport.has_network() || hand_over.is_eager || p2p.transport.shm().is_away();
        if is_busy || may_be_away || p2p.transport.shm_mut().keep_needed_solicitations() {
            return false;
        }
        p2p.transport.take_long_transfer();
        true
    }

    /// Leaves ready tasks and undone solicitations to the thread.
    fn leave_rest(&self) {
        let mut state = self.cs.enter();
        let may_knock = state.p2p.next_knock().is_some() && state.p2p.has_in_flight();
        if (may_knock || state.hand_over.owes_watch || state.p2p.transport.shm().has_postponed())
            && self.thread.is_running()
        {
            self.set_reminder(!std::mem::replace(&mut state.hand_over.is_reminded, true));
        }
        drop(state);
        if self.tasks.has_free_work() && self.ensure_thread() {
            self.leave_work_to_thread();
        }
    }

    /// Polls once, and says whether a frame began or ended, so that another may lie behind it.
    fn take_arrivals(&self) -> bool {
        let mut state = self.cs.enter();
        let before = (state.p2p.arrivals(), state.p2p.finished());
        let moved = state.p2p.progress();
        let has_taken = (state.p2p.arrivals(), state.p2p.finished()) != before;
        self.leave(state, moved);
        has_taken
    }

    /// Solicits peers and marks the rank away. Says whether it must poll, as when it was solicited itself.
    fn mark_away(&self, leaver: Leaver, has_polled: bool) -> bool {
        let mut guard = self.cs.enter();
        let state = &mut *guard;
        let is_thread = leaver == Leaver::Thread;
        let is_driven = state.sleepers.has_leader() || state.hand_over.is_serving && !is_thread;
        let is_long = state.p2p.transport.take_long_transfer()
            | std::mem::take(&mut state.hand_over.is_long)
            | is_thread;
        if state.p2p.transport.shm_mut().keep_needed_solicitations() {
            // Two ranks that solicit each other would both wait out their grace.
            if !state.hand_over.is_serving {
                state.p2p.transport.shm_mut().mark_present();
            }
            state.solicit_on_leaving(leaver, self.thread.is_running());
        }
        if is_driven {
            // Whoever drives goes away later, and looks at the network then.
            state.hand_over.is_long |= is_long;
            return false;
        }
        state.hand_over.is_serving = false;
        let has_in_flight = state.p2p.has_in_flight();
        if !(has_in_flight || state.p2p.transport.has_network()) || !self.ensure_thread() {
            self.come_back(state);
            state.p2p.transport.take_long_transfer();
            return false;
        }
        state.hand_over.is_eager |= is_long;
        let should_poll = is_long && self.watch_network(state, leaver, has_polled);
        let shm = state.p2p.transport.shm_mut();
        if !has_in_flight {
            shm.mark_present();
            return should_poll;
        }
        let was_solicited = (!shm.is_away() || shm.is_solicited() || shm.has_new_stall() || is_thread)
            && shm.mark_away(is_thread);
        if !was_solicited && shm.owes_solicitations() {
            state.solicit_on_leaving(leaver, self.thread.is_running());
        }
        was_solicited || should_poll
    }

    /// Has the thread watch the network if that may be needed. Says whether the caller should poll first instead.
    fn watch_network(&self, state: &mut State, leaver: Leaver, has_polled: bool) -> bool {
        let State { p2p, hand_over, .. } = state;
        hand_over.owes_watch = false;
        let is_called = hand_over.is_knocked
            || p2p.transport.has_callers()
            || hand_over.watches_left > 0 && p2p.has_in_flight();
        let is_needed = p2p.transport.has_network() && (is_called || p2p.has_long_transfers());
        if !is_needed || self.wait_set().is_watched() {
            self.wait_set().set_watched(is_needed);
            return false;
        }
        if leaver != Leaver::Thread {
            hand_over.budget.note_network_wakeups(self.thread.take_network_wakeups(), Instant::now);
            if !is_called && !hand_over.budget.is_left(Instant::now) {
                hand_over.owes_watch = true;
                return false;
            }
            if !has_polled {
                // What has come already would wake the thread at once.
                hand_over.is_long = true;
                return true;
            }
            hand_over.budget.note_watch(Instant::now());
            hand_over.watches_left = hand_over.watches_left.saturating_sub(1);
        }
        self.wait_set().set_watched(true);
        if !p2p.transport.is_network_idle() {
            self.leave_work_to_thread();
        }
        false
    }
}
