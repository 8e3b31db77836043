//! Non-blocking sends and receives that borrow their buffers.
//!
//! The scope owns the operations and a request only names one, so dropping or forgetting a request is harmless.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::ptr::NonNull;

use slab::Slab;

use super::comm::{Comm, Source, Status, Tag, named, pattern};
use super::data::{Data, readable, writable};
use crate::Result;
use crate::raw::{self, Guarded, Outcome, SendMode};

/// Starts operations that may borrow anything which outlives the [`Comm::scope`].
pub struct Scope<'scope, 'env: 'scope> {
    pending: Pending,
    lifetimes: PhantomData<(&'scope mut &'scope (), &'env mut &'env ())>,
}

/// Tells how a finished operation went.
type Judge = fn(Outcome) -> Result<()>;

pub struct Pending {
    comm: Comm,
    operations: RefCell<Slab<(Guarded, Judge)>>,
}

impl Comm {
    /// Runs `work`, which may start non-blocking operations, and then waits for those still in progress.
    ///
    /// If `work` fails or panics, nothing is waited for: unfinished receives are cancelled, and unfinished sends go
    /// on from a copy of their data.
    ///
    /// ```
    /// # let world = lull_mpi::init()?;
    /// let right = (world.rank() + 1) % world.size();
    /// let left = (world.rank() + world.size() - 1) % world.size();
    /// let (edge, mut halo) = (vec![world.rank(); 100], vec![0_usize; 100]);
    /// world.scope(|scope| {
    ///     scope.receive_into(&mut halo, left, 0)?;
    ///     scope.send(&edge, right, 0)?;
    ///     // Compute here while the messages travel.
    ///     Ok(())
    /// })?;
    /// assert_eq!(halo, [left; 100]);
    /// # Ok::<(), lull_mpi::Error>(())
    /// ```
    ///
    /// A buffer cannot be touched while an operation has it:
    ///
    /// ```compile_fail,E0506
    /// # let world = lull_mpi::init().unwrap();
    /// let mut number = 0;
    /// world.scope(|scope| {
    ///     std::mem::forget(scope.receive_into(&mut number, 0, 0)?);
    ///     number = 1;
    ///     Ok(())
    /// });
    /// ```
    pub fn scope<'env, R>(
        &self,
        work: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> Result<R>,
    ) -> Result<R> {
        let pending = Pending { comm: self.clone(), operations: RefCell::default() };
        let scope = Scope { pending, lifetimes: PhantomData };
        let result = work(&scope)?;
        let mut remaining = scope.pending.operations.take().into_iter();
        named("scope", || remaining.try_for_each(|(_, (operation, judge))| judge(operation.wait())))?;
        Ok(result)
    }
}

impl<'scope> Scope<'scope, '_> {
    #[inline]
    fn track(&'scope self, request: raw::Request, judge: Judge) -> Handle<'scope> {
        Handle {
            pending: &self.pending,
            key: self.pending.operations.borrow_mut().insert((request.guarded(), judge)),
        }
    }

    #[inline]
    fn start_send(
        &'scope self,
        data: raw::Buffer,
        to: usize,
        tag: i32,
        mode: SendMode,
    ) -> Result<Sending<'scope>> {
        // SAFETY: the data is borrowed for the scope, which waits for the send or detaches it.
        let request = unsafe { self.pending.comm.raw().start_send(&data, to, tag, mode) }?;
        Ok(Sending(self.track(request, |outcome| outcome.into_result().map(drop))))
    }

    /// Starts a [`Comm::send`].
    #[inline]
    pub fn send<D: Data + ?Sized>(
        &'scope self,
        data: &'scope D,
        to: usize,
        tag: i32,
    ) -> Result<Sending<'scope>> {
        named("send", || self.start_send(readable(data), to, tag, SendMode::Standard))
    }

    /// Starts a [`Comm::send_synchronous`].
    pub fn send_synchronous<D: Data + ?Sized>(
        &'scope self,
        data: &'scope D,
        to: usize,
        tag: i32,
    ) -> Result<Sending<'scope>> {
        named("send_synchronous", || self.start_send(readable(data), to, tag, SendMode::Synchronous))
    }

    /// Starts a [`Comm::receive_into`]. Waiting for the request gives the buffer back.
    #[inline]
    pub fn receive_into<D: Data + ?Sized>(
        &'scope self,
        into: &'scope mut D,
        from: impl Source,
        tag: impl Tag,
    ) -> Result<Receiving<'scope, D>> {
        named("receive_into", || {
            let mut into = NonNull::from(into);
            // SAFETY: the data is borrowed for the scope, which waits for the receive or detaches it. Until then
            // only this pointer stands for the borrow. Any bytes are valid for it.
            let request = unsafe {
                self.pending.comm.raw().start_receive(writable(into.as_mut()), pattern(from, tag))
            }?;
            let handle = self.track(request, |outcome| Status::of::<D::Element>(outcome).map(drop));
            Ok(Receiving { handle, into, borrow: PhantomData })
        })
    }
}

/// Names one of a scope's operations. There is one for each.
pub struct Handle<'scope> {
    pending: &'scope Pending,
    key: usize,
}

impl Handle<'_> {
    #[inline]
    fn take(self) -> Guarded {
        self.pending.operations.borrow_mut().remove(self.key).0
    }

    fn is_done(&self) -> bool {
        self.pending.operations.borrow()[self.key].0.0.test().is_some()
    }
}

/// A send in progress. If it is dropped, its scope waits for it.
pub struct Sending<'scope>(Handle<'scope>);

/// A receive in progress. If it is dropped, its scope waits for it.
pub struct Receiving<'scope, D: ?Sized> {
    handle: Handle<'scope>,
    into: NonNull<D>,
    borrow: PhantomData<&'scope mut D>,
}

impl Sending<'_> {
    /// Waits until the send is done.
    #[inline]
    pub fn wait(self) -> Result<()> {
        named("wait", || self.0.take().wait().into_result().map(drop))
    }

    /// Makes progress, and says whether [`wait`](Self::wait) would return at once.
    pub fn is_done(&self) -> bool {
        self.0.is_done()
    }
}

impl<'scope, D: Data + ?Sized> Receiving<'scope, D> {
    /// Waits until the message has arrived, and gives back the buffer.
    #[inline]
    pub fn wait(self) -> Result<(&'scope mut D, Status)> {
        let Self { handle, mut into, .. } = self;
        let status = named("wait", || Status::of::<D::Element>(handle.take().wait()))?;
        // SAFETY: the receive is done, so the borrow that it stood for is free again.
        Ok((unsafe { into.as_mut() }, status))
    }

    /// Makes progress, and says whether [`wait`](Self::wait) would return at once.
    pub fn is_done(&self) -> bool {
        self.handle.is_done()
    }

    /// Withdraws the receive, and gives back the buffer. If a message had matched it already, that is received
    /// and there is a status.
    pub fn cancel(self) -> Result<(&'scope mut D, Option<Status>)> {
        let Self { handle, mut into, .. } = self;
        let mut operation = handle.take();
        operation.0.cancel();
        let outcome = operation.wait();
        let status =
            (!outcome.status.cancelled).then(|| named("cancel", || Status::of::<D::Element>(outcome)));
        // SAFETY: the receive is done, so the borrow that it stood for is free again.
        Ok((unsafe { into.as_mut() }, status.transpose()?))
    }
}

/// A [`Sending`] or a [`Receiving`].
pub trait Request: sealed::Request<Self::Output> {
    /// What waiting for it gives.
    type Output;
}

mod sealed {
    pub trait Request<T> {
        fn handle(&self) -> &super::Handle<'_>;
        fn finish(self) -> crate::Result<T>;
    }
}

impl Request for Sending<'_> {
    type Output = ();
}

impl sealed::Request<()> for Sending<'_> {
    fn handle(&self) -> &Handle<'_> {
        &self.0
    }

    fn finish(self) -> Result<()> {
        self.wait()
    }
}

impl<'scope, D: Data + ?Sized> Request for Receiving<'scope, D> {
    type Output = (&'scope mut D, Status);
}

impl<'scope, D: Data + ?Sized> sealed::Request<(&'scope mut D, Status)> for Receiving<'scope, D> {
    fn handle(&self) -> &Handle<'_> {
        &self.handle
    }

    fn finish(self) -> Result<(&'scope mut D, Status)> {
        self.wait()
    }
}

/// Waits for each request in turn, and gives what they give. After an error, the rest are left to their scope.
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
///         requests.push(scope.receive_into(number, 0, tag)?);
///     }
///     world.send(&11_u32, 0, 1)?;
///     world.send(&10_u32, 0, 0)?;
///     while let Some((_, (number, status))) = lull_mpi::wait_any(&mut requests)? {
///         assert_eq!(*number, 10 + status.tag() as u32);
///     }
///     Ok(())
/// })?;
/// # Ok::<(), lull_mpi::Error>(())
/// ```
pub fn wait_any<R: Request>(requests: &mut Vec<R>) -> Result<Option<(usize, R::Output)>> {
    let Some(first) = requests.first() else { return Ok(None) };
    let index = first.handle().pending.comm.raw().runtime().wait_until(|inspector| {
        let is_done =
            |Handle { pending, key }: &Handle<'_>| inspector.is_done(&pending.operations.borrow()[*key].0.0);
        requests.iter().map(R::handle).position(is_done)
    });
    named("wait_any", || Ok(Some((index, requests.remove(index).finish()?))))
}
