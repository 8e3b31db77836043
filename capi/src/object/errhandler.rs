//! Error handlers.

use std::fmt::Display;
use std::sync::Arc;

use crate::prelude::*;

static HANDLERS: SharedTable<UserHandler> = Table::new(Class::Errhandler);

#[derive(Clone)]
pub enum Errhandler {
    Fatal,
    Abort,
    Return,
    User(Arc<Shared<UserHandler>>),
}

pub struct UserHandler {
    /// The objects that it is for.
    class: Class,
    pub function: MPI_Comm_errhandler_function,
}

impl Errhandler {
    pub fn create(class: Class, function: Option<MPI_Comm_errhandler_function>) -> Result<MPI_Errhandler> {
        let Some(function) = function else {
            fail!(Arg, "the handler's function is NULL, but must be a function")
        };
        Shared::create(&HANDLERS, UserHandler { class, function })
    }
}

impl Kind for Errhandler {
    type Small = MPI_Errhandler;
    type Large = MPI_Errhandler;
    type Value = Self;

    fn read(raw: i64, name: impl Display) -> Result<Self> {
        Ok(match raw as MPI_Errhandler {
            MPI_ERRORS_ARE_FATAL => Self::Fatal,
            MPI_ERRORS_ABORT => Self::Abort,
            MPI_ERRORS_RETURN => Self::Return,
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
            Self::Fatal => MPI_ERRORS_ARE_FATAL,
            Self::Abort => MPI_ERRORS_ABORT,
            Self::Return => MPI_ERRORS_RETURN,
            Self::User(user) => user.give_out(),
        }))
    }
}

impl In<Errhandler> {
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
