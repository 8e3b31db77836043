//! Threads of lull's own that act only on the job's packets, and so cannot end a deadlock.

#![forbid(unsafe_code)]

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use nix::unistd::{Pid, gettid};

use crate::OWN_STATUS;

static INTERNAL_THREADS: AtomicUsize = AtomicUsize::new(0);

/// Stands for a thread that, outside the work that its rank knows of, does nothing that could end a wait.
#[must_use]
pub struct InternalThread(Option<&'static AtomicU64>);

impl InternalThread {
    /// For the calling thread.
    pub fn enlist() -> Self {
        Self::enlist_other(Some(gettid()))
    }

    /// For the thread of this id, if that is known. It must exist from before this call until after the drop.
    pub fn enlist_other(id: Option<Pid>) -> Self {
        INTERNAL_THREADS.fetch_add(1, SeqCst);
        let Some(status) = OWN_STATUS.get() else { return Self(None) };
        status.internal_threads.fetch_add(1, SeqCst);
        let claim =
            |place: &AtomicU64, id: Pid| place.compare_exchange(0, id.as_raw() as u64, SeqCst, SeqCst);
        Self(id.and_then(|id| status.internal_ids.iter().find(|place| claim(place, id).is_ok())))
    }

    /// Whether the process has no thread but the caller and internal ones.
    pub fn are_the_only_others() -> bool {
        let tasks = lull_transport::above_stdio(|| std::fs::read_dir("/proc/self/task"));
        tasks.is_ok_and(|tasks| tasks.count() <= 1 + INTERNAL_THREADS.load(SeqCst))
    }
}

impl Drop for InternalThread {
    fn drop(&mut self) {
        self.0.inspect(|place| place.store(0, SeqCst));
        INTERNAL_THREADS.fetch_sub(1, SeqCst);
        OWN_STATUS.get().map(|status| status.internal_threads.fetch_sub(1, SeqCst));
    }
}
