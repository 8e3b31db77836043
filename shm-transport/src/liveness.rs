//! Noticing that a rank's process has ended, by a lock on the segment's file that the kernel then releases.
//!
//! The lock is the process's, so its forks do not keep it, and it works across namespaces. It is waited for as an open
//! file's lock, because the kernel would take a ring of waiting processes for a deadlock.

#![forbid(unsafe_code)]

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};

use crate::Segment;

/// A rank's standing, which is 0 until it holds its lock.
const IN_JOB: u32 = 1;
const MAY_EXIT: u32 = 2;

/// Ranks get their segment at nearly the same time, so this is seldom slept more than once.
const START_PAUSE: Duration = Duration::from_millis(10);

/// One rank's sign of life.
pub struct Liveness {
    segment: Arc<Segment>,
    rank: usize,
}

fn byte(rank: usize, kind: i32) -> libc::flock {
    libc::flock { l_type: kind as _, l_whence: libc::SEEK_SET as _, l_start: rank as _, l_len: 1, l_pid: 0 }
}

impl Liveness {
    /// Shows that this process is the segment's `rank`, until it ends or closes any descriptor of the segment.
    pub fn show(segment: Arc<Segment>, rank: usize) -> io::Result<Self> {
        fcntl(segment.memory().file(), FcntlArg::F_SETLK(&byte(rank, libc::F_WRLCK)))?;
        let liveness = Self { segment, rank };
        liveness.set_may_exit(false);
        Ok(liveness)
    }

    /// Says whether the end of this process would be no death.
    pub fn set_may_exit(&self, may_exit: bool) {
        // Pairs with the loads in `await_death`.
        self.segment.control(self.rank).standing.store(if may_exit { MAY_EXIT } else { IN_JOB }, Release);
    }

    /// Waits for the end of each other rank in turn, from the next on, and gives the first that dies.
    pub fn await_death(&self) -> Option<usize> {
        let ranks = self.segment.ranks();
        for rank in (1..ranks).map(|step| (self.rank + step) % ranks) {
            let standing = || self.segment.control(rank).standing.load(Acquire);
            while standing() == 0 {
                std::thread::sleep(START_PAUSE);
            }
            while let Err(error) =
                fcntl(self.segment.memory().file(), FcntlArg::F_OFD_SETLKW(&byte(rank, libc::F_RDLCK)))
            {
                if error != Errno::EINTR {
                    return None;
                }
            }
            if standing() == IN_JOB {
                return Some(rank);
            }
        }
        None
    }
}
