//! `Segment` for the model checker: the same structures on the heap, with each line of data in a checked cell.

use std::io;
use std::sync::OnceLock;

use crate::coll_area::{Blocks, CollSlot, Departures};
use crate::doorbell::RankControl;
use crate::layout::{DataLayout, LINE};
use crate::ring::Ring;
use crate::sys::{DoorbellSocket, UnsafeCell};

/// The memory that the model's ranks share. Every fragment fits in one line.
pub struct Segment {
    controls: Vec<RankControl>,
    coll_slots: Vec<(CollSlot, Blocks, Departures)>,
    rings: Vec<Ring>,
    lines: Vec<UnsafeCell<[u8; LINE]>>,
    pub(crate) ringer: OnceLock<DoorbellSocket>,
}

// SAFETY: loom fails the test on any unsynchronised access to a line.
unsafe impl Sync for Segment {}

impl Segment {
    /// Makes a segment for this many ranks.
    pub fn create(ranks: usize) -> io::Result<Self> {
        Ok(Self {
            controls: (0..ranks).map(|_| RankControl::default()).collect(),
            coll_slots: (0..ranks).map(|_| Default::default()).collect(),
            rings: (0..ranks * ranks).map(|_| Ring::default()).collect(),
            lines: (0..DataLayout { ranks }.size() / LINE).map(|_| UnsafeCell::new([0; LINE])).collect(),
            ringer: OnceLock::new(),
        })
    }

    /// How many ranks it has room for.
    pub fn ranks(&self) -> usize {
        self.controls.len()
    }

    pub(crate) fn control(&self, rank: usize) -> &RankControl {
        &self.controls[rank]
    }

    pub(crate) fn departures(&self, rank: usize) -> &Departures {
        &self.coll_slots[rank].2
    }

    pub(crate) fn coll_slot(&self, rank: usize, _: usize) -> (&CollSlot, &Blocks) {
        (&self.coll_slots[rank].0, &self.coll_slots[rank].1)
    }

    pub(crate) fn ring(&self, sender: usize, receiver: usize) -> &Ring {
        &self.rings[receiver * self.ranks() + sender]
    }

    pub(crate) fn prepare_to_write(&self, _: usize, _: usize) {}

    pub(crate) unsafe fn write_fragment(&self, offset: usize, length: usize, write: impl FnOnce(&mut [u8])) {
        // SAFETY: checked by loom.
        self.lines[offset / LINE].with_mut(|line| write(&mut unsafe { &mut *line }[..length]));
    }

    pub(crate) unsafe fn read_fragment(&self, offset: usize, length: usize, read: impl FnOnce(&[u8])) {
        // SAFETY: checked by loom.
        self.lines[offset / LINE].with(|line| read(&unsafe { &*line }[..length]));
    }
}
