//! What Fortran and C++ libraries expect of the C library beneath them, beyond `mpi.h`.

use super::*;

/// How a language stores an attribute.
pub const ATTRIBUTE_ADDRESS: c_int = 0;
pub const ATTRIBUTE_AINT: c_int = 1;
pub const ATTRIBUTE_INT: c_int = 3;

pub const ERRORS_THROW_EXCEPTIONS: MPI_Errhandler = 0x5400_0002;

#[unsafe(no_mangle)]
pub static MPIR_fortran_true: MPI_Fint = 1;
#[unsafe(no_mangle)]
pub static MPIR_fortran_false: MPI_Fint = 0;
// The same, as Intel and MPICH 3.2 call them.
#[unsafe(no_mangle)]
static MPII_F_TRUE: MPI_Fint = MPIR_fortran_true;
#[unsafe(no_mangle)]
static MPII_F_FALSE: MPI_Fint = MPIR_fortran_false;
#[unsafe(no_mangle)]
static MPIR_F_TRUE: MPI_Fint = MPIR_fortran_true;
#[unsafe(no_mangle)]
static MPIR_F_FALSE: MPI_Fint = MPIR_fortran_false;

// A proxy is a binding's C function that calls a callback in the binding's language.
pub type MPII_Copy_proxy = unsafe extern "C-unwind" fn(
    callback: MPI_Copy_function,
    owner: WideHandle,
    keyval: c_int,
    extra_state: *mut c_void,
    kind: c_int,
    value: *mut c_void,
    copy: *mut *mut c_void,
    flag: *mut c_int,
) -> c_int;
pub type MPII_Delete_proxy = unsafe extern "C-unwind" fn(
    callback: MPI_Delete_function,
    owner: WideHandle,
    keyval: c_int,
    kind: c_int,
    value: *mut c_void,
    extra_state: *mut c_void,
) -> c_int;
pub type MPII_Op_proxy =
    unsafe extern "C-unwind" fn(*mut c_void, *mut c_void, c_int, MPI_Datatype, MPI_User_function);
pub type MPII_Errhandler_proxy =
    unsafe extern "C-unwind" fn(c_int, *mut c_void, *mut c_int, MPI_Comm_errhandler_function);

// MPICH 5's bindings give callbacks that carry a state instead.
pub type MPIX_Destructor_function = unsafe extern "C-unwind" fn(*mut c_void);
pub type MPIX_User_function_x =
    unsafe extern "C-unwind" fn(*mut c_void, *mut c_void, MPI_Count, WideHandle, *mut c_void);
pub type MPIX_Errhandler_function_x = unsafe extern "C-unwind" fn(WideHandle, c_int, *mut c_void);
