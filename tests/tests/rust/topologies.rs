//! Groups, grids and graphs.

use lull_mpi::{ErrorKind, Grid, Result, Uneven, World};

use crate::refused;

#[lull_mpi::test(ranks = 4)]
fn groups_pick_ranks(world: &World) -> Result<()> {
    let all = world.group();
    let (some, rest) = (all.include(&[3, 1])?, all.exclude(&[0, 3])?);
    assert_eq!(some.union(&rest), all.include(&[3, 1, 2])?);
    assert_eq!((some.intersection(&rest), some.difference(&rest)), (all.include(&[1])?, all.include(&[3])?));
    assert_eq!([0, 1, 2].map(|rank| some.translate(rank, &rest)), [None, Some(0), None]);
    assert_ne!(some, all.include(&[1, 3])?);
    refused(all.include(&[1, 1]), ErrorKind::Rank, &["include failed", "twice"]);
    for group in [&some, &rest] {
        let team = world.subset(group)?;
        assert_eq!(team.as_ref().map(|team| team.rank()), group.rank());
        let Some(team) = team else { continue };
        let members = team.all_gather(&world.rank())?;
        assert_eq!((&team.group(), &all.include(&members)?), (group, group));
        refused(team.subset(&all), ErrorKind::Group, &["not in the communicator"]);
    }
    assert_eq!(world.split_by_host()?.group(), all);
    Ok(())
}

#[lull_mpi::test(ranks = 6)]
fn a_grid_knows_its_places(world: &World) -> Result<()> {
    let grid = world.grid([0, 0], [false, true])?;
    let [row, column] = grid.coordinates();
    assert_eq!((grid.lengths(), grid.is_periodic(), 2 * row + column), ([3, 2], [false, true], world.rank()));
    assert_eq!((grid.coordinates_of(5), grid.coordinates_of(6)), (Some([2, 1]), None));
    assert_eq!((grid.rank_at([1, -1]), grid.rank_at([-1, 0])), (Some(3), None));
    let (above, below) = grid.shift(0, 1)?;
    assert_eq!((above, below), (world.rank().checked_sub(2), Some(world.rank() + 2).filter(|&it| it < 6)));
    assert_eq!(grid.section([0])?.all_gather(&world.rank())?, [column, column + 2, column + 4]);

    let neighbours = Vec::from_iter([above, below].into_iter().flatten().chain([world.rank() ^ 1; 2]));
    assert_eq!((&grid.sources(), &grid.neighbour_all_gather(&world.rank())?), (&neighbours, &neighbours));
    // What goes out on one side of an axis comes in on the other.
    let sides = [above.map(|_| 0), below.map(|_| 1), Some(2), Some(3)];
    let sides: Vec<u8> = sides.into_iter().flatten().collect();
    assert_eq!(grid.neighbour_all_to_all(&sides)?, Vec::from_iter(sides.iter().map(|side| side ^ 1)));

    refused(world.grid([4, 0], [false; 2]), ErrorKind::Dims, &["6 ranks", "[4, 0]"]);
    refused(grid.section([1, 0]), ErrorKind::Dims, &["ascend"]);
    refused(grid.shift(2, 1), ErrorKind::Arg, &["shift failed"]);
    refused(grid.exchange_halos(&mut [0; 10], [3, 3], 1), ErrorKind::Count, &["10 elements"]);
    refused(grid.exchange_halos(&mut [0; 10], [2, 5], 1), ErrorKind::Arg, &["too small"]);
    Ok(())
}

/// Each point holds its place among all points, and halos that nobody fills hold nothing.
fn halos(grid: &Grid<3>, inner: [usize; 3], width: usize) -> Result<()> {
    let shape = inner.map(|length| length + 2 * width);
    let point = |at: usize| [at / shape[2] / shape[1], at / shape[2] % shape[1], at % shape[2]];
    let place = |at: usize| {
        let along = |axis: usize| {
            let place = (grid.coordinates()[axis] * inner[axis] + point(at)[axis]) as i32 - width as i32;
            let wrapped = place.rem_euclid((grid.lengths()[axis] * inner[axis]) as i32);
            (grid.is_periodic()[axis] || wrapped == place).then_some(wrapped)
        };
        (|| Some([along(0)?, along(1)?, along(2)?]))().unwrap_or([-1; 3])
    };
    let is_own = |at| (0..3).all(|axis| (width..width + inner[axis]).contains(&point(at)[axis]));
    let points = 0..shape.iter().product();
    let mut tile: Vec<_> = points.clone().map(|at| if is_own(at) { place(at) } else { [-1; 3] }).collect();
    grid.exchange_halos(&mut tile, shape, width)?;
    assert!(tile.into_iter().eq(points.map(place)));
    Ok(())
}

#[lull_mpi::test(ranks = [1, 2, 6])]
fn halos_are_filled_to_their_corners(world: &World) -> Result<()> {
    for is_periodic in [[true; 3], [false, true, false]] {
        let grid = world.grid([0; 3], is_periodic)?;
        halos(&grid, [1, 2, 3], 1)?;
        halos(&grid, [40, 2, 40], 2)?;
    }
    Ok(())
}

#[lull_mpi::test(ranks = [1, 4])]
fn a_graph_finds_its_sources(world: &World) -> Result<()> {
    let (rank, size) = (world.rank(), world.size());
    let (sources, destinations) = (Vec::from_iter(0..rank), Vec::from_iter((rank + 1..size).rev()));
    let graph = world.graph(&destinations)?;
    assert_eq!((&graph.sources(), &graph.destinations()), (&sources, &destinations));
    refused(world.graph(&[size]), ErrorKind::Rank, &["graph failed"]);

    let note = |from: usize, to: usize| format!("{}{to}", "+".repeat(from));
    let notes = Vec::from_iter(destinations.iter().map(|&to| note(rank, to)));
    let expected = Vec::from_iter(sources.iter().map(|&from| note(from, rank)));
    assert_eq!(graph.neighbour_all_to_all(&notes)?, expected);
    assert_eq!(graph.immediate().neighbour_all_to_all(notes).wait()?, expected);
    assert_eq!(graph.immediate().neighbour_all_gather(rank).wait()?, sources);

    let mut into = vec![0; sources.iter().sum()];
    graph.neighbour_all_gather_into(&vec![rank; rank], Uneven(&mut into, &sources))?;
    assert_eq!(into, Vec::from_iter(sources.iter().flat_map(|&from| vec![from; from])));
    let mut again = graph.persistent().neighbour_all_to_all_into(destinations, vec![0; rank]);
    again.start()?;
    assert_eq!(again.wait()?.1, vec![rank; rank]);
    Ok(())
}
