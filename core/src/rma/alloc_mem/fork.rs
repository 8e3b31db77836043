//! Giving a forked child its own copy of the pages that windows share.
//!
//! The kernel cannot copy shared pages lazily, so the rank's own are copied before the fork. Other ranks' memory may
//! be vast. Beyond a bounded amount the child maps it copy-on-write: its stores stay its own, but a page that it has
//! not stored to shows what the ranks write later.
//!
//! A child that is made without the handlers, as by `_Fork`, does not get the pages at all, since its stores would
//! reach the parent. `system`, `vfork` and `posix_spawn` copy no memory anyway.

use std::cell::Cell;
use std::io;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::ptr::with_exposed_provenance_mut;
use std::sync::{MutexGuard, Once};

use lull_shm_transport::Mapping;

use super::pages::{copy_sparsely, steps};
use super::quiescence::Quiescence;
use super::shared::{SharedPages, Table, table};
use super::{Heap, heap};
use crate::sys::memory_limit::check_available;

/// How many bytes a fork copies of other ranks' memory.
const MOST_VIEWED: usize = 8 << 20;
/// A copy asks how much memory is left after each so many bytes, as other ranks may be forking too.
const STEP: usize = 16 << 20;

/// What the forking thread holds from just before the fork until just after it.
struct Fork {
    _heap: MutexGuard<'static, Heap>,
    table: MutexGuard<'static, Table>,
    copies: Vec<(SharedPages, Option<Mapping>)>,
}

thread_local! {
    /// Without a destructor, it is still there when an exit handler forks.
    static FORK: Cell<Option<ManuallyDrop<Fork>>> = const { Cell::new(None) };
}

pub fn install_handlers() {
    static ONCE: Once = Once::new();
    // SAFETY: the handlers have the type that the C library calls.
    ONCE.call_once(|| _ = unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) });
}

/// Decides whether a child gets these shared pages.
pub fn set_inherited(pages: &Range<usize>, is_inherited: bool) {
    let advice = if is_inherited { libc::MADV_DOFORK } else { libc::MADV_DONTFORK };
    // SAFETY: it changes no byte in this process.
    unsafe { libc::madvise(with_exposed_provenance_mut(pages.start), pages.len(), advice) };
}

extern "C" fn before() {
    let (_heap, mut table) = (heap(), table());
    if table.has_unused(None) {
        Quiescence::with(|quiescence| table.withdraw_unused(quiescence, None));
    }
    // In this order, since a view may hold the rank's own memory too.
    let mut copies = copy_smallest(table.viewed().collect(), MOST_VIEWED);
    copies.extend(copy_smallest(table.own().collect(), usize::MAX));
    // Other handlers in the child could put mappings of their own into holes.
    copies.iter().for_each(|(shared, _)| set_inherited(&shared.pages, true));
    FORK.set(Some(ManuallyDrop::new(Fork { _heap, table, copies })));
}

extern "C" fn in_parent() {
    let Some(fork) = FORK.take().map(ManuallyDrop::into_inner) else { return };
    fork.copies.iter().for_each(|(shared, _)| set_inherited(&shared.pages, false));
}

extern "C" fn in_child() {
    let Some(mut fork) = FORK.take().map(ManuallyDrop::into_inner) else { return };
    for (shared, copy) in fork.copies.drain(..) {
        let SharedPages { pages, shared_heap, location } = &shared;
        let lazily = || shared_heap.map_copy_on_write(*location, pages.len()).or_else(|_| copy_of(&shared));
        // SAFETY: the child has one thread, and the pages keep their bytes.
        unsafe {
            if copy.map_or_else(lazily, Ok).and_then(|own| own.replace(pages.start)).is_err() {
                // Better that a store ends the child than that it reaches the parent.
                libc::mprotect(with_exposed_provenance_mut(pages.start), pages.len(), libc::PROT_READ);
            }
        }
    }
    fork.table.disown();
}

fn copy_smallest(mut all: Vec<SharedPages>, mut budget: usize) -> Vec<(SharedPages, Option<Mapping>)> {
    all.sort_unstable_by_key(|shared| shared.pages.len());
    let with_copy = |shared: SharedPages| {
        let copy = budget.checked_sub(shared.pages.len()).and_then(|left| {
            budget = left;
            copy_of(&shared).ok()
        });
        (shared, copy)
    };
    all.into_iter().map(with_copy).collect()
}

fn copy_of(shared: &SharedPages) -> io::Result<Mapping> {
    let (copy, used) = (Mapping::private(shared.pages.len())?, shared.used());
    let mut left: usize = used.iter().map(Range::len).sum();
    let mut unchecked = STEP;
    for step in used.into_iter().flat_map(|pages| steps(pages, STEP)) {
        if unchecked >= STEP {
            check_available(left)?;
            unchecked = 0;
        }
        (left, unchecked) = (left - step.len(), unchecked + step.len());
        // SAFETY: the table is locked, so the pages stay mapped, and the copy has their size.
        unsafe { copy_sparsely(step.clone(), copy.as_ptr().add(step.start - shared.pages.start)) };
    }
    Ok(copy)
}
