//! What `#[lull_mpi::test]` expands to. The test runs its own program again for each rank, asking for that test alone.

use std::env;
use std::fmt::Debug;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::{self, Command};
use std::time::Duration;

use nix::unistd::{getpid, gettid};

use super::supervisor::{CURTAIN, Job};
use crate::init_guard::PANIC_STATUS;
use crate::world::{World, init};
use lull_core::InternalThread;

/// Names the test of which this process is a rank.
const VARIABLE: &str = "LULL_TEST";

/// What a test's function may return.
#[diagnostic::on_unimplemented(message = "a test of ranks returns `()` or a `Result`, not `{Self}`")]
pub trait TestResult {
    /// The error, if it is one.
    fn complaint(self) -> Option<String>;
}

impl TestResult for () {
    fn complaint(self) -> Option<String> {
        None
    }
}

impl<E: Debug> TestResult for Result<(), E> {
    fn complaint(self) -> Option<String> {
        self.err().map(|error| format!("{error:?}"))
    }
}

/// Runs the test at `path`, which begins with its crate, as a job of each size. In such a job, it is a rank.
#[track_caller]
pub fn run_test<V: TestResult>(path: &str, sizes: &[u32], seconds: u64, body: fn(&World) -> V) {
    let name = path.split_once("::").map_or(path, |(_, name)| name);
    if env::var_os(VARIABLE).is_some_and(|test| test == name) {
        be_rank(&|world| body(world).complaint());
    }
    for &size in sizes {
        if let Err(cause) = run_job(name, size as usize, Duration::from_secs(seconds)) {
            panic!("with {size} {}, {cause}", if size == 1 { "rank" } else { "ranks" });
        }
    }
}

fn run_job(name: &str, size: usize, timeout: Duration) -> Result<(), String> {
    let command = || {
        let mut command = Command::new(env::current_exe()?);
        command
            .args(["--exact", name, "--include-ignored", "--nocapture", "--test-threads=1"])
            .env(VARIABLE, name);
        Ok(command)
    };
    let job = Job::start(size, true, command).map_err(|cause| format!("the job cannot start: {cause}"))?;
    job.supervise(Some(timeout)).map_err(|failure| failure.message)
}

/// It never returns to the harness, which would take a failure of this rank for the test's whole result.
fn be_rank(body: &dyn Fn(&World) -> Option<String>) -> ! {
    println!("{CURTAIN}");
    let world =
        init().unwrap_or_else(|error| lull_core::abort(1, &format!("cannot join: {}", error.cause())));
    // A harness that has given the test a thread only waits for that, and so cannot end a deadlock.
    let _harness = (gettid() != getpid()).then(|| InternalThread::enlist_other(Some(getpid())));
    match catch_unwind(AssertUnwindSafe(|| body(&world))) {
        Ok(None) => process::exit(0),
        Ok(Some(error)) => lull_core::abort(1, &format!("returned an error: {error}")),
        Err(_) => process::exit(PANIC_STATUS),
    }
}
