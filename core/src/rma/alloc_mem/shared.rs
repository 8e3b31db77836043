//! The pages of windows that this process shares with the host's other ranks.
//!
//! A window *exposes* its pages of a block: they are copied to the shared heap, which is then mapped in their place.
//! They are *withdrawn* the same way once no window has them. Both need [`Quiescence`], and neither copies a page that
//! was never touched or that has an [`Anchor`].

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io;
use std::ops::Range;
use std::ptr::with_exposed_provenance_mut;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use lull_shm_transport::{Location, Mapping, SharedHeap, SharedRegion};
use nix::errno::Errno;

use super::pages::{PageSet, copy_sparsely, pages_of, steps, within};
use super::quiescence::Quiescence;
use super::{checkers, fork};
use crate::sys::memory_limit::check_available;

/// Pages move this many bytes at a time, which are all that exists twice.
const STEP: usize = 4 << 20;
/// So few bytes are copied sooner than the kernel says which of them were touched.
const FEW_PAGES: usize = 16 << 10;
/// Each exposed range costs up to two of the process's 65,530 mappings. Further windows are reached by messages.
const MOST_RANGES: usize = 2048;

/// The fork handlers hold it, so it is the standard library's.
static TABLE: Mutex<Table> =
    Mutex::new(Table { exposures: BTreeMap::new(), views: BTreeMap::new(), anchors: Vec::new() });

pub(super) struct Table {
    /// By the address of their block.
    exposures: BTreeMap<usize, Exposure>,
    /// By their address, each with the part that is this rank's own memory.
    views: BTreeMap<usize, (SharedPages, Option<SharedPages>)>,
    /// The pages of each [`Anchor`].
    anchors: Vec<Weak<Range<usize>>>,
}

pub(super) fn table() -> MutexGuard<'static, Table> {
    TABLE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Addresses at which the shared heap is mapped.
#[derive(Clone)]
pub(super) struct SharedPages {
    pub pages: Range<usize>,
    pub shared_heap: SharedHeap,
    pub location: Location,
}

impl SharedPages {
    /// Those that may hold anything but zeroes.
    pub fn used(&self) -> Vec<Range<usize>> {
        let (first, used) = (self.pages.start, self.shared_heap.used(self.location, self.pages.len()));
        used.into_iter().map(|offsets| first + offsets.start..first + offsets.end).collect()
    }
}

struct Exposure {
    /// The address of the block, each of whose bytes has its place in the region.
    block: usize,
    region: SharedRegion,
    exposed: PageSet,
    /// The pages of each [`PageRef`].
    page_refs: Vec<Weak<Range<usize>>>,
}

/// Keeps a window's pages exposed.
pub(super) type PageRef = Arc<Range<usize>>;

/// Keeps pages from moving while other processes may reach them by their address, which no [`Quiescence`] rules out.
pub struct Anchor(#[expect(dead_code, reason = "the table sees whether it lives")] Arc<Range<usize>>);

impl Anchor {
    pub fn new(bytes: Range<usize>) -> Self {
        fork::install_handlers();
        // A window from `MPI_BOTTOM` may reach to the end of the addresses.
        let pages = Arc::new(pages_of(bytes.start..bytes.end.min(isize::MAX as usize)));
        let anchors = &mut table().anchors;
        if anchors.len() == anchors.capacity() {
            anchors.retain(|anchor| anchor.strong_count() > 0);
            anchors.reserve(anchors.len());
        }
        anchors.push(Arc::downgrade(&pages));
        Self(pages)
    }
}

/// A mapping of the shared heap, which a forked child gets no share in.
pub struct View(Mapping);

impl View {
    pub fn new(shared_heap: &SharedHeap, location: Location, len: usize) -> io::Result<Self> {
        fork::install_handlers();
        let mut table = table();
        let view = Self(shared_heap.map(location, len)?);
        let pages = pages_of(view.address()..view.address() + len);
        let location = Location { offset: location.offset - (view.address() - pages.start), ..location };
        fork::set_inherited(&pages, false);
        let whole = SharedPages { pages, shared_heap: shared_heap.clone(), location };
        table.views.insert(view.address(), (whole, None));
        Ok(view)
    }

    pub fn address(&self) -> usize {
        self.0.as_ptr().expose_provenance()
    }

    /// Notes which of its addresses are this rank's own memory.
    pub fn set_own(&self, bytes: Range<usize>) {
        if let Some((whole, own)) = table().views.get_mut(&self.address()) {
            *own = (!bytes.is_empty()).then(|| pages_of(bytes)).map(|pages| {
                let location = whole.location.after(pages.start - whole.pages.start);
                SharedPages { pages, location, ..whole.clone() }
            });
        }
    }
}

impl Drop for View {
    fn drop(&mut self) {
        table().views.remove(&self.address());
    }
}

impl Table {
    /// Keeps the `bytes` of a block exposed, if they are, and says where the first lies.
    pub fn keep_exposed(&mut self, block: usize, bytes: Range<usize>) -> Option<(PageRef, Location)> {
        let pages = pages_of(bytes.clone());
        let exposure =
            self.exposures.get_mut(&block).filter(|it| it.exposed.gaps(pages.clone()).is_empty())?;
        let page_ref = Arc::new(pages);
        exposure.page_refs.retain(|page_ref| page_ref.strong_count() > 0);
        exposure.page_refs.push(Arc::downgrade(&page_ref));
        Some((page_ref, exposure.locate(bytes.start)))
    }

    /// Whether a page of these bytes must stay as it is.
    pub fn is_anchored(&self, bytes: &Range<usize>) -> bool {
        living(&self.anchors).any(|pages| pages.start < bytes.end && bytes.start < pages.end)
    }

    /// Exposes the `bytes` of a `block` and keeps them so, unless there is no room.
    pub fn expose(
        &mut self,
        quiescence: &Quiescence,
        shared_heap: &SharedHeap,
        block: Range<usize>,
        bytes: Range<usize>,
    ) -> Option<(PageRef, Location)> {
        if self.is_anchored(&bytes) {
            return None;
        }
        let is_full =
            |table: &Self| table.exposures.values().flat_map(|it| it.exposed.ranges()).count() >= MOST_RANGES;
        if is_full(self) {
            self.withdraw_unused(quiescence, None);
            if is_full(self) {
                return None;
            }
        }
        let exposure = match self.exposures.entry(block.start) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(Exposure {
                block: block.start,
                region: shared_heap.reserve(block.len()).ok()?,
                exposed: PageSet::default(),
                page_refs: Vec::new(),
            }),
        };
        if exposure.expose(quiescence, pages_of(bytes.clone())).is_err() {
            self.withdraw_unused(quiescence, Some(block.start));
        }
        self.keep_exposed(block.start, bytes)
    }

    /// Makes the pages of a block that is being freed private, and says whether `malloc` may have it back.
    pub fn forget(&mut self, block: usize) -> bool {
        let Some(exposure) = self.exposures.get(&block) else { return true };
        // SAFETY: nothing uses the block any more.
        let is_private = exposure.exposed.ranges().all(|pages| unsafe { clear(pages) }.is_ok());
        is_private && self.exposures.remove(&block).is_some()
    }

    /// Whether one block, or else any, has exposed pages that no window needs.
    pub fn has_unused(&self, block: Option<usize>) -> bool {
        let mut exposures = self.exposures.values().filter(|it| block.is_none_or(|one| one == it.block));
        exposures.any(|it| !it.unused(&self.anchors).is_empty())
    }

    /// Makes those pages private again.
    pub fn withdraw_unused(&mut self, quiescence: &Quiescence, block: Option<usize>) {
        self.exposures.retain(|&start, exposure| {
            if block.is_none_or(|one| one == start) {
                // What stays exposed is copied by a fork.
                _ = exposure.withdraw(quiescence, exposure.unused(&self.anchors));
            }
            !exposure.exposed.is_empty()
        });
    }

    /// The pages that are this rank's own memory.
    pub fn own(&self) -> impl Iterator<Item = SharedPages> {
        let exposed = (self.exposures.values())
            .flat_map(|exposure| exposure.exposed.ranges().map(|pages| exposure.shared(pages)));
        exposed.chain(self.views.values().filter_map(|(_, own)| own.clone()))
    }

    /// The pages of each [`View`].
    pub fn viewed(&self) -> impl Iterator<Item = SharedPages> {
        self.views.values().map(|(whole, _)| whole.clone())
    }

    /// For a forked child whose pages have all been made private.
    pub fn disown(&mut self) {
        self.exposures.clear();
        self.views.clear();
    }
}

impl Exposure {
    fn unused(&self, anchors: &[Weak<Range<usize>>]) -> PageSet {
        let mut unused = self.exposed.clone();
        living(&self.page_refs).chain(living(anchors)).for_each(|pages| unused.remove(&pages));
        unused
    }

    fn locate(&self, address: usize) -> Location {
        self.region.start().after(address - self.block)
    }

    fn shared(&self, pages: Range<usize>) -> SharedPages {
        SharedPages {
            shared_heap: self.region.shared_heap().clone(),
            location: self.locate(pages.start),
            pages,
        }
    }

    fn expose(&mut self, quiescence: &Quiescence, pages: Range<usize>) -> io::Result<()> {
        let gaps = self.exposed.gaps(pages);
        gaps.ranges().try_for_each(|gap| quiescence.check_movable(&gap))?;
        for step in gaps.ranges().flat_map(|gap| steps(gap, STEP)) {
            let (shared_heap, location) = (self.region.shared_heap(), self.locate(step.start));
            let used =
                if step.len() > FEW_PAGES { quiescence.used(step.clone()) } else { vec![step.clone()] };
            if SharedHeap::needs_commit() || used.first() == Some(&step) {
                check_available(step.len())?;
                shared_heap.commit(location, step.len())?;
            }
            let shared = shared_heap.map(location, step.len())?;
            checkers::allow(step.clone());
            // SAFETY: the pages are the block's, and nothing else touches them before the copy has taken their place.
            unsafe {
                for pages in used {
                    copy_sparsely(pages.clone(), shared.as_ptr().add(pages.start - step.start));
                }
                // A later attempt counts on finding zeroes.
                shared
                    .replace(step.start)
                    .inspect_err(|_| self.region.release(step.start - self.block, step.len()))?;
            }
            fork::set_inherited(&step, false);
            self.exposed.insert(step);
        }
        Ok(())
    }

    fn withdraw(&mut self, quiescence: &Quiescence, pages: PageSet) -> io::Result<()> {
        for unused in pages.ranges() {
            let used = self.shared(unused.clone()).used();
            for step in steps(unused, STEP) {
                quiescence.check_movable(&step)?;
                let shared = self.region.shared_heap().map(self.locate(step.start), step.len())?;
                // SAFETY: the pages are the block's, and nothing else touches them before they have their bytes back.
                unsafe {
                    clear(step.clone())?;
                    for pages in within(&used, step.clone()) {
                        let from = shared.as_ptr().expose_provenance() + (pages.start - step.start);
                        copy_sparsely(from..from + pages.len(), with_exposed_provenance_mut(pages.start));
                    }
                }
                checkers::allow(step.clone());
                self.region.release(step.start - self.block, step.len());
                self.exposed.remove(&step);
            }
        }
        Ok(())
    }
}

fn living(all: &[Weak<Range<usize>>]) -> impl Iterator<Item = Arc<Range<usize>>> {
    all.iter().filter_map(Weak::upgrade)
}

/// Puts private zeroes in the place of pages. Made in place, they become one mapping with their neighbours again.
///
/// # Safety
/// The pages are a block's, and their bytes may be lost.
unsafe fn clear(pages: Range<usize>) -> io::Result<()> {
    let (start, access) = (with_exposed_provenance_mut(pages.start), libc::PROT_READ | libc::PROT_WRITE);
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
    // SAFETY: the caller's promise.
    Errno::result(unsafe { libc::mmap(start, pages.len(), access, flags, -1, 0) })?;
    Ok(())
}
