//! What rank 0 decides for the whole job before it has heard of any other, and publishes through the launcher.

#![forbid(unsafe_code)]

use std::str::FromStr;
use std::{fmt, io};

use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::Pid;

/// Raised whenever packets or the layout of shared memory change.
pub const WIRE_VERSION: u32 = 4;

pub struct JobKey {
    /// Knowing it is what makes a process one of the job's ranks.
    pub secret: [u8; 32],
    /// Tells the job from others, and is no secret.
    pub id: u64,
    /// How many the ranks of rank 0's host can use.
    pub cores: usize,
    pub is_tcp_only: bool,
}

impl JobKey {
    pub fn draw_up(is_tcp_only: bool) -> io::Result<Self> {
        let mut secret = [0; 32];
        getrandom::fill(&mut secret).map_err(io::Error::other)?;
        Ok(Self { secret, id: fresh_id()?, cores: usable_cores().unwrap_or(usize::MAX), is_tcp_only })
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
        let tcp_only = u8::from(self.is_tcp_only);
        write!(f, "{WIRE_VERSION}-{tcp_only}-{}-{}-{}", self.cores, self.id, hex::encode(self.secret))
    }
}

impl FromStr for JobKey {
    type Err = io::Error;

    fn from_str(text: &str) -> io::Result<Self> {
        match text.split('-').collect::<Vec<_>>()[..] {
            [version, tcp_only, cores, id, secret] if version.parse() == Ok(WIRE_VERSION) => {
                let secret = hex::FromHex::from_hex(secret).map_err(io::Error::other)?;
                let id = id.parse().map_err(io::Error::other)?;
                let cores = cores.parse().map_err(io::Error::other)?;
                Ok(Self { secret, id, cores, is_tcp_only: tcp_only == "1" })
            }
            ref words => Err(io::Error::other(format!(
                "rank 0 speaks wire version {} and this rank {WIRE_VERSION}; build them with one version of lull",
                words[0]
            ))),
        }
    }
}
