//! The delay of each message of a stream that keeps its own pace, whatever the receiver does.

use std::time::Duration;

use anyhow::Result;
use lull_monitor::now;
use lull_mpi::WaitMode;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::rank::{Rank, compute_for};
use crate::histogram::Histogram;
use crate::results::measure;
use crate::statistics::percentile;

/// So many messages come first, from which a strategy may learn.
const WARM_UP: usize = 3 * BURST;
/// With fewer messages there is no p99. The most keep their delays within 80 MB.
const MESSAGES: (u128, u128) = (100, 5_000_000);
const BURST: usize = 8;
/// The gaps within a burst, as a share of the mean gap.
const WITHIN_BURST: f64 = 0.02;

#[derive(Clone, Copy)]
pub enum Pattern {
    Steady,
    Random,
    Bursty,
}

impl Pattern {
    /// The gap before each message, as a multiple of the mean. Every run gets the same ones.
    fn gaps(self) -> impl Iterator<Item = f64> {
        let mut random = SmallRng::seed_from_u64(0);
        (0..).map(move |index: usize| match self {
            Self::Steady => 1.0,
            Self::Random => -(1.0 - random.random::<f64>()).ln(),
            Self::Bursty if index.is_multiple_of(BURST) => BURST as f64 - (BURST - 1) as f64 * WITHIN_BURST,
            Self::Bursty => WITHIN_BURST,
        })
    }

    fn measures(self) -> &'static measure::Arrivals {
        [measure::STEADY, measure::RANDOM, measure::BURSTY][self as usize]
    }
}

/// By how many nanoseconds rank 1's clock was ahead of rank 0's, and when by rank 1's.
#[derive(Clone, Copy)]
struct Lead {
    nanoseconds: i64,
    at: i64,
}

impl Lead {
    /// From round trips of rank 1, each as its times of leaving and returning, and rank 0's time between them.
    fn of(trips: &[[i64; 3]]) -> Self {
        let [left, back, turned] =
            trips.iter().copied().min_by_key(|[left, back, _]| back - left).unwrap_or_default();
        // Ranks of one host have one clock, which is more exact than any estimate.
        let is_same_clock = (left..=back).contains(&turned);
        Self { nanoseconds: if is_same_clock { 0 } else { left.midpoint(back) - turned }, at: back }
    }

    /// The lead at a time between this one's and the `later` one's, since clocks drift apart.
    fn towards(self, later: Self, at: i64) -> i64 {
        let share = (at - self.at) as f64 / (later.at - self.at).max(1) as f64;
        self.nanoseconds + (share * (later.nanoseconds - self.nanoseconds) as f64) as i64
    }
}

impl Rank {
    /// Rank 0 computes and sends, `gap` microseconds apart on average. Each message holds the time of its sending.
    pub(super) fn arrivals(&self, pattern: Pattern, gap: u64) -> Result<()> {
        let count = (20 * self.time.as_micros() / u128::from(gap)).clamp(MESSAGES.0, MESSAGES.1) as usize;
        let count = count.next_multiple_of(BURST);
        self.forget_large_messages()?;
        let before = self.compare_clocks()?;
        if self.is_first() {
            for share in pattern.gaps().take(WARM_UP + count) {
                compute_for(Duration::from_micros(gap).mul_f64(share));
                self.send_time()?;
            }
            return self.compare_clocks().map(drop);
        }
        (0..WARM_UP).try_for_each(|_| self.receive_time().map(drop))?;
        let mut times = vec![(1, 1); count];
        let spent = self.spend(|meter| {
            times.iter_mut().try_for_each(|times| {
                *times = (self.receive_time()?, now().cast_signed());
                meter.keep_up();
                Ok(())
            })
        })?;
        let after = self.compare_clocks()?;

        let delay =
            |&(sent, came): &(i64, i64)| (came - before.towards(after, came) - sent).max(0) as f64 / 1e3;
        let (delays, measures): (Vec<_>, _) = (times.iter().map(delay).collect(), pattern.measures());
        let figures = [
            (&measures.p50, percentile(&delays, 50)),
            (&measures.p99, percentile(&delays, 99)),
            (&measures.cpu, Some(spent.cpu)),
            (&measures.power, spent.watts),
        ];
        figures
            .into_iter()
            .for_each(|(measure, value)| value.into_iter().for_each(|it| self.say(1, measure, gap, it)));
        let mut histogram = Histogram::default();
        delays.iter().for_each(|&delay| histogram.add(delay, 1));
        for (bin, count) in histogram.0 {
            println!("{} {gap} {} {count}", measures.p50.key, Histogram::middle(bin));
        }
        Ok(())
    }

    fn send_time(&self) -> Result<()> {
        self.send(&now().to_le_bytes())
    }

    fn receive_time(&self) -> Result<i64> {
        let mut bytes = [0; 8];
        self.receive(&mut bytes).map(|()| i64::from_le_bytes(bytes))
    }

    /// Only rank 1 learns the answer.
    fn compare_clocks(&self) -> Result<Lead> {
        let trip = |_| {
            if self.is_first() {
                return self.receive(&mut []).and_then(|()| self.send_time()).map(|()| [0; 3]);
            }
            let left = now().cast_signed();
            let turned = self.send(&[]).and_then(|()| self.receive_time())?;
            Ok([left, now().cast_signed(), turned])
        };
        let trips =
            self.world.with_wait_mode(WaitMode::Yield, || (0..10).map(trip).collect::<Result<Vec<_>>>());
        trips.map(|trips| Lead::of(&trips))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_patterns_have_one_mean_and_differ_in_their_spread() {
        for (pattern, short) in [(Pattern::Steady, 0.0), (Pattern::Random, 0.39), (Pattern::Bursty, 0.875)] {
            let mean = |value: fn(f64) -> f64| pattern.gaps().take(8000).map(value).sum::<f64>() / 8000.0;
            assert!((mean(|gap| gap) - 1.0).abs() < 0.05);
            assert!((mean(|gap| f64::from(gap < 0.5)) - short).abs() < 0.03);
        }
    }

    #[test]
    fn clocks_are_compared_by_the_quickest_trip() {
        assert_eq!(Lead::of(&[[0, 900, 10], [1000, 1100, 1090]]).nanoseconds, 0);
        let before = Lead::of(&[[5000, 5900, 10], [6000, 6100, 1050]]);
        let after = Lead::of(&[[16_000, 16_100, 10_950]]);
        assert_eq!([6100, 11_100, 16_100].map(|at| before.towards(after, at)), [5000, 5050, 5100]);
    }
}
