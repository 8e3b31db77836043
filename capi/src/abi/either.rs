//! Which of the two ABIs the process speaks, and the constants that depend on it.

use std::ffi::{CStr, c_int, c_void};
use std::sync::Once;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

static IS_STANDARD: AtomicBool = AtomicBool::new(false);

/// Whether the process speaks the standard ABI of MPI 5, and not MPICH's.
#[inline(always)]
pub fn is_standard() -> bool {
    IS_STANDARD.load(Relaxed)
}

/// Decides for good, at the program's first call: the ABI is the standard one if a `libmpi_abi` is loaded by then.
///
/// The library's own name would not do. It may have been preloaded under MPICH's, for a script that later loads
/// the other, and then it is the one whose functions are called.
#[inline(always)]
pub fn settle_abi() {
    static SETTLED: Once = Once::new();
    SETTLED.call_once(|| {
        IS_STANDARD.store(has_standard_library(), Relaxed);
        // SAFETY: other threads' first calls wait for this one.
        unsafe { super::variables::publish_markers() };
    });
}

fn has_standard_library() -> bool {
    unsafe extern "C" fn is_it(library: *mut libc::dl_phdr_info, _: usize, _: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid entry, whose name is a string.
        let path = unsafe { CStr::from_ptr((*library).dlpi_name) }.to_bytes();
        path.rsplit(|&byte| byte == b'/').next().is_some_and(|name| name.starts_with(b"libmpi_abi.")).into()
    }
    // SAFETY: the callback uses no data.
    unsafe { libc::dl_iterate_phdr(Some(is_it), std::ptr::null_mut()) != 0 }
}

/// A constant's value in MPICH's ABI, and in the standard one.
#[derive(Clone, Copy)]
pub struct Either<T = c_int>(pub T, pub T);

impl<T> Either<T> {
    #[inline(always)]
    pub fn get(self) -> T {
        if is_standard() { self.1 } else { self.0 }
    }

    #[inline(always)]
    pub fn as_ref(&self) -> &T {
        if is_standard() { &self.1 } else { &self.0 }
    }
}

impl From<Either> for i64 {
    #[inline(always)]
    fn from(constant: Either) -> Self {
        constant.get().into()
    }
}

impl PartialEq<Either> for c_int {
    #[inline(always)]
    fn eq(&self, constant: &Either) -> bool {
        *self == constant.get()
    }
}
