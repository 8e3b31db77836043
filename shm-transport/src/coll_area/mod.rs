//! Collective areas: the memory through which some ranks of a host do collectives without messages.
//!
//! The members of an area go through the same *rounds*. In a round, a member may write one *post* for an *audience*: a
//! heading, and data in one or more *chunks*. It writes only to its own collective *slot*, and the audience reads there.
//!
//! # Who may touch what
//!
//! 1. A post's place and a chunk's blocks belong to their writer until it stores the post's mark for them.
//! 2. They then belong to the audience, which only reads, until each of those has stored a `done` mark that is past them.
//! 3. A slot is cleared for another area only after every member of the former one has left that.
//!
//! # Why no wake-up is lost
//!
//! Nothing here waits. A member that has to [enlists](CollArea::enlist): it says in its slot whom it needs, fences, and
//! looks once more. That other one stores its mark, fences, and [looks for such notes](CollArea::take_note). If it takes
//! one it owes a *nudge*, which is the caller's to deliver, and the member awaits just that.

mod memory;
mod slots;

use std::mem::offset_of;
use std::ops::Range;
use std::ptr::from_ref;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};

pub(crate) use self::memory::{Blocks, CollSlot};
use self::memory::{Member, Name, Post};
pub(crate) use self::slots::Departures;
use self::slots::SlotUse;
pub use self::slots::{CollSlotId, CollSlots};
use crate::layout::{BLOCK, BLOCKS, LINE, NAME, POSTED_INLINE, POSTS};
use crate::non_temporal::{LEAST_STREAMED, NonTemporalCopy};
use crate::sys::{current_core, fence, prefetch, prefetch_for_writing};

/// A mark holds a round above so many bits, and below them a count of chunks.
const CHUNK_BITS: u32 = 24;

/// A writer times a reader's beacon before each of its first so many long chunks, and then once in so many.
const TIMED_CHUNKS: usize = 8;

/// A post of one chunk takes the first block again, if that is free, once so many chunks lie before it.
const FEW_CHUNKS: usize = 4;

/// A longer post is not fetched ahead, since its copy overlaps the waits by itself.
const MOST_PREPARED: usize = 2 << 10;

/// A reader that lags fetches the post so many rounds ahead. The writer itself fetches only its next one.
const READ_AHEAD: u64 = 3;

/// What keeps the memory of an area.
enum Storage {
    Segment(SlotUse),
    #[cfg(not(loom))]
    Heap {
        _mapped: crate::HeapSlots,
    },
}

/// Some members that follow each other, where the first follows the last.
#[derive(Clone, Copy, Default)]
pub struct Audience {
    /// The first of them.
    pub first: usize,
    /// How many they are.
    pub count: usize,
}

impl Audience {
    /// Those of an area with `size` members.
    #[inline(always)]
    pub fn among(self, size: usize) -> impl DoubleEndedIterator<Item = usize> + Clone {
        (0..self.count).map(move |index| self.get(index, size))
    }

    /// One of those.
    #[inline(always)]
    pub fn get(self, index: usize, size: usize) -> usize {
        let at = self.first + index;
        if at < size { at } else { at - size }
    }
}

/// Memory that an audience may read until each of them is `done` that far.
#[derive(Clone, Copy, Default)]
struct Loan {
    audience: Audience,
    done: u64,
}

/// What a post says of itself.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Heading {
    /// A signature of the call.
    pub call: u32,
    /// The signature of the data's type, or zero.
    pub type_signature: u64,
    /// The length of the data.
    pub length: usize,
    /// The most bytes in a chunk, up to [`CollArea::LONGEST_CHUNK`]. A post with a short stride has only one.
    pub stride: usize,
}

/// What a member may have to wait for.
#[derive(Clone, Copy)]
pub struct Need {
    /// The member that has to act.
    pub member: usize,
    /// The mark that its post must reach, unless it is `done` this far first.
    posted: u64,
    done: u64,
}

/// One member's part in a series of rounds.
pub struct CollArea {
    storage: Storage,
    own: Member,
    members: Box<[Member]>,
    rank: usize,
    round: u64,
    /// The block after the latest chunk.
    cursor: usize,
    posts: [Loan; POSTS],
    blocks: [Loan; BLOCKS],
    /// That of its latest post.
    last_stride: Option<usize>,
    last_named: u64,
    copier: NonTemporalCopy,
    /// How many it has asked the copier for.
    long_chunks: usize,
}

/// The blocks that a chunk takes. They begin at a multiple of this, so they never wrap around.
#[inline(always)]
fn span(stride: usize) -> usize {
    stride.div_ceil(BLOCK).next_power_of_two()
}

impl CollArea {
    /// The longest stride. A slot has room for a few such chunks.
    pub const LONGEST_CHUNK: usize = BLOCKS.div_ceil(4) * BLOCK;
    /// The longest stride whose one chunk lies with its heading.
    pub const SHORT: usize = POSTED_INLINE;
    /// The most chunks of a post.
    pub const MOST_CHUNKS: usize = (1 << CHUNK_BITS) - 1;

    fn new(storage: Storage, own: Member) -> Self {
        Self {
            storage,
            own,
            members: Box::default(),
            rank: 0,
            round: 0,
            cursor: 0,
            posts: [Loan::default(); POSTS],
            blocks: [Loan::default(); BLOCKS],
            last_stride: None,
            last_named: 0,
            copier: NonTemporalCopy::default(),
            long_chunks: 0,
        }
    }

    /// That of the member `rank` in the shared heap, with all its members.
    ///
    /// # Safety
    /// Each of them has mapped the same slots, and gives another rank.
    #[cfg(not(loom))]
    pub unsafe fn in_heap(mut heap_slots: crate::HeapSlots, rank: usize) -> Self {
        let members: Box<[_]> = heap_slots.share().map(Member::at).collect();
        let own = members[rank];
        Self { members, rank, ..Self::new(Storage::Heap { _mapped: heap_slots }, own) }
    }

    /// What the other members of an area in the segment must be told.
    pub fn id(&self) -> CollSlotId {
        match &self.storage {
            Storage::Segment(slot_use) => slot_use.id,
            #[cfg(not(loom))]
            Storage::Heap { .. } => CollSlotId::NONE,
        }
    }

    /// Gives it its members, this one among them.
    ///
    /// # Safety
    /// It is called once. The ids are of areas in this segment, each of which is given the same list.
    pub unsafe fn gather(&mut self, ids: &[CollSlotId]) {
        match &mut self.storage {
            Storage::Segment(slot_use) => {
                self.rank = ids.iter().position(|&id| id == slot_use.id).expect("it is among the members");
                self.members = slot_use.join(ids);
            }
            #[cfg(not(loom))]
            Storage::Heap { .. } => unreachable!("it has its members"),
        }
    }

    /// How many members it has.
    #[inline(always)]
    pub fn size(&self) -> usize {
        self.members.len()
    }

    /// Whether marks are about to run out of rounds, so that the members must make another.
    #[inline(always)]
    pub fn is_worn_out(&self) -> bool {
        self.round >> (63 - CHUNK_BITS) != 0
    }

    /// Begins the next round.
    #[inline(always)]
    pub fn begin(&mut self) {
        self.round += 1;
    }

    /// Leaves so many rounds, up to 2³², without taking part in them.
    pub fn skip(&mut self, rounds: u32) {
        self.round += u64::from(rounds);
        self.leave();
    }

    #[inline(always)]
    fn mark(&self, chunks: usize) -> u64 {
        debug_assert!(chunks <= Self::MOST_CHUNKS + 1);
        (self.round << CHUNK_BITS) + chunks as u64
    }

    #[inline(always)]
    fn end_mark(&self) -> u64 {
        self.mark(Self::MOST_CHUNKS + 1)
    }

    /// The first member that may still read this memory.
    #[inline(always)]
    fn borrower(&mut self, Loan { audience, done }: Loan) -> Option<Need> {
        let member = audience.among(self.members.len()).find(|&member| {
            let member = &mut self.members[member];
            if member.done < done {
                // Pairs with the stores in `finish_chunks` and `leave`.
                member.done = member.done.max(member.slot().done.load(Acquire));
            }
            member.done < done
        })?;
        Some(Need { member, posted: u64::MAX, done })
    }

    /// Writes a chunk of this round's post, unless it gives what must happen first.
    ///
    /// # Safety
    /// Chunks come in order from zero, with one heading and audience. `fill` writes at most the stride.
    #[inline(always)]
    pub unsafe fn write(
        &mut self,
        heading: Heading,
        audience: Audience,
        chunk: usize,
        fill: impl FnOnce(*mut u8),
    ) -> Option<Need> {
        let (own, place) = (self.own, self.round as usize % POSTS);
        if chunk == 0
            && let need @ Some(_) = self.borrower(self.posts[place])
        {
            return need;
        }
        let (post, mut first) = (own.post(self.round), 0);
        if heading.stride <= Self::SHORT {
            assert!(chunk == 0);
            post.data.with_mut(|data| fill(data.cast()));
        } else {
            first = match self.take_blocks(heading, audience, chunk) {
                Ok(first) => first,
                Err(need) => return Some(need),
            };
            own.block(first).with_mut(|data| fill(data.cast()));
        }
        if chunk == 0 {
            self.last_stride = Some(heading.stride);
            self.posts[place] = Loan { audience, done: self.end_mark() };
            post.type_signature.store(heading.type_signature, Relaxed);
            post.length.store(heading.length as u64, Relaxed);
            post.call.store(heading.call, Relaxed);
            post.place.store((heading.stride << 8 | first) as u32, Relaxed);
        }
        // Pairs with the load in `is_posted`.
        post.mark.store(self.mark(chunk + 1), Release);
        None
    }

    /// How to write a chunk of this stride for an audience that is not empty.
    #[inline(always)]
    pub fn copier(&mut self, stride: usize, audience: Audience) -> NonTemporalCopy {
        if stride >= LEAST_STREAMED {
            self.time_a_reader(audience);
        }
        self.copier
    }

    #[inline(never)]
    fn time_a_reader(&mut self, audience: Audience) {
        self.long_chunks = self.long_chunks.wrapping_add(1);
        if self.long_chunks < TIMED_CHUNKS || self.long_chunks.is_multiple_of(TIMED_CHUNKS) {
            let reader = audience.get(self.long_chunks / TIMED_CHUNKS % audience.count, self.members.len());
            let reader = &mut self.members[reader];
            reader.beacon = self.copier.measure(reader.beacon, || reader.slot().beacon.load(Relaxed));
        }
    }

    /// Whether it is time to see if the first blocks are free again.
    fn may_turn_back(&self, span: usize) -> bool {
        let next = self.cursor.next_multiple_of(span);
        next >= FEW_CHUNKS * span && next.is_power_of_two()
    }

    fn borrower_of(&mut self, mut blocks: Range<usize>) -> Option<Need> {
        blocks.find_map(|block| self.borrower(self.blocks[block]))
    }

    fn take_blocks(
        &mut self,
        Heading { length, stride, .. }: Heading,
        audience: Audience,
        chunk: usize,
    ) -> Result<usize, Need> {
        assert!(stride <= Self::LONGEST_CHUNK && chunk < Self::MOST_CHUNKS);
        let span = span(stride);
        let mut first = self.cursor.next_multiple_of(span) % BLOCKS;
        // While the readers keep up, the same few blocks serve. The others would cost page faults and room in the cache.
        if chunk == 0 && length <= stride && self.may_turn_back(span) && self.borrower_of(0..span).is_none() {
            first = 0;
        }
        self.borrower_of(first..first + span).map_or(Ok(()), Err)?;
        let loan = Loan { audience, done: self.mark(chunk + 1) };
        self.blocks[first..first + span].fill(loan);
        self.cursor = first + span;
        Ok(first)
    }

    /// The need for a chunk of a member's post. It is also met if the member leaves the round without writing that.
    #[inline(always)]
    pub fn need(&self, member: usize, chunk: usize) -> Need {
        Need { member, posted: self.mark(chunk + 1), done: self.end_mark() }
    }

    /// Whether the chunk is there.
    #[inline(always)]
    pub fn is_posted(&self, need: Need) -> bool {
        // Pairs with the store in `write`.
        let mark = self.members[need.member].post(self.round).mark.load(Acquire);
        mark >= need.posted && mark < self.end_mark()
    }

    /// Whether the need is met in the way that is expected. It reads one cache line.
    #[inline(always)]
    pub fn is_met_as_expected(&self, need: Need) -> bool {
        if need.posted == u64::MAX { self.is_done(need) } else { self.is_posted(need) }
    }

    #[inline(always)]
    fn is_done(&self, need: Need) -> bool {
        // Pairs with the stores in `finish_chunks` and `leave`.
        self.members[need.member].slot().done.load(Acquire) >= need.done
    }

    /// Whether there is no point in waiting any longer.
    pub fn is_met(&self, need: Need) -> bool {
        self.is_met_as_expected(need) || self.is_done(need)
    }

    /// The heading of a post that is there.
    #[inline(always)]
    pub fn heading(&mut self, member: usize) -> Heading {
        let (round, start) = (self.round, self.mark(0));
        let member = &mut self.members[member];
        // A member posts only after it has left the round before.
        member.done = member.done.max(start);
        let post = member.post(round);
        Heading {
            call: post.call.load(Relaxed),
            type_signature: post.type_signature.load(Relaxed),
            length: post.length.load(Relaxed) as usize,
            stride: (post.place.load(Relaxed) as usize >> 8).min(Self::LONGEST_CHUNK),
        }
    }

    /// Where a chunk that is there begins, in a post of that stride. So many bytes lie within the segment, whatever
    /// the member has written. They stay as they are until this member has finished them, if it is in the audience.
    #[inline(always)]
    pub fn chunk(&self, member: usize, stride: usize, chunk: usize) -> *const u8 {
        let (member, span) = (&self.members[member], span(stride));
        let post = member.post(self.round);
        if stride <= Self::SHORT {
            return post.data.with(|data| data.cast());
        }
        assert!(stride <= Self::LONGEST_CHUNK);
        if stride >= LEAST_STREAMED {
            self.own.slot().beacon.store((self.round << 12) as u32 ^ chunk as u32, Relaxed);
        }
        let first = usize::from(post.place.load(Relaxed) as u8) & !(span - 1);
        member.block((first + chunk * span) % BLOCKS).with(|data| data.cast())
    }

    /// Says that this member reads no more of the first so many chunks of any post of this round.
    #[inline(always)]
    pub fn finish_chunks(&self, chunks: usize) {
        // Pairs with the loads in `borrower` and `is_done`.
        self.own.slot().done.store(self.mark(chunks), Release);
    }

    /// Says that it reads and writes nothing more in this round.
    #[inline(always)]
    pub fn leave(&self) {
        // Pairs with the loads in `borrower` and `is_done`.
        self.own.slot().done.store(self.end_mark(), Release);
    }

    /// Asks for the cache lines of the next round's post, if that is like the last, so that writing it need not wait for
    /// their former readers. A member that has just only read may be the next root.
    #[inline(always)]
    pub fn prepare_to_post(&self) {
        let Some(stride) = self.last_stride else { return };
        let post = self.own.post(self.round + 1);
        prefetch_for_writing(post);
        if stride > LINE - offset_of!(Post, data) && stride <= MOST_PREPARED {
            self.prepare_data(post, stride);
        }
    }

    #[inline(never)]
    fn prepare_data(&self, post: &Post, stride: usize) {
        let (start, bytes) = if stride <= Self::SHORT {
            (from_ref(post).cast::<u8>(), LINE..offset_of!(Post, data) + stride)
        } else {
            let next = if self.may_turn_back(1) { 0 } else { self.cursor % BLOCKS };
            (from_ref(self.own.block(next)).cast(), 0..stride)
        };
        bytes.step_by(LINE).for_each(|at| prefetch_for_writing(start.wrapping_add(at)));
    }

    /// Asks for some bytes of a chunk that is there, before it is sure that they are the ones to be read.
    #[inline(always)]
    pub fn prepare_bytes(start: *const u8, length: usize) {
        (0..length.min(MOST_PREPARED / 2)).step_by(LINE).for_each(|at| prefetch(start.wrapping_add(at)));
    }

    /// Asks for a later post of a member that may be some rounds ahead.
    #[inline(always)]
    pub fn prepare_to_read(&self, member: usize) {
        prefetch(self.members[member].post(self.round + READ_AHEAD));
    }

    /// Asks the member of the need for a nudge under this tag, and says whether one will come. If not, the need is met.
    /// A nudge only means that the member has done something.
    pub fn enlist(&self, need: Need, tag: u32) -> bool {
        let note = &self.own.slot().wait_note.note;
        note.swap((need.member as u64 + 1) << 32 | u64::from(tag), AcqRel);
        fence(SeqCst); // NOTE
        !self.is_met(need) || note.swap(0, AcqRel) == 0
    }

    /// Comes between this member's latest marks and [`take_note`](Self::take_note).
    #[inline(always)]
    pub fn fence(&self) {
        fence(SeqCst); // NOTE
    }

    /// If that member needs this one, gives the tag of the nudge that is now owed to it.
    #[inline(always)]
    pub fn take_note(&self, member: usize) -> Option<u32> {
        let place = &self.members[member].slot().wait_note.note;
        let note = place.load(Relaxed);
        (note >> 32 == self.rank as u64 + 1 && place.compare_exchange(note, 0, AcqRel, Relaxed).is_ok())
            .then_some(note as u32)
    }

    /// Records the core on which this member runs.
    #[inline]
    pub fn note_core(&self) {
        let (place, core) = (&self.own.slot().wait_note.core, current_core().map_or(0, |core| core + 1));
        if place.load(Relaxed) != core {
            place.store(core, Relaxed);
        }
    }

    /// Whether a member that has yet to post was last seen on this one's core.
    pub fn awaits_own_core(&self) -> bool {
        let core = |member: &Member| member.slot().wait_note.core.load(Relaxed);
        let own = core(&self.own);
        let mut members = self.members.iter().enumerate();
        members.any(|(at, member)| core(member) == own && !self.is_posted(self.need(at, 0)))
    }

    /// Lets those who read later posts know what the type of this signature is called, while there is room.
    #[inline]
    pub fn name_type(&mut self, signature: u64, name: &str) {
        if std::mem::replace(&mut self.last_named, signature) == signature {
            return;
        }
        let known = |entry: &Name| entry.signature.load(Relaxed);
        let entry = self.own.slot().names.iter().find(|entry| [0, signature].contains(&known(entry)));
        if let Some(entry) = entry.filter(|entry| known(entry) == 0) {
            let mut text = [0; NAME];
            text.iter_mut().zip(name.bytes()).for_each(|(place, byte)| *place = byte);
            // SAFETY: nobody reads the text of an entry that has no signature.
            entry.text.with_mut(|place| unsafe { *place = text });
            // Pairs with the load in `name_of_type`.
            entry.signature.store(signature, Release);
        }
    }

    /// What a member calls the type of this signature, padded with zeroes.
    pub fn name_of_type(&self, member: usize, signature: u64) -> Option<[u8; NAME]> {
        let mut names = self.members[member].slot().names.iter();
        // Pairs with the store in `name_type`.
        let entry = names.find(|entry| signature != 0 && entry.signature.load(Acquire) == signature)?;
        // SAFETY: an entry with a signature is not written again.
        Some(entry.text.with(|text| unsafe { *text }))
    }
}
