//! How predefined objects and error codes are packed into integers.

use lull_mpi::raw::{Builtin, Predefined};

use super::*;

const PAIRS: [(MPI_Datatype, Predefined); 5] = [
    (MPI_FLOAT_INT, Predefined::FloatInt),
    (MPI_DOUBLE_INT, Predefined::DoubleInt),
    (MPI_LONG_INT, Predefined::LongInt),
    (MPI_SHORT_INT, Predefined::ShortInt),
    (MPI_LONG_DOUBLE_INT, Predefined::LongDoubleInt),
];

/// Each predefined datatype's handle, by its code. Apart from five pairs, a handle holds the size and the code.
static DATATYPES: [Option<(MPI_Datatype, Predefined)>; 256] = {
    let mut table = [None; 256];
    let mut at = 0;
    while at < Predefined::ALL.len() {
        let which = Predefined::ALL[at];
        table[which as usize] = Some((0x4c00_0000 | (which.size() as c_int) << 8 | which as c_int, which));
        at += 1;
    }
    at = 0;
    while at < PAIRS.len() {
        table[PAIRS[at].1 as usize] = Some(PAIRS[at]);
        at += 1;
    }
    table
};

#[inline]
pub fn predefined_datatype(handle: MPI_Datatype) -> Option<Predefined> {
    match DATATYPES[usize::from(handle as u8)] {
        Some((known, which)) if known == handle => Some(which),
        _ => PAIRS.get(handle.wrapping_sub(MPI_FLOAT_INT) as usize).map(|pair| pair.1),
    }
}

pub fn datatype_handle(which: Predefined) -> MPI_Datatype {
    DATATYPES[which as usize].map_or(MPI_DATATYPE_NULL, |entry| entry.0)
}

#[inline]
pub fn builtin_op(handle: MPI_Op) -> Option<Builtin> {
    Builtin::from_code(handle.wrapping_sub(MPI_MAX - 1).try_into().ok()?)
}

/// An error code holds its class in this many low bits.
pub const CLASS_BITS: u32 = 7;
pub const LAST_CLASS: c_int = MPI_ERR_ABI;

/// The `MPI_File` that holds a table's handle.
pub fn file_handle(number: MPI_Fint) -> MPI_File {
    std::ptr::without_provenance_mut(number as isize as usize)
}
