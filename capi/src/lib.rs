//! lull's C library, with MPICH's ABI and the standard one. Entry points convert their arguments, call the runtime
//! and report; MPI's logic is not here.
//!
//! # Declaring a function
//!
//! A `pub fn` under `api` whose name begins with `MPI` is a declaration. The build script reads its signature
//! and writes the `MPI_` and `PMPI_` symbols; the same reading yields `mpi.h`, Fortran's
//! bindings and the coverage page.
//!
//! ```ignore
//! pub fn MPI_Comm_size(comm: In<Comm>, size: Out<Natural>) -> Result<()> {
//!     size.set(comm.get()?.size())
//! }
//! ```
//!
//! - Parameters are the types of `param`, or plain C types. They carry their name and are checked when they are
//!   read, since many matter only on some ranks.
//! - If a parameter is wider in MPI's large-count interface, as `param::Count` is, the function gets a `_c` form.
//! - A last parameter of type `Form` adds the non-blocking and persistent forms of a collective.
//! - `#[doc(alias = "MPI_Old_name")]` exports the function under that name too; a `_c` form needs its own.
//! - A constant that differs between the ABIs is an `abi::PerAbi`. Handles in memory differ too, so they travel
//!   only in `param::Out` and `param::Array`.
//! - A function returns a C value, or a `Result` whose error goes to the handler of its first communicator or file.
//!
//! # Safety
//!
//! The exported functions are `unsafe`: their callers promise what the MPI standard asks, namely that each pointer
//! which matters is valid for as long as the operation needs it, and that no object is freed during a call that uses
//! it. Only those functions can make the parameter types, which is why the types' methods are safe.

#![allow(non_snake_case)]

mod abi;
mod allocator;
mod api;
mod exports;
mod failure;
mod guests;
mod object;
mod param;
mod program;

/// What the declarations need.
mod prelude {
    pub use std::ffi::{c_char, c_double, c_int, c_void};

    pub use lull_core::{Buffer, Comm, Datatype, Group, Info, Op, ProgressEngine, Request, Runtime};
    pub use lull_core::{Error, ErrorKind, Result, fail};

    pub use crate::abi::*;
    pub use crate::failure::{ErrhandlerOwner, Failure};
    pub use crate::object::*;
    pub use crate::param::*;
}
