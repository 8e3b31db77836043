//! Deciding, for the whole job, whether the network is a fabric or TCP.
//!
//! It is a fabric if all ranks can open the same provider, and neighbouring hosts reach each other over it. Unless rank 0
//! has an adapter, or the user asks for libfabric, nobody loads that or waits for anyone.

#![forbid(unsafe_code)]

use std::io::{self, Write};
use std::net::IpAddr;

use lull_rdma_transport::{Choice, Fabric, RdmaTransport, has_adapter};
use lull_tcp_transport::{Listener, Options, TcpTransport};

use super::network::unreachable;
use super::{JobInfo, Launcher};
use crate::config::settings::Settings;
use crate::config::{TransportChoice, WaitMode};
use crate::net::network::NetworkTransport;
use crate::sys::{RankAndHost, without_signals};

const NO_ADAPTER: &str = "has no RDMA adapter";
/// So many bytes, with their key and in hexadecimal, fit in the 1 KiB that Slurm allows a line.
const LONGEST_REPORT: usize = 400;

/// What a rank has, or why the job cannot use a fabric.
type Report = Result<String, String>;

/// Whether rank 0 should have all ranks try.
pub fn is_worth_trying(job: &JobInfo, transport: TransportChoice) -> bool {
    match transport {
        TransportChoice::Auto => (!job.is_mapped || job.first_placement.has_network) && has_adapter(),
        chosen => chosen == TransportChoice::Ofi,
    }
}

/// The error says what the caller does, as in "has no RDMA adapter".
fn open(transport: TransportChoice, addresses: Vec<IpAddr>, ranks: usize) -> Result<Fabric, String> {
    let needs_adapter = transport == TransportChoice::Auto;
    if needs_adapter && !has_adapter() {
        return Err(NO_ADAPTER.into());
    }
    // A provider may start threads.
    without_signals(|| Fabric::open(&Choice { needs_adapter, addresses, ranks, naps: false }))
        .map_err(|error| format!("cannot use libfabric: {error}"))
}

/// What a rank on this host would use between hosts, and why, if the transport were `auto` or else `ofi`.
pub fn describe(is_auto: bool) -> String {
    let options = Settings::from_environment().map_or_else(|_| Options::default(), |it| it.network);
    let transport = if is_auto { TransportChoice::Auto } else { TransportChoice::Ofi };
    let addresses = Listener::addresses(&options).map_err(|error| format!("cannot listen: {error}"));
    match addresses.and_then(|addresses| open(transport, addresses, 2)) {
        Ok(fabric) if is_auto => format!("{}, if all hosts have it", fabric.provider()),
        Ok(fabric) => fabric.provider().to_string(),
        Err(cause) => format!("{}, since this host {cause}", if is_auto { "TCP" } else { "nothing" }),
    }
}

/// A rank that takes part in the decision.
pub struct Voter<'a> {
    pub job: &'a JobInfo,
    pub launcher: &'a Launcher,
    pub settings: &'a Settings,
    pub mode: WaitMode,
}

impl Voter<'_> {
    /// Gives the transport. All ranks call it, and `tcp` has carried no frame. If they try a fabric, `addresses` are those
    /// of its listener.
    pub fn choose(&self, tcp: TcpTransport, addresses: Option<Vec<IpAddr>>) -> io::Result<NetworkTransport> {
        let (network, outcome) = match (addresses, self.settings.transport) {
            (Some(addresses), _) => self.try_fabric(tcp, addresses)?,
            (None, TransportChoice::Auto) => {
                (NetworkTransport::Tcp(tcp), Err(format!("{RankAndHost} {NO_ADAPTER}")))
            }
            _ => (NetworkTransport::Tcp(tcp), Err("that was asked for".into())),
        };
        let text = match (outcome, self.settings.transport) {
            (Err(cause), TransportChoice::Ofi) => {
                return Err(io::Error::other(format!("the transport is ofi, but {cause}")));
            }
            (Err(cause), _) => format!("TCP, since {cause}"),
            (Ok(provider), TransportChoice::Auto) => format!("{provider}, since all hosts have it"),
            (Ok(provider), _) => provider,
        };
        if self.settings.is_verbose && self.job.rank == 0 {
            let _nowhere_to_report =
                io::stderr().write_all(format!("lull: the network is {text}\n").as_bytes());
        }
        Ok(network)
    }

    fn try_fabric(
        &self,
        tcp: TcpTransport,
        addresses: Vec<IpAddr>,
    ) -> io::Result<(NetworkTransport, Report)> {
        let JobInfo { rank, size, .. } = *self.job;
        let fabric =
            open(self.settings.transport, addresses, size).map_err(|cause| format!("{RankAndHost} {cause}"));
        let name = fabric.as_ref().map(|fabric| fabric.provider().name.clone()).map_err(String::clone);
        let fabric = match self.agree("provider", name)?.and(fabric) {
            Ok(fabric) => fabric,
            Err(cause) => return Ok((NetworkTransport::Tcp(tcp), Err(cause))),
        };
        let (provider, timeout) = (fabric.provider().to_string(), self.settings.network.link_timeout);
        let mut rdma = RdmaTransport::new(fabric, tcp, rank, size, timeout)?;
        let unreached = rdma
            .open_connections(&self.job.placement().neighbours(rank))
            .map_err(|error| io::Error::other(unreachable(self.job, &error)))?;
        let report = unreached.map(|error| format!("{RankAndHost} {}", unreachable(self.job, &error)));
        Ok(match self.agree("reach", report.map_or(Ok(String::new()), Err))? {
            Ok(_) => (NetworkTransport::Rdma(Box::new(rdma)), Ok(provider)),
            Err(cause) => (NetworkTransport::Tcp(rdma.into_tcp()), Err(cause)),
        })
    }

    /// Gives what all ranks report, or the first reason against.
    fn agree(&self, topic: &str, own: Report) -> io::Result<Report> {
        let Self { job, launcher, mode, .. } = *self;
        let (key_of, verdict_key) = (|rank| format!("lull-{topic}-{rank}"), format!("lull-{topic}"));
        launcher.put(&key_of(job.rank), encode(&own), mode)?;
        launcher.barrier(mode)?;
        if job.rank == 0 {
            let mut verdict = own;
            for rank in 1..job.size {
                let Ok(first) = &verdict else { break };
                match decode(&launcher.get(rank, &key_of(rank), mode)?) {
                    Ok(other) if other == *first => {}
                    Ok(other) => {
                        let cure = "choose one with FI_PROVIDER";
                        verdict = Err(format!(
                            "rank 0 has the {topic} {first} and rank {rank} has {other}; {cure}"
                        ));
                    }
                    against => verdict = against,
                }
            }
            launcher.put(&verdict_key, encode(&verdict), mode)?;
        }
        launcher.barrier(mode)?;
        launcher.get(0, &verdict_key, mode).map(|text| decode(&text))
    }
}

fn encode(report: &Report) -> String {
    let (Ok(text) | Err(text)) = report;
    let sign = if report.is_ok() { '+' } else { '-' };
    format!("{sign}{}", hex::encode(&text[..text.floor_char_boundary(LONGEST_REPORT)]))
}

fn decode(value: &str) -> Report {
    let bytes = value.get(1..).and_then(|digits| hex::decode(digits).ok()).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes).into();
    if value.starts_with('+') { Ok(text) } else { Err(text) }
}
