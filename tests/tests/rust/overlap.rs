//! The non-blocking and persistent forms of halos, neighbourhood collectives and strided views.

use lull_mpi::op::Sum;
use lull_mpi::{ErrorKind, Result, StridedVec, Uneven, World};

use crate::refused;

#[lull_mpi::test(ranks = [1, 2, 6])]
fn halos_in_the_background_are_those_of_the_blocking_call(world: &World) -> Result<()> {
    for is_periodic in [[true; 3], [false, true, false], [false; 3]] {
        let grid = world.grid([0; 3], is_periodic)?;
        for (shape, width) in [([3, 4, 5], 1), ([90, 6, 70], 2), ([2, 2, 2], 0)] {
            let mut halos = grid.halos(shape, width)?;
            for round in 0..2 {
                let point = |at: usize| (world.rank() as u8 + round, at as u32);
                let mut tile = Vec::from_iter((0..shape.iter().product()).map(point));
                let (mut expected, mut once) = (tile.clone(), tile.clone());
                halos.start(&tile)?;
                let mut single = grid.start_halos(&once, shape, width)?;
                grid.exchange_halos(&mut expected, shape, width)?;
                while !single.is_done() {}
                single.finish(&mut once)?;
                halos.finish(&mut tile)?;
                assert!(tile == expected && once == expected, "{shape:?} on {is_periodic:?}");
            }
        }
    }
    Ok(())
}

#[lull_mpi::test(ranks = 4)]
fn halos_carry_the_edges_as_they_were_and_may_leave_out_corners(world: &World) -> Result<()> {
    let (grid, own) = (world.grid([2, 2], [true; 2])?, world.rank());
    let mut all = [grid.halos([3, 3], 1)?.without_corners(), grid.halos([3, 3], 1)?];
    let mut tiles = [[own; 9]; 2];
    for which in [own % 2, 1 - own % 2] {
        all[which].start(&tiles[which])?;
        tiles[which].fill(9);
    }
    refused(all[0].start(&tiles[0]), ErrorKind::Request, &["still active"]);
    refused(all[0].finish(&mut [0; 8]), ErrorKind::Count, &["8 elements"]);
    (0..2).try_for_each(|which| all[which].finish(&mut tiles[which]))?;
    let (beside, above, across) = (own ^ 1, own ^ 2, own ^ 3);
    assert_eq!(
        tiles,
        [9, across].map(|corner| [corner, above, corner, beside, 9, beside, corner, above, corner])
    );
    refused(all[0].finish(&mut tiles[0]), ErrorKind::Request, &["not active"]);
    Ok(())
}

#[lull_mpi::test(ranks = [2, 3])]
fn dropping_halos_leaves_no_neighbour_waiting(world: &World) -> Result<()> {
    let (grid, mut tile) = (world.grid([0], [true])?, vec![world.rank(); 300_000]);
    for round in 0..4 {
        let mut halos = grid.start_halos(&tile, [300_000], 100_000)?;
        if (world.rank() + round).is_multiple_of(2) {
            halos.finish(&mut tile)?;
            assert_eq!(tile[0], (world.rank() + world.size() - 1) % world.size());
        }
    }
    Ok(())
}

#[lull_mpi::test(ranks = 2)]
fn halos_of_equal_bytes_but_other_widths_are_refused(world: &World) -> Result<()> {
    let (width, mut tile) = (1 + world.rank(), vec![0.0; 72]);
    let (shape, grid) = ([6 * width, 12 / width], || world.grid([2, 1], [false; 2]));
    let words = ["disagree about a length", "halo exchange (width 1)", "halo exchange (width 2)"];
    refused(grid()?.start_halos(&tile, shape, width)?.finish(&mut tile), ErrorKind::Count, &words);
    refused(grid()?.exchange_halos(&mut tile, shape, width), ErrorKind::Count, &words);
    Ok(())
}

#[lull_mpi::test(ranks = 2)]
fn tiles_of_different_widths_are_refused(world: &World) -> Result<()> {
    let (grid, shape) = (world.grid([2, 1], [false; 2])?, [3, 4 + world.rank()]);
    let mut tile = vec![0.0; 3 * shape[1]];
    refused(
        grid.start_halos(&tile, shape, 1)?.finish(&mut tile),
        ErrorKind::Count,
        &["disagree about a length"],
    );
    Ok(())
}

#[lull_mpi::test(ranks = [1, 3])]
fn persistent_collectives_take_uneven_parts(world: &World) -> Result<()> {
    let (rank, size) = (world.rank(), world.size());
    let (graph, counts) = (world.graph(&Vec::from_iter(0..size))?, Vec::from_iter(1..=size));
    let spread = Vec::from_iter((0..size).flat_map(|from| vec![from; from + 1]));
    let (room, own) = (|| Uneven(vec![0; spread.len()], &counts), vec![rank + 1; size]);
    let each = || Uneven(vec![rank; size * (rank + 1)], &own);
    let mut all = [
        graph.persistent().neighbour_all_to_all_into(each(), room()),
        graph.persistent().neighbour_all_gather_into(vec![rank; rank + 1], room()),
        graph.persistent().all_to_all_into(each(), room()),
        graph.persistent().all_gather_into(vec![rank; rank + 1], room()),
    ];
    for _ in 0..2 {
        all.iter_mut().try_for_each(|it| it.start())?;
        for operation in &mut all {
            assert_eq!(std::mem::replace(&mut operation.wait()?.1, room().0), spread);
        }
    }
    let mut sums =
        world.persistent().reduce_scatter_into(Uneven(spread.clone(), &counts), vec![0; rank + 1], Sum);
    sums.start()?;
    assert_eq!(sums.wait()?.1, vec![rank * size; rank + 1]);
    Ok(())
}

#[lull_mpi::test(ranks = 2)]
fn owned_views_serve_immediate_and_persistent_calls(world: &World) -> Result<()> {
    let (rank, other, rows) = (world.rank(), 1 - world.rank(), 20_000);
    let column = |at: usize| StridedVec::subarray(vec![rank; 3 * rows], &[rows, 3], &[0..rows, at..at + 1]);
    let (sent, received) =
        (world.immediate().send(column(0)?, other, 0), world.immediate().receive_into(column(2)?, other, 0));
    assert!(received.wait()?.0.into_vec() == [rank, rank, other].repeat(rows));
    let mut send = world.persistent().send(sent.wait()?, other, 0);
    let mut receive = world.persistent().receive_into(column(1)?, other, 0);
    for round in 5..7 {
        send.wait()?.iter_mut().step_by(3).for_each(|first| *first = round);
        send.start().and(receive.start())?;
        assert!(receive.wait()?[..] == [rank, round, rank].repeat(rows));
    }
    let sums = world.immediate().all_reduce(column(1)?, Sum).wait()?;
    assert!(sums[..] == [rank, 1, rank].repeat(rows));
    send.wait().map(drop)
}
