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
pub struct Gate {
    epoll: Epoll,
    source: Arc<dyn WaitSource>,
    is_open: AtomicBool,
}

impl Gate {
    pub fn new(source: Arc<dyn WaitSource>) -> io::Result<Self> {
        let epoll = above_stdio(|| Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC))?;
        epoll.add(source.descriptor()?, EpollEvent::empty())?;
        Ok(Self { epoll, source, is_open: AtomicBool::new(false) })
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
            self.epoll.modify(source, &mut event).expect("the program has closed a descriptor of lull's");
        }
    }
}

impl WaitSource for Gate {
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
