//! The constants that Fortran can only pass as variables, such as `MPI_IN_PLACE`. The C library knows where they are.

use std::ptr::{null_mut, without_provenance_mut};

use crate::Address;

// SAFETY: the C library defines each as a pointer, whose value is settled before any call.
unsafe extern "C" {
    safe static MPIR_F_MPI_BOTTOM: Address;
    safe static MPIR_F_MPI_IN_PLACE: Address;
    safe static MPIR_F_MPI_BUFFER_AUTOMATIC: Address;
    safe static MPIR_F_MPI_UNWEIGHTED: Address;
    safe static MPIR_F_MPI_WEIGHTS_EMPTY: Address;
    safe static MPI_F_ERRCODES_IGNORE: Address;
    safe static MPI_F_STATUS_IGNORE: Address;
    safe static MPI_F_STATUSES_IGNORE: Address;
    safe static MPI_F08_STATUS_IGNORE: Address;
    safe static MPI_F08_STATUSES_IGNORE: Address;
    safe static MPI_UNWEIGHTED: Address;
    safe static MPI_WEIGHTS_EMPTY: Address;
    pub safe static MPI_F_ARGV_NULL: Address;
    pub safe static MPI_F_ARGVS_NULL: Address;
    // A library that was built with MPICH's `mpi_f08` passes these two themselves.
    static MPIR_F08_MPI_BOTTOM: i32;
    static MPIR_F08_MPI_IN_PLACE: i32;
}

pub fn buffer(address: Address) -> Address {
    let is = |marker: Address, in_f08: *const i32| address == marker || address.addr() == in_f08.addr();
    if is(MPIR_F_MPI_IN_PLACE, &raw const MPIR_F08_MPI_IN_PLACE) {
        without_provenance_mut(usize::MAX)
    } else if is(MPIR_F_MPI_BOTTOM, &raw const MPIR_F08_MPI_BOTTOM) {
        null_mut()
    } else if address == MPIR_F_MPI_BUFFER_AUTOMATIC {
        without_provenance_mut(usize::MAX - 1)
    } else {
        address
    }
}

/// Programs mix up the constants for one status and for several, and get away with it elsewhere.
pub fn status(address: Address) -> Address {
    let ignored =
        [MPI_F_STATUS_IGNORE, MPI_F_STATUSES_IGNORE, MPI_F08_STATUS_IGNORE, MPI_F08_STATUSES_IGNORE];
    if ignored.contains(&address) { without_provenance_mut(1) } else { address }
}

pub fn errcodes(address: Address) -> Address {
    if address == MPI_F_ERRCODES_IGNORE { null_mut() } else { address }
}

pub fn weights(address: Address) -> Address {
    match address {
        _ if address == MPIR_F_MPI_UNWEIGHTED => MPI_UNWEIGHTED,
        _ if address == MPIR_F_MPI_WEIGHTS_EMPTY => MPI_WEIGHTS_EMPTY,
        _ => address,
    }
}
