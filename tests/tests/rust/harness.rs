//! How `#[lull_mpi::test]` fails.

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::time::Duration;

use lull_mpi::{Comm, Result, World};
use lull_tests::Job;
use nix::sys::signal::{Signal, raise};
use tokio::io::AsyncReadExt;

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

#[lull_mpi::test(ranks = 2)]
#[should_panic = "waits in receive for a message from rank 1 (tag 4711"]
fn a_future_that_can_never_end_is_a_deadlock(world: &World) -> Result<()> {
    crate::executor().block_on(world.immediate().receive::<u8>(1 - world.rank(), 4711)).map(drop)
}

#[lull_mpi::test(ranks = 2)]
#[should_panic = "the waits form a cycle"]
fn so_is_a_blocking_call_after_a_future_was_parked(world: &World) -> Result<()> {
    let receive = world.immediate().receive::<u8>(1 - world.rank(), 0);
    crate::executor()
        .block_on(async { tokio::time::timeout(Duration::from_millis(5), receive).await })
        .unwrap_err();
    world.receive::<u8>(1 - world.rank(), 0).map(drop)
}

#[lull_mpi::test(ranks = 2)]
#[should_panic = "the waits form a cycle"]
fn so_is_a_task_among_idle_workers(world: &World) -> Result<()> {
    let executor = tokio::runtime::Builder::new_multi_thread().worker_threads(3).enable_all().build()?;
    let task = executor.spawn(world.shared().immediate().receive::<u8>(1 - world.rank(), 0));
    executor.block_on(task).unwrap().map(drop)
}

/// Rank 0 waits beside a thread that is parked, and rank 1 joins the thread that waits.
#[lull_mpi::test(ranks = 2)]
#[should_panic = "the waits form a cycle"]
fn so_is_a_wait_beside_threads_that_nothing_wakes(world: &World) -> Result<()> {
    let world = world.shared();
    std::thread::spawn(|| {
        loop {
            std::thread::park();
        }
    });
    match world.rank() {
        0 => world.receive::<u8>(1, 0).map(drop),
        _ => std::thread::spawn(move || world.receive::<u8>(0, 0).map(drop)).join().unwrap(),
    }
}

#[lull_mpi::test(ranks = 2)]
#[should_panic = "the waits form a cycle"]
fn so_is_one_beside_a_timer_that_has_no_communicator(world: &World) -> Result<()> {
    std::thread::spawn(|| std::thread::sleep(Duration::from_secs(1000)));
    world.receive::<u8>(1 - world.rank(), 0).map(drop)
}

#[lull_mpi::test(ranks = 2, timeout = 1)]
#[should_panic = "still running after 1 s"]
fn a_future_beside_a_timer_runs_out_of_time(world: &World) -> Result<()> {
    let receive = world.immediate().receive::<u8>(1 - world.rank(), 0);
    let patient = async { tokio::time::timeout(Duration::from_secs(1000), receive).await };
    crate::executor().block_on(patient).unwrap().map(drop)
}

/// All that could end the waits is a line from another process, for which tokio waits without a timer.
#[lull_mpi::test(ranks = 2)]
fn a_future_beside_a_socket_is_no_deadlock(world: &World) -> Result<()> {
    let (world, (near, far)) = (world.immediate(), UnixStream::pair()?);
    let mut writer = Command::new("sh").args(["-c", "sleep 1; echo"]).stdout(OwnedFd::from(far)).spawn()?;
    near.set_nonblocking(true)?;
    crate::executor().block_on(async {
        let relay = async {
            let byte = tokio::net::UnixStream::from_std(near)?.read_u8().await?;
            world.send(byte, 1 - world.rank(), 0).await
        };
        tokio::try_join!(world.receive::<u8>(1 - world.rank(), 0), relay)
    })?;
    Ok(writer.wait().map(drop)?)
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
