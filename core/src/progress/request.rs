//! Handles to operations in progress, and the ways to wait for them.

use std::cell::RefCell;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use lull_transport::Peer;

use super::ProgressEngine;
use super::hand_over::Leaver;
use super::sleeping::Interest;
use super::task::{note_pending, watches_every_operation};
use crate::datatype::Buffer;
use crate::net::Router;
use crate::p2p::{Awaited, Completion, Message, P2p, RequestId, SendId, Status};
use crate::sys::{AllThreads, Threads};

/// How long a cancellation waits for its receiver, which answers only inside a call ...
const CANCEL_TIMEOUT: Duration = Duration::from_millis(500);
/// ... and for how much of that it polls. Later it naps for this fraction of the time so far.
const CANCEL_POLLING: Duration = Duration::from_micros(200);
const NAP_DIVISOR: u32 = 8;

/// An operation that has started. As a future it gives the [`Completion`], but drives nothing: something must wait or
/// test meanwhile, as [`ProgressEngine::block_on`] does.
///
/// Dropping it lets the operation go on, still using its buffer.
#[must_use]
pub struct Request {
    progress: &'static ProgressEngine,
    /// `None` for a send that was done at once, and after the completion was taken.
    id: Option<RequestId>,
    send_id: Option<SendId>,
}

/// A send or receive that is [detached](Request::detach) if it is dropped unfinished.
pub struct DetachOnDrop(pub Request);

impl DetachOnDrop {
    /// Waits until the operation is done.
    #[inline]
    pub fn wait(mut self) -> Completion {
        self.0.finish()
    }
}

impl Drop for DetachOnDrop {
    #[inline]
    fn drop(&mut self) {
        self.0.detach();
    }
}

/// The other end of a request that something outside the protocol completes.
pub struct Completer {
    progress: &'static ProgressEngine,
    id: RequestId,
}

impl Completer {
    /// Completes the request.
    pub fn complete(self, completion: Completion) {
        self.progress.with(|p2p| p2p.finish(self.id, completion));
    }
}

/// Tells whether requests are done, inside [`ProgressEngine::wait_until`] and [`ProgressEngine::test`].
pub struct RequestView<'a>(&'a P2p<Router>, Option<&'a RefCell<Vec<RequestId>>>);

impl RequestView<'_> {
    /// Whether waiting for the request would return at once.
    #[inline]
    pub fn is_done(&self, request: &Request) -> bool {
        let pending = request.id.filter(|&id| self.0.completion(id).is_none());
        self.1.inspect(|asked| asked.borrow_mut().extend(pending));
        pending.is_none()
    }
}

/// Takes the statuses of requests, inside [`ProgressEngine::collect`].
pub struct Collector<'a>(&'a mut P2p<Router>);

impl Collector<'_> {
    /// The status of a request that has succeeded, which is then trivial. Any other stays as it is.
    #[inline(always)]
    pub(super) fn take(&mut self, request: &mut Request) -> Option<Status> {
        let Some(id) = request.id else { return Some(Status::EMPTY) };
        let status = self.0.take_success(id)?;
        request.id = None;
        Some(status)
    }
}

impl ProgressEngine {
    /// Finishes many requests in one critical section, under the rules of [`wait_until`](Self::wait_until).
    #[inline(always)]
    pub fn collect<R>(&self, action: impl FnOnce(&mut Collector<'_>) -> R) -> R {
        self.with(
            #[inline(always)]
            |p2p| action(&mut Collector(p2p)),
        )
    }

    /// A request that is done when its completer says so.
    pub fn user_request(&'static self) -> (Request, Completer) {
        let id = self.with(P2p::start_elsewhere);
        (Request::new(self, Some(id), None), Completer { progress: self, id })
    }

    /// A request that is done already.
    pub fn completed(&'static self, completion: Completion) -> Request {
        if completion.error.is_none() && completion.status == Status::EMPTY {
            return Request::new(self, None, None);
        }
        let (request, completer) = self.user_request();
        completer.complete(completion);
        request
    }

    #[inline(always)]
    fn take_completion(&self, id: RequestId) -> Option<Completion> {
        let mut state = self.cs.enter();
        let completion = state.p2p.take_completion(id)?;
        self.leave_last(state, false, Leaver::Waiter);
        Some(completion)
    }

    /// Whether the request is done within about a round trip, for which it polls if the wait mode does.
    pub(crate) fn is_done_soon(&self, request: &Request) -> bool {
        let Some(id) = request.id else { return true };
        let polls = 2 * self.cs.enter().adaptive.first_polls(self.choice.opening());
        (0..polls).any(|_| {
            let moved = self.advance();
            let state = &mut *self.cs.enter();
            state.counters.polls += u64::from(!moved);
            state.p2p.completion(id).is_some()
        })
    }

    /// Starts receiving a message that was claimed.
    ///
    /// # Safety
    /// `into` stays writable, and nothing else touches it, until the request is done or detached.
    pub unsafe fn receive_claimed(&'static self, message: Message, into: Buffer) -> Request {
        // SAFETY: the caller's promise.
        Request::new(
            self,
            Some(self.with_last(Leaver::Starter, |p2p| unsafe { p2p.receive_message(message, into) })),
            None,
        )
    }

    /// Waits until `check` gives something. It runs inside the critical section, where calling the runtime or
    /// dropping a request panics or deadlocks. It is called again after each step of progress, and after
    /// [`signal`](Self::signal).
    #[inline]
    pub fn wait_until<R>(&self, check: impl FnMut(&RequestView<'_>) -> Option<R>) -> R {
        self.wait_for(Awaited::Anything, check)
    }

    /// The same for a `check` that depends only on what is `awaited`.
    #[inline]
    pub fn wait_for<R>(&self, awaited: Awaited, mut check: impl FnMut(&RequestView<'_>) -> Option<R>) -> R {
        let last_asked = RefCell::new(Vec::new());
        let is_selective = awaited != Awaited::Anything && AllThreads::are_enabled_for_good();
        self.wait_on(awaited, &|| Interest::requests(&last_asked.borrow()), |p2p| {
            p2p.check_or_give_up(|p2p, asked| {
                last_asked.borrow_mut().clear();
                check(&RequestView(p2p, asked.or(is_selective.then_some(&last_asked))))
            })
        })
    }

    /// [`test`](Self::test) for a `check` that depends only on what is `awaited`.
    pub fn test_for<R>(
        &self,
        awaited: Awaited,
        check: impl FnOnce(&RequestView<'_>) -> Option<R>,
    ) -> Option<R> {
        self.test_with(awaited, |p2p| check(&RequestView(p2p, None)))
    }

    /// Makes progress once and calls `check`, under the same rules. A tight loop of these that finds nothing
    /// yields its core.
    pub fn test<R>(&self, check: impl FnOnce(&RequestView<'_>) -> Option<R>) -> Option<R> {
        self.test_for(Awaited::Anything, check)
    }
}

impl Request {
    #[inline]
    pub(crate) fn new(
        progress: &'static ProgressEngine,
        id: Option<RequestId>,
        send_id: Option<SendId>,
    ) -> Self {
        Self { progress, id, send_id }
    }

    /// Whether there never was anything to wait for, or is nothing any more.
    #[inline(always)]
    pub fn is_trivial(&self) -> bool {
        self.id.is_none()
    }

    /// The engine that advances it.
    #[inline(always)]
    pub fn progress(&self) -> &'static ProgressEngine {
        self.progress
    }

    /// Its place in the table, unless it is done.
    #[inline]
    pub(super) fn pending_id(&self) -> Option<RequestId> {
        self.id.filter(|&id| self.progress.with(|p2p| p2p.completion(id).is_none()))
    }

    /// Waits until the operation is done.
    #[inline(always)]
    pub fn wait(mut self) -> Completion {
        self.finish()
    }

    /// Waits likewise, but detaches if a task's or a waker's panic unwinds through the wait.
    #[inline]
    pub fn wait_or_detach(self) -> Completion {
        self.detach_on_drop().wait()
    }

    /// Makes dropping it detach it.
    #[inline]
    pub fn detach_on_drop(self) -> DetachOnDrop {
        DetachOnDrop(self)
    }

    /// Waits likewise, and leaves a request that is trivial.
    #[inline(always)]
    pub fn finish(&mut self) -> Completion {
        self.progress.tick();
        let Some(id) = self.id else { return Completion::EMPTY };
        loop {
            if let Some(completion) = self.progress.take_completion(id) {
                self.id = None;
                return completion;
            }
            await_request(self.progress, id);
        }
    }

    /// Waits likewise and shows the status, but leaves a request that has failed as it is. Says whether it has succeeded.
    ///
    /// `report` runs inside the critical section, where it reads the fields one by one. A copy would wait for their stores.
    #[inline(always)]
    pub(super) fn succeed(&mut self, report: impl FnOnce(&Status)) -> bool {
        let Some(id) = self.id else {
            report(&Status::EMPTY);
            return true;
        };
        loop {
            let mut state = self.progress.cs.enter();
            match state.p2p.completion(id) {
                Some(Completion { status, error: None }) => {
                    report(status);
                    state.p2p.take_success(id);
                    self.id = None;
                    self.progress.leave_last(state, false, Leaver::Waiter);
                    return true;
                }
                Some(_) => return false,
                None => drop(state),
            }
            await_request(self.progress, id);
        }
    }

    /// Makes progress once, and gives the completion if the operation is done. The request stays as it is.
    pub fn test(&self) -> Option<Completion> {
        let progress = self.progress;
        let Some(id) = self.id else { return progress.test_with(None, |_| Some(Completion::EMPTY)) };
        let awaited = Awaited::request(progress.with(|p2p| p2p.peer_of(id)));
        progress.test_with(awaited, |p2p| p2p.completion(id).cloned())
    }

    /// The completion if the operation is done, without making progress.
    pub fn peek(&self) -> Option<Completion> {
        self.id.map_or(Some(Completion::EMPTY), |id| self.progress.with(|p2p| p2p.completion(id).cloned()))
    }

    /// Tries to cancel a send or receive that has not been matched. The request must still be waited for, and its
    /// status tells. A send is done on return: cancelled, or else on its way from a copy.
    pub fn cancel(&mut self) {
        let progress = self.progress;
        if let Some(send_id) = self.send_id.take() {
            let asker = progress.with(|p2p| p2p.ask_to_cancel(send_id));
            asker.inspect(|&asker| await_answer(progress, send_id, asker));
            let send = self.id.take();
            let cancelled = progress.with_last(Leaver::Starter, |p2p| p2p.conclude(send_id, asker, send));
            *self = progress.completed(Ok(Status { cancelled, ..Status::EMPTY }).into());
        } else if let Some(id) = self.id {
            progress.with(|p2p| p2p.cancel_receive(id));
        }
    }

    /// Makes a send done at once. Its message goes on from a copy.
    pub fn let_go(&mut self) {
        self.detach();
        *self = Self::new(self.progress, None, None);
    }

    /// Marks a receive as the one by which a server listens. No wait of its own rank's depends on that.
    pub fn listening(self) -> Self {
        self.id.inspect(|&id| self.progress.with(|p2p| p2p.mark_listening(id)));
        self
    }

    /// The only peer that it depends on, if there is one.
    pub fn peer(&self) -> Option<Peer> {
        self.progress.with(|p2p| p2p.peer_of(self.id?))
    }

    /// Undoes a receive of [`Comm::start_alloc_recv`](crate::Comm::start_alloc_recv): its message, if any, is left for
    /// another receive.
    ///
    /// # Safety
    /// It is such a receive, its completion has not been taken, and the caller gives up its allocator.
    pub unsafe fn requeue(&mut self) {
        let id = self.id.take().expect("the outcome has not been taken");
        // SAFETY: the caller's promise.
        self.progress.with(|p2p| unsafe { p2p.requeue(id) });
    }

    /// Makes a send or receive let go of its buffer at once. A send goes on from a copy. A receive is cancelled
    /// or, if a message has matched it, drops the rest of that.
    #[inline]
    pub fn detach(&mut self) {
        if let Some(id) = self.id {
            self.progress.with(|p2p| p2p.detach(id));
        }
    }
}

#[inline(never)]
fn await_request(progress: &ProgressEngine, id: RequestId) {
    let is_over =
        |p2p: &mut P2p<Router>| (p2p.completion(id).is_some() || p2p.give_up_on(&[id])).then_some(());
    progress.wait_on(
        Awaited::request(progress.with(|p2p| p2p.peer_of(id))),
        &|| Interest::requests(&[id]),
        is_over,
    );
}

/// Waits for the answer to a cancellation, but not for a receiver that is outside MPI.
fn await_answer(progress: &ProgressEngine, send_id: SendId, asker: RequestId) {
    let (mut began, mut queued, _call) = (Instant::now(), usize::MAX, progress.begin_call());
    while progress.test_with(None, |p2p| p2p.completion(asker).map(drop)).is_none() {
        let left = progress.with(|p2p| p2p.frames_queued(send_id));
        if left < std::mem::replace(&mut queued, left) {
            began = Instant::now();
        }
        match began.elapsed() {
            waited if waited > CANCEL_TIMEOUT => return,
            waited if waited > CANCEL_POLLING => std::thread::sleep(waited / NAP_DIVISOR),
            _ => {}
        }
    }
}

impl Future for Request {
    type Output = Completion;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Completion> {
        let Some(id) = self.id else { return Poll::Ready(Completion::EMPTY) };
        // Wakers are foreign code, so they are cloned and dropped outside the critical section.
        let mut waker = (!watches_every_operation(context.waker())).then(|| context.waker().clone());
        let completion = self.progress.with(|p2p| {
            p2p.take_completion(id).or_else(|| {
                p2p.watch_peer_of(id);
                note_pending(id, p2p.peer_of(id));
                waker = waker.take().and_then(|waker| p2p.set_waker(id, waker));
                None
            })
        });
        completion.map_or(Poll::Pending, |completion| {
            self.id = None;
            Poll::Ready(completion)
        })
    }
}

impl Drop for Request {
    #[inline(always)]
    fn drop(&mut self) {
        #[inline(never)]
        fn abandon(progress: &ProgressEngine, id: RequestId) {
            progress.with(|p2p| p2p.abandon(id));
        }
        if let Some(id) = self.id {
            abandon(self.progress, id);
        }
    }
}
