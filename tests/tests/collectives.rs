//! What the C library's collectives promise beyond the right sums.

use lull_tests::{Job, compile_mpi, tempdir};

#[test]
fn a_sum_has_the_same_bits_however_it_is_asked_for() {
    let folder = tempdir().unwrap();
    let program = compile_mpi("same_bits", &folder);
    for job in
        [Job::new(4, &program), Job::new(7, &program), Job::new(7, &program).on_fake_hosts("a:3,b:1,c:3")]
    {
        job.run().success();
    }
}

#[test]
fn a_neighbour_may_be_nobody() {
    let folder = tempdir().unwrap();
    let program = compile_mpi("null_neighbours", &folder);
    for ranks in [1, 2, 5] {
        Job::new(ranks, &program).run().success();
    }
}

#[test]
fn seeded_runs_of_mixed_collectives_give_the_right_words() {
    let folder = tempdir().unwrap();
    let program = compile_mpi("mixed_collectives", &folder);
    // The seed, the calls, the most items in a block, and the threads.
    let job = |ranks, [calls, items, threads]: [usize; 3]| {
        Job::new(ranks, &program).args([ranks + threads, calls, items, threads].map(|it| it.to_string()))
    };
    let jobs = (2..=9).map(|ranks| job(ranks, [250, 100_000 / ranks, 1])).chain([
        job(35, [120, 600, 1]),
        job(3, [250, 20_000, 3]),
        job(4, [250, 20_000, 1]).flags(["--wait", "block", "--progress", "calls"]),
        job(7, [250, 20_000, 1]).on_fake_hosts("a:3,b:1,c:3"),
    ]);
    for job in jobs {
        job.run().success();
    }
}

fn in_areas(ranks: usize, scenario: &str, flags: &[&str]) {
    let folder = tempdir().unwrap();
    let job = Job::new(ranks, compile_mpi("standard/coll_areas", &folder));
    job.arg(scenario).flags(flags).current_dir(&folder).run().success();
}

#[test]
fn ranks_that_disagree_in_an_area_get_errors_and_stay_in_step() {
    in_areas(2, "disagreeing", &[]);
}

#[test]
fn calls_in_an_area_finish_while_a_rank_computes() {
    in_areas(3, "absent", &[]);
}

#[test]
fn a_wait_in_an_area_serves_other_transfers() {
    in_areas(2, "serving", &["--progress", "calls"]);
}

#[test]
fn many_communicators_have_areas_and_give_their_memory_back() {
    in_areas(3, "many", &[]);
}

#[test]
fn crowded_ranks_leave_an_area_together_when_their_calls_overlap() {
    let cores = std::thread::available_parallelism().unwrap().get();
    in_areas(cores + 3, "pipelined", &[]);
}

#[test]
fn a_root_that_is_far_ahead_is_woken() {
    in_areas(3, "far_ahead", &["--wait", "block"]);
    in_areas(34, "far_ahead", &["--wait", "block"]);
}

/// A mistake of the last of four ranks, and what must be said of it.
const MISMATCHES: &[(&str, &[&str])] = &[
    ("call", &["about the call", "allreduce (sum, 4 bytes of 4-byte integers), but world rank 3 barrier"]),
    ("making", &["about the call", "dup, but world rank 3 split"]),
    ("root", &["about the root", "world rank 3 reduce (root 1"]),
    ("operation", &["about the operation", "(sum, 12 bytes", "world rank 3 allreduce (max"]),
    ("type", &["about the type", "4-byte integers", "single-precision reals"]),
    ("length", &["about a length", "8 bytes), but world rank 3 gather (root 0, 4 bytes)"]),
    ("sides", &["each block that is sent has 4 bytes, and each that is received 16"]),
    ("counts", &["about a length", "world rank 3 allgather (a list of counts), with other counts"]),
    ("empty", &["about a length", "world rank 3 broadcast (root 0, 0 bytes)"]),
    ("missing_part", &["about a length", "world rank 3 does not give what that one expects"]),
    ("dropped_part", &["MPI_Finalize", "its rank 0 sent a part for which its rank 3 gave no room"]),
    ("tested", &["about the operation", "as non-blocking collective call", "world rank 3 allreduce (min"]),
    ("skipped", &["about the call", "world rank 3 is finalizing without having made it"]),
    ("sign", &["about the type", "4-byte integers", "4-byte unsigned integers"]),
    ("persistent", &["about a length", "the persistent collective of call", "(root 0, 8 bytes)"]),
    ("freed", &["MPI_Finalize", "about the root", "as collective call 1 "]),
    ("extra", &["MPI_Finalize", "world rank 3 made broadcast (root 3, 4 bytes), but", "made none"]),
    ("groups", &["about the call", "world rank 3 barrier"]),
];

#[test]
fn ranks_that_disagree_are_told_how_unless_it_is_harmless() {
    let folder = tempdir().unwrap();
    let program = compile_mpi("standard/mismatches", &folder);
    // By messages, in a collective area, across hosts, and asleep over TCP.
    let ways = |scenario| {
        let job = |agreed| Job::new(4, &program).args([scenario, agreed]);
        [
            job("0"),
            job("20"),
            job("20").on_fake_hosts("a:2,b:2"),
            job("0").flags(["--transport", "tcp", "--wait", "block"]),
        ]
    };
    for (scenario, words) in MISMATCHES {
        for job in ways(scenario).map(Job::start) {
            let outcome = job.finish();
            assert!(
                outcome.status != 0 && words.iter().all(|word| outcome.stderr.contains(word)),
                "{outcome}"
            );
        }
    }
    for job in ways("harmless").map(Job::start) {
        job.finish().success();
    }
}
