//! Ending the job.

use std::io::Write;
use std::time::{Duration, Instant};

use lull_pmi::Request;
use lull_transport::TransportError;

use super::{JobInfo, bootstrap};

/// A link mostly dies because its peer has. This leaves the launcher time to say why, and to end the job.
pub(super) const BLAME_DELAY: Duration = Duration::from_secs(3);

/// The longest that a rank waits for its last words to be read.
const DRAIN_LIMIT: Duration = Duration::from_secs(2);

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
        if let Some(launcher) = launcher {
            await_readers();
            launcher.abort(code);
        }
    }
    // SAFETY: it runs no exit handler, any of which might call MPI or wait for a thread.
    unsafe { libc::_exit(code) }
}

/// Hydra drops what is still in a rank's pipes when it hears of an abort, and with it the cause.
fn await_readers() {
    let has_unread = |descriptor| {
        let mut unread: libc::c_int = 0;
        // SAFETY: the request writes one `int`, or fails.
        unsafe { libc::ioctl(descriptor, libc::FIONREAD, &raw mut unread) == 0 && unread > 0 }
    };
    let began = Instant::now();
    while [libc::STDOUT_FILENO, libc::STDERR_FILENO].into_iter().any(has_unread)
        && began.elapsed() < DRAIN_LIMIT
    {
        std::thread::sleep(Duration::from_millis(1));
    }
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
