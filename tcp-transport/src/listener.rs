//! The sockets on which a rank listens.

#![forbid(unsafe_code)]

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::str::FromStr;
use std::time::Duration;
use std::{fmt, io};

use ipnet::IpNet;
use mio::net::TcpListener;

use crate::business_card::{self, MAX_ADDRESSES};
use crate::interfaces::{Interfaces, local_addresses};
use crate::socket;

/// Where to listen, and how patient to be.
#[derive(Clone, Debug)]
pub struct Options {
    /// Listen on loopback alone, whatever `interfaces` says, because the job has one host.
    pub loopback_only: bool,
    /// The interfaces to listen on; by default, all.
    pub interfaces: Option<Interfaces>,
    /// The ports to choose from; by default the kernel chooses.
    pub ports: Option<PortRange>,
    /// How long a peer's *kernel* may stay silent before the link counts as cut. A third of it is how long a
    /// connection may take to say who it is.
    pub link_timeout: Duration,
    /// How many peers may call while this rank does not answer.
    pub callers: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            loopback_only: false,
            interfaces: None,
            ports: None,
            link_timeout: Duration::from_secs(30),
            callers: 0,
        }
    }
}

/// Ports, written `FIRST-LAST`, `FIRST:LAST` or as a single one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PortRange {
    first: u16,
    last: u16,
}

impl FromStr for PortRange {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (first, last) = text.split_once(['-', ':']).unwrap_or((text, text));
        match (first.trim().parse(), last.trim().parse()) {
            (Ok(first), Ok(last)) if 0 < first && first <= last => Ok(Self { first, last }),
            _ => Err(format!("`{text}` is not a range of ports from 1 to 65535, like 50000-50100")),
        }
    }
}

impl fmt::Display for PortRange {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}-{}", self.first, self.last)
    }
}

/// A rank's listening sockets, one or more for each address. The kernel queues callers until the transport is polled.
pub struct Listener {
    pub(crate) sockets: Vec<TcpListener>,
    /// All of this host's addresses, chosen or not.
    pub(crate) own: Vec<IpNet>,
    pub(crate) link_timeout: Duration,
    card: String,
}

impl Listener {
    /// The addresses that it would listen on, the preferred first.
    pub fn addresses(options: &Options) -> io::Result<Vec<IpAddr>> {
        let local = local_addresses()?;
        if options.loopback_only && !local.iter().any(|address| address.net.addr().is_loopback()) {
            let cause = "loopback is down; raise it with `ip link set lo up`";
            return Err(io::Error::new(io::ErrorKind::NetworkDown, cause));
        }
        Ok(match &options.interfaces {
            _ if options.loopback_only => vec![Ipv4Addr::LOCALHOST.into()],
            Some(interfaces) => interfaces.select(&local)?,
            None => {
                let outward = local.iter().map(|address| address.net.addr()).filter(|ip| !ip.is_loopback());
                outward.take(MAX_ADDRESSES - 1).chain([Ipv4Addr::LOCALHOST.into()]).collect()
            }
        })
    }

    /// Starts to listen.
    pub fn bind(options: &Options) -> io::Result<Self> {
        let (ips, local) = (Self::addresses(options)?, local_addresses()?);
        let (mut sockets, mut unavailable) = (Vec::new(), None);
        for ip in ips.into_iter().take(MAX_ADDRESSES) {
            match listen(ip, options.ports) {
                Ok(socket) => sockets.push(socket),
                // An IPv6 address cannot be used while the kernel checks that it is unique.
                Err(error) if error.kind() == io::ErrorKind::AddrNotAvailable => unavailable = Some(error),
                Err(error) => return Err(error),
            }
        }
        if let Some(error) = unavailable.filter(|_| sockets.is_empty()) {
            return Err(error);
        }
        let addresses = sockets.iter().map(TcpListener::local_addr).collect::<io::Result<Vec<_>>>()?;
        let siblings: Vec<_> =
            sockets.iter().flat_map(|first| socket::siblings(first, options.callers)).collect();
        sockets.extend(siblings);
        let own = local.iter().map(|address| address.net).collect();
        Ok(Self { sockets, own, link_timeout: options.link_timeout, card: business_card::write(&addresses) })
    }

    /// What a peer needs to call this rank: under 1,000 characters, none of them a space or `=`.
    pub fn card(&self) -> &str {
        &self.card
    }
}

fn listen(ip: IpAddr, ports: Option<PortRange>) -> io::Result<TcpListener> {
    let explain = |error: io::Error| io::Error::new(error.kind(), format!("cannot listen on {ip}: {error}"));
    let Some(ports) = ports else {
        return socket::listen(SocketAddr::new(ip, 0)).map_err(explain);
    };
    // Two ranks that try one port at the same moment can both be refused, hence the further passes.
    for port in (0..3).flat_map(|_| ports.first..=ports.last) {
        match socket::listen(SocketAddr::new(ip, port)) {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => {}
            outcome => return outcome.map_err(explain),
        }
    }
    let message = format!("all of the ports {ports} are taken; the range needs one for each rank of a host");
    Err(explain(io::Error::new(io::ErrorKind::AddrInUse, message)))
}
