//! The flags of `lull run`.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{OsStringValueParser, TypedValueParser};
use clap::{Args, Parser, value_parser};

use super::output::Streams;
use super::placing::{Launcher, Placing};
pub use crate::binding::Binding;
use crate::hosts::MAX_RANKS;
use crate::hosts::placement::Order;

pub const USAGE: &str = "lull run -n N [OPTIONS] PROGRAM [ARGS]... [: -n N PROGRAM [ARGS]...]...
       lull run -n N [OPTIONS] --example NAME | --bin NAME [-- ARGS...]";
pub const EXAMPLES: &str = "Examples:
  lull run -n 4 ./solver input.dat
  lull run -n 4 --example heat
  lull run -n 64 --hostfile hosts --stage ./solver
  lull run -n 1 ./manager : -n 7 ./worker";

/// Ten years: no job needs more, and adding it to the clock cannot overflow.
const MAX_SECONDS: f64 = 315_360_000.0;

#[derive(Args, Clone)]
pub struct Run {
    #[command(flatten)]
    pub program: Program,
    /// The programs after each `:`.
    #[arg(skip)]
    pub further: Vec<Program>,
    /// Each rank's host, if the job is a spawned one.
    #[arg(skip)]
    pub placed: Vec<String>,
    /// Whether each of several programs has a rank for each slot unless it says otherwise, as in MPICH.
    #[arg(skip)]
    pub is_mpiexec: bool,

    /// Set a variable for every program of the job; NAME alone passes on its present value
    #[arg(long, value_name = "NAME[=VALUE]", value_parser = assignment(), help_heading = "Job")]
    pub genv: Vec<Assignment>,
    /// How ranks wait: adaptive (the default), poll, yield, block, predict, or stages such as poll:20us+yield:1ms+block [env: LULL_WAIT]
    #[arg(long, value_name = "MODE", help_heading = "Job")]
    pub wait: Option<String>,
    /// Operations advance while ranks compute (auto, the default), or only in their calls [env: LULL_PROGRESS]
    #[arg(long, value_name = "auto|calls", help_heading = "Job")]
    pub progress: Option<String>,
    /// auto (shared memory within a host, RDMA or TCP between hosts), tcp or ofi [env: LULL_TRANSPORT]
    #[arg(long, value_name = "KIND", help_heading = "Job")]
    pub transport: Option<String>,
    /// none, even, user:CPUS, PART or PART:N, with hwthread, core, l2cache, l3cache, numa or socket
    #[arg(long, value_name = "WHAT", default_value = "none", help_heading = "Job")]
    pub bind_to: Binding,
    /// Leave a program that is linked to MPICH on its own library
    #[arg(long, help_heading = "Job")]
    pub keep_mpi: bool,
    /// End the job after this long; 0 means never [env: MPIEXEC_TIMEOUT]
    #[arg(long, value_name = "SECONDS", value_parser = seconds, help_heading = "Job")]
    pub timeout: Option<Duration>,
    /// Time between passing on a signal or time-out and killing the ranks
    #[arg(long, value_name = "SECONDS", value_parser = seconds, default_value = "3", help_heading = "Job")]
    pub grace: Duration,
    /// MPI_UNIVERSE_SIZE, which tells a program how many processes to spawn [default: the hosts' slots]
    #[arg(long, value_name = "N", value_parser = rank_count(), env = "MPIEXEC_UNIVERSE_SIZE", hide_env_values = true, help_heading = "Job")]
    pub universe_size: Option<u32>,
    /// Time each phase of the launch on each host, and say which transport the network has
    #[arg(short, long, help_heading = "Job")]
    pub verbose: bool,
    /// End with an account of each rank's time, and of who held up the others
    #[arg(long, help_heading = "Job")]
    pub report: bool,
    /// Write a timeline of calls and messages, for Perfetto
    #[arg(long, value_name = "FILE", help_heading = "Job")]
    pub trace: Option<PathBuf>,

    /// Hosts and their slots, such as a,b:4; with --hostfile, a choice among its hosts
    #[arg(short = 'H', long, value_name = "LIST", help_heading = "Hosts")]
    pub hosts: Option<String>,
    /// A file with one `HOST`, `HOST:4` or `HOST slots=4` on each line
    #[arg(short = 'f', long, value_name = "FILE", help_heading = "Hosts")]
    pub hostfile: Option<PathBuf>,
    /// Ranks per host, in place of the hosts' slots
    #[arg(long, value_name = "N", value_parser = rank_count(), help_heading = "Hosts")]
    pub ppn: Option<u32>,
    /// The order in which ranks are dealt to hosts
    #[arg(long, value_name = "ORDER", default_value = "block", help_heading = "Hosts")]
    pub map_by: Order,
    /// Reach hosts with `COMMAND HOST WORDS...` [default: ssh, or the batch system's tool]
    #[arg(long, value_name = "COMMAND", env = "LULL_RSH", hide_env_values = true, help_heading = "Hosts")]
    pub rsh: Option<OsString>,
    /// Further arguments for the remote shell
    #[arg(
        long,
        value_name = "WORDS",
        default_value = "",
        hide_default_value = true,
        allow_hyphen_values = true,
        help_heading = "Hosts"
    )]
    pub rsh_args: String,
    /// What starts the agents
    #[arg(long, value_name = "KIND", default_value = "auto", help_heading = "Hosts")]
    pub launcher: Launcher,
    /// The path of lull on the other hosts [default: the same as here]
    #[arg(long, value_name = "PATH", env = "LULL_AGENT", hide_env_values = true, help_heading = "Hosts")]
    pub agent: Option<PathBuf>,
    /// Send the program, its libraries and lull itself to each host's local storage
    #[arg(long, help_heading = "Hosts")]
    pub stage: bool,
    /// Where to keep staged files [default: each host's $TMPDIR, or /tmp]
    #[arg(long, value_name = "FOLDER", requires = "stage", help_heading = "Hosts")]
    pub stage_dir: Option<PathBuf>,
    /// The most agents that one host starts; the rest are started by those
    #[arg(long, value_name = "N", value_parser = rank_count(), default_value = "32", help_heading = "Hosts")]
    pub fanout: u32,
    /// The network interfaces to use [env: LULL_IFACE]
    #[arg(long, value_name = "NAMES", help_heading = "Hosts")]
    pub iface: Option<String>,
    /// The ports that ranks may listen on [env: LULL_PORT_RANGE]
    #[arg(long, value_name = "LOW-HIGH", help_heading = "Hosts")]
    pub port_range: Option<String>,
    /// Give up on a host whose agent has not answered after this long; 0 means never
    #[arg(long, value_name = "SECONDS", value_parser = seconds, default_value = "60", help_heading = "Hosts")]
    pub launch_timeout: Duration,
    /// Take a link for cut once it has been silent for this long; 0 means never
    #[arg(long, value_name = "SECONDS", value_parser = seconds, default_value = "20", help_heading = "Hosts")]
    pub link_timeout: Duration,
    /// Also set OMPI_COMM_WORLD_RANK and its kin, as mpirun does
    #[arg(long, help_heading = "Job")]
    pub open_mpi_variables: bool,

    #[command(flatten)]
    pub placing: Placing,
    #[command(flatten)]
    pub streams: Streams,
}

/// The flags that each program of a job has for itself.
#[derive(Args, Clone, Default)]
pub struct Program {
    /// The number of ranks [default: one for each slot of the hosts]
    #[arg(short = 'n', long = "ranks", alias = "np", value_name = "N", value_parser = rank_count(), allow_negative_numbers = true)]
    pub ranks: Option<u32>,
    /// Build this example with cargo, in release mode, and run it
    #[arg(long, value_name = "NAME", group = "target")]
    pub example: Option<String>,
    /// Build this binary with cargo, in release mode, and run it
    #[arg(long, value_name = "NAME", group = "target")]
    pub bin: Option<String>,
    /// The cargo package that has the example or binary
    #[arg(short, long, value_name = "NAME", requires = "target")]
    pub package: Option<String>,
    /// The cargo features to build it with
    #[arg(long, value_name = "LIST", requires = "target")]
    pub features: Option<String>,
    /// Set a variable for this program; NAME alone passes on its present value
    #[arg(short = 'x', long, value_name = "NAME[=VALUE]", value_parser = assignment())]
    pub env: Vec<Assignment>,
    /// Send other hosts only these of the launcher's variables, such as PATH,OMP_*
    #[arg(long, value_name = "NAMES")]
    pub pass_env: Option<String>,
    /// Keep these variables from the program
    #[arg(long, value_name = "NAMES")]
    pub unset: Vec<String>,
    /// Look for the program in these folders first
    #[arg(long, value_name = "FOLDERS")]
    pub path: Option<OsString>,
    /// This program's own hosts, as for --hosts
    #[arg(long, value_name = "LIST")]
    pub on: Option<String>,
    /// The same, as for --hostfile
    #[arg(long, value_name = "FILE")]
    pub on_file: Option<PathBuf>,
    /// The ranks' working folder [default: the present one]
    #[arg(long, value_name = "FOLDER")]
    pub wdir: Option<PathBuf>,
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", trailing_var_arg = true, required_unless_present = "target")]
    pub command: Vec<OsString>,
}

/// What follows a `:`.
#[derive(Parser)]
#[command(name = "lull run ... :", no_binary_name = true, args_override_self = true)]
pub struct Further {
    #[command(flatten)]
    pub program: Program,
}

#[derive(Clone)]
pub struct Assignment {
    pub name: OsString,
    pub value: Option<OsString>,
}

fn assignment() -> impl TypedValueParser<Value = Assignment> {
    OsStringValueParser::new().try_map(|text| {
        let mut parts =
            text.as_bytes().splitn(2, |&byte| byte == b'=').map(|it| OsString::from_vec(it.into()));
        let name = parts.next().filter(|name| !name.is_empty()).ok_or("the variable has no name")?;
        Ok::<_, &str>(Assignment { name, value: parts.next() })
    })
}

fn rank_count() -> impl TypedValueParser<Value = u32> {
    value_parser!(u32).range(1..=i64::from(MAX_RANKS))
}

pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.trim().parse().ok().filter(|seconds| (0.0..=MAX_SECONDS).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("expected a number of seconds, such as 90 or 0.5")
}

/// Cuts the command line at each `:` that begins another program.
///
/// That is one followed by a flag of [`Program`], so `cut -d : -f 1` stays whole. After `--`, none does.
pub fn split_programs(words: &[OsString]) -> Vec<Vec<OsString>> {
    const OPENERS: &str = "-n -np --np --ranks --example --bin --env -x --wdir --on --on-file --pass-env";
    let opens = |word: &OsString| {
        let flag = word.to_str().and_then(|word| word.split('=').next()).unwrap_or_default();
        OPENERS.split(' ').any(|it| it == flag.trim_end_matches(|c: char| c.is_ascii_digit()))
    };
    let mut sections = vec![Vec::new()];
    let mut literal = false;
    for (index, word) in words.iter().enumerate() {
        literal |= word == "--";
        if word == ":" && !literal && words.get(index + 1).is_some_and(opens) {
            sections.push(Vec::new());
        } else {
            sections.last_mut().expect("it starts with one").push(word.clone());
        }
    }
    sections
}
