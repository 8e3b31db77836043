//! Collective slots in the shared heap, for an area whose members have no free ones in the segment.
//!
//! All its slots lie in one region, which the first member reserves and the last to leave frees.

use std::io;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};

use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};

use crate::coll_area::{Blocks, CollSlot};
use crate::{Location, Mapping, SharedHeap, SharedRegion, page_size};

/// A process maps at most so many. Each may come to hold half a MiB for each member.
const MOST: usize = 96;

static MAPPED: AtomicUsize = AtomicUsize::new(0);

/// One member's mapping of the region: a count of those that have left, the slots, and their blocks.
pub struct HeapSlots {
    mapping: Option<Mapping>,
    members: usize,
    /// On the first member, until all are known to have mapped it.
    region: Option<SharedRegion>,
    is_shared: bool,
}

fn blocks_at(members: usize) -> usize {
    (align_of::<CollSlot>() + members * size_of::<CollSlot>()).next_multiple_of(page_size())
}

fn size_for(members: usize) -> usize {
    blocks_at(members) + members * size_of::<Blocks>()
}

impl HeapSlots {
    /// Whether this process can map another, and still have room for `kept` more.
    pub fn has_room(kept: usize) -> bool {
        // Under a limit, the addresses or the memory would be taken from the program.
        let has_addresses = getrlimit(Resource::RLIMIT_AS).is_ok_and(|(limit, _)| limit == RLIM_INFINITY);
        MAPPED.load(Relaxed) + kept < MOST && has_addresses && !SharedHeap::needs_commit()
    }

    /// Makes one for the first of so many members, and gives the key with which the others [`open`](Self::open) it.
    pub fn reserve(shared_heap: &SharedHeap, members: usize) -> io::Result<(Self, u64)> {
        let region = shared_heap.reserve(size_for(members))?;
        let key = region.start().key;
        let mut heap_slots = Self::open(shared_heap, key, members)?;
        heap_slots.region = Some(region);
        Ok((heap_slots, key))
    }

    /// Maps the one that has this key.
    pub fn open(shared_heap: &SharedHeap, key: u64, members: usize) -> io::Result<Self> {
        let mapping = shared_heap.map(Location { key, offset: 0 }, size_for(members))?;
        mapping.omit_from_dumps()?;
        MAPPED.fetch_add(1, Relaxed);
        Ok(Self { mapping: Some(mapping), members, region: None, is_shared: false })
    }

    /// Notes that all members have it, and gives the slots of each.
    pub(crate) fn share(&mut self) -> impl Iterator<Item = (&CollSlot, &Blocks)> {
        self.region.take().into_iter().for_each(SharedRegion::disown);
        self.is_shared = true;
        let (start, members) = (self.mapping.as_ref().expect("it is mapped").as_ptr(), self.members);
        // SAFETY: both arrays are in bounds and aligned, and consist of atomics and cells of bytes for which zero is valid.
        (0..members).map(move |member| unsafe {
            (
                &*start.add(align_of::<CollSlot>()).cast::<CollSlot>().add(member),
                &*start.add(blocks_at(members)).cast::<Blocks>().add(member),
            )
        })
    }
}

impl Drop for HeapSlots {
    fn drop(&mut self) {
        MAPPED.fetch_sub(1, Relaxed);
        let Some(mapping) = self.mapping.take().filter(|_| self.is_shared) else { return };
        // SAFETY: the mapping begins with the count, which starts at zero.
        let departures = unsafe { AtomicUsize::from_ptr(mapping.as_ptr().cast()) };
        if departures.fetch_add(1, AcqRel) + 1 == self.members {
            mapping.discard();
        }
    }
}
