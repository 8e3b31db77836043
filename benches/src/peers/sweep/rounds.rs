//! Running a part: rounds of all its cells, and then more of those that miss their target.

use std::collections::BTreeSet;
use std::path::Path;
use std::slice;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::part::{Failure, Key, Part, Sample};
use super::placement::time_line;
use super::summary::ranked;
use super::workload::{Job, Reading, Workload};
use crate::peers::mpi::{Kind, Mpi};
use crate::peers::process::watch_job;
use crate::turns;

/// lull gets so many times a peer's patience, since a cell without it is a failure and not a gap.
const PATIENCE_WITH_LULL: u32 = 8;
/// How many cells a narrow repeat takes.
const WORST: usize = 10;
const DEADLINE: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy)]
pub struct Effort {
    pub rounds: u32,
    pub repeats: u32,
    /// For each part, on average.
    pub time: Duration,
}

/// A part that is being measured.
pub struct Runner<'a> {
    pub part: Part,
    pub workload: Box<dyn Workload + 'a>,
    pub tests: Vec<String>,
    pub sizes: Vec<u64>,
    pub is_verbose: bool,
}

/// Each round goes through all parts, so that each part meets the machine at several times. It is saved after each.
pub fn run(runners: &mut [Runner<'_>], mpis: &[Mpi], effort: Effort, folder: &Path) -> Result<()> {
    let (start, time) = (Instant::now(), effort.time * runners.len() as u32);
    let mut wide_times = vec![Duration::ZERO; runners.len()];
    for round in 0..effort.rounds.saturating_add(effort.repeats) {
        // Noise explains the worst cells most often, and they cost little, so they are repeated most.
        let most =
            round.checked_sub(effort.rounds).map(|repeat| if repeat % 3 == 2 { usize::MAX } else { WORST });
        let is_narrow = most == Some(WORST);
        for (runner, wide_time) in runners.iter_mut().zip(&mut wide_times) {
            let needed = if is_narrow { *wide_time / 2 } else { *wide_time };
            if round > 0 && start.elapsed() + needed > time {
                continue;
            }
            let took = runner.run_round(mpis, round, most)?;
            if !took.is_zero() {
                eprintln!("round {} of {}: {took:.1?}", round + 1, runner.part.title());
            }
            if !is_narrow {
                *wide_time = took;
            }
            runner.part.save(folder)?;
        }
    }
    Ok(())
}

/// The tests and the sizes of the `most` worst cells that miss their target or mix placements, as far as this MPI could
/// decide them.
fn in_doubt(part: &Part, mpi: Kind, most: usize, tests: &[String], sizes: &[u64]) -> (Vec<String>, Vec<u64>) {
    let open = ranked(slice::from_ref(part)).into_iter().map(|(_, cell, contest)| (cell, contest));
    let open = open.filter(|&(_, it)| part.misses(it) || it.placement.is_none()).take(most);
    let open = open.filter(|(cell, _)| mpi.is_lull() || cell.is_contender(mpi));
    let (open_tests, open_sizes): (BTreeSet<_>, BTreeSet<_>) =
        open.map(|(cell, _)| (cell.key.test(), cell.key.size)).unzip();
    // A test that sets its own size still needs a job, with a size that every suite can run.
    let has_own = open_sizes.iter().any(|size| size.is_none_or(|size| !sizes.contains(&size)));
    let least = sizes.iter().find(|&&size| size >= 8).or(sizes.last()).filter(|_| has_own);
    (
        tests.iter().filter(|test| open_tests.contains(test.as_str())).cloned().collect(),
        sizes
            .iter()
            .filter(|&size| open_sizes.contains(&Some(*size)) || Some(size) == least)
            .copied()
            .collect(),
    )
}

impl Runner<'_> {
    /// Runs all cells, or the `most` worst of those in doubt. Gives the time that this is likely to take again.
    fn run_round(&mut self, mpis: &[Mpi], round: u32, most: Option<usize>) -> Result<Duration> {
        let mpis = Vec::from_iter(mpis.iter().filter(|mpi| self.workload.suits(mpi.kind)));
        let share = |mpi: &&Mpi| match most {
            Some(most) => in_doubt(&self.part, mpi.kind, most, &self.tests, &self.sizes),
            None => (self.tests.clone(), self.sizes.clone()),
        };
        let shares = Vec::from_iter(mpis.iter().map(share));
        let order = turns::order(mpis.len(), round + 1).skip(mpis.len() * round as usize);
        order.map(|index| self.take_turn(mpis[index], shares[index].0.clone(), &shares[index].1)).sum()
    }

    /// Runs the tests that the MPI has not failed yet, and gives the time of the jobs that end well.
    fn take_turn(&mut self, mpi: &Mpi, mut tests: Vec<String>, sizes: &[u64]) -> Result<Duration> {
        tests.retain(|test| !self.part.failures.iter().any(|it| it.mpi == mpi.kind && it.test == *test));
        if tests.is_empty() {
            return Ok(Duration::ZERO);
        }
        self.workload.jobs(mpi, &tests, sizes)?.into_iter().map(|job| self.run_job(mpi, job)).sum()
    }

    fn run_job(&mut self, mpi: &Mpi, mut job: Job) -> Result<Duration> {
        let patience = job.patience * if mpi.kind.is_lull() { PATIENCE_WITH_LULL } else { 1 };
        let before = time_line()?;
        let (output, took) = watch_job(&mut job.command, DEADLINE, patience);
        let (line, time) = ([before, time_line()?], took.as_ref().ok().copied());
        if self.is_verbose {
            eprintln!("{:?}\n{}: {time:.2?}, with a line at {line:?} ns", job.command, mpi.kind.title());
        }
        let (reading, outcome) = match self.workload.read(&job, &output, time) {
            Ok(reading) => (reading, took),
            Err(wrong) => (Reading::default(), Err(wrong)),
        };
        for (index, (key, micros)) in reading.micros.iter().enumerate() {
            let line = reading.lines.get(index).copied().unwrap_or(line);
            self.part.add(key.clone(), mpi.kind, Sample { micros: *micros, line });
        }
        outcome.or_else(|error| {
            let culprits = if output.is_empty() { &job.tests } else { culprit(&job, &reading) };
            // Some peers hang as they finalise. lull may not.
            let culprits = if culprits.is_empty() && mpi.kind.is_lull() { &job.tests } else { culprits };
            self.blame(mpi.kind, culprits, &error.to_string());
            job.tests.retain(|test| !reading.begun.contains(test));
            self.take_turn(mpi, job.tests, &job.sizes)
        })
    }

    fn blame(&mut self, mpi: Kind, tests: &[String], error: &str) {
        let causes = [("did not end in", "too slow"), ("wrong", "a wrong answer")];
        let cause = causes.iter().find(|(words, _)| error.contains(words)).map_or("an error", |it| it.1);
        for test in tests {
            eprintln!("{test} on {}: {cause}", mpi.title());
            self.part.failures.push(Failure { mpi, test: test.clone(), cause: cause.into() });
        }
        if mpi.is_lull() || self.is_verbose {
            eprintln!("{}", last_lines(error));
        }
    }
}

/// The test in which a job stopped, if any. IMB names a test only once it has its first figure.
fn culprit<'a>(job: &'a Job, reading: &Reading) -> &'a [String] {
    let is_last = |key: &Key| key.size.is_none_or(|size| job.sizes.last() == Some(&size));
    let is_done =
        |test: &String| reading.micros.last().is_some_and(|(key, _)| key.test() == test && is_last(key));
    let index = match reading.begun.last() {
        Some(last) => {
            job.tests.iter().position(|test| test == last).map(|at| at + usize::from(is_done(last)))
        }
        None => Some(0),
    };
    index.and_then(|index| job.tests.get(index..=index)).unwrap_or_default()
}

fn last_lines(text: &str) -> &str {
    text.rmatch_indices('\n').nth(10).map_or(text, |(at, _)| &text[at + 1..])
}

#[cfg(test)]
mod tests {
    use super::super::imb::read_tables;
    use super::super::part::tests::part_of;
    use super::*;

    #[test]
    fn a_job_stops_in_the_first_test_that_lacks_a_figure() {
        let job = Job {
            command: std::process::Command::new("true"),
            tests: vec!["A".into(), "B".into()],
            sizes: vec![8, 16],
            patience: Duration::ZERO,
        };
        let table = |test, rows| format!("# Benchmarking {test}\n#bytes t[usec]\n{rows}");
        let (half, whole) = ("8 1.0\n", "8 1.0\n16 1.0\n");
        let outputs =
            ["".into(), table("A", half), table("A", whole), table("A", whole) + &table("B", whole)];
        let culprits = outputs.map(|output| culprit(&job, &read_tables(&output)).concat());
        assert_eq!(culprits, ["A", "A", "B", ""]);
    }

    #[test]
    fn a_miss_is_repeated_by_lull_and_the_peers_that_come_close() {
        let cell = |test, size, lull| {
            [(Kind::Lull, lull), (Kind::Intel, 1.0), (Kind::Mpich5, 9.0)]
                .map(|(mpi, time)| (test, size, mpi, time))
        };
        let part =
            part_of(&[cell("Bcast", 8, 1.04), cell("Bcast", 16, 1.1), cell("Gather", 8, 0.5)].concat());
        let share = |mpi| in_doubt(&part, mpi, WORST, &["Bcast".into(), "Gather".into()], &[8, 16]);
        assert_eq!([share(Kind::Lull), share(Kind::Intel)], [0, 1].map(|_| (vec!["Bcast".into()], vec![16])));
        assert!(share(Kind::Mpich5).0.is_empty());
    }
}
