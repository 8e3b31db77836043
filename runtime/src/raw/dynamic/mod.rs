//! Processes of other jobs: starting them, meeting them at ports, and parting from them.
//!
//! Such a process is a *guest*. Guests follow the job's ranks in the peer table, in the order in which this process
//! met them, so their numbers mean nothing to any other. They are reached over TCP.

mod directory;
mod names;
mod ports;
mod spawn;

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{io, thread};

pub(super) use directory::Contact;
use lull_pmi::Names;
pub use lull_pmi::spawn::Program;
use lull_tcp_transport::{Options, Port, Standing};
pub use spawn::Spawn;

use super::progress::without_signals;
use super::settings::Settings;
use super::{Comm, Runtime};

/// The longest pause between two looks at bytes that a guest's host has yet to acknowledge.
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

/// All that a rank keeps about other jobs.
#[derive(Default)]
pub(super) struct Dynamic {
    network: Options,
    connect_timeout: Duration,
    /// Whether the application has processes on several hosts. Until then nothing listens beyond loopback.
    is_spread: AtomicBool,
    /// Whether ports listen beyond loopback all the same.
    has_outward_ports: bool,
    is_in_use: AtomicBool,
    /// How many processes this rank has asked to spawn.
    spawned: AtomicUsize,
    directory: Mutex<directory::Directory>,
    ports: Mutex<Vec<Arc<Port>>>,
    /// Published here if there is no launcher.
    names: Mutex<Names>,
    parent: Mutex<Option<Comm>>,
    /// A thread for each job that this rank has spawned, which ends with that job.
    minders: Mutex<Vec<thread::JoinHandle<()>>>,
}

/// A panic ends the job, so poison means nothing here.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Dynamic {
    pub fn new(settings: &Settings, is_spread: bool) -> Self {
        Self {
            network: settings.network.clone(),
            connect_timeout: settings.connect_timeout,
            is_spread: is_spread.into(),
            has_outward_ports: settings.has_outward_ports,
            ..Self::default()
        }
    }

    /// How to listen for other jobs.
    fn listening(&self) -> Options {
        self.is_in_use.store(true, Relaxed);
        Options { loopback_only: !self.is_spread.load(Relaxed), ..self.network.clone() }
    }
}

impl Runtime {
    /// Whether this rank has ever had to do with another job, which may then end its waits.
    pub fn is_dynamic(&self) -> bool {
        self.dynamic.is_in_use.load(Relaxed)
    }

    /// Notes that the application has processes on several hosts, so that this one's next contact reaches them.
    pub(super) fn spread(&self) {
        self.dynamic.is_spread.store(true, Relaxed);
    }

    /// Does something that blocks on another thread, so that this one keeps serving messages.
    fn beside<T: Send>(&self, action: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
        let is_done = AtomicBool::new(false);
        thread::scope(|scope| {
            let act = || {
                let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(action));
                is_done.store(true, Release);
                self.notify();
                outcome
            };
            let helper = without_signals(|| {
                thread::Builder::new().name("lull-meeting".into()).spawn_scoped(scope, act)
            })?;
            self.wait_until(|_| is_done.load(Acquire).then_some(()));
            helper.join().flatten().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    /// Says farewell to the guests, and waits for that of each which is still connected.
    pub(super) fn part_from_guests(&self) {
        if !self.is_dynamic() {
            return;
        }
        lock(&self.dynamic.ports).drain(..).for_each(|port| port.close());
        let mut guests: Vec<_> = self.guests().collect();
        self.progress.with(|engine| {
            guests.retain(|&guest| {
                matches!(engine.transport.standing(guest), Standing::Busy | Standing::Settled)
            });
            engine.transport.begin_leaving();
            guests.iter().for_each(|&guest| engine.bid_farewell(guest));
        });
        for &guest in &guests {
            self.progress.wait(None, |engine| {
                (engine.has_flushed(guest) && !engine.transport.expects(guest)).then_some(())
            });
        }
        // Once this process has gone, any answer from a guest would reset the link and destroy what is unsent.
        let mut pause = LONGEST_PAUSE / 256;
        for guest in guests {
            while self.progress.test(None, |engine| Some(engine.transport.standing(guest)))
                == Some(Standing::Busy)
            {
                thread::sleep(pause);
                pause = LONGEST_PAUSE.min(2 * pause);
            }
        }
    }
}
