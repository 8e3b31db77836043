//! Each collective call of the safe API, on the world and on communicators made from it.

use lull_mpi::op::{BitOr, Max, Min, Product, Sum};
use lull_mpi::{Any, Comm, Result, Uneven, World};

pub const ALL: &[super::Scenario] =
    &[("collectives", collectives), ("shm_collectives", shm_collectives), ("crowd", crowd)];

fn collectives(world: &World) -> Result<()> {
    let (rank, size) = (world.rank(), world.size());
    let copy = world.duplicate()?;
    let half = copy.split(rank % 2, -(rank as i64))?;
    let fellows: Vec<_> = (0..size).rev().filter(|other| other % 2 == rank % 2).collect();
    assert_eq!((half.all_gather(&rank)?, fellows[half.rank()]), (fellows, rank));

    copy.send(&1_u8, rank, 0)?;
    world.send(&2_u8, rank, 0)?;
    assert_eq!((world.receive::<u8>(Any, Any)?.0, copy.receive::<u8>(Any, Any)?.0), (2, 1));

    for comm in [world, &half] {
        for (length, root) in [(0, 0), (3, comm.size() - 1), (40_000, comm.size() / 2)] {
            reductions(comm, length, root)?;
            movements(comm, length, root)?;
            movements_into(comm, length, root)?;
        }
    }
    Ok(())
}

fn reductions(comm: &Comm, length: usize, root: usize) -> Result<()> {
    let (rank, size) = (comm.rank(), comm.size());
    let sum_over = |ranks: usize| {
        (0..length).map(|at| (0..ranks).map(|rank| (rank + at) as f64).sum()).collect::<Vec<f64>>()
    };
    let own: Vec<_> = (0..length).map(|at| (rank + at) as f64).collect();
    assert!(comm.all_reduce(&own, Sum)? == sum_over(size));
    assert!(comm.reduce(&own[..], Sum, root)? == (rank == root).then(|| sum_over(size)));
    assert!(comm.scan(&own, Sum)? == sum_over(rank + 1));
    assert!(comm.exclusive_scan(&own, Sum)? == (rank > 0).then(|| sum_over(rank)));

    let mut into = vec![-1.0; length];
    comm.all_reduce_into(&own, &mut into, Sum)?;
    assert!(into == sum_over(size));
    comm.reduce_into(&own, &mut into, Min, root)?;
    assert!(into == sum_over(if rank == root { 1 } else { size }));
    into.copy_from_slice(&own);
    comm.all_reduce_in_place(&mut into, Sum)?;
    assert!(into == sum_over(size));

    assert_eq!(comm.all_reduce(&[[rank as i16, -(rank as i16)]; 2], Max)?, [[size as i16 - 1, 0]; 2]);
    assert_eq!(comm.all_reduce(&(1_u64 << rank), BitOr)?, (1 << size) - 1);
    assert_eq!(comm.all_reduce(&2.0_f32, Product)?, (1 << size) as f32);
    Ok(())
}

fn movements(comm: &Comm, length: usize, root: usize) -> Result<()> {
    let (rank, ranks) = (comm.rank(), 0..comm.size());
    let part = |from: usize, to: usize| vec![(100 * from + to) as u16; length + from * (to + 1) % 3];
    let from_each = |to| ranks.clone().map(|from| part(from, to)).collect::<Vec<_>>();
    let to_each: Vec<_> = ranks.clone().map(|to| part(rank, to)).collect();
    assert!(comm.broadcast(part(rank, 0), root)? == part(root, 0));
    assert!(comm.gather(&part(rank, 0), root)? == (rank == root).then(|| from_each(0)));
    assert!(comm.all_gather(&part(rank, 0))? == from_each(0));
    assert!(comm.scatter(if rank == root { &to_each } else { &to_each[..0] }, root)? == part(root, rank));
    assert!(comm.all_to_all(&to_each)? == from_each(rank));

    let pairs: Vec<_> = ranks.clone().map(|to| [rank, to]).collect();
    assert_eq!(comm.broadcast(rank, root)?, root);
    assert_eq!(comm.gather(&rank, root)?, (rank == root).then(|| ranks.clone().collect()));
    assert_eq!(comm.scatter(&pairs, root)?, [root, rank]);
    assert_eq!(comm.all_to_all(&pairs)?, ranks.map(|from| [from, rank]).collect::<Vec<_>>());
    comm.barrier()
}

fn movements_into(comm: &Comm, length: usize, root: usize) -> Result<()> {
    let (rank, size) = (comm.rank(), comm.size());
    let joined = |part: &dyn Fn(usize) -> Vec<usize>| (0..size).flat_map(part).collect::<Vec<_>>();

    let whole = joined(&|rank| vec![rank; length]);
    let (mut gathered, mut shared, mut own) = (vec![0; whole.len()], vec![0; whole.len()], vec![0; length]);
    comm.scatter_into(&whole, &mut own, root)?;
    comm.gather_into(&own, &mut gathered, root)?;
    comm.broadcast_into(&mut gathered, root)?;
    comm.all_gather_into(&own, &mut shared)?;
    assert!(own == vec![rank; length] && gathered == whole && shared == whole);
    comm.all_to_all_into(&joined(&|to| vec![rank * size + to; length]), &mut shared)?;
    assert!(shared == joined(&|from| vec![from * size + rank; length]));

    let counts: Vec<_> = (0..size).map(|rank| length + rank % 2).collect();
    let whole = joined(&|rank| vec![rank; counts[rank]]);
    let (mut gathered, mut shared, mut own) =
        (vec![0; whole.len()], vec![0; whole.len()], vec![0; counts[rank]]);
    comm.scatter_into(Uneven(&whole, &counts), &mut own, root)?;
    comm.gather_into(&own, Uneven(&mut gathered, &counts), root)?;
    comm.all_gather_into(&own, Uneven(&mut shared, &counts))?;
    assert!(own == vec![rank; counts[rank]] && (gathered == whole || rank != root) && shared == whole);
    let mut mine = vec![0; counts[rank] * size];
    comm.all_to_all_into(Uneven(&whole, &counts), Uneven(&mut mine, &vec![counts[rank]; size]))?;
    assert!(mine.iter().all(|&value| value == rank));
    Ok(())
}

/// More communicators than a rank has shared-memory buffers for, made and dropped at different times on different ranks.
fn shm_collectives(world: &World) -> Result<()> {
    let (rank, size) = (world.rank(), world.size());
    let terms = |rank: usize| [1e16_f64, 1.0, -1e16, 0.1][rank % 4];
    // Too long for a collective area, so it is the order of the messages' additions that must be matched.
    let bits = world.all_reduce(&[terms(rank); 64], Sum)?[0].to_bits();
    let mut open = Vec::new();
    for turn in 0..120 {
        open.push(world.duplicate()?);
        for comm in open.iter().rev().take(3) {
            comm.barrier()?;
            assert_eq!(comm.all_reduce(&(rank + turn), Sum)?, size * (size - 1) / 2 + size * turn);
            assert_eq!(comm.all_reduce(&terms(rank), Sum)?.to_bits(), bits);
        }
        if turn % (40 + rank) == 39 {
            open.drain(..open.len() - 2);
        }
    }
    Ok(())
}

/// For hundreds of ranks: every pair talks.
fn crowd(world: &World) -> Result<()> {
    let (rank, size) = (world.rank(), world.size());
    assert_eq!(world.all_reduce(&rank, Sum)?, size * (size - 1) / 2);
    let mut received = vec![0; size];
    world.scope(|scope| {
        for (other, number) in received.iter_mut().enumerate() {
            scope.receive_into(number, other, 0)?;
            scope.send(&rank, other, 0)?;
        }
        Ok(())
    })?;
    assert!(received.into_iter().eq(0..size));
    Ok(())
}
