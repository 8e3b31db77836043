//! How each host gets its agent: forked here, or started by a remote shell or a batch system's tool.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::unless_zero;
use crate::cli::placing::Launcher;
use crate::cli::run::Run;
use crate::hosts::allocation::{System, variable};
use crate::hosts::{self, slurm};
use crate::tree::call_back;
use crate::wire::{Host, Remote, RemoteShell, StageFolder};
use crate::{executable, stage};

const TOOLS: [&str; 5] = ["srun", "pbs_tmrsh", "pbsdsh", "blaunch", "qrsh"];

/// Also gives the hosts whose agents are forked here.
pub fn choose(run: &Run, names: &[String], own_name: &str) -> Result<(Remote, Vec<Host>)> {
    let own_path = executable::own_path();
    // The path of a staged copy exists on no other host, where a stranger could make it.
    let stages = run.stage || (run.agent.is_none() && stage::is_staged_command(own_path.as_ref()));
    let agent = run.agent.clone().map(Into::into).or((!stages).then_some(own_path));
    let mut rsh = run.rsh.as_ref().map(shell_words).transpose().context("--rsh")?;
    let system = System::present().filter(|_| run.launcher == Launcher::Auto);
    // Scripts name the batch system's tool as their remote shell, but it must be called in its own way.
    let is_tool = |words: &mut Vec<OsString>| matches!(&words[..], [path] if TOOLS.iter().any(|it| Path::new(path).ends_with(it)));
    let named_tool =
        rsh.take_if(|words| System::present().is_some() && is_tool(words)).and_then(|mut words| words.pop());
    let system = named_tool.as_ref().map_or(system, |_| System::present());
    let has_own_shell = rsh.is_some();
    let is_here = |name: &str| {
        // With a remote shell of the user's own, even a loopback address may lead to another host.
        let is_loopback = !has_own_shell && ["127.0.0.1", "::1"].contains(&name);
        run.launcher == Launcher::Fork || is_loopback || hosts::is_local(name, own_name)
    };
    let others: Vec<_> = names.iter().filter(|name| !is_here(name)).collect();
    let arguments =
        shlex::bytes::split(run.rsh_args.as_bytes()).context("--rsh-args: a quote is not closed")?;
    let arguments = arguments.into_iter().map(OsString::from_vec);
    let login = RemoteShell::Command(
        rsh.unwrap_or_else(|| vec!["ssh".into()]).into_iter().chain(arguments).collect(),
    );
    let shell = match system.filter(|_| !has_own_shell) {
        Some(System::Slurm) if slurm::needs_srun(names, is_here) => RemoteShell::Srun,
        Some(System::Slurm) => return Ok((remote(run, login, agent, stages)?, vec![0])),
        Some(system) if !others.is_empty() && has_all(system, &others) => {
            tool(system, named_tool, run, agent.as_ref()).map_or(login, RemoteShell::Tool)
        }
        _ => login,
    };
    let is_local =
        |name: &str| if matches!(shell, RemoteShell::Srun) { name == "localhost" } else { is_here(name) };
    let local_hosts = (0..).zip(names).filter(|(_, name)| is_local(name)).map(|it| it.0).collect();
    Ok((remote(run, shell, agent, stages)?, local_hosts))
}

fn remote(run: &Run, shell: RemoteShell, agent: Option<OsString>, stages: bool) -> Result<Remote> {
    let stage_folder =
        run.stage_dir.as_deref().map(std::path::absolute).transpose().context("--stage-dir")?;
    Ok(Remote {
        // These tools need what only the job's first host has.
        fanout: if matches!(shell, RemoteShell::Tool(_)) { usize::MAX } else { run.fanout as usize },
        shell,
        agent,
        stage: stages.then(|| stage_folder.map_or(StageFolder::Temporary, StageFolder::Given)),
        launch_timeout: unless_zero(run.launch_timeout),
        link_timeout: unless_zero(run.link_timeout),
    })
}

/// A system's tool reaches only the allocation's hosts, and only by the names that they have there.
fn has_all(system: System, names: &[&String]) -> bool {
    let own = system.hosts().unwrap_or_default();
    let own: std::collections::HashSet<_> = own.iter().map(|host| host.name.to_ascii_lowercase()).collect();
    names.iter().all(|name| own.contains(&name.to_ascii_lowercase()))
}

/// The command by which the system starts a task that it can account for and end, if that is installed.
fn tool(
    system: System,
    named: Option<OsString>,
    run: &Run,
    agent: Option<&OsString>,
) -> Option<Vec<OsString>> {
    let find = |name: &str, folder| {
        let named = named.as_deref().filter(|path| Path::new(path).ends_with(name));
        find(named.unwrap_or(name.as_ref()), folder)
    };
    match system {
        System::Pbs => {
            let folder = format!("{}/bin", variable("PBS_EXEC").as_deref().unwrap_or("/opt/pbs"));
            let tool = find("pbs_tmrsh", Some(folder));
            if variable(call_back::COOKIE).is_none() {
                // PBS's own tool cannot work without it, so this is a site's wrapper around a real shell.
                return Some(vec![tool?]);
            }
            let ports = run.port_range.clone().or_else(|| variable("LULL_PORT_RANGE"));
            Some(vec![
                executable::own_path(),
                "call".into(),
                tool.or_else(|| find("pbsdsh", None))?,
                agent?.clone(),
                ports.filter(|ports| !ports.trim().is_empty()).unwrap_or_else(|| "0".into()).into(),
            ])
        }
        System::Lsf => Some(vec![find("blaunch", variable("LSF_BINDIR"))?]),
        System::GridEngine => {
            let by_architecture = || Some(format!("{}/bin/{}", variable("SGE_ROOT")?, variable("ARC")?));
            let folder = variable("SGE_BINARY_PATH").or_else(by_architecture);
            Some(vec![find("qrsh", folder)?, "-inherit".into()])
        }
        System::Other("OAR_NODEFILE") => Some(vec![find("oarsh", None)?]),
        System::Slurm | System::Other(_) => None,
    }
}

/// Looks on `PATH`, and then in the system's own folder.
fn find(name: &OsStr, folder: Option<String>) -> Option<OsString> {
    let (root, folder) = (Path::new("/"), PathBuf::from(folder.unwrap_or_else(|| "/".into())));
    executable::find(name, std::env::var_os("PATH").as_deref(), root, &folder).ok().map(Into::into)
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
