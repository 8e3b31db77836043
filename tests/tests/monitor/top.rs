//! Looking into a running job, and changing how it waits.

use std::time::Duration;

use lull_tests::{Job, eventually, lull, tempdir};

use super::{STUCK, command};

const LEAVE_SCREEN: &str = "\x1b[?1049l";

#[test]
fn a_change_reaches_a_rank_that_sleeps_on_shared_memory_or_naps() {
    let folder = tempdir().unwrap();
    let mut job = Job::new(2, &*STUCK).arg("watched").current_dir(&folder).start();
    job.wait_for_lines(1);
    let top = |flags: &[&str]| command("top").flags(flags).arg(job.pid().to_string()).run().success().stdout;
    for (mode, state) in [("adaptive", "asleep"), ("nap:300ms", "napping"), ("predict", "asleep")] {
        top(&["--wait", mode]);
        let is_shown = |line: &str| line.split_whitespace().skip(3).take(3).eq([mode, state, "MPI_Recv"]);
        assert!(eventually(Duration::from_secs(60), || top(&["--once"]).lines().any(is_shown)), "{mode}");
    }
}

#[test]
fn it_shows_each_rank_and_changes_the_wait_mode() {
    let folder = tempdir().unwrap();
    let mut job = Job::new(2, &*STUCK).on_fake_hosts("a,b").arg("watched").current_dir(&folder).start();
    job.wait_for_lines(1);
    let id = job.pid().to_string();
    let top = |flags: &[&str]| {
        let table = command("top").flags(flags).arg(&id).run().success().stdout;
        table.split_whitespace().collect::<Vec<_>>().join(" ")
    };
    let mut table = String::new();
    let is_shown = eventually(Duration::from_secs(60), || {
        table = top(&["--once"]);
        table.contains(" adaptive asleep MPI_Recv 0 1 2 0% 100% ") && table.contains(" adaptive blocked - - ")
    });
    assert!(is_shown && table.contains("2 ranks"), "{table}");

    let live = Job::command("script").args(["-qec", &format!(r#""$LULL" top {id}"#), "/dev/null"]);
    let keys = "jygwnap\r:1x\x7fms\rq";
    let screen = live.env("SHELL", "/bin/sh").env("LULL", lull()).stdin(keys).run().success().stdout;
    let is_shown = ["adaptive>yield", "nap needs a time", "adaptive>nap:1ms"].map(|it| screen.contains(it));
    assert!(is_shown == [true; 3] && screen.ends_with(LEAVE_SCREEN), "{screen:?}");
    assert!(top(&["--once"]).contains(" auto>calls"));

    command("top").flags(["--wait", "poll:1"]).arg(&id).run().failure(2, &["--wait: ", "poll:20us+"]);
    let table = top(&["--wait", "block", "--progress", "auto"]);
    assert!(table.contains("adaptive>block blocked") && !table.contains(">calls"), "{table}");
    let is_woken =
        eventually(Duration::from_secs(60), || top(&["--once"]).contains(" block asleep MPI_Recv"));
    assert!(is_woken, "{}", top(&["--once"]));
    std::fs::write(folder.path().join("go"), "").unwrap();
    assert_eq!(job.finish().success().stdout, "ready\nblock\n");
    command("top").arg(&id).run().failure(2, &["no job of yours"]);
}
