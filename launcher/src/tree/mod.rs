//! The links from the coordinator, or from an agent, to the agents below it.
//!
//! A link is the standard input and output of the remote shell that started the agent, so the launcher
//! listens on no port and only those whom the shell has authenticated can speak to it.

mod branch;
pub mod call_back;
pub mod link;
pub mod shell;

use std::collections::HashMap;
use std::process::ExitStatus;
use std::rc::Rc;
use std::sync::Arc;

use nix::unistd::Pid;
use tokio::sync::{Notify, mpsc, oneshot};

use crate::failure::{self, Failure};
use crate::wire::{Down, Host, Job, Phase, Up};
use branch::Branch;
pub use branch::Connection;

/// What comes from below.
pub enum Report {
    Up(Up),
    /// A branch is over. If it was an agent on this host that died, its ranks are now our children.
    Ended {
        left_orphans: bool,
    },
}

#[derive(Clone)]
struct Reports(mpsc::UnboundedSender<Report>);

impl Reports {
    fn send(&self, report: Report) {
        // The tree holds the other end for as long as anyone cares.
        let _ = self.0.send(report);
    }
}

pub struct Tree {
    job: Arc<Job>,
    queues: Vec<mpsc::UnboundedSender<Down>>,
    abandons: Vec<Rc<Notify>>,
    /// The index of the queue that leads to each host.
    routes: HashMap<Host, usize>,
    exits: HashMap<Pid, oneshot::Sender<ExitStatus>>,
    reports: Reports,
    inbox: mpsc::UnboundedReceiver<Report>,
    live: usize,
}

impl Tree {
    pub fn new(job: Arc<Job>) -> Self {
        let (reports, inbox) = mpsc::unbounded_channel();
        let (queues, abandons, routes, exits) = Default::default();
        Self { job, queues, abandons, routes, exits, reports: Reports(reports), inbox, live: 0 }
    }

    /// Starts agents on `hosts`: at most `fanout` from here, each of which starts an even share of the rest.
    pub fn reach(&mut self, hosts: &[Host]) {
        let shares = hosts.len().min(self.job.remote.fanout);
        for share in 0..shares {
            let share = &hosts[share * hosts.len() / shares..(share + 1) * hosts.len() / shares];
            let (host, name) = (share[0], self.job.host_name(share[0]));
            match shell::connect(&self.job, host) {
                Ok(connection) => self.adopt(connection, host, &share[1..]),
                Err(error) => {
                    let error = error.context(format!("cannot start an agent on host {name}"));
                    self.live += 1;
                    self.reports.send(Report::Up(Up::Failed(Failure::from_error(error, failure::HOST))));
                    return self.reports.send(Report::Ended { left_orphans: false });
                }
            }
        }
    }

    /// Makes `connection` the way to `host` and to the hosts `below` it.
    pub fn adopt(&mut self, connection: Connection, host: Host, below: &[Host]) {
        let ((sender, queue), (exited, exit)) = (mpsc::unbounded_channel(), oneshot::channel());
        let (job, abandon, reports) = (self.job.clone(), Rc::new(Notify::new()), self.reports.clone());
        reports.send(Report::Up(Up::Entered { host, phase: Phase::Connecting, clock: None }));
        let _ = sender.send(Down::Setup { job: job.clone(), host, below: below.to_vec() });
        self.routes.extend(below.iter().chain([&host]).map(|&host| (host, self.queues.len())));
        self.queues.push(sender);
        self.abandons.push(abandon.clone());
        self.exits.insert(connection.pid, exited);
        self.live += 1;
        tokio::task::spawn_local(Branch { job, host, queue, exit, abandon, reports }.run(connection));
    }

    /// Queues a message for its addressee, or for every branch.
    pub fn send(&self, message: &Down) {
        let queues = match message.addressee() {
            Some(host) => self.routes.get(&host).map_or(&[][..], |&route| &self.queues[route..=route]),
            None => &self.queues,
        };
        for queue in queues {
            // A branch that has ended needs no more messages.
            let _ = queue.send(message.clone());
        }
        if matches!(message, Down::Stop { .. }) {
            self.abandons.iter().for_each(|abandon| abandon.notify_one());
        }
    }

    /// Closes every link, upon which the agents below end their ranks and tidy up.
    pub fn hang_up(&mut self) {
        self.routes.clear();
        self.queues.clear();
        self.abandons.iter().for_each(|abandon| abandon.notify_one());
    }

    /// Whether the child process is one end of a branch.
    pub fn owns(&self, pid: Pid) -> bool {
        self.exits.contains_key(&pid)
    }

    /// Tells the branch whose child this was, if any.
    pub fn child_exited(&mut self, pid: Pid, status: ExitStatus) {
        if let Some(exited) = self.exits.remove(&pid) {
            let _ = exited.send(status);
        }
    }

    /// The next report. Dropping the future loses none.
    pub async fn next(&mut self) -> Report {
        let report = self.inbox.recv().await.expect("the tree holds a sender");
        self.live -= usize::from(matches!(report, Report::Ended { .. }));
        report
    }

    /// Whether every branch has ended and all of their reports have been taken.
    pub fn is_finished(&self) -> bool {
        self.live == 0
    }
}
