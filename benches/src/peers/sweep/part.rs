//! One suite in one setting: its samples, their ratios, and the file that keeps them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result};
use clap::ValueEnum;
use lull_monitor::reader::format::bytes;
use serde::{Deserialize, Serialize};

use super::placement::Placement;
use crate::peers::mpi::Kind;
use crate::statistics::median;

#[derive(Clone, Copy, PartialEq, ValueEnum, Serialize, Deserialize)]
pub enum Suite {
    Mpi1,
    Nbc,
    Rma,
    P2p,
    Mt,
    Patterns,
    Programs,
}

#[derive(Clone, Copy, PartialEq, ValueEnum, Serialize, Deserialize)]
pub enum Setting {
    /// 2 ranks on 2 cores
    Pair,
    /// The same with IMB's -off_cache
    OffCache,
    /// 8 ranks on 2 cores; for IMB-MT, 2 ranks of 2 threads
    Crowded,
    /// 2 ranks over TCP
    Tcp,
}

impl Suite {
    pub fn title(self) -> &'static str {
        ["IMB-MPI1", "IMB-NBC", "IMB-RMA", "IMB-P2P", "IMB-MT", "Patterns", "Programs"][self as usize]
    }

    /// The most that the geometric mean of its ratios should be.
    pub fn target(self, setting: Setting) -> f64 {
        match self {
            Self::Programs if setting == Setting::Crowded => 0.9,
            Self::Programs => 1.0,
            Self::Patterns => 0.7,
            _ => 0.8,
        }
    }
}

impl Setting {
    pub fn title(self) -> &'static str {
        ["2 ranks", "off cache", "crowded", "TCP"][self as usize]
    }

    pub fn ranks(self) -> usize {
        if self == Self::Crowded { 8 } else { 2 }
    }
}

/// Each suite in each of its settings.
pub fn all() -> impl Iterator<Item = (Suite, Setting)> {
    let with_settings = |&suite| Setting::value_variants().iter().map(move |&setting| (suite, setting));
    Suite::value_variants().iter().flat_map(with_settings).filter(|&(suite, setting)| match setting {
        Setting::OffCache => matches!(suite, Suite::Mpi1 | Suite::Nbc | Suite::Rma),
        Setting::Tcp => suite != Suite::Programs,
        Setting::Pair | Setting::Crowded => true,
    })
}

/// What a cell measures.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Key {
    /// The test's name and, if it gives several figures, a space and which of them this is.
    pub row: String,
    pub size: Option<u64>,
}

impl Key {
    pub fn test(&self) -> &str {
        self.row.split_once(' ').map_or(&self.row, |(test, _)| test)
    }

    pub fn title(&self) -> String {
        self.size.map_or_else(|| self.row.clone(), |size| format!("{}, {}", self.row, bytes(size)))
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Sample {
    pub micros: f64,
    /// The nanoseconds in which a cache line reached the other core, before and after the job or, in a pattern, the cell.
    pub line: [u32; 2],
}

#[derive(Serialize, Deserialize)]
pub struct Cell {
    pub key: Key,
    pub samples: BTreeMap<Kind, Vec<Sample>>,
}

/// The medians of lull and of its rival in a cell.
#[derive(Clone, Copy)]
pub struct Contest {
    pub lull: f64,
    pub rival: Kind,
    pub theirs: f64,
    /// None if the times may come from different ones.
    pub placement: Option<Placement>,
}

/// A peer that takes so many times as long as the best one will not be the best in another run.
const CONTENDER: f64 = 2.0;

impl Contest {
    pub fn ratio(self) -> f64 {
        self.lull / self.theirs
    }
}

impl Cell {
    /// All those of an MPI, or those from one placement.
    fn times(&self, mpi: Kind, placement: Option<Placement>) -> Vec<f64> {
        let samples = self.samples.get(&mpi).into_iter().flatten();
        let chosen = samples.filter(|sample| placement.is_none() || Placement::of(sample.line) == placement);
        chosen.map(|sample| sample.micros).collect()
    }

    pub fn median(&self, mpi: Kind, placement: Option<Placement>) -> Option<f64> {
        median(&self.times(mpi, placement))
    }

    /// Whether this is a peer that could be the best in another run.
    pub fn is_contender(&self, mpi: Kind) -> bool {
        let times = self.median(mpi, None).zip(self.compare(None));
        !mpi.is_lull() && times.is_some_and(|(own, best)| own < CONTENDER * best.theirs)
    }

    /// Within one placement, if lull and all contenders have met that.
    pub fn contest_in(&self, placement: Placement) -> Option<Contest> {
        let mut contenders = self.samples.keys().filter(|&&mpi| self.is_contender(mpi));
        let have_met = contenders.all(|&mpi| self.median(mpi, Some(placement)).is_some());
        self.compare(Some(placement)).filter(|_| have_met)
    }

    /// Within the placement that has more runs. Only failing both does it mix them.
    pub fn contest(&self) -> Option<Contest> {
        let runs = |it: &Contest| {
            [Kind::Lull, it.rival].map(|mpi| self.times(mpi, it.placement).len()).iter().product::<usize>()
        };
        Placement::BOTH
            .into_iter()
            .filter_map(|it| self.contest_in(it))
            .max_by_key(runs)
            .or_else(|| self.compare(None))
    }

    /// The rival is the best peer or, if there are none, the baseline.
    fn compare(&self, placement: Option<Placement>) -> Option<Contest> {
        let has_peers = self.samples.keys().any(|mpi| !mpi.is_lull());
        let others =
            self.samples.keys().filter(|&&mpi| if has_peers { !mpi.is_lull() } else { mpi != Kind::Lull });
        let medians = others.filter_map(|&mpi| Some((mpi, self.median(mpi, placement)?)));
        let (rival, theirs) = medians.min_by(|a, b| a.1.total_cmp(&b.1))?;
        Some(Contest { lull: self.median(Kind::Lull, placement)?, rival, theirs, placement })
    }
}

/// A test that an MPI did not finish, or in which it gave a wrong answer.
#[derive(Clone, Serialize, Deserialize)]
pub struct Failure {
    pub mpi: Kind,
    pub test: String,
    pub cause: String,
}

#[derive(Serialize, Deserialize)]
pub struct Part {
    pub suite: Suite,
    pub setting: Setting,
    /// In the order of their keys.
    pub cells: Vec<Cell>,
    pub failures: Vec<Failure>,
}

impl Part {
    pub fn new(suite: Suite, setting: Setting) -> Self {
        Self { suite, setting, cells: Vec::new(), failures: Vec::new() }
    }

    pub fn title(&self) -> String {
        format!("{}, {}", self.suite.title(), self.setting.title())
    }

    pub fn is_empty(&self) -> bool {
        self.cells.is_empty() && self.failures.is_empty()
    }

    pub fn add(&mut self, key: Key, mpi: Kind, sample: Sample) {
        self.cell(key).samples.entry(mpi).or_default().push(sample);
    }

    fn cell(&mut self, key: Key) -> &mut Cell {
        let index = self.cells.binary_search_by(|cell| cell.key.cmp(&key)).unwrap_or_else(|index| {
            self.cells.insert(index, Cell { key, samples: BTreeMap::new() });
            index
        });
        &mut self.cells[index]
    }

    pub fn contests(&self) -> impl Iterator<Item = (&Cell, Contest)> {
        self.cells.iter().filter_map(|cell| Some((cell, cell.contest()?)))
    }

    /// The most that the ratio of any one cell should be.
    pub fn limit(&self) -> f64 {
        if self.suite == Suite::Programs { self.suite.target(self.setting) } else { 1.05 }
    }

    pub fn misses(&self, contest: Contest) -> bool {
        contest.ratio() > self.limit()
    }

    fn path(&self, folder: &Path) -> PathBuf {
        folder.join(self.title().replace(", ", "-").replace(' ', "-").to_lowercase() + ".json")
    }

    /// It is empty if it was never saved.
    pub fn load(folder: &Path, suite: Suite, setting: Setting) -> Result<Self> {
        let empty = Self::new(suite, setting);
        let path = empty.path(folder);
        let loaded = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(empty),
            text => text.and_then(|text| Ok(serde_json::from_slice(&text)?)),
        };
        loaded.with_context(|| format!("cannot read {}; remove it to measure again", path.display()))
    }

    /// Cells that were saved earlier stay, unless this has them too.
    pub fn save(&self, folder: &Path) -> Result<()> {
        let mut kept = Self::load(folder, self.suite, self.setting)?;
        let has_failed = |test: &str| self.failures.iter().any(|it| it.mpi == Kind::Lull && it.test == test);
        kept.cells.retain(|cell| !has_failed(cell.key.test()));
        let has_run = |test: &str| {
            self.failures.iter().any(|it| it.test == test)
                || self.cells.iter().any(|it| it.key.test() == test)
        };
        kept.failures.retain(|old| !has_run(&old.test));
        kept.failures.extend_from_slice(&self.failures);
        for Cell { key, samples } in &self.cells {
            kept.cell(key.clone()).samples.clone_from(samples);
        }
        let path = kept.path(folder);
        fs::write(&path, serde_json::to_vec(&kept)?)
            .with_context(|| format!("cannot write {}", path.display()))
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;

    /// A part of IMB-MPI1 whose cores were near, from test, size, MPI and microseconds.
    pub fn part_of(samples: &[(&str, u64, Kind, f64)]) -> Part {
        let mut part = Part::new(Suite::Mpi1, Setting::Pair);
        for &(row, size, mpi, micros) in samples {
            part.add(Key { row: row.into(), size: Some(size) }, mpi, Sample { micros, line: [30, 30] });
        }
        part
    }

    #[test]
    fn the_rival_is_the_peer_with_the_best_median() {
        let times = [(Kind::Lull, 2.0), (Kind::Baseline, 0.5), (Kind::Mpich4, 4.0)].into_iter();
        let times = times.chain([1.0, 5.0, 6.0].map(|time| (Kind::Intel, time)));
        let mut part = part_of(&Vec::from_iter(times.map(|(mpi, time)| ("Bcast", 8, mpi, time))));
        let ratio = |part: &Part| part.cells[0].contest().map(Contest::ratio);
        assert_eq!(ratio(&part), Some(0.5));
        part.cells[0].samples.retain(|mpi, _| mpi.is_lull());
        assert_eq!(ratio(&part), Some(4.0));
    }

    #[test]
    fn times_are_compared_within_a_placement() {
        let mut part = part_of(&[("Bcast", 8, Kind::Lull, 1.0), ("Bcast", 8, Kind::Lull, 1.0)]);
        let mut after = |mpi, micros, line| {
            part.add(part.cells[0].key.clone(), mpi, Sample { micros, line });
            part.cells[0].contest().map(|it| (it.ratio(), Placement::title(it.placement))).unwrap()
        };
        assert_eq!(after(Kind::Intel, 4.0, [200, 200]), (0.25, "mixed"));
        assert_eq!(after(Kind::Lull, 4.0, [200, 200]), (1.0, "far"));
        assert_eq!(after(Kind::Intel, 0.1, [200, 30]), (1.0, "far"));
        assert_eq!(after(Kind::Intel, 0.5, [30, 30]), (2.0, "near"));
    }

    #[test]
    fn a_run_replaces_only_the_cells_that_it_measured() {
        let folder = tempfile::tempdir().unwrap();
        let mut first = part_of(&[("Bcast", 8, Kind::Lull, 1.0), ("Bcast", 16, Kind::Lull, 2.0)]);
        first.failures.push(Failure { mpi: Kind::Intel, test: "Bcast".into(), cause: String::new() });
        first.save(folder.path()).unwrap();
        part_of(&[("Bcast", 16, Kind::Lull, 3.0)]).save(folder.path()).unwrap();
        let kept = Part::load(folder.path(), Suite::Mpi1, Setting::Pair).unwrap();
        let medians = Vec::from_iter(kept.cells.iter().filter_map(|cell| cell.median(Kind::Lull, None)));
        assert_eq!((medians, kept.failures.len()), (vec![1.0, 3.0], 0));
    }
}
