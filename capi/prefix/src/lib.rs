//! The C and Fortran libraries and their toolchain, which the `lull` command carries and unpacks in two places.
//!
//! - The *prefix* is what programs are built against. Its path ends up in them, so it is permanent and all nodes see it.
//! - The *cache* holds the library on a host's own disk, for the ranks of `lull run`. Nothing refers to it after a job.

#![forbid(unsafe_code)]

mod cache;
mod files;
mod modules;
mod prefix;
mod run_path;
mod trust;

use std::borrow::Cow;

pub use cache::library_folder;
pub use files::without_soft_size_limit;
pub use modules::fortran_modules;
pub use prefix::{holds_own_library, install};
pub use run_path::run_path;
pub use trust::trusted_path;

/// Names this build's files.
const BUILD: &str = env!("LULL_PREFIX_ID");
const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libmpi.so"));
const FORTRAN: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libmpifort.so"));

/// The name of the library with MPICH's ABI.
pub const MPICH_LIBRARY: &str = "libmpi.so.12";
/// The name of the library with the standard ABI.
pub const STANDARD_LIBRARY: &str = "libmpi_abi.so.1";
/// The name of the Fortran library.
pub const FORTRAN_LIBRARY: &str = "libmpifort_lull.so.1";
const LIBRARIES: [&str; 3] = [MPICH_LIBRARY, STANDARD_LIBRARY, FORTRAN_LIBRARY];
/// Other names of the libraries. They are links, since the loader would take a copy for a second library.
const ALIASES: [(&str, &str); 4] = [
    ("libmpifort.so", FORTRAN_LIBRARY),
    ("libmpich.so.12", MPICH_LIBRARY),
    ("libmpi.so", MPICH_LIBRARY),
    ("libmpi_abi.so", STANDARD_LIBRARY),
];

/// The library as it was built.
fn built(name: &str) -> &'static [u8] {
    if name == FORTRAN_LIBRARY { FORTRAN } else { LIBRARY }
}

/// The two C libraries differ only in the name within them, which programs record when they are linked.
fn library(name: &str) -> Cow<'static, [u8]> {
    let (mut library, width) = (Cow::Borrowed(built(name)), STANDARD_LIBRARY.len());
    if name == MPICH_LIBRARY {
        // The table of dynamic names comes before any code or data.
        let start = library.windows(width).position(|bytes| bytes == STANDARD_LIBRARY.as_bytes());
        library.to_mut()[start.expect("the library is linked with that name")..][..width]
            .copy_from_slice(format!("{name:\0<width$}").as_bytes());
    }
    library
}
