//! Sessions, the tool interface, and jobs that spawn or connect to others.

use std::io::Write;
use std::net::TcpStream;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use lull_tests::{Job, Running, TempDir, compile_mpi, eventually, is_alive, listening_addresses, tempdir};
use nix::unistd::Pid;

fn compiled(name: &str) -> PathBuf {
    compile_mpi(name, env!("CARGO_TARGET_TMPDIR"))
}

static PROCESSES: LazyLock<PathBuf> = LazyLock::new(|| compiled("processes"));

fn playing(part: &str, ranks: usize, folder: &TempDir) -> Job {
    Job::new(ranks, &*PROCESSES).arg(part).current_dir(folder)
}

#[test]
fn sessions_follow_each_other_and_a_failed_rank_waits_for_nobody() {
    let program = compiled("sessions");
    Job::new(3, &program).run().success();
    Job::new(3, &program).flags(["--transport", "tcp"]).run().success();
    Job::new(2, &program).arg("late").run().success();
    Job::new(3, &program).arg("7").run().failure(7, &["rank 0", "status 7"]);
}

#[test]
fn the_calls_of_mpi_4_1_and_5_work() {
    Job::new(2, compiled("newer_calls")).run().success();
}

#[test]
fn a_tool_changes_the_wait_mode_and_reads_counters() {
    Job::new(2, compiled("tools")).env("LULL_EAGER_LIMIT", "3K").run().success();
}

#[test]
fn three_generations_form_one_communicator() {
    let folder = tempdir().unwrap();
    for job in [
        playing("parent", 3, &folder),
        playing("parent", 2, &folder).flags(["--transport", "tcp", "--wait", "block"]),
        Job::command(&*PROCESSES).arg("parent").current_dir(&folder),
    ] {
        assert_eq!(job.run().success().sorted_lines(), ["child on this host"; 2]);
    }
    let spread = playing("parent", 3, &folder).on_fake_hosts("localhost:2,b:2,c").flags(["--iface", "lo"]);
    assert_eq!(spread.run().success().sorted_lines(), ["child on b", "child on c"]);
}

#[test]
fn children_run_on_the_hosts_that_are_asked_for() {
    let folder = tempdir().unwrap();
    let job = playing("parent", 1, &folder).arg("b,c").on_fake_hosts("localhost").flags(["--iface", "lo"]);
    assert_eq!(job.run().success().sorted_lines(), ["child on b", "child on c"]);
}

#[test]
fn children_take_the_free_slots_or_the_host_of_their_program() {
    let folder = tempdir().unwrap();
    let placer = || playing("placer", 1, &folder).args(["x", "y", "x"]).flags(["--iface", "lo"]);
    let outcome = placer().on_fake_hosts("localhost:2,b,c").run().success();
    assert_eq!(outcome.stdout, "here/4 b/4\nc/4\nx/4 y/4 x/4\n");
    let outcome = placer().on_fake_hosts("localhost").flags(["--universe-size", "9"]).run().success();
    assert_eq!(outcome.stdout, "here/9 here/9\nhere/9\nx/9 y/9 x/9\n");
}

#[test]
fn every_rank_hears_why_a_spawn_or_connection_failed() {
    playing("refused", 2, &tempdir().unwrap()).run().success();
}

#[test]
fn workers_that_have_gone_leave_no_descriptors() {
    playing("farm", 1, &tempdir().unwrap()).run().success();
}

#[test]
fn a_child_that_dies_ends_its_parents() {
    let folder = tempdir().unwrap();
    playing("bereaved", 2, &folder).run().failure(137, &["spawned a job that failed: rank 1", "SIGKILL"]);
}

#[test]
fn children_end_with_their_parent_whether_or_not_it_has_a_launcher() {
    let alone = Job::command("sh").args(["-c", r#""$0" dying; exit"#]).arg(&*PROCESSES);
    for job in [alone, Job::new(2, &*PROCESSES).arg("dying")] {
        let orphan = Pid::from_raw(job.run().stdout.trim().parse().unwrap());
        assert!(eventually(Duration::from_secs(30), || !is_alive(orphan)));
    }
}

/// A job that accepts two clients, its rank 0, and the name of its port.
fn server(folder: &TempDir) -> (Running, Pid, String) {
    let mut server = playing("server", 2, folder).start();
    let line = server.wait_for_lines(1).remove(0);
    let (process, port) = line.split_once(' ').unwrap();
    (server, Pid::from_raw(process.parse().unwrap()), format!("{port}\n"))
}

#[test]
fn a_port_admits_only_those_who_know_its_name() {
    let folder = tempdir().unwrap();
    let (server, process, port) = server(&folder);
    let disturb = || {
        let addresses = listening_addresses(process);
        assert!(!addresses.is_empty() && addresses.iter().all(|address| address.ip().is_loopback()));
        let call = |address, bytes: &[u8]| {
            TcpStream::connect(address).and_then(|mut it| it.write_all(bytes).map(|()| it))
        };
        let greetings =
            [&b""[..], b"GET / HTTP/1.0\r\n\r\n", &[b"lull\x01\0\x01\0", &[0xff; 56][..]].concat()];
        addresses
            .iter()
            .flat_map(|address| greetings.map(|bytes| call(address, bytes).unwrap()))
            .collect::<Vec<_>>()
    };
    let _strangers = disturb();
    let mut parts: Vec<_> = port.split('/').collect();
    parts[1] = "0";
    playing("client", 1, &folder).stdin(parts.join("/")).run().failure(38, &["cannot reach the port"]);
    playing("client that dies later", 1, &folder).stdin(&*port).run().failure(137, &[]);
    let _more_strangers = disturb();
    playing("client", 3, &folder).stdin(port).run().success();
    server.finish().success();
}

#[test]
fn a_client_that_dies_while_connected_ends_the_server() {
    let folder = tempdir().unwrap();
    let (server, _, port) = server(&folder);
    playing("client that dies connected", 1, &folder).stdin(port).run().failure(137, &[]);
    server.finish().failure(1, &["cannot reach rank 0 of another job"]);
}
