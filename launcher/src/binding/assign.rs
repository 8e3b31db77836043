//! Turning a policy into the CPUs of each of a host's ranks.

use anyhow::{Context, Result, ensure};
use lull_core::layout::{Layout, Level};

use super::{Binding, Cores, Pace, Policy, Spread};

type Cpus = Vec<usize>;

impl Policy {
    pub fn binds(&self) -> bool {
        self.to != Binding::None || self.within.is_some() || self.of_rank.iter().any(Option::is_some)
    }

    /// Whether it needs no look at the host.
    pub fn is_idle(&self) -> bool {
        !self.binds() && !self.report
    }

    /// For each of the host's `ranks`, its CPUs in ascending order. All are within `layout`.
    pub fn assign(&self, mut layout: Layout, ranks: &[u32]) -> Result<Vec<Cpus>> {
        if let Some(cores) = &self.within {
            let cpus = cores.find(&layout).context("--cores")?;
            layout.retain(|cpu| cpus.contains(&cpu));
        }
        let (count, all) = (ranks.len(), layout.parts(Level::Machine).concat());
        let mut sets = match (&self.to, self.cpus_per_task) {
            (Binding::None, _) => vec![all; count],
            (Binding::Core, None) => self.deal(&layout, Level::Core, 1, count),
            (Binding::Core, Some(cpus)) => self.deal(&layout, Level::Thread, cpus, count),
            (&Binding::Parts(level, each), _) => self.deal(&layout, level, each, count),
            (Binding::Even, _) => {
                let cores = layout.parts(Level::Core).len();
                let (level, parts) =
                    if count <= cores { (Level::Core, cores) } else { (Level::Thread, all.len()) };
                self.deal(&layout, level, (parts / count.max(1)).max(1), count)
            }
            (Binding::Numbered, _) => {
                sorted(all).into_iter().map(|cpu| vec![cpu]).cycle().take(count).collect()
            }
            (Binding::Listed(lists), _) => {
                let set = |(list, rank): (&super::Ranges, &u32)| {
                    let set: Cpus =
                        all.iter().copied().filter(|cpu| list.iter().any(|it| it.contains(cpu))).collect();
                    let usable = || crate::text::ranges(&sorted(all.clone()));
                    ensure!(
                        !set.is_empty(),
                        "--bind-to gives rank {rank} none of the usable CPUs, {}",
                        usable()
                    );
                    Ok(set)
                };
                lists.iter().cycle().zip(ranks).map(set).collect::<Result<_>>()?
            }
        };
        for (set, &rank) in sets.iter_mut().zip(ranks) {
            if let Some(Some(cores)) = self.of_rank.get(rank as usize) {
                *set = cores.find(&layout).with_context(|| format!("rank {rank} of the rankfile"))?;
            }
        }
        Ok(sets.into_iter().map(sorted).collect())
    }

    /// Gives each of `count` ranks `each` neighbouring parts at `level`, and starts again when those run out.
    fn deal(&self, layout: &Layout, level: Level, each: usize, count: usize) -> Vec<Cpus> {
        let spread = self.spread.unwrap_or(Spread { level, pace: Pace::Step(each) });
        let (units, homes) = (layout.parts(level), layout.parts(spread.level));
        let overlap = |home: &Cpus| (0..units.len()).filter(|&unit| home.contains(&units[unit][0])).collect();
        let units_of: Vec<Vec<usize>> = homes.iter().map(overlap).collect();
        let mut visits = vec![0; homes.len()];
        let set = |rank: usize| {
            let home = match spread.pace {
                Pace::Step(step) => rank * step,
                Pace::Fill(ranks) => rank / ranks,
                Pace::FillEvenly => rank * homes.len().min(count) / count,
            } % homes.len();
            let (own, visit) = (&units_of[home], visits[home]);
            visits[home] += 1;
            let chosen: Vec<_> = if each <= own.len() {
                own.iter().copied().cycle().skip(visit * each % own.len()).take(each).collect()
            } else {
                let first = units.iter().position(|unit| unit.contains(&homes[home][0])).unwrap_or(0);
                (0..units.len()).cycle().skip(first).take(each.min(units.len())).collect()
            };
            chosen.into_iter().flat_map(|unit| units[unit].iter().copied()).collect()
        };
        (0..count).map(set).collect()
    }
}

impl Cores {
    fn find(&self, layout: &Layout) -> Result<Cpus> {
        let (cores, sockets, mut cpus) = (layout.parts(Level::Core), layout.parts(Level::Socket), Vec::new());
        for (socket, range) in &self.0 {
            let mut cores: Vec<_> = cores.iter().collect();
            if let Some(socket) = *socket {
                let usable = sockets.len();
                let its = sockets
                    .get(socket)
                    .with_context(|| format!("there is no socket {socket} among the {usable} usable"))?;
                cores.retain(|core| its.contains(&core[0]));
            }
            let (range, usable) = (range.clone().unwrap_or(0..=cores.len() - 1), cores.len());
            ensure!(*range.end() < usable, "there is no core {} among the {usable} usable", range.end());
            cpus.extend(cores[range].iter().copied().flatten());
        }
        Ok(cpus)
    }
}

fn sorted(mut cpus: Cpus) -> Cpus {
    cpus.sort_unstable();
    cpus.dedup();
    cpus
}
