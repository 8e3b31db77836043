//! A wait source that can be shut off without waking the thread that sleeps on it.

#![forbid(unsafe_code)]

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use lull_transport::{WaitSource, above_stdio, wait_for_any};
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};

/// Is ready while it is open and its source is ready. It starts shut.
pub struct SwitchedSource {
    epoll: Epoll,
    source: Arc<dyn WaitSource>,
    is_open: AtomicBool,
    /// Even a shut one costs each packet a little, so the source is added only when it is first opened.
    is_linked: AtomicBool,
}

impl SwitchedSource {
    pub fn new(source: Arc<dyn WaitSource>) -> io::Result<Self> {
        let epoll = above_stdio(|| Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC))?;
        source.descriptor()?;
        Ok(Self { epoll, source, is_open: AtomicBool::new(false), is_linked: AtomicBool::new(false) })
    }

    pub fn is_open(&self) -> bool {
        self.is_open.load(Relaxed)
    }

    /// Callers take turns.
    pub fn set_open(&self, is_open: bool) {
        if self.is_open() != is_open {
            self.is_open.store(is_open, Relaxed);
            let mut event =
                EpollEvent::new(if is_open { EpollFlags::EPOLLIN } else { EpollFlags::empty() }, 0);
            let source = self.source.descriptor().expect("it has given one before");
            let changed = match self.is_linked.swap(true, Relaxed) {
                true => self.epoll.modify(source, &mut event),
                false => self.epoll.add(source, event),
            };
            changed.expect(
                "the program has closed a descriptor of lull's, or fs.epoll.max_user_watches is too low",
            );
        }
    }
}

impl WaitSource for SwitchedSource {
    fn wait(&self, limit: Option<Duration>) -> bool {
        wait_for_any([self], limit)
    }

    fn descriptor(&self) -> io::Result<BorrowedFd<'_>> {
        Ok(self.epoll.0.as_fd())
    }

    fn acknowledge(&self) {
        self.source.acknowledge();
    }
}
