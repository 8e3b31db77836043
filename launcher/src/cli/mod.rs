//! The command line.

pub mod bench;
pub mod manual;
mod mpiexec;
pub mod output;
pub mod placing;
pub mod run;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use clap::Parser;
use clap::error::ErrorKind;

use run::Run;

/// An MPI that is as fast as polling when messages flow, and asleep when they don't.
#[derive(Parser)]
#[command(name = "lull", bin_name = "lull", version)]
pub enum Command {
    /// Start a job, on this host or on many
    #[command(override_usage = run::USAGE, args_override_self = true, after_help = run::EXAMPLES)]
    Run(Box<Run>),
    /// Run a program with several settings, or on other MPIs, and say which to use
    #[command(override_usage = bench::COMPARE_USAGE)]
    Compare(Box<bench::Compare>),
    /// Measure what each way to wait gains and costs on this machine
    Bench(Box<bench::Bench>),
    /// Be a rank of `lull bench`, which starts this itself
    #[command(hide = true)]
    BenchRank(bench::BenchRank),
    /// Show what a running job's ranks are doing, or change how they wait
    Top(crate::monitor::top::Top),
    /// List each setting with its value and origin
    Info,
    /// Print the folder that holds mpicc, mpifort, mpiexec, the headers and the libraries
    Prefix,
    /// Print the run path for programs that are built with a prefix; mpicc runs this itself
    #[command(hide = true)]
    RunPath { prefix: PathBuf },
    /// Print the folder of a compiler's Fortran modules, and build them if need be; mpifort runs this itself
    #[command(hide = true)]
    FortranModules {
        prefix: PathBuf,
        #[arg(required = true)]
        compiler: Vec<OsString>,
    },
    /// Print a shell's completions for lull
    Completions { shell: clap_complete::Shell },
    /// Print the man page, as for `lull man | man -l -`
    Man,
    /// Start a job for MPI_Comm_spawn, which runs this itself
    #[command(hide = true)]
    Spawn,
    /// Be a remote shell under PBS; `lull run` starts this itself
    #[command(hide = true)]
    Call(crate::tree::call_back::Call),
    /// Be the far end of `lull call`
    #[command(hide = true)]
    Answer { host: String, port: u16 },
    /// Serve one host of a job; `lull run` starts this itself
    #[command(hide = true)]
    Agent {
        /// A folder for staged files, which the agent removes
        #[arg(long)]
        scratch: Option<PathBuf>,
        /// For how many seconds to wait for the job; 0 is for ever
        #[arg(long, default_value_t = 0)]
        patience: u64,
    },
}

/// Reads the whole command line, and exits if it only asks for help or the version.
pub fn parse(words: Vec<OsString>) -> Result<Command> {
    // This leaves out the suffix of `mpiexec.hydra`.
    let called = words.first().and_then(|name| Path::new(name).file_stem()?.to_str());
    let called = mpiexec::NAMES.into_iter().find(|&name| Some(name) == called);
    let mut sections = if let Some(name) = called {
        mpiexec::translate(name, &words[1..])?
    } else if words.get(1).is_some_and(|word| word == "run" || word == "compare") {
        run::split_programs(&words)
    } else {
        vec![words]
    }
    .into_iter();
    let mut command = Command::try_parse_from(sections.next().unwrap_or_default()).map_err(one_line)?;
    let job = match &mut command {
        Command::Run(run) => Some(&mut **run),
        Command::Compare(compare) => Some(&mut compare.job),
        _ => None,
    };
    if let Some(run) = job {
        run.is_mpiexec = called.is_some();
        let further =
            sections.map(|words| run::Further::try_parse_from(words).map(|further| further.program));
        run.further =
            further.collect::<Result<_, _>>().map_err(|error| one_line(error).context("after `:`"))?;
    }
    Ok(command)
}

fn one_line(error: clap::Error) -> anyhow::Error {
    if !error.use_stderr() || error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
        error.exit();
    }
    // A script that was saved on Windows ends its last words with this.
    let text = error.to_string().replace('\r', "\\r");
    let lines = text.trim_start_matches("error: ").lines().map(str::trim);
    let lines =
        lines.take_while(|line| !line.starts_with("Usage:") && !line.starts_with("For more information"));
    let lines: Vec<_> = lines.filter(|line| !line.is_empty() && !line.starts_with("tip: to pass")).collect();
    anyhow!("{} (see --help)", lines.join(" ").replace(" tip: ", "; "))
}
