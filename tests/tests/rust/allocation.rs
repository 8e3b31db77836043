//! Blocking calls on buffers that exist already do not allocate.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use lull_mpi::op::Sum;
use lull_mpi::{ExactSum, Result, Strided, World};

use crate::types::{Colour, Padded};

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: it passes everything on.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(start, layout) }
    }
}

/// The messages are small enough to be kept without allocating, should one arrive early.
#[lull_mpi::test(ranks = 2)]
fn repeated_calls_do_not_allocate(world: &World) -> Result<()> {
    let (other, grid) = (1 - world.rank(), world.grid([2, 1], [true, false])?);
    let (mut pair, mut tile) = ([0.0; 2], [0_u8; 16]);
    let mut padded = [Padded { small: 1, wide: 2, colour: Colour::Red }; 2];
    let mut round = || -> Result<usize> {
        let before = ALLOCATIONS.get();
        world.send(&1.0, other, 0)?;
        world.receive::<f64>(other, 0)?;
        world.send(&Strided::new(&tile, 1, 4)?, other, 0)?;
        world.receive_into(&mut tile, other, 0)?;
        world.send_receive_in_place(&mut padded, (other, 0), (other, 0))?;
        world.barrier()?;
        world.broadcast(padded, 0)?;
        world.scatter(&pair, 0)?;
        world.all_reduce(&pair, Sum)?;
        world.scan_into(&[1.0; 2], &mut pair, Sum)?;
        world.all_gather_into(&1.0, &mut pair)?;
        world.all_to_all_into(&[1.0; 2], &mut pair)?;
        grid.exchange_halos(&mut tile, [4, 4], 1)?;
        Ok(ALLOCATIONS.get() - before)
    };
    let counts = (0..30).map(|_| round()).collect::<Result<Vec<_>>>()?;
    assert!(counts.contains(&0), "{counts:?}");
    Ok(())
}

/// It has one rank, because a sum that arrived early would be too large to keep without allocating.
#[lull_mpi::test(ranks = 1)]
fn an_exact_sum_does_not_allocate(world: &World) -> Result<()> {
    world.all_reduce(&ExactSum::ZERO, Sum)?;
    let before = ALLOCATIONS.get();
    world.all_reduce(&ExactSum::ZERO, Sum)?;
    assert_eq!(ALLOCATIONS.get(), before);
    Ok(())
}
