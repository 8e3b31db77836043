//! What the C library does for its guests.
//!
//! It exports two functions, whose names and types are the same in every release:
//!
//! | Function | Gives |
//! |---|---|
//! | `const char *lull_bridge_source(void)` | [`SOURCE`]. A guest with another calls nothing else |
//! | `const void *lull_bridge_table(const char *name, size_t length)` | [`table`] |

use std::ffi::{CStr, c_int};
use std::path::PathBuf;
use std::sync::OnceLock;

use lull_core::{Comm, Result, Runtime, fail};

use crate::abi::{Entry, Table};
use crate::proxy;

/// The release, and a digest of the source that decides what the words of a call mean.
pub const SOURCE: &CStr = {
    let text = concat!(env!("CARGO_PKG_VERSION"), " (source ", env!("LULL_SOURCE"), ")\0");
    let Ok(text) = CStr::from_bytes_with_nul(text.as_bytes()) else { panic!("it has one NUL") };
    text
};

/// The state that the C library keeps above the core.
pub trait Library: Sync {
    /// Does as `MPI_Init_thread`, unless that has been called, and says whether it did.
    fn initialise(&self) -> Result<bool>;
    /// Lets any thread make calls from now on, whatever level the program has asked for.
    fn admit(&self) -> Result<()>;
    /// Does as `MPI_Finalize`, unless that has been called.
    fn finalize(&self) -> Result<()>;
    /// The command that belongs to the library.
    fn launcher(&self) -> Option<PathBuf>;
    fn parent(&self) -> Option<Comm>;
    fn comm_of(&self, handle: c_int) -> Result<Comm>;
    /// The predefined handle that the communicator would have.
    fn predefined_handle(&self, comm: &Comm) -> Option<c_int>;
    fn new_handle(&self, comm: &Comm) -> Result<c_int>;
    fn free_handle(&self, handle: c_int);

    fn is_handle_of(&self, handle: c_int, comm: &Comm) -> bool {
        self.comm_of(handle).is_ok_and(|named| named.is_same(comm))
    }
}

static LIBRARY: OnceLock<&dyn Library> = OnceLock::new();

const TABLES: &[Table] = &[
    proxy::coll_context::CollContext::TABLE,
    proxy::comm::HostComm::TABLE,
    proxy::comm::Message::TABLE,
    proxy::comm::Steps::TABLE,
    proxy::progress::ProgressEngine::TABLE,
    proxy::request::Request::TABLE,
    proxy::runtime::Runtime::TABLE,
    proxy::window::Window::TABLE,
];

/// The entries of this name, among this crate's tables and the `further` ones, or null.
pub fn table(library: &'static dyn Library, further: &[Table], name: &[u8]) -> *const Entry {
    LIBRARY.get_or_init(|| library);
    let found = TABLES.iter().chain(further).find(|table| table.name.as_bytes() == name);
    found.map_or(std::ptr::null(), |table| table.entries.as_ptr())
}

pub(crate) fn library() -> &'static dyn Library {
    *LIBRARY.get().expect("a guest asks for a table before it calls")
}

#[inline]
pub(crate) fn runtime() -> &'static Runtime {
    // SAFETY: guests use it only once they have been admitted, which enables threads.
    unsafe { Runtime::get() }.expect("a guest has been admitted")
}

#[inline]
pub(crate) fn check_running() -> Result<()> {
    // SAFETY: only a flag is read, which any thread may do.
    if unsafe { Runtime::get() }.is_some_and(|runtime| runtime.progress().is_finalized()) {
        fail!(Other, "MPI_Finalize has been called in this process; this call must come before it");
    }
    Ok(())
}

#[inline]
pub(crate) fn running(comm: &Comm) -> Result<&Comm> {
    check_running().map(|()| comm)
}
