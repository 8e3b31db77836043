//! Operations in progress.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use lull_core::{Completion, Lingered, Pattern, Result};

use super::allocator::{Allocator, Boxed};
use super::progress::ProgressEngine;
use crate::{calls, proxies};

proxies! {
    #[must_use]
    pub struct Request(HostRequest);
}

/// A request, in the host.
pub struct HostRequest {
    pub(super) request: lull_core::Request,
    /// For a receive that allocates: the guest's allocator, and the box by which the protocol reaches it.
    allocator: Option<(Arc<Allocator>, Boxed)>,
}

impl From<lull_core::Request> for Request {
    /// For the host.
    #[inline]
    fn from(request: lull_core::Request) -> Self {
        Self::of(HostRequest { request, allocator: None })
    }
}

impl Request {
    /// For the host.
    ///
    /// # Safety
    /// As for [`lull_core::Comm::start_alloc_recv`].
    pub(super) unsafe fn allocating(
        comm: &lull_core::Comm,
        allocator: Allocator,
        bytes: Option<usize>,
        pattern: Pattern,
    ) -> Result<Self> {
        let allocator = Arc::new(allocator);
        let boxed = Boxed::reaching(allocator.clone());
        // SAFETY: the caller's promise, and the box is freed only if no receive has it.
        let request =
            unsafe { comm.start_alloc_recv(boxed.0, bytes, pattern).inspect_err(|_| boxed.free()) }?;
        Ok(Self::of(HostRequest { request, allocator: Some((allocator, boxed)) }))
    }

    #[inline]
    pub fn progress(&self) -> &'static ProgressEngine {
        &ProgressEngine(())
    }

    #[inline]
    pub fn wait(mut self) -> Completion {
        self.finish()
    }

    #[inline]
    pub fn wait_or_detach(self) -> Completion {
        self.detach_on_drop().0.finish()
    }

    #[inline]
    pub fn detach_on_drop(self) -> DetachOnDrop {
        DetachOnDrop(self)
    }
}

impl Drop for HostRequest {
    fn drop(&mut self) {
        if let Some((_, boxed)) = self.allocator.take().filter(|_| self.request.peek().is_some()) {
            // SAFETY: the receive is done, and has not been requeued.
            unsafe { boxed.free() };
        }
    }
}

calls! {
    impl Request {
        pub fn is_trivial(self: &Self) -> bool = |it| it.request.is_trivial();
        pub fn test(self: &Self) -> Option<Completion> = |it| it.request.test();
        pub fn peek(self: &Self) -> Option<Completion> = |it| it.request.peek();
        pub fn linger(self: &Self) -> Lingered = |it| it.request.linger();
        pub fn finish(self: &mut Self) -> Completion = |it| it.request.finish();
        pub fn cancel(self: &mut Self) = |it| it.request.cancel();
        pub fn detach(self: &mut Self) = |it| it.request.detach();
        pub unsafe fn requeue(self: &mut Self) = |it| {
            let (allocator, _now_the_protocols) = it.allocator.take().expect("the receive allocates");
            allocator.give_up();
            it.request.requeue()
        };
        fn poll_for(self: &mut Self, waker: Waker) -> Poll<Completion> =
            |it| Pin::new(&mut it.request).poll(&mut Context::from_waker(&waker));
    }
}

impl Future for Request {
    type Output = Completion;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Completion> {
        self.poll_for(context.waker().clone())
    }
}

pub struct DetachOnDrop(pub Request);

impl Drop for DetachOnDrop {
    #[inline]
    fn drop(&mut self) {
        self.0.detach();
    }
}
