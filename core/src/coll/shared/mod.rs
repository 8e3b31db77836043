//! Collectives in a [`CollArea`]: ranks of one host write their data once, into shared memory, where the others read it.
//!
//! A *narrow* team does each call in one round, in which any rank may read every other. That would cost a wider one
//! p² reads. So it has only the steps to and from a root, each of which costs p, and the algorithms build on those as
//! they do for the ranks of each host in a call across hosts. The rules of [`Team`] hold here too.

mod movement;
mod reach;
mod reduction;
mod round;

use std::ptr::NonNull;

use lull_shm_transport::CollArea;

pub(super) use self::movement::{broadcast, gather, release, scatter};
pub use self::reach::reach_of_host;
use self::reduction::Goal;
pub(super) use self::reduction::{can_reduce, climb, reduce};
pub(super) use self::round::run;
use self::round::{Extras, Round, RoundState, Step, Stop};
use super::reduce_scatter::RecvCounts;
use super::team::Team;
use super::{Blocks, CollArgs, CollTransport, OwnedBlocks, Reduction, Root};
use crate::datatype::Buffer;
use crate::{Error, Result};

/// A rank's state in an area.
pub struct AreaState {
    pub(crate) area: CollArea,
    /// The most ranks that one rank reads at a time without a root's need to. It is a power of two.
    reach: usize,
    is_crowded: bool,
    /// The tag of its latest call.
    tag: Option<u32>,
    progress: RoundState,
    extras: Option<Box<Extras>>,
    /// How many other collective slots it has looked at.
    #[cfg(test)]
    pub(super) looks: usize,
}

impl AreaState {
    /// All members give the same `reach`, and agree on whether they outnumber their cores.
    pub fn new(area: CollArea, reach: usize, is_crowded: bool) -> Self {
        Self {
            area,
            reach: 1 << reach.max(2).ilog2(),
            is_crowded,
            tag: None,
            progress: RoundState::default(),
            extras: None,
            #[cfg(test)]
            looks: 0,
        }
    }

    #[inline(always)]
    fn count_looks(&mut self, _coll_slots: usize) {
        #[cfg(test)]
        (self.looks += _coll_slots);
    }
}

/// A state that one call has to itself, with what never changes about it.
#[derive(Clone, Copy)]
pub struct AreaPtr {
    state: NonNull<AreaState>,
    size: u16,
    is_narrow: bool,
}

// SAFETY: it is only an address. Whoever makes it answers for the state.
unsafe impl Send for AreaPtr {}
// SAFETY: as above.
unsafe impl Sync for AreaPtr {}

impl AreaPtr {
    /// # Safety
    /// The state stays where it is, and nothing else uses it, until the call that gets this has ended. Its members are
    /// that call's ranks on this host, in order, and all of them are given theirs.
    #[inline(always)]
    pub unsafe fn new(state: &mut AreaState) -> Self {
        let size = state.area.size();
        Self { size: size as u16, is_narrow: size <= state.reach, state: state.into() }
    }

    /// How many members the area has.
    #[inline(always)]
    pub(super) fn size(self) -> usize {
        self.size.into()
    }
}

/// How a call stands that a rank has tried to do in an area without waiting.
pub enum Attempt<T> {
    /// It is over.
    Done(Result<()>),
    /// It must be [finished](CollArgs::finish_in_area).
    Begun(Begun<T>),
    /// It is not one for a narrow area, on any rank.
    Unfit,
}

/// What a call that has begun needs in order to go on.
pub struct Begun<T> {
    stop: Stop<T>,
    failure: Option<Error>,
}

/// Gives each of the blocks. Those of a predefined type take no look at that each time.
#[inline(always)]
fn each(blocks: Option<&OwnedBlocks>) -> impl Fn(usize) -> Buffer {
    let blocks = blocks.map_or(Blocks::NONE, OwnedBlocks::view);
    let plain = match blocks {
        Blocks::Even(base, count, datatype) => datatype
            .as_predefined()
            .filter(|basic| !basic.has_padding())
            .map(|basic| (base, count * basic.size())),
        _ => None,
    };
    #[inline(always)]
    move |index| match plain {
        Some((base, size)) => Buffer::bytes(base.0.wrapping_add(index * size), size),
        None => blocks.get(index),
    }
}

impl CollArgs {
    /// Tries the call in one round, if all its ranks are a narrow team in one area.
    #[inline(always)]
    pub unsafe fn try_in_area<P: CollTransport>(&self, transport: &P) -> Attempt<P::Transfer> {
        let size = transport.size();
        let is_fit = match self {
            // Only then do all know that every block is posted before any is replaced.
            Self::Alltoall { send: None, receive } => {
                receive.view().even_size().is_some_and(|length| movement::can_deal(length, size))
            }
            Self::Broadcast { root, .. }
            | Self::Gather { root, .. }
            | Self::Scatter { root, .. }
            | Self::Reduce { job: Some(_), root } => matches!(root, Root::Rank(_)),
            Self::Reduce { .. } | Self::NeighbourAllgather { .. } | Self::NeighbourAlltoall { .. } => false,
            _ => true,
        };
        if !is_fit || !transport.area_state().is_some_and(|state| state.is_narrow && state.size() == size) {
            return Attempt::Unfit;
        }
        // SAFETY: the caller's promise.
        let team = &mut unsafe { Team::new(transport) };
        match self.advance(&mut Round::next(team)) {
            Ok(()) => Attempt::Done(team.finish()),
            Err(stop) => Attempt::Begun(Begun { stop, failure: team.finish().err() }),
        }
    }

    /// Goes on with it to the end. It gives `None`, on all ranks, if the call is left to the algorithms after all.
    pub async unsafe fn finish_in_area<P: CollTransport>(
        &self,
        transport: &P,
        Begun { stop, failure }: Begun<P::Transfer>,
    ) -> Option<Result<()>> {
        // SAFETY: the caller's promise.
        let team = &mut unsafe { Team::new(transport) };
        failure.into_iter().for_each(|error| team.fail(error));
        let is_done = Round::of(team).finish(Err(stop), |round| self.advance(round)).await;
        let result = team.finish();
        (is_done || result.is_err()).then_some(result)
    }

    #[inline(never)]
    fn advance<P: CollTransport>(&self, round: &mut Round<'_, '_, P>) -> Step<P> {
        round.advance(
            #[inline(always)]
            |round| {
                let (job, goal) = match self {
                    Self::Barrier => return movement::barrier(round),
                    Self::Broadcast { data, root: Root::Rank(root) } => return broadcast(round, data, *root),
                    Self::Gather { send, receive, root: Root::Rank(root), .. } => {
                        return gather(round, send.as_ref(), each(receive.as_ref()), *root);
                    }
                    Self::Scatter { send, receive, root: Root::Rank(root), .. } => {
                        return scatter(round, each(send.as_ref()), receive.as_ref(), *root);
                    }
                    Self::Allgather { send, receive } => {
                        return movement::allgather(round, send.as_ref(), each(Some(receive)));
                    }
                    Self::Alltoall { send, receive } => {
                        let blocks = each(send.as_ref().or(Some(receive)));
                        return movement::alltoall(round, blocks, each(Some(receive)), send.is_none());
                    }
                    Self::ReduceScatter { job, counts } => {
                        let counts =
                            counts.as_deref().map_or(RecvCounts::Even(job.count), RecvCounts::counted);
                        let job = Reduction { count: counts.of(round.team.size - 1).end, ..job.view() };
                        return reduction::combine_and_deal(round, &job, &counts);
                    }
                    Self::Reduce { job: Some(job), root: Root::Rank(root) } => (job, Goal::Root(*root)),
                    Self::Allreduce(job) => (job, Goal::All),
                    Self::Scan(job) => (job, Goal::Prefix { is_inclusive: true }),
                    Self::Exscan(job) => (job, Goal::Prefix { is_inclusive: false }),
                    _ => unreachable!("the call is fit for an area"),
                };
                reduction::combine(round, &job.view(), goal)
            },
        )
    }
}
