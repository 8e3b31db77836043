//! The variables that the library exports.

use super::*;

/// A pointer that stands for something, and is compared but not followed. It is a variable in MPICH's ABI,
/// and the constant `STANDARD` in the other.
#[repr(transparent)]
pub struct Marker<const STANDARD: usize>(*const c_int);

// SAFETY: it is never followed.
unsafe impl<const STANDARD: usize> Sync for Marker<STANDARD> {}

impl<const STANDARD: usize> Marker<STANDARD> {
    pub fn is(&self, pointer: *const c_int) -> bool {
        pointer.addr() == PerAbi(self.0.addr(), STANDARD).get()
    }
}

static PLACES: [c_int; 3] = [0; 3];

#[unsafe(no_mangle)]
pub static MPI_UNWEIGHTED: Marker<10> = Marker(&PLACES[0]);
#[unsafe(no_mangle)]
pub static MPI_WEIGHTS_EMPTY: Marker<11> = Marker(&PLACES[1]);
#[unsafe(no_mangle)]
pub static MPI_T_PVAR_ALL_HANDLES: Marker<1> = Marker(&PLACES[2]);

// The `mpi_f08` module of MPICH 4 reads these, and has copies of its own that may take their place.
#[unsafe(no_mangle)]
static mut MPIR_C_MPI_UNWEIGHTED: *const c_int = std::ptr::null();
#[unsafe(no_mangle)]
static mut MPIR_C_MPI_WEIGHTS_EMPTY: *const c_int = std::ptr::null();

/// # Safety
/// No other thread has returned from its first call yet.
pub(super) unsafe fn publish_markers() {
    // SAFETY: the caller's promise.
    unsafe {
        (MPIR_C_MPI_UNWEIGHTED, MPIR_C_MPI_WEIGHTS_EMPTY) = (MPI_UNWEIGHTED.0, MPI_WEIGHTS_EMPTY.0);
        super::markers::blank_argv_null();
    }
}

/// What `MPI_DUP_FN` expands to: the copy callback that shares the value.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn MPIR_Dup_fn(
    _object: WideHandle,
    _keyval: c_int,
    _extra_state: *mut c_void,
    value_in: *mut c_void,
    value_out: *mut c_void,
    flag: *mut c_int,
) -> c_int {
    // SAFETY: the caller of a copy callback provides both places.
    unsafe { (*value_out.cast(), *flag) = (value_in, 1) };
    MPI_SUCCESS
}
