//! Questions about binary interfaces.
//!
//! lull is built without a Fortran compiler, so it knows of one only what the program tells it. Its Fortran
//! datatypes have the sizes of gfortran's defaults, so it refuses a compiler that differs.

use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::prelude::*;

static FORTRAN: OnceLock<Info> = OnceLock::new();
const FORTRAN_SIZES: [(&str, &str); 4] = [
    ("mpi_logical_size", "4"),
    ("mpi_integer_size", "4"),
    ("mpi_real_size", "4"),
    ("mpi_double_precision_size", "8"),
];
const LOGICAL_SIZES: &[usize] = &[1, 2, 4, 8, 16];

pub fn MPI_Abi_get_version(abi_major: Out<Int>, abi_minor: Out<Int>) -> Result<()> {
    abi_major.set_raw(PerAbi(-1, 1))?;
    abi_minor.set_raw(PerAbi(-1, 0))
}

pub fn MPI_Abi_get_info(info: Out<Info>) -> Result<()> {
    let mut facts = Info::new();
    for (name, size) in [
        ("aint", size_of::<MPI_Aint>()),
        ("count", size_of::<MPI_Count>()),
        ("offset", size_of::<MPI_Offset>()),
    ] {
        facts.set(format!("mpi_{name}_size"), size.to_string())?;
    }
    info.set(facts)
}

pub fn MPI_Abi_get_fortran_info(info: Out<Info>) -> Result<()> {
    match FORTRAN.get() {
        Some(facts) => info.set(facts.clone()),
        None => info.set_raw(MPI_INFO_NULL),
    }
}

fn abi_error(cause: String) -> Failure {
    let error = Error::new(ErrorKind::Other, cause);
    let message = error.to_string();
    Failure::from(error).with_code(crate::failure::code::record(MPI_ERR_ABI.get(), message))
}

pub fn MPI_Abi_set_fortran_info(info: In<Info>) -> Result<(), Failure> {
    let facts = info.hints()?;
    for (key, size) in FORTRAN_SIZES {
        if let Some(given) = facts.text(key).filter(|given| given.trim() != size) {
            return Err(abi_error(format!(
                "{key} is {given}, but must be {size}; compile with the default kinds"
            )));
        }
    }
    FORTRAN.set(facts).map_err(|_| abi_error("the Fortran types have been described before".into()))
}

/// The bytes of a logical of this size that is true, and of one that is false.
fn logicals(logical_size: In<Natural>) -> Result<[Vec<u8>; 2]> {
    let size = logical_size.get()?;
    if !LOGICAL_SIZES.contains(&size) {
        return Err(refuse(ErrorKind::Arg, logical_size.name(), size, "1, 2, 4, 8 or 16"));
    }
    let part = if cfg!(target_endian = "big") { 16 - size..16 } else { 0..size };
    Ok([MPIR_fortran_true, MPIR_fortran_false]
        .map(|value| i128::from(value).to_ne_bytes()[part.clone()].into()))
}

fn logical_at(place: BufMut, size: usize) -> Result<Buffer> {
    Ok(Buffer::bytes(place.checked(size, &lull_core::BYTE)?, size))
}

pub fn MPI_Abi_get_fortran_booleans(
    logical_size: In<Natural>,
    logical_true: BufMut,
    logical_false: BufMut,
    is_set: Out<Flag>,
) -> Result<()> {
    for (place, bytes) in [logical_true, logical_false].into_iter().zip(logicals(logical_size)?) {
        // SAFETY: the program gives room for a logical of that size.
        unsafe { logical_at(place, bytes.len())?.unpack(0, &bytes) };
    }
    is_set.set(true)
}

pub fn MPI_Abi_set_fortran_booleans(
    logical_size: In<Natural>,
    logical_true: BufMut,
    logical_false: BufMut,
) -> Result<(), Failure> {
    static IS_SET: AtomicBool = AtomicBool::new(false);
    for (place, ours) in [logical_true, logical_false].into_iter().zip(logicals(logical_size)?) {
        let mut theirs = vec![0; ours.len()];
        // SAFETY: the program gives a logical of that size.
        unsafe { logical_at(place, ours.len())?.pack(0, &mut theirs) };
        if theirs != ours {
            return Err(abi_error("true must be 1 and false 0, as with gfortran".into()));
        }
    }
    match IS_SET.swap(true, Relaxed) {
        true => Err(abi_error("the Fortran logicals have been described before".into())),
        false => Ok(()),
    }
}
