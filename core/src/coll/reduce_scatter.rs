//! Reduce-scatter. Costs are for p ranks and m bytes in all.

#![forbid(unsafe_code)]

use std::ops::Range;

use smallvec::SmallVec;

use super::blocks::{filled, segments};
use super::node_map::Hosts;
use super::order::Combiner;
use super::reduction::{BufPtr, Reduction, SEGMENT, SLICE};
use super::selection::{Reduce, ReduceScatter};
use super::team::Team;
use super::{CollTransport, reduce, scatter};
use crate::Result;

/// Which elements of the result each rank gets.
pub(super) enum RecvCounts {
    Even(usize),
    /// Where each share starts, and where the last one ends.
    Starts(SmallVec<[usize; 9]>),
}

impl RecvCounts {
    pub fn counted(counts: &[usize]) -> Self {
        let mut starts = SmallVec::from_slice(&[0]);
        for (rank, count) in counts.iter().enumerate() {
            starts.push(starts[rank] + count);
        }
        Self::Starts(starts)
    }

    pub fn of(&self, rank: usize) -> Range<usize> {
        match self {
            Self::Even(count) => rank * count..(rank + 1) * count,
            Self::Starts(starts) => starts[rank]..starts[rank + 1],
        }
    }
}

/// `job.count` is the sum of the counts. In place, the result moves to the start of the buffer; a piece of it
/// only ever covers input that has been sent or combined.
pub(super) async fn run<P: CollTransport>(
    team: &mut Team<'_, P>,
    job: Reduction<'_>,
    recv_counts: &RecvCounts,
) -> Result<()> {
    let algorithm: ReduceScatter = team.choose_for(&job);
    if algorithm == ReduceScatter::Root || team.size == 1 {
        return root(team, job, recv_counts).await;
    }
    let hosts = team.hierarchy::<Reduce>(job.size(), job.is_commutative());
    let longest = (0..team.size).map(|rank| recv_counts.of(rank).len()).max().unwrap_or(0);
    let limit = if algorithm == ReduceScatter::Ring { SLICE } else { SLICE.min(SEGMENT / team.size) };
    for piece in segments(longest, job.elements_in(limit)) {
        let slice = |rank| {
            let share = recv_counts.of(rank);
            share.end.min(share.start + piece.start)..share.end.min(share.start + piece.end)
        };
        let (count, output) = (slice(team.rank).len(), job.at(job.output, piece.start));
        let temps = job.temp_arrays(usize::from(job.is_in_place()), count)?;
        let sum = if job.is_in_place() { temps.get(0) } else { output };
        if algorithm == ReduceScatter::Ring {
            ring(team, job, slice, piece.len(), sum).await?;
        } else {
            direct(team, job, hosts, slice, sum).await?;
        }
        job.copy(team, sum, output, count);
    }
    Ok(())
}

/// One round of p - 1 messages a rank. Each rank combines its `slice` of every input into `sum`. With `hosts`,
/// that is in the order of a hierarchical reduction.
pub(super) async fn direct<P: CollTransport>(
    team: &mut Team<'_, P>,
    job: Reduction<'_>,
    hosts: Option<&Hosts>,
    slice: impl Fn(usize) -> Range<usize>,
    sum: BufPtr,
) -> Result<()> {
    let rank = team.rank;
    let own = slice(rank);
    let temps = job.temp_arrays(team.size, own.len())?;
    team.exchange(
        move |peer| filled(job.buffer(job.input, slice(peer))),
        |peer| filled(job.buffer(temps.get(peer), 0..own.len())),
    )
    .await;
    let operand = |peer| if peer == rank { job.at(job.input, own.start) } else { temps.get(peer) };
    let combiner = |output, operands| Combiner::new(Reduction { output, count: own.len(), ..job }, operands);
    let mut all = combiner(sum, hosts.map_or(team.size, |hosts| hosts.leaders.len()));
    match hosts {
        None => (0..team.size).rev().for_each(|peer| all.push(operand(peer), temps.get(peer))),
        Some(hosts) => {
            for span in (0..hosts.leaders.len()).rev().map(|host| hosts.span(host)) {
                let spare = temps.get(hosts.order[span.end - 1] as usize);
                let mut host = combiner(spare, span.len());
                hosts.ranks(span).rev().for_each(|peer| host.push(operand(peer), temps.get(peer)));
                all.push(host.result(), spare);
            }
        }
    }
    job.copy(team, all.result(), sum, own.len());
    Ok(())
}

/// p - 1 rounds between neighbours, of one slice of at most `longest` elements. It combines out of rank order.
pub(super) async fn ring<P: CollTransport>(
    team: &mut Team<'_, P>,
    job: Reduction<'_>,
    slice: impl Fn(usize) -> Range<usize>,
    longest: usize,
    sum: BufPtr,
) -> Result<()> {
    let temps = job.temp_arrays(2, longest)?;
    let mut onward = job.buffer(job.input, slice(team.behind(1)));
    for step in 2..=team.size {
        let (fresh, temp) = (slice(team.behind(step)), temps.get(step % 2));
        team.shift(team.ahead(1), onward, team.behind(1), job.buffer(temp, 0..fresh.len())).await;
        let into = if step == team.size { sum } else { temp };
        job.combine(job.at(job.input, fresh.start), temp, into, fresh.len());
        onward = job.buffer(temp, 0..fresh.len());
    }
    Ok(())
}

/// A reduction to rank 0, which deals the result out.
async fn root<P: CollTransport>(
    team: &mut Team<'_, P>,
    job: Reduction<'_>,
    recv_counts: &RecvCounts,
) -> Result<()> {
    for range in segments(job.count, job.elements_in(SEGMENT)) {
        let temps = job.temp_arrays(usize::from(team.rank == 0), range.len())?;
        reduce::run(team, Reduction { output: temps.get(0), ..job.part(range.clone()) }, 0).await?;
        deal(team, job, recv_counts, range, temps.get(0)).await;
    }
    Ok(())
}

/// Hands each rank its share of the elements `range` of the result, which rank 0 holds at `sums`.
pub(super) async fn deal<P: CollTransport>(
    team: &mut Team<'_, P>,
    job: Reduction<'_>,
    recv_counts: &RecvCounts,
    range: Range<usize>,
    sums: BufPtr,
) {
    // The elements of `inner` that lie in `outer`, counted from the start of `outer`.
    let within = |inner: Range<usize>, outer: Range<usize>| {
        let position = |index: usize| index.clamp(outer.start, outer.end) - outer.start;
        position(inner.start)..position(inner.end)
    };
    let block = |rank| job.buffer(sums, within(recv_counts.of(rank), range.clone()));
    let own = job.buffer(job.output, within(range.clone(), recv_counts.of(team.rank)));
    scatter::linear(team, block, &own, 0).await;
    if team.rank == 0 {
        team.copy(&block(0), &own);
    }
}
