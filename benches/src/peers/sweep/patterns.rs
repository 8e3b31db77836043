//! Patterns from real codes, which `c/patterns/main.c` times and checks.

use std::time::Duration;

use anyhow::Result;

use super::imb::read_tables;
use super::part::Setting;
use super::workload::{Job, Reading, Stage, Workload};
use crate::peers::in_workspace;
use crate::peers::mpi::{Kind, Mpi};

/// Each line has the form `PATTERN(name, ...)`, or is no pattern.
const LIST: &str = include_str!("../../../c/patterns/list.h");
const SECONDS_A_CELL: f64 = 0.003;

pub struct Patterns<'a>(pub Stage<'a>);

impl Workload for Patterns<'_> {
    fn tests(&self) -> Vec<String> {
        let names = LIST.lines().filter_map(|line| Some(line.strip_prefix("PATTERN(")?.split_once(',')?.0));
        let suits = |name: &&str| match self.0.setting {
            Setting::Pair => true,
            // Ranks that are joined by TCP stand for hosts, which share no memory.
            Setting::Tcp if *name == "make_window_shared" => false,
            _ => !name.starts_with("local_"),
        };
        names.filter(suits).map(Into::into).collect()
    }

    fn sizes(&self) -> Vec<u64> {
        match self.0.setting {
            Setting::Pair => vec![8, 512, 8 << 10, 128 << 10, 1 << 20],
            _ => vec![8, 8 << 10, 128 << 10],
        }
    }

    fn suits(&self, mpi: Kind) -> bool {
        self.0.suits(mpi)
    }

    fn jobs(&self, mpi: &Mpi, tests: &[String], sizes: &[u64]) -> Result<Vec<Job>> {
        let Self(stage) = self;
        let program = stage.scratch.join(format!("patterns-{}", mpi.kind as u8));
        if !program.exists() {
            mpi.compile(&in_workspace("benches/c/patterns/main.c"), &program)?;
        }
        let job = |tests: &[String]| {
            let mut command = stage.mpiexec(mpi, stage.setting.ranks());
            command.arg(&program).arg((SECONDS_A_CELL * f64::from(stage.longer)).to_string());
            command.arg(Vec::from_iter(sizes.iter().map(u64::to_string)).join(",")).args(tests);
            command.env("LINE_FILE", stage.scratch.join("line"));
            stage.job(command, tests, sizes)
        };
        let mut tests = tests.to_vec();
        if (mpi.kind, stage.setting) == (Kind::Openmpi, Setting::Tcp) {
            // It reaches these windows through shared memory, whatever the transport.
            tests.retain(|test| !test.ends_with("_allocated"));
        }
        // A job with threads asks for `MPI_THREAD_MULTIPLE`, which the other patterns should not pay for.
        let has_threads = |test: &String| test.starts_with("threads_");
        Ok(tests.chunk_by(|a, b| has_threads(a) == has_threads(b)).map(job).collect())
    }

    fn read(&self, _: &Job, output: &str, _: Option<Duration>) -> Result<Reading> {
        Ok(read_tables(output))
    }
}
