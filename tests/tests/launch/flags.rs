//! The command line, under each of its names.

use std::os::unix::fs::symlink;

use lull_tests::{Job, example, lull, program, script, tempdir};

use crate::in_shell;

#[test]
fn a_mistake_gets_one_line() {
    let folder = tempdir().unwrap();
    std::fs::write(folder.path().join("plain"), "").unwrap();
    for (words, status, cause) in [
        ("-n 4 no-such-program", 127, "no-such-program: program not found"),
        ("-n 4 ./plain", 126, "not executable"),
        ("-n 4 --wdir /no/such true", 125, "/no/such"),
        ("-n 4", 2, "PROGRAM"),
        ("-n 0 true", 2, "'0'"),
        ("-n -1 true", 2, "'-1'"),
        ("-n 99999999999 true", 2, "99999999999"),
        ("--wiat poll true", 2, "--wait"),
        ("--wait doze true", 2, "adaptive"),
        ("--port-range 9-1 true", 2, "LULL_PORT_RANGE"),
        ("--timeout nan true", 2, "seconds"),
        ("--hosts a:x true", 2, "\"x\""),
        ("--hostfile absent true", 2, "absent"),
        ("--hostfile /dev/zero true", 2, "64 MiB"),
        ("-n 1 true : -n x true", 2, "after `:`"),
    ] {
        let job = Job::command(lull()).arg("run").args(words.split(' ')).current_dir(folder.path());
        let outcome = job.run().failure(status, &[cause]);
        assert_eq!(outcome.stderr.lines().count(), 1, "{outcome}");
    }
}

#[test]
fn settings_and_identity_arrive_as_variables() {
    let job = Job::shell(
        3,
        "echo $PMI_RANK/$PMI_SIZE $MPI_LOCALRANKID/$MPI_LOCALNRANKS $LULL_WAIT $LULL_TRANSPORT $PMI_PORT",
    );
    let job =
        job.on_fake_hosts("a,b:2").flags(["--wait", "block", "--transport", "tcp"]).env("PMI_PORT", "stale");
    assert_eq!(
        job.run().success().sorted_lines(),
        ["0/3 0/1 block tcp", "1/3 0/2 block tcp", "2/3 1/2 block tcp"]
    );
}

#[test]
fn openmp_is_told_to_sleep_only_if_its_threads_crowd_each_other() {
    let policy = |ranks, variables: &[(&str, &str)], flags: &[&str]| {
        let job = Job::command("env").flags(["-u", "OMP_WAIT_POLICY"]).flag(lull());
        let job = job.flags(["run", "-n", ranks]).flags(flags).args(["sh", "-c", "echo [$OMP_WAIT_POLICY]"]);
        let job =
            variables.iter().fold(job, |job, (name, value)| job.flags(["--env", &format!("{name}={value}")]));
        job.run().success().sorted_lines()[0].to_owned()
    };
    let many = ("OMP_NUM_THREADS", "4096,2");
    assert_eq!(policy("2", &[many], &[]), "[passive]");
    assert_eq!(policy("2", &[many, ("OMP_WAIT_POLICY", "active")], &[]), "[active]");
    assert_eq!(policy("2", &[many], &["--bind-to", "machine"]), "[passive]");
    assert_eq!(policy("2", &[many], &["--unset", "OMP_WAIT_*"]), "[]");
    assert_eq!(policy("1", &[many], &[]), "[]");
    assert_eq!(policy("8", &[("OMP_NUM_THREADS", "1")], &[]), "[]");
}

#[test]
fn a_colon_begins_another_program_only_before_its_flags() {
    let actor = program("pmi-actor");
    let steps = ["init", "exchange", "finalize"];
    let outcome =
        Job::new(1, &actor).args(steps).args([":", "-n", "2"]).arg(&actor).args(steps).run().success();
    assert_eq!(outcome.sorted_lines(), ["0 0 [0, 0, 0]", "1 1 [0, 0, 0]", "2 1 [0, 0, 0]"]);
    assert_eq!(
        Job::new(1, "echo").args(["a", ":", "--", "-f", "--help"]).run().success().stdout,
        "a : -- -f --help\n"
    );
    assert_eq!(Job::new(1, "--").args(["echo", "a", ":", "-n", "2"]).run().success().stdout, "a : -n 2\n");
}

#[test]
fn mpiexec_and_mpirun_take_the_flags_of_scripts() {
    let folder = tempdir().unwrap();
    let path = folder.path();
    script(path, "show", "echo $FAKE_HOST $A $B $PWD $*");
    std::fs::write(path.join("hosts"), "a slots=2\nb slots=2\n").unwrap();
    for name in ["mpiexec", "mpirun"] {
        symlink(lull(), path.join(name)).unwrap();
    }
    let run = |line: &str| {
        let mut words = line.split(' ');
        let job = Job::command(path.join(words.next().unwrap())).args(words).current_dir(path);
        job.env("LULL_RSH", lull_tests::fake_rsh()).env("B", "outer").run()
    };
    let mpich = "mpiexec -l -hosts a,b -ppn 1 -bind-to none -wdir / -env A 1 -np 2 ./show -n : -genv B -2 -wdir /usr -n 1 ./show";
    assert_eq!(run(mpich).success().sorted_lines(), ["[0] a 1 -2 / -n", "[1] b 1 -2 / -n", "[2] a -2 /usr"]);
    let open_mpi = "mpirun --oversubscribe --allow-run-as-root --mca btl self --hostfile hosts --map-by node:OVERSUBSCRIBE \
                    -x A=x=y -x B --tag-output --wdir=/ -np 2 show";
    assert_eq!(run(open_mpi).success().sorted_lines(), ["[0] a x=y outer /", "[1] b x=y outer /"]);
    assert_eq!(run("mpiexec -f hosts show").success().stdout.lines().count(), 4);
    assert!(run("mpiexec --version").success().stdout.starts_with("lull "));
    run("mpiexec -frobnicate show").failure(2, &["-frobnicate"]);
    run("mpiexec -env A").failure(2, &["-env needs a value"]);
}

#[test]
fn ranks_are_bound_only_on_request() {
    let allowed = |job: Job| job.args(["Cpus_allowed_list", "/proc/self/status"]).run().success().stdout;
    assert_eq!(allowed(Job::new(1, "grep")), allowed(Job::command("grep")));
    let bound = allowed(Job::new(2, "grep").flags(["--bind-to", "core"]));
    let siblings = std::fs::read_to_string("/sys/devices/system/cpu/cpu0/topology/thread_siblings_list");
    let one_thread_a_core = siblings.is_ok_and(|siblings| siblings == "0\n");
    if one_thread_a_core && std::thread::available_parallelism().unwrap().get() > 1 {
        let cpus: Vec<u32> =
            bound.lines().map(|line| line.split('\t').nth(1).unwrap().parse().unwrap()).collect();
        assert_ne!(cpus[0], cpus[1]);
    }
}

#[test]
fn many_ranks_run_within_a_low_descriptor_limit_and_inherit_it() {
    for limit in ["-Sn", "-n"] {
        let text =
            format!(r#"ulimit {limit} 1024; "$LULL" run -n 256 sh -c 'ulimit -Sn; exec "$0"' "$HELLO""#);
        let outcome = in_shell(&text).env("HELLO", example("hello")).run().success();
        assert_eq!(outcome.stdout.lines().filter(|&line| line == "1024").count(), 256);
        assert_eq!(outcome.stdout.matches("Hello").count(), 256);
    }
    in_shell(r#"ulimit -n 100; "$LULL" run -n 256 true"#).run().failure(125, &["ulimit -Hn"]);
}

#[test]
fn ranks_raise_their_limit_for_more_peers_than_it_allows() {
    let job = in_shell(r#"ulimit -Sn 24; "$LULL" run -n 28 --transport tcp "$0" crowd"#);
    job.arg(program("scenarios")).run().success();
}

#[test]
fn cargo_builds_an_example_or_binary_of_any_workspace() {
    let folder = tempdir().unwrap();
    let main = r#"fn main() { println!("{:?}", std::env::args().nth(1)) }"#;
    for (path, text) in [
        ("Cargo.toml", "[package]\nname = 'top'\nedition = '2024'\n[workspace]\nmembers = ['inner']"),
        ("src/main.rs", main),
        ("inner/Cargo.toml", "[package]\nname = 'inner'\nedition = '2024'"),
        ("inner/examples/demo.rs", main),
        ("inner/src/main.rs", "broken"),
    ] {
        let path = folder.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    let run = |flag, words: &[&str]| {
        let job = Job::new(2, flag).args(words).env("CARGO_TARGET_DIR", folder.path().join("elsewhere"));
        job.current_dir(folder.path()).run()
    };
    assert_eq!(run("--example", &["demo", "--", "--size"]).success().stdout, "Some(\"--size\")\n".repeat(2));
    assert_eq!(run("--bin", &["top", "9"]).success().stdout, "Some(\"9\")\n".repeat(2));
    run("--example", &["dmeo"]).failure(2, &["there are: demo"]);
    run("--bin", &["inner"]).failure(2, &["broken", "cannot build"]);
}
