//! The flags of `lull compare`. The harness has those of `lull bench`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::builder::Resettable;
use clap::parser::ValueSource;
use clap::{Args, FromArgMatches, value_parser};
pub use lull_benches::experiments::{Bench, BenchRank};
use lull_benches::results::Export;

use super::run::Run;

pub const COMPARE_USAGE: &str = "lull compare -n N [OPTIONS] -- PROGRAM [ARGS]...
       lull compare -n N [OPTIONS] --example NAME | --bin NAME [-- ARGS...]";

const COMPARE_EXAMPLES: &str = "Examples:
  lull compare -n 4 -- ./solver input.dat
  lull compare -n 4 --wait adaptive,poll:20us+block --progress auto,calls -- ./solver
  lull compare -n 4 --variant LULL_EAGER_LIMIT=1M --variant '--bind-to core' -- ./solver
  lull compare -n 4 --variant 'MPIR_CVAR_ASYNC_PROGRESS=1 mpiexec.mpich' -- ./solver
  lull compare -n 4 --variant 'mpirun.openmpi -- ./solver-openmpi' -- ./solver";

#[derive(Args)]
#[command(
    after_help = COMPARE_EXAMPLES,
    mut_arg("wait", |arg| arg.value_name("MODES").help("The ways to wait, as in block,poll:20us+block [default: each named mode, unless something else varies]")),
    mut_arg("progress", |arg| arg.value_name("MODES").help("The progress modes, as in auto,calls")),
    mut_arg("transport", |arg| arg.value_name("KINDS").help("The transports, as in auto,tcp")),
    mut_arg("keep_mpi", |arg| arg.help("Run it on its own MPI too, even if it is a script or loads MPI itself")),
    mut_arg("report", |arg| arg.hide(true)),
    mut_arg("trace", |arg| arg.hide(true)),
    mut_arg("verbose", |arg| arg.hide(true))
)]
pub struct Compare {
    /// How often to run each variant
    #[arg(short, long, value_name = "N", default_value_t = 5, value_parser = value_parser!(u32).range(1..=1000))]
    pub repeat: u32,
    /// Run the first variant with these changes too: '[NAME=VALUE]... [FLAGS | LAUNCHER] [-- PROGRAM]'
    #[arg(long, value_name = "WORDS", allow_hyphen_values = true)]
    pub variant: Vec<String>,
    /// Where sysfs is mounted, for its energy counters
    #[arg(long, value_name = "FOLDER", default_value = "/sys")]
    pub sysfs: PathBuf,
    #[command(flatten)]
    pub job: Run,
    #[command(flatten)]
    pub export: Export,
}

/// Changes what these flags of `lull run` say, and leaves the rest. Variables add to those that the job has.
pub fn change(job: &mut Run, flags: &[String]) -> Result<()> {
    let command = clap::Command::new("lull run").no_binary_name(true).disable_help_flag(true);
    let command = Run::augment_args_for_update(command);
    let mut given = command
        .mut_arg("command", |arg| arg.required_unless_present(Resettable::Reset))
        .try_get_matches_from(flags)
        .map_err(super::one_line)?;
    for id in given.ids().map(ToString::to_string).collect::<Vec<_>>() {
        if given.value_source(&id) != Some(ValueSource::CommandLine) {
            given.try_clear_id(&id)?;
        }
    }
    let names_program = ["command", "example", "bin"].iter().any(|id| given.contains_id(id));
    ensure!(!names_program, "put `--` before another program, and a launcher in place of the flags");
    let (shared, own) = (std::mem::take(&mut job.genv), std::mem::take(&mut job.program.env));
    job.update_from_arg_matches(&given).map_err(super::one_line)?;
    job.genv.splice(..0, shared);
    job.program.env.splice(..0, own);
    Ok(())
}
