//! Communicators as the other languages of a process know them.

use std::ffi::c_int;
use std::sync::Arc;

use lull_core::Runtime;
use parking_lot::Mutex;

use super::comm::{Comm, named};
use super::init_guard::InitGuard;
use crate::Result;

/// The `MPI_Comm` that a [`Comm`] and its clones go by.
///
/// Only handles of the program have it, and no task, since freeing an `MPI_Comm` runs the callbacks of its attributes.
pub(crate) struct Handle {
    comm: lull_core::Comm,
    /// With whether it was made here.
    known: Mutex<Option<(c_int, bool)>>,
}

impl Handle {
    pub fn of(comm: &lull_core::Comm) -> Arc<Self> {
        Arc::new(Self { comm: comm.clone(), known: Mutex::new(None) })
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        if let Some((handle, true)) = *self.known.get_mut() {
            self.comm.free_handle(handle);
        }
    }
}

/// # C, Fortran and Python
///
/// These need the feature `ffi`. A handle is the `MPI_Comm` of MPICH's ABI, which is also Fortran's `INTEGER` and what
/// mpi4py's `py2f` gives. `MPI_Comm_fromint` and `MPI_Comm_toint` convert it for the standard ABI.
///
/// A communicator and its handle are one and the same: what either sends, the other can receive.
impl Comm {
    /// The communicator behind a handle that another language has passed. It stays usable if the handle is freed.
    ///
    /// It needs no [`init`](crate::init). It fails if MPI is not running, or if the handle is no live
    /// intra-communicator's.
    pub fn from_raw(handle: c_int) -> Result<Self> {
        let from_raw = || {
            let runtime = Runtime::running()?;
            let comm = Self::new(runtime.comm_of(handle)?, InitGuard::of(runtime));
            *comm.handle.known.lock() = Some((handle, false));
            Ok(comm)
        };
        from_raw().map_err(|error: crate::Error| error.during("from_raw"))
    }

    /// A handle to lend to a library, which must not free it. It lasts until this and all its clones are dropped.
    ///
    /// It is the same each time, so attributes stay with it. The world gives `MPI_COMM_WORLD`, and what came from
    /// [`from_raw`](Self::from_raw) gives that handle while it lives.
    pub fn as_raw(&self) -> Result<c_int> {
        named("as_raw", || {
            let known = &mut *self.handle.known.lock();
            let (handle, is_new) = self.untyped().handle(known.map(|(handle, _)| handle))?;
            *known = Some((handle, is_new || *known == Some((handle, true))));
            Ok(handle)
        })
    }

    /// A new handle for the same communicator, which whoever gets it frees with `MPI_Comm_free`.
    pub fn into_raw(self) -> Result<c_int> {
        named("into_raw", || self.untyped().new_handle())
    }
}
