//! Reading the status table from outside the ranks, for whatever has started them.

#![forbid(unsafe_code)]

mod deadlock;
mod explanation;
pub mod format;
mod idleness;
mod kernel;
mod local_detector;
mod sample;
mod sampler;

pub use deadlock::{Detector, Finding, JobStall};
pub use local_detector::LocalDetector;
pub use sample::{Process, RankSample, TimeBreakdown};
pub use sampler::{Sampler, StatusHandles};
