//! Finding the job's other ranks. It reads and writes no file, and asks no resolver.

mod foreign;
mod hosts;
mod job_key;
mod network;
mod offspring;
mod pmi;
mod readable;
mod singleton;
mod wire_up;

use std::str::FromStr;
use std::sync::{Arc, OnceLock};
use std::{env, io};

use lull_pmi::{Reply, Request};
use lull_shm_transport::SharedHeap;
use lull_transport::Peer;

use crate::config::settings::Settings;
use crate::config::{MAX_RANKS, WaitMode};
pub use job_key::WIRE_VERSION;
pub use pmi::PmiClient;
pub use wire_up::{router_to_self, wire_up};

static JOB: OnceLock<JobInfo> = OnceLock::new();

/// What all ranks agree on when they wire up.
#[derive(Clone, Copy, Default)]
pub struct Terms {
    /// Tells the job from others.
    pub id: u64,
    /// Whether ranks outnumber cores.
    pub is_crowded: bool,
}

/// Where this process stands in its job, which it learns from the launcher alone.
pub struct JobInfo {
    pub(crate) rank: Peer,
    /// Each rank's host. Where shared memory is not to be used, every rank counts as alone on its own.
    pub(crate) hosts: Vec<u32>,
    /// How many ranks run on this one's host, whether or not they share memory.
    pub(crate) ranks_on_host: usize,
    /// Whether it runs on several hosts.
    pub(crate) is_spread: bool,
    /// Whether some of its ranks reach each other through sockets.
    pub(crate) has_network: bool,
    pub(crate) launcher: Option<Arc<PmiClient>>,
    /// Set when the ranks have wired up.
    wired: OnceLock<(Terms, SharedHeap)>,
}

impl JobInfo {
    /// This process's job, once it has been found.
    pub(crate) fn get() -> Option<&'static Self> {
        JOB.get()
    }

    /// Whether a launcher started this process.
    pub fn has_launcher(&self) -> bool {
        self.launcher.is_some()
    }

    /// Whether the peer belongs to another job.
    #[inline]
    pub(crate) fn is_dynamic_peer(&self, peer: Peer) -> bool {
        peer >= self.hosts.len()
    }

    /// Notes that the ranks have wired up.
    pub(crate) fn set_wired(&self, terms: Terms, shared_heap: SharedHeap) {
        _ = self.wired.set((terms, shared_heap));
    }

    /// The memory that the host's ranks can share, once they have wired up.
    #[inline]
    pub(crate) fn shared_heap(&self) -> Option<&SharedHeap> {
        self.wired.get().map(|(_, shared_heap)| shared_heap)
    }

    /// What the ranks have agreed on, or else what holds for one that is alone.
    #[inline]
    pub(crate) fn terms(&self) -> Terms {
        self.wired.get().map(|&(terms, _)| terms).unwrap_or_default()
    }

    /// Which program of the launcher's command line this is, if it says.
    pub fn app_number(&self) -> Option<i32> {
        self.ask_number(&Request::GetAppNum)
    }

    /// How many processes the job could usefully have, if the launcher says.
    pub fn universe_size(&self) -> Option<i32> {
        self.ask_number(&Request::GetUniverseSize)
    }

    fn ask_number(&self, request: &Request) -> Option<i32> {
        match self.launcher.as_ref()?.ask(request, WaitMode::Block) {
            Ok(Reply::AppNum(number) | Reply::UniverseSize(number)) if number >= 0 => Some(number),
            _ => None,
        }
    }

    /// The ranks that share memory with this one, which is among them.
    pub(crate) fn local_peers(&self) -> impl Iterator<Item = Peer> {
        (0..self.hosts.len()).filter(|&peer| self.hosts[peer] == self.hosts[self.rank])
    }

    /// The name of the host of a peer that is reached through sockets.
    pub(crate) fn host_name(&self, peer: Peer) -> Option<String> {
        network::host_name(self.launcher.as_ref()?, peer)
    }
}

/// Whether the environment shows a launcher, even one that lull cannot speak to.
pub fn is_launched() -> bool {
    foreign::offers_pmi() || foreign::refuse().is_err()
}

/// The job that the environment describes, or else a world of one.
pub fn find_job(settings: &Settings) -> io::Result<&'static JobInfo> {
    describe_job(settings).map(|job| JOB.get_or_init(|| job))
}

fn describe_job(settings: &Settings) -> io::Result<JobInfo> {
    let wired = OnceLock::new();
    let is_offered = foreign::offers_pmi();
    if !is_offered {
        foreign::refuse()?;
        singleton::report_singleton();
    }
    let is_of_a_rank =
        |descriptor| !pmi::is_inherited(descriptor) && offspring::is_taken_by_ancestor(descriptor);
    if !is_offered || number("PMI_FD").is_ok_and(is_of_a_rank) {
        crate::sys::set_world_rank(0);
        let hosts = vec![0];
        return Ok(JobInfo {
            rank: 0,
            hosts,
            ranks_on_host: 1,
            is_spread: false,
            has_network: false,
            launcher: None,
            wired,
        });
    }
    let (descriptor, rank, size): (u16, Peer, usize) =
        (number("PMI_FD")?, number("PMI_RANK")?, number("PMI_SIZE")?);
    if rank >= size || size > MAX_RANKS {
        return Err(io::Error::other(format!("rank {rank} of {size} is out of range")));
    }
    crate::sys::set_world_rank(rank);
    let mode = settings.wait;
    let launcher = Arc::new(PmiClient::connect(descriptor.into(), mode)?);
    let mut hosts = hosts::find(&launcher, rank, size, mode)?;
    let ranks_on_host = hosts.iter().filter(|&&host| host == hosts[rank]).count();
    let is_spread = ranks_on_host < size;
    if settings.is_tcp_only {
        hosts = (0..size as u32).collect();
    }
    let has_network = is_spread || settings.is_tcp_only && size > 1;
    if has_network {
        network::make_room_for(if settings.is_tcp_only { size } else { size - ranks_on_host });
    }
    Ok(JobInfo { rank, hosts, ranks_on_host, is_spread, has_network, launcher: Some(launcher), wired })
}

fn number<T: FromStr>(variable: &str) -> io::Result<T> {
    let text = env::var(variable).unwrap_or_default();
    text.parse().map_err(|_| {
        io::Error::other(format!("{variable} is {text:?}, but the launcher should set a number"))
    })
}
