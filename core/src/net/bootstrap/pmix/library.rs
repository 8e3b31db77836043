//! Finding and loading `libpmix`, which only a rank under a PMIx launcher does.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use libloading::Library;

use super::abi::Functions;
use crate::net::bootstrap::ancestors::Ancestor;

const NAME: &str = "libpmix.so.2";

/// Loads the `chosen` library. Without one, the launcher's own comes first, since it surely suits the server and may
/// be where the loader does not look.
pub fn load(chosen: Option<&Path>) -> io::Result<Functions> {
    let loaded = match chosen {
        Some(path) => open(path),
        None => of_launcher().and_then(|path| open(&path).ok()).map_or_else(|| open(NAME.as_ref()), Ok),
    };
    loaded.map_err(|error| {
        io::Error::other(format!(
            "PMIX_RANK shows a PMIx launcher, but its library cannot be loaded: {error}; \
             set LULL_LIBPMIX to the path of {NAME}, or use `srun --mpi=pmi2` or `lull run`"
        ))
    })
}

/// Slurm's daemon belongs to root, and so shows nothing.
fn of_launcher() -> Option<PathBuf> {
    Ancestor::all().find_map(|process| {
        let maps = process.read("maps");
        let path = |line| Some(Path::new(OsStr::from_bytes(from_first_slash(line)?)));
        let is_it =
            |path: &&Path| path.file_name().is_some_and(|it| it.as_bytes().starts_with(NAME.as_bytes()));
        maps.split(|&byte| byte == b'\n').filter_map(path).find(is_it).map(Into::into)
    })
}

fn from_first_slash(line: &[u8]) -> Option<&[u8]> {
    line.iter().position(|&byte| byte == b'/').map(|at| &line[at..])
}

fn open(path: &Path) -> Result<Functions, libloading::Error> {
    // SAFETY: the library's initialisers need nothing of the caller, and the symbols have the types of its header. It
    // is never unloaded.
    unsafe {
        let library = Box::leak(Box::new(Library::new(path)?));
        Ok(Functions {
            init: *library.get(b"PMIx_Init")?,
            finalize: *library.get(b"PMIx_Finalize")?,
            abort: *library.get(b"PMIx_Abort")?,
            put: *library.get(b"PMIx_Put")?,
            commit: *library.get(b"PMIx_Commit")?,
            fence: *library.get(b"PMIx_Fence")?,
            get: *library.get(b"PMIx_Get")?,
            publish: *library.get(b"PMIx_Publish")?,
            lookup: *library.get(b"PMIx_Lookup")?,
            unpublish: *library.get(b"PMIx_Unpublish")?,
            register_event_handler: *library.get(b"PMIx_Register_event_handler")?,
            error_string: *library.get(b"PMIx_Error_string")?,
        })
    }
}
