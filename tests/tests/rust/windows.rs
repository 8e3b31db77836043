//! Windows of any element and for any thread, and arrays that a host shares.

use std::panic::{AssertUnwindSafe, catch_unwind};

use lull_mpi::op::{Max, Sum};
use lull_mpi::{ErrorKind, Result, World};
use num_complex::Complex;

use crate::refused;
use crate::types::{Colour, Padded};

#[lull_mpi::test(ranks = [1, 3])]
fn a_window_holds_any_element(world: &World) -> Result<()> {
    let (rank, next) = (world.rank(), (world.rank() + 1) % world.size());
    let (window, own) =
        (world.window::<Padded>(3)?, Padded { small: 1, wide: rank as u64, colour: Colour::Blue });
    window.put(&[own; 2], next, 1)?;
    assert_eq!(window.swap(Padded { small: 2, ..own }, next, 2)?, own);
    assert_eq!(window.get(next, 1..3)?, [own, Padded { small: 2, ..own }]);
    refused(window.get(next, 0..1), ErrorKind::Type, &["Padded"]);
    assert_eq!(window.length(next)?, 3);
    window.free()?;

    let (field, long) = (world.window::<Complex<f64>>(2)?, world.window::<[u64; 600]>(1)?);
    field.accumulate(&[Complex::new(1.0, 2.0); 2], 0, 0, Sum)?;
    assert_eq!(long.fetch_and_accumulate([7; 600], next, 0, Max)?, [0; 600]);
    field.fence().and(long.fence())?;
    assert_eq!(field.get(0, 1..2)?, [Complex::new(1.0, 2.0) * world.size() as f64]);
    assert_eq!(long.get(rank, 0..1)?, [[7; 600]]);
    field.free().and(long.free())
}

#[lull_mpi::test(ranks = 2)]
fn threads_share_a_window_and_its_locks(world: &World) -> Result<()> {
    let window = world.window::<u64>(2)?.shared();
    let work = || {
        (0..100).try_for_each(|_| {
            window.fetch_and_accumulate(1, 0, 0, Sum)?;
            window.with_lock(0, || window.put(&(window.get(0, 1..2)?[0] + 1), 0, 1))
        })
    };
    std::thread::scope(|threads| {
        [(); 3].map(|()| threads.spawn(work)).into_iter().try_for_each(|it| it.join().unwrap())
    })?;
    window.fence()?;
    assert_eq!(window.get(0, 0..2)?, [600; 2]);
    window.into_inner().free()
}

#[lull_mpi::test(ranks = [1, 4])]
fn a_host_reads_what_each_rank_has_written(world: &World) -> Result<()> {
    let host = world.split_by_host()?;
    let mut array = host.host_array::<(u8, f64)>(1000 * host.rank())?;
    assert!(array.read()?.iter().all(|&it| it == (0, 0.0)));
    for round in 0..50 {
        assert_eq!(
            array.write(|own| own.iter_mut().map(|it| *it = (round, host.rank() as f64)).count())?,
            1000 * host.rank()
        );
        for rank in 0..host.size() {
            assert!(array.read()?[array.range_of(rank).unwrap()] == vec![(round, rank as f64); 1000 * rank]);
        }
    }
    assert_eq!(array.range_of(host.size()), None);
    array.free()
}

#[lull_mpi::test(ranks = 2)]
fn an_array_that_others_may_be_writing_is_not_lent(world: &World) -> Result<()> {
    if world.split_by_host()?.size() < 2 {
        refused(world.host_array::<u8>(1), ErrorKind::RmaShared, &["split_by_host"]);
        return Ok(());
    }
    let mut array = world.host_array::<u8>(1)?;
    assert!(catch_unwind(AssertUnwindSafe(|| array.write(|_| panic!("half way")))).is_err());
    refused(array.read(), ErrorKind::RmaSync, &["panicked"]);

    let mut array = world.host_array::<u8>(1)?;
    let result = if world.rank() == 0 { array.write(|_| unreachable!()) } else { array.free() };
    refused(result, ErrorKind::NotSame, &["some free it"]);
    Ok(())
}
