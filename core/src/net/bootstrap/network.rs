//! Publishing where this rank listens, and looking up where others do.

#![forbid(unsafe_code)]

use std::io;
use std::sync::Arc;

use lull_tcp_transport::{Listener, Options, TcpTransport};
use lull_transport::{Peer, TransportError};
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use super::containers::host_word;
use super::fabric::Voter;
use super::job_key::JobKey;
use super::placement::Placement;
use super::readable::until_readable;
use super::{JobInfo, Launcher};
use crate::config::WaitMode;
use crate::config::settings::Settings;
use crate::net::Router;

/// For listeners, pollers and doorbells.
const OWN_DESCRIPTORS: usize = 32;

/// Starts to listen, and publishes the business card and the name of this rank's host. A barrier must follow.
pub fn listen(
    launcher: &Launcher,
    rank: Peer,
    placement: &Placement,
    settings: &Settings,
) -> io::Result<Listener> {
    let options = options_for(rank, placement, settings);
    make_room_for(options.callers);
    let listener = Listener::bind(&options)?;
    launcher.put(
        &placement.key("tcp", rank),
        format!("{}@{}", listener.card(), host_word()),
        settings.wait,
    )?;
    Ok(listener)
}

fn options_for(rank: Peer, placement: &Placement, settings: &Settings) -> Options {
    let callers = placement.hosts.len() - placement.local_peers(rank).count();
    Options { loopback_only: !placement.is_spread, callers, ..settings.network.clone() }
}

/// Raises the soft limit on descriptors, if sockets to this many peers could take more than half of it.
fn make_room_for(peers: usize) {
    // Two ranks that dial at once have two connections for a moment.
    let needed = (2 * peers + OWN_DESCRIPTORS) as u64;
    if let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE)
        && needed > soft / 2
    {
        // Running out is reported where it happens.
        let _ = setrlimit(Resource::RLIMIT_NOFILE, hard.min(soft + needed), hard);
    }
}

/// Gives the router a transport, which asks the launcher for a peer's business card when it first sends to it.
///
/// Other launchers than lull's may not notice that a host is lost, so under those the hosts are linked in a ring.
pub fn join(
    router: &mut Router,
    listener: Listener,
    job: &'static JobInfo,
    launcher: &Arc<Launcher>,
    key: &JobKey,
    settings: &Settings,
    mode: WaitMode,
) -> io::Result<()> {
    let ring = (!launcher.is_lull()).then(|| job.placement().neighbours(job.rank));
    let asked = launcher.clone();
    let cards = Box::new(move |peer| Ok(look_up(job, &asked, peer)?.0));
    let mut tcp = TcpTransport::new(listener, job.rank, job.size, key.secret, cards)?;
    if let Some(neighbours) = &ring {
        tcp.report_ends(true);
        tcp.open_connections(neighbours, |descriptor| until_readable(descriptor, mode))
            .map_err(|error| io::Error::other(unreachable(job, &error)))?;
    }
    let options = options_for(job.rank, job.placement(), settings);
    let fabric = key.tries_fabric.then(|| {
        // A provider may take a descriptor for each peer too.
        make_room_for(options.callers);
        Listener::addresses(&options)
    });
    router.add_network(Voter { job, launcher, settings, mode }.choose(tcp, fabric.transpose()?)?)?;
    ring.inspect(|neighbours| router.guard(neighbours));
    Ok(())
}

/// What to say of a link to a rank of this job that has failed.
pub fn unreachable(job: &JobInfo, &TransportError { peer, ref cause }: &TransportError) -> String {
    if peer == job.rank {
        return cause.to_string();
    }
    let word = job.launcher.as_ref().and_then(|launcher| look_up(job, launcher, peer).ok());
    let name = word.and_then(|(_, word)| hex::decode(word).ok());
    let host = name.map(|name| format!(" on {}", String::from_utf8_lossy(&name))).unwrap_or_default();
    let Placement { machines, is_spread, .. } = job.placement();
    let is_next_door = *is_spread && job.placement().is_regrouped && machines[peer] == machines[job.rank];
    let cure =
        if is_next_door { "; if the two are in containers, give those a network in common" } else { "" };
    format!("cannot reach rank {peer}{host}: {cause}{cure}")
}

fn look_up(job: &JobInfo, launcher: &Launcher, peer: Peer) -> io::Result<(String, String)> {
    let value = launcher.get(peer, &job.placement().key("tcp", peer), WaitMode::Block)?;
    let (card, host) = value.split_once('@').unwrap_or((&value, ""));
    Ok((card.into(), host.into()))
}
