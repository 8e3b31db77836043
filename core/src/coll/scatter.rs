//! Scatter. Costs are for p ranks and blocks of m bytes.

#![forbid(unsafe_code)]

use std::iter;

use super::blocks::{Blocks, filled};
use super::node_map::Hosts;
use super::scratch::Scratch;
use super::selection::Scatter;
use super::team::Team;
use super::tree::Tree;
use super::{CollTransport, shared};
use crate::Result;
use crate::datatype::Buffer;

/// Scatters blocks of one size. On the root, `own` only tells that size, and is not written.
pub(super) async fn run<P: CollTransport>(
    team: &mut Team<'_, P>,
    blocks: Blocks<'_>,
    own: &Buffer,
    root: usize,
) -> Result<()> {
    if let Some(hosts) = team.hierarchy::<Scatter>(own.size(), true) {
        return hierarchical(team, hosts, blocks, own, root).await;
    }
    match team.choose(own.size(), true) {
        Scatter::Binomial => return binomial(team, blocks, own, root).await,
        Scatter::Linear => linear(team, |rank| blocks.get(rank), own, root).await,
    }
    Ok(())
}

/// One round, in which the root sends p - 1 messages. Blocks may differ in size; the root's own is left alone.
pub(super) async fn linear<P: CollTransport>(
    team: &mut Team<'_, P>,
    block: impl Fn(usize) -> Buffer,
    own: &Buffer,
    root: usize,
) {
    if team.area_state().is_some() {
        let own = Some(own).filter(|_| team.rank != root);
        Box::pin(shared::run(team, move |round| shared::scatter(round, &block, own, root))).await;
    } else if team.rank == root {
        team.exchange(move |rank| filled(block(rank)), |_| None).await;
    } else if own.size() > 0 {
        team.receive(root, own.clone()).await;
    }
}

/// ⌈log p⌉ rounds of ...4·m, 2·m, m bytes, with scratch memory for a rank's subtree.
async fn binomial<P: CollTransport>(
    team: &mut Team<'_, P>,
    blocks: Blocks<'_>,
    own: &Buffer,
    root: usize,
) -> Result<()> {
    let tree = Tree::binomial(team.rank, team.size, root);
    let (subtree, size) = (tree.subtree(), own.size());
    let scratch = Scratch::new(subtree.len() * size)?;
    let part = |first: usize, end: usize| scratch.blocks(first - subtree.start..end - subtree.start, size);
    if let Some(parent) = tree.parent {
        team.receive(parent, part(subtree.start, subtree.end)).await;
        team.copy(&part(team.rank, team.rank + 1), own);
    } else {
        blocks.pack(team, subtree.clone(), &scratch, 0);
    }
    let sends = tree.children().rev().map(|(child, ranks)| (child, part(ranks.start, ranks.end)));
    team.transfer(sends, iter::empty()).await;
    Ok(())
}

/// Two rounds, with one message to each host across the network.
async fn hierarchical<'a, P: CollTransport>(
    team: &mut Team<'a, P>,
    hosts: &'a Hosts,
    blocks: Blocks<'_>,
    own: &Buffer,
    root: usize,
) -> Result<()> {
    let (is_root, ranks, size) = (team.rank == root, team.size, own.size());
    let here = hosts.span(hosts.locate(team.rank).0);
    let leader = team.enter_host(hosts, root);
    let (first, held) = if is_root { (here.start, ranks) } else { (0, here.len()) };
    let scratch = Scratch::new(if team.rank == leader { held * size } else { 0 })?;
    let block = |member: usize| scratch.blocks(first + member..first + member + 1, size);
    if is_root {
        blocks.pack(team, hosts.ranks(0..ranks), &scratch, 0);
    }
    if let Some(root) = team.enter_leaders(hosts, root) {
        let ours = scratch.blocks(first..first + here.len(), size);
        linear(team, |host| scratch.blocks(hosts.span(host), size), &ours, root).await;
        if !is_root {
            team.copy(&block(leader), own);
        }
    }
    team.enter_host(hosts, root);
    linear(team, block, own, leader).await;
    team.enter_all();
    Ok(())
}
