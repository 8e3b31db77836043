//! The `predict` mode: the adaptive one, whose sleeps end just before a message is due.
//!
//! A time step may hold waits of several lengths. So the lengths of the latest long waits are searched for clusters,
//! and a wait polls through each cluster that it reaches. Waits of irregular length form none.

use std::borrow::BorrowMut;
use std::ops::Range;
use std::time::Duration;

use super::{Adaptive, Pause, Wait, WaitAction, WaitEnd, WaitStrategy};

/// The adaptive mode polls through shorter waits, or nearly, and a sleep would not fit into them.
const LONG: Duration = Duration::from_micros(150);

/// A cluster is at most this share of its length wide, which bounds the CPU time spent on it, or else this wide.
const WIDEST_SHARE: f32 = 0.06;
const NARROW: Duration = Duration::from_micros(30);

/// A cluster's worth is the share of waits that end in it, less so many times the share of a wait that it covers.
const PRICE_OF_POLLING: f32 = 5.0;
const LEAST_WORTH: f32 = 0.11;
const LEAST_MEMBERS: usize = 3;
const MOST_CLUSTERS: usize = 6;

/// Polling begins so much before a cluster and goes on twice as long after it, where it seldom costs anything.
const GUARD: Duration = Duration::from_micros(20);

/// How late a timer is taken to be before one has been seen: the kernel's slack, and waking an idle core.
const FIRST_LATENESS: Duration = Duration::from_micros(100);

/// Linux may fire a timer anywhere within this.
const SLACK: Duration = Duration::from_micros(50);

/// A shorter sleep costs more than polling.
const LEAST_SLEEP: Duration = Duration::from_micros(20);

/// The latest `N` of some times.
struct Latest<const N: usize> {
    times: [Duration; N],
    count: usize,
}

impl<const N: usize> Default for Latest<N> {
    fn default() -> Self {
        Self { times: [Duration::ZERO; N], count: 0 }
    }
}

impl<const N: usize> Latest<N> {
    fn push(&mut self, time: Duration) {
        self.times[self.count % N] = time;
        self.count += 1;
    }

    fn sorted<'a>(&self, room: &'a mut [Duration; N]) -> &'a [Duration] {
        *room = self.times;
        let times = &mut room[..self.count.min(N)];
        times.sort_unstable();
        times
    }
}

/// What a rank has learnt of its waits and its timers.
#[derive(Default)]
pub struct Forecast {
    lengths: Latest<32>,
    /// By how much sleeps have outlasted their limits.
    lateness: Latest<16>,
    /// It is made on the way to sleep, and not while a message waits.
    plan: Option<Plan>,
}

struct Plan {
    /// When to poll, from the start of a wait. Those that are not in use are empty.
    spells: [Range<Duration>; MOST_CLUSTERS],
    /// How much earlier to set the timer, and how late it is at best.
    margin: Duration,
    least_lateness: Duration,
}

impl Forecast {
    fn make_plan(lengths: &Latest<32>, lateness: &Latest<16>) -> Plan {
        let (mut room, mut other_room) = Default::default();
        let (lengths, lateness) = (lengths.sorted(&mut room), lateness.sorted(&mut other_room));
        let mut spells: [Range<Duration>; MOST_CLUSTERS] = Default::default();
        for index in 0..MOST_CLUSTERS {
            let Some(cluster) = best_cluster(lengths, &spells[..index]) else { break };
            spells[index] = cluster.start - GUARD..cluster.end + 2 * GUARD;
        }
        // The latest few are those that lost the core, which no margin makes up for.
        let quantile = |eighths: usize| lateness.get(lateness.len().saturating_sub(1) * eighths / 8).copied();
        let [margin, least_lateness] = [7, 1].map(|eighths| quantile(eighths).unwrap_or(FIRST_LATENESS));
        Plan { spells, margin, least_lateness }
    }

    /// For how long a wait may sleep: for ever, for a time, or not at all.
    fn sleep(&mut self, elapsed: Duration) -> Option<Duration> {
        let plan = self.plan.get_or_insert_with(|| Self::make_plan(&self.lengths, &self.lateness));
        let due = plan.spells.iter().filter(|spell| spell.end > elapsed).map(|spell| spell.start).min()?;
        // Timers that are often late must not keep it polling after those that are not, nor from trying them again.
        let margin = plan.margin.min(plan.least_lateness + SLACK.max(due / 40)).min(LONG.max(due / 4));
        Some(due.saturating_sub(elapsed + margin))
    }
}

/// The range of sorted `lengths` that is most worth polling through, outside the spells that are `taken`.
fn best_cluster(lengths: &[Duration], taken: &[Range<Duration>]) -> Option<Range<Duration>> {
    let is_free = |length: &Duration| !taken.iter().any(|spell| spell.contains(length));
    let mut best = (LEAST_WORTH, None);
    for (first, &start) in lengths.iter().enumerate() {
        for (members, &end) in (1..).zip(lengths[first..].iter().take_while(|it| is_free(it))) {
            let covered = (end - start).saturating_sub(NARROW).div_duration_f32(end);
            if covered > WIDEST_SHARE {
                break;
            }
            let worth = members as f32 / lengths.len() as f32 - PRICE_OF_POLLING * covered;
            if members >= LEAST_MEMBERS && worth > best.0 {
                best = (worth, Some(start..end));
            }
        }
    }
    best.1
}

/// The strategy, which owns or borrows what it learns.
pub struct Predict<A, F>(pub A, pub F);

impl<A: BorrowMut<Adaptive> + Send, F: BorrowMut<Forecast> + Send> WaitStrategy for Predict<A, F> {
    fn next(&mut self, wait: &Wait) -> WaitAction {
        let adaptive = self.0.borrow_mut();
        match adaptive.next(wait) {
            WaitAction::Block(_) => match self.1.borrow_mut().sleep(wait.elapsed) {
                Some(limit) if limit < LEAST_SLEEP => adaptive.stay_awake(wait),
                limit => WaitAction::Block(limit),
            },
            action => action,
        }
    }

    fn paused(&mut self, wait: &Wait, pause: &Pause<'_>) {
        self.0.borrow_mut().paused(wait, pause);
        if let WaitAction::Block(Some(limit)) = pause.action
            && let Some(late) = pause.took.checked_sub(limit)
        {
            // If the message came first, the timer would have been later still.
            self.1.borrow_mut().lateness.push(if pause.was_woken { 2 * late } else { late });
        }
    }

    fn ended(&mut self, wait: &Wait, _: WaitEnd) {
        if wait.elapsed >= LONG {
            let forecast = self.1.borrow_mut();
            forecast.lengths.push(wait.elapsed);
            forecast.plan = None;
        }
    }
}
