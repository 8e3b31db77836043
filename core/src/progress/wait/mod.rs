//! What a rank does while it has nothing to do.

#![forbid(unsafe_code)]

mod policy;
#[cfg(test)]
mod tests;
mod yield_classifier;

use std::sync::atomic::AtomicU8;
use std::time::Duration;

pub(crate) use policy::{Adaptive, WaitAction, WaitState};

use crate::config::settings::Settings;

/// How the rank has chosen to wait. Any thread may read or change it at any time.
pub(super) struct Choice {
    pub mode: AtomicU8,
}

impl Choice {
    pub fn new(settings: &Settings) -> Self {
        Self { mode: AtomicU8::new(settings.wait as u8) }
    }
}

/// How a rank has waited since it started. Each count only grows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// Polls that found nothing.
    pub polls: u64,
    /// Times that it yielded its core.
    pub yields: u64,
    /// Times that it went to sleep.
    pub sleeps: u64,
    /// Sleeps that a peer, a socket or another thread ended, as opposed to a signal.
    pub wakeups: u64,
    /// Time spent in waits. The clock is not read in the first hundred polls of each, which are left out.
    pub waiting: Duration,
}
