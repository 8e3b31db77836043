//! `sys` for the model checker.

#![forbid(unsafe_code)]

use std::sync::atomic::Ordering::SeqCst;

pub use loom::sync::MutexGuard;
use loom::sync::atomic::fence;
pub use loom::sync::atomic::{AtomicU8, AtomicU32, AtomicUsize};
pub use loom::thread::yield_now;

loom::thread_local! {
    pub static IS_VISITOR: std::cell::Cell<bool> = std::cell::Cell::new(false);
}

pub fn thread_name() -> usize {
    IS_VISITOR.with(|place| std::ptr::from_ref(place).addr())
}

pub struct Mutex<T>(loom::sync::Mutex<T>);

impl<T> Mutex<T> {
    pub fn new(value: T) -> Self {
        Self(loom::sync::Mutex::new(value))
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap()
    }

    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        self.0.try_lock().ok()
    }
}

/// The kernel promises that a light fence and a heavy one order as two full fences do.
pub fn light_fence() {
    fence(SeqCst);
}

pub fn heavy_fence() {
    fence(SeqCst);
}

/// The model has no sandbox.
pub fn enable_heavy_fences() -> bool {
    true
}
