//! The memory in which a host's ranks buffer messages beyond their backlogs.

#![forbid(unsafe_code)]

use std::cell::OnceCell;
use std::sync::atomic::Ordering::Relaxed;

use nix::sys::resource::{Resource, getrlimit};

use super::bootstrap::JobInfo;
use crate::p2p::Overflow;
use crate::sys::memory_limit::capacity;

/// The part of a host's memory, and of a process's address space, that may be used.
const PARTS: u64 = 4;

/// A rank's access to it.
pub struct HostOverflow {
    /// Has the total of the ranks that share memory with this one, from when they have wired up.
    job: &'static JobInfo,
    own: u64,
    /// The part of that which is in the total.
    counted: u64,
    /// For that total, and for `own`. They are found when first needed, since that reads files.
    limits: OnceCell<(u64, u64)>,
}

impl HostOverflow {
    pub fn new(job: &'static JobInfo) -> Self {
        Self { job, own: 0, counted: 0, limits: OnceCell::new() }
    }

    fn find_limits(&self) -> (u64, u64) {
        let host = capacity().map_or(u64::MAX, |bytes| bytes as u64) / PARTS;
        let process = getrlimit(Resource::RLIMIT_AS).map_or(u64::MAX, |(soft, _)| soft) / PARTS;
        let placement = self.job.placement();
        (host / placement.ranks_on_host as u64 * placement.local_peers(self.job.rank).count() as u64, process)
    }
}

impl Overflow for HostOverflow {
    fn take(&mut self, bytes: usize) -> Result<(), String> {
        let ((shared, process), bytes) = (*self.limits.get_or_init(|| self.find_limits()), bytes as u64);
        if self.own + bytes > process {
            return Err(format!("it may use {} MiB for that, a quarter of `ulimit -v`", process >> 20));
        }
        let (own, shared_heap) = (self.own + bytes, self.job.shared_heap());
        let add = |total: u64| Some(total + own - self.counted).filter(|&total| total <= shared);
        if own > shared
            || shared_heap.is_some_and(|shared_heap| {
                shared_heap.buffered().fetch_update(Relaxed, Relaxed, add).is_err()
            })
        {
            return Err(format!(
                "this host's ranks may use a quarter of its memory for that, here {} MiB",
                shared >> 20
            ));
        }
        (self.own, self.counted) = (own, shared_heap.map_or(0, |_| own));
        Ok(())
    }

    fn repay(&mut self, bytes: usize) {
        self.own -= bytes as u64;
        let excess = self.counted.saturating_sub(self.own);
        self.counted -= excess;
        self.job.shared_heap().map(|shared_heap| shared_heap.buffered().fetch_sub(excess, Relaxed));
    }
}
