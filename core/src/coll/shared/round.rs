//! One round in an area: writing a post, checking those of others, and waiting.
//!
//! A round's *body* is a plain function that goes as far as it can, and is called again after each wait. What it has
//! done is kept in the state. So a call that never has to wait needs no future.
//!
//! A wait that outlasts a few polls is a receive of an empty message, the nudge. So it sleeps, wakes a progress thread
//! and shows in the search for deadlocks as any receive does.

use std::slice;

use lull_shm_transport::{Audience, CollArea, Heading, Need, NonTemporalCopy};

use super::reduction::Folder;
use super::{AreaPtr, AreaState, movement};
use crate::coll::selection::KIB;
use crate::coll::team::Team;
use crate::coll::{BufPtr, CollTransport};
use crate::datatype::Buffer;
use crate::p2p::context::BACKGROUND;
use crate::{Error, ErrorKind, Result, fail};

/// What a round is for. Its ranks must agree on that. In the first five, each rank waits for all.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Kind {
    #[default]
    Barrier,
    Allgather,
    Alltoall,
    Allreduce,
    ReduceScatter,
    Broadcast,
    Gather,
    Scatter,
    Reduce,
    Scan,
    Exscan,
}

/// The audience of a rank that posts nothing.
pub const NOBODY: Audience = Audience { first: 0, count: 0 };

/// Posts that are longer than this would run out of chunks.
pub const LONGEST_POST: usize = CollArea::MOST_CHUNKS.saturating_mul(KIB);

#[inline(always)]
pub fn only(member: usize) -> Audience {
    Audience { first: member, count: 1 }
}

#[inline(always)]
pub fn all_but(member: usize, size: usize) -> Audience {
    Audience { first: member + 1, count: size - 1 }
}

/// Where in a chunk a rank writes, and how.
#[derive(Clone, Copy)]
pub struct ChunkPtr {
    pub at: BufPtr,
    copier: NonTemporalCopy,
}

impl ChunkPtr {
    #[inline(always)]
    pub fn after(self, bytes: usize) -> Self {
        Self { at: BufPtr(self.at.0.wrapping_add(bytes)), ..self }
    }

    /// Packs so many bytes of the buffer here, from `offset` on.
    ///
    /// # Safety
    /// As for [`Buffer::pack_raw`].
    #[inline(always)]
    pub unsafe fn pack(self, data: &Buffer, offset: usize, length: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            if self.copier.streams(length)
                && let Some(start) = data.contiguous()
            {
                let bytes = slice::from_raw_parts(start.add(offset), length);
                self.copier.fill(slice::from_raw_parts_mut(self.at.0, length), bytes, 0);
            } else {
                data.pack_raw(offset, self.at.0, length);
            }
        }
    }
}

/// Why a round does not go on.
pub enum Stop<T> {
    Need(Need),
    /// A nudge of this rank's has not gone at once.
    Nudge(Box<T>),
    Failed(Error),
    /// This member is in another call, or has left this one without giving what is expected of it.
    Mismatch(usize),
    /// It is over, and has left something to messages.
    Messages,
}

impl<T> From<Error> for Stop<T> {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub type Step<P, T = ()> = std::result::Result<T, Stop<<P as CollTransport>::Transfer>>;

/// How far a rank has come in a round.
#[derive(Default)]
pub struct RoundState {
    pub kind: Kind,
    /// That of its own post, if it has one.
    heading: Heading,
    audience: Audience,
    chunks: usize,
    written: usize,
    /// The chunk that it is to read next, and how many members' it has read of that.
    pub chunk: usize,
    pub members: usize,
    is_begun: bool,
    has_left: bool,
    /// If some have yet to hear of its latest mark, how many have. One that asks again at once must not hold up the rest.
    told: Option<usize>,
}

/// What only some rounds need.
#[derive(Default)]
pub struct Extras {
    pub folder: Option<Folder>,
    /// The members whose posts have more chunks, with the place for those and their stride.
    pub longer: Vec<(usize, Buffer, usize)>,
    /// The blocks that go by message, and one that this rank copies meanwhile.
    pub sends: Vec<(usize, Buffer)>,
    pub receives: Vec<(usize, Buffer)>,
    pub copy: Option<(Buffer, Buffer)>,
    /// Whether the whole call is left to the algorithms.
    pub is_declined: bool,
    /// In a wide area, the members in whose audience it may be.
    seen: Vec<usize>,
}

pub struct Round<'t, 'a, P> {
    pub team: &'t mut Team<'a, P>,
    state: &'a mut AreaState,
    is_narrow: bool,
}

impl<'t, 'a, P: CollTransport> Round<'t, 'a, P> {
    /// The round in which a team that has an area is.
    #[inline(always)]
    pub fn of(team: &'t mut Team<'a, P>) -> Self {
        let AreaPtr { mut state, is_narrow, .. } =
            team.transport().area_state().expect("the team has an area");
        // SAFETY: the call has the state to itself, and the team is borrowed for as long as this exists.
        Self { team, state: unsafe { state.as_mut() }, is_narrow }
    }

    /// The next one.
    #[inline(always)]
    pub fn next(team: &'t mut Team<'a, P>) -> Self {
        let round = Self::of(team);
        (round.state.progress.is_begun, round.state.progress.has_left) = (false, false);
        round
    }

    /// What a body does first.
    #[inline(always)]
    pub fn begin(&mut self, kind: Kind, root: usize) {
        let state = &mut *self.state;
        if state.progress.is_begun {
            return;
        }
        let (tag, type_tag) = (self.team.transport().tag(), self.team.transport().type_tag());
        // A call that needs no round has one all the same, so that ranks which disagree about that stay in step.
        let calls = state.tag.replace(tag).map_or(0, |before| tag.wrapping_sub(before) % BACKGROUND);
        if calls > 1 {
            state.area.skip(calls - 1);
        }
        state.area.begin();
        if type_tag.signature != 0 {
            state.area.name_type(type_tag.signature, type_tag.name);
        }
        let call = (kind as u32 | (root as u32) << 4 | tag << 24) ^ self.team.transport().digest();
        let heading = Heading { call, type_signature: type_tag.signature, length: 0, stride: 0 };
        state.progress = RoundState {
            kind,
            heading,
            is_begun: true,
            told: (calls > 1).then_some(0),
            ..RoundState::default()
        };
        if state.extras.is_some() {
            state.extras = None;
        }
    }

    #[inline(always)]
    pub fn progress(&mut self) -> &mut RoundState {
        &mut self.state.progress
    }

    pub fn extras(&mut self) -> &mut Extras {
        self.state.extras.get_or_insert_default()
    }

    #[inline(always)]
    pub fn has_extras(&self) -> bool {
        self.state.extras.is_some()
    }

    #[inline(always)]
    pub fn is_crowded(&self) -> bool {
        self.state.is_crowded
    }

    #[inline(always)]
    pub fn is_narrow(&self) -> bool {
        self.is_narrow
    }

    pub fn reach(&self) -> usize {
        self.state.reach
    }

    /// Whether all members post, and wait for all.
    #[inline(always)]
    fn is_full(&self) -> bool {
        self.is_narrow && self.state.progress.kind as u8 <= Kind::ReduceScatter as u8
    }

    /// The stride for a post of `length` bytes that is read while it is written.
    #[inline(always)]
    pub fn stride_for(&self, length: usize) -> usize {
        const SHORTEST: usize = 4 * KIB;
        match length {
            ..=SHORTEST => length,
            // Ranks that take turns on a core gain nothing from short chunks.
            _ if self.is_crowded() => length.min(64 * KIB),
            _ => (length / 4).next_power_of_two().clamp(SHORTEST, 32 * KIB),
        }
    }

    /// Says what its data is like, and that the audience gets so many chunks of it.
    #[inline(always)]
    pub fn declare(&mut self, length: usize, stride: usize, audience: Audience, chunks: usize) {
        let own = &mut self.state.progress;
        (own.heading.length, own.heading.stride) = (length, stride);
        (own.audience, own.chunks) = (audience, if audience.count > 0 { chunks } else { 0 });
    }

    /// Whether some of those chunks are yet to be written.
    #[inline(always)]
    pub fn has_more_to_write(&self) -> bool {
        self.state.progress.written < self.state.progress.chunks
    }

    /// Writes the chunks before `due`. `fill` is given a chunk's number and place, and writes at most the stride.
    #[inline(always)]
    pub fn write(&mut self, due: usize, fill: impl Fn(usize, ChunkPtr)) -> Step<P> {
        while self.state.progress.written < self.state.progress.chunks.min(due) {
            if let Some(need) = self.write_next(&fill)
                && !self.linger(need, false)
            {
                return Err(Stop::Need(need));
            }
        }
        Ok(())
    }

    /// The same for a rank that reads too. It writes a little further if there is room, and tells its readers.
    pub fn write_ahead(&mut self, due: usize, fill: &dyn Fn(usize, ChunkPtr)) -> Step<P> {
        self.write(due, fill)?;
        let end = self.state.progress.chunks.min(due + if self.is_crowded() { 7 } else { 1 });
        while self.state.progress.written < end && self.write_next(&fill).is_none() {}
        self.nudge()
    }

    #[inline(always)]
    fn write_next(&mut self, fill: &impl Fn(usize, ChunkPtr)) -> Option<Need> {
        let AreaState { area, progress: own, is_crowded, .. } = &mut *self.state;
        let chunk = own.written;
        // Readers that share the writer's core would lose what the others gain.
        let copier = if *is_crowded {
            NonTemporalCopy::default()
        } else {
            area.copier(own.heading.stride, own.audience)
        };
        // SAFETY: the chunks come in order, and `fill` keeps to the stride.
        let need = unsafe {
            area.write(
                own.heading,
                own.audience,
                chunk,
                #[inline(always)]
                |at| fill(chunk, ChunkPtr { at: BufPtr(at), copier }),
            )
        };
        if need.is_none() {
            (own.written, own.told) = (chunk + 1, Some(0));
            let readers = own.audience.count;
            self.state.count_looks(readers);
        }
        need
    }

    /// Goes on only if a member's chunk is there.
    #[inline(always)]
    pub fn expect(&mut self, member: usize, chunk: usize) -> Step<P> {
        let need = self.state.area.need(member, chunk);
        if chunk == 0 {
            self.mind(member);
        }
        self.state.count_looks(1);
        if !self.state.area.is_posted(need) {
            return self.expect_soon(need, chunk);
        }
        if !self.is_full() {
            self.state.area.prepare_to_read(member);
        }
        Ok(())
    }

    /// Notes that this rank may be in the member's audience, and so be needed for room.
    #[inline(always)]
    pub fn mind(&mut self, member: usize) {
        if !self.is_narrow {
            self.note_seen(member);
        }
    }

    #[inline(never)]
    fn note_seen(&mut self, member: usize) {
        let seen = &mut self.extras().seen;
        if seen.last() != Some(&member) {
            seen.push(member);
        }
    }

    #[inline(never)]
    fn expect_soon(&mut self, need: Need, chunk: usize) -> Step<P> {
        let is_full = self.is_full() && chunk == 0;
        if !is_full {
            self.nudge()?;
        }
        if !self.linger(need, is_full) && !self.state.area.is_met(need) {
            return Err(Stop::Need(need));
        }
        if self.state.area.is_posted(need) { Ok(()) } else { Err(Stop::Mismatch(need.member)) }
    }

    #[inline(never)]
    fn linger(&self, need: Need, is_full: bool) -> bool {
        let area = &self.state.area;
        self.team.transport().linger(
            self.team.address(need.member),
            || area.is_met_as_expected(need),
            || is_full && !area.awaits_own_core(),
        )
    }

    /// The heading of a member's post that is there, if it is of the same call and type.
    #[inline(always)]
    pub fn heading_of(&mut self, member: usize) -> Step<P, Heading> {
        let (theirs, own) = (self.state.area.heading(member), &self.state.progress.heading);
        if theirs.call != own.call {
            return Err(Stop::Mismatch(member));
        }
        if theirs.type_signature != own.type_signature {
            self.judge(member, theirs, theirs.length, theirs.length)?;
        }
        Ok(theirs)
    }

    /// Goes on only if a member's chunk is there, in a post of the length and stride that this one has declared.
    #[inline(always)]
    pub fn expect_alike(&mut self, member: usize, chunk: usize) -> Step<P> {
        self.expect(member, chunk)?;
        if chunk == 0 && self.state.area.heading(member) != self.state.progress.heading {
            self.judge_unlike(member)?;
        }
        Ok(())
    }

    #[cold]
    fn judge_unlike(&mut self, member: usize) -> Step<P> {
        let (theirs, Heading { length, stride, .. }) =
            (self.heading_of(member)?, self.state.progress.heading);
        self.judge(member, theirs, theirs.length, length)?;
        if (theirs.length, theirs.stride) == (length, stride) { Ok(()) } else { Err(Stop::Mismatch(member)) }
    }

    /// Fails if a member's post is of another type, or if the `sent` bytes in it do not suit the `room`.
    #[cold]
    pub fn judge(&self, member: usize, theirs: Heading, sent: usize, room: usize) -> Result<()> {
        let (source, signature) = (self.team.world_rank(member), theirs.type_signature);
        let name = self.state.area.name_of_type(member, signature);
        let name = name.as_ref().map(|name| &name[..]);
        self.team.transport().check_type(self.team.address(member), signature, name, sent, room)?;
        if sent > room {
            fail!(Truncate, "world rank {source} sent {sent} bytes, but this one has room for {room}");
        }
        Ok(())
    }

    /// Where a chunk that is there begins, in a post of that stride.
    #[inline(always)]
    pub fn chunk(&self, member: usize, stride: usize, chunk: usize) -> BufPtr {
        BufPtr(self.state.area.chunk(member, stride, chunk).cast_mut())
    }

    /// Says that it has read the present chunk of all posts, and turns to the next.
    #[inline(always)]
    pub fn finish_chunk(&mut self) {
        let own = &mut self.state.progress;
        (own.chunk, own.members, own.told) = (own.chunk + 1, 0, Some(0));
        self.state.area.finish_chunks(own.chunk);
    }

    /// Nudges those who need this rank, if it has done anything since it last looked. In a wide area only its audience
    /// and those whom it reads can, unless the ranks disagree.
    #[inline(always)]
    pub fn nudge(&mut self) -> Step<P> {
        let Some(told) = self.state.progress.told else { return Ok(()) };
        self.state.area.fence();
        if self.is_narrow || self.team.has_failed() {
            (told..self.team.size).try_for_each(|member| self.nudge_one(member, member))?;
        } else {
            self.nudge_partners(told)?;
        }
        self.state.progress.told = None;
        Ok(())
    }

    #[inline(never)]
    fn nudge_partners(&mut self, told: usize) -> Step<P> {
        let (audience, size) = (self.state.progress.audience, self.team.size);
        let seen = self.state.extras.as_ref().map_or(0, |extras| extras.seen.len());
        (told..seen + audience.count).try_for_each(|turn| {
            let member = if turn < seen { self.extras().seen[turn] } else { audience.get(turn - seen, size) };
            self.nudge_one(member, turn)
        })
    }

    #[inline(always)]
    fn nudge_one(&mut self, member: usize, turn: usize) -> Step<P> {
        self.state.count_looks(1);
        let Some(tag) = self.state.area.take_note(member) else { return Ok(()) };
        self.state.progress.told = Some(turn + 1);
        self.send_nudge(member, tag)
    }

    #[inline(never)]
    fn send_nudge(&mut self, member: usize, tag: u32) -> Step<P> {
        let transfer = self.team.transport().nudge(self.team.address(member), tag);
        let Some(sent) = P::result_of(&transfer) else { return Err(Stop::Nudge(Box::new(transfer))) };
        self.team.note(sent);
        Ok(())
    }

    /// Runs the body as far as it goes, and then leaves the round. The team keeps a failure.
    #[inline(always)]
    pub fn advance(&mut self, body: impl FnOnce(&mut Self) -> Step<P>) -> Step<P> {
        if !self.state.progress.has_left {
            match body(self) {
                Ok(()) => {}
                Err(Stop::Failed(error)) => self.give_up(error),
                stop => return stop,
            }
            self.state.area.leave();
            (self.state.progress.has_left, self.state.progress.told) = (true, Some(0));
        }
        self.nudge()?;
        self.state.area.prepare_to_post();
        if self.is_full() {
            self.state.area.note_core();
        }
        if self.has_extras() { self.tidy_up() } else { Ok(()) }
    }

    #[cold]
    fn give_up(&mut self, error: Error) {
        self.team.fail(error);
        self.state.extras = None;
    }

    #[inline(never)]
    fn tidy_up(&mut self) -> Step<P> {
        let Extras { sends, receives, copy, is_declined, .. } = self.extras();
        if *is_declined || copy.is_some() || !sends.is_empty() || !receives.is_empty() {
            return Err(Stop::Messages);
        }
        self.state.extras = None;
        Ok(())
    }

    /// Goes on from a `step` of `advance` to the end. Says whether the call is done, and not left to the algorithms.
    pub async fn finish(&mut self, mut step: Step<P>, advance: impl Fn(&mut Self) -> Step<P>) -> bool {
        while let Err(stop) = step {
            step = match stop {
                Stop::Need(need) => match self.nudge() {
                    Ok(()) => match self.until(need).await {
                        Ok(()) => advance(self),
                        Err(error) => Err(error.into()),
                    },
                    stop => stop,
                },
                Stop::Nudge(transfer) => {
                    let sent = transfer.await;
                    self.team.note(sent);
                    advance(self)
                }
                Stop::Failed(error) => self.advance(|_| Err(error.into())),
                Stop::Mismatch(member) => {
                    let error = Box::pin(self.explain(member)).await;
                    self.advance(|_| Err(error.into()))
                }
                Stop::Messages => {
                    let extras = self.state.extras.take().unwrap_or_default();
                    let is_done = !extras.is_declined;
                    Box::pin(movement::by_messages(self.team, self.state.progress.kind, extras)).await;
                    return is_done;
                }
            };
        }
        true
    }

    async fn explain(&mut self, member: usize) -> Error {
        if let Some(transfer) = self.team.transport().await_mismatch(self.team.address(member))
            && let Err(error) = transfer.await
        {
            return error;
        }
        let source = self.team.world_rank(member);
        Error::new(
            ErrorKind::NotSame,
            format!("the ranks disagree: world rank {source} has made another call"),
        )
    }

    async fn until(&mut self, need: Need) -> Result<()> {
        let (transport, from) = (self.team.transport(), self.team.address(need.member));
        while !self.state.area.is_met(need) && self.state.area.enlist(need, transport.tag()) {
            transport.await_nudge(from).await?;
        }
        Ok(())
    }
}

/// Does a round with this body, for a team that has an area.
pub async fn run<'a, P: CollTransport>(
    team: &mut Team<'a, P>,
    body: impl Fn(&mut Round<'_, 'a, P>) -> Step<P>,
) {
    // After a failure, what it would pass on may be spoilt.
    let has_failed = team.has_failed();
    let body = |round: &mut Round<'_, 'a, P>| {
        if has_failed {
            round.begin(Kind::Barrier, 0);
            return Ok(());
        }
        body(round)
    };
    let mut round = Round::next(team);
    let step = round.advance(body);
    round.finish(step, |round| round.advance(body)).await;
}
