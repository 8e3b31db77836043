//! The two binary interfaces, MPICH's and the standard one of MPI 5: types, constants and exported variables.
//!
//! One set of exported functions serves both, and no other module knows a constant's value or a status's layout.
//!
//! A handle is an `int` here and in MPICH's ABI. In the standard ABI it is a pointer that holds that `int` with its
//! sign extended. On a 64-bit Linux either fills one register or stack slot, so an argument is read as an `int` and
//! a value is returned, or passed to a callback, as a [`WideHandle`]. Only handles in memory differ in width.

#![allow(non_camel_case_types, dead_code)]

mod bindings;
mod constants;
mod encoding;
mod intel;
mod markers;
mod mpich_only;
mod per_abi;
mod status;
mod variables;

use std::ffi::{c_int, c_long, c_longlong, c_void};

pub use bindings::*;
pub use constants::*;
pub use encoding::*;
pub use mpich_only::*;
pub use per_abi::*;
pub use status::*;
pub use variables::*;

pub type MPI_Aint = c_long;
pub type MPI_Count = c_longlong;
pub type MPI_Offset = c_longlong;
pub type MPI_Fint = c_int;

pub type MPI_Comm = c_int;
pub type MPI_Datatype = c_int;
pub type MPI_Errhandler = c_int;
pub type MPI_File = *mut c_void;
pub type MPI_Group = c_int;
pub type MPI_Info = c_int;
pub type MPI_Message = c_int;
pub type MPI_Op = c_int;
pub type MPI_Request = c_int;
pub type MPI_Session = c_int;
pub type MPI_Win = c_int;

/// Any handle, as both ABIs can take it by value.
pub type WideHandle = isize;

// The addresses that stand for something.
pub const MPI_IN_PLACE: PerAbi<usize> = PerAbi(usize::MAX, 1);
pub const MPI_BUFFER_AUTOMATIC: PerAbi<usize> = PerAbi(usize::MAX - 1, 2);
/// The number in the handle.
pub const MPI_FILE_NULL: PerAbi = PerAbi(0, 0x118);
/// What `MPI_DUP_FN` is in the standard ABI.
pub const STANDARD_DUP_FN: usize = 1;
/// `MPI_STATUS_IGNORE` and `MPI_STATUSES_IGNORE` are this in MPICH's ABI, and null in the standard one.
pub const LAST_IGNORED_STATUS: usize = 1;

// Callbacks are "C-unwind" so that a C++ exception may pass through the library.
pub type MPI_User_function = unsafe extern "C-unwind" fn(*mut c_void, *mut c_void, *mut c_int, *mut c_void);
pub type MPI_User_function_c =
    unsafe extern "C-unwind" fn(*mut c_void, *mut c_void, *mut MPI_Count, *mut c_void);
pub type MPI_Copy_function = unsafe extern "C-unwind" fn(
    WideHandle,
    c_int,
    *mut c_void,
    *mut c_void,
    *mut c_void,
    *mut c_int,
) -> c_int;
pub type MPI_Delete_function =
    unsafe extern "C-unwind" fn(WideHandle, c_int, *mut c_void, *mut c_void) -> c_int;
pub type MPI_Type_copy_attr_function = MPI_Copy_function;
pub type MPI_Type_delete_attr_function = MPI_Delete_function;
pub type MPI_Win_copy_attr_function = MPI_Copy_function;
pub type MPI_Win_delete_attr_function = MPI_Delete_function;
/// The first argument is a [`HandlePlace`], as is the last of an `MPI_User_function`.
pub type MPI_Comm_errhandler_function = unsafe extern "C-unwind" fn(*mut c_void, *mut c_int, ...);
pub type MPI_File_errhandler_function = MPI_Comm_errhandler_function;
pub type MPI_Win_errhandler_function = MPI_Comm_errhandler_function;
pub type MPI_Datarep_extent_function =
    unsafe extern "C-unwind" fn(WideHandle, *mut MPI_Aint, *mut c_void) -> c_int;
pub type MPI_Datarep_conversion_function = ConversionFunction<c_int>;
pub type MPI_Datarep_conversion_function_c = ConversionFunction<MPI_Count>;
pub type ConversionFunction<Count> = unsafe extern "C-unwind" fn(
    *mut c_void,
    WideHandle,
    Count,
    *mut c_void,
    MPI_Offset,
    *mut c_void,
) -> c_int;
pub type MPI_Grequest_query_function = unsafe extern "C-unwind" fn(*mut c_void, *mut MPI_Status) -> c_int;
pub type MPI_Grequest_free_function = unsafe extern "C-unwind" fn(*mut c_void) -> c_int;
pub type MPI_Grequest_cancel_function = unsafe extern "C-unwind" fn(*mut c_void, c_int) -> c_int;
