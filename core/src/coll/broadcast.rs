//! Broadcast. Costs are for p ranks and m bytes.

#![forbid(unsafe_code)]

use std::iter;

use super::blocks::{Blocks, PackedRange, segments};
use super::scratch::Scratch;
use super::selection::{Broadcast, MIB};
use super::team::Team;
use super::tree::Tree;
use super::{CollTransport, allgather, scatter, shared};
use crate::datatype::{Buffer, Datatype};
use crate::{Error, ErrorKind, Result};

pub(super) async fn run<P: CollTransport>(team: &mut Team<'_, P>, data: &Buffer, root: usize) -> Result<()> {
    let Some(hosts) = team.hierarchy::<Broadcast>(data.size(), true) else {
        return level(team, data, root).await;
    };
    if let Some(root) = team.enter_leaders(hosts, root) {
        level(team, data, root).await?;
    }
    let leader = team.enter_host(hosts, root);
    level(team, data, leader).await?;
    team.enter_all();
    Ok(())
}

pub(super) async fn level<P: CollTransport>(
    team: &mut Team<'_, P>,
    data: &Buffer,
    root: usize,
) -> Result<()> {
    match team.choose(data.size(), true) {
        Broadcast::Linear => linear(team, data, root).await,
        Broadcast::Binomial => binomial(team, data, root).await,
        Broadcast::ScatterRing => return scatter_ring(team, data, root).await,
    }
    Ok(())
}

/// One round, in which the root sends (p - 1)·m bytes.
pub(super) async fn linear<P: CollTransport>(team: &mut Team<'_, P>, data: &Buffer, root: usize) {
    if team.area_state().is_some() {
        Box::pin(shared::run(team, |round| shared::broadcast(round, data, root))).await;
    } else if team.rank == root {
        team.exchange(|_| Some(data.clone()), |_| None).await;
    } else {
        receive_whole(team, root, data).await;
    }
}

/// ⌈log p⌉ rounds of m bytes.
async fn binomial<P: CollTransport>(team: &mut Team<'_, P>, data: &Buffer, root: usize) {
    let tree = Tree::binomial(team.rank, team.size, root);
    if let Some(parent) = tree.parent {
        receive_whole(team, parent, data).await;
    }
    team.transfer(tree.children().rev().map(|(child, _)| (child, data.clone())), iter::empty()).await;
}

/// p rounds, in which no rank sends more than 2·m bytes in all.
///
/// It cuts the packed bytes, not the elements, since ranks may describe the data by different types.
async fn scatter_ring<P: CollTransport>(team: &mut Team<'_, P>, data: &Buffer, root: usize) -> Result<()> {
    let bytes = Datatype::BYTE;
    for range in segments(data.size(), 8 * MIB) {
        let packed = PackedRange::new(data, range.clone())?;
        if team.rank == root {
            packed.load();
        }
        let slices = Blocks::Split(packed.start, range.len(), &bytes, team.size);
        let own = slices.get(team.rank);
        scatter::linear(team, |rank| slices.get(rank), &own, root).await;
        allgather::ring(team, slices).await;
        if team.rank != root {
            packed.store();
        }
    }
    Ok(())
}

/// Broadcasts `count` blocks that rank 0 holds: packed into one message, unless they are large.
pub(super) async fn blocks<P: CollTransport>(
    team: &mut Team<'_, P>,
    blocks: Blocks<'_>,
    count: usize,
) -> Result<()> {
    let total = blocks.size(0..count);
    if total > 2 * MIB {
        for index in 0..count {
            run(team, &blocks.get(index), 0).await?;
        }
        return Ok(());
    }
    let scratch = Scratch::new(total)?;
    if team.rank == 0 {
        blocks.pack(team, 0..count, &scratch, 0);
    }
    run(team, &scratch.bytes(0..total), 0).await?;
    if team.rank != 0 {
        blocks.unpack(team, 0..count, &scratch, 0);
    }
    Ok(())
}

/// Receives a message that must fill the buffer, or else stale bytes would be passed on as the root's.
pub(super) async fn receive_whole<P: CollTransport>(team: &mut Team<'_, P>, from: usize, data: &Buffer) {
    if let Some(length) = team.receive(from, data.clone()).await
        && length < data.size()
    {
        team.fail(too_short(length, data.size()));
    }
}

#[cold]
pub(super) fn too_short(sent: usize, expected: usize) -> Error {
    Error::new(ErrorKind::Other, format!("this rank expects {expected} bytes, but the root sent {sent}"))
}
