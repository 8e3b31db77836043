//! Atomics, the lock and the fences. The model checker has its own version of this file.

pub use std::sync::atomic::{AtomicU8, AtomicU32, AtomicUsize};
pub use std::thread::yield_now;

pub use parking_lot::{Mutex, MutexGuard};

thread_local! {
    pub static IS_VISITOR: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

/// Tells the calling thread from all others that are alive. In a shared library, a thread-local's address costs more.
#[inline(always)]
pub fn thread_name() -> usize {
    // SAFETY: it takes nothing, and cannot fail.
    unsafe { libc::pthread_self() as usize }
}

/// Costs nothing, and orders as a full fence does against another thread's [`heavy_fence`].
#[inline(always)]
pub fn light_fence() {
    std::sync::atomic::compiler_fence(std::sync::atomic::Ordering::SeqCst);
}

/// Makes each of the process's threads execute a full fence.
pub fn heavy_fence() {
    let fence = || membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED);
    if !(fence() || enable_heavy_fences() && fence()) {
        // A sandbox has refused. No processor holds a store back for this long.
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
}

/// Says whether visits can be quick. The first call takes milliseconds if the process has several threads.
pub fn enable_heavy_fences() -> bool {
    membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED)
}

fn membarrier(command: i32) -> bool {
    // SAFETY: it takes no pointer.
    unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) == 0 }
}
