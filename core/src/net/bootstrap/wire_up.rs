//! The part of joining a job that needs all its ranks.
//!
//! Each rank publishes how it can be reached if the launcher's placement holds. After a barrier, the verdict says
//! whether it does. If not, or if the launcher gave none, the ranks publish again.

#![forbid(unsafe_code)]

use std::io;
use std::os::fd::BorrowedFd;
use std::sync::Arc;

use lull_shm_transport::fd_passing::{self, FdServer};
use lull_shm_transport::{Segment, ShmTransport};
use lull_tcp_transport::Listener;
use lull_transport::Peer;

use super::containers::Sharing;
use super::job_key::{self, JobKey};
use super::placement::Placement;
use super::readable::until_readable;
use super::{JobInfo, Launcher, Terms, fabric, network, verdict};
use crate::config::WaitMode;
use crate::config::settings::Settings;
use crate::net::router::Router;
use crate::net::watchdog;

const JOB_KEY: &str = "lull-job";

/// A router that reaches no other rank.
pub fn router_to_self(job: &JobInfo) -> io::Result<Router> {
    let shm = ShmTransport::join(Arc::new(Segment::create(1)?), 0, vec![job.rank])?;
    Ok(Router::new(shm, &[job.rank], job.size))
}

/// The ways in that a rank has opened and published.
#[derive(Default)]
struct Listeners {
    listener: Option<Listener>,
    fd_server: Option<FdServer>,
}

/// A rank that is wiring up.
struct Joiner<'a> {
    rank: Peer,
    launcher: &'a Arc<Launcher>,
    settings: &'a Settings,
    mode: WaitMode,
}

/// Waits, in this `mode`, for all the job's ranks to do the same, and gives the router.
pub fn wire_up(job: &'static JobInfo, settings: &Settings, mode: WaitMode) -> io::Result<(Terms, Router)> {
    let JobInfo { rank, launcher: Some(ref launcher), .. } = *job else {
        return Ok((Terms { id: job_key::fresh_id()?, is_crowded: false }, router_to_self(job)?));
    };
    let joiner = Joiner { rank, launcher, settings, mode };
    if rank == 0 {
        let key = JobKey::draw_up(settings.transport, fabric::is_worth_trying(job, settings.transport))?;
        launcher.put(JOB_KEY, key.to_string(), mode)?;
    }
    let mut offer = if job.is_mapped { joiner.offer(&job.first_placement)? } else { Listeners::default() };
    verdict::report(job, launcher, mode)?;
    launcher.barrier(mode)?;
    let key: JobKey = launcher.get(0, JOB_KEY, mode)?.parse()?;
    if key.transport != settings.transport as u8 {
        return Err(io::Error::other("LULL_TRANSPORT differs from rank 0's; give all ranks the same"));
    }
    let verdict = verdict::agree(job, launcher, settings.transport.is_network_only(), mode)?;
    if let Some(placement) = verdict.regrouped {
        // A range of ports may have none to spare.
        drop(offer);
        offer = joiner.offer(job.regrouped.get_or_init(|| placement))?;
        launcher.barrier(mode)?;
    }

    let placement = job.placement();
    let local_peers: Vec<Peer> = placement.local_peers(rank).collect();
    let segment = match launcher.own().filter(|_| verdict.sharing == Sharing::ThroughAgent) {
        Some(agent) => fd_passing::borrow(local_peers.len(), |size| agent.borrow_memory(key.id, size, mode)),
        None => joiner.share_memory(placement, &local_peers, offer.fd_server, &key),
    };
    let segment =
        Arc::new(segment.map_err(|error| io::Error::other(format!("cannot set up shared memory: {error}")))?);
    let place = local_peers.partition_point(|&peer| peer < rank);
    if let Some(node) =
        lull_shm_transport::numa::node_of_caller().filter(|&it| crate::layout::is_bound_to(it))
    {
        segment.place_inbound_on(place, node);
    }
    let mut shm = ShmTransport::join(segment.clone(), place, local_peers.clone())?;
    let is_crowded = placement.is_crowded(key.cores);
    shm.set_crowded(is_crowded);
    if !launcher.is_lull() && local_peers.len() > 1 {
        watchdog::start(segment, place, local_peers.clone())?;
    }
    let mut router = Router::new(shm, &local_peers, job.size);
    if let Some(listener) = offer.listener {
        network::join(&mut router, listener, job, launcher, &key, settings, mode)?;
    }
    Ok((Terms { id: key.id, is_crowded }, router))
}

impl Joiner<'_> {
    /// A barrier must follow.
    fn offer(&self, placement: &Placement) -> io::Result<Listeners> {
        let listen = || network::listen(self.launcher, self.rank, placement, self.settings);
        let listener = placement.has_network.then(listen).transpose()?;
        let mut local_peers = placement.local_peers(self.rank);
        let serves = local_peers.next() == Some(self.rank) && local_peers.next().is_some();
        let fd_server = serves.then(FdServer::open).transpose()?;
        if let Some(fd_server) = &fd_server {
            self.launcher.put(&placement.key("shm", self.rank), fd_server.name().into(), self.mode)?;
        }
        Ok(Listeners { listener, fd_server })
    }

    fn share_memory(
        &self,
        placement: &Placement,
        local_peers: &[Peer],
        fd_server: Option<FdServer>,
        key: &JobKey,
    ) -> io::Result<Segment> {
        let (first, wait) =
            (local_peers[0], |descriptor: BorrowedFd<'_>| until_readable(descriptor, self.mode));
        if first != self.rank {
            let name = self.launcher.get(first, &placement.key("shm", first), self.mode)?;
            return fd_passing::fetch(&name, &key.secret, local_peers.len(), wait);
        }
        let made = Segment::create(local_peers.len()).and_then(|segment| match &fd_server {
            Some(fd_server) => fd_server.serve(&segment, &key.secret, wait).map(|()| segment),
            None => Ok(segment),
        });
        if made.is_err() {
            // Ranks that found it closed would fail too, and might end the job before this one has named the cause.
            std::mem::forget(fd_server);
        }
        made
    }
}
