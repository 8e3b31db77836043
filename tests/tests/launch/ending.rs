//! The exit status, and the one message that explains it.

use lull_tests::{Job, Outcome};

use crate::{actors, here_and_afar};

#[track_caller]
fn fails_once(job: Job, status: i32, words: &[&str]) -> Outcome {
    let outcome = job.run().failure(status, words);
    assert_eq!(outcome.stderr.matches("lull: ").count(), 1, "{outcome}");
    outcome
}

#[test]
fn the_first_failure_ends_the_job_and_gives_its_status() {
    for (ending, status, cause) in [("exit 7", 7, "exited with status 7"), ("kill -KILL $$", 137, "SIGKILL")]
    {
        for job in here_and_afar(|| Job::shell(4, &format!("[ $PMI_RANK = 2 ] && {ending}; sleep 600"))) {
            fails_once(job, status, &["rank 2 on host ", cause]);
        }
    }
}

#[test]
fn an_abort_keeps_its_code_its_message_and_all_earlier_output() {
    for job in here_and_afar(|| actors(4, "init 3:print=50000 3:abort=42 3:exit=9 sleep=600")) {
        let outcome = fails_once(job, 42, &["rank 3 on host ", "gave up:\n100%"]);
        assert_eq!(outcome.stdout.lines().count(), 50000);
    }
    fails_once(actors(1, "init abort=256 sleep=600"), 1, &["rank 0"]);
}

#[test]
fn a_rank_that_leaves_without_finalizing_fails_the_job() {
    for job in here_and_afar(|| actors(4, "init 1:exit=0 sleep=600")) {
        fails_once(job, 1, &["rank 1 on host ", "without calling MPI_Finalize"]);
    }
}

#[test]
fn a_rank_that_never_initialises_fails_the_job_only_if_others_wait() {
    for script in ["0:exit=0 sleep=0.2 init exchange", "0:sleep=0.2 0:exit=0 init exchange"] {
        for job in here_and_afar(|| actors(4, script)) {
            fails_once(job, 1, &["rank 0 on host ", "without calling MPI_Init"]);
        }
    }
    actors(2, "0:exit=0 sleep=0.2").run().success();
}

#[test]
fn a_failure_after_finalizing_lets_finalized_ranks_finish_and_ends_the_others() {
    let job = actors(2, "init 0:finalize exchange 1:finalize 1:exit=5 sleep=3 print=1");
    assert!(fails_once(job, 5, &["rank 1"]).stdout.ends_with("0 0\n"));
    fails_once(actors(2, "init 1:finalize 1:exit=5 sleep=600"), 5, &["rank 1"]);
}

#[test]
fn a_script_may_run_two_mpi_programs_in_turn() {
    let outcome = actors(3, "init exchange finalize init exchange finalize").run().success();
    assert_eq!(outcome.stdout.lines().count(), 6);
}

#[test]
fn nonsense_on_the_pmi_socket_is_a_named_failure() {
    fails_once(actors(2, "1:send=mcmd=spawn sleep=600"), 1, &["rank 1", "spawn"]);
    fails_once(actors(2, "1:flood sleep=600"), 1, &["rank 1", "longer than"]);
}

#[test]
fn a_time_limit_comes_from_the_flag_or_the_variable() {
    let sleepers = || Job::shell(2, "trap '' TERM; sleep 600").flags(["--grace", "0.1"]);
    sleepers()
        .flags(["--timeout", "0.2"])
        .env("MPIEXEC_TIMEOUT", "900")
        .run()
        .failure(124, &["timed out after 0.2 s"]);
    sleepers().env("MPIEXEC_TIMEOUT", "1").run().failure(124, &["timed out after 1 s"]);
    sleepers().env("MPIEXEC_TIMEOUT", "soon").run().failure(2, &["MPIEXEC_TIMEOUT", "soon"]);
}
