//! Which CPUs share a core, a cache, a NUMA node or a socket, as the kernel's files tell it.

#![forbid(unsafe_code)]

use std::io;
use std::ops::RangeInclusive;
use std::path::Path;

use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::Pid;

const SYSTEM: &str = "/sys/devices/system";

/// A kind of part of a host, from the smallest to the largest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Level {
    Thread,
    Core,
    L1,
    L2,
    L3,
    Numa,
    Socket,
    Machine,
}

/// Each level with hwloc's name for it, and then the others that are in use.
const NAMES: [(Level, &[&str]); 8] = [
    (Level::Thread, &["PU", "hwthread", "thread"]),
    (Level::Core, &["Core"]),
    (Level::L1, &["L1Cache", "l1", "l1dcache", "l1icache", "l1ucache", "cache1"]),
    (Level::L2, &["L2Cache", "l2", "l2dcache", "l2ucache", "cache2"]),
    (Level::L3, &["L3Cache", "l3", "l3dcache", "l3ucache", "cache3", "cache"]),
    (Level::Numa, &["NUMANode", "numa"]),
    (Level::Socket, &["Package", "socket", "sock"]),
    (Level::Machine, &["Machine", "board"]),
];

impl Level {
    /// All levels, the smallest first.
    pub fn all() -> impl DoubleEndedIterator<Item = Self> {
        NAMES.iter().map(|&(level, _)| level)
    }

    /// The level that has this name, in any case.
    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|&level| NAMES[level as usize].1.iter().any(|it| it.eq_ignore_ascii_case(name)))
    }

    /// What hwloc calls it.
    pub fn name(self) -> &'static str {
        NAMES[self as usize].1[0]
    }
}

/// For each level, the lowest CPU of the part that a CPU is in. That of `Thread` is its own number.
type Place = [usize; NAMES.len()];

/// Some of a host's CPUs, with neighbours side by side.
pub struct Layout(Vec<Place>);

impl Layout {
    /// The CPUs that the calling thread may run on.
    pub fn allowed() -> io::Result<Self> {
        Ok(Self::read(Path::new(SYSTEM), allowed_cpus()?))
    }

    /// These CPUs, which must ascend, of the host whose `/sys/devices/system` is `system`.
    ///
    /// Where a file is missing, as in some containers, a CPU is a core with its own small caches, and shares all else.
    pub fn read(system: &Path, cpus: impl IntoIterator<Item = usize>) -> Self {
        let text = |path: String| std::fs::read_to_string(system.join(path)).ok();
        let list = |path: String| read_list(&system.join(path));
        let nodes = list("node/online".into()).into_iter().flatten().flatten();
        let nodes: Vec<_> = nodes.filter_map(|node| list(format!("node/node{node}/cpulist"))).collect();
        let cache = |cpu, level: &str| {
            let folders = (0..).map(|index| format!("cpu/cpu{cpu}/cache/index{index}"));
            let mut levels = folders.map_while(|folder| Some((text(format!("{folder}/level"))?, folder)));
            list(format!("{}/shared_cpu_list", levels.find(|(its, _)| its.trim() == level)?.1))
        };
        let mut places: Vec<Place> = cpus.into_iter().map(|cpu| [cpu; NAMES.len()]).collect();
        for level in Level::all().skip(1) {
            // One file speaks for all CPUs of a part.
            let mut parts: Vec<Vec<RangeInclusive<usize>>> = Vec::new();
            for place in &mut places {
                let cpu = place[Level::Thread as usize];
                if !parts.iter().any(|part| holds(part, cpu)) {
                    parts.extend(match level {
                        Level::Thread | Level::Machine => None,
                        Level::Core => list(format!("cpu/cpu{cpu}/topology/thread_siblings_list")),
                        Level::L1 => cache(cpu, "1"),
                        Level::L2 => cache(cpu, "2"),
                        Level::L3 => cache(cpu, "3"),
                        Level::Numa => nodes.iter().find(|node| holds(node, cpu)).cloned(),
                        Level::Socket => list(format!("cpu/cpu{cpu}/topology/core_siblings_list")),
                    });
                }
                place[level as usize] = match (parts.iter().find(|part| holds(part, cpu)), level) {
                    (Some(part), _) => *part[0].start(),
                    (None, Level::Core | Level::L1 | Level::L2) => place[level as usize - 1],
                    (None, _) => 0,
                };
            }
        }
        places.sort_by_key(|&(mut place)| {
            place.reverse();
            place
        });
        Self(places)
    }

    /// The CPUs of each part at `level`, with neighbours side by side.
    pub fn parts(&self, level: Level) -> Vec<Vec<usize>> {
        let (mut names, mut parts) = (Vec::new(), Vec::<Vec<usize>>::new());
        for place in &self.0 {
            let index = names.iter().rposition(|&name| name == place[level as usize]).unwrap_or_else(|| {
                names.push(place[level as usize]);
                parts.push(Vec::new());
                parts.len() - 1
            });
            parts[index].push(place[Level::Thread as usize]);
        }
        parts
    }

    /// If all the CPUs are in one part at `level`, a number for it on which the host's processes agree.
    pub fn enclosing(&self, level: Level) -> Option<usize> {
        let first = self.0.first()?[level as usize];
        self.0.iter().all(|place| place[level as usize] == first).then_some(first)
    }

    /// Keeps only the `wanted` CPUs.
    pub fn retain(&mut self, wanted: impl Fn(usize) -> bool) {
        self.0.retain(|place| wanted(place[Level::Thread as usize]));
    }
}

/// The CPUs on which the calling thread may run.
pub fn allowed_cpus() -> io::Result<impl Iterator<Item = usize>> {
    let allowed = sched_getaffinity(Pid::from_raw(0))?;
    Ok((0..CpuSet::count()).filter(move |&cpu| allowed.is_set(cpu) == Ok(true)))
}

/// Whether the calling thread may run only on CPUs of this NUMA node.
pub(crate) fn is_bound_to(node: usize) -> bool {
    let list =
        lull_transport::above_stdio(|| read_list(format!("{SYSTEM}/node/node{node}/cpulist").as_ref()));
    list.zip(allowed_cpus().ok()).is_some_and(|(list, mut cpus)| cpus.all(|cpu| holds(&list, cpu)))
}

fn read_list(path: &Path) -> Option<Vec<RangeInclusive<usize>>> {
    // Many kernels end these files with a NUL, after the newline.
    parse_list(std::fs::read_to_string(path).ok()?.trim_end_matches('\0')).filter(|list| !list.is_empty())
}

fn holds(list: &[RangeInclusive<usize>], cpu: usize) -> bool {
    list.iter().any(|range| range.contains(&cpu))
}

/// Reads a list such as `0-3,8`.
pub fn parse_list(text: &str) -> Option<Vec<RangeInclusive<usize>>> {
    let range = |item: &str| {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        Some(first.trim().parse().ok()?..=last.trim().parse().ok()?).filter(|range| !range.is_empty())
    };
    text.split(',').filter(|item| !item.trim().is_empty()).map(range).collect()
}
