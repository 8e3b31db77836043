//! The life of one link, seen from its upper end.

use std::cell::{Cell, RefCell};
use std::os::fd::OwnedFd;
use std::process::ExitStatus;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::io::AsyncReadExt;
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::timeout;

use super::link::{self, Reader};
use super::{Report, Reports, shell};
use crate::failure::{self, Failure};
use crate::process::{self, reap};
use crate::wire::{Down, Host, Job, Up};

/// How long a remote shell may outlive a link that ended well, and one that did not.
const EXIT_PATIENCE: Duration = Duration::from_secs(5);
const FAILED_EXIT_PATIENCE: Duration = Duration::from_millis(700);
const MAX_TRANSCRIPT: usize = 2048;

/// A child process that is an agent or leads to one, and our ends of its streams.
pub struct Connection {
    pub pid: Pid,
    pub input: OwnedFd,
    pub output: OwnedFd,
    /// `None` for an agent forked from this process.
    pub errors: Option<OwnedFd>,
}

/// The last things that a remote shell printed, to explain its failure.
#[derive(Default)]
pub struct Transcript(RefCell<Vec<u8>>);

impl Transcript {
    pub fn note(&self, bytes: &[u8]) {
        let mut text = self.0.borrow_mut();
        text.extend_from_slice(bytes);
        let excess = text.len().saturating_sub(MAX_TRANSCRIPT);
        text.drain(..excess);
    }

    async fn record(self: Rc<Self>, errors: OwnedFd) -> Result<()> {
        let (mut errors, mut buffer) = (process::receiver(errors)?, [0; 512]);
        while let count @ 1.. = errors.read(&mut buffer).await? {
            self.note(&buffer[..count]);
        }
        Ok(())
    }

    /// A single line follows a colon, and several stand indented below.
    fn as_suffix(&self) -> String {
        let text = self.0.borrow();
        let text = String::from_utf8_lossy(&text);
        let lines: Vec<_> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        let separator = if lines.len() == 1 { ": " } else { "\n    " };
        lines.iter().flat_map(|line| [separator, line]).collect()
    }
}

pub struct Branch {
    pub job: Arc<Job>,
    pub host: Host,
    pub queue: mpsc::UnboundedReceiver<Down>,
    pub exit: oneshot::Receiver<ExitStatus>,
    /// Asks a branch that is still connecting to give up.
    pub abandon: Rc<Notify>,
    pub reports: Reports,
}

/// How a link ended, unless by an error.
#[derive(PartialEq)]
enum End {
    Done,
    Abandoned,
    Closed,
}

impl Branch {
    /// Carries messages both ways, sees the child process out, and reports `Ended` last.
    pub async fn run(mut self, Connection { pid, input, output, errors }: Connection) {
        let local = errors.is_none();
        let transcript = Rc::new(Transcript::default());
        let recorder = errors.map(|errors| tokio::task::spawn_local(transcript.clone().record(errors)));
        let connected = Cell::new(local);
        let end = self.converse(input, output, &connected, &transcript).await;

        let done = matches!(end, Ok(End::Done));
        let status = timeout(if done { EXIT_PATIENCE } else { FAILED_EXIT_PATIENCE }, &mut self.exit).await;
        let status = status.ok().and_then(Result::ok);
        if status.is_none() {
            let _ = kill(pid, Signal::SIGKILL);
            let _ = timeout(FAILED_EXIT_PATIENCE, &mut self.exit).await;
        }
        if !done && !matches!(end, Ok(End::Abandoned)) {
            if let Some(recorder) = recorder {
                let _ = timeout(FAILED_EXIT_PATIENCE / 4, recorder).await;
            }
            let what = if connected.get() { "lost the agent on" } else { "cannot start an agent on" };
            let cause = end.map_or_else(|error| format!("{error:#}"), |_| self.closing_cause(local, status));
            let message =
                format!("{what} host {}: {cause}{}", self.job.host_name(self.host), transcript.as_suffix());
            self.reports.send(Report::Up(Up::Failed(Failure::new(failure::HOST, message))));
        }
        self.reports.send(Report::Ended { left_orphans: local && !done });
    }

    fn closing_cause(&self, local: bool, status: Option<ExitStatus>) -> String {
        let Some(status) = status else { return "the link closed".into() };
        let who = if local { "it".into() } else { format!("`{}`", shell::name(&self.job.remote)) };
        let missing = status.code() == Some(failure::NOT_FOUND.into());
        let cure =
            if missing { " (install lull at the same path there, or use --agent or --stage)" } else { "" };
        format!("{who} {}{cure}", reap::describe(status))
    }

    async fn converse(
        &mut self,
        input: OwnedFd,
        output: OwnedFd,
        connected: &Cell<bool>,
        transcript: &Transcript,
    ) -> Result<End> {
        let (mut input, mut output) = (process::sender(input)?, Reader::new(process::receiver(output)?));
        let remote = &self.job.remote;
        if !connected.get() {
            let (limit, advance) = (remote.launch_timeout, Notify::new());
            tokio::select! {
                greeted = shell::handshake(remote, &mut input, &mut output, transcript, &advance) => if !greeted? {
                    return Ok(End::Closed);
                },
                () = self.abandon.notified() => return Ok(End::Abandoned),
                waited = stall(limit, &advance) => {
                    return Err(anyhow!("still connecting after {waited:?} (see --launch-timeout)"));
                }
            }
            connected.set(true);
            transcript.0.borrow_mut().clear();
            output.patience = remote.link_timeout;
        }
        let patience = output.patience;
        let send = async {
            // After a failed write, the agent's last words may still be waiting to be read.
            match link::send_all(&mut input, &mut self.queue, patience).await {
                Ok(()) => Ok(End::Done),
                Err(error) if !error.is::<std::io::Error>() => Err(error),
                Err(_) => std::future::pending().await,
            }
        };
        let receive = async {
            loop {
                match output.receive().await? {
                    Some(Up::Done) => return Ok(End::Done),
                    Some(message) => self.reports.send(Report::Up(message)),
                    None => return Ok(End::Closed),
                }
            }
        };
        tokio::select! {
            end = send => end,
            end = receive => end,
        }
    }
}

/// Returns the limit once nothing has advanced for that long.
async fn stall(limit: Option<Duration>, advance: &Notify) -> Duration {
    let Some(limit) = limit else { return std::future::pending().await };
    while timeout(limit, advance.notified()).await.is_ok() {}
    limit
}
