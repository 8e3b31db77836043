//! MPI's kinds of request: those that run once, persistent ones, and those that the program completes itself.

#![forbid(unsafe_code)]

use lull_transport::Peer;
use parking_lot::Mutex;

use super::ProgressEngine;
use super::{Collector, Completer, Request, RequestView};
use crate::p2p::{Completion, Status};
use crate::{Result, fail};

/// Something that is active from its start until its completion is taken. A persistent one can then start again.
pub struct MpiRequest {
    active: Option<Request>,
    /// `None` for the usual kind, which is one request that runs once.
    kind: Option<Box<Kind>>,
}

enum Kind {
    Persistent(Box<dyn FnMut() -> Result<Request> + Send>),
    /// The active request is a receive, and this send goes with it.
    Exchange(Request),
}

impl MpiRequest {
    /// One that has started, and runs once.
    #[inline]
    pub fn once(request: Request) -> Self {
        Self { active: Some(request), kind: None }
    }

    /// A send and a receive that have started. Its status is the receive's.
    pub fn exchange(send: Request, receive: Request) -> Self {
        Self { active: Some(receive), kind: Some(Box::new(Kind::Exchange(send))) }
    }

    /// An inactive one that calls `restart` at each start.
    pub fn persistent(restart: impl FnMut() -> Result<Request> + Send + 'static) -> Self {
        Self { active: None, kind: Some(Box::new(Kind::Persistent(Box::new(restart)))) }
    }

    /// Makes each run from now on begin with `before`, and makes each, even one in progress, end with `after`. That may
    /// be on any thread.
    pub fn surround(
        &mut self,
        progress: &'static ProgressEngine,
        before: impl Fn() + Send + 'static,
        after: impl Fn() + Clone + Send + 'static,
    ) {
        let follow = move |request: Request| {
            let after = after.clone();
            progress.spawn(async move {
                let completion = request.await;
                after();
                completion
            })
        };
        self.active = self.active.take().map(&follow);
        self.kind = self.kind.take().map(|kind| match *kind {
            Kind::Persistent(mut restart) => Box::new(Kind::Persistent(Box::new(move || {
                before();
                restart().map(&follow)
            }))),
            exchange => Box::new(exchange),
        });
    }

    /// Whether it outlives its completion.
    #[inline]
    pub fn is_persistent(&self) -> bool {
        matches!(self.kind.as_deref(), Some(Kind::Persistent(_)))
    }

    /// Starts a persistent one that is inactive.
    #[inline]
    pub fn start(&mut self) -> Result<()> {
        let Some(Kind::Persistent(restart)) = self.kind.as_deref_mut() else {
            fail!(Request, "the request is not persistent; only those from an _init call can be started")
        };
        if self.active.is_some() {
            fail!(Request, "the request is still active; wait for it before starting it again");
        }
        self.active = Some(restart()?);
        Ok(())
    }

    /// Whether a run is in progress, or its completion has yet to be taken.
    #[inline]
    pub fn is_active(&self) -> bool {
        self.active.is_some()
    }

    /// Whether there is plainly nothing to wait for.
    #[inline]
    pub fn is_trivial(&self) -> bool {
        self.active.as_ref().is_none_or(Request::is_trivial) && self.send().is_none()
    }

    #[inline]
    fn send(&self) -> Option<&Request> {
        if let Some(Kind::Exchange(send)) = self.kind.as_deref() { Some(send) } else { None }
    }

    /// Whether the run is done, if it is active.
    #[inline(always)]
    pub fn is_done(&self, view: &RequestView<'_>) -> Option<bool> {
        Some(view.is_done(self.active.as_ref()?) && self.send().is_none_or(|it| view.is_done(it)))
    }

    /// The only peer that the run depends on, if there is one.
    pub fn peer(&self) -> Option<Peer> {
        self.active.as_ref().filter(|_| self.send().is_none())?.peer()
    }

    /// The completion of a run that is done.
    pub fn peek(&self) -> Option<Completion> {
        self.active.as_ref()?.peek()
    }

    /// The requests of the run in progress.
    pub fn into_requests(self) -> impl Iterator<Item = Request> {
        let send =
            self.kind.and_then(|kind| if let Kind::Exchange(send) = *kind { Some(send) } else { None });
        self.active.into_iter().chain(send)
    }

    /// Waits for the run in progress, if there is one, and becomes inactive.
    #[inline(always)]
    pub fn finish(&mut self) -> Option<Completion> {
        let mut completion = self.active.take()?.wait();
        if let Some(Kind::Exchange(send)) = self.kind.as_deref_mut() {
            completion.error = send.finish().error.or(completion.error);
        }
        Some(completion)
    }

    /// Waits for one of the usual kind. If it has succeeded, which it says, it shows its status and holds nothing more.
    /// `report` must not call into the runtime, and the caller sees to [`ProgressEngine::tick`].
    #[inline(always)]
    pub fn succeed(&mut self, report: impl FnOnce(&Status)) -> bool {
        self.kind.is_none() && self.active.as_mut().is_some_and(|request| request.succeed(report))
    }

    /// The status of one of the usual kind that has succeeded. It then holds nothing.
    #[inline(always)]
    pub fn collect(&mut self, collector: &mut Collector<'_>) -> Option<Status> {
        collector.take(self.active.as_mut().filter(|_| self.kind.is_none())?)
    }

    /// [`succeed`](Self::succeed) for a persistent one, which is then inactive.
    #[inline(always)]
    pub fn succeed_run(&mut self, report: impl FnOnce(&Status)) -> bool {
        self.is_persistent() && self.active.take_if(|request| request.succeed(report)).is_some()
    }

    /// [`collect`](Self::collect) for a persistent one, which is then inactive.
    #[inline(always)]
    pub fn collect_run(&mut self, collector: &mut Collector<'_>) -> Option<Status> {
        let is_persistent = self.is_persistent();
        collector.take(self.active.as_mut().filter(|_| is_persistent)?).inspect(|_| self.active = None)
    }

    /// Tries to cancel the run in progress. An exchange's send is taken back only along with its receive.
    pub fn cancel(&mut self) -> Result<()> {
        let Some(request) = &mut self.active else {
            fail!(Request, "the request is inactive; start it first")
        };
        request.cancel();
        if let Some(Kind::Exchange(send)) = self.kind.as_deref_mut() {
            if request.peek().is_some_and(|completion| completion.status.cancelled) {
                send.cancel()
            } else {
                send.let_go()
            }
        }
        Ok(())
    }
}

/// A generalized request's progress. Its resources go once it is both complete and released, in either order.
pub struct Generalized(Mutex<GeneralizedState>);

struct GeneralizedState {
    completer: Option<Completer>,
    is_released: bool,
}

impl Generalized {
    /// It, and the operation that waits for it.
    pub fn start(progress: &'static ProgressEngine) -> (Self, MpiRequest) {
        let (request, completer) = progress.user_request();
        (
            Self(Mutex::new(GeneralizedState { completer: Some(completer), is_released: false })),
            MpiRequest::once(request),
        )
    }

    /// Ends the waits for it. Says whether its resources must go now.
    pub fn complete(&self) -> Result<bool> {
        let mut state = self.0.lock();
        let Some(completer) = state.completer.take() else {
            fail!(Request, "the request is complete already")
        };
        let is_released = state.is_released;
        drop(state);
        completer.complete(Completion::EMPTY);
        Ok(is_released)
    }

    /// Notes that nobody will wait for it. Says whether its resources must go now.
    pub fn release(&self) -> bool {
        let mut state = self.0.lock();
        state.is_released = true;
        state.completer.is_none()
    }

    /// Whether [`Self::complete`] has been called.
    pub fn is_complete(&self) -> bool {
        self.0.lock().completer.is_none()
    }
}
