//! Spreading ranks evenly over the cores.
//!
//! Ranks that yield to each other are always runnable and always warm, so the scheduler leaves five on one core and
//! three on the next for a long time, and all go at the pace of the five. Binding would fix that, but would also keep
//! two ranks that compute on one core while another idles. So a rank moves itself, and stays free to be moved. Likewise, two
//! ranks that have woken each other may share a core for tens of milliseconds while another idles.

#![forbid(unsafe_code)]

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::{Pid, SysconfVar, sysconf};

/// Moves the calling thread from its core to the least used one, if that evens out the `cores` of the awake ranks.
/// `announce` is told where it is about to go.
pub fn even_out(own: u32, cores: Vec<u32>, announce: impl FnOnce(u32)) -> Option<()> {
    let thread = Pid::from_raw(0);
    let better = better_core(own, cores)?;
    let allowed =
        sched_getaffinity(thread).ok().filter(|allowed| allowed.is_set(better as usize) == Ok(true))?;
    let mut only = CpuSet::new();
    only.set(better as usize).ok()?;
    announce(better);
    sched_setaffinity(thread, &only).ok()?;
    sched_setaffinity(thread, &allowed).ok()
}

/// Moves the calling thread from a core that it shares to one that none of the awake ranks' `cores` is, if the host has
/// a core for each thread that can run. Otherwise other programs may be there.
pub fn take_idle_core(own: u32, cores: &[u32], announce: impl FnOnce()) -> Option<()> {
    cores.iter().filter(|&&core| core == own).nth(1)?;
    let thread = Pid::from_raw(0);
    let allowed = sched_getaffinity(thread).ok()?;
    let mut unused = allowed;
    cores.iter().try_for_each(|&core| unused.unset(core as usize)).ok()?;
    if unused == CpuSet::new() || runnable_threads()? > sysconf(SysconfVar::_NPROCESSORS_ONLN).ok()?? {
        return None;
    }
    announce();
    sched_setaffinity(thread, &unused).ok()?;
    sched_setaffinity(thread, &allowed).ok()
}

/// How many threads the host has that are running or waiting for a core.
fn runnable_threads() -> Option<libc::c_long> {
    std::fs::read_to_string("/proc/loadavg").ok()?.split([' ', '/']).nth(3)?.parse().ok()
}

fn better_core(own: u32, mut cores: Vec<u32>) -> Option<u32> {
    cores.sort_unstable();
    let fellows = cores.iter().filter(|&&core| core == own).count();
    let fewest = cores.chunk_by(u32::eq).min_by_key(|ranks| ranks.len())?;
    (fewest.len() + 1 < fellows).then_some(fewest[0])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rank_moves_only_if_that_evens_the_cores_out() {
        assert_eq!(better_core(0, vec![0, 3, 0, 1, 0, 1]), Some(3));
        assert_eq!(better_core(1, vec![0, 3, 0, 1, 0, 1]), None);
        assert_eq!(better_core(0, vec![0, 0, 0]), None);
    }

    #[test]
    fn a_move_leaves_the_thread_as_free_as_it_was() {
        let before = sched_getaffinity(Pid::from_raw(0)).unwrap();
        let allowed = (0..CpuSet::count()).find(|&core| before.is_set(core).unwrap()).unwrap() as u32;
        let mut announced = None;
        even_out(9999, vec![9999, 9999, 9999, allowed], |core| announced = Some(core)).unwrap();
        assert_eq!((announced, sched_getaffinity(Pid::from_raw(0)).unwrap()), (Some(allowed), before));
    }
}
