//! Runs `c/bench.c` on lull and on other MPIs in turns, and prints the medians side by side.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use clap::builder::ArgPredicate;

use super::cases::{CASES, Case};
use super::mpi::Kind;
use super::peer::{Figures, Peer};
use super::row::{self, Cell};
use super::{process, targets};
use crate::{distinct, turns};

/// Runs one C benchmark on lull and on other MPIs in turns, and prints the medians as a Markdown table.
///
/// Peers that are missing are installed in ~/.cache/lull-peers, with micromamba and pip.
#[derive(Parser)]
struct Arguments {
    /// The cases to run, by name or by the start of it, as in `latency tcp`; by default all
    cases: Vec<String>,
    /// Print the table of progress and waiting instead, with each target and whether it is met
    #[arg(long, conflicts_with_all = ["baseline", "tuned"])]
    targets: bool,
    /// The MPIs to run; by default only lull with --baseline, and lull and mpich5 with --targets
    #[arg(long, value_delimiter = ',', default_value = "lull,mpich4,mpich5,openmpi,intel")]
    #[arg(default_value_if("baseline", ArgPredicate::IsPresent, "lull"))]
    #[arg(default_value_if("targets", "true", "lull,mpich5"))]
    peers: Vec<Kind>,
    /// Another `lull` command to run in turns, with a column for lull's ratio to it; * marks one beyond the noise
    #[arg(long, value_name = "PATH")]
    baseline: Option<PathBuf>,
    /// How often each MPI runs each case
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// For how many milliseconds a run measures
    #[arg(long, default_value_t = 200, value_parser = clap::value_parser!(u64).range(1..=10_000))]
    millis: u64,
    /// The `lull` command to measure, with `rust-bench` beside it; by default the workspace is built
    #[arg(long, value_name = "PATH")]
    lull: Option<PathBuf>,
    /// Try each peer's usual tunings on each case, and use the best
    #[arg(long)]
    tuned: bool,
    /// Print the figure of every run on standard error
    #[arg(long)]
    verbose: bool,
    /// List the cases
    #[arg(long)]
    list: bool,
}

/// Reads the command line, and prints the table.
pub fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let known: Vec<_> = match arguments.targets {
        true => targets::PARTS.iter().map(|part| (part.name, part.title)).collect(),
        false => CASES.iter().map(|case| (case.name, case.title)).collect(),
    };
    if arguments.list {
        known.iter().for_each(|(name, title)| println!("{name:34} {title}"));
        return Ok(());
    }
    if let Some(word) = arguments.cases.iter().find(|word| !known.iter().any(|it| answers_to(it.0, word))) {
        bail!("there is no case `{word}`; see --list");
    }
    let is_chosen =
        |name: &str| arguments.cases.is_empty() || arguments.cases.iter().any(|word| answers_to(name, word));
    let kinds =
        distinct(arguments.peers.iter().copied().chain(arguments.baseline.as_ref().map(|_| Kind::Baseline)));
    let scratch = tempfile::tempdir()?;
    let prepare = |&kind: &Kind| {
        let given = if kind == Kind::Baseline { &arguments.baseline } else { &arguments.lull };
        Peer::prepare(kind, given.as_deref(), scratch.path())
            .with_context(|| format!("cannot prepare {}", kind.title()))
    };
    let peers = kinds.iter().map(prepare).collect::<Result<Vec<_>>>()?;
    process::keep_two_cores()?;

    if arguments.targets {
        let Arguments { rounds, millis, verbose: is_verbose, .. } = arguments;
        let effort = targets::Effort { rounds, budget: Duration::from_millis(millis), is_verbose };
        return targets::print(&peers, effort, is_chosen);
    }
    println!("{}", row::heading(&kinds));
    let mut failures = 0;
    for case in CASES {
        if is_chosen(case.name) {
            let cells = take_turns(case, &peers, &arguments);
            failures += cells.iter().filter(|(_, cell)| matches!(cell, Cell::Failed)).count();
            println!("{}", row::row(case.title, &cells));
        }
    }
    ensure!(failures == 0, "{failures} of the table's cells failed");
    Ok(())
}

/// Whether `word` is the name, or the part of it before a hyphen.
fn answers_to(name: &str, word: &str) -> bool {
    name.strip_prefix(word).is_some_and(|rest| rest.is_empty() || rest.starts_with('-'))
}

fn take_turns(case: &Case, peers: &[Peer], arguments: &Arguments) -> Vec<(Kind, Cell)> {
    let start = |kind: Kind| (kind, if kind.runs(case) { Cell::Figures(Vec::new()) } else { Cell::NotRun });
    let mut cells: Vec<_> = peers.iter().map(|peer| start(peer.mpi.kind)).collect();
    let budget = Duration::from_millis(arguments.millis);
    let tune = |peer: &Peer| {
        if arguments.tuned && peer.mpi.kind.runs(case) { peer.best_tuning(case, budget / 2) } else { "" }
    };
    let tunings: Vec<_> = peers.iter().map(tune).collect();
    for index in turns::order(peers.len(), arguments.rounds) {
        let (kind, Cell::Figures(figures)) = &mut cells[index] else { continue };
        match peers[index].measure(case, tunings[index], budget) {
            Ok(Figures { result: figure, .. }) => {
                if arguments.verbose {
                    eprintln!("{} on {}: {figure} {}", case.name, kind.title(), tunings[index]);
                }
                figures.push(figure);
            }
            Err(error) => {
                eprintln!("{} on {}: {error:#}", case.name, kind.title());
                cells[index].1 = Cell::Failed;
            }
        }
    }
    cells
}
