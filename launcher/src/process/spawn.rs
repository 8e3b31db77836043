//! Starting a program without copying this process.
//!
//! `std::process::Command` falls back to a full `fork` as soon as the child needs a limit, an affinity or a
//! parent-death signal. Here the child borrows the parent's memory until it calls `exec`, as in `vfork`.

use std::ffi::{CStr, CString, OsStr, c_char};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::os::unix::ffi::OsStrExt;

use nix::errno::Errno;
use nix::sched::{CloneFlags, CpuSet, sched_setaffinity};
use nix::sys::prctl::set_pdeathsig;
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{SigHandler, SigSet, Signal, signal};
use nix::unistd::{Pid, getpid, getppid, setpgid};

use super::signals::GROUP_SIGNALS;
use super::{raise_descriptor_limit, reap};

/// Enough for `execvpe`, which builds paths on the stack.
const STACK: usize = 64 * 1024;
/// From `<fcntl.h>`; the `libc` crate lacks it for glibc.
const F_SETSIG: i32 = 10;

#[derive(Default)]
pub struct Spawn<'a> {
    /// Looked up in this process's `PATH` unless it holds a slash.
    pub path: &'a CStr,
    pub arguments: &'a [CString],
    /// Lists of `NAME=VALUE`, joined.
    pub environment: [&'a [CString]; 2],
    /// Descriptors, and the numbers that they get in the child.
    pub descriptors: &'a [(BorrowedFd<'a>, RawFd)],
    /// Whether the child leads a new process group. If not, it ignores signals meant for ours.
    pub own_group: bool,
    pub die_with_parent: bool,
    /// The reading end of a pipe. When the writing end closes, the kernel kills the child's whole group.
    pub lifeline: Option<RawFd>,
    pub cpus: Option<&'a CpuSet>,
}

impl Spawn<'_> {
    /// Returns once the child has become the program, or has failed to.
    pub fn start(&self) -> io::Result<Pid> {
        let arguments = pointers(self.arguments.iter());
        let environment = pointers(self.environment.into_iter().flatten());
        // For a script without `#!`, `execvpe` also copies the arguments to the stack.
        let mut stack = vec![0; STACK + size_of_val(arguments.as_slice())];
        let (parent, limit) = (getpid(), raise_descriptor_limit());
        let mut error = None;
        let child = Box::new(|| {
            let prepared = self.prepare(parent);
            let prepared = prepared.and_then(|()| setrlimit(Resource::RLIMIT_NOFILE, limit.soft, limit.hard));
            error = Some(prepared.err().unwrap_or_else(|| {
                // SAFETY: the path and both lists are terminated, and outlive the call.
                unsafe { libc::execvpe(self.path.as_ptr(), arguments.as_ptr(), environment.as_ptr()) };
                Errno::last()
            }));
            1
        });
        let flags = CloneFlags::CLONE_VM | CloneFlags::CLONE_VFORK;
        // SAFETY: this thread sleeps while the child uses its memory. The child has a stack of its own, makes
        // only system calls, and can run no handler because the launcher installs none.
        let pid = unsafe { nix::sched::clone(child, &mut stack, flags, Some(libc::SIGCHLD)) }?;
        error.map_or(Ok(pid), |error| {
            reap::wait_for(pid);
            Err(error.into())
        })
    }

    /// Runs in the child, so it must neither allocate nor panic.
    fn prepare(&self, parent: Pid) -> nix::Result<()> {
        let me = getpid();
        if self.own_group {
            setpgid(me, me)?;
        }
        if self.die_with_parent {
            set_pdeathsig(Signal::SIGKILL)?;
            if getppid() != parent {
                return Err(Errno::ESRCH);
            }
        }
        if let Some(cpus) = self.cpus {
            sched_setaffinity(me, cpus)?;
        }
        let action = if self.own_group { SigHandler::SigDfl } else { SigHandler::SigIgn };
        // SAFETY: these calls pass no pointer, install no handler, and change only the child's own tables.
        unsafe {
            for &(fd, number) in self.descriptors {
                Errno::result(match fd.as_raw_fd() {
                    fd if fd == number => libc::fcntl(fd, libc::F_SETFD, 0),
                    fd => libc::dup2(fd, number),
                })?;
            }
            if let Some(fd) = self.lifeline {
                Errno::result(libc::fcntl(fd, libc::F_SETOWN, -me.as_raw()))?;
                Errno::result(libc::fcntl(fd, F_SETSIG, libc::SIGKILL))?;
                Errno::result(libc::fcntl(fd, libc::F_SETFL, libc::O_ASYNC))?;
            }
            signal(Signal::SIGPIPE, SigHandler::SigDfl)?;
            for group_signal in GROUP_SIGNALS {
                signal(group_signal, action)?;
            }
        }
        SigSet::empty().thread_set_mask()
    }
}

fn pointers<'a>(strings: impl Iterator<Item = &'a CString>) -> Vec<*const c_char> {
    strings.map(|string| string.as_ptr()).chain([std::ptr::null()]).collect()
}

pub fn c_string(text: impl AsRef<OsStr>) -> io::Result<CString> {
    Ok(CString::new(text.as_ref().as_bytes())?)
}

pub fn c_strings(texts: impl IntoIterator<Item = impl AsRef<OsStr>>) -> io::Result<Vec<CString>> {
    texts.into_iter().map(c_string).collect()
}

/// Variables as `NAME=VALUE`.
pub fn c_variables(
    variables: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>,
) -> io::Result<Vec<CString>> {
    c_strings(variables.into_iter().map(|(name, value)| [name.as_ref(), value.as_ref()].join("=".as_ref())))
}
