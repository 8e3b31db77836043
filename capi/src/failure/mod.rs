//! The way from a failed call to its error handler, and the guard that no panic crosses.

pub mod code;

use std::ffi::CStr;

use crate::prelude::*;

/// The object whose error handler serves a call.
#[derive(Clone, Copy)]
pub enum ErrhandlerOwner {
    None,
    Comm(MPI_Comm),
    /// By the number in its handle.
    File(c_int),
    Win(MPI_Win),
    Session(MPI_Session),
}

/// An error on its way to a handler. Most functions return the runtime's [`Error`], which converts to this.
pub struct Failure(Box<Details>);

struct Details {
    error: Error,
    /// The code to return, if it is not the one for the error's kind.
    code: Option<c_int>,
    errhandler_owner: Option<Owner>,
    handler: Option<Errhandler>,
}

impl From<Error> for Failure {
    #[cold]
    #[inline(never)]
    fn from(error: Error) -> Self {
        Self(Box::new(Details { error, code: None, errhandler_owner: None, handler: None }))
    }
}

impl Failure {
    /// Passes on the code that one of the program's callbacks returned.
    pub fn from_callback(code: c_int, callback: &str) -> Result<(), Self> {
        if code == MPI_SUCCESS {
            return Ok(());
        }
        Err(Self::from(Error::new(ErrorKind::Other, format!("{callback} returned {code}"))).with_code(code))
    }

    #[must_use]
    pub fn with_code(mut self, code: c_int) -> Self {
        self.0.code = Some(code);
        self
    }

    /// Names the object whose handler serves, when it is not among the call's arguments.
    #[must_use]
    pub fn on(mut self, errhandler_owner: ErrhandlerOwner) -> Self {
        self.0.errhandler_owner = Some(Owner::new(errhandler_owner));
        self
    }

    /// The same failure, as one among several requests.
    #[must_use]
    pub fn in_status(self) -> Self {
        self.with_code(MPI_ERR_IN_STATUS.get())
    }

    /// Names the handler, when the call has destroyed the object that it belonged to.
    #[must_use]
    pub fn through(mut self, handler: Errhandler) -> Self {
        self.0.handler = Some(handler);
        self
    }

    /// For a caller that has no error handler.
    pub fn into_error(self) -> Error {
        self.0.error
    }

    /// A code that stands for the failure.
    pub fn code(&self, call: &'static str) -> c_int {
        let Details { error, code, .. } = &*self.0;
        code.unwrap_or_else(|| {
            code::record(code::class_of_kind(error.kind()), error.clone().during(call).to_string())
        })
    }
}

/// Calls the error handler, and gives the code for the call to return.
#[cold]
#[inline(never)]
pub fn report(call: &'static str, errhandler_owner: ErrhandlerOwner, failure: Failure) -> c_int {
    let code = failure.code(call);
    let Details { error, errhandler_owner: named, handler, .. } = *failure.0;
    // A freed communicator that the call names is a bad argument, even if an operation still keeps it.
    let is_freed = |comm| CommObject::find(comm).is_some_and(|object| !object.is_valid());
    let errhandler_owner = if matches!(errhandler_owner, ErrhandlerOwner::Comm(comm) if is_freed(comm)) {
        ErrhandlerOwner::None
    } else {
        errhandler_owner
    };
    let (usual, errhandler_owner) =
        named.as_ref().map_or(errhandler_owner, Owner::errhandler_owner).handler();
    invoke(handler.unwrap_or(usual), errhandler_owner, code, &format!("failed in {call}: {}", error.cause()))
}

/// Calls the error handler of `errhandler_owner`. `message` says what this rank did, in case that ends the job.
pub fn raise(errhandler_owner: ErrhandlerOwner, code: c_int, message: &str) {
    let (handler, errhandler_owner) = errhandler_owner.handler();
    invoke(handler, errhandler_owner, code, message);
}

fn invoke(handler: Errhandler, errhandler_owner: ErrhandlerOwner, code: c_int, message: &str) -> c_int {
    match handler {
        Errhandler::Return | Errhandler::Throw => code,
        Errhandler::Fatal | Errhandler::Abort => {
            let class = code::class_of(code).filter(|class| (1..=LAST_CLASS.get()).contains(class));
            lull_core::abort(class.unwrap_or(MPI_ERR_OTHER.get()), message)
        }
        Errhandler::User(user) => match errhandler_owner {
            ErrhandlerOwner::Comm(handle)
            | ErrhandlerOwner::File(handle)
            | ErrhandlerOwner::Win(handle)
            | ErrhandlerOwner::Session(handle) => showing_handles(|| user.call(handle, code)),
            ErrhandlerOwner::None => unreachable!("a user's handler belongs to an object"),
        },
    }
}

impl ErrhandlerOwner {
    /// The handler, and the object that it belongs to.
    fn handler(self) -> (Errhandler, Self) {
        let of = |comm| Some((CommObject::find(comm)?.errhandler.lock().clone()?, Self::Comm(comm)));
        let own = match self {
            Self::File(file) => Some((handler_of_file(file), self)),
            Self::Win(win) if let Some(handler) = handler_of_win(win) => Some((handler, self)),
            Self::Comm(comm) if CommObject::find(comm).is_some() => of(comm),
            Self::Session(handle) if let Some(session) = Session::find(handle) => {
                Some((session.errhandler.lock().clone(), self))
            }
            // MPI 4 gives errors without an object to MPI_COMM_SELF.
            Self::Comm(_) | Self::Win(_) | Self::Session(_) | Self::None => of(MPI_COMM_SELF.get()),
        };
        // Programs built for MPICH expect that of MPI_COMM_WORLD wherever they have set none.
        own.or_else(|| of(MPI_COMM_WORLD.get())).unwrap_or((Errhandler::Fatal, self))
    }
}

#[cold]
#[inline(never)]
pub fn null_argument(call: &'static str, errhandler_owner: ErrhandlerOwner, name: &'static CStr) -> c_int {
    report(call, errhandler_owner, null_pointer(name.into()).into())
}

#[cold]
#[inline(never)]
pub fn not_offered(call: &'static str) -> c_int {
    let error =
        Error::new(ErrorKind::Unsupported, "this is another MPI's extension, which lull does not offer");
    report(call, ErrhandlerOwner::None, error.into())
}

/// Stands around the body of each call. A panic means that the library's state cannot be trusted, so it ends the
/// job; a C++ exception from a callback passes.
pub struct PanicGuard(pub &'static str);

impl PanicGuard {
    #[inline(always)]
    pub fn leave(self) {
        std::mem::forget(self);
    }
}

impl Drop for PanicGuard {
    #[cold]
    #[inline(never)]
    fn drop(&mut self) {
        if std::thread::panicking() {
            lull_core::abort(
                MPI_ERR_INTERN.get(),
                &format!("panicked in {}, which is a bug in lull", self.0),
            );
        }
    }
}
