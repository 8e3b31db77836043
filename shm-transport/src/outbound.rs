//! The sending side: finding room for a frame's fragments, and telling the receiver.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use lull_transport::{Header, Payload};

use crate::layout::{
    ARENA, ARENA_FRAGMENT, CELL, CELLS, CELLS_PER_PAIR, DataLayout, INLINE, LINE, SHORT_CELL, SHORT_MESSAGE,
    SLOTS, SMALL,
};
use crate::non_temporal::NonTemporalCopy;
use crate::prefetch::Prefetch;
use crate::presence::{Owed, Reason};
use crate::processor::{LONG_COPY, LongCopy};
use crate::ring::{Fragment, PollState};
use crate::sys::{enable_light_fences, fence, light_fence};
use crate::{Segment, mail};

/// The slot that lies this far ahead is fetched, so that a burst of frames does not wait for each in turn.
const WRITE_AHEAD: u32 = 8;

/// A message begins by reclaiming if more cells than this are lent, so that the same few serve and spare the cache.
const FEW_CELLS: usize = 8;

/// Going round all cells costs a page fault for each of their pages. It begins once so many bytes could have gained by it.
const BYTES_BEFORE_ROTATING: usize = 64 << 20;

pub struct Outbound {
    segment: Arc<Segment>,
    rank: usize,
    targets: Vec<Target>,
    /// The one that came back last is at the back.
    free_cells: VecDeque<u8>,
    /// The receiver that each cell was last lent to.
    cell_holders: [usize; CELLS],
    /// The receivers for which a frame is unfinished.
    stalled: Vec<usize>,
    /// Whether part of a frame has gone since the last poll.
    moved: bool,
    has_light_fences: bool,
    pub is_crowded: bool,
    bytes_until_rotating: usize,
    prefetch: Prefetch,
    mail: Box<mail::Writer>,
}

#[derive(Default)]
struct Target {
    tail: u32,
    /// The receiver's head when we last reclaimed, and when we last looked for any reason.
    head: u32,
    seen: Cell<u32>,
    is_stalled: bool,
    /// Whether the pair has yet to turn to its ring.
    is_by_mail: bool,
    non_temporal: NonTemporalCopy,
    cells: usize,
    /// Bytes ever taken from the arena, and ever given back.
    arena_taken: usize,
    arena_returned: usize,
    /// The fragments that the receiver may still be reading, oldest first, each with its slot's position.
    lent: VecDeque<(u32, Loan)>,
}

#[derive(Clone, Copy)]
enum Loan {
    Cell(u8),
    /// Arena bytes up to this value of `arena_taken`.
    Arena(usize),
}

impl Target {
    /// Where in the arena the next fragment would begin. Fragments share no cache line, and none wraps around the end.
    fn arena_start(&self, length: usize) -> usize {
        let fits_before_end = self.arena_taken % ARENA + length <= ARENA;
        if fits_before_end { self.arena_taken } else { self.arena_taken.next_multiple_of(ARENA) }
    }

    fn arena_fits(&self, start: usize, length: usize) -> bool {
        start + length - self.arena_returned <= ARENA
    }
}

/// Short fragments let a receiver begin sooner. Where each line is fetched first, fewer fragments gain more.
fn longest_fragment(size: usize) -> usize {
    let short_message = if *LONG_COPY == LongCopy::FetchesAcrossChiplets { CELL } else { SHORT_MESSAGE };
    if size > short_message { CELL } else { SHORT_CELL }
}

impl Outbound {
    pub fn new(segment: Arc<Segment>, rank: usize) -> Self {
        Self {
            targets: (0..segment.ranks())
                .map(|_| Target { is_by_mail: mail::is_used(&segment), ..Target::default() })
                .collect(),
            mail: Box::new(mail::Writer::new(&segment, rank)),
            has_light_fences: segment.ranks() > 1 && enable_light_fences(),
            segment,
            rank,
            free_cells: (0..CELLS as u8).rev().collect(),
            cell_holders: [0; CELLS],
            stalled: Vec::new(),
            moved: false,
            is_crowded: false,
            bytes_until_rotating: BYTES_BEFORE_ROTATING,
            prefetch: Prefetch::default(),
        }
    }

    /// Sends what fits of the payload from `sent` on, and says whether all of it has gone.
    #[inline(always)]
    pub fn send<P: Payload + ?Sized>(
        &mut self,
        to: usize,
        header: Header,
        payload: &P,
        sent: &mut usize,
    ) -> bool {
        if self.targets[to].is_by_mail && self.send_letter(to, header, payload) {
            return true;
        }
        let size = payload.size();
        let gone = if size > INLINE {
            self.send_fragments(to, header, payload, sent)
        } else if self.has_slot(to) {
            let ring = self.segment.ring(self.rank, to);
            let tail = self.targets[to].tail;
            // SAFETY: by rule 3 this is the ring's sender, and `has_slot` has seen a head within a lap.
            unsafe {
                ring.put_whole(
                    tail,
                    header,
                    size,
                    #[inline(always)]
                    |bytes| payload.copy_to(0, bytes),
                )
            };
            ring.prepare_to_put(tail.wrapping_add(WRITE_AHEAD));
            self.announce(to);
            true
        } else {
            false
        };
        if self.targets[to].is_stalled == gone {
            self.set_stalled(to, !gone);
        }
        gone
    }

    /// Says whether the frame has gone. Otherwise the pair uses its ring from now on.
    #[cold]
    #[inline(never)]
    fn send_letter<P: Payload + ?Sized>(&mut self, to: usize, header: Header, payload: &P) -> bool {
        let has_gone = self.mail.post(&self.segment, to, header, payload);
        self.targets[to].is_by_mail = has_gone;
        if has_gone {
            self.segment.control(to).set_pending(self.rank);
            fence(SeqCst); // SLEEP
            self.wake(to);
        }
        has_gone
    }

    #[inline(never)]
    fn send_fragments<P: Payload + ?Sized>(
        &mut self,
        to: usize,
        header: Header,
        payload: &P,
        sent: &mut usize,
    ) -> bool {
        let size = payload.size();
        if *sent == 0 && size > SHORT_CELL {
            self.bytes_until_rotating = self.bytes_until_rotating.saturating_sub(size);
        }
        if *sent == 0 && self.targets[to].cells > FEW_CELLS {
            self.reclaim(to);
        }
        let (longest, rotates) = (longest_fragment(size), self.rotates_cells(to, size));
        // Bounded, so that a rank whose receiver keeps up still gets to read what is sent to it.
        for _ in 0..CELLS {
            let Some(fragment) = self.reserve(to, longest.min(size - *sent), rotates) else { return false };
            // SAFETY: `reserve` found a slot and bytes that the receiver has given back, so rule 1 holds.
            unsafe {
                let fill = |bytes: &mut [u8]| self.targets[to].non_temporal.fill(bytes, payload, *sent);
                self.segment.write_fragment(fragment.offset, fragment.length, fill);
                let first = (*sent == 0).then_some((header, size));
                self.segment.ring(self.rank, to).put_fragment(self.targets[to].tail, first, fragment);
            }
            self.announce(to);
            *sent += fragment.length;
            if *sent == size {
                self.prefetch =
                    Prefetch::new(to, if self.targets[to].non_temporal.streams(size) { 0 } else { size });
                return true;
            }
            self.moved = true;
        }
        false
    }

    /// Whether a message takes the cells that have been free the longest. Those have left the receiver's own cache, so
    /// the sender need not take their lines away from it.
    fn rotates_cells(&self, to: usize, size: usize) -> bool {
        size > SHORT_CELL
            && self.bytes_until_rotating == 0
            && !self.is_crowded
            && *LONG_COPY == LongCopy::FetchesAcrossChiplets
            && !self.targets[to].non_temporal.streams(size)
    }

    /// Makes sure that the receiver will look at the slot that was just filled.
    #[inline(always)]
    fn announce(&mut self, to: usize) {
        let target = &mut self.targets[to];
        target.tail = target.tail.wrapping_add(1);
        light_fence(); // FAVOUR
        if !(self.has_light_fences && self.segment.ring(self.rank, to).has(PollState::PolledWithoutFence)) {
            self.alert(to);
        }
    }

    #[inline(never)]
    fn alert(&self, to: usize) {
        fence(SeqCst); // SLEEP, WATCH
        if self.segment.ring(self.rank, to).has(PollState::Unpolled) {
            self.segment.control(to).set_pending(self.rank);
            fence(SeqCst); // SLEEP
        }
        self.wake(to);
    }

    #[inline(always)]
    fn wake(&self, to: usize) {
        if self.segment.control(to).wake(&self.segment) {
            // It may have gone to sleep for thinking that we share its core.
            self.segment.control(self.rank).note_core();
        }
    }

    #[inline(always)]
    fn has_slot(&mut self, to: usize) -> bool {
        let is_free = |target: &Target| target.tail.wrapping_sub(target.head) < SLOTS;
        is_free(&self.targets[to]) || {
            self.reclaim(to);
            is_free(&self.targets[to])
        }
    }

    /// Finds a slot, and room for up to `wanted` bytes, which fit in a cell.
    fn reserve(&mut self, to: usize, wanted: usize, rotates: bool) -> Option<Fragment> {
        if !self.has_slot(to) {
            return None;
        }
        if wanted > SMALL {
            if let Some(fragment) = self.reserve_cell(to, wanted, rotates) {
                return Some(fragment);
            }
            if self.targets[to].cells > 0 {
                // One of them is about to come back, which beats going on in small fragments.
                return None;
            }
        }
        self.reserve_in_arena(to, wanted).or_else(|| {
            self.reclaim(to);
            self.reserve_in_arena(to, wanted)
        })
    }

    fn reserve_cell(&mut self, to: usize, wanted: usize, rotates: bool) -> Option<Fragment> {
        if self.free_cells.is_empty() || self.targets[to].cells >= CELLS_PER_PAIR {
            self.reclaim(to);
        }
        if self.free_cells.is_empty() {
            self.cell_holders.into_iter().for_each(|holder| self.reclaim_if_flowing(holder, to));
        }
        let target = &mut self.targets[to];
        if target.cells == CELLS_PER_PAIR {
            return None;
        }
        let cell = if rotates { self.free_cells.pop_front() } else { self.free_cells.pop_back() }?;
        target.cells += 1;
        target.lent.push_back((target.tail, Loan::Cell(cell)));
        self.cell_holders[usize::from(cell)] = to;
        Some(Fragment { offset: self.layout().cell(self.rank, cell.into()), length: wanted })
    }

    fn reserve_in_arena(&mut self, to: usize, wanted: usize) -> Option<Fragment> {
        let base = self.layout().arena(self.rank, to);
        let target = &mut self.targets[to];
        let length = wanted.min(ARENA_FRAGMENT);
        let start = target.arena_start(length);
        if !target.arena_fits(start, length) {
            return None;
        }
        target.arena_taken = start + length.next_multiple_of(LINE);
        target.lent.push_back((target.tail, Loan::Arena(target.arena_taken)));
        Some(Fragment { offset: base + start % ARENA, length })
    }

    /// Reclaims from another receiver than `except`. A stalled one is left alone: the head at which it stalled is
    /// what tells, before a sleep, that it can go on.
    fn reclaim_if_flowing(&mut self, holder: usize, except: usize) {
        if holder != except && !self.targets[holder].is_stalled {
            self.reclaim(holder);
        }
    }

    /// Looks at the receiver's head, and takes back what it has finished with.
    #[inline(never)]
    fn reclaim(&mut self, to: usize) {
        let target = &mut self.targets[to];
        let ring = self.segment.ring(self.rank, to);
        // Only cells are worth the time that measuring takes.
        target.head = if target.cells > 0 {
            target.non_temporal.measure(target.seen.get(), || ring.head())
        } else {
            ring.head()
        };
        target.seen.set(target.head);
        let outstanding = target.tail.wrapping_sub(target.head);
        while let Some(&(position, loan)) = target.lent.front()
            && target.tail.wrapping_sub(position) > outstanding
        {
            target.lent.pop_front();
            match loan {
                Loan::Cell(cell) => {
                    target.cells -= 1;
                    self.free_cells.push_back(cell);
                }
                Loan::Arena(end) => target.arena_returned = end,
            }
        }
    }

    #[inline(always)]
    pub fn use_idle_time(&mut self) {
        if !self.prefetch.is_over() {
            self.prefetch_further();
        }
    }

    #[inline(never)]
    fn prefetch_further(&mut self) {
        let (to, untouched) = (self.prefetch.receiver, self.prefetch.untouched());
        let target = &self.targets[to];
        if untouched.is_some_and(|size| target.cells > FEW_CELLS || !self.has_room(to, size))
            && !target.is_stalled
        {
            self.reclaim(to);
        }
        if untouched.is_some_and(|size| !self.has_room(to, size)) {
            return self.prefetch = Prefetch::default();
        }
        let bytes = self.prefetch.step();
        if untouched.is_some_and(|size| size <= SMALL) {
            let start = self.targets[to].arena_start(bytes.len());
            self.segment.prepare_to_write(self.layout().arena(self.rank, to) + start % ARENA, bytes.len());
        } else if let Some(&cell) = self.free_cells.iter().rev().nth(bytes.start / SHORT_CELL) {
            self.segment.prepare_to_write(
                self.layout().cell(self.rank, cell.into()) + bytes.start % SHORT_CELL,
                bytes.len(),
            );
        }
    }

    /// Whether a message of this size could go without anything being reclaimed.
    fn has_room(&self, to: usize, size: usize) -> bool {
        let (target, cells) = (&self.targets[to], size.div_ceil(SHORT_CELL));
        if size <= SMALL {
            target.arena_fits(target.arena_start(size), size)
        } else {
            cells <= self.free_cells.len() && target.cells + cells <= CELLS_PER_PAIR
        }
    }

    fn layout(&self) -> DataLayout {
        DataLayout { ranks: self.segment.ranks() }
    }

    #[cold]
    fn set_stalled(&mut self, to: usize, is_stalled: bool) {
        self.targets[to].is_stalled = is_stalled;
        if is_stalled {
            self.stalled.push(to);
        } else {
            self.stalled.retain(|&other| other != to);
        }
    }

    /// Gives up the unfinished frame for a receiver that has exited.
    pub fn abandon(&mut self, to: usize) {
        self.set_stalled(to, false);
    }

    pub fn is_stalled(&self) -> bool {
        !self.stalled.is_empty()
    }

    /// Whether trying an unfinished frame again might move it.
    pub fn has_new_space(&self) -> bool {
        self.stalled.iter().any(|&to| self.may_have_space(to))
    }

    fn may_have_space(&self, to: usize) -> bool {
        self.moved || self.look_at_head(to) != self.targets[to].head
    }

    /// The look brings the head into this cache, so the next one must not be taken for a near receiver.
    fn look_at_head(&self, to: usize) -> u32 {
        let head = self.segment.ring(self.rank, to).head();
        self.targets[to].seen.set(head);
        head
    }

    /// Whether the receiver has yet to take something.
    pub fn has_unread(&self, to: usize) -> bool {
        if self.targets[to].is_by_mail {
            return mail::has_letters(&self.segment, to);
        }
        self.targets[to].is_stalled || self.look_at_head(to) != self.targets[to].tail
    }

    /// The opposite, for a sender that goes on to a long frame. It reclaims first, since only the first look at a head
    /// can time the receiver's distance.
    pub fn has_kept_up(&mut self, to: usize) -> bool {
        if !self.targets[to].is_by_mail && !self.targets[to].is_stalled {
            self.reclaim(to);
        }
        !self.has_unread(to)
    }

    /// Makes the receivers that may have made room before this rank went away look at its presence again.
    pub fn remind_receivers(&self, owed: &mut Owed) {
        for &to in self.stalled.iter().filter(|&&to| self.may_have_space(to)) {
            self.segment.control(to).set_pending(self.rank);
            fence(SeqCst); // SLEEP
            self.segment.control(to).wake(&self.segment);
            owed.add(to, Reason::Frame);
        }
    }

    #[inline]
    pub fn take_moved(&mut self) -> bool {
        std::mem::take(&mut self.moved)
    }
}
