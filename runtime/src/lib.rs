//! An MPI runtime that is as fast as polling when messages flow, and asleep when they don't.

mod error;
#[doc(hidden)]
pub mod raw;

pub use error::{Error, ErrorKind, Result};
