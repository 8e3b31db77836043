//! Non-blocking sends and receives that borrow their buffers.
//!
//! The scope owns the operations and a request only names one, so dropping or forgetting a request is harmless.

use std::cell::{Cell, RefCell, RefMut};
use std::fmt;
use std::marker::PhantomData;
use std::ptr::NonNull;

use super::transfer::Transfer;
use super::{Request, sealed};
use crate::Result;
use crate::comm::{Comm, named};
use crate::data::{DataMut, Payload};
use crate::status::{Source, Status, Tag, pattern};
use lull_core::{ProgressEngine, RequestView, SendMode};

/// Starts operations that may borrow anything which outlives the [`Comm::scope`].
pub struct Scope<'scope, 'env: 'scope> {
    list: RequestList<'env>,
    lifetimes: PhantomData<(&'scope mut &'scope (), &'env mut &'env ())>,
}

struct RequestList<'env> {
    comm: &'env Comm,
    transfers: RefCell<Transfers>,
}

/// Unlike a slab's, its insertion is inlined, so that a transfer is built in its place. Moving one that was just stored
/// stalls until the sends before it have reached their receivers' caches.
#[derive(Default)]
struct Transfers {
    places: Vec<Option<Transfer>>,
    vacant: Vec<usize>,
}

/// A list that has had room for more transfers than this is not used again.
const KEPT: usize = 1024;

thread_local! {
    /// The memory of the latest scope's list.
    static SPARE: Cell<Transfers> = const { Cell::new(Transfers { places: Vec::new(), vacant: Vec::new() }) };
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
    /// Collectives, and receives whose length is not known, are started through [`immediate`](Self::immediate).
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
        &'env self,
        work: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> Result<R>,
    ) -> Result<R> {
        self.try_scope(work)
    }

    /// A [`scope`](Self::scope) whose `work` fails with an error type of your own.
    ///
    /// ```
    /// # let world = lull_mpi::init()?;
    /// let (text, mut number) = ("7", 0_u32);
    /// world.try_scope(|scope| -> Result<(), Box<dyn std::error::Error>> {
    ///     scope.receive_into(&mut number, world.rank(), 0)?;
    ///     Ok(world.send(&text.parse::<u32>()?, world.rank(), 0)?)
    /// })?;
    /// assert_eq!(number, 7);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    pub fn try_scope<'env, R, E: From<crate::Error>>(
        &'env self,
        work: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> std::result::Result<R, E>,
    ) -> std::result::Result<R, E> {
        let list =
            RequestList { comm: self, transfers: SPARE.try_with(Cell::take).unwrap_or_default().into() };
        let scope = Scope { list, lifetimes: PhantomData };
        let result = work(&scope)?;
        let transfers = scope.list.transfers.take();
        let _call = (transfers.places.len() > 1).then(|| self.untyped().progress().begin_call_if_needed());
        named("scope", || finish_all(transfers))?;
        Ok(result)
    }
}

fn finish_all(mut transfers: Transfers) -> Result<()> {
    transfers.places.iter_mut().flatten().try_for_each(Transfer::finish_in_place)?;
    transfers.places.clear();
    transfers.vacant.clear();
    if transfers.places.capacity() <= KEPT {
        let _the_thread_is_ending = SPARE.try_with(|spare| spare.set(transfers));
    }
    Ok(())
}

impl<'scope> Scope<'scope, '_> {
    #[inline(always)]
    fn track(&'scope self, transfer: Transfer) -> Handle<'scope> {
        let Transfers { places, vacant } = &mut *self.list.transfers.borrow_mut();
        let key = vacant.pop().unwrap_or_else(|| {
            places.push(None);
            places.len() - 1
        });
        // The place is vacant, so there is nothing to drop.
        std::mem::forget(places[key].replace(transfer));
        Handle { list: &self.list, key }
    }

    #[inline(always)]
    fn start_send<P: Payload + ?Sized>(
        &'scope self,
        data: &'scope P,
        address: (usize, i32, SendMode),
    ) -> Result<Sending<'scope>> {
        // SAFETY: the data is borrowed for the scope, which finishes or drops the transfer.
        let handle = unsafe { Transfer::send(self.list.comm.untyped(), data, address, |it| self.track(it)) }?;
        Ok(Sending { progress: self.list.comm.untyped().progress(), handle })
    }

    /// Starts a [`Comm::send`].
    #[inline]
    pub fn send<P: Payload + ?Sized>(
        &'scope self,
        data: &'scope P,
        to: usize,
        tag: i32,
    ) -> Result<Sending<'scope>> {
        named("send", || self.start_send(data, (to, tag, SendMode::Standard)))
    }

    /// Starts a [`Comm::send_synchronous`].
    pub fn send_synchronous<P: Payload + ?Sized>(
        &'scope self,
        data: &'scope P,
        to: usize,
        tag: i32,
    ) -> Result<Sending<'scope>> {
        named("send_synchronous", || self.start_send(data, (to, tag, SendMode::Synchronous)))
    }

    /// Starts a [`Comm::receive_into`]. Waiting for the request gives the buffer back.
    #[inline]
    pub fn receive_into<D: DataMut + ?Sized>(
        &'scope self,
        into: &'scope mut D,
        from: impl Source,
        tag: impl Tag,
    ) -> Result<Receiving<'scope, D>> {
        named("receive_into", || {
            let (comm, mut into) = (self.list.comm.untyped(), NonNull::from(into));
            // SAFETY: the data is borrowed for the scope, which finishes or drops the transfer. Until then only this
            // pointer stands for the borrow.
            let handle = unsafe {
                Transfer::receive(comm, &into.as_mut().span_mut(), pattern(from, tag), |it| self.track(it))
            }?;
            Ok(Receiving { handle, into, borrow: PhantomData })
        })
    }
}

/// Names one of a scope's transfers. There is one for each.
struct Handle<'scope> {
    list: &'scope RequestList<'scope>,
    key: usize,
}

impl Handle<'_> {
    #[inline]
    fn take(self) -> Transfer {
        let Transfers { places, vacant } = &mut *self.list.transfers.borrow_mut();
        vacant.push(self.key);
        places[self.key].take().expect("a handle names a transfer")
    }

    fn transfer(&self) -> RefMut<'_, Transfer> {
        RefMut::map(self.list.transfers.borrow_mut(), |all| {
            all.places[self.key].as_mut().expect("a handle names a transfer")
        })
    }

    fn progress(&self) -> &'static ProgressEngine {
        self.list.comm.untyped().progress()
    }

    fn is_done_for(&self, view: &RequestView<'_>) -> bool {
        view.is_done(self.transfer().request())
    }

    fn is_done(&self) -> bool {
        self.transfer().request().test().is_some()
    }
}

/// A send in progress. If it is dropped, its scope waits for it.
pub struct Sending<'scope> {
    progress: &'static ProgressEngine,
    /// `None` if it was done at once, as most small sends are.
    handle: Option<Handle<'scope>>,
}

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
        named("wait", || sealed::Request::finish(self))
    }

    /// Makes progress, and says whether [`wait`](Self::wait) would return at once.
    pub fn is_done(&self) -> bool {
        match &self.handle {
            Some(handle) => handle.is_done(),
            None => self.progress.test(|_| Some(())).is_some(),
        }
    }
}

impl<'scope, D: ?Sized> Receiving<'scope, D> {
    /// Waits until the message has arrived, and gives back the buffer.
    #[inline]
    pub fn wait(self) -> Result<(&'scope mut D, Status)> {
        named("wait", || sealed::Request::finish(self))
    }

    /// Makes progress, and says whether [`wait`](Self::wait) would return at once.
    pub fn is_done(&self) -> bool {
        self.handle.is_done()
    }

    /// Withdraws the receive, and gives back the buffer. If a message had matched it already, that is received
    /// and there is a status.
    pub fn cancel(self) -> Result<(&'scope mut D, Option<Status>)> {
        self.handle.transfer().cancel();
        let (into, status) = named("cancel", || sealed::Request::finish(self))?;
        Ok((into, Some(status).filter(|status| !status.0.cancelled)))
    }
}

impl Request for Sending<'_> {
    type Output = ();
}

impl sealed::Request<()> for Sending<'_> {
    unsafe fn progress(&self) -> &'static ProgressEngine {
        self.progress
    }

    fn is_done_for(&self, view: &RequestView<'_>) -> bool {
        self.handle.as_ref().is_none_or(|handle| handle.is_done_for(view))
    }

    #[inline]
    fn finish(self) -> Result<()> {
        self.handle.map_or(Ok(()), |handle| handle.take().finish().map(drop))
    }
}

impl<'scope, D: ?Sized> Request for Receiving<'scope, D> {
    type Output = (&'scope mut D, Status);
}

impl<'scope, D: ?Sized> sealed::Request<(&'scope mut D, Status)> for Receiving<'scope, D> {
    unsafe fn progress(&self) -> &'static ProgressEngine {
        self.handle.progress()
    }

    fn is_done_for(&self, view: &RequestView<'_>) -> bool {
        self.handle.is_done_for(view)
    }

    #[inline]
    fn finish(self) -> Result<(&'scope mut D, Status)> {
        let Self { handle, mut into, .. } = self;
        let status = handle.take().finish()?;
        // SAFETY: the receive is done, so the borrow that it stood for is free again.
        Ok((unsafe { into.as_mut() }, status))
    }
}

impl fmt::Debug for Scope<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope").field("comm", &self.list.comm).finish_non_exhaustive()
    }
}

impl fmt::Debug for Sending<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sending").finish_non_exhaustive()
    }
}

impl<D: ?Sized> fmt::Debug for Receiving<'_, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Receiving").finish_non_exhaustive()
    }
}
