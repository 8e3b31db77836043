//! The progress engine, which every call that waits or tests drives.
//!
//! Whatever might end some wait without a frame arriving is an *event*: it raises the event count and rings the rank's
//! own doorbell, and a thread sleeps only if the count stands where it was when the thread last looked at what it waits
//! for.

mod choosing;
mod congestion;
mod futures;
mod hand_over;
mod internal_work;
mod linger;
mod mpi_request;
mod pausing;
mod publisher;
mod request;
mod sleeping;
mod task;
mod thread;
mod wait;
mod waiting;
mod wake_budget;

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::task::Waker;

use congestion::Congestion;
pub use futures::Lingered;
pub use hand_over::Call;
pub(crate) use hand_over::Leaver;
use lull_shm_transport::SharedHeap;
pub use mpi_request::{Generalized, MpiRequest};
pub(crate) use publisher::Publisher;
pub use request::{Collector, Completer, DetachOnDrop, Request, RequestView};
pub(crate) use sleeping::Interest;
pub use task::{Affinity, mark_internal_thread};
pub use thread::ProgressGuard;
pub use wait::{Chosen, Counters, Neighbours, Pause, Wait, WaitAction, WaitEnd, WaitKind, WaitStrategy};

use crate::config::settings::Settings;
use crate::net::{JobInfo, Router, WaitSet};
use crate::p2p::{P2p, Wakers};
use crate::sys::{AllThreads, CriticalSection, CsGuard, Threads};
use hand_over::HandOver;
use sleeping::Sleepers;
use task::RunQueue;
use thread::ProgressThread;
use wait::{Adaptive, Choice, Forecast};

/// What a signal adds to the event count. Other events add one, and end only the waits that they concern.
const SIGNAL: u64 = 1 << 32;

fn signals_of(events: u64) -> u64 {
    events / SIGNAL
}

/// The protocol behind its critical section, and all that waiting needs.
pub struct ProgressEngine {
    cs: CriticalSection<State, AllThreads>,
    first_wait_set: WaitSet,
    /// That of the router which has replaced the first.
    later_wait_set: OnceLock<WaitSet>,
    choice: Choice,
    events: AtomicU64,
    calls_until_poll: AtomicU32,
    tasks: RunQueue,
    thread: ProgressThread,
    job: &'static JobInfo,
    is_finalized: AtomicBool,
}

struct State {
    p2p: P2p<Router>,
    adaptive: Adaptive,
    forecast: Box<Forecast>,
    counters: Counters,
    publisher: Publisher,
    congestion: Congestion,
    sleepers: Sleepers,
    hand_over: HandOver,
}

impl ProgressEngine {
    /// # Safety
    /// As for [`CriticalSection::new`]: until [`enable_threads`](Self::enable_threads), one thread at a time uses it.
    pub(crate) unsafe fn new(
        job: &'static JobInfo,
        p2p: P2p<Router>,
        settings: &Settings,
        publisher: Publisher,
    ) -> Self {
        let first_wait_set = p2p.transport.wait_set();
        let (adaptive, counters) = (Adaptive::new(settings.spin), Counters::default());
        let state = State {
            p2p,
            adaptive,
            forecast: Box::default(),
            counters,
            publisher,
            congestion: Congestion::default(),
            sleepers: Sleepers::default(),
            hand_over: HandOver::default(),
        };
        Self {
            // SAFETY: the caller's promise.
            cs: unsafe { CriticalSection::new(state, false) },
            first_wait_set,
            later_wait_set: OnceLock::new(),
            choice: Choice::new(settings),
            events: AtomicU64::new(0),
            calls_until_poll: AtomicU32::new(0),
            tasks: RunQueue::default(),
            thread: ProgressThread::new(settings.progress),
            job,
            is_finalized: AtomicBool::new(false),
        }
    }

    /// The job that this rank is in.
    #[inline]
    pub fn job(&self) -> &'static JobInfo {
        self.job
    }

    /// Waits until all the job's ranks have started MPI, and so can be reached. It must not be called from a `check`.
    #[inline]
    pub fn await_wire_up(&self) {
        if self.job.shared_heap().is_none() {
            self.wait(None, |_| self.job.shared_heap().map(drop));
        }
    }

    /// Tells the job from others. It waits for wire-up.
    pub(crate) fn job_id(&self) -> u64 {
        self.await_wire_up();
        self.job.terms().id
    }

    /// The memory that the host's ranks can share. It waits for wire-up.
    pub(crate) fn shared_heap(&self) -> SharedHeap {
        self.await_wire_up();
        self.job.shared_heap().expect("the ranks have wired up").clone()
    }

    /// From now on, threads that hear of this call from the caller may use the runtime at the same time.
    pub fn enable_threads(&self) {
        AllThreads::enable();
    }

    /// The same for the only thread that has used it so far, which pays for that once a second one does.
    pub fn enable_threads_on_demand(&self) {
        lull_critical_section::enable_heavy_fences();
        AllThreads::enable_on_demand();
    }

    /// [`enable_threads`](Self::enable_threads) for a caller that another thread's calls may overlap already.
    pub fn enable_threads_abruptly(&self) {
        AllThreads::enable_abruptly();
    }

    /// Whether the rank has left the job, or is finalizing.
    #[inline]
    pub fn is_finalized(&self) -> bool {
        self.is_finalized.load(Relaxed)
    }

    /// Changes that, and gives what it was.
    pub(crate) fn set_finalized(&self, is_finalized: bool) -> bool {
        self.is_finalized.swap(is_finalized, Relaxed)
    }

    /// The event count.
    #[inline]
    pub(crate) fn events(&self) -> u64 {
        self.events.load(Acquire)
    }

    /// Makes every waiting thread look again. Any thread may call it at any time.
    pub fn signal(&self) {
        self.events.fetch_add(SIGNAL, Release);
        self.ring();
    }

    /// Wakes the thread that sleeps on the transports.
    fn ring(&self) {
        // Ringing fences, so a thread that sleeps on a wait set which is not seen here has seen the event.
        self.first_wait_set.ring();
        self.later_wait_set.get().into_iter().for_each(WaitSet::ring);
    }

    #[inline]
    fn wait_set(&self) -> &WaitSet {
        self.later_wait_set.get().unwrap_or(&self.first_wait_set)
    }

    /// Replaces a router that reaches only this rank. It is done once at most.
    pub(crate) fn replace_router(&self, router: Router) {
        let mut state = self.cs.enter();
        self.come_back(&mut state);
        state.p2p.drain_own_frames();
        _ = self.later_wait_set.set(router.wait_set());
        state.p2p.transport = router;
        self.leave(state, false);
        self.signal();
        self.ring_thread();
    }

    /// Uses the protocol without waiting. `action` must not call into the runtime.
    #[inline(always)]
    pub(crate) fn with<R>(&self, action: impl FnOnce(&mut P2p<Router>) -> R) -> R {
        let mut state = self.cs.enter();
        let result = action(&mut state.p2p);
        self.leave(state, false);
        result
    }

    /// Leaves the critical section, and tells those who may care what happened inside. Says whether it called wakers.
    #[inline(always)]
    fn leave(&self, mut state: CsGuard<'_, State, AllThreads>, moved: bool) -> bool {
        if AllThreads::are_enabled() {
            self.tell_other_threads(&mut state, moved);
        }
        let wakers = state.p2p.take_wakers();
        drop(state);
        wakers.map(wake_all).is_some()
    }

    /// Polls the transports and runs the tasks that can go on. Says whether a frame moved.
    #[inline]
    fn advance(&self) -> bool {
        let mut state = self.cs.enter();
        self.before_poll(&mut state);
        let moved = state.p2p.progress() | state.p2p.fail_for_lost_peers();
        self.leave(state, moved);
        self.tasks.run();
        moved
    }
}

#[cold]
fn wake_all(wakers: Wakers) {
    wakers.into_iter().for_each(Waker::wake);
}
