//! Strided views and `ndarray`.

use lull_mpi::op::Sum;
use lull_mpi::{ErrorKind, Result, Strided, StridedMut, World};
use ndarray::{Array, Array2, ShapeBuilder, s};

use crate::refused;

/// The small ones are copied, and the large ones described to the core.
const SIDES: [usize; 2] = [4, 300];

#[lull_mpi::test(ranks = 2)]
fn views_send_and_receive_only_their_elements(world: &World) -> Result<()> {
    let other = 1 - world.rank();
    for side in SIDES {
        let (numbers, inner) = (Vec::from_iter(0..side * side), 1..side - 1);
        let is_inner = |at: &usize| inner.contains(&(at / side)) && inner.contains(&(at % side));
        let inside = Strided::subarray(&numbers, &[side; 2], &[inner.clone(), inner.clone()])?;
        let mut spread = vec![0; 3 * numbers.len()];
        let mut pairs = StridedMut::new(&mut spread[1..], 2, 3)?;
        let status = world.send_receive((&inside, other, 0), (&mut pairs, other, 0))?;
        assert_eq!(status.count::<usize>(), inner.len().pow(2));

        let mut expected = numbers.iter().copied().filter(is_inner);
        let expected = (0..spread.len()).map(|at| if at % 3 == 0 { 0 } else { expected.next().unwrap_or(0) });
        assert!(spread.into_iter().eq(expected));
        let doubled = numbers.iter().copied().filter(is_inner).map(|number| 2 * number);
        assert!(world.all_reduce(&inside, Sum)?.into_iter().eq(doubled));
        assert!(
            world.all_gather(&inside)?[other].iter().copied().eq(numbers.iter().copied().filter(is_inner))
        );
    }
    let mut flags = [world.rank() == 0; 5];
    world.send_receive_in_place(&mut StridedMut::new(&mut flags, 1, 2)?, (other, 0), (other, 0))?;
    assert_eq!(flags.map(|flag| flag == (world.rank() == 1)), [true, false, true, false, true]);
    Ok(())
}

#[test]
fn views_outside_their_slices_are_refused() {
    let numbers = [0; 12];
    refused(Strided::new(&numbers, 3, 2), ErrorKind::Arg, &["period is 2"]);
    refused(Strided::new(&numbers, 0, 0), ErrorKind::Arg, &["period is 0"]);
    refused(Strided::subarray(&numbers, &[3, 5], &[0..1, 0..1]), ErrorKind::Count, &["12 elements"]);
    refused(Strided::subarray(&numbers, &[1 << 63, 2], &[0..1, 0..1]), ErrorKind::Count, &["12 elements"]);
    refused(Strided::subarray(&numbers, &[3, 4], &[0..1, 2..5]), ErrorKind::Arg, &["2..5"]);
    refused(Strided::subarray(&numbers, &[3, 2, 2], &[0..1, 0..1]), ErrorKind::Arg, &["no box"]);
    assert_eq!(format!("{:?}", Strided::new(&numbers, 2, usize::MAX).unwrap()), "Strided { length: 2 }");
}

#[lull_mpi::test(ranks = 2)]
fn arrays_travel_in_logical_order(world: &World) -> Result<()> {
    let (rank, other) = (world.rank(), 1 - world.rank());
    for side in SIDES {
        let of = |rank| {
            Array::from_shape_fn((side, side), |(row, column)| (rank + 10 * row + 10_000 * column) as f64)
        };
        let (own, mut into) = (of(rank), Array2::<f64>::zeros((side, side).f()));
        world.send_receive((&own.slice(s![..;-1, ..]), other, 0), (&mut into, other, 0))?;
        assert!(into == of(other).slice(s![..;-1, ..]));

        into.assign(&own);
        world.all_reduce_in_place(&mut into.slice_mut(s![.., ..;2]), Sum)?;
        assert!(into.column(2) == (of(0) + of(1)).column(2) && into.column(1) == own.column(1));
        world.broadcast_into(&mut *into, 1)?;
        assert!(into.column(1) == of(1).column(1));
        assert!(
            world.immediate().all_reduce(own.clone().reversed_axes(), Sum).wait()? == (of(0) + of(1)).t()
        );

        let row = own.row(0);
        let rows = world.all_gather(&row.broadcast((side, side)).unwrap())?;
        assert!(rows[other] == of(other).row(0).to_vec().repeat(side));
    }

    let shared = Array2::from_elem((3, 3), rank).into_shared();
    let mut tile = shared.clone().reversed_axes();
    world.grid([2, 1], [true, false])?.exchange_halos(&mut tile, [3, 3], 1)?;
    assert_eq!((tile.column(1).to_vec(), shared.sum()), (vec![other, rank, other], 9 * rank));
    Ok(())
}

#[lull_mpi::test(ranks = 2)]
fn windows_take_views(world: &World) -> Result<()> {
    for count in [3, 50_000] {
        let (window, numbers) = (world.window::<usize>(count)?, Vec::from_iter(0..2 * count));
        window.put(&Strided::new(&numbers[1..], 1, 2)?, 1 - world.rank(), 0)?;
        window.fence()?;
        let mut into = vec![0; 2 * count];
        window.get_into(&mut StridedMut::new(&mut into[1..], 1, 2)?, world.rank(), 0)?;
        assert!(into.into_iter().eq(numbers.into_iter().map(|number| number * (number % 2))));
        window.free()?;
    }
    Ok(())
}
