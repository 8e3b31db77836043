//! Every wait and every test for messages is one of the two loops here.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use lull_transport::Peer;

use super::congestion::STALLED_AFTER;
use super::publisher::WaitContext;
use super::wait::{Counters, WaitAction, WaitState};
use super::{ProgressEngine, State};
use crate::config::WaitMode;
use crate::datatype::Buffer;
use crate::net::Router;
use crate::p2p::matching::Envelope;
use crate::p2p::{Awaited, FastRecv, P2p};
use crate::sys::{AllThreads, Threads};

impl ProgressEngine {
    /// How this rank waits.
    #[inline]
    pub fn wait_mode(&self) -> WaitMode {
        WaitMode::ALL[usize::from(self.choice.mode.load(Relaxed))]
    }

    /// Changes how this rank waits, waits in progress included. Any thread may call it.
    pub fn set_wait_mode(&self, mode: WaitMode) {
        self.choice.mode.store(mode as u8, Relaxed);
        self.signal();
    }

    /// How this rank has waited so far.
    pub fn counters(&self) -> Counters {
        self.cs.enter().counters
    }

    /// Shows the launcher that this rank has left the job.
    pub(crate) fn show_finished(&self) {
        let state = &mut *self.cs.enter();
        state.publisher.finish(&self.wait_context(&state.p2p, None, self.events()));
    }

    /// Shows the launcher that it has come back.
    pub(crate) fn show_running(&self) {
        self.cs.enter().publisher.restart();
    }

    #[inline(always)]
    fn wait_context<'a>(
        &'a self,
        p2p: &'a P2p<Router>,
        awaited: Option<Peer>,
        events: u64,
    ) -> WaitContext<'a> {
        WaitContext {
            p2p,
            awaited,
            is_shared: AllThreads::are_enabled(),
            job: self.job,
            is_finalized: self.is_finalized(),
            mode: &self.choice.mode,
            events: (&self.events, events),
        }
    }

    /// Waits, in the rank's wait mode, until `check` gives something. `check` must not call into the runtime.
    #[inline(always)]
    #[allow(clippy::redundant_closure, reason = "a call through `&mut` is not inlined")]
    pub(crate) fn wait<R>(
        &self,
        awaited: impl Into<Awaited>,
        mut check: impl FnMut(&mut P2p<Router>) -> Option<R>,
    ) -> R {
        let (awaited, mut wait_state) = (awaited.into(), None);
        loop {
            let events = self.events();
            if let Some(result) = self.with(
                #[inline(always)]
                |p2p| check(p2p),
            ) {
                self.tick();
                return result;
            }
            self.await_change(awaited, events, &mut wait_state);
        }
    }

    /// Waits until a frame moves, a task runs, or the event count has passed `events`.
    #[inline(never)]
    fn await_change(&self, awaited: Awaited, events: u64, stretch: &mut Option<WaitState>) {
        loop {
            let mut guard = self.cs.enter();
            let state = &mut *guard;
            if (state.p2p.progress() | state.p2p.fail_for_lost_peers()) || self.tasks.has_work() {
                *stretch = None;
                state.publisher.resumes(AllThreads::are_enabled());
                self.leave(guard, true);
                self.tasks.run();
                // A wait that other traffic keeps busy never stalls.
                return self.tick();
            }
            state.counters.polls += 1;
            let wait_state = stretch.get_or_insert_default();
            let action = if wait_state.spins_blindly(self.wait_mode(), &state.adaptive) {
                WaitAction::Spin
            } else {
                let now = Instant::now();
                let passed = wait_state.observe(now);
                state.counters.waiting += passed;
                state.adaptive.time_round(self.wait_mode(), passed);
                let action = wait_state.choose(self.wait_mode(), &state.adaptive, state.p2p.volume());
                if state.p2p.is_congested()
                    && (action == WaitAction::Sleep || wait_state.waited() > STALLED_AFTER)
                    && state.congestion.blocks(&mut state.p2p, awaited)
                {
                    state.publisher.resumes(AllThreads::are_enabled());
                    return self.leave(guard, true);
                }
                state.publisher.waits(
                    &self.wait_context(&state.p2p, awaited.peer(), events),
                    now,
                    action == WaitAction::Sleep,
                );
                action
            };
            self.leave(guard, false);
            match action {
                WaitAction::Spin if self.cs.is_wanted() => std::thread::yield_now(),
                WaitAction::Spin => std::hint::spin_loop(),
                WaitAction::Yield => self.yield_core(wait_state),
                WaitAction::Sleep => self.sleep(events, wait_state),
            }
            if self.events() != events {
                return self.cs.enter().publisher.resumes(AllThreads::are_enabled());
            }
        }
    }

    #[inline(never)]
    fn yield_core(&self, wait_state: &mut WaitState) {
        std::thread::yield_now();
        let (now, state) = (Instant::now(), &mut *self.cs.enter());
        state.counters.yields += 1;
        state.counters.waiting +=
            wait_state.yielded(&mut state.adaptive, now, || self.wait_set().is_core_wanted());
        if self.wait_mode() == WaitMode::Adaptive {
            state.adaptive.mind_crowding(now, || self.wait_set().even_out());
        }
    }

    /// Starts a receive that the caller waits for next. If the wait mode polls, it may be done on return.
    ///
    /// # Safety
    /// As for [`P2p::receive`].
    #[inline(always)]
    pub(crate) unsafe fn fast_recv(&self, peer: Option<Peer>, pattern: Envelope, into: &Buffer) -> FastRecv {
        // Later it would delay the reply, and a task's panic would leave the receive without its guard.
        self.tick();
        let mut state = self.cs.enter();
        let allowed = state.adaptive.first_polls(self.wait_mode());
        let mut left = allowed;
        // SAFETY: the caller's promise.
        let started = unsafe { state.p2p.fast_recv(peer, pattern, into, &mut left) };
        state.counters.polls += u64::from(allowed - left);
        self.leave(state, left > 0);
        started
    }

    /// Sleeps until something may have changed since the event count was `events`.
    #[inline(never)]
    fn sleep(&self, events: u64, wait_state: &mut WaitState) {
        let Some((mut state, was_woken)) = self.doze(events, None) else { return };
        let state = &mut *state;
        state.counters.sleeps += 1;
        state.counters.wakeups += u64::from(was_woken);
        state.counters.waiting += wait_state.slept(&mut state.adaptive, state.p2p.volume(), Instant::now());
    }

    /// Makes progress once, and gives what `check` then finds. A tight loop of fruitless tests yields its core.
    pub(crate) fn test_with<R>(
        &self,
        awaited: impl Into<Awaited>,
        check: impl FnOnce(&mut P2p<Router>) -> Option<R>,
    ) -> Option<R> {
        let (awaited, moved) = (awaited.into(), self.advance());
        let mut state = self.cs.enter();
        let result = check(&mut state.p2p);
        let mut should_yield = false;
        if result.is_some() || moved {
            state.adaptive.test_succeeded();
            state.publisher.test_succeeded();
        } else {
            let State { publisher, p2p, .. } = &mut *state;
            publisher.test_failed(&self.wait_context(p2p, awaited.peer(), self.events()));
            state.counters.polls += 1;
            should_yield = state.adaptive.test_failed(self.wait_mode(), Instant::now);
        }
        if result.is_none() && state.p2p.is_congested() {
            let State { congestion, p2p, .. } = &mut *state;
            congestion.tests_in_vain(p2p, awaited);
        }
        self.leave(state, false);
        if result.is_some() {
            self.tick();
        }
        if should_yield {
            let began = Instant::now();
            std::thread::yield_now();
            let (ended, mut state) = (Instant::now(), self.cs.enter());
            state.counters.yields += 1;
            state.adaptive.yielded_between_tests(began, ended);
            state.publisher.yielded_between_tests(began, ended);
        }
        result
    }
}
