//! Which ranks of a communicator share a host.

use std::collections::HashMap;

/// Where the ranks of a communicator run. Every rank holds the same one.
#[derive(Clone, Debug)]
pub struct Placement {
    /// Empty when all ranks share a host or none do, since no algorithm gains from knowing more then.
    hosts: Vec<Vec<u32>>,
    crowded: bool,
}

impl Placement {
    /// `crowded` means that ranks outnumber cores, and must be the same on every rank.
    pub fn new(host_of_each_rank: &[u32], crowded: bool) -> Self {
        let mut hosts: HashMap<u32, Vec<u32>> = HashMap::new();
        for (rank, &host) in (0..).zip(host_of_each_rank) {
            hosts.entry(host).or_default().push(rank);
        }
        Self { hosts: hosts.into_values().collect(), crowded }
    }

    /// Whether ranks outnumber cores.
    pub fn is_crowded(&self) -> bool {
        self.crowded
    }

    /// The number of hosts.
    pub fn host_count(&self) -> usize {
        self.hosts.len()
    }
}
