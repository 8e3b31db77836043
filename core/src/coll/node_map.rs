//! Which ranks of a communicator share a host.

#![forbid(unsafe_code)]

use std::collections::HashMap;
use std::ops::Range;

use super::selection::Forced;

/// Where the ranks of a communicator run. Every rank holds the same one.
#[derive(Clone, Debug)]
pub struct NodeMap {
    /// Absent when all ranks share a host or none do, since there is no hierarchy to use then.
    pub(super) hosts: Option<Hosts>,
    /// All ranks share a host, and they outnumber its cores.
    pub(super) crowded_on_one_host: bool,
    pub(super) crowded: bool,
    pub(super) networked: bool,
    pub(super) forced: Forced,
}

impl NodeMap {
    /// `crowded` means that ranks outnumber cores, and must be the same on every rank.
    pub fn new(host_of_each_rank: &[u32], crowded: bool) -> Self {
        let networked = host_of_each_rank.windows(2).any(|pair| pair[0] != pair[1]);
        let hosts = networked.then(|| Hosts::new(host_of_each_rank));
        Self {
            hosts: hosts.filter(|hosts| hosts.widest > 1),
            crowded_on_one_host: crowded && !networked,
            crowded,
            networked,
            forced: Forced::by_user(),
        }
    }

    /// Whether ranks that share a host may use a collective area.
    #[inline]
    pub(crate) fn allows_areas(&self) -> bool {
        self.forced.is_empty() && (!self.networked || self.hosts.is_some())
    }

    #[inline]
    pub(crate) fn is_one_host(&self) -> bool {
        !self.networked
    }

    pub(crate) fn is_crowded(&self) -> bool {
        self.crowded
    }

    /// How many of so many `ranks` are on the host of `rank`, itself included.
    pub(crate) fn ranks_beside(&self, rank: usize, ranks: usize) -> usize {
        match &self.hosts {
            Some(hosts) => hosts.span(hosts.locate(rank).0).len(),
            None if self.networked => 1,
            None => ranks,
        }
    }
}

/// The ranks of each host. Hosts are numbered in the order of their lowest ranks.
#[derive(Clone, Debug)]
pub(super) struct Hosts {
    /// All ranks, host by host.
    pub order: Vec<u32>,
    /// The lowest rank of each host.
    pub leaders: Vec<u32>,
    /// The most ranks that one host has.
    pub widest: usize,
    /// Whether each host holds consecutive ranks.
    pub consecutive: bool,
    /// Where each host begins in `order`, and where the last one ends.
    starts: Vec<u32>,
    /// Each rank's host, and its position among that host's ranks.
    positions: Vec<(u32, u32)>,
}

impl Hosts {
    fn new(host_of_each_rank: &[u32]) -> Self {
        let mut numbers = HashMap::new();
        let mut members: Vec<Vec<u32>> = Vec::new();
        let mut positions = Vec::with_capacity(host_of_each_rank.len());
        for (rank, name) in (0..).zip(host_of_each_rank) {
            let host = *numbers.entry(name).or_insert_with(|| {
                members.push(Vec::new());
                members.len() - 1
            });
            positions.push((host as u32, members[host].len() as u32));
            members[host].push(rank);
        }
        let mut starts = vec![0];
        starts.extend(members.iter().scan(0, |end, ranks| {
            *end += ranks.len() as u32;
            Some(*end)
        }));
        let order = members.concat();
        Self {
            leaders: members.iter().map(|ranks| ranks[0]).collect(),
            widest: members.iter().map(Vec::len).max().unwrap_or(0),
            consecutive: order.is_sorted(),
            order,
            starts,
            positions,
        }
    }

    /// The host of `rank`, and its position among that host's ranks.
    pub fn locate(&self, rank: usize) -> (usize, usize) {
        let (host, position) = self.positions[rank];
        (host as usize, position as usize)
    }

    /// The part of `order` that `host` fills.
    pub fn span(&self, host: usize) -> Range<usize> {
        self.starts[host] as usize..self.starts[host + 1] as usize
    }

    /// The ranks at some positions of `order`.
    pub fn ranks(&self, span: Range<usize>) -> impl DoubleEndedIterator<Item = usize> {
        self.order[span].iter().map(|&rank| rank as usize)
    }
}
