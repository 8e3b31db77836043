//! The memory of `MPI_Alloc_mem`.
//!
//! It comes from `malloc`, and so is private, lazy and known to checkers. Its pages hold none of the program's other
//! data, so a window can move them into memory that the host's other ranks map: see `shared`.

mod checkers;
mod fork;
mod pages;
mod quiescence;
mod shared;
mod spare;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

use lull_shm_transport::{Location, page_size};

use quiescence::{Quiescence, calmed};
use shared::PageRef;
pub(super) use shared::{Anchor, View};

use crate::progress::ProgressEngine;

const SMALLEST: usize = 64;
/// Allocations up to this size are cut from slabs, each for one power of two.
const LARGEST_CUT: usize = 16 << 10;
const SLAB: usize = 64 << 10;
const CLASSES: usize = LARGEST_CUT.ilog2() as usize + 1;
/// A block that has had more windows than this is likely to have another, so its pages stay exposed between them.
const FEW_WINDOWS: usize = 3;

/// The fork handlers hold it, so it is the standard library's.
static HEAP: Mutex<Heap> =
    Mutex::new(Heap { blocks: BTreeMap::new(), with_room: [const { BTreeSet::new() }; CLASSES] });

struct Heap {
    /// By the complement of their address, which a leak checker does not take for a pointer.
    blocks: BTreeMap<usize, Block>,
    /// The addresses of the slabs that have a free cut, by the logarithm of its size.
    with_room: [BTreeSet<usize>; CLASSES],
}

/// Whole pages from `malloc`.
struct Block {
    len: usize,
    /// How far before them the allocation starts.
    lead: usize,
    slab: Option<Slab>,
    /// How many windows have been made on it.
    windows: usize,
}

struct Slab {
    class: usize,
    /// The offsets of its free cuts.
    free: Vec<u16>,
}

fn heap() -> MutexGuard<'static, Heap> {
    HEAP.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Heap {
    fn add_block(&mut self, size: usize, alignment: usize, slab: Option<Slab>) -> Option<usize> {
        let len = size.max(1).checked_next_multiple_of(page_size())?;
        let alignment = alignment.max(page_size());
        let start = if checkers::are_present() {
            let mut start = std::ptr::null_mut();
            // SAFETY: it only stores to `start`, and only if it succeeds.
            unsafe { libc::posix_memalign(&mut start, alignment, len) };
            start
        } else {
            // glibc learns to keep large blocks for reuse only from `malloc`. It maps an aligned one afresh each time.
            // SAFETY: it takes no pointer.
            unsafe { libc::malloc(len.checked_add(alignment - 1)?) }
        };
        let start = (!start.is_null()).then(|| start.expose_provenance())?;
        let address = start.next_multiple_of(alignment);
        checkers::forbid(address + size..address + len);
        self.blocks.insert(!address, Block { len, lead: address - start, slab, windows: 0 });
        Some(address)
    }

    /// The block that holds `address`, and where it starts.
    fn find(&mut self, address: usize) -> Option<(usize, &mut Block)> {
        let (key, block) = self.blocks.range_mut(!address..).next()?;
        (address - !key < block.len).then_some((!key, block))
    }

    fn cut(&mut self, class: usize) -> Option<usize> {
        if self.with_room[class].is_empty() {
            let free = (0..SLAB).step_by(1 << class).rev().map(|offset| offset as u16).collect();
            let start = self.add_block(SLAB, 1, Some(Slab { class, free }))?;
            self.with_room[class].insert(start);
        }
        let start = *self.with_room[class].first()?;
        let slab = self.blocks.get_mut(&!start)?.slab.as_mut()?;
        let offset = slab.free.pop()?;
        if slab.free.is_empty() {
            self.with_room[class].remove(&start);
        }
        spare::note(start + usize::from(offset), class);
        Some(start + usize::from(offset))
    }

    /// Takes back an allocation, and gives the address that now goes back to `malloc`, if any.
    fn take_back(&mut self, address: usize) -> Option<usize> {
        let start = match self.find(address) {
            Some((start, Block { slab: Some(slab), .. })) => {
                slab.free.push((address - start) as u16);
                let (class, is_unused) = (slab.class, slab.free.len() == SLAB >> slab.class);
                self.with_room[class].insert(start);
                // The last slab with room stays, or a loop of one allocation would make a slab each time.
                if !is_unused || self.with_room[class].len() == 1 {
                    return None;
                }
                self.with_room[class].remove(&start);
                spare::forget(start..start + SLAB);
                start
            }
            // If it is not a block's start, `malloc` or a checker will say so.
            _ => address,
        };
        let (lead, windows) = self.blocks.remove(&!start).map_or((0, 0), |block| (block.lead, block.windows));
        (windows == 0 || shared::table().forget(start)).then_some(start - lead)
    }
}

/// The address of `size` bytes, unless they cannot be had. `alignment` is a power of two.
#[inline]
pub fn alloc(size: usize, alignment: usize) -> Option<usize> {
    let room = size.max(alignment).max(SMALLEST);
    let class = (room <= LARGEST_CUT).then(|| (room - 1).ilog2() as usize + 1);
    class
        .filter(|_| alignment <= SMALLEST)
        .and_then(spare::take)
        .or_else(|| alloc_from_heap(size, alignment, class))
}

#[inline(never)]
fn alloc_from_heap(size: usize, alignment: usize, class: Option<usize>) -> Option<usize> {
    fork::install_handlers();
    // A checker could not tell one cut from the next.
    match class.filter(|_| alignment <= page_size() && !checkers::are_present()) {
        Some(class) => heap().cut(class),
        None => heap().add_block(size, alignment, None),
    }
}

/// Frees what [`alloc`] gave.
///
/// # Safety
/// The address is from there or null, and nothing uses the memory any more.
#[inline]
pub unsafe fn dealloc(address: usize) {
    if !spare::keep(address) {
        // SAFETY: the caller's promise.
        unsafe { release(address) }
    }
}

/// [`dealloc`], straight to the heap.
#[inline(never)]
unsafe fn release(address: usize) {
    let unused = heap().take_back(address);
    if let Some(start) = unused {
        // SAFETY: the caller's promise.
        unsafe { libc::free(std::ptr::with_exposed_provenance_mut(start)) };
    }
}

/// Keeps a window's bytes where the host's other ranks can map them. Drop it in a call of the program's.
pub(super) struct Lease {
    /// Of the first byte.
    pub location: Location,
    page_ref: Option<PageRef>,
    /// The block whose pages are withdrawn when the lease ends.
    block: Option<usize>,
    progress: &'static ProgressEngine,
}

impl Lease {
    /// Gives one if the bytes all came from [`alloc`], and are exposed already or can be now.
    pub fn new(progress: &'static ProgressEngine, bytes: Range<usize>) -> Option<Self> {
        let (block, stays_exposed) = heap().find(bytes.start).map(|(start, block)| {
            block.windows += 1;
            (start..start + block.len, block.slab.is_none() && block.windows > FEW_WINDOWS)
        })?;
        if bytes.is_empty() || bytes.end > block.end {
            return None;
        }
        let exposed = shared::table().keep_exposed(block.start, bytes.clone());
        let (page_ref, location) = exposed.or_else(|| {
            if shared::table().is_anchored(&bytes) {
                return None;
            }
            let shared_heap = progress.shared_heap();
            calmed(progress, || {
                let mut table = shared::table();
                Quiescence::with(|quiescence| table.expose(quiescence, &shared_heap, block.clone(), bytes))?
            })
        })?;
        Some(Self {
            location,
            page_ref: Some(page_ref),
            block: (!stays_exposed).then_some(block.start),
            progress,
        })
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.page_ref = None;
        if self.block.is_some() && shared::table().has_unused(self.block) {
            calmed(self.progress, || {
                let mut table = shared::table();
                Quiescence::with(|quiescence| table.withdraw_unused(quiescence, self.block))
            });
        }
    }
}
