//! The engine's record of one stretch of waiting, in which nothing moves.

use std::time::{Duration, Instant};

use super::{Adaptive, Opening, Pause, Wait, WaitAction, WaitEnd};
use crate::config::WaitMode;

/// Most end within their first round of polls, and are never more than a count.
#[derive(Default)]
pub struct Stretch {
    polls: u32,
    pub timed: Option<TimedStretch>,
}

impl Stretch {
    /// Whether to poll again without so much as reading the clock.
    #[inline(always)]
    pub fn spins_blindly(&mut self, opening: Opening, adaptive: &Adaptive) -> bool {
        self.polls = self.polls.wrapping_add(1);
        adaptive.spins(opening)
            && !adaptive.ends_round(self.polls)
            && (opening != Opening::PollsFirst || self.timed.as_ref().is_none_or(TimedStretch::is_polling))
    }

    /// Begins the next, and says whether this one is yet to be ended.
    #[inline(always)]
    pub fn restart(&mut self) -> bool {
        self.polls = 0;
        self.timed.is_some()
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
}

impl TimedStretch {
    pub fn new(wait: Wait, mode: WaitMode, serial: u32) -> Self {
        Self { wait, mode, serial, end: WaitEnd::Polled, planned: None }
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
        is_core_wanted: &'a dyn Fn() -> bool,
    ) -> Pause<'a> {
        let pause = Pause { action, took: self.wait.observe(now), was_woken, is_core_wanted };
        self.wait.count(action);
        self.end = pause.as_end();
        pause
    }
}
