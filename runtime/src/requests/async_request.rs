//! Requests that any executor can wait for, because the progress thread wakes it.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use lull_core::{Completion, Error, ErrorKind, ProgressEngine, ProgressGuard, Request};

use crate::Result;
use crate::comm::Comm;
use crate::init_guard::InitGuard;

/// A request of another of lull's crates, which any executor can wait for on any thread.
pub struct AsyncRequest {
    /// The request.
    pub request: Request,
    _guard: ProgressGuard,
    progress: &'static ProgressEngine,
    init_guard: Arc<InitGuard>,
}

impl AsyncRequest {
    /// Enables threads, and then starts the request.
    pub fn start(comm: &Comm, start: impl FnOnce() -> Result<Request>) -> Result<Self> {
        let (progress, init_guard) = (comm.untyped().progress(), comm.init_guard.clone());
        init_guard.share();
        Ok(Self { _guard: progress.guard_future(), request: start()?, progress, init_guard })
    }

    /// Gives its completion once it is done. If it fails, the request is still in progress.
    pub fn poll(&mut self, context: &mut Context<'_>) -> Poll<Result<Completion>> {
        poll(self.progress, &self.init_guard, &mut self.request, context)
    }
}

/// Polls a request, and sees to it that something will wake the caller. If it fails, the request is still in progress.
pub fn poll(
    progress: &'static ProgressEngine,
    init_guard: &InitGuard,
    request: &mut Request,
    context: &mut Context<'_>,
) -> Poll<Result<Completion>> {
    if let Poll::Ready(completion) = Pin::new(&mut *request).poll(context) {
        return Poll::Ready(Ok(completion));
    }
    if !progress.serves_executor() {
        init_guard.share();
        let is_served = progress.serve_executor().map_err(|cause| {
            Error::new(ErrorKind::Other, format!("cannot start the thread that wakes futures: {cause}"))
                .caused_by(cause)
        })?;
        if !is_served {
            // Only calls make progress, so the executor must keep making them.
            request.test();
            context.waker().wake_by_ref();
        }
    }
    Poll::Pending
}
