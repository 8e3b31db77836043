//! Running a part: rounds of all its cells, and then more of those that miss their target.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::part::{CONTENDER, Cell, Failure, MIXED, Part, Sample};
use super::placement::time_line;
use super::workload::{Reading, Workload};
use crate::peers::mpi::{Kind, Mpi};
use crate::peers::process::watch_job;
use crate::turns;

/// lull gets so many times a peer's patience, since a cell without it is a failure and not a gap.
const PATIENCE_WITH_LULL: u32 = 8;
const DEADLINE: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy)]
pub struct Effort {
    pub rounds: u32,
    pub repeats: u32,
    pub time: Duration,
    pub is_verbose: bool,
}

struct Runner<'a> {
    part: &'a mut Part,
    workload: &'a dyn Workload,
    is_verbose: bool,
}

/// Fills `part` with these tests at these sizes.
pub fn run(
    part: &mut Part,
    workload: &dyn Workload,
    mpis: &[Mpi],
    (tests, sizes): (&[String], &[u64]),
    effort: Effort,
) -> Result<()> {
    let mpis = Vec::from_iter(mpis.iter().filter(|mpi| workload.suits(mpi.kind)));
    let mut runner = Runner { part, workload, is_verbose: effort.is_verbose };
    let (start, mut last_round, mut rounds) = (Instant::now(), Duration::ZERO, 0);
    while rounds < effort.rounds.saturating_add(effort.repeats) {
        let is_repeat = rounds >= effort.rounds;
        let share = |mpi: &&Mpi| match is_repeat {
            true => in_doubt(runner.part, mpi.kind, tests, sizes),
            false => (tests.into(), sizes.into()),
        };
        let shares = Vec::from_iter(mpis.iter().map(share));
        let is_late = rounds > 0 && start.elapsed() + last_round > effort.time;
        if is_late || shares.iter().all(|(tests, _)| tests.is_empty()) {
            break;
        }
        last_round = Duration::ZERO;
        for index in turns::order(mpis.len(), rounds + 1).skip(mpis.len() * rounds as usize) {
            last_round += runner.take_turn(mpis[index], &shares[index].0, &shares[index].1)?;
        }
        rounds += 1;
    }
    eprintln!("{}: {rounds} rounds in {:.0} s", runner.part.title(), start.elapsed().as_secs_f64());
    Ok(())
}

/// The tests and the sizes of the cells that miss their target or mix placements, and which this MPI could decide.
fn in_doubt(part: &Part, mpi: Kind, tests: &[String], sizes: &[u64]) -> (Vec<String>, Vec<u64>) {
    let decides = |cell: &Cell, best: f64| {
        mpi.is_lull() || cell.median(mpi, None).is_some_and(|median| median < CONTENDER * best)
    };
    let open = part
        .contests(None)
        .filter(|&(cell, it)| (part.misses(it) || it.cores == MIXED) && decides(cell, it.theirs));
    let (open_tests, open_sizes): (BTreeSet<_>, BTreeSet<_>) =
        open.map(|(cell, _)| (cell.key.test(), cell.key.size)).unzip();
    // The least size stands for those that a test sets itself.
    let has_own = open_sizes.iter().any(|size| size.is_none_or(|size| !sizes.contains(&size)));
    let least = sizes.iter().find(|&&size| size >= 4).filter(|_| has_own);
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
    /// Runs the tests that the MPI has not failed yet, and gives the time that this is likely to take again.
    fn take_turn(&mut self, mpi: &Mpi, tests: &[String], sizes: &[u64]) -> Result<Duration> {
        let has_failed = |test| self.part.failures.iter().any(|it| it.mpi == mpi.kind && it.test == test);
        let tests = Vec::from_iter(tests.iter().filter(|&test| !has_failed(test.clone())).cloned());
        if tests.is_empty() {
            return Ok(Duration::ZERO);
        }
        let mut time = Duration::ZERO;
        for mut job in self.workload.jobs(mpi, &tests, sizes)? {
            let patience = job.patience * if mpi.kind.is_lull() { PATIENCE_WITH_LULL } else { 1 };
            let before = time_line()?;
            let (output, took) = watch_job(&mut job.command, DEADLINE, patience);
            let line = [before, time_line()?];
            if self.is_verbose {
                eprintln!("{:?}\n{}: {took:.2?}, with a line at {line:?} ns", job.command, mpi.kind.title());
            }
            let (Reading { micros, begun }, outcome) =
                match self.workload.read(&job, &output, took.as_ref().ok().copied()) {
                    Ok(reading) => (reading, took),
                    Err(wrong) => (Reading::default(), Err(wrong)),
                };
            micros
                .into_iter()
                .for_each(|(key, micros)| self.part.add(key, mpi.kind, Sample { micros, line }));
            time += match outcome {
                Ok(took) => took,
                Err(error) => {
                    let culprits = begun.last().map_or(&job.tests[..], std::slice::from_ref);
                    self.blame(mpi.kind, culprits, &error.to_string());
                    job.tests.retain(|test| !begun.contains(test));
                    self.take_turn(mpi, &job.tests, &job.sizes)?
                }
            };
        }
        Ok(time)
    }

    fn blame(&mut self, mpi: Kind, tests: &[String], error: &str) {
        let cause = match error.rsplit_once("did not end in") {
            Some(_) => "too slow",
            None if error.contains("wrong") => "a wrong answer",
            None => "an error",
        };
        let details = if mpi.is_lull() || self.is_verbose { format!("\n{}", last_lines(error)) } else { String::new() };
        eprintln!("{} on {}: {cause}{details}", tests.join(", "), mpi.title());
        self.part.failures.extend(tests.iter().map(|test| Failure {
            mpi,
            test: test.clone(),
            cause: cause.into(),
        }));
    }
}

fn last_lines(text: &str) -> &str {
    text.rmatch_indices('\n').nth(10).map_or(text, |(at, _)| &text[at + 1..])
}

#[cfg(test)]
mod tests {
    use super::super::part::tests::part_of;
    use super::*;

    #[test]
    fn a_miss_is_repeated_by_lull_and_the_peers_that_come_close() {
        let cell = |test, size, lull| {
            [(Kind::Lull, lull), (Kind::Intel, 1.0), (Kind::Mpich5, 9.0)]
                .map(|(mpi, time)| (test, size, mpi, time))
        };
        let part =
            part_of(&[cell("Bcast", 8, 1.04), cell("Bcast", 16, 1.1), cell("Gather", 8, 0.5)].concat());
        let share = |mpi| in_doubt(&part, mpi, &["Bcast".into(), "Gather".into()], &[8, 16]);
        assert_eq!([share(Kind::Lull), share(Kind::Intel)], [0, 1].map(|_| (vec!["Bcast".into()], vec![16])));
        assert!(share(Kind::Mpich5).0.is_empty());
    }
}
