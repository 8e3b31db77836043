//! The cores that jobs may use.

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

const THIS_THREAD: Pid = Pid::from_raw(0);

/// Those that the calling thread may run on.
pub fn allowed() -> nix::Result<Vec<usize>> {
    let set = sched_getaffinity(THIS_THREAD)?;
    Ok((0..CpuSet::count()).filter(|&core| set.is_set(core) == Ok(true)).collect())
}

/// Confines the calling thread to one of its cores, by number. Hardware threads of one core count as one.
pub fn bind(index: usize) -> nix::Result<()> {
    let siblings = |cpu: &usize| {
        let list = format!("/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list");
        std::fs::read_to_string(list).unwrap_or(cpu.to_string())
    };
    let mut allowed = allowed()?;
    let cores = crate::distinct(allowed.iter().map(siblings));
    allowed.retain(|cpu| siblings(cpu) == cores[index % cores.len()]);
    confine_to(&allowed)
}

/// Confines the calling thread, and all that it starts from now on.
pub fn confine_to(cores: &[usize]) -> nix::Result<()> {
    let mut set = CpuSet::new();
    cores.iter().try_for_each(|&core| set.set(core))?;
    sched_setaffinity(THIS_THREAD, &set)
}
