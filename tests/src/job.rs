//! Describing a job.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use crate::{Outcome, Running, fake_rsh, lull};

/// Generous, because a deadline only has to tell a hang from a loaded machine.
const DEADLINE: Duration = Duration::from_secs(120);
/// Prefixes of the variables that lull obeys.
const STEERING: &str = "LULL_ MPIEXEC_ PMI_ HYDRA_ I_MPI_ OMPI_ PRTE_ SLURM_ PBS_ LSB_ PE_HOSTFILE";

/// A job under `lull run`, or any other command, with a deadline.
#[must_use]
pub struct Job {
    command: Command,
    /// The program and its arguments, which follow all flags.
    tail: Vec<OsString>,
    input: Vec<u8>,
    deadline: Duration,
}

impl Job {
    /// `lull run -n RANKS PROGRAM`.
    pub fn new(ranks: usize, program: impl AsRef<OsStr>) -> Self {
        Self::command(lull()).flags(["run", "-n", &ranks.to_string()]).arg(program)
    }

    /// A job whose ranks run this shell text.
    pub fn shell(ranks: usize, text: &str) -> Self {
        Self::new(ranks, "sh").args(["-c", text])
    }

    /// Any command. It inherits none of lull's settings and no scheduler's variables.
    pub fn command(program: impl AsRef<OsStr>) -> Self {
        let mut command = Command::new(program);
        let steers = |name: &str| STEERING.split(' ').any(|prefix| name.starts_with(prefix));
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(steers)) {
            command.env_remove(name);
        }
        // The prefix must be neither in the real home nor in the checkout, which other users may be able to change.
        command.env("XDG_DATA_HOME", format!("/tmp/lull-tests-{}", nix::unistd::geteuid()));
        Self { command, tail: Vec::new(), input: Vec::new(), deadline: DEADLINE }
    }

    /// Adds a flag of the launcher.
    pub fn flag(self, flag: impl AsRef<OsStr>) -> Self {
        self.flags([flag])
    }

    /// Adds flags of the launcher.
    pub fn flags(mut self, flags: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(flags);
        self
    }

    /// Spreads the job over `hosts`, such as `a:2,b:2`, which are all this machine.
    pub fn on_fake_hosts(self, hosts: &str) -> Self {
        self.flags(["--hosts", hosts, "--rsh"]).flag(fake_rsh())
    }

    /// Adds an argument of the program.
    pub fn arg(self, argument: impl AsRef<OsStr>) -> Self {
        self.args([argument])
    }

    /// Adds arguments of the program.
    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.tail.extend(arguments.into_iter().map(|argument| argument.as_ref().to_owned()));
        self
    }

    /// Sets a variable.
    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Sets the folder that the command starts in.
    pub fn current_dir(mut self, folder: impl AsRef<Path>) -> Self {
        self.command.current_dir(folder);
        self
    }

    /// Sets the standard input, which is otherwise empty.
    pub fn stdin(self, input: impl Into<Vec<u8>>) -> Self {
        Self { input: input.into(), ..self }
    }

    /// Sets the time after which the job is killed and the test fails.
    pub fn deadline(self, deadline: Duration) -> Self {
        Self { deadline, ..self }
    }

    /// Starts the job, for a test that acts while it runs.
    pub fn start(mut self) -> Running {
        self.command.args(self.tail);
        Running::start(self.command, self.input, self.deadline)
    }

    /// Runs the job to its end.
    #[track_caller]
    pub fn run(self) -> Outcome {
        self.start().finish()
    }
}

/// A job of three or four ranks over shared memory, over TCP, and over both.
pub fn on_each_transport(job: impl Fn() -> Job) -> [Job; 3] {
    [job(), job().flags(["--transport", "tcp"]), job().on_fake_hosts("a:2,b:2")]
}
