//! The untyped core under the safe API, the C library and MPI-IO.
//!
//! It is public for lull's own crates only, and may change in any release.

pub mod datatype;
pub mod op;

pub use datatype::{Buffer, Datatype, Predefined};
pub use op::{Builtin, Op, Reducer};
