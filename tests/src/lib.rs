//! The harness for tests that run whole jobs. Rank programs are in `programs`, and tests in `tests`.
//!
//! ```no_run
//! use lull_tests::{Job, example};
//!
//! let outcome = Job::new(4, example("hello")).flags(["--wait", "block"]).run().success();
//! assert_eq!(outcome.stdout.lines().count(), 4);
//! ```

#![forbid(unsafe_code)]

mod build;
mod job;
mod linger;
mod running;

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

pub use build::{
    build_examples, compile_c, compile_mpi, compile_mpi_with, compile_with_mpicc, example, lull, program,
    root,
};
pub use job::{Job, on_each_transport};
pub use linger::{Lingering, Pastime, listening_addresses, status_number};
pub use running::{Outcome, Running, eventually, is_alive};
pub use tempfile::{TempDir, tempdir};

/// The programs in these pages run as tests.
#[cfg(doctest)]
mod pages {
    #[doc = include_str!("../../README.md")]
    struct Readme;
    #[doc = include_str!("../../docs/io.md")]
    struct Io;
    #[doc = include_str!("../../docs/one-sided.md")]
    struct OneSided;
    #[doc = include_str!("../../docs/rust.md")]
    struct Rust;
    #[doc = include_str!("../../docs/waiting.md")]
    struct Waiting;
}

/// Writes an executable shell script into `folder`.
pub fn script(folder: &Path, name: &str, body: &str) -> PathBuf {
    let path = folder.join(name);
    // A child forked by another test's thread could hold our own descriptor open, and make the file busy.
    Job::command("sh")
        .args(["-c", r#"cat >"$0""#])
        .arg(&path)
        .stdin(format!("#!/bin/sh\n{body}\n"))
        .run()
        .success();
    std::fs::set_permissions(&path, PermissionsExt::from_mode(0o755)).expect("the script exists");
    path
}

/// A remote shell that stays on this machine, so that each name in `--hosts` becomes a host of its own.
///
/// Like ssh, it gives the command a fresh environment and folder. `FAKE_HOST` holds the host's name.
pub fn fake_rsh() -> PathBuf {
    root().join("tests/envs/fake-rsh")
}
