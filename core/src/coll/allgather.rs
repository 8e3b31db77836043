//! Allgather, with each rank's own block in place already. Costs are for p ranks and m bytes in all.

#![forbid(unsafe_code)]

use smallvec::SmallVec;

use super::blocks::{Blocks, filled};
use super::node_map::Hosts;
use super::scratch::Scratch;
use super::selection::Allgather;
use super::team::Team;
use super::{CollTransport, broadcast, gather};
use crate::Result;
use crate::datatype::Buffer;

pub(super) async fn run<P: CollTransport>(team: &mut Team<'_, P>, blocks: Blocks<'_>) -> Result<()> {
    let total = blocks.size(0..team.size);
    match team.hierarchy::<Allgather>(total, true) {
        Some(hosts) => hierarchical(team, hosts, blocks, total).await,
        None => level(team, blocks, total).await,
    }
}

pub(super) async fn level<P: CollTransport>(
    team: &mut Team<'_, P>,
    blocks: Blocks<'_>,
    total: usize,
) -> Result<()> {
    match team.choose(total, true) {
        // One round of p - 1 messages a rank.
        Allgather::Flat => {
            let own = blocks.get(team.rank);
            team.exchange(|_| filled(own.clone()), |rank| filled(blocks.get(rank))).await;
        }
        Allgather::Ring => ring(team, blocks).await,
        Allgather::Bruck => return bruck(team, blocks, total).await,
        Allgather::Root => return root(team, blocks, total).await,
    }
    Ok(())
}

/// p - 1 rounds of one block between neighbours, with no scratch memory.
pub(super) async fn ring<P: CollTransport>(team: &mut Team<'_, P>, blocks: Blocks<'_>) {
    for step in 1..team.size {
        let (onward, fresh) = (blocks.get(team.behind(step - 1)), blocks.get(team.behind(step)));
        team.shift(team.ahead(1), onward, team.behind(1), fresh).await;
    }
}

/// ⌈log p⌉ rounds that double the blocks held, with m bytes of scratch memory.
async fn bruck<P: CollTransport>(team: &mut Team<'_, P>, blocks: Blocks<'_>, total: usize) -> Result<()> {
    let (rank, size) = (team.rank, team.size);
    let ahead =
        |first: usize, count: usize| (first..first + count).map(move |distance| (rank + distance) % size);
    let scratch = Scratch::new(total)?;
    let own = blocks.pack(team, ahead(0, 1), &scratch, 0);
    let (mut held, mut end) = (1, own);
    while held < size {
        let count = held.min(size - held);
        let (sent, fresh) = (blocks.size(ahead(0, count)), blocks.size(ahead(held, count)));
        team.shift(
            team.behind(held),
            scratch.bytes(0..sent),
            team.ahead(held),
            scratch.bytes(end..end + fresh),
        )
        .await;
        (held, end) = (held + count, end + fresh);
    }
    blocks.unpack(team, ahead(1, size - 1), &scratch, own);
    Ok(())
}

/// Two rounds of p - 1 messages in all, with m bytes of scratch memory.
async fn root<P: CollTransport>(team: &mut Team<'_, P>, blocks: Blocks<'_>, total: usize) -> Result<()> {
    let scratch = Scratch::new(total)?;
    gather::linear(team, &blocks.get(team.rank), |rank| blocks.get(rank), 0).await;
    if team.rank == 0 {
        blocks.pack(team, 0..team.size, &scratch, 0);
    }
    broadcast::linear(team, &scratch.bytes(0..total), 0).await;
    if team.rank != 0 {
        blocks.unpack(team, 0..team.size, &scratch, 0);
    }
    Ok(())
}

/// A gather on each host, an allgather among the leaders and a broadcast, with m bytes of scratch memory.
async fn hierarchical<'a, P: CollTransport>(
    team: &mut Team<'a, P>,
    hosts: &'a Hosts,
    blocks: Blocks<'_>,
    total: usize,
) -> Result<()> {
    let (own, ranks) = (blocks.get(team.rank), team.size);
    let here = hosts.span(hosts.locate(team.rank).0);
    let scratch = Scratch::new(total)?;
    team.enter_host(hosts, 0);
    gather::linear(team, &own, |member| blocks.get(hosts.order[here.start + member] as usize), 0).await;
    if team.enter_leaders(hosts, 0).is_some() {
        let (mut host_blocks, mut end) = (SmallVec::<[Buffer; 4]>::new(), 0);
        for host in 0..team.size {
            let start = end;
            end += blocks.size(hosts.ranks(hosts.span(host)));
            host_blocks.push(scratch.bytes(start..end));
            if host == team.rank {
                blocks.pack(team, hosts.ranks(here.clone()), &scratch, start);
            }
        }
        level(team, Blocks::Listed(&host_blocks), total).await?;
    }
    team.enter_host(hosts, 0);
    broadcast::level(team, &scratch.bytes(0..total), 0).await?;
    blocks.unpack(team, hosts.ranks(0..ranks), &scratch, 0);
    team.enter_all();
    Ok(())
}
