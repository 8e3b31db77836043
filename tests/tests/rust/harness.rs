//! How `#[lull_mpi::test]` fails.

use std::time::Duration;

use lull_mpi::{Comm, Result, World};
use lull_tests::Job;
use nix::sys::signal::{Signal, raise};

#[lull_mpi::test(ranks = [1, 4])]
#[should_panic = "with 4 ranks, rank 2 panicked at tests/tests/rust/harness.rs"]
fn a_failed_assertion_shows_its_rank(world: &Comm) {
    println!("hello from {}", world.rank());
    world.barrier().unwrap();
    assert_ne!(world.rank(), 2);
    world.barrier().unwrap();
}

#[lull_mpi::test(ranks = 2)]
#[should_panic = "rank 1 returned an error: send failed"]
fn an_error_fails_it(world: &World) -> Result<()> {
    world.send(&0, 2 * world.rank(), 0)
}

#[lull_mpi::test(ranks = 2)]
#[should_panic = "rank 1 was killed by SIGKILL"]
fn a_death_fails_it(world: &World) -> nix::Result<()> {
    if world.rank() == 1 { raise(Signal::SIGKILL) } else { Ok(()) }
}

#[lull_mpi::test(ranks = 2)]
#[should_panic = "the waits form a cycle: 0 -> 1 -> 0"]
fn a_deadlock_fails_it(world: &World) -> Result<()> {
    world.receive::<u8>(1 - world.rank(), 0).map(drop)
}

#[lull_mpi::test(ranks = 3)]
#[should_panic = "deadlock"]
fn a_skipped_collective_fails_it(world: &World) -> Result<()> {
    if world.rank() > 0 { world.barrier() } else { Ok(()) }
}

#[lull_mpi::test(ranks = 2, timeout = 1)]
#[should_panic = "still running after 1 s"]
fn a_future_that_never_ends_fails_it(world: &World) -> Result<()> {
    crate::executor().block_on(world.immediate().receive::<u8>(1 - world.rank(), 0)).map(drop)
}

#[lull_mpi::test(ranks = 2)]
fn a_slow_rank_or_thread_is_no_deadlock(world: &World) -> Result<()> {
    let world = world.shared();
    let late = |tag| {
        std::thread::sleep(Duration::from_millis(700));
        (0..2).try_for_each(|rank| world.send(&0, rank, tag))
    };
    std::thread::scope(|threads| {
        if world.rank() == 0 {
            late(0)?;
            threads.spawn(|| late(1));
        }
        (0..2).try_for_each(|tag| world.receive::<i32>(0, tag).map(drop))
    })
}

#[test]
fn output_is_captured_and_shows_its_rank() {
    let run = |flags: &[&str]| {
        let test = Job::command(std::env::current_exe().unwrap()).arg("harness::a_failed_assertion");
        test.args(flags).env("RUST_TEST_NOCAPTURE", "0").run().success().stdout
    };
    assert!(!run(&[]).contains("hello"));
    let shown = run(&["--nocapture"]);
    assert!(shown.contains("[rank 3] hello from 3\n") && shown.contains("[rank 2] assertion"), "{shown}");
    assert_eq!(shown.matches("running 1 test").count(), 1, "{shown}");
}
