//! Asking the kernel's scheduler for prompt turns.

/// The shortest time slice that Linux grants, in nanoseconds.
const SHORT_SLICE: u64 = 100_000;

/// Lets the calling thread, when it wakes, take the core from one that computes. Its share of the core stays the
/// same. Kernels before 6.12 ignore the request, and so does any policy but the usual one.
pub fn prefer_short_turns() {
    const SIZE: u32 = size_of::<libc::sched_attr>() as u32;
    // SAFETY: the structure holds only integers, and the kernel reads or writes at most its size.
    unsafe {
        let mut attributes: libc::sched_attr = std::mem::zeroed();
        if libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attributes, SIZE, 0) == 0
            && attributes.sched_policy == libc::SCHED_OTHER as u32
        {
            attributes.sched_runtime = SHORT_SLICE;
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0);
        }
    }
}
