//! A host with no network at all.

use lull_tests::{Job, lull, program};

#[test]
#[ignore = "needs root"]
fn many_ranks_need_neither_a_network_nor_a_name_that_resolves() {
    // In a new namespace even loopback is down.
    let script = r#"hostname nowhere.invalid && ulimit -Sn 1024 && exec "$0" run -n 256 "$1" crowd"#;
    let job = Job::command("unshare").args(["--net", "--uts", "sh", "-c", script]).arg(lull());
    assert_eq!(job.arg(program("scenarios")).run().success().stdout, "crowd: ok\n");
}
