//! Which hosts the flags and the surroundings name, and which of them each rank gets.

use anyhow::{Context, Result, ensure};
use lull_core::MAX_HOST_RANKS;

use super::programs;
use crate::cli::run::Run;
use crate::hosts::allocation::{System, variable};
use crate::hosts::placement::{self, Order};
use crate::hosts::{self, Entry, MAX_RANKS, list};
use crate::wire::Host;

pub struct Placed {
    /// Each host once. Those with ranks come first, in the order of their first.
    pub hosts: Vec<Entry>,
    /// Each rank's host.
    pub ranks: Vec<Host>,
    /// Each program's number of ranks.
    pub counts: Vec<u32>,
    pub slots: u32,
}

impl Placed {
    pub fn used_hosts(&self) -> Vec<String> {
        let used = self.ranks.iter().max().map_or(0, |&last| last as usize + 1);
        self.hosts[..used].iter().map(|host| host.name.clone()).collect()
    }
}

pub fn place(run: &Run, own_name: &str) -> Result<Placed> {
    let runs = runs_of_slots(run, own_name)?;
    let slots = runs.iter().fold(0u32, |sum, entry| sum.saturating_add(entry.slots.unwrap_or(1)));
    let default_ranks = if run.further.is_empty() { slots } else { 1 };
    let counts: Vec<_> = programs(run).map(|program| program.ranks.unwrap_or(default_ranks)).collect();
    let size = counts.iter().fold(0u32, |sum, &count| sum.saturating_add(count));
    ensure!(size <= MAX_RANKS, "a job can have at most {MAX_RANKS} ranks");
    let names: Vec<&str> = match &run.placed[..] {
        [] => placement::place(&runs, size, run.map_by)?.iter().map(|&it| &*runs[it as usize].name).collect(),
        names => names.iter().map(String::as_str).collect(),
    };
    let (hosts, ranks) = placement::number(hosts::merge(runs.clone()), &names);
    check_crowding(&hosts, &ranks)?;
    Ok(Placed { hosts, ranks, counts, slots })
}

/// The entries that ranks are dealt to, in turn.
fn runs_of_slots(run: &Run, own_name: &str) -> Result<Vec<Entry>> {
    let (entries, keeps_order) = match (&run.hosts, &run.hostfile) {
        _ if !run.placed.is_empty() => {
            (run.placed.iter().map(|name| Entry::new(name, None)).collect(), false)
        }
        (Some(names), _) => (list::parse_list(names)?, false),
        (None, Some(path)) => (list::read_file(path)?, false),
        (None, None) => match (variable("HYDRA_HOST_FILE"), System::present()) {
            (Some(path), _) => (list::read_file(path.as_ref()).context("HYDRA_HOST_FILE")?, true),
            (None, Some(system)) => (system.hosts()?, system != System::Slurm && run.ppn.is_none()),
            (None, None) => (vec![Entry::new(own_name, None)], false),
        },
    };
    let keeps_order = keeps_order && run.map_by == Order::Block;
    let mut runs = if keeps_order { hosts::in_order(entries) } else { hosts::merge(entries) };
    runs.iter_mut().for_each(|entry| entry.slots = run.ppn.or(entry.slots));
    Ok(runs)
}

fn check_crowding(hosts: &[Entry], placement: &[Host]) -> Result<()> {
    let mut counts = vec![0; hosts.len()];
    placement.iter().for_each(|&host| counts[host as usize] += 1);
    hosts.iter().zip(counts).try_for_each(|(Entry { name, .. }, count)| {
        ensure!(
            count <= MAX_HOST_RANKS,
            "host {name} would get {count} ranks, but can hold at most {MAX_HOST_RANKS}"
        );
        Ok(())
    })
}
