//! The words through which all who reach one rank's memory exclude each other.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};

/// How often a rank looks at a word that is about to change before it arranges to be woken.
pub const SPINS: usize = 100;

/// Whom a lock keeps out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockKind {
    /// Only those who want it exclusively.
    Shared,
    /// Everybody.
    Exclusive,
}

impl LockKind {
    /// Exclusive holders are counted in the low half of a word, and shared ones in the high half.
    fn step(self) -> u64 {
        if self == Self::Exclusive { 1 } else { 1 << 32 }
    }
}

/// A place in the queue for a lock, which is served in order of arrival.
#[derive(Clone, Copy)]
pub struct Ticket {
    kind: LockKind,
    ahead: u64,
}

/// Zeroes are its first state.
#[derive(Default)]
#[repr(C, align(128))]
pub struct LockWords {
    requested: AtomicU64,
    released: AtomicU64,
    /// A bit for the local ranks, modulo 64, that must hear of the next release.
    waiters: AtomicU64,
    /// How many of this rank's threads and handlers wait for any rank's lock. It tells apart those that share a bit.
    watchers: AtomicU32,
    /// One of `FREE`, `TAKEN` and `WANTED`.
    latch: AtomicU32,
    /// The start and the end of the first few pieces that are attached to a dynamic window. A free entry ends at 0.
    attached: [[AtomicUsize; 2]; 14],
}

const FREE: u32 = 0;
const TAKEN: u32 = 1;
const WANTED: u32 = 2;

/// One rank's [`LockWords`], in memory that its host shares.
#[derive(Clone, Copy)]
pub struct Control(std::ptr::NonNull<LockWords>);

// SAFETY: the words are atomic.
unsafe impl Send for Control {}
// SAFETY: as above.
unsafe impl Sync for Control {}

impl Control {
    /// # Safety
    /// `words` is aligned, began as zeroes, and stays mapped while any copy of the result is used.
    pub unsafe fn at(words: *mut LockWords) -> Self {
        Self(std::ptr::NonNull::new(words).expect("a mapping has an address"))
    }

    #[inline(always)]
    fn words(&self) -> &LockWords {
        // SAFETY: the promise made to `at`.
        unsafe { self.0.as_ref() }
    }

    #[inline]
    pub fn queue_for(&self, kind: LockKind) -> Ticket {
        Ticket { kind, ahead: self.words().requested.fetch_add(kind.step(), Relaxed) }
    }

    #[inline]
    pub fn is_granted(&self, ticket: Ticket) -> bool {
        let released = self.words().released.load(SeqCst);
        released == ticket.ahead || ticket.kind == LockKind::Shared && released as u32 == ticket.ahead as u32
    }

    /// Says that the rank whose words these are waits for a lock, for as long as the result lives.
    pub fn watch(self) -> LockWaiter {
        self.words().watchers.fetch_add(1, SeqCst);
        LockWaiter(self)
    }

    /// Whether the rank whose words these are waits for a lock.
    pub fn is_watching(&self) -> bool {
        self.words().watchers.load(SeqCst) > 0
    }

    /// Like [`is_granted`](Self::is_granted), but if it is not, the next release names `local_rank`. That rank must
    /// hold a [`LockWaiter`].
    pub fn is_granted_or_watched(&self, ticket: Ticket, local_rank: usize) -> bool {
        self.is_granted(ticket) || {
            // This and `release` each write one word and then read the other, so one of them sees both.
            self.words().waiters.fetch_or(1 << (local_rank % 64), SeqCst);
            self.is_granted(ticket)
        }
    }

    /// Gives the bits of the local ranks that must be woken.
    #[inline]
    #[must_use]
    pub fn release(&self, kind: LockKind) -> u64 {
        let LockWords { released, waiters, .. } = self.words();
        released.fetch_add(kind.step(), SeqCst);
        if waiters.load(SeqCst) == 0 { 0 } else { waiters.swap(0, SeqCst) }
    }

    /// Lets local peers know of an attached piece, and says whether there was room. Only the words' own rank calls it,
    /// one thread at a time.
    pub fn show_attached(&self, start: usize, end: usize) -> bool {
        let Some(entry) = self.words().attached.iter().find(|entry| entry[1].load(Relaxed) == 0) else {
            return false;
        };
        entry[0].store(start, Relaxed);
        entry[1].store(end, Release);
        true
    }

    /// Undoes that.
    pub fn hide_attached(&self, start: usize) {
        let entries = self.words().attached.iter();
        entries.filter(|entry| entry[0].load(Relaxed) == start).for_each(|entry| entry[1].store(0, Release));
    }

    /// Whether these bytes lie in one of those pieces.
    pub fn shows_attached(&self, address: usize, size: usize) -> bool {
        let holds = |[start, end]: &[AtomicUsize; 2]| {
            address.saturating_add(size) <= end.load(Acquire) && start.load(Relaxed) <= address
        };
        self.words().attached.iter().any(holds)
    }

    /// Runs `update` while nobody else runs one on this rank's memory. It must neither wait nor panic.
    #[inline(always)]
    pub fn atomically<R>(&self, update: impl FnOnce() -> R) -> R {
        let latch = &self.words().latch;
        if latch.compare_exchange(FREE, TAKEN, Acquire, Relaxed).is_err() {
            take_contended(latch);
        }
        let result = update();
        if latch.swap(FREE, Release) == WANTED {
            futex(latch, libc::FUTEX_WAKE, 1);
        }
        result
    }
}

/// See [`Control::watch`].
pub struct LockWaiter(Control);

impl Drop for LockWaiter {
    fn drop(&mut self) {
        self.0.words().watchers.fetch_sub(1, Relaxed);
    }
}

#[cold]
fn take_contended(latch: &AtomicU32) {
    for _ in 0..SPINS {
        std::hint::spin_loop();
        if latch.load(Relaxed) == FREE && latch.compare_exchange(FREE, TAKEN, Acquire, Relaxed).is_ok() {
            return;
        }
    }
    while latch.swap(WANTED, Acquire) != FREE {
        futex(latch, libc::FUTEX_WAIT, WANTED);
    }
}

#[cold]
fn futex(word: &AtomicU32, operation: i32, value: u32) {
    // SAFETY: the word is live and aligned, and a null time-out means none.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), operation, value, std::ptr::null::<u8>()) };
}

#[cfg(test)]
mod tests {
    use super::LockKind::{Exclusive, Shared};
    use super::*;

    #[test]
    fn locks_are_granted_in_order_even_when_the_counts_wrap() {
        for start in [0, u64::from(u32::MAX), u64::MAX - 1] {
            let mut words =
                LockWords { requested: start.into(), released: start.into(), ..LockWords::default() };
            // SAFETY: the words outlive it.
            let control = unsafe { Control::at(&raw mut words) };
            let kinds = [Shared, Shared, Exclusive, Exclusive, Shared, Shared];
            let tickets = kinds.map(|kind| control.queue_for(kind));
            for (first, holders) in [(0, 2), (1, 1), (2, 1), (3, 1), (4, 2), (5, 1)] {
                for (at, &ticket) in tickets.iter().enumerate().skip(first) {
                    assert_eq!(control.is_granted_or_watched(ticket, 64 + at), at < first + holders);
                }
                assert_eq!(
                    control.release(kinds[first]),
                    0b11_1111 >> (first + holders) << (first + holders)
                );
            }
        }
    }
}
