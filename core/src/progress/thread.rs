//! The progress thread, which drives the engine while the program is outside lull.
//!
//! When a peer [solicits](super::hand_over) its rank, it visits the critical section until nothing moves any more.
//! Its sleep has a limit only while the rank has left a solicitation of its own undone.
//! For [parked futures](super::futures) it waits like any thread, in the rank's wait mode, since an executor's threads never wait in lull.

use std::cell::Cell;
use std::io::{self, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use lull_critical_section::enable_heavy_fences;
use lull_monitor::{InternalThread, OWN_STATUS, thread_time, trace};
use parking_lot::Mutex;

use super::hand_over::{InCall, Leaver};
use super::internal_work::InternalWork;
use super::{Interest, ProgressEngine, State, mark_internal_thread};
use crate::config::ProgressMode;
use crate::datatype::PooledBytes;
use crate::net::{NetworkEvents, abort};
use crate::p2p::Awaited;
use crate::sys::scheduling::prefer_short_turns;
use crate::sys::{RankAndHost, without_signals};

/// The usual size of a main thread's, since it runs the program's operations on elements of any size.
const STACK: usize = 8 << 20;

/// It polls for this long after the last frame moved, since the peer's next one often follows, unless that
/// peer needs its core.
const LINGER: Duration = Duration::from_micros(15);

/// A solicitation that a rank leaves undone as it goes away is made after once or twice this time.
const REMINDER: Duration = Duration::from_millis(2);

thread_local! {
    /// Asking `thread::current` would allocate on a C program's thread, which valgrind reports as a leak.
    static IS_PROGRESS_THREAD: Cell<bool> = const { Cell::new(false) };
}

#[derive(Default)]
pub(super) struct ProgressThread {
    engine: OnceLock<&'static ProgressEngine>,
    handle: Mutex<Option<JoinHandle<()>>>,
    is_running: AtomicBool,
    /// A thread ends when this changes.
    generation: AtomicUsize,
    /// Whether its own rank has left it work.
    has_work: AtomicBool,
    /// Whether it is to serve once after [`REMINDER`].
    has_reminder: AtomicBool,
    /// Whether the rank has been back since that time began, which then begins again.
    is_reminder_renewed: AtomicBool,
    /// How often the network's frames have woken it since that was last asked.
    network_wakeups: AtomicU32,
    /// Whether an executor has had to wait for a future.
    has_executor: AtomicBool,
    /// How many futures are parked.
    futures: AtomicUsize,
    is_forbidden: AtomicBool,
}

impl ProgressThread {
    pub fn new(mode: ProgressMode) -> Self {
        Self { is_forbidden: (mode == ProgressMode::Calls).into(), ..Self::default() }
    }

    #[inline(always)]
    pub fn is_allowed(&self) -> bool {
        !self.is_forbidden.load(Relaxed)
    }

    pub fn is_running(&self) -> bool {
        self.is_running.load(SeqCst)
    }

    pub fn take_network_wakeups(&self) -> u32 {
        self.network_wakeups.swap(0, Relaxed)
    }

    fn has_futures(&self) -> bool {
        self.futures.load(SeqCst) > 0 && self.has_executor.load(SeqCst)
    }
}

/// Stands for work that the progress thread advances whether or not the program is in a call.
pub struct ProgressGuard {
    progress: &'static ProgressEngine,
    is_future: bool,
}

impl Drop for ProgressGuard {
    fn drop(&mut self) {
        if !self.is_future {
            self.progress.with(|p2p| p2p.count_server(false));
        } else if self.progress.thread.futures.fetch_sub(1, SeqCst) == 1 {
            self.progress.signal();
        }
    }
}

impl ProgressEngine {
    /// Lets the engine start its thread from now on, and does so if another host may call.
    pub(crate) fn allow_thread(&'static self) {
        self.thread.engine.get_or_init(|| self);
        self.show_progress_mode();
        self.with(|p2p| p2p.set_alarm(self.blocking_waker()));
        self.with(|p2p| p2p.transport.expect_long_transfer());
        self.go_away(Leaver::Starter);
    }

    /// The engine itself, once the rank has started.
    pub(super) fn own(&self) -> Option<&'static Self> {
        self.thread.engine.get().copied()
    }

    /// Where this rank's operations advance.
    pub fn progress_mode(&self) -> ProgressMode {
        if self.thread.is_allowed() { ProgressMode::Auto } else { ProgressMode::Calls }
    }

    /// Changes that, for operations in flight too. It is a call like any other.
    pub fn set_progress_mode(&self, mode: ProgressMode) {
        self.thread.is_forbidden.store(mode == ProgressMode::Calls, SeqCst);
        self.show_progress_mode();
        if mode == ProgressMode::Calls {
            self.stop_thread();
            self.thread.has_executor.store(false, SeqCst);
            // Futures must learn that nobody will wake them.
            self.with(|p2p| p2p.wake_all());
        }
        self.with(|p2p| p2p.transport.expect_long_transfer());
        self.go_away(Leaver::Starter);
    }

    fn show_progress_mode(&self) {
        OWN_STATUS.get().inspect(|status| status.progress.store(self.progress_mode() as u64, Relaxed));
    }

    /// Counts a server as a transfer in flight, so that peers can wake the thread for it.
    pub fn require_thread(&'static self) -> io::Result<ProgressGuard> {
        self.start_thread()?;
        self.with(|p2p| p2p.count_server(true));
        self.go_away_if_needed(Leaver::Starter);
        Ok(ProgressGuard { progress: self, is_future: false })
    }

    /// For a future that is about to be parked. It counts from [`serve_executor`](Self::serve_executor) on.
    pub(super) fn guard_future(&'static self) -> ProgressGuard {
        if self.thread.futures.fetch_add(1, SeqCst) == 0 && self.serves_executor() {
            self.ring_thread();
        }
        ProgressGuard { progress: self, is_future: true }
    }

    /// Has the thread advance futures from now on, and says whether the progress mode allows that.
    pub fn serve_executor(&'static self) -> io::Result<bool> {
        self.enable_threads();
        self.thread.has_executor.store(true, SeqCst);
        let is_served = self.start_thread();
        if matches!(is_served, Ok(true)) {
            self.ring_thread();
            self.signal();
        } else {
            self.thread.has_executor.store(false, SeqCst);
        }
        is_served
    }

    /// Whether it does.
    pub fn serves_executor(&self) -> bool {
        self.thread.has_executor.load(SeqCst)
    }

    /// Makes a thread that advances futures look again. It may have gone to sleep before there was anything to send.
    pub fn rouse_thread(&self) {
        if self.thread.has_futures() {
            self.signal();
        }
    }

    /// Has the thread serve once, although no peer has asked.
    pub(super) fn leave_work_to_thread(&self) {
        self.thread.has_work.store(true, SeqCst);
        self.ring_thread();
    }

    /// The same a little later, unless the rank is back by then and sets another that `is_new`.
    pub(super) fn set_reminder(&self, is_new: bool) {
        if !self.thread.has_reminder.load(Relaxed) {
            self.thread.has_reminder.store(true, SeqCst);
            self.ring_thread();
        } else if is_new {
            self.thread.is_reminder_renewed.store(true, Relaxed);
        }
    }

    pub(super) fn ring_thread(&self) {
        self.first_wait_set.ring_thread();
        self.later_wait_set.get().inspect(|wait_set| wait_set.ring_thread());
    }

    /// Says whether there is a thread, after starting one if that is allowed.
    pub(super) fn ensure_thread(&self) -> bool {
        let start = |engine: &'static Self| {
            engine.start_thread().unwrap_or_else(|cause| {
                self.thread.is_forbidden.store(true, SeqCst);
                let warning = format!(
                    "lull: {RankAndHost} cannot start its progress thread, so its operations advance only in its \
                     calls: {cause}; raise `ulimit -u`, or set LULL_PROGRESS=calls\n"
                );
                let _nowhere_to_report = io::stderr().write_all(warning.as_bytes());
                false
            })
        };
        // One that is being stopped must not start its own successor.
        let may_start = || !self.is_finalized() && !IS_PROGRESS_THREAD.get();
        self.thread.is_running() || may_start() && self.own().is_some_and(start)
    }

    fn start_thread(&'static self) -> io::Result<bool> {
        let mut handle = self.thread.handle.lock();
        if handle.is_none() && self.thread.is_allowed() {
            if !enable_heavy_fences() {
                self.enable_threads();
            }
            let generation = self.thread.generation.load(SeqCst);
            let run = move || {
                // Without this thread, its work would wait for ever.
                if catch_unwind(AssertUnwindSafe(|| self.run_thread(generation))).is_err() {
                    abort(101, "panicked in a waker or a destructor, on the progress thread");
                }
            };
            let builder = thread::Builder::new().name("lull-progress".into()).stack_size(STACK);
            *handle = Some(without_signals(|| builder.spawn(run))?);
            self.thread.is_running.store(true, SeqCst);
        }
        Ok(handle.is_some())
    }

    /// Ends the thread, and says whether there was one.
    pub(crate) fn stop_thread(&self) -> bool {
        let mut running = self.thread.handle.lock();
        let Some(handle) = running.take() else { return false };
        self.thread.is_running.store(false, SeqCst);
        self.thread.generation.fetch_add(1, SeqCst);
        drop(running);
        self.ring_thread();
        self.signal();
        // A task that ends there may hold the program's last communicator.
        if !IS_PROGRESS_THREAD.get() {
            let _it_has_ended_the_job = handle.join();
        }
        true
    }

    fn run_thread(&self, generation: usize) {
        mark_internal_thread();
        IS_PROGRESS_THREAD.set(true);
        PooledBytes::keep_none_on_this_thread();
        prefer_short_turns();
        let (own, mut enlisted, _inside) = (&self.thread, Some(InternalThread::enlist()), InCall::enter());
        let is_stopped = || own.generation.load(SeqCst) != generation;
        let mut reminder = None;
        while !is_stopped() {
            if own.has_futures() {
                // A waker may do anything, so the search for deadlocks cannot discount this thread meanwhile.
                drop(enlisted.take());
                // Whoever finishes a request calls its waker, so only signals concern this wait.
                self.wait_on(Awaited::Requests, &|| Interest::Requests(Default::default()), |_| {
                    (!own.has_futures() || is_stopped()).then_some(())
                });
                if !is_stopped() {
                    self.go_away(Leaver::Thread);
                }
                enlisted = Some(InternalThread::enlist());
                continue;
            }
            let wait_set = self.wait_set();
            let is_moved = || !std::ptr::eq(self.wait_set(), wait_set);
            reminder =
                own.has_reminder.load(SeqCst).then(|| reminder.unwrap_or_else(|| Instant::now() + REMINDER));
            let limit = reminder.map(|due| due.saturating_duration_since(Instant::now()));
            let events = wait_set.await_solicitation(limit, || {
                let has_new_reminder = own.has_reminder.load(SeqCst) && reminder.is_none();
                own.has_work.load(SeqCst)
                    || has_new_reminder
                    || own.has_futures()
                    || is_stopped()
                    || is_moved()
            });
            let is_due = reminder.take_if(|due| *due <= Instant::now()).is_some()
                && !own.is_reminder_renewed.swap(false, Relaxed);
            own.network_wakeups.fetch_add(events.has_frames.into(), Relaxed);
            let is_asked = events.is_knocked || events.has_frames && wait_set.is_watched();
            if is_due {
                own.has_reminder.store(false, SeqCst);
            }
            if !is_stopped()
                && (own.has_work.swap(false, SeqCst) || is_due || is_asked || wait_set.needs_thread())
            {
                // SAFETY: the engine's is the only critical section of all threads.
                unsafe { self.cs.visit(|| self.serve(events, || own.has_futures() || is_stopped())) };
            }
        }
    }

    /// Drives the engine until nothing moves, or the program is back.
    fn serve(&self, events: NetworkEvents, is_called_away: impl Fn() -> bool) {
        let mut state = self.cs.enter();
        let (_work, began) = (InternalWork::begin(self), thread_time());
        if state.sleepers.has_leader() {
            state.solicit_overdue(Instant::now, true);
            return self.come_back(&mut state);
        }
        let _span = trace::is_on().then(|| trace::Span::begin("progress"));
        state.counters.thread_wakeups += 1;
        (state.hand_over.is_serving, state.hand_over.is_eager) = (true, true);
        state.hand_over.is_knocked |= events.is_knocked;
        state.p2p.transport.is_network_idle();
        state.solicit_overdue(Instant::now, true);
        let mut moved_at = Instant::now();
        while state.hand_over.is_serving && !is_called_away() {
            let moved = state.p2p.progress() | state.p2p.fail_for_lost_peers();
            let (now, has_worked) = (Instant::now(), moved || self.tasks.has_work());
            state.solicit_overdue(|| now, !has_worked);
            self.leave(state, moved);
            self.tasks.run();
            if self.cs.is_wanted() {
                thread::yield_now();
            }
            state = self.cs.enter();
            if has_worked {
                moved_at = Instant::now();
            } else if now - moved_at > LINGER || self.wait_set().is_thread_in_the_way() {
                break;
            }
        }
        if state.hand_over.is_serving && (events.is_knocked || events.has_frames) {
            state.hand_over.note_remote_service();
        }
        state.counters.thread_time += Duration::from_nanos(thread_time() - began);
        let State { publisher, counters, .. } = &mut *state;
        publisher.show_counters(counters);
        drop(state);
        self.go_away(Leaver::Thread);
    }
}
