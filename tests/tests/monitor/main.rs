//! Seeing where the time goes: deadlocks, reports, traces, `lull top`, `lull info`, `lull compare` and `lull bench`.

mod bench;
mod deadlocks;
mod report;
mod settings;
mod strategies;
mod top;
mod trace;

use std::path::PathBuf;
use std::sync::LazyLock;

use lull_tests::{Job, compile_mpi, lull};

static STUCK: LazyLock<PathBuf> = LazyLock::new(|| compiled("stuck"));
static SLOW: LazyLock<PathBuf> = LazyLock::new(|| compiled("slow"));

const WAYS: [[&str; 2]; 5] = [
    ["--wait", "adaptive"],
    ["--wait", "poll"],
    ["--wait", "yield"],
    ["--wait", "block"],
    ["--transport", "tcp"],
];

fn compiled(name: &str) -> PathBuf {
    compile_mpi(name, env!("CARGO_TARGET_TMPDIR"))
}

fn command(name: &str) -> Job {
    Job::command(lull()).flag(name)
}
