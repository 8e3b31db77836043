//! The runtime and its safe API, as whole jobs on one host. The scenarios check themselves.

use lull_mpi::WaitMode;
use lull_tests::{Job, example, lull, program};

fn scenario(ranks: usize, name: &str) -> Job {
    Job::new(ranks, program("scenarios")).arg(name)
}

#[track_caller]
fn passes(job: Job) {
    let outcome = job.run().success();
    assert!(outcome.stdout.contains(": ok\n"), "{}", outcome.stdout);
}

#[test]
fn messages_obey_the_rules_in_every_mode_and_over_tcp() {
    let modes = WaitMode::ALL.iter().map(|mode| ["--wait".into(), mode.to_string()]);
    for flags in modes.chain([["--transport", "tcp"].map(String::from)]) {
        for name in ["ring", "order", "synchronous", "mistakes", "scopes"] {
            passes(scenario(2, name).flags(&flags));
        }
    }
}

#[test]
fn a_ring_of_any_size_works() {
    [1, 3, 20].into_iter().for_each(|ranks| passes(scenario(ranks, "ring")));
}

#[test]
fn a_later_tag_gets_past_a_backlog_of_blocking_sends() {
    passes(scenario(2, "reverse"));
}

#[test]
fn collectives_are_right_at_awkward_sizes() {
    [1, 2, 3, 7, 12].into_iter().for_each(|ranks| passes(scenario(ranks, "collectives")));
    passes(scenario(5, "collectives").on_fake_hosts("a:3,b:2"));
}

#[test]
fn small_reductions_give_the_same_bits_with_and_without_messages() {
    passes(scenario(2, "shm_collectives"));
    passes(scenario(7, "shm_collectives").flags(["--wait", "block"]));
}

#[test]
fn each_mode_holds_in_each_wait() {
    passes(scenario(2, "modes"));
}

#[test]
fn a_long_wait_is_one_sleep() {
    passes(scenario(2, "one_sleep"));
}

#[test]
fn only_a_tight_loop_of_tests_yields() {
    passes(scenario(1, "test_loop"));
}

#[test]
fn memory_comes_back_after_growing_problems() {
    passes(scenario(2, "growing"));
}

#[test]
fn a_slow_receiver_is_not_buried() {
    passes(scenario(2, "flood"));
}

#[test]
fn pairs_that_do_not_talk_cost_no_memory() {
    passes(scenario(64, "quiet_pairs"));
}

#[test]
fn many_ranks_run_with_few_descriptors() {
    let job = Job::command("sh").args(["-c", r#"ulimit -Sn 1024 && exec "$0" run -n 256 "$1" crowd"#]);
    passes(job.arg(lull()).arg(program("scenarios")));
}

#[test]
fn a_failing_rank_ends_the_job_and_is_named() {
    for (name, status, cause) in [
        ("panic", 101, "the pressure is -1"),
        ("error", 1, "rank 99 does not exist"),
        ("exit", 7, "exited with status 7"),
        ("abort", 9, "aborted"),
    ] {
        let outcome = scenario(3, name).run().failure(status, &["lull: rank 1 on ", cause]);
        assert_eq!(outcome.stdout.trim_end(), "last words", "{name}");
    }
}

#[test]
fn the_stress_loses_no_byte_and_no_wake_up() {
    for (ranks, rounds) in [(2, 500), (3, 150), (4, 100), (7, 40), (16, 15)] {
        let job = Job::new(ranks, program("stress")).args([ranks.to_string(), rounds.to_string()]);
        assert!(job.run().success().stdout.contains("verified"));
    }
}

#[test]
fn the_stress_passes_with_scarce_credit_and_over_two_transports() {
    let stress = || Job::new(4, program("stress")).args(["1", "40"]);
    let scarce = stress().env("LULL_BACKLOG", "0").env("LULL_EAGER_LIMIT", "2K");
    for job in [scarce, stress().on_fake_hosts("a:2,b:2"), stress().flags(["--transport", "tcp"])] {
        assert!(job.run().success().stdout.contains("verified"));
    }
}

#[test]
fn without_a_launcher_a_program_is_a_world_of_one() {
    let outcome = Job::command(example("hello")).run().success();
    assert!(outcome.stdout.starts_with("Hello from rank 0 of 1 on "));
}

#[test]
fn a_foreign_launcher_and_a_bad_setting_are_refused() {
    for (variable, value, cure) in [
        ("OMPI_COMM_WORLD_SIZE", "4", "use `lull run`"),
        ("SLURM_STEP_NUM_TASKS", "2", "--mpi=pmi2"),
        ("PMIX_RANK", "0", "LULL_LIBPMIX"),
        ("LULL_WAIT", "spin", "poll"),
        ("LULL_BACKLOG", "lots", "64K"),
    ] {
        Job::command(example("hello"))
            .env(variable, value)
            .run()
            .failure(1, &["init failed", variable, cure]);
    }
}

#[test]
fn the_examples_verify_themselves() {
    for ranks in [1, 4, 6] {
        let heat = Job::new(ranks, example("heat")).args(["--size", "65", "--steps", "300"]);
        assert!(heat.run().success().stdout.contains("verified"));
    }
    let table = Job::new(2, example("pingpong")).run().success().stdout;
    assert!(WaitMode::ALL.iter().all(|mode| table.contains(&mode.to_string())), "{table}");
}

#[test]
fn windows_work_within_and_between_hosts() {
    for name in ["window_copies", "window_atomics", "window_mistakes"] {
        passes(scenario(3, name));
        passes(scenario(4, name).on_fake_hosts("a:2,b:2").flags(["--wait", "block"]));
    }
}

#[test]
fn a_window_is_served_while_its_owner_makes_no_call() {
    for transport in ["auto", "tcp"] {
        let folder = lull_tests::tempdir().unwrap();
        passes(scenario(2, "window_busy_target").arg(folder.path()).flags(["--transport", transport]));
    }
}
