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

fn on_boards(ranks: usize, scenario: &str, flags: &[&str]) {
    let folder = tempdir().unwrap();
    let job = Job::new(ranks, compile_mpi("standard/boards", &folder));
    job.arg(scenario).flags(flags).current_dir(&folder).run().success();
}

#[test]
fn ranks_that_disagree_on_a_board_get_errors_and_stay_in_step() {
    on_boards(2, "disagreeing", &[]);
}

#[test]
fn calls_on_a_board_finish_while_a_rank_computes() {
    on_boards(3, "absent", &[]);
}

#[test]
fn a_wait_on_a_board_serves_other_transfers() {
    on_boards(2, "serving", &["--progress", "calls"]);
}

#[test]
fn a_root_that_is_far_ahead_is_woken() {
    on_boards(3, "far_ahead", &["--wait", "block"]);
    on_boards(34, "far_ahead", &["--wait", "block"]);
}
