//! Processes that start or join others.

use crate::prelude::*;

/// Nothing can spawn a process, so none has a parent.
pub fn MPI_Comm_get_parent(parent: Out<Comm>) -> Result<()> {
    runtime()?;
    parent.set_raw(MPI_COMM_NULL)
}
