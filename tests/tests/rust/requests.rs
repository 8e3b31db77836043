//! Forgetting, dropping and panicking with operations in flight. `tests/under-valgrind` runs these too.

#![expect(clippy::forget_non_drop, reason = "forgetting must stay harmless")]

use std::mem::forget;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use lull_mpi::op::Sum;
use lull_mpi::{Any, Element, Error, ErrorKind, Result, Serde, StridedMut, World, wait_all, wait_any};

use crate::types::{Colour, Padded};
use crate::{LARGE, refused};

const PADDED: Padded = Padded { small: 1, wide: 2, colour: Colour::Blue };
const GO: i32 = 100;

#[derive(Clone, Copy, PartialEq)]
enum Exit {
    Error,
    Panic,
}

/// Unwinds without printing, which is slow under valgrind.
fn quiet_panic() -> ! {
    resume_unwind(Box::new("on purpose"))
}

/// Lets the other rank go on, and waits until it has got here too.
fn meet(world: &World) -> Result<()> {
    world.send_receive((&0, 1 - world.rank(), GO), (&mut 0, 1 - world.rank(), GO)).map(drop)
}

/// Rank 1 leaves a scope with a send that has not been matched, a receive that has, and one that has not.
fn leave_early<T: Element + PartialEq>(world: &World, element: T, exit: Exit) -> Result<()> {
    let large = vec![element; LARGE / 8];
    if world.rank() == 0 {
        let matched = world.immediate().send(large.clone(), 1, 1);
        meet(world)?;
        meet(world)?;
        world.send(&element, 1, 2)?;
        assert!(world.receive::<Vec<T>>(1, 0)?.0 == large);
        return matched.wait().map(drop);
    }
    meet(world)?;
    let (mut matched, mut unmatched) = (large.clone(), Box::new(element));
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        world.scope(|scope| -> Result<()> {
            forget(scope.send(&large, 0, 0)?);
            forget(scope.receive_into(&mut matched, 0, 1)?);
            forget(scope.receive_into(&mut *unmatched, 0, 2)?);
            if exit == Exit::Panic {
                quiet_panic()
            } else {
                Err(Error::from(std::io::Error::other("on purpose")))
            }
        })
    }));
    assert!(outcome.map_or(exit == Exit::Panic, |result| result.is_err()));
    drop((large, matched, unmatched));
    meet(world)?;
    assert!(world.receive::<T>(0, Any)?.0 == element);
    Ok(())
}

#[lull_mpi::test(ranks = 2)]
fn a_scope_that_ends_early_lets_go_of_its_buffers(world: &World) -> Result<()> {
    for exit in [Exit::Error, Exit::Panic] {
        leave_early(world, 7_u64, exit)?;
        leave_early(world, PADDED, exit)?;
    }
    Ok(())
}

#[lull_mpi::test(ranks = 3)]
fn a_scope_finishes_what_is_dropped_or_forgotten(world: &World) -> Result<()> {
    let mut rows = vec![vec![Padded { wide: 0, ..PADDED }; 20_000]; world.size()];
    let (own, mut column) = (vec![PADDED; 20_000], [0; 6]);
    let mut view = StridedMut::new(&mut column, 1, 2)?;
    world.scope(|scope| {
        for (rank, row) in rows.iter_mut().enumerate() {
            forget(scope.receive_into(row, rank, 0)?);
            scope.send(&own, rank, 0)?;
        }
        forget(scope.receive_into(&mut view, Any, 1)?);
        scope.send_synchronous(&[1, 2], world.rank(), 1).map(forget)
    })?;
    assert!(rows.iter().all(|row| *row == own) && column == [1, 0, 2, 0, 0, 0]);
    Ok(())
}

#[lull_mpi::test(ranks = 2)]
fn a_dropped_receive_gives_its_message_back_at_any_stage(world: &World) -> Result<()> {
    let later = world.immediate();
    for length in [1, 10_000, LARGE] {
        for tests in [0, 1, 3, usize::MAX] {
            let messages = [vec![1_u8; length], vec![2; length]];
            if world.rank() == 0 {
                let sends = messages.map(|message| later.send(message, 1, 0));
                meet(world)?;
                wait_all(sends)?;
                continue;
            }
            drop(later.receive::<Vec<u8>>(0, 0));
            meet(world)?;
            // One of the wrong type gives it back whole too.
            let (first, second) = (later.receive::<Padded>(Any, 0), later.receive::<Vec<u8>>(0, Any));
            _ = (0..tests).any(|_| first.is_done() && second.is_done());
            drop((first, second));
            drop(later.receive::<Serde<String>>(0, 0));
            assert!([world.receive::<Vec<u8>>(0, 0)?.0, later.receive(0, 0).wait()?.0] == messages);
        }
    }
    assert_eq!(world.try_probe(Any, 0)?, None);
    Ok(())
}

#[lull_mpi::test(ranks = 2)]
fn owned_sends_and_collectives_go_on_without_their_handles(world: &World) -> Result<()> {
    let (later, large) = (world.immediate(), vec![PADDED; LARGE / 8]);
    if world.rank() == 0 {
        drop(later.send(large.clone(), 1, 0));
        forget(later.send(vec![3_u8; LARGE], 1, 1));
        drop(later.all_reduce(vec![1_u8; LARGE], Sum));
        forget(later.broadcast(large, 0));
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            let _in_flight = (later.all_gather("zero".to_string()), later.receive::<u8>(1, 2));
            quiet_panic()
        }));
        forget(later.receive::<Vec<u8>>(1, 3));
        meet(world)?;
        assert!(outcome.is_err() && world.receive::<u8>(1, 2)?.0 == 9);
    } else {
        meet(world)?;
        assert!(world.receive::<Vec<Padded>>(0, 0)?.0 == large);
        assert!(world.receive::<Vec<u8>>(0, 1)?.0 == [3; LARGE]);
        assert!(later.all_reduce(vec![1_u8; LARGE], Sum).wait()? == [2; LARGE]);
        assert!(later.broadcast(Vec::<Padded>::new(), 0).wait()? == large);
        assert_eq!(later.all_gather("one".to_string()).wait()?, ["zero", "one"]);
        world.send(&vec![0_u8; LARGE], 0, 3)?;
        world.send(&9_u8, 0, 2)?;
    }
    world.barrier()
}

#[lull_mpi::test(ranks = 2)]
fn a_closure_that_panics_unwinds_to_whoever_waits(world: &World) -> Result<()> {
    let broken = |_: u64, _: u64| -> u64 { quiet_panic() };
    for length in [1, 1000] {
        let (blocking, later) = (world.duplicate()?, world.duplicate()?.immediate());
        assert!(catch_unwind(AssertUnwindSafe(|| blocking.all_reduce(&vec![1; length], broken))).is_err());
        let pending = later.all_reduce(vec![1; length], broken);
        world.barrier()?;
        assert!(catch_unwind(AssertUnwindSafe(|| pending.wait())).is_err());
    }
    let mut again = world.persistent().all_reduce_in_place(1, broken);
    again.start()?;
    assert!(catch_unwind(AssertUnwindSafe(|| again.wait().is_ok())).is_err());
    refused(again.wait(), ErrorKind::Request, &["lost in a panic"]);
    refused(again.start(), ErrorKind::Request, &["lost in a panic"]);
    Ok(())
}

#[lull_mpi::test(ranks = 2)]
fn persistent_messages_repeat_and_may_be_abandoned(world: &World) -> Result<()> {
    let (again, other) = (world.persistent(), 1 - world.rank());
    let mut send = again.send(Vec::new(), other, 0);
    let mut receive = again.receive_into(vec![PADDED; LARGE / 8], Any, 0);
    for length in [0, 5, LARGE / 8] {
        let message = vec![Padded { wide: length as u64, ..PADDED }; length];
        send.wait()?.clone_from(&message);
        receive.start().and_then(|()| send.start())?;
        refused(send.start(), ErrorKind::Request, &["still active"]);
        assert!(receive.wait()?[..length] == message);
        assert_eq!(receive.status().map(|it| (it.source(), it.count::<Padded>())), Some((other, length)));
    }
    let expected = send.wait()?.clone();
    receive.start()?;
    assert!(!receive.is_done());
    drop(receive);
    meet(world)?;
    send.start()?;
    drop(send);
    assert!(world.receive::<Vec<Padded>>(other, 0)?.0 == expected);

    let (mut forgotten, mut dropped) = (again.send(vec![5_u8; LARGE], other, 1), again.barrier());
    forgotten.start().and_then(|()| dropped.start())?;
    forget(forgotten);
    drop(dropped);
    assert!(world.receive::<Vec<u8>>(other, 1)?.0 == [5; LARGE]);
    let mut stray = again.send(1, 7, 0);
    refused(stray.start(), ErrorKind::Rank, &["send failed", "rank 7"]);
    assert_eq!(stray.into_inner()?, 1);
    Ok(())
}

#[lull_mpi::test(ranks = 4)]
fn requests_are_waited_for_as_they_finish(world: &World) -> Result<()> {
    if world.rank() > 0 {
        world.receive::<u8>(0, GO)?;
        return world.send(&"x".repeat(world.rank()), 0, 0);
    }
    let mut pending: Vec<_> = (1..4).map(|rank| world.immediate().receive::<String>(rank, 0)).collect();
    for (rank, index) in [(2, 1), (3, 1), (1, 0)] {
        world.send(&0_u8, rank, GO)?;
        let (found, (text, status)) = wait_any(&mut pending)?.expect("one is left");
        assert_eq!((found, text.len(), status.source()), (index, rank, rank));
    }
    assert!(wait_any(&mut pending)?.is_none());
    refused(world.immediate().receive::<u8>(4, 0).wait(), ErrorKind::Rank, &["receive failed", "rank 4"]);
    Ok(())
}

#[lull_mpi::test(ranks = 1)]
fn a_scope_gives_back_the_programs_own_error(world: &World) -> Result<()> {
    #[derive(Debug, PartialEq)]
    enum Failure {
        Diverged,
        Lull(ErrorKind),
    }
    impl From<lull_mpi::Error> for Failure {
        fn from(error: lull_mpi::Error) -> Self {
            Self::Lull(error.kind())
        }
    }
    let mut number = 0_u8;
    let result = world.try_scope(|scope| {
        scope.receive_into(&mut number, 0, 0)?;
        Err::<(), _>(Failure::Diverged)
    });
    assert_eq!(result, Err(Failure::Diverged));
    // The receive was cancelled, so the message is left for the next, whose error comes as the scope ends.
    world.send(&1.5, 0, 0)?;
    let result = world.try_scope(|scope| Ok(scope.receive_into(&mut number, 0, 0).map(drop)?));
    assert_eq!(result, Err(Failure::Lull(ErrorKind::Type)));
    Ok(())
}

#[lull_mpi::test(ranks = 1)]
fn messages_to_the_rank_itself_keep_their_order_however_they_travel(world: &World) -> Result<()> {
    for length in [1, 5000, LARGE] {
        let messages = [1_u32, 2, 3].map(|mark| vec![mark; length]);
        let [mut first, mut second, mut third] = [(); 3].map(|()| vec![0_u32; 2 * length]);
        let mut scattered = StridedMut::new(&mut third, 1, 2)?;
        world.scope(|scope| {
            // The first has no receive yet, and the second must not overtake it.
            scope.send(&messages[0], 0, 0)?;
            scope.receive_into(&mut first[..length], 0, Any)?;
            scope.receive_into(&mut second[..length], Any, 0)?;
            scope.send(&messages[1], 0, 0).map(drop)
        })?;
        world.send_receive((&messages[2], 0, 0), (&mut scattered, 0, 0))?;
        assert!(first[..length] == messages[0] && second[..length] == messages[1]);
        assert!(third.chunks(2).all(|pair| pair == [3, 0]));

        let mut short = vec![0_u32; length];
        let result = world.send_receive((&messages[0], 0, 0), (&mut short[1..], 0, 0));
        assert_eq!((result.map(drop).map_err(|error| error.kind()), short[0]), (Err(ErrorKind::Truncate), 0));
    }
    Ok(())
}
