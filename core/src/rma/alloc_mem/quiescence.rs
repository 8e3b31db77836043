//! Proving that nothing but the caller can touch the process's pages, so that they can be copied and replaced.
//!
//! Three things could: a signal's handler, another thread, and I/O that the kernel or a device does meanwhile. None
//! can be held back without a privilege or a handler of our own, so each has to be ruled out.

#![forbid(unsafe_code)]

use std::ops::Range;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{fs, io};

use lull_transport::above_stdio;

use super::pages::{touched, within};
use crate::net::abort;
use crate::progress::ProgressEngine;
use crate::sys::without_signals;

/// The threads of OpenMP and the like spin for a while before they sleep.
const SPINNING: Duration = Duration::from_millis(30);
/// The kernel counts a thread after it has been joined, until it has had one more turn on a core.
const EXITING: Duration = Duration::from_secs(10);

/// Signals that go only to the thread that causes them, and the two with which the C library's calls reach threads.
const HARMLESS_SIGNALS: [i32; 11] = {
    use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGPIPE, SIGSEGV, SIGSYS, SIGTRAP, SIGXFSZ};
    [SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGPIPE, SIGSEGV, SIGSYS, SIGTRAP, SIGXFSZ, 32, 33]
};

/// While it exists, only the calling thread runs, and no I/O is under way.
pub struct Quiescence {
    /// The addresses that the program has made unreadable, read-only or executable.
    protected: Vec<Range<usize>>,
    /// Those at which a file or shared memory is mapped, as an allocator may do.
    backed: Vec<Range<usize>>,
}

impl Quiescence {
    /// Runs `action` if the process is quiescent now. It must wake no thread.
    pub fn with<R>(action: impl FnOnce(&Self) -> R) -> Option<R> {
        // Other ranks may be reading a message out of the pages.
        let act = |proof| {
            lull_shm_transport::withdraw_keys();
            action(&proof)
        };
        without_signals(|| Ok(above_stdio(Self::prove).map(act))).ok().flatten()
    }

    fn prove() -> Option<Self> {
        // Threads are read one by one, and a thread counts a switch only after it shows as asleep. If three rounds
        // agree, all slept at once, and so none is left to wake another.
        let threads = other_threads()?;
        let is_idle = |thread: &Thread| thread.state == State::Idle;
        let is_steady = || (0..2).all(|_| other_threads().as_ref() == Some(&threads));
        if !(threads.is_empty() || threads.iter().all(is_idle) && is_steady()) {
            return None;
        }
        // Direct I/O pins pages without a trace, but outside a thread's call it needs a ring.
        let is_ring = |name: &str| name.contains("[aio]") || name.contains("[io_uring]");
        let mut files = fs::read_dir("/proc/self/fd").ok()?.filter_map(|it| it.ok()?.path().read_link().ok());
        let (status, maps) = (read("/proc/self/status").ok()?, read("/proc/self/maps").ok()?);
        // A listing skips threads while others end.
        if thread_count(&status)? != threads.len() + 1 {
            return None;
        }
        let has_pinned_pages = value(&status, "VmPin").is_some_and(|size| size != "0 kB");
        if has_pinned_pages || is_ring(&maps) || files.any(|file| is_ring(&file.to_string_lossy())) {
            return None;
        }
        let (mut protected, mut backed) = (Vec::new(), Vec::new());
        for line in maps.lines() {
            let mut fields = line.split(' ');
            let ((start, end), access, inode) =
                (fields.next()?.split_once('-')?, fields.next()?, fields.nth(2)?);
            let addresses = usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?;
            if !access.starts_with("rw-") {
                protected.push(addresses);
            } else if access != "rw-p" || inode != "0" {
                backed.push(addresses);
            }
        }
        Some(Self { protected, backed })
    }

    /// Those of `pages` that may hold anything but zeroes.
    pub fn used(&self, pages: Range<usize>) -> Vec<Range<usize>> {
        let is_anonymous = within(&self.backed, pages.clone()).next().is_none();
        is_anonymous.then(|| touched(pages.clone())).flatten().unwrap_or_else(|| vec![pages])
    }

    /// Refuses pages that would lose their protection, or that hold the caller's stack, as a coroutine's may.
    pub fn check_movable(&self, pages: &Range<usize>) -> io::Result<()> {
        const STACK_IN_USE: usize = 64 << 10;
        let frame = (&raw const pages).addr();
        let stack = frame.saturating_sub(STACK_IN_USE)..frame + STACK_IN_USE;
        let overlaps = |other: &Range<usize>| other.start < pages.end && pages.start < other.end;
        if self.protected.iter().chain([&stack]).any(overlaps) {
            return Err(io::ErrorKind::ResourceBusy.into());
        }
        Ok(())
    }
}

/// Runs `action` with the progress thread stopped and spinning threads asleep, unless the process plainly cannot
/// become quiescent. That proves nothing yet.
pub fn calmed<R>(progress: &'static ProgressEngine, action: impl FnOnce() -> Option<R>) -> Option<R> {
    let count = above_stdio(other_threads)?.len();
    if count == 0 {
        return action();
    } else if count > 1 && !await_sleep() {
        return None;
    } else if !progress.stop_thread() {
        return await_sleep().then(action)?;
    }
    poll(EXITING, || {
        above_stdio(|| thread_count(&read("/proc/self/status").ok()?)).is_none_or(|now| now <= count)
    });
    let result = action();
    if let Err(cause) = progress.require_thread() {
        abort(1, &format!("cannot start the progress thread again: {cause}"));
    }
    result
}

/// Says whether all of the program's other threads are idle.
fn await_sleep() -> bool {
    /// Threads that never sleep cost one wait, not one for each window.
    static WAS_IN_VAIN: AtomicBool = AtomicBool::new(false);
    let mut worst = State::Idle;
    poll(if WAS_IN_VAIN.load(Relaxed) { Duration::ZERO } else { SPINNING }, || {
        worst = above_stdio(other_threads).map_or(State::Running, |threads| {
            let of_program = threads.iter().filter(|thread| !thread.is_progress_thread);
            of_program.map(|thread| thread.state).max().unwrap_or(State::Idle)
        });
        worst != State::Running
    });
    WAS_IN_VAIN.store(worst == State::Running, Relaxed);
    worst == State::Idle
}

fn poll(limit: Duration, mut is_done: impl FnMut() -> bool) {
    let began = Instant::now();
    while !is_done() && began.elapsed() < limit {
        std::thread::sleep(Duration::from_micros(200));
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum State {
    /// Asleep until another thread of the process wakes it.
    Idle,
    Running,
    /// Asleep, but a timer, a signal or another process could wake it.
    Wakeable,
}

#[derive(PartialEq)]
struct Thread {
    id: i32,
    is_progress_thread: bool,
    state: State,
    switches: [u64; 2],
}

fn other_threads() -> Option<Vec<Thread>> {
    // The ids in `/proc` may be those of another namespace.
    let own = fs::read_link("/proc/thread-self").ok()?;
    let tasks: Vec<_> = fs::read_dir("/proc/self/task").ok()?.collect::<io::Result<_>>().ok()?;
    let others = tasks.iter().filter(|task| Some(&*task.file_name()) != own.file_name());
    others.map(|task| Thread::inspect(&task.path())).collect()
}

impl Thread {
    fn inspect(folder: &Path) -> Option<Self> {
        // The kernel gives the call only once the thread has left its core.
        let call = read(folder.join("syscall")).unwrap_or_default();
        let status = read(folder.join("status")).ok()?;
        let signals = |key| u128::from_str_radix(value(&status, key)?, 16).ok();
        let harmless = HARMLESS_SIGNALS.iter().fold(0, |all, signal| all | 1 << (signal - 1));
        let may_run_handler = signals("SigCgt")? & !signals("SigBlk")? & !harmless != 0;
        let state = if !value(&status, "State")?.starts_with('S') || call.starts_with("running") {
            State::Running
        } else if is_endless_sleep(&call) && !may_run_handler {
            State::Idle
        } else {
            State::Wakeable
        };
        let count = |key| value(&status, key)?.parse().ok();
        Some(Self {
            id: value(&status, "Pid")?.parse().ok()?,
            is_progress_thread: value(&status, "Name")? == "lull-progress",
            state,
            switches: [count("voluntary_ctxt_switches")?, count("nonvoluntary_ctxt_switches")?],
        })
    }
}

/// Whether a system call, given with its arguments, waits on a futex of this process alone, and has no time-out.
fn is_endless_sleep(call: &str) -> bool {
    let words: Vec<_> = call.split(' ').collect();
    let [number, _, operation, _, timeout, ..] = words[..] else { return false };
    let operation = u64::from_str_radix(operation.trim_start_matches("0x"), 16)
        .map(|operation| (operation as i32 & !libc::FUTEX_CLOCK_REALTIME) ^ libc::FUTEX_PRIVATE_FLAG);
    number.parse() == Ok(libc::SYS_futex)
        && matches!(operation, Ok(libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET))
        && timeout == "0x0"
}

/// Names in these files may be any bytes.
fn read(path: impl AsRef<Path>) -> io::Result<String> {
    fs::read(path).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

fn thread_count(status: &str) -> Option<usize> {
    value(status, "Threads")?.parse().ok()
}

fn value<'a>(status: &'a str, key: &str) -> Option<&'a str> {
    status.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':')).map(str::trim)
}
