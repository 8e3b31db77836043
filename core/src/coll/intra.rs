//! The collectives of an intra-communicator. An argument of `None` means "in place", or is one that only the
//! root gives.

use super::reduce_scatter::RecvCounts;
use super::team::Team;
use super::{Blocks, BufPtr, CollTransport, Reduction};
use crate::Result;
use crate::datatype::{Buffer, Datatype};

/// Returns once every rank has called it.
pub async fn barrier<P: CollTransport>(transport: &P) -> Result<()> {
    // SAFETY: a barrier has no buffers.
    let mut team = unsafe { Team::new(transport) };
    super::barrier::run(&mut team).await;
    team.finish()
}

/// Copies the root's `data` to every rank.
pub async unsafe fn broadcast<P: CollTransport>(transport: &P, data: &Buffer, root: usize) -> Result<()> {
    // SAFETY: the caller's promise.
    let mut team = unsafe { Team::new(transport) };
    if data.size() > 0 {
        super::broadcast::run(&mut team, data, root).await?;
    }
    team.finish()
}

/// Collects one block from each rank on the root. The blocks have one size.
pub async unsafe fn gather<P: CollTransport>(
    transport: &P,
    send: Option<&Buffer>,
    receive: Option<Blocks<'_>>,
    root: usize,
) -> Result<()> {
    // SAFETY: the caller's promise.
    let mut team = unsafe { Team::new(transport) };
    let (own, blocks) = place_own(&mut team, send, receive.filter(|_| transport.rank() == root));
    if own.size() > 0 {
        super::gather::run(&mut team, &own, blocks, root).await?;
    }
    team.finish()
}

/// Collects one block from each rank on the root. Only the root knows all their sizes.
pub async unsafe fn gatherv<P: CollTransport>(
    transport: &P,
    send: Option<&Buffer>,
    receive: Option<Blocks<'_>>,
    root: usize,
) -> Result<()> {
    // SAFETY: the caller's promise.
    let mut team = unsafe { Team::new(transport) };
    let (own, blocks) = place_own(&mut team, send, receive.filter(|_| transport.rank() == root));
    super::gather::linear(&mut team, &own, |rank| blocks.get(rank), root).await;
    team.finish()
}

/// Deals the root's blocks out, one to each rank. The blocks have one size.
pub async unsafe fn scatter<P: CollTransport>(
    transport: &P,
    send: Option<Blocks<'_>>,
    receive: Option<&Buffer>,
    root: usize,
) -> Result<()> {
    // SAFETY: the caller's promise.
    let mut team = unsafe { Team::new(transport) };
    let (blocks, own) = take_own(&mut team, send.filter(|_| transport.rank() == root), receive);
    if own.size() > 0 {
        super::scatter::run(&mut team, blocks, &own, root).await?;
    }
    team.finish()
}

/// Deals the root's blocks out, one to each rank. Only the root knows all their sizes.
pub async unsafe fn scatterv<P: CollTransport>(
    transport: &P,
    send: Option<Blocks<'_>>,
    receive: Option<&Buffer>,
    root: usize,
) -> Result<()> {
    // SAFETY: the caller's promise.
    let mut team = unsafe { Team::new(transport) };
    let (blocks, own) = take_own(&mut team, send.filter(|_| transport.rank() == root), receive);
    super::scatter::linear(&mut team, |rank| blocks.get(rank), &own, root).await;
    team.finish()
}

/// Collects one block from each rank on every rank.
pub async unsafe fn allgather<P: CollTransport>(
    transport: &P,
    send: Option<&Buffer>,
    receive: Blocks<'_>,
) -> Result<()> {
    // SAFETY: the caller's promise.
    let mut team = unsafe { Team::new(transport) };
    place_own(&mut team, send, Some(receive));
    super::allgather::run(&mut team, receive).await?;
    team.finish()
}

/// The same, in place, among the ranks of each host. Each has a block of `size` bytes for each of those.
pub async unsafe fn allgather_on_host<P: CollTransport>(
    transport: &P,
    blocks: BufPtr,
    size: usize,
) -> Result<()> {
    // SAFETY: the caller's promise.
    let mut team = unsafe { Team::new(transport) };
    if let Some(hosts) = &transport.node_map().hosts {
        team.enter_host(hosts, 0);
    }
    let total = size * team.size;
    super::allgather::level(&mut team, Blocks::Even(blocks, size, &Datatype::BYTE), total).await?;
    team.finish()
}

/// Sends block `j` of rank `i` to block `i` of rank `j`.
pub async unsafe fn alltoall<P: CollTransport>(
    transport: &P,
    send: Option<Blocks<'_>>,
    receive: Blocks<'_>,
) -> Result<()> {
    // SAFETY: the caller's promise.
    let mut team = unsafe { Team::new(transport) };
    match send {
        Some(send) => super::alltoall::run(&mut team, send, receive).await?,
        None => super::alltoall::in_place(&mut team, receive).await?,
    }
    team.finish()
}

/// Combines the inputs in the root's output. Other ranks' outputs are not used.
pub async unsafe fn reduce<P: CollTransport>(transport: &P, job: Reduction<'_>, root: usize) -> Result<()> {
    // SAFETY: the caller's promise.
    let mut team = unsafe { Team::new(transport) };
    super::reduce::run(&mut team, job, root).await?;
    team.finish()
}

/// Combines the inputs in every rank's output. All ranks get the same bits.
pub async unsafe fn allreduce<P: CollTransport>(transport: &P, job: Reduction<'_>) -> Result<()> {
    // SAFETY: the caller's promise.
    let mut team = unsafe { Team::new(transport) };
    super::allreduce::run(&mut team, job).await?;
    team.finish()
}

/// Combines the inputs and deals the result out. The job's count is what each rank gets.
pub async unsafe fn reduce_scatter_block<P: CollTransport>(transport: &P, job: Reduction<'_>) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe { reduce_and_deal(transport, job, &RecvCounts::Even(job.count)).await }
}

/// Combines the inputs and deals the result out, `counts[i]` elements to rank `i`. The job's count is not used.
pub async unsafe fn reduce_scatter<P: CollTransport>(
    transport: &P,
    job: Reduction<'_>,
    counts: &[usize],
) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe { reduce_and_deal(transport, job, &RecvCounts::counted(counts)).await }
}

async unsafe fn reduce_and_deal<P: CollTransport>(
    transport: &P,
    job: Reduction<'_>,
    recv_counts: &RecvCounts,
) -> Result<()> {
    // SAFETY: the caller's promise.
    let mut team = unsafe { Team::new(transport) };
    let job = Reduction { count: recv_counts.of(team.size - 1).end, ..job };
    super::reduce_scatter::run(&mut team, job, recv_counts).await?;
    team.finish()
}

/// Combines the inputs of the ranks up to and including this one.
pub async unsafe fn scan<P: CollTransport>(transport: &P, job: Reduction<'_>) -> Result<()> {
    // SAFETY: the caller's promise.
    let mut team = unsafe { Team::new(transport) };
    super::scan::run(&mut team, job, true).await?;
    team.finish()
}

/// Combines the inputs of the ranks before this one. Rank 0's output is left alone.
pub async unsafe fn exscan<P: CollTransport>(transport: &P, job: Reduction<'_>) -> Result<()> {
    // SAFETY: the caller's promise.
    let mut team = unsafe { Team::new(transport) };
    super::scan::run(&mut team, job, false).await?;
    team.finish()
}

/// Puts this rank's contribution among the blocks, if it has any, and says where the contribution now is.
fn place_own<'a, P: CollTransport>(
    team: &mut Team<'_, P>,
    send: Option<&Buffer>,
    receive: Option<Blocks<'a>>,
) -> (Buffer, Blocks<'a>) {
    let Some(blocks) = receive else { return (send.cloned().unwrap_or(Buffer::EMPTY), Blocks::NONE) };
    let own = blocks.get(team.rank);
    if let Some(send) = send {
        team.copy(send, &own);
    }
    (own, blocks)
}

/// Gives the root its own block, and says which buffer has the size of this rank's block.
fn take_own<'a, P: CollTransport>(
    team: &mut Team<'_, P>,
    send: Option<Blocks<'a>>,
    receive: Option<&Buffer>,
) -> (Blocks<'a>, Buffer) {
    let Some(blocks) = send else { return (Blocks::NONE, receive.cloned().unwrap_or(Buffer::EMPTY)) };
    let own = blocks.get(team.rank);
    if let Some(receive) = receive {
        team.copy(&own, receive);
    }
    (blocks, own)
}
