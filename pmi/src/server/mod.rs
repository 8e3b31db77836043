//! The launcher's end of PMI-1, for the ranks of one host. It answers every get from its own copy of the values.
//!
//! Its owner moves the bytes, joins the hosts' barriers and keeps the name service. After each `handle_` call it takes
//! the [`Event`]s from [`Server::poll_event`].

#[cfg(test)]
mod tests;

use std::collections::{HashMap, VecDeque};
use std::process::ExitStatus;

use crate::exit::Failure;
use crate::{MAX_KEY, MAX_LINE, MAX_SPACE_NAME, MAX_VALUE, NameRequest, Reply, Request, mapping};

/// Goes with a barrier's values if a rank in it is on another MPI library, and names that rank.
const FOREIGN_RANK: &str = "lull-foreign-rank";
/// Why a program can be left on its own library.
const FOREIGN_CAUSES: &str = "it is linked statically or is setuid, or a wrapper has reset LD_PRELOAD";

/// What the server tells ranks about their job.
pub struct Config {
    /// The name of the key-value space.
    pub space: String,
    /// Each rank's host, from [`mapping::format`].
    pub mapping: String,
    /// How many ranks could usefully run.
    pub universe_size: u32,
    /// Whether the user means programs to stay on their own MPI library.
    pub keep_mpi: bool,
}

/// What the server needs done. `local` counts the host's ranks in the order in which they were added.
#[derive(Debug, PartialEq)]
#[allow(missing_docs, reason = "the variants explain their fields")]
pub enum Event {
    /// Send this to the rank.
    Reply { local: usize, reply: Reply },
    /// Ask the name service, and send its reply to the rank.
    Name { local: usize, request: NameRequest },
    /// Answer this [`Request::Memory`].
    Memory { local: usize, job: u64, size: usize },
    /// One rank is in the job's first barrier, and others are yet to come.
    FirstArrival,
    /// All of the host's ranks are in a barrier. Once every host is, give all puts to [`Server::handle_release`].
    Barrier { puts: Vec<(String, String)>, is_first: bool },
    /// The rank has exited well after so many barriers, which no rank here has done after fewer. Tell every host's
    /// [`Server::handle_early_exit`].
    Exited { local: usize, barriers: u64 },
    /// The rank, which has not joined the job, runs a program that has sent [`Request::Singleton`].
    Singleton { local: usize },
    /// Tell the user.
    Warning(String),
    /// End the job.
    Failed(Failure),
    /// The job has failed, but in a way that cannot keep other ranks from finishing.
    FailedAfterFinalize(Failure),
}

/// How far a rank has come.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ClientState {
    /// It has not greeted the server, and may be no MPI program.
    New,
    /// It must finalize before it exits.
    Initialized,
    /// It may exit, or greet the server again.
    Finalized,
}

struct Client {
    rank: u32,
    name: String,
    program: usize,
    state: ClientState,
    /// How many barriers the rank has entered.
    barriers: u64,
    /// Whether the latest to speak was another MPI library than lull's.
    is_foreign: bool,
    unfinished_line: Vec<u8>,
}

/// The state of one host's conversations.
pub struct Server {
    config: Config,
    /// By local rank.
    clients: Vec<Client>,
    values: HashMap<String, String>,
    /// Put on this host since the last barrier.
    puts: Vec<(String, String)>,
    /// How many barriers have ended, and how many local ranks are in the next.
    released: u64,
    waiting: usize,
    /// The fewest barriers that a local rank which exited well had entered.
    fewest_barriers: u64,
    /// That number for the whole job, and the rank's name.
    early_exit: Option<(u64, String)>,
    /// Whether this host need not say, or say again, that the job is not on lull's library.
    is_foreign_known: bool,
    events: VecDeque<Event>,
}

impl Server {
    /// A server with no ranks yet.
    pub fn new(config: Config) -> Self {
        Self {
            values: HashMap::from([(mapping::KEY.to_owned(), config.mapping.clone())]),
            is_foreign_known: config.keep_mpi,
            config,
            clients: Vec::new(),
            puts: Vec::new(),
            released: 0,
            waiting: 0,
            fewest_barriers: u64::MAX,
            early_exit: None,
            events: VecDeque::new(),
        }
    }

    /// Adds a rank, which messages call `name`. Add all before any is heard.
    pub fn add_client(&mut self, rank: u32, program: usize, name: String) {
        let (state, unfinished_line) = (ClientState::New, Vec::new());
        self.clients.push(Client {
            rank,
            name,
            program,
            state,
            barriers: 0,
            is_foreign: false,
            unfinished_line,
        });
    }

    /// How far the rank has come.
    pub fn state(&self, local: usize) -> ClientState {
        self.clients[local].state
    }

    /// The next thing to do.
    pub fn poll_event(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    /// Takes the next bytes that a rank has sent.
    pub fn handle_bytes(&mut self, local: usize, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            let line = &mut self.clients[local].unfinished_line;
            line.extend_from_slice(piece);
            if line.ends_with(b"\n") || line.len() >= MAX_LINE {
                match String::from_utf8_lossy(&std::mem::take(line)).parse() {
                    Ok(request) => self.serve(local, request),
                    Err(error) => self.blame(local, &format!("cannot be served: {error}")),
                }
            }
        }
    }

    /// Ends the barrier that every host has reported.
    pub fn handle_release(&mut self, puts: &[(String, String)]) {
        if let Some((_, foreign)) = puts.iter().find(|(key, _)| key == FOREIGN_RANK)
            && let Some(local) = self.clients.iter().position(|client| !client.is_foreign)
        {
            let cause = if self.config.keep_mpi { "see --keep-mpi" } else { FOREIGN_CAUSES };
            let fault = format!("runs on lull's library, but {foreign} on another MPI library: {cause}");
            return self.blame(local, &fault);
        }
        self.values.extend(puts.iter().cloned());
        self.released += 1;
        self.waiting = 0;
        let everybody = 0..self.clients.len();
        self.events.extend(everybody.map(|local| Event::Reply { local, reply: Reply::BarrierOut }));
    }

    /// Judges a rank's exit. Pass on all of its bytes first, since an abort among them explains it.
    pub fn handle_exit(&mut self, local: usize, status: ExitStatus) {
        let Client { ref name, state, barriers, .. } = self.clients[local];
        if !status.success() {
            let event =
                if state == ClientState::Finalized { Event::FailedAfterFinalize } else { Event::Failed };
            self.events.push_back(event(Failure::of_exit(name, status)));
        } else if state == ClientState::Initialized {
            self.blame(local, "exited without calling MPI_Finalize");
        } else if barriers < self.fewest_barriers {
            self.fewest_barriers = barriers;
            self.events.push_back(Event::Exited { local, barriers });
        }
    }

    /// Notes the latest [`Event::Exited`] of the job, after which any further barrier would wait for ever.
    pub fn handle_early_exit(&mut self, name: String, barriers: u64) {
        self.early_exit = Some((barriers, name));
        self.check_early_exit();
    }

    fn blame(&mut self, local: usize, fault: &str) {
        self.events.push_back(Event::Failed(Failure::new(format!("{} {fault}", self.clients[local].name))));
    }

    fn serve(&mut self, local: usize, request: Request) {
        let client = &mut self.clients[local];
        let reply = match request {
            Request::Init { version: 1 } => {
                (client.state, client.is_foreign) = (ClientState::Initialized, false);
                Reply::Init { version: 1 }
            }
            Request::Init { version } => {
                return self
                    .blame(local, &format!("is not on lull's library, and speaks PMI-{version}, not PMI-1"));
            }
            Request::GetMaxes => {
                // Every library that descends from MPICH asks this at once, and lull's never does.
                client.is_foreign = true;
                self.warn_of_foreign_library(local);
                Reply::Maxes { space_name: MAX_SPACE_NAME, key: MAX_KEY, value: MAX_VALUE }
            }
            Request::GetAppNum => Reply::AppNum(client.program as i32),
            Request::GetUniverseSize => Reply::UniverseSize(self.config.universe_size as i32),
            Request::GetSpaceName => Reply::SpaceName(self.config.space.clone()),
            Request::Put { key, value, .. } => {
                self.values.insert(key.clone(), value.clone());
                self.puts.push((key, value));
                Reply::Stored
            }
            Request::Get { key, .. } => {
                self.values.get(&key).cloned().map_or_else(Reply::no_such_key, Reply::Value)
            }
            Request::Name(request) => return self.events.push_back(Event::Name { local, request }),
            Request::Memory { job, size } => {
                return self.events.push_back(Event::Memory { local, job, size });
            }
            Request::BarrierIn => return self.enter_barrier(local),
            Request::Finalize => {
                client.state = ClientState::Finalized;
                Reply::Finalized
            }
            Request::Abort { code, message } => {
                return self.events.push_back(Event::Failed(Failure::of_abort(&client.name, code, message)));
            }
            Request::Singleton => {
                return self
                    .events
                    .extend((client.state == ClientState::New).then_some(Event::Singleton { local }));
            }
        };
        self.events.push_back(Event::Reply { local, reply });
    }

    /// Rank 0 speaks for all, since a job whose ranks differ ends at its first barrier.
    fn warn_of_foreign_library(&mut self, local: usize) {
        let Client { rank, name, .. } = &self.clients[local];
        if *rank == 0 && !std::mem::replace(&mut self.is_foreign_known, true) {
            self.events.push_back(Event::Warning(format!(
                "{name} runs on another MPI library, not on lull's: {FOREIGN_CAUSES}; \
                 rebuild it with the mpicc in `lull prefix`, or pass --keep-mpi if that is meant"
            )));
        }
    }

    fn enter_barrier(&mut self, local: usize) {
        if self.clients[local].barriers > self.released {
            return self.blame(local, "entered a PMI barrier twice");
        }
        self.clients[local].barriers += 1;
        self.waiting += 1;
        self.check_early_exit();
        let is_first = self.released == 0;
        if self.waiting == self.clients.len() {
            let foreign = self.clients.iter().find(|client| client.is_foreign);
            self.puts.extend(foreign.map(|client| (FOREIGN_RANK.into(), client.name.clone())));
            self.events.push_back(Event::Barrier { puts: std::mem::take(&mut self.puts), is_first });
        } else if self.waiting == 1 && is_first {
            self.events.push_back(Event::FirstArrival);
        }
    }

    fn check_early_exit(&mut self) {
        if let Some((barriers, name)) = &self.early_exit
            && self.waiting > 0
            && *barriers <= self.released
        {
            let when = if *barriers == 0 { "without calling MPI_Init" } else { "too early" };
            let message = format!("{name} exited {when}, and other ranks wait for it");
            self.events.push_back(Event::Failed(Failure::new(message)));
        }
    }
}
