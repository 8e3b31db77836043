//! Keeping an object, and its handle, for the operations that use it after the program has freed it.
//!
//! Such a handle is an error in the program's own calls. It works in a callback, which may have been given it.

use std::cell::Cell;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicU32};

use super::is_serial;

thread_local! {
    static IS_IN_CALLBACK: Cell<bool> = const { Cell::new(false) };
}

/// Counts an object's users: the program until it frees the handle, and each operation.
pub struct Usage {
    users: AtomicU32,
    is_freed: AtomicBool,
}

impl Usage {
    #[inline]
    pub const fn new() -> Self {
        Self { users: AtomicU32::new(1), is_freed: AtomicBool::new(false) }
    }

    /// Gives the count before.
    #[inline(always)]
    fn add(&self, change: u32) -> u32 {
        if !is_serial() {
            return self.users.fetch_add(change, AcqRel);
        }
        let users = self.users.load(Relaxed);
        self.users.store(users.wrapping_add(change), Relaxed);
        users
    }

    #[inline(always)]
    pub fn retain(&self) {
        self.add(1);
    }

    /// Says whether that was the last user.
    #[inline(always)]
    #[must_use]
    pub fn release(&self) -> bool {
        self.add(u32::MAX) == 1
    }

    /// Whether an operation uses it beside the program.
    #[inline]
    pub fn has_operations(&self) -> bool {
        self.users.load(Acquire) > 1
    }

    /// Notes that the program frees the handle, and says whether it had not before. [`Self::release`] must follow.
    #[must_use]
    #[inline]
    pub fn mark_freed(&self) -> bool {
        if !is_serial() {
            return !self.is_freed.swap(true, Relaxed);
        }
        let was_freed = self.is_freed();
        self.is_freed.store(true, Relaxed);
        !was_freed
    }

    /// Whether the program has freed the handle.
    #[inline(always)]
    pub fn is_freed(&self) -> bool {
        self.is_freed.load(Relaxed)
    }

    /// Whether the caller may use the handle.
    #[inline(always)]
    pub fn is_valid(&self) -> bool {
        !self.is_freed() || is_in_callback()
    }
}

#[cold]
fn is_in_callback() -> bool {
    IS_IN_CALLBACK.get()
}

/// Runs a callback of the program's, in which the handles of freed objects that are still in use are valid.
pub fn showing_handles<R>(callback: impl FnOnce() -> R) -> R {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            IS_IN_CALLBACK.set(self.0);
        }
    }
    // A C++ exception may pass.
    let _restore = Restore(IS_IN_CALLBACK.replace(true));
    callback()
}
