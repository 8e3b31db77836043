//! A rank's collective slots in the segment: taking one for an area, and knowing when it is free again.

#![forbid(unsafe_code)]

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use parking_lot::Mutex;

use super::memory::Member;
use super::{CollArea, Storage};
use crate::Segment;
use crate::layout::COLL_SLOTS;
use crate::sys::AtomicU32;

/// How often a rank has left an area in each of its slots.
#[repr(C, align(128))]
#[cfg_attr(loom, derive(Default))]
pub(crate) struct Departures([AtomicU32; COLL_SLOTS]);

/// Names one use of a slot. Members tell each other theirs.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub struct CollSlotId {
    rank: u16,
    slot: u16,
    departures: u32,
}

impl CollSlotId {
    /// Of a rank that has no slot to spare.
    pub const NONE: Self = Self { rank: u16::MAX, slot: 0, departures: 0 };

    fn departures(self, segment: &Segment) -> &AtomicU32 {
        &segment.departures(self.rank.into()).0[usize::from(self.slot)]
    }

    fn locate(self, segment: &Segment) -> Member {
        Member::at(segment.coll_slot(self.rank.into(), self.slot.into()))
    }
}

/// One rank's slots.
#[derive(Clone)]
pub struct CollSlots {
    segment: Arc<Segment>,
    rank: usize,
    /// Those that are not in use, each with the members that may still be reading it.
    vacant: Arc<Mutex<Vec<Vacancy>>>,
}

type Vacancy = (u16, Box<[CollSlotId]>);

impl CollSlots {
    pub(crate) fn new(segment: Arc<Segment>, rank: usize) -> Self {
        let vacant = (0..COLL_SLOTS as u16).rev().map(|slot| (slot, Box::default())).collect();
        Self { segment, rank, vacant: Arc::new(Mutex::new(vacant)) }
    }

    /// An area with a free slot, if there are more than `kept`. It has no members yet.
    pub fn open(&self, kept: usize) -> Option<CollArea> {
        // Pairs with the store in `drop`.
        let has_left = |id: &CollSlotId| id.departures(&self.segment).load(Acquire) != id.departures;
        let mut vacant = self.vacant.lock();
        let free = vacant.iter().rposition(|(_, readers)| readers.iter().all(has_left))?;
        if vacant.len() <= kept {
            return None;
        }
        let mut id = CollSlotId { rank: self.rank as u16, slot: vacant.remove(free).0, departures: 0 };
        id.departures = id.departures(&self.segment).load(Relaxed);
        let own = id.locate(&self.segment);
        if id.departures != 0 {
            let slot = own.slot();
            slot.posts.iter().for_each(|post| post.mark.store(0, Relaxed));
            let mut names = slot.names.iter().map(|name| &name.signature);
            _ = names.all(|signature| signature.swap(0, Relaxed) != 0);
            slot.done.store(0, Relaxed);
            slot.wait_note.note.store(0, Relaxed);
        }
        let slot_use = SlotUse { slots: self.clone(), id, ids: Box::default() };
        Some(CollArea::new(Storage::Segment(slot_use), own))
    }
}

/// One use of a slot in the segment, with the other members'.
pub(super) struct SlotUse {
    slots: CollSlots,
    pub id: CollSlotId,
    ids: Box<[CollSlotId]>,
}

impl SlotUse {
    /// Keeps the slot from further use until all these have left, and finds their memory.
    pub fn join(&mut self, ids: &[CollSlotId]) -> Box<[Member]> {
        self.ids = ids.into();
        ids.iter().map(|id| id.locate(&self.slots.segment)).collect()
    }
}

impl Drop for SlotUse {
    fn drop(&mut self) {
        // Zero stands for a slot that was never used.
        let departures = self.id.departures.checked_add(1).unwrap_or(1);
        // Pairs with the load in `open`.
        self.id.departures(&self.slots.segment).store(departures, Release);
        self.slots.vacant.lock().push((self.id.slot, std::mem::take(&mut self.ids)));
    }
}
