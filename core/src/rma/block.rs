//! The part of the shared heap that a window's ranks on one host map.
//!
//! Setting one up and tearing it down takes a dozen system calls, which is most of the cost of a small window. So each
//! rank keeps its last few small blocks, and the rank that reserved one may offer it for another window.

use std::io;
use std::ops::Range;

use lull_shm_transport::{Location, SharedHeap, SharedRegion};
use parking_lot::Mutex;

use super::alloc_mem::View;
use crate::sys::memory_limit::check_available;

/// A block of up to this size is committed as a whole, and may be kept.
const SMALL: usize = 256 << 10;
const MOST_KEPT: usize = 4;

/// Oldest first.
static KEPT: Mutex<Vec<Block>> = Mutex::new(Vec::new());

pub struct Block {
    start: Location,
    size: usize,
    view: View,
    /// Only on the rank that reserved it.
    region: Option<SharedRegion>,
}

impl Block {
    /// A block of zeroes, for the host's first rank. Its first `common` bytes are committed.
    pub fn reserve(shared_heap: &SharedHeap, size: usize, common: usize) -> io::Result<Self> {
        if let Some(block) = take_kept(|block| block.region.is_some() && block.size == size) {
            // SAFETY: the bytes are mapped and committed, and all ranks have freed the window that had them.
            unsafe { std::ptr::with_exposed_provenance_mut::<u8>(block.address()).write_bytes(0, size) };
            return Ok(block);
        }
        check_available(size)?;
        let region = shared_heap.reserve(size)?;
        let start = region.start();
        shared_heap.commit(start, if size <= SMALL { size } else { common })?;
        Ok(Self { start, size, view: View::new(shared_heap, start, size)?, region: Some(region) })
    }

    /// The block that the host's first rank has reserved under this key.
    pub fn open(shared_heap: &SharedHeap, key: u64, size: usize) -> io::Result<Self> {
        let start = Location { key, offset: 0 };
        let map = || Ok(Self { start, size, view: View::new(shared_heap, start, size)?, region: None });
        take_kept(|block| block.key() == key).map_or_else(map, Ok)
    }

    pub fn key(&self) -> u64 {
        self.start.key
    }

    pub fn address(&self) -> usize {
        self.view.address()
    }

    /// Makes the bytes at these offsets this rank's own memory, and commits them near it.
    pub fn take_part(&self, shared_heap: &SharedHeap, part: Range<usize>) -> io::Result<()> {
        self.view.set_own(self.address() + part.start..self.address() + part.end);
        if self.size <= SMALL { Ok(()) } else { shared_heap.commit(self.start.after(part.start), part.len()) }
    }

    /// Keeps it for another window, if it is small. No rank may use its present window any more.
    pub fn retire(self) {
        if self.size <= SMALL && self.start.is_unique() {
            self.view.set_own(0..0);
            let mut kept = KEPT.lock();
            if kept.len() == MOST_KEPT {
                kept.remove(0);
            }
            kept.push(self);
        }
    }
}

fn take_kept(fits: impl Fn(&Block) -> bool) -> Option<Block> {
    let mut kept = KEPT.lock();
    kept.iter().rposition(fits).map(|at| kept.remove(at))
}
