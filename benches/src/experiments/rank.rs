//! A rank of `lull bench`. Each figure is printed as its measure, parameter and value, and each bin of a
//! histogram with its count after that.

use std::cell::RefCell;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use lull_monitor::thread_time;
use lull_mpi::op::Sum;
use lull_mpi::{WaitMode, World};
use nix::sched::sched_getcpu;
use nix::time::{ClockId, clock_gettime};

use super::arrivals::Pattern;
use super::{BenchRank, Experiment};
use crate::energy::Meter;
use crate::results::measure::{self, Measure};
use crate::statistics::median;
use crate::{cores, distinct, timing};

/// How many messages a stream sends before it waits for an answer, at most, and how many bytes.
const IN_FLIGHT: usize = 64;
const IN_FLIGHT_BYTES: usize = 8 << 20;
const LARGE_COLLECTIVE: usize = 64 << 10;
/// How often the rank beside a neighbour gets a message.
const TRICKLE: Duration = Duration::from_millis(1);

/// What begins a line that is a sentence for the results.
pub const NOTE: &str = "note: ";

impl BenchRank {
    /// Takes this rank's part in each experiment.
    pub fn run(&self, world: World) -> Result<()> {
        use Experiment::{Bursty, Idle, Random, Steady};
        let has_meter = world.rank() == 1
            && self.experiments.iter().any(|it| [Steady, Random, Bursty, Idle].contains(it));
        let meter = RefCell::new(has_meter.then(|| Meter::new(&self.scope.sysfs)));
        let rank = Rank { world, time: Duration::from_millis(self.scope.time), meter };
        let sizes = distinct(&self.scope.sizes);
        let arrivals =
            |pattern| distinct(&self.scope.gaps).into_iter().try_for_each(|&gap| rank.arrivals(pattern, gap));
        self.experiments.iter().try_for_each(|experiment| match experiment {
            Experiment::Latency => sizes.iter().try_for_each(|&&size| rank.latency(size)),
            Experiment::Bandwidth => sizes.iter().try_for_each(|&&size| {
                rank.stream(size).map(|each| rank.say(0, measure::BANDWIDTH, size, size as f64 / each))
            }),
            Experiment::Rate => rank.stream(8).map(|each| rank.say(0, measure::MESSAGE_RATE, 0, 1.0 / each)),
            Experiment::Wake => rank.wake(&distinct(self.scope.idle.iter().copied())),
            Experiment::Steady => arrivals(Pattern::Steady),
            Experiment::Random => arrivals(Pattern::Random),
            Experiment::Bursty => arrivals(Pattern::Bursty),
            Experiment::Overlap => rank.overlap(),
            Experiment::Idle => rank.idle(),
            Experiment::Neighbour => rank.neighbour(),
            Experiment::Collectives => rank.collectives(),
            Experiment::Crowding => {
                rank.allreduce(8).map(|each| rank.say(0, measure::CROWDED, rank.world.size() as u64, each))
            }
            Experiment::Startup => Ok(()),
        })?;
        rank.meter.borrow().iter().for_each(|meter| println!("{NOTE}{}", meter.note()));
        Ok(())
    }
}

pub(super) struct Rank {
    pub world: World,
    /// About how long each figure is measured for.
    pub time: Duration,
    /// Only a rank that measures energy has one.
    meter: RefCell<Option<Meter>>,
}

/// What a rank spent on some work.
pub(super) struct Spent {
    /// In per cent of a core.
    pub cpu: f64,
    /// Of its whole host.
    pub watts: Option<f64>,
}

/// Keeps the core busy, and makes no call to MPI.
pub(super) fn compute_for(time: Duration) {
    let began = Instant::now();
    while began.elapsed() < time {}
}

/// Runs `work`, and gives the percentage of that time for which this process had a core.
fn with_cpu<T>(work: impl FnOnce() -> T) -> (T, f64) {
    let used = || clock_gettime(ClockId::CLOCK_PROCESS_CPUTIME_ID).map_or(Duration::ZERO, Duration::from);
    let (began, before) = (Instant::now(), used());
    let result = work();
    (result, (100.0 * (used() - before).div_duration_f64(began.elapsed())).min(100.0))
}

impl Rank {
    /// If `work` is long, it keeps the meter up.
    pub fn spend(&self, work: impl FnOnce(&mut Meter) -> Result<()>) -> Result<Spent> {
        let mut meter = self.meter.borrow_mut();
        let meter = meter.as_mut().expect("the rank that waits has a meter");
        let began = Instant::now();
        meter.start();
        let (outcome, cpu) = with_cpu(|| work(meter));
        outcome
            .map(|()| Spent { cpu, watts: meter.stop().map(|joules| joules / began.elapsed().as_secs_f64()) })
    }

    pub fn say(&self, speaker: usize, measure: &Measure, parameter: u64, value: f64) {
        if self.world.rank() == speaker {
            println!("{} {parameter} {value}", measure.key);
        }
    }

    pub fn is_first(&self) -> bool {
        self.world.rank() == 0
    }

    pub fn send(&self, data: &[u8]) -> Result<()> {
        Ok(self.world.send(data, 1 - self.world.rank(), 0)?)
    }

    pub fn receive(&self, into: &mut [u8]) -> Result<()> {
        Ok(self.world.receive_into(into, 1 - self.world.rank(), 0).map(drop)?)
    }

    fn round_trip(&self, data: &mut [u8]) -> Result<()> {
        if self.is_first() {
            self.send(data).and_then(|()| self.receive(data))
        } else {
            self.receive(data).and_then(|()| self.send(data))
        }
    }

    fn time_each(&self, step: impl FnMut() -> Result<()>) -> Result<f64> {
        timing::mean_step(&self.world, self.time, step)
    }

    fn latency(&self, size: u64) -> Result<()> {
        let mut data = vec![1; size as usize];
        self.time_each(|| self.round_trip(&mut data))
            .map(|trip| self.say(0, measure::LATENCY, size, trip / 2.0))
    }

    /// The microseconds for each message.
    fn stream(&self, size: u64) -> Result<f64> {
        let (mut data, in_flight) =
            (vec![1; size as usize], (IN_FLIGHT_BYTES / size as usize).clamp(1, IN_FLIGHT));
        let batch = self.time_each(|| match self.is_first() {
            true => (0..in_flight).try_for_each(|_| self.send(&data)).and_then(|()| self.receive(&mut [])),
            false => (0..in_flight).try_for_each(|_| self.receive(&mut data)).and_then(|()| self.send(&[])),
        })?;
        Ok(batch / in_flight as f64)
    }

    /// A sleep ends the spin budget that the large messages of other experiments have earned.
    pub fn forget_large_messages(&self) -> Result<()> {
        self.world.with_wait_mode(WaitMode::Block, || self.trips_after(TRICKLE, 1)).map(drop)
    }

    /// Rank 0 computes while rank 1 idles, and polls for the answer. So the way back is one between polling ranks.
    fn wake(&self, idle_times: &[u64]) -> Result<()> {
        self.forget_large_messages()?;
        let (way_back, _) =
            self.world.with_wait_mode(WaitMode::Poll, || self.trips_after(Duration::ZERO, 50))?;
        for &idle in idle_times {
            let count = (2 * self.time.as_micros() as u64 / (idle + 10)).max(5);
            let mode = if self.is_first() { WaitMode::Poll } else { self.world.wait_mode() };
            let (trip, cpu) =
                self.world.with_wait_mode(mode, || self.trips_after(Duration::from_micros(idle), count))?;
            self.say(0, measure::WAKE_DELAY, idle, trip - way_back.min(trip) / 2.0);
            self.say(1, measure::WAKE_CPU, idle, cpu);
        }
        Ok(())
    }

    /// The median microseconds of round trips that each follow a pause, and this rank's percentage of CPU.
    fn trips_after(&self, pause: Duration, count: u64) -> Result<(f64, f64)> {
        let trip = |_| {
            compute_for(if self.is_first() { pause } else { Duration::ZERO });
            let began = Instant::now();
            self.round_trip(&mut [0; 8]).map(|()| 1e6 * began.elapsed().as_secs_f64())
        };
        (0..1 + count / 8).try_for_each(|index| trip(index).map(drop))?;
        let (trips, cpu) = with_cpu(|| (0..count).map(trip).collect::<Result<Vec<_>>>());
        Ok((median(&trips?).unwrap_or(0.0), cpu))
    }

    fn idle(&self) -> Result<()> {
        self.world.barrier()?;
        if self.is_first() {
            thread::sleep(5 * self.time);
            return self.send(&[]);
        }
        let Spent { cpu, watts } = self.spend(|_| self.receive(&mut []))?;
        self.say(1, measure::IDLE_CPU, 0, cpu);
        watts.into_iter().for_each(|watts| self.say(1, measure::IDLE_POWER, 0, watts));
        Ok(())
    }

    /// A thread computes on the core of rank 1, which waits for a trickle of messages.
    fn neighbour(&self) -> Result<()> {
        self.world.barrier()?;
        let mut messages = 0..5 * self.time.as_millis() / TRICKLE.as_millis();
        if self.is_first() {
            return messages.try_for_each(|_| self.send(&[]).map(|()| thread::sleep(TRICKLE)));
        }
        let allowed = cores::allowed()?;
        cores::confine_to(&[sched_getcpu()?])?;
        let (is_over, began) = (AtomicBool::new(false), Instant::now());
        let (received, used) = thread::scope(|scope| {
            let neighbour = scope.spawn(|| {
                while !is_over.load(Relaxed) {
                    std::hint::spin_loop();
                }
                thread_time()
            });
            let received = messages.try_for_each(|_| self.receive(&mut []));
            is_over.store(true, Relaxed);
            (received, neighbour.join().expect("it does not panic"))
        });
        let lost = 100.0 * (1.0 - used as f64 / began.elapsed().as_nanos() as f64);
        cores::confine_to(&allowed)?;
        received.map(|()| self.say(1, measure::NEIGHBOUR_LOSS, 0, lost.max(0.0)))
    }

    fn collectives(&self) -> Result<()> {
        self.say(0, measure::BARRIER, 0, self.time_each(|| Ok(self.world.barrier()?))?);
        for size in [8, LARGE_COLLECTIVE] {
            self.say(0, measure::ALLREDUCE, size as u64, self.allreduce(size)?);
        }
        // The root moves on, so that none can run ahead.
        let (mut data, mut roots) = (vec![1_u8; LARGE_COLLECTIVE], (0..self.world.size()).cycle());
        let each =
            self.time_each(|| Ok(self.world.broadcast_into(&mut data[..], roots.next().unwrap_or(0))?))?;
        self.say(0, measure::BROADCAST, LARGE_COLLECTIVE as u64, each);
        Ok(())
    }

    fn allreduce(&self, size: usize) -> Result<f64> {
        let (ones, mut sums) = (vec![1.0_f64; size / 8], vec![0.0_f64; size / 8]);
        self.time_each(|| Ok(self.world.all_reduce_into(&ones[..], &mut sums[..], Sum)?))
    }
}
