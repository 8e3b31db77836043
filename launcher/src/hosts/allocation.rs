//! The hosts that a batch system has given to the job in which the launcher runs.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::{Entry, list, slurm};

/// Systems that lull knows only by a file with a line for each slot.
const NODE_FILES: [&str; 3] = ["COBALT_NODEFILE", "LOADL_HOSTFILE", "OAR_NODEFILE"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum System {
    Slurm,
    /// PBS Professional, OpenPBS or Torque.
    Pbs,
    Lsf,
    GridEngine,
    /// With the variable that names its file.
    Other(&'static str),
}

/// The value of a variable, unless it is blank.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

impl System {
    /// Slurm comes first, since it can set PBS's variables for the sake of old scripts.
    pub fn present() -> Option<Self> {
        let marks = [
            ("PBS_NODEFILE", Self::Pbs),
            ("LSB_MCPU_HOSTS", Self::Lsf),
            ("LSB_DJOB_HOSTFILE", Self::Lsf),
            ("LSB_HOSTS", Self::Lsf),
            ("PE_HOSTFILE", Self::GridEngine),
        ];
        let mut marks = marks.into_iter().chain(NODE_FILES.map(|name| (name, Self::Other(name))));
        let marked = || marks.find(|(name, _)| variable(name).is_some()).map(|(_, system)| system);
        slurm::in_allocation().then_some(Self::Slurm).or_else(marked)
    }

    /// Runs of slots, in the order of the ranks. A host may come up again.
    pub fn hosts(self) -> Result<Vec<Entry>> {
        let mut entries = match self {
            Self::Slurm => slurm::hosts()?,
            Self::Pbs => file("PBS_NODEFILE", list::read_file)?,
            Self::Lsf => lsf_hosts()?,
            Self::GridEngine => file("PE_HOSTFILE", |path| grid_engine_hosts(&list::read_bytes(path)?))?,
            Self::Other(name) => file(name, list::read_file)?,
        };
        if self != Self::Slurm {
            entries.iter_mut().for_each(|entry| entry.slots = entry.slots.or(Some(1)));
        }
        Ok(entries)
    }
}

fn file(name: &'static str, read: impl FnOnce(&Path) -> Result<Vec<Entry>>) -> Result<Vec<Entry>> {
    read(std::env::var_os(name).unwrap_or_default().as_ref()).context(name)
}

fn lsf_hosts() -> Result<Vec<Entry>> {
    // Only the first file follows a job's task geometry. The files exist only on the job's first host.
    let exists = |name| variable(name).is_some_and(|path| Path::new(&path).exists());
    if exists("LSB_DJOB_RANKFILE") {
        file("LSB_DJOB_RANKFILE", list::read_file)
    } else if let Some(pairs) = variable("LSB_MCPU_HOSTS") {
        lsf_pairs(&pairs).context("LSB_MCPU_HOSTS")
    } else if let Some(names) = variable("LSB_HOSTS").filter(|_| !exists("LSB_DJOB_HOSTFILE")) {
        names.split_whitespace().map(list::parse_entry).collect::<Result<_>>().context("LSB_HOSTS")
    } else {
        file("LSB_DJOB_HOSTFILE", list::read_file)
    }
}

/// Reads `a 4 b 2`.
pub fn lsf_pairs(text: &str) -> Result<Vec<Entry>> {
    let words: Vec<_> = text.split_whitespace().collect();
    let (pairs, rest) = words.as_chunks();
    ensure!(rest.is_empty(), "each host must be followed by its number of slots");
    pairs.iter().map(|[name, slots]| list::counted(name, slots)).collect()
}

/// Reads lines of `HOST SLOTS QUEUE PROCESSORS`. A host has one for each of its queues.
pub fn grid_engine_hosts(bytes: &[u8]) -> Result<Vec<Entry>> {
    list::parse_hosts(bytes, |line| {
        let mut words = line.split_whitespace();
        list::counted(words.next().unwrap_or_default(), words.next().unwrap_or_default())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_that_is_missing_or_no_number_is_named() {
        let hosts = [Entry::new("a", Some(4)), Entry::new("b.x", Some(2))];
        assert_eq!(lsf_pairs(" a 4  b.x 2 ").unwrap(), hosts);
        assert_eq!(grid_engine_hosts(b"a 4 all.q@a UNDEFINED\r\n\r\nb.x\t2 q@b 0,0:0,1").unwrap(), hosts);
        assert!(lsf_pairs("a 4 b").is_err());
        assert!(format!("{:#}", lsf_pairs("a b").unwrap_err()).contains("\"b\""));
        assert!(
            format!("{:#}", grid_engine_hosts(b"a 1\nb q@b").unwrap_err()).starts_with("line 2: \"q@b\"")
        );
    }
}
