//! Turns the C library's declarations into exported symbols, `mpi.h`, the Fortran bindings and the coverage page.
//!
//! A declaration is a plain Rust function under `capi/src/api` whose name begins with `MPI`; the library's
//! crate documentation gives the rules. This crate runs in build scripts, so it reports a mistake by panicking.

#![forbid(unsafe_code)]

mod ctype;
mod exports;
mod fortran;
mod read;
mod text;
mod vendor;

use std::path::PathBuf;

use ctype::CType;

/// Everything that the C library offers.
pub struct Api {
    functions: Vec<Function>,
    constants: Vec<Constant>,
    /// The package's folder, which has the templates.
    root: PathBuf,
}

impl Api {
    fn template(&self, name: &str) -> String {
        read::contents(&self.root.join(name))
    }
}

/// An integer constant of the header.
struct Constant {
    name: String,
    /// Its C type, unless that is `int`.
    ctype: Option<String>,
    /// Its value as C writes it in MPICH's ABI, and in the standard one if that has it.
    mpich: String,
    standard: Option<String>,
}

/// One C function: a declaration under one of its names, in one form and at one count width.
struct Function {
    name: String,
    chapter: String,
    /// The path of the Rust function.
    body: String,
    params: Vec<Param>,
    /// The Rust expression for each argument of the body.
    arguments: Vec<String>,
    /// What it returns in place of an error code.
    returns: Option<CType>,
}

/// One parameter of a C function.
struct Param {
    name: String,
    ctype: CType,
    /// Its type in the declaration, as `In` and `Comm` for `In<Comm>`. Both are empty for a plain C type.
    wrapper: String,
    kind: String,
    /// Whether a null pointer is refused before the body runs.
    required: bool,
    /// An expression for the object whose error handler serves the call, if this parameter names one.
    errhandler_owner: Option<String>,
}
