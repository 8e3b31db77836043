//! MPICH's binary interface: types, constants and exported variables.
//!
//! No other module knows a constant's value or a handle's layout, so another ABI is another version of this one.

#![allow(non_camel_case_types, dead_code)]

mod bindings;
mod constants;
mod encoding;
mod variables;

use std::ffi::{c_int, c_long, c_longlong, c_void};
use std::ptr::without_provenance_mut;

pub use bindings::*;
pub use constants::*;
pub use encoding::*;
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

#[repr(C)]
#[derive(Clone, Copy)]
pub struct MPI_Status {
    count_lo: c_int,
    count_hi_and_cancelled: c_int,
    pub MPI_SOURCE: c_int,
    pub MPI_TAG: c_int,
    pub MPI_ERROR: c_int,
}

pub type MPI_F08_status = MPI_Status;

impl MPI_Status {
    /// What a null or inactive request yields.
    pub const EMPTY: Self = Self::new(MPI_ANY_SOURCE, MPI_ANY_TAG, 0);

    pub const fn new(source: c_int, tag: c_int, bytes: usize) -> Self {
        let mut status =
            Self { count_lo: 0, count_hi_and_cancelled: 0, MPI_SOURCE: source, MPI_TAG: tag, MPI_ERROR: 0 };
        status.set_bytes(bytes);
        status
    }

    pub const fn bytes(&self) -> usize {
        ((self.count_hi_and_cancelled as u32 as u64 >> 1) << 32 | self.count_lo as u32 as u64) as usize
    }

    pub const fn set_bytes(&mut self, bytes: usize) {
        self.count_lo = bytes as c_int;
        self.count_hi_and_cancelled = ((bytes as u64 >> 32) << 1) as c_int | self.count_hi_and_cancelled & 1;
    }

    /// As Fortran's array.
    pub const fn to_integers(self) -> [MPI_Fint; MPI_F_STATUS_SIZE as usize] {
        [self.count_lo, self.count_hi_and_cancelled, self.MPI_SOURCE, self.MPI_TAG, self.MPI_ERROR]
    }

    pub const fn from_integers(integers: [MPI_Fint; MPI_F_STATUS_SIZE as usize]) -> Self {
        let [count_lo, count_hi_and_cancelled, MPI_SOURCE, MPI_TAG, MPI_ERROR] = integers;
        Self { count_lo, count_hi_and_cancelled, MPI_SOURCE, MPI_TAG, MPI_ERROR }
    }

    pub const fn is_cancelled(&self) -> bool {
        self.count_hi_and_cancelled & 1 != 0
    }

    pub const fn set_cancelled(&mut self, cancelled: bool) {
        self.count_hi_and_cancelled = self.count_hi_and_cancelled & !1 | cancelled as c_int;
    }
}

pub const MPI_IN_PLACE: *mut c_void = without_provenance_mut(usize::MAX);
pub const MPI_BUFFER_AUTOMATIC: *mut c_void = without_provenance_mut(usize::MAX - 1);
/// `MPI_STATUSES_IGNORE` has the same value.
pub const MPI_STATUS_IGNORE: *mut MPI_Status = without_provenance_mut(1);
pub const MPI_FILE_NULL: MPI_File = std::ptr::null_mut();

// Callbacks are "C-unwind" so that a C++ exception may pass through the library.
pub type MPI_User_function =
    unsafe extern "C-unwind" fn(*mut c_void, *mut c_void, *mut c_int, *mut MPI_Datatype);
pub type MPI_User_function_c =
    unsafe extern "C-unwind" fn(*mut c_void, *mut c_void, *mut MPI_Count, *mut MPI_Datatype);
pub type MPI_Copy_function =
    unsafe extern "C-unwind" fn(c_int, c_int, *mut c_void, *mut c_void, *mut c_void, *mut c_int) -> c_int;
pub type MPI_Delete_function = unsafe extern "C-unwind" fn(c_int, c_int, *mut c_void, *mut c_void) -> c_int;
/// The first argument points to the handle.
pub type MPI_Comm_errhandler_function = unsafe extern "C-unwind" fn(*mut c_void, *mut c_int, ...);
pub type MPI_File_errhandler_function = MPI_Comm_errhandler_function;
pub type MPI_Win_errhandler_function = MPI_Comm_errhandler_function;
pub type MPI_Datarep_extent_function =
    unsafe extern "C-unwind" fn(MPI_Datatype, *mut MPI_Aint, *mut c_void) -> c_int;
pub type MPI_Datarep_conversion_function = ConversionFunction<c_int>;
pub type MPI_Datarep_conversion_function_c = ConversionFunction<MPI_Count>;
pub type ConversionFunction<Count> = unsafe extern "C-unwind" fn(
    *mut c_void,
    MPI_Datatype,
    Count,
    *mut c_void,
    MPI_Offset,
    *mut c_void,
) -> c_int;
pub type MPI_Grequest_query_function = unsafe extern "C-unwind" fn(*mut c_void, *mut MPI_Status) -> c_int;
pub type MPI_Grequest_free_function = unsafe extern "C-unwind" fn(*mut c_void) -> c_int;
pub type MPI_Grequest_cancel_function = unsafe extern "C-unwind" fn(*mut c_void, c_int) -> c_int;
