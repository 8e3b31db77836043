//! The examples that compute, in Rust on lull, beside the same programs in C on each other MPI.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Parser;
use lull_monitor::reader::format::number;

use super::in_workspace;
use super::mpi::{Kind, Mpi};
use super::process::{output_of, run_job};
use crate::statistics::median;
use crate::table::{markdown_header, markdown_row};
use crate::turns;

const PEERS: [Kind; 4] = [Kind::Mpich4, Kind::Mpich5, Kind::Openmpi, Kind::Intel];
const DEADLINE: Duration = Duration::from_secs(120);

/// Each program's side and steps: a cube where messages matter, and one where memory does.
const CASES: [(&str, [&str; 2]); 4] = [
    ("fft", ["16", "1500"]),
    ("fft", ["128", "2"]),
    ("stencil", ["16", "20000"]),
    ("stencil", ["128", "80"]),
];

/// Times the examples `fft` and `stencil` on 2 ranks, beside their twins in C on other MPIs.
#[derive(Parser)]
struct Arguments {
    /// How often each runs
    #[arg(long, default_value_t = 7)]
    rounds: u32,
    /// A folder that has the two examples [default: build them]
    #[arg(long, value_name = "FOLDER")]
    examples: Option<PathBuf>,
    /// The `lull` command that starts them [default: build it]
    #[arg(long)]
    lull: Option<PathBuf>,
}

/// Reads the command line, and prints the table.
pub fn main() -> Result<()> {
    let Arguments { rounds, examples, lull } = Arguments::parse();
    let (scratch, lull) = (tempfile::tempdir()?, Mpi::find(Kind::LullRust, lull.as_deref())?);
    let peers = PEERS.map(|kind| Mpi::find(kind, None)).into_iter().collect::<Result<Vec<_>>>()?;
    let titles = [&["Program, ms", lull.kind.title()][..], &PEERS.map(Kind::title), &["Ratio to the best"]];
    println!("{}", markdown_header(&titles.concat()));
    for (name, sizes) in CASES {
        let example = examples.as_ref().map_or_else(|| build_example(name), |it| Ok(it.join(name)))?;
        let mut jobs = vec![job(&lull, &example, sizes)];
        for peer in &peers {
            let program = scratch.path().join(format!("{name}-{}", peer.kind as u8));
            if !program.exists() {
                let source = in_workspace(&format!("benches/programs/{name}.c"));
                output_of(peer.compiler(&source, &program, &peer.prefix.join("lib")).args(["-O3", "-lm"]))?;
            }
            jobs.push(job(peer, &program, sizes));
        }
        let samples = turns::take(jobs.len(), rounds, |index| milliseconds_of(&mut jobs[index]))?;
        let times =
            samples.iter().map(|it| median(it).context("nothing has run")).collect::<Result<Vec<_>>>()?;
        let ratio = times[0] / times[1..].iter().copied().fold(f64::INFINITY, f64::min);
        let cells = times.into_iter().map(number).chain([format!("{ratio:.2}")]);
        println!("{}", markdown_row(&format!("`{name} {}`", sizes.join(" ")), cells));
    }
    Ok(())
}

fn build_example(name: &str) -> Result<PathBuf> {
    let cargo = escargot::CargoBuild::new().manifest_path(in_workspace("Cargo.toml")).release();
    Ok(cargo.package("lull-examples").example(name).run()?.path().into())
}

fn job(mpi: &Mpi, program: &Path, sizes: [&str; 2]) -> Command {
    let mut job = mpi.mpiexec("", false);
    job.args(["-n", "2"]).arg(program).args(sizes);
    job
}

/// The time of its steps, which a program prints once it has verified its result.
fn milliseconds_of(job: &mut Command) -> Result<f64> {
    let (output, _) = run_job(job, DEADLINE)?;
    let seconds =
        output.lines().find_map(|line| line.strip_suffix(" s: verified")?.rsplit(' ').next()?.parse().ok());
    seconds
        .map(|seconds: f64| 1e3 * seconds)
        .with_context(|| format!("it has not verified itself:\n{output}"))
}
