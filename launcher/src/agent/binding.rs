//! The cores that ranks can be bound to.

use anyhow::Result;
use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::Pid;

/// Each core that this process may use, as the set of its hardware threads.
pub fn cores() -> Result<Vec<CpuSet>> {
    let allowed = sched_getaffinity(Pid::from_raw(0))?;
    let mut cores: Vec<(String, CpuSet)> = Vec::new();
    for cpu in (0..CpuSet::count()).filter(|&cpu| allowed.is_set(cpu) == Ok(true)) {
        let path = format!("/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list");
        let siblings = std::fs::read_to_string(path).unwrap_or_else(|_| cpu.to_string());
        let index = cores.iter().position(|(known, _)| *known == siblings).unwrap_or_else(|| {
            cores.push((siblings, CpuSet::new()));
            cores.len() - 1
        });
        cores[index].1.set(cpu)?;
    }
    Ok(cores.into_iter().map(|(_, threads)| threads).collect())
}
