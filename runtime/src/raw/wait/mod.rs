//! What a rank does while it has nothing to do.

mod policy;
mod switches;

use std::fmt;
use std::io;
use std::os::fd::BorrowedFd;
use std::str::FromStr;
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

pub(crate) use policy::{Habits, Idleness, Pause};

use crate::Error;

/// How a rank waits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum WaitMode {
    /// Polls briefly, yields instead if its core is wanted, and then sleeps.
    #[default]
    Adaptive,
    /// Polls, and never gives up its core.
    Poll,
    /// Offers its core to others between polls, and never sleeps.
    Yield,
    /// Sleeps at once.
    Block,
}

impl WaitMode {
    /// Every mode, in the order of their discriminants.
    pub const ALL: &[Self] = &[Self::Adaptive, Self::Poll, Self::Yield, Self::Block];

    fn name(self) -> &'static str {
        match self {
            Self::Adaptive => "adaptive",
            Self::Poll => "poll",
            Self::Yield => "yield",
            Self::Block => "block",
        }
    }
}

/// The name that `--wait` takes.
impl fmt::Display for WaitMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for WaitMode {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        Self::ALL.iter().copied().find(|mode| mode.name().eq_ignore_ascii_case(name)).ok_or_else(|| {
            let names: Vec<_> = Self::ALL.iter().map(|mode| mode.name()).collect();
            super::settings::refuse_word(name, "wait mode", &names)
        })
    }
}

/// How a rank has waited since it started. Each count only grows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// Looks for messages that found nothing.
    pub polls: u64,
    /// Offers of the core to other threads.
    pub yields: u64,
    /// Times that it went to sleep.
    pub sleeps: u64,
    /// Sleeps that a peer, a socket or another thread ended, as opposed to a signal.
    pub wakeups: u64,
    /// Time spent in waits. The clock is not read in the first hundred polls of each, which are left out.
    pub waiting: Duration,
}

/// Waits for a descriptor during start-up or shut-down, when no message can come. Such waits are long, so the
/// adaptive mode sleeps at once.
pub(crate) fn until_readable(descriptor: BorrowedFd<'_>, mode: WaitMode) -> io::Result<()> {
    let sleeps = matches!(mode, WaitMode::Adaptive | WaitMode::Block);
    loop {
        let timeout = if sleeps { PollTimeout::NONE } else { PollTimeout::ZERO };
        match poll(&mut [PollFd::new(descriptor, PollFlags::POLLIN)], timeout) {
            Ok(0) if mode == WaitMode::Yield => std::thread::yield_now(),
            Ok(0) | Err(Errno::EINTR) => {}
            result => return Ok(result.map(drop)?),
        }
    }
}
