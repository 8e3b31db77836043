//! Array sections as buffers. The standard treats one as if its elements lay side by side.

use std::ffi::{CStr, CString, c_char};

use crate::constants::{MPI_COMM_SELF, MPI_ERR_BUFFER, MPI_NO_OP, MPI_SUCCESS};
use crate::descriptor::Section;
use crate::{Address, read};

unsafe extern "C" {
    fn PMPII_Section_type(
        call: *const c_char,
        name: *const c_char,
        element: i64,
        rank: i32,
        dimensions: *const [isize; 2],
        count: i64,
        datatype: i32,
        newtype: *mut i32,
    ) -> i32;
    fn PMPII_Error_code(class: i32, message: *const c_char) -> i32;
    fn PMPI_Type_free(datatype: Address) -> i32;
    fn PMPI_Comm_call_errhandler(comm: i32, code: i32) -> i32;
    fn PMPI_File_call_errhandler(file: Address, code: i32) -> i32;
    fn PMPI_Session_call_errhandler(session: i32, code: i32) -> i32;
    fn PMPI_Win_call_errhandler(win: i32, code: i32) -> i32;
}

/// The object whose error handler serves a call.
pub enum Owner {
    None,
    Comm(i32),
    File(i32),
    Session(i32),
    Win(i32),
}

impl Owner {
    /// Calls the handler, and gives the code for the call to return.
    pub fn raise(self, code: i32) -> i32 {
        // SAFETY: the C library checks the handle.
        unsafe {
            match self {
                Self::None => PMPI_Comm_call_errhandler(MPI_COMM_SELF, code),
                Self::Comm(comm) => PMPI_Comm_call_errhandler(comm, code),
                Self::File(file) => PMPI_File_call_errhandler(file as Address, code),
                Self::Session(session) => PMPI_Session_call_errhandler(session, code),
                Self::Win(win) => PMPI_Win_call_errhandler(win, code),
            }
        };
        code
    }
}

pub unsafe fn first_element(descriptor: Address) -> Address {
    // SAFETY: the caller's promise. Every descriptor begins with it.
    unsafe { read(descriptor) }
}

/// The count of an origin buffer, which `MPI_NO_OP` leaves unused.
pub unsafe fn unless_no_op(op: Address, count: Address) -> Address {
    static NONE: i64 = 0;
    // SAFETY: the caller's promise.
    if unsafe { read::<i32>(op) } == MPI_NO_OP { (&raw const NONE).cast_mut().cast() } else { count }
}

/// The address of a buffer that only plain memory can be, or the code of an error.
pub unsafe fn contiguous(call: &str, name: &str, descriptor: Address) -> Result<Address, i32> {
    // SAFETY: the caller's promise.
    unsafe {
        match Section::of(descriptor) {
            None => Ok(first_element(descriptor)),
            Some(_) => {
                Err(refusal(format!("{call}: {name} is a section with gaps, but must be a contiguous array")))
            }
        }
    }
}

/// The code of an error about a buffer.
pub fn refusal(message: String) -> i32 {
    // SAFETY: the message outlives the call.
    unsafe { PMPII_Error_code(MPI_ERR_BUFFER, CString::new(message).unwrap_or_default().as_ptr()) }
}

/// A buffer with its count and datatype. For a section they become one item of a datatype that skips the gaps, which
/// the operation keeps for as long as it needs it.
pub struct Typed<Count> {
    first: Address,
    count: Count,
    datatype: i32,
    is_section: bool,
}

impl<Count: Copy + From<i32> + Into<i64>> Typed<Count> {
    pub unsafe fn new(
        call: &CStr,
        name: &CStr,
        descriptor: Address,
        count: Address,
        datatype: Address,
    ) -> Result<Self, i32> {
        // SAFETY: the caller's promise.
        let (first, section, count, datatype) = unsafe {
            (first_element(descriptor), Section::of(descriptor), read::<Count>(count), read(datatype))
        };
        let Some(Section { element, dimensions, .. }) = section.filter(|_| count.into() > 0) else {
            return Ok(Self { first, count, datatype, is_section: false });
        };
        let (rank, mut newtype) = (dimensions.len() as i32, 0);
        let (call, name, dimensions) = (call.as_ptr(), name.as_ptr(), dimensions.as_ptr());
        // SAFETY: all of it outlives the call.
        match unsafe {
            PMPII_Section_type(
                call,
                name,
                element as i64,
                rank,
                dimensions,
                count.into(),
                datatype,
                &mut newtype,
            )
        } {
            MPI_SUCCESS => Ok(Self { first, count: 1.into(), datatype: newtype, is_section: true }),
            code => Err(code),
        }
    }

    pub fn arguments(&mut self) -> (Address, Address, Address) {
        (self.first, (&raw mut self.count).cast(), (&raw mut self.datatype).cast())
    }
}

impl<Count> Drop for Typed<Count> {
    fn drop(&mut self) {
        if self.is_section {
            // SAFETY: it is a handle's place.
            unsafe { PMPI_Type_free((&raw mut self.datatype).cast()) };
        }
    }
}
