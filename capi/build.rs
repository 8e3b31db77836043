//! Writes the exported symbols for the functions declared under `src/api`.

use std::path::{Path, PathBuf};
use std::{env, fs};

fn main() {
    let api = lull_capi_generator::Api::read(Path::new("."));
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    fs::write(out.join("exports.rs"), api.exports()).expect("OUT_DIR is writable");
    println!("cargo::rerun-if-changed=src");
    // The longer of the library's two names, which `lull-prefix` overwrites in the copy that has the other.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libmpi_abi.so.1");
    // Exit handlers and threads may outlast `MPI_Finalize`, and so a `dlclose`.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    // `MPI_X` reaches `PMPI_X` by a direct jump. A full -Bsymbolic would break the exported variables.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-Bsymbolic-functions");
}
