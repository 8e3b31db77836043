//! `lull bench` and `lull compare`: the harness of `lull_benches` says what to run, and this launches it.

#![forbid(unsafe_code)]

mod other_launcher;
mod variants;

use std::ffi::OsString;

use anyhow::{Result, ensure};
use lull_benches::experiments::Setup;
use lull_benches::results::{Export, Results, Variant};
use lull_benches::trial::{self, Cost, Trial, Usage, Waits};

use crate::cli::bench::{Bench, BenchRank, Compare};
use crate::cli::run::{Assignment, Binding, Run};
use crate::cli::{self, Command};
use crate::failure::{self, Failure};
use crate::plan::{self, Plan};
use crate::{coordinator, executable, process, text};

pub fn run(bench: &Bench) -> Result<u8> {
    bench.export.check()?;
    let words: Vec<_> = std::iter::once("lull".into()).chain(std::env::args_os().skip(1)).collect();
    let results = bench.run(text::command(&words), &[], |setup, variant, trial| {
        let job = job(setup, variant)?;
        launch(trial, || on_lull(job))
    });
    deliver(&bench.export, results)
}

pub fn run_rank(rank: &BenchRank) -> Result<u8> {
    rank.run(lull_benches::experiments::join()?).map(|()| 0)
}

pub fn compare(Compare { repeat, variant, sysfs, mut job, export }: Compare) -> Result<u8> {
    export.check()?;
    for program in std::iter::once(&mut job.program).chain(&mut job.further) {
        program.command = plan::command(program)?;
        (program.example, program.bin) = (None, None);
    }
    let command = plan::programs(&job).map(|it| text::command(&it.command)).collect::<Vec<_>>().join(" : ");
    let ways = variants::all(job, &variant)?;
    let variants = ways.iter().map(|way| way.variant.clone()).collect();
    let results = lull_benches::program::run(command, variants, repeat, &sysfs, |index, trial| {
        let variants::Way { job, launcher, .. } = &ways[index];
        launch(trial, || {
            if launcher.is_empty() { on_lull(job.clone()) } else { other_launcher::run(launcher, job) }
        })
    });
    deliver(&export, results)
}

/// Gives the exit status, which is that of the job if one has ended the measuring.
fn deliver(export: &Export, results: Result<Results>) -> Result<u8> {
    let results = results.map_err(|error| match error.downcast() {
        Ok(trial::Failure { status, message }) => Failure { status, message }.into(),
        Err(other) => other,
    })?;
    export.deliver(&results)?;
    Ok(if results.has_failures() { failure::RANK } else { 0 })
}

fn launch(
    trial: Trial<'_>,
    job: impl FnOnce() -> Result<(u8, Vec<Usage>)>,
) -> Result<Result<Cost, trial::Failure>> {
    trial.run(process::fork, || {
        job().map_err(|error| {
            let Failure { status, message } = Failure::from_error(error, failure::USAGE);
            trial::Failure { status, message }
        })
    })
}

/// Runs a job, and gives its exit status and what it used on each host.
fn on_lull(job: Run) -> Result<(u8, Vec<Usage>)> {
    let ((sender, hosts), has_counters) = (std::sync::mpsc::channel(), !job.keep_mpi);
    let mut plan = Plan::new(job)?;
    plan.monitor.usage = Some(sender);
    let status = coordinator::run(plan)?;
    let hosts = hosts.try_iter().map(|host| {
        let lull_monitor::status_table::Counts {
            polls, yields, naps, sleeps, wakeups, thread_wakeups, ..
        } = host.counts;
        let waits = has_counters.then_some(Waits { polls, yields, naps, sleeps, wakeups, thread_wakeups });
        Usage { cpu: host.cpu, switches: host.switches, peak_memory: host.peak_memory, waits }
    });
    Ok((status, hosts.collect()))
}

/// The job of `lull bench` for one setup and variant.
fn job(setup: &Setup, variant: &Variant) -> Result<Run> {
    let mut words: Vec<OsString> =
        ["lull", "run", "--keep-mpi", "-n", &setup.ranks.to_string()].map(Into::into).into();
    words.extend(setup.flags.iter().cloned().chain(["--".into(), executable::own_path()]));
    words.extend(setup.arguments.iter().cloned());
    let Command::Run(mut job) = cli::parse(words)? else { unreachable!("the words are those of `lull run`") };
    ensure!(
        job.program.command.get(1).is_some_and(|word| word == BenchRank::COMMAND),
        "only flags can follow `--`; use `lull compare` for a program"
    );
    (job.wait, job.transport) = (variant.wait.clone(), variant.transport.clone());
    job.progress = variant.progress.clone().or(job.progress.take());
    let spin = variant.spin.map(|spin| spin.to_string()).unwrap_or_default();
    job.genv.push(Assignment { name: "LULL_SPIN".into(), value: Some(spin.into()) });
    job.map_by = crate::hosts::placement::Order::RoundRobin;
    if setup.is_bound {
        job.bind_to = Binding::Core;
    }
    if setup.cores.is_some() {
        job.hosts = Some("localhost".into());
    }
    Ok(*job)
}
