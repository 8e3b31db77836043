//! The root of the tree: it joins the hosts' barriers, owns the terminal, and decides when the job ends.

mod console;
mod family;
mod files;
mod launch_status;
mod lines;
mod names;
pub mod parent;
mod pattern;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use nix::errno::Errno;
use nix::sys::signal::{Signal, raise};
use nix::unistd::{getpgid, getpgrp};
use tokio::time::Instant;

use crate::agent;
use crate::failure::{self, Failure};
use crate::monitor::Monitor;
use crate::plan::Plan;
use crate::process::signals::{self, Signals};
use crate::process::{self, reap, until};
use crate::stage::{self, Store};
use crate::tree::{Connection, Report, Tree};
use crate::wire::{Down, FromSpawned, Host, Job, KeyValues, PIECE, Up};
use console::{Console, Event};
use family::Family;
use files::OutputFile;
use launch_status::LaunchStatus;
use parent::Origin;

/// The longest grace after a failure, when the remaining ranks have little reason to live.
const FAILURE_GRACE: Duration = Duration::from_secs(1);
/// How long after the grace an interrupted job may take to wind up, even if nobody reads its output.
const WIND_UP: Duration = Duration::from_secs(5);
/// How long after a failure it is told, if jobs that were spawned keep the launcher from ending.
const EXPLAIN_DELAY: Duration = Duration::from_secs(2);
/// Time for the order to suspend to leave, before this process stops too.
const SUSPEND_DELAY: Duration = Duration::from_millis(50);

/// Runs the job and returns its exit status.
pub fn run(plan: Plan) -> Result<u8> {
    run_spawned(plan, None)
}

/// The same, for a job that may have been spawned. Only an error is left to be told to its parent.
pub fn run_spawned(plan: Plan, origin: Option<Origin>) -> Result<u8> {
    let mut scratches = Vec::new();
    let result = (|| {
        let signals = signals::block()?;
        process::raise_descriptor_limit();
        let mut agents = Vec::new();
        for _ in &plan.local_hosts {
            scratches.extend(plan.job.remote.stage.as_ref().map(stage::make_scratch).transpose()?);
            let agent = agent::fork_local(signals, scratches.last().map(AsRef::as_ref), &mut agents)?;
            agents.push(agent);
        }
        process::block_on(async {
            let family = Family::new(origin)?;
            Coordinator::launch(plan, agents, family)?.supervise(Signals::new(signals)?).await
        })
    })();
    scratches.iter().for_each(|scratch| Store::new(Some(scratch)).remove());
    result.map_err(|error| Failure::from_error(error, failure::HOST).into())
}

struct Coordinator {
    job: Arc<Job>,
    grace: Duration,
    tree: Tree,
    console: Console,
    launch_status: LaunchStatus,
    family: Family,
    monitor: Monitor,
    host_of_rank: Vec<Host>,
    /// The host of the ranks that read input, if they have only one.
    input_host: Option<Host>,
    /// Output that each host has sent and not been credited for.
    uncredited: Vec<usize>,
    /// How many hosts are in the current barrier, and what they have put.
    arrived: usize,
    puts: KeyValues,
    /// The fewest barriers that a rank which exited well had entered.
    fewest_barriers: u64,
    failure: Option<Failure>,
    explained: bool,
    stopping: bool,
    interrupted: bool,
    has_ended_spawned_jobs: bool,
    explain_at: Option<Instant>,
    time_limit: Option<Duration>,
    time_out_at: Option<Instant>,
    suspend_at: Option<Instant>,
    give_up_at: Option<Instant>,
}

impl Coordinator {
    fn launch(plan: Plan, local_agents: Vec<Connection>, family: Family) -> Result<Self> {
        let job = Arc::new(plan.job);
        let mut console = Console::new(&plan.streams, job.clone())
            .map_err(|error| Failure::from_error(error, failure::USAGE))?;
        plan.notes.iter().for_each(|note| console.say(note));
        let launch_status = LaunchStatus::new(job.clone(), plan.verbose, plan.began.into());
        let action = if job.remote.stage.is_some() { "read the files to stage" } else { "planned" };
        launch_status
            .log(&mut console, || format!("{action}: {} ranks on {} hosts", job.size(), job.hosts.len()));
        let mut tree = Tree::new(job.clone());
        for (agent, &host) in local_agents.into_iter().zip(&plan.local_hosts) {
            tree.adopt(agent, host, &[]);
        }
        tree.reach(
            &(0..job.hosts.len() as Host).filter(|host| !plan.local_hosts.contains(host)).collect::<Vec<_>>(),
        );
        plan.staged.into_iter().for_each(|item| tree.send(&Down::Stage(item)));
        tree.send(&Down::Start);
        let host_of_rank = job.host_of_each_rank();
        let mut readers = (0..).zip(&host_of_rank).filter(|&(rank, _)| job.reads_input(rank)).map(|it| *it.1);
        Ok(Self {
            input_host: readers.next().filter(|&first| readers.all(|host| host == first)),
            grace: plan.grace,
            monitor: Monitor::new(job.clone(), plan.monitor),
            host_of_rank,
            uncredited: vec![0; job.hosts.len()],
            arrived: 0,
            puts: Vec::new(),
            fewest_barriers: u64::MAX,
            failure: None,
            // A spawned job passes its failure on.
            explained: family.parent.is_some(),
            family,
            has_ended_spawned_jobs: false,
            explain_at: None,
            stopping: false,
            interrupted: false,
            time_limit: plan.timeout,
            time_out_at: plan.timeout.map(|limit| Instant::now() + limit),
            suspend_at: None,
            give_up_at: None,
            job,
            tree,
            console,
            launch_status,
        })
    }

    async fn supervise(mut self, signals: Signals) -> Result<u8> {
        let mut flushing = false;
        self.on_family_report(self.job.name.clone(), FromSpawned::Began);
        loop {
            if self.tree.is_finished() && !std::mem::replace(&mut flushing, true) && !self.conclude() {
                break;
            }
            tokio::select! {
                report = self.tree.next() => self.on_report(report),
                event = self.family.next() => self.on_parent(event),
                () = until(self.explain_at) => {
                    self.explain_at = None;
                    if self.family.has_descendants() {
                        self.explain();
                        self.part_from_parent().await;
                    }
                }
                signal = signals.next() => self.on_signal(signal?),
                event = self.console.next() => match event {
                    Event::Input(bytes) => self.tree.send(&Down::Input { host: self.input_host, bytes }),
                    Event::Written { host, bytes } => self.tree.send(&Down::Credit { host, bytes }),
                    Event::WriteFailed(error, file) => self.on_write_failure(error, file.as_deref()),
                    Event::Flushed if self.explain() => _ = self.console.flush(),
                    Event::Flushed => break,
                },
                () = until(self.launch_status.deadline()), if !self.stopping => self.launch_status.tick(&mut self.console),
                event = self.monitor.next(self.launch_status.have_all_started()) => self.monitor.handle(event, &self.tree),
                () = until(self.time_out_at) => self.on_timeout(),
                () = until(self.suspend_at) => {
                    self.suspend_at = None;
                    raise(Signal::SIGSTOP)?;
                }
                () = until(self.give_up_at) => {
                    self.failure.iter().for_each(|failure| self.console.say_at_once(&failure.message));
                    break;
                }
            }
        }
        self.part_from_parent().await;
        if let Some(parent) = &mut self.family.parent {
            parent.part_from_agent().await;
            if self.console.flush() {
                let flushed = async { while !matches!(self.console.next().await, Event::Flushed) {} };
                let _nobody_reads_it = tokio::time::timeout(WIND_UP, flushed).await;
            }
        }
        Ok(self.failure.map(|failure| failure.status).or(self.family.status).unwrap_or(0))
    }

    /// Says why the job failed, after all of its output. Returns whether anything is left to write.
    fn conclude(&mut self) -> bool {
        self.console.end_lines();
        self.launch_status.log(&mut self.console, || "the job has ended".into());
        for result in self.monitor.conclude() {
            match result {
                Ok(message) => self.console.say(&message),
                Err(failure) if self.failure.is_some() => self.console.say(&failure.message),
                Err(failure) => self.failure = Some(failure),
            }
        }
        self.explain();
        self.console.flush()
    }

    /// Prints the failure's message if that is still to do. Writing the last output may itself be what fails.
    fn explain(&mut self) -> bool {
        let unexplained =
            self.failure.as_ref().filter(|failure| !self.explained && !failure.message.is_empty());
        unexplained
            .inspect(|failure| {
                self.console.say(&failure.message);
                self.explained = true;
            })
            .is_some()
    }

    fn on_report(&mut self, report: Report) {
        match report {
            Report::Up(message) => self.on_message(message),
            Report::Ended { left_orphans: false } => {}
            Report::Ended { left_orphans: true } => {
                // Our own group holds what the user's shell left to us, such as the `tee` of `> >(tee log)`.
                let spared = |pid| self.tree.owns(pid) || getpgid(Some(pid)) == Ok(getpgrp());
                for (pid, status) in reap::kill_descendants(spared) {
                    self.tree.child_exited(pid, status);
                }
            }
        }
    }

    fn on_message(&mut self, message: Up) {
        match message {
            Up::Entered { host, phase, clock } => {
                self.launch_status.enter(host, phase, clock, &mut self.console);
                // Until now ssh may have needed the terminal to ask for a password.
                if self.job.forward_input && self.launch_status.have_all_started() {
                    self.console.forward_input();
                }
            }
            Up::Output { rank, stream, bytes } => {
                self.console.output(rank, stream, &bytes);
                let host = self.host_of_rank[rank as usize];
                let uncredited = &mut self.uncredited[host as usize];
                *uncredited += bytes.len();
                if *uncredited >= PIECE {
                    self.console.acknowledge(host, std::mem::take(uncredited));
                }
            }
            Up::InputTaken(pieces) => self.console.input_taken(pieces),
            Up::Note(note) => self.console.say(&note),
            Up::Barrier { puts } => {
                self.puts.extend(puts);
                self.arrived = (self.arrived + 1) % self.job.hosts.len();
                if self.arrived == 0 {
                    self.tree.send(&Down::Release(Arc::new(std::mem::take(&mut self.puts))));
                }
            }
            Up::Exited(exit) if exit.barriers < self.fewest_barriers => {
                self.fewest_barriers = exit.barriers;
                self.tree.send(&Down::Exited(exit));
            }
            Up::Name { rank, line } => {
                self.on_family_report(self.job.name.clone(), FromSpawned::Name { rank, line })
            }
            Up::Spawned { job, report } => self.on_family_report(job, report),
            Up::Failed(failure) => self.fail(failure),
            Up::FailedAfterFinalize(failure) if self.failure.is_none() => {
                self.failure = Some(failure);
                self.tree.send(&Down::ExpectEnd);
            }
            Up::Monitor(host, reply) => {
                match self.monitor.hear(host, reply) {
                    Ok(warning) => warning.iter().for_each(|warning| self.console.say(warning)),
                    Err(failure) => self.fail(failure),
                }
                if let Some(stall) = self.monitor.take_stall() {
                    self.on_family_report(self.job.name.clone(), FromSpawned::Stall(stall));
                }
            }
            Up::Unfinished => self.stop_after_failure(),
            Up::Exited(_) | Up::FailedAfterFinalize(_) | Up::Done => {}
        }
    }

    /// Only the first failure counts, since it causes the others.
    fn fail(&mut self, failure: Failure) {
        self.failure.get_or_insert(failure);
        self.stop_after_failure();
    }

    fn stop_after_failure(&mut self) {
        if !self.stopping {
            self.explain_at = Some(Instant::now() + EXPLAIN_DELAY);
            self.stop(Signal::SIGTERM, self.grace.min(FAILURE_GRACE));
        }
    }

    fn stop(&mut self, signal: Signal, grace: Duration) {
        self.stopping = true;
        self.console.set_status(None);
        self.tree.send(&Down::Stop { signal: signal as i32, grace });
    }

    /// Like [`stop`](Self::stop), but the jobs that descend from this one end too, whether connected or not.
    fn stop_all(&mut self, signal: Signal, grace: Duration) {
        self.has_ended_spawned_jobs = true;
        self.tree.send(&Down::EndSpawned(signal as i32));
        self.stop(signal, grace);
    }

    /// Ends the job from outside, in bounded time.
    fn interrupt(&mut self, signal: Signal, status: u8, cause: String) {
        let waiting = self
            .launch_status
            .waiting_for()
            .map_or_else(String::new, |hosts| format!(" while waiting for {hosts}"));
        self.failure.get_or_insert(Failure::new(status, cause + &waiting));
        self.time_out_at = None;
        self.give_up_at.get_or_insert(Instant::now() + self.grace + WIND_UP);
        self.stop_all(signal, self.grace);
    }

    fn on_timeout(&mut self) {
        let cause =
            format!("the job timed out after {} s", self.time_limit.unwrap_or_default().as_secs_f64());
        self.interrupt(Signal::SIGTERM, failure::TIMEOUT, cause);
    }

    fn on_signal(&mut self, signal: Signal) {
        match signal {
            Signal::SIGCHLD => {
                while let Some((pid, status)) = reap::exited() {
                    self.tree.child_exited(pid, status);
                }
            }
            _ if signals::NOTICES.contains(&signal) => self.tree.send(&Down::Signal(signal as i32)),
            Signal::SIGTSTP => {
                self.tree.send(&Down::Suspend);
                self.suspend_at = Some(Instant::now() + SUSPEND_DELAY);
            }
            Signal::SIGCONT => {
                self.suspend_at = None;
                self.tree.send(&Down::Resume);
            }
            // Only a second Ctrl-C cuts the grace short: `timeout` sends its one SIGTERM twice.
            Signal::SIGINT if self.interrupted => self.stop_all(Signal::SIGKILL, Duration::ZERO),
            _ if self.interrupted => {}
            _ => {
                self.interrupted = true;
                self.interrupt(
                    signal,
                    failure::signal_status(signal as i32),
                    format!("the job was ended by {signal}"),
                );
            }
        }
    }

    fn on_write_failure(&mut self, error: Errno, file: Option<&OutputFile>) {
        let to = file.map_or_else(String::new, |file| format!(" to {}", file.path.display()));
        self.fail(match error {
            // As for any command piped into `head`, this needs no message.
            Errno::EPIPE if file.is_none() => Failure::new(failure::signal_status(libc::SIGPIPE), ""),
            _ => Failure::new(failure::HOST, format!("cannot write the job's output{to}: {}", error.desc())),
        });
        if !self.has_ended_spawned_jobs {
            self.stop_all(Signal::SIGTERM, self.grace.min(FAILURE_GRACE));
        }
    }
}
