//! Running futures: to their end in a blocking call, or in the background of whatever call comes next.
//!
//! Collectives and other operations of several steps are written once, as `async fn`s over requests.

use std::cell::Cell;
use std::collections::VecDeque;
use std::future::poll_fn;
use std::mem::ManuallyDrop;
use std::pin::{Pin, pin};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicUsize};
use std::task::{Context, Poll, RawWaker, RawWakerVTable, Waker};

use async_task::Runnable;
use lull_critical_section::thread_name;
use lull_transport::Peer;
use parking_lot::Mutex;

use super::Request;
use super::hand_over::{InCall, Leaver};
use super::sleeping::Interest;
use super::{ProgressEngine, signals_of};
use crate::p2p::{Awaited, Completion, RequestId};
use crate::sys::{AllThreads, Threads};

thread_local! {
    static IS_INTERNAL: Cell<bool> = const { Cell::new(false) };
    /// The requests that this thread's latest poll of a future found pending, if any.
    static PENDING_ON: Cell<Option<Awaited>> = const { Cell::new(None) };
    /// With threads, how many those were, and the first few.
    static PENDING_IDS: Cell<(usize, [RequestId; 8])> = const { Cell::new((0, [0; 8])) };
}

static BLOCKED_TASKS: AtomicUsize = AtomicUsize::new(0);

/// How many tasks wait for requests.
pub(super) fn blocked_tasks() -> usize {
    BLOCKED_TASKS.load(Relaxed)
}

/// Runs a task's future, and counts it among those while it is one.
async fn counted<F: Future>(future: F) -> F::Output {
    let (mut future, mut is_counted) = (pin!(future), false);
    poll_fn(|context| {
        let outer = PENDING_ON.take();
        let poll = future.as_mut().poll(context);
        let is_blocked = PENDING_ON.replace(outer).is_some() && poll.is_pending();
        if std::mem::replace(&mut is_counted, is_blocked) != is_blocked {
            BLOCKED_TASKS.fetch_add(if is_blocked { 1 } else { usize::MAX }, Relaxed);
        }
        poll
    })
    .await
}

/// Notes that the calling thread is lull's own, and not the program's.
pub fn mark_internal_thread() {
    IS_INTERNAL.set(true);
    crate::sys::sanitizers::hide_thread();
}

/// The threads that may run a task, which matters if it calls the program's code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Affinity {
    /// Any, lull's own included.
    Any,
    /// Any of the program's.
    Program,
    /// The one that called [`Self::caller`].
    Thread(usize),
}

impl Affinity {
    /// The calling thread alone.
    pub fn caller() -> Self {
        Self::Thread(thread_name())
    }

    fn allows_caller(self) -> bool {
        match self {
            Self::Any => true,
            Self::Program => !IS_INTERNAL.get(),
            Self::Thread(name) => name == thread_name(),
        }
    }
}

/// The background futures that can go on.
#[derive(Default)]
pub(crate) struct RunQueue {
    /// Only a few affinities are ever in use.
    ready: Mutex<Vec<(Affinity, VecDeque<Runnable>)>>,
    /// `FREE` and `BOUND`, if there are tasks of that kind.
    kinds: AtomicU8,
}

const FREE: u8 = 1;
const BOUND: u8 = 2;

impl RunQueue {
    fn publish(&self, ready: &[(Affinity, VecDeque<Runnable>)]) {
        let filled = ready.iter().filter(|(_, tasks)| !tasks.is_empty());
        let kinds = filled.map(|&(affinity, _)| if affinity == Affinity::Any { FREE } else { BOUND });
        self.kinds.store(kinds.fold(0, |all, kind| all | kind), Release);
    }

    fn push(&self, affinity: Affinity, task: Runnable) {
        let mut ready = self.ready.lock();
        match ready.iter_mut().find(|(other, _)| *other == affinity) {
            Some((_, tasks)) => tasks.push_back(task),
            None => {
                ready.retain(|(_, tasks)| !tasks.is_empty());
                ready.push((affinity, [task].into()));
            }
        }
        self.publish(&ready);
    }

    fn pop(&self) -> Option<Runnable> {
        let mut ready = self.ready.lock();
        let at = ready.iter().position(|(affinity, tasks)| !tasks.is_empty() && affinity.allows_caller())?;
        let task = ready[at].1.pop_front();
        // The others get their turn.
        ready[at..].rotate_left(1);
        self.publish(&ready);
        task
    }

    /// How many tasks the caller may run.
    fn count(&self) -> usize {
        self.ready
            .lock()
            .iter()
            .filter(|(affinity, _)| affinity.allows_caller())
            .map(|(_, tasks)| tasks.len())
            .sum()
    }

    /// Whether there is a task that the caller may run.
    #[inline]
    pub fn has_work(&self) -> bool {
        match self.kinds.load(Acquire) {
            0 => false,
            BOUND => self.count() > 0,
            _ => true,
        }
    }

    /// Whether there is one that any thread may run.
    #[inline(always)]
    pub fn has_free_work(&self) -> bool {
        self.kinds.load(Acquire) & FREE != 0
    }

    /// Runs those that are ready now, so that one which always is cannot keep the caller.
    #[inline]
    pub fn run(&self) {
        if self.kinds.load(Acquire) != 0 {
            let _inside = InCall::enter();
            std::iter::from_fn(|| self.pop()).take(self.count()).for_each(|task| _ = task.run());
        }
    }
}

/// The waker of [`ProgressEngine::block_on`]. Its data is the runtime.
static BLOCKING: RawWakerVTable = {
    fn wake(progress: *const ()) {
        // SAFETY: the pointer came from a `&'static ProgressEngine`.
        unsafe { &*progress.cast::<ProgressEngine>() }.signal();
    }
    RawWakerVTable::new(|progress| RawWaker::new(progress, &BLOCKING), wake, wake, |_| ())
};

/// Whether the waker belongs to a caller that polls again whenever any operation finishes, and so need not be kept.
#[inline]
pub(crate) fn watches_every_operation(waker: &Waker) -> bool {
    std::ptr::eq(waker.vtable(), &BLOCKING)
}

/// Tells whoever polls that a request of this peer, or else of anyone, is pending.
#[inline]
pub(crate) fn note_pending(id: RequestId, peer: Option<Peer>) {
    if AllThreads::are_enabled_for_good() {
        let (count, mut ids) = PENDING_IDS.get();
        ids[count % ids.len()] = id;
        PENDING_IDS.set((count + 1, ids));
    }
    let pending = Awaited::request(peer);
    let is_only = PENDING_ON.get().is_none_or(|other| other == pending);
    PENDING_ON.set(Some(if is_only { pending } else { Awaited::Requests }));
}

impl ProgressEngine {
    #[inline(always)]
    pub(super) fn blocking_waker(&'static self) -> Waker {
        // SAFETY: the table's functions are thread-safe and expect this data, which lives for ever.
        unsafe { Waker::new(std::ptr::from_ref(self).cast(), &BLOCKING) }
    }

    /// Whether a task can go on, or waits for a request.
    pub(crate) fn has_tasks(&self) -> bool {
        self.tasks.kinds.load(Acquire) != 0 || blocked_tasks() > 0
    }

    /// Polls a future that mostly ends at once. If it does not, the caller must block on it or spawn it.
    #[inline(always)]
    pub(crate) fn poll_once<F: Future + ?Sized>(&'static self, future: Pin<&mut F>) -> Option<F::Output> {
        let waker = ManuallyDrop::new(self.blocking_waker());
        let Poll::Ready(output) = future.poll(&mut Context::from_waker(&waker)) else { return None };
        Some(output)
    }

    /// Polls a future once, for a call that only starts an operation. If it is not done, the caller must spawn it.
    #[inline]
    pub fn try_at_once<F: Future + ?Sized>(&'static self, future: Pin<&mut F>) -> Option<F::Output> {
        let inside = InCall::enter();
        let output = self.poll_once(future)?;
        drop(inside);
        self.go_away_if_needed(Leaver::Starter);
        Some(output)
    }

    /// Runs a future to its end on the caller's stack, waiting in the rank's wait mode.
    #[inline]
    pub fn block_on<F: Future>(&'static self, future: F) -> F::Output {
        let waker = self.blocking_waker();
        let (mut future, _call) = (pin!(future), self.begin_call());
        loop {
            let seen = (self.events(), self.with(|p2p| p2p.finished()));
            PENDING_ON.set(None);
            let has_threads = AllThreads::are_enabled_for_good();
            if has_threads {
                PENDING_IDS.take();
            }
            if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
                self.tick();
                return output;
            }
            let awaited = PENDING_ON.take().unwrap_or(Awaited::Anything);
            if has_threads {
                self.await_pending(awaited, seen);
            } else {
                self.wait(awaited, |p2p| ((self.events(), p2p.finished()) != seen).then_some(()));
            }
        }
    }

    /// Waits for the requests that a future has just found pending, and not for those of other threads.
    #[inline(never)]
    fn await_pending(&self, awaited: Awaited, seen: (u64, u64)) {
        let (count, ids) = PENDING_IDS.take();
        let interest = Interest::requests(ids.get(..count).unwrap_or_default());
        self.wait_on(awaited, &|| interest.clone(), |p2p| {
            let events = self.events();
            let has_changed = (events, p2p.finished()) != seen;
            (has_changed && (signals_of(events) != signals_of(seen.0) || interest.is_touched(p2p)))
                .then_some(())
        });
    }

    /// Polls a future once, and from then on inside any call that waits or tests. It runs to its end even if the
    /// request is dropped.
    pub fn spawn<F>(&'static self, future: F) -> Request
    where
        F: Future<Output: Into<Completion>> + Send + 'static,
    {
        self.spawn_as(Leaver::Starter, Affinity::Any, future)
    }

    /// The same, but only some threads poll it, and drop what it holds. Other tasks may run before it returns.
    pub fn spawn_on<F>(&'static self, affinity: Affinity, future: F) -> Request
    where
        F: Future<Output: Into<Completion>> + Send + 'static,
    {
        self.spawn_as(Leaver::Waiter, affinity, future)
    }

    fn spawn_as<F>(&'static self, leaver: Leaver, affinity: Affinity, future: F) -> Request
    where
        F: Future<Output: Into<Completion>> + Send + 'static,
    {
        let (request, completer) = self.user_request();
        let schedule = move |task| {
            self.tasks.push(affinity, task);
            if affinity == Affinity::Any { self.ring() } else { self.signal() }
        };
        let (task, handle) =
            async_task::spawn(async move { completer.complete(counted(future).await.into()) }, schedule);
        handle.detach();
        if affinity.allows_caller() {
            let _inside = InCall::enter();
            task.run();
        } else {
            task.schedule();
        }
        self.with_last(leaver, |p2p| p2p.transport.expect_long_transfer());
        request
    }
}
