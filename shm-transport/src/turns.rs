//! What ranks that take turns on a core know of each other's. All of it is hints.

#![forbid(unsafe_code)]

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::Duration;

use nix::time::ClockId;

use crate::Doorbell;
use crate::sys::current_core;

/// A rank's turn, which lasts from one yield or sleep to the next.
#[repr(C)]
pub struct Turn {
    /// One more than the core to which a thread of the rank has come back, or 0 once one has left its core.
    core: AtomicU32,
    /// When that was, in nanoseconds.
    began: AtomicU64,
}

/// The time on the clock that all of a host's ranks read.
pub fn now() -> Duration {
    ClockId::CLOCK_MONOTONIC.now().map_or(Duration::ZERO, Duration::from)
}

impl Turn {
    pub fn begin(&self) {
        self.core.store(current_core().map_or(0, |core| core + 1), Relaxed);
        self.began.store(now().as_nanos() as u64, Relaxed);
    }

    fn core(&self) -> Option<u32> {
        self.core.load(Relaxed).checked_sub(1)
    }
}

impl Doorbell {
    fn turn(&self, rank: usize) -> &Turn {
        &self.segment.control(rank).turn
    }

    /// Shows that the caller yields or sleeps, until the result is dropped.
    pub fn leave_core(&self) -> OffCore<'_> {
        let (turn, total) = (self.turn(self.rank), self.segment.turns_on(current_core().unwrap_or(0)));
        // Another thread of the rank may have ended the turn.
        let took =
            turn.core().map_or(0, |_| (now().as_nanos() as u64).saturating_sub(turn.began.load(Relaxed)));
        turn.core.store(0, Relaxed);
        let before = total.load(Relaxed).wrapping_add(took);
        total.store(before, Relaxed);
        OffCore { turn, total, before }
    }

    /// Whether that rank has its turn on another core than the caller's.
    pub fn runs_elsewhere(&self, rank: usize) -> bool {
        let core = self.turn(rank).core();
        core.is_some() && core != current_core()
    }

    /// Whether another rank has lost the caller's core in the middle of its turn, as one does that computes.
    pub fn is_rank_at_work(&self) -> bool {
        current_core()
            .is_some_and(|core| self.nearby_ranks().any(|rank| self.turn(rank).core() == Some(core)))
    }
}

/// See [`Doorbell::leave_core`].
pub struct OffCore<'a> {
    turn: &'a Turn,
    /// The sum of the turns that ranks have ended on the core, and what that was.
    total: &'a AtomicU64,
    before: u64,
}

impl OffCore<'_> {
    /// Begins the caller's next turn, and gives the length of those that other ranks have ended on its core meanwhile.
    pub fn come_back(self) -> Duration {
        Duration::from_nanos(self.total.load(Relaxed).saturating_sub(self.before))
    }
}

impl Drop for OffCore<'_> {
    fn drop(&mut self) {
        self.turn.begin();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use nix::sched::{CpuSet, sched_setaffinity};
    use nix::unistd::Pid;

    use super::*;
    use crate::Segment;

    #[test]
    fn a_rank_that_yields_learns_of_the_turns_on_its_core() {
        let mut only = CpuSet::new();
        only.set(current_core().unwrap() as usize).unwrap();
        sched_setaffinity(Pid::from_raw(0), &only).unwrap();
        let (segment, pause) = (Arc::new(Segment::create(2).unwrap()), Duration::from_millis(2));
        let [own, other] = [0, 1].map(|rank| Doorbell::new(segment.clone(), rank, false));

        let (others_yield, own_yield) = (other.leave_core(), own.leave_core());
        std::thread::sleep(pause);
        assert!(own_yield.come_back().is_zero() && !own.is_rank_at_work());

        let own_yield = own.leave_core();
        drop(others_yield);
        std::thread::sleep(pause);
        assert!(own.is_rank_at_work());
        let _others_yield = other.leave_core();
        assert!(own_yield.come_back() >= pause && !own.is_rank_at_work());
    }
}
