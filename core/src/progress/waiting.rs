//! Every wait and every test for messages is one of the two loops here.

use std::time::Instant;

use lull_transport::Peer;

use super::congestion::STALLED_AFTER;
use super::hand_over::Leaver;
use super::pausing::SharedCore;
use super::publisher::WaitContext;
use super::sleeping::{Doze, Interest, Poller};
use super::wait::{Opening, Stretch, WaitAction};
use super::{ProgressEngine, State};
use crate::config::WaitMode;
use crate::datatype::Buffer;
use crate::net::Router;
use crate::p2p::matching::Envelope;
use crate::p2p::{Awaited, FastRecv, P2p};
use crate::sys::{AllThreads, CsGuard, Threads};

/// One call's wait.
struct Waiter<'a> {
    awaited: Awaited,
    interest: &'a dyn Fn() -> Interest,
    stretch: Stretch,
    poller: Option<Poller<'a>>,
}

impl ProgressEngine {
    /// Shows the launcher that this rank has left the job.
    pub(crate) fn show_finished(&self) {
        let state = &mut *self.cs.enter();
        state.publisher.finish(&self.wait_context(&state.p2p, None, self.events()));
        state.publisher.show_counters(&state.counters);
    }

    /// Tells the search for deadlocks that only the calling thread can let others use the runtime.
    pub fn confine_to_thread(&self) {
        self.cs.enter().publisher.confine();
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
            events: (&self.events, events),
        }
    }

    /// Waits, in the rank's wait mode, until `check` gives something. `check` must not call into the runtime.
    #[inline(always)]
    pub(crate) fn wait<R>(
        &self,
        awaited: impl Into<Awaited>,
        check: impl FnMut(&mut P2p<Router>) -> Option<R>,
    ) -> R {
        self.wait_on(awaited, &|| Interest::Everything, check)
    }

    /// The same for a wait that other threads' traffic need not disturb.
    #[inline(always)]
    pub(crate) fn wait_on<R>(
        &self,
        awaited: impl Into<Awaited>,
        interest: &dyn Fn() -> Interest,
        mut check: impl FnMut(&mut P2p<Router>) -> Option<R>,
    ) -> R {
        let mut waiter =
            Waiter { awaited: awaited.into(), interest, stretch: Stretch::default(), poller: None };
        loop {
            let (events, mut state) = (self.events(), self.cs.enter());
            if let Some(result) = check(&mut state.p2p) {
                self.leave_last(state, false, Leaver::Waiter);
                if waiter.stretch.restart() {
                    self.end_last_stretch(&mut waiter.stretch);
                }
                drop(waiter);
                self.tick();
                return result;
            }
            self.leave(state, false);
            self.await_change(&mut waiter, events);
        }
    }

    /// Waits until a frame moves, a task runs, the event count has passed `events`, or the program's strategy has run.
    #[inline(never)]
    fn await_change<'a>(&'a self, waiter: &mut Waiter<'a>, events: u64) {
        let Waiter { awaited, interest, ref mut stretch, ref mut poller } = *waiter;
        loop {
            let mut guard = self.cs.enter();
            let state = &mut *guard;
            self.before_poll(state);
            if AllThreads::are_enabled_for_good() {
                self.join_pollers(state, poller);
            }
            if (state.p2p.progress_blocked(true) | state.p2p.fail_for_lost_peers()) || self.tasks.has_work() {
                state.publisher.resumes(AllThreads::are_enabled());
                // Otherwise a thread that waits in vain would poll for as long as another has traffic.
                let is_others_traffic = poller.as_mut().is_some_and(|poller| poller.moves_in_company(state));
                self.leave(guard, true);
                if !is_others_traffic && stretch.restart() {
                    self.end_stretch(stretch);
                }
                self.tasks.run();
                // A wait that other traffic keeps busy never stalls.
                return self.tick();
            }
            state.counters.polls += 1;
            if stretch.spins_blindly(self.choice.opening(), &state.adaptive) {
                self.leave(guard, false);
                self.spin();
            } else {
                let timed = self.time_stretch(state, awaited, stretch);
                let mut action = state.choose(timed);
                if action == Some(WaitAction::Yield)
                    && state.expects_answer(awaited, self.choice.opening(), &timed.wait)
                {
                    action = Some(WaitAction::Poll);
                }
                let rests = action.is_some_and(WaitAction::rests);
                state.p2p.transport.shm_mut().mark_present();
                state.solicit_overdue(|| timed.wait.now, rests);
                if state.p2p.inquire(|| timed.wait.now)
                    || state.p2p.is_congested()
                        && (rests || timed.wait.elapsed > STALLED_AFTER)
                        && state.congestion.blocks(&mut state.p2p, awaited)
                {
                    state.publisher.resumes(AllThreads::are_enabled());
                    self.leave(guard, true);
                    return;
                }
                let wait_context = self.wait_context(&state.p2p, awaited.peer(), events);
                let shown = action.unwrap_or(WaitAction::Poll);
                state.publisher.waits(&wait_context, &state.counters, timed.wait.now, shown);
                let (now, waited) = (timed.wait.now, timed.wait.elapsed);
                let is_idle = rests && poller.as_mut().is_some_and(|poller| poller.rests(state, now, waited));
                self.leave(guard, false);
                self.obey_launcher();
                if action.is_none_or(WaitAction::rests) && !matches!(action, Some(WaitAction::Block(_))) {
                    *poller = None;
                }
                match action {
                    None => self.ask_program(timed),
                    Some(WaitAction::Poll) => self.spin(),
                    Some(action) => {
                        self.pause(action, &|| Doze { events, interest: interest(), is_idle }, timed)
                    }
                }
                // The program's strategy may have called lull, and so have taken what this wait is for.
                if timed.mode == WaitMode::Custom && self.events() == events {
                    return;
                }
            }
            if self.events() != events {
                return self.cs.enter().publisher.resumes(AllThreads::are_enabled());
            }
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
        let allowed = state.adaptive.first_polls(self.choice.opening());
        let mut left = allowed;
        self.before_poll(&mut state);
        // SAFETY: the caller's promise.
        let started = unsafe { state.p2p.fast_recv(peer, pattern, into, &mut left, true) };
        state.counters.polls += u64::from(allowed - left);
        match started.request {
            None => self.leave_last(state, left > 0, Leaver::Waiter),
            Some(_) => _ = self.leave(state, left > 0),
        }
        started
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
            let State { publisher, p2p, counters, .. } = &mut *state;
            publisher.test_failed(&self.wait_context(p2p, awaited.peer(), self.events()), counters);
            state.counters.polls += 1;
            state.p2p.inquire(Instant::now);
            should_yield = state.adaptive.test_failed(self.choice.opening(), Instant::now);
        }
        if result.is_none() && state.p2p.is_congested() {
            let State { congestion, p2p, .. } = &mut *state;
            congestion.tests_in_vain(p2p, awaited);
        }
        state.solicit_overdue(Instant::now, false);
        if should_yield {
            state = self.yield_between_tests(state);
        }
        self.leave_last(state, false, Leaver::Waiter);
        if result.is_some() {
            self.tick();
        } else {
            self.obey_launcher();
        }
        result
    }

    /// The rank is not away meanwhile, or its peers would wake its thread for what its next test does anyway.
    #[inline(never)]
    fn yield_between_tests<'a>(
        &'a self,
        mut state: CsGuard<'a, State, AllThreads>,
    ) -> CsGuard<'a, State, AllThreads> {
        state.p2p.transport.shm_mut().mark_present();
        self.leave(state, false);
        let began = Instant::now();
        let off_core = self.wait_set().doorbell().leave_core();
        std::thread::yield_now();
        let ended = Instant::now();
        let core = SharedCore::after(self.wait_set().doorbell(), off_core, ended - began);
        let mut state = self.cs.enter();
        state.counters.yields += 1;
        state.adaptive.yielded_between_tests(began, ended, &core);
        state.publisher.yielded_between_tests(began, ended);
        if self.choice.opening() == Opening::Adaptive {
            state.adaptive.mind_crowding(ended, || self.wait_set().doorbell().even_out());
        }
        state
    }
}
