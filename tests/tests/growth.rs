//! What a job holds as its ranks and its operations grow in number.

use lull_tests::{Job, compile_mpi, tempdir};

fn pass(ranks: usize, scenario: &str, flags: &[&str]) {
    let folder = tempdir().unwrap();
    let job = Job::new(ranks, compile_mpi("standard/growth", &folder));
    job.arg(scenario).flags(flags).current_dir(&folder).run().success();
}

#[test]
fn shared_memory_is_linear_in_the_ranks() {
    pass(130, "all_pairs", &[]);
}

#[test]
fn a_pending_collective_is_small() {
    pass(2, "pending_collectives", &[]);
}

#[test]
fn unfinished_accesses_take_bounded_memory() {
    pass(2, "floods", &[]);
}

#[test]
fn each_result_of_a_batch_reaches_its_own_buffer() {
    pass(2, "mixed_results", &[]);
    pass(2, "mixed_results", &["--transport", "tcp"]);
}

#[test]
fn freed_windows_leave_little_and_their_memory_comes_back_clean() {
    pass(3, "churn", &[]);
}

#[test]
fn a_large_host_serves_ranks_that_compute() {
    pass(40, "letters_to_absent_ranks", &[]);
}

#[test]
fn a_lock_passes_without_the_ranks_that_do_not_want_it() {
    pass(65, "bystander", &[]);
}
