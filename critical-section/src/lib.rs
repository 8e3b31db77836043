//! A lock that locks only while a second thread may want it.
//!
//! Otherwise its one user merely marks it as occupied. A thread that turns locking on behind that user's back, for good
//! or for one [visit](CriticalSection::visit), makes up for the missing fence with a system call. Whoever takes the
//! lock waits for the mark to go. Locking can also be turned on [on demand](Threads::enable_on_demand), by the second
//! thread that enters.

#[cfg_attr(loom, path = "model.rs")]
mod sys;

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use sys::{
    AtomicU8, AtomicU32, AtomicUsize, IS_VISITOR, Mutex, MutexGuard, heavy_fence, light_fence, yield_now,
};
pub use sys::{enable_heavy_fences, thread_name};

/// The reasons to lock, which add up. A thread that sees `FOR_GOOD` needs no heavy fence.
const FOR_GOOD: u32 = 1;
const ENABLING: u32 = 2;
const VISIT: u32 = 8;
/// No reason yet, but any thread other than the owner makes one.
const ON_DEMAND: u32 = 4;

/// The threads that may enter a [`CriticalSection`]. They do so one at a time until they are enabled.
pub trait Threads {
    /// A word of their own, which starts at zero.
    fn reasons() -> &'static AtomicU32;

    /// Another, for the name of the thread that has enabled them on demand.
    fn owner() -> &'static AtomicUsize;

    /// Whether they may overlap just now.
    #[inline(always)]
    fn are_enabled() -> bool {
        Self::reasons().load(Relaxed) & !ON_DEMAND != 0
    }

    /// Whether that is so for more than a visit.
    #[inline(always)]
    fn are_enabled_for_good() -> bool {
        Self::reasons().load(Relaxed) & (FOR_GOOD | ENABLING) != 0
    }

    /// Whether a second one may enter without asking, other than on a visit.
    #[inline]
    fn are_allowed() -> bool {
        !Self::reasons().load(Relaxed).is_multiple_of(VISIT)
    }

    /// Lets threads that hear of this call from the caller overlap. The caller is a thread that may enter.
    fn enable() {
        if Self::reasons().load(Relaxed) & FOR_GOOD == 0 {
            Self::reasons().fetch_or(FOR_GOOD, AcqRel);
        }
    }

    /// The same, but the caller goes on without a lock until another thread enters. No other is inside just now.
    fn enable_on_demand() {
        let _the_first_stays_owner = Self::owner().compare_exchange(0, thread_name(), Relaxed, Relaxed);
        Self::reasons().fetch_or(ON_DEMAND, AcqRel);
    }

    /// [`enable`](Self::enable) for any caller, while another thread may be inside.
    fn enable_abruptly() {
        if Self::reasons().fetch_or(ENABLING, AcqRel) & FOR_GOOD == 0 {
            heavy_fence();
            Self::enable();
        }
    }
}

/// Defines a kind of [`Threads`].
#[macro_export]
macro_rules! threads {
    ($(#[$attribute:meta])* $visibility:vis $name:ident) => {
        $(#[$attribute])*
        $visibility enum $name {}

        impl $crate::Threads for $name {
            #[inline(always)]
            fn reasons() -> &'static std::sync::atomic::AtomicU32 {
                static REASONS: std::sync::atomic::AtomicU32 = std::sync::atomic::AtomicU32::new(0);
                &REASONS
            }

            #[inline(always)]
            fn owner() -> &'static std::sync::atomic::AtomicUsize {
                static OWNER: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(0);
                &OWNER
            }
        }
    };
}

const VACANT: u8 = 0;
/// A thread is inside without the lock.
const OCCUPIED: u8 = 1;
const ALWAYS_LOCKS: u8 = 2;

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

/// The model checker's atomics cannot be made in a constant.
macro_rules! constructor {
    ($($constant:ident)?) => {
        /// One that locks from the start if it `always_locks`.
        ///
        /// # Safety
        /// Unless it always locks, no two threads enter without synchronising in between until `S` are enabled,
        /// except on a visit.
        #[inline(always)]
        pub $($constant)? unsafe fn new(value: T, always_locks: bool) -> Self {
            Self {
                value: UnsafeCell::new(value),
                state: AtomicU8::new(if always_locks { ALWAYS_LOCKS } else { VACANT }),
                lock: Mutex::new(()),
                queueing: AtomicU32::new(0),
                threads: PhantomData,
            }
        }
    };
}

impl<T, S: Threads> CriticalSection<T, S> {
    #[cfg(not(loom))]
    constructor!(const);
    #[cfg(loom)]
    constructor!();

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
        CsGuard {
            section: self,
            lock: if self.occupy(0) || self.occupy_as_owner() { None } else { self.lock() },
        }
    }

    /// The same, unless a thread is inside.
    #[inline(always)]
    pub fn try_enter(&self) -> Option<CsGuard<'_, T, S>> {
        let may_lock = |_: &MutexGuard<'_, ()>| self.is_locking() && !self.is_occupied();
        let lock = if self.occupy(0) || self.occupy_as_owner() || self.occupy_if_alone() {
            None
        } else {
            Some(self.lock.try_lock().filter(may_lock)?)
        };
        Some(CsGuard { section: self, lock })
    }

    /// Lets the caller enter during `action`, whatever other threads do. Afterwards they need no lock again.
    ///
    /// # Safety
    /// `S` use no other critical section.
    pub unsafe fn visit<R>(&self, action: impl FnOnce() -> R) -> R {
        if S::reasons().fetch_add(VISIT, AcqRel) & FOR_GOOD == 0 {
            heavy_fence();
        }
        IS_VISITOR.with(|it| it.set(true));
        let result = action();
        // So nobody can enter without the lock while it is held.
        let _inside = self.enter();
        IS_VISITOR.with(|it| it.set(false));
        S::reasons().fetch_sub(VISIT, Release);
        result
    }

    #[cold]
    #[inline(never)]
    fn occupy_as_owner(&self) -> bool {
        S::reasons().load(Acquire) == ON_DEMAND
            && S::owner().load(Relaxed) == thread_name()
            && self.occupy(ON_DEMAND)
    }

    /// [`occupy`](Self::occupy) for any caller, which may be the one that ends the ownership.
    #[inline(never)]
    fn occupy_if_alone(&self) -> bool {
        let reasons = S::reasons().load(Acquire);
        if reasons & (ON_DEMAND | FOR_GOOD) != ON_DEMAND {
            return reasons == 0 && self.occupy(0);
        } else if S::owner().load(Relaxed) == thread_name() {
            return self.occupy(ON_DEMAND);
        } else if reasons < VISIT || !IS_VISITOR.with(|it| it.get()) {
            S::enable_abruptly();
        }
        false
    }

    /// Enters without the lock, if the reasons are just these.
    #[inline(always)]
    fn occupy(&self, reasons: u32) -> bool {
        // A visitor must not touch the mark.
        if (S::reasons().load(Relaxed) ^ reasons) | u32::from(self.state.load(Acquire)) != 0 {
            return false;
        }
        self.state.store(OCCUPIED, Relaxed);
        // With the heavy fence, either the mark is seen there or the reason here.
        light_fence();
        let is_alone = S::reasons().load(Acquire) == reasons;
        if !is_alone {
            self.state.store(VACANT, Release);
        }
        is_alone
    }

    fn is_locking(&self) -> bool {
        S::are_enabled() || self.state.load(Relaxed) == ALWAYS_LOCKS
    }

    fn is_occupied(&self) -> bool {
        self.state.load(Acquire) == OCCUPIED
    }

    /// Takes the lock, or enters without it if a visit has ended meanwhile.
    #[inline(never)]
    fn lock(&self) -> Option<MutexGuard<'_, ()>> {
        while !self.occupy_if_alone() {
            let lock = self.lock.try_lock().unwrap_or_else(|| {
                self.queueing.fetch_add(1, Relaxed);
                let lock = self.lock.lock();
                self.queueing.fetch_sub(1, Relaxed);
                lock
            });
            if self.is_locking() {
                while self.is_occupied() {
                    yield_now();
                }
                return Some(lock);
            }
            assert!(!self.is_occupied(), "lull was called from inside one of its own critical sections");
        }
        None
    }
}

/// Exclusive access to a critical section's value.
pub struct CsGuard<'a, T, S> {
    section: &'a CriticalSection<T, S>,
    lock: Option<MutexGuard<'a, ()>>,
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

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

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

    #[test]
    fn threads_on_demand_are_enabled_by_a_second_one_and_not_by_a_visitor() {
        threads!(Own);
        // SAFETY: the other threads start after threads are enabled.
        let section = unsafe { CriticalSection::<_, Own>::new(0, false) };
        Own::enable_on_demand();
        let beside = |action: &(dyn Fn() + Sync)| std::thread::scope(|scope| _ = scope.spawn(action));
        // SAFETY: these threads have no other section.
        beside(&|| unsafe { section.visit(|| *section.enter() += 1) });
        assert!(!Own::are_enabled() && section.enter().lock.is_none());
        beside(&|| *section.enter() += 1);
        assert!(Own::are_enabled_for_good() && section.enter().lock.is_some());
    }

    #[test]
    fn a_visitor_is_a_second_thread_to_any_other_kind_of_threads() {
        threads!(Visited);
        threads!(Other);
        // SAFETY: the second thread only visits the one, and starts after the other's threads are enabled.
        let (visited, other) = unsafe {
            (CriticalSection::<_, Visited>::new((), false), CriticalSection::<_, Other>::new((), false))
        };
        Other::enable_on_demand();
        // SAFETY: those threads have no other section.
        let visit = || unsafe { visited.visit(|| other.try_enter().is_some()) };
        assert!(
            std::thread::scope(|scope| scope.spawn(visit).join().unwrap()) && Other::are_enabled_for_good()
        );
    }

    #[test]
    fn visits_lose_no_update_and_leave_no_locking_behind() {
        threads!(Own);
        // SAFETY: the second thread only visits.
        let section = unsafe { CriticalSection::<u64, Own>::new(0, false) };
        let add = || *std::hint::black_box(&mut *section.enter()) += 1;
        let mut own = 0;
        std::thread::scope(|scope| {
            // SAFETY: these threads have no other section.
            let visitor = scope.spawn(|| (0..2000).for_each(|_| unsafe { section.visit(add) }));
            while !visitor.is_finished() {
                add();
                own += 1;
            }
        });
        assert!(section.enter().lock.is_none());
        assert_eq!(section.into_inner(), own + 2000);
    }
}
