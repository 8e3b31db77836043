//! How much more memory this process may commit.

use std::path::Path;
use std::{fs, io};

/// Asking how much memory is left costs more than committing less than this.
const WORTH_CHECKING: usize = 4 << 20;

/// What one version of control groups calls things.
struct Spelling {
    /// In `/proc/self/cgroup`.
    controller: &'static str,
    mount: &'static str,
    limit: &'static str,
    used: &'static str,
    reclaimable: [&'static str; 2],
}

const VERSIONS: [Spelling; 2] = [
    Spelling {
        controller: ":memory:",
        mount: "/sys/fs/cgroup/memory",
        limit: "memory.limit_in_bytes",
        used: "memory.usage_in_bytes",
        reclaimable: ["total_inactive_file", "total_active_file"],
    },
    Spelling {
        controller: "0::",
        mount: "/sys/fs/cgroup",
        limit: "memory.max",
        used: "memory.current",
        reclaimable: ["inactive_file", "active_file"],
    },
];

/// Refuses more than is left, since committing that would end in the kernel killing some process.
pub fn check_room(len: usize) -> io::Result<()> {
    if len < WORTH_CHECKING {
        return Ok(());
    }
    match VERSIONS.iter().filter_map(room_in_control_groups).chain(room_on_host()).min() {
        Some(room) if room < len => {
            Err(io::Error::other(format!("only {room} bytes of memory are available")))
        }
        _ => Ok(()),
    }
}

/// The number after `key` in a kernel's file of keys and numbers.
fn field(text: &str, key: &str) -> Option<usize> {
    text.split_whitespace().skip_while(|word| *word != key).nth(1)?.parse().ok()
}

fn room_on_host() -> Option<usize> {
    let text = fs::read_to_string("/proc/meminfo").ok()?;
    Some((field(&text, "MemAvailable:")? + field(&text, "SwapFree:")?) * 1024)
}

fn room_in_control_groups(spelling: &Spelling) -> Option<usize> {
    let groups = fs::read_to_string("/proc/self/cgroup").ok()?;
    let (_, own) = groups.lines().find_map(|line| line.split_once(spelling.controller))?;
    let room = |group: &Path| {
        let read = |name| fs::read_to_string(group.join(name)).ok();
        let number = |name| read(name)?.trim().parse::<usize>().ok();
        let (limit, used, details) = (number(spelling.limit)?, number(spelling.used)?, read("memory.stat")?);
        let reclaimable: Option<usize> = spelling.reclaimable.iter().map(|key| field(&details, key)).sum();
        Some((limit + reclaimable?).saturating_sub(used))
    };
    Path::new(&format!("{}{own}", spelling.mount)).ancestors().filter_map(room).min()
}
