//! One run of a job, in a child process, with its streams captured.

use std::fmt;
use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use lull_monitor::reader::format::printable;
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::Signal;
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, dup2_stderr, dup2_stdin, dup2_stdout, pipe2};
use serde::{Deserialize, Serialize};

use crate::cores;
use crate::energy::{self, Meter};

/// How much is read at a time.
const CHUNK: usize = 64 << 10;
/// How much of the end of standard error is kept, for saying why a run failed.
const KEPT_ERRORS: usize = 4096;

/// What the processes of a job have used on one host.
#[derive(Serialize, Deserialize)]
pub struct Usage {
    /// In user mode and in the kernel.
    pub cpu: Duration,
    /// Context switches.
    pub switches: u64,
    /// In bytes, of the largest process.
    pub peak_memory: u64,
    /// None from another MPI.
    pub waits: Option<Waits>,
}

/// How often the ranks of a host have done each thing while they waited.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[allow(missing_docs, reason = "they are the counters of `lull_mpi::Counters`")]
pub struct Waits {
    pub polls: u64,
    pub yields: u64,
    pub naps: u64,
    pub sleeps: u64,
    pub wakeups: u64,
    pub thread_wakeups: u64,
}

/// What a run that succeeded has used.
#[derive(Serialize, Deserialize)]
pub struct Cost {
    pub(crate) wall: Duration,
    pub(crate) hosts: Vec<Usage>,
}

/// Why a run failed.
#[derive(Debug, Serialize, Deserialize)]
pub struct Failure {
    /// As `lull run` would exit.
    pub status: u8,
    /// The launcher's words.
    pub message: String,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}

/// Standard input, kept so that every run gets all of it. No more is read than some run has had room for.
#[derive(Default)]
pub(crate) struct Input {
    kept: Vec<u8>,
    is_open: bool,
}

impl Input {
    pub fn of_this_process() -> Self {
        Self { kept: Vec::new(), is_open: !std::io::stdin().is_terminal() }
    }

    fn read_more(&mut self) {
        let mut chunk = [0; CHUNK];
        let count = nix::unistd::read(std::io::stdin(), &mut chunk).unwrap_or(0);
        self.kept.extend(&chunk[..count]);
        self.is_open = count > 0;
    }
}

/// A run that is ready for its job.
pub struct Trial<'a> {
    /// The only cores that it may use.
    pub(crate) cores: Option<&'a [usize]>,
    pub(crate) input: &'a mut Input,
    pub(crate) output: &'a mut dyn FnMut(&[u8]),
    /// It is kept up while the job runs.
    pub(crate) meter: Option<&'a mut Meter>,
}

impl Trial<'_> {
    /// Runs a job that launches itself, without input. Its cost is only its time.
    pub(crate) fn run_command(self, command: &mut Command) -> Result<Result<Cost, Failure>> {
        let (cores, began) = (self.cores, Instant::now());
        // A child has the cores of the thread that starts it.
        let start = || {
            cores.map_or(Ok(()), cores::confine_to).map_err(io::Error::from).and_then(|()| command.output())
        };
        let output = std::thread::scope(|scope| scope.spawn(start).join().expect("it does not panic"));
        let wall = began.elapsed();
        let output = output.with_context(|| format!("cannot start {}", command.get_program().display()))?;
        (self.output)(&output.stdout);
        Ok(match output.status.code().unwrap_or(1) as u8 {
            0 => Ok(Cost { wall, hosts: Vec::new() }),
            status => Err(Failure { status, message: cause(&output.stderr) }),
        })
    }

    /// Calls `launch` in a child that `fork` makes. That runs the job, and gives its exit status and what it used.
    ///
    /// The result is the cost or why the job failed; the error is for one that cannot even be started.
    pub fn run(
        self,
        fork: fn() -> io::Result<ForkResult>,
        launch: impl FnOnce() -> Result<(u8, Vec<Usage>), Failure>,
    ) -> Result<Result<Cost, Failure>> {
        let pipe = || pipe2(OFlag::O_CLOEXEC);
        let [(its_input, feed), (out, its_out), (errors, its_errors), (report, its_report)] =
            [pipe()?, pipe()?, pipe()?, pipe()?];
        let ForkResult::Parent { child } = fork().context("cannot fork")? else {
            drop((feed, out, errors, report));
            let ending = set_up_child(self.cores, [its_input, its_out, its_errors]).map(|()| {
                let began = Instant::now();
                launch().map(|(status, hosts)| (status, Cost { wall: began.elapsed(), hosts }))
            });
            // A parent that has gone needs no report.
            let _ = serde_json::to_writer(File::from(its_report), &ending.map_err(|error| error.to_string()));
            std::process::exit(0)
        };
        drop((its_input, its_out, its_errors, its_report));

        let (mut last_errors, mut reported) = (Vec::new(), Vec::new());
        let mut keep_end = |chunk: &[u8]| {
            last_errors.extend(chunk);
            last_errors.drain(..last_errors.len().saturating_sub(KEPT_ERRORS));
        };
        let mut keep_report = |chunk: &[u8]| reported.extend(chunk);
        let drains: [Drain<'_>; 3] =
            [(out, self.output), (errors, &mut keep_end), (report, &mut keep_report)];
        pump(self.input, feed, drains, self.meter)?;
        match waitpid(child, None) {
            // If the caller left SIGCHLD ignored, the kernel has reaped it.
            Ok(_) | Err(Errno::ECHILD) => {}
            Err(error) => return Err(error.into()),
        }
        let ending: Result<Result<(u8, Cost), Failure>, String> =
            serde_json::from_slice(&reported).context("the launcher was killed")?;
        match ending.map_err(anyhow::Error::msg)?? {
            (0, cost) => Ok(Ok(cost)),
            (status, _) => Ok(Err(Failure { status, message: cause(&last_errors) })),
        }
    }
}

fn set_up_child(cores: Option<&[usize]>, [input, out, errors]: [OwnedFd; 3]) -> nix::Result<()> {
    nix::sys::prctl::set_pdeathsig(Signal::SIGTERM)?;
    dup2_stdin(input).and(dup2_stdout(out)).and(dup2_stderr(errors))?;
    cores.map_or(Ok(()), cores::confine_to)
}

/// The launcher's last message, which says why it ended the job.
fn cause(errors: &[u8]) -> String {
    let errors = String::from_utf8_lossy(errors);
    let line =
        errors.lines().rev().find_map(|line| line.strip_prefix("lull: ")).or(errors.lines().next_back());
    printable(line.unwrap_or("no message"))
}

type Drain<'a> = (OwnedFd, &'a mut dyn FnMut(&[u8]));

/// Feeds the input and empties the pipes until the last of these is closed.
fn pump(
    input: &mut Input,
    feed: OwnedFd,
    drains: [Drain<'_>; 3],
    mut meter: Option<&mut Meter>,
) -> Result<()> {
    fcntl(&feed, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
    let (stdin, mut feed, mut fed) = (std::io::stdin(), Some(File::from(feed)), 0);
    let mut drains = Vec::from(drains.map(|(pipe, sink)| (File::from(pipe), sink)));
    let mut chunk = vec![0; CHUNK];
    while !drains.is_empty() {
        let has_unsent = fed < input.kept.len();
        feed.take_if(|_| !has_unsent && !input.is_open);
        let mut sources: Vec<_> =
            drains.iter().map(|(pipe, _)| PollFd::new(pipe.as_fd(), PollFlags::POLLIN)).collect();
        sources.extend(feed.as_ref().map(|feed| match has_unsent {
            true => PollFd::new(feed.as_fd(), PollFlags::POLLOUT),
            false => PollFd::new(stdin.as_fd(), PollFlags::POLLIN),
        }));
        meter.iter_mut().for_each(|meter| meter.keep_up());
        match poll(&mut sources, PollTimeout::try_from(energy::INTERVAL)?) {
            Ok(0) | Err(Errno::EINTR) => continue,
            polled => polled?,
        };
        let ready = sources.iter().position(|source| source.any() != Some(false)).expect("poll has returned");
        match (drains.get_mut(ready), &mut feed) {
            (Some((pipe, sink)), _) => match pipe.read(&mut chunk)? {
                0 => drop(drains.remove(ready)),
                count => sink(&chunk[..count]),
            },
            (None, Some(pipe)) if has_unsent => match pipe.write(&input.kept[fed..]) {
                Ok(count) => fed += count,
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Err(_) => feed = None,
            },
            (None, _) => input.read_more(),
        }
    }
    Ok(())
}
