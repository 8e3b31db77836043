//! The messages between the coordinator and the agents. Any change here must raise [`VERSION`].

pub mod monitor;

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::binding::{Policy, Ranges};
use crate::failure::Failure;

pub const VERSION: u32 = 4;

/// How much output an agent may send before the coordinator has written any of it. Since every bulk
/// sender waits for credit, links are always drained and a failure never queues behind a slow reader.
pub const OUTPUT_WINDOW: usize = 512 * 1024;
/// How many pieces of standard input may be on their way to the fastest reader.
pub const INPUT_WINDOW: usize = 8;
/// The largest piece of input or output.
pub const PIECE: usize = 64 * 1024;

/// An index into [`Job::hosts`]. Rank 0 runs on host 0.
pub type Host = u32;
pub type Rank = u32;
pub type Variables = Vec<(OsString, OsString)>;
pub type KeyValues = Vec<(String, String)>;

/// For every path in a message, since serde refuses one that is not UTF-8.
mod any_path {
    use std::ffi::OsString;
    use std::path::{Path, PathBuf};

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        path.as_os_str().serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
        OsString::deserialize(deserializer).map(PathBuf::from)
    }
}

/// All that an agent needs to know.
#[derive(Debug, Serialize, Deserialize)]
pub struct Job {
    /// The name of the PMI key-value space.
    pub name: String,
    /// In order of rank.
    pub programs: Vec<Program>,
    pub hosts: Vec<String>,
    /// Each rank's host, as `PMI_process_mapping`.
    pub mapping: String,
    pub universe_size: u32,
    pub environment: Variables,
    /// The folder in which `lull run` was called.
    #[serde(with = "any_path")]
    pub folder: PathBuf,
    pub binding: Policy,
    pub gpus_per_rank: Option<u16>,
    /// Ranks also get their numbers under the names that Open MPI gives them.
    pub open_mpi_variables: bool,
    pub keep_mpi: bool,
    /// The ranks that get the launcher's standard input.
    pub readers: Ranges,
    /// They read [`Down::Input`] rather than their agent's own standard input.
    pub forward_input: bool,
    /// The output ends on a terminal, so ranks should see one and flush each line.
    pub terminal: bool,
    pub remote: Remote,
    pub monitor: monitor::MonitorConfig,
}

impl Job {
    pub fn size(&self) -> u32 {
        self.programs.iter().map(|program| program.ranks).sum()
    }

    pub fn host_of_each_rank(&self) -> Vec<Host> {
        lull_pmi::mapping::parse(&self.mapping, self.size() as usize).expect("the plan wrote this mapping")
    }

    pub fn reads_input(&self, rank: Rank) -> bool {
        self.readers.iter().any(|ranks| ranks.contains(&(rank as usize)))
    }

    pub fn host_name(&self, host: Host) -> &str {
        &self.hosts[host as usize]
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Program {
    pub ranks: u32,
    /// The program's name, then its arguments.
    pub command: Vec<OsString>,
    pub environment: Variables,
    /// Which of the job's variables it gets, on top of its agent's; `None` is all. A name may end in `*`.
    pub passed: Option<Vec<String>>,
    /// The variables that it must not inherit from either, in the same form.
    pub unset: Vec<String>,
    #[serde(with = "any_path")]
    pub folder: PathBuf,
    pub staged: Option<Staged>,
}

/// Where a staged program is, relative to the agent's scratch folder.
#[derive(Debug, Serialize, Deserialize)]
pub struct Staged {
    #[serde(with = "any_path")]
    pub program: PathBuf,
    #[serde(with = "any_path")]
    pub libraries: PathBuf,
}

/// How to reach another host.
#[derive(Debug, Serialize, Deserialize)]
pub struct Remote {
    pub shell: RemoteShell,
    /// The path of `lull` there, or `None` to send this executable along.
    pub agent: Option<OsString>,
    pub stage: Option<StageFolder>,
    pub fanout: usize,
    pub launch_timeout: Option<Duration>,
    pub link_timeout: Option<Duration>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum RemoteShell {
    /// Called like ssh.
    Command(Vec<OsString>),
    /// A batch system's own command, which is called in the same way.
    Tool(Vec<OsString>),
    Srun,
}

/// Where scratch folders are made.
#[derive(Debug, Serialize, Deserialize)]
pub enum StageFolder {
    Temporary,
    Given(#[serde(with = "any_path")] PathBuf),
}

/// From the coordinator towards the agents.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Down {
    /// The first message on a link: the receiver is `host`, and must reach the hosts `below`.
    Setup {
        job: Arc<Job>,
        host: Host,
        below: Vec<Host>,
    },
    Stage(StageItem),
    Start,
    /// Every rank has entered the barrier, having put these values.
    Release(Arc<KeyValues>),
    Exited(RankExit),
    /// The name service's reply to a rank, as a line of PMI.
    Answer {
        rank: Rank,
        line: String,
    },
    /// For the ranks that read it, with their host if they have only one. An empty piece ends the input.
    Input {
        host: Option<Host>,
        bytes: Bytes,
    },
    /// The coordinator has written this much more of the host's output.
    Credit {
        host: Host,
        bytes: usize,
    },
    /// Pass a signal on to the ranks.
    Signal(i32),
    /// Stop the ranks, and expect silence until `Resume`.
    Suspend,
    Resume,
    Monitor(monitor::MonitorRequest),
    /// A rank failed after finalizing, so report [`Up::Unfinished`] unless the others finalize soon.
    ExpectEnd,
    /// For a job that descends from this one.
    Spawned {
        job: String,
        order: ToSpawned,
    },
    /// Send this signal to the jobs that ranks have spawned, which the next `Stop` then does not spare.
    EndSpawned(i32),
    /// Send `signal` to the ranks, and kill what is left after `grace`.
    Stop {
        signal: i32,
        grace: Duration,
    },
}

impl Down {
    /// The one host that the message is for, if it is not for all.
    pub fn addressee(&self) -> Option<Host> {
        match self {
            Self::Input { host, .. } => *host,
            Self::Credit { host, .. } => Some(*host),
            _ => None,
        }
    }
}

/// Paths are relative to the agent's scratch folder.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum StageItem {
    /// The next piece of an executable file.
    Append {
        #[serde(with = "any_path")]
        path: PathBuf,
        bytes: Bytes,
    },
    Link {
        #[serde(with = "any_path")]
        path: PathBuf,
        #[serde(with = "any_path")]
        target: PathBuf,
    },
}

/// From an agent towards the coordinator.
#[derive(Debug, Serialize, Deserialize)]
pub enum Up {
    /// The host has begun this phase.
    Entered {
        host: Host,
        phase: Phase,
        /// The time on that host's clock, once it has an agent. Links delay messages and bunch them.
        clock: Option<Duration>,
    },
    /// An empty piece ends the stream.
    Output {
        rank: Rank,
        stream: Stream,
        bytes: Bytes,
    },
    /// A rank's pipe has accepted this many pieces of input in all.
    InputTaken(u64),
    /// A message that the user has asked for.
    Note(String),
    /// All of the host's ranks are in the barrier.
    Barrier {
        puts: KeyValues,
    },
    Exited(RankExit),
    /// A rank's request to the name service, as a line of PMI.
    Name {
        rank: Rank,
        line: String,
    },
    Failed(Failure),
    /// A failure that cannot keep other ranks from finishing.
    FailedAfterFinalize(Failure),
    Unfinished,
    Monitor(Host, monitor::MonitorReply),
    /// Of a job that descends from this one.
    Spawned {
        job: String,
        report: FromSpawned,
    },
    /// The last message on a link: nothing runs any more on this host or below it.
    Done,
}

/// From the coordinator of a spawned job towards the outermost one.
#[derive(Debug, Serialize, Deserialize)]
pub enum FromSpawned {
    Began,
    /// As [`Up::Name`].
    Name {
        rank: Rank,
        line: String,
    },
    /// Whether only other jobs can help it on.
    Stall(Option<monitor::JobStall>),
    /// With its failure, unless somebody else reports that.
    Ended(Option<Failure>),
}

/// The other way.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ToSpawned {
    /// As [`Down::Answer`].
    Answer { rank: Rank, line: String },
    /// It is part of a deadlock, which has been reported.
    End,
}

/// A rank has exited with status 0, so any later barrier would wait for ever.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct RankExit {
    pub rank: Rank,
    pub host: Host,
    /// How many barriers the rank had entered.
    pub barriers: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Stream {
    Out,
    Err,
}

/// What a host is doing, in order. A host skips the phases that its job does not need.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Phase {
    /// Waiting for its parent in the tree.
    Queued,
    Connecting,
    Staging,
    Spawning,
    /// The ranks exist, and none has reached MPI's first barrier.
    Loading,
    /// Some of the ranks have reached it.
    Initialising,
    /// All of them have.
    Running,
    Finished,
}
