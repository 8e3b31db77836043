//! Finding the job's other ranks. It touches no file on a disk, and asks no resolver.

mod ancestors;
mod containers;
mod fabric;
mod foreign;
mod job_key;
mod launcher;
mod network;
mod offspring;
mod placement;
mod pmi;
mod pmix;
mod readable;
mod singleton;
mod verdict;
mod wire_up;

use std::str::FromStr;
use std::sync::{Arc, OnceLock};
use std::{env, io};

use lull_shm_transport::SharedHeap;
use lull_transport::Peer;

use crate::config::MAX_RANKS;
use crate::config::settings::Settings;
pub use fabric::describe as describe_network;
use foreign::Protocol;
pub use job_key::WIRE_VERSION;
pub use launcher::Launcher;
pub(super) use network::unreachable;
use placement::Placement;
use pmi::PmiClient;
use pmix::PmixClient;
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
    pub(crate) size: usize,
    /// The launcher's, or else one in which every rank is alone.
    first_placement: Placement,
    /// Whether that is the launcher's.
    pub(crate) is_mapped: bool,
    /// What has taken its place in the wire-up.
    regrouped: OnceLock<Placement>,
    pub(crate) launcher: Option<Arc<Launcher>>,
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
        peer >= self.size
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
        self.launcher.as_ref()?.app_number()
    }

    /// How many processes the job could usefully have, if the launcher says.
    pub fn universe_size(&self) -> Option<i32> {
        self.launcher.as_ref()?.universe_size()
    }

    /// Where the ranks are. Until they have wired up, it may be wrong about all but this one.
    #[inline]
    pub(crate) fn placement(&self) -> &Placement {
        self.regrouped.get().unwrap_or(&self.first_placement)
    }

    /// Whether `lull run` started it.
    pub(crate) fn has_own_launcher(&self) -> bool {
        self.launcher.as_ref().is_some_and(|launcher| launcher.is_lull())
    }
}

/// Whether the environment shows a launcher, even one that lull cannot speak to.
pub fn is_launched() -> bool {
    foreign::offered().is_some() || foreign::refuse().is_err()
}

/// How many ranks the job has, as far as that is known without asking anyone.
pub fn known_size() -> usize {
    let variables = ["PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"];
    let told = || variables.into_iter().find_map(|it| number(it).ok()).filter(|_| is_launched());
    JobInfo::get().map(|job| job.size).or_else(told).unwrap_or(1)
}

/// The job that the environment describes, or else a world of one.
pub fn find_job(settings: &Settings) -> io::Result<&'static JobInfo> {
    describe_job(settings).map(|job| JOB.get_or_init(|| job))
}

fn describe_job(settings: &Settings) -> io::Result<JobInfo> {
    let (launcher, rank, size) = match greet_launcher(settings)? {
        Some((launcher, rank, size)) => (Some(Arc::new(launcher)), rank, size),
        None => (None, 0, 1),
    };
    if rank >= size || size > MAX_RANKS {
        return Err(io::Error::other(format!("rank {rank} of {size} is out of range")));
    }
    crate::sys::set_world_rank(rank);
    let mapping = launcher.as_ref().map_or(Ok(None), |launcher| launcher.mapping(size, settings.wait))?;
    let is_mapped = mapping.is_some();
    let machines = mapping.unwrap_or_else(|| (0..size as u32).collect());
    let first_placement = Placement::of_launcher(machines, rank, settings.transport.is_network_only());
    let (regrouped, wired) = Default::default();
    Ok(JobInfo { rank, size, first_placement, is_mapped, regrouped, launcher, wired })
}

/// The launcher with this process's rank and the job's size, unless the process is a world of one.
fn greet_launcher(settings: &Settings) -> io::Result<Option<(Launcher, Peer, usize)>> {
    match foreign::offered() {
        Some(Protocol::Pmi) => {
            let descriptor: u16 = number("PMI_FD")?;
            if !pmi::is_inherited(descriptor) && offspring::is_taken_by_ancestor(descriptor) {
                return Ok(None);
            }
            let (rank, size) = (number("PMI_RANK")?, number("PMI_SIZE")?);
            crate::sys::set_world_rank(rank);
            Ok(Some((Launcher::Pmi(PmiClient::connect(descriptor.into(), settings.wait)?), rank, size)))
        }
        Some(Protocol::Pmix) if offspring::is_below_pmix_rank() => Ok(None),
        Some(Protocol::Pmix) => {
            crate::sys::set_world_rank(number("PMIX_RANK")?);
            let client = PmixClient::connect(settings.pmix_library.as_deref())?;
            let (rank, size) = (client.rank(), client.size()?);
            Ok(Some((Launcher::Pmix(Box::new(client)), rank, size)))
        }
        None => {
            foreign::refuse()?;
            singleton::report_singleton();
            Ok(None)
        }
    }
}

fn number<T: FromStr>(variable: &str) -> io::Result<T> {
    let text = env::var(variable).unwrap_or_default();
    text.parse().map_err(|_| {
        io::Error::other(format!("{variable} is {text:?}, but the launcher should set a number"))
    })
}
