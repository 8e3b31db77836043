//! What the coordinator's monitor and the agents' observers say to each other.

use std::time::Duration;

use bytes::Bytes;
use lull_monitor::reader::{self, RankSample};
use lull_monitor::status_table::{Counts, ModeWords};
use serde::{Deserialize, Serialize};

use super::Rank;

/// What agents must know before they start ranks.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct MonitorConfig {
    pub times: bool,
    pub trace: bool,
    pub stalls: bool,
}

/// From the monitor to every observer.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum MonitorRequest {
    /// Answer with [`MonitorReply::Sampled`], which holds the ranks' samples, their trace records, both or neither.
    Sample {
        samples: bool,
        records: bool,
    },
    /// Whether ranks are to time their waits.
    Time(bool),
    Change(Change),
}

/// The modes that every rank is to change to.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Change {
    pub wait: Option<ModeWords>,
    /// An index into `ProgressMode::ALL`.
    pub progress: Option<u64>,
}

/// From an observer to the monitor.
#[derive(Debug, Serialize, Deserialize)]
pub enum MonitorReply {
    /// Whether all of the host's ranks have been in one wait each for a while.
    Stalled(bool),
    Sampled(HostSample),
    /// The host's last reply, which also answers every later sample.
    Ended(HostSample, Usage),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct HostSample {
    /// The host's clock now, and when it began to start its ranks.
    pub clock: u64,
    pub started: u64,
    #[serde(with = "as_u64s")]
    pub samples: Vec<RankSample>,
    /// Trace records, and how many have been lost for want of room so far.
    pub records: Vec<(Rank, Bytes)>,
    pub lost: u64,
}

/// What the processes that an agent started have used.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Usage {
    pub cpu: Duration,
    pub switches: u64,
    /// In bytes, of the largest process.
    pub peak_memory: u64,
    /// The sum over the host's ranks. It is zero for those of another MPI.
    #[serde(with = "CountsFields")]
    pub counts: Counts,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Counts")]
struct CountsFields {
    polls: u64,
    yields: u64,
    naps: u64,
    sleeps: u64,
    wakeups: u64,
    waiting: u64,
    thread_wakeups: u64,
    thread_time: u64,
}

/// A job that only other jobs can help on; see [`reader::JobStall`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobStall {
    pub balance: u64,
    pub doubt: Option<String>,
    pub explanation: String,
    pub command: String,
}

impl JobStall {
    pub fn new(reader::JobStall { balance, doubt, explanation }: reader::JobStall, command: String) -> Self {
        Self { balance, doubt, explanation, command }
    }
}

/// Samples are serialised as `u64`s.
pub mod as_u64s {
    use serde::de::{Deserialize, Deserializer, Error};
    use serde::{Serialize, Serializer};

    use super::RankSample;

    pub fn serialize<S: Serializer>(samples: &[RankSample], to: S) -> Result<S::Ok, S::Error> {
        bytemuck::cast_slice::<_, u64>(samples).serialize(to)
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(from: D) -> Result<Vec<RankSample>, D::Error> {
        bytemuck::try_cast_slice(&Vec::<u64>::deserialize(from)?).map(Vec::from).map_err(D::Error::custom)
    }
}
