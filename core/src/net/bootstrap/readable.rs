//! Waiting for the launcher or a local peer, before there is a progress engine.

#![forbid(unsafe_code)]

use std::io;
use std::os::fd::BorrowedFd;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::config::WaitMode;

/// Waits for a descriptor during start-up or shut-down, when no message can come. Such waits are long, so only the
/// two modes that never sleep stay awake.
pub fn until_readable(descriptor: BorrowedFd<'_>, mode: WaitMode) -> io::Result<()> {
    let sleeps = !matches!(mode, WaitMode::Poll | WaitMode::Yield);
    loop {
        let timeout = if sleeps { PollTimeout::NONE } else { PollTimeout::ZERO };
        match poll(&mut [PollFd::new(descriptor, PollFlags::POLLIN)], timeout) {
            Ok(0) if mode == WaitMode::Yield => std::thread::yield_now(),
            Ok(0) | Err(Errno::EINTR) => {}
            result => return Ok(result.map(drop)?),
        }
    }
}
