//! A library for C, Fortran or anything else that has an `MPI_Comm`. `largest.c` uses it.

use std::ffi::c_int;

use lull_mpi::Comm;

/// Gives the rank that has the largest `value`, or -1 after an error.
#[unsafe(no_mangle)]
pub extern "C" fn rank_of_largest(comm: c_int, value: f64) -> c_int {
    let largest = Comm::from_raw(comm)
        .and_then(|comm| comm.all_reduce(&(value, comm.rank()), |a, b| if b > a { b } else { a }));
    largest.inspect_err(|error| eprintln!("{error}")).map_or(-1, |(_, rank)| rank as c_int)
}
