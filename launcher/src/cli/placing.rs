//! The flags that refine which hosts and CPUs the ranks get.

use std::path::PathBuf;

use clap::{Args, ValueEnum, value_parser};

use crate::binding::{Cores, Spread};

#[derive(Args, Clone)]
#[command(next_help_heading = "Placement")]
pub struct Placing {
    /// Deal ranks to the hosts' entries in turn, as MPICH does; one without a count is one slot
    #[arg(long)]
    pub in_order: bool,
    /// A file with one `rank N=HOST slot=CORES` on each line
    #[arg(long, value_name = "FILE")]
    pub rankfile: Option<PathBuf>,
    /// Use these hosts too
    #[arg(long, value_name = "LIST")]
    pub add_hosts: Vec<String>,
    /// Put no rank on the launcher's host
    #[arg(long)]
    pub skip_local: bool,
    /// Sort the hosts by their slots
    #[arg(long, value_name = "ORDER")]
    pub sort_hosts: Option<Sorting>,
    /// Refuse to put more ranks on a host than the slots that it was given
    #[arg(long)]
    pub no_oversubscribe: bool,
    /// Use at most so many of the slots that a host was given
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    pub max_ppn: Option<u32>,
    /// Take no hosts from a batch system
    #[arg(long)]
    pub no_allocation: bool,
    /// Say which ranks each host gets
    #[arg(long)]
    pub report_hosts: bool,
    /// Deal bound ranks to a host's parts: PART in turn, every Nth with PART:N, or in rows with PART=N or PART=even
    #[arg(long, value_name = "PART")]
    pub spread: Option<Spread>,
    /// Use only these cores of each host, such as 0-3,8
    #[arg(long, value_name = "LIST")]
    pub cores: Option<Cores>,
    /// Say which CPUs each rank may run on
    #[arg(long)]
    pub report_bindings: bool,
    /// Let each rank see this many of its host's GPUs
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..))]
    pub gpus_per_rank: Option<u16>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Sorting {
    Ascending,
    Descending,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Launcher {
    /// The batch system's tool, or else the remote shell
    Auto,
    /// The remote shell, also in an allocation
    Ssh,
    /// Every host's agent runs on this machine
    Fork,
}
