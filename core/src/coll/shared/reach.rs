//! How many ranks of a host may all read each other.

#![forbid(unsafe_code)]

use std::path::Path;
use std::sync::LazyLock;

use crate::layout::{Layout, Level, parse_list};

/// One round among so many costs less than two, however far apart they are.
const LEAST: usize = 8;
/// Beyond this, reading all others costs more than a second round, even if ranks take turns on a core.
const MOST: usize = 32;

/// The reach for an area of `members` on this host: the cores that share a last-level cache, whose lines pass cheaply
/// from each to all. Ranks that are `crowded` pay for each round with a turn of the scheduler, and so read the most.
pub fn reach_of_host(members: usize, crowded: bool) -> usize {
    static BY_CACHE: LazyLock<usize> = LazyLock::new(|| reach_of(Path::new("/sys/devices/system")));
    match members {
        _ if crowded => MOST,
        ..=LEAST => LEAST,
        _ => *BY_CACHE,
    }
}

fn reach_of(system: &Path) -> usize {
    let online = std::fs::read_to_string(system.join("cpu/online")).unwrap_or_default();
    let cpus = parse_list(online.trim_end_matches('\0')).unwrap_or_default().into_iter().flatten();
    let mut layout = Layout::read(system, cpus);
    for level in [Level::Socket, Level::Numa, Level::L3] {
        let first = layout.parts(level).into_iter().next().unwrap_or_default();
        layout.retain(|cpu| first.contains(&cpu));
    }
    layout.parts(Level::Core).len().clamp(LEAST, MOST)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reach_follows_the_last_level_cache() {
        for (cpus, sharing, reach) in [(4, 4, LEAST), (64, 8, 8), (64, 16, 16), (128, 64, MOST)] {
            let system = tempfile::tempdir().unwrap();
            let cache = system.path().join("cpu/cpu0/cache/index0");
            std::fs::create_dir_all(&cache).unwrap();
            std::fs::write(system.path().join("cpu/online"), format!("0-{}\n", cpus - 1)).unwrap();
            std::fs::write(cache.join("level"), "3\n").unwrap();
            std::fs::write(cache.join("shared_cpu_list"), format!("0-{}\n", sharing - 1)).unwrap();
            for cpu in (sharing..cpus).step_by(sharing) {
                let cache = system.path().join(format!("cpu/cpu{cpu}/cache/index0"));
                std::fs::create_dir_all(&cache).unwrap();
                std::fs::write(cache.join("level"), "3\n").unwrap();
                std::fs::write(cache.join("shared_cpu_list"), format!("{cpu}-{}\n", cpu + sharing - 1))
                    .unwrap();
            }
            assert_eq!(reach_of(system.path()), reach);
        }
        assert_eq!(reach_of(Path::new("/nowhere")), LEAST);
    }
}
