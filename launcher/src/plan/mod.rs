//! From flags to a job. Whatever can be refused is refused here, before any process starts.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, anyhow, ensure};
use lull_core::MAX_HOST_RANKS;

use crate::cli::run::{self, Assignment, Binding, Run};
use crate::hosts::universe::Universe;
use crate::hosts::{self, Entry, MAX_RANKS, slurm};
use crate::wire::{Host, Job, Program, Remote, RemoteShell, StageFolder, StageItem, Variables};

pub struct Plan {
    pub job: Job,
    /// The hosts whose agents are forked here rather than started through a remote shell.
    pub local_hosts: Vec<Host>,
    pub staged: Vec<StageItem>,
    pub tag_output: bool,
    pub verbose: bool,
    pub timeout: Option<Duration>,
    pub grace: Duration,
    pub began: Instant,
    pub monitor: crate::monitor::Options,
}

impl Plan {
    pub fn new(mut run: Run) -> Result<Self> {
        if run.stage && run.agent.is_none() {
            // Read now, it comes from a file server in a few large requests, and not in one for each page fault.
            crate::tree::shell::own_executable()?;
        }
        let own_name = nix::unistd::gethostname()?.to_string_lossy().into_owned();
        let folder = std::env::current_dir().context("cannot find the present folder")?;
        let (remote, timeout) = (remote(&run)?, timeout(&run)?);
        let mut shared = shared_variables(&run, &remote)?;
        let entries = host_entries(&run, &own_name)?;
        let slots = entries.iter().fold(0u32, |sum, entry| sum.saturating_add(entry.slots.unwrap_or(1)));

        let further = std::mem::take(&mut run.further);
        let default_ranks = if further.is_empty() { slots } else { 1 };
        let requests = || std::iter::once(&run.program).chain(&further);
        let size = requests().fold(0u32, |sum, it| sum.saturating_add(it.ranks.unwrap_or(default_ranks)));
        ensure!(size <= MAX_RANKS, "a job can have at most {MAX_RANKS} ranks");
        let placement = match &run.placed[..] {
            [] => hosts::placement::place(&entries, size, run.map_by)?,
            names => hosts::placement::as_named(&entries, names),
        };
        check_crowding(&entries, &placement)?;
        // What is staged is on the hosts of this job alone.
        if run.placed.is_empty() && entries.len() > 1 && !run.stage {
            shared.push(Universe::after(&entries, &placement, &own_name).variable());
        }
        let used = placement.iter().max().map_or(0, |&last| last as usize + 1);
        let names: Vec<String> = entries.into_iter().take(used).map(|entry| entry.name).collect();

        let is_local = |name: &str| match remote.shell {
            RemoteShell::Srun => name == "localhost",
            // With a remote shell of the user's own, even a loopback address may lead to another host.
            _ => {
                hosts::is_local(name, &own_name)
                    || (run.rsh.is_none() && ["127.0.0.1", "::1"].contains(&name))
            }
        };
        let local_hosts: Vec<Host> =
            (0..).zip(&names).filter(|(_, name)| is_local(name)).map(|it| it.0).collect();
        let programs =
            requests().map(|it| program(it, default_ranks, &shared, &folder)).collect::<Result<_>>()?;
        let began = Instant::now();
        let mut job = Job {
            name: format!("lull-{}-{}", std::process::id(), SystemTime::UNIX_EPOCH.elapsed()?.as_micros()),
            programs,
            hosts: names,
            mapping: lull_pmi::mapping::format(&placement),
            universe_size: run.universe_size.unwrap_or(slots).clamp(size, MAX_RANKS),
            environment: std::env::vars_os().collect(),
            folder,
            bind_to_cores: run.bind_to == Binding::Core,
            keep_mpi: run.keep_mpi,
            // Only the foreground process group may read a terminal.
            forward_input: !local_hosts.contains(&0) || std::io::stdin().is_terminal(),
            terminal: std::io::stdout().is_terminal(),
            remote,
            monitor: Default::default(),
        };
        let staged = if run.stage { crate::stage::collect(&mut job)? } else { Vec::new() };
        let (tag_output, verbose, grace) = (run.tag_output, run.verbose, run.grace);
        let monitor = crate::monitor::Options::new(&mut job, run.report, run.trace.as_deref())?;
        Ok(Self { job, local_hosts, staged, tag_output, verbose, timeout, grace, began, monitor })
    }
}

fn check_crowding(hosts: &[Entry], placement: &[Host]) -> Result<()> {
    let mut counts = vec![0; hosts.len()];
    placement.iter().for_each(|&host| counts[host as usize] += 1);
    hosts.iter().zip(counts).try_for_each(|(Entry { name, .. }, count)| {
        ensure!(
            count <= MAX_HOST_RANKS,
            "host {name} would get {count} ranks, but can hold at most {MAX_HOST_RANKS}"
        );
        Ok(())
    })
}

fn unless_zero(duration: Duration) -> Option<Duration> {
    Some(duration).filter(|duration| !duration.is_zero())
}

fn timeout(run: &Run) -> Result<Option<Duration>> {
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

fn host_entries(run: &Run, own_name: &str) -> Result<Vec<Entry>> {
    let mut entries = hosts::merge(match (&run.hosts, &run.hostfile) {
        _ if !run.placed.is_empty() => run.placed.iter().map(|name| Entry::new(name, None)).collect(),
        (Some(list), _) => hosts::list::parse_list(list)?,
        (None, Some(path)) => hosts::list::read_file(path)?,
        (None, None) if slurm::in_allocation() => slurm::hosts()?,
        (None, None) => vec![Entry::new(own_name, None)],
    });
    entries.iter_mut().for_each(|entry| entry.slots = run.ppn.or(entry.slots));
    Ok(entries)
}

fn remote(run: &Run) -> Result<Remote> {
    let shell = match &run.rsh {
        Some(command) => RemoteShell::Command(shell_words(command).context("--rsh")?),
        None if slurm::in_allocation() => RemoteShell::Srun,
        None => RemoteShell::Command(vec!["ssh".into()]),
    };
    let stage_folder =
        run.stage_dir.as_deref().map(std::path::absolute).transpose().context("--stage-dir")?;
    let own_path = crate::executable::own_path();
    // The path of a staged copy exists on no other host, where a stranger could make it.
    let stages = run.stage || (run.agent.is_none() && crate::stage::is_staged_command(own_path.as_ref()));
    Ok(Remote {
        shell,
        agent: run.agent.clone().map(Into::into).or((!stages).then_some(own_path)),
        stage: stages.then(|| stage_folder.map_or(StageFolder::Temporary, StageFolder::Given)),
        fanout: run.fanout as usize,
        launch_timeout: unless_zero(run.launch_timeout),
        link_timeout: unless_zero(run.link_timeout),
    })
}

/// Splits a command as a shell would, unless the whole of it is the path of a file.
fn shell_words(command: &OsString) -> Result<Vec<OsString>> {
    let is_path = command.as_bytes().contains(&b'/') && Path::new(command).is_file();
    let words = if is_path {
        Some(vec![command.as_bytes().to_vec()])
    } else {
        shlex::bytes::split(command.as_bytes())
    };
    let mut words: Vec<_> =
        words.context("a quote is not closed")?.into_iter().map(OsString::from_vec).collect();
    let program = words.first_mut().context("the command is empty")?;
    // Agents further down the tree run it from another folder.
    if program.as_bytes().contains(&b'/') {
        *program = std::path::absolute(&*program)?.into();
    }
    Ok(words)
}

/// The variables that flags set for every program.
fn shared_variables(run: &Run, remote: &Remote) -> Result<Variables> {
    let settings = [
        ("LULL_WAIT", &run.wait),
        ("LULL_TRANSPORT", &run.transport),
        ("LULL_IFACE", &run.iface),
        ("LULL_PORT_RANGE", &run.port_range),
    ];
    let mut variables: Variables = assign(&run.genv).collect();
    for (name, value) in settings {
        variables.extend(value.as_ref().map(|value| (name.into(), value.into())));
    }
    if let (Some(_), RemoteShell::Command(words)) = (&run.rsh, &remote.shell) {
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

fn assign(assignments: &[Assignment]) -> impl Iterator<Item = (OsString, OsString)> {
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

fn program(
    request: &run::Program,
    default_ranks: u32,
    shared: &Variables,
    present: &Path,
) -> Result<Program> {
    let folder = request.wdir.as_ref().map(|folder| present.join(folder));
    let shell_folder = folder.as_ref().map(|folder| ("PWD".into(), folder.into()));
    Ok(Program {
        ranks: request.ranks.unwrap_or(default_ranks),
        command: command(request)?,
        environment: shell_folder
            .into_iter()
            .chain(shared.iter().cloned())
            .chain(assign(&request.env))
            .collect(),
        folder: folder.unwrap_or_else(|| present.to_owned()),
        staged: None,
    })
}
