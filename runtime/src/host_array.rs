//! One array in the memory that a host's ranks share, lent out as slices.
//!
//! # Safety
//! At any time, either all ranks may read all of it, or each may write its own part. Going from one to the other takes
//! `&mut self`, so the caller holds no slice, and a collective on a communicator that nothing else uses, so no rank does.
//! A rank that is unsure where the others are lends nothing any more.

use std::fmt;
use std::ops::Range;
use std::ptr::{NonNull, with_exposed_provenance_mut};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::fence;

use super::comm::{Comm, named};
use super::data::Element;
use super::op::BitOr;
use super::window::open_window;
use crate::Result;
use lull_core::fail;
use lull_core::rma::Flavour;

/// No page is smaller.
const PAGE: usize = 4096;

/// An array that exists once for the ranks of a host. Each owns a part, and all read the whole as a plain slice.
///
/// ```
/// # let world = lull_mpi::init()?;
/// let host = world.split_by_host()?;
/// let mut table = host.host_array::<f64>(1000)?;
/// table.write(|own| own.fill(host.rank() as f64))?;
///
/// let all: &[f64] = table.read()?;
/// assert_eq!((all.len(), all[1000 * host.rank()]), (1000 * host.size(), host.rank() as f64));
/// table.free()?;
/// # Ok::<(), lull_mpi::Error>(())
/// ```
///
/// Dropping it cannot wait for the other ranks, so it keeps the memory until the job ends. [`free`](Self::free) gives it
/// back.
pub struct HostArray<T: Element> {
    raw: lull_core::rma::Window,
    comm: Comm,
    first: NonNull<T>,
    /// Where each rank's part begins, and where the last ends.
    bounds: Vec<usize>,
    is_readable: bool,
}

/// Why the ranks meet. Each is a bit, so that a reduction shows whether they agree.
#[derive(Clone, Copy)]
enum Meeting {
    Write = 1,
    Read = 2,
    Free = 4,
}

impl Comm {
    /// Makes a [`HostArray`] of zeroes, in which the caller's part has this length. All ranks must call it, and be on one
    /// host, as after [`split_by_host`](Self::split_by_host).
    ///
    /// The elements must consist of numbers, for which any bits are valid:
    ///
    /// ```compile_fail,E0080
    /// # let world = lull_mpi::init().unwrap();
    /// world.host_array::<bool>(1);
    /// ```
    pub fn host_array<T: Element>(&self, length: usize) -> Result<HostArray<T>> {
        const {
            assert!(T::WIRE_TAKES_ANY_BITS, "the elements of a host's array consist of numbers");
            assert!(
                size_of::<T>() > 0 && align_of::<T>() <= PAGE,
                "a host's array cannot place such elements"
            );
        }
        named("host_array", || {
            let process = self.untyped().process();
            let is_far = |peer| process.host_of(peer) != process.host_of(process.peer());
            if let Some(rank) = self.untyped().group().peers().position(is_far) {
                fail!(
                    RmaShared,
                    "rank {rank} is on another host; make the array on the result of `split_by_host`"
                );
            }
            let raw = open_window::<T>(self, Flavour::Shared, length, size_of::<T>())?;
            let mut bounds = vec![0];
            for rank in 0..self.size() {
                bounds.push(bounds[rank] + raw.region(rank)?.size / size_of::<T>());
            }
            // The parts follow each other from the start of a page.
            let first = NonNull::new(with_exposed_provenance_mut(raw.mapped(None)?.address));
            let (first, comm) = (first.unwrap_or(NonNull::dangling()), self.sibling(raw.comm().clone()));
            Ok(HostArray { raw, comm, first, bounds, is_readable: true })
        })
    }
}

impl<T: Element> HostArray<T> {
    /// Where a rank's part lies in the whole, if there is such a rank.
    pub fn range_of(&self, rank: usize) -> Option<Range<usize>> {
        let [start, end, ..] = *self.bounds.get(rank..)? else { return None };
        Some(start..end)
    }

    /// All ranks' parts, in their order. It fails only after a [`write`](Self::write) that did not end well.
    pub fn read(&self) -> Result<&[T]> {
        self.check_readable().map_err(|error| error.during("read"))?;
        // SAFETY: see the top of this file. The memory stays mapped until it is freed, and any bits are valid.
        Ok(unsafe { NonNull::slice_from_raw_parts(self.first, self.bounds[self.comm.size()]).as_ref() })
    }

    /// Lends `work` the caller's part. All ranks must call it. It begins when none reads any more, and ends when all
    /// have written.
    pub fn write<R>(&mut self, work: impl FnOnce(&mut [T]) -> R) -> Result<R> {
        self.check_readable()
            .and_then(|()| self.meet(Meeting::Write))
            .map_err(|error| error.during("write"))?;
        let own = self.range_of(self.comm.rank()).expect("the caller has a part");
        // SAFETY: see the top of this file, and the part lies within the array.
        let result =
            work(unsafe { NonNull::slice_from_raw_parts(self.first.add(own.start), own.len()).as_mut() });
        self.meet(Meeting::Read).map_err(|error| error.during("write"))?;
        self.is_readable = true;
        Ok(result)
    }

    /// Waits until all ranks have called it, and gives the memory back.
    pub fn free(mut self) -> Result<()> {
        self.check_readable()
            .and_then(|()| self.meet(Meeting::Free))
            .map_err(|error| error.during("free"))?;
        named("free", || self.raw.free())
    }

    fn check_readable(&self) -> Result<()> {
        if !self.is_readable {
            fail!(
                RmaSync,
                "an earlier `write` failed or panicked, so other ranks may still be writing to the array"
            );
        }
        Ok(())
    }

    fn meet(&mut self, meeting: Meeting) -> Result<()> {
        self.is_readable = false;
        fence(SeqCst);
        if self.comm.all_reduce(&(meeting as u8), BitOr)? != meeting as u8 {
            fail!(NotSame, "the ranks disagree about the call: some write to the array, and some free it");
        }
        fence(SeqCst);
        Ok(())
    }
}

impl<T: Element> fmt::Debug for HostArray<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HostArray").field("bounds", &self.bounds).finish_non_exhaustive()
    }
}
