//! What each suite provides.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;

use super::imb::Imb;
use super::part::{Key, Setting, Suite};
use super::patterns::Patterns;
use super::programs::Programs;
use crate::peers::mpi::{Kind, Mpi};

/// One suite, ready to run in one setting.
pub trait Workload {
    fn tests(&self) -> Vec<String>;

    /// Those that run by default.
    fn sizes(&self) -> Vec<u64>;

    fn suits(&self, mpi: Kind) -> bool;

    /// Between them, they run these tests at these sizes.
    fn jobs(&self, mpi: &Mpi, tests: &[String], sizes: &[u64]) -> Result<Vec<Job>>;

    /// `took` is the time of a job that ended well. An error tells of a wrong answer.
    fn read(&self, job: &Job, output: &str, took: Option<Duration>) -> Result<Reading>;
}

pub struct Job {
    pub command: Command,
    pub tests: Vec<String>,
    pub sizes: Vec<u64>,
    /// For how long it may print nothing.
    pub patience: Duration,
}

/// What a job has printed.
#[derive(Default)]
pub struct Reading {
    pub micros: Vec<(Key, f64)>,
    /// The times of a cache line around each of those, if the job has taken them itself.
    pub lines: Vec<[u32; 2]>,
    /// The tests that it came to, in order.
    pub begun: Vec<String>,
}

/// The conditions in which a suite runs.
#[derive(Clone, Copy)]
pub struct Stage<'a> {
    pub setting: Setting,
    /// The factor on the length of each measurement.
    pub longer: u32,
    pub scratch: &'a Path,
}

impl Stage<'_> {
    /// A command that lacks only the program and its arguments.
    pub fn mpiexec(&self, mpi: &Mpi, ranks: usize) -> Command {
        let mut command = mpi.mpiexec("", self.setting == Setting::Tcp);
        command.args(["-n", &ranks.to_string()]).current_dir(self.scratch);
        command
    }

    /// Whether an MPI would finish thousands of operations.
    pub fn suits(&self, mpi: Kind) -> bool {
        self.setting != Setting::Crowded || !mpi.never_yields()
    }

    /// For a job that prints a line after each measurement.
    pub fn job(&self, command: Command, tests: &[String], sizes: &[u64]) -> Job {
        let patience = Duration::from_secs(2) + Duration::from_millis(500) * self.longer;
        Job { command, tests: tests.into(), sizes: sizes.into(), patience }
    }
}

pub fn prepare(suite: Suite, stage: Stage<'_>) -> Result<Box<dyn Workload + '_>> {
    Ok(match suite {
        Suite::Patterns => Box::new(Patterns(stage)),
        Suite::Programs => Box::new(Programs(stage)),
        _ => Box::new(Imb::install(suite, stage)?),
    })
}
