//! Legal C programs at the edges of what the standard promises.

use std::ffi::OsStr;
use std::path::PathBuf;

use lull_tests::{Job, Outcome, TempDir, compile_mpi, tempdir};

const SETTINGS: [&[&str]; 3] = [&[], &["--wait", "block"], &["--transport", "tcp"]];

/// A program in `tests/programs/c/standard`.
struct Scenarios {
    program: PathBuf,
    _folder: TempDir,
}

impl Scenarios {
    fn of(name: &str) -> Self {
        let folder = tempdir().unwrap();
        Self { program: compile_mpi(&format!("standard/{name}"), &folder), _folder: folder }
    }

    fn run(&self, ranks: usize, arguments: &[&str], flags: &[&str]) -> Outcome {
        let signs = tempdir().unwrap();
        let job = Job::new(ranks, &self.program).args(arguments).flags(flags);
        job.env("LULL_BACKLOG", "1M").current_dir(&signs).run()
    }

    fn pass(&self, ranks: usize, scenarios: &[&str]) {
        for scenario in scenarios {
            SETTINGS.iter().for_each(|flags| _ = self.run(ranks, &[scenario], flags).success());
        }
    }
}

#[test]
fn messages_are_buffered_where_nothing_else_lets_the_job_go_on() {
    Scenarios::of("flow_control")
        .pass(4, &["ring", "self", "chain", "collective", "polling", "claiming", "threads"]);
}

#[test]
fn a_receiver_that_waits_for_a_slow_rank_stays_within_its_backlog() {
    let scenarios = Scenarios::of("flow_control");
    scenarios.pass(3, &["slow"]);
    scenarios.pass(4, &["several"]);
}

#[test]
fn buffering_without_end_stops_with_its_cause() {
    let scenarios = Scenarios::of("flow_control");
    let limited =
        Job::shell(2, r#"ulimit -v 1000000 && exec "$0" endless"#).arg(OsStr::new(&scenarios.program));
    limited
        .run()
        .failure(1, &["unreceived messages", "a quarter of `ulimit -v`", "post the receives earlier"]);
}

#[test]
fn an_operation_keeps_what_it_shows_and_a_freed_handle_is_an_error() {
    let scenarios = Scenarios::of("lifetimes");
    for name in ["datatype", "communicator", "stale_handles"] {
        scenarios.run(2, &[name], &[]).success();
        scenarios.run(2, &[name, "with threads"], &[]).success();
    }
}

#[test]
fn an_ending_completes_freed_requests() {
    Scenarios::of("endings").pass(3, &["finalize", "disconnect", "session", "early_exit", "after_finalize"]);
}

#[test]
fn a_session_starts_without_the_other_ranks() {
    Scenarios::of("endings").pass(3, &["first_alone"]);
}

#[test]
fn a_wait_for_a_rank_that_has_exited_fails() {
    let scenarios = Scenarios::of("endings");
    scenarios.pass(2, &["forsaken"]);
    for flags in SETTINGS {
        scenarios
            .run(2, &["forsaken_collective"], flags)
            .failure(1, &["collective call", "rank 0 has finalized and exited"]);
    }
}

#[test]
fn cancelling_is_local_and_every_wait_advances_everything() {
    Scenarios::of("local_calls").pass(2, &["cancel_alone", "cancel_exchange", "spinning"]);
}

#[test]
fn callbacks_and_sessions_keep_to_their_threads() {
    Scenarios::of("threads").pass(2, &["single", "serialized", "beside_session", "late_session"]);
}

#[test]
fn operations_finish_while_their_ranks_compute() {
    let scenarios = Scenarios::of("on_demand");
    scenarios.pass(
        2,
        &["sends", "nobody_waits", "reused_buffer", "first_message", "partitions", "window", "file"],
    );
    scenarios.pass(4, &["collectives", "chain"]);
    scenarios.run(1, &["spawned"], &[]).success();
}

#[test]
fn endings_and_progress_are_the_same_over_libfabric() {
    let flags = ["--transport", "ofi"];
    let (endings, on_demand) = (Scenarios::of("endings"), Scenarios::of("on_demand"));
    for (scenarios, ranks, name) in [
        (&endings, 3, "early_exit"),
        (&endings, 2, "forsaken"),
        (&on_demand, 2, "first_message"),
        (&on_demand, 2, "reused_buffer"),
    ] {
        scenarios.run(ranks, &[name], &flags).success();
    }
}

#[test]
fn the_progress_thread_exists_only_where_it_is_needed_and_allowed() {
    let scenarios = Scenarios::of("on_demand");
    scenarios.run(2, &["blocking_calls_need_no_thread"], &[]).success();
    scenarios
        .run(2, &["blocking_calls_need_no_thread"], &["--transport", "tcp", "--progress", "calls"])
        .success();
    scenarios.pass(2, &["switching", "manners"]);
}

#[test]
fn a_message_wakes_only_the_thread_that_waits_for_it() {
    Scenarios::of("on_demand").pass(2, &["idle_threads"]);
}

#[test]
fn a_shared_query_without_a_rank_is_about_the_first_that_gave_memory() {
    Scenarios::of("shared_query").run(2, &["query"], &[]).success();
}
