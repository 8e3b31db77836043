//! Holds every algorithm in the selection table against a serial model.

mod areas;
mod array;
mod model;
mod network;
mod order;

use std::sync::Arc;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use self::array::{Array, Layout};
use self::model::{Case, Hosts};
use self::network::Run;
use super::selection::Forced;
use super::topology::{Adjacency, Axis, Edge, Grid, Shape, Topology};
use super::{ALGORITHMS, CollArgs, OwnedBlocks, OwnedReduction, Root};
use crate::ErrorKind;
use crate::datatype::Predefined;
use crate::op::{Builtin, Op};

/// A case for each algorithm, and one for each collective's own choice.
fn every_algorithm(ranks: usize) -> impl Iterator<Item = Case> {
    ALGORITHMS.iter().flat_map(move |&(collective, names)| {
        names.iter().copied().map(Some).chain([None]).map(move |name| Case::new(collective, name, ranks))
    })
}

fn every_algorithm_of(collective: &str, ranks: usize) -> impl Iterator<Item = Case> {
    every_algorithm(ranks).filter(move |case| case.collective == collective)
}

/// Runs calls whose memory the test still holds.
fn run(case: &Case, calls: impl IntoIterator<Item = Option<CollArgs>>) -> Run {
    let calls: Vec<_> = calls.into_iter().collect();
    // SAFETY: the tests of this module keep their arrays until they have checked them.
    unsafe { network::run(&case.groups(), &calls, &mut SmallRng::seed_from_u64(case.seed)) }
}

#[test]
fn every_algorithm_matches_the_model_at_1_to_33_ranks() {
    let random = &mut SmallRng::seed_from_u64(1);
    for case in (1..=33).flat_map(every_algorithm) {
        for count in [0, 1, 2, 5, case.ranks[0] + 1, random.random_range(1..80)] {
            Case { count, ..case }.shuffled(random).check();
        }
    }
}

#[test]
fn every_algorithm_matches_the_model_at_1000_ranks() {
    let random = &mut SmallRng::seed_from_u64(2);
    for case in every_algorithm(1000).filter(|case| case.algorithm.is_some()) {
        let hosts = if case.algorithm == Some("hierarchical") { Hosts::Random(30) } else { Hosts::One };
        let cost =
            Case { hosts, varied: false, commutative: true, derived: false, ..case.shuffled(random) }.check();
        assert!(cost.in_flight <= 64, "{cost:?} in {case:?}");
    }
}

#[test]
fn calls_larger_than_a_segment_match_the_model() {
    let random = &mut SmallRng::seed_from_u64(3);
    for case in [2, 3, 5].into_iter().flat_map(every_algorithm) {
        let count = match (case.collective, case.algorithm) {
            (_, Some("scatter_ring")) => 1_100_000,
            ("reduce" | "allreduce", _) => 270_000,
            ("reduce_scatter", Some("root")) => 140_000,
            _ => 40_000,
        };
        Case { count, ..case }.shuffled(random).check();
    }
}

#[test]
fn inter_communicators_match_the_model() {
    let random = &mut SmallRng::seed_from_u64(4);
    for case in every_algorithm(0).filter(|case| case.algorithm.is_none() && case.collective != "scan") {
        for first in [1, 2, 3, 7, 40] {
            for (second, count) in [(1, 3), (2, 0), (2, 9), (5, 1), (5, 4), (35, 2)] {
                Case { ranks: [first, second], count, ..case }.shuffled(random).check();
            }
        }
        Case { ranks: [2, 2], count: 270_000, ..case }.shuffled(random).check();
    }
}

#[test]
fn nobody_leaves_a_barrier_before_all_have_come() {
    let random = &mut SmallRng::seed_from_u64(5);
    let inter = Case { ranks: [3, 4], ..Case::new("barrier", None, 0) };
    for case in (2..=17).flat_map(|ranks| every_algorithm_of("barrier", ranks)).chain([inter]) {
        let processes = case.ranks[0] + case.ranks[1];
        for late in 0..processes {
            let calls = (0..processes).map(|process| (process != late).then_some(CollArgs::Barrier));
            let results = run(&case.shuffled(random), calls).results;
            assert!(results.iter().all(Option::is_none), "without {late} in {case:?}");
        }
    }
}

#[test]
fn an_allreduce_gives_the_same_bits_on_every_rank_and_in_every_run() {
    let random = &mut SmallRng::seed_from_u64(6);
    let op = Op::from(Builtin::Sum).bind(&Predefined::Double.into()).unwrap();
    for case in [2, 3, 7, 12, 16].into_iter().flat_map(|ranks| every_algorithm_of("allreduce", ranks)) {
        let (case, count) = (case.shuffled(random), 50);
        let mut number =
            || (random.random_range(-1.0..1.0) * 10f64.powi(random.random_range(-8..8))).to_bits();
        let inputs: Vec<Vec<_>> =
            (0..case.ranks[0]).map(|_| (0..count).map(|_| number()).collect()).collect();
        let mut sums = Vec::new();
        for seed in [0, 4, 8] {
            let mut arrays: Vec<_> = inputs.iter().map(|_| Array::new(Layout::Plain, count)).collect();
            for (array, input) in arrays.iter_mut().zip(&inputs) {
                input.iter().enumerate().for_each(|(index, &bits)| array.set(index, bits));
            }
            let job = |array: &Array| OwnedReduction {
                input: array.base,
                output: array.base,
                count,
                op: op.clone(),
            };
            let calls: Vec<_> = arrays.iter().map(|array| Some(CollArgs::Allreduce(job(array)))).collect();
            // SAFETY: `arrays` holds the memory.
            unsafe { network::run(&case.groups(), &calls, &mut SmallRng::seed_from_u64(seed)) };
            sums.extend(arrays.iter().map(|array| array.words().to_vec()));
        }
        assert!(sums.iter().all(|sum| *sum == sums[0]), "{case:?}");
    }
}

#[test]
fn a_rank_with_too_little_room_fails_and_holds_nobody_up() {
    let random = &mut SmallRng::seed_from_u64(7);
    for case in every_algorithm(6).filter(|case| case.collective != "barrier") {
        let case = Case { count: 12, root: 0, varied: false, in_place: false, ..case.shuffled(random) };
        // The data of a gather or a reduction flows towards the root.
        let short = if matches!(case.collective, "gather" | "reduce") { 0 } else { 5 };
        let mut parts = case.parts();
        parts[short] = Case { count: 6, ..case }.parts().swap_remove(short);
        let results = run(&case, parts.iter().map(|(call, _)| Some(call.clone()))).results;
        assert!(results.iter().all(Option::is_some), "{results:?} in {case:?}");
        let mut errors = results.iter().flatten().filter_map(|result| result.as_ref().err());
        assert!(errors.any(|error| error.kind() == ErrorKind::Truncate), "{results:?} in {case:?}");
    }
}

#[test]
fn a_broadcast_that_falls_short_is_an_error() {
    let array = [1, 2].map(|count| Array::new(Layout::Plain, count));
    let call = |rank: usize| {
        Some(CollArgs::Broadcast { data: array[rank].buffer(0, rank + 1), root: Root::Rank(0) })
    };
    let results = run(&Case::new("bcast", None, 2), [0, 1].map(call)).results;
    assert!(matches!(results[..], [Some(Ok(())), Some(Err(_))]));
}

/// Each rank sends `100 * rank + index` along its edges. `sender_index` says which of those a block should get.
fn check_neighbours(topologies: Vec<Topology>, sender_index: impl Fn(usize, usize) -> usize) {
    let mut parts = Vec::new();
    for (rank, topology) in topologies.into_iter().enumerate() {
        let mut input = Array::new(Layout::Gapped, topology.destinations().len());
        (0..topology.destinations().len()).for_each(|index| input.set(index, (100 * rank + index) as u64));
        let mut output = Array::new(Layout::Backwards, topology.sources().len());
        for (index, source) in topology.sources().iter().enumerate() {
            if let Some(source) = source {
                output.expect(index, Some((100 * source + sender_index(rank, index)) as u64));
            }
        }
        let [send, receive] =
            [&input, &output].map(|array| OwnedBlocks::Even(array.base, 1, array.datatype.clone()));
        parts.push((
            CollArgs::NeighbourAlltoall { topology: Arc::new(topology), send, receive },
            [input, output],
        ));
    }
    let results =
        run(&Case::new("", None, parts.len()), parts.iter().map(|(call, _)| Some(call.clone()))).results;
    assert!(results.iter().all(|result| matches!(result, Some(Ok(())))));
    assert!(parts.iter().flat_map(|(_, arrays)| arrays).all(|array| array.first_wrong().is_none()));
}

#[test]
fn what_goes_up_an_axis_arrives_from_below_even_if_the_axis_is_tiny() {
    let axes = || (1..=3).flat_map(|length| [false, true].map(|is_periodic| Axis { length, is_periodic }));
    for pair in axes().flat_map(|first| axes().map(move |second| vec![first, second])) {
        let grid = Grid::new(pair, 9).unwrap();
        let topologies = (0..grid.size()).map(|rank| Topology::new(Shape::Grid(grid.clone()), rank));
        check_neighbours(topologies.collect(), |_, index| index ^ 1);
    }
}

#[test]
fn repeated_edges_match_in_order() {
    let edges = |ranks: &[usize]| ranks.iter().map(|&rank| Edge { rank: Some(rank), weight: 1 }).collect();
    let view = |rank, incoming, outgoing| {
        let adjacency =
            Adjacency { incoming: edges(incoming), outgoing: edges(outgoing), is_weighted: false };
        Topology::new(Shape::Distributed(adjacency), rank)
    };
    let topologies = vec![view(0, &[0], &[1, 0, 1]), view(1, &[0, 0], &[])];
    check_neighbours(topologies, |rank, index| if rank == 0 { 1 } else { 2 * index });
}

#[test]
fn small_calls_take_few_rounds_at_4096_ranks() {
    for collective in ["barrier", "bcast", "gather", "scatter", "reduce", "allreduce", "scan"] {
        for hosts in [Hosts::One, Hosts::Blocks(1), Hosts::Blocks(64)] {
            let cost = Case { hosts, ..Case::new(collective, None, 4096) }.check();
            assert!(cost.rounds <= 18 && cost.messages <= 128, "{cost:?} for {collective} on {hosts:?}");
        }
    }
}

#[test]
#[ignore = "prints the table in docs/collectives.md"]
fn print_costs() {
    for case in every_algorithm(0).filter(|case| case.algorithm.is_none()) {
        let cell = |ranks| {
            let cost = Case { ranks: [ranks, 0], hosts: Hosts::Blocks(16), ..case }.check();
            format!("{} / {} / {}", cost.rounds, cost.messages, cost.bytes)
        };
        println!("| {} | {} |", case.collective, [16, 256, 4096].map(cell).join(" | "));
    }
}

#[test]
fn a_bad_override_names_what_is_allowed() {
    let cause = |list| Forced::parse(list).unwrap_err().cause().to_owned();
    assert!(Forced::parse(" Allreduce = ring , bcast=binomial,").is_ok());
    assert!(cause("ring").contains("allreduce=ring"));
    assert!(cause("broadcast=linear").contains("bcast"));
    assert!(cause("scan=ring").contains("chain, tree, doubling"));
}
