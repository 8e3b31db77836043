//! The life of a rank: joining its job, leaving it, and ending it.

use std::sync::OnceLock;
use std::thread::{self, JoinHandle};

use lull_monitor::ExternalWaker;
use lull_shm_transport::SharesMemory;
use parking_lot::Mutex;

use crate::coll;
use crate::comm::Process;
use crate::config::WaitMode;
use crate::config::settings::Settings;
use crate::dpm::Dpm;
use crate::net::{HostOverflow, JobInfo, Router, abort, bootstrap, on_lost_link, watchdog};
use crate::p2p::{Backlog, Limits, P2p};
use crate::progress::{ProgressEngine, Publisher};
use crate::sys::{claim_process, on_exit, without_signals};
use crate::{Error, Result, fail};

static PROGRESS: OnceLock<ProgressEngine> = OnceLock::new();
static PROCESS: OnceLock<Process> = OnceLock::new();
static RUNTIME: OnceLock<Runtime> = OnceLock::new();

/// This process's membership of a job. There is at most one, and it lives for ever.
pub struct Runtime {
    progress: &'static ProgressEngine,
    process: &'static Process,
    dpm: Dpm,
    /// The thread that wires up in the background, until it has been joined.
    wiring: Mutex<Option<JoinHandle<()>>>,
    /// Tells the process from its forks.
    process_id: u32,
}

/// The protocol's state for a rank of this job.
fn p2p(job: &'static JobInfo, settings: &Settings, router: Router) -> Result<P2p<Router>> {
    let (eager, senders) = (settings.eager_limit, job.size - 1);
    let [shared, own] = [senders, 1].map(|senders| Limits::share(eager, settings.backlog, senders));
    let limits = (0..job.size).map(|peer| if peer == job.rank { own } else { shared });
    let name = getrandom::u64().map_err(std::io::Error::from)?;
    let backlog = Backlog::new(name, settings.backlog - senders * shared.window, HostOverflow::new(job));
    Ok(P2p::new(router, limits, backlog, on_lost_link)
        .being(job.rank)
        .stretching_eager_limit(settings.stretched_eager_limit))
}

impl Runtime {
    /// Joins the job that the launcher describes or, without one, makes a world of one.
    ///
    /// # Safety
    /// Until [`enable_threads`](ProgressEngine::enable_threads), no two threads use the runtime or anything made from it
    /// without synchronising in between.
    pub unsafe fn init() -> Result<&'static Self> {
        // SAFETY: the caller's promise.
        unsafe { Self::start(false) }
    }

    /// Like [`init`](Self::init), but waits for no other rank, and enables threads. Until
    /// [`await_wire_up`](ProgressEngine::await_wire_up) the rank talks only to itself.
    pub fn init_locally() -> Result<&'static Self> {
        // SAFETY: nothing else has the runtime before threads are enabled.
        unsafe { Self::start(true) }
    }

    unsafe fn start(is_local: bool) -> Result<&'static Self> {
        claim_process()?;
        let began = lull_monitor::now();
        let settings = Settings::from_environment()?;
        Settings::warn_of_slips();
        coll::force_algorithms(&settings.algorithms)?;
        let job = bootstrap::find_job(&settings)?;
        // Parents wait in their call for all of a spawned job.
        let is_deferred =
            is_local && job.size > 1 && std::env::var_os(lull_pmi::spawn::PARENT_PORT).is_none();
        let router = if is_deferred {
            bootstrap::router_to_self(job)?
        } else {
            let (terms, router) = bootstrap::wire_up(job, &settings, settings.wait).inspect_err(|_| {
                // The others may be waiting for this rank, and only lull's launcher is sure to end them.
                if job.has_launcher() && !job.has_own_launcher() {
                    on_exit(|status| abort(status.max(1), "could not reach the job's other ranks"));
                }
            })?;
            job.set_wired(terms, router.shared_heap());
            router
        };
        let p2p = p2p(job, &settings, router)?;
        let publisher = job.launcher.as_ref().map_or_else(Publisher::default, |launcher| {
            Publisher::attached(launcher.space(), job.rank, began, settings.wait)
        });
        // SAFETY: the caller's promise.
        let progress =
            PROGRESS.get_or_init(|| unsafe { ProgressEngine::new(job, p2p, &settings, publisher) });
        if is_local {
            progress.enable_threads();
        }
        let process = PROCESS.get_or_init(|| Process::new(progress, &settings));
        let (dpm, wiring, process_id) = (Dpm::new(process, &settings), Mutex::default(), std::process::id());
        let runtime = RUNTIME.get_or_init(|| Self { progress, process, dpm, wiring, process_id });
        if is_deferred {
            let waker = ExternalWaker::expect();
            let wire_up = move || runtime.wire_up_late(&settings, waker);
            let thread =
                without_signals(|| thread::Builder::new().name("lull-wire-up".into()).spawn(wire_up))?;
            *runtime.wiring.lock() = Some(thread);
        }
        progress.allow_thread();
        runtime.dpm.meet_parents().map(|()| runtime)
    }

    fn wire_up_late(&self, settings: &Settings, waker: ExternalWaker) {
        let (terms, mut router) = bootstrap::wire_up(self.job(), settings, WaitMode::Block)
            .unwrap_or_else(|error| abort(1, &format!("could not reach the job's other ranks: {error}")));
        router.expect_exits();
        let shared_heap = router.shared_heap();
        self.progress.replace_router(router);
        self.job().set_wired(terms, shared_heap);
        drop(waker);
        self.progress.signal();
        self.progress.allow_thread();
    }

    /// The runtime, once [`init`](Self::init) has succeeded.
    ///
    /// # Safety
    /// As for `init`.
    #[inline]
    pub unsafe fn get() -> Option<&'static Self> {
        RUNTIME.get()
    }

    /// Whether `init` has succeeded.
    pub fn exists() -> bool {
        RUNTIME.get().is_some()
    }

    /// Its progress engine.
    #[inline]
    pub fn progress(&self) -> &'static ProgressEngine {
        self.progress
    }

    /// What its communicators share.
    #[inline]
    pub fn process(&self) -> &'static Process {
        self.process
    }

    /// Its ports, its names, and the jobs that it spawns.
    pub fn dpm(&self) -> &Dpm {
        &self.dpm
    }

    /// Its job.
    pub fn job(&self) -> &'static JobInfo {
        self.progress.job()
    }

    /// Waits until every rank has called it and all messages that have receives have come, and leaves the job.
    pub fn finalize(&'static self) -> Result<()> {
        if self.progress.set_finalized(true) {
            fail!(Other, "this process has been finalised before");
        }
        let mismatch = self.meet_all(true)?;
        self.depart(true).and(mismatch.map_or(Ok(()), Err))
    }

    /// The collective part of [`finalize`](Self::finalize), after which the rank is still in the job.
    pub fn finalize_world(&'static self) -> Result<()> {
        self.meet_all(false)?;
        self.progress.with(|p2p| p2p.transport.expect_exits());
        Ok(())
    }

    fn meet_all(&'static self, is_done: bool) -> Result<Option<Error>> {
        if self.is_fork() {
            Ok(None)
        } else {
            self.progress.block_on(self.process.world().finalize_barrier().meet_to_finalize(is_done))
        }
    }

    /// Leaves the job without the other ranks, once all that this one has sent is out of its memory.
    pub fn leave(&'static self) -> Result<()> {
        if !self.is_fork() {
            // Other ranks may need this one to find each other.
            self.progress.await_wire_up();
            let mut cursor = 0;
            self.progress.wait(None, |p2p| {
                p2p.drop_sends_to_exited();
                p2p.has_sent_all(&mut cursor).then_some(())
            });
        }
        self.progress.set_finalized(true);
        // Other launchers never listen to a process again, so they hear of it when it exits.
        self.depart(self.job().has_own_launcher())
    }

    fn depart(&'static self, tells_launcher: bool) -> Result<()> {
        if self.is_fork() {
            return Ok(());
        }
        let wiring = self.wiring.lock().take();
        wiring.map(JoinHandle::join);
        self.progress.stop_thread();
        self.dpm.close_dynamic_peers();
        watchdog::set_may_exit(true);
        self.progress.show_finished();
        if tells_launcher { self.tell_launcher() } else { Ok(()) }
    }

    /// For the exit handler of a rank that has left: tells its local peers that it will not come back, and the launcher.
    pub fn sign_off(&self) -> Result<()> {
        if self.is_fork() {
            return Ok(());
        }
        self.progress.with(|p2p| p2p.transport.announce_exit());
        self.tell_launcher()
    }

    /// Tells the launcher, unless it knows, that a rank which has left may exit.
    fn tell_launcher(&self) -> Result<()> {
        Ok(self
            .job()
            .launcher
            .as_ref()
            .map_or(Ok(()), |launcher| launcher.sign_off(self.progress.wait_mode()))?)
    }

    /// Comes back into the job, after leaving it.
    pub fn rejoin(&self) -> Result<()> {
        self.job()
            .launcher
            .as_ref()
            .map_or(Ok(()), |launcher| launcher.sign_on(self.progress.wait_mode()))?;
        watchdog::set_may_exit(false);
        self.progress.show_running();
        self.progress.set_finalized(false);
        self.progress.allow_thread();
        Ok(())
    }

    /// Whether this is a child that a rank has forked. Its exit handlers must not speak for its parent.
    fn is_fork(&self) -> bool {
        self.process_id != std::process::id()
    }
}
