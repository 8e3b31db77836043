//! The fields of a status.

use crate::prelude::*;

pub fn MPI_Test_cancelled(status: StatusIn, flag: Out<Flag>) -> Result<()> {
    flag.set(status.get()?.is_cancelled())
}

pub fn MPI_Status_set_cancelled(status: StatusOut, flag: In<Flag>) -> Result<()> {
    let flag = flag.get()?;
    status.update(|status| status.set_cancelled(flag))
}

pub fn MPI_Status_get_source(status: StatusIn, source: Out<Int>) -> Result<()> {
    source.set(status.get()?.MPI_SOURCE)
}

pub fn MPI_Status_set_source(status: StatusOut, source: c_int) -> Result<()> {
    status.update(|status| status.MPI_SOURCE = source)
}

pub fn MPI_Status_get_tag(status: StatusIn, tag: Out<Int>) -> Result<()> {
    tag.set(status.get()?.MPI_TAG)
}

pub fn MPI_Status_set_tag(status: StatusOut, tag: c_int) -> Result<()> {
    status.update(|status| status.MPI_TAG = tag)
}

pub fn MPI_Status_get_error(status: StatusIn, error: Out<Int>) -> Result<()> {
    error.set(status.get()?.MPI_ERROR)
}

pub fn MPI_Status_set_error(status: StatusOut, error: c_int) -> Result<()> {
    status.update(|status| status.MPI_ERROR = error)
}
