//! Ways of waiting that users design: strategies in Rust, and stages. The built-in ones are tested in virtual time.

use lull_tests::{Job, program};

use super::STUCK;

fn passes(name: &str, flags: &[&str]) -> String {
    let outcome = Job::new(2, program("scenarios")).flags(flags).arg(name).run().success();
    assert!(outcome.stdout.contains(": ok\n"), "{outcome}");
    outcome.stderr
}

const TRANSPORTS: [&[&str]; 2] = [&[], &["--transport", "tcp"]];

#[test]
fn a_strategy_is_told_what_a_wait_is_for_and_how_it_goes() {
    TRANSPORTS.into_iter().for_each(|flags| _ = passes("strategy_is_told", flags));
}

#[test]
fn no_strategy_loses_a_message() {
    for name in ["strategy_is_absurd", "strategy_calls_lull", "strategy_is_shared"] {
        TRANSPORTS.into_iter().for_each(|flags| _ = passes(name, flags));
    }
}

#[test]
fn a_strategy_that_panics_gives_way_to_the_adaptive_mode() {
    assert_eq!(passes("strategy_panics", &[]).matches("lull: a wait strategy has panicked").count(), 3);
}

#[test]
fn a_change_reaches_a_thread_that_naps_or_sleeps() {
    passes("mode_reaches_sleepers", &[]);
}

const STAGES: [&str; 3] = ["poll:5us+nap:100us", "poll:20us+yield:1ms+block", "block:200us"];

#[test]
fn messages_and_collectives_get_through_any_stages() {
    for stages in STAGES {
        for name in ["synchronous", "shm_collectives"] {
            passes(name, &["--wait", stages]);
        }
    }
}

#[test]
fn a_deadlock_is_found_under_any_stages_and_a_late_rank_is_not_taken_for_one() {
    let start = |stages, part| Job::new(2, &*STUCK).flags(["--wait", stages]).arg(part).start();
    let modes = STAGES.into_iter().chain(["nap:200ms", "predict"]);
    for (stuck, late) in modes.map(|it| (start(it, "sends"), start(it, "late"))).collect::<Vec<_>>() {
        stuck.finish().failure(1, &["lull: deadlock: ", "0 -> 1 -> 0"]);
        late.finish().success();
    }
}

#[test]
fn the_flags_reach_the_ranks_and_bad_text_is_shown_the_form() {
    let job = |flags: [&str; 2]| Job::shell(1, "echo $LULL_WAIT$LULL_PROGRESS").flags(flags).run();
    assert_eq!(job(["--wait", STAGES[0]]).success().stdout, "poll:5us+nap:100us\n");
    assert_eq!(job(["--progress", "calls"]).success().stdout, "calls\n");
    job(["--wait", "poll:5+nap"]).failure(2, &["\"5\" is no time", "poll:20us+yield:1ms+block"]);
    job(["--progress", "thread"]).failure(2, &["use auto or calls"]);
}
