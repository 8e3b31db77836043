//! Operations that own their buffers.

use std::fmt;
use std::future::poll_fn;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::Pin;
use std::ptr::NonNull;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use super::aliasable::AliasableBox;
use super::async_request;
use super::slots::RecvSlot;
use super::{Request, sealed};
use crate::Result;
use crate::comm::{Comm, named};
use crate::init_guard::InitGuard;
use lull_core::{Completion, Error, Pattern, ProgressEngine, RecvAllocator, RequestView};
use parking_lot::Mutex;

/// An operation of [`Immediate`](crate::Immediate) that has started. [`wait`](Self::wait) for it, or `.await` it on
/// any executor. It is `Send` if it comes from a [`Shared`](crate::Shared) communicator.
///
/// Dropping it never waits, so it suits `select!` and time-outs:
///
/// | Operation | If it is dropped |
/// |---|---|
/// | A receive | It is undone. A message that it had begun or finished to take goes to the next receive, in its order |
/// | A send | It goes on, and then frees its data |
/// | A collective | It goes on, since the other ranks need it, and its result or error is discarded |
///
/// Forgetting it leaks memory and, for a receive, the message.
#[must_use = "its result and its error are otherwise lost, and a receive is undone"]
pub struct Pending<T, C = Comm> {
    operation: Operation<T>,
    name: &'static str,
    init_guard: Arc<InitGuard>,
    threads: PhantomData<C>,
}

pub struct Operation<T> {
    progress: &'static ProgressEngine,
    /// `None` once its result has been taken.
    state: Option<State<T>>,
    has_lingered: bool,
}

/// A task's result, or its panic.
type Outcome<T> = std::thread::Result<Result<T>>;

enum State<T> {
    /// It has ended as it started, as most small sends do.
    Done(Outcome<T>),
    Task(lull_core::Request, Arc<Mutex<Option<Outcome<T>>>>),
    Receive(lull_core::Request, AliasableBox<dyn RecvSlot<T>>),
}

impl<T: Send + 'static> Operation<T> {
    /// Starts a receive that expects so many bytes, if that is known.
    #[inline]
    pub fn receive(
        comm: &lull_core::Comm,
        slot: impl RecvSlot<T> + RecvAllocator,
        bytes: Option<usize>,
        pattern: Pattern,
    ) -> Self {
        let allocator = NonNull::from(Box::leak(Box::new(slot)));
        // SAFETY: it has just come from a box.
        let slot = unsafe { AliasableBox::<dyn RecvSlot<T>>::from_pointer(allocator) };
        // SAFETY: the slot is from a box. It is used again only after the request is done, or is requeued with it.
        match unsafe { comm.start_alloc_recv(allocator, bytes, pattern) } {
            Ok(request) => Self::new(comm.progress(), State::Receive(request, slot)),
            Err(error) => Self::failed(comm.progress(), error),
        }
    }

    /// Runs `work` up to its first wait, and the rest in the background.
    #[inline]
    pub fn task(
        progress: &'static ProgressEngine,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Self {
        let mut work = Box::pin(work);
        // A closure's or serde's panic belongs to whoever waits, not to the call that happens to run the task.
        let mut work = poll_fn(move |context| {
            catch_unwind(AssertUnwindSafe(|| work.as_mut().poll(context).map(Ok)))
                .unwrap_or_else(|panic| Poll::Ready(Err(panic)))
        });
        if let Some(outcome) = progress.try_at_once(Pin::new(&mut work)) {
            return Self::new(progress, State::Done(outcome));
        }
        let outcome = Arc::new(Mutex::new(None));
        let place = outcome.clone();
        let request = progress.spawn(async move {
            let outcome = work.await;
            *place.lock() = Some(outcome);
            Completion::EMPTY
        });
        progress.rouse_thread();
        Self::new(progress, State::Task(request, outcome))
    }
}

impl<T> Operation<T> {
    #[inline(always)]
    fn new(progress: &'static ProgressEngine, state: State<T>) -> Self {
        Self { progress, state: Some(state), has_lingered: false }
    }

    pub fn failed(progress: &'static ProgressEngine, error: Error) -> Self {
        Self::new(progress, State::Done(Ok(Err(error))))
    }

    fn request(&self) -> Option<&lull_core::Request> {
        match self.state.as_ref()? {
            State::Done(_) => None,
            State::Task(request, _) | State::Receive(request, _) => Some(request),
        }
    }

    /// Gives the result, once `wait` has given the request's completion.
    #[inline(always)]
    fn poll_with(
        &mut self,
        wait: impl FnOnce(&mut lull_core::Request, &mut bool) -> Poll<Result<Completion>>,
    ) -> Poll<Result<T>> {
        let completion = match self.state.as_mut().expect("the operation has given its result already") {
            State::Done(_) => {
                self.progress.tick();
                Completion::EMPTY
            }
            State::Task(request, _) | State::Receive(request, _) => {
                ready!(wait(request, &mut self.has_lingered))?
            }
        };
        let outcome = match self.state.take().expect("it has just finished") {
            State::Done(outcome) => outcome,
            State::Task(_, outcome) => outcome.lock().take().expect("a task leaves its result"),
            State::Receive(_, slot) => Ok(slot.into_box().finish(completion)),
        };
        Poll::Ready(outcome.unwrap_or_else(|panic| resume_unwind(panic)))
    }

    #[inline]
    pub fn finish(mut self) -> Result<T> {
        match self.poll_with(|request, _| Poll::Ready(Ok(request.finish()))) {
            Poll::Ready(result) => result,
            Poll::Pending => unreachable!("the wait has blocked"),
        }
    }

    pub fn is_done(&self) -> bool {
        match self.request() {
            Some(request) => request.test().is_some(),
            None => self.progress.test(|_| Some(())).is_some(),
        }
    }
}

impl<T> Drop for Operation<T> {
    #[inline]
    fn drop(&mut self) {
        if let Some(State::Receive(mut request, slot)) = self.state.take() {
            std::mem::forget(slot);
            // SAFETY: it is an allocating receive whose completion has not been taken, and its slot has been given up.
            unsafe { request.requeue() };
        }
    }
}

impl<T, C> Pending<T, C> {
    pub(super) fn new(operation: Operation<T>, name: &'static str, init_guard: Arc<InitGuard>) -> Self {
        Self { operation, name, init_guard, threads: PhantomData }
    }

    /// Blocks the thread until the operation is done, and gives its result.
    pub fn wait(self) -> Result<T> {
        named(self.name, || self.operation.finish())
    }

    /// Makes progress, and says whether [`wait`](Self::wait) would return at once.
    pub fn is_done(&self) -> bool {
        self.operation.is_done()
    }
}

impl<T, C> Unpin for Pending<T, C> {}

impl<T, C> Future for Pending<T, C> {
    type Output = Result<T>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<T>> {
        let Self { operation, name, init_guard, .. } = &mut *self;
        lull_core::name_call(name);
        let poll = operation.poll_with(|request, has_lingered| {
            async_request::poll(request, has_lingered, init_guard, context)
        });
        poll.map_err(|error| error.during(name))
    }
}

impl<T, C> Request for Pending<T, C> {
    type Output = T;
}

impl<T, C> sealed::Request<T> for Pending<T, C> {
    unsafe fn progress(&self) -> &'static ProgressEngine {
        self.operation.progress
    }

    fn is_done_for(&self, view: &RequestView<'_>) -> bool {
        self.operation.request().is_none_or(|request| view.is_done(request))
    }

    fn finish(self) -> Result<T> {
        self.operation.finish()
    }
}

impl<T, C> fmt::Debug for Pending<T, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Pending").field(&self.name).finish()
    }
}
