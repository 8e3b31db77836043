//! Whatever lull chooses, a reduction combines its operands in the documented order.

use rand::SeedableRng;
use rand::rngs::SmallRng;

use super::array::{Array, Layout};
use super::network::{self, Group};
use crate::coll::selection::Forced;
use crate::coll::{ALGORITHMS, CollArgs, NodeMap, OwnedReduction, Root};
use crate::datatype::Predefined;
use crate::op::Op;

/// Neither associative nor commutative, so its result is a record of the order.
fn record(left: u64, right: u64) -> u64 {
    (left.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(23) ^ right).wrapping_mul(0xbf58_476d_1ce4_e5b9)
}

fn operand(rank: usize) -> u64 {
    record(rank as u64, 1)
}

/// Neighbours pair off from the left until a power of two is left, and then all do, again and again.
fn total(operands: &[u64]) -> u64 {
    if let [only] = operands {
        return *only;
    }
    let (paired, single) = operands.split_at(2 * operands.len() - operands.len().next_power_of_two());
    let pairs = paired.chunks(2).map(|pair| record(pair[0], pair[1]));
    total(&pairs.chain(single.iter().copied()).collect::<Vec<_>>())
}

fn total_by_host(hosts: &[u32]) -> u64 {
    let firsts = (0..hosts.len()).filter(|&rank| !hosts[..rank].contains(&hosts[rank]));
    let operands =
        |first: usize| (first..hosts.len()).filter(move |&rank| hosts[rank] == hosts[first]).map(operand);
    total(&firsts.map(|first| total(&operands(first).collect::<Vec<_>>())).collect::<Vec<_>>())
}

fn prefix(ranks: usize) -> u64 {
    let start = ranks & (ranks - 1);
    let block = total(&(start..ranks).map(operand).collect::<Vec<_>>());
    if start == 0 { block } else { record(prefix(start), block) }
}

/// Runs a collective whose result has `count` elements on each rank, and checks them all.
fn check(
    collective: &str,
    forced: &str,
    hosts: &[u32],
    crowded: bool,
    count: usize,
    seed: usize,
    reach: Option<usize>,
) {
    let op = Op::user(true, usize::MAX, |input, inout, count, _| {
        for index in 0..count {
            let (left, right) =
                (input.cast::<u64>().wrapping_add(index), inout.cast::<u64>().wrapping_add(index));
            // SAFETY: both arrays hold `count` aligned words.
            unsafe { *right = record(*left, *right) };
        }
    });
    let (size, whole) = (hosts.len(), total_by_host(hosts));
    let (root, length) = (seed % size, if collective == "reduce_scatter" { count * size } else { count });
    let part = |rank: usize| {
        let result = match collective {
            "reduce" => (rank == root).then_some(whole),
            "scan" => Some(prefix(rank + 1)),
            "exscan" => (rank > 0).then(|| prefix(rank)),
            _ => Some(whole),
        };
        let mut arrays = [length, count].map(|length| Array::new(Layout::Plain, length));
        (0..length).for_each(|index| arrays[0].set(index, operand(rank)));
        let target = usize::from(!seed.is_multiple_of(3));
        (0..count).filter(|_| result.is_some()).for_each(|index| arrays[target].expect(index, result));
        let op = op.bind(&Predefined::Uint64.into()).unwrap();
        let job = OwnedReduction { input: arrays[0].base, output: arrays[target].base, count, op };
        let call = match collective {
            "reduce" => CollArgs::Reduce { job: Some(job), root: Root::Rank(root) },
            "allreduce" => CollArgs::Allreduce(job),
            "scan" => CollArgs::Scan(job),
            "exscan" => CollArgs::Exscan(job),
            _ => CollArgs::ReduceScatter { job, counts: None },
        };
        (Some(call), arrays)
    };
    let (calls, arrays): (Vec<_>, Vec<_>) = (0..size).map(part).unzip();
    let mut node_map = NodeMap::new(hosts, crowded);
    node_map.forced = Forced::parse(forced).unwrap();
    let (groups, random) =
        ([Group { first: 0, size, node_map, reach }], &mut SmallRng::seed_from_u64(seed as u64));
    // SAFETY: `arrays` holds the memory.
    let results = unsafe { network::run(&groups, &calls, random) }.results;
    assert!(
        results.iter().all(|result| matches!(result, Some(Ok(()))))
            && arrays.iter().flatten().all(|array| array.first_wrong().is_none()),
        "{collective} of {count} on {hosts:?}, crowded: {crowded}, forced: {forced:?}, reach: {reach:?}, seed {seed}"
    );
}

const REDUCTIONS: [&str; 5] = ["reduce", "allreduce", "reduce_scatter", "scan", "exscan"];

#[test]
fn neither_size_nor_root_nor_crowding_nor_an_area_changes_the_order() {
    let layouts: [fn(u32) -> u32; 5] =
        [|_| 0, |rank| rank, |rank| rank / 3, |rank| rank % 3, |rank| (rank * rank + rank / 4) % 5];
    let mut seed = 0;
    for ranks in (1..=13).chain([16, 23, 35, 70]) {
        for (place, collective) in layouts.iter().flat_map(|place| REDUCTIONS.map(|it| (place, it))) {
            let hosts: Vec<_> = (0..ranks).map(place).collect();
            let counts: &[usize] = match (collective, ranks) {
                ("reduce_scatter", _) => &[1, 40],
                (_, 3 | 6) => &[1, 1500, 3000, 100_000],
                _ => &[1, 1500, 3000],
            };
            for (&count, crowded) in counts.iter().flat_map(|count| [(count, false), (count, true)]) {
                seed += 1;
                check(collective, "", &hosts, crowded, count, seed, None);
                check(collective, "", &hosts, crowded, count, seed, Some([2, 4, 32][seed / 3 % 3]));
            }
        }
    }
}

#[test]
fn all_algorithms_but_rings_and_the_chain_follow_the_order() {
    for collective in REDUCTIONS {
        let (title, names) =
            ALGORITHMS.iter().find(|it| it.0 == collective.trim_start_matches("ex")).unwrap();
        for name in names.iter().filter(|name| !["ring", "chain"].contains(name)) {
            for ranks in 1..=40 {
                check(
                    collective,
                    &format!("{title}={name}"),
                    &vec![0; ranks],
                    false,
                    50,
                    ranks * 7 / 5,
                    None,
                );
            }
        }
    }
}
