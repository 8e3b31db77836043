//! Sleeps through an uneven set-up, and then polls through a phase of many small steps:
//! `cargo run --release -p lull-examples --example phases`.
//! It checks its result, and that each phase waited as it was told to.
//!
//! The default mode does much the same by itself. Polling pays only while each rank has a core of its own.

use std::thread;
use std::time::{Duration, Instant};

use lull_mpi::op::Sum;
use lull_mpi::{Result, WaitMode, World};

const SET_UP: Duration = Duration::from_millis(300);
const MOST_STEPS: u64 = 20_000;
/// Ranks that poll on a shared core take milliseconds for each step.
const LONGEST: Duration = Duration::from_millis(500);

/// Rank 0 takes long to load the input, which the others only wait for.
fn set_up(world: &World) -> Result<Vec<u64>> {
    let mut input = Vec::new();
    if world.rank() == 0 {
        thread::sleep(SET_UP);
        input.extend(1..=world.size() as u64);
    }
    world.broadcast(input, 0)
}

/// Gives the number of steps taken.
fn iterate(world: &World, input: &[u64]) -> Result<u64> {
    let (began, total) = (Instant::now(), input.iter().sum::<u64>());
    for step in 1..=MOST_STEPS {
        let is_late = step.is_multiple_of(16) && began.elapsed() > LONGEST;
        let [sum, late] = world.all_reduce(&[step * input[world.rank()], is_late.into()], Sum)?;
        assert_eq!(sum, step * total);
        if late > 0 {
            return Ok(step);
        }
    }
    Ok(MOST_STEPS)
}

fn main() -> Result<()> {
    let world = lull_mpi::launch(2)?;

    world.set_wait_mode(WaitMode::Block);
    world.barrier()?;
    let start = world.counters();
    let input = set_up(&world)?;

    world.set_wait_mode(WaitMode::Poll);
    let (switch, began) = (world.counters(), Instant::now());
    let steps = iterate(&world, &input)?;
    let (end, each) = (world.counters(), began.elapsed() / steps as u32);

    let (sleeps, polls) = (switch.sleeps - start.sleeps, switch.polls - start.polls);
    assert!(polls < 1000, "the set-up polled {polls} times");
    assert_eq!((end.sleeps, end.yields), (switch.sleeps, switch.yields), "the steps gave up their core");
    if let Some([sleeps, polls]) = world.reduce(&[sleeps, polls], Sum, 0)? {
        assert!(sleeps > 0 || world.size() == 1, "nobody slept through the set-up");
        println!(
            "phases: the set-up of {SET_UP:?} took {sleeps} sleeps and {polls} polls on {} ranks",
            world.size()
        );
        println!("phases: verified: {steps} steps of {each:?} each, without a sleep");
    }
    Ok(())
}
