//! Dealing ranks out to hosts.

use std::collections::HashMap;

use anyhow::{Result, ensure};

use super::Entry;
use crate::wire::Host;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Order {
    /// Fill each host's slots before going to the next
    #[value(aliases = ["slot", "core"])]
    Block,
    /// One rank to each host in turn
    #[value(aliases = ["node", "cyclic"])]
    RoundRobin,
    /// As many to each host as by round-robin, but in a row
    Balanced,
    /// Block, or balanced if there are more ranks than slots
    Packed,
}

/// The index in `hosts` for each of `size` ranks. The hosts that get any come first in the list.
///
/// If no host has a count of slots, they share the ranks evenly. When the slots run out, dealing starts
/// again from the first host, and passes over those that have reached their `max_slots`.
pub fn place(hosts: &[Entry], size: u32, order: Order) -> Result<Vec<Host>> {
    let order = match order {
        Order::Packed if size > super::count_slots(hosts) => Order::Balanced,
        Order::Packed => Order::Block,
        order => order,
    };
    let count = hosts.len() as u32;
    let uncounted = hosts.iter().all(|host| host.slots.is_none());
    let share = |index| if uncounted { size / count + u32::from(index < size % count) } else { 1 };
    let mut room: Vec<u32> = hosts.iter().map(|host| host.max_slots.unwrap_or(u32::MAX)).collect();
    let mut open: Vec<Host> = (0..count).collect();
    let mut placed = Vec::with_capacity(size as usize);
    while placed.len() < size as usize {
        open.retain(|&host| room[host as usize] > 0);
        ensure!(!open.is_empty(), "max_slots leaves room for only {} of the {size} ranks", placed.len());
        let slots = |host: Host| hosts[host as usize].slots.unwrap_or(share(host)).min(room[host as usize]);
        let mut round: Vec<(Host, u32)> = open.iter().map(|&host| (host, slots(host))).collect();
        while placed.len() < size as usize && !round.is_empty() {
            round.retain_mut(|(host, slots)| {
                let turn = if order == Order::Block { *slots } else { 1.min(*slots) };
                placed.extend(std::iter::repeat_n(*host, (turn as usize).min(size as usize - placed.len())));
                room[*host as usize] -= turn;
                *slots -= turn;
                *slots > 0
            });
        }
    }
    if order == Order::Balanced {
        placed.sort_unstable();
    }
    Ok(placed)
}

/// Sorts [merged](super::merge) hosts by their first rank, and gives the index of each rank's host.
pub fn number(mut hosts: Vec<Entry>, names: &[&str]) -> (Vec<Entry>, Vec<Host>) {
    let (mut numbers, mut ranks) = (HashMap::new(), Vec::with_capacity(names.len()));
    for run in names.chunk_by(PartialEq::eq) {
        let next = numbers.len() as Host;
        ranks.resize(ranks.len() + run.len(), *numbers.entry(run[0].to_ascii_lowercase()).or_insert(next));
    }
    hosts.sort_by_cached_key(|host| numbers.get(&host.name.to_ascii_lowercase()).map_or(Host::MAX, |&it| it));
    (hosts, ranks)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hosts::list::parse_list;

    #[test]
    fn ranks_go_where_the_manual_says() {
        for (hosts, order, expected) in [
            ("a,b", Order::Block, &[0, 0, 0, 1, 1][..]),
            ("a,b,c", Order::Block, &[0, 1]),
            ("a,b", Order::RoundRobin, &[0, 1, 0, 1, 0]),
            ("a,b:3", Order::Block, &[0, 1, 1, 1, 0, 1]),
            ("a:3,b", Order::RoundRobin, &[0, 1, 0, 0, 0, 1]),
            ("a:8,b:8", Order::Block, &[0, 0, 0]),
            ("a:8,b:8", Order::Balanced, &[0, 0, 1]),
            ("a:2,b:2", Order::Packed, &[0, 0]),
            ("a:2,b:2", Order::Packed, &[0, 0, 0, 1, 1, 1]),
            ("a max_slots=1,b:2", Order::Block, &[0, 1, 1, 1, 1]),
        ] {
            assert_eq!(place(&parse_list(hosts).unwrap(), expected.len() as u32, order).unwrap(), expected);
        }
        assert!(place(&parse_list("a max_slots=2").unwrap(), 3, Order::Block).is_err());
    }
}
