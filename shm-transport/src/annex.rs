//! Further memory that the ranks of a host can share, beyond the end of their segment.
//!
//! Every rank already holds the segment's descriptor, so an offset is all that one must tell another. No offset is
//! used twice, and only committed pages cost memory.

use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use memmap2::{MmapOptions, MmapRaw};
use nix::errno::Errno;
use nix::fcntl::{FallocateFlags, fallocate};
use nix::sys::resource::{Resource, getrlimit};

use crate::Segment;

/// Reservations begin at multiples of this, which no page size exceeds.
const GRAIN: u64 = 64 << 10;
/// A signal undoes the step that it interrupts, so steps are short.
const STEP: u64 = 4 << 20;

/// One rank's access to its host's annex.
#[derive(Clone)]
pub struct Annex(pub(crate) Arc<Segment>);

impl Annex {
    /// How many ranks share it.
    pub fn ranks(&self) -> usize {
        self.0.ranks()
    }

    /// Takes `len` offsets that nobody else has. They hold no memory yet.
    pub fn reserve(&self, len: usize) -> io::Result<Reservation> {
        let first = (self.0.size() as u64).next_multiple_of(GRAIN);
        // Growing a file past this limit raises a signal.
        let limit = getrlimit(Resource::RLIMIT_FSIZE)?.0.min(i64::MAX as u64);
        let len = (len as u64).checked_next_multiple_of(GRAIN).unwrap_or(u64::MAX);
        let grown = |used: u64| used.checked_add(len).filter(|&end| end <= limit.saturating_sub(first));
        match self.0.station(0).annexed.fetch_update(Relaxed, Relaxed, grown) {
            Ok(used) => Ok(Reservation { annex: self.clone(), offsets: first + used..first + used + len }),
            Err(_) => Err(io::Error::other("it would pass the limit on a file's size; raise `ulimit -f`")),
        }
    }

    /// Puts zeroed memory behind reserved offsets, so that touching them cannot fail.
    pub fn commit(&self, offset: u64, len: usize) -> io::Result<()> {
        let (mut at, end) = (offset, offset + len as u64);
        while at < end {
            let step = STEP.min(end - at);
            match fallocate(self.0.descriptor(), FallocateFlags::empty(), at as _, step as _) {
                Ok(()) => at += step,
                Err(Errno::EINTR) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    /// Maps reserved offsets. Only those that some rank has committed may be touched.
    pub fn map(&self, offset: u64, len: usize) -> io::Result<MmapRaw> {
        MmapOptions::new().offset(offset).len(len).map_raw(self.0.descriptor().as_raw_fd())
    }
}

/// A range of an annex. Dropping it frees the range's memory for all ranks.
pub struct Reservation {
    annex: Annex,
    offsets: Range<u64>,
}

impl Reservation {
    /// Where it starts.
    pub fn offset(&self) -> u64 {
        self.offsets.start
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let punch = FallocateFlags::FALLOC_FL_PUNCH_HOLE | FallocateFlags::FALLOC_FL_KEEP_SIZE;
        let Range { start, end } = self.offsets;
        let _freed_with_the_job = fallocate(self.annex.0.descriptor(), punch, start as _, (end - start) as _);
    }
}
