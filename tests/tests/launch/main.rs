//! The launcher as its users see it, on this machine and without privileges.

mod allocations;
mod ending;
mod flags;
mod hosts;
mod killing;
mod libraries;
mod mpiexec;
mod standard;
mod streams;

use lull_tests::{Job, program};

/// Ranks that follow `script`; see `pmi-actor`.
fn actors(ranks: usize, script: &str) -> Job {
    Job::new(ranks, program("pmi-actor")).args(script.split(' '))
}

/// The job of four ranks on this host, and again on a chain of three, where agents relay for each other.
fn here_and_afar(job: impl Fn() -> Job) -> [Job; 2] {
    [job(), job().on_fake_hosts("a,b,c:2").flags(["--fanout", "1"])]
}

/// Shell text in which `$LULL` is the launcher.
fn in_shell(text: &str) -> Job {
    Job::command("sh").args(["-c", text]).env("LULL", lull_tests::lull())
}

/// The same on a terminal, whose screen is the job's output and whose keyboard is its input.
fn on_terminal(text: &str) -> Job {
    Job::command("script")
        .args(["-qec", text, "/dev/null"])
        .env("SHELL", "/bin/sh")
        .env("LULL", lull_tests::lull())
}
