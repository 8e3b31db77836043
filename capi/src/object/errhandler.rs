//! Error handlers.

use std::fmt::Display;
use std::sync::{Arc, OnceLock};

use crate::prelude::*;

#[allow(non_camel_case_types)]
pub type MPI_Session_errhandler_function = MPI_Comm_errhandler_function;

static HANDLERS: SharedTable<UserHandler> = Table::new(Class::Errhandler);

#[derive(Clone)]
pub enum Errhandler {
    Fatal,
    Abort,
    Return,
    /// Returns too, and the C++ bindings then throw.
    Throw,
    User(Arc<Shared<UserHandler>>),
}

pub struct UserHandler {
    /// The objects that it is for.
    class: Class,
    function: HandlerFunction,
    /// What calls the function, if that is in C++.
    pub proxy: OnceLock<MPII_Errhandler_proxy>,
}

pub enum HandlerFunction {
    Plain(MPI_Comm_errhandler_function),
    WithState(MPIX_Errhandler_function_x, ExtraState),
}

impl UserHandler {
    /// Calls it for an object of its class, and gives the code for the failed call to return.
    pub fn call(&self, handle: c_int, code: c_int) -> c_int {
        let mut place =
            if self.class == Class::File { HandlePlace::pointer(handle) } else { HandlePlace::new(handle) };
        let (place, mut changed) = (place.address(), code);
        // SAFETY: the program gave this callback for this type of handle.
        unsafe {
            match self.function {
                HandlerFunction::Plain(function) if let Some(proxy) = self.proxy.get() => {
                    let kind = CXX_HANDLER_KINDS.iter().position(|&class| class == self.class).unwrap_or(0);
                    proxy(kind as c_int, place, &mut changed, function);
                    // The C++ bindings would call the handler again for any other code.
                    return MPI_SUCCESS;
                }
                HandlerFunction::Plain(function) => function(place, &mut changed),
                HandlerFunction::WithState(function, ref state) => {
                    function(handle as WideHandle, code, state.address())
                }
            }
        }
        // Programs written for MPICH clear a file's error in this way.
        if self.class == Class::File { changed } else { code }
    }
}

/// The classes in the order by which the C++ bindings number them.
const CXX_HANDLER_KINDS: [Class; 3] = [Class::Comm, Class::File, Class::Win];

impl Errhandler {
    pub fn create(class: Class, function: Option<MPI_Comm_errhandler_function>) -> Result<MPI_Errhandler> {
        Self::create_any(class, function.map(HandlerFunction::Plain))
    }

    pub fn create_any(class: Class, function: Option<HandlerFunction>) -> Result<MPI_Errhandler> {
        let Some(function) = function else {
            fail!(Arg, "the handler's function is NULL, but must be a function")
        };
        Shared::create(&HANDLERS, UserHandler { class, function, proxy: OnceLock::new() })
    }
}

impl Kind for Errhandler {
    type Small = MPI_Errhandler;
    type Large = MPI_Errhandler;
    type Value = Self;
    const IS_HANDLE: bool = true;

    fn read(raw: i64, name: impl Display) -> Result<Self> {
        Ok(match raw as MPI_Errhandler {
            handle if handle == MPI_ERRORS_ARE_FATAL => Self::Fatal,
            handle if handle == MPI_ERRORS_ABORT => Self::Abort,
            handle if handle == MPI_ERRORS_RETURN => Self::Return,
            ERRORS_THROW_EXCEPTIONS => Self::Throw,
            _ => match Shared::find(&HANDLERS, raw) {
                Some(user) => Self::User(user),
                None => return Err(HANDLERS.refuse(raw, name, MPI_ERRHANDLER_NULL.into())),
            },
        })
    }
}

impl Emit for Errhandler {
    type Given = Self;

    fn emit(handler: Self) -> Result<i64> {
        Ok(i64::from(match handler {
            Self::Fatal => MPI_ERRORS_ARE_FATAL.get(),
            Self::Abort => MPI_ERRORS_ABORT.get(),
            Self::Return => MPI_ERRORS_RETURN.get(),
            Self::Throw => ERRORS_THROW_EXCEPTIONS,
            Self::User(user) => user.give_out(),
        }))
    }
}

impl In<Errhandler> {
    /// Like [`of`](Self::of), but `MPI_ERRHANDLER_NULL` is none.
    pub fn unless_null(self, class: Class) -> Result<Option<Errhandler>> {
        (self.raw() != MPI_ERRHANDLER_NULL.into()).then(|| self.of(class)).transpose()
    }

    /// The handler, which must suit objects of `class`.
    pub fn of(self, class: Class) -> Result<Errhandler> {
        match self.get()? {
            Errhandler::User(user) if user.class != class => {
                fail!(
                    Arg,
                    "{} was made for an MPI_{:?}, but must be for an MPI_{class:?}",
                    self.name(),
                    user.class
                )
            }
            handler => Ok(handler),
        }
    }
}
