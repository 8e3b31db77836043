//! Handles of requests and of matched messages.

use std::fmt::Display;
use std::mem::transmute_copy;
use std::ops::Range;
use std::ptr::with_exposed_provenance_mut;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use lull_core::progress::{Collector, Generalized, MpiRequest};
use lull_core::{
    Awaited, Completion, CriticalSection, Message, ProgramThreads, RequestView, Status, Threads,
};

use crate::prelude::*;

static REQUESTS: Table<RequestObject> = Table::new(Class::Request);
static MESSAGES: Table<(Message, Owner)> = Table::new(Class::Message);

/// Lets calls on requests overlap from now on, even with one that is in progress, if there `may_be_calls`.
pub fn share_requests(may_be_calls: bool) {
    promise_serial_calls(false);
    if may_be_calls { ProgramThreads::enable_abruptly() } else { ProgramThreads::enable_on_demand() }
}

/// Which of a collective's three functions was called.
pub enum Form {
    Blocking,
    Immediate(Out<Request>),
    Persistent(In<Info>, Out<Request>),
}

pub struct RequestObject {
    /// Never held while waiting if calls may overlap, since another thread may cancel.
    operation: CriticalSection<MpiRequest, ProgramThreads>,
    owner: Owner,
    user: Option<Arc<UserRequest>>,
}

/// The callbacks of a generalized request.
pub struct RequestCallbacks {
    pub query: Option<MPI_Grequest_query_function>,
    pub free: Option<MPI_Grequest_free_function>,
    pub cancel: Option<MPI_Grequest_cancel_function>,
    pub extra_state: usize,
}

struct UserRequest {
    progress: Generalized,
    callbacks: RequestCallbacks,
    /// Fortran's callbacks take every argument by address, and give their code through one more.
    is_fortran: AtomicBool,
}

impl UserRequest {
    fn state(&self) -> *mut c_void {
        with_exposed_provenance_mut(self.callbacks.extra_state)
    }

    /// Runs a callback by `in_c`, or as a Fortran subroutine with the state, any `argument`, and a place for the code.
    ///
    /// # Safety
    /// The callback takes those.
    unsafe fn call<F: Copy>(
        &self,
        callback: Option<F>,
        argument: Option<*mut c_void>,
        in_c: impl FnOnce(F) -> c_int,
    ) -> c_int {
        type Subroutine = unsafe extern "C-unwind" fn(*mut c_void, *mut c_int);
        type WithArgument = unsafe extern "C-unwind" fn(*mut c_void, *mut c_void, *mut c_int);
        let mut code = MPI_SUCCESS;
        // SAFETY: the caller's promise. `F` is a pointer to a function.
        unsafe {
            match (callback, argument) {
                (None, _) => {}
                (Some(callback), _) if !self.is_fortran.load(Relaxed) => code = in_c(callback),
                (Some(callback), None) => transmute_copy::<F, Subroutine>(&callback)(self.state(), &mut code),
                (Some(callback), Some(argument)) => {
                    transmute_copy::<F, WithArgument>(&callback)(self.state(), argument, &mut code)
                }
            }
        }
        code
    }

    fn query(&self, status: StatusOut) -> Result<(), Failure> {
        let mut room = StatusRoom::default();
        let place = room.as_mut_ptr().cast();
        // SAFETY: the room holds a status, and the program gave this callback for this use.
        let code = unsafe {
            MPI_Status::write(place, StatusFields::empty());
            let code =
                self.call(self.callbacks.query, Some(place.cast()), |query| query(self.state(), place));
            status.set(MPI_Status::read(place));
            code
        };
        Failure::from_callback(code, "the request's query callback")
    }

    /// Ends the life of the request with this handle.
    fn free(&self, handle: i64) -> Result<(), Failure> {
        // SAFETY: the program has let go of it, and `self` is a clone of its `Arc`.
        unsafe { REQUESTS.remove(handle) };
        // SAFETY: the program gave this callback for this use.
        let code = unsafe { self.call(self.callbacks.free, None, |free| free(self.state())) };
        Failure::from_callback(code, "the request's free callback")
    }

    fn cancel(&self) -> Result<(), Failure> {
        let mut is_complete = c_int::from(self.progress.is_complete());
        let place = &raw mut is_complete;
        // SAFETY: the program gave this callback for this use.
        let code = unsafe {
            self.call(self.callbacks.cancel, Some(place.cast()), |cancel| cancel(self.state(), *place))
        };
        Failure::from_callback(code, "the request's cancel callback")
    }
}

/// `MPI_REQUEST_NULL` reads as `None`.
impl Kind for Request {
    type Small = MPI_Request;
    type Large = MPI_Request;
    type Value = Option<&'static RequestObject>;
    const IS_HANDLE: bool = true;

    #[inline(always)]
    fn read(raw: i64, name: impl Display) -> Result<Self::Value> {
        match REQUESTS.get(raw) {
            None if raw != MPI_REQUEST_NULL.into() => {
                Err(REQUESTS.refuse(raw, name, MPI_REQUEST_NULL.into()))
            }
            found => Ok(found),
        }
    }
}

#[inline(always)]
fn guard(request: MpiRequest) -> CriticalSection<MpiRequest, ProgramThreads> {
    // SAFETY: only the program uses its requests, and it makes one call at a time until `share_requests`.
    unsafe { CriticalSection::new(request, false) }
}

impl RequestObject {
    /// The status of one that has succeeded, and has no callbacks. It then holds nothing but its owner.
    #[inline(always)]
    fn drain(&self, collector: &mut Collector<'_>) -> Option<Status> {
        self.operation.try_enter().filter(|_| self.user.is_none())?.collect(collector)
    }

    /// Waits without holding the operation, which another thread may cancel.
    #[inline(never)]
    fn await_beside_threads(&self, runtime: &Runtime) {
        let peer = {
            let operation = self.operation.enter();
            if operation.is_trivial() {
                return;
            }
            operation.peer()
        };
        let is_over = |inspector: &RequestView<'_>| (self.is_done(inspector) != Some(false)).then_some(());
        runtime.progress().wait_for(Awaited::request(peer), is_over);
    }

    #[inline(always)]
    pub fn is_active(&self) -> bool {
        self.operation.enter().is_active()
    }

    /// The only peer that it depends on, if there is one.
    pub fn peer(&self) -> Option<usize> {
        self.operation.try_enter()?.peer()
    }

    /// Whether it is done, or `None` if it is inactive. This runs inside the runtime's lock, where waiting for a
    /// thread that cancels would be a deadlock; that thread notifies afterwards.
    #[inline(always)]
    pub fn is_done(&self, inspector: &RequestView<'_>) -> Option<bool> {
        let Some(operation) = self.operation.try_enter() else { return Some(false) };
        operation.is_done(inspector)
    }

    #[inline]
    pub fn start(&self) -> Result<(), Failure> {
        let started = self.operation.enter().start();
        started.map_err(|error| self.blame(error))
    }

    /// As [`MpiRequest::surround`].
    pub fn surround(
        &self,
        progress: &'static ProgressEngine,
        before: impl Fn() + Send + 'static,
        after: impl Fn() + Clone + Send + 'static,
    ) {
        self.operation.enter().surround(progress, before, after);
    }

    pub fn cancel(&self) -> Result<(), Failure> {
        if let Some(user) = &self.user {
            return user.cancel();
        }
        let (runtime, cancelled) = (runtime()?, self.operation.enter().cancel());
        if !is_serial() {
            runtime.progress().signal();
        }
        Ok(cancelled?)
    }

    /// Hands an operation in progress to the object whose ending must complete it.
    fn abandon(self) {
        for request in self.operation.into_inner().into_requests() {
            match (self.owner.errhandler_owner(), self.owner.session()) {
                (ErrhandlerOwner::File(file), _) => adopt(file, request),
                (_, Some(session)) => session.adopt(request),
                _ => {}
            }
        }
    }

    #[cold]
    pub fn blame(&self, error: Error) -> Failure {
        Failure::from(error).on(self.owner.errhandler_owner())
    }

    #[inline(always)]
    fn report(&self, outcome: Option<Completion>, status: StatusOut) -> Result<(), Failure> {
        let Some(outcome) = outcome else { return report_nothing(status) };
        status.report(outcome).map_err(|error| self.blame(error))
    }
}

/// Frees the handle of a request that holds nothing but its owner.
///
/// # Safety
/// As for [`Table::remove`].
#[inline(always)]
unsafe fn remove_drained(handle: i64) -> Option<Owner> {
    // SAFETY: the caller's promise.
    let RequestObject { operation, owner, user } = unsafe { REQUESTS.remove(handle) }?;
    std::mem::forget((operation, user));
    Some(owner)
}

#[inline(always)]
fn report_nothing(status: StatusOut) -> Result<(), Failure> {
    status.clear();
    Ok(())
}

impl In<Request> {
    /// The request, which must not be null.
    #[inline]
    pub fn real(self) -> Result<&'static RequestObject> {
        self.get()?.ok_or_else(|| REQUESTS.refuse(self.raw(), self.name(), MPI_REQUEST_NULL.into()))
    }

    /// Reports a request that is null, inactive or done, and leaves it as it is.
    pub fn look(self, status: StatusOut) -> Result<(), Failure> {
        match self.get()? {
            None => report_nothing(status),
            Some(RequestObject { user: Some(user), .. }) => user.query(status),
            Some(object) => {
                let completion = object.operation.enter().peek();
                object.report(completion, status)
            }
        }
    }

    /// Notes that a generalized request's callbacks are in Fortran.
    pub fn mark_as_fortran(self) -> Result<()> {
        self.real()?.user.iter().for_each(|user| user.is_fortran.store(true, Relaxed));
        Ok(())
    }

    pub fn complete_generalized(self) -> Result<(), Failure> {
        // A waiting thread may free the object as soon as it is complete.
        let Some(user) = self.real()?.user.clone() else {
            return Err(refuse(ErrorKind::Request, self.name(), "MPI's own", "a generalized request").into());
        };
        if user.progress.complete()? { user.free(self.raw()) } else { Ok(()) }
    }
}

impl Out<Request> {
    /// Gives out an operation that has started. Its errors go to the handler of `errhandler_owner`.
    #[inline(always)]
    pub fn start(self, errhandler_owner: impl Into<ErrhandlerOwner>, request: Request) -> Result<()> {
        self.give(errhandler_owner.into(), MpiRequest::once(request), None)
    }

    /// [`start`](Self::start) for the commonest calls, which it spares a copy of the request.
    #[inline(always)]
    pub fn start_by(self, comm: In<Comm>, start: impl FnOnce() -> Result<Request>) -> Result<()> {
        self.set_raw(REQUESTS.try_insert_with(
            #[inline(always)]
            |_| {
                let operation = guard(MpiRequest::once(start()?));
                Ok(RequestObject { operation, owner: Owner::new(comm.errhandler_owner()), user: None })
            },
        )?)
    }

    /// Gives out a send and a receive as one.
    pub fn start_exchange(self, comm: In<Comm>, send: Request, receive: Request) -> Result<()> {
        self.give(comm.errhandler_owner(), MpiRequest::exchange(send, receive), None)
    }

    /// Gives out an inactive request that calls `restart` at each `MPI_Start`.
    pub fn persistent(
        self,
        comm: In<Comm>,
        restart: impl FnMut() -> Result<Request> + Send + 'static,
    ) -> Result<()> {
        self.give(comm.errhandler_owner(), MpiRequest::persistent(restart), None)
    }

    pub fn generalized(self, callbacks: RequestCallbacks) -> Result<()> {
        let (progress, operation) = Generalized::start(progress()?);
        self.give(
            ErrhandlerOwner::None,
            operation,
            Some(Arc::new(UserRequest { progress, callbacks, is_fortran: false.into() })),
        )
    }

    #[inline(always)]
    fn give(
        self,
        errhandler_owner: ErrhandlerOwner,
        operation: MpiRequest,
        user: Option<Arc<UserRequest>>,
    ) -> Result<()> {
        self.set_raw(REQUESTS.insert(RequestObject {
            operation: guard(operation),
            owner: Owner::new(errhandler_owner),
            user,
        })?)
    }

    /// Waits for the request and reports it. Unless it is persistent, it is freed.
    #[inline(always)]
    pub fn complete(self, status: StatusOut) -> Result<(), Failure> {
        let handle = self.input().raw();
        let (Some(object), Ok(runtime)) = (REQUESTS.get(handle), runtime()) else {
            return self.complete_any(status);
        };
        if !is_serial() {
            object.await_beside_threads(runtime);
        }
        if object.user.is_none() && object.operation.enter().succeed(|&it| status.set(it.into())) {
            // SAFETY: this call completes it, so no other is using it, and `object` is not used again.
            drop(unsafe { remove_drained(handle) });
            return Ok(self.set_raw(MPI_REQUEST_NULL)?);
        }
        if object.operation.enter().succeed_run(|&it| status.set(it.into())) {
            return Ok(());
        }
        self.complete_any(status)
    }

    #[inline(never)]
    fn complete_any(self, status: StatusOut) -> Result<(), Failure> {
        let handle = self.input().raw();
        let Some(object) = self.get()? else {
            return report_nothing(status);
        };
        runtime()?;
        let (outcome, is_persistent) = {
            let mut operation = object.operation.enter();
            (operation.finish(), operation.is_persistent())
        };
        if let Some(user) = object.user.clone() {
            self.set_raw(MPI_REQUEST_NULL)?;
            return user.query(status).and(user.free(handle));
        }
        let reported = object.report(outcome, status);
        if !is_persistent {
            // SAFETY: this call completes it, so no other is using it, and `object` is not used again.
            unsafe { REQUESTS.remove(handle) };
            self.set_raw(MPI_REQUEST_NULL)?;
        }
        reported
    }

    /// Gives up the handle. An operation in progress goes on.
    pub fn free(self) -> Result<(), Failure> {
        let (handle, user) = (self.input().raw(), self.input().real()?.user.clone());
        self.set_raw(MPI_REQUEST_NULL)?;
        match user {
            Some(user) if user.progress.release() => return user.free(handle),
            // `MPI_Grequest_complete` still needs the handle.
            Some(_) => {}
            // SAFETY: the program frees it, so no other call is using it.
            None => unsafe { REQUESTS.remove(handle) }.into_iter().for_each(RequestObject::abandon),
        }
        Ok(())
    }
}

impl ArrayOut<Request> {
    /// Refuses an array whose first `len` handles are not all null or live.
    #[inline]
    pub fn check(self, len: usize) -> Result<()> {
        let is_valid = |raw| raw == i64::from(MPI_REQUEST_NULL) || REQUESTS.get(raw).is_some();
        let bad = (0..len).find(|&index| !self.raw_at(index).is_some_and(is_valid));
        bad.map_or(Ok(()), |index| self.get(index).map(drop))
    }

    /// One of those, unless it is null.
    #[inline(always)]
    pub fn object(self, index: usize) -> Option<&'static RequestObject> {
        REQUESTS.get(self.raw_at(index)?)
    }

    /// The short way through `MPI_Waitall`: reports the first of these requests, and frees those that are not persistent,
    /// for as long as they have succeeded. Gives the index of the next.
    #[inline(never)]
    pub fn complete_run(self, indices: Range<usize>, statuses: StatusOut) -> usize {
        let Ok(progress) = progress() else { return indices.start };
        let null = i64::from(MPI_REQUEST_NULL);
        // It outlasts the critical section, so that no other owner that is dropped there ends a communicator.
        let mut kept: Option<Owner> = None;
        progress.collect(
            #[inline(always)]
            |collector| {
                for index in indices.clone() {
                    let Ok(place) = self.at(index) else { return index };
                    let handle = place.input().raw();
                    let Some(object) = REQUESTS.get(handle) else { return index };
                    let comm = object.owner.kept_comm();
                    if comm.is_some() && kept.as_ref().is_some_and(|kept| kept.kept_comm() != comm) {
                        return index;
                    }
                    let Some(status) = object.drain(collector) else {
                        let run = object.operation.try_enter().and_then(|mut it| it.collect_run(collector));
                        let Some(status) = run else { return index };
                        statuses.at(index).set(status.into());
                        statuses.at(index).set_error(MPI_SUCCESS);
                        continue;
                    };
                    // SAFETY: this call completes it, so no other is using it, and `object` is not used again.
                    let owner = unsafe { remove_drained(handle) };
                    if comm.is_some() {
                        kept = owner;
                    } else {
                        std::mem::forget(owner);
                    }
                    statuses.at(index).set(status.into());
                    statuses.at(index).set_error(MPI_SUCCESS);
                    let _it_fits = place.set_raw(null);
                }
                indices.end
            },
        )
    }
}

impl From<In<Comm>> for ErrhandlerOwner {
    #[inline(always)]
    fn from(comm: In<Comm>) -> Self {
        comm.errhandler_owner()
    }
}

/// Reading a message takes it, and gives its communicator too. `MPI_MESSAGE_NO_PROC` reads as `None`.
impl Kind for Message {
    type Small = MPI_Message;
    type Large = MPI_Message;
    type Value = Option<(Self, Owner)>;
    const IS_HANDLE: bool = true;

    fn read(raw: i64, name: impl Display) -> Result<Self::Value> {
        // SAFETY: messages are never looked up with `get`.
        match unsafe { MESSAGES.remove(raw) } {
            None if raw != MPI_MESSAGE_NO_PROC.into() => {
                Err(MESSAGES.refuse(raw, name, MPI_MESSAGE_NULL.into()))
            }
            found => Ok(found),
        }
    }
}

impl Emit for Message {
    type Given = Self::Value;

    fn emit(message: Self::Value) -> Result<i64> {
        message.map_or(Ok(MPI_MESSAGE_NO_PROC.get()), |message| MESSAGES.insert(message)).map(i64::from)
    }
}
