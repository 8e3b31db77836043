//! `lull bench`: the same experiments under each way to wait.

mod arrivals;
mod flags;
pub(crate) mod lab;
mod overlap;
mod rank;

use std::ffi::OsString;

use anyhow::Result;
use clap::ValueEnum;
use lull_core::config::ProgressMode;
use lull_mpi::WaitMode;

use crate::load::Load;
use crate::progress_bar::ProgressBar;
use crate::results::measure::{self, STARTUP};
use crate::results::{Case, Results, Tool, Variant};
use crate::trial::{Cost, Failure, Input, Trial};
use crate::{cores, distinct, list, turns};
use flags::Experiment;
pub use flags::{Bench, BenchRank};
pub use lull_mpi::init as join;

/// The ranks to a core in a crowd, and the most cores that it is given.
const CROWDING: usize = 4;
const CROWDED_CORES: usize = 2;
const STARTED_RANKS: [usize; 2] = [2, 16];
const DEFAULT_SPINS: &[u64] = &[10, 1000];

/// One job that each variant runs.
pub struct Setup {
    /// With none, the job's own time is the figure.
    experiments: Vec<Experiment>,
    /// The arguments of each [`BenchRank`].
    pub arguments: Vec<OsString>,
    /// How many ranks it has.
    pub ranks: usize,
    /// The flags of `lull run` that the user has given for it.
    pub flags: Vec<OsString>,
    /// The only cores that it may use, all on this host.
    pub cores: Option<Vec<usize>>,
    /// Whether each rank is pinned to a core.
    pub is_bound: bool,
}

impl Bench {
    /// `command` names the bench in the results, and `launch` runs one job. It knows the `strategies` by name.
    pub fn run(
        &self,
        command: String,
        strategies: &[&str],
        launch: impl Fn(&Setup, &Variant, Trial<'_>) -> Result<Result<Cost, Failure>>,
    ) -> Result<Results> {
        let mut results = Results::new(Tool::Bench, command, self.repeat, self.variants(strategies)?);
        let (setups, count, mut load) = (self.setups()?, results.variants.len(), Load::default());
        let mut bar = ProgressBar::new(setups.len() * count * self.repeat as usize);
        for index in turns::order(count, self.repeat) {
            for setup in &setups {
                let (variant, mut printed) = (&results.variants[index], Vec::new());
                load.between_runs();
                bar.begin(&variant.name());
                let (input, output) = (&mut Input::default(), &mut |chunk: &[u8]| printed.extend(chunk));
                match launch(
                    setup,
                    variant,
                    Trial { cores: setup.cores.as_deref(), input, output, meter: None },
                )? {
                    Ok(cost) if setup.experiments.is_empty() => {
                        results.add(Case(STARTUP, setup.ranks as u64), index, 1e3 * cost.wall.as_secs_f64());
                    }
                    Ok(_) => {
                        String::from_utf8_lossy(&printed)
                            .lines()
                            .for_each(|line| _ = take(&mut results, index, line));
                    }
                    // The others would fail alike, perhaps each after a time-out.
                    Err(cause) if results.cases().next().is_none() => return Err(cause.into()),
                    Err(cause) => results.variants[index].fail(&cause),
                }
            }
        }
        results.warnings.extend(load.warning());
        Ok(results)
    }

    fn variants(&self, strategies: &[&str]) -> Result<Vec<Variant>> {
        let mut modes = if self.wait.is_none() { WaitMode::ALL.to_vec() } else { Vec::new() };
        for name in
            self.wait.iter().flat_map(|it| it.split(',')).filter(|it| !strategies.contains(&it.trim()))
        {
            modes.extend(list::<WaitMode>("--wait", name)?);
        }
        let spins = self.spin.as_deref().unwrap_or(if self.wait.is_none() { DEFAULT_SPINS } else { &[] });
        let spinning = |&spin| Variant { spin: Some(spin), ..Variant::waiting(WaitMode::Adaptive) };
        let mut policies: Vec<_> = distinct(modes).into_iter().map(Variant::waiting).collect();
        policies
            .extend(distinct(spins).into_iter().map(spinning).chain(strategies.iter().map(Variant::waiting)));
        let progress =
            self.progress.as_deref().map(|it| list::<ProgressMode>("--progress", it)).transpose()?;
        let progress: Vec<_> = progress.iter().flatten().map(ProgressMode::to_string).collect();
        Ok(Variant::grid(&policies, &self.transport, &progress))
    }

    fn setups(&self) -> Result<Vec<Setup>> {
        use Experiment::{Collectives, Crowding, Startup};
        let wants = |experiment: &Experiment| self.only.is_empty() || self.only.contains(experiment);
        let cores = cores::allowed()?;
        let hosts = self.hosts.iter().flat_map(|hosts| ["--hosts", hosts]).map(OsString::from);
        let setup = |experiments: Vec<_>, ranks| Setup {
            arguments: BenchRank::words(&self.scope, &experiments),
            experiments,
            ranks,
            flags: hosts.clone().chain(self.flags.iter().cloned()).collect(),
            cores: None,
            is_bound: ranks <= cores.len(),
        };

        let in_pairs =
            Experiment::value_variants().iter().filter(|it| ![Collectives, Crowding, Startup].contains(it));
        let in_pairs: Vec<_> = in_pairs.copied().filter(wants).collect();
        let mut setups = Vec::from_iter((!in_pairs.is_empty()).then(|| setup(in_pairs, 2)));
        if wants(&Collectives) {
            setups.push(setup(
                vec![Collectives],
                self.ranks.map_or(cores.len().clamp(2, 16), |it| it as usize),
            ));
        }
        if wants(&Crowding) {
            let few = &cores[..cores.len().min(CROWDED_CORES)];
            let crowd = setup(vec![Crowding], CROWDING * few.len());
            setups.push(Setup { cores: Some(few.into()), flags: Vec::new(), is_bound: false, ..crowd });
        }
        if wants(&Startup) {
            setups.extend(STARTED_RANKS.map(|ranks| Setup { is_bound: false, ..setup(Vec::new(), ranks) }));
        }
        Ok(setups)
    }
}

/// Takes in a line that a rank has printed: a note, a figure, or the count of a histogram's bin.
fn take(results: &mut Results, variant: usize, line: &str) -> Option<()> {
    if let Some(note) = line.strip_prefix(rank::NOTE) {
        results.findings = distinct(results.findings.drain(..).chain([note.into()]));
        return Some(());
    }
    let [key, parameter, value, ref count @ ..] = line.split(' ').collect::<Vec<_>>()[..] else {
        return None;
    };
    let (case, value) = (Case(measure::find(key)?, parameter.parse().ok()?), value.parse().ok()?);
    match count.first() {
        Some(count) => results.add_delays(case, variant, value, count.parse().ok()?),
        None => results.add(case, variant, value),
    }
    Some(())
}
