//! Which hosts the flags and the surroundings name, and which of them each rank gets.

use std::cmp::Reverse;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use lull_core::MAX_HOST_RANKS;

use super::programs;
use crate::binding::Cores;
use crate::cli::placing::Sorting;
use crate::cli::run::Run;
use crate::hosts::allocation::{System, variable};
use crate::hosts::placement::{self, Order};
use crate::hosts::{self, Entry, MAX_RANKS, count_slots, list, rankfile};
use crate::text;
use crate::wire::Host;

pub struct Placed {
    /// Each host once. Those with ranks come first, in the order of their first.
    pub hosts: Vec<Entry>,
    /// Each rank's host.
    pub ranks: Vec<Host>,
    /// Each program's number of ranks.
    pub counts: Vec<u32>,
    pub slots: u32,
    /// What a rankfile gives to each rank.
    pub cores: Vec<Option<Cores>>,
}

impl Placed {
    pub fn used_hosts(&self) -> Vec<String> {
        let used = self.ranks.iter().max().map_or(0, |&last| last as usize + 1);
        self.hosts[..used].iter().map(|host| host.name.clone()).collect()
    }

    /// A line for each host.
    pub fn describe(&self) -> Vec<String> {
        let mut ranks_of = vec![Vec::new(); self.hosts.len()];
        (0..).zip(&self.ranks).for_each(|(rank, &host)| ranks_of[host as usize].push(rank));
        let line = |(host, ranks): (&Entry, Vec<u32>)| {
            let slots = host.slots.map(|slots| format!(" slots={slots}")).unwrap_or_default();
            let ranks = if ranks.is_empty() { "no rank".into() } else { text::ranks(&ranks) };
            format!("host {}{slots} gets {ranks}", host.name)
        };
        self.hosts.iter().zip(ranks_of).map(line).collect()
    }
}

/// A list of hosts, and a file of them.
type Named<'a> = (&'a Option<String>, &'a Option<PathBuf>);

/// The programs that name the same hosts, and so share their slots.
struct Pool<'a> {
    named: Named<'a>,
    runs: Vec<Entry>,
    ranks: u32,
}

pub fn place(run: &Run, own_name: &str) -> Result<Placed> {
    let lines = run.placing.rankfile.as_deref().map(rankfile::read).transpose()?.unwrap_or_default();
    let (mut pools, mut pool_of, mut counts) = (Vec::<Pool>::new(), Vec::new(), Vec::new());
    for program in programs(run) {
        let has_own = program.on.is_some() || program.on_file.is_some();
        let named = if has_own { (&program.on, &program.on_file) } else { (&run.hosts, &run.hostfile) };
        let index = pools.iter().position(|pool| pool.named == named).unwrap_or(pools.len());
        if index == pools.len() {
            pools.push(Pool { named, runs: runs_of_slots(run, named, own_name)?, ranks: 0 });
        }
        let count = program.ranks.unwrap_or_else(|| match run.further.is_empty() {
            true if !lines.is_empty() => lines.len() as u32,
            false if !has_own && !run.is_mpiexec => 1,
            _ => count_slots(&pools[index].runs),
        });
        pools[index].ranks = pools[index].ranks.saturating_add(count);
        pool_of.push(index);
        counts.push(count);
    }
    let size = counts.iter().fold(0u32, |sum, &count| sum.saturating_add(count));
    ensure!(size <= MAX_RANKS, "a job can have at most {MAX_RANKS} ranks");

    let mut known = hosts::merge(pools.iter().flat_map(|pool| pool.runs.clone()).collect());
    let named_by_lines = lines.iter().map(|line| line.host(&known)).collect::<Result<Vec<_>>>()?;
    let names: Vec<&str> = if !run.placed.is_empty() {
        run.placed.iter().map(String::as_str).collect()
    } else if lines.is_empty() {
        deal(run, &pools, pool_of.into_iter().zip(&counts))?
    } else {
        ensure!(size as usize <= lines.len(), "the rankfile has no line for rank {}", lines.len());
        let mut named = hosts::merge(named_by_lines.iter().map(|name| Entry::new(name, Some(1))).collect());
        if run.hosts.is_some() || run.hostfile.is_some() || System::present().is_some() {
            named.retain(|host| !known.iter().any(|it| it.name.eq_ignore_ascii_case(&host.name)));
            named.append(&mut known);
        }
        known = named;
        named_by_lines[..size as usize].iter().map(String::as_str).collect()
    };
    let slots = count_slots(&known);
    let (hosts, ranks) = placement::number(known, &names);
    check_crowding(&hosts, &ranks, run.placing.no_oversubscribe)?;
    Ok(Placed { hosts, ranks, counts, slots, cores: lines.into_iter().map(|line| line.cores).collect() })
}

/// The host of each rank, given each program's pool and number of ranks.
fn deal<'a, 'b>(
    run: &Run,
    pools: &'a [Pool],
    programs: impl Iterator<Item = (usize, &'b u32)>,
) -> Result<Vec<&'a str>> {
    let dealt =
        pools.iter().map(|pool| Ok(placement::place(&pool.runs, pool.ranks, run.map_by)?.into_iter()));
    let (mut dealt, mut names) = (dealt.collect::<Result<Vec<_>>>()?, Vec::new());
    for (pool, &count) in programs {
        names
            .extend(dealt[pool].by_ref().take(count as usize).map(|it| &*pools[pool].runs[it as usize].name));
    }
    Ok(names)
}

/// The entries that ranks are dealt to, in turn.
fn runs_of_slots(run: &Run, named: Named, own_name: &str) -> Result<Vec<Entry>> {
    let placing = &run.placing;
    let (mut entries, keeps_order) = match named {
        _ if !run.placed.is_empty() => {
            (run.placed.iter().map(|name| Entry::new(name, None)).collect(), false)
        }
        (Some(names), Some(path)) => {
            (choose(list::parse_list(names)?, hosts::merge(list::read_file(path)?))?, false)
        }
        (Some(names), None) => (list::parse_list(names)?, false),
        (None, Some(path)) => (list::read_file(path)?, false),
        (None, None) => {
            match (variable("HYDRA_HOST_FILE"), System::present().filter(|_| !placing.no_allocation)) {
                (Some(path), _) => (list::read_file(path.as_ref()).context("HYDRA_HOST_FILE")?, true),
                (None, Some(system)) => (system.hosts()?, system != System::Slurm && run.ppn.is_none()),
                (None, None) => (vec![Entry::new(own_name, None)], false),
            }
        }
    };
    for names in &placing.add_hosts {
        entries.extend(list::parse_list(names)?);
    }
    entries.retain(|entry| !placing.skip_local || !hosts::is_local(&entry.name, own_name));
    ensure!(!entries.is_empty(), "--skip-local leaves no host");
    hosts::unite_local(&mut entries, own_name);
    let keeps_order = (keeps_order || placing.in_order) && run.map_by == Order::Block;
    let mut runs = if keeps_order { hosts::in_order(entries) } else { hosts::merge(entries) };
    match placing.sort_hosts {
        Some(Sorting::Ascending) => runs.sort_by_key(|entry| entry.slots),
        Some(Sorting::Descending) => runs.sort_by_key(|entry| Reverse(entry.slots)),
        None => {}
    }
    let usable = |slots: u32| slots.min(placing.max_ppn.unwrap_or(slots));
    runs.iter_mut().for_each(|entry| entry.slots = run.ppn.or(entry.slots.map(usable)));
    Ok(runs)
}

/// The `wanted` hosts of a file, with the slots that they have there unless the list gives others.
fn choose(wanted: Vec<Entry>, of_file: Vec<Entry>) -> Result<Vec<Entry>> {
    let find = |wanted: Entry| {
        let found = of_file.iter().find(|host| host.name.eq_ignore_ascii_case(&wanted.name));
        let found =
            found.with_context(|| format!("--hosts names {}, which is not in the hostfile", wanted.name))?;
        Ok(Entry { slots: wanted.slots.or(found.slots), ..found.clone() })
    };
    hosts::merge(wanted).into_iter().map(find).collect()
}

fn check_crowding(hosts: &[Entry], placement: &[Host], keeps_to_slots: bool) -> Result<()> {
    let mut counts = vec![0; hosts.len()];
    placement.iter().for_each(|&host| counts[host as usize] += 1);
    hosts.iter().zip(counts).try_for_each(|(Entry { name, slots, .. }, count)| {
        ensure!(
            count <= MAX_HOST_RANKS,
            "host {name} would get {count} ranks, but can hold at most {MAX_HOST_RANKS}"
        );
        let limit = slots.filter(|_| keeps_to_slots).unwrap_or(u32::MAX);
        ensure!(
            count <= limit as usize,
            "host {name} would get {count} ranks, but --no-oversubscribe allows {limit}"
        );
        Ok(())
    })
}
