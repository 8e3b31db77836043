//! The agent: one process a host that starts the ranks, serves them, and relays for the hosts below it.

mod binding;
mod environment;
mod guard;
mod pmi;
mod profilers;
mod ranks;
mod singleton;
mod spawned;
mod start;
mod streams;

use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use nix::sys::signal::Signal;
use nix::time::ClockId;
use nix::unistd::Pid;
use tokio::sync::mpsc;
use tokio::task::spawn_local;
use tokio::time::Instant;

use crate::failure::{self, Failure};
use crate::monitor::Observer;
use crate::process::signals::{Blocked, Signals};
use crate::process::{self, reap};
use crate::stage::Store;
use crate::tree::link::{self, Reader};
use crate::tree::{Report, Tree};
use crate::wire::monitor::MonitorReply;
use crate::wire::{Down, Host, Job, Phase, Stream, Up};
pub use guard::{fork_local, run_remote};
use ranks::Ranks;
use spawned::Spawned;

/// How long helpers of the ranks, such as a `tee`, may keep writing after the last rank has exited.
const LINGER: Duration = Duration::from_secs(2);
/// How long ranks have to finalize once another has finalized and then failed.
const FINALIZE_PATIENCE: Duration = Duration::from_secs(2);
/// How long an agent that has lost its link waits for those below it to tidy up.
const LEAVE_PATIENCE: Duration = Duration::from_secs(5);

/// The way to the coordinator.
#[derive(Clone)]
struct Uplink(mpsc::UnboundedSender<Up>);

impl Uplink {
    fn send(&self, message: Up) {
        // A broken link is noticed where it is read.
        let _ = self.0.send(message);
    }

    fn enter(&self, host: Host, phase: Phase) {
        let clock = ClockId::CLOCK_MONOTONIC.now().ok().map(Duration::from);
        self.send(Up::Entered { host, phase, clock });
    }

    /// Only rank 0's agent warns, and through that rank's stream.
    fn warn(&self, message: &str) {
        self.send(Up::Output { rank: 0, stream: Stream::Err, bytes: format!("lull: {message}\n").into() });
    }

    fn fail(&self, status: u8, message: String) {
        self.send(Up::Failed(Failure::new(status, message)));
    }
}

/// What an agent starts with.
struct AgentArgs<'a> {
    input: OwnedFd,
    output: OwnedFd,
    /// Whether the link passes through a remote shell, and so needs heartbeats.
    remote: bool,
    /// For the first message, which brings the job's own.
    patience: Option<Duration>,
    scratch: Option<&'a Path>,
    /// The parent, which cleans up if the agent is killed.
    guard: Pid,
    signals: Blocked,
}

struct Agent<'a> {
    job: Arc<Job>,
    host: Host,
    up: Uplink,
    tree: Tree,
    ranks: Ranks,
    /// The local index of each rank that has not exited.
    processes: HashMap<Pid, usize>,
    spawned: Spawned,
    observer: Observer,
    store: Store<'a>,
    state: AgentState,
    stopping: bool,
    kill_at: Option<Instant>,
    finalize_by: Option<Instant>,
}

#[derive(PartialEq)]
enum AgentState {
    BeforeStart,
    Started,
    /// Every process is gone, and only output may be left to read.
    Swept,
}

/// Serves one job, and returns when it is over or the link is lost. The caller kills what is left.
async fn serve(args: AgentArgs<'_>) -> Result<()> {
    let signals = Signals::new(args.signals)?;
    let mut input = Reader::new(process::receiver(args.input)?);
    input.patience = args.patience;
    let (mut job, host, below) = match input.receive().await? {
        Some(Down::Setup { job, host, below }) => (job, host, below),
        Some(_) => bail!("the launcher did not begin with a job"),
        None => return Ok(()),
    };
    let patience = job.remote.link_timeout.filter(|_| args.remote);
    let ((up, mut queue), (orders, mut inbox)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
    let mut output = process::sender(args.output)?;
    let writer = spawn_local(async move { link::send_all(&mut output, &mut queue, patience).await });
    spawn_local(receive_orders(input, patience, orders));

    let up = Uplink(up);
    let mut agent = Agent {
        spawned: Spawned::listen(&mut job),
        processes: HashMap::new(),
        ranks: Ranks::new(job.clone(), host, up.clone()),
        observer: Observer::new(&job, host).context("cannot make the ranks' status table")?,
        tree: Tree::new(job.clone()),
        store: Store::new(args.scratch),
        state: AgentState::BeforeStart,
        stopping: false,
        kill_at: None,
        finalize_by: None,
        job,
        host,
        up,
    };
    if args.scratch.is_some() {
        agent.enter(Phase::Staging);
    }
    agent.tree.reach(&below);
    while !agent.is_finished() {
        tokio::select! {
            order = inbox.recv() => match order {
                Some(order) => agent.obey(order).await,
                None => return agent.leave(&signals).await,
            },
            report = agent.tree.next() => if let Report::Up(message) = report {
                agent.up.send(message);
            },
            event = agent.ranks.next() => {
                if let ranks::Event::Requests((local, _)) = event {
                    agent.observer.hears_from(local);
                }
                agent.ranks.handle(event);
            }
            report = agent.spawned.next() => report.into_iter().for_each(|report| agent.up.send(report)),
            () = process::until(agent.observer.deadline()) => agent.observe(Observer::glance),
            signal = signals.next() => agent.on_signal(signal?, args.guard),
            () = process::until(agent.kill_at) => agent.sweep(),
            () = process::until(agent.finalize_by) => agent.check_finalized(),
        }
        agent.notice_end();
    }
    agent.store.remove();
    agent.observe(|observer| Some(observer.end()));
    agent.enter(Phase::Finished);
    agent.up.send(Up::Done);
    drop(agent);
    tokio::select! {
        _ = writer => Ok(()),
        () = async { while inbox.recv().await.is_some() {} } => Ok(()),
    }
}

/// Ends, and so closes `orders`, when the link is closed, garbled or silent.
async fn receive_orders(mut input: Reader, patience: Option<Duration>, orders: mpsc::UnboundedSender<Down>) {
    input.patience = patience;
    while let Ok(Some(order)) = input.receive().await {
        match order {
            Down::Suspend => input.patience = None,
            Down::Resume => input.patience = patience,
            _ => {}
        }
        let _ = orders.send(order);
    }
}

impl Agent<'_> {
    fn enter(&self, phase: Phase) {
        self.up.enter(self.host, phase);
    }

    fn observe(&mut self, action: impl FnOnce(&mut Observer) -> Option<MonitorReply>) {
        action(&mut self.observer).into_iter().for_each(|reply| self.up.send(Up::Monitor(self.host, reply)));
    }

    fn fail(&mut self, error: anyhow::Error) {
        let error = error.context(format!("on host {}", self.job.host_name(self.host)));
        self.up.send(Up::Failed(Failure::from_error(error, failure::HOST)));
        self.stop(libc::SIGKILL, Duration::ZERO);
    }

    async fn obey(&mut self, order: Down) {
        self.tree.send(&order);
        if order.addressee().is_some_and(|host| host != self.host) {
            return;
        }
        match order {
            Down::Setup { .. } => {}
            Down::Stage(_) | Down::Start if self.stopping => {}
            Down::Stage(item) => self.store.accept(&item).unwrap_or_else(|error| self.fail(error)),
            Down::Start => self.start().await.unwrap_or_else(|error| self.fail(error)),
            Down::Release(puts) => self.ranks.pmi.release(&puts),
            Down::Exited(exit) => self.ranks.pmi.note_early_exit(exit),
            Down::Answer { rank, line } => self.ranks.pmi.answer(rank, &line),
            Down::Input { bytes, .. } => self.ranks.streams.give_input(&bytes),
            Down::Credit { bytes, .. } => self.ranks.streams.credit(bytes),
            Down::Signal(signal) => self.signal(signal, signal),
            Down::Suspend => self.signal(libc::SIGSTOP, libc::SIGTSTP),
            Down::Resume => self.signal(libc::SIGCONT, libc::SIGCONT),
            Down::Spawned { job, order } => self.spawned.order(job, order),
            Down::EndSpawned(signal) => self.spawned.end(signal),
            Down::Monitor(request) => self.observe(|observer| observer.obey(request)),
            Down::ExpectEnd => self.finalize_by = Some(Instant::now() + FINALIZE_PATIENCE),
            Down::Stop { signal, grace } => self.stop(signal, grace),
        }
    }

    fn signal(&self, for_ranks: i32, for_launchers: i32) {
        self.ranks.signal(for_ranks);
        self.spawned.signal(for_launchers);
    }

    async fn start(&mut self) -> Result<()> {
        self.enter(Phase::Spawning);
        self.state = AgentState::Started;
        let (job, host, scratch) = (self.job.clone(), self.host, self.store.finish());
        let status_handles = self.observer.start();
        // Loading a program from a slow file system can take long, and heartbeats must go on meanwhile.
        let started = tokio::task::spawn_blocking(move || {
            start::ranks(&job, host, scratch.as_deref(), &status_handles)
        });
        let mut started = started.await??;
        started.iter_mut().filter_map(|rank| rank.note.take()).for_each(|note| self.up.send(Up::Note(note)));
        self.processes = started.iter().map(|rank| rank.pid).zip(0..).collect();
        self.ranks.adopt(started)?;
        self.enter(Phase::Loading);
        Ok(())
    }

    fn stop(&mut self, signal: i32, grace: Duration) {
        self.stopping = true;
        self.observer.before_stop();
        self.ranks.signal(signal);
        // A stopped rank could not act on the signal.
        self.ranks.signal(libc::SIGCONT);
        if self.state == AgentState::Started {
            let kill_at = Instant::now() + grace;
            self.kill_at = Some(self.kill_at.map_or(kill_at, |earlier| earlier.min(kill_at)));
        } else {
            self.state = AgentState::Swept;
        }
    }

    fn on_signal(&mut self, signal: Signal, guard: Pid) {
        let name = self.job.host_name(self.host);
        if nix::unistd::getppid() != guard {
            self.up.fail(failure::HOST, format!("lost the agent on host {name}: it was killed"));
            self.spawned.end(libc::SIGKILL);
            self.stop(libc::SIGKILL, Duration::ZERO);
        } else if matches!(signal, Signal::SIGHUP | Signal::SIGINT | Signal::SIGQUIT | Signal::SIGTERM) {
            self.up.fail(
                failure::signal_status(signal as i32),
                format!("the agent on host {name} got {signal}"),
            );
            self.spawned.end(signal as i32);
        }
        self.collect(std::iter::from_fn(reap::exited));
    }

    fn collect(&mut self, exits: impl IntoIterator<Item = (Pid, std::process::ExitStatus)>) {
        for (pid, status) in exits {
            self.processes.remove(&pid).into_iter().for_each(|local| self.observer.note_exit(local));
            self.ranks.child_exited(pid, status);
            self.tree.child_exited(pid, status);
        }
    }

    fn check_finalized(&mut self) {
        self.finalize_by = None;
        if !self.ranks.have_finalized() {
            self.up.send(Up::Unfinished);
        }
    }

    fn notice_end(&mut self) {
        if self.state == AgentState::Started && self.ranks.have_exited() && !self.spawned.go_on() {
            // A program whose wrapper died of the signal still gets its grace.
            let in_grace = self.stopping && reap::has_children();
            if !self.ranks.streams.have_ended() {
                self.kill_at.get_or_insert_with(|| Instant::now() + LINGER);
            } else if self.tree.is_finished() && !in_grace {
                self.sweep();
            }
        }
    }

    /// Kills the ranks and all that they started, but for spawned jobs that go on. Those write to the ranks' streams.
    fn sweep(&mut self) {
        self.kill_at = None;
        self.ranks.signal(libc::SIGKILL);
        self.collect(reap::kill_descendants(|pid| self.tree.owns(pid) || self.spawned.spares(pid)));
        if !self.spawned.go_on() {
            self.ranks.streams.drain();
            self.state = AgentState::Swept;
        }
    }

    /// Ends this host's ranks at once. The remote shells get a moment, since killing srun kills the agent behind it.
    async fn leave(mut self, signals: &Signals) -> Result<()> {
        self.tree.hang_up();
        self.spawned.end(libc::SIGKILL);
        self.sweep();
        let give_up = Instant::now() + LEAVE_PATIENCE;
        while !self.tree.is_finished() {
            tokio::select! {
                _ = self.tree.next() => {}
                _ = signals.next() => self.collect(std::iter::from_fn(reap::exited)),
                () = process::until(Some(give_up)) => break,
            }
        }
        Ok(())
    }

    fn is_finished(&self) -> bool {
        self.state == AgentState::Swept && self.ranks.streams.have_ended() && self.tree.is_finished()
    }
}
