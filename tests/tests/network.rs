//! Jobs that use TCP, all on loopback.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::time::Duration;

use lull_tests::{Job, Lingering, Pastime, eventually, example, listening_addresses, program, tempdir};
use nix::sys::signal::{Signal, kill};

const MODES: [&str; 4] = ["adaptive", "poll", "yield", "block"];

fn tcp_only(job: Job) -> Job {
    job.flags(["--transport", "tcp"])
}

/// Two hosts with shared memory in each.
fn mixed(job: Job) -> Job {
    job.on_fake_hosts("a:2,b:2").flags(["--iface", "lo"])
}

#[test]
fn heat_verifies_in_every_wait_mode() {
    for configure in [tcp_only, mixed] {
        for mode in MODES {
            let job = configure(Job::new(4, example("heat"))).flags(["--wait", mode]);
            assert!(job.args(["--size", "32", "--steps", "10"]).run().success().stdout.contains("verified"));
        }
    }
}

#[test]
fn random_traffic_loses_nothing() {
    for configure in [tcp_only, mixed] {
        configure(Job::new(4, program("stress"))).args(["7", "20"]).run().success();
    }
}

#[test]
fn one_host_listens_on_loopback_at_most() {
    let job = Lingering::start(2, Pastime::Waiting, |job| job);
    assert!(job.ranks.iter().chain([&job.job.pid()]).all(|&pid| listening_addresses(pid).is_empty()));
    job.release().success();

    let job = Lingering::start(2, Pastime::Waiting, tcp_only);
    for &rank in &job.ranks {
        assert!(matches!(listening_addresses(rank)[..], [only] if only.ip().is_loopback()));
    }
    job.release().success();
}

#[test]
fn stray_connections_are_dropped_and_the_job_goes_on() {
    let huge_length = [&[0; 24][..], &u64::MAX.to_le_bytes()].concat();
    let wrong_secret = [&b"lull\x01\x00\x01\x00\x02\0\0\0\x01\0\0\0"[..], &[9; 48]].concat();
    let other_version = [&b"lull\x63\x00"[..], &[0; 58]].concat();
    let sayings: [&[u8]; 6] =
        [b"", b"lu", b"GET / HTTP/1.1\r\n\r\n", &huge_length, &wrong_secret, &other_version];
    for pastime in [Pastime::Talking, Pastime::Waiting] {
        let job = Lingering::start(4, pastime, |job| tcp_only(job).env("LULL_LINK_TIMEOUT", "3"));
        let address = listening_addresses(job.ranks[1])[0];
        let call = |saying: &[u8]| {
            let mut stream = TcpStream::connect(address).unwrap();
            stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
            stream.write_all(saying).unwrap();
            stream
        };
        for mut stream in sayings.map(call) {
            let end = stream.read_to_end(&mut Vec::new()).map_err(|error| error.kind());
            assert!(matches!(end, Ok(0 | 64) | Err(ErrorKind::ConnectionReset)), "{end:?}");
        }
        let _crowd: Vec<_> = (0..100).map(|_| call(b"")).collect();
        assert_eq!(job.release().success().stderr, "");
    }
}

#[test]
fn shared_memory_is_not_handed_to_a_process_outside_the_job() {
    let folder = tempdir().unwrap();
    let text =
        r#"if [ $PMI_RANK = 0 ]; then echo $$; else until [ -e go ]; do sleep 0.02; done; fi; exec "$0""#;
    let mut job = Job::shell(2, text).arg(example("hello")).current_dir(&folder).start();
    let first = job.wait_for_lines(1).remove(0);
    let mut names = Vec::new();
    assert!(eventually(Duration::from_secs(60), || {
        names = abstract_sockets(&first);
        !names.is_empty()
    }));
    let stranger =
        UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(folder.path().to_str().unwrap()).unwrap());
    let stranger = stranger.unwrap();
    for claim in [&[][..], &[0; 32], &[7; 4000]] {
        stranger.send_to_addr(claim, &SocketAddr::from_abstract_name(&names[0]).unwrap()).unwrap();
    }
    std::fs::write(folder.path().join("go"), "").unwrap();
    assert_eq!(job.finish().success().stdout.matches("Hello").count(), 2);
    stranger.set_nonblocking(true).unwrap();
    assert_eq!(stranger.recv(&mut [0]).map_err(|error| error.kind()), Err(ErrorKind::WouldBlock));
}

/// The names of the abstract datagram sockets that a process holds.
fn abstract_sockets(pid: &str) -> Vec<String> {
    const DATAGRAM: &str = "0002";
    let descriptors = std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap();
    let open: Vec<_> = descriptors.flatten().flat_map(|entry| std::fs::read_link(entry.path())).collect();
    let table = std::fs::read(format!("/proc/{pid}/net/unix")).unwrap();
    let own_name = |row: &str| match row.split_whitespace().collect::<Vec<_>>()[..] {
        [_, _, _, _, DATAGRAM, _, inode, name] if open.contains(&format!("socket:[{inode}]").into()) => {
            name.strip_prefix('@').map(str::to_owned)
        }
        _ => None,
    };
    String::from_utf8_lossy(&table).lines().filter_map(own_name).collect()
}

#[test]
fn a_waiting_rank_does_not_wake() {
    for (configure, mode) in [(tcp_only as fn(_) -> _, "adaptive"), (mixed, "adaptive"), (mixed, "block")] {
        let job = Lingering::start(4, Pastime::Waiting, |job| configure(job).flags(["--wait", mode]));
        assert!(job.falls_asleep());
        job.release().success();
    }
}

#[test]
fn a_killed_rank_gets_the_blame_and_not_its_links() {
    let job = Lingering::start(4, Pastime::Talking, tcp_only);
    kill(job.ranks[2], Signal::SIGKILL).unwrap();
    let outcome = job.job.finish().failure(137, &["rank 2", "SIGKILL"]);
    assert_eq!(outcome.stderr.lines().count(), 1, "{outcome}");
}

#[test]
fn a_stopped_rank_is_not_declared_dead() {
    let job = Lingering::start(3, Pastime::Talking, |job| tcp_only(job).env("LULL_LINK_TIMEOUT", "1"));
    kill(job.ranks[1], Signal::SIGSTOP).unwrap();
    std::thread::sleep(Duration::from_secs(6));
    kill(job.ranks[1], Signal::SIGCONT).unwrap();
    job.release().success();
}

#[test]
fn ranks_that_disagree_on_the_transport_say_so() {
    let job =
        Job::shell(2, r#"[ "$PMI_RANK" = 0 ] || export LULL_TRANSPORT=tcp; exec "$0""#).arg(example("hello"));
    let outcome = job.run();
    assert!(outcome.status != 0 && outcome.stderr.contains("LULL_TRANSPORT differs"), "{outcome}");
}

#[test]
fn a_missing_interface_is_named() {
    let outcome = Job::new(2, example("hello")).on_fake_hosts("a,b").flags(["--iface", "absent0"]).run();
    outcome.failure(1, &["no interface that is up matches `absent0`", "lo (127.0.0.1/8)"]);
}
