//! The limit on the memory that an adapter may pin.

#![forbid(unsafe_code)]

use lull_transport::above_stdio;
use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};

const CAP_IPC_LOCK: u32 = 14;
/// Providers pin buffers of their own as they need them, and stall if they cannot.
const PROVIDERS_SHARE: usize = 96 << 20;

/// `ulimit -l` in bytes, if it binds this process.
fn limit() -> Option<usize> {
    let (limit, _) = getrlimit(Resource::RLIMIT_MEMLOCK).ok().filter(|&(limit, _)| limit != RLIM_INFINITY)?;
    let status = above_stdio(|| std::fs::read_to_string("/proc/self/status")).unwrap_or_default();
    let powers =
        status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("CapEff:")?.trim(), 16).ok());
    limit.try_into().ok().filter(|_| powers.unwrap_or(0) >> CAP_IPC_LOCK & 1 == 0)
}

/// How many of the program's bytes may be open to peers at once.
pub fn budget() -> usize {
    limit().map_or(usize::MAX, |limit| limit.saturating_sub(PROVIDERS_SHARE))
}

/// What to add to an adapter's error. Providers report a lack of lockable memory under many names, or not at all.
pub fn cure() -> String {
    let cure = |limit| {
        format!("; `ulimit -l` lets a rank lock only {} KiB, so raise that to unlimited", limit >> 10)
    };
    limit().map(cure).unwrap_or_default()
}
