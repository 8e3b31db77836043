//! Processes, signals and descriptors.

pub mod reap;
pub mod signals;
pub mod spawn;

use std::future::Future;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::OnceLock;
use std::time::Duration;

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::stat::Mode;
use nix::unistd::ForkResult;
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::time::Instant;

/// Runs `main` and the tasks that it spawns on this thread.
pub fn block_on<T>(main: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        // A child's parent-death signal fires when the thread that started it ends.
        .thread_keep_alive(Duration::from_secs(u32::MAX.into()))
        .build()?;
    let tasks = tokio::task::LocalSet::new();
    let result = tasks.block_on(&runtime, main);
    // The process is about to exit, which frees all of this faster and waits for no stuck thread.
    std::mem::forget((tasks, runtime));
    result
}

/// Forks. Call it only before [`block_on`], which is where every other thread comes from.
pub fn fork() -> io::Result<ForkResult> {
    assert!(tokio::runtime::Handle::try_current().is_err(), "fork with a runtime");
    // SAFETY: the process has one thread, so the child inherits no lock that another holds.
    Ok(unsafe { nix::unistd::fork() }?)
}

/// Gives up the controlling terminal, if there is one, so that children cannot open `/dev/tty`. Outside its foreground
/// group, a read would stop them for ever. The caller must not lead its session.
pub fn leave_terminal() {
    if let Ok(terminal) = nix::fcntl::open("/dev/tty", OFlag::O_NONBLOCK | OFlag::O_CLOEXEC, Mode::empty()) {
        // SAFETY: the request takes no argument.
        unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCNOTTY) };
    }
}

/// Waits for `deadline`, or for ever if there is none.
pub async fn until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => tokio::time::sleep_until(deadline).await,
        None => std::future::pending().await,
    }
}

/// The limit on descriptors that this process was given.
#[derive(Clone, Copy)]
pub struct DescriptorLimit {
    pub soft: libc::rlim_t,
    pub hard: libc::rlim_t,
}

/// Raises the soft limit to the hard one, and returns what children should get back.
pub fn raise_descriptor_limit() -> DescriptorLimit {
    static ORIGINAL: OnceLock<DescriptorLimit> = OnceLock::new();
    *ORIGINAL.get_or_init(|| {
        let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE).expect("the resource exists");
        // If this is refused, running out of descriptors is reported where it happens.
        let _ = setrlimit(Resource::RLIMIT_NOFILE, hard, hard);
        DescriptorLimit { soft, hard }
    })
}

/// The reading and the writing end of a pipe that no child inherits by accident.
pub fn pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    Ok(nix::unistd::pipe2(OFlag::O_CLOEXEC)?)
}

/// Reads a pipe, socket or terminal without blocking.
pub fn receiver(fd: OwnedFd) -> io::Result<Receiver> {
    fcntl(&fd, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
    Receiver::from_owned_fd_unchecked(fd)
}

/// Writes a pipe or socket without blocking.
pub fn sender(fd: OwnedFd) -> io::Result<Sender> {
    fcntl(&fd, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
    Sender::from_owned_fd_unchecked(fd)
}

/// Has the command's process get SIGTERM if this one ends first.
pub fn end_with_parent(command: &mut std::process::Command) {
    use std::os::unix::process::CommandExt;
    // SAFETY: it makes one system call.
    unsafe { command.pre_exec(|| Ok(nix::sys::prctl::set_pdeathsig(nix::sys::signal::Signal::SIGTERM)?)) };
}
