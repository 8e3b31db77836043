//! Processes of other jobs: starting them, meeting them at ports, and parting from them.
//!
//! Such a process is a *dynamic peer*. Dynamic peers follow the job's ranks in the peer table, in the order in which
//! this process met them, so their numbers mean nothing to any other. They are reached over TCP.

mod names;
mod ports;
mod spawn;

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;
use std::{io, thread};

use lull_monitor::ExternalWaker;
pub use lull_pmi::spawn::Program;
use lull_pmi::{Journal, Names};
use lull_tcp_transport::Port;
use parking_lot::Mutex;
pub use spawn::Spawn;

use crate::comm::Comm;
use crate::comm::Process;
use crate::config::settings::Settings;
use crate::net::{JobInfo, Router};
use crate::p2p::P2p;
use crate::progress::ProgressEngine;
use crate::sys::without_signals;

/// The longest pause between two looks at bytes that a peer's host has yet to acknowledge.
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

/// All that a rank keeps about its ports, its names, its parents and the jobs that it spawns.
pub struct Dpm {
    process: &'static Process,
    connect_timeout: Duration,
    /// Whether ports listen beyond loopback all the same.
    has_outward_ports: bool,
    /// How many processes this rank has asked to spawn.
    spawned: AtomicUsize,
    ports: Mutex<Vec<Arc<Port>>>,
    /// Published here if there is no launcher.
    names: Mutex<Names>,
    /// A copy of the names that went through this rank, for the jobs that outlive it.
    journal: Mutex<Option<Journal>>,
    parent: Mutex<Option<Comm>>,
    /// The jobs that this rank has spawned, and that may still run.
    children: Mutex<Vec<Arc<spawn::Child>>>,
}

impl Dpm {
    pub(crate) fn new(process: &'static Process, settings: &Settings) -> Self {
        let Settings { connect_timeout, has_outward_ports, .. } = *settings;
        let (spawned, ports, names, journal, parent, children) = Default::default();
        Self { process, connect_timeout, has_outward_ports, spawned, ports, names, journal, parent, children }
    }

    fn progress(&self) -> &'static ProgressEngine {
        self.process.progress()
    }

    fn job(&self) -> &'static JobInfo {
        self.process.job()
    }

    /// Does something that blocks on another thread, so that this one keeps serving messages.
    ///
    /// The thread is not scoped, since a scope leaves a handle of the caller's thread that checkers call a leak.
    fn beside<T: Send + 'static>(
        &self,
        action: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let (progress, is_done, _waker) =
            (self.progress(), Arc::new(AtomicBool::new(false)), ExternalWaker::expect());
        let its_flag = is_done.clone();
        let act = move || {
            let completion = std::panic::catch_unwind(std::panic::AssertUnwindSafe(action));
            its_flag.store(true, Release);
            progress.signal();
            completion
        };
        let thread_handle =
            without_signals(|| thread::Builder::new().name("lull-connect".into()).spawn(act))?;
        progress.wait(None, |_| is_done.load(Acquire).then_some(()));
        thread_handle.join().flatten().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    /// Sends `Close` on every socket, waits for that of each dynamic peer which is still connected, and closes the
    /// links to dynamic peers. Afterwards an exit loses nothing that was sent.
    pub(crate) fn close_dynamic_peers(&'static self) {
        let has_network = self.job().placement().has_network;
        if !self.process.peers.is_dynamic() && !has_network {
            return;
        }
        self.ports.lock().drain(..).for_each(|port| port.close());
        self.abandon_spawned_jobs();
        self.progress().wait(None, |p2p| p2p.advance_closing().then_some(()));
        // Once a link is closed, any answer from its other end would reset it and destroy what is unsent.
        let mut pause = LONGEST_PAUSE / 256;
        let close = |p2p: &mut P2p<Router>| {
            (p2p.settle_with_ranks() && p2p.close_dynamic_peers(has_network)).then_some(())
        };
        while self.progress().test_with(None, close).is_none() {
            thread::sleep(pause);
            pause = LONGEST_PAUSE.min(2 * pause);
            self.progress().wait(None, |p2p| p2p.advance_closing().then_some(()));
        }
        self.process.peers.forget();
    }
}
