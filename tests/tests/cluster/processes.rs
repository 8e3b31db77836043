//! Jobs that spawn on other hosts, and that connect across hosts.

use lull_tests::{Job, compile_mpi, tempdir};

use crate::lab::{everywhere, in_lab, nothing_is_left};

#[test]
#[ignore = "needs root"]
fn jobs_spawn_and_connect_across_hosts() {
    in_lab(&["--hosts", "3", "--decoys"], || {
        let folder = tempdir().unwrap();
        let program = compile_mpi("processes", &folder);
        let playing = |part: &str, ranks| Job::new(ranks, &program).arg(part).current_dir(&folder);
        everywhere(playing("parent", 1)).run().success();
        playing("parent", 2).arg("node2,node3").run().success();

        let client = |hosts: &str, server_says: &str| {
            let port = server_says.split_once(' ').unwrap().1;
            playing("client", 2).flags(["--hosts", hosts]).stdin(format!("{port}\n")).run()
        };
        let mut server = playing("server", 2).env("LULL_PORT_REACH", "network").start();
        let line = server.wait_for_lines(1).remove(0);
        client("node1", &line).success();
        client("node2,node3", &line).success();
        server.finish().success();

        let mut server = playing("server", 2).start();
        let line = server.wait_for_lines(1).remove(0);
        client("node1", &line).failure(38, &["cannot reach the port", "LULL_PORT_REACH=network"]);
        client("localhost", &line).success();
        client("localhost,node1", &line).success();
        server.finish().success();
        nothing_is_left();
    });
}
