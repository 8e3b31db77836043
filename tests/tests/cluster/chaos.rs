//! A slice of what `tests/chaos` does at length.

use std::time::Duration;

use lull_tests::{Job, program, root};

fn slice(arguments: [&str; 3]) {
    let chaos = Job::command(root().join("tests/chaos")).env("BUILT", program("chaos").parent().unwrap());
    let outcome = chaos.args(arguments).deadline(Duration::from_secs(600)).run().success();
    assert!(outcome.stdout.contains(" 0 bad"), "{outcome}");
}

#[test]
#[ignore = "needs root"]
fn harmed_jobs_end_well_or_say_why() {
    slice(["harm", "0", "30"]);
}

#[test]
#[ignore = "needs root"]
fn short_jobs_leave_nothing() {
    slice(["calm", "0", "50"]);
}
