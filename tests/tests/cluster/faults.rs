//! Each fault ends the whole job, names the host and the cause, and leaves no process.

use std::time::Duration;

use lull_tests::{Job, Lingering, Pastime, compile_mpi, eventually, example, status_number, tempdir};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::lab::{SMALL, everywhere, in_lab, nothing_is_left, shell};

/// Does `harm` to a job with a rank on each of four hosts.
fn ends(pastime: Pastime, configure: fn(Job) -> Job, harm: fn(&Lingering), status: i32, words: &[&str]) {
    in_lab(&[], || {
        let job = Lingering::start(4, pastime, |job| configure(everywhere(job)));
        harm(&job);
        job.job.finish().failure(status, words);
        nothing_is_left();
    });
}

fn agent_of(rank: Pid) -> Pid {
    Pid::from_raw(status_number(rank, "PPid"))
}

/// Leaves the hosts able to reach the head, but not each other.
fn isolate_hosts(_: &Lingering) {
    shell("for i in 1 2 3 4; do ip link set to-node$i type bridge_slave isolated on; done");
}

fn impatient_ranks(job: Job) -> Job {
    job.env("LULL_LINK_TIMEOUT", "2")
}

#[test]
#[ignore = "needs root"]
fn a_killed_rank() {
    let harm = |job: &Lingering| kill(job.ranks[2], Signal::SIGKILL).unwrap();
    ends(Pastime::Talking, |job| job, harm, 137, &["rank 2", "node3", "SIGKILL"]);
}

#[test]
#[ignore = "needs root"]
fn a_killed_agent() {
    let harm = |job: &Lingering| kill(agent_of(job.ranks[1]), Signal::SIGKILL).unwrap();
    ends(Pastime::Talking, |job| job, harm, 125, &["agent", "node2"]);
}

#[test]
#[ignore = "needs root"]
fn a_killed_agent_in_the_middle_of_the_tree() {
    let harm = |job: &Lingering| kill(agent_of(job.ranks[1]), Signal::SIGKILL).unwrap();
    ends(Pastime::Waiting, |job| job.flags(["--fanout", "1"]), harm, 125, &["agent", "node2"]);
}

#[test]
#[ignore = "needs root"]
fn a_killed_launcher() {
    ends(Pastime::Waiting, |job| job, |job| job.job.signal(Signal::SIGKILL), 137, &[]);
}

#[test]
#[ignore = "needs root"]
fn a_host_that_is_cut_off() {
    let harm = |_: &Lingering| drop(shell("ip link set to-node3 nomaster"));
    ends(Pastime::Talking, |job| job.flags(["--link-timeout", "4"]), harm, 125, &["node3", "cut"]);
}

#[test]
#[ignore = "needs root"]
fn a_busy_link_cut_between_ranks() {
    ends(Pastime::Talking, impatient_ranks, isolate_hosts, 1, &["cannot reach rank", " on node"]);
}

#[test]
#[ignore = "needs root"]
fn an_idle_link_cut_between_ranks() {
    ends(Pastime::Waiting, impatient_ranks, isolate_hosts, 1, &["cannot reach rank", " on node"]);
}

#[test]
#[ignore = "needs root"]
fn a_clogged_link_cut_between_ranks() {
    in_lab(&["--hosts", "2"], || {
        let folder = tempdir().unwrap();
        let job = Job::new(2, compile_mpi("launched", &folder)).arg("clogged").flags(["--progress", "calls"]);
        let job = impatient_ranks(everywhere(job)).env("LULL_BACKLOG", "1G").start();
        assert!(eventually(Duration::from_secs(60), || shell("on-host node2 ss -Hto").contains("persist")));
        shell("for i in 1 2; do ip link set to-node$i type bridge_slave isolated on; done");
        job.finish().failure(1, &["cannot reach rank 0 on node1", "acknowledged nothing"]);
    });
}

#[test]
#[ignore = "needs root"]
fn refused_ssh() {
    in_lab(&[], || {
        let job = Job::new(3, example("hello")).flags(["--hosts", "node1,node2,nobody-here@node3"]);
        job.run().failure(125, &["node3", "Permission denied"]);
        shell(
            "kill $(cat /run/netns-lab/sshd-node3.pid); while on-host node3 ss -Hltn | grep -q :22; do :; done",
        );
        everywhere(Job::new(4, example("hello"))).run().failure(125, &["node3", "Connection refused"]);
        nothing_is_left();
    });
}

#[test]
#[ignore = "needs root"]
fn a_slow_rank_is_no_fault() {
    in_lab(&[], || {
        let configure = |job| impatient_ranks(everywhere(job)).flags(["--link-timeout", "5"]);
        let job = Lingering::start(4, Pastime::Talking, configure);
        kill(job.ranks[1], Signal::SIGSTOP).unwrap();
        std::thread::sleep(Duration::from_secs(9));
        kill(job.ranks[1], Signal::SIGCONT).unwrap();
        job.release().success();
    });
}

#[test]
#[ignore = "needs root"]
fn a_host_that_is_briefly_unreachable_is_no_fault() {
    in_lab(&[], || {
        let routes = |verb| {
            shell(&format!("for i in 1 2; do ip -n node$i route {verb} unreachable 192.0.2.$((3 - i)); done"))
        };
        routes("add");
        let job = everywhere(Job::new(4, example("heat"))).args(SMALL).start();
        std::thread::sleep(Duration::from_secs(3));
        routes("del");
        job.finish().success();
    });
}
