//! Which hosts a job may use, and which ranks go where.

pub mod allocation;
pub mod list;
pub mod placement;
pub mod rankfile;
pub mod slurm;
pub mod universe;

use std::collections::HashMap;

/// The most ranks in a job, and so also the most hosts and the most slots on one.
pub const MAX_RANKS: u32 = lull_core::MAX_RANKS as u32;
/// The longest name of a host, with its user.
const MAX_NAME: usize = 300;

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub name: String,
    /// `None` if the user gave no count.
    pub slots: Option<u32>,
    pub max_slots: Option<u32>,
}

impl Entry {
    pub fn new(name: impl Into<String>, slots: Option<u32>) -> Self {
        Self { name: name.into(), slots, max_slots: None }
    }
}

/// A host without a count has one.
pub fn count_slots(entries: &[Entry]) -> u32 {
    entries.iter().fold(0, |sum, entry| sum.saturating_add(entry.slots.unwrap_or(1)))
}

/// One entry a host, in order of first mention. A repeat adds its slots, or one if it has no count.
pub fn merge(entries: Vec<Entry>) -> Vec<Entry> {
    let (mut merged, mut index) = (Vec::<Entry>::new(), HashMap::new());
    for entry in entries {
        let position = *index.entry(entry.name.to_ascii_lowercase()).or_insert(merged.len());
        let Some(first) = merged.get_mut(position) else {
            merged.push(entry);
            continue;
        };
        first.slots = Some((first.slots.unwrap_or(1) + entry.slots.unwrap_or(1)).min(MAX_RANKS));
        first.max_slots = first.max_slots.zip(entry.max_slots).map(|(a, b)| a.saturating_add(b));
    }
    merged
}

/// As MPICH reads a list: a name without a count is one slot, and only repeats in a row are joined.
pub fn in_order(entries: Vec<Entry>) -> Vec<Entry> {
    let rows = entries.chunk_by(|one, other| one.name.eq_ignore_ascii_case(&other.name));
    let runs = rows.flat_map(|row| merge(row.to_vec()));
    runs.map(|run| Entry { slots: run.slots.or(Some(1)), ..run }).collect()
}

/// Gives all names of the host called `own_name` the first of them, so that its ranks share memory and cores.
pub fn unite_local(entries: &mut [Entry], own_name: &str) {
    let mut local = entries.iter_mut().filter(|entry| is_local(&entry.name, own_name));
    if let Some(first) = local.next() {
        local.for_each(|entry| entry.name.clone_from(&first.name));
    }
}

/// Whether `name` means the host called `own_name`. No resolver is asked.
pub fn is_local(name: &str, own_name: &str) -> bool {
    let is_short_for =
        |short: &str, long: &str| long.split('.').next().is_some_and(|it| it.eq_ignore_ascii_case(short));
    ["localhost", own_name].iter().any(|local| name.eq_ignore_ascii_case(local))
        || is_short_for(name, own_name)
        || (is_short_for(own_name, name) && name.parse::<std::net::IpAddr>().is_err())
}
