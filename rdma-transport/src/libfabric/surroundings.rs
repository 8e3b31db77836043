//! Giving libfabric its settings, and keeping it from changing the process.
//!
//! It takes settings only from the environment, which `setenv` cannot change while other threads read it. So for a
//! moment the whole array is replaced by a longer one, and neither is ever freed.

use std::ffi::{CString, c_char};
use std::ptr::{null, null_mut};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::SeqCst;
use std::{env, mem};

use libc::{SIGABRT, SIGBUS, SIGILL, SIGINT, SIGSEGV, SIGTERM};
use lull_transport::above_stdio;
use parking_lot::Mutex;

unsafe extern "C" {
    static mut environ: *mut *mut c_char;
}

/// These hold whatever the user says. A cache of registrations would hook the allocator, and keep keys alive.
const FORCED: [&str; 3] =
    ["FI_MR_CACHE_MONITOR=disabled", "FI_MR_CACHE_MAX_COUNT=0", "FI_MR_CACHE_MAX_SIZE=0"];

/// Those for which some providers install handlers as they load.
const SIGNALS: [i32; 6] = [SIGABRT, SIGBUS, SIGILL, SIGINT, SIGSEGV, SIGTERM];

/// These yield to the user's.
fn defaults(ranks: usize) -> Vec<(&'static str, String)> {
    let fixed = [
        ("IPATH_NO_BACKTRACE", "1"),
        ("HFI_NO_BACKTRACE", "1"),
        // Otherwise each peer has megabytes of buffers of its own.
        ("FI_OFI_RXM_USE_SRX", "1"),
        ("FI_OFI_RXM_MSG_RX_SIZE", "512"),
        // A rank cannot sleep while a new connection waits for this many microseconds to pass.
        ("FI_OFI_RXM_CM_PROGRESS_INTERVAL", "250"),
    ];
    let mut all: Vec<_> = fixed.into_iter().map(|(name, value)| (name, value.into())).collect();
    all.push(("FI_UNIVERSE_SIZE", ranks.to_string()));
    all.push(("FI_OFI_RXM_EAGER_LIMIT", crate::provider::STREAM_CELL.to_string()));
    all.extend((!copies_pinned_pages_at_fork()).then(|| ("RDMAV_FORK_SAFE", "1".into())));
    all
}

/// An older kernel may leave the registered page to the child.
fn copies_pinned_pages_at_fork() -> bool {
    nix::sys::utsname::uname().is_ok_and(|system| {
        let release = system.release().to_string_lossy();
        release.split(['.', '-']).map_while(|number| number.parse::<u32>().ok()).ge([5, 12])
    })
}

/// Runs `open` with the settings for a job of so many ranks. The environment and the handlers of signals are as before
/// when it returns.
pub fn with_settings<T>(ranks: usize, open: impl FnOnce() -> T) -> T {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock();
    let unset = defaults(ranks).into_iter().filter(|(name, _)| env::var_os(name).is_none());
    let added =
        FORCED.map(String::from).into_iter().chain(unset.map(|(name, value)| format!("{name}={value}")));
    // The first entry of a name is the one that counts.
    let mut longer: Vec<_> = added.flat_map(CString::new).map(CString::into_raw).collect();
    // SAFETY: it is an aligned pointer that lives for ever, and the C library reads it in one piece.
    let current = unsafe { AtomicPtr::from_ptr(&raw mut environ) };
    let before = current.load(SeqCst);
    if !before.is_null() {
        // SAFETY: the array ends with a null.
        longer.extend((0..).map(|index| unsafe { *before.add(index) }).take_while(|entry| !entry.is_null()));
    }
    longer.push(null_mut());
    let longer = keep(longer);
    // SAFETY: all zeroes are a valid action, and the call only fills it in.
    let handlers = SIGNALS.map(|signal| unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, null(), &raw mut action);
        action
    });

    current.store(longer, SeqCst);
    let opened = above_stdio(open);
    // If a variable has been added meanwhile, the C library has copied the longer array and may have freed the first.
    _ = current.compare_exchange(longer, before, SeqCst, SeqCst);

    for (signal, action) in SIGNALS.into_iter().zip(handlers) {
        // SAFETY: the action is the one that the process had.
        unsafe { libc::sigaction(signal, &raw const action, null_mut()) };
    }
    opened
}

/// Keeps the array for ever, where a leak checker finds it.
fn keep(array: Vec<*mut c_char>) -> *mut *mut c_char {
    static KEPT: Mutex<Vec<AtomicPtr<*mut c_char>>> = Mutex::new(Vec::new());
    let array = array.leak().as_mut_ptr();
    KEPT.lock().push(AtomicPtr::new(array));
    array
}
