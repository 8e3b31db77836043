//! Jobs that a program starts by itself, as copies of itself on this host.

#[forbid(unsafe_code)]
mod lines;
#[forbid(unsafe_code)]
pub mod spawned;
mod supervisor;
#[forbid(unsafe_code)]
pub mod testing;

use std::os::unix::process::CommandExt;
use std::process::{self, Command};
use std::{env, io};

use super::world::{World, init};
use crate::{Error, ErrorKind, Result};
use lull_core::Runtime;

/// Like [`init`], but without a launcher it starts so many ranks on this host. So `cargo run` is enough.
///
/// ```
/// let world = lull_mpi::launch(4)?;
/// println!("rank {} of {}", world.rank(), world.size());
/// # Ok::<(), lull_mpi::Error>(())
/// ```
///
/// The ranks are new processes that run the program from its start, with the same arguments, and in which this call
/// returns. So make it the first thing that has an effect. Rank 0 gets the standard input.
///
/// In the first process it does not return, unless the ranks cannot be started. That process watches them, ends them
/// all if one fails or they deadlock, and exits with the job's status.
///
/// Under a launcher such as `lull run`, `ranks` is ignored.
pub fn launch(ranks: usize) -> Result<World> {
    if ranks == 1 || lull_core::net::is_launched() || Runtime::exists() {
        return init();
    }
    let command = || {
        let (mut command, mut arguments) = (Command::new(env::current_exe()?), env::args_os());
        command.arg0(arguments.next().unwrap_or_default()).args(arguments);
        Ok::<_, io::Error>(command)
    };
    let job = supervisor::Job::start(ranks, false, command).map_err(|cause| {
        Error::new(ErrorKind::Spawn, format!("cannot start {ranks} ranks: {cause}")).during("launch")
    })?;
    process::exit(job.supervise(None).map_or_else(
        |failure| {
            eprintln!("lull: {}", failure.message);
            failure.status.into()
        },
        |()| 0,
    ))
}
