//! Signals as events. They stay blocked and are read from a descriptor, so no handler ever runs.

use std::io;

use nix::sys::signal::{SigHandler, SigSet, Signal, signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use tokio::io::unix::AsyncFd;

/// Signals that a terminal or a supervisor sends to a whole process group.
pub const GROUP_SIGNALS: [Signal; 7] = [
    Signal::SIGHUP,
    Signal::SIGINT,
    Signal::SIGQUIT,
    Signal::SIGTERM,
    Signal::SIGTSTP,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
];

/// Signals that mean something only to the program, such as a batch system's warning.
pub const NOTICES: [Signal; 5] =
    [Signal::SIGUSR1, Signal::SIGUSR2, Signal::SIGALRM, Signal::SIGXCPU, Signal::SIGABRT];

/// All that the ranks get from the launcher.
pub fn passed_on() -> impl Iterator<Item = Signal> {
    GROUP_SIGNALS.into_iter().chain(NOTICES).chain([Signal::SIGCONT])
}

/// The signals that wait to be read.
#[derive(Clone, Copy)]
pub struct Blocked(SigSet);

impl Blocked {
    /// Sleeps until the next signal.
    pub fn wait(&self) -> io::Result<Signal> {
        Ok(self.0.wait()?)
    }
}

/// Blocks the signals. Call it before the first child or thread exists.
pub fn block() -> io::Result<Blocked> {
    let mut set: SigSet = passed_on().chain([Signal::SIGCHLD]).collect();
    // With SIGTTIN blocked, reading the terminal from the background fails rather than stops the process.
    (set | Signal::SIGTTIN).thread_block()?;
    // SAFETY: neither call installs a handler.
    unsafe {
        // An ignored SIGCHLD, inherited from the caller, would discard exit statuses.
        signal(Signal::SIGCHLD, SigHandler::SigDfl)?;
        // Under `nohup`, a hang-up must not end the job.
        if matches!(signal(Signal::SIGHUP, SigHandler::SigDfl)?, SigHandler::SigIgn) {
            set.remove(Signal::SIGHUP);
        }
    }
    Ok(Blocked(set))
}

pub struct Signals(AsyncFd<SignalFd>);

impl Signals {
    pub fn new(Blocked(set): Blocked) -> io::Result<Self> {
        let fd = SignalFd::with_flags(&set, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?;
        // SAFETY: a `SignalFd` owns its descriptor and never replaces it.
        Ok(Self(unsafe { AsyncFd::register(fd) }?))
    }

    /// The next signal. Dropping the future loses none.
    pub async fn next(&self) -> io::Result<Signal> {
        let read = |fd: &SignalFd| fd.read_signal()?.ok_or_else(|| io::ErrorKind::WouldBlock.into());
        let info = self.0.async_io(tokio::io::Interest::READABLE, read).await?;
        Ok(Signal::try_from(info.ssi_signo as i32)?)
    }
}
