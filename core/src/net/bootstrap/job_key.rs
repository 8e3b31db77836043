//! What rank 0 decides for the whole job before it has heard of any other, and publishes through the launcher.

#![forbid(unsafe_code)]

use std::str::FromStr;
use std::{fmt, io};

use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::Pid;

use crate::config::TransportChoice;

/// Raised whenever packets or the layout of shared memory change.
pub const WIRE_VERSION: u32 = 5;

pub struct JobKey {
    /// Knowing it is what makes a process one of the job's ranks.
    pub secret: [u8; 32],
    /// Tells the job from others, and is no secret.
    pub id: u64,
    /// How many the ranks of rank 0's host can use.
    pub cores: usize,
    /// Rank 0's [`TransportChoice`], as a number.
    pub transport: u8,
    /// Whether the ranks try a fabric.
    pub tries_fabric: bool,
}

impl JobKey {
    pub fn draw_up(transport: TransportChoice, tries_fabric: bool) -> io::Result<Self> {
        let mut secret = [0; 32];
        getrandom::fill(&mut secret).map_err(io::Error::other)?;
        let cores = usable_cores().unwrap_or(usize::MAX);
        Ok(Self { secret, id: fresh_id()?, cores, transport: transport as u8, tries_fabric })
    }
}

/// A number for a new job, which is never zero.
pub fn fresh_id() -> io::Result<u64> {
    Ok(getrandom::u64()?.max(1))
}

/// The cores of this process and its launcher, which may have bound each rank to one of its own.
fn usable_cores() -> Option<usize> {
    let sets: Vec<_> = [Pid::this(), Pid::parent()].into_iter().flat_map(sched_getaffinity).collect();
    let cores = (0..CpuSet::count()).filter(|&core| sets.iter().any(|set| set.is_set(core) == Ok(true)));
    Some(cores.count()).filter(|&cores| cores > 0)
}

impl fmt::Display for JobKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { secret, id, cores, transport, tries_fabric } = self;
        write!(f, "{WIRE_VERSION}-{transport}-{tries_fabric}-{cores}-{id}-{}", hex::encode(secret))
    }
}

impl FromStr for JobKey {
    type Err = io::Error;

    fn from_str(text: &str) -> io::Result<Self> {
        match text.split('-').collect::<Vec<_>>()[..] {
            [version, transport, tries_fabric, cores, id, secret] if version.parse() == Ok(WIRE_VERSION) => {
                let secret = hex::FromHex::from_hex(secret).map_err(io::Error::other)?;
                let id = id.parse().map_err(io::Error::other)?;
                let cores = cores.parse().map_err(io::Error::other)?;
                let transport = transport.parse().map_err(io::Error::other)?;
                Ok(Self { secret, id, cores, transport, tries_fabric: tries_fabric == "true" })
            }
            ref words => Err(io::Error::other(format!(
                "rank 0 speaks wire version {} and this rank {WIRE_VERSION}; build them with one version of lull",
                words[0]
            ))),
        }
    }
}
