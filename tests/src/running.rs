//! A job while it runs, and what it leaves.

use std::fmt;
use std::io::{Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill, killpg};
use nix::sys::wait::{Id, WaitPidFlag, waitid};
use nix::unistd::Pid;

/// How much of each stream a failed test shows.
const SHOWN: usize = 8000;

/// A started job. Dropping it kills the job.
pub struct Running {
    child: Child,
    reaped: bool,
    description: String,
    deadline: Instant,
    /// Pieces of standard output (0) and error (1). It closes once both have ended and the child has exited.
    pieces: Receiver<(usize, Vec<u8>)>,
    streams: [Vec<u8>; 2],
}

impl Running {
    pub(crate) fn start(mut command: Command, input: Vec<u8>, deadline: Duration) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
        let description = format!("{command:?}");
        let mut child = command.spawn().unwrap_or_else(|error| panic!("cannot run {description}: {error}"));
        let (sender, pieces) = mpsc::channel();
        let mut stdin = child.stdin.take().expect("it is piped");
        thread::spawn(move || stdin.write_all(&input));
        collect(child.stdout.take().expect("it is piped"), 0, sender.clone());
        collect(child.stderr.take().expect("it is piped"), 1, sender.clone());
        let pid = Pid::from_raw(child.id() as i32);
        // The child is left unreaped, so that its id stays ours to kill.
        thread::spawn(move || {
            (waitid(Id::Pid(pid), WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT), drop(sender))
        });
        let deadline = Instant::now() + deadline;
        Self { child, reaped: false, description, deadline, pieces, streams: Default::default() }
    }

    /// The launcher's process id.
    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id() as i32)
    }

    /// Sends the launcher a signal.
    pub fn signal(&self, signal: Signal) {
        kill(self.pid(), signal).expect("the launcher is our child");
    }

    /// Waits until standard output and standard error so far satisfy `is_enough`, and returns the former.
    #[track_caller]
    pub fn wait_until(&mut self, is_enough: impl Fn(&str, &str) -> bool) -> String {
        loop {
            let [stdout, stderr] = self.streams.each_ref().map(|bytes| String::from_utf8_lossy(bytes));
            if is_enough(&stdout, &stderr) {
                return stdout.into_owned();
            }
            assert!(self.receive(), "the job ended before the awaited output\n{}", self.outcome(-1));
        }
    }

    /// Waits for `count` whole lines of standard output, and returns them.
    #[track_caller]
    pub fn wait_for_lines(&mut self, count: usize) -> Vec<String> {
        let stdout = self.wait_until(|stdout, _| stdout.matches('\n').count() >= count);
        stdout.lines().take(count).map(str::to_owned).collect()
    }

    /// Waits for the job to end, and fails the test if the deadline comes first.
    #[track_caller]
    pub fn finish(mut self) -> Outcome {
        while self.receive() {}
        let status = self.child.wait().expect("the launcher is our child");
        self.reaped = true;
        self.outcome(status.code().or(status.signal().map(|signal| 128 + signal)).expect("it has ended"))
    }

    #[track_caller]
    fn receive(&mut self) -> bool {
        let left = self.deadline.checked_duration_since(Instant::now()).ok_or(RecvTimeoutError::Timeout);
        match left.and_then(|left| self.pieces.recv_timeout(left)) {
            Ok((stream, piece)) => self.streams[stream].extend(piece),
            Err(RecvTimeoutError::Disconnected) => return false,
            Err(RecvTimeoutError::Timeout) => panic!("the job missed its deadline\n{}", self.outcome(-1)),
        }
        true
    }

    fn outcome(&self, status: i32) -> Outcome {
        let [stdout, stderr] =
            self.streams.each_ref().map(|bytes| String::from_utf8_lossy(bytes).into_owned());
        Outcome {
            status,
            stdout,
            stderr,
            stdout_bytes: self.streams[0].clone(),
            command: self.description.clone(),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if !self.reaped {
            let _ = killpg(self.pid(), Signal::SIGKILL);
            let _ = self.child.wait();
        }
    }
}

fn collect(mut pipe: impl Read + Send + 'static, stream: usize, pieces: Sender<(usize, Vec<u8>)>) {
    thread::spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(count @ 1..) = pipe.read(&mut buffer)
            && pieces.send((stream, buffer[..count].to_vec())).is_ok()
        {}
    });
}

/// How a job ended. It prints as a report for a failed assertion.
pub struct Outcome {
    /// The exit status as a shell gives it: 128 plus the signal's number after death by a signal.
    pub status: i32,
    /// Standard output as text.
    pub stdout: String,
    /// Standard error as text.
    pub stderr: String,
    /// Standard output exactly.
    pub stdout_bytes: Vec<u8>,
    command: String,
}

impl Outcome {
    /// Asserts that the status is 0.
    #[track_caller]
    pub fn success(self) -> Self {
        assert!(self.status == 0, "the job failed\n{self}");
        self
    }

    /// Asserts the status, and that standard error holds each of the `words`.
    #[track_caller]
    pub fn failure(self, status: i32, words: &[&str]) -> Self {
        let explained = words.iter().all(|word| self.stderr.contains(word));
        assert!(self.status == status && explained, "expected status {status} and {words:?}\n{self}");
        self
    }

    /// The lines of standard output, sorted, since ranks print in any order.
    pub fn sorted_lines(&self) -> Vec<&str> {
        let mut lines: Vec<_> = self.stdout.lines().collect();
        lines.sort_unstable();
        lines
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "command: {}\nstatus: {}", self.command, self.status)?;
        [("stdout", &self.stdout), ("stderr", &self.stderr)].into_iter().try_for_each(|(name, text)| {
            writeln!(f, "--- {name}\n{}", &text[text.floor_char_boundary(text.len().saturating_sub(SHOWN))..])
        })
    }
}

/// Whether a process exists and is not a zombie.
pub fn is_alive(pid: Pid) -> bool {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    stat.rsplit_once(") ").is_some_and(|(_, fields)| !fields.starts_with(['Z', 'X']))
}

/// Whether `condition` comes true within `limit`.
pub fn eventually(limit: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + limit;
    while Instant::now() < deadline {
        if condition() {
            return true;
        }
        thread::sleep(Duration::from_millis(10));
    }
    condition()
}
