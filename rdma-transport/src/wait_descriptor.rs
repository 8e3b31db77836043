//! The one descriptor on which a rank sleeps: the completion queue's, the lifelines', a doorbell and a timer.

#![forbid(unsafe_code)]

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use lull_transport::{Readable, WaitSource, above_stdio};
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};
use nix::sys::eventfd::{EfdFlags, EventFd};
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};

const SHORTEST_NAP: Duration = Duration::from_micros(50);

/// A provider promises to wake its descriptor only after it has agreed to a wait. So the doorbell rings from a refusal until
/// the next agreement, and whoever watches the source then looks again.
pub struct WaitDescriptor {
    all: Epoll,
    doorbell: EventFd,
    timer: TimerFd,
    is_ringing: bool,
    is_timed: bool,
    nap: Duration,
}

impl WaitDescriptor {
    pub fn new<'a>(sources: impl Iterator<Item = BorrowedFd<'a>>) -> io::Result<Self> {
        let (all, doorbell, timer) = above_stdio(|| {
            let doorbell = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?;
            let timer = TimerFd::new(ClockId::CLOCK_MONOTONIC, TimerFlags::TFD_CLOEXEC)?;
            nix::Result::Ok((Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?, doorbell, timer))
        })?;
        let add = |source: BorrowedFd<'_>| all.add(source, EpollEvent::new(EpollFlags::EPOLLIN, 0));
        sources.map(add).chain([doorbell.as_fd(), timer.as_fd()].map(add)).collect::<nix::Result<()>>()?;
        Ok(Self { all, doorbell, timer, is_ringing: false, is_timed: false, nap: SHORTEST_NAP })
    }

    pub fn source(&self) -> io::Result<Box<dyn WaitSource>> {
        Ok(Box::new(Readable(above_stdio(|| self.all.0.try_clone())?)))
    }

    #[inline]
    pub fn is_ringing(&self) -> bool {
        self.is_ringing
    }

    /// Whether the source becomes ready by itself.
    #[inline]
    pub fn is_timed(&self) -> bool {
        self.is_timed
    }

    pub fn ring(&mut self) {
        if !std::mem::replace(&mut self.is_ringing, true) {
            self.doorbell.write(1).expect("the program has closed a descriptor of lull's");
        }
    }

    /// Makes the source quiet: for good, or for a nap that is twice as long as the last and at most the `longest`.
    pub fn silence(&mut self, longest: Option<Duration>) {
        if std::mem::take(&mut self.is_ringing) {
            _ = self.doorbell.read();
        }
        let set = match longest {
            Some(longest) => {
                let nap = self.nap.min(longest);
                self.nap = 2 * nap;
                self.timer.set(Expiration::OneShot(nap.into()), TimerSetTimeFlags::empty())
            }
            None if self.is_timed => self.timer.unset(),
            None => Ok(()),
        };
        set.expect("the program has closed a descriptor of lull's");
        self.is_timed = longest.is_some();
    }

    /// Notes that something has moved.
    #[inline]
    pub fn shorten_naps(&mut self) {
        self.nap = SHORTEST_NAP;
    }
}
