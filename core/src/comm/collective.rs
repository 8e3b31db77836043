//! The three forms of a collective call: blocking, non-blocking and persistent.

use std::borrow::Borrow;
use std::pin::pin;
use std::sync::Arc;

use super::{CollContext, Comm};
use crate::Result;
use crate::coll::CollArgs;
use crate::p2p::{Status, TypeTag};
use crate::progress::{Affinity, Request};

impl Comm {
    /// Runs a collective to its end.
    ///
    /// # Safety
    /// Its buffers are valid, and its counts and ranks have been checked.
    #[inline]
    pub unsafe fn run(&self, collective: &CollArgs) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.run_typed(collective, TypeTag::NONE) }
    }

    /// Returns once every rank has called it.
    pub fn barrier(&self) -> Result<()> {
        // SAFETY: a barrier has no buffers.
        unsafe { self.run(&CollArgs::Barrier) }
    }

    /// The same as [`Self::run`], for data of one type.
    ///
    /// # Safety
    /// As for [`Self::run`].
    pub unsafe fn run_typed(&self, collective: &CollArgs, type_tag: TypeTag) -> Result<()> {
        let call = self.call();
        // SAFETY: the caller's promise.
        unsafe {
            let is_done = match collective {
                CollArgs::Barrier => call.try_shm_coll(None, TypeTag::NONE)?,
                CollArgs::Allreduce(job) => call.try_shm_coll(Some(job.view()), type_tag)?,
                _ => false,
            };
            if is_done { Ok(()) } else { self.run_by_messages(call.with_type_tag(type_tag), collective) }
        }
    }

    #[inline(never)]
    unsafe fn run_by_messages(&self, call: CollContext<&Self>, collective: &CollArgs) -> Result<()> {
        // Pinned here, a future is built where it runs. Passed by value, its kilobytes would be copied.
        // SAFETY: the caller's promise, and `block_on` polls to the end.
        unsafe {
            match call.remote() {
                None => self.progress().block_on(pin!(collective.within(&call))),
                Some(remote) => self.progress().block_on(pin!(collective.between(&call, &remote))),
            }
        }
    }

    /// Starts a collective in the background. If it has a user's operation, only threads of that `affinity` advance it.
    ///
    /// # Safety
    /// As for [`Self::run`], until the request is done.
    pub unsafe fn start(&self, collective: CollArgs, affinity: Affinity) -> Request {
        // SAFETY: the caller's promise.
        unsafe { spawn(self.call_in_background(), collective, affinity) }
    }

    /// Takes a place in the order of collectives, and gives a function that starts this one in that place. So
    /// ranks may start their persistent collectives in different orders.
    ///
    /// # Safety
    /// As for [`Self::start`] at each start, and one run is done before the next starts.
    pub unsafe fn prepare(
        &self,
        collective: CollArgs,
        affinity: Affinity,
    ) -> impl FnMut() -> Request + Send + use<> {
        let (call, collective) = (self.call().owned(), Arc::new(collective));
        // SAFETY: the caller's promise.
        move || unsafe { spawn(call.clone(), collective.clone(), affinity) }
    }
}

fn calls_user(collective: &CollArgs) -> bool {
    match collective {
        CollArgs::Reduce { job: Some(job), .. }
        | CollArgs::Allreduce(job)
        | CollArgs::ReduceScatter { job, .. }
        | CollArgs::Scan(job)
        | CollArgs::Exscan(job) => job.op.is_user(),
        _ => false,
    }
}

unsafe fn spawn(
    call: CollContext,
    collective: impl Borrow<CollArgs> + Send + 'static,
    affinity: Affinity,
) -> Request {
    let affinity = if calls_user(collective.borrow()) { affinity } else { Affinity::Any };
    let progress = call.comm().progress();
    // Boxed, since a task has room for its future several times over.
    let run = Box::pin(async move {
        // Borrowed, so that all forms share one compiled copy of the algorithms.
        let (call, collective) = (call.borrowed(), collective.borrow());
        // SAFETY: the caller's promise, and a spawned future runs to its end.
        let result = unsafe {
            match call.remote() {
                None => collective.within_boxed(&call).await,
                Some(remote) => Box::pin(collective.between(&call, &remote)).await,
            }
        };
        result.map(|()| Status::EMPTY)
    });
    progress.spawn_on(affinity, run)
}
