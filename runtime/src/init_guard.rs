//! Ending a Rust rank.
//!
//! Finalising waits for the other ranks, which is right only for a rank that has succeeded: after `main` has
//! returned an error, they may be waiting for this one. A destructor cannot tell the two apart, so the choice is
//! made when the process exits, by its status.

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::thread;

use crate::Result;
use lull_core::Runtime;

/// The status with which Rust's runtime exits after a panic.
pub const PANIC_STATUS: i32 = 101;

/// The process that joined the job, as opposed to its forks.
static PROCESS: OnceLock<u32> = OnceLock::new();
/// Whether it was this code, and not another language, that started the runtime.
static HAS_INITIALISED: AtomicBool = AtomicBool::new(false);
/// Whether any thread may use the runtime: threads are enabled, or all communicators have been dropped.
static IS_RELEASED: AtomicBool = AtomicBool::new(false);
/// The standard lock, since an exit handler takes it.
static LATEST_PANIC: Mutex<Option<String>> = Mutex::new(None);

thread_local! {
    static IS_OWNER: Cell<bool> = const { Cell::new(false) };
}

/// The right to use the runtime. Until it is [shared](Self::share), its holders stay on the thread that joined.
pub struct InitGuard(&'static Runtime);

impl InitGuard {
    #[cfg(not(feature = "ffi"))]
    pub fn begin() -> Result<Arc<Self>> {
        // SAFETY: all that reaches the runtime holds the guard and stays on this thread until that is shared, or
        // is `at_exit`, which checks.
        let runtime = unsafe { Runtime::init() }?;
        runtime.progress().confine_to_thread();
        note_owner(runtime.job().has_launcher());
        Ok(Self(runtime).into())
    }

    /// Whichever language has initialised also finalizes.
    #[cfg(feature = "ffi")]
    pub fn begin() -> Result<Arc<Self>> {
        let (runtime, has_initialised) = Runtime::join()?;
        if has_initialised {
            note_owner(runtime.has_launcher());
        }
        Ok(Self::of(runtime))
    }

    /// The guard that all handles have, however they were come by.
    #[cfg(feature = "ffi")]
    pub fn of(runtime: &'static Runtime) -> Arc<Self> {
        static CURRENT: Mutex<std::sync::Weak<InitGuard>> = Mutex::new(std::sync::Weak::new());
        let current = &mut *CURRENT.lock().unwrap_or_else(PoisonError::into_inner);
        let guard = current.upgrade().unwrap_or_else(|| Self(runtime).into());
        *current = Arc::downgrade(&guard);
        guard
    }

    pub fn runtime(&self) -> &'static Runtime {
        self.0
    }

    /// For a process that was alone, and now has others waiting for it.
    pub fn finalize_at_exit(&self) {
        if HAS_INITIALISED.load(Acquire) {
            take_charge_of_exit();
        }
    }

    pub fn share(&self) {
        self.0.progress().enable_threads();
        IS_RELEASED.store(true, Release);
    }
}

impl Drop for InitGuard {
    fn drop(&mut self) {
        if thread::panicking() && is_launched_rank() {
            at_exit(PANIC_STATUS);
        }
        IS_RELEASED.store(true, Release);
    }
}

fn note_owner(has_launcher: bool) {
    IS_OWNER.set(true);
    HAS_INITIALISED.store(true, Release);
    if has_launcher {
        take_charge_of_exit();
    }
}

fn take_charge_of_exit() {
    if PROCESS.set(std::process::id()).is_ok() {
        remember_panics();
        lull_core::on_exit(at_exit);
    }
}

fn is_launched_rank() -> bool {
    PROCESS.get() == Some(&std::process::id())
}

fn remember_panics() {
    let earlier_hook = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        let place = panic.location().map(|place| format!(" at {place}")).unwrap_or_default();
        let message = panic.payload_as_str().unwrap_or("no message");
        *LATEST_PANIC.lock().unwrap_or_else(PoisonError::into_inner) =
            Some(format!("panicked{place}: {message}"));
        earlier_hook(panic);
    }));
}

fn at_exit(status: c_int) {
    // SAFETY: it is used below only on its owner's thread, or once it is released.
    let Some(runtime) = unsafe { Runtime::get() }.filter(|_| is_launched_rank()) else { return };
    // Another language has seen to it.
    if runtime.progress().is_finalized() {
        return;
    }
    if status != 0 {
        let panic = LATEST_PANIC.lock().unwrap_or_else(PoisonError::into_inner).take();
        let cause = panic.filter(|_| status == PANIC_STATUS);
        lull_core::abort(status, &cause.unwrap_or_else(|| format!("exited with status {status}")));
    }
    if (IS_OWNER.get() || IS_RELEASED.load(Acquire))
        && let Err(error) = super::comm::named("finalize", || runtime.finalize())
    {
        lull_core::abort(1, &format!("could not finalize: {}", error.cause()));
    }
}
