//! `lull spawn`, which a rank runs as its child to start a further job. Its standard input is a socket to that rank.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use lull_pmi::spawn::{Notice, Order, PARENT_PORT, Program};

use crate::cli::{self, Command, run};
use crate::failure::{self, Failure};
use crate::plan::Plan;
use crate::{coordinator, executable};

/// Runs the job, and tells the rank how it ended.
pub fn run() -> Result<u8> {
    let parent = UnixStream::from(std::io::stdin().as_fd().try_clone_to_owned()?);
    parent.local_addr().context("only MPI_Comm_spawn can use this command")?;
    nix::unistd::dup2_stdin(File::open("/dev/null")?)?;
    let outcome =
        plan(&parent).and_then(coordinator::run).map_err(|error| Failure::from_error(error, failure::USAGE));
    let (status, cause) =
        outcome.map_or_else(|failure| (failure.status, failure.message), |status| (status, String::new()));
    // The socket may be non-blocking by now, and a rank that has gone needs no news.
    let _ = parent.set_nonblocking(false).and_then(|()| tell(&parent, &Notice::Ended { status, cause }));
    Ok(status)
}

fn tell(mut parent: &UnixStream, notice: &Notice) -> std::io::Result<()> {
    parent.write_all(format!("{notice}\n").as_bytes())
}

fn plan(parent: &UnixStream) -> Result<Plan> {
    let mut lines = BufReader::new(parent).lines();
    let mut next = || anyhow::Ok(lines.next().context("the spawning rank has gone")??.parse::<Order>()?);
    let mut programs = Vec::new();
    while let Order::Run(program) = next()? {
        programs.push(program);
    }
    let mut plan = Plan::new(flags(&programs)?)?;
    tell(parent, &Notice::Planned { is_spread: plan.local_hosts.len() < plan.job.hosts.len() })?;
    let Order::Start { port } = next()? else { bail!("the spawning rank named no port") };
    for program in &mut plan.job.programs {
        program.environment.push((PARENT_PORT.into(), (&port).into()));
    }
    plan.parent = Some(parent.try_clone()?);
    Ok(plan)
}

fn hint<'a>(program: &'a Program, key: &str) -> Option<&'a OsStr> {
    program.hints.iter().find(|hint| hint.0 == key).map(|hint| hint.1.as_os_str())
}

/// What `lull run` would be given for these programs.
fn flags(programs: &[Program]) -> Result<run::Run> {
    let Command::Run(mut flags) = cli::parse(["lull", "run", "program"].map(OsString::from).into())? else {
        unreachable!("the words are those of `lull run`")
    };
    let wanted = || programs.iter().filter(|program| program.ranks > 0);
    ensure!(wanted().next().is_some(), "maxprocs is 0, but at least one process must be asked for");
    // A program without ranks stays in the list, where it keeps its number for MPI_APPNUM.
    flags.further = programs.iter().map(program).collect::<Result<_>>()?;
    flags.program = flags.further.remove(0);
    flags.hostfile = programs.iter().find_map(|program| hint(program, "hostfile")).map(PathBuf::from);
    let hosts = wanted().map(|program| match hint(program, "host").map(OsStr::to_string_lossy) {
        Some(list) if list.contains([',', ':']) => list.into_owned(),
        one => format!("{}:{}", one.as_deref().unwrap_or("localhost"), program.ranks),
    });
    flags.hosts = flags.hostfile.is_none().then(|| hosts.collect::<Vec<_>>().join(","));
    Ok(*flags)
}

fn program(program: &Program) -> Result<run::Program> {
    let (mut command, here) = (program.command.clone(), std::env::current_dir()?);
    let name = command.first_mut().filter(|name| !name.is_empty()).context("the command is empty")?;
    if let Some(Ok(found)) =
        hint(program, "path").map(|path| executable::find(name, Some(path), &here, &here))
    {
        *name = found.into();
    }
    Ok(run::Program {
        ranks: Some(program.ranks),
        wdir: hint(program, "wdir").map(PathBuf::from),
        command,
        ..Default::default()
    })
}
