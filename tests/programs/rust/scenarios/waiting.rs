//! What a rank does in each kind of wait, as its counters and the kernel tell it. Rank 0 waits for rank 1.

use std::time::Duration;

use lull_mpi::{Any, Result, WaitMode, World};
use nix::sys::resource::{UsageWho, getrusage};

pub const ALL: &[super::Scenario] = &[("modes", modes), ("one_sleep", one_sleep), ("test_loop", test_loop)];

/// What the waiting and the late rank do.
type Wait = (&'static str, fn(&World) -> Result<()>, fn(&World) -> Result<()>);

const WAITS: &[Wait] = &[
    ("receive", |world| world.receive::<u8>(1, 0).map(drop), |world| world.send(&0_u8, 0, 0)),
    ("probe", |world| world.receive::<Vec<u8>>(1, 0).map(drop), |world| world.send(&0_u8, 0, 0)),
    ("barrier", |world| world.barrier(), |world| world.barrier()),
    (
        "large send",
        |world| world.send(&vec![0_u8; 1 << 20], 1, 0),
        |world| world.receive::<Vec<u8>>(0, 0).map(drop),
    ),
    (
        "full ring",
        |world| (0..2000).try_for_each(|_| world.send(&0_u8, 1, 0)),
        |world| (0..2000).try_for_each(|_| world.receive::<u8>(0, 0).map(drop)),
    ),
];

/// Rank 0 says that it is about to wait, and rank 1 stays until the kernel shows that it does: it sleeps, or, unless it
/// `must_sleep`, it has had far more of a core than it takes to get there.
fn until_rank_0_waits(world: &World, must_sleep: bool) -> Result<()> {
    if world.rank() == 0 {
        return world.send(&std::process::id(), 1, 1);
    }
    let (process, _) = world.receive::<u32>(0, 1)?;
    let read = |file| std::fs::read_to_string(format!("/proc/{process}/{file}")).unwrap();
    // Nanoseconds on a core, and turns on one. A rank that yields to a busy machine gets only the latter.
    let usage = || {
        let numbers: Vec<u64> = read("schedstat").split_whitespace().map(|it| it.parse().unwrap()).collect();
        (numbers[0], numbers[2])
    };
    let before = usage();
    let has_run = |(time, turns): (u64, u64)| time - before.0 > 30_000_000 || turns - before.1 > 30;
    while !read("stat").contains(") S ") && (must_sleep || !has_run(usage())) {
        std::thread::sleep(Duration::from_millis(2));
    }
    Ok(())
}

fn modes(world: &World) -> Result<()> {
    world.set_wait_mode(WaitMode::Block);
    for &mode in WaitMode::ALL {
        for (name, early, late) in WAITS {
            // Or a send that is left over could be what rank 0 is seen to wait for.
            world.barrier()?;
            until_rank_0_waits(world, !matches!(mode, WaitMode::Poll | WaitMode::Yield))?;
            if world.rank() == 1 {
                late(world)?;
                continue;
            }
            let before = world.counters();
            world.with_wait_mode(mode, || early(world))?;
            let after = world.counters();
            let (yielded, slept) = (after.yields > before.yields, after.sleeps > before.sleeps);
            let is_right = match mode {
                WaitMode::Poll => !yielded && !slept,
                WaitMode::Yield => yielded && !slept,
                WaitMode::Block => !yielded && slept,
                _ => slept,
            };
            // A timer may have ended the sleep of `predict`.
            let is_woken = after.wakeups > before.wakeups || mode == WaitMode::Predict;
            let is_counted = after.polls > before.polls && slept == is_woken;
            assert!(is_right && is_counted, "{mode} in {name}: {before:?} to {after:?}");
        }
    }
    Ok(())
}

/// No timer wakes a sleeping rank.
fn one_sleep(world: &World) -> Result<()> {
    let blocked = || getrusage(UsageWho::RUSAGE_SELF).unwrap().voluntary_context_switches();
    until_rank_0_waits(world, true)?;
    if world.rank() == 1 {
        std::thread::sleep(Duration::from_millis(1200));
        return world.send(&0_u8, 0, 0);
    }
    let before = blocked();
    world.receive::<u8>(1, 0)?;
    assert!((1..=3).contains(&(blocked() - before)), "the rank blocked {} times", blocked() - before);
    Ok(())
}

/// A loop around `try_probe` offers its core, and the same calls between pieces of work do not.
fn test_loop(world: &World) -> Result<()> {
    let (yields, start) = (|| world.counters().yields, world.counters().yields);
    for _ in 0..200 {
        std::thread::sleep(Duration::from_micros(20));
        assert_eq!(world.try_probe(Any, 0)?, None);
    }
    assert_eq!(yields(), start);
    while yields() < start + 10 {
        assert_eq!(world.try_probe(Any, 0)?, None);
    }
    Ok(())
}
