//! What `--trace` writes.

use std::collections::HashMap;

use lull_tests::{Job, fake_rsh, script, tempdir};
use serde_json::Value;

use super::SLOW;

fn events(job: Job, cause: &str, status: i32) -> Vec<Value> {
    let folder = tempdir().unwrap();
    let path = folder.path().join("trace.json");
    job.flag("--trace").flag(&path).args([cause, "0.1"]).run().failure(status, &["events for Perfetto"]);
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

fn number(event: &Value, field: &str) -> f64 {
    event[field].as_f64().unwrap()
}

/// Each message must start and end inside a call, and take from 0 to so many microseconds, give or take `slack`.
fn check_arrows(events: &[Value], slack: f64) {
    let of_phase = |phase: &'static str| events.iter().filter(move |event| event["ph"] == phase);
    let starts: HashMap<_, _> = of_phase("s").map(|event| (event["id"].as_str(), event)).collect();
    assert!(of_phase("f").any(|end| end["args"]["bytes"] == 5 && end["pid"] == 2));
    for end in of_phase("f") {
        let start = starts[&end["id"].as_str()];
        let took = number(end, "ts") - number(start, "ts");
        assert!(start["args"] == end["args"] && (-slack..60e6).contains(&took), "{start} {end}");
        let is_in = |point: &Value, call: &Value| {
            call["tid"] == point["tid"]
                && (0.0..=number(call, "dur")).contains(&(number(point, "ts") - number(call, "ts")))
        };
        for point in [start, end] {
            assert!(of_phase("X").any(|call| is_in(point, call)), "{point}");
        }
    }
}

#[test]
fn it_has_a_track_for_each_rank_and_an_arrow_for_each_message() {
    let events = events(Job::new(2, &*SLOW).on_fake_hosts("a,b"), "balanced", 0);
    for (process, name) in [(1, "rank 0 on a"), (2, "rank 1 on b")] {
        assert!(events.iter().any(|event| event["pid"] == process && event["args"]["name"] == name));
        for call in ["start-up", "MPI_Allreduce", "MPI_Finalize"] {
            assert!(events.iter().any(|event| event["pid"] == process && event["name"] == call), "{call}");
        }
    }
    check_arrows(&events, 0.0);
}

#[test]
fn calls_show_how_they_waited_and_each_rank_ends_with_its_counters() {
    let events = events(Job::new(2, &*SLOW).flags(["--wait", "block"]), "unbalanced", 0);
    let sum = |phase: &str, counter: &str| -> u64 {
        events.iter().filter(|event| event["ph"] == phase).flat_map(|it| it["args"][counter].as_u64()).sum()
    };
    for counter in ["polls", "sleeps", "wakeups"] {
        assert!((1..=sum("i", counter)).contains(&sum("X", counter)), "{counter}");
    }
    assert_eq!(events.iter().filter(|event| event["args"]["thread_time_ns"].is_u64()).count(), 2);
}

#[test]
fn a_job_that_aborts_leaves_the_calls_that_it_was_in() {
    let events = events(Job::new(2, &*SLOW), "aborting", 134);
    check_arrows(&events, 0.0);
    assert!(events.iter().any(|event| event["pid"] == 1 && event["name"] == "MPI_Finalize"));
}

#[test]
#[ignore = "needs root, for a time namespace"]
fn a_host_whose_clock_is_a_day_ahead_is_aligned() {
    let folder = tempdir().unwrap();
    let text = format!(
        r#"[ "$1" = b ] && set -- unshare --time --monotonic 86400 --fork '{0}' "$@" || set -- '{0}' "$@"; exec "$@""#,
        fake_rsh().display()
    );
    let job =
        Job::new(2, &*SLOW).flags(["--hosts", "a,b", "--rsh"]).flag(script(folder.path(), "rsh", &text));
    check_arrows(&events(job, "balanced", 0), 20e3);
}

#[test]
fn a_file_that_is_no_trace_is_kept() {
    let folder = tempdir().unwrap();
    let program = script(folder.path(), "solver", "true");
    Job::new(1, "input").flag("--trace").flag(&program).run().failure(2, &["exists and is no trace"]);
    assert!(std::fs::read_to_string(program).unwrap().starts_with("#!"));
}
