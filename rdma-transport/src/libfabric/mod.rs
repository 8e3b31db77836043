//! Loading libfabric, and owning its objects.

pub mod abi;
mod surroundings;

use std::ffi::{CStr, c_char, c_int, c_void};
use std::io;
use std::ptr::{NonNull, null_mut};
use std::sync::OnceLock;

use abi::{Fid, Functions};
pub use surroundings::with_settings;

const NAME: &str = "libfabric.so.1";

/// Loads the library, once. The first call belongs inside [`with_settings`].
pub fn load() -> io::Result<&'static Functions> {
    static LOADED: OnceLock<Result<Functions, String>> = OnceLock::new();
    let explain = |error| format!("{error}; install libfabric, or add its folder to LD_LIBRARY_PATH");
    let loaded = LOADED.get_or_init(|| open().map_err(explain));
    loaded.as_ref().map_err(|cause| io::Error::new(io::ErrorKind::NotFound, cause.as_str()))
}

fn open() -> Result<Functions, libloading::Error> {
    // SAFETY: its initialisers need nothing of the caller, and the symbols have the types of its header. It is never
    // unloaded.
    unsafe {
        let library = Box::leak(Box::new(libloading::Library::new(NAME)?));
        Ok(Functions {
            version: *library.get(b"fi_version")?,
            getinfo: *library.get(b"fi_getinfo")?,
            dupinfo: *library.get(b"fi_dupinfo")?,
            freeinfo: *library.get(b"fi_freeinfo")?,
            fabric: *library.get(b"fi_fabric")?,
            strerror: *library.get(b"fi_strerror")?,
        })
    }
}

/// The text of a string of the library's.
///
/// # Safety
/// It is null, or ends with a zero.
pub unsafe fn text(string: *const c_char) -> String {
    // SAFETY: the caller's promise.
    NonNull::new(string.cast_mut())
        .map_or_else(String::new, |it| unsafe { CStr::from_ptr(it.as_ptr()) }.to_string_lossy().into())
}

/// The error for a `call` that has failed with this code, of either sign.
#[cold]
pub fn error(call: &str, code: c_int) -> io::Error {
    let code = code.saturating_abs();
    // SAFETY: it takes any number, and gives a string that lives for ever.
    let cause = load().map(|library| unsafe { text((library.strerror)(code)) }).unwrap_or_default();
    let cure = if code == libc::EFAULT { "; part of the program's buffer is not mapped" } else { "" };
    io::Error::new(io::Error::from_raw_os_error(code).kind(), format!("{call}: {cause}{cure}"))
}

pub fn check(call: &str, code: c_int) -> io::Result<()> {
    if code < 0 { Err(error(call, code)) } else { Ok(()) }
}

/// An open object, whose structure `T` starts with a [`Fid`]. It must be dropped before those that it was made from.
pub struct Object<T>(NonNull<T>);

// SAFETY: the domain is opened for calls from any thread, one at a time, and all its objects have one owner.
unsafe impl<T> Send for Object<T> {}

impl<T> Object<T> {
    /// # Safety
    /// If `open` succeeds, it has stored a new object.
    pub unsafe fn open(call: &str, open: impl FnOnce(*mut *mut T) -> c_int) -> io::Result<Self> {
        let mut object = null_mut();
        check(call, open(&raw mut object))?;
        NonNull::new(object).map(Self).ok_or_else(|| error(call, libc::EINVAL))
    }

    #[inline]
    pub fn as_ptr(&self) -> *mut T {
        self.0.as_ptr()
    }

    pub fn fid(&self) -> *mut Fid {
        self.as_ptr().cast()
    }

    pub fn bind<U>(&self, call: &str, other: &Object<U>, flags: u64) -> io::Result<()> {
        // SAFETY: both are open.
        check(call, unsafe { ((*(*self.fid()).ops).bind)(self.fid(), other.fid(), flags) })
    }

    /// # Safety
    /// The argument is what the command takes.
    pub unsafe fn control(&self, call: &str, command: c_int, argument: *mut c_void) -> io::Result<()> {
        // SAFETY: it is open, and the caller's promise.
        check(call, unsafe { ((*(*self.fid()).ops).control)(self.fid(), command, argument) })
    }

    pub fn enable(&self, call: &str) -> io::Result<()> {
        // SAFETY: the command takes nothing.
        unsafe { self.control(call, abi::ENABLE, null_mut()) }
    }
}

impl<T> Drop for Object<T> {
    fn drop(&mut self) {
        // SAFETY: it is open, and is never used again.
        unsafe { ((*(*self.fid()).ops).close)(self.fid()) };
    }
}
