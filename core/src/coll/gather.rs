//! Gather. Costs are for p ranks and blocks of m bytes.

#![forbid(unsafe_code)]

use std::iter;

use super::blocks::{Blocks, filled};
use super::node_map::Hosts;
use super::scratch::Scratch;
use super::selection::Gather;
use super::team::Team;
use super::tree::Tree;
use super::{CollTransport, shared};
use crate::Result;
use crate::datatype::Buffer;

/// Gathers blocks of one size. The root's own block is in place already, and is `own`.
pub(super) async fn run<P: CollTransport>(
    team: &mut Team<'_, P>,
    own: &Buffer,
    blocks: Blocks<'_>,
    root: usize,
) -> Result<()> {
    if let Some(hosts) = team.hierarchy::<Gather>(own.size(), true) {
        return hierarchical(team, hosts, own, blocks, root).await;
    }
    match team.choose(own.size(), true) {
        Gather::Binomial => return binomial(team, own, blocks, root).await,
        Gather::Linear => linear(team, own, |rank| blocks.get(rank), root).await,
    }
    Ok(())
}

/// One round, in which the root takes p - 1 messages. Blocks may differ in size; the root's own is left alone.
pub(super) async fn linear<P: CollTransport>(
    team: &mut Team<'_, P>,
    own: &Buffer,
    block: impl Fn(usize) -> Buffer,
    root: usize,
) {
    if team.area_state().is_some() {
        let own = Some(own).filter(|_| team.rank != root);
        Box::pin(shared::run(team, move |round| shared::gather(round, own, &block, root))).await;
    } else if team.rank == root {
        team.exchange(|_| None, move |rank| filled(block(rank))).await;
    } else if own.size() > 0 {
        team.send(root, own.clone()).await;
    }
}

/// ⌈log p⌉ rounds of m, 2·m, 4·m... bytes, with scratch memory for a rank's subtree.
async fn binomial<P: CollTransport>(
    team: &mut Team<'_, P>,
    own: &Buffer,
    blocks: Blocks<'_>,
    root: usize,
) -> Result<()> {
    let tree = Tree::binomial(team.rank, team.size, root);
    let (subtree, size) = (tree.subtree(), own.size());
    let scratch = Scratch::new(subtree.len() * size)?;
    let part = |first: usize, end: usize| scratch.blocks(first - subtree.start..end - subtree.start, size);
    team.copy(own, &part(team.rank, team.rank + 1));
    team.transfer(iter::empty(), tree.children().map(|(child, ranks)| (child, part(ranks.start, ranks.end))))
        .await;
    match tree.parent {
        Some(parent) => team.send(parent, part(subtree.start, subtree.end)).await,
        None => blocks.unpack(team, subtree, &scratch, 0),
    }
    Ok(())
}

/// Two rounds, with one message from each host across the network.
async fn hierarchical<'a, P: CollTransport>(
    team: &mut Team<'a, P>,
    hosts: &'a Hosts,
    own: &Buffer,
    blocks: Blocks<'_>,
    root: usize,
) -> Result<()> {
    let (is_root, ranks, size) = (team.rank == root, team.size, own.size());
    let here = hosts.span(hosts.locate(team.rank).0);
    let leader = team.enter_host(hosts, root);
    let (first, held) = if is_root { (here.start, ranks) } else { (0, here.len()) };
    let scratch = Scratch::new(if team.rank == leader { held * size } else { 0 })?;
    let block = |member: usize| scratch.blocks(first + member..first + member + 1, size);
    linear(team, own, block, leader).await;
    if let Some(root) = team.enter_leaders(hosts, root) {
        team.copy(own, &block(leader));
        let ours = scratch.blocks(first..first + here.len(), size);
        linear(team, &ours, |host| scratch.blocks(hosts.span(host), size), root).await;
    }
    if is_root {
        blocks.unpack(team, hosts.ranks(0..ranks), &scratch, 0);
    }
    team.enter_all();
    Ok(())
}
