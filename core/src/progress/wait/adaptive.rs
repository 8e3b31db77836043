//! The adaptive mode, and what all modes know of their core.
//!
//! It learns three things while it runs: how long a wait is worth polling through, whether other
//! threads want its core, and whether one of them keeps the core once it has it.

use std::time::{Duration, Instant};

use super::yield_classifier::{YieldClassifier, context_switches};
use super::{Neighbours, Opening, Pause, Wait, WaitAction, WaitStrategy};

/// The most polls between two readings of the clock. A wait that ends within the first round never reads it.
const ROUND: u32 = 32;

/// Rounds have fewer polls if they would take longer than this, as they do where each poll is a system call.
const LONGEST_ROUND: Duration = Duration::from_micros(6);

/// The bounds of the time for which a wait polls. Sleeping and waking cost 5 µs, or 50 once a core has idled.
const LEAST_SPIN_BUDGET: Duration = Duration::from_micros(10);
const MOST_SPIN_BUDGET: Duration = Duration::from_micros(100);

/// A peer needs time to make or to digest a large message, so each byte moved earns about what copying it costs: a
/// nanosecond of polling for this many, up to a limit.
const BYTES_A_NANOSECOND: u64 = 8;
const MOST_EARNED: Duration = Duration::from_millis(1);

/// The bounds of the time between two trial yields, which doubles with each that finds the core unwanted.
const FIRST_TRIAL: Duration = Duration::from_micros(1);
const RAREST_TRIALS: Duration = Duration::from_micros(128);

/// How many quick yields in a row show that the core is no longer shared.
const TRUST: u8 = 8;

/// A wait on a shared core yields at least this often before it sleeps, however long the others' turns take.
const LEAST_YIELDS: u32 = 4;

/// The scheduler may ignore a yield, above all between sessions or control groups. Only a sleep then frees the core.
const MOST_IGNORED: u32 = 3;

/// A yield that takes longer than this has met a thread that computes. Behind such a thread a yielder waits out a
/// whole time slice, while a sleeper runs as soon as it is woken.
const HOG: Duration = Duration::from_micros(700);

/// Yields are avoided for at most this many times as long as the last one cost.
const MOST_SHUNNING: u32 = 64;

/// The turn of another rank is no loss to the job. It is shunned only while that rank computes, and not at all by a rank
/// whose own work since the last such turn has taken this fraction of it.
const FAIR_TURN_DIVISOR: u32 = 4;

/// On a shared core, a wait first polls for this long if its peer is running. That is what two context switches cost.
const WHILE_PEER_RUNS: Duration = Duration::from_micros(3);

/// A rank that shares its core looks for a less crowded one after this many yields, and later if it has just moved.
const YIELDS_BETWEEN_REBALANCING: u32 = 32;
const YIELDS_AFTER_A_MOVE: u32 = 256;

/// Fruitless tests that come faster than this, each, are a loop that does nothing else.
const TIGHT_LOOP: Duration = Duration::from_micros(5);

/// A time in which yields are avoided.
#[derive(Clone, Copy)]
struct Shunning {
    until: Instant,
    /// Its length over the time that the last yield has cost.
    multiple: u32,
    /// Whether that went to another rank.
    is_rank: bool,
}

/// What a rank has learnt from its earlier waits.
#[derive(Clone, Copy)]
pub struct Adaptive {
    /// The polls in a round, which are a power of two.
    round: u32,
    spin_budget: Duration,
    /// The user's choice, which takes the place of the spin budget that is learnt or earned.
    fixed_budget: Option<Duration>,
    /// The polling beyond that budget which bytes have earned, and how much of it the latest wait has used.
    earned: Duration,
    spent: Duration,
    /// How many bytes it had moved when it last counted them.
    volume: u64,
    /// Above zero while other threads want this core.
    sharing: u8,
    /// The latest wait's yields that came straight back although another rank wanted the core.
    ignored_yields: u32,
    classifier: YieldClassifier,
    switches: fn() -> u64,
    /// When the latest yield ended, and how long after that the next trial is due.
    last_yield: Option<Instant>,
    trial_gap: Duration,
    shunning: Option<Shunning>,
    /// When the latest yield ended that had met a thread which computes.
    met_hog: Option<Instant>,
    /// For how long a wait polls while yields are avoided.
    budget_while_shunning: Duration,
    yields_until_rebalancing: u32,
    /// How many tests in a row have found nothing, when their latest round began, and whether the last whole one was tight.
    fruitless_tests: u32,
    round_began: Option<Instant>,
    is_looping: bool,
}

impl Adaptive {
    pub fn new(fixed_budget: Option<Duration>) -> Self {
        Self::counting(fixed_budget, context_switches)
    }

    /// With another source for the count of the thread's context switches.
    pub(super) fn counting(fixed_budget: Option<Duration>, switches: fn() -> u64) -> Self {
        let spin_budget = MOST_SPIN_BUDGET / 2;
        Self {
            round: ROUND,
            spin_budget,
            fixed_budget,
            earned: Duration::ZERO,
            spent: Duration::ZERO,
            volume: 0,
            sharing: 0,
            ignored_yields: 0,
            classifier: YieldClassifier::new(),
            switches,
            last_yield: None,
            trial_gap: FIRST_TRIAL,
            shunning: None,
            met_hog: None,
            budget_while_shunning: Duration::ZERO,
            yields_until_rebalancing: YIELDS_BETWEEN_REBALANCING,
            fruitless_tests: 0,
            round_began: None,
            is_looping: false,
        }
    }

    /// Whether a wait starts by polling.
    #[inline(always)]
    pub fn spins(&self, opening: Opening) -> bool {
        match opening {
            Opening::Adaptive => self.sharing == 0,
            Opening::Poll | Opening::PollsFirst => true,
            Opening::Asks => false,
        }
    }

    /// Whether the clock is to be read after so many polls.
    #[inline(always)]
    pub fn ends_round(&self, polls: u32) -> bool {
        polls & (self.round - 1) == 0
    }

    /// How often a receive polls before it is even posted.
    #[inline(always)]
    pub fn first_polls(&self, opening: impl Into<Opening>) -> u32 {
        if self.spins(opening.into()) { 2 * self.round } else { 1 }
    }

    /// Learns from the time between two readings of the clock in one wait, which is zero at the first.
    pub fn time_round(&mut self, took: Duration) {
        if took.is_zero() {
            return;
        }
        if took > LONGEST_ROUND {
            self.round = self.round.div_ceil(2);
        } else if took < LONGEST_ROUND / 2 {
            self.round = ROUND.min(2 * self.round);
        }
    }

    /// Whether the wait may still poll. What is earned is spent once, or gaps that it covers would never end in a sleep.
    fn has_budget(&mut self, wait: &Wait) -> bool {
        let beyond = wait.elapsed.saturating_sub(self.spin_budget);
        let spent = std::mem::replace(&mut self.spent, beyond);
        if beyond < spent {
            self.earned = self.earned.saturating_sub(spent);
        }
        let bytes = wait.bytes_moved.saturating_sub(std::mem::replace(&mut self.volume, wait.bytes_moved));
        self.earned = MOST_EARNED.min(self.earned + Duration::from_nanos(bytes / BYTES_A_NANOSECOND));
        wait.elapsed < self.fixed_budget.unwrap_or(self.spin_budget + self.earned)
    }

    /// Learns from a yield that began and ended at these times.
    fn yielded(&mut self, began: Instant, ended: Instant, neighbours: &dyn Neighbours) {
        let took = ended - began;
        self.trial_gap = if self.sharing > 0 { FIRST_TRIAL } else { RAREST_TRIALS.min(2 * self.trial_gap) };
        self.sharing =
            if self.classifier.judge(took, self.switches) { TRUST } else { self.sharing.saturating_sub(1) };
        self.last_yield = Some(ended);
        if took > HOG {
            self.met_hog(began, ended, neighbours);
        }
    }

    /// Learns from a yield that has lost the core for long.
    fn met_hog(&mut self, began: Instant, ended: Instant, neighbours: &dyn Neighbours) {
        let (took, last) = (ended - began, self.met_hog.replace(ended));
        let is_rank = neighbours.is_rank_at_work();
        let is_fair = || last.is_none_or(|last| began - last > took / FAIR_TURN_DIVISOR);
        if if is_rank { is_fair() } else { neighbours.have_ranks_had_core() } {
            return;
        }
        // A peer on this core cannot answer meanwhile. One elsewhere may need the time to wake up.
        self.budget_while_shunning = LEAST_SPIN_BUDGET / if neighbours.is_core_wanted() { 4 } else { 1 };
        // Once may be chance, so it takes repeated meetings to stay away for long.
        let multiple = match self.shunning {
            Some(Shunning { until, multiple, .. }) if began < until + 4 * took => {
                MOST_SHUNNING.min(4 * multiple)
            }
            _ => 1,
        };
        self.shunning = Some(Shunning { until: ended + took.min(10 * HOG) * multiple, multiple, is_rank });
    }

    /// Whether a wait yields at once, only because other threads want the core.
    #[inline]
    pub fn shares_core(&self, opening: impl Into<Opening>) -> bool {
        opening.into() == Opening::Adaptive && self.sharing > 0
    }

    /// Whether such a wait should rather poll on if its peer is running. The two then use their turns on their cores for
    /// many messages, instead of one.
    pub fn would_poll_for_peer(&self, opening: Opening, wait: &Wait) -> bool {
        // Only yields can show that the core is no longer shared.
        let is_sure = self.sharing == TRUST && self.last_yield.is_some_and(|last| wait.now - last < HOG / 2);
        opening == Opening::Adaptive && is_sure && wait.elapsed < WHILE_PEER_RUNS && wait.yields == 0
    }

    /// Now and then has a rank that takes turns with others try to `move_away`.
    pub fn mind_crowding(&mut self, now: Instant, move_away: impl FnOnce() -> bool) {
        if self.sharing > 0 && !self.shuns_yields(now) {
            let rebalance = || if move_away() { YIELDS_AFTER_A_MOVE } else { YIELDS_BETWEEN_REBALANCING };
            self.yields_until_rebalancing =
                self.yields_until_rebalancing.checked_sub(1).unwrap_or_else(rebalance);
        }
    }

    fn is_trial_due(&self, now: Instant) -> bool {
        self.last_yield.is_none_or(|last| now - last > self.trial_gap)
    }

    fn shuns_yields(&self, now: Instant) -> bool {
        self.shunning.is_some_and(|shunning| now < shunning.until)
    }

    /// Learns from a wait that outlasted the rank's spin budget. One that nearly made it suggests a peer that was
    /// itself just woken; waiting that out keeps two ranks from putting each other to sleep for ever.
    fn slept(&mut self, waited: Duration, volume: u64) {
        (self.earned, self.spent, self.volume) = (Duration::ZERO, Duration::ZERO, volume);
        let spin_budget = if waited < 2 * MOST_SPIN_BUDGET { 2 * waited } else { self.spin_budget / 2 };
        self.spin_budget = spin_budget.clamp(LEAST_SPIN_BUDGET, MOST_SPIN_BUDGET);
    }

    /// Notes a test or probe that found something.
    #[inline]
    pub fn test_succeeded(&mut self) {
        (self.fruitless_tests, self.round_began) = (0, None);
    }

    /// Notes a test or probe that found nothing, and says whether to yield. A caller that computes between its
    /// tests keeps its core.
    pub fn test_failed(&mut self, opening: Opening, clock: impl FnOnce() -> Instant) -> bool {
        self.fruitless_tests = self.fruitless_tests.wrapping_add(1);
        let ends_round = self.fruitless_tests.is_multiple_of(ROUND / 4);
        if ends_round {
            let now = clock();
            if let Some(began) = self.round_began.replace(now) {
                self.is_looping = now - began < ROUND / 4 * TIGHT_LOOP;
            }
        }
        match opening {
            Opening::Poll => false,
            Opening::Adaptive if self.sharing == 0 => {
                let is_due = || self.round_began.is_some_and(|now| self.is_trial_due(now));
                self.is_looping && self.fruitless_tests.is_multiple_of(ROUND) && is_due()
            }
            // A loop that was tight last time yields sooner at first, since what it waits for may need just one turn.
            _ => self.is_looping && (ends_round || self.fruitless_tests == 2),
        }
    }

    /// Leaves the time of a yield between tests out of their round.
    pub fn yielded_between_tests(&mut self, began: Instant, ended: Instant, neighbours: &dyn Neighbours) {
        self.yielded(began, ended, neighbours);
        self.round_began = Some(ended);
    }

    /// How to wait for a message that is about to come, without harm to threads that want the core.
    pub fn stay_awake(&self, wait: &Wait) -> WaitAction {
        if self.shuns_yields(wait.now) {
            WaitAction::Block(None)
        } else if self.sharing > 0 || wait.elapsed > FIRST_TRIAL && self.is_trial_due(wait.now) {
            WaitAction::Yield
        } else {
            WaitAction::Poll
        }
    }
}

impl WaitStrategy for Adaptive {
    fn next(&mut self, wait: &Wait) -> WaitAction {
        if wait.yields == 0 {
            self.ignored_yields = 0;
        }
        let is_owed_yields = self.sharing > 0 && wait.yields < LEAST_YIELDS && wait.sleeps == 0;
        if self.shuns_yields(wait.now) && wait.elapsed < self.budget_while_shunning {
            WaitAction::Poll
        } else if self.ignored_yields < MOST_IGNORED && (self.has_budget(wait) || is_owed_yields) {
            self.stay_awake(wait)
        } else {
            WaitAction::Block(None)
        }
    }

    fn paused(&mut self, wait: &Wait, pause: &Pause<'_>) {
        if pause.action != WaitAction::Yield {
            self.shunning.take_if(|shunning| shunning.is_rank && !pause.neighbours.is_rank_at_work());
            return self.slept(wait.elapsed, wait.bytes_moved);
        }
        self.yielded(wait.now - pause.took, wait.now, pause.neighbours);
        if self.sharing < TRUST && pause.is_core_wanted() {
            self.sharing = TRUST;
            self.ignored_yields = self.ignored_yields.saturating_add(1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settled_round(adaptive: &mut Adaptive, poll: Duration) -> u32 {
        (0..10).for_each(|_| adaptive.time_round(poll * adaptive.round));
        let mut wait = super::super::Stretch::default();
        (1..).find(|_| !wait.spins_blindly(Opening::Adaptive, adaptive)).unwrap()
    }

    #[test]
    fn the_clock_is_read_after_fewer_polls_while_they_are_slow() {
        let mut adaptive = Adaptive::new(None);
        for (nanoseconds, round) in [(50, 32), (1000, 4), (50_000, 1), (50, 32)] {
            assert_eq!(settled_round(&mut adaptive, Duration::from_nanos(nanoseconds)), round);
        }
    }
}
