//! Filters, signals, forks, small allowances and long runs.

use lull_tests::{Job, compile_c, compile_mpi, example, lull, on_each_transport, program, tempdir};
use nix::libc;

use crate::after;

#[test]
fn calls_that_containers_deny_are_done_without() {
    let folder = tempdir().unwrap();
    let denying = compile_c("cc", "tests/programs/c/denying.c", &[], folder.path());
    let denied = |calls: &[libc::c_long]| {
        let numbers: Vec<_> = calls.iter().map(ToString::to_string).collect();
        Job::command(&denying).arg(numbers.join(",")).arg(lull()).args(["run", "-n", "2"])
    };
    let optional = [
        libc::SYS_process_vm_readv,
        libc::SYS_process_vm_writev,
        libc::SYS_membarrier,
        libc::SYS_sched_setaffinity,
        libc::SYS_ptrace,
        libc::SYS_pidfd_open,
    ];
    denied(&optional).arg(program("stress")).args(["5", "100"]).run().success();
    denied(&optional).arg(compile_mpi("windows", &folder)).run().success();
    let on_demand = compile_mpi("standard/on_demand", &folder);
    denied(&optional).arg(on_demand).arg("reused_buffer").current_dir(&folder).run().success();
    denied(&[libc::SYS_memfd_create]).arg(example("hello")).run().failure(125, &["allow memfd_create"]);
}

#[test]
fn signals_interrupt_nothing() {
    let folder = tempdir().unwrap();
    let ticking = compile_c("cc", "tests/programs/c/ticking.c", &["-shared", "-fPIC"], folder.path());
    let ticked = |program| Job::new(4, program).flag(format!("--genv=LD_PRELOAD={}", ticking.display()));
    let (soak, file) = (compile_mpi("soak", &folder), folder.path().join("data"));
    let stress = on_each_transport(|| ticked(program("stress")).args(["3", "15"]));
    for job in stress.into_iter().chain(on_each_transport(|| ticked(soak.clone()).arg("0").arg(&file))) {
        job.run().success();
    }
    ticked(compile_mpi("spawning_late", &folder)).arg("/").run().success();
}

#[test]
fn ranks_may_fork_and_run_commands() {
    let folder = tempdir().unwrap();
    let forking = compile_mpi("forking", &folder);
    for job in on_each_transport(|| Job::new(4, &forking)) {
        job.run().success();
    }
}

#[test]
fn every_shortage_of_descriptors_is_named() {
    let mut has_finished = false;
    for limit in (4..40).step_by(3).chain([64]) {
        for (which, transport) in [("-n", "auto"), ("-Sn", "tcp")] {
            let job = after(&format!("ulimit {which} {limit}")).flags(["-n", "6", "--transport", transport]);
            let outcome = job.arg(program("stress")).args(["1", "5"]).run();
            assert!(outcome.status == 0 || outcome.stderr.contains("`ulimit -"), "{outcome}");
            has_finished = outcome.status == 0;
        }
    }
    assert!(has_finished);
}

#[test]
fn a_shortage_of_addresses_is_named() {
    let job = after("ulimit -v 400000").flags(["-n", "128"]).arg(example("hello"));
    job.run().failure(1, &["raise `ulimit -v`"]);
}

#[test]
fn a_limit_on_files_stops_no_job_that_writes_none() {
    let folder = tempdir().unwrap();
    let [undisturbed, alloc_mem] = ["undisturbed", "alloc_mem"].map(|name| compile_mpi(name, &folder));
    // The second limit holds the rings, but not all the windows.
    for limit in ["ulimit -f 0", "ulimit -f 4000"] {
        after(limit).flags(["-n", "3"]).arg(&undisturbed).arg("-").run().success();
        after(limit).flags(["-n", "2"]).arg(&alloc_mem).run().success();
    }
}

#[test]
fn the_process_is_left_as_it_was_even_without_standard_streams() {
    let folder = tempdir().unwrap();
    let (undisturbed, file) = (compile_mpi("undisturbed", &folder), folder.path().join("data"));
    for words in [&[][..], &["closed"]] {
        for job in on_each_transport(|| Job::new(4, &undisturbed).arg(&file).args(words)) {
            job.run().success();
        }
    }
}

#[test]
fn alloc_mem_stands_in_for_malloc() {
    let folder = tempdir().unwrap();
    Job::new(2, compile_mpi("alloc_mem", &folder)).run().success();
}

#[test]
fn inherited_oddities_do_no_harm() {
    for oddity in ["trap '' CHLD PIPE", "exec <&-", "umask 777", "ulimit -s 256", "unset HOME PATH"] {
        let outcome = after(oddity).flags(["-n", "3"]).arg(example("hello")).run().success();
        assert_eq!(outcome.stdout.lines().count(), 3, "{outcome}");
    }
}

#[test]
fn objects_that_come_and_go_leave_nothing() {
    let folder = tempdir().unwrap();
    let soak = Job::new(4, compile_mpi("soak", &folder)).arg("4").arg(folder.path().join("data"));
    assert_eq!(soak.on_fake_hosts("a:2,b:2").run().success().stdout.lines().count(), 4);
}
