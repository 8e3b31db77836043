//! Holds the collectives in areas against the model, and counts what they cost a host.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::model::{Case, Hosts};
use super::{every_algorithm, run};
use crate::coll::CollArgs;

/// A case for each collective.
fn every_collective(ranks: usize, reach: usize) -> impl Iterator<Item = Case> {
    let cases = every_algorithm(ranks).filter(|case| case.algorithm.is_none());
    cases.map(move |case| Case { reach: Some(reach), ..case })
}

fn on_one_host(case: Case, random: &mut SmallRng) -> Case {
    Case { hosts: if random.random() { Hosts::One } else { Hosts::Crowded }, ..case.shuffled(random) }
}

#[test]
fn narrow_and_wide_areas_match_the_model() {
    let random = &mut SmallRng::seed_from_u64(11);
    for (ranks, reach) in (2..=9).chain([16, 17, 33]).flat_map(|ranks| [(ranks, 2), (ranks, 4), (ranks, 32)])
    {
        for case in every_collective(ranks, reach) {
            for count in [0, 1, 3, 29, random.random_range(30..40 + 3000 / ranks.pow(2))] {
                on_one_host(Case { count, ..case }, random).check();
                Case { count, ..case }.shuffled(random).check();
            }
        }
    }
}

#[test]
fn posts_longer_than_a_slot_match_the_model() {
    let random = &mut SmallRng::seed_from_u64(12);
    for (ranks, reach) in [(2, 8), (3, 8), (5, 8), (5, 2)] {
        for case in every_collective(ranks, reach) {
            let longest =
                if matches!(case.collective, "bcast" | "reduce" | "allreduce") { 150_000 } else { 70_000 };
            for count in [2100, 9000, longest] {
                on_one_host(Case { count, ..case }, random).check();
            }
            Case { count: 30_000, hosts: Hosts::Blocks(3), ..case.shuffled(random) }.check();
        }
    }
}

#[test]
fn nobody_leaves_a_barrier_in_an_area_before_all_have_come() {
    let random = &mut SmallRng::seed_from_u64(13);
    for (ranks, reach) in (2..=13).flat_map(|ranks| [(ranks, 2), (ranks, 8)]) {
        for late in 0..ranks {
            let case = Case { reach: Some(reach), ..Case::new("barrier", None, ranks) }.shuffled(random);
            let results =
                run(&case, (0..ranks).map(|rank| (rank != late).then_some(CollArgs::Barrier))).results;
            assert!(results.iter().all(Option::is_none), "without {late} in {case:?}");
        }
    }
}

#[test]
fn a_rank_with_too_little_room_in_an_area_holds_nobody_up() {
    let random = &mut SmallRng::seed_from_u64(14);
    for case in every_collective(3, 8).filter(|case| case.collective != "barrier") {
        for (count, room) in [(12, 6), (3000, 2), (3000, 2999), (70_000, 5), (70_000, 69_000)] {
            let case = Case { count, root: 0, varied: false, in_place: false, ..on_one_host(case, random) };
            let short = if matches!(case.collective, "gather" | "reduce") { 0 } else { 2 };
            let mut parts = case.parts();
            parts[short] = Case { count: room, ..case }.parts().swap_remove(short);
            let results = run(&case, parts.iter().map(|(call, _)| Some(call.clone()))).results;
            assert!(results.iter().all(Option::is_some), "{results:?} with room for {room} in {case:?}");
            assert!(matches!(results[short], Some(Err(_))), "{results:?} with room for {room} in {case:?}");
        }
    }
}

#[test]
fn ranks_in_different_calls_in_an_area_are_told_so() {
    let random = &mut SmallRng::seed_from_u64(15);
    let cases: Vec<_> = every_collective(2, 8).filter(|case| case.collective.starts_with("all")).collect();
    for (first, second) in cases.iter().zip(cases.iter().cycle().skip(1)) {
        let parts = [first.parts().swap_remove(0), second.parts().swap_remove(1)];
        let results =
            run(&on_one_host(*first, random), parts.iter().map(|(call, _)| Some(call.clone()))).results;
        let is_told = |result: &_| matches!(result, Some(Err::<(), crate::Error>(it)) if it.cause().contains("another call"));
        assert!(results.iter().all(is_told), "{results:?} in {first:?}");
    }
}

/// The messages and the looks at other ranks' collective slots that a small call takes on one host. A rank writes only to its own
/// collective slot, and to the note of one that waits for just it.
fn contacts(case: Case, hosts: Hosts) -> usize {
    Case { hosts, ..case }.check().contacts
}

#[test]
fn no_small_call_costs_a_host_more_than_n_log_n() {
    let mut excesses = Vec::new();
    for ranks in [16_usize, 64, 256, 1024] {
        for (reach, hosts) in [(8, Hosts::One), (32, Hosts::Crowded)] {
            // A narrow team makes a few contacts for each pair, and is never wider than the reach.
            let bound = if ranks <= reach { 6 * ranks * ranks } else { 4 * ranks * ranks.ilog2() as usize };
            for case in every_collective(ranks, reach) {
                let contacts = contacts(case, hosts);
                excesses.extend((contacts > bound).then_some((case.collective, ranks, hosts, contacts)));
            }
        }
    }
    assert_eq!(excesses, []);
}

#[test]
#[ignore = "prints a table in docs/collectives.md"]
fn print_costs_on_one_host() {
    for case in every_collective(0, 8) {
        let cell =
            |ranks| contacts(Case { ranks: [ranks, 0], ..case }, Hosts::One).div_ceil(ranks).to_string();
        println!("| {} | {} |", case.collective, [16, 64, 256, 1024].map(cell).join(" | "));
    }
}
