//! How often a rank may have progress threads woken in vain.
//!
//! That is the case when it is back to wait almost at once, as between the sends and the wait of a halo exchange. The
//! threads then only take cores from ranks that would have done the work themselves.

#![forbid(unsafe_code)]

use std::time::{Duration, Instant};

const BRIEF_ABSENCE: Duration = Duration::from_millis(1);

/// A rank may do it so many times in a row, and then once in each pause.
const BURST: u32 = 16;
const PAUSE: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(super) struct WakeBudget {
    /// When the rank last woke peers' threads, and how many it has woken during this absence.
    rang: Option<(Instant, u32)>,
    /// When it went away with the network watched, and whether the latest such absence was brief.
    watched_at: Option<Instant>,
    was_watch_brief: bool,
    /// When it will have made up for all that it woke in vain.
    repaid_at: Option<Instant>,
}

impl WakeBudget {
    pub fn is_left(&self, clock: impl FnOnce() -> Instant) -> bool {
        self.repaid_at.is_none_or(|repaid_at| repaid_at < clock() + BURST * PAUSE)
    }

    pub fn note_rings(&mut self, rings: u32, now: Instant) {
        self.rang = Some((now, rings + self.rang.map_or(0, |rang| rang.1)));
    }

    pub fn note_watch(&mut self, now: Instant) {
        self.watched_at = Some(now);
    }

    /// Judges the absence that ends.
    pub fn note_return(&mut self, clock: impl Fn() -> Instant) {
        if let Some(at) = self.watched_at.take() {
            self.was_watch_brief = clock() - at < BRIEF_ABSENCE;
        }
        if let Some((_, rings)) = self.rang.take().filter(|&(at, _)| clock() - at < BRIEF_ABSENCE) {
            self.charge(rings, clock());
        }
    }

    /// Judges the times that the network woke the rank's own thread during its latest watched absence.
    pub fn note_network_wakeups(&mut self, wakeups: u32, clock: impl FnOnce() -> Instant) {
        if wakeups > 0 && self.was_watch_brief {
            self.charge(wakeups, clock());
        }
    }

    fn charge(&mut self, wakeups: u32, now: Instant) {
        let repaid_at = self.repaid_at.map_or(now, |at| at.max(now)) + wakeups.min(BURST) * PAUSE;
        self.repaid_at = Some(repaid_at.min(now + (BURST + 1) * PAUSE));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn absences_until_spent(absence: Duration, is_remote: bool) -> Option<u32> {
        let (mut budget, mut now) = (WakeBudget::default(), Instant::now());
        (0..1000).find(|_| {
            let is_spent = !budget.is_left(|| now);
            if is_remote {
                budget.note_watch(now)
            } else {
                budget.note_rings(1, now)
            }
            now += absence;
            budget.note_return(|| now);
            budget.note_network_wakeups(is_remote.into(), || now);
            is_spent
        })
    }

    #[test]
    fn only_a_rank_that_keeps_coming_straight_back_stops_waking_threads() {
        for is_remote in [false, true] {
            assert_eq!(absences_until_spent(Duration::ZERO, is_remote), Some(BURST));
            assert_eq!(absences_until_spent(BRIEF_ABSENCE, is_remote), None);
        }
    }
}
