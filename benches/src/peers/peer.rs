//! One run of `c/bench.c` on one MPI.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

use super::cases::Case;
use super::mpi::{Kind, Mpi};
use super::{build, in_workspace, process};

/// An MPI, and the benchmark as built for it.
pub struct Peer {
    pub mpi: Mpi,
    program: PathBuf,
}

/// What a run has measured.
#[derive(Clone, Copy)]
pub struct Figures {
    pub result: f64,
    /// In per cent of a core, from the cases that tell.
    pub cpu: Option<f64>,
}

impl Peer {
    /// `lull` is the command for lull's own kinds; without one, the workspace is built.
    pub fn prepare(kind: Kind, lull: Option<&Path>, scratch: &Path) -> Result<Self> {
        let mpi = Mpi::find(kind, lull)?;
        let program = match (kind, lull) {
            (Kind::LullRust, None) => build("lull-benches", "rust-bench")?,
            (Kind::LullRust, Some(lull)) => lull.with_file_name("rust-bench"),
            _ => {
                let program = scratch.join(format!("bench-{}", kind as u8));
                mpi.compile(&in_workspace("benches/c/bench.c"), &program)?;
                program
            }
        };
        Ok(Self { mpi, program })
    }

    /// The figures of these runs are not kept, since the least of several would flatter.
    pub fn best_tuning(&self, case: &Case, budget: Duration) -> &'static str {
        let tunings = self.mpi.kind.tunings().iter();
        let tried = tunings.filter_map(|&it| Some((self.measure(case, it, budget).ok()?.result, it)));
        tried.min_by(|left, right| left.0.total_cmp(&right.0)).map_or("", |(_, tuning)| tuning)
    }

    pub fn measure(&self, case: &Case, tuning: &str, budget: Duration) -> Result<Figures> {
        let mut job = self.mpi.mpiexec(tuning, case.uses_tcp);
        job.args(["-n", &case.ranks.to_string()]).arg(&self.program);
        job.args([case.program, &case.size.to_string(), &budget.as_secs_f64().to_string()]);
        let (output, took) = process::run_job(&mut job, Duration::from_secs(30) + 5 * budget)?;
        let figure = |name| output.lines().find_map(|line| line.strip_prefix(name)?.parse().ok());
        let result = figure("result ").with_context(|| format!("it printed no result:\n{output}"))?;
        let result = if case.times_launch { 1e3 * took.as_secs_f64() } else { result };
        Ok(Figures { result, cpu: figure("cpu ") })
    }
}
