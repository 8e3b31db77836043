//! A wait that has lasted: asking its strategy, doing what that says, and telling it what came of it.
//!
//! The built-in strategies run inside the critical section, and the program's outside.

#![forbid(unsafe_code)]

use std::time::{Duration, Instant};

use lull_monitor::{latest_call, show_doorbell};
use lull_shm_transport::{Doorbell, OffCore};

use super::sleeping::Doze;
use super::wait::{Neighbours, Opening, Stretch, TimedStretch, Wait, WaitAction, WaitKind, is_in_strategy};
use super::{ProgressEngine, State};
use crate::config::WaitMode;
use crate::p2p::Awaited;
use crate::sys::{AllThreads, Threads};

/// The caller's core after a pause.
pub(super) struct SharedCore<'a> {
    doorbell: &'a Doorbell,
    have_ranks_had_it: bool,
}

impl<'a> SharedCore<'a> {
    /// Ends a pause that has taken so long.
    pub fn after(doorbell: &'a Doorbell, off_core: OffCore<'_>, took: Duration) -> Self {
        Self { doorbell, have_ranks_had_it: off_core.come_back() > took / 2 }
    }
}

impl Neighbours for SharedCore<'_> {
    fn is_core_wanted(&self) -> bool {
        self.doorbell.is_core_wanted()
    }

    fn is_rank_at_work(&self) -> bool {
        self.doorbell.is_rank_at_work()
    }

    fn have_ranks_had_core(&self) -> bool {
        self.have_ranks_had_it
    }
}

impl State {
    /// Whether the rank should keep its shared core a moment longer, because the answer is about to come.
    pub(super) fn expects_answer(&self, awaited: Awaited, opening: Opening, wait: &Wait) -> bool {
        self.adaptive.would_poll_for_peer(opening, wait)
            && awaited.peer().is_some_and(|peer| self.p2p.transport.runs_elsewhere(peer))
    }

    /// What follows a fruitless poll, unless the program's strategy is yet to be asked.
    pub(super) fn choose(&mut self, timed: &mut TimedStretch) -> Option<WaitAction> {
        let TimedStretch { mode, wait, planned, .. } = timed;
        let action = match mode {
            WaitMode::Custom => planned.take()?,
            _ => mode.with_strategy(&mut self.adaptive, &mut self.forecast, |strategy| strategy.next(wait)),
        };
        Some(action.bounded())
    }
}

impl ProgressEngine {
    /// Reads the clock after a fruitless poll. If the rank's choice has changed, the stretch begins anew.
    pub(super) fn time_stretch<'a>(
        &self,
        state: &mut State,
        awaited: Awaited,
        stretch: &'a mut Stretch,
    ) -> &'a mut TimedStretch {
        let (now, serial) = (Instant::now(), self.choice.serial());
        if stretch.timed.as_ref().is_some_and(|timed| timed.serial != serial) {
            stretch.close();
        }
        let timed = stretch.timed.get_or_insert_with(|| {
            let mut wait = Wait::new(WaitKind::Other, None, now);
            let mode = match self.wait_mode() {
                WaitMode::Custom if is_in_strategy() => WaitMode::Adaptive,
                mode => mode,
            };
            // No built-in strategy cares.
            if mode == WaitMode::Custom {
                let snapshot = state.p2p.snapshot(self.job.rank, self.job.terms().id, awaited.peer());
                wait.kind = WaitKind::of(latest_call(), &snapshot);
                wait.peer = awaited.peer().filter(|&peer| !self.job.is_dynamic_peer(peer));
            }
            TimedStretch::new(wait, mode, serial)
        });
        timed.wait.bytes_moved = state.p2p.volume();
        state.counters.waiting += timed.polled(now, self.choice.opening(), &mut state.adaptive);
        timed
    }

    /// Goes between two polls.
    #[inline(always)]
    pub(super) fn spin(&self) {
        if self.cs.is_wanted() { std::thread::yield_now() } else { std::hint::spin_loop() }
    }

    /// Any answer but to poll is carried out after another look, in case the strategy has called lull.
    #[inline(never)]
    pub(super) fn ask_program(&self, timed: &mut TimedStretch) {
        let answer = self.choice.consult(|strategy| strategy.next(&timed.wait));
        timed.planned = answer.filter(|&action| action != WaitAction::Poll);
        let state = &mut *self.cs.enter();
        state.publisher.amend(&state.p2p);
    }

    /// Yields, naps, or sleeps unless an event has come.
    #[inline(never)]
    pub(super) fn pause(&self, action: WaitAction, doze: &dyn Fn() -> Doze, timed: &mut TimedStretch) {
        let off_core = self.wait_set().doorbell().leave_core();
        let (mut guard, was_woken) = if let WaitAction::Block(limit) = action {
            show_doorbell(self.wait_set().address());
            let Some(awoken) = self.doze(doze(), limit) else { return };
            awoken
        } else {
            match action {
                WaitAction::Nap(time) => self.choice.nap(time, timed.serial),
                _ => std::thread::yield_now(),
            }
            (self.cs.enter(), false)
        };
        let State { adaptive, forecast, counters, publisher, .. } = &mut *guard;
        let now = Instant::now();
        let core = SharedCore::after(self.wait_set().doorbell(), off_core, now - timed.wait.now);
        let pause = timed.paused(action, now, was_woken, &core);
        counters.count(&pause);
        if timed.mode == WaitMode::Custom {
            // Whatever the program's code does, the launcher must not take it for this sleep.
            publisher.gets_up(AllThreads::are_enabled());
            drop(guard);
            self.choice.consult(|strategy| strategy.paused(&timed.wait, &pause));
            return;
        }
        timed.mode.with_strategy(adaptive, forecast, |strategy| strategy.paused(&timed.wait, &pause));
        if action == WaitAction::Yield && self.choice.opening() == Opening::Adaptive {
            adaptive.mind_crowding(timed.wait.now, || self.wait_set().doorbell().even_out());
        }
    }

    /// Tells the strategy that something has moved. Those that do not care are spared the reading of the clock.
    #[inline(never)]
    pub(super) fn end_stretch(&self, stretch: &mut Stretch) {
        if let Some(TimedStretch {
            mode: mode @ (WaitMode::Predict | WaitMode::Custom),
            wait,
            end,
            serial,
            ..
        }) = &mut stretch.timed
            && *serial == self.choice.serial()
        {
            wait.observe(Instant::now());
            if *mode == WaitMode::Custom {
                self.choice.consult(|strategy| strategy.ended(wait, *end));
            } else {
                let State { adaptive, forecast, .. } = &mut *self.cs.enter();
                mode.with_strategy(adaptive, forecast, |strategy| strategy.ended(wait, *end));
            }
        }
        stretch.close();
    }

    /// The same for a wait that is over although this thread has seen nothing move.
    #[inline(never)]
    pub(super) fn end_last_stretch(&self, stretch: &mut Stretch) {
        self.cs.enter().publisher.resumes(AllThreads::are_enabled());
        self.end_stretch(stretch);
    }
}
