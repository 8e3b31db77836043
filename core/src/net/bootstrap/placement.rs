//! Where each rank of a job runs.

#![forbid(unsafe_code)]

use lull_transport::Peer;

pub struct Placement {
    /// Each rank's host, whether or not its ranks share memory.
    pub(super) machines: Vec<u32>,
    /// A number that the ranks which share memory have in common. To all else in lull, that is their host.
    pub hosts: Vec<u32>,
    /// How many ranks run on this one's host, whether or not they share memory.
    pub ranks_on_host: usize,
    /// Whether loopback does not join all ranks.
    pub is_spread: bool,
    /// Whether some ranks reach each other through sockets.
    pub has_network: bool,
    /// Whether rank 0 has drawn it up, rather than the launcher.
    pub(super) is_regrouped: bool,
}

fn count_beside(machines: &[u32], rank: Peer) -> usize {
    machines.iter().filter(|&&machine| machine == machines[rank]).count()
}

impl Placement {
    /// As seen by `rank`, from each rank's host.
    pub(super) fn of_launcher(machines: Vec<u32>, rank: Peer, is_network_only: bool) -> Self {
        Self { is_regrouped: false, ..Self::regrouped(machines.clone(), machines, rank, is_network_only) }
    }

    /// The same, with a number that the ranks of a host have in common if they can share memory.
    pub(super) fn regrouped(machines: Vec<u32>, groups: Vec<u32>, rank: Peer, is_network_only: bool) -> Self {
        let differ = |numbers: &[u32]| numbers.iter().any(|&number| number != numbers[rank]);
        let is_spread = differ(&groups);
        let hosts = if is_network_only { (0..groups.len() as u32).collect() } else { groups };
        let ranks_on_host = count_beside(&machines, rank);
        Self { has_network: differ(&hosts), machines, hosts, ranks_on_host, is_spread, is_regrouped: true }
    }

    /// Whether the ranks on rank 0's host outnumber its `cores`.
    pub(super) fn is_crowded(&self, cores: usize) -> bool {
        count_beside(&self.machines, 0) > cores
    }

    /// The ranks that share memory with `rank`, which is among them.
    pub fn local_peers(&self, rank: Peer) -> impl Iterator<Item = Peer> {
        (0..self.hosts.len()).filter(move |&peer| self.hosts[peer] == self.hosts[rank])
    }

    /// If `rank` is the first of its host, the first ranks of the hosts before and after its own, in a ring.
    pub(super) fn neighbours(&self, rank: Peer) -> Vec<Peer> {
        let mut seen = rustc_hash::FxHashSet::default();
        let firsts: Vec<Peer> = (0..self.hosts.len()).filter(|&peer| seen.insert(self.hosts[peer])).collect();
        let Ok(own) = firsts.binary_search(&rank) else { return Vec::new() };
        let mut both = [firsts.len() - 1, 1].map(|step| firsts[(own + step) % firsts.len()]).to_vec();
        both.dedup();
        both.retain(|&peer| peer != rank);
        both
    }

    /// The key under which `rank` publishes its `item` for this placement.
    pub(super) fn key(&self, item: &str, rank: Peer) -> String {
        format!("lull-{item}{}-{rank}", if self.is_regrouped { "2" } else { "" })
    }
}
