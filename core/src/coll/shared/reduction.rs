//! The bodies of the rounds that combine data, in the orders of `order` and `scan`. Costs are for p ranks and m bytes.

use std::ops::Range;

use lull_shm_transport::{Audience, CollArea};

use super::movement::meet;
use super::round::{ChunkPtr, Kind, LONGEST_POST, NOBODY, Round, Step, all_but, only};
use crate::Result;
use crate::coll::order::{Combiner, Groups};
use crate::coll::reduce_scatter::RecvCounts;
use crate::coll::reduction::TempArrays;
use crate::coll::selection::{KIB, MIB};
use crate::coll::team::Team;
use crate::coll::{BufPtr, CollTransport, Reduction};

/// Who gets which result.
#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    All,
    Root(usize),
    Prefix { is_inclusive: bool },
}

/// Whether the team has an area for which the elements are small enough. In a wide one, all must fit in one block.
#[inline(always)]
pub fn can_reduce<P: CollTransport>(team: &Team<'_, P>, job: &Reduction<'_>) -> bool {
    team.area_state().is_some_and(|area_state| {
        if area_state.is_narrow { fits_narrow(job, team.size) } else { job.size() <= 16 * KIB }
    })
}

#[inline(always)]
fn fits_narrow(job: &Reduction<'_>, size: usize) -> bool {
    job.width().saturating_mul(size) <= CollArea::LONGEST_CHUNK && job.size() <= LONGEST_POST
}

/// It [can be done](can_reduce). Only the root's output is used.
pub fn reduce<P: CollTransport>(round: &mut Round<'_, '_, P>, job: &Reduction<'_>, root: usize) -> Step<P> {
    if round.is_narrow() { combine(round, job, Goal::Root(root)) } else { climb(round, Some(job), root) }
}

/// In a narrow area.
#[inline(always)]
pub fn combine<P: CollTransport>(round: &mut Round<'_, '_, P>, job: &Reduction<'_>, goal: Goal) -> Step<P> {
    let (size, bytes, is_crowded) = (round.team.size, job.size(), round.is_crowded());
    let (kind, root, most_read) = match goal {
        Goal::All => (Kind::Allreduce, 0, if is_crowded { 64 * KIB } else { 8 * KIB }),
        Goal::Root(root) => (Kind::Reduce, root, if is_crowded { 2 * MIB } else { 64 * KIB }),
        Goal::Prefix { is_inclusive } => (if is_inclusive { Kind::Scan } else { Kind::Exscan }, 0, 128 * KIB),
    };
    round.begin(kind, root);
    // Reading every array whole saves a wait, and costs a rank up to p·m bytes.
    // Two ranks read no more that way, but each combines all, which a user's operation makes dear.
    let is_whole = size == 2 && (goal != Goal::All || job.bound_op.meaning().is_some())
        || bytes.saturating_mul(size) <= most_read;
    if bytes == 0 {
        Ok(())
    } else if !fits_narrow(job, size) || !is_whole && matches!(goal, Goal::Prefix { .. }) {
        decline(round, bytes)
    } else if is_whole {
        whole(round, job, goal)
    } else {
        in_slices(round, job, goal)
    }
}

/// Leaves the call to the algorithms, if all ranks have this length.
#[inline(never)]
fn decline<P: CollTransport>(round: &mut Round<'_, '_, P>, length: usize) -> Step<P> {
    let others = all_but(round.team.rank, round.team.size);
    meet(round, length, others, others)?;
    round.extras().is_declined = true;
    Ok(())
}

/// Goes on only if the present chunk of each of the `sources` is there, in a post like this rank's.
#[inline(always)]
fn expect_all<P: CollTransport>(round: &mut Round<'_, '_, P>, sources: Audience) -> Step<P> {
    let chunk = round.progress().chunk;
    // From the last, so that ranks which come in order are waited for only once.
    while let Some(index) = sources.count.checked_sub(round.progress().members + 1) {
        round.expect_alike(sources.get(index, round.team.size), chunk)?;
        round.progress().members += 1;
    }
    Ok(())
}

/// Packs some elements of an array at a place that has room for them.
#[inline(always)]
fn pack(job: &Reduction<'_>, array: BufPtr, range: Range<usize>, place: ChunkPtr) {
    let elements = job.buffer(array, range);
    // SAFETY: rules 1 and 2 of `Team`.
    unsafe { place.pack(&elements, 0, elements.size()) }
}

/// The reverse of [`pack`].
#[inline(always)]
fn unpack(job: &Reduction<'_>, array: BufPtr, range: Range<usize>, place: BufPtr) {
    let elements = job.buffer(array, range);
    // SAFETY: rules 1 and 2 of `Team`, and the place is within a chunk.
    unsafe { elements.unpack_raw(0, place.0, elements.size()) }
}

#[inline(always)]
fn after(place: BufPtr, bytes: usize) -> BufPtr {
    BufPtr(place.0.wrapping_add(bytes))
}

#[derive(Clone, Copy)]
enum Operand {
    /// An array of this rank's.
    Own(BufPtr),
    /// Packed elements in a chunk.
    Posted(BufPtr),
}

/// Combines operands. Where it needs any, it has temporary arrays for that, and two more for its user.
pub struct Folder {
    temps: Option<TempArrays>,
    /// Whether packed elements can be combined where they lie. A user's function might write to them.
    is_plain: bool,
}

impl Folder {
    const KEPT: usize = 2;

    /// For up to so many operands, of up to `count` elements. With just two, the user's arrays may be left out.
    #[inline(always)]
    fn new(job: &Reduction<'_>, operands: usize, count: usize, keeps: bool) -> Result<Self> {
        let is_plain = job.plain_size().is_some();
        let arrays = || Self::KEPT + operands.next_power_of_two().ilog2() as usize + 2;
        let temps =
            if is_plain && operands <= 2 && !keeps { None } else { Some(job.temp_arrays(arrays(), count)?) };
        Ok(Self { temps, is_plain })
    }

    #[inline(always)]
    fn temp(&self, index: usize) -> BufPtr {
        self.temps.as_ref().expect("it was made with arrays").get(index)
    }

    /// Combines `count` elements of the operands into `out`, which may be one of them.
    #[inline(always)]
    fn fold(
        &self,
        job: &Reduction<'_>,
        (out, count): (BufPtr, usize),
        operands: Range<usize>,
        operand: impl Fn(usize) -> Operand,
    ) {
        if self.is_plain && operands.len() == 2 {
            let at = |index| match operand(index) {
                Operand::Own(array) | Operand::Posted(array) => array,
            };
            job.combine(at(operands.start), at(operands.start + 1), out, count);
        } else {
            self.fold_any(&Reduction { output: out, count, ..*job }, operands, &operand);
        }
    }

    #[inline(never)]
    fn fold_any(&self, job: &Reduction<'_>, operands: Range<usize>, operand: &dyn Fn(usize) -> Operand) {
        if operands.len() == 1 {
            return match operand(operands.start) {
                Operand::Own(array) if array == job.output => {}
                // SAFETY: rules 1 and 2 of `Team`.
                Operand::Own(array) => unsafe { job.whole(job.output).copy_from(&job.whole(array)) },
                Operand::Posted(place) => unpack(job, job.output, 0..job.count, place),
            };
        }
        let mut combiner = Combiner::new(*job, operands.len());
        for index in operands.rev() {
            let spare = self.temp(Self::KEPT + combiner.held());
            match operand(index) {
                Operand::Posted(place) if !self.is_plain => {
                    unpack(job, spare, 0..job.count, place);
                    combiner.push(spare, spare);
                }
                Operand::Own(array) | Operand::Posted(array) => combiner.push(array, spare),
            }
        }
    }

    /// The same for the first so many operands, in the order of a scan.
    fn fold_prefix(
        &self,
        job: &Reduction<'_>,
        (out, count): (BufPtr, usize),
        operands: usize,
        operand: &dyn Fn(usize) -> Operand,
    ) {
        let mut end = 1 << operands.ilog2();
        self.fold(job, (if end == operands { out } else { self.temp(0) }, count), 0..end, operand);
        let mut prefix = 0;
        while end < operands {
            let (block, next) = (end..end + (1 << (operands - end).ilog2()), self.temp(1 - prefix));
            end = block.end;
            self.fold(job, (next, count), block, operand);
            job.combine(self.temp(prefix), next, if end == operands { out } else { next }, count);
            prefix = 1 - prefix;
        }
    }
}

/// Runs `body` with a folder whose arrays last from one call of it to the next.
fn with_folder<'t, 'a, P: CollTransport>(
    round: &mut Round<'t, 'a, P>,
    new: impl FnOnce() -> Result<Folder>,
    body: impl FnOnce(&mut Round<'t, 'a, P>, &Folder) -> Step<P>,
) -> Step<P> {
    let folder = round.extras().folder.take().map_or_else(new, Ok)?;
    let step = body(round, &folder);
    round.extras().folder = Some(folder);
    step
}

/// Each rank posts its array, and whoever gets a result combines all that it needs.
#[inline(always)]
fn whole<P: CollTransport>(round: &mut Round<'_, '_, P>, job: &Reduction<'_>, goal: Goal) -> Step<P> {
    let (rank, size, length) = (round.team.rank, round.team.size, job.size());
    let (audience, sources, operands) = match goal {
        Goal::All => (all_but(rank, size), all_but(rank, size), size),
        Goal::Root(root) if root == rank => (NOBODY, all_but(rank, size), size),
        Goal::Root(root) => (only(root), NOBODY, 0),
        Goal::Prefix { is_inclusive } => (
            Audience { first: rank + 1, count: size - rank - 1 },
            Audience { first: 0, count: rank },
            rank + usize::from(is_inclusive),
        ),
    };
    let step = job.elements_in(round.stride_for(length));
    let (stride, chunks) =
        if step == job.count { (length, 1) } else { (step * job.width(), job.count.div_ceil(step)) };
    let piece = |chunk: usize| chunk * step..job.count.min((chunk + 1) * step);
    let fill = |chunk, place| pack(job, job.input, piece(chunk), place);
    round.declare(length, stride, audience, chunks);
    loop {
        let chunk = round.progress().chunk;
        if chunks == 1 {
            round.write(1, fill)?
        } else {
            round.write_ahead(chunk + 1, &fill)?
        }
        if operands > 0 {
            expect_all(round, sources)?;
            let (part, folder) = (piece(chunk), Folder::new(job, operands, step, false)?);
            let operand = |member| match member == rank {
                true => Operand::Own(job.at(job.input, part.start)),
                false => Operand::Posted(round.chunk(member, stride, chunk)),
            };
            let out = (job.at(job.output, part.start), part.len());
            match goal {
                Goal::Prefix { .. } if operands > 2 => folder.fold_prefix(job, out, operands, &operand),
                _ => folder.fold(job, out, 0..operands, operand),
            }
        }
        if chunk + 1 == chunks {
            return Ok(());
        }
        round.finish_chunk();
    }
}

/// The elements that a chunk holds for each rank, if `longest` are to be shared out evenly over the chunks, and the
/// number of chunks.
#[inline(always)]
fn cut(job: &Reduction<'_>, size: usize, longest: usize) -> (usize, usize) {
    let room = CollArea::LONGEST_CHUNK.min(size * 16 * KIB);
    if longest * size * job.width() <= room {
        return (longest, 1);
    }
    let step = longest.div_ceil(longest.div_ceil((room / (size * job.width())).max(1)));
    (step, longest.div_ceil(step))
}

/// Each rank combines one p-th of each segment, so that it moves 3·m bytes. A chunk holds a rank's input for one
/// segment. In the place of the slice that it combines itself, it holds its result for the segment before.
#[inline(never)]
fn in_slices<P: CollTransport>(round: &mut Round<'_, '_, P>, job: &Reduction<'_>, goal: Goal) -> Step<P> {
    let (rank, size) = (round.team.rank, round.team.size);
    let (step, segments) = cut(job, size, job.count.div_ceil(size));
    let (others, stride) = (all_but(rank, size), (step * size * job.width()).max(CollArea::SHORT + 1));
    let slice = |segment: usize, member: usize| {
        let start = |member: usize| job.count.min((segment * size + member) * step);
        start(member)..start(member + 1)
    };
    let start = |member: usize| member * step * job.width();
    let gets_result = goal == Goal::All || goal == Goal::Root(rank);
    round.declare(job.size(), stride, others, segments + 1);
    with_folder(
        round,
        || Folder::new(job, size, step, true),
        |round, folder| {
            let sum = |segment| {
                if gets_result { job.at(job.output, slice(segment, rank).start) } else { folder.temp(0) }
            };
            for chunk in round.progress().chunk..=segments {
                round.write(chunk + 1, |_, post| {
                    others.among(size).for_each(|member| {
                        pack(job, job.input, slice(chunk, member), post.after(start(member)))
                    });
                    if let Some(before) = chunk.checked_sub(1).filter(|_| goal != Goal::Root(rank)) {
                        pack(job, sum(before), 0..slice(before, rank).len(), post.after(start(rank)));
                    }
                })?;
                if chunk == segments && !gets_result {
                    break;
                }
                round.nudge()?;
                expect_all(round, others)?;
                let (own, posted) = (slice(chunk, rank), |member| round.chunk(member, stride, chunk));
                folder.fold(job, (sum(chunk), own.len()), 0..size, |member| match member == rank {
                    true => Operand::Own(job.at(job.input, own.start)),
                    false => Operand::Posted(after(posted(member), start(rank))),
                });
                for member in others.among(size).filter(|_| chunk > 0 && gets_result) {
                    unpack(job, job.output, slice(chunk - 1, member), after(posted(member), start(member)));
                }
                round.finish_chunk();
            }
            Ok(())
        },
    )
}

/// A reduce-scatter in a narrow area, whose `job` has the sum of the counts. A chunk holds a piece of each other
/// rank's share. In place, a piece of the result only ever covers input that has been posted or combined.
pub fn combine_and_deal<P: CollTransport>(
    round: &mut Round<'_, '_, P>,
    job: &Reduction<'_>,
    counts: &RecvCounts,
) -> Step<P> {
    let (rank, size) = (round.team.rank, round.team.size);
    round.begin(Kind::ReduceScatter, 0);
    if job.size() == 0 {
        return Ok(());
    } else if !fits_narrow(job, size) {
        return decline(round, job.size());
    }
    let longest = (0..size).map(|member| counts.of(member).len()).max().unwrap_or(0);
    let (others, (step, chunks)) = (all_but(rank, size), cut(job, size, longest));
    let stride = step * (size - 1) * job.width();
    let piece = |chunk: usize, member: usize| {
        let share = counts.of(member);
        share.end.min(share.start + chunk * step)..share.end.min(share.start + (chunk + 1) * step)
    };
    let start = |writer: usize, reader: usize| (reader - usize::from(reader > writer)) * step * job.width();
    let fill = |chunk, post: ChunkPtr| {
        others
            .among(size)
            .for_each(|member| pack(job, job.input, piece(chunk, member), post.after(start(rank, member))));
    };
    round.declare(job.size(), stride, others, chunks);
    for chunk in round.progress().chunk..chunks {
        if chunks == 1 {
            round.write(1, fill)?
        } else {
            round.write_ahead(chunk + 1, &fill)?
        }
        let own = piece(chunk, rank);
        if !own.is_empty() {
            expect_all(round, others)?;
            let (output, folder) =
                (job.at(job.output, chunk * step), Folder::new(job, size, step, job.is_in_place())?);
            let sum = if job.is_in_place() { folder.temp(0) } else { output };
            folder.fold(job, (sum, own.len()), 0..size, |member| match member == rank {
                true => Operand::Own(job.at(job.input, own.start)),
                false => Operand::Posted(after(round.chunk(member, stride, chunk), start(member, rank))),
            });
            job.copy(round.team, sum, output, own.len());
        }
        round.finish_chunk();
    }
    Ok(())
}

/// Goes up a tree in which a rank reads as many others at each level as it can reach, and posts once. Without a `job`
/// it only tells the root that all have come.
pub fn climb<P: CollTransport>(
    round: &mut Round<'_, '_, P>,
    job: Option<&Reduction<'_>>,
    root: usize,
) -> Step<P> {
    let (rank, groups, bits) = (round.team.rank, Groups::of(round.team.size), round.reach().ilog2());
    let job = job.filter(|job| job.size() > 0);
    let length = job.map_or(0, |job| job.size());
    let head = |first: usize, level: u32| {
        let run = groups.start(first)..groups.start(first + (1 << level));
        if run.contains(&root) { root } else { run.start }
    };
    round.begin(Kind::Reduce, root);
    round.declare(length, length, NOBODY, 0);
    let new = || {
        job.map_or(Ok(Folder { temps: None, is_plain: true }), |job| {
            Folder::new(job, 2 << bits, job.count, true)
        })
    };
    with_folder(round, new, |round, folder| {
        // The post has one chunk, and a level takes the place of a chunk in counting how far this rank has come.
        for low in (0..groups.levels).step_by(bits as usize).skip(round.progress().chunk) {
            let high = groups.levels.min(low + bits);
            let first = groups.holding(rank) >> high << high;
            let partial = |job: &Reduction<'_>| if low == 0 { job.input } else { folder.temp(0) };
            if head(first, high) != rank {
                round.declare(length, length, only(head(first, high)), 1);
                return round.write(1, |_, place| {
                    job.iter().for_each(|job| pack(job, partial(job), 0..job.count, place))
                });
            }
            // The operands are single ranks at first, and later the heads of runs.
            let operands = if low == 0 {
                groups.start(first)..groups.start(first + (1 << high))
            } else {
                0..1 << (high - low)
            };
            let child = |index: usize| if low == 0 { index } else { head(first + (index << low), low) };
            for member in operands
                .clone()
                .rev()
                .map(child)
                .filter(|&member| member != rank)
                .skip(round.progress().members)
            {
                round.expect_alike(member, 0)?;
                round.progress().members += 1;
            }
            if let Some(job) = job {
                let sum = if high == groups.levels { job.output } else { folder.temp(0) };
                folder.fold(job, (sum, job.count), operands, |index| match child(index) {
                    member if member == rank => Operand::Own(partial(job)),
                    member => Operand::Posted(round.chunk(member, length, 0)),
                });
            }
            let progress = round.progress();
            (progress.chunk, progress.members) = (progress.chunk + 1, 0);
        }
        Ok(())
    })
}
