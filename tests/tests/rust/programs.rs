//! Whole programs: the examples, and Rust beside other programs.

use std::time::Duration;

use lull_tests::{
    Job, compile_mpi, compile_with_mpicc, eventually, example, is_alive, lull, program, tempdir,
};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

#[track_caller]
fn verifies(job: Job, words: &str) -> String {
    let output = job.run().success().stdout;
    assert!(output.matches(": verified").count() == 1 && output.contains(words), "{output}");
    output.lines().last().unwrap_or_default().into()
}

#[test]
fn the_examples_start_their_own_ranks() {
    let alone = |name| Job::command(example(name)).env("PATH", "");
    verifies(alone("sample_sort"), "400000 records on 4 ranks");
    verifies(alone("manager"), "from 4 workers");
    verifies(alone("phases"), "on 2 ranks");
    verifies(alone("manager").env("LULL_TRANSPORT", "tcp"), "from 4 workers");
}

#[test]
fn under_a_launcher_they_start_none() {
    verifies(Job::new(3, example("sample_sort")), "on 3 ranks");
    verifies(Job::new(1, example("manager")), "from 1 workers");
}

#[test]
fn the_fft_and_the_stencil_verify_themselves_as_their_twins_in_c_do() {
    let folder = tempdir().unwrap();
    for (name, sizes) in [("fft", ["16", "2"]), ("stencil", ["21", "9"])] {
        let twin = compile_with_mpicc(
            &format!("benches/programs/{name}.c"),
            &["-Wl,--no-as-needed", "-lm"],
            &folder,
        );
        verifies(Job::command(example(name)).args(sizes), "on 4 ranks");
        verifies(Job::new(8, example(name)).on_fake_hosts("a:3,b:5").args(sizes), "on 8 ranks");
        verifies(Job::new(4, twin).args(sizes), "on 4 ranks");
    }
}

#[test]
fn conjugate_gradients_give_the_same_bits_anywhere() {
    let program = example("conjugate_gradient");
    let spread = Job::new(3, &program).on_fake_hosts("a:1,b:2");
    assert_eq!(verifies(Job::command(&program), "2 × 2 ranks"), verifies(spread, "3 × 1 ranks"));
}

fn launching(scenario: &str) -> Job {
    Job::command(program("scenarios")).args([scenario, "3"])
}

#[test]
fn a_program_that_launched_itself_ends_as_its_failed_rank_does() {
    launching("panic").run().failure(101, &["lull: rank 1 panicked", "the pressure is -1"]);
    launching("error").run().failure(1, &["rank 99 does not exist", "lull: rank 1 exited with status 1"]);
    launching("abort").run().failure(9, &["lull: rank 1 aborted"]);
    launching("stuck").run().failure(1, &["lull: deadlock", "waits in receive"]);
    Job::command(program("scenarios")).args(["ring", "0"]).run().failure(1, &["cannot start 0 ranks"]);
}

#[test]
fn its_ranks_do_not_outlive_it() {
    let mut job = launching("stuck").env("LULL_DEADLOCK", "ignore").start();
    let ranks: Vec<_> =
        job.wait_for_lines(3).iter().map(|line| Pid::from_raw(line.parse().unwrap())).collect();
    kill(job.pid(), Signal::SIGKILL).unwrap();
    assert!(eventually(Duration::from_secs(20), || !ranks.iter().copied().any(is_alive)));
}

#[test]
fn rust_and_c_ranks_share_a_job() {
    let folder = tempdir().unwrap();
    let c = compile_mpi("beside_rust", &folder);
    let job = || Job::new(2, program("scenarios")).args(["beside_c", ":", "-n", "3"]).arg(&c);
    job().run().success();
    job().on_fake_hosts("a:3,b:2").run().success();
}

#[test]
fn a_job_spawns_another() {
    let outcome = Job::new(2, program("scenarios")).arg("spawn").run().success();
    assert_eq!(outcome.stdout.matches("spawn: ok").count(), 2);
}

#[test]
fn a_program_that_launched_itself_spawns_with_or_without_the_command() {
    for path in ["".as_ref(), lull().parent().unwrap()] {
        let run =
            |name, ranks| Job::command(program("scenarios")).args([name, ranks]).env("PATH", path).run();
        for (name, ranks) in [("spawn", "2"), ("spawn_slow", "1"), ("spawn_slow", "2")] {
            let outcome = run(name, ranks).success();
            assert_eq!(
                (outcome.stdout.matches(": ok").count(), &*outcome.stderr),
                (2, ""),
                "{name} {path:?}"
            );
        }
        run("spawn_failing", "2").failure(101, &["spawned a job that failed", "the child gives up"]);
    }
}
