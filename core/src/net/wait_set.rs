//! Sleeping on all of a rank's transports at once.

#![forbid(unsafe_code)]

use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use lull_shm_transport::Doorbell;
use lull_transport::{WaitSource, wait_for_any};

/// Where a rank sleeps while its router is armed. It is used outside the critical section.
#[derive(Clone)]
pub struct WaitSet {
    /// The source of the local transport, which the rank's own threads can ring too.
    doorbell: Doorbell,
    network: Arc<NetworkSource>,
}

/// The network may be added while a thread sleeps.
#[derive(Default)]
struct NetworkSource {
    source: OnceLock<Box<dyn WaitSource>>,
    /// Whether it was there when the router was last armed, and so the doorbell rings through a descriptor.
    is_armed: AtomicBool,
}

impl WaitSet {
    pub(super) fn new(doorbell: Doorbell) -> Self {
        Self { doorbell, network: Arc::default() }
    }

    /// Adds the network's source, which counts from [`note_network_armed`](Self::note_network_armed) on.
    pub(super) fn add(&self, source: Box<dyn WaitSource>) -> io::Result<()> {
        source.descriptor()?;
        self.doorbell.descriptor()?;
        self.network.source.get_or_init(|| source);
        Ok(())
    }

    pub(super) fn note_network_armed(&self) {
        self.network.is_armed.store(true, Relaxed);
    }

    /// Whether another rank seems to wait for the caller's core.
    pub fn is_core_wanted(&self) -> bool {
        self.doorbell.is_core_wanted()
    }

    /// Moves the caller to a less crowded core, and says whether there was one.
    pub fn even_out(&self) -> bool {
        self.doorbell.even_out()
    }

    /// Ends the sleep of this rank's own sleeper, if it has one.
    pub fn ring(&self) {
        self.doorbell.ring();
    }
}

impl WaitSource for WaitSet {
    fn wait(&self, limit: Option<Duration>) -> bool {
        match self.network.source.get().filter(|_| self.network.is_armed.load(Relaxed)) {
            None => self.doorbell.wait(limit),
            Some(network) => wait_for_any([&self.doorbell, &**network], limit),
        }
    }
}
