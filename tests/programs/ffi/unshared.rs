//! Built without the feature `ffi`, it starts both its own runtime and the C library's: `unshared c|rust`, which is first.

use std::ffi::c_int;

use libloading::os::unix::Library;

fn main() -> lull_mpi::Result<()> {
    // SAFETY: the launcher has preloaded the library, whose function has this type and takes null pointers.
    let init = unsafe { *Library::this().get::<extern "C" fn(usize, usize) -> c_int>(b"MPI_Init").unwrap() };
    if std::env::args().any(|it| it == "c") {
        init(0, 0);
    }
    lull_mpi::init()?;
    init(0, 0);
    Ok(())
}
