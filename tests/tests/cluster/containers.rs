//! What containers take away.

use std::fs;
use std::path::Path;

use lull_tests::{Job, TempDir, compile_mpi, example, lull, program, tempdir};

use crate::lab::in_lab;

/// `lull run` in namespaces of its own, after this shell text. Even loopback is down there.
fn contained(text: &str) -> Job {
    let script = format!(r#"{text} && exec "$0" run "$@""#);
    Job::command("unshare").flags(["--net", "--uts", "--mount", "sh", "-c", &script]).flag(lull())
}

/// A control group, and the shell text that joins it. `limits` are a file and its text in version 1 and in version 2.
fn control_group(controller: &str, limits: [(&str, &str); 2]) -> (TempDir, String) {
    let (root, groups) = (Path::new("/sys/fs/cgroup"), fs::read_to_string("/proc/self/cgroup").unwrap());
    let old = groups.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
    let old = old.into_iter().find(|(names, _)| names.split(',').any(|name| name == controller));
    let parent = old.map_or(root.into(), |(_, own)| root.join(controller).join(&own[1..]));
    let (group, (file, text)) = (TempDir::new_in(parent).unwrap(), limits[usize::from(old.is_none())]);
    fs::write(group.path().join(file), text).unwrap();
    let join = format!("echo $$ >{}/cgroup.procs", group.path().display());
    (group, join)
}

/// An empty group can be removed only as a whole.
fn remove(group: TempDir) {
    fs::remove_dir(group.keep()).unwrap();
}

#[test]
#[ignore = "needs root"]
fn many_ranks_need_neither_a_network_nor_a_name_that_resolves() {
    let offline = || contained("hostname nowhere.invalid && ulimit -Sn 1024");
    let job = offline().args(["-n", "256"]).arg(program("scenarios")).arg("crowd");
    assert_eq!(job.run().success().stdout, "crowd: ok\n");
    offline()
        .args(["-n", "2", "--transport", "tcp"])
        .arg(example("hello"))
        .run()
        .failure(1, &["ip link set lo up"]);
}

#[test]
#[ignore = "needs root"]
fn ranks_in_network_namespaces_of_their_own_share_memory() {
    let apart =
        |ranks| Job::shell(ranks, r#"[ $PMI_RANK = 2 ] || set -- unshare --net "$@"; exec "$@""#).arg("sh");
    apart(4).arg(program("stress")).args(["2", "10"]).run().success();
}

/// Shell text that runs its arguments in a container, but for the network.
const CONTAINER: &str =
    r#"unshare --user --map-root-user --pid --fork --kill-child --mount-proc --ipc --uts "$@""#;

#[test]
#[ignore = "needs root"]
fn ranks_in_containers_without_a_network_get_their_memory_from_the_agent() {
    let apart = |ranks| Job::shell(ranks, &format!("exec unshare --net {CONTAINER}")).arg("sh");
    apart(4).arg(program("stress")).args(["2", "10"]).run().success();
    apart(3).arg(program("scenarios")).arg("window_copies").run().success();
}

#[test]
#[ignore = "needs root and MPICH"]
fn ranks_in_containers_on_a_network_fall_back_to_tcp() {
    in_lab(&["--hosts", "3"], || {
        // Ranks 0 and 3 are on one network, and so still share memory.
        let wrapper = format!("exec nsenter --net=/run/netns/node$((PMI_RANK % 3 + 1)) {CONTAINER}");
        let hydra = || Job::command("mpiexec.mpich").flags(["-n", "4", "sh", "-c", &wrapper]);
        let lull = || Job::shell(4, &wrapper);
        for job in [hydra(), lull().on_fake_hosts("a:3,b"), lull().flags(["--transport", "tcp"])] {
            job.arg("sh").arg(program("stress")).args(["2", "10"]).run().success();
        }
        let offline = format!("exec unshare --net sh -c 'ip link set lo up && exec {CONTAINER}' sh \"$@\"");
        // Hydra may end a job before it has passed on what the ranks printed.
        let (folder, logged) = (tempdir().unwrap(), format!("{offline} 2>>log"));
        let job = Job::command("mpiexec.mpich").args(["-n", "2", "sh", "-c", &logged, "sh"]);
        let outcome = job.arg(example("hello")).current_dir(&folder).run();
        let log = std::fs::read_to_string(folder.path().join("log")).unwrap();
        assert!(outcome.status != 0 && log.contains("a network in common"), "{outcome}{log}");
    });
}

#[test]
#[ignore = "needs root"]
fn far_more_ranks_than_somaxconn_call_one_that_computes() {
    let folder = tempdir().unwrap();
    let job = contained("ip link set lo up && echo 8 >/proc/sys/net/core/somaxconn").current_dir(&folder);
    let job =
        job.args(["-n", "100", "--transport", "tcp", "--progress", "calls"]).env("LULL_LINK_TIMEOUT", "2");
    job.arg(compile_mpi("launched", &folder)).arg("storm").run().success();
}

#[test]
#[ignore = "needs root"]
fn a_tiny_dev_shm_does_not_matter() {
    let job = contained("mount -t tmpfs -o size=1m tmpfs /dev/shm").args(["-n", "2"]);
    job.arg(program("scenarios")).arg("growing").run().success();
}

#[test]
#[ignore = "needs root"]
fn half_a_core_is_enough() {
    let (group, join) = control_group("cpu", [("cpu.cfs_quota_us", "50000"), ("cpu.max", "50000 100000")]);
    let outcome = contained(&join).args(["-n", "4"]).arg(program("stress")).args(["2", "10"]).run();
    remove(group);
    outcome.success();
}

#[test]
#[ignore = "needs root"]
fn a_memory_limit_is_kept_or_named() {
    let (group, join) = control_group("memory", [("memory.limit_in_bytes", "200M"), ("memory.max", "200M")]);
    let (folder, limited) = (tempdir().unwrap(), |ranks| contained(&join).args(["-n", ranks]));
    let within = limited("16").arg(example("heat")).args(crate::lab::SMALL).run();
    let window = limited("2").arg(compile_mpi("limits", &folder)).arg("window").run();
    let beyond = limited("2").arg(program("scenarios")).arg("growing").run();
    remove(group);
    within.success();
    window.success();
    beyond.failure(137, &["SIGKILL", "out of memory"]);
}

#[test]
#[ignore = "needs root"]
fn a_cache_that_cannot_hold_the_library_is_named() {
    let folder = tempdir().unwrap();
    let ring = compile_mpi("ring", &folder);
    for (option, cause) in [("ro", "Read-only"), ("noexec", "noexec"), ("size=1m", "No space")] {
        let job =
            || contained(&format!("mount -t tmpfs -o {option} tmpfs /var/tmp")).args(["-n", "2"]).arg(&ring);
        job().run().failure(125, &[cause, "set LULL_CACHE"]);
        job().env("LULL_CACHE", folder.path()).run().success();
    }
}
