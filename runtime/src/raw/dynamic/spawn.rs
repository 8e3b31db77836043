//! Starting a further job.
//!
//! The root runs `lull spawn` as its child, whichever launcher started the root itself, and gives it the programs and
//! the name of a port over a socket. The new ranks connect to that port while they initialise. A thread minds the
//! socket until the job has ended: it answers for names, and passes a failure on.

use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{env, thread};

use lull_pmi::spawn::{Notice, Order, PARENT_PORT, Program};
use lull_tcp_transport::Port;

use super::lock;
use crate::raw::progress::without_signals;
use crate::raw::startup::Launcher;
use crate::raw::{Comm, Runtime};
use crate::{Error, ErrorKind, Result};

/// What to start. Only the root has one.
pub struct Spawn {
    /// In the order of their ranks.
    pub programs: Vec<Program>,
    /// The `lull` command that belongs to this library, for a process that `lull run` did not start.
    pub launcher: Option<PathBuf>,
}

/// The spawning rank's end of the socket to `lull spawn`.
struct Line(BufReader<UnixStream>);

impl Line {
    fn order(&self, order: &Order) {
        // If the launcher has gone, the next notice says why.
        let _ = self.0.get_ref().write_all(format!("{order}\n").as_bytes());
    }

    fn notice(&mut self) -> Notice {
        let mut line = String::new();
        let notice = self.0.read_line(&mut line).ok().and_then(|_| line.parse().ok());
        notice.unwrap_or_else(|| Notice::Ended { status: 1, cause: "its launcher has gone".into() })
    }
}

/// How far a spawned job has come, as the root and the minding thread both see it.
enum Stage {
    Starting,
    Connected,
    Ended(String),
}

fn refusal(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Spawn, cause.to_string())
}

/// The new job must be of this one's release, so the command that started this one comes first.
fn start_launcher(running: Option<&Launcher>, own: Option<PathBuf>) -> Result<(Child, Line)> {
    let installed = env::var_os("LULL_LAUNCHER");
    let running = running.zip(installed.as_ref()).and_then(|(launcher, path)| launcher.executable(path));
    let known =
        [running, installed.map(PathBuf::from), own].into_iter().flatten().find(|path| path.is_file());
    let (path, (ours, theirs)) = (known.unwrap_or("lull".into()), UnixStream::pair()?);
    match Command::new(&path).arg0("lull").arg("spawn").stdin(OwnedFd::from(theirs)).spawn() {
        Ok(child) => Ok((child, Line(BufReader::new(ours)))),
        Err(error) => Err(refusal(format!("cannot run {}: {error}; put lull on the PATH", path.display()))),
    }
}

impl Runtime {
    /// The bridge for [`Comm::meet`] of the root that spawns.
    pub fn start_job(&'static self, Spawn { programs, launcher }: Spawn) -> Result<Comm> {
        let (mut child, mut line) = start_launcher(self.job.launcher.as_deref(), launcher)?;
        let ranks = programs.iter().map(|program| program.ranks as usize).sum();
        // Ranks that each spawn one process must not all choose the same slot.
        let first_slot = self.peer() + self.dynamic.spawned.fetch_add(ranks, Relaxed);
        programs.into_iter().for_each(|program| line.order(&Order::Run(program)));
        line.order(&Order::Plan { first_slot, universe_size: self.universe_size().unwrap_or(1) as u32 });
        let port = match line.notice() {
            Notice::Planned { is_spread } => {
                self.dynamic.is_spread.fetch_or(is_spread, Relaxed);
                Port::open(&self.dynamic.listening()).map(Arc::new).map_err(refusal)
            }
            Notice::Ended { cause, .. } => Err(refusal(cause)),
            Notice::Name(_) => Err(refusal("its launcher spoke out of turn")),
        };
        let port = match port {
            Ok(port) => port,
            Err(error) => {
                drop(line);
                let _reaped_by_the_program = child.wait();
                return Err(error);
            }
        };
        line.order(&Order::Start { port: port.name().into() });
        let stage = Arc::new(Mutex::new(Stage::Starting));
        let (its_stage, its_port) = (stage.clone(), Arc::downgrade(&port));
        let mind = move || {
            let (status, cause) = self.mind(line);
            let _reaped_by_the_program = child.wait();
            let earlier = std::mem::replace(&mut *lock(&its_stage), Stage::Ended(cause.clone()));
            if matches!(earlier, Stage::Connected) && status != 0 {
                Runtime::abort(status.into(), &format!("spawned a job that failed: {cause}"));
            }
            its_port.upgrade().inspect(|port| port.close());
        };
        let minder = without_signals(|| thread::Builder::new().name("lull-spawned".into()).spawn(mind))?;
        let mut minders = lock(&self.dynamic.minders);
        minders.retain(|minder| !minder.is_finished());
        minders.push(minder);
        drop(minders);

        let bridge = self.receive_caller(&port)?;
        match (std::mem::replace(&mut *lock(&stage), Stage::Connected), bridge) {
            (Stage::Ended(cause), _) if !cause.is_empty() => Err(refusal(cause)),
            (Stage::Starting, Some(bridge)) => Ok(bridge),
            _ => Err(refusal("the new processes exited without calling MPI_Init")),
        }
    }

    /// Serves a spawned job until it ends, and gives its status and the cause of any failure.
    fn mind(&self, mut line: Line) -> (u8, String) {
        loop {
            match line.notice() {
                Notice::Name(request) => line.order(&Order::Answer(self.serve_name(request))),
                Notice::Ended { status, cause } => return (status, cause),
                Notice::Planned { .. } => {}
            }
        }
    }

    /// Waits for the jobs that this rank has spawned, which its own launcher would otherwise end.
    pub(in crate::raw) fn outlive_spawned_jobs(&self) -> io::Result<()> {
        let minders = std::mem::take(&mut *lock(&self.dynamic.minders));
        if minders.is_empty() {
            return Ok(());
        }
        self.beside(|| Ok(minders.into_iter().for_each(|minder| _ = minder.join())))
    }

    /// Connects to the processes that spawned this job, if any did.
    pub(in crate::raw) fn meet_parents(&'static self) -> Result<()> {
        let Some(port) = env::var(PARENT_PORT).ok().filter(|_| self.has_launcher()) else { return Ok(()) };
        *lock(&self.dynamic.parent) =
            Some(self.world().meet(0, || self.call_port(&port, Some(Duration::MAX)))?);
        Ok(())
    }

    /// The inter-communicator to the processes that spawned this job. Only the first call gets it.
    pub fn take_parent(&self) -> Option<Comm> {
        lock(&self.dynamic.parent).take()
    }
}
