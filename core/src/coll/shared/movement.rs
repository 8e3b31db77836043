//! The bodies of the rounds that move data without combining it.
//!
//! A long block with a single reader gains little from an area, and a message may save a copy. Its writer decides that
//! and says so in its post, so ranks that disagree about the length still take the same way.

use lull_shm_transport::{Audience, CollArea, Heading};

use super::round::{ChunkPtr, Extras, Kind, LONGEST_POST, NOBODY, Round, Step, Stop, all_but, only};
use crate::coll::CollTransport;
use crate::coll::broadcast::{receive_whole, too_short};
use crate::coll::selection::KIB;
use crate::coll::team::Team;
use crate::datatype::Buffer;

/// The longest block that is posted for a single reader.
#[inline(always)]
fn longest_for_one<P: CollTransport>(round: &Round<'_, '_, P>) -> usize {
    if round.is_crowded() { 256 * KIB } else { 64 * KIB }
}

/// Posts this length, without data, for the audience. Then it awaits the same from each of the `sources`.
#[inline(always)]
pub fn meet<P: CollTransport>(
    round: &mut Round<'_, '_, P>,
    length: usize,
    audience: Audience,
    sources: Audience,
) -> Step<P> {
    round.declare(length, 0, audience, 1);
    round.write(1, |_, _| ())?;
    sources.among(round.team.size).rev().try_for_each(|member| round.expect_alike(member, 0))
}

/// All read all.
#[inline(always)]
pub fn barrier<P: CollTransport>(round: &mut Round<'_, '_, P>) -> Step<P> {
    let others = all_but(round.team.rank, round.team.size);
    round.begin(Kind::Barrier, 0);
    meet(round, 0, others, others)
}

/// The audience and the sources of a rank, where all read the root.
#[inline(always)]
fn from_root<P>(team: &Team<'_, P>, root: usize) -> (Audience, Audience) {
    if team.rank == root { (all_but(root, team.size), NOBODY) } else { (NOBODY, only(root)) }
}

/// No rank goes on before rank 0 has come.
pub fn release<P: CollTransport>(round: &mut Round<'_, '_, P>) -> Step<P> {
    let (audience, sources) = from_root(round.team, 0);
    round.begin(Kind::Broadcast, 0);
    meet(round, 0, audience, sources)
}

#[inline(always)]
pub fn broadcast<P: CollTransport>(round: &mut Round<'_, '_, P>, data: &Buffer, root: usize) -> Step<P> {
    let (audience, sources) = from_root(round.team, root);
    round.begin(Kind::Broadcast, root);
    spread(round, data, audience, sources, false, |_| data.clone())
}

/// The root's own block is left alone unless it gives one to `send`.
#[inline(always)]
pub fn gather<P: CollTransport>(
    round: &mut Round<'_, '_, P>,
    send: Option<&Buffer>,
    block: impl Fn(usize) -> Buffer,
    root: usize,
) -> Step<P> {
    let ((sources, audience), empty) = (from_root(round.team, root), Buffer::EMPTY);
    round.begin(Kind::Gather, root);
    spread(round, send.unwrap_or(&empty), audience, sources, send.is_some() && round.team.rank == root, block)
}

#[inline(always)]
pub fn allgather<P: CollTransport>(
    round: &mut Round<'_, '_, P>,
    send: Option<&Buffer>,
    block: impl Fn(usize) -> Buffer,
) -> Step<P> {
    let (others, in_place) = (all_but(round.team.rank, round.team.size), block(round.team.rank));
    round.begin(Kind::Allgather, 0);
    spread(round, send.unwrap_or(&in_place), others, others, send.is_some(), block)
}

/// A rank posts its `own` block, which is the same for all who read it. `block` says where a member's goes, and where
/// its own does if it `copies` that.
#[inline(always)]
fn spread<P: CollTransport>(
    round: &mut Round<'_, '_, P>,
    own: &Buffer,
    audience: Audience,
    sources: Audience,
    copies: bool,
    block: impl Fn(usize) -> Buffer,
) -> Step<P> {
    let (rank, size, length) = (round.team.rank, round.team.size, own.size());
    let is_long = length > if audience.count <= 1 { longest_for_one(round) } else { LONGEST_POST };
    let stride = if is_long { 0 } else { round.stride_for(length) };
    let fill = |chunk: usize, place: ChunkPtr| {
        // SAFETY: the range is within the buffer, and within the stride.
        unsafe { place.pack(own, chunk * stride, stride.min(length - chunk * stride)) }
    };
    let chunks = if is_long || length <= stride { usize::from(length > 0) } else { length.div_ceil(stride) };
    round.declare(length, stride, audience, chunks);
    if round.progress().chunk == 0 {
        round.write(1, fill)?;
        if round.progress().members == 0 {
            round.progress().members = 1;
            if is_long {
                round.extras().sends.extend(audience.among(size).map(|member| (member, own.clone())));
                round.extras().copy = copies.then(|| (own.clone(), block(rank)));
            } else if copies {
                round.team.copy(own, &block(rank));
            }
        }
        // From the last, so that ranks which come in order are waited for only once.
        while let Some(index) = sources.count.checked_sub(round.progress().members) {
            let member = sources.get(index, size);
            take_first_chunk(round, member, block(member))?;
            round.progress().members += 1;
        }
        if !round.has_more_to_write() && (!round.has_extras() || round.extras().longer.is_empty()) {
            return Ok(());
        }
        round.finish_chunk();
    }
    stream(round, &fill)
}

#[inline(always)]
fn take_first_chunk<P: CollTransport>(round: &mut Round<'_, '_, P>, member: usize, into: Buffer) -> Step<P> {
    if into.size() == 0 {
        round.mind(member);
        return Ok(());
    }
    round.expect(member, 0)?;
    let theirs @ Heading { stride, .. } = round.heading_of(member)?;
    if stride == 0 && theirs.length > 0 {
        round.extras().receives.push((member, into));
        return Ok(());
    }
    if theirs.length != into.size() {
        judge_length(round, member, theirs, theirs.length, into.size());
    }
    let length = theirs.length.min(into.size());
    // SAFETY: the chunk has a stride of bytes, and the buffer room for the length.
    unsafe { into.unpack_raw(0, round.chunk(member, stride, 0).0, length.min(stride)) };
    if length > stride {
        round.extras().longer.push((member, into.truncated(length), stride));
    }
    Ok(())
}

/// As with a message, a block may be shorter than its room. But a broadcast would pass stale bytes off as the root's.
#[cold]
fn judge_length<P: CollTransport>(
    round: &mut Round<'_, '_, P>,
    member: usize,
    theirs: Heading,
    sent: usize,
    room: usize,
) {
    match round.judge(member, theirs, sent, room) {
        Err(error) => round.team.fail(error),
        Ok(()) if round.progress().kind == Kind::Broadcast => round.team.fail(too_short(sent, room)),
        Ok(()) => {}
    }
}

/// Writes and reads the chunks after the first.
#[inline(never)]
fn stream<P: CollTransport>(round: &mut Round<'_, '_, P>, fill: &dyn Fn(usize, ChunkPtr)) -> Step<P> {
    while round.has_more_to_write() || !round.extras().longer.is_empty() {
        let chunk = round.progress().chunk;
        round.write_ahead(chunk + 1, fill)?;
        while let index = round.progress().members
            && let Some((member, into, stride)) = round.extras().longer.get(index).cloned()
        {
            round.expect(member, chunk)?;
            let (from, offset) = (round.chunk(member, stride, chunk), chunk * stride);
            // SAFETY: the chunk has a stride of bytes, and the range is within the buffer.
            unsafe { into.unpack_raw(offset, from.0, stride.min(into.size() - offset)) };
            round.progress().members += 1;
        }
        round.extras().longer.retain(|(_, into, stride)| into.size() > (chunk + 1) * stride);
        round.finish_chunk();
    }
    Ok(())
}

/// Moves the blocks that were not posted.
pub async fn by_messages<P: CollTransport>(team: &mut Team<'_, P>, kind: Kind, extras: Box<Extras>) {
    let Extras { sends, receives, copy, .. } = *extras;
    match (kind, &receives[..]) {
        (Kind::Broadcast, [(root, data)]) => receive_whole(team, *root, data).await,
        _ => team.transfer_and_copy(sends.into_iter(), receives.into_iter(), copy.as_ref()).await,
    }
}

/// A post with a block for each other rank begins with a word for each member, which says where its block ends.
const WORD: usize = size_of::<u32>();
/// Marks the end of a block that goes by message, and takes no room.
const BY_MESSAGE: u32 = 1 << 31;

/// Whether a chunk holds a block of this length for each other member.
#[inline(always)]
pub fn can_deal(length: usize, size: usize) -> bool {
    length.saturating_mul(size - 1).saturating_add(size * WORD) <= CollArea::LONGEST_CHUNK
}

/// The root's own block is left alone unless it has a place to `receive` it.
#[inline(always)]
pub fn scatter<P: CollTransport>(
    round: &mut Round<'_, '_, P>,
    block: impl Fn(usize) -> Buffer,
    receive: Option<&Buffer>,
    root: usize,
) -> Step<P> {
    round.begin(Kind::Scatter, root);
    match receive {
        _ if round.team.rank == root => deal(round, block, receive, false),
        Some(into) => take_block(round, root, into),
        None => Ok(()),
    }
}

/// In place, the blocks are those that it receives, and it [can deal](can_deal) them.
#[inline(always)]
pub fn alltoall<P: CollTransport>(
    round: &mut Round<'_, '_, P>,
    send: impl Fn(usize) -> Buffer,
    receive: impl Fn(usize) -> Buffer,
    is_in_place: bool,
) -> Step<P> {
    let (rank, size) = (round.team.rank, round.team.size);
    round.begin(Kind::Alltoall, 0);
    deal(round, send, (!is_in_place).then(|| receive(rank)).as_ref(), is_in_place)?;
    while let Some(index) = (size - 1).checked_sub(round.progress().members) {
        let member = all_but(rank, size).get(index, size);
        take_block(round, member, &receive(member))?;
        round.progress().members += 1;
    }
    Ok(())
}

/// Posts a block for each other member, and copies this one's to its `own` place. It counts as one member read.
#[inline(always)]
fn deal<P: CollTransport>(
    round: &mut Round<'_, '_, P>,
    block: impl Fn(usize) -> Buffer,
    own: Option<&Buffer>,
    is_in_place: bool,
) -> Step<P> {
    if round.progress().members > 0 {
        return Ok(());
    }
    let (rank, size) = (round.team.rank, round.team.size);
    // Its one chunk cannot be read while it is written.
    let longest = if is_in_place {
        usize::MAX
    } else if round.is_crowded() {
        64 * KIB
    } else {
        32 * KIB
    };
    let is_long = |block: &Buffer| block.size() > longest || !can_deal(block.size(), size);
    let (others, mut length, mut has_long) = (all_but(rank, size), size * WORD, false);
    for block in others.among(size).map(&block) {
        if is_long(&block) { has_long = true } else { length += block.size() }
    }
    round.declare(length, length, others, usize::from(length > size * WORD || has_long));
    round.write(1, |_, place| {
        let mut end = size * WORD;
        for member in 0..size {
            let block = if member == rank { Buffer::EMPTY } else { block(member) };
            let (length, mark) = if is_long(&block) { (0, BY_MESSAGE) } else { (block.size(), 0) };
            // SAFETY: the words and these blocks add up to the stride, and a chunk is aligned.
            unsafe {
                if length > 0 {
                    place.after(end).pack(&block, 0, length);
                }
                end += length;
                place.at.0.cast::<u32>().add(member).write(end as u32 | mark);
            }
        }
    })?;
    round.progress().members = 1;
    if has_long {
        let blocks = others.among(size).map(|member| (member, block(member)));
        round.extras().sends.extend(blocks.filter(|(_, block)| is_long(block)));
        round.extras().copy = own.map(|own| (block(rank), own.clone()));
    } else if let Some(own) = own {
        round.team.copy(&block(rank), own);
    }
    Ok(())
}

/// Takes this rank's block out of a member's post.
#[inline(always)]
fn take_block<P: CollTransport>(round: &mut Round<'_, '_, P>, member: usize, into: &Buffer) -> Step<P> {
    if into.size() == 0 {
        round.mind(member);
        return Ok(());
    }
    round.expect(member, 0)?;
    let (rank, words, theirs) = (round.team.rank, round.team.size * WORD, round.heading_of(member)?);
    let post = round.chunk(member, theirs.stride, 0).0;
    // Most blocks are alike, and this one then need not wait for the words.
    CollArea::prepare_bytes(
        post.wrapping_add(words + (rank - usize::from(rank > member)) * into.size()),
        into.size(),
    );
    // SAFETY: a word is read only if it is within the stride, and a chunk is aligned.
    let read = |at: usize| unsafe { post.cast::<u32>().add(at).read() };
    let word = |at: usize| if words <= theirs.stride { read(at) } else { 0 };
    let (start, end) = (if rank == 0 { words } else { (word(rank - 1) & !BY_MESSAGE) as usize }, word(rank));
    if end & BY_MESSAGE != 0 {
        round.extras().receives.push((member, into.clone()));
        return Ok(());
    }
    if !(start.max(words)..=theirs.stride).contains(&(end as usize)) {
        return Err(Stop::Mismatch(member));
    }
    let length = end as usize - start;
    // SAFETY: the range is within the stride, and the buffer has room.
    unsafe { into.unpack_raw(0, post.add(start), length.min(into.size())) };
    if length != into.size() {
        judge_length(round, member, theirs, length, into.size());
    }
    Ok(())
}
