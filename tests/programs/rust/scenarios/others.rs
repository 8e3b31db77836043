//! Ranks that meet other programs: `tests/programs/c/beside_rust.c`, and copies of this one.

use std::time::Duration;

use lull_mpi::op::Sum;
use lull_mpi::{Element, ErrorKind, Result, Uneven, World};

pub const ALL: &[super::Scenario] =
    &[("beside_c", beside_c), ("spawn", spawn), ("spawn_slow", spawn_slow), ("spawn_failing", spawn_failing)];

#[derive(Clone, Copy, Debug, PartialEq, Element)]
enum Phase {
    Solid,
    Liquid = 5,
}

/// Rust lays it out otherwise than C does.
#[derive(Clone, Copy, Debug, PartialEq, Element)]
struct Cell {
    is_wall: bool,
    pressure: f64,
    phase: Phase,
    corners: [i16; 3],
}

/// Rank 0 is a Rust rank, and the last a C rank.
fn beside_c(world: &World) -> Result<()> {
    let (rank, size) = (world.rank(), world.size());
    if rank == 0 {
        let cell = Cell { is_wall: true, pressure: 1.5, phase: Phase::Liquid, corners: [1, 2, 3] };
        world.send(&[cell; 2], size - 1, 0)?;
        let changed = Cell { pressure: 3.0, phase: Phase::Solid, ..cell };
        assert_eq!(world.receive::<Vec<Cell>>(size - 1, 0)?.0, [cell, changed]);
        assert_eq!(world.receive::<Cell>(size - 1, 0).unwrap_err().kind(), ErrorKind::Type);
        assert_eq!(world.receive::<String>(size - 1, 0)?.0, "from C");
    }
    world.barrier()?;
    assert_eq!(world.all_reduce(&0.5, Sum)?, 0.5 * size as f64);
    assert!(world.all_reduce(&vec![1_i32; 100_000], Sum)?.iter().all(|&sum| sum == size as i32));
    assert_eq!(world.broadcast(0_i32, size - 1)?, 42);
    assert!(world.all_gather(&(rank as i32))?.into_iter().eq(0..size as i32));
    let counts = Vec::from_iter(0..size);
    let mut all = vec![0_u8; counts.iter().sum()];
    world.all_gather_into(&vec![rank as u8; rank], Uneven(&mut all, &counts))?;
    assert_eq!(all, counts.iter().flat_map(|&rank| vec![rank as u8; rank]).collect::<Vec<_>>());
    for _ in 0..20 {
        assert_eq!(world.immediate().all_reduce(1_i64, Sum).wait()?, size as i64);
    }
    assert_eq!(world.split(rank % 2, 0)?.all_reduce(&1_i32, Sum)? as usize, (size + 1 - rank % 2) / 2);
    Ok(())
}

fn spawn(world: &World) -> Result<()> {
    let (joint, first) = match world.parent()? {
        Some(joint) => (joint, 2),
        None => {
            let refusal = world.spawn(["/nonexistent"], 1, 0).unwrap_err();
            assert!(
                refusal.kind() == ErrorKind::Spawn && refusal.cause().contains("/nonexistent"),
                "{refusal}"
            );
            (world.spawn(std::env::args_os(), 3, 1)?, 0)
        }
    };
    assert_eq!((joint.rank(), joint.size()), (first + world.rank(), 5));
    assert_eq!(joint.all_gather(&world.size().to_string())?, ["2", "2", "3", "3", "3"]);
    Ok(())
}

/// Each job waits for the other for longer than it takes to find a deadlock, and the children speak last.
fn spawn_slow(world: &World) -> Result<()> {
    let parent = world.parent()?;
    let joint = parent.clone().map_or_else(|| world.spawn(std::env::args_os(), 2, 0), Ok)?;
    for sleeps in [parent.is_none(), parent.is_some()] {
        if sleeps {
            std::thread::sleep(Duration::from_millis(600));
        }
        joint.barrier()?;
    }
    if parent.is_some() {
        std::thread::sleep(Duration::from_millis(200));
    }
    Ok(())
}

fn spawn_failing(world: &World) -> Result<()> {
    match world.parent()? {
        Some(joint) => joint.barrier().map(|()| panic!("the child gives up")),
        None => {
            let joint = world.spawn(std::env::args_os(), 1, 0)?;
            joint.barrier().and_then(|()| joint.barrier())
        }
    }
}
