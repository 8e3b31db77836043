//! Questions about binary interfaces.
//!
//! The Fortran types are those of gfortran's defaults, and are fixed when lull is built.

use crate::prelude::*;

const OPTIONAL_FORTRAN_TYPES: [(&str, &[usize]); 4] = [
    ("logical", LOGICAL_SIZES),
    ("integer", &[1, 2, 4, 8, 16]),
    ("real", &[2, 4, 8, 16]),
    ("complex", &[4, 8, 16, 32]),
];
const LOGICAL_SIZES: &[usize] = &[1, 2, 4, 8, 16];

pub fn MPI_Abi_get_version(abi_major: Out<Int>, abi_minor: Out<Int>) -> Result<()> {
    abi_major.set_raw(Either(-1, 1))?;
    abi_minor.set_raw(Either(-1, 0))
}

pub fn MPI_Abi_get_info(info: Out<Info>) -> Result<()> {
    if !is_standard() {
        return info.set_raw(MPI_INFO_NULL);
    }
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
    let mut facts = Info::new();
    for (name, size) in [("logical", "4"), ("integer", "4"), ("real", "4"), ("double_precision", "8")] {
        facts.set(format!("mpi_{name}_size"), size)?;
    }
    for (name, sizes) in OPTIONAL_FORTRAN_TYPES {
        sizes.iter().try_for_each(|size| facts.set(format!("mpi_{name}{size}_supported"), "true"))?;
    }
    facts.set("mpi_double_complex_supported", "true")?;
    info.set(facts)
}

pub fn MPI_Abi_get_fortran_booleans(
    logical_size: In<Natural>,
    logical_true: BufMut,
    logical_false: BufMut,
    is_set: Out<Flag>,
) -> Result<()> {
    let size = logical_size.get()?;
    if !LOGICAL_SIZES.contains(&size) {
        return Err(refuse(ErrorKind::Arg, logical_size.name(), size, "1, 2, 4, 8 or 16"));
    }
    for (place, value) in [(logical_true, MPIR_fortran_true), (logical_false, MPIR_fortran_false)] {
        let bytes = i128::from(value).to_ne_bytes();
        let bytes = if cfg!(target_endian = "big") { &bytes[16 - size..] } else { &bytes[..size] };
        // SAFETY: the program gives room for a logical of that size.
        unsafe { Buffer::bytes(place.checked(size, &lull_mpi::raw::BYTE)?, size).unpack(0, bytes) };
    }
    is_set.set(true)
}

fn known_already(cure: &str) -> Result<(), Failure> {
    let error =
        Error::new(ErrorKind::Other, format!("lull's Fortran types are fixed; {cure} describes them"));
    let message = error.to_string();
    Err(Failure::from(error).with_code(crate::failure::code::record(MPI_ERR_ABI.get(), message)))
}

pub fn MPI_Abi_set_fortran_info(_info: In<Info>) -> Result<(), Failure> {
    known_already("MPI_Abi_get_fortran_info")
}

pub fn MPI_Abi_set_fortran_booleans(
    _logical_size: c_int,
    _logical_true: BufMut,
    _logical_false: BufMut,
) -> Result<(), Failure> {
    known_already("MPI_Abi_get_fortran_booleans")
}
