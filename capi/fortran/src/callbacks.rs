//! The callbacks of attributes and of generalized requests. Reductions and error handlers are called alike in both
//! languages.

use crate::constants::MPI_SUCCESS;
use crate::{Address, export, read, write};

type CopyFunction<T> = unsafe extern "C" fn(*mut i32, *mut i32, *mut T, *mut T, *mut T, *mut i32, *mut i32);
type DeleteFunction<T> = unsafe extern "C" fn(*mut i32, *mut i32, *mut T, *mut T, *mut i32);

unsafe extern "C" {
    fn PMPII_Keyval_set_proxy(keyval: i32, copy: Address, delete: Address) -> i32;
    fn PMPII_Grequest_set_lang_f77(request: i32) -> i32;
}

/// An integer in which Fortran keeps attributes.
pub trait Attribute: Copy + Into<i64> {
    /// The C library's code for it.
    const KIND: i32;

    fn truncate(wide: i64) -> Self;
}

impl Attribute for i64 {
    const KIND: i32 = 1;

    fn truncate(wide: i64) -> Self {
        wide
    }
}

impl Attribute for i32 {
    const KIND: i32 = 3;

    fn truncate(wide: i64) -> Self {
        wide as Self
    }
}

/// Tells the C library that a new key's callbacks are in Fortran.
pub unsafe fn adapt_keyval<T: Attribute>(keyval: Address) {
    // SAFETY: the caller's promise, and the proxies have the signatures that the C library calls.
    unsafe { PMPII_Keyval_set_proxy(read(keyval), call_copy::<T> as Address, call_delete::<T> as Address) };
}

/// The same for a new generalized request.
pub unsafe fn adapt_request(request: Address) {
    // SAFETY: the caller's promise.
    unsafe { PMPII_Grequest_set_lang_f77(read(request)) };
}

unsafe extern "C" fn call_copy<T: Attribute>(
    callback: CopyFunction<T>,
    owner: isize,
    mut keyval: i32,
    state: i64,
    _kind: i32,
    value: i64,
    copy: &mut i64,
    flag: &mut i32,
) -> i32 {
    let ([mut state, mut value, mut copied], mut code) = ([state, value, 0].map(T::truncate), MPI_SUCCESS);
    // SAFETY: the program gave this callback for this use.
    unsafe {
        callback(&mut (owner as i32), &mut keyval, &mut state, &mut value, &mut copied, flag, &mut code)
    };
    *copy = copied.into();
    code
}

unsafe extern "C" fn call_delete<T: Attribute>(
    callback: DeleteFunction<T>,
    owner: isize,
    mut keyval: i32,
    _kind: i32,
    value: i64,
    state: i64,
) -> i32 {
    let ([mut value, mut state], mut code) = ([value, state].map(T::truncate), MPI_SUCCESS);
    // SAFETY: the program gave this callback for this use.
    unsafe { callback(&mut (owner as i32), &mut keyval, &mut value, &mut state, &mut code) };
    code
}

export! {
    mpi_comm_dup_fn_ mpi_type_dup_fn_ mpi_win_dup_fn_;
    (_: Address, _: Address, _: Address, value: Address, copy: Address, flag: &mut i32, ierror: &mut i32) -> () {
        // SAFETY: the caller's promise.
        unsafe { write::<i64>(copy, read(value)) };
        (*flag, *ierror) = (1, MPI_SUCCESS);
    }
}

export! {
    mpi_dup_fn_;
    (_: Address, _: Address, _: Address, value: Address, copy: Address, flag: &mut i32, ierror: &mut i32) -> () {
        // SAFETY: the caller's promise.
        unsafe { write::<i32>(copy, read(value)) };
        (*flag, *ierror) = (1, MPI_SUCCESS);
    }
}

export! {
    mpi_null_copy_fn_ mpi_comm_null_copy_fn_ mpi_type_null_copy_fn_ mpi_win_null_copy_fn_;
    (_: Address, _: Address, _: Address, _: Address, _: Address, flag: &mut i32, ierror: &mut i32) -> () {
        (*flag, *ierror) = (0, MPI_SUCCESS);
    }
}

export! {
    mpi_null_delete_fn_ mpi_comm_null_delete_fn_ mpi_type_null_delete_fn_ mpi_win_null_delete_fn_;
    (_: Address, _: Address, _: Address, _: Address, ierror: &mut i32) -> () { *ierror = MPI_SUCCESS }
}
