//! `lull bench` as a library, for strategies that lull does not know.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use lull_monitor::reader::format::printable;
use lull_mpi::{WaitMode, WaitStrategy};

use super::{Bench, BenchRank, Setup};
use crate::cores;
use crate::results::Variant;
use crate::trial::Failure;

/// The status of `lull bench` for bad flags.
const USAGE: u8 = 2;

/// Runs the experiments of `lull bench` on strategies of your own, beside the built-in ones.
///
/// ```no_run
/// use lull_mpi::{Wait, WaitAction};
///
/// fn main() -> std::process::ExitCode {
///     let brief = |wait: &Wait| if wait.yields < 8 { WaitAction::Yield } else { WaitAction::Block(None) };
///     lull_benches::Lab::new().strategy("eight yields", brief).run()
/// }
/// ```
///
/// The program takes the flags of `lull bench`, such as `--html page.html`. The ranks are copies of it, so let `main`
/// do nothing else. With `--hosts` or flags of `lull run`, the `lull` on the `PATH` starts them.
#[derive(Default)]
pub struct Lab {
    strategies: Vec<(String, Box<dyn WaitStrategy>)>,
}

/// Measure what each way to wait gains and costs on this machine
#[derive(Parser)]
struct Arguments {
    #[command(flatten)]
    bench: Bench,
}

/// Those of a copy that is a rank, after [`BenchRank::COMMAND`].
#[derive(Parser)]
struct RankArguments {
    #[arg(long)]
    ranks: usize,
    /// Its place in the lab's list.
    #[arg(long)]
    strategy: Option<usize>,
    #[arg(long)]
    bind: bool,
    #[command(flatten)]
    rank: BenchRank,
}

impl Lab {
    /// One with only the built-in ways to wait.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a strategy, which the results call `name`. Each rank of each job begins with it as it is now.
    pub fn strategy(mut self, name: impl Into<String>, strategy: impl WaitStrategy + 'static) -> Self {
        self.strategies.push((name.into(), Box::new(strategy)));
        self
    }

    /// Reads the command line, measures, and prints or saves the results. It gives the status for `main` to return.
    #[must_use]
    pub fn run(self) -> ExitCode {
        let words: Vec<_> = std::env::args_os().collect();
        let status = match words.get(1).is_some_and(|word| word == BenchRank::COMMAND) {
            true => self.be_rank(RankArguments::parse_from(&words[1..])).map(|()| 0),
            false => self.measure(&Arguments::parse_from(&words).bench, &words),
        };
        ExitCode::from(status.unwrap_or_else(|error| {
            let _nobody_else_to_tell = writeln!(io::stderr(), "lull: {error:#}");
            error.downcast_ref::<Failure>().map_or(USAGE, |failure| failure.status)
        }))
    }

    fn be_rank(self, RankArguments { ranks, strategy, bind, rank }: RankArguments) -> Result<()> {
        let world = lull_mpi::launch(ranks)?;
        if bind {
            cores::bind(world.rank())?;
        }
        if let Some(index) = strategy {
            let (_, strategy) =
                self.strategies.into_iter().nth(index).context("this copy lacks the strategy")?;
            world.set_wait_strategy(strategy);
        }
        rank.run(world)
    }

    fn measure(&self, bench: &Bench, words: &[OsString]) -> Result<u8> {
        let names: Vec<_> = self.strategies.iter().map(|(name, _)| name.as_str()).collect();
        for (index, name) in names.iter().enumerate() {
            let is_taken = name.parse::<WaitMode>().is_ok()
                || name.starts_with("spin=")
                || names[..index].contains(name);
            ensure!(!is_taken, "the name {name:?} is taken; give the strategy another");
            ensure!(
                !name.trim().is_empty() && !name.contains([',', '/']),
                "{name:?} is no name: it needs some text, without `,` or `/`"
            );
        }
        bench.export.check()?;
        let program = words.first().and_then(|path| Path::new(path).file_name());
        let command = program.into_iter().chain(words.iter().skip(1).map(OsString::as_os_str));
        let command: Vec<_> = command.map(|word| printable(&word.to_string_lossy())).collect();
        let results = bench.run(command.join(" "), &names, |setup, variant, trial| {
            let strategy = names.iter().position(|&name| variant.wait.as_deref() == Some(name));
            trial.run_command(&mut job(setup, variant, strategy)?)
        })?;
        bench.export.deliver(&results)?;
        Ok(results.has_failures().into())
    }
}

fn job(setup: &Setup, variant: &Variant, strategy: Option<usize>) -> Result<Command> {
    let (program, ranks) =
        (std::env::current_exe().context("cannot find this program")?, setup.ranks.to_string());
    let launches_itself = setup.flags.is_empty();
    let mut job = Command::new(if launches_itself { program.as_os_str() } else { "lull".as_ref() });
    if !launches_itself {
        job.args(["run", "-n", &ranks, "--map-by", "round-robin"])
            .args(setup.is_bound.then_some("--bind-to=core"));
        job.args(&setup.flags).arg("--").arg(&program);
    }
    job.args(&setup.arguments)
        .args(["--ranks", &ranks])
        .args(strategy.map(|index| format!("--strategy={index}")));
    job.args((launches_itself && setup.is_bound).then_some("--bind"));
    // Until a strategy is installed, its ranks wait in the default way.
    let wait = variant.wait.clone().filter(|_| strategy.is_none());
    job.env("LULL_WAIT", wait.unwrap_or(WaitMode::default().to_string()));
    job.env("LULL_SPIN", variant.spin.map(|spin| spin.to_string()).unwrap_or_default());
    let others = [("LULL_TRANSPORT", &variant.transport), ("LULL_PROGRESS", &variant.progress)];
    job.envs(others.into_iter().filter_map(|(name, value)| Some((name, value.as_ref()?))));
    Ok(job)
}
