//! Starting a further job.
//!
//! The root runs `lull spawn` as its child, whichever launcher started the root itself, and gives it the programs and
//! the name of a port over a socket. The new ranks connect to that port while they initialise. A thread minds the
//! socket until the job has ended: it passes a failure on while the two are connected, and answers for names if no
//! `lull run` does.

use std::io::{self, BufRead, BufReader};
use std::net::Shutdown;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{self, Command};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{env, thread};

use lull_monitor::InternalThread;
use lull_pmi::spawn::{AGENT_SOCKET, PARENT_PORT, Program, SpawnReply, SpawnRequest};
use lull_tcp_transport::Port;
use lull_transport::above_stdio;
use nix::errno::Errno;
use nix::sys::socket::{MsgFlags, send};
use parking_lot::{Condvar, Mutex};

use super::Dpm;
use crate::comm::Comm;
use crate::net::bootstrap::Launcher;
use crate::net::{Connection, abort, on_disconnect};
use crate::sys::without_signals;
use crate::{Error, ErrorKind, Result};

/// What to start. Only the root has one.
pub struct Spawn {
    /// In the order of their ranks.
    pub programs: Vec<Program>,
    /// The `lull` command that belongs to this library, for a process that `lull run` did not start.
    pub launcher: Option<PathBuf>,
    /// What a thread runs in place of `lull spawn`, if there is no such command.
    pub stand_in: Option<fn(UnixStream)>,
}

/// A job that this rank has spawned, as the root and the minding thread both see it.
pub(super) struct Child {
    /// To its `lull spawn`.
    socket: UnixStream,
    state: Mutex<State>,
    has_ended: Condvar,
    /// Whether this process waits for the job when it exits.
    is_awaited: AtomicBool,
    /// The minding thread, if the launcher has adopted the job and so can do without it.
    minder: Mutex<Option<thread::JoinHandle<()>>>,
}

enum State {
    Starting,
    /// Through the dynamic peer of this number, or other processes of its job.
    Connected(usize),
    /// Neither job ends the other any more.
    Released,
    /// Moreover, this process has finalised and no longer minds it.
    Abandoned,
    Ended(String),
}

impl Child {
    fn order(&self, order: &SpawnRequest) {
        let line = format!("{order}\n");
        let mut rest = line.as_bytes();
        // If the launcher has gone, the next notice says why.
        while !rest.is_empty() {
            match send(self.socket.as_raw_fd(), rest, MsgFlags::MSG_NOSIGNAL) {
                Ok(count) => rest = &rest[count..],
                Err(Errno::EINTR) => {}
                Err(_) => return,
            }
        }
    }
}

fn next_notice(from: &mut impl BufRead) -> SpawnReply {
    let mut line = String::new();
    let edge = from.read_line(&mut line).ok().and_then(|_| line.parse().ok());
    edge.unwrap_or_else(|| SpawnReply::Ended { status: 1, cause: "its launcher has gone".into() })
}

fn refusal(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Spawn, cause.to_string())
}

/// The new job must be of this one's release, so the command that started this one comes first.
/// A stand-in has no process.
fn start_launcher(running: Option<&Launcher>, spawn: &Spawn) -> Result<(Option<process::Child>, UnixStream)> {
    // A program that launches its own ranks names no command there.
    let installed = env::var_os("LULL_LAUNCHER").filter(|path| Path::new(path).is_absolute());
    let executable =
        running.zip(installed.as_ref()).and_then(|(launcher, path)| launcher.own()?.executable(path));
    let known = [executable, installed.map(PathBuf::from), spawn.launcher.clone()]
        .into_iter()
        .flatten()
        .find(|path| path.is_file());
    let (path, (ours, theirs)) = (known.unwrap_or("lull".into()), above_stdio(UnixStream::pair)?);
    let mut command = Command::new(&path);
    // A job that a rank runs as a command inherits the variable too.
    let is_of_this_job = |name: String| running.is_some_and(|launcher| name.starts_with(launcher.space()));
    if !env::var(AGENT_SOCKET).is_ok_and(is_of_this_job) {
        command.env_remove(AGENT_SOCKET);
    }
    match above_stdio(|| command.arg0("lull").arg("spawn").stdin(OwnedFd::from(theirs)).spawn()) {
        Ok(process) => Ok((Some(process), ours)),
        Err(error) if let (io::ErrorKind::NotFound, Some(serve)) = (error.kind(), spawn.stand_in) => {
            let (ours, theirs) = above_stdio(UnixStream::pair)?;
            let serve = move || {
                let _internal = InternalThread::enlist();
                serve(theirs);
            };
            without_signals(|| thread::Builder::new().name("lull-spawn".into()).spawn(serve))?;
            Ok((None, ours))
        }
        Err(error) => Err(refusal(format!("cannot run {}: {error}; put lull on the PATH", path.display()))),
    }
}

/// Has this process wait for the job at its exit, if it has released it by then.
fn outlive(dpm: &'static Dpm, child: &Child) {
    static PROCESS: OnceLock<(u32, &Dpm)> = OnceLock::new();
    extern "C" fn wait() {
        let Some((_, dpm)) = PROCESS.get().filter(|(id, _)| *id == process::id()) else { return };
        let children = dpm.children.lock().clone();
        for child in
            children.iter().filter(|child| dpm.progress().is_finalized() && child.is_awaited.load(Relaxed))
        {
            child.has_ended.wait_while(&mut child.state.lock(), |state| matches!(state, State::Released));
        }
    }
    child.is_awaited.store(true, Relaxed);
    if PROCESS.set((process::id(), dpm)).is_ok() {
        // SAFETY: the handler has the type that the C library calls.
        unsafe { libc::atexit(wait) };
    }
}

impl Dpm {
    /// The intercomm for [`Comm::meet`] of the root that spawns.
    pub fn start_job(&'static self, spawn: Spawn) -> Result<Comm> {
        self.progress().await_wire_up();
        on_disconnect(move || self.release_disconnected_jobs());
        let (mut process, socket) = start_launcher(self.job().launcher.as_deref(), &spawn)?;
        let child = Arc::new(Child {
            socket,
            state: Mutex::new(State::Starting),
            has_ended: Condvar::new(),
            is_awaited: AtomicBool::new(false),
            minder: Mutex::default(),
        });
        let ranks = spawn.programs.iter().map(|program| program.ranks as usize).sum();
        // Ranks that each spawn one process must not all choose the same slot.
        let first_slot = self.process.peer() + self.spawned.fetch_add(ranks, Relaxed);
        spawn.programs.into_iter().for_each(|program| child.order(&SpawnRequest::Run(program)));
        let journal = self.with_journal(|journal| journal.file().as_raw_fd());
        child.order(&SpawnRequest::Plan {
            first_slot,
            universe_size: self.job().universe_size().unwrap_or(1) as u32,
            journal,
        });
        // Nothing follows this notice until the next order, so the reader holds nothing back.
        let (port, is_adopted) = match next_notice(&mut BufReader::new(&child.socket)) {
            SpawnReply::Planned { is_spread, is_adopted } => {
                // These launchers end whatever their ranks leave behind.
                let sweeps = ["LULL_LAUNCHER", "SLURM_STEP_ID", "PMIX_RANK"]
                    .iter()
                    .any(|it| env::var_os(it).is_some());
                if !is_adopted && sweeps && self.job().has_launcher() {
                    outlive(self, &child);
                }
                if is_spread {
                    self.process.peers.spread();
                }
                (Port::open(&self.process.peers.listening()).map(Arc::new).map_err(refusal), is_adopted)
            }
            SpawnReply::Ended { cause, .. } => (Err(refusal(cause)), false),
            SpawnReply::Name(_) => (Err(refusal("its launcher spoke out of turn")), false),
        };
        let port = match port {
            Ok(port) => port,
            Err(error) => {
                let _ = child.socket.shutdown(Shutdown::Both);
                let _reaped_by_the_program = process.as_mut().map(process::Child::wait);
                return Err(error);
            }
        };
        child.order(&SpawnRequest::Start { port: port.name().into() });
        self.children.lock().push(child.clone());
        let (its_child, its_port) = (child.clone(), Arc::downgrade(&port));
        let mind = move || {
            let _internal = InternalThread::enlist();
            let has_ended = self.mind(&its_child);
            its_port.upgrade().inspect(|port| port.close());
            self.children.lock().retain(|other| !Arc::ptr_eq(other, &its_child));
            drop(its_child);
            let _reaped_by_the_program = process.as_mut().filter(|_| has_ended).map(process::Child::wait);
        };
        let minder = without_signals(|| thread::Builder::new().name("lull-spawned".into()).spawn(mind))?;
        *child.minder.lock() = is_adopted.then_some(minder);

        let intercomm = self.receive_caller(&port)?;
        let state = &mut *child.state.lock();
        match (&*state, intercomm) {
            (State::Ended(cause), _) if !cause.is_empty() => Err(refusal(cause)),
            (State::Starting, Some(intercomm)) => {
                *state =
                    State::Connected(intercomm.target_group().peer(0).expect("an intercomm has another end"));
                Ok(intercomm)
            }
            _ => Err(refusal("the new processes exited without calling MPI_Init")),
        }
    }

    /// Serves a spawned job until it ends, and ends this one if that is a failure and the two are connected. Says
    /// whether it did end, rather than being abandoned.
    fn mind(&self, child: &Child) -> bool {
        let mut edges = BufReader::new(&child.socket);
        let (status, cause) = loop {
            match next_notice(&mut edges) {
                SpawnReply::Name(request) => child.order(&SpawnRequest::Answer(self.serve_name(request))),
                SpawnReply::Ended { status, cause } => break (status, cause),
                SpawnReply::Planned { .. } => {}
            }
        };
        let earlier = std::mem::replace(&mut *child.state.lock(), State::Ended(cause.clone()));
        if matches!(earlier, State::Connected(_)) && status != 0 {
            abort(status.into(), &format!("spawned a job that failed: {cause}"));
        }
        let _ = child.socket.shutdown(Shutdown::Both);
        child.has_ended.notify_all();
        !matches!(earlier, State::Abandoned)
    }

    /// Makes all spawned jobs independent, and ends the threads that mind those which the launcher has adopted.
    pub(super) fn abandon_spawned_jobs(&'static self) {
        let children = self.children.lock().clone();
        // Connected jobs end together, and no launcher is there to wait for these ones' last output.
        let is_connected = |child: &&Arc<Child>| matches!(*child.state.lock(), State::Connected(_));
        let is_unadopted = |child: &&Arc<Child>| child.minder.lock().is_none();
        children.iter().filter(is_connected).filter(is_unadopted).for_each(|child| outlive(self, child));
        self.release_spawned_jobs(|_| true);
        for child in children {
            let mut state = child.state.lock();
            if let Some(minder) = child.minder.lock().take_if(|_| matches!(*state, State::Released)) {
                *state = State::Abandoned;
                drop(state);
                let _ = child.socket.shutdown(Shutdown::Both);
                let _a_panic_ends_the_job = minder.join();
            }
        }
    }

    /// Makes independent each spawned job that `is_free` holds for, given a dynamic peer of it.
    fn release_spawned_jobs(&self, is_free: impl Fn(usize) -> bool) {
        let children = self.children.lock().clone();
        for child in children {
            let state = &mut *child.state.lock();
            if matches!(*state, State::Connected(dynamic_peer) if is_free(dynamic_peer)) {
                *state = State::Released;
                child.order(&SpawnRequest::Release);
            }
        }
    }

    /// Makes independent the spawned jobs that this process is no longer connected to.
    fn release_disconnected_jobs(&self) {
        self.release_spawned_jobs(|dynamic_peer| {
            !self.process.peers.connections_to_job_of(dynamic_peer).iter().any(Connection::is_connected)
        });
    }

    /// Connects to the processes that spawned this job, if any did.
    pub(crate) fn meet_parents(&'static self) -> Result<()> {
        static HAS_MET: AtomicBool = AtomicBool::new(false);
        let is_due = |_: &String| self.job().has_launcher() && !HAS_MET.swap(true, Relaxed);
        let Some(port) = env::var(PARENT_PORT).ok().filter(is_due) else { return Ok(()) };
        *self.parent.lock() =
            Some(self.process.world().meet(0, || self.call_port(&port, Some(Duration::MAX)))?);
        Ok(())
    }

    /// The inter-communicator to the processes that spawned this job. Only the first call gets it.
    pub fn take_parent(&self) -> Option<Comm> {
        self.parent.lock().take()
    }
}
