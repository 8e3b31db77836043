//! Requests that any executor can wait for, because the progress thread wakes it.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use lull_core::{Completion, Error, ErrorKind, Lingered, Request};

use crate::Result;
use crate::comm::Comm;
use crate::init_guard::InitGuard;

/// A request of another of lull's crates, which any executor can wait for on any thread.
pub struct AsyncRequest {
    /// The request.
    pub request: Request,
    has_lingered: bool,
    init_guard: Arc<InitGuard>,
}

impl AsyncRequest {
    /// Enables threads, and then starts the request.
    pub fn start(comm: &Comm, start: impl FnOnce() -> Result<Request>) -> Result<Self> {
        comm.init_guard.share();
        Ok(Self { request: start()?, has_lingered: false, init_guard: comm.init_guard.clone() })
    }

    /// Gives its completion once it is done. If it fails, the request is still in progress.
    pub fn poll(&mut self, context: &mut Context<'_>) -> Poll<Result<Completion>> {
        poll(&mut self.request, &mut self.has_lingered, &self.init_guard, context)
    }
}

/// Polls a request, and sees to it that something will wake the caller. If it fails, the request is still in progress.
#[inline]
pub fn poll(
    request: &mut Request,
    has_lingered: &mut bool,
    init_guard: &InitGuard,
    context: &mut Context<'_>,
) -> Poll<Result<Completion>> {
    match if *has_lingered { Lingered::InVain } else { request.linger() } {
        Lingered::Done => Poll::Ready(Ok(request.finish())),
        Lingered::NotYet => {
            context.waker().wake_by_ref();
            Poll::Pending
        }
        Lingered::InVain => {
            *has_lingered = true;
            park(request, init_guard, context)
        }
    }
}

fn park(
    request: &mut Request,
    init_guard: &InitGuard,
    context: &mut Context<'_>,
) -> Poll<Result<Completion>> {
    let progress = request.progress();
    if request.peek().is_some() {
        return Poll::Ready(Ok(request.finish()));
    }
    let waker = progress.parking(context.waker());
    if let Poll::Ready(completion) = Pin::new(&mut *request).poll(&mut Context::from_waker(&waker)) {
        return Poll::Ready(Ok(completion));
    }
    if progress.serves_executor() {
        progress.rouse_thread();
        return Poll::Pending;
    }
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
    Poll::Pending
}
