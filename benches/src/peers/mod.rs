//! lull beside other MPIs. Each public module is the command of its name.

mod cache;
mod cases;
pub mod compare;
pub mod launch;
mod mpi;
mod peer;
mod process;
mod row;
pub mod sweep;
mod targets;
pub mod twins;

use std::path::{Path, PathBuf};

use anyhow::Result;

/// A file of the workspace that this was built from.
fn in_workspace(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(path)
}

/// Makes a release build of one of the workspace's programs.
fn build(package: &str, program: &str) -> Result<PathBuf> {
    eprintln!("building {program}");
    let cargo = escargot::CargoBuild::new().manifest_path(in_workspace("Cargo.toml")).release();
    Ok(cargo.package(package).bin(program).run()?.path().into())
}
