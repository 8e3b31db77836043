//! Sorts records that are spread over the ranks, and checks the result:
//! `cargo run -p lull-examples --example sample_sort`.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use lull_mpi::op::{Max, Sum};
use lull_mpi::{Comm, Element, Result};

const RECORDS_PER_RANK: u32 = 100_000;
/// More samples make the ranks' shares more even.
const SAMPLES_PER_RANK: usize = 64;

/// Its origin makes it unique, so that many equal keys cannot all land on one rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Element)]
struct Record {
    key: u16,
    origin: (usize, u32),
}

fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}

/// Afterwards each rank's records are in order, and come before those of the next rank.
fn sort<T: Element + Ord>(comm: &Comm, mut own: Vec<T>) -> Result<Vec<T>> {
    own.sort_unstable();
    let step = own.len().div_ceil(SAMPLES_PER_RANK).max(1);
    let mut samples = comm.all_gather(&Vec::from_iter(own.iter().copied().step_by(step)))?.concat();
    samples.sort_unstable();

    let mut buckets = Vec::new();
    for rank in (0..comm.size()).rev() {
        let splitter = samples.get(samples.len() * rank / comm.size());
        buckets.push(own.split_off(own.partition_point(|record| Some(record) < splitter)));
    }
    buckets.reverse();

    let mut own = comm.all_to_all(&buckets)?.concat();
    own.sort();
    Ok(own)
}

/// The number of all records, and a sum of their hashes.
fn fingerprint(comm: &Comm, own: &[Record]) -> Result<[u64; 2]> {
    comm.all_reduce(&[own.len() as u64, own.iter().map(hash).fold(0, u64::wrapping_add)], Sum)
}

fn main() -> Result<()> {
    let world = lull_mpi::launch(4)?;
    let record = |origin| Record { key: (hash(origin) % 1000).pow(2).div_ceil(1000) as u16, origin };
    let own: Vec<_> = (0..RECORDS_PER_RANK).map(|index| record((world.rank(), index))).collect();
    let before = fingerprint(&world, &own)?;

    let own = sort(&world, own)?;

    assert!(own.is_sorted());
    let (first, last) = (own[0], own[own.len() - 1]);
    let greatest_before = world.exclusive_scan(&last, Record::max)?;
    assert!(greatest_before < Some(first), "an earlier rank has {greatest_before:?}, and this one {first:?}");
    assert_eq!(fingerprint(&world, &own)?, before, "records were lost or changed");
    if let Some(most) = world.reduce(&own.len(), Max, 0)? {
        println!(
            "sample_sort: verified: {} records on {} ranks, at most {most} on one",
            before[0],
            world.size()
        );
    }
    Ok(())
}
