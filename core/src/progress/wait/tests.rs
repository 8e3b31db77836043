//! The built-in strategies in virtual time. Each row of the adaptive mode's table in `docs/waiting.md` has a test, in
//! its order.

use std::cell::Cell;
use std::time::{Duration, Instant};

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::WaitAction::{Block, Nap, Poll, Yield};
use super::{Adaptive, Forecast, Opening, Stretch, TimedStretch, Wait, WaitAction, WaitKind};
use crate::config::WaitMode;

const SLEEP: WaitAction = Block(None);

const POLL: Duration = Duration::from_nanos(50);
/// A yield that comes straight back, one that lets another rank have a turn, and one that loses a time slice.
const BARE_YIELD: Duration = Duration::from_nanos(300);
const TURN: Duration = Duration::from_micros(5);
const SLICE: Duration = Duration::from_millis(3);

thread_local! {
    /// Stands for the kernel's count of context switches.
    static SWITCHES: Cell<u64> = const { Cell::new(0) };
}

/// A rank on a simulated core.
struct Rank {
    mode: WaitMode,
    adaptive: Adaptive,
    forecast: Forecast,
    now: Instant,
    volume: u64,
    yield_takes: Duration,
    neighbours: Company,
    /// How late timers are, and how long waking takes.
    slack: Duration,
    waking: Duration,
    /// Its time off the core.
    rested: Duration,
}

/// What a rank did after each poll of a wait, and how many microseconds into it.
struct Actions(Vec<(f64, WaitAction)>);

impl Actions {
    fn times(&self, wanted: WaitAction) -> Vec<f64> {
        self.0.iter().filter(|&&(_, action)| action == wanted).map(|&(time, _)| time).collect()
    }

    fn kinds(&self) -> Vec<WaitAction> {
        self.0.iter().map(|&(_, action)| action).collect()
    }

    /// The clock is read only once in a round of polls, so the sleep may be two rounds late.
    #[track_caller]
    fn sleeps_after(&self, microseconds: f64) {
        let sleeps = self.times(SLEEP);
        assert!(
            matches!(sleeps[..], [time] if (microseconds..microseconds + 4.0).contains(&time)),
            "{sleeps:?}"
        );
    }
}

impl Rank {
    fn new(mode: WaitMode, spin_microseconds: Option<u64>) -> Self {
        let adaptive = Adaptive::counting(spin_microseconds.map(Duration::from_micros), || SWITCHES.get());
        Self {
            mode,
            adaptive,
            forecast: Forecast::default(),
            now: Instant::now(),
            volume: 0,
            yield_takes: BARE_YIELD,
            neighbours: Company::Strangers,
            slack: Duration::ZERO,
            waking: Duration::ZERO,
            rested: Duration::ZERO,
        }
    }

    fn adaptive() -> Self {
        Self::new(WaitMode::Adaptive, None)
    }

    /// Waits as the progress engine does, for a message that comes after so many microseconds.
    fn wait(&mut self, microseconds: u64) -> Actions {
        let (began, arrival) = (self.now, self.now + Duration::from_micros(microseconds));
        let (mut stretch, mut actions, opening) = (Stretch::default(), Vec::new(), Opening::from(self.mode));
        let Self { mode, adaptive, forecast, now, .. } = self;
        while *now < arrival {
            *now += POLL;
            let time = (*now - began).as_secs_f64() * 1e6;
            if stretch.spins_blindly(opening, adaptive) {
                actions.push((time, Poll));
                continue;
            }
            let wait = Wait { bytes_moved: self.volume, ..Wait::new(WaitKind::Receive, None, *now) };
            let timed = stretch.timed.get_or_insert(TimedStretch::new(wait, *mode, 0));
            timed.polled(*now, opening, adaptive);
            let action = mode.with_strategy(adaptive, forecast, |it| it.next(&timed.wait)).bounded();
            actions.push((time, action));
            let end = match action {
                Poll => continue,
                Yield => *now + self.yield_takes,
                Nap(time) => *now + time + self.slack,
                Block(limit) => {
                    limit.map_or(arrival, |limit| arrival.min(*now + limit + self.slack)).max(*now)
                }
            };
            let was_woken = matches!(action, Block(_)) && end >= arrival;
            if action.rests() {
                self.rested += end + self.waking - *now;
                *now = end + self.waking;
            } else {
                SWITCHES.set(SWITCHES.get() + u64::from(self.yield_takes > BARE_YIELD));
                *now = end;
            }
            let pause = timed.paused(action, *now, was_woken, &self.neighbours);
            mode.with_strategy(adaptive, forecast, |it| it.paused(&timed.wait, &pause));
        }
        if let Some(timed) = &mut stretch.timed {
            timed.wait.observe(*now);
            mode.with_strategy(adaptive, forecast, |it| it.ended(&timed.wait, timed.end));
        }
        Actions(actions)
    }

    /// How many of a thousand fruitless tests yield, if they are this far apart.
    fn yields_in_tests(&mut self, gap: Duration) -> usize {
        let yields = |_: &u32| {
            self.now += gap;
            self.adaptive.test_failed(self.mode.into(), || self.now)
        };
        (0..1000).filter(yields).count()
    }
}

#[test]
fn it_polls_less_after_long_waits_and_more_after_near_misses() {
    let mut rank = Rank::adaptive();
    for budget in [50.0, 25.0, 12.5, 10.0, 10.0] {
        rank.wait(5000).sleeps_after(budget);
    }
    rank.wait(40).sleeps_after(10.0);
    assert_eq!(rank.wait(70).times(SLEEP), []);
    rank.wait(150);
    rank.wait(5000).sleeps_after(100.0);
}

#[test]
fn large_messages_earn_polling_that_is_spent_once() {
    let mut rank = Rank::adaptive();
    rank.volume += 800_000;
    rank.wait(5000).sleeps_after(50.0 + 100.0);
    rank.volume += 1 << 30;
    rank.wait(5000).sleeps_after(25.0 + 1000.0);
    rank.wait(5000).sleeps_after(12.5);
    rank.volume += 1 << 30;
    assert_eq!(rank.wait(810).times(SLEEP), []);
    // A wait's first and last rounds are not on its clock, and so are not charged.
    rank.wait(810).sleeps_after(10.0 + 203.0);
}

#[test]
fn trial_yields_grow_rare_while_nobody_takes_the_core() {
    let mut rank = Rank::new(WaitMode::Adaptive, Some(10_000));
    assert_eq!(rank.wait(1).times(Yield), []);
    let trials = rank.wait(700).times(Yield);
    let gaps: Vec<_> = trials.windows(2).map(|pair| pair[1] - pair[0]).collect();
    assert!(trials[0] < 4.0 && gaps.len() > 7, "{trials:?}");
    for (gap, least) in gaps.iter().zip([2.0, 4.0, 8.0, 16.0, 32.0, 64.0, 128.0, 128.0]) {
        assert!((least..least + 2.5).contains(gap), "{gaps:?}");
    }
}

#[test]
fn a_shared_core_is_yielded_between_all_polls_until_eight_yields_come_straight_back() {
    let mut rank = Rank { yield_takes: TURN, ..Rank::adaptive() };
    assert_eq!(rank.wait(5).times(Yield).len(), 1);
    for _ in 0..20 {
        assert_eq!(rank.wait(20).kinds(), [Yield; 4]);
    }
    rank.yield_takes = BARE_YIELD;
    assert_eq!(rank.wait(5).kinds()[..9], [Yield, Yield, Yield, Yield, Yield, Yield, Yield, Yield, Poll]);
}

/// Which core is better is for the shared-memory transport to say, and is tested there.
#[test]
fn only_a_rank_that_takes_turns_tries_to_move_and_less_often_after_a_move() {
    let tries = |yield_takes, moves| {
        let (mut rank, mut tries) = (Rank { yield_takes, ..Rank::adaptive() }, 0);
        rank.wait(5);
        for _ in 0..1000 {
            rank.adaptive.mind_crowding(rank.now, || {
                tries += 1;
                moves
            });
        }
        tries
    };
    assert_eq!(
        [tries(BARE_YIELD, false), tries(SLICE, false), tries(TURN, false), tries(TURN, true)],
        [0, 0, 30, 4]
    );
}

#[test]
fn after_losing_a_time_slice_it_sleeps_almost_at_once_for_a_while() {
    let mut alone = Rank { yield_takes: SLICE, ..Rank::adaptive() };
    alone.wait(5);
    alone.wait(1000).sleeps_after(10.0);

    let mut rank = Rank { yield_takes: SLICE, neighbours: Company::Both, ..Rank::adaptive() };
    rank.wait(5);
    let mut waits_without_a_yield = || {
        let waits = std::iter::repeat_with(|| rank.wait(1000)).take(1000);
        waits.take_while(|wait| wait.times(Yield).is_empty()).inspect(|wait| wait.sleeps_after(2.5)).count()
    };
    // Each meeting with the thread that computes makes the while four times as long, up to a limit.
    assert_eq!([(); 5].map(|()| waits_without_a_yield()), [3, 12, 48, 192, 192]);
}

#[derive(Clone, Copy, PartialEq)]
enum Company {
    Strangers,
    /// Ranks that compute for longer than a time slice, and ranks that end their turns themselves.
    Ranks,
    RanksInTurn,
    /// Strangers that compute, and ranks that wait.
    Both,
}

impl super::Neighbours for Company {
    fn is_core_wanted(&self) -> bool {
        *self != Self::Strangers
    }

    fn is_rank_at_work(&self) -> bool {
        *self == Self::Ranks
    }

    fn have_ranks_had_core(&self) -> bool {
        *self == Self::RanksInTurn
    }
}

#[test]
fn polling_for_a_running_peer_does_not_keep_a_rank_from_yielding_for_ever() {
    let mut rank = Rank { yield_takes: TURN, ..Rank::adaptive() };
    rank.wait(30);
    let polls_after = |pause| {
        let wait = super::Wait::new(super::WaitKind::Other, None, rank.now + pause);
        rank.adaptive.would_poll_for_peer(super::Opening::Adaptive, &wait)
    };
    assert!(polls_after(TURN) && !polls_after(SLICE));
}

#[test]
fn ranks_that_all_compute_go_on_yielding_to_each_other() {
    let sleeps = |neighbours, own_work| {
        let mut rank = Rank { neighbours, yield_takes: SLICE, ..Rank::adaptive() };
        let step = |_: &u32| {
            rank.now += own_work;
            rank.wait(200).kinds().contains(&SLEEP)
        };
        (0..100).filter(step).count()
    };
    assert_eq!(sleeps(Company::Ranks, SLICE / 3), 0);
    assert!(sleeps(Company::Ranks, Duration::ZERO) > 80);
    assert!(sleeps(Company::Both, SLICE / 3) > 80);
    assert_eq!(sleeps(Company::RanksInTurn, Duration::ZERO), 0);
}

#[test]
fn it_yields_again_as_soon_as_the_rank_that_computed_waits() {
    let mut rank = Rank { neighbours: Company::Ranks, yield_takes: SLICE, ..Rank::adaptive() };
    (0..100).for_each(|_| _ = rank.wait(200));
    assert_eq!(rank.wait(200).times(Yield), []);
    (rank.neighbours, rank.yield_takes) = (Company::RanksInTurn, TURN);
    rank.wait(200);
    assert_eq!(rank.wait(20).kinds(), [Yield; 4]);
}

#[test]
fn it_sleeps_once_the_scheduler_has_ignored_three_yields() {
    let mut rank = Rank { neighbours: Company::Both, ..Rank::adaptive() };
    let actions = rank.wait(5000).kinds();
    assert_eq!(
        actions.iter().skip_while(|&&it| it == Poll).collect::<Vec<_>>(),
        [&Yield, &Yield, &Yield, &SLEEP]
    );
}

#[test]
fn a_fixed_spin_budget_replaces_what_is_learnt_and_earned() {
    let mut rank = Rank::new(WaitMode::Adaptive, Some(300));
    rank.volume += 1 << 30;
    (0..3).for_each(|_| rank.wait(5000).sleeps_after(300.0));
}

#[test]
fn the_other_modes_do_one_thing_whatever_they_see() {
    for (mode, action) in [(WaitMode::Poll, Poll), (WaitMode::Yield, Yield), (WaitMode::Block, SLEEP)] {
        for yield_takes in [BARE_YIELD, TURN, SLICE] {
            let mut rank = Rank { yield_takes, neighbours: Company::Both, ..Rank::new(mode, None) };
            assert!((0..2).flat_map(|_| rank.wait(200).kinds()).all(|it| it == action), "{mode}");
        }
    }
}

#[test]
fn a_loop_of_tests_yields_rarely_on_a_core_that_nobody_wants() {
    let Rank { mut adaptive, mut now, neighbours, .. } = Rank::adaptive();
    let mut yields = 0;
    for _ in 0..100_000 {
        now += Duration::from_nanos(50);
        if adaptive.test_failed(Opening::Adaptive, || now) {
            adaptive.yielded_between_tests(now, now + BARE_YIELD, &neighbours);
            (now, yields) = (now + BARE_YIELD, yields + 1);
        }
    }
    assert!((30..60).contains(&yields), "{yields} yields in 5 ms");
}

#[test]
fn only_a_tight_loop_of_tests_yields_and_never_while_polling() {
    for &mode in WaitMode::ALL {
        let yields = |gap| Rank::new(mode, None).yields_in_tests(Duration::from_micros(gap));
        assert_eq!((yields(4) >= 30, yields(6)), (mode != WaitMode::Poll, 0), "{mode}");
    }
}

/// Each change of action in a wait, and when, to ten microseconds.
fn changes(stages: &str, microseconds: u64) -> Vec<(u32, WaitAction)> {
    let mut rank = Rank { slack: Duration::from_micros(50), ..Rank::new(stages.parse().unwrap(), None) };
    let mut actions = rank.wait(microseconds).0;
    actions.dedup_by(|later, earlier| later.1 == earlier.1 && !later.1.rests());
    actions.into_iter().map(|(time, action)| (time as u32 / 10 * 10, action)).collect()
}

#[test]
fn stages_follow_each_other_and_the_last_repeats() {
    let (nap, limit) = (Nap(Duration::from_micros(100)), Block(Some(Duration::from_millis(1))));
    assert_eq!(changes("poll:20us+yield:1ms+block", 5000), [(0, Poll), (20, Yield), (1020, SLEEP)]);
    assert_eq!(changes("poll:10us+nap:100us", 400), [(0, Poll), (10, nap), (160, nap), (310, nap)]);
    assert_eq!(
        changes("nap:100us+poll:20us+block:1ms", 2000),
        [(0, nap), (150, Poll), (170, limit), (1220, limit)]
    );
    assert_eq!(changes("block:1ms+yield", 2000), [(0, limit), (1050, Yield)]);
}

#[test]
fn no_time_is_too_long_for_the_engine() {
    let day = Block(Some(Duration::from_secs(86_400)));
    assert_eq!([Nap(Duration::MAX), Block(Some(Duration::MAX))].map(WaitAction::bounded), [day; 2]);
}

/// What a rank made of some waits, after 40 to learn from.
struct Outcome {
    /// The share of the long ones whose message it saw within a microsecond.
    prompt: f64,
    cpu: f64,
}

impl Rank {
    fn predicting(slack: u64) -> Self {
        let [slack, waking] = [slack, 25].map(Duration::from_micros);
        Self { slack, waking, ..Self::new(WaitMode::Predict, None) }
    }

    fn outcome(&mut self, mut length: impl FnMut(usize, &mut SmallRng) -> u64) -> Outcome {
        let (mut random, mut began, mut delays) = (SmallRng::seed_from_u64(1), self.now, Vec::new());
        for index in 0..240 {
            if index == 40 {
                (began, self.rested, delays) = (self.now, Duration::ZERO, Vec::new());
            }
            let (length, start) = (length(index, &mut random), self.now);
            self.waking = Duration::from_micros(random.random_range(15..50));
            self.wait(length);
            delays.extend((length > 200).then(|| self.now - start - Duration::from_micros(length)));
        }
        let prompt = delays.iter().filter(|&&delay| delay < Duration::from_micros(1)).count();
        Outcome {
            prompt: prompt as f64 / delays.len() as f64,
            cpu: 1.0 - self.rested.div_duration_f64(self.now - began),
        }
    }

    #[track_caller]
    fn foresees(&mut self, share: f64, length: impl FnMut(usize, &mut SmallRng) -> u64) {
        let Outcome { prompt, cpu } = self.outcome(length);
        assert!(prompt > share && cpu < 0.08, "{prompt} of the waits were prompt, for {cpu} of a core");
    }
}

#[test]
fn predict_is_awake_for_steady_messages_however_late_its_timers_are() {
    for slack in [0, 50, 300] {
        Rank::predicting(slack).foresees(0.95, |_, random| random.random_range(4980..5020));
    }
}

#[test]
fn predict_recovers_from_a_time_when_its_timers_were_hopelessly_late() {
    let mut rank = Rank::predicting(50);
    (0..3).for_each(|_| _ = rank.wait(5000));
    rank.waking = Duration::from_millis(8);
    (0..20).for_each(|_| _ = rank.wait(5000));
    rank.foresees(0.95, |_, _| 5000);
}

#[test]
fn predict_widens_its_polling_for_jitter_and_ignores_outliers() {
    Rank::predicting(50).foresees(0.8, |_, random| random.random_range(4850..5150));
    Rank::predicting(50).foresees(0.75, |index, random| match index % 5 {
        0 => random.random_range(300..20_000),
        _ => 5000,
    });
}

#[test]
fn predict_learns_every_long_wait_of_a_time_step_among_its_short_ones() {
    let step = [3, 2000, 40, 1, 5000, 120, 9000];
    Rank::predicting(50)
        .foresees(0.95, |index, random| step[index % step.len()] + random.random_range(0..30));
}

#[test]
fn predict_follows_a_change_of_pace_within_a_few_waits() {
    Rank::predicting(50).foresees(0.9, |index, _| [5000, 8000, 3000][index / 80]);
}

#[test]
fn predict_costs_hardly_more_than_adaptive_where_arrivals_are_irregular() {
    let arrivals: [fn(usize, &mut SmallRng) -> u64; 2] = [
        |_, random| random.random_range(2500..7500),
        |_, random| (-5000.0 * random.random::<f64>().ln()) as u64,
    ];
    for length in arrivals {
        let adaptive = Rank { mode: WaitMode::Adaptive, ..Rank::predicting(50) }.outcome(length).cpu;
        let predict = Rank::predicting(50).outcome(length).cpu;
        assert!(predict < adaptive + 0.01, "{predict} against {adaptive}");
    }
}

#[test]
fn predict_goes_back_to_sleep_for_good_if_the_message_does_not_come() {
    let mut rank = Rank::predicting(50);
    (0..10).for_each(|_| _ = rank.wait(5000));
    let sleeps = rank.wait(1_000_000).times(SLEEP);
    assert!(matches!(sleeps[..], [5000.0..5100.0]), "{sleeps:?}");
}
