//! Seeing into a running job.
//!
//! Ranks keep their state in a status table in shared memory. Each agent's [`Observer`] reads its table and `/proc`
//! when the coordinator's [`Monitor`] asks. Those rounds of samples feed `lull top`, the report, the trace and the
//! search for deadlocks. A job that makes progress, and that nobody watches, has no rounds.

mod clock;
mod control;
pub mod info;
mod observer;
mod report;
mod rounds;
mod stalls;
pub mod top;
mod trace;

pub use lull_monitor::reader::StatusHandles;
use lull_monitor::reader::{RankSample, TimeBreakdown};

pub use crate::wire::monitor::Usage;
use crate::wire::monitor::{
    Change, HostSample, JobStall, MonitorConfig, MonitorReply, MonitorRequest, as_u64s,
};
pub use observer::Observer;
pub use rounds::{Monitor, Options};
pub use stalls::Stalls;
