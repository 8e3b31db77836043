//! The CPUs and GPUs of this host's ranks.

use std::cmp::Reverse;
use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use lull_core::layout::{Layout, allowed_cpus};
use nix::sched::CpuSet;

use crate::loader::Environment;
use crate::text;
use crate::wire::{Host, Job, Rank};

/// The variables that list the GPUs which a process may use. The first serves if none is set.
const GPU_LISTS: [&str; 4] =
    ["CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ZE_AFFINITY_MASK"];

pub struct Bound {
    pub cpus: CpuSet,
    /// For `--report-bindings`.
    pub note: Option<String>,
}

/// One for each of the `ranks`, or none if the job leaves them to the kernel.
pub fn bind(job: &Job, host: Host, ranks: &[Rank]) -> Result<Vec<Bound>> {
    if job.binding.is_idle() {
        return Ok(Vec::new());
    }
    let layout = Layout::allowed().context("cannot find the usable CPUs")?;
    let bound = |(numbers, rank): (Vec<usize>, &Rank)| {
        let mut cpus = CpuSet::new();
        numbers.iter().try_for_each(|&cpu| cpus.set(cpu))?;
        let note = || {
            let noun = if numbers.len() == 1 { "CPU" } else { "CPUs" };
            let state = if job.binding.binds() { "is bound to" } else { "is not bound, and may use" };
            format!("rank {rank} on host {} {state} {noun} {}", job.host_name(host), text::ranges(&numbers))
        };
        Ok(Bound { cpus, note: job.binding.report.then(note) })
    };
    job.binding.assign(layout, ranks)?.into_iter().zip(ranks).map(bound).collect()
}

/// The most ranks of a host that may use the same CPUs, and how many those are.
#[derive(Clone, Copy)]
pub struct Crowd {
    pub ranks: usize,
    pub cpus: usize,
}

impl Crowd {
    /// Among so many `ranks`, for which [`bind`] has given the `bindings`.
    pub fn among(ranks: usize, bindings: &[Bound]) -> Self {
        let mut sharers = HashMap::<_, usize>::new();
        bindings.iter().for_each(|bound| *sharers.entry(bound.cpus).or_default() += 1);
        let crowd = |(cpus, ranks): (CpuSet, usize)| Self {
            ranks,
            cpus: (0..CpuSet::count()).filter(|&cpu| cpus.is_set(cpu) == Ok(true)).count(),
        };
        let unbound = || Self { ranks, cpus: allowed_cpus().map_or(0, Iterator::count) };
        sharers.into_iter().map(crowd).max_by_key(|it| (it.ranks, Reverse(it.cpus))).unwrap_or_else(unbound)
    }
}

/// A host's GPUs, of which each rank sees a few.
pub struct Gpus {
    pub variable: &'static str,
    /// `None` if they are simply numbered.
    listed: Option<Vec<String>>,
    each: usize,
}

impl Gpus {
    /// Takes the list out of the `environment` that the ranks share.
    pub fn take(environment: &mut Environment, each: u16, ranks: usize) -> Result<Self> {
        let variable =
            GPU_LISTS.into_iter().find(|name| environment.get(name).is_some()).unwrap_or(GPU_LISTS[0]);
        let split =
            |list: &str| list.split(',').filter(|it| !it.is_empty()).map(String::from).collect::<Vec<_>>();
        let listed =
            environment.0.remove(std::ffi::OsStr::new(variable)).map(|list| split(&list.to_string_lossy()));
        let (needed, found) = (usize::from(each) * ranks, listed.as_ref().map_or(usize::MAX, Vec::len));
        ensure!(needed <= found, "{ranks} ranks need {needed} GPUs, but {variable} lists {found}");
        Ok(Self { variable, listed, each: each.into() })
    }

    /// The variable's value for the rank with this local index.
    pub fn of(&self, local: usize) -> String {
        let name =
            |index: usize| self.listed.as_ref().map_or_else(|| index.to_string(), |list| list[index].clone());
        (local * self.each..(local + 1) * self.each).map(name).collect::<Vec<_>>().join(",")
    }
}
