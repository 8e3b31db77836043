//! The wide benchmark: IMB, patterns from real codes and whole programs, on lull and on other MPIs.
//!
//! A `part` is one suite in one setting. Its `workload` runs in `rounds` and is saved, and the `summary` and the
//! `heat_map` show all parts that are saved.

mod heat_map;
mod imb;
mod part;
mod patterns;
mod placement;
mod programs;
mod publish;
mod rounds;
mod summary;
mod workload;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::builder::ArgPredicate;
use clap::{Parser, ValueEnum};

use self::part::{Part, Setting, Suite};
use self::rounds::{Effort, Runner};
use self::workload::Stage;
use super::mpi::{Kind, Mpi};
use super::{in_workspace, process};
use crate::distinct;

/// Runs the Intel MPI Benchmarks, patterns from real codes and whole programs on lull and on other MPIs in turns. It
/// prints lull's ratios to the best of the others, and draws a heat map of test against size.
///
/// It needs Debian's mpich and libmpich-dev, and installs the rest in ~/.cache/lull-peers.
#[derive(Parser)]
struct Arguments {
    /// The suites to run; by default all
    suites: Vec<Suite>,
    /// The settings to run them in; by default all
    #[arg(long, value_delimiter = ',')]
    settings: Vec<Setting>,
    /// Only the tests whose names match, in any case, as in `allreduce,*bcast*`
    #[arg(long, value_delimiter = ',')]
    tests: Vec<String>,
    /// These sizes instead of the usual ones, as in `8,64k,1m`, or `all` for 0 and each power of two up to 4m
    #[arg(long, value_parser = parse_sizes)]
    sizes: Option<Sizes>,
    /// The MPIs to run beside lull; by default none with --baseline
    #[arg(long, value_delimiter = ',', default_value = "mpich4,mpich5,openmpi,intel", value_parser = PEERS)]
    #[arg(default_value_if("baseline", ArgPredicate::IsPresent, None))]
    peers: Vec<String>,
    /// The `lull` command to measure; by default the workspace is built
    #[arg(long, value_name = "PATH")]
    lull: Option<PathBuf>,
    /// Another `lull` command to run in turns; without --peers, the ratios are to it
    #[arg(long, value_name = "PATH")]
    baseline: Option<PathBuf>,
    /// How often each MPI runs each test
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// How many more rounds the cells get that miss their target
    #[arg(long, default_value_t = 9)]
    repeats: u32,
    /// The time for each suite in each setting, on average; a round that would outlast the total is not begun
    #[arg(long, default_value_t = 31, value_parser = clap::value_parser!(u64).range(..=86_400))]
    seconds: u64,
    /// Make each measurement so many times as long
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=1000))]
    longer: u32,
    /// Where results are kept, each until it is measured again [default: target/sweep]
    #[arg(long, value_name = "FOLDER")]
    out: Option<PathBuf>,
    /// Run nothing, and show the results that are kept
    #[arg(long)]
    saved: bool,
    /// Print every cell, and not only the worst
    #[arg(long)]
    cells: bool,
    /// Put the table and the heat map of all kept results in docs/performance.md, and the headline in README.md
    #[arg(long)]
    publish: bool,
    /// Print each job's command and time, and the errors of peers
    #[arg(long)]
    verbose: bool,
}

const PEERS: [&str; 4] = ["mpich4", "mpich5", "openmpi", "intel"];

#[derive(Clone)]
struct Sizes(Vec<u64>);

fn parse_sizes(list: &str) -> Result<Sizes> {
    if list == "all" {
        return Ok(Sizes(imb::every_size()));
    }
    let parse = |word: &str| {
        let (digits, unit) = word.split_at(word.find(|it: char| !it.is_ascii_digit()).unwrap_or(word.len()));
        let shift = ["", "k", "m"].iter().position(|it| it.eq_ignore_ascii_case(unit))?;
        digits.parse::<u64>().ok()?.checked_mul(1 << (10 * shift)).filter(|&size| size <= 64 << 20)
    };
    let sizes =
        list.split(',').map(|word| parse(word).with_context(|| format!("`{word}` is no size up to 64m")));
    let mut sizes = distinct(sizes.collect::<Result<Vec<_>>>()?);
    sizes.sort_unstable();
    Ok(Sizes(sizes))
}

/// Whether `name` is `pattern`, in which `*` stands for anything.
fn matches(pattern: &str, name: &str) -> bool {
    let Some((head, tail)) = pattern.split_once('*') else { return pattern.eq_ignore_ascii_case(name) };
    name.get(..head.len()).is_some_and(|start| start.eq_ignore_ascii_case(head))
        && (head.len()..=name.len()).any(|at| name.get(at..).is_some_and(|rest| matches(tail, rest)))
}

impl Arguments {
    fn parts(&self) -> impl Iterator<Item = (Suite, Setting)> {
        part::all().filter(|(suite, setting)| {
            (self.suites.is_empty() || self.suites.contains(suite))
                && (self.settings.is_empty() || self.settings.contains(setting))
        })
    }

    fn has_test(&self, name: &str) -> bool {
        self.tests.is_empty() || self.tests.iter().any(|pattern| matches(pattern, name))
    }

    fn has_cell(&self, cell: &part::Cell) -> bool {
        let sizes = cell.key.size.zip(self.sizes.as_ref());
        self.has_test(cell.key.test()) && sizes.is_none_or(|(size, sizes)| sizes.0.contains(&size))
    }

    fn mpis(&self) -> Result<Vec<Mpi>> {
        let peers = self.peers.iter().filter_map(|name| Kind::from_str(name, false).ok());
        let kinds =
            [Kind::Lull].into_iter().chain(self.baseline.as_ref().map(|_| Kind::Baseline)).chain(peers);
        let find = |kind| {
            let given = if kind == Kind::Baseline { &self.baseline } else { &self.lull };
            Mpi::find(kind, given.as_deref()).with_context(|| format!("cannot prepare {}", kind.title()))
        };
        distinct(kinds).into_iter().map(find).collect()
    }
}

/// Reads the command line, measures, and prints the table.
pub fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let folder = arguments.out.clone().unwrap_or_else(|| in_workspace("target").join("sweep"));
    fs::create_dir_all(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
    if !arguments.saved {
        measure(&arguments, &folder)?;
    }
    let load = |(suite, setting)| Part::load(&folder, suite, setting);
    let mut kept = part::all().map(load).collect::<Result<Vec<_>>>()?;
    kept.retain(|part| !part.is_empty());
    let [cells, picture] = ["cells.md", "heat-map.svg"].map(|name| folder.join(name));
    fs::write(&cells, summary::every_cell(&kept))?;
    fs::write(&picture, heat_map::draw(&kept))?;
    if arguments.publish {
        publish::write(&kept)?;
    }

    kept.retain(|part| arguments.parts().any(|chosen| chosen == (part.suite, part.setting)));
    for part in &mut kept {
        part.cells.retain(|cell| arguments.has_cell(cell));
        part.failures.retain(|failure| arguments.has_test(&failure.test));
    }
    kept.retain(|part| !part.is_empty());
    ensure!(!kept.is_empty(), "no test of these suites and settings has a result in {}", folder.display());
    let details = if arguments.cells { summary::every_cell(&kept) } else { summary::worst_cells(&kept, 25) };
    println!("{}\n{details}{}", summary::table(&kept), summary::failures(&kept));
    println!("\nEvery cell: {}\nHeat map: {}", cells.display(), picture.display());
    let failures = kept.iter().flat_map(|part| &part.failures).filter(|it| it.mpi == Kind::Lull).count();
    ensure!(failures == 0, "lull failed {failures} tests");
    Ok(())
}

fn measure(arguments: &Arguments, folder: &Path) -> Result<()> {
    let (mpis, scratch) = (arguments.mpis()?, tempfile::tempdir()?);
    process::keep_two_cores()?;
    let Arguments { rounds, repeats, seconds, longer, verbose: is_verbose, .. } = *arguments;
    let mut runners = Vec::new();
    for (suite, setting) in arguments.parts() {
        let workload = workload::prepare(suite, Stage { setting, longer, scratch: scratch.path() })?;
        let tests = Vec::from_iter(workload.tests().into_iter().filter(|test| arguments.has_test(test)));
        let sizes = arguments.sizes.clone().map_or_else(|| workload.sizes(), |sizes| sizes.0);
        if !tests.is_empty() {
            runners.push(Runner { part: Part::new(suite, setting), workload, tests, sizes, is_verbose });
        }
    }
    rounds::run(&mut runners, &mpis, Effort { rounds, repeats, time: Duration::from_secs(seconds) }, folder)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tests_are_chosen_by_name_or_pattern() {
        let chosen = |pattern| ["Bcast", "Ibcast", "Ibcast_pure"].map(|name| matches(pattern, name));
        assert_eq!(chosen("bcast"), [true, false, false]);
        assert_eq!(chosen("*bcast"), [true, true, false]);
        assert_eq!(chosen("i*_*"), [false, false, true]);
    }

    #[test]
    fn sizes_have_units_and_a_limit() {
        assert_eq!(parse_sizes("1M,8,64k,8").unwrap().0, [8, 65536, 1 << 20]);
        assert!(["", "8q", "k", "65m", "-1"].iter().all(|list| parse_sizes(list).is_err()));
    }
}
