//! The progress thread, which drives the engine while the program is outside lull. It parks when it has no work.
//!
//! For futures it waits like any thread, in the rank's wait mode, since an executor's threads never wait in lull.
//!
//! For the servers of windows and files it keeps out of the program's way. A thread that sleeps on the transports makes
//! every sender pay for a wake-up, so it sleeps there only while no other thread uses the engine. Otherwise it stands
//! back, and polls now and then until that ends.

#![forbid(unsafe_code)]

use std::cell::Cell;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use lull_monitor::InternalThread;
use parking_lot::Mutex;

use super::internal_work::InternalWork;
use super::{ProgressEngine, State, mark_internal_thread};
use crate::config::ProgressMode;
use crate::net::abort;
use crate::p2p::Awaited;
use crate::sys::without_signals;

/// How long it leaves the engine to a thread that has just used it.
const STANDING_BACK: Duration = Duration::from_millis(1);

thread_local! {
    /// Asking `thread::current` would allocate on a C program's thread, which valgrind reports as a leak.
    static IS_PROGRESS_THREAD: Cell<bool> = const { Cell::new(false) };
}

#[derive(Default)]
pub(super) struct ProgressThread {
    handle: Mutex<Option<JoinHandle<()>>>,
    /// A thread ends when this changes.
    generation: AtomicUsize,
    /// Whether an executor has ever had to wait for a future.
    has_executor: AtomicBool,
    /// How many guards there are for each kind of work.
    servers: AtomicUsize,
    futures: AtomicUsize,
    is_forbidden: AtomicBool,
}

impl ProgressThread {
    pub fn new(mode: ProgressMode) -> Self {
        Self { is_forbidden: (mode == ProgressMode::Calls).into(), ..Self::default() }
    }

    fn unpark(&self) {
        self.handle.lock().iter().for_each(|handle| handle.thread().unpark());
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
        let ProgressThread { servers, futures, .. } = &self.progress.thread;
        if !self.is_future {
            servers.fetch_sub(1, SeqCst);
        } else if futures.fetch_sub(1, SeqCst) == 1 {
            self.progress.rouse_thread();
        }
    }
}

impl ProgressEngine {
    /// Where this rank's operations advance.
    pub fn progress_mode(&self) -> ProgressMode {
        if self.thread.is_forbidden.load(SeqCst) { ProgressMode::Calls } else { ProgressMode::Auto }
    }

    /// Changes that. Any thread may call it, outside the critical section.
    pub fn set_progress_mode(&self, mode: ProgressMode) {
        self.thread.is_forbidden.store(mode == ProgressMode::Calls, SeqCst);
    }

    /// Has the thread advance a server. It starts at the first call.
    pub fn require_thread(&'static self) -> io::Result<ProgressGuard> {
        self.start_thread()?;
        self.thread.servers.fetch_add(1, SeqCst);
        self.thread.unpark();
        Ok(ProgressGuard { progress: self, is_future: false })
    }

    /// For an operation that is about to start, and may be awaited. It counts from [`serve_executor`](Self::serve_executor) on.
    pub fn guard_future(&'static self) -> ProgressGuard {
        if self.thread.futures.fetch_add(1, SeqCst) == 0 && self.serves_executor() {
            self.thread.unpark();
        }
        ProgressGuard { progress: self, is_future: true }
    }

    /// Has the thread advance futures from now on.
    pub fn serve_executor(&'static self) -> io::Result<()> {
        self.start_thread()?;
        self.thread.has_executor.store(true, SeqCst);
        self.thread.unpark();
        self.signal();
        Ok(())
    }

    /// Whether it does.
    pub fn serves_executor(&self) -> bool {
        self.thread.has_executor.load(SeqCst)
    }

    /// Makes a thread that advances futures look again. It may have gone to sleep before there was anything to send.
    pub fn rouse_thread(&self) {
        if self.serves_executor() {
            self.signal();
        }
    }

    fn start_thread(&'static self) -> io::Result<()> {
        self.enable_threads();
        let mut handle = self.thread.handle.lock();
        if handle.is_none() {
            let generation = self.thread.generation.load(SeqCst);
            let run = move || {
                // Without this thread, its work would wait for ever.
                if catch_unwind(AssertUnwindSafe(|| self.run_thread(generation))).is_err() {
                    abort(101, "panicked in a waker or a destructor, on the progress thread");
                }
            };
            *handle =
                Some(without_signals(|| thread::Builder::new().name("lull-progress".into()).spawn(run))?);
        }
        Ok(())
    }

    /// Ends the thread, and says whether there was one.
    pub(crate) fn stop_thread(&self) -> bool {
        let mut running = self.thread.handle.lock();
        let Some(handle) = running.take() else { return false };
        self.thread.generation.fetch_add(1, SeqCst);
        drop(running);
        handle.thread().unpark();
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
        let (own, mut enlisted, mut left_at) = (&self.thread, Some(InternalThread::enlist()), None);
        let is_stopped = || own.generation.load(SeqCst) != generation;
        while !is_stopped() {
            if own.has_futures() {
                // A waker may do anything, so the search for deadlocks can no longer discount this thread.
                drop(enlisted.take());
                self.wait_for(Awaited::Requests, |_| (!own.has_futures() || is_stopped()).then_some(()));
            } else if own.servers.load(SeqCst) > 0 {
                self.advance_servers(&mut left_at, || own.has_futures() || is_stopped());
            } else {
                thread::park();
            }
        }
    }

    /// One round of work, and a pause. `left_at` is the engine's activity after the previous round.
    fn advance_servers(&self, left_at: &mut Option<Activity>, is_called_away: impl Fn() -> bool) {
        let is_in_use = *left_at != Some(self.cs.enter().activity());
        let events = loop {
            let events = self.events();
            if is_called_away() {
                return;
            }
            let mut state = self.cs.enter();
            let (_work, moved) =
                (InternalWork::begin(self), state.p2p.progress() | state.p2p.fail_for_lost_peers());
            let has_worked = moved || self.tasks.has_work();
            self.leave(state, moved);
            self.tasks.run();
            if is_in_use || !has_worked {
                break events;
            }
        };
        *left_at = Some(self.cs.enter().activity());
        if is_in_use {
            thread::park_timeout(STANDING_BACK);
        } else if !self.tasks.has_work() {
            self.doze(events, None);
        }
    }
}

/// Changes whenever a thread waits, tests or moves a message.
type Activity = (u64, u64, u64);

impl State {
    fn activity(&self) -> Activity {
        (self.counters.polls, self.p2p.finished(), self.p2p.volume())
    }
}
