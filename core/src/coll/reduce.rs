//! Reduce. Costs are for p ranks and m bytes.

#![forbid(unsafe_code)]

use super::blocks::share;
use super::node_map::Hosts;
use super::order::Combiner;
use super::reduction::{Reduction, SEGMENT, SLICE};
use super::selection::Reduce;
use super::team::Team;
use super::tree::Tree;
use super::{CollTransport, gather, reduce_scatter, shared};
use crate::Result;

/// Only the root's output is used.
pub(super) async fn run<P: CollTransport>(
    team: &mut Team<'_, P>,
    job: Reduction<'_>,
    root: usize,
) -> Result<()> {
    match team.hierarchy::<Reduce>(job.size(), job.is_commutative()) {
        Some(hosts) => hierarchical(team, hosts, job, root).await,
        None => level(team, job, root).await,
    }
}

pub(super) async fn level<P: CollTransport>(
    team: &mut Team<'_, P>,
    job: Reduction<'_>,
    root: usize,
) -> Result<()> {
    let algorithm = team.choose_for(&job);
    if shared::can_reduce(team, &job) {
        return linear(team, job, root).await;
    }
    for part in job.segments(if algorithm == Reduce::Direct { SEGMENT } else { SLICE }) {
        match algorithm {
            Reduce::Direct => direct(team, part, root).await?,
            // For two ranks they are the same, and the tree combines a message as it arrives.
            Reduce::Linear if team.size > 2 => linear(team, part, root).await?,
            Reduce::Linear | Reduce::Binomial => binomial(team, part, root).await?,
        }
    }
    Ok(())
}

/// One round, in which the root receives and combines (p - 1)·m bytes.
pub(super) async fn linear<P: CollTransport>(
    team: &mut Team<'_, P>,
    job: Reduction<'_>,
    root: usize,
) -> Result<()> {
    if shared::can_reduce(team, &job) {
        Box::pin(shared::run(team, |round| shared::reduce(round, &job, root))).await;
        return Ok(());
    }
    if team.rank != root {
        team.send(root, job.whole(job.input)).await;
        return Ok(());
    }
    let mut combiner = Combiner::new(job, team.size);
    let temps = job.temp_arrays(combiner.most_held(), job.count)?;
    for peer in (0..team.size).rev() {
        let temp = temps.get(combiner.held());
        if peer != root {
            team.receive(peer, job.whole(temp)).await;
        }
        combiner.push(if peer == root { job.input } else { temp }, temp);
    }
    job.copy(team, combiner.result(), job.output, job.count);
    Ok(())
}

/// ⌈log p⌉ rounds, in each of which the root receives and combines m bytes.
async fn binomial<P: CollTransport>(team: &mut Team<'_, P>, job: Reduction<'_>, root: usize) -> Result<()> {
    let tree = Tree::of_reduction(team.rank, team.size, root);
    let mut partial = job.input;
    let temps = job.temp_arrays(if tree.children().next().is_some() { 2 } else { 0 }, job.count)?;
    for (child, _) in tree.children() {
        let sum = if tree.parent.is_some() { temps.get(1) } else { job.output };
        let merging = job.merging(partial, temps.get(0), team.rank < child, sum, job.count);
        let is_merged = merging.is_some();
        team.receive(child, merging.unwrap_or_else(|| job.whole(temps.get(0)))).await;
        if !is_merged {
            job.merge(partial, temps.get(0), team.rank < child, sum, job.count);
        }
        partial = sum;
    }
    match tree.parent {
        Some(parent) => team.send(parent, job.whole(partial)).await,
        None => job.copy(team, partial, job.output, job.count),
    }
    Ok(())
}

/// Two rounds: each rank combines one p-th of the elements, and the root gathers them. No rank moves over 2·m.
async fn direct<P: CollTransport>(team: &mut Team<'_, P>, job: Reduction<'_>, root: usize) -> Result<()> {
    let size = team.size;
    let slice = move |rank| share(job.count, size, rank);
    let own = slice(team.rank);
    let temps = job.temp_arrays(usize::from(team.rank != root), own.len())?;
    let sum = if team.rank == root { job.at(job.output, own.start) } else { temps.get(0) };
    reduce_scatter::direct(team, job, None, slice, sum).await?;
    gather::linear(team, &job.buffer(sum, 0..own.len()), |rank| job.buffer(job.output, slice(rank)), root)
        .await;
    Ok(())
}

/// A reduction on each host, then one among the leaders.
async fn hierarchical<'a, P: CollTransport>(
    team: &mut Team<'a, P>,
    hosts: &'a Hosts,
    job: Reduction<'_>,
    root: usize,
) -> Result<()> {
    let is_root = team.rank == root;
    for part in job.segments(SEGMENT) {
        let leader = team.enter_host(hosts, root);
        let temps = job.temp_arrays(usize::from(team.rank == leader && !is_root), part.count)?;
        let output = if is_root { part.output } else { temps.get(0) };
        level(team, Reduction { output, ..part }, leader).await?;
        if let Some(root) = team.enter_leaders(hosts, root) {
            level(team, Reduction { input: output, output, ..part }, root).await?;
        }
    }
    team.enter_all();
    Ok(())
}
