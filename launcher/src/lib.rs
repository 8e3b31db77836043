//! The `lull` command. It is a library only for the fuzzers, and offers nothing to other programs.
//!
//! `lull run` turns its flags into a `plan`, and then is the job's `coordinator`. Each host has one
//! `agent`, which starts and serves the ranks there. They form a `tree` and speak the messages of
//! `wire`. A job on one host is a tree with one branch.
//!
//! Imports go only downward: `bench`, `spawn`, `coordinator`, `plan`, `cli`, `agent`, `monitor`, `tree`, `stage`, `cargo`,
//! `executable`, `loader`, `hosts`, `process`, `wire`, `binding`, `text`, `failure`.

mod agent;
mod bench;
#[forbid(unsafe_code)]
mod binding;
#[forbid(unsafe_code)]
mod cargo;
#[forbid(unsafe_code)]
mod cli;
#[forbid(unsafe_code)]
mod coordinator;
mod executable;
#[forbid(unsafe_code)]
mod failure;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
#[forbid(unsafe_code)]
mod hosts;
#[forbid(unsafe_code)]
mod loader;
mod monitor;
#[forbid(unsafe_code)]
mod plan;
mod process;
#[forbid(unsafe_code)]
mod spawn;
#[forbid(unsafe_code)]
mod stage;
#[forbid(unsafe_code)]
mod text;
#[forbid(unsafe_code)]
mod tree;
#[forbid(unsafe_code)]
mod wire;

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use cli::Command;
use failure::Failure;

#[doc(hidden)]
pub fn main() -> ExitCode {
    let result = cli::parse(std::env::args_os().collect()).and_then(|command| match command {
        Command::Run(run) => coordinator::run(plan::Plan::new(*run)?),
        Command::Compare(compare) => bench::compare(*compare),
        Command::Bench(flags) => bench::run(&flags),
        Command::BenchRank(rank) => bench::run_rank(&rank),
        Command::Top(top) => monitor::top::run(top),
        Command::Info => monitor::info::run(),
        Command::Prefix => print_path(&lull_prefix::install()?),
        Command::RunPath { prefix } => print_path(&lull_prefix::run_path(&prefix)?),
        Command::FortranModules { prefix, compiler } => {
            print_path(&lull_prefix::fortran_modules(&prefix, &compiler)?)
        }
        Command::Completions { shell } => cli::manual::print_completions(shell),
        Command::Man => cli::manual::print_page(),
        Command::Spawn => spawn::run(),
        Command::Call(call) => tree::call_back::call(call),
        Command::Answer { host, port } => tree::call_back::answer(&host, port),
        Command::Agent { scratch, patience } => agent::run_remote(scratch, patience),
    });
    ExitCode::from(result.unwrap_or_else(|error| {
        let failure = Failure::from_error(error, failure::USAGE);
        // Nobody is left to tell if standard error is closed.
        let _ = writeln!(std::io::stderr(), "lull: {failure}");
        failure.status
    }))
}

fn print_path(path: &Path) -> anyhow::Result<u8> {
    std::io::stdout().write_all(&[path.as_os_str().as_encoded_bytes(), b"\n"].concat())?;
    Ok(0)
}
