//! What all of a process's communicators share.

#![forbid(unsafe_code)]

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use lull_transport::Peer;
use parking_lot::Mutex;

use super::{Comm, PeerTable};
use crate::config::settings::Settings;
use crate::net::JobInfo;
use crate::p2p::calls::LogId;
use crate::p2p::context::{self, ContextId};
use crate::progress::ProgressEngine;

/// The local process: its progress engine, its peers, its context ids and its predefined communicators.
pub struct Process {
    progress: &'static ProgressEngine,
    pub(crate) peers: PeerTable,
    /// How many communicators it has named.
    contexts: AtomicU64,
    /// The logs of calls whose communicators have gone.
    pub(super) freed_logs: Mutex<Vec<LogId>>,
    world: OnceLock<Comm>,
    alone: OnceLock<Comm>,
}

impl Process {
    pub(crate) fn new(progress: &'static ProgressEngine, settings: &Settings) -> Self {
        let (contexts, freed_logs, world, alone) = Default::default();
        Self { progress, peers: PeerTable::new(progress, settings), contexts, freed_logs, world, alone }
    }

    /// Its progress engine.
    #[inline]
    pub fn progress(&self) -> &'static ProgressEngine {
        self.progress
    }

    /// Its job.
    #[inline]
    pub fn job(&self) -> &'static JobInfo {
        self.progress.job()
    }

    /// All the job's ranks.
    #[inline]
    pub fn world(&'static self) -> &'static Comm {
        self.world.get_or_init(|| Comm::world(self))
    }

    /// This rank by itself.
    pub fn alone(&'static self) -> &'static Comm {
        self.alone.get_or_init(|| Comm::alone(self))
    }

    /// Its number in the peer table, which is its rank in the world.
    #[inline]
    pub fn peer(&self) -> Peer {
        self.job().rank
    }

    /// A number that the peers of one host have in common. Only within a job do all ranks agree on it.
    pub fn host_of(&self, peer: Peer) -> u32 {
        self.job()
            .placement()
            .hosts
            .get(peer)
            .copied()
            .unwrap_or_else(|| self.peers.host_of_dynamic_peer(peer))
    }

    pub(crate) fn fresh_context(&self) -> ContextId {
        context::fresh(self.job().terms().id, self.peer(), self.contexts.fetch_add(1, Relaxed))
    }
}
