//! The flags of `lull bench`, which a [`Lab`](crate::Lab) takes too.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Result, anyhow, ensure};
use clap::{Args, ValueEnum, value_parser};
use lull_core::config::settings;

use crate::results::Export;

const LARGEST_MESSAGE: usize = 1 << 30;

/// What `--only` chooses from.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
#[allow(missing_docs, reason = "clap would print them, and docs/benchmarking.md has the list")]
pub enum Experiment {
    Latency,
    Bandwidth,
    Rate,
    Wake,
    Steady,
    Random,
    Bursty,
    Overlap,
    Idle,
    #[value(alias = "neighbor")]
    Neighbour,
    Collectives,
    Crowding,
    #[value(alias = "start-up")]
    Startup,
}

/// What to measure.
#[derive(Args)]
#[command(about = None)]
pub struct Bench {
    /// The experiments to run [default: all]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    pub(super) only: Vec<Experiment>,
    /// The ways to wait, as in block,predict,poll:20us+block [default: each named mode]
    #[arg(long, value_name = "MODES")]
    pub(super) wait: Option<String>,
    /// Fixed spin budgets to try as well, in microseconds [default: 10,1000, or none with --wait]
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = value_parser!(u64).range(..=10_000_000))]
    pub(super) spin: Option<Vec<u64>>,
    /// The progress modes, as in auto,calls [default: the one in force]
    #[arg(long, value_name = "MODES")]
    pub(super) progress: Option<String>,
    /// The transports
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "auto,tcp", value_parser = ["auto", "tcp"])]
    pub(super) transport: Vec<String>,
    /// How often to run each variant
    #[arg(short, long, value_name = "N", default_value_t = 3, value_parser = value_parser!(u32).range(1..=1000))]
    pub(super) repeat: u32,
    /// The ranks in collectives [default: one for each core, from 2 to 16]
    #[arg(short = 'n', long, value_name = "N", value_parser = value_parser!(u32).range(2..))]
    pub(super) ranks: Option<u32>,
    /// Deal the ranks to these hosts in turn, as in a,b
    #[arg(short = 'H', long, value_name = "LIST")]
    pub(super) hosts: Option<String>,
    #[command(flatten)]
    pub(super) scope: Scope,
    /// Further flags of `lull run`, such as --rsh or --stage
    #[arg(last = true, value_name = "FLAGS")]
    pub(super) flags: Vec<OsString>,
    /// Where the results go.
    #[command(flatten)]
    pub export: Export,
}

/// What the ranks must be told.
#[derive(Args)]
#[command(about = None)]
pub(super) struct Scope {
    /// The sizes of messages for latency and bandwidth
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "8,1K,64K,1M", value_parser = size)]
    pub sizes: Vec<u64>,
    /// The idle times before a wake-up, in microseconds
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "10,100,1000,10000")]
    #[arg(value_parser = value_parser!(u64).range(1..=10_000_000))]
    pub idle: Vec<u64>,
    /// The mean gaps between steady, random and bursty arrivals, in microseconds
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "1000")]
    #[arg(value_parser = value_parser!(u64).range(1..=10_000_000))]
    pub gaps: Vec<u64>,
    /// About how many milliseconds each figure is measured for; arrivals take 20 times as long
    #[arg(long, value_name = "MS", default_value_t = 10, value_parser = value_parser!(u64).range(1..=60_000))]
    pub time: u64,
    /// Where sysfs is mounted, for its energy counters
    #[arg(long, value_name = "FOLDER", default_value = "/sys")]
    pub sysfs: PathBuf,
}

fn size(text: &str) -> Result<u64> {
    let bytes = settings::size(text.trim()).map_err(|error| anyhow!("{}", error.cause()))?;
    ensure!((1..=LARGEST_MESSAGE).contains(&bytes), "a message has from 1 byte to 1G");
    Ok(bytes as u64)
}

/// What each rank of a job is told.
#[derive(Args)]
#[command(about = None)]
pub struct BenchRank {
    #[command(flatten)]
    pub(super) scope: Scope,
    /// In the order in which they run
    pub(super) experiments: Vec<Experiment>,
}

impl BenchRank {
    /// The first argument of a program that is to be one.
    pub const COMMAND: &str = "bench-rank";

    /// The arguments that tell a rank these things.
    pub(super) fn words(scope: &Scope, experiments: &[Experiment]) -> Vec<OsString> {
        let list = |values: &[u64]| values.iter().map(u64::to_string).collect::<Vec<_>>().join(",");
        let flags = [
            Self::COMMAND.into(),
            format!("--sizes={}", list(&scope.sizes)),
            format!("--idle={}", list(&scope.idle)),
            format!("--gaps={}", list(&scope.gaps)),
            format!("--time={}", scope.time),
        ];
        let sysfs = ["--sysfs".as_ref(), scope.sysfs.as_os_str()].join("=".as_ref());
        let names = experiments.iter().filter_map(|it| Some(it.to_possible_value()?.get_name().into()));
        flags.map(Into::into).into_iter().chain([sysfs]).chain(names).collect()
    }
}
