//! lull's Fortran library. Its entry points convert their arguments and call the C library's public functions, so a
//! tool that intercepts those sees Fortran's calls too.
//!
//! The build script writes the entry points, from the C library's declarations. This crate has what they call.
//!
//! # Safety
//!
//! Fortran passes every argument by its address. Each `unsafe fn` here takes such addresses, and relies on the promise
//! of the entry point's caller: that they are what the MPI standard asks for, and valid for as long as it says.

// The standard fixes the names and the signatures.
#![allow(non_snake_case, non_upper_case_globals, clippy::too_many_arguments)]

mod atomic;
mod callbacks;
mod copies;
mod datarep;
mod descriptor;
mod entries;
mod integer;
mod marker;
mod operators;
mod section;
mod text;

#[allow(dead_code)]
mod constants {
    include!(concat!(env!("OUT_DIR"), "/constants.rs"));
}

type Address = *mut std::ffi::c_void;

unsafe fn read<T>(place: Address) -> T {
    // SAFETY: the caller's promise.
    unsafe { place.cast::<T>().read() }
}

/// An optional argument that is absent has no place.
unsafe fn write<T>(place: Address, value: T) {
    if !place.is_null() {
        // SAFETY: the caller's promise.
        unsafe { place.cast::<T>().write(value) }
    }
}

/// Exports one body under several names.
macro_rules! export {
    ($($name:ident)+; $parameters:tt -> $result:ty $body:block) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name $parameters -> $result $body
    )+};
}
use export;
