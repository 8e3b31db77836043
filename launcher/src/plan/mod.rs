//! From flags to a job. Whatever can be refused is refused here, before any process starts.

mod placing;
mod remote;

use std::ffi::OsString;
use std::io::IsTerminal;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, anyhow, ensure};

use crate::binding::Policy;
use crate::cli::output::Streams;
use crate::cli::placing::Launcher;
use crate::cli::run::{self, Assignment, Run};
use crate::hosts::universe::Universe;
use crate::hosts::{MAX_RANKS, slurm};
use crate::wire::{Host, Job, Program, Remote, RemoteShell, StageItem, Variables};

pub struct Plan {
    pub job: Job,
    /// The hosts whose agents are forked here rather than started through a remote shell.
    pub local_hosts: Vec<Host>,
    pub staged: Vec<StageItem>,
    pub streams: Streams,
    /// What to say before the job starts.
    pub notes: Vec<String>,
    pub verbose: bool,
    pub timeout: Option<Duration>,
    pub grace: Duration,
    pub began: Instant,
    pub monitor: crate::monitor::Options,
}

impl Plan {
    pub fn new(run: Run) -> Result<Self> {
        if run.stage && run.agent.is_none() {
            // Read now, it comes from a file server in a few large requests, and not in one for each page fault.
            crate::tree::shell::own_executable()?;
        }
        let own_name = nix::unistd::gethostname()?.to_string_lossy().into_owned();
        let folder = std::env::current_dir().context("cannot find the present folder")?;
        let timeout = timeout(&run)?;
        let placed = placing::place(&run, &own_name)?;
        let (names, size) = (placed.used_hosts(), placed.ranks.len() as u32);
        let (remote, local_hosts) = remote::choose(&run, &names, &own_name)?;
        let mut shared = shared_variables(&run, &remote)?;
        // What is staged is on the hosts of this job alone.
        if run.placed.is_empty() && placed.hosts.len() > 1 && !run.stage && run.launcher != Launcher::Fork {
            shared.push(Universe::after(&placed.hosts, &placed.ranks, &own_name).variable());
        }
        let programs = programs(&run)
            .zip(&placed.counts)
            .map(|(it, &ranks)| program(it, ranks, &shared, &folder))
            .collect::<Result<_>>()?;
        let readers = run.streams.stdin.0.clone().unwrap_or_else(|| vec![0..=size as usize - 1]);
        let last_reader = readers.iter().map(|ranks| *ranks.end()).max().unwrap_or(0);
        ensure!(
            last_reader < size as usize,
            "--stdin names rank {last_reader}, but the job has {size} ranks"
        );
        // Only the foreground process group may read a terminal.
        let inherits_input =
            readers == [0..=0] && local_hosts.contains(&0) && !std::io::stdin().is_terminal();
        let mut notes = if run.placing.report_hosts { placed.describe() } else { Vec::new() };
        if !run.rsh_args.trim().is_empty() && !matches!(remote.shell, RemoteShell::Command(_)) {
            let words = run.rsh_args.trim();
            notes.push(format!(
                "{words:?} is for the remote shell, and the batch system's tool does not get it"
            ));
        }
        let began = Instant::now();
        let mut job = Job {
            name: format!("lull-{}-{}", std::process::id(), SystemTime::UNIX_EPOCH.elapsed()?.as_micros()),
            programs,
            hosts: names,
            mapping: lull_pmi::mapping::format(&placed.ranks),
            universe_size: run.universe_size.unwrap_or(placed.slots).clamp(size, MAX_RANKS),
            environment: std::env::vars_os().collect(),
            folder,
            binding: Policy {
                to: run.bind_to,
                spread: run.placing.spread,
                within: run.placing.cores,
                cpus_per_task: slurm::cpus_per_task(),
                of_rank: placed.cores,
                report: run.placing.report_bindings,
            },
            gpus_per_rank: run.placing.gpus_per_rank,
            open_mpi_variables: run.open_mpi_variables,
            keep_mpi: run.keep_mpi,
            forward_input: !inherits_input && !readers.is_empty(),
            readers,
            terminal: std::io::stdout().is_terminal() && run.streams.stdout.is_none(),
            remote,
            monitor: Default::default(),
        };
        let staged = if run.stage { crate::stage::collect(&mut job)? } else { Vec::new() };
        let (streams, verbose, grace) = (run.streams, run.verbose, run.grace);
        let monitor = crate::monitor::Options::new(&mut job, run.report, run.trace.as_deref())?;
        Ok(Self { job, local_hosts, staged, streams, notes, verbose, timeout, grace, began, monitor })
    }
}

pub fn programs(run: &Run) -> impl Iterator<Item = &run::Program> {
    std::iter::once(&run.program).chain(&run.further)
}

fn unless_zero(duration: Duration) -> Option<Duration> {
    Some(duration).filter(|duration| !duration.is_zero())
}

pub fn timeout(run: &Run) -> Result<Option<Duration>> {
    let variable = std::env::var("MPIEXEC_TIMEOUT").ok();
    // MPICH spells "never" as -1.
    let from_variable = match variable.as_deref().map(str::trim).filter(|_| run.timeout.is_none()) {
        None | Some("" | "-1") => None,
        Some(text) => {
            Some(run::seconds(text).map_err(|cure| anyhow!("MPIEXEC_TIMEOUT is {text:?}: {cure}"))?)
        }
    };
    Ok(run.timeout.or(from_variable).and_then(unless_zero))
}

/// The variables that flags set for every program.
fn shared_variables(run: &Run, remote: &Remote) -> Result<Variables> {
    let settings = [
        ("LULL_WAIT", &run.wait),
        ("LULL_PROGRESS", &run.progress),
        ("LULL_TRANSPORT", &run.transport),
        ("LULL_IFACE", &run.iface),
        ("LULL_PORT_RANGE", &run.port_range),
    ];
    let mut variables: Variables = assign(&run.genv).collect();
    for (name, value) in settings {
        variables.extend(value.as_ref().map(|value| (name.into(), value.into())));
    }
    variables.extend(run.verbose.then(|| ("LULL_VERBOSE".into(), "yes".into())));
    let has_chosen = run.rsh.is_some() || !run.rsh_args.trim().is_empty() || run.launcher == Launcher::Ssh;
    if let (true, RemoteShell::Command(words)) = (has_chosen, &remote.shell) {
        // For the jobs that ranks spawn.
        let command = shlex::bytes::try_join(words.iter().map(|word| word.as_bytes()))?;
        variables.push(("LULL_RSH".into(), OsString::from_vec(command)));
    }
    variables.extend(run.agent.clone().map(|path| ("LULL_AGENT".into(), path.into())));
    // Every rank would refuse a bad value, so say it once.
    for setting in lull_core::config::settings::TABLE {
        let flag =
            variables.iter().rfind(|(name, _)| name == setting.variable).map(|(_, value)| value.clone());
        if let Some(value) = flag.or_else(|| std::env::var_os(setting.variable)) {
            setting.check(&value.to_string_lossy()).map_err(|error| anyhow!("{}", error.cause()))?;
        }
    }
    Ok(variables)
}

pub fn assign(assignments: &[Assignment]) -> impl Iterator<Item = (OsString, OsString)> {
    let value = |it: &Assignment| it.value.clone().or_else(|| std::env::var_os(&it.name));
    assignments.iter().filter_map(move |assignment| Some((assignment.name.clone(), value(assignment)?)))
}

/// The program and its arguments, once cargo has built it if it is to.
pub fn command(request: &run::Program) -> Result<Vec<OsString>> {
    let target = request
        .example
        .as_ref()
        .map(|name| ("example", name))
        .or(request.bin.as_ref().map(|name| ("bin", name)));
    let build = |(kind, name): (_, &String)| {
        crate::cargo::build(kind, name, request.package.as_deref(), request.features.as_deref())
    };
    let built = target.map(build).transpose()?.map(PathBuf::into_os_string);
    Ok(built.into_iter().chain(request.command.iter().cloned()).collect())
}

fn program(request: &run::Program, ranks: u32, shared: &Variables, present: &Path) -> Result<Program> {
    let folder = request.wdir.as_ref().map(|folder| present.join(folder));
    let shell_folder = folder.as_ref().map(|folder| ("PWD".into(), folder.into()));
    let mut command = command(request)?;
    if let Some(folders) = &request.path {
        let here = folder.as_deref().unwrap_or(present);
        command[0] = crate::executable::find(&command[0], Some(folders), here, present)
            .map_or(command[0].clone(), Into::into);
    }
    let names = |list: &String| list.split(',').map(|name| name.trim().to_owned()).collect::<Vec<_>>();
    Ok(Program {
        ranks,
        command,
        passed: request.pass_env.as_ref().map(names),
        unset: request.unset.iter().flat_map(names).collect(),
        environment: shell_folder
            .into_iter()
            .chain(shared.iter().cloned())
            .chain(assign(&request.env))
            .collect(),
        folder: folder.unwrap_or_else(|| present.to_owned()),
        staged: None,
    })
}
