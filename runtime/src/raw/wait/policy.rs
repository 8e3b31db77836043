//! Choosing between polling, yielding and sleeping.
//!
//! The adaptive mode learns three things while it runs: how long a wait is worth polling through, whether other
//! threads want its core, and whether one of them keeps the core once it has it.

use std::time::{Duration, Instant};

use super::{Counters, WaitMode};

/// Polls between two readings of the clock. A wait that ends within the first round never reads it.
const ROUND: u32 = 32;

/// The bounds of the time for which a wait polls. Sleeping and waking cost 5 µs, or 50 once a core has idled.
const LEAST_PATIENCE: Duration = Duration::from_micros(10);
const MOST_PATIENCE: Duration = Duration::from_micros(100);

/// A yield that takes longer than this has run another thread.
const SWITCH: Duration = Duration::from_nanos(1200);

/// How many quick yields in a row show that the core is no longer shared.
const TRUST: u8 = 8;

/// A wait on a shared core yields at least this often before it sleeps, however long the others' turns take.
const LEAST_YIELDS: u64 = 4;

/// A yield that takes longer than this has met a thread that computes. Behind such a thread a yielder waits out a
/// whole time slice, while a sleeper runs as soon as it is woken.
const HOG: Duration = Duration::from_micros(700);

/// Yields are avoided for at most this many times as long as the last one cost.
const MOST_SHUNNING: u32 = 64;

/// Fruitless tests that come faster than this, each, are a loop that does nothing else.
const TIGHT_LOOP: Duration = Duration::from_micros(1);

/// What to do before the next poll.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pause {
    Spin,
    Yield,
    Sleep,
}

/// What a rank has learnt from its earlier waits.
#[derive(Clone, Copy)]
pub struct Habits {
    patience: Duration,
    /// Above zero while other threads want this core.
    sharing: u8,
    /// Until when yields are avoided, and the multiple of the lost time that this was.
    shunning: Option<(Instant, u32)>,
    /// How many tests in a row have found nothing, when their latest round began, and whether that was tight.
    fruitless_tests: u32,
    round_began: Option<Instant>,
    is_looping: bool,
}

impl Default for Habits {
    fn default() -> Self {
        let patience = MOST_PATIENCE / 2;
        Self {
            patience,
            sharing: 0,
            shunning: None,
            fruitless_tests: 0,
            round_began: None,
            is_looping: false,
        }
    }
}

impl Habits {
    /// Learns from a yield that began and ended at these times.
    pub fn yielded(&mut self, began: Instant, ended: Instant) {
        let took = ended - began;
        self.sharing = if took > SWITCH { TRUST } else { self.sharing.saturating_sub(1) };
        if took > HOG {
            // Once may be chance, so it takes repeated meetings to stay away for long.
            let multiple = match self.shunning {
                Some((until, multiple)) if began < until + 4 * took => (multiple * 4).min(MOST_SHUNNING),
                _ => 1,
            };
            self.shunning = Some((ended + took.min(10 * HOG) * multiple, multiple));
        }
    }

    fn shuns_yields(&self, now: Instant) -> bool {
        self.shunning.is_some_and(|(until, _)| now < until)
    }

    /// Learns from a wait that outlasted the rank's patience. One that nearly made it suggests a peer that was
    /// itself just woken; waiting that out keeps two ranks from putting each other to sleep for ever.
    fn slept(&mut self, waited: Duration) {
        let patience = if waited < 2 * MOST_PATIENCE { 2 * waited } else { self.patience / 2 };
        self.patience = patience.clamp(LEAST_PATIENCE, MOST_PATIENCE);
    }

    /// Notes a test or probe that found something.
    #[inline]
    pub fn test_succeeded(&mut self) {
        (self.fruitless_tests, self.round_began, self.is_looping) = (0, None, false);
    }

    /// Notes a test or probe that found nothing, and says whether to yield. A caller that computes between its
    /// tests keeps its core.
    pub fn test_failed(&mut self, mode: WaitMode, clock: impl FnOnce() -> Instant) -> bool {
        self.fruitless_tests = self.fruitless_tests.wrapping_add(1);
        let ends_round = self.fruitless_tests.is_multiple_of(ROUND / 4);
        if ends_round {
            let now = clock();
            self.is_looping =
                self.round_began.replace(now).is_some_and(|began| now - began < ROUND / 4 * TIGHT_LOOP);
        }
        match mode {
            WaitMode::Poll => false,
            WaitMode::Adaptive if self.sharing == 0 => {
                self.is_looping && self.fruitless_tests.is_multiple_of(ROUND)
            }
            _ => self.is_looping && ends_round,
        }
    }

    /// Leaves the time of a yield between tests out of their round.
    pub fn yielded_between_tests(&mut self, began: Instant, ended: Instant) {
        self.yielded(began, ended);
        self.round_began = Some(ended);
    }

    /// Whether tests have failed for so long that their caller is as good as blocked.
    pub fn is_stuck_testing(&self) -> bool {
        self.fruitless_tests > 32 * ROUND
    }
}

/// One stretch of waiting in which nothing moves.
#[derive(Default)]
pub struct Idleness {
    pub counters: Counters,
    spins: u32,
    /// The first and the latest reading of the clock.
    span: Option<(Instant, Instant)>,
    /// How far into the stretch a rank that has its core to itself next checks that this is still so.
    next_check: Duration,
}

impl Idleness {
    /// Chooses what follows a fruitless poll.
    #[inline]
    pub fn pause(&mut self, mode: WaitMode, habits: &Habits, clock: impl FnOnce() -> Instant) -> Pause {
        self.counters.polls += 1;
        self.spins = self.spins.wrapping_add(1);
        let spins_blindly = match mode {
            WaitMode::Poll => true,
            WaitMode::Adaptive => habits.sharing == 0,
            WaitMode::Yield | WaitMode::Block => false,
        };
        if spins_blindly && !self.spins.is_multiple_of(ROUND) {
            return Pause::Spin;
        }
        self.pause_at(mode, habits, clock())
    }

    fn pause_at(&mut self, mode: WaitMode, habits: &Habits, now: Instant) -> Pause {
        let waited = self.observe(now);
        match mode {
            WaitMode::Poll => Pause::Spin,
            WaitMode::Yield => Pause::Yield,
            WaitMode::Block => Pause::Sleep,
            WaitMode::Adaptive if habits.shuns_yields(now) => {
                if waited < LEAST_PATIENCE / 4 {
                    Pause::Spin
                } else {
                    Pause::Sleep
                }
            }
            WaitMode::Adaptive if habits.sharing > 0 => {
                if waited < habits.patience || self.counters.yields < LEAST_YIELDS {
                    Pause::Yield
                } else {
                    Pause::Sleep
                }
            }
            WaitMode::Adaptive if waited >= habits.patience => Pause::Sleep,
            WaitMode::Adaptive if waited > self.next_check + SWITCH => {
                self.next_check = 2 * waited;
                Pause::Yield
            }
            WaitMode::Adaptive => Pause::Spin,
        }
    }

    /// Notes the time, and gives how long the stretch has lasted.
    fn observe(&mut self, now: Instant) -> Duration {
        let (began, latest) = self.span.get_or_insert((now, now));
        *latest = now;
        self.counters.waiting = now - *began;
        self.counters.waiting
    }

    /// Notes the end of the yield that [`pause`](Self::pause) chose.
    pub fn yielded(&mut self, habits: &mut Habits, now: Instant) {
        self.counters.yields += 1;
        if let Some((_, began)) = self.span {
            habits.yielded(began, now);
        }
        self.observe(now);
    }

    /// Notes the end of a sleep.
    pub fn slept(&mut self, habits: &mut Habits, was_woken: bool, now: Instant) {
        self.counters.sleeps += 1;
        self.counters.wakeups += u64::from(was_woken);
        habits.slept(self.observe(now));
    }
}
