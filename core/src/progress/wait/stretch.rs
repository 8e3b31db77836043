//! The engine's record of one stretch of waiting, in which nothing moves.

use std::time::{Duration, Instant};

use lull_monitor::trace::{self, Waited};

use super::{Adaptive, Neighbours, Opening, Pause, Wait, WaitAction, WaitEnd};
use crate::config::WaitMode;

/// Most end within their first round of polls, and are never more than a count.
#[derive(Default)]
pub struct Stretch {
    polls: u64,
    pub timed: Option<TimedStretch>,
}

impl Stretch {
    /// Whether to poll again without so much as reading the clock.
    #[inline(always)]
    pub fn spins_blindly(&mut self, opening: Opening, adaptive: &Adaptive) -> bool {
        self.polls += 1;
        adaptive.spins(opening)
            && !adaptive.ends_round(self.polls as u32)
            && (opening != Opening::PollsFirst || self.timed.as_ref().is_none_or(TimedStretch::is_polling))
    }

    /// Begins the next, unless this one has read the clock and is yet to be [closed](Self::close), which it says.
    #[inline(always)]
    pub fn restart(&mut self) -> bool {
        if self.timed.is_none() {
            self.polls = 0;
        }
        self.timed.is_some()
    }

    /// Adds it to the trace, and begins the next.
    pub fn close(&mut self) {
        if let Some(&TimedStretch { wait: Wait { yields, naps, sleeps, .. }, wakeups, .. }) =
            self.timed.as_ref()
            && trace::is_on()
        {
            trace::waited(Waited { polls: self.polls, yields: yields.into(), naps, sleeps, wakeups });
        }
        (self.polls, self.timed) = (0, None);
    }
}

/// One that has read the clock.
pub struct TimedStretch {
    pub wait: Wait,
    pub mode: WaitMode,
    /// That of the rank's choice when it began.
    pub serial: u32,
    /// How it has ended, if the next poll finds something.
    pub end: WaitEnd,
    /// What the program's strategy has asked for, and is done if one more look finds nothing.
    pub planned: Option<WaitAction>,
    wakeups: u64,
}

impl TimedStretch {
    pub fn new(wait: Wait, mode: WaitMode, serial: u32) -> Self {
        Self { wait, mode, serial, end: WaitEnd::Polled, planned: None, wakeups: 0 }
    }

    fn is_polling(&self) -> bool {
        self.end == WaitEnd::Polled
    }

    /// Notes a reading of the clock after a fruitless poll, and gives the time since the one before.
    pub fn polled(&mut self, now: Instant, opening: Opening, adaptive: &mut Adaptive) -> Duration {
        let passed = self.wait.observe(now);
        if adaptive.spins(opening) && (opening == Opening::Adaptive || self.is_polling()) {
            adaptive.time_round(passed);
        }
        self.end = WaitEnd::Polled;
        passed
    }

    /// Notes that a pause has ended `now`.
    pub fn paused<'a>(
        &mut self,
        action: WaitAction,
        now: Instant,
        was_woken: bool,
        neighbours: &'a dyn Neighbours,
    ) -> Pause<'a> {
        let pause = Pause { action, took: self.wait.observe(now), was_woken, neighbours };
        self.wait.count(action);
        self.wakeups += u64::from(was_woken);
        self.end = pause.as_end();
        pause
    }
}
