//! Serving Rust code that was built with the feature `ffi`.

use std::path::PathBuf;

use lull_bridge::abi::Entry;
use lull_bridge::host::{self, Library};

use crate::api::environment::{self, MPI_Finalize};
use crate::prelude::*;

struct This;

#[unsafe(no_mangle)]
extern "C" fn lull_bridge_source() -> *const c_char {
    host::SOURCE.as_ptr()
}

/// # Safety
/// `name` has so many bytes.
#[unsafe(no_mangle)]
unsafe extern "C" fn lull_bridge_table(name: *const u8, length: usize) -> *const Entry {
    // SAFETY: the caller's promise.
    host::table(&This, lull_mpiio::proxy::TABLES, unsafe { std::slice::from_raw_parts(name, length) })
}

impl Library for This {
    fn initialise(&self) -> Result<bool> {
        settle_abi();
        environment::initialise_unless_done()
    }

    fn admit(&self) -> Result<()> {
        admit_threads(environment::is_main_thread())
    }

    fn finalize(&self) -> Result<()> {
        if environment::is_finalized() { Ok(()) } else { MPI_Finalize().map_err(Failure::into_error) }
    }

    fn launcher(&self) -> Option<PathBuf> {
        crate::api::processes::own_launcher()
    }

    fn parent(&self) -> Option<Comm> {
        self.comm_of(CommObject::parent().ok()?).ok()
    }

    fn comm_of(&self, handle: MPI_Comm) -> Result<Comm> {
        In::<Comm>::new(handle.into(), c"the handle").get().cloned()
    }

    fn predefined_handle(&self, comm: &Comm) -> Option<MPI_Comm> {
        [MPI_COMM_WORLD.get(), MPI_COMM_SELF.get()]
            .into_iter()
            .find(|&handle| self.is_handle_of(handle, comm))
    }

    fn new_handle(&self, comm: &Comm) -> Result<MPI_Comm> {
        CommObject::orphan(comm.clone(), None, MPI_SESSION_NULL.get(), Info::new())
    }

    fn free_handle(&self, handle: MPI_Comm) {
        if let Err(failure) = In::<Comm>::new(handle.into(), c"comm").free() {
            crate::failure::report("MPI_Comm_free", ErrhandlerOwner::Comm(handle), failure);
        }
    }
}
