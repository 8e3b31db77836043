//! A guest's search for the host: the library that gets the process's MPI calls, or will.

use std::env;
use std::ffi::{CStr, CString, OsStr, OsString, c_char, c_int, c_void};
use std::mem::{MaybeUninit, transmute};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use libc::{RTLD_GLOBAL, RTLD_LAZY, RTLD_NODELETE, RTLD_NOLOAD};
use lull_core::{Result, fail};

use crate::abi::Entry;
use crate::host::SOURCE;

/// The name of the C library, and how those of other MPIs begin.
const LIBRARY: &str = "libmpi.so.12";
const MPI_LIBRARIES: [&str; 3] = ["libmpi.so", "libmpich.so", "libmpi_abi.so"];

type TableFinder = unsafe extern "C" fn(name: *const u8, length: usize) -> *const Entry;

static HOST: OnceLock<TableFinder> = OnceLock::new();

/// The file of the library or program that holds this address.
pub fn library_at(address: usize) -> Option<PathBuf> {
    let mut found = MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: on success the structure is filled, and its name is a string.
    let name = unsafe {
        (libc::dladdr(std::ptr::without_provenance(address), found.as_mut_ptr()) != 0)
            .then(|| CStr::from_ptr(found.assume_init().dli_fname))?
    };
    Some(path_of(name).into())
}

/// A loaded library, which stays loaded.
struct Loaded {
    handle: *mut c_void,
    path: PathBuf,
}

impl Loaded {
    fn open(path: &Path, flags: c_int) -> Option<Self> {
        let name = CString::new(path.as_os_str().as_bytes()).ok()?;
        // SAFETY: it is loaded already, or is lull's library, whose constructors ask nothing of the caller.
        let handle = unsafe { libc::dlopen(name.as_ptr(), flags | RTLD_LAZY | RTLD_NODELETE) };
        (!handle.is_null()).then(|| Self { handle, path: path.into() })
    }

    fn holding(address: *const c_void) -> Option<Self> {
        Self::open(&library_at(address.addr())?, RTLD_NOLOAD)
    }

    /// The one that unbound calls go to or, if it was loaded privately as Python does, the first by its name.
    fn mpi() -> Option<Self> {
        unsafe extern "C" fn visit(library: *mut libc::dl_phdr_info, _: usize, found: *mut c_void) -> c_int {
            // SAFETY: the loader passes a valid entry, whose name is a string, and the pointer that it was given.
            let (path, found) =
                unsafe { (path_of(CStr::from_ptr((*library).dlpi_name)), &mut *found.cast()) };
            let name = path.file_name().unwrap_or_default().as_bytes();
            let is_mpi = MPI_LIBRARIES.iter().any(|start| name.starts_with(start.as_bytes()));
            *found = is_mpi.then(|| path.to_owned());
            is_mpi.into()
        }
        let by_name = || {
            let mut found: Option<PathBuf> = None;
            // SAFETY: `found` outlives the call, and has the type that `visit` writes.
            unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut found).cast()) };
            Self::open(&found?, RTLD_NOLOAD)
        };
        // SAFETY: the name is a string. A profiler defines only the one without the P.
        Self::holding(unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"PMPI_Init".as_ptr()) }).or_else(by_name)
    }

    fn function(&self, name: &CStr) -> Option<*mut c_void> {
        // SAFETY: the handle is open, and the name is a string.
        Some(unsafe { libc::dlsym(self.handle, name.as_ptr()) }).filter(|address| !address.is_null())
    }

    fn connect(&self) -> Result<()> {
        let path = self.path.display();
        let [Some(source), Some(table)] =
            [c"lull_bridge_source", c"lull_bridge_table"].map(|it| self.function(it))
        else {
            fail!(
                Other,
                "this process has loaded {path}, which is another MPI or an older lull; start it with the \
                 `lull run` of lull {}",
                SOURCE.to_string_lossy()
            );
        };
        // SAFETY: both have these types in every release, and the first gives a string that lasts.
        let (source, table) = unsafe {
            let source = transmute::<*mut c_void, unsafe extern "C" fn() -> *const c_char>(source);
            (CStr::from_ptr(source()), transmute::<*mut c_void, TableFinder>(table))
        };
        if source != SOURCE {
            fail!(
                Other,
                "this code was built with lull {}, but {path} is lull {}; install the `lull` command from the \
                 revision that is in Cargo.lock, or build with the command's",
                SOURCE.to_string_lossy(),
                source.to_string_lossy()
            );
        }
        // The host may keep this guest's closures and names. A program cannot be opened, and is never unloaded.
        Self::holding(Self::connect as *const c_void);
        HOST.get_or_init(|| table);
        Ok(())
    }
}

fn path_of(name: &CStr) -> &Path {
    Path::new(OsStr::from_bytes(name.to_bytes()))
}

/// The folder of the library that belongs to the `lull` command.
fn installed() -> Option<PathBuf> {
    let launcher = env::var_os("LULL_LAUNCHER").filter(|path| Path::new(path).is_absolute());
    let mut command = Command::new(launcher.unwrap_or("lull".into()));
    let said = command.arg("prefix").stdin(Stdio::null()).stderr(Stdio::inherit()).output().ok()?;
    said.status.success().then(|| Path::new(OsStr::from_bytes(said.stdout.trim_ascii_end())).join("lib"))
}

#[inline(always)]
pub fn is_connected() -> bool {
    HOST.get().is_some()
}

/// Whether a host that suits this guest is loaded.
pub fn has_host() -> bool {
    is_connected() || Loaded::mpi().is_some_and(|library| library.connect().is_ok())
}

/// Connects to the host. A process that has no MPI library yet gets that of the `lull` command.
pub fn load_host() -> Result<()> {
    if is_connected() {
        return Ok(());
    }
    match Loaded::mpi().or_else(|| Loaded::open(&installed()?.join(LIBRARY), RTLD_GLOBAL)) {
        Some(library) => library.connect(),
        None => fail!(
            Other,
            "the feature `ffi` needs lull's C library; start the program with `lull run`, or put `lull` on the PATH"
        ),
    }
}

/// The first entry of the host's table of this name.
pub fn table(name: &str) -> *const Entry {
    // SAFETY: it reads that many bytes.
    let first = unsafe { HOST.get().expect("proxies come from a host")(name.as_ptr(), name.len()) };
    assert!(!first.is_null(), "the host has no table {name}");
    first
}

/// Has the ranks that a program starts by itself load lull's library, and not the MPI that its libraries were linked to.
pub fn preload_into(command: &mut Command) {
    static FOLDER: OnceLock<Option<PathBuf>> = OnceLock::new();
    let Some(folder) = FOLDER.get_or_init(|| if has_host() { None } else { installed() }) else { return };
    let joined = |first: Option<_>, second: Option<_>| {
        let entries = [first, second].into_iter().flatten().filter(|it: &OsString| !it.is_empty());
        OsString::from_vec(entries.map(OsStringExt::into_vec).collect::<Vec<_>>().join(&b':'))
    };
    // The user's own preloads stay ahead, since a profiler among them must intercept MPI calls.
    command.env("LD_PRELOAD", joined(env::var_os("LD_PRELOAD"), Some(folder.join(LIBRARY).into())));
    command.env("LD_LIBRARY_PATH", joined(Some(folder.into()), env::var_os("LD_LIBRARY_PATH")));
}
