//! What only Intel's Fortran library expects of the C library.

use super::*;

/// Reductions are called alike in every language.
#[unsafe(no_mangle)]
extern "C" fn MPII_Op_set_f08(_op: MPI_Op) {}

#[unsafe(no_mangle)]
extern "C" fn impi_malloc(size: usize) -> *mut c_void {
    // SAFETY: any size may be asked for.
    unsafe { libc::malloc(size) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn impi_realloc(block: *mut c_void, size: usize) -> *mut c_void {
    // SAFETY: the block is null, or from one of these functions.
    unsafe { libc::realloc(block, size) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn impi_free(block: *mut c_void) {
    // SAFETY: as above.
    unsafe { libc::free(block) }
}
