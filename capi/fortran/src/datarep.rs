//! The callbacks of a data representation.

use std::mem::transmute;

use crate::constants::{MPI_ERR_CONVERSION, MPI_SUCCESS};
use crate::{Address, export, read};

type Conversion<Count> =
    unsafe extern "C" fn(Address, *mut i32, *mut Count, Address, *mut i64, *mut i64, *mut i32);
type Extent = unsafe extern "C" fn(*mut i32, *mut i64, *mut i64, *mut i32);

/// What the C library passes to the functions here, as their state.
pub struct Callbacks {
    /// For reading, and for writing.
    conversions: [Address; 2],
    extent: Address,
    state: i64,
}

// Only their addresses matter.
export! {
    mpi_conversion_fn_null_ mpi_conversion_fn_null_c_;
    (_: Address, _: Address, _: Address, _: Address, _: Address, _: Address, ierror: &mut i32) -> () {
        *ierror = MPI_ERR_CONVERSION;
    }
}

/// It is never freed, since a representation cannot be.
pub unsafe fn state(reading: Address, writing: Address, extent: Address, state: Address) -> Address {
    // SAFETY: the caller's promise.
    let state = unsafe { read(state) };
    Box::into_raw(Box::new(Callbacks { conversions: [reading, writing], extent, state })).cast()
}

/// What C gets in place of one of the `conversions`.
pub fn converter<Count, const WHICH: usize>(callback: Address) -> Address {
    let is_null =
        [mpi_conversion_fn_null_ as Address, mpi_conversion_fn_null_c_ as Address].contains(&callback);
    if is_null { std::ptr::null_mut() } else { convert::<Count, WHICH> as Address }
}

unsafe extern "C" fn convert<Count, const WHICH: usize>(
    memory: Address,
    datatype: isize,
    mut count: Count,
    file: Address,
    mut position: i64,
    callbacks: &Callbacks,
) -> i32 {
    let (mut state, mut code) = (callbacks.state, MPI_SUCCESS);
    // SAFETY: the program gave this callback for this use.
    unsafe {
        let callback = transmute::<Address, Conversion<Count>>(callbacks.conversions[WHICH]);
        callback(memory, &mut (datatype as i32), &mut count, file, &mut position, &mut state, &mut code);
    }
    code
}

pub unsafe extern "C" fn extent(datatype: isize, extent: *mut i64, callbacks: &Callbacks) -> i32 {
    let (mut state, mut code) = (callbacks.state, MPI_SUCCESS);
    // SAFETY: the program gave this callback for this use.
    unsafe {
        transmute::<Address, Extent>(callbacks.extent)(&mut (datatype as i32), extent, &mut state, &mut code)
    };
    code
}
