//! What `--report` prints. The diagnosis of each cause is tested in the launcher, on recorded samples.

use lull_tests::Job;

use super::{STUCK, WAYS};

/// One rank sleeps and the other waits for it, which no other load on the machine can hide.
#[test]
fn a_rank_that_blocks_elsewhere_is_named() {
    for job in WAYS.map(|way| Job::new(2, &*STUCK).flag("--report").flags(way).arg("late").start()) {
        let outcome = job.finish().success();
        let blocked: Vec<_> =
            outcome.stderr.lines().filter(|line| line.contains("blocked outside")).collect();
        assert!(!blocked.is_empty() && blocked.iter().all(|line| line.contains(", rank 0 was")), "{outcome}");
    }
}

#[test]
fn it_counts_the_naps_of_a_rank_that_waits() {
    let outcome = Job::new(2, &*STUCK).flags(["--report", "--wait", "nap:1ms"]).arg("late").run().success();
    let mut table = outcome.stderr.lines().skip_while(|line| !line.contains("wake-ups"));
    let [titles, _, row] = [(); 3].map(|()| table.next().unwrap().split_whitespace().collect::<Vec<_>>());
    let cell = |title| row[titles.iter().position(|&it| it == title).unwrap()];
    assert!(cell("mode") == "nap:1ms" && cell("sleeps") == "0", "{outcome}");
    assert!(cell("polls") != "0" && cell("naps") != "0", "{outcome}");
}

#[test]
fn each_rank_of_each_host_has_its_row() {
    let job = Job::new(2, &*STUCK).on_fake_hosts("a,b").flag("--report").arg("sends");
    let outcome =
        job.run().failure(1, &["compute", "poll", "asleep", "off core", "faults", "memory", "init"]);
    for start in ["0  a ", "1  b "] {
        let row = outcome.stderr.lines().find(|line| line.trim().starts_with(start));
        assert!(row.is_some_and(|row| row.contains(" 1  1 MiB ")), "{outcome}");
    }
    let without_mpi = Job::shell(2, "true").flag("--report").run().success();
    assert!(without_mpi.stderr.contains("no rank got through MPI_Init"), "{without_mpi}");
}
