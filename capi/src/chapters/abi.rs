//! Questions about MPI 5's standard ABI, which this library does not have.

use crate::prelude::*;

pub fn MPI_Abi_get_version(abi_major: Out<Int>, abi_minor: Out<Int>) -> Result<()> {
    abi_major.set(-1)?;
    abi_minor.set(-1)
}

pub fn MPI_Abi_get_info(info: Out<Info>) -> Result<()> {
    info.set_raw(MPI_INFO_NULL)
}
