//! Ending the job.

use std::io::Write;
use std::time::Duration;

use lull_pmi::Request;
use lull_transport::TransportError;

use super::{JobInfo, bootstrap};

/// A link mostly dies because its peer has. This leaves the launcher time to say why, and to end the job.
pub(super) const BLAME_DELAY: Duration = Duration::from_secs(3);

/// Ends the whole job with this exit status. `cause` says what this rank did, as in "panicked: …". Any thread
/// may call it at any time, even before initialisation.
pub fn abort(code: i32, cause: &str) -> ! {
    let _nowhere_to_report = std::io::stdout().flush();
    // SAFETY: flushing all of C's streams has no precondition.
    unsafe { libc::fflush(std::ptr::null_mut()) };
    let launcher = JobInfo::get().and_then(|job| job.launcher.as_ref());
    let request = Request::Abort { code, message: Some(cause.into()) };
    if launcher.and_then(|launcher| launcher.own()).is_none_or(|own| own.tell(&request).is_err()) {
        let line = format!("lull: {} {cause}\n", crate::sys::RankAndHost);
        let _nowhere_to_report = std::io::stderr().write_all(line.as_bytes());
        launcher.inspect(|launcher| launcher.abort(code));
    }
    // SAFETY: it runs no exit handler, any of which might call MPI or wait for a thread.
    unsafe { libc::_exit(code) }
}

pub fn on_lost_link(error: TransportError) -> ! {
    let job = JobInfo::get();
    // Silence has left the launcher time enough.
    if job.is_none_or(|job| job.rank != error.peer) && error.cause.kind() != std::io::ErrorKind::TimedOut {
        std::thread::sleep(BLAME_DELAY);
    }
    match job.filter(|job| !job.is_dynamic_peer(error.peer)) {
        Some(job) => abort(1, &bootstrap::unreachable(job, &error)),
        None => abort(1, &format!("cannot reach {}", error.cause)),
    }
}
