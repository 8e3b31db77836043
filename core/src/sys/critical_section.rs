//! A lock that locks only once threads are enabled.
//!
//! Until then its one user merely marks it as occupied. A thread that enables locking behind that user's back makes up
//! for the missing fence with a system call, and whoever takes the lock waits for the mark to go.

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, compiler_fence};
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};

/// The threads that may enter a [`CriticalSection`]. They do so one at a time until they are enabled.
pub trait Threads {
    #[doc(hidden)]
    fn flag() -> &'static AtomicBool;

    /// Whether they may overlap.
    #[inline(always)]
    fn are_enabled() -> bool {
        Self::flag().load(Relaxed)
    }

    /// Lets threads that hear of this call from the caller overlap. The caller is a thread that may enter.
    fn enable() {
        Self::flag().store(true, Release);
    }

    /// The same for any caller, while another thread may be inside.
    fn enable_abruptly() {
        static ENABLING: Mutex<()> = Mutex::new(());
        let _alone = ENABLING.lock();
        if !Self::flag().swap(true, SeqCst) {
            fence_all_threads();
        }
    }
}

/// The program's threads, for what lull's own never touch.
pub enum ProgramThreads {}

/// The program's threads and lull's own.
pub enum AllThreads {}

impl Threads for ProgramThreads {
    #[inline(always)]
    fn flag() -> &'static AtomicBool {
        static FLAG: AtomicBool = AtomicBool::new(false);
        &FLAG
    }
}

impl Threads for AllThreads {
    #[inline(always)]
    fn flag() -> &'static AtomicBool {
        static FLAG: AtomicBool = AtomicBool::new(false);
        &FLAG
    }
}

const VACANT: u8 = 0;
/// A thread is inside without the lock.
const OCCUPIED: u8 = 1;
const LOCKING: u8 = 2;

/// Guards a value that the threads `S` use. Entering it from inside panics or deadlocks.
pub struct CriticalSection<T, S> {
    value: UnsafeCell<T>,
    state: AtomicU8,
    lock: Mutex<()>,
    /// How many threads are blocked on `lock`.
    queueing: AtomicU32,
    threads: PhantomData<S>,
}

// SAFETY: either the lock or the promise made to `new` keeps threads apart.
unsafe impl<T: Send, S> Sync for CriticalSection<T, S> {}

impl<T, S: Threads> CriticalSection<T, S> {
    /// One that locks from the start if it `always_locks`.
    ///
    /// # Safety
    /// Unless it always locks, no two threads enter without synchronising in between until `S` are enabled.
    #[inline(always)]
    pub const unsafe fn new(value: T, always_locks: bool) -> Self {
        Self {
            value: UnsafeCell::new(value),
            state: AtomicU8::new(if always_locks { LOCKING } else { VACANT }),
            lock: Mutex::new(()),
            queueing: AtomicU32::new(0),
            threads: PhantomData,
        }
    }

    /// Gives up the guarding.
    pub fn into_inner(self) -> T {
        self.value.into_inner()
    }

    /// The value, for a caller that has it alone.
    #[inline(always)]
    pub fn get_mut(&mut self) -> &mut T {
        self.value.get_mut()
    }

    /// Whether a thread that polls should stand back. The lock by itself lets others in only once a millisecond.
    #[inline]
    pub fn is_wanted(&self) -> bool {
        self.queueing.load(Relaxed) > 0
    }

    /// Gives the caller the value for as long as it keeps the result.
    #[inline(always)]
    pub fn enter(&self) -> CsGuard<'_, T, S> {
        CsGuard { section: self, lock: (!self.occupy()).then(|| self.lock()) }
    }

    /// The same, unless a thread is inside.
    #[inline(always)]
    pub fn try_enter(&self) -> Option<CsGuard<'_, T, S>> {
        let lock =
            if self.occupy() { None } else { Some(self.lock.try_lock().filter(|_| self.takes_over())?) };
        Some(CsGuard { section: self, lock })
    }

    /// Enters without the lock, if that is allowed.
    #[inline(always)]
    fn occupy(&self) -> bool {
        if self.state.load(Acquire) != VACANT {
            return false;
        }
        self.state.store(OCCUPIED, Relaxed);
        // With `fence_all_threads`, either the mark is seen there or the enabling here.
        compiler_fence(SeqCst);
        let is_alone = !S::are_enabled();
        if !is_alone {
            self.state.store(LOCKING, Release);
        }
        is_alone
    }

    /// For the holder of the lock: whether nobody is inside without it.
    fn takes_over(&self) -> bool {
        self.state.load(Acquire) != OCCUPIED
    }

    #[inline(never)]
    fn lock(&self) -> MutexGuard<'_, ()> {
        let lock = self.lock.try_lock().unwrap_or_else(|| {
            self.queueing.fetch_add(1, Relaxed);
            let lock = self.lock.lock();
            self.queueing.fetch_sub(1, Relaxed);
            lock
        });
        while !self.takes_over() {
            assert!(S::are_enabled(), "lull was called from inside one of its own critical sections");
            std::thread::yield_now();
        }
        lock
    }
}

/// Makes each of the process's threads execute a full fence.
fn fence_all_threads() {
    // SAFETY: it takes no pointer.
    let membarrier = |command: i32| unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) == 0 };
    if !(membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED)
        && membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED))
    {
        // A sandbox has refused. No processor holds a store back for this long.
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// Exclusive access to a critical section's value.
pub struct CsGuard<'a, T, S> {
    section: &'a CriticalSection<T, S>,
    lock: Option<MutexGuard<'a, ()>>,
}

impl<T, S> CsGuard<'_, T, S> {
    /// Steps outside until `condition` is notified, which it says, or `limit` has passed. It may return early.
    pub fn wait(&mut self, condition: &Condvar, limit: Option<Duration>) -> bool {
        self.lock.iter_mut().all(|lock| !condition.wait_for(lock, limit.unwrap_or(Duration::MAX)).timed_out())
    }
}

impl<T, S> Drop for CsGuard<'_, T, S> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.lock.is_none() {
            self.section.state.store(VACANT, Release);
        }
    }
}

impl<T, S> Deref for CsGuard<'_, T, S> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: this is the section's only guard.
        unsafe { &*self.section.value.get() }
    }
}

impl<T, S> DerefMut for CsGuard<'_, T, S> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this is the section's only guard.
        unsafe { &mut *self.section.value.get() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Gives a test threads of its own to enable.
    macro_rules! threads {
        ($name:ident) => {
            enum $name {}

            impl Threads for $name {
                fn flag() -> &'static AtomicBool {
                    static FLAG: AtomicBool = AtomicBool::new(false);
                    &FLAG
                }
            }
        };
    }

    #[test]
    #[should_panic(expected = "from inside")]
    fn entering_from_inside_is_refused() {
        threads!(Own);
        // SAFETY: one thread uses it.
        let section = unsafe { CriticalSection::<_, Own>::new(0, false) };
        let _inside = section.enter();
        assert!(section.try_enter().is_none());
        section.enter();
    }

    #[test]
    fn a_thread_that_is_enabled_waits_for_one_that_entered_without_the_lock() {
        threads!(Own);
        // SAFETY: the second thread starts after threads are enabled.
        let section = unsafe { CriticalSection::<_, Own>::new(1, false) };
        let mut guard = section.enter();
        Own::enable();
        assert!(section.try_enter().is_none());
        std::thread::scope(|scope| {
            scope.spawn(|| *section.enter() *= 10);
            while !section.lock.is_locked() {
                std::thread::yield_now();
            }
            *guard += 1;
            drop(guard);
        });
        assert_eq!(section.into_inner(), 20);
    }
}
