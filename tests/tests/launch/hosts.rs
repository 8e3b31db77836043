//! Jobs on several hosts, reached through remote shells that stay on this machine.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use lull_tests::{Job, compile_c, eventually, example, fake_rsh, lull, script, tempdir};
use nix::sys::signal::Signal;

use crate::{actors, on_terminal};

/// A job on hosts a and b, whose remote shell first runs `prelude`.
fn with_prelude(job: Job, folder: &Path, prelude: &str) -> Job {
    let rsh = script(folder, "my rsh", &format!("{prelude}\nexec \"$FAKE_RSH\" \"$@\""));
    job.flags(["--hosts", "a,b", "--rsh"]).flag(rsh).env("FAKE_RSH", fake_rsh())
}

fn is_empty(folder: &Path) -> bool {
    folder.read_dir().unwrap().next().is_none()
}

#[test]
fn arguments_environment_and_folder_arrive_exactly() {
    let odd = OsStr::from_bytes(b"a 'b' \"c\" $HOME `d` \\ * ;\n\xff");
    let folder = tempdir().unwrap();
    let (present, agent) = (folder.path().join(odd), folder.path().join("an 'agent'"));
    std::fs::create_dir(&present).unwrap();
    std::os::unix::fs::symlink(lull(), &agent).unwrap();
    let job =
        Job::shell(1, r#"printf '%s|' "$0" "$1" "$ODD" "$(pwd -P)" "$FAKE_HOST""#).args([odd, "".as_ref()]);
    let job = job.on_fake_hosts("far").flag("--agent").flag(agent).env("ODD", odd).current_dir(&present);
    let present = present.canonicalize().unwrap();
    let expected = [odd, "".as_ref(), odd, present.as_ref(), "far|".as_ref()].join(OsStr::new("|"));
    assert_eq!(job.run().success().stdout_bytes, expected.as_bytes());
}

#[test]
fn values_cross_a_tree_of_many_hosts() {
    let hosts: Vec<_> = (0..20).map(|host| format!("n{host}")).collect();
    let job = actors(40, "init exchange exchange finalize").on_fake_hosts(&hosts.join(","));
    let outcome = job.flags(["--fanout", "3", "--map-by", "round-robin"]).run().success();
    let placement = format!("{:?}", (0..40).map(|rank| rank % 20).collect::<Vec<_>>());
    assert_eq!(outcome.stdout.lines().filter(|line| line.ends_with(&placement)).count(), 80);
}

#[test]
fn a_hostfile_from_windows_is_read_and_unused_hosts_are_left_alone() {
    let folder = tempdir().unwrap();
    let text = "\u{feff}# ours\r\na:2\r\n\r\nb slots=1 # small\r\na\r\nunused\r\n";
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.as_bytes(), &utf16] {
        std::fs::write(folder.path().join("hosts"), bytes).unwrap();
        let job = Job::shell(4, "echo $PMI_RANK$FAKE_HOST")
            .flags(["-v", "--hostfile", "hosts", "--rsh"])
            .flag(fake_rsh());
        let outcome = job.current_dir(folder.path()).run().success();
        assert_eq!(outcome.sorted_lines(), ["0a", "1a", "2a", "3b"]);
        assert!(
            outcome.stderr.contains("host b: connecting took") && !outcome.stderr.contains("unused"),
            "{outcome}"
        );
    }
}

#[test]
fn hosts_are_reached_in_parallel_and_login_noise_is_ignored() {
    let folder = tempdir().unwrap();
    let prelude = "touch $1; until [ -e a ] && [ -e b ]; do sleep 0.05; done; echo Welcome >&2; printf 'motd\\n\\377no end'";
    for flags in [&[][..], &["--stage"]] {
        let job =
            with_prelude(Job::new(2, "echo").flags(flags), folder.path(), prelude).current_dir(folder.path());
        let outcome = job.run().success();
        assert!(outcome.stdout == "\n\n" && !outcome.stderr.contains("Welcome"), "{outcome}");
    }
}

#[test]
fn a_host_that_cannot_be_used_is_named_with_the_cause() {
    for (trouble, cause) in [
        ("echo Connection refused >&2; exit 255", "status 255: Connection refused"),
        ("exec sh -c /no/lull", "--agent or --stage"),
        ("echo lull-agent-speaks 9999 7.0.0; exec sleep 600", "lull 7.0.0 (wire version 9999)"),
        ("exec yes", "more than 1 MiB"),
        ("\"$FAKE_RSH\" \"$@\" </dev/null; exec yes", "garbage"),
    ] {
        let folder = tempdir().unwrap();
        let job = with_prelude(
            Job::shell(2, "sleep 600"),
            folder.path(),
            &format!("[ $1 = b ] && {{ {trouble}; }}"),
        );
        job.run().failure(125, &["host b", cause]);
    }
    Job::new(2, "true")
        .flags(["--hosts", "a,b", "--rsh", "no-such-shell"])
        .run()
        .failure(125, &["no-such-shell"]);
}

#[test]
fn a_stalled_start_names_host_and_phase_and_then_fails() {
    let folder = tempdir().unwrap();
    let stalled = with_prelude(Job::new(2, "true"), folder.path(), "[ $1 = b ] && exec sleep 600");
    let mut stalled = stalled.start();
    let limited = Job::new(1, "true").flags([
        "--hosts",
        "b",
        "--launch-timeout",
        "0.2",
        "--rsh",
        "sh -c 'exec sleep 600'",
    ]);
    limited.run().failure(125, &["host b", "--launch-timeout"]);
    stalled.wait_until(|_, stderr| stderr.contains("host b (connecting)"));
    stalled.signal(Signal::SIGINT);
    stalled.finish().failure(130, &["SIGINT while waiting for "]);
}

#[test]
fn staging_over_a_slow_link_may_outlast_the_launch_timeout() {
    let folder = tempdir().unwrap();
    let rsh = r#"{ for _ in 1 2 3 4 5 6 7 8 9; do stdbuf -o0 head -c 2M; sleep 1; done; exec cat; } | "$FAKE_RSH" "$@""#;
    let job = Job::shell(1, "echo ran").flags(["--hosts=far", "--stage", "--launch-timeout=8", "--rsh"]);
    let job = job.flag(script(folder.path(), "rsh", rsh)).env("FAKE_RSH", fake_rsh());
    assert_eq!(job.run().success().stdout, "ran\n");
}

#[test]
fn phases_are_timed_on_their_host() {
    let folder = tempdir().unwrap();
    // All that the agent says arrives at once, after its rank has run.
    let rsh = r#""$FAKE_RSH" "$@" | { read -r _; read -r hello; printf '\n%s\n' "$hello"; until [ -e ran ]; do sleep 0.05; done; exec cat; }"#;
    let job = Job::shell(1, "sleep 0.3; touch ran").flags(["-v", "--hosts", "a", "--rsh"]);
    let job = job.flag(script(folder.path(), "rsh", rsh)).env("FAKE_RSH", fake_rsh());
    let outcome = job.current_dir(&folder).run().success();
    let took = |line: &str| line.split_once(" took ")?.1.strip_suffix(" ms")?.parse::<f64>().ok();
    let on_host = outcome.stderr.lines().filter(|line| !line.contains("connecting"));
    assert!(on_host.filter_map(took).sum::<f64>() >= 299.0, "{outcome}");
}

#[test]
fn a_slow_launch_shows_its_progress_on_a_terminal() {
    let folder = tempdir().unwrap();
    script(
        folder.path(),
        "rsh",
        r#"[ $1 = b ] && until [ -e go ]; do sleep 0.05; done; exec "$FAKE_RSH" "$@""#,
    );
    let job = on_terminal(r#""$LULL" run --hosts a,b --rsh ./rsh echo done"#).env("FAKE_RSH", fake_rsh());
    let mut job = job.current_dir(&folder).start();
    job.wait_until(|screen, _| screen.contains("1 of 2 hosts ready; waiting for host b (connecting)"));
    std::fs::write(folder.path().join("go"), "").unwrap();
    assert_eq!(job.finish().success().stdout.matches("done\r\n").count(), 2);
}

#[test]
fn a_staged_job_runs_from_copies_that_are_removed() {
    let (folder, stage) = (tempdir().unwrap(), tempdir().unwrap());
    let staged = |job: Job| {
        job.on_fake_hosts("a,localhost,b").flags(["--fanout=1", "--stage", "--stage-dir"]).flag(stage.path())
    };
    assert_eq!(staged(Job::new(3, example("hello"))).run().success().stdout.lines().count(), 3);

    let library =
        compile_c("cc", "tests/programs/c/staged.c", &["-shared", "-fPIC", "-DLIBRARY"], folder.path());
    std::fs::rename(library, folder.path().join("libanswer.so")).unwrap();
    let search = format!("-L{}", folder.path().display());
    let rpath = format!("-Wl,--disable-new-dtags,-rpath,{}", folder.path().display());
    for rpath in [&rpath, "-Wl,-rpath,$ORIGIN"] {
        let program =
            compile_c("cc", "tests/programs/c/staged.c", &[&search, "-lanswer", rpath], folder.path());
        let maps = staged(Job::new(3, program)).run().success().stdout;
        assert!(maps.contains("libanswer.so") && !maps.contains(folder.path().to_str().unwrap()), "{maps}");
    }
    assert!(is_empty(stage.path()));

    let mut job = staged(Job::shell(3, "echo; sleep 600")).start();
    job.wait_for_lines(3);
    assert!(!is_empty(stage.path()));
    job.signal(Signal::SIGKILL);
    assert!(eventually(Duration::from_secs(20), || is_empty(stage.path())));
}

#[test]
fn a_host_that_hears_nothing_more_gives_up_and_tidies() {
    // Passes on so many bytes, and then is a cut link: the host's side outlives ours, and sees no end.
    let relay = r#"shift
        mkfifo link && exec 3<&0 4<>link && rm link
        { timeout 1 stdbuf -o0 head -c "$BYTES" >&4; } <&3 &
        setsid sh -c "$*; touch ended" <&4 &
        wait"#;
    let attempt = |(bytes, flags): (&str, &[&str])| {
        let (folder, stage) = (tempdir().unwrap(), tempdir().unwrap());
        let job =
            Job::shell(1, "true").flags(["--hosts=far", "--launch-timeout=1", "--link-timeout=3", "--rsh"]);
        let job = job.flag(script(folder.path(), "rsh", relay)).flags(flags).env("BYTES", bytes);
        job.env("TMPDIR", stage.path()).current_dir(folder.path()).run().failure(125, &["host far"]);
        assert!(eventually(Duration::from_secs(60), || folder.path().join("ended").exists()));
        assert!(is_empty(stage.path()));
    };
    std::thread::scope(|scope| {
        for case in [("0", &[][..]), ("9", &["--stage"]), ("9000", &["--stage"])] {
            scope.spawn(move || attempt(case));
        }
    });
}
