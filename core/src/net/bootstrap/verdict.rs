//! What rank 0 decides once it knows where all ranks are, and publishes through the launcher.

#![forbid(unsafe_code)]

use std::io;

use lull_transport::Peer;
use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::Pid;

use super::containers::{self, Sharing, Whereabouts};
use super::placement::Placement;
use super::{JobInfo, Launcher};
use crate::config::WaitMode;

const KEY: &str = "lull-verdict";
const SHARINGS: [Sharing; 3] = [Sharing::Direct, Sharing::ThroughAgent, Sharing::Regrouped];
/// The places of so many ranks, with their key, fit in the 1 KiB that Slurm allows a line.
const PLACES_IN_VALUE: usize = 800 / (2 * size_of::<[u32; 2]>());

pub struct Verdict {
    pub sharing: Sharing,
    /// Whether ranks outnumber cores.
    pub is_crowded: bool,
    /// What takes the place of the launcher's placement.
    pub regrouped: Option<Placement>,
}

fn whereabouts_key(rank: Peer) -> String {
    format!("lull-at-{rank}")
}

fn places_key(part: usize) -> String {
    format!("lull-places-{part}")
}

/// Tells rank 0 where this rank is. A barrier must follow.
pub fn report(job: &JobInfo, launcher: &Launcher, mode: WaitMode) -> io::Result<()> {
    launcher.put(&whereabouts_key(job.rank), Whereabouts::own(!job.is_mapped), mode)
}

/// Waits for all ranks to do the same, and gives the verdict.
pub fn agree(job: &JobInfo, launcher: &Launcher, is_tcp_only: bool, mode: WaitMode) -> io::Result<Verdict> {
    if job.rank == 0 {
        publish(job, launcher, is_tcp_only, mode)?;
    }
    launcher.barrier(mode)?;
    let garbled = || io::Error::other("the launcher has garbled what rank 0 published");
    let verdict: [u8; 2] = hex::FromHex::from_hex(launcher.get(0, KEY, mode)?).map_err(|_| garbled())?;
    let (sharing, is_crowded) =
        (*SHARINGS.get(usize::from(verdict[0])).ok_or_else(garbled)?, verdict[1] != 0);
    if sharing != Sharing::Regrouped {
        return Ok(Verdict { sharing, is_crowded, regrouped: None });
    }
    let mut places = vec![[0_u32; 2]; job.size];
    for (part, places) in places.chunks_mut(PLACES_IN_VALUE).enumerate() {
        let text = launcher.get(0, &places_key(part), mode)?;
        hex::decode_to_slice(text, bytemuck::cast_slice_mut(places)).map_err(|_| garbled())?;
    }
    let (machines, groups) = places.into_iter().map(<(u32, u32)>::from).unzip();
    let regrouped = Some(Placement::regrouped(machines, groups, job.rank, is_tcp_only));
    Ok(Verdict { sharing, is_crowded, regrouped })
}

fn publish(job: &JobInfo, launcher: &Launcher, is_tcp_only: bool, mode: WaitMode) -> io::Result<()> {
    let read = |rank| Ok(Whereabouts::parse(&launcher.get(rank, &whereabouts_key(rank), mode)?));
    let ranks = (0..job.size).map(read).collect::<io::Result<Vec<_>>>()?;
    let mapped = job.is_mapped.then_some(&job.first_placement);
    let (sharing, places) = containers::judge(mapped, &ranks, is_tcp_only, launcher.is_lull());
    for (part, places) in places.chunks(PLACES_IN_VALUE).enumerate() {
        launcher.put(&places_key(part), hex::encode(bytemuck::cast_slice::<_, u8>(places)), mode)?;
    }
    let beside_first = || places.iter().filter(|[host, _]| *host == 0).count();
    let ranks_on_host = mapped.map_or_else(beside_first, |placement| placement.ranks_on_host);
    let is_crowded = usable_cores().is_some_and(|cores| ranks_on_host > cores);
    launcher.put(KEY, hex::encode([sharing as u8, is_crowded.into()]), mode)
}

/// The cores of this process and its launcher, which may have bound each rank to one of its own.
fn usable_cores() -> Option<usize> {
    let sets: Vec<_> = [Pid::this(), Pid::parent()].into_iter().flat_map(sched_getaffinity).collect();
    let cores = (0..CpuSet::count()).filter(|&core| sets.iter().any(|set| set.is_set(core) == Ok(true)));
    Some(cores.count()).filter(|&cores| cores > 0)
}
