//! Running futures: to their end in a blocking call, or in the background of whatever call comes next.
//!
//! Collectives and other operations of several steps are written once, as `async fn`s over requests.

use std::collections::VecDeque;
use std::pin::pin;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, RawWaker, RawWakerVTable, Waker};

use async_task::Runnable;

use super::{Outcome, Request, Runtime};

/// The background futures that can go on.
#[derive(Default)]
pub(super) struct RunQueue {
    ready: Mutex<VecDeque<Runnable>>,
    has_work: AtomicBool,
}

impl RunQueue {
    fn ready(&self) -> MutexGuard<'_, VecDeque<Runnable>> {
        self.ready.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn push(&self, task: Runnable) {
        let mut ready = self.ready();
        ready.push_back(task);
        self.has_work.store(true, Release);
    }

    fn pop(&self) -> Option<Runnable> {
        let mut ready = self.ready();
        let task = ready.pop_front();
        self.has_work.store(!ready.is_empty(), Release);
        task
    }

    #[inline]
    pub fn has_work(&self) -> bool {
        self.has_work.load(Acquire)
    }

    /// Runs those that are ready now, so that one which always is cannot keep the caller.
    #[inline]
    pub fn run(&self) {
        if self.has_work() {
            let ready = self.ready().len();
            std::iter::from_fn(|| self.pop()).take(ready).for_each(|task| _ = task.run());
        }
    }
}

/// The waker of [`Runtime::block_on`]. Its data is the runtime.
static BLOCKING: RawWakerVTable = {
    fn wake(runtime: *const ()) {
        // SAFETY: the pointer came from a `&'static Runtime`.
        unsafe { &*runtime.cast::<Runtime>() }.progress.announce();
    }
    RawWakerVTable::new(|runtime| RawWaker::new(runtime, &BLOCKING), wake, wake, |_| ())
};

/// Whether the waker belongs to a caller that polls again whenever any operation finishes, and so need not be kept.
#[inline]
pub(super) fn watches_every_operation(waker: &Waker) -> bool {
    std::ptr::eq(waker.vtable(), &BLOCKING)
}

impl Runtime {
    /// Runs a future to its end on the caller's stack, waiting in the rank's wait mode.
    #[inline]
    pub fn block_on<F: Future>(&'static self, future: F) -> F::Output {
        // SAFETY: the table's functions are thread-safe and expect this data, which lives for ever.
        let waker = unsafe { Waker::new(std::ptr::from_ref(self).cast(), &BLOCKING) };
        let mut future = pin!(future);
        loop {
            let seen = (self.progress.news(), self.progress.with(|engine| engine.finished()));
            if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
                return output;
            }
            self.progress
                .wait(None, |engine| ((self.progress.news(), engine.finished()) != seen).then_some(()));
        }
    }

    /// Polls a future once, and from then on inside any call that waits or tests. It runs to its end even if the
    /// request is dropped.
    pub fn spawn<F>(&'static self, future: F) -> Request
    where
        F: Future<Output: Into<Outcome>> + Send + 'static,
    {
        let (request, promise) = self.promise();
        let schedule = move |task| {
            self.progress.tasks.push(task);
            self.progress.announce();
        };
        let (task, handle) = async_task::spawn(async move { promise.keep(future.await.into()) }, schedule);
        handle.detach();
        task.run();
        request
    }
}
