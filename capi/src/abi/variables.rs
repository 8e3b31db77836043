//! The variables that the library exports.

use super::*;

/// A pointer that stands for something, and is compared but not followed.
#[repr(transparent)]
pub struct Marker(*const c_int);

// SAFETY: it is never followed.
unsafe impl Sync for Marker {}

impl Marker {
    pub fn is(&self, pointer: *const c_int) -> bool {
        self.0 == pointer
    }
}

static PLACES: [c_int; 3] = [0; 3];

#[unsafe(no_mangle)]
pub static MPI_UNWEIGHTED: Marker = Marker(&PLACES[0]);
#[unsafe(no_mangle)]
pub static MPI_WEIGHTS_EMPTY: Marker = Marker(&PLACES[1]);
#[unsafe(no_mangle)]
pub static MPI_T_PVAR_ALL_HANDLES: Marker = Marker(&PLACES[2]);

// A Fortran binding sets these when it starts.
#[unsafe(no_mangle)]
pub static mut MPI_F_STATUS_IGNORE: *mut MPI_Fint = std::ptr::null_mut();
#[unsafe(no_mangle)]
pub static mut MPI_F_STATUSES_IGNORE: *mut MPI_Fint = std::ptr::null_mut();

#[unsafe(no_mangle)]
static mut MPIR_F08_MPI_STATUS_IGNORE_OBJ: MPI_F08_status = MPI_Status::EMPTY;
#[unsafe(no_mangle)]
static mut MPIR_F08_MPI_STATUSES_IGNORE_OBJ: MPI_F08_status = MPI_Status::EMPTY;
#[unsafe(no_mangle)]
pub static mut MPI_F08_STATUS_IGNORE: *mut MPI_F08_status = &raw mut MPIR_F08_MPI_STATUS_IGNORE_OBJ;
#[unsafe(no_mangle)]
pub static mut MPI_F08_STATUSES_IGNORE: *mut MPI_F08_status = &raw mut MPIR_F08_MPI_STATUSES_IGNORE_OBJ;

/// What `MPI_DUP_FN` expands to: the copy callback that shares the value.
#[unsafe(no_mangle)]
unsafe extern "C" fn MPIR_Dup_fn(
    _object: c_int,
    _keyval: c_int,
    _extra_state: *mut c_void,
    value_in: *mut c_void,
    value_out: *mut *mut c_void,
    flag: *mut c_int,
) -> c_int {
    // SAFETY: the caller of a copy callback provides both places.
    unsafe { (*value_out, *flag) = (value_in, 1) };
    MPI_SUCCESS
}
