//! The untyped core under the safe API, the C library and MPI-IO.
//!
//! It is public for lull's own crates only, and may change in any release.

pub mod attribute;
pub mod coll;
pub mod datatype;
pub mod info;
pub mod op;
pub mod user_errors;

pub use datatype::{Buffer, Datatype, Predefined};
pub use info::Info;
pub use op::{Builtin, Op, Reducer};
