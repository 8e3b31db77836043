//! Ranks that disagree about a collective call.

use std::fmt::Debug;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use lull_mpi::op::{Max, Operator, Sum};
use lull_mpi::{Comm, Element, ErrorKind, Result, World};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::refused;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Broadcast,
    Gather,
    Scatter,
    Reduce,
    AllReduce,
    Scan,
    ReduceScatter,
    AllGather,
    AllToAll,
    ImmediateAllReduce,
}

const KINDS: [Kind; 10] = {
    use Kind::*;
    [
        Broadcast,
        Gather,
        Scatter,
        Reduce,
        AllReduce,
        Scan,
        ReduceScatter,
        AllGather,
        AllToAll,
        ImmediateAllReduce,
    ]
};

#[derive(Clone, Copy, Debug)]
struct Call {
    kind: Kind,
    root: usize,
    is_sum: bool,
    element: u8,
    length: usize,
}

impl Call {
    fn random(random: &mut SmallRng, ranks: usize) -> Self {
        Self {
            kind: KINDS[random.random_range(0..KINDS.len())],
            root: random.random_range(0..ranks),
            is_sum: random.random(),
            element: random.random_range(0..3),
            length: [0, 1, 1, 3, 3, 700, 20_000][random.random_range(0..7)],
        }
    }

    /// The same with one argument changed, and what an error must call that.
    fn spoilt(self, random: &mut SmallRng, ranks: usize) -> (Self, &'static str) {
        use Kind::*;
        loop {
            let Self { kind, root, element, length, .. } = Self::random(random, ranks);
            let is_rooted = matches!(self.kind, Broadcast | Gather | Scatter | Reduce);
            let is_reduction =
                matches!(self.kind, Reduce | AllReduce | Scan | ReduceScatter | ImmediateAllReduce);
            return match random.random_range(0..5) {
                // Blocking and immediate calls are in orders of their own, so mixing them is a deadlock.
                0 if kind != self.kind && ![kind, self.kind].contains(&ImmediateAllReduce) => {
                    (Self { kind, ..self }, "the call")
                }
                1 if is_rooted && root != self.root => (Self { root, ..self }, "the root"),
                2 if is_reduction && self.length > 0 => {
                    (Self { is_sum: !self.is_sum, ..self }, "the operation")
                }
                3 if element != self.element => (Self { element, ..self }, "the type"),
                4 if length != self.length => (Self { length, ..self }, "a length"),
                _ => continue,
            };
        }
    }

    /// Makes it with `value` in every element, and checks what it gives.
    fn make(self, comm: &Comm, value: u8) -> Result<()> {
        match self.element {
            0 => self.make_of::<u64>(comm, value),
            1 => self.make_of::<i64>(comm, value),
            _ => self.make_of::<f32>(comm, value),
        }
    }

    fn make_of<T>(self, comm: &Comm, value: u8) -> Result<()>
    where
        T: Element + From<u8> + PartialEq + Debug + Send + Sync + 'static,
        Sum: Operator<T>,
        Max: Operator<T>,
    {
        if self.is_sum {
            self.make_with::<T>(comm, value, Sum)
        } else {
            self.make_with::<T>(comm, value, Max)
        }
    }

    fn make_with<T>(self, comm: &Comm, value: u8, op: impl Operator<T> + Send + Sync + 'static) -> Result<()>
    where
        T: Element + From<u8> + PartialEq + Debug + Send + Sync + 'static,
    {
        let (rank, size, root) = (comm.rank(), comm.size(), self.root);
        let [one, all] = [1, size].map(|parts| vec![T::from(value); parts * self.length]);
        let [mut own, mut each] = [1, size].map(|parts| vec![T::from(0); parts * self.length]);
        let (got, operands): (&[T], _) = match self.kind {
            Kind::Broadcast if rank == root => return comm.broadcast_into(&mut { one }, root),
            Kind::Broadcast => (comm.broadcast_into(&mut own, root).map(|()| &own)?, 1),
            Kind::Gather => (
                comm.gather_into(&one, &mut each, root).map(|()| if rank == root { &each } else { &one })?,
                1,
            ),
            Kind::Scatter => (comm.scatter_into(&all, &mut own, root).map(|()| &own)?, 1),
            Kind::Reduce => (&comm.reduce(&one, op, root)?.unwrap_or_default(), size),
            Kind::AllReduce => (&comm.all_reduce(&one, op)?, size),
            Kind::Scan => (&comm.scan(&one, op)?, rank + 1),
            Kind::ReduceScatter => (comm.reduce_scatter_into(&all, &mut own, op).map(|()| &own)?, size),
            Kind::AllGather => (comm.all_gather_into(&one, &mut each).map(|()| &each)?, 1),
            Kind::AllToAll => (comm.all_to_all_into(&all, &mut each).map(|()| &each)?, 1),
            Kind::ImmediateAllReduce => (&comm.immediate().all_reduce(one, op).wait()?, size),
        };
        let expected = T::from(value * if self.is_sum { operands as u8 } else { 1 });
        assert!(got.iter().all(|it| *it == expected), "{self:?} gives {:?}, not {expected:?}", got[0]);
        Ok(())
    }
}

#[lull_mpi::test(ranks = [2, 3, 5])]
fn one_spoilt_argument_is_named_and_gives_nobody_wrong_data(world: &World) -> Result<()> {
    for seed in 0..60 {
        let (random, comm) =
            (&mut SmallRng::seed_from_u64(seed + 100 * world.size() as u64), world.duplicate()?);
        // Long runs reach the collective areas.
        let mut calls: Vec<_> =
            (0..random.random_range(1..40)).map(|_| Call::random(random, world.size())).collect();
        let (at, culprit) = (random.random_range(0..calls.len()), random.random_range(0..world.size()));
        let (spoilt, aspect) = calls[at].spoilt(random, world.size());
        let case = format!("seed {seed}: rank {culprit} makes call {at} as {spoilt:?}, not {:?}", calls[at]);
        if world.rank() == culprit {
            calls[at] = spoilt;
        }
        let mut results: Vec<_> = (1..).zip(&calls).map(|(value, call)| call.make(&comm, value)).collect();
        results.push(comm.barrier());
        assert!(results[..at].iter().all(Result::is_ok), "{case}: {results:?}");
        let own = results.into_iter().find_map(Result::err).map(|error| error.cause().to_string());
        let mut causes = world.all_gather(&own.unwrap_or_default())?;
        causes.retain(|cause| !cause.is_empty());
        let words = [format!("disagree about {aspect}"), format!("world rank {culprit} ")];
        let is_named = |cause: &String| words.iter().all(|word| cause.contains(word));
        assert!(!causes.is_empty() && causes.iter().all(is_named), "{case}: {causes:#?}");
    }
    Ok(())
}

#[lull_mpi::test(ranks = 2)]
fn an_error_gives_both_calls(world: &World) {
    let result = match world.rank() {
        0 => world.all_reduce(&1_u32, Sum).map(drop),
        _ => world.broadcast([0.5_f64; 3], 0).map(drop),
    };
    let calls = [
        "world rank 0 made allreduce (sum, 4 bytes of u32)",
        "world rank 1 broadcast (root 0, 24 bytes of f64)",
    ];
    refused(result, ErrorKind::NotSame, &calls);
    refused(world.barrier(), ErrorKind::NotSame, &calls);
}

#[lull_mpi::test(ranks = 3)]
fn futures_that_disagree_fail_under_an_executor(world: &World) {
    let pending = world.immediate().all_reduce(vec![1_u8; 1 + world.rank() / 2], Sum);
    refused(crate::executor().block_on(pending), ErrorKind::Count, &["world rank 2", "2 bytes"]);
}

#[lull_mpi::test(ranks = 2)]
#[should_panic = "world rank 0 made broadcast (root 0, 1 bytes of u8), but world rank 1 broadcast (root 1"]
fn two_roots_of_the_last_call_fail_the_job(world: &World) -> Result<()> {
    world.broadcast(1_u8, world.rank()).map(drop)
}

#[lull_mpi::test(ranks = 2)]
fn two_collectives_at_once_are_refused(world: &World) -> Result<()> {
    let (world, has_refused) = (world.shared(), AtomicBool::new(false));
    if world.rank() == 1 {
        world.receive::<u8>(0, 0)?;
        return world.barrier();
    }
    // The first to come is held in its barrier until the second has been refused.
    let enter = || {
        let Err(error) = world.barrier() else { return Ok(()) };
        assert!(error.cause().contains("at once") && !has_refused.swap(true, SeqCst), "{error}");
        world.send(&0_u8, 1, 0)
    };
    std::thread::scope(|threads| {
        let other = threads.spawn(enter);
        enter().and(other.join().expect("it does not panic"))
    })
}
