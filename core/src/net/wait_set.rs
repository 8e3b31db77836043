//! Sleeping on all of a rank's transports at once.

#![forbid(unsafe_code)]

use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use lull_shm_transport::{Doorbell, ShmTransport};
use lull_transport::{Transport, WaitSource, ready_among, wait_for_any};

use super::switched_source::SwitchedSource;

/// Where a rank sleeps while its router is armed, and where its progress thread does. It is used outside the critical
/// section.
#[derive(Clone)]
pub struct WaitSet {
    /// The source of the local transport, which the rank's own threads can ring too.
    doorbell: Doorbell,
    thread_doorbell: Doorbell,
    /// It may be added while a thread sleeps.
    network: Arc<OnceLock<NetworkSources>>,
}

struct NetworkSources {
    frames: Arc<dyn WaitSource>,
    /// Whether it was there when the router was last armed, and so the doorbell rings through a descriptor.
    is_armed: AtomicBool,
    /// The frames for the progress thread.
    watched: SwitchedSource,
    knocks: Box<dyn WaitSource>,
}

/// What the network had for the progress thread.
#[derive(Clone, Copy, Default)]
pub struct NetworkEvents {
    pub has_frames: bool,
    pub is_knocked: bool,
}

impl WaitSet {
    pub(super) fn new(shm: &ShmTransport) -> Self {
        let (doorbell, thread_doorbell) = (shm.doorbell().clone(), shm.thread_doorbell().clone());
        Self { doorbell, thread_doorbell, network: Arc::default() }
    }

    /// Adds the network's sources, which count from [`note_network_armed`](Self::note_network_armed) on.
    pub(super) fn add(&self, network: &impl Transport) -> io::Result<()> {
        let frames: Arc<dyn WaitSource> = network.wait_source()?.into();
        let (watched, knocks) = (SwitchedSource::new(frames.clone())?, network.knock_source()?);
        self.doorbell.descriptor()?;
        self.thread_doorbell.descriptor()?;
        let is_armed = AtomicBool::new(false);
        self.network.get_or_init(|| NetworkSources { frames, is_armed, watched, knocks });
        self.ring_thread();
        Ok(())
    }

    pub(super) fn note_network_armed(&self) {
        self.network.get().inspect(|network| network.is_armed.store(true, Relaxed));
    }

    fn armed_network(&self) -> Option<&NetworkSources> {
        self.network.get().filter(|network| network.is_armed.load(Relaxed))
    }

    /// Whether every frame from the network wakes the progress thread.
    pub fn is_watched(&self) -> bool {
        self.network.get().is_some_and(|network| network.watched.is_open())
    }

    pub fn set_watched(&self, is_watched: bool) {
        self.network.get().inspect(|network| network.watched.set_open(is_watched));
    }

    /// The progress thread's sleep for at most `limit`, which it skips if it `is_roused`.
    pub fn await_solicitation(
        &self,
        limit: Option<Duration>,
        is_roused: impl FnOnce() -> bool,
    ) -> NetworkEvents {
        let (network, mut events) = (self.network.get(), NetworkEvents::default());
        let has_changed = || is_roused() || self.network.get().is_some() != network.is_some();
        self.thread_doorbell.await_solicitation(network.is_some(), has_changed, || match network {
            None => _ = self.thread_doorbell.wait(limit),
            Some(network) => {
                [_, events.has_frames, events.is_knocked] =
                    ready_among([&self.thread_doorbell, &network.watched, &*network.knocks], limit);
            }
        });
        events
    }

    /// Whether the rank is away, and a local peer needs it.
    pub fn needs_thread(&self) -> bool {
        self.thread_doorbell.needs_thread()
    }

    /// See [`Doorbell::address`].
    pub fn address(&self) -> [u64; 3] {
        self.doorbell.address()
    }

    /// The rank's own, which also knows where the host's ranks run.
    pub fn doorbell(&self) -> &Doorbell {
        &self.doorbell
    }

    /// Whether a rank seems to wait for the progress thread's core.
    pub fn is_thread_in_the_way(&self) -> bool {
        self.thread_doorbell.is_core_wanted()
    }

    /// Ends the sleep of this rank's own sleeper, if it has one.
    pub fn ring(&self) {
        self.doorbell.ring();
    }

    /// Ends the progress thread's.
    pub fn ring_thread(&self) {
        self.thread_doorbell.ring();
    }
}

impl WaitSource for WaitSet {
    fn wait(&self, limit: Option<Duration>) -> bool {
        let Some(network) = self.armed_network() else { return self.doorbell.wait(limit) };
        wait_for_any([&self.doorbell, &*network.frames], limit)
    }
}
