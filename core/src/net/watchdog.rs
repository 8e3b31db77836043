//! Ending the job when a rank of this host dies, under a launcher that may let the others wait for it, as `srun` does.
//!
//! Each rank has a thread that sleeps until the next rank of its host is gone.

#![forbid(unsafe_code)]

use std::sync::{Arc, OnceLock};
use std::{io, thread};

use lull_monitor::InternalThread;
use lull_shm_transport::{Liveness, Segment};
use lull_transport::Peer;

use super::abort::{BLAME_DELAY, abort};
use crate::sys::without_signals;

static LIVENESS: OnceLock<Liveness> = OnceLock::new();

/// For the rank at this `place` among the `local_peers` of the segment.
pub(super) fn start(segment: Arc<Segment>, place: usize, local_peers: Vec<Peer>) -> io::Result<()> {
    // A sandbox may have no locks, and the job can do without.
    let Ok(liveness) = Liveness::show(segment, place) else { return Ok(()) };
    let liveness = LIVENESS.get_or_init(|| liveness);
    let watch = move || {
        let _internal = InternalThread::enlist();
        if let Some(place) = liveness.await_death() {
            thread::sleep(BLAME_DELAY);
            abort(1, &format!("has lost rank {}, which ended without finalizing", local_peers[place]));
        }
    };
    without_signals(|| thread::Builder::new().name("lull-watchdog".into()).spawn(watch)).map(drop)
}

/// Says whether this process may end without that being a failure.
pub fn set_may_exit(may_exit: bool) {
    LIVENESS.get().inspect(|liveness| liveness.set_may_exit(may_exit));
}
