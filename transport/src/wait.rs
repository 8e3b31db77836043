//! Sleeping on one transport, or on several at once.

#![forbid(unsafe_code)]

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, ppoll};

/// Where a thread sleeps until an armed transport has work. It is used without the transport, and so without its lock.
pub trait WaitSource: Send + Sync {
    /// Sleeps on this source alone for at most `limit`, and says whether it was woken, since a signal may end the sleep early.
    fn wait(&self, limit: Option<Duration>) -> bool;

    /// A descriptor that is readable when the transport has work, for [`wait_for_any`]. If it is ever asked for, it
    /// takes the place of [`wait`](Self::wait) from the next time that the transport is armed.
    fn descriptor(&self) -> io::Result<BorrowedFd<'_>> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Is called when the descriptor was readable.
    fn acknowledge(&self) {}
}

/// The source of a transport whose descriptor stays readable until it is polled.
pub struct Readable(pub OwnedFd);

impl WaitSource for Readable {
    fn wait(&self, limit: Option<Duration>) -> bool {
        wait_for_any([self], limit)
    }

    fn descriptor(&self) -> io::Result<BorrowedFd<'_>> {
        Ok(self.0.as_fd())
    }
}

/// [`WaitSource::wait`] for all these sources at once. Each has given its descriptor before its transport was armed.
pub fn wait_for_any<const N: usize>(sources: [&dyn WaitSource; N], limit: Option<Duration>) -> bool {
    ready_among(sources, limit).contains(&true)
}

/// The same, saying which are ready.
pub fn ready_among<const N: usize>(sources: [&dyn WaitSource; N], limit: Option<Duration>) -> [bool; N] {
    let mut descriptors = sources
        .map(|source| PollFd::new(source.descriptor().expect("it has given one before"), PollFlags::POLLIN));
    let _interrupted = ppoll(&mut descriptors, limit.map(Into::into), None);
    let ready = descriptors.map(|descriptor| descriptor.any() == Some(true));
    sources.iter().zip(ready).filter(|&(_, is_ready)| is_ready).for_each(|(source, _)| source.acknowledge());
    ready
}
