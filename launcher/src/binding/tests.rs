//! Binding on machines with two sockets, whose kernel's files are written out from their numbering.

use std::path::Path;

use lull_core::layout::{Layout, Level};

use super::{Cores, Policy};
use crate::text::ranges;

/// For each CPU: its core, its L3 cache, its NUMA node and its socket.
struct Machine {
    cpus: usize,
    end_of_list: &'static str,
    place: fn(usize) -> [usize; 4],
}

/// Two Xeons of 8 cores, numbered in turn, as Dell's firmware does: node 0 has the even CPUs. CPUs 16 to 31 are the
/// second threads.
const XEON: Machine =
    Machine { cpus: 32, end_of_list: "\n", place: |cpu| [cpu % 16, cpu % 2, cpu % 2, cpu % 2] };
/// Two EPYC 7451: 3 cores to a cache, 6 to a node and 24 to a socket. CPUs 48 to 95 are the second threads.
const EPYC: Machine =
    Machine { cpus: 96, end_of_list: "\n\0", place: |cpu| [1, 3, 6, 24].map(|cores| cpu % 48 / cores) };

impl Machine {
    fn write(&self) -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        let write = |path: String, text: String| {
            let path = root.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            let end = if path.ends_with("level") { "\n" } else { self.end_of_list };
            std::fs::write(path, text + end).unwrap();
        };
        for cpu in 0..self.cpus {
            let [core, cache, node, socket] = [0, 1, 2, 3].map(|part| {
                let shares = |other: &usize| (self.place)(*other)[part] == (self.place)(cpu)[part];
                ranges(&(0..self.cpus).filter(shares).collect::<Vec<_>>())
            });
            for (index, (level, list)) in
                [(1, &core), (1, &core), (2, &core), (3, &cache)].into_iter().enumerate()
            {
                write(format!("cpu/cpu{cpu}/cache/index{index}/level"), level.to_string());
                write(format!("cpu/cpu{cpu}/cache/index{index}/shared_cpu_list"), list.clone());
            }
            write(format!("cpu/cpu{cpu}/topology/thread_siblings_list"), core);
            write(format!("cpu/cpu{cpu}/topology/core_siblings_list"), socket);
            write(format!("node/node{}/cpulist", (self.place)(cpu)[2]), node);
        }
        write("node/online".into(), format!("0-{}", (self.place)(self.cpus - 1)[2]));
        root
    }
}

/// `flags` are what to bind to, and then how to spread.
fn policy(flags: &str) -> Policy {
    let mut words = flags.split(' ');
    Policy {
        to: words.next().unwrap().parse().unwrap(),
        spread: words.next().map(|it| it.parse().unwrap()),
        ..Policy::default()
    }
}

fn assigned(policy: &Policy, layout: Layout, count: u32) -> String {
    match policy.assign(layout, &Vec::from_iter(0..count)) {
        Ok(sets) => sets.iter().map(|set| ranges(set)).collect::<Vec<_>>().join(" "),
        Err(error) => format!("{error:#}"),
    }
}

fn check(root: &Path, cpus: &[usize], cases: &[(&str, &str)]) {
    for (flags, expected) in cases {
        let (layout, count) = (Layout::read(root, cpus.iter().copied()), expected.split(' ').count());
        assert_eq!(assigned(&policy(flags), layout, count as u32), *expected, "{flags}");
    }
}

#[test]
fn neighbours_follow_the_hardware_and_not_the_numbers() {
    let cases = [
        ("hwthread", "0 16 2"),
        ("rr", "0 1 2"),
        ("core", "0,16 2,18 4,20"),
        ("core:3", "0,2,4,16,18,20 6,8,10,22,24,26 1,12,14,17,28,30"),
        ("core socket", "0,16 1,17 2,18 3,19"),
        ("core:2 socket", "0,2,16,18 1,3,17,19 4,6,20,22"),
        ("core socket=2", "0,16 2,18 1,17 3,19 4,20"),
        ("core socket=even", "0,16 2,18 4,20 1,17 3,19"),
        ("hwthread core", "0 2 4"),
        ("core core:4", "0,16 8,24 1,17 9,25 0,16"),
        ("user:0+5,8-10", "0,5 8-10 0,5"),
    ];
    check(XEON.write().path(), &Vec::from_iter(0..32), &cases);
}

#[test]
fn caches_nodes_and_sockets_are_told_apart() {
    let root = EPYC.write();
    let cases = [
        ("l2cache", "0,48 1,49"),
        ("l3cache", "0-2,48-50 3-5,51-53"),
        ("numa", "0-5,48-53 6-11,54-59"),
        ("numa socket", "0-5,48-53 24-29,72-77 6-11,54-59"),
        ("socket", "0-23,48-71 24-47,72-95 0-23,48-71"),
        ("socket numa", "0-23,48-71 0-23,48-71 0-23,48-71 0-23,48-71 24-47,72-95"),
        ("socket:3", "0-95"),
        ("even", "0-15,48-63 16-31,64-79 32-47,80-95"),
    ];
    check(root.path(), &Vec::from_iter(0..96), &cases);
    let enclosing = |cpus: &[usize]| {
        let layout = Layout::read(root.path(), cpus.iter().copied());
        [Level::Core, Level::L3, Level::Numa, Level::Socket].map(|level| layout.enclosing(level))
    };
    assert_eq!(enclosing(&[82]), [Some(34), Some(33), Some(30), Some(24)]);
    assert_eq!(enclosing(&[32, 33]), [None, None, Some(30), Some(24)]);
}

#[test]
fn nothing_leaves_the_inherited_cpus() {
    let (root, cpus) = (EPYC.write(), [22, 23, 24, 25, 70]);
    check(
        root.path(),
        &cpus,
        &[("core", "22,70 23 24 25 22,70"), ("socket", "22-23,70 24-25"), ("user:0-22", "22")],
    );
    let run = |policy: Policy| assigned(&policy, Layout::read(root.path(), cpus), 2);
    let cores = |text: &str| Some(text.parse::<Cores>().unwrap());
    assert_eq!(run(policy("user:22,0")), "--bind-to gives rank 1 none of the usable CPUs, 22-25,70");
    assert_eq!(run(Policy { within: cores("1-2"), ..policy("none") }), "23-24 23-24");
    assert_eq!(run(Policy { within: cores("1,3"), ..policy("core") }), "23 25");
    assert_eq!(run(Policy { cpus_per_task: Some(2), ..policy("core") }), "22,70 23-24");
    assert_eq!(
        run(Policy { of_rank: vec![cores("1:*"), cores("0:1;1:1")], ..policy("none") }),
        "24-25 23,25"
    );
    let beyond = run(Policy { of_rank: vec![None, cores("1:2")], ..policy("none") });
    assert_eq!(beyond, "rank 1 of the rankfile: there is no core 2 among the 2 usable");
}

#[test]
fn without_the_kernels_files_each_cpu_is_a_core_of_one_socket() {
    let empty = tempfile::tempdir().unwrap();
    check(
        empty.path(),
        &[0, 1, 2],
        &[("core", "0 1 2"), ("l2cache", "0 1"), ("numa", "0-2 0-2"), ("socket", "0-2")],
    );
}
