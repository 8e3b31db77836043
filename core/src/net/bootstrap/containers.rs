//! Deciding how the ranks of a host reach each other, which depends on the namespaces that they are in.
//!
//! Each rank publishes its [`Namespaces`], and rank 0 judges them for all.

#![forbid(unsafe_code)]

use std::collections::HashMap;
use std::fmt::Display;
use std::fs;
use std::hash::Hash;
use std::os::unix::fs::MetadataExt;

use lull_transport::above_stdio;

use super::placement::Placement;

/// The most bytes of a host's name that are published.
const MAX_NAME: usize = 64;

/// Three words, each the same in the processes that have a thing in common.
pub struct Namespaces {
    /// The network namespace, and so abstract sockets and loopback.
    network: String,
    /// The user and PID namespaces and the user, and so the way to each other's descriptors below `/proc`.
    processes: String,
    /// The host. It is empty if the launcher has said which that is.
    host: String,
}

/// How the ranks that are placed on one host get their shared memory.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sharing {
    /// From the first of them.
    Direct,
    /// From lull's agent, which is all that they have in common.
    ThroughAgent,
    /// From the first of them, once all have learned a new placement.
    Regrouped,
}

/// The name of this host as a word for the launcher.
pub fn host_word() -> String {
    let name = crate::sys::host_name();
    hex::encode(&name.as_bytes()[..name.len().min(MAX_NAME)])
}

fn namespace(process: impl Display, kind: &str) -> Option<u64> {
    Some(fs::metadata(format!("/proc/{process}/ns/{kind}")).ok()?.ino())
}

/// Whether this process is known to be in the network namespace of that one.
pub fn shares_network_with(process: i32) -> bool {
    namespace(process, "net").is_some_and(|its| Some(its) == namespace("self", "net"))
}

impl Namespaces {
    /// Those of this process, as a value for the launcher.
    pub fn own(with_host: bool) -> String {
        let namespace = |kind| namespace("self", kind).unwrap_or(0);
        let mut text = format!(
            "{}:{}.{}.{}:",
            namespace("net"),
            namespace("pid"),
            namespace("user"),
            nix::unistd::geteuid()
        );
        if with_host {
            // Machines may have one name, and their first namespaces all have the same numbers.
            let boot =
                above_stdio(|| fs::read_to_string("/proc/sys/kernel/random/boot_id")).unwrap_or_default();
            text.extend([&host_word(), boot.trim()]);
        }
        text
    }

    pub fn parse(text: &str) -> Self {
        let mut words = text.split(':').map(String::from);
        let [network, processes, host] = std::array::from_fn(|_| words.next().unwrap_or_default());
        Self { network, processes, host }
    }
}

/// Numbers the distinct items in the order in which they first come.
fn number<T: Eq + Hash>(items: impl Iterator<Item = T>) -> Vec<u32> {
    let mut numbers = HashMap::new();
    let number = |item| {
        let next = numbers.len() as u32;
        *numbers.entry(item).or_insert(next)
    };
    items.map(number).collect()
}

/// How the ranks share memory, and each one's host and network if that is [`Sharing::Regrouped`]. `mapped` is the
/// launcher's placement.
pub fn judge(
    mapped: Option<&Placement>,
    ranks: &[Namespaces],
    is_network_only: bool,
    has_agent: bool,
) -> (Sharing, Vec<[u32; 2]>) {
    let hosts = match mapped {
        Some(placement) => number(placement.machines.iter()),
        None => number(ranks.iter().map(|rank| &rank.host)),
    };
    let mut networks = number(hosts.iter().zip(ranks).map(|(host, rank)| (host, &rank.network)));
    // A rank that sleeps on sockets is rung by an abstract name, so only one without them can share across networks.
    let needs_no_sockets = !is_network_only && hosts.iter().all(|&host| host == 0);
    if needs_no_sockets && networks != hosts {
        if ranks.iter().all(|rank| rank.processes == ranks[0].processes) {
            networks.clone_from(&hosts);
        } else if has_agent {
            return (Sharing::ThroughAgent, Vec::new());
        }
    }
    if mapped.is_some() && networks == hosts {
        return (Sharing::Direct, Vec::new());
    }
    (Sharing::Regrouped, hosts.into_iter().zip(networks).map(Into::into).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judged(machines: Option<&[u32]>, ranks: &str, has_agent: bool) -> (Sharing, Vec<u32>) {
        let ranks: Vec<_> = ranks.split(' ').map(Namespaces::parse).collect();
        let mapped = machines.map(|machines| Placement::of_launcher(machines.into(), 0, false));
        let (sharing, places) = judge(mapped.as_ref(), &ranks, false, has_agent);
        (sharing, places.iter().map(|[_, network]| *network).collect())
    }

    #[test]
    fn ranks_share_memory_wherever_they_can() {
        assert_eq!(judged(Some(&[7, 3, 7]), "n:p: n:p: n:q:", true).0, Sharing::Direct);
        assert_eq!(judged(Some(&[0, 0]), "n:p: m:p:", false).0, Sharing::Direct);
        assert_eq!(judged(Some(&[0, 0]), "n:p: m:q:", true).0, Sharing::ThroughAgent);
    }

    #[test]
    fn otherwise_each_network_counts_as_a_host() {
        assert_eq!(judged(Some(&[0, 0, 0]), "n:p: m:q: n:r:", false), (Sharing::Regrouped, vec![0, 1, 0]));
        assert_eq!(judged(Some(&[0, 0, 1]), "n:p: m:p: n:p:", true), (Sharing::Regrouped, vec![0, 1, 2]));
        assert_eq!(judged(None, "n:p:a n:p:b n:p:a", false), (Sharing::Regrouped, vec![0, 1, 0]));
    }
}
