//! Signals, and what is left after any part of a job is killed.

use std::time::Duration;

use lull_tests::{Job, Running, eventually, is_alive};
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;

use crate::here_and_afar;

/// Nothing here waits on a timer, so this is room for a loaded machine only.
const SOON: Duration = Duration::from_secs(20);

/// A wrapper that ignores SIGTERM, over a program that has left its session.
const WRAPPER: &str = "trap '' TERM; setsid sleep 600 & echo $PMI_RANK $PPID $$ $!; wait";

/// For each rank in order: its agent, itself and its child.
fn processes(job: &mut Running) -> Vec<Vec<Pid>> {
    let mut lines = job.wait_for_lines(4);
    lines.sort();
    lines
        .iter()
        .map(|line| line.split(' ').skip(1).map(|pid| Pid::from_raw(pid.parse().unwrap())).collect())
        .collect()
}

fn stat_field(pid: Pid, index: usize) -> String {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    stat.rsplit_once(") ").unwrap().1.split(' ').nth(index).unwrap().to_owned()
}

fn parent(pid: Pid) -> Pid {
    Pid::from_raw(stat_field(pid, 1).parse().unwrap())
}

#[track_caller]
fn assert_gone(processes: &[Vec<Pid>]) {
    assert!(eventually(SOON, || !processes.concat().into_iter().any(is_alive)), "left of {processes:?}");
}

#[test]
fn nothing_outlives_a_killed_launcher() {
    for whole_group in [false, true] {
        for job in here_and_afar(|| Job::shell(4, WRAPPER)) {
            let mut job = job.start();
            let processes = processes(&mut job);
            if whole_group { killpg(job.pid(), Signal::SIGKILL) } else { kill(job.pid(), Signal::SIGKILL) }
                .unwrap();
            assert_gone(&processes);
        }
    }
}

#[test]
fn a_killed_agent_ends_the_job_and_leaves_nothing() {
    for job in here_and_afar(|| Job::shell(4, WRAPPER)) {
        let mut job = job.start();
        let processes = processes(&mut job);
        kill(processes[1][0], Signal::SIGKILL).unwrap();
        job.finish().failure(125, &["lost the agent on host ", "SIGKILL"]);
        assert_gone(&processes);
    }
}

#[test]
fn so_does_an_agents_killed_guard() {
    let mut job = Job::shell(4, WRAPPER).on_fake_hosts("a,b").start();
    let processes = processes(&mut job);
    kill(parent(processes[3][0]), Signal::SIGKILL).unwrap();
    job.finish().failure(125, &["lost the agent on host b"]);
    assert_gone(&processes);
}

#[test]
fn wrapped_ranks_die_even_if_launcher_and_agent_are_killed_together() {
    let mut job = Job::shell(4, &WRAPPER.replace("setsid", "")).start();
    let processes = processes(&mut job);
    let both = [job.pid(), processes[0][0]];
    for signal in [Signal::SIGSTOP, Signal::SIGKILL] {
        // The agent goes first, since the launcher's death would wake it.
        both.iter().rev().for_each(|&pid| kill(pid, signal).unwrap());
    }
    assert_gone(&processes);
}

#[test]
fn a_job_that_ends_well_leaves_nothing_either() {
    let mut job = Job::shell(4, &WRAPPER.replace("wait", "")).start();
    let processes = processes(&mut job);
    job.finish().success();
    assert_gone(&processes);
}

#[test]
fn signals_reach_ranks_under_wrappers_and_leave_them_time() {
    let inner = "trap 'sleep 0.2; echo saved >>$0; exit' INT TERM; echo ready; exec >/dev/null 2>&1; while :; do sleep 0.1; done";
    for signal in [Signal::SIGINT, Signal::SIGTERM] {
        for job in here_and_afar(|| {
            Job::shell(4, r#"exec 3>&1 >/dev/null 2>&1; (exec >&3 3>&- sh -c "$0" "$1") & exec 3>&-; wait"#)
        }) {
            let folder = lull_tests::tempdir().unwrap();
            let log = folder.path().join("log");
            // A shell makes its background jobs ignore SIGINT, so only SIGTERM can take that route.
            let job = if signal == Signal::SIGINT { Job::shell(4, r#"sh -c "$0" "$1"; :"#) } else { job };
            let mut job = job.flags(["--grace", "60"]).arg(inner).arg(&log).start();
            job.wait_for_lines(4);
            // As from a terminal, remote shells get the signal too.
            killpg(job.pid(), signal).unwrap();
            job.finish().failure(128 + signal as i32, &[signal.as_str()]);
            assert_eq!(std::fs::read_to_string(log).unwrap(), "saved\n".repeat(4));
        }
    }
}

#[test]
fn ranks_that_ignore_a_signal_are_killed_after_the_grace() {
    let mut job = Job::shell(4, WRAPPER).flags(["--grace", "0.2"]).start();
    let processes = processes(&mut job);
    job.signal(Signal::SIGTERM);
    job.finish().failure(143, &["SIGTERM"]);
    assert_gone(&processes);
}

#[test]
fn a_user_signal_is_passed_on_and_ends_nothing() {
    let text = "ulimit -c 0; trap 'exit 0' USR1 ALRM XCPU ABRT; echo ready; while :; do sleep 0.1; done";
    for signal in [Signal::SIGUSR1, Signal::SIGALRM, Signal::SIGXCPU, Signal::SIGABRT] {
        let mut job = Job::shell(2, text).start();
        job.wait_for_lines(2);
        job.signal(signal);
        job.finish().success();
    }
}

#[test]
fn a_silent_agent_is_found_and_cleans_up_when_it_returns() {
    let mut job = Job::shell(4, WRAPPER).on_fake_hosts("a,b").flags(["--link-timeout", "3"]).start();
    let processes = processes(&mut job);
    kill(processes[3][0], Signal::SIGSTOP).unwrap();
    job.finish().failure(125, &["lost the agent on host b", "nothing heard for 3s"]);
    assert_gone(&processes);
}

#[test]
fn a_suspended_job_outlasts_the_link_timeout() {
    let text = "trap 'exit 0' USR1; echo $PMI_RANK $$; sleep 600 & wait";
    let mut job = Job::shell(4, text).on_fake_hosts("a,b").flags(["--link-timeout", "3"]).start();
    let everyone = [processes(&mut job).concat(), vec![job.pid()]].concat();
    job.signal(Signal::SIGTSTP);
    assert!(eventually(SOON, || everyone.iter().all(|&pid| stat_field(pid, 0) == "T")));
    std::thread::sleep(Duration::from_secs(4));
    job.signal(Signal::SIGCONT);
    job.signal(Signal::SIGUSR1);
    job.finish().success();
}
