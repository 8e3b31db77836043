//! Operations that go on after the call that starts them.

mod aliasable;
pub mod async_request;
pub mod immediate;
pub mod pending;
pub mod persistent;
pub mod scope;
mod slots;
mod transfer;

use super::comm::named;
use crate::Result;

/// A [`Sending`](crate::Sending), a [`Receiving`](crate::Receiving) or a [`Pending`](crate::Pending).
pub trait Request: sealed::Request<Self::Output> {
    /// What waiting for it gives.
    type Output;
}

mod sealed {
    use lull_core::{ProgressEngine, RequestView};

    pub trait Request<T> {
        /// Any code can call it through the public trait.
        ///
        /// # Safety
        /// The engine is used only on threads that may use the request.
        unsafe fn progress(&self) -> &'static ProgressEngine;
        fn is_done_for(&self, view: &RequestView<'_>) -> bool;
        fn finish(self) -> crate::Result<T>;
    }
}

/// Waits for each request in turn, and gives what they give. After an error, the rest are dropped.
pub fn wait_all<R: Request>(requests: impl IntoIterator<Item = R>) -> Result<Vec<R::Output>> {
    // Collected first, since an iterator may be what starts them.
    let requests: Vec<_> = requests.into_iter().collect();
    named("wait_all", || requests.into_iter().map(R::finish).collect())
}

/// Waits until one of the requests is done, removes it, and gives the index that it had and what it gives.
/// There is nothing if the list is empty.
///
/// ```
/// # let world = lull_mpi::init()?;
/// let mut numbers = [0_u32; 2];
/// world.scope(|scope| {
///     let mut requests = Vec::new();
///     for (tag, number) in (0..).zip(&mut numbers) {
///         requests.push(scope.receive_into(number, world.rank(), tag)?);
///     }
///     world.send(&11_u32, world.rank(), 1)?;
///     world.send(&10_u32, world.rank(), 0)?;
///     while let Some((_, (number, status))) = lull_mpi::wait_any(&mut requests)? {
///         assert_eq!(*number, 10 + status.tag() as u32);
///     }
///     Ok(())
/// })?;
/// # Ok::<(), lull_mpi::Error>(())
/// ```
pub fn wait_any<R: Request>(requests: &mut Vec<R>) -> Result<Option<(usize, R::Output)>> {
    // SAFETY: it stays on this thread.
    let Some(progress) = requests.first().map(|first| unsafe { first.progress() }) else { return Ok(None) };
    named("wait_any", || {
        let index = progress.wait_for(lull_core::Awaited::Requests, |view| {
            requests.iter().position(|it| it.is_done_for(view))
        });
        Ok(Some((index, requests.remove(index).finish()?)))
    })
}
