//! Frames between pairs that seldom talk, on a host with many ranks.
//!
//! A ring costs its pair a page, and as much again in page tables, so one message from each rank to each would take
//! memory by the square of the ranks. Instead a pair begins with *letters*. Its sender writes those in *mail cells* of its
//! own, which serve all its receivers, and pushes them on the receiver's stack. The pair turns to its ring for good once
//! it is busy, a frame is long, or no mail cell is free.
//!
//! A letter is announced by the sender's pending bit. A receiver that finds that the sender has turned to the ring
//! reads its letters next, and so before any slot.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crossbeam_utils::CachePadded;
use lull_transport::{Header, Payload};

use crate::Segment;
use crate::layout::{DataLayout, LINE, MAIL_CELL, MAIL_CELLS, MAX_RANKS};
use crate::sys::{AtomicU32, AtomicU64};

/// A pair is busy if it has had `BUSY` of the `PERIOD` letters that its sender is counting. That share doubles with
/// every `BUSY_PAIRS` pairs that have reached it, which bounds their number.
const PERIOD: u32 = 1024;
const BUSY: u32 = 32;
const BUSY_PAIRS: u32 = 16;

/// What precedes a letter's payload: its header, and a word with its length and the [`Address`] of the one below it.
const HEAD: usize = 32;
const LONGEST: usize = (MAIL_CELL / 2).saturating_sub(HEAD);

/// The line of the mail cells at which a letter starts, from 1. Zero stands for none.
type Address = u32;

/// One rank's words for the letters that it gets and sends.
#[repr(C)]
#[cfg_attr(loom, derive(Default))]
pub struct Mailbox {
    /// The top of the stack of letters for it.
    newest: CachePadded<AtomicU32>,
    /// How many letters in each of its mail cells have ever been read.
    read: [AtomicU32; MAIL_CELLS],
    /// A bit for each receiver to whose ring it has turned.
    rings: [AtomicU64; if cfg!(loom) { 1 } else { MAX_RANKS / 64 }],
}

/// Whether the pairs of this segment begin with letters.
pub fn is_used(segment: &Segment) -> bool {
    DataLayout { ranks: segment.ranks() }.has_mail()
}

/// Whether the sender may have filled slots of the pair's ring. If so, [`collect`] must come before those are taken.
pub fn has_turned(segment: &Segment, sender: usize, receiver: usize) -> bool {
    // Pairs with the change in `turn_to_ring`.
    !is_used(segment)
        || segment.control(sender).mailbox.rings[receiver / 64].load(Acquire) >> (receiver % 64) & 1 != 0
}

/// Whether any letter waits for the receiver.
pub fn has_letters(segment: &Segment, receiver: usize) -> bool {
    segment.control(receiver).mailbox.newest.load(Relaxed) != 0
}

/// One rank's mail cells.
pub struct Writer {
    rank: usize,
    /// How many letters have ever been written on each.
    written: [u32; MAIL_CELLS],
    /// The one in hand, and how many of its bytes are taken.
    mail_cell: usize,
    taken: usize,
    /// How many letters this period has had, in all and for each receiver.
    period: u32,
    counts: Vec<u16>,
    busy_pairs: u32,
}

impl Writer {
    pub fn new(segment: &Segment, rank: usize) -> Self {
        let counts = vec![0; if is_used(segment) { segment.ranks() } else { 0 }];
        Self { rank, written: [0; MAIL_CELLS], mail_cell: 0, taken: 0, period: 0, counts, busy_pairs: 0 }
    }

    /// Sends a frame as a letter, which the caller must announce, or else turns to the pair's ring. Says whether it
    /// sent it.
    pub fn post<P: Payload + ?Sized>(
        &mut self,
        segment: &Segment,
        to: usize,
        header: Header,
        payload: &P,
    ) -> bool {
        let size = payload.size();
        let room =
            (size <= LONGEST && !self.is_busy(to)).then(|| self.reserve(segment, HEAD + size)).flatten();
        let Some(offset) = room else {
            self.turn_to_ring(segment, to);
            return false;
        };
        let address =
            ((offset - DataLayout { ranks: segment.ranks() }.mail_cell(0, 0)) / LINE + 1) as Address;
        let newest = &segment.control(to).mailbox.newest;
        // SAFETY: `reserve` gave bytes whose earlier letters have all been read, and nobody learns of them before the
        // exchange succeeds.
        unsafe {
            segment.write_fragment(offset + HEAD, size, |bytes| payload.copy_to(0, bytes));
            let link = |below| {
                let [first, second, third] = header.0;
                let words = [first, second, third, (size as u64) << 32 | u64::from(below)];
                let head = words.map(u64::to_ne_bytes);
                segment.write_fragment(offset, HEAD, |bytes| bytes.copy_from_slice(head.as_flattened()));
                Some(address)
            };
            // Pairs with the swap in `collect`.
            _ = newest.fetch_update(Release, Relaxed, link);
        }
        true
    }

    /// Counts a letter, and says whether its pair is now busy.
    fn is_busy(&mut self, to: usize) -> bool {
        if self.period == PERIOD {
            self.period = 0;
            self.counts.fill(0);
        }
        self.period += 1;
        self.counts[to] += 1;
        let is_busy = u32::from(self.counts[to]) >= BUSY << (self.busy_pairs / BUSY_PAIRS);
        self.busy_pairs += u32::from(is_busy);
        is_busy
    }

    /// The offset of room for a letter. It takes the first mail cell that is free, so that few are ever touched.
    fn reserve(&mut self, segment: &Segment, length: usize) -> Option<usize> {
        if self.taken + length > MAIL_CELL {
            let read = &segment.control(self.rank).mailbox.read;
            // Pairs with the addition in `collect`.
            self.mail_cell = (0..MAIL_CELLS)
                .find(|&mail_cell| read[mail_cell].load(Acquire) == self.written[mail_cell])?;
            self.taken = 0;
        }
        let offset = DataLayout { ranks: segment.ranks() }.mail_cell(self.rank, self.mail_cell) + self.taken;
        self.taken += length.next_multiple_of(LINE);
        self.written[self.mail_cell] = self.written[self.mail_cell].wrapping_add(1);
        Some(offset)
    }

    fn turn_to_ring(&self, segment: &Segment, to: usize) {
        segment.control(self.rank).mailbox.rings[to / 64].fetch_or(1 << (to % 64), Release);
    }
}

/// Shows the letters for `rank` to `deliver` with their senders, oldest first. Says whether there were any.
///
/// # Safety
/// The caller has that rank's place in the segment.
pub unsafe fn collect(segment: &Segment, rank: usize, mut deliver: impl FnMut(usize, Header, &[u8])) -> bool {
    let (ranks, mut letters) = (segment.ranks(), Vec::new());
    let first_mail_cell = DataLayout { ranks }.mail_cell(0, 0);
    let mut address = segment.control(rank).mailbox.newest.swap(0, Acquire);
    while let Some(line) = address.checked_sub(1) {
        let (at, mut words) = (line as usize * LINE, [0; HEAD / 8]);
        let copy =
            |bytes: &[u8]| words = std::array::from_fn(|at| u64::from_ne_bytes(bytes.as_chunks().0[at]));
        // SAFETY: a letter is its receiver's from when it leaves the stack until it is counted as read.
        unsafe { segment.read_fragment(first_mail_cell + at, HEAD, copy) };
        let [header @ .., link] = words;
        letters.push((at, Header(header), (link >> 32) as usize));
        address = link as Address;
    }
    for &(at, header, size) in letters.iter().rev() {
        let (mail_cell, sender) = (at / MAIL_CELL / ranks, at / MAIL_CELL % ranks);
        // SAFETY: as above.
        unsafe {
            segment.read_fragment(first_mail_cell + at + HEAD, size, |bytes| deliver(sender, header, bytes))
        };
        segment.control(sender).mailbox.read[mail_cell].fetch_add(1, Release);
    }
    !letters.is_empty()
}
