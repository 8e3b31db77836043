//! `sys` for the model checker: loom's atomics and cells, and a futex made of them.

#![forbid(unsafe_code)]

use std::io;
use std::os::fd::BorrowedFd;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

pub use loom::cell::UnsafeCell;
pub use loom::sync::atomic::{AtomicU32, AtomicU64, fence};
use loom::sync::{Condvar, Mutex};

/// Like the kernel's, it compares the word and goes to sleep under a lock that wakers take too.
#[derive(Default)]
pub struct Futex {
    pub word: AtomicU32,
    bucket: Mutex<()>,
    sleepers: Condvar,
}

impl Futex {
    pub fn wait(&self, value: u32, _limit: Option<Duration>) {
        let bucket = self.bucket.lock().unwrap();
        if self.word.load(Relaxed) == value {
            drop(self.sleepers.wait(bucket).unwrap());
        }
    }

    pub fn wake(&self) {
        let _bucket = self.bucket.lock().unwrap();
        self.sleepers.notify_one();
    }
}

/// The kernel promises that a light fence and a heavy one order as two full fences do.
pub fn light_fence() {
    fence(SeqCst);
}

pub fn heavy_fence() -> bool {
    fence(SeqCst);
    true
}

pub fn enable_light_fences() -> bool {
    true
}

pub fn prefetch_for_writing<T>(_: *const T) {}

pub fn prefetch<T>(_: *const T) {}

pub fn current_core() -> Option<u32> {
    None
}

/// The model has no sockets: its ranks sleep on the futex.
pub struct DoorbellSocket {
    pub name: u64,
}

impl DoorbellSocket {
    pub fn open() -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn descriptor(&self) -> BorrowedFd<'_> {
        unreachable!()
    }

    pub fn take_ring(&self) {}

    pub fn ring(_: Option<&Self>, _: u64) {
        unreachable!()
    }
}
