//! The one lock around the engine, which locks only once threads are enabled.

use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

/// Guards a value that is used by one thread at a time, or by any number after [`share`](Self::share).
pub struct Gate<T> {
    value: UnsafeCell<T>,
    is_shared: AtomicBool,
    lock: Mutex<()>,
    /// How many threads are blocked on `lock`.
    queueing: AtomicU32,
}

// SAFETY: either the lock or the promise made to `new` keeps threads apart.
unsafe impl<T: Send> Sync for Gate<T> {}

impl<T> Gate<T> {
    /// # Safety
    /// Until [`share`](Self::share), no two threads use the gate without synchronising in between. A thread never
    /// enters while it is inside.
    pub unsafe fn new(value: T) -> Self {
        let (is_shared, queueing) = (AtomicBool::new(false), AtomicU32::new(0));
        Self { value: UnsafeCell::new(value), is_shared, lock: Mutex::new(()), queueing }
    }

    /// Lets threads that hear of this call from the caller use the gate at the same time.
    pub fn share(&self) {
        self.is_shared.store(true, Relaxed);
    }

    #[inline]
    pub fn is_shared(&self) -> bool {
        self.is_shared.load(Relaxed)
    }

    /// Whether a thread that polls should stand back, since the lock is not fair.
    #[inline]
    pub fn is_wanted(&self) -> bool {
        self.queueing.load(Relaxed) > 0
    }

    #[inline]
    pub fn enter(&self) -> Inside<'_, T> {
        Inside { gate: self, lock: self.is_shared().then(|| self.lock()) }
    }

    #[inline(never)]
    fn lock(&self) -> MutexGuard<'_, ()> {
        self.lock.try_lock().unwrap_or_else(|_| {
            self.queueing.fetch_add(1, Relaxed);
            // A panic inside ends the job, and must be able to do so.
            let lock = self.lock.lock().unwrap_or_else(PoisonError::into_inner);
            self.queueing.fetch_sub(1, Relaxed);
            lock
        })
    }
}

/// Exclusive access to a gate's value.
pub struct Inside<'a, T> {
    gate: &'a Gate<T>,
    lock: Option<MutexGuard<'a, ()>>,
}

impl<T> Inside<'_, T> {
    /// Steps outside until `condition` is notified. It may return early.
    pub fn wait(mut self, condition: &Condvar) -> Self {
        self.lock = self.lock.map(|lock| condition.wait(lock).unwrap_or_else(PoisonError::into_inner));
        self
    }
}

impl<T> Deref for Inside<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: this is the only `Inside` of its gate.
        unsafe { &*self.gate.value.get() }
    }
}

impl<T> DerefMut for Inside<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this is the only `Inside` of its gate.
        unsafe { &mut *self.gate.value.get() }
    }
}
