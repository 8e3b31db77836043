//! What rank 0 decides once it knows where all ranks are, and publishes through the launcher.
//!
//! Under lull's own, that is skipped unless some rank is outside its agent's network namespace.

#![forbid(unsafe_code)]

use std::io;

use lull_transport::Peer;

use super::containers::{self, Namespaces, Sharing};
use super::placement::Placement;
use super::{JobInfo, Launcher};
use crate::config::WaitMode;

const KEY: &str = "lull-verdict";
/// Any number of ranks may put it, which only lull's launcher allows.
const SOME_ARE_APART: &str = "lull-apart";
const SHARINGS: [Sharing; 3] = [Sharing::Direct, Sharing::ThroughAgent, Sharing::Regrouped];
/// The places of so many ranks, with their key, fit in the 1 KiB that Slurm allows a line.
const PLACES_IN_VALUE: usize = 800 / (2 * size_of::<[u32; 2]>());

pub struct Verdict {
    pub sharing: Sharing,
    /// What takes the place of the launcher's placement.
    pub regrouped: Option<Placement>,
}

fn namespaces_key(rank: Peer) -> String {
    format!("lull-at-{rank}")
}

fn places_key(part: usize) -> String {
    format!("lull-places-{part}")
}

/// Says what [`agree`] must know of this rank. A barrier must follow.
pub fn report(job: &JobInfo, launcher: &Launcher, mode: WaitMode) -> io::Result<()> {
    match launcher.own().filter(|_| job.is_mapped) {
        Some(agent) if agent.process().is_some_and(containers::shares_network_with) => Ok(()),
        Some(agent) => agent.put(SOME_ARE_APART, "1".into(), mode),
        None => tell_namespaces(job, launcher, mode),
    }
}

fn tell_namespaces(job: &JobInfo, launcher: &Launcher, mode: WaitMode) -> io::Result<()> {
    launcher.put(&namespaces_key(job.rank), Namespaces::own(!job.is_mapped), mode)
}

/// Gives the verdict. It may wait for all ranks to do the same.
pub fn agree(
    job: &JobInfo,
    launcher: &Launcher,
    is_network_only: bool,
    mode: WaitMode,
) -> io::Result<Verdict> {
    if let Some(agent) = launcher.own().filter(|_| job.is_mapped) {
        if agent.find(SOME_ARE_APART, mode)?.is_none() {
            return Ok(Verdict { sharing: Sharing::Direct, regrouped: None });
        }
        tell_namespaces(job, launcher, mode)?;
        launcher.barrier(mode)?;
    }
    if job.rank == 0 {
        publish(job, launcher, is_network_only, mode)?;
    }
    launcher.barrier(mode)?;
    let garbled = || io::Error::other("the launcher has garbled what rank 0 published");
    let index = launcher.get(0, KEY, mode)?.parse::<usize>().ok();
    let sharing = *index.and_then(|index| SHARINGS.get(index)).ok_or_else(garbled)?;
    if sharing != Sharing::Regrouped {
        return Ok(Verdict { sharing, regrouped: None });
    }
    let mut places = vec![[0_u32; 2]; job.size];
    for (part, places) in places.chunks_mut(PLACES_IN_VALUE).enumerate() {
        let text = launcher.get(0, &places_key(part), mode)?;
        hex::decode_to_slice(text, bytemuck::cast_slice_mut(places)).map_err(|_| garbled())?;
    }
    let (machines, groups) = places.into_iter().map(<(u32, u32)>::from).unzip();
    let regrouped = Some(Placement::regrouped(machines, groups, job.rank, is_network_only));
    Ok(Verdict { sharing, regrouped })
}

fn publish(job: &JobInfo, launcher: &Launcher, is_network_only: bool, mode: WaitMode) -> io::Result<()> {
    let read = |rank| Ok(Namespaces::parse(&launcher.get(rank, &namespaces_key(rank), mode)?));
    let ranks = (0..job.size).map(read).collect::<io::Result<Vec<_>>>()?;
    let mapped = job.is_mapped.then_some(&job.first_placement);
    let (sharing, places) = containers::judge(mapped, &ranks, is_network_only, launcher.is_lull());
    for (part, places) in places.chunks(PLACES_IN_VALUE).enumerate() {
        launcher.put(&places_key(part), hex::encode(bytemuck::cast_slice::<_, u8>(places)), mode)?;
    }
    launcher.put(KEY, (sharing as u8).to_string(), mode)
}
