//! The slots that a job hands down to the jobs that it spawns, the free ones first.

use std::ffi::OsString;

use anyhow::{Context, Result};

use super::{Entry, is_local, list};
use crate::wire::Host;

/// Holds the slots as a list for `--hosts`, in which order and repeats count.
pub const VARIABLE: &str = "LULL_UNIVERSE";
/// Every rank gets the variable, and the kernel limits its size.
const MAX_TEXT: usize = 32 << 10;

/// Runs of slots, each on one host. They are dealt out in order, and then again from the start.
pub struct Universe(Vec<(String, u32)>);

impl Universe {
    /// What is left of `hosts` after `placement`, and then what that has taken.
    pub fn after(hosts: &[Entry], placement: &[Host], own_name: &str) -> Self {
        let mut taken = vec![0; hosts.len()];
        placement.iter().for_each(|&host| taken[host as usize] += 1);
        // The rank that spawns may be on another host, where `localhost` means something else.
        let name =
            |host: &Entry| if is_local(&host.name, own_name) { own_name } else { &host.name }.to_owned();
        let counts =
            || hosts.iter().zip(&taken).map(|(host, &taken)| (name(host), host.slots.unwrap_or(1), taken));
        let free = counts().map(|(name, slots, taken)| (name, slots.saturating_sub(taken)));
        let used = counts().map(|(name, slots, taken)| (name, slots.min(taken)));
        Self(free.chain(used).filter(|run| run.1 > 0).collect())
    }

    /// That of the job which this process belongs to, if it has one.
    pub fn inherited() -> Result<Option<Self>> {
        let Ok(text) = std::env::var(VARIABLE) else { return Ok(None) };
        let entries = list::parse_list(&text).context(VARIABLE)?;
        Ok(Some(Self(entries.into_iter().map(|entry| (entry.name, entry.slots.unwrap_or(1))).collect())))
    }

    /// Moves the first `count` slots to the end.
    pub fn skip(&mut self, count: usize) {
        let mut count = count % self.0.iter().map(|run| run.1 as usize).sum::<usize>();
        let mut whole = 0;
        while let Some(rest) = count.checked_sub(self.0[whole].1 as usize) {
            (count, whole) = (rest, whole + 1);
        }
        self.0.rotate_left(whole);
        if count > 0 {
            self.0[0].1 -= count as u32;
            self.0.push((self.0[0].0.clone(), count as u32));
        }
    }

    /// The hosts of the next `count` ranks.
    pub fn deal(&mut self, count: usize) -> Vec<String> {
        let slots = self.0.iter().flat_map(|(name, slots)| std::iter::repeat_n(name, *slots as usize));
        let dealt = slots.cycle().take(count).cloned().collect();
        self.skip(count);
        dealt
    }

    /// The variable for ranks, with as many of the runs as fit.
    pub fn variable(&self) -> (OsString, OsString) {
        let mut text = String::new();
        for (name, slots) in &self.0 {
            if text.len() < MAX_TEXT {
                text += &format!("{name} slots={slots},");
            }
        }
        (VARIABLE.into(), text.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn free_slots_come_first_and_dealing_goes_round() {
        let mut universe = Universe::after(&list::parse_list("localhost:3,b:2,c").unwrap(), &[0, 1], "a");
        assert_eq!(universe.deal(1).concat(), "a");
        assert_eq!(universe.deal(7).concat(), "abcabaa");
        universe.skip(6 * 1000 + 1);
        assert_eq!(universe.deal(3).concat(), "cab");
        assert_eq!(list::parse_list(universe.variable().1.to_str().unwrap()).unwrap()[0].name, "a");
    }
}
