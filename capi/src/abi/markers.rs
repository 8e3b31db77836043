//! The common blocks that hold Fortran's `MPI_IN_PLACE` and its like, and pointers to each of those.
//!
//! Intel's Fortran library expects them here, and MPICH's and lull's have the same blocks. A program has copies of its
//! own, which the loader puts in their place, for the pointers too. They lie in `.data` so that a shared library that is
//! linked to this one makes no copy.

#![allow(non_upper_case_globals)]

use std::ffi::c_char;

use super::*;

const STATUS: usize = MPI_F_STATUS_SIZE.0 as usize;

/// The linker warns of a block that is less aligned than a compiler's, and the loader of one that is larger. Only a
/// section of its own aligns it without padding it.
macro_rules! blocks {
    ($($name:ident: $type:ty = $value:expr;)*) => {$(
        std::arch::global_asm!(concat!(".pushsection .data.", stringify!($name), ",\"aw\"\n.balign 64\n.popsection"));
        #[unsafe(no_mangle)]
        #[unsafe(link_section = concat!(".data.", stringify!($name)))]
        static mut $name: $type = $value;
    )*};
}

blocks! {
    mpipriv1_: [c_int; 2 + STATUS] = [0; _];
    mpipriv2_: [c_int; STATUS + 1] = [0; _];
    mpiprivc_: [c_char; 2] = [0; _];
    mpifcmb5_: c_int = 0;
    mpifcmb9_: c_int = 0;
    mpifcmba_: c_int = 0;
    MPIR_F08_MPI_BOTTOM: c_int = 0;
    MPIR_F08_MPI_IN_PLACE: c_int = 0;
    MPIR_F08_MPI_STATUS_IGNORE_OBJ: [c_int; STATUS] = [0; _];
    MPIR_F08_MPI_STATUSES_IGNORE_OBJ: [c_int; STATUS] = [0; _];
}

/// MPICH's library may store the same values again.
macro_rules! pointers {
    ($($name:ident = $block:ident + $bytes:expr;)*) => {$(
        #[unsafe(no_mangle)]
        static mut $name: *mut u8 = (&raw mut $block).cast::<u8>().wrapping_add($bytes);
    )*};
}

pointers! {
    MPIR_F_MPI_BOTTOM = mpipriv1_ + 0;
    MPIR_F_MPI_IN_PLACE = mpipriv1_ + 4;
    MPI_F_STATUS_IGNORE = mpipriv1_ + 8;
    MPI_F_STATUSES_IGNORE = mpipriv2_ + 0;
    MPI_F_ERRCODES_IGNORE = mpipriv2_ + 4 * STATUS;
    MPI_F_ARGVS_NULL = mpiprivc_ + 0;
    MPI_F_ARGV_NULL = mpiprivc_ + 1;
    MPIR_F_MPI_UNWEIGHTED = mpifcmb5_ + 0;
    MPIR_F_MPI_WEIGHTS_EMPTY = mpifcmb9_ + 0;
    MPIR_F_MPI_BUFFER_AUTOMATIC = mpifcmba_ + 0;
    MPI_F08_STATUS_IGNORE = MPIR_F08_MPI_STATUS_IGNORE_OBJ + 0;
    MPI_F08_STATUSES_IGNORE = MPIR_F08_MPI_STATUSES_IGNORE_OBJ + 0;
}

/// The libraries of MPICH 3 and Intel take `MPI_ARGV_NULL` for a list that ends at once.
///
/// # Safety
/// No other thread has returned from its first call yet.
pub(super) unsafe fn blank_argv_null() {
    // SAFETY: the caller's promise, and it points into a block.
    unsafe { *MPI_F_ARGV_NULL = b' ' };
}

#[unsafe(no_mangle)]
static mut MPIR_F_NeedInit: c_int = 1;

/// Other Fortran libraries call this to have the pointers set, and then clear that flag.
#[unsafe(no_mangle)]
extern "C" fn mpirinitf_() {}
