//! Counting how a rank waits.

use std::time::Duration;

use lull_monitor::status_table::Counts;

use super::{Pause, WaitAction};

/// How a rank has waited since it started. Each count only grows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// Polls that found nothing.
    pub polls: u64,
    /// Times that it yielded its core.
    pub yields: u64,
    /// Timed sleeps that no message could end.
    pub naps: u64,
    /// Times that it went to sleep until something would arrive.
    pub sleeps: u64,
    /// Sleeps that a peer, a socket or another thread ended, as opposed to a limit or a signal.
    pub wakeups: u64,
    /// Time spent in waits. The clock is not read in the first hundred polls of each, which are left out.
    pub waiting: Duration,
    /// Times that a peer woke the progress thread.
    pub thread_wakeups: u64,
    /// The time for which the progress thread has worked.
    pub thread_time: Duration,
}

impl Counters {
    pub(in crate::progress) fn count(&mut self, pause: &Pause<'_>) {
        self.waiting += pause.took;
        self.wakeups += u64::from(pause.was_woken);
        match pause.action {
            WaitAction::Poll => {}
            WaitAction::Yield => self.yields += 1,
            WaitAction::Nap(_) => self.naps += 1,
            WaitAction::Block(_) => self.sleeps += 1,
        }
    }

    /// As the launcher reads them.
    pub(in crate::progress) fn counts(&self) -> Counts {
        let Self { polls, yields, naps, sleeps, wakeups, thread_wakeups, .. } = *self;
        let [waiting, thread_time] = [self.waiting, self.thread_time].map(|time| time.as_nanos() as u64);
        Counts { polls, yields, naps, sleeps, wakeups, waiting, thread_wakeups, thread_time }
    }
}
