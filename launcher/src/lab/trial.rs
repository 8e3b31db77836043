//! One run of a job, in a child process, with its streams captured.

use std::fs::File;
use std::io::{ErrorKind, IsTerminal, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sched::{CpuSet, sched_setaffinity};
use nix::sys::signal::{SigHandler, Signal, signal};
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, Pid, dup2_stderr, dup2_stdin, dup2_stdout};
use serde::{Deserialize, Serialize};

use crate::cli::run::Run;
use crate::failure::{self, Failure};
use crate::insight::Usage;
use crate::plan::Plan;
use crate::wire::PIECE;
use crate::{coordinator, process, text};

/// How much of the end of standard error is kept, for saying why a run failed.
const LAST_WORDS: usize = 4096;

/// What a run that succeeded has used, on all its hosts.
#[derive(Serialize, Deserialize)]
pub struct Cost {
    pub wall: Duration,
    pub usage: Usage,
}

/// Standard input, kept so that every run gets all of it. No more is read than some run has had room for.
#[derive(Default)]
pub struct Input {
    kept: Vec<u8>,
    is_open: bool,
}

impl Input {
    pub fn of_this_process() -> Self {
        Self { kept: Vec::new(), is_open: !std::io::stdin().is_terminal() }
    }

    fn read_more(&mut self) {
        let mut piece = [0; PIECE];
        let count = nix::unistd::read(std::io::stdin(), &mut piece).unwrap_or(0);
        self.kept.extend(&piece[..count]);
        self.is_open = count > 0;
    }
}

/// Runs the job on these `cores`, or on any. Gives its cost or why it failed; the error is for a job that cannot even
/// be started.
pub fn run(
    job: Run,
    cores: Option<CpuSet>,
    input: &mut Input,
    output: &mut dyn FnMut(&[u8]),
) -> Result<Result<Cost, Failure>> {
    let [(its_input, feed), (out, its_out), (errors, its_errors), (news, its_news)] =
        [process::pipe()?, process::pipe()?, process::pipe()?, process::pipe()?];
    // SAFETY: no handler is installed. An ignored SIGCHLD, inherited from the caller, would fail the wait below.
    unsafe { signal(Signal::SIGCHLD, SigHandler::SigDfl) }?;
    let ForkResult::Parent { child } = process::fork().context("cannot fork")? else {
        drop((feed, out, errors, news));
        let outcome = be_launcher(job, cores, [its_input, its_out, its_errors]);
        let outcome = outcome.map_err(|error| Failure::from_error(error, failure::USAGE));
        // A parent that has gone needs no news.
        let _ = serde_json::to_writer(File::from(its_news), &outcome);
        std::process::exit(0)
    };
    drop((its_input, its_out, its_errors, its_news));

    let (mut last_words, mut report) = (Vec::new(), Vec::new());
    let mut keep_end = |piece: &[u8]| {
        last_words.extend(piece);
        last_words.drain(..last_words.len().saturating_sub(LAST_WORDS));
    };
    pump(input, feed, [(out, output), (errors, &mut keep_end), (news, &mut |piece| report.extend(piece))])?;
    waitpid(child, None)?;
    let outcome: Result<(u8, Cost), Failure> =
        serde_json::from_slice(&report).context("the launcher was killed")?;
    match outcome? {
        (0, cost) => Ok(Ok(cost)),
        (status, _) => Ok(Err(Failure::new(status, cause(&last_words)))),
    }
}

fn be_launcher(job: Run, cores: Option<CpuSet>, [input, out, errors]: [OwnedFd; 3]) -> Result<(u8, Cost)> {
    nix::sys::prctl::set_pdeathsig(Signal::SIGTERM)?;
    dup2_stdin(input).and(dup2_stdout(out)).and(dup2_stderr(errors))?;
    cores.iter().try_for_each(|cores| sched_setaffinity(Pid::from_raw(0), cores))?;
    let (began, (sender, usages)) = (Instant::now(), std::sync::mpsc::channel());
    let mut plan = Plan::new(job)?;
    plan.insight.usage = Some(sender);
    let status = coordinator::run(plan)?;
    let usage = usages.try_iter().fold(Usage::default(), |all, host| Usage {
        cpu: all.cpu + host.cpu,
        switches: all.switches + host.switches,
        peak_memory: all.peak_memory.max(host.peak_memory),
    });
    Ok((status, Cost { wall: began.elapsed(), usage }))
}

/// The launcher's last message, which says why it ended the job.
fn cause(errors: &[u8]) -> String {
    let errors = String::from_utf8_lossy(errors);
    let line =
        errors.lines().rev().find_map(|line| line.strip_prefix("lull: ")).or(errors.lines().next_back());
    text::printable(line.unwrap_or("no message"))
}

type Drain<'a> = (OwnedFd, &'a mut dyn FnMut(&[u8]));

/// Feeds the input and empties the pipes until the last of these is closed.
fn pump(input: &mut Input, feed: OwnedFd, drains: [Drain<'_>; 3]) -> Result<()> {
    fcntl(&feed, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
    let (stdin, mut feed, mut fed) = (std::io::stdin(), Some(File::from(feed)), 0);
    let mut drains = Vec::from(drains.map(|(pipe, sink)| (File::from(pipe), sink)));
    let mut piece = vec![0; PIECE];
    while !drains.is_empty() {
        let has_backlog = fed < input.kept.len();
        feed.take_if(|_| !has_backlog && !input.is_open);
        let mut sources: Vec<_> =
            drains.iter().map(|(pipe, _)| PollFd::new(pipe.as_fd(), PollFlags::POLLIN)).collect();
        sources.extend(feed.as_ref().map(|feed| match has_backlog {
            true => PollFd::new(feed.as_fd(), PollFlags::POLLOUT),
            false => PollFd::new(stdin.as_fd(), PollFlags::POLLIN),
        }));
        match poll(&mut sources, PollTimeout::NONE) {
            Err(Errno::EINTR) => continue,
            polled => polled?,
        };
        let ready = sources.iter().position(|source| source.any() != Some(false)).expect("poll has returned");
        match (drains.get_mut(ready), &mut feed) {
            (Some((pipe, sink)), _) => match pipe.read(&mut piece)? {
                0 => drop(drains.remove(ready)),
                count => sink(&piece[..count]),
            },
            (None, Some(pipe)) if has_backlog => match pipe.write(&input.kept[fed..]) {
                Ok(count) => fed += count,
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Err(_) => feed = None,
            },
            (None, _) => input.read_more(),
        }
    }
    Ok(())
}
