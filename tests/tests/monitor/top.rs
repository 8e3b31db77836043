//! Looking into a running job, and changing how it waits.

use std::time::Duration;

use lull_tests::{Job, eventually, lull, tempdir};

use super::{STUCK, command};

const LEAVE_SCREEN: &str = "\x1b[?1049l";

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
        table.contains(" adaptive auto asleep MPI_Recv 0 1 2 0% 100% ")
            && table.contains(" adaptive auto blocked - - ")
    });
    assert!(is_shown && table.contains("2 ranks"), "{table}");

    let live = Job::command("script").args(["-qec", &format!(r#""$LULL" top {id}"#), "/dev/null"]);
    let screen = live.env("SHELL", "/bin/sh").env("LULL", lull()).stdin("jyq").run().success().stdout;
    assert!(screen.contains("adaptive>yield") && screen.ends_with(LEAVE_SCREEN), "{screen:?}");

    assert!(top(&["--wait", "block"]).contains("adaptive>block auto asleep"));
    std::fs::write(folder.path().join("go"), "").unwrap();
    assert_eq!(job.finish().success().stdout, "ready\nblock\n");
    command("top").arg(&id).run().failure(2, &["no job of yours"]);
}
