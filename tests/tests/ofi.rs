//! Jobs over libfabric's `tcp` provider, all on loopback.

use lull_tests::{Job, Lingering, Pastime, compile_mpi, example, lull, program, tempdir};
use nix::sys::signal::{Signal, kill};

fn over_ofi(job: Job) -> Job {
    job.flags(["--transport", "ofi"]).env("FI_PROVIDER", "tcp")
}

#[test]
fn messages_windows_and_memory_hold() {
    let folder = tempdir().unwrap();
    let parts =
        ["flood", "messages", "remapping", "letting_go", "forking", "windows", "busy_target", "memory"];
    let outcome = over_ofi(Job::new(3, compile_mpi("fabric", &folder))).args(parts).run().success();
    assert_eq!(outcome.stdout.matches(": done").count(), parts.len(), "{outcome}");
}

#[test]
fn random_traffic_loses_nothing() {
    for flags in [["--wait", "block"], ["--progress", "calls"]] {
        over_ofi(Job::new(4, program("stress"))).flags(flags).args(["7", "10"]).run().success();
    }
}

#[test]
fn a_waiting_rank_does_not_wake_and_keeps_its_signals() {
    let job = Lingering::start(3, Pastime::Waiting, over_ofi);
    assert!(job.falls_asleep());
    let status = std::fs::read_to_string(format!("/proc/{}/status", job.ranks[1])).unwrap();
    let caught =
        status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigCgt:\t")?, 16).ok());
    let ending = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGABRT].map(|signal| 1 << (signal as u64 - 1));
    assert_eq!(caught.unwrap() & ending.iter().sum::<u64>(), 0);
    job.release().success();
}

#[test]
fn a_killed_rank_gets_the_blame_and_not_its_links() {
    let job = Lingering::start(3, Pastime::Talking, over_ofi);
    kill(job.ranks[2], Signal::SIGKILL).unwrap();
    let outcome = job.job.finish().failure(137, &["rank 2", "SIGKILL"]);
    assert_eq!(outcome.stderr.lines().count(), 1, "{outcome}");
}

#[test]
fn a_local_job_does_not_load_libfabric() {
    let job = Lingering::start(2, Pastime::Waiting, |job| job);
    assert!(!std::fs::read_to_string(format!("/proc/{}/maps", job.ranks[0])).unwrap().contains("libfabric"));
    job.release().success();
}

#[test]
fn the_choice_is_told_with_its_reason() {
    let hello = || Job::new(2, example("hello")).flag("--verbose").env("FI_PROVIDER", "tcp");
    let chosen = over_ofi(hello()).run().success().stderr;
    assert!(chosen.contains("the network is libfabric") && chosen.contains("provider tcp"), "{chosen}");
    let chosen = hello().on_fake_hosts("a,b").flags(["--iface", "lo"]).run().success().stderr;
    assert!(chosen.contains("the network is TCP, since rank 0"), "{chosen}");
    let info =
        Job::command(lull()).arg("info").env("FI_PROVIDER", "tcp").env("LULL_IFACE", "lo").run().success();
    assert!(
        info.stdout.contains("auto uses TCP, since") && info.stdout.contains("ofi uses libfabric"),
        "{info}"
    );
}

#[test]
fn a_rank_without_the_provider_is_named() {
    let text = r#"[ "$PMI_RANK" = 0 ] || export FI_PROVIDER=absent; exec "$0""#;
    let outcome = over_ofi(Job::shell(2, text)).arg(example("hello")).run();
    outcome.failure(1, &["the transport is ofi, but rank 1", "within FI_PROVIDER=absent"]);
}
