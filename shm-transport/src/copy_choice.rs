//! Choosing, by measurement, between the pipeline and a single copy.
//!
//! The kernel's copy is anything from twice as fast as the pipeline to twice as slow. That depends on the processor, on
//! the kernel's mitigations, on whether the program rewrites its buffers, and on whether ranks share cores. So a
//! receiver times the way that it uses, and now and then tries the other on a few messages of a like size. A
//! system call has a fixed cost, so a single copy that wins is also used for longer messages, but not for shorter ones.

#![forbid(unsafe_code)]

use std::time::{Duration, Instant};

use crate::layout::SHORT_CELL;

/// The best of so many timings stands for a way. The first after a change meets cold caches.
const SAMPLES: usize = 3;

/// So many timings lie between trials. The pause grows fourfold with each trial that changes nothing.
const SHORTEST_PAUSE: u32 = 16;
const LONGEST_PAUSE: u32 = 1024;

/// A single copy must take less than this share of the pipeline's time. It leaves the sender's buffer in the receiver's
/// cache, which costs the sender later.
const MARGIN: f32 = 0.85;

/// The pipeline is charged at most this many times what its receiver's copying takes. Any further time has gone to other
/// ranks on the same cores.
const MOST_PIPELINE_COPIES: f32 = 2.5;

/// Sizes within a factor of two are alike, and so are all from 2 to the power of this.
const CLASSES: usize = 25;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    Pipeline,
    SingleCopy,
}

impl Way {
    fn other(self) -> Self {
        if self == Self::Pipeline { Self::SingleCopy } else { Self::Pipeline }
    }
}

/// The latest costs, in seconds a byte.
#[derive(Clone, Copy, Default)]
struct Costs {
    latest: [f32; SAMPLES],
    count: usize,
}

impl Costs {
    fn add(&mut self, cost: f32) {
        self.latest[self.count % SAMPLES] = cost;
        self.count += 1;
    }

    fn best(&self) -> Option<f32> {
        self.latest.into_iter().reduce(f32::min).filter(|_| self.count >= SAMPLES)
    }
}

/// Messages that are in the pipeline together, and so can only be timed together.
struct Burst {
    began: Instant,
    messages: usize,
    bytes: usize,
    arrived: usize,
    /// What copying a byte of its first long fragment took, in seconds.
    copying: Option<f32>,
}

#[derive(Default)]
pub struct CopyChoice {
    /// The least class that usually comes by a single copy.
    single_from: Option<usize>,
    /// Those of the usual way.
    costs: [Costs; CLASSES],
    /// How many timings there have been since the last trial, and how many trials in a row have changed nothing.
    timings: u32,
    confirmations: u32,
    /// The class on which the other way is being tried, and its costs.
    trial: Option<(usize, Costs)>,
    burst: Option<Burst>,
}

fn class_of(size: usize) -> usize {
    (size.max(1).ilog2() as usize).min(CLASSES - 1)
}

impl CopyChoice {
    /// The way for a message of this size.
    pub fn way(&self, size: usize) -> Way {
        let (class, usual) = (class_of(size), self.usual(class_of(size)));
        if self.trial.is_some_and(|(tried, _)| tried == class) { usual.other() } else { usual }
    }

    fn usual(&self, class: usize) -> Way {
        if self.single_from.is_some_and(|least| least <= class) { Way::SingleCopy } else { Way::Pipeline }
    }

    /// Notes that a message will come through the pipeline.
    pub fn expect(&mut self, size: usize) {
        let burst = self.burst.get_or_insert_with(|| Burst {
            began: Instant::now(),
            messages: 0,
            bytes: 0,
            arrived: 0,
            copying: None,
        });
        (burst.messages, burst.bytes) = (burst.messages + 1, burst.bytes + size);
    }

    /// Has so many bytes, which have come through it, copied.
    #[inline(always)]
    pub fn take_fragment(&mut self, length: usize, copy: impl FnOnce()) {
        let is_timed =
            self.burst.as_ref().is_some_and(|burst| burst.copying.is_none() && length >= SHORT_CELL);
        let began = is_timed.then(Instant::now);
        copy();
        let Some(burst) = &mut self.burst else { return };
        burst.copying = burst.copying.or_else(|| Some(began?.elapsed().as_secs_f32() / length as f32));
        burst.arrived += length;
        if burst.arrived >= burst.bytes {
            let (size, took) =
                (burst.bytes / burst.messages, burst.began.elapsed().div_f32(burst.messages as f32));
            let most =
                burst.copying.map(|cost| Duration::from_secs_f32(MOST_PIPELINE_COPIES * cost * size as f32));
            self.burst = None;
            self.record(Way::Pipeline, size, took.min(most.unwrap_or(took)));
        }
    }

    /// Takes in how long a message took.
    pub fn record(&mut self, way: Way, size: usize, took: Duration) {
        let (class, cost) = (class_of(size), took.as_secs_f32() / size as f32);
        if way == self.usual(class) {
            self.costs[class].add(cost);
            self.timings += 1;
            let pause = LONGEST_PAUSE.min(SHORTEST_PAUSE << (2 * self.confirmations));
            // This also replaces a trial whose size has not come again.
            if self.timings >= pause && self.costs[class].best().is_some() {
                (self.timings, self.trial) = (0, Some((class, Costs::default())));
            }
        } else if let Some((_, costs)) = self.trial.as_mut().filter(|(tried, _)| *tried == class) {
            costs.add(cost);
            if let Some((tried, usual)) = costs.best().zip(self.costs[class].best()) {
                let (single, pipeline) = if way == Way::SingleCopy { (tried, usual) } else { (usual, tried) };
                self.conclude(
                    class,
                    if single < MARGIN * pipeline { Way::SingleCopy } else { Way::Pipeline },
                );
            }
        }
    }

    fn conclude(&mut self, class: usize, winner: Way) {
        if winner == self.usual(class) {
            (self.trial, self.confirmations) = (None, (self.confirmations + 1).min(LONGEST_PAUSE.ilog2()));
        } else {
            let single_from = Some(if winner == Way::SingleCopy { class } else { class + 1 });
            *self = Self { single_from, ..Self::default() };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Receives messages of these sizes, at the nanoseconds a KiB that `cost` gives for a way and the number of
    /// messages that it has had in a row. Gives the share of single copies.
    fn run(choice: &mut CopyChoice, sizes: &[usize], cost: impl Fn(Way, usize) -> u64) -> f64 {
        let (mut last, mut in_a_row, mut singles) = (Way::Pipeline, 0, 0);
        for &size in sizes.iter().cycle().take(10_000) {
            let way = choice.way(size);
            in_a_row = if std::mem::replace(&mut last, way) == way { in_a_row + 1 } else { 0 };
            choice.record(way, size, Duration::from_nanos(cost(way, in_a_row) * size as u64 / 1024));
            singles += u32::from(way == Way::SingleCopy);
        }
        f64::from(singles) / 10_000.0
    }

    #[test]
    fn the_quicker_way_is_used_and_a_change_is_followed() {
        let untouched = |way, in_a_row| match (way, in_a_row) {
            (Way::Pipeline, _) => 100,
            (_, 0) => 200,
            _ => 42,
        };
        let rewritten = |way, _| if way == Way::Pipeline { 100 } else { 140 };
        let mut choice = CopyChoice::default();
        assert!(run(&mut choice, &[1 << 20], rewritten) < 0.005);
        assert!(run(&mut choice, &[1 << 20], untouched) > 0.89);
        assert!(run(&mut choice, &[1 << 17, 1 << 22, 1 << 30], rewritten) < 0.12);
    }

    #[test]
    fn a_single_copy_that_wins_is_used_for_longer_messages_but_not_for_shorter_ones() {
        let mut choice = CopyChoice::default();
        run(&mut choice, &[1 << 20], |way, _| if way == Way::Pipeline { 100 } else { 60 });
        assert_eq!([1 << 17, 1 << 22].map(|size| choice.way(size)), [Way::Pipeline, Way::SingleCopy]);
    }

    #[test]
    fn a_pipeline_that_is_sometimes_held_up_or_hardly_slower_stays() {
        let cost = |way, in_a_row: usize| match way {
            Way::Pipeline if !in_a_row.is_multiple_of(3) => 5000,
            Way::Pipeline => 100,
            Way::SingleCopy => 90,
        };
        assert!(run(&mut CopyChoice::default(), &[1 << 18], cost) < 0.005);
    }

    #[test]
    fn messages_in_the_pipeline_together_make_one_timing() {
        let mut choice = CopyChoice::default();
        [1 << 20; 4].into_iter().for_each(|size| choice.expect(size));
        (0..255).for_each(|_| choice.take_fragment(16 << 10, || ()));
        assert_eq!(choice.timings, 0);
        (0..9).for_each(|_| choice.take_fragment(16 << 10, || ()));
        assert_eq!((choice.timings, choice.costs[20].count), (1, 1));
    }
}
