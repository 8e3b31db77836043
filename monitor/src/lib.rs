//! What a rank shows its launcher, for `lull top`, reports, traces and finding deadlocks.
//!
//! The rank writes to its [`status_table`] and is woken only to change a mode. A call that does not have to
//! wait only stores its name. All else is done on the way to sleep, or in a wait that has already lasted.
//!
//! The launcher ends a job as deadlocked only if every other thread is idle, or an [`InternalThread`]. A feature that lets
//! anything but a packet end a wait, such as a timer or a caller at a port, holds an [`ExternalWaker`] meanwhile.

pub mod control_group;
mod internal_thread;
pub mod reader;
pub mod status_table;
mod stream;
pub mod trace;
mod waking;

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use bytemuck::{Pod, Zeroable};
use nix::time::{ClockId, clock_gettime};

pub use internal_thread::InternalThread;

/// The name of the latest call of any thread, or 0. Its length is in the top byte, above its address, so that one
/// store changes both.
static CALL: AtomicU64 = AtomicU64::new(0);
const LENGTH_SHIFT: u32 = 56;

/// This rank's part of the table, if its launcher offers one.
pub static OWN_STATUS: OnceLock<&'static status_table::RankStatus> = OnceLock::new();

/// Tells the launcher where it can wake this rank. The `address` is that of its doorbell.
pub fn show_doorbell(address: [u64; 3]) {
    if let Some(status) = OWN_STATUS.get() {
        status.doorbell.iter().zip(address).for_each(|(word, value)| word.store(value, Relaxed));
    }
}

static EXTERNAL_WAKERS: AtomicUsize = AtomicUsize::new(0);

/// While one exists, something else could act, so this rank's job is never taken for deadlocked.
#[must_use]
pub struct ExternalWaker(());

impl ExternalWaker {
    /// Whether any exists.
    pub fn is_expected() -> bool {
        EXTERNAL_WAKERS.load(Relaxed) > 0
    }

    /// Call it before the wait that the waker may end.
    pub fn expect() -> Self {
        EXTERNAL_WAKERS.fetch_add(1, Relaxed);
        Self(())
    }
}

impl Drop for ExternalWaker {
    fn drop(&mut self) {
        EXTERNAL_WAKERS.fetch_sub(1, Relaxed);
    }
}

/// Notes the name of a call. Tracing it is left to the caller.
#[inline(always)]
pub fn name(call: &'static str) {
    CALL.store(
        call.as_ptr().expose_provenance() as u64 + (u64::from(call.len() as u8) << LENGTH_SHIFT),
        Relaxed,
    );
}

/// Runs the body of a call that the program has made.
#[inline(always)]
pub fn named<T>(call: &'static str, body: impl FnOnce() -> T) -> T {
    enter(call);
    let result = body();
    leave();
    result
}

/// Notes that the program has made a call, which [`leave`] ends.
#[inline(always)]
pub fn enter(call: &'static str) {
    name(call);
    if trace::is_on() {
        trace::enter(call);
    }
}

/// Notes that a call returns.
#[inline(always)]
pub fn leave() {
    if trace::is_on() {
        trace::leave();
    }
}

/// The name of the latest call of any thread.
pub fn latest_call() -> &'static [u8] {
    match CALL.load(Relaxed) {
        0 => &[],
        // SAFETY: it is the start of a `&'static str`, whose address Linux keeps below 2⁵⁶.
        call => unsafe {
            let start = std::ptr::with_exposed_provenance((call % (1 << LENGTH_SHIFT)) as usize);
            std::slice::from_raw_parts(start, (call >> LENGTH_SHIFT) as usize)
        },
    }
}

/// A thread's times by the scheduler, in nanoseconds.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Schedule {
    /// Running.
    pub on_core: u64,
    /// Ready to run, while its core ran something else.
    pub off_core: u64,
}

impl Schedule {
    /// Reads it from the thread's folder in `/proc`.
    pub fn read(folder: &str) -> Option<Self> {
        let text =
            lull_transport::above_stdio(|| std::fs::read_to_string(format!("{folder}/schedstat"))).ok()?;
        let mut numbers = text.split(' ').flat_map(str::parse);
        Some(Self { on_core: numbers.next()?, off_core: numbers.next()? })
    }
}

/// The host's monotonic clock in nanoseconds, which is the time of everything in a status table.
pub fn now() -> u64 {
    read_clock(ClockId::CLOCK_MONOTONIC)
}

/// The nanoseconds for which the calling thread has run.
pub fn thread_time() -> u64 {
    read_clock(ClockId::CLOCK_THREAD_CPUTIME_ID)
}

fn read_clock(clock: ClockId) -> u64 {
    clock_gettime(clock).map_or(0, |time| std::time::Duration::from(time).as_nanos() as u64)
}
