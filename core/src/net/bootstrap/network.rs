//! Publishing where this rank listens, and looking up where others do.

#![forbid(unsafe_code)]

use std::io;
use std::sync::Arc;

use lull_tcp_transport::{Listener, Options, Secret, TcpTransport};
use lull_transport::Peer;
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use super::PmiClient;
use crate::config::WaitMode;
use crate::config::settings::Settings;
use crate::net::network::NetworkTransport;

/// The most bytes of a host's name that are published, so that name and business card fit in one value.
const MAX_NAME: usize = 64;
/// For listeners, pollers and doorbells.
const OWN_DESCRIPTORS: usize = 32;

/// Starts to listen, and publishes the business card and the name of this rank's host. A barrier must follow.
pub fn listen(
    launcher: &PmiClient,
    rank: Peer,
    has_one_host: bool,
    settings: &Settings,
) -> io::Result<Listener> {
    let listener = Listener::bind(&Options { loopback_only: has_one_host, ..settings.network.clone() })?;
    let host = crate::sys::host_name();
    let host = hex::encode(&host.as_bytes()[..host.len().min(MAX_NAME)]);
    launcher.put(&key(rank), format!("{}@{host}", listener.card()), settings.wait)?;
    Ok(listener)
}

/// Raises the soft limit on descriptors, if sockets to this many peers could take more than half of it.
pub fn make_room_for(peers: usize) {
    // Two ranks that dial at once have two connections for a moment.
    let needed = (2 * peers + OWN_DESCRIPTORS) as u64;
    if let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE)
        && needed > soft / 2
    {
        // Running out is reported where it happens.
        let _ = setrlimit(Resource::RLIMIT_NOFILE, hard.min(soft + needed), hard);
    }
}

/// The transport, which asks the launcher for a peer's business card when it first sends to it.
pub fn transport(
    listener: Listener,
    launcher: Arc<PmiClient>,
    rank: Peer,
    size: usize,
    secret: Secret,
) -> io::Result<NetworkTransport> {
    lull_shm_transport::fd_passing::check_can_use_sockets()?;
    TcpTransport::new(listener, rank, size, secret, Box::new(move |peer| Ok(look_up(&launcher, peer)?.0)))
        .map(NetworkTransport::Tcp)
}

/// The name of the host of a peer that listens.
pub fn host_name(launcher: &PmiClient, peer: Peer) -> Option<String> {
    let name = hex::decode(look_up(launcher, peer).ok()?.1).ok()?;
    Some(String::from_utf8_lossy(&name).into_owned())
}

fn look_up(launcher: &PmiClient, peer: Peer) -> io::Result<(String, String)> {
    let value = launcher.get(&key(peer), WaitMode::Block)?;
    let (card, host) = value.split_once('@').unwrap_or((&value, ""));
    Ok((card.into(), host.into()))
}

fn key(rank: Peer) -> String {
    format!("lull-tcp-{rank}")
}
