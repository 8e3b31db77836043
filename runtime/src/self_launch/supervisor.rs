//! Starting local ranks, serving them, and ending them all when one fails.

use std::env;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{self, Child, Command, Stdio};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use lull_core::MAX_HOST_RANKS;
use lull_pmi::exit::Failure;
use lull_pmi::server::{ClientState, Config, Event, Server};
use lull_pmi::{Names, Reply, mapping};
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::{SigSet, Signal};

use super::lines::Lines;
use lull_monitor::reader::{Finding, LocalDetector};

/// The time between samples in the search for a deadlock.
const SAMPLE_PERIOD: Duration = Duration::from_millis(100);
/// The line with which a rank whose output is relayed ends what its test harness prints first.
pub const CURTAIN: &str = "lull: the rank begins";

/// Running ranks. Dropping it kills them.
pub struct Job {
    ranks: Vec<Rank>,
    server: Server,
    names: Names,
    detector: LocalDetector,
}

struct Rank {
    process: Child,
    has_exited: bool,
    requests: Lines,
    /// Its standard output and error, if they are relayed.
    output: Option<Lines>,
    /// What it has printed, until the [`CURTAIN`].
    preamble: Option<Vec<String>>,
}

impl Job {
    /// If `is_relayed`, the ranks' lines go through `println!`, where a test harness captures them.
    pub fn start(
        size: usize,
        is_relayed: bool,
        command: impl Fn() -> io::Result<Command>,
    ) -> io::Result<Self> {
        if !(1..=MAX_HOST_RANKS).contains(&size) {
            return Err(io::Error::other(format!("a host runs 1 to {MAX_HOST_RANKS}")));
        }
        static JOBS: AtomicUsize = AtomicUsize::new(0);
        let space = format!("local-{}-{}", process::id(), JOBS.fetch_add(1, Relaxed));
        let mut job = Self {
            ranks: Vec::new(),
            detector: LocalDetector::new(&space, size)?,
            server: Server::new(Config {
                space,
                mapping: mapping::format(&vec![0; size]),
                universe_size: size as u32,
                keep_mpi: false,
            }),
            names: Names::default(),
        };
        for rank in 0..size {
            let (mut command, (ours, theirs)) = (command()?, UnixStream::pair()?);
            let (handles, socket) = (job.detector.status_handles(), theirs.as_raw_fd());
            let table = handles.descriptor().as_raw_fd();
            command.envs([handles.variable(rank, table), ("LULL_LAUNCHER", "1".into())]);
            command.envs(
                [("PMI_FD", socket as usize), ("PMI_RANK", rank), ("PMI_SIZE", size)]
                    .map(|(name, number)| (name, number.to_string())),
            );
            #[cfg(feature = "ffi")]
            lull_core::preload_into(&mut command);
            if rank > 0 || is_relayed {
                command.stdin(Stdio::null());
            }
            let mut output = None;
            if is_relayed {
                let (reader, writer) = io::pipe()?;
                command.stdout(writer.try_clone()?).stderr(writer);
                output = Some(Lines::new(reader)?);
            }
            let requests = Lines::new(ours)?;
            let process = spawn(command, [socket, table])?;
            job.server.add_client(rank as u32, 0, name(rank));
            job.ranks.push(Rank { process, has_exited: false, requests, output, preamble: Some(Vec::new()) });
        }
        Ok(job)
    }

    /// Serves the ranks until all have succeeded, or the job has failed.
    pub fn supervise(mut self, timeout: Option<Duration>) -> Result<(), Failure> {
        let (began, policy) = (Instant::now(), env::var("LULL_DEADLOCK").unwrap_or_default());
        let is_policy = |word| policy.trim().eq_ignore_ascii_case(word);
        let (mut sampled, mut heard) = (began, began);
        while !self.serve()? {
            if timeout.is_some_and(|timeout| began.elapsed() > timeout) {
                let seconds = timeout.unwrap_or_default().as_secs();
                return Err(Failure::new(format!(
                    "the job is still running after {seconds} s; if it needs longer, raise its `timeout`{}",
                    self.detector.explain()
                )));
            }
            if sampled.elapsed() >= SAMPLE_PERIOD && !is_policy("ignore") {
                sampled = Instant::now();
                match self.detector.check() {
                    Some(Finding::Certain(message)) if !is_policy("warn") => {
                        return Err(Failure::new(message));
                    }
                    Some(Finding::Certain(message) | Finding::Possible(message)) => {
                        eprintln!("lull: {message}")
                    }
                    None => {}
                }
            }
            // A process closes its descriptors just before it can be reaped, so look again soon after any input.
            if self.await_input(heard.elapsed().clamp(Duration::from_millis(1), SAMPLE_PERIOD)) {
                heard = Instant::now();
            }
        }
        // A test would otherwise pass although no rank had found it.
        match (0..self.ranks.len()).find(|&rank| self.server.state(rank) == ClientState::New) {
            Some(rank) => Err(Failure::new(format!("rank {rank} exited without having joined the job"))),
            None => Ok(()),
        }
    }

    fn await_input(&self, patience: Duration) -> bool {
        let streams = self.ranks.iter().flat_map(|rank| rank.output.iter().chain([&rank.requests]));
        let mut descriptors: Vec<_> =
            streams.filter_map(Lines::descriptor).map(|it| PollFd::new(it, PollFlags::POLLIN)).collect();
        poll(&mut descriptors, PollTimeout::from(patience.as_millis() as u16)) != Ok(0)
    }

    /// Deals with all that has happened, and says whether the job is over.
    fn serve(&mut self) -> Result<bool, Failure> {
        for index in 0..self.ranks.len() {
            let rank = &mut self.ranks[index];
            // Asked first, so that a rank's last words are read before its exit is judged.
            let exit = rank
                .process
                .try_wait()
                .map_err(|cause| Failure::new(format!("rank {index} is lost: {cause}")))?;
            rank.relay(index, false);
            for line in rank.requests.read(false) {
                self.server.handle_bytes(index, (line + "\n").as_bytes());
            }
            if let Some(status) = exit
                && !std::mem::replace(&mut rank.has_exited, true)
            {
                self.server.handle_exit(index, status);
            }
            self.dispatch()?;
        }
        Ok(self.ranks.iter().all(|rank| rank.has_exited))
    }

    /// Does what the server asks for. This host is the whole job.
    fn dispatch(&mut self) -> Result<(), Failure> {
        while let Some(event) = self.server.poll_event() {
            match event {
                Event::Reply { local, reply } => self.ranks[local].reply(&reply),
                Event::Name { local, request } => self.ranks[local].reply(&self.names.serve(request)),
                Event::Memory { local, .. } => {
                    self.ranks[local].reply(&Reply::no_memory("use `lull run`".into()))
                }
                Event::Barrier { puts, .. } => self.server.handle_release(&puts),
                Event::Exited { local, barriers } => self.server.handle_early_exit(name(local), barriers),
                Event::Warning(message) => eprintln!("lull: {message}"),
                Event::Failed(failure) | Event::FailedAfterFinalize(failure) => return Err(failure),
                Event::FirstArrival | Event::Singleton { .. } => {}
            }
        }
        Ok(())
    }
}

fn name(rank: usize) -> String {
    format!("rank {rank}")
}

fn spawn(mut command: Command, inherited: [RawFd; 2]) -> io::Result<Child> {
    let prepare = move || {
        for descriptor in inherited {
            // SAFETY: the caller keeps it open until the child has started.
            fcntl(unsafe { BorrowedFd::borrow_raw(descriptor) }, FcntlArg::F_SETFD(FdFlag::empty()))?;
        }
        // The thread that spawns a job has all signals blocked.
        SigSet::empty().thread_set_mask()?;
        Ok(set_pdeathsig(Signal::SIGKILL)?)
    };
    // SAFETY: it makes only system calls, which are safe between fork and exec.
    unsafe { command.pre_exec(prepare) }.spawn()
}

impl Rank {
    fn reply(&self, reply: &Reply) {
        let _judged_by_its_exit = (&self.requests.stream).write_all(format!("{reply}\n").as_bytes());
    }

    fn relay(&mut self, index: usize, is_last: bool) {
        let Some(output) = &mut self.output else { return };
        let show = |line: String| println!("[rank {index}] {line}");
        for line in output.read(is_last) {
            match &mut self.preamble {
                Some(_) if line.ends_with(CURTAIN) => self.preamble = None,
                Some(preamble) => preamble.push(line),
                None => show(line),
            }
        }
        self.preamble.take_if(|_| is_last).into_iter().flatten().for_each(show);
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.ranks.iter_mut().for_each(|rank| _ = rank.process.kill());
        for (index, rank) in self.ranks.iter_mut().enumerate() {
            let _gone_already = rank.process.wait();
            rank.relay(index, true);
        }
    }
}
