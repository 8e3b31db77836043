//! Connects the PMI server to this host's ranks and to the coordinator.

use std::fmt::Display;
use std::process::ExitStatus;
use std::sync::Arc;

use lull_pmi::Reply;
use lull_pmi::server::{ClientState, Config, Event, Server};
use lull_shm_transport::{Segment, SharedMemory};
use tokio::sync::mpsc::UnboundedSender;

use super::Uplink;
use super::singleton::SingletonWatch;
use super::start::Started;
use crate::wire::{Host, Job, KeyValues, Phase, Rank, RankExit, Up};

/// A line for a rank, and the memory whose descriptor goes with it.
pub type Answer = (String, Option<Arc<SharedMemory>>);

pub struct Pmi {
    server: Server,
    job: Arc<Job>,
    host: Host,
    up: Uplink,
    /// By local rank: the rank in the job, and the way to its socket.
    clients: Vec<(Rank, UnboundedSender<Answer>)>,
    /// The memory for ranks in containers that cannot pass it on, its job, and how many have asked for it.
    lent: Option<(Arc<SharedMemory>, u64, usize)>,
    /// Of rank 0, which stands for all, until it speaks or exits.
    watch: Option<SingletonWatch>,
}

impl Pmi {
    pub(super) fn new(job: Arc<Job>, host: Host, up: Uplink) -> Self {
        let server = Server::new(Config {
            space: job.name.clone(),
            mapping: job.mapping.clone(),
            universe_size: job.universe_size,
            keep_mpi: job.keep_mpi,
        });
        Self { server, job, host, up, clients: Vec::new(), lent: None, watch: None }
    }

    pub fn add_client(&mut self, started: &Started, replies: UnboundedSender<Answer>) {
        let name = self.name(started.rank, self.host);
        if started.rank == 0 && started.may_load_mpi && !self.job.keep_mpi {
            self.watch =
                Some(SingletonWatch::start(started.pid, name.clone(), self.job.size(), self.up.clone()));
        }
        self.server.add_client(started.rank, started.program, name);
        self.clients.push((started.rank, replies));
    }

    pub fn has_finalized(&self, local: usize) -> bool {
        self.server.state(local) == ClientState::Finalized
    }

    pub fn receive(&mut self, local: usize, bytes: &[u8]) {
        self.server.handle_bytes(local, bytes);
        self.dispatch();
        self.watch.take_if(|_| self.server.state(0) != ClientState::New);
    }

    pub fn release(&mut self, puts: &KeyValues) {
        self.server.handle_release(puts);
        self.dispatch();
    }

    pub fn note_local_exit(&mut self, local: usize, status: ExitStatus) {
        self.watch.take_if(|_| local == 0);
        self.server.handle_exit(local, status);
        self.dispatch();
    }

    pub fn note_early_exit(&mut self, RankExit { rank, host, barriers }: RankExit) {
        self.server.handle_early_exit(self.name(rank, host), barriers);
        self.dispatch();
    }

    /// Passes a reply on if the rank is on this host.
    pub fn answer(&self, rank: Rank, line: &str) {
        self.clients.iter().position(|&(its, _)| its == rank).inspect(|&local| self.reply(local, &line));
    }

    fn name(&self, rank: Rank, host: Host) -> String {
        format!("rank {rank} on host {}", self.job.host_name(host))
    }

    fn reply(&self, local: usize, reply: &impl Display) {
        // A rank that has closed its socket is judged by its exit.
        let _ = self.clients[local].1.send((format!("{reply}\n"), None));
    }

    fn lend_memory(&mut self, local: usize, job: u64, size: usize) -> std::io::Result<()> {
        let (memory, _, askers) = match self.lent.take().filter(|&(_, its_job, _)| its_job == job) {
            Some(lent) => lent,
            None => (Arc::new(SharedMemory::create(Segment::LABEL, size)?), job, 0),
        };
        let _ = self.clients[local].1.send((format!("{}\n", Reply::Memory), Some(memory.clone())));
        self.lent = (askers + 1 < self.clients.len()).then_some((memory, job, askers + 1));
        Ok(())
    }

    fn dispatch(&mut self) {
        while let Some(event) = self.server.poll_event() {
            match event {
                Event::Reply { local, reply } => self.reply(local, &reply),
                Event::Name { local, request } => {
                    self.up.send(Up::Name { rank: self.clients[local].0, line: request.to_string() })
                }
                Event::Memory { local, job, size } => self
                    .lend_memory(local, job, size)
                    .unwrap_or_else(|error| self.reply(local, &Reply::no_memory(error.to_string()))),
                Event::FirstArrival => self.up.enter(self.host, Phase::Initialising),
                Event::Barrier { puts, is_first } => {
                    if is_first {
                        self.up.enter(self.host, Phase::Running);
                    }
                    self.up.send(Up::Barrier { puts });
                }
                Event::Exited { local, barriers } => self.up.send(Up::Exited(RankExit {
                    rank: self.clients[local].0,
                    host: self.host,
                    barriers,
                })),
                Event::Singleton { local } => {
                    self.watch.take_if(|_| local == 0).into_iter().for_each(SingletonWatch::confirm)
                }
                Event::Warning(message) => self.up.warn(&message),
                Event::Failed(failure) => self.up.send(Up::Failed(failure.into())),
                Event::FailedAfterFinalize(failure) => self.up.send(Up::FailedAfterFinalize(failure.into())),
            }
        }
    }
}
