//! Other crates' numbers, and the operators on whatever consists of numbers.

use std::fmt::Debug;
use std::marker::PhantomData;
use std::num::Wrapping;

use half::{bf16, f16};
use lull_mpi::op::{BitOr, Bits, Max, MaxLoc, Min, MinLoc, Number, Product, Real, Sum};
use lull_mpi::{Comm, Element, ErrorKind, ExactSum, Plain, Result, Single, Strided, StridedMut, World};
use num_complex::Complex;

use crate::refused;

#[derive(Clone, Copy, Debug, PartialEq, Element)]
struct Cell {
    count: u8,
    momentum: [f64; 2],
    peak: (i16, f32),
    unit: PhantomData<str>,
}

fn cell(number: u8) -> Cell {
    let real = f64::from(number);
    Cell {
        count: number,
        momentum: [real, 2.0],
        peak: (-i16::from(number), number.into()),
        unit: PhantomData,
    }
}

/// Checks a number alone and in a long slice, in a blocking call and in the background, with one bound.
fn sums_and_products<T: Number + PartialEq + Debug>(comm: &Comm, own: T, sum: T, product: T) -> Result<()> {
    assert_eq!((comm.all_reduce(&own, Sum)?, comm.all_reduce(&own, Product)?), (sum, product));
    assert!(comm.all_reduce(&vec![own; 3000], Sum)? == vec![sum; 3000]);
    assert_eq!(comm.immediate().all_reduce(own, Product).wait()?, product);
    Ok(())
}

fn extremes<T: Real>(comm: &Comm, own: T) -> Result<[T; 2]> {
    Ok([comm.all_reduce(&own, Min)?, comm.all_reduce(&[own][..], Max)?[0]])
}

#[lull_mpi::test(ranks = 3)]
fn operators_work_number_by_number(world: &World) -> Result<()> {
    let own = world.rank() as u8 + 1;
    let (sum, product) = (Cell { momentum: [6.0; 2], ..cell(6) }, Cell { momentum: [6.0, 8.0], ..cell(6) });
    sums_and_products(world, cell(own), sum, product)?;
    assert_eq!(extremes(world, cell(own))?.map(|it| (it.count, it.peak)), [(1, (-3, 1.0)), (3, (-1, 3.0))]);
    sums_and_products(world, (own, [own; 3]), (6, [6; 3]), (6, [6; 3]))?;
    assert_eq!(extremes(world, u128::from(own) << 126)?, [1 << 126, 3 << 126]);
    assert_eq!(extremes(world, -i128::from(own))?, [-3, -1]);

    fn any<T: Bits>(comm: &Comm, own: T) -> Result<T> {
        comm.all_reduce(&own, BitOr)
    }
    assert_eq!(any(world, (own == 2, 1_u32 << own))?, (true, 14));
    let (exact, count) =
        world.all_reduce(&(ExactSum::from([1e100, 1.0, -1e100][world.rank()]), 1_u8), Sum)?;
    assert_eq!((exact.value(), count), (1.0, 3));
    Ok(())
}

#[lull_mpi::test(ranks = 3)]
fn complex_numbers_and_halves_are_numbers(world: &World) -> Result<()> {
    let own = world.rank() as f32 + 1.0;
    let (sum, product) = (Complex::new(6.0, 3.0), Complex::new(0.0, 10.0));
    sums_and_products(world, Complex::new(own, 1.0), sum, product)?;
    let wide = |it: Complex<f32>| (Complex::new(f64::from(it.re), it.im.into()), it, f16::from_f32(it.re));
    let mixed = (wide(product).0, product, f16::from_f32(6.0));
    sums_and_products(world, wide(Complex::new(own, 1.0)), wide(sum), mixed)?;
    sums_and_products(world, f16::from_f32(own), f16::from_f32(6.0), f16::from_f32(6.0))?;
    assert_eq!(extremes(world, bf16::from_f32(-own))?.map(bf16::to_f32), [-3.0, -1.0]);

    world.send(&f16::ONE, world.rank(), 0)?;
    refused(world.receive::<bf16>(world.rank(), 0), ErrorKind::Type, &["::f16, not", "::bf16"]);
    world.send(&sum, world.rank(), 0)?;
    refused(world.receive::<f64>(world.rank(), 0), ErrorKind::Type, &["Complex<f32>"]);
    Ok(())
}

#[lull_mpi::test(ranks = 3)]
fn a_nan_wins_on_any_rank_and_tells_where_it_is(world: &World) -> Result<()> {
    for turn in 0..3 {
        let own = [f64::NAN, 1.0, 2.0][(world.rank() + turn) % 3];
        assert!(extremes(world, own)?.iter().all(|it| it.is_nan()));
        assert!(
            extremes(world, (own as f32, 1_u8, f16::from_f64(own)))?
                .iter()
                .all(|it| it.0.is_nan() && it.2.is_nan())
        );
        assert_eq!(world.all_reduce(&(own, world.rank()), MinLoc)?.1, (3 - turn) % 3);
        assert_eq!(world.all_reduce(&(own, world.rank()), MaxLoc)?.1, (3 - turn) % 3);
        let zero = [-0.0, 0.0, -0.0_f64][(world.rank() + turn) % 3];
        assert_eq!(extremes(world, zero)?.map(f64::is_sign_negative), [true, false]);
    }
    let own = [(5, [2, 0]), (5, [1, 7]), (3, [9, 9])][world.rank()];
    assert_eq!(
        (world.all_reduce(&own, MaxLoc)?, world.all_reduce(&own, MinLoc)?),
        ((5, [1, 7]), (3, [9, 9]))
    );
    Ok(())
}

#[lull_mpi::test(ranks = 2)]
fn plain_types_are_told_apart_by_name(world: &World) -> Result<()> {
    let mut values = [Wrapping(world.rank() as u32 + 7); 3];
    world.broadcast_into(Plain::slice_mut(&mut values), 1)?;
    assert_eq!(values, [Wrapping(8); 3]);
    world.send(Plain::slice(&values), world.rank(), 0)?;
    refused(world.receive::<Vec<Plain<f32>>>(world.rank(), 0), ErrorKind::Type, &["Wrapping<u32>", "<f32>"]);

    fn all<T: Single>(comm: &Comm, own: T) -> Result<Vec<T>> {
        let mut all = vec![own; comm.size()];
        comm.all_gather_into(&comm.scan(&own, |first, _| first)?, &mut all).map(|()| all)
    }
    assert_eq!(all(world, Plain(world.rank()))?, [Plain(0); 2]);
    Ok(())
}

/// There are more shapes than a thread keeps datatypes for.
#[lull_mpi::test(ranks = 2)]
fn padded_numbers_travel_from_where_they_lie(world: &World) -> Result<()> {
    let (cells, other) = (Vec::from_iter((0..5000).map(|at| cell(at as u8))), 1 - world.rank());
    for period in (1..50).chain(1..4) {
        let mut into = vec![cell(0); cells.len()];
        let (from, mut view) = (Strided::new(&cells, 1, period)?, StridedMut::new(&mut into, 1, period)?);
        world.send_receive((&from, other, 0), (&mut view, other, 0))?;
        assert!(
            (0..5000).all(|at| into[at] == if at % period == 0 { cells[at] } else { cell(0) }),
            "{period}"
        );
    }
    // One end copies, field by field, and the other does not.
    world.send(&cells[1..4], other, 0)?;
    assert_eq!(world.receive::<Vec<Cell>>(other, 0)?.0, cells[1..4]);
    Ok(())
}
