//! A job of `lull compare` that another MPI's launcher starts.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use lull_benches::trial::Usage;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::signal::{Signal, killpg};
use nix::sys::time::TimeValLike;

use crate::cli::run::Run;
use crate::hosts::allocation::System;
use crate::plan::programs;
use crate::process::spawn::{Spawn, c_string, c_strings, c_variables};
use crate::process::{reap, signals};
use crate::{executable, failure, plan};

/// Refuses before any run what could not be started.
pub fn check(launcher: &[OsString], job: &Run) -> Result<()> {
    let here = std::env::current_dir().context("cannot find the present folder")?;
    executable::find(&launcher[0], std::env::var_os("PATH").as_deref(), &here, &here)?;
    ensure!(
        programs(job).all(|it| it.ranks.is_some()),
        "another launcher needs -n, which is passed on to it"
    );
    Ok(())
}

/// The launcher's words, and then each program as the standard's `mpiexec` takes it.
fn command(launcher: &[OsString], job: &Run) -> Vec<OsString> {
    let gives_ranks =
        launcher.iter().any(|word| ["-n", "-np", "--np", "--ntasks"].iter().any(|flag| word == flag));
    let mut words = launcher.to_vec();
    for (index, program) in programs(job).enumerate() {
        words.extend((index > 0).then(|| ":".into()));
        let ranks = program.ranks.filter(|_| index > 0 || !gives_ranks);
        words.extend(ranks.iter().flat_map(|ranks| ["-n".into(), ranks.to_string().into()]));
        words.extend(program.wdir.iter().flat_map(|folder| ["-wdir".into(), folder.into()]));
        // Launchers differ in their flags for variables.
        let variables: Vec<_> =
            plan::assign(&program.env).map(|it| <[_; 2]>::from(it).join("=".as_ref())).collect();
        words.extend((!variables.is_empty()).then(|| "env".into()).into_iter().chain(variables));
        words.extend(program.command.iter().cloned());
    }
    words
}

/// Gives the exit status and what the job used. Call it in a process that has had no other children.
pub fn run(launcher: &[OsString], job: &Run) -> Result<(u8, Vec<Usage>)> {
    let variables: BTreeMap<_, _> = std::env::vars_os().chain(plan::assign(&job.genv)).collect();
    let here = std::env::current_dir()?;
    let path = executable::find(&launcher[0], std::env::var_os("PATH").as_deref(), &here, &here)?;
    let signals = signals::block()?;
    let spawn = Spawn {
        path: &c_string(&path)?,
        arguments: &c_strings(command(launcher, job))?,
        environment: [&c_variables(variables)?, &[]],
        own_group: true,
        die_with_parent: true,
        ..Spawn::default()
    };
    let child = spawn.start().with_context(|| format!("cannot start {}", path.display()))?;
    let (grace, is_late) = (job.grace, Arc::new(AtomicBool::new(false)));
    let end_after = |delay: Duration| {
        let is_late = is_late.clone();
        std::thread::spawn(move || {
            std::thread::sleep(delay);
            is_late.store(true, SeqCst);
            let _may_have_ended = killpg(child, Signal::SIGTERM).map(|()| std::thread::sleep(grace));
            killpg(child, Signal::SIGKILL)
        });
    };
    plan::timeout(job)?.into_iter().for_each(end_after);
    let status = loop {
        if [Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTERM].contains(&signals.wait()?) {
            end_after(Duration::ZERO);
        } else if let Some((_, status)) = reap::exited() {
            break status;
        }
    };
    if is_late.load(SeqCst) {
        eprintln!("lull: the job ran out of time");
        return Ok((failure::TIMEOUT, Vec::new()));
    }
    let used = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    let usage = Usage {
        cpu: Duration::from_micros((used.user_time() + used.system_time()).num_microseconds() as u64),
        switches: (used.voluntary_context_switches() + used.involuntary_context_switches()) as u64,
        peak_memory: used.max_rss() as u64 * 1024,
        waits: None,
    };
    // What ranks used on other hosts is unknown, and a part of it would flatter.
    let has_own_hosts = programs(job).any(|it| it.on.is_some() || it.on_file.is_some());
    let is_here =
        job.hosts.is_none() && job.hostfile.is_none() && !has_own_hosts && System::present().is_none();
    Ok((reap::shell_status(status), Vec::from_iter(is_here.then_some(usage))))
}
