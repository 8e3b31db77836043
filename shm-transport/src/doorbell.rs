//! How a rank is told of an event: a pending bit for a ring that it does not poll, and its doorbell when it sleeps.

#![forbid(unsafe_code)]

use std::io;
use std::os::fd::BorrowedFd;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use crossbeam_utils::CachePadded;
use lull_transport::WaitSource;

use crate::mail::Mailbox;
use crate::presence::Presence;
use crate::sys::{AtomicU32, AtomicU64, DoorbellSocket, Futex, current_core, fence};
use crate::{Segment, rebalancing};

/// Bits of the mark, which is zero while the rank is awake.
const ASLEEP: u32 = 1;
const ON_SOCKET: u32 = 2;
const WANTS_SPACE: u32 = 4;

/// How many of the following ranks are looked at for one that shares the core.
const NEARBY_RANKS: usize = 64;

const PENDING_WORDS: usize = if cfg!(loom) { 1 } else { 64 };

/// What one thread sleeps on.
#[repr(C)]
#[cfg_attr(loom, derive(Default))]
struct DoorbellState {
    mark: Futex,
    socket_name: AtomicU64,
}

/// The part of a segment through which one rank is reached.
#[repr(C, align(128))]
#[cfg_attr(loom, derive(Default))]
pub struct RankControl {
    doorbell: CachePadded<DoorbellState>,
    /// That of its progress thread.
    thread_doorbell: CachePadded<DoorbellState>,
    pub(crate) presence: Presence,
    #[cfg(not(loom))]
    pub(crate) turn: CachePadded<crate::turns::Turn>,
    /// A bit for each word of `pending` that may have one set, so that an idle poll reads one word.
    pending_words: CachePadded<AtomicU64>,
    /// A bit for each sender that filled a ring which was not watched.
    pending: [AtomicU64; PENDING_WORDS],
    pub(crate) mailbox: Mailbox,
    claimed: AtomicU32,
    #[cfg(not(loom))]
    pub(crate) exposure: crate::single_copy::Exposure,
    /// One more than the core on which the rank last looked for others on it or woke one; a hint.
    core: AtomicU32,
    /// 1 once the rank's process is about to exit.
    has_exited: AtomicU32,
    /// See `liveness`.
    #[cfg(not(loom))]
    pub(crate) standing: AtomicU32,
    /// In the first control block, how much of the shared heap has been reserved.
    #[cfg(not(loom))]
    pub(crate) heap_reserved: AtomicU64,
    /// In the first control block, the count behind `SharedHeap::buffered`.
    #[cfg(not(loom))]
    pub(crate) buffered: AtomicU64,
}

impl RankControl {
    /// Says whether the caller is the first to take this place.
    pub fn claim(&self) -> bool {
        self.claimed.swap(1, Relaxed) == 0
    }

    pub fn has_exited(&self) -> bool {
        // Pairs with the store in `announce_exit`.
        self.has_exited.load(Acquire) != 0
    }

    pub fn set_pending(&self, sender: usize) {
        // Both pair with the swaps in `take_pending`.
        self.pending[sender / 64].fetch_or(1 << (sender % 64), Release);
        self.pending_words.fetch_or(1 << (sender / 64), Release);
    }

    #[inline]
    pub fn has_pending(&self) -> bool {
        self.pending_words.load(Relaxed) != 0
    }

    pub fn take_pending(&self, mut each: impl FnMut(usize)) {
        for word in set_bits(self.pending_words.swap(0, Acquire)) {
            set_bits(self.pending[word].swap(0, Acquire)).for_each(|bit| each(word * 64 + bit));
        }
    }

    /// Wakes the rank if it sleeps, and says whether it did. The caller has stored its event and fenced.
    #[inline]
    pub fn wake(&self, segment: &Segment) -> bool {
        self.doorbell.wake(segment)
    }

    /// Records that this control block's rank, the caller, runs on its present core.
    #[cold]
    pub fn note_core(&self) -> u32 {
        let core = current_core().map_or(0, |core| core + 1);
        if self.core.load(Relaxed) != core {
            self.core.store(core, Relaxed);
        }
        core
    }

    /// Wakes the rank if it sleeps with a send unfinished. The caller has freed space and fenced.
    #[inline]
    pub fn wake_for_space(&self, segment: &Segment) {
        if self.doorbell.mark.word.load(Relaxed) & WANTS_SPACE != 0 {
            self.doorbell.clear_mark_and_ring(segment);
        }
    }
}

impl DoorbellState {
    #[inline]
    fn wake(&self, segment: &Segment) -> bool {
        let is_asleep = self.mark.word.load(Relaxed) != 0;
        if is_asleep {
            self.clear_mark_and_ring(segment);
        }
        is_asleep
    }

    #[cold]
    fn clear_mark_and_ring(&self, segment: &Segment) {
        // Of several wakers, only the one that clears the mark makes the system call.
        match self.mark.word.swap(0, AcqRel) {
            0 => {}
            mark if mark & ON_SOCKET == 0 => self.mark.wake(),
            _ => self.ring_socket(segment),
        }
    }

    fn ring_socket(&self, segment: &Segment) {
        if segment.ringer.get().is_none()
            && let Ok(socket) = DoorbellSocket::open()
        {
            let _another_thread_was_first = segment.ringer.set(socket);
        }
        DoorbellSocket::ring(segment.ringer.get(), self.socket_name.load(Relaxed));
    }
}

fn set_bits(mut word: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let bit = (word != 0).then(|| word.trailing_zeros() as usize);
        word &= word.wrapping_sub(1);
        bit
    })
}

/// The one place where a rank sleeps, or its progress thread. Peers on its host ring it, and so can its own threads.
#[derive(Clone)]
pub struct Doorbell {
    pub(crate) segment: Arc<Segment>,
    pub(crate) rank: usize,
    is_for_thread: bool,
    socket: Arc<OnceLock<DoorbellSocket>>,
}

impl Doorbell {
    pub(crate) fn new(segment: Arc<Segment>, rank: usize, is_for_thread: bool) -> Self {
        Self { segment, rank, is_for_thread, socket: Arc::default() }
    }

    fn control(&self) -> &RankControl {
        self.segment.control(self.rank)
    }

    fn doorbell(&self, rank: usize) -> &DoorbellState {
        let control = self.segment.control(rank);
        if self.is_for_thread { &control.thread_doorbell } else { &control.doorbell }
    }

    pub(crate) fn mark_asleep(&self, wants_space: bool) {
        self.mark(self.socket.get().is_some(), wants_space);
    }

    fn mark(&self, on_socket: bool, wants_space: bool) {
        let mark = ASLEEP | if on_socket { ON_SOCKET } else { 0 } | if wants_space { WANTS_SPACE } else { 0 };
        // Releases the socket's name to `clear_mark_and_ring`.
        self.doorbell(self.rank).mark.word.swap(mark, AcqRel);
        fence(SeqCst); // SLEEP
    }

    pub(crate) fn mark_awake(&self) {
        self.doorbell(self.rank).mark.word.swap(0, AcqRel);
        self.control().note_core();
    }

    /// The progress thread's sleep, which it skips if its rank is away and solicited, or if it `is_roused`. It passes
    /// its time in `sleep`, on this doorbell alone or `on_socket` through its descriptor.
    pub fn await_solicitation(
        &self,
        on_socket: bool,
        is_roused: impl FnOnce() -> bool,
        sleep: impl FnOnce(),
    ) {
        self.mark(on_socket, false);
        if !self.needs_thread() && !is_roused() {
            sleep();
        }
        self.doorbell(self.rank).mark.word.swap(0, AcqRel);
    }

    /// What a launcher needs to interrupt a sleep: the segment's descriptor, the futex's offset, and the socket's name or 0.
    #[cfg(not(loom))]
    pub fn address(&self) -> [u64; 3] {
        let (start, doorbell) = (std::ptr::from_ref(self.segment.control(0)), self.doorbell(self.rank));
        let offset = doorbell.mark.word.as_ptr().addr() - start.addr();
        let descriptor = std::os::fd::AsRawFd::as_raw_fd(self.segment.memory().file());
        [descriptor as u64, offset as u64, doorbell.socket_name.load(Relaxed)]
    }

    /// Whether this rank is away and solicited.
    pub fn needs_thread(&self) -> bool {
        self.control().presence.needs_thread()
    }

    pub(crate) fn is_asleep(&self, rank: usize) -> bool {
        self.doorbell(rank).mark.word.load(Relaxed) != 0
    }

    /// Rings another rank's doorbell of this kind. The caller has fenced.
    pub(crate) fn ring_for(&self, rank: usize) -> bool {
        self.doorbell(rank).wake(&self.segment)
    }

    pub(crate) fn announce_exit(&self) {
        // Pairs with the load in `has_exited`.
        self.control().has_exited.store(1, Release);
        for other in (0..self.segment.ranks()).filter(|&other| other != self.rank) {
            self.segment.control(other).set_pending(self.rank);
            fence(SeqCst); // SLEEP
            self.segment.control(other).wake(&self.segment);
        }
    }

    /// Wakes this rank if it is armed. A thread that arms and then looks sees what the caller stored before.
    pub fn ring(&self) {
        fence(SeqCst); // SLEEP
        self.ring_for(self.rank);
    }

    pub(crate) fn nearby_ranks(&self) -> impl Iterator<Item = usize> {
        let ranks = self.segment.ranks();
        (1..ranks.min(NEARBY_RANKS)).map(move |step| (self.rank + step) % ranks)
    }

    fn awake_ranks(&self) -> impl Iterator<Item = &RankControl> {
        let controls = (0..self.segment.ranks()).map(|rank| self.segment.control(rank));
        controls.filter(|control| control.doorbell.mark.word.load(Relaxed) == 0)
    }

    /// Whether another rank that was last seen on the caller's core is awake, and so probably waits for it.
    pub fn is_core_wanted(&self) -> bool {
        let core = if self.is_for_thread {
            current_core().map_or(0, |core| core + 1)
        } else {
            self.control().note_core()
        };
        let mut others = self.nearby_ranks().map(|rank| self.segment.control(rank));
        core != 0
            && others
                .any(|other| other.core.load(Relaxed) == core && other.doorbell.mark.word.load(Relaxed) == 0)
    }

    /// Moves the caller to another core if that has fewer of the awake ranks, and says whether it did.
    pub fn even_out(&self) -> bool {
        let Some(own) = self.control().note_core().checked_sub(1) else { return false };
        if self.segment.ranks() > NEARBY_RANKS {
            return false;
        }
        let cores: Vec<_> =
            self.awake_ranks().filter_map(|control| control.core.load(Relaxed).checked_sub(1)).collect();
        // Withdrawn first, so that the rank which gets this core does not follow.
        if rebalancing::take_idle_core(own, &cores, || self.control().core.store(0, Relaxed)).is_some() {
            self.control().note_core();
            return true;
        }
        rebalancing::even_out(own, cores, |core| self.control().core.store(core + 1, Relaxed)).is_some()
    }
}

impl WaitSource for Doorbell {
    fn wait(&self, limit: Option<Duration>) -> bool {
        let futex = &self.doorbell(self.rank).mark;
        let mark = futex.word.load(Acquire);
        if mark != 0 {
            futex.wait(mark, limit);
        }
        futex.word.load(Relaxed) == 0
    }

    fn descriptor(&self) -> io::Result<BorrowedFd<'_>> {
        if self.socket.get().is_none() {
            let fresh = DoorbellSocket::open()?;
            self.socket.get_or_init(|| {
                self.doorbell(self.rank).socket_name.store(fresh.name, Relaxed);
                fresh
            });
        }
        Ok(self.socket.wait().descriptor())
    }

    fn acknowledge(&self) {
        if let Some(socket) = self.socket.get() {
            socket.take_ring();
        }
    }
}
