//! What types cost: each case through the Rust API, and through the untyped calls that C's entry points make.
//!
//! Two ranks run the two in turns, and the medians are shown.

use std::cell::RefCell;
use std::hint::black_box;
use std::time::Instant;

use lull_benches::statistics::median;
use lull_benches::table::{markdown_header, markdown_row};
use lull_benches::timing::batch;
use lull_benches::turns;
use lull_core::coll::{BufPtr, CollArgs, OwnedBlocks, OwnedReduction};
use lull_core::datatype::{Constructor, Field, Unit};
use lull_core::{Buffer, Builtin, Datatype, Op, Pattern, Predefined, SendMode};
use lull_mpi::op::Sum;
use lull_mpi::{Comm, DataMut, Element, Result, StridedMut};

const ROUNDS: u32 = 41;
const TURN_SECONDS: f64 = 0.002;
const DOUBLE: Datatype = Datatype::predefined(Predefined::Double);

#[derive(Clone, Copy, Element)]
#[repr(C)]
struct Dense(f64, u32, u32);

#[derive(Clone, Copy, Element)]
#[repr(C)]
struct Padded(f64, u32);

fn compare(
    comm: &Comm,
    name: &str,
    mut typed: impl FnMut() -> Result<()>,
    mut untyped: impl FnMut() -> Result<()>,
) -> Result<()> {
    compare_batches(comm, name, |calls| batch(calls, &mut typed), |calls| batch(calls, &mut untyped))
}

/// Each of the two gives the seconds that so many calls take.
fn compare_batches(
    comm: &Comm,
    name: &str,
    mut typed: impl FnMut(u64) -> Result<f64>,
    mut untyped: impl FnMut(u64) -> Result<f64>,
) -> Result<()> {
    let once = untyped(20).and_then(|_| untyped(20))? / 20.0;
    let calls = comm.broadcast((TURN_SECONDS / once).ceil() as u64, 0)?;
    let times = turns::take(2, ROUNDS, |variant| if variant == 0 { typed(calls) } else { untyped(calls) })?;
    let [typed, untyped] = [0, 1].map(|it| 1e6 * median(&times[it]).expect("it has run") / calls as f64);
    if comm.rank() == 0 {
        let cells = [format!("{typed:.3}"), format!("{untyped:.3}"), format!("{:.2}", typed / untyped)];
        println!("{}", markdown_row(name, cells));
    }
    Ok(())
}

/// Rank 0 sends and then receives, and rank 1 the other way round.
#[inline(always)]
fn in_turn(comm: &Comm, mut step: impl FnMut(bool, usize) -> Result<()>) -> Result<()> {
    step(comm.rank() == 0, 1 - comm.rank())?;
    step(comm.rank() != 0, 1 - comm.rank())
}

fn untyped_round_trip(comm: &Comm, buffer: &Buffer) -> Result<()> {
    // SAFETY: callers describe memory of their own.
    in_turn(comm, |sends, other| unsafe {
        if sends {
            return comm.raw().send(buffer, other, 0, SendMode::Standard);
        }
        comm.raw().receive(buffer.clone(), Pattern { source: Some(other), tag: Some(0) }).map(drop)
    })
}

/// `count` items of the datatype lie as the elements that `typed` moves. Both use the same memory, whose place matters.
fn round_trip<T>(
    comm: &Comm,
    name: &str,
    (elements, count, item): (Vec<T>, usize, &Datatype),
    typed: impl Fn(&mut [T], u64) -> Result<f64>,
) -> Result<()> {
    let elements = RefCell::new(elements);
    let untyped = |calls| {
        let start = elements.borrow_mut().as_mut_ptr().cast();
        batch(calls, || untyped_round_trip(comm, &Buffer::new(start, count, item)))
    };
    compare_batches(comm, name, |calls| typed(&mut elements.borrow_mut(), calls), untyped)
}

fn typed_round_trips<D: DataMut + ?Sized>(comm: &Comm, data: &mut D, calls: u64) -> Result<f64> {
    batch(calls, || {
        in_turn(comm, |sends, other| {
            if sends { comm.send(data, other, 0) } else { comm.receive_into(data, other, 0).map(drop) }
        })
    })
}

fn messages(comm: &Comm) -> Result<()> {
    round_trip(comm, "Round trip, one `f64`", (vec![0.5], 1, &DOUBLE), |all, calls| {
        typed_round_trips(comm, &mut all[0], calls)
    })?;
    round_trip(comm, "Round trip, a struct of 16 B", (vec![Dense(0.5, 1, 2)], 2, &DOUBLE), |all, calls| {
        typed_round_trips(comm, &mut all[0], calls)
    })?;
    let fields =
        [(0, DOUBLE), (8, Predefined::Uint32.into())].map(|(offset, item)| Field { count: 1, offset, item });
    let padded = Datatype::derive(Constructor::Struct { fields: fields.into() })?;
    for count in [1, 1 << 10, 1 << 16] {
        let (name, all) = (format!("Round trip, {count} padded structs"), vec![Padded(0.5, 1); count]);
        round_trip(comm, &name, (all, count, &padded), |all, calls| typed_round_trips(comm, all, calls))?;
    }
    for count in [1 << 6, 1 << 10, 1 << 12, 1 << 17] {
        let vector = Datatype::derive(Constructor::Vector {
            count,
            block: 1,
            stride: 2,
            unit: Unit::Items,
            item: DOUBLE,
        })?;
        let name = format!("Round trip, every second of {} `f64`", 2 * count);
        round_trip(comm, &name, (vec![0.5; 2 * count], 1, &vector), |all, calls| {
            typed_round_trips(comm, &mut StridedMut::new(all, 1, 2)?, calls)
        })?;
    }
    Ok(())
}

fn requests(comm: &Comm) -> Result<()> {
    let (other, mut numbers, mut memory) = (1 - comm.rank(), [0_u64; 32], [0_u64; 32]);
    let typed = || {
        comm.scope(|scope| {
            numbers.iter_mut().try_for_each(|number| scope.receive_into(number, other, 0).map(drop))?;
            (0..32).try_for_each(|_| scope.send(&1_u64, other, 0).map(drop))
        })
    };
    let (mut all, bytes) = (Vec::new(), |number: *mut u64| Buffer::bytes(number.cast(), 8));
    let untyped = || {
        let (mut one, from) = (1, Pattern { source: Some(other), tag: Some(0) });
        // SAFETY: all requests are waited for below.
        unsafe {
            for number in &mut memory {
                all.push(comm.raw().start_receive(bytes(number), from)?);
            }
            for _ in 0..32 {
                all.push(comm.raw().start_send(&bytes(&raw mut one), other, 0, SendMode::Standard)?);
            }
        }
        all.drain(..).try_for_each(|request: lull_core::Request| request.wait().into_result().map(drop))
    };
    compare(comm, "32 receives and 32 sends in a scope", typed, untyped)?;

    let mut number = 0;
    let (buffer, from) = (bytes(&raw mut number), Pattern { source: Some(other), tag: Some(0) });
    let untyped = || {
        // SAFETY: each request is waited for.
        in_turn(comm, |sends, other| unsafe {
            let request = match sends {
                true => comm.raw().start_send(&buffer, other, 0, SendMode::Standard)?,
                false => comm.raw().start_receive(buffer.clone(), from)?,
            };
            request.wait().into_result().map(drop)
        })
    };
    let mut both = [comm.persistent().receive_into(0_u64, other, 0), comm.persistent().send(0_u64, other, 0)];
    let persistent = || {
        in_turn(comm, |sends, _| {
            let request = &mut both[usize::from(sends)];
            request.start().and_then(|()| request.wait().map(drop))
        })
    };
    compare(comm, "Round trip by persistent requests", persistent, untyped)?;
    let later = comm.immediate();
    let immediate = || {
        in_turn(comm, |sends, other| match sends {
            true => later.send(0_u64, other, 0).wait().map(drop),
            false => later.receive::<u64>(other, 0).wait().map(drop),
        })
    };
    compare(comm, "Round trip by requests that own their buffers", immediate, untyped)
}

fn collectives(comm: &Comm) -> Result<()> {
    let (mut own, mut pair, mut memory) = (0.5_f64, [0.0; 2], [0.0_f64; 2]);
    let (input, output) = (BufPtr((&raw mut own).cast()), BufPtr(memory.as_mut_ptr().cast()));
    // SAFETY: the input has one number, and the output two.
    let run = |collective| unsafe { comm.raw().run(&collective) };
    let sum = || {
        let op = Op::builtin(black_box(Builtin::Sum)).bind(&DOUBLE)?;
        run(CollArgs::Allreduce(OwnedReduction { input, output, count: 1, op }))
    };
    compare(comm, "`all_reduce` of one `f64`", || comm.all_reduce(&0.5, Sum).map(drop), sum)?;
    compare(
        comm,
        "The same by a closure, against a built-in",
        || comm.all_reduce(&0.5, f64::max).map(drop),
        sum,
    )?;
    compare(
        comm,
        "`all_gather_into` of one `f64`",
        || comm.all_gather_into(&0.5, &mut pair),
        || {
            let send = Some(Buffer::new(input.0, 1, &DOUBLE));
            run(CollArgs::Allgather { send, receive: OwnedBlocks::Even(output, 1, DOUBLE) })
        },
    )
}

/// It comes last, since a future that is parked makes all calls lock.
fn futures(comm: &Comm) -> Result<()> {
    let executor = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let (later, other, mut number) = (comm.immediate(), 1 - comm.rank(), 0.5_f64);
    let round_trips = async |calls: u64| {
        let began = Instant::now();
        for step in 0..2 * calls {
            if step % 2 == comm.rank() as u64 {
                later.send(0.5, other, 0).await?;
            } else {
                later.receive::<f64>(other, 0).await?;
            }
        }
        Ok(began.elapsed().as_secs_f64())
    };
    let buffer = Buffer::new((&raw mut number).cast(), 1, &DOUBLE);
    compare_batches(
        comm,
        "Round trip by futures under tokio, against blocking calls",
        |calls| executor.block_on(round_trips(calls)),
        |calls| batch(calls, || untyped_round_trip(comm, &buffer)),
    )
}

fn main() -> Result<()> {
    let world = lull_mpi::launch(2)?;
    assert_eq!(world.size(), 2, "it runs on two ranks");
    if world.rank() == 0 {
        println!("{}", markdown_header(&["Case", "Rust, µs", "Untyped, µs", "Ratio"]));
    }
    [messages, requests, collectives, futures].into_iter().try_for_each(|cases| cases(&world))
}
