//! Every collective, in each of its forms, on plain and on staged elements.

use std::fmt::Debug;
use std::time::Duration;

use lull_mpi::op::{BitAnd, BitOr, BitXor, Sum};
use lull_mpi::{Comm, Element, ErrorKind, ExactSum, Persistent, Result, Uneven, World};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::refused;
use crate::types::{Colour, Padded};

/// Combining is associative, and does not commute.
trait Sample: Element + Debug + PartialEq {
    fn new(seed: usize) -> Self;
    fn then(self, other: Self) -> Self;
}

/// The map `x → ax + b`.
impl Sample for [u32; 2] {
    fn new(seed: usize) -> Self {
        [2 * seed as u32 + 3, seed as u32 + 1]
    }

    fn then(self, [a, b]: Self) -> Self {
        [a.wrapping_mul(self[0]), a.wrapping_mul(self[1]).wrapping_add(b)]
    }
}

impl Sample for Padded {
    fn new(seed: usize) -> Self {
        Self { small: seed as u8, wide: seed as u64, colour: [Colour::Red, Colour::Blue][seed % 2] }
    }

    fn then(self, other: Self) -> Self {
        Self { small: self.small, wide: self.wide + other.wide, colour: other.colour }
    }
}

/// What each rank has for each other, and what follows from that for the caller.
struct Model<T> {
    own: Vec<T>,
    everyones: Vec<Vec<T>>,
    outgoing: Vec<Vec<T>>,
    incoming: Vec<Vec<T>>,
    /// The combinations of the first one, two and so on of `everyones`.
    prefixes: Vec<Vec<T>>,
    /// The combination of `incoming`.
    share: Vec<T>,
}

impl<T: Sample> Model<T> {
    /// `length` gives that of what goes to a rank.
    fn new(comm: &Comm, length: impl Fn(usize) -> usize) -> Self {
        let part =
            |from: usize, to| (0..length(to)).map(|at| T::new(101 * from + 7 * to + at)).collect::<Vec<_>>();
        let from_each = |to| (0..comm.size()).map(|from| part(from, to)).collect::<Vec<_>>();
        let fold = |parts: &[Vec<T>]| {
            parts
                .iter()
                .cloned()
                .reduce(|a, b| a.into_iter().zip(b).map(|(a, b)| a.then(b)).collect())
                .unwrap()
        };
        let (everyones, incoming) = (from_each(0), from_each(comm.rank()));
        Self {
            own: part(comm.rank(), 0),
            outgoing: (0..comm.size()).map(|to| part(comm.rank(), to)).collect(),
            prefixes: (1..=comm.size()).map(|ranks| fold(&everyones[..ranks])).collect(),
            share: fold(&incoming),
            everyones,
            incoming,
        }
    }
}

fn returning<T: Sample>(comm: &Comm, length: usize, root: usize) -> Result<()> {
    let (rank, model) = (comm.rank(), Model::<T>::new(comm, |to| length + to % 2));
    let Model { own, outgoing, prefixes, .. } = &model;
    let (total, is_root, later) = (prefixes.last().unwrap(), rank == root, comm.immediate());

    // All are in progress at once, and beside the blocking ones.
    let barrier = later.barrier();
    let broadcast = later.broadcast(own.clone(), root);
    let (gather, all_gather) = (later.gather(own.clone(), root), later.all_gather(own.clone()));
    let (scatter, all_to_all) = (later.scatter(outgoing.clone(), root), later.all_to_all(outgoing.clone()));
    let (reduce, all_reduce) =
        (later.reduce(own.clone(), T::then, root), later.all_reduce(own.clone(), T::then));
    let (scan, exclusive) = (later.scan(own.clone(), T::then), later.exclusive_scan(own.clone(), T::then));
    let reduce_scatter = later.reduce_scatter(outgoing.clone(), T::then);

    assert!(
        [comm.reduce_scatter(outgoing, T::then)?, reduce_scatter.wait()?]
            == [(); 2].map(|()| model.share.clone())
    );
    for found in [comm.exclusive_scan(own, T::then)?, exclusive.wait()?] {
        assert!(found.as_ref() == rank.checked_sub(1).map(|before| &prefixes[before]));
    }
    assert!(comm.scan(own, T::then)? == prefixes[rank] && scan.wait()? == prefixes[rank]);
    assert!(comm.all_reduce(own, T::then)? == *total && all_reduce.wait()? == *total);
    for found in [comm.reduce(own, T::then, root)?, reduce.wait()?] {
        assert!(found.as_ref() == is_root.then_some(total));
    }
    assert!(comm.all_to_all(outgoing)? == model.incoming && all_to_all.wait()? == model.incoming);
    assert!(comm.scatter(outgoing, root)? == model.incoming[root] && scatter.wait()? == model.incoming[root]);
    assert!(comm.all_gather(own)? == model.everyones && all_gather.wait()? == model.everyones);
    for found in [comm.gather(own, root)?, gather.wait()?] {
        assert!(found.as_ref() == is_root.then_some(&model.everyones));
    }
    assert!(
        comm.broadcast(own.clone(), root)? == model.everyones[root]
            && broadcast.wait()? == model.everyones[root]
    );
    barrier.wait()
}

fn single_elements<T: Sample>(comm: &Comm, root: usize) -> Result<()> {
    let model = Model::<T>::new(comm, |_| 1);
    let (own, outgoing, incoming) = (model.own[0], model.outgoing.concat(), model.incoming.concat());
    assert_eq!(comm.broadcast(own, root)?, model.everyones[root][0]);
    assert_eq!(comm.all_gather(&own)?, model.everyones.concat());
    assert_eq!(comm.gather(&own, root)?, (comm.rank() == root).then(|| model.everyones.concat()));
    assert_eq!(comm.scatter(&outgoing, root)?, incoming[root]);
    assert_eq!(comm.immediate().all_to_all(outgoing).wait()?, incoming);
    Ok(())
}

/// Gives a buffer like `expected` to a blocking call and to a persistent one, which runs twice.
#[track_caller]
fn fills<T: Sample, D>(
    expected: &[T],
    is_used: bool,
    blocking: impl FnOnce(&mut Vec<T>) -> Result<()>,
    persistent: impl FnOnce(Vec<T>) -> Persistent<(D, Vec<T>)>,
) -> Result<()> {
    let blank = vec![T::new(999); expected.len()];
    let (expected, mut into) = (if is_used { expected } else { &blank }, blank.clone());
    blocking(&mut into)?;
    assert!(into == expected);
    let mut persistent = persistent(Vec::new());
    for _ in 0..2 {
        persistent.wait()?.1 = blank.clone();
        persistent.start()?;
        assert!(persistent.wait()?.1 == expected);
    }
    Ok(())
}

fn filling<T: Sample>(comm: &Comm, length: usize, root: usize) -> Result<()> {
    let (rank, model, again) = (comm.rank(), Model::<T>::new(comm, |_| length), comm.persistent());
    let (own, out, all) = (|| model.own.clone(), || model.outgoing.concat(), model.everyones.concat());
    let (total, is_root, op) = (model.prefixes.last().unwrap(), rank == root, T::then);
    fills(
        &all,
        is_root,
        |into| comm.gather_into(&own(), into, root),
        |into| again.gather_into(own(), into, root),
    )?;
    fills(&all, true, |into| comm.all_gather_into(&own(), into), |into| again.all_gather_into(own(), into))?;
    let part = &model.incoming[root];
    fills(
        part,
        true,
        |into| comm.scatter_into(&out(), into, root),
        |into| again.scatter_into(out(), into, root),
    )?;
    let parts = model.incoming.concat();
    fills(
        &parts,
        true,
        |into| comm.all_to_all_into(&out(), into),
        |into| again.all_to_all_into(out(), into),
    )?;
    fills(
        total,
        is_root,
        |it| comm.reduce_into(&own(), it, op, root),
        |it| again.reduce_into(own(), it, op, root),
    )?;
    fills(total, true, |it| comm.all_reduce_into(&own(), it, op), |it| again.all_reduce_into(own(), it, op))?;
    let (through, before) = (&model.prefixes[rank], &model.prefixes[rank.saturating_sub(1)]);
    fills(through, true, |it| comm.scan_into(&own(), it, op), |it| again.scan_into(own(), it, op))?;
    let blocking = |it: &mut Vec<T>| comm.exclusive_scan_into(&own(), it, op);
    fills(before, rank > 0, blocking, |it| again.exclusive_scan_into(own(), it, op))?;
    let blocking = |it: &mut Vec<T>| comm.reduce_scatter_into(&out(), it, op);
    fills(&model.share, true, blocking, |it| again.reduce_scatter_into(out(), it, op))?;

    let (mut broadcast, mut reduce) =
        (again.broadcast_into(own(), root), again.all_reduce_in_place(own(), op));
    let mut barrier = again.barrier();
    barrier.start()?;
    // Ranks may start them in different orders.
    let [first, second] =
        if rank % 2 == 0 { [&mut broadcast, &mut reduce] } else { [&mut reduce, &mut broadcast] };
    first.start().and_then(|()| second.start())?;
    assert!(broadcast.into_inner()? == model.everyones[root] && reduce.into_inner()? == *total);
    barrier.into_inner()
}

fn filling_unevenly<T: Sample>(comm: &Comm, length: usize) -> Result<()> {
    let counts: Vec<_> = (0..comm.size()).map(|rank| length * (rank % 3)).collect();
    let (model, own) = (Model::<T>::new(comm, |to| counts[to]), counts[comm.rank()]);
    let (outgoing, spare) = (model.outgoing.concat(), T::new(999));
    let mut into = vec![spare; own * comm.size() + 1];
    comm.all_to_all_into(Uneven(&outgoing, &counts), Uneven(&mut into, &vec![own; comm.size()]))?;
    assert!(into.pop() == Some(spare) && into == model.incoming.concat());
    comm.reduce_scatter_into(Uneven(&outgoing, &counts), &mut into[..own], T::then)?;
    assert!(into[..own] == model.share);
    Ok(())
}

fn all_forms<T: Sample>(comm: &Comm) -> Result<()> {
    for (length, root) in [(0, 0), (3, comm.size() - 1), (9_000, comm.size() / 2)] {
        returning::<T>(comm, length, root)?;
        single_elements::<T>(comm, root)?;
        filling::<T>(comm, length, root)?;
        filling_unevenly::<T>(comm, length)?;
    }
    Ok(())
}

#[lull_mpi::test(ranks = [1, 2, 5])]
fn all_forms_agree_with_a_model(world: &World) -> Result<()> {
    all_forms::<[u32; 2]>(world)?;
    all_forms::<Padded>(world)
}

#[lull_mpi::test(ranks = 3)]
fn bools_and_borrowing_closures_reduce(world: &World) -> Result<()> {
    let flags = [true, false, world.rank() == 1];
    assert_eq!(world.all_reduce(&flags, BitAnd)?, [true, false, false]);
    assert_eq!(world.all_reduce(&flags, BitOr)?, [true, false, true]);
    assert_eq!(world.all_reduce(&flags, BitXor)?, [true, false, true]);
    let weights = std::rc::Rc::new([5, 9, 2]);
    let heaviest = |a: usize, b: usize| if weights[b] > weights[a] { b } else { a };
    assert_eq!(world.all_reduce(&world.rank(), heaviest)?, 1);
    assert_eq!(
        world.reduce_scatter(&[[1, 2], [3, 4], [5, 6]], Sum)?,
        [1, 2].map(|it| 3 * (it + 2 * world.rank()))
    );
    Ok(())
}

#[lull_mpi::test(ranks = 2)]
fn bad_arguments_are_refused_before_anything_is_sent(world: &World) -> Result<()> {
    refused(world.broadcast(1, 2), ErrorKind::Root, &["broadcast failed", "root 2"]);
    refused(world.immediate().gather(1, 9).wait(), ErrorKind::Root, &["gather failed", "root 9"]);
    refused(world.all_to_all(&[1; 3]), ErrorKind::Count, &["3 values for 2 ranks"]);
    refused(world.reduce_scatter(&[1], Sum), ErrorKind::Count, &["1 values for 2 ranks"]);
    refused(world.all_gather_into(&1, &mut [0; 3]), ErrorKind::Count, &["equal parts"]);
    refused(world.all_gather_into(&1, &mut [0; 4]), ErrorKind::Count, &["own share"]);
    refused(world.all_gather_into(&1, Uneven(&mut [0], &[1, usize::MAX])), ErrorKind::Count, &["add up"]);
    refused(world.scan_into(&[1; 2], &mut [0; 3], Sum), ErrorKind::Count, &["2 elements"]);
    refused(world.neighbour_all_gather(&1), ErrorKind::Topology, &["grid"]);
    assert_eq!(world.all_gather(&world.rank())?, [0, 1]);
    Ok(())
}

/// Terms of many sizes, so that the order of adding them shows.
fn terms(seed: usize, count: usize) -> Vec<f64> {
    let mut random = SmallRng::seed_from_u64(seed as u64);
    (0..count).map(|_| random.random_range(-1.0..1.0) * 2_f64.powi(random.random_range(-40..40))).collect()
}

#[lull_mpi::test(ranks = 5)]
fn sums_do_not_depend_on_who_is_late(world: &World) -> Result<()> {
    for own in [3, 40_000].map(|count| terms(world.rank(), count)) {
        let sums = |late| -> Result<_> {
            std::thread::sleep(Duration::from_millis(if world.rank() == late { 5 } else { 0 }));
            Ok((world.all_reduce(&own, Sum)?, world.reduce(&own, Sum, 2)?, world.scan(&own, Sum)?))
        };
        let first = sums(0)?;
        for late in 1..world.size() {
            assert!(sums(late)? == first);
        }
    }
    Ok(())
}

#[lull_mpi::test(ranks = [1, 3, 8])]
fn exact_sums_do_not_depend_on_ranks_or_their_order(world: &Comm) -> Result<()> {
    let all = terms(0, 10_000);
    let expected = all.iter().rev().sum::<ExactSum>().value();
    assert_ne!(all.iter().sum::<f64>(), all.iter().rev().sum::<f64>());
    for comm in [world, &world.split(0, -(world.rank() as i64))?, &world.split(world.rank() % 2, 0)?] {
        let own: ExactSum = all.iter().skip(comm.rank()).step_by(comm.size()).sum();
        let infinite = ExactSum::from(if comm.rank() == 0 { f64::NEG_INFINITY } else { f64::MAX });
        let sums = comm.all_reduce(&[own, infinite], Sum)?;
        assert_eq!(sums.map(|sum| sum.value()), [expected, f64::NEG_INFINITY]);
    }
    Ok(())
}
