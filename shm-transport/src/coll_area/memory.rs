//! What a collective slot holds, and another member's view of it. The rules of [`super`] say who may touch what.

use std::ptr::NonNull;

use crossbeam_utils::CachePadded;

use crate::layout::{BLOCK, BLOCKS, NAME, NAMES, POSTED_INLINE, POSTS};
use crate::sys::{AtomicU32, AtomicU64, UnsafeCell};

#[repr(C, align(128))]
#[cfg_attr(loom, derive(Default))]
pub(super) struct Post {
    /// The round, and how many of its chunks have been written.
    pub(super) mark: AtomicU64,
    pub(super) type_signature: AtomicU64,
    pub(super) length: AtomicU64,
    pub(super) call: AtomicU32,
    /// The stride above one byte, and in that the block of the first chunk.
    pub(super) place: AtomicU32,
    pub(super) data: UnsafeCell<[u8; POSTED_INLINE]>,
}

/// The name of a type, for errors. It is written once.
#[repr(C)]
#[cfg_attr(loom, derive(Default))]
pub(super) struct Name {
    pub(super) signature: AtomicU64,
    pub(super) text: UnsafeCell<[u8; NAME]>,
}

#[repr(C)]
#[cfg_attr(loom, derive(Default))]
pub(super) struct WaitNote {
    /// Zero, or one more than the member that is needed, above the 32 bits of the tag for its nudge.
    pub(super) note: AtomicU64,
    /// One more than the owner's core; a hint.
    pub(super) core: AtomicU32,
}

/// What one member of an area writes, apart from its blocks.
#[repr(C)]
#[cfg_attr(loom, derive(Default))]
pub(crate) struct CollSlot {
    pub(super) wait_note: CachePadded<WaitNote>,
    /// The owner has left all earlier rounds, and has read so many chunks of every post of this one.
    pub(super) done: CachePadded<AtomicU64>,
    /// It changes as the owner reads long chunks, so that a writer can time how far away its cache is.
    pub(super) beacon: CachePadded<AtomicU32>,
    pub(super) posts: [Post; POSTS],
    pub(super) names: [Name; NAMES],
}

/// Room for the chunks of a slot.
#[repr(C)]
#[cfg_attr(loom, derive(Default))]
pub(crate) struct Blocks([UnsafeCell<[u8; BLOCK]>; BLOCKS]);

/// Another member's memory, which the area keeps mapped.
#[derive(Clone, Copy)]
pub(super) struct Member {
    slot: NonNull<CollSlot>,
    blocks: NonNull<Blocks>,
    /// Its `done` mark is known to be at least this.
    pub(super) done: u64,
    /// Its beacon, when that was last timed.
    pub(super) beacon: u32,
}

// SAFETY: the memory is shared anyway, under the rules of the module.
unsafe impl Send for Member {}
// SAFETY: as above.
unsafe impl Sync for Member {}

impl Member {
    pub(super) fn at((slot, blocks): (&CollSlot, &Blocks)) -> Self {
        Self { slot: slot.into(), blocks: blocks.into(), done: 0, beacon: 0 }
    }

    #[inline(always)]
    pub(super) fn slot(&self) -> &CollSlot {
        // SAFETY: the area keeps it mapped.
        unsafe { self.slot.as_ref() }
    }

    #[inline(always)]
    pub(super) fn post(&self, round: u64) -> &Post {
        &self.slot().posts[round as usize % POSTS]
    }

    /// The first of the blocks of a chunk, which may go on through the following ones.
    #[inline(always)]
    pub(super) fn block(&self, index: usize) -> &UnsafeCell<[u8; BLOCK]> {
        // SAFETY: the area keeps it mapped.
        unsafe { &self.blocks.as_ref().0[index] }
    }
}
