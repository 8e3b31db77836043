//! Whole jobs from the command lines of MPICH, Intel MPI and Open MPI.

use std::fs;

use lull_tests::{Job, Outcome, TempDir, fake_rsh, lull, script, tempdir};

/// A folder with `mpiexec`, `mpirun`, and some programs for them.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        let folder = tempdir().unwrap();
        for name in ["mpiexec", "mpirun"] {
            std::os::unix::fs::symlink(lull(), folder.path().join(name)).unwrap();
        }
        script(folder.path(), "where", "echo $PMI_RANK$FAKE_HOST");
        script(folder.path(), "show", "echo $PMI_RANK:$A:$B");
        script(folder.path(), "speak", "echo out$PMI_RANK; echo err$PMI_RANK >&2");
        Self(folder)
    }

    fn job(&self, line: &str) -> Job {
        let mut words = line.split(' ');
        let job = Job::command(self.0.path().join(words.next().unwrap())).args(words);
        job.current_dir(&self.0).env("LULL_RSH", fake_rsh()).env("A", "a").env("B", "b")
    }

    fn run(&self, line: &str) -> Outcome {
        self.job(line).run()
    }

    #[track_caller]
    fn check(&self, cases: &[(&str, &str)]) {
        for (line, expected) in cases {
            assert_eq!(self.run(line).success().sorted_lines().join(" "), *expected, "{line}");
        }
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.0.path().join(name), text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }
}

#[test]
fn ranks_go_where_each_launcher_puts_them() {
    let folder = Folder::new();
    folder.write("hosts", "a:2\nb\na\nc:3\n");
    folder.write("ranks", "rank 1=+n1\nrank 0=c\nrank 2=c\n");
    folder.write("programs", "-n 1 -host b ./where\n-n 2 -host a ./where\n");
    folder.check(&[
        ("mpiexec -hosts a,b -n 3 ./where", "0a 1b 2a"),
        ("mpirun --host a,b -n 3 ./where", "0a 1a 2b"),
        ("mpiexec -f hosts -n 5 ./where", "0a 1a 2b 3a 4c"),
        ("mpiexec -f hosts -order-nodes descending -n 4 ./where", "0c 1c 2c 3a"),
        ("mpirun --hostfile hosts --host c,b ./where", "0c 1c 2c 3b"),
        ("mpirun -H a,b -n 1 ./where : -H c -n 1 ./where : -H a,b -n 1 ./where", "0a 1c 2b"),
        ("mpirun -H localhost,a --add-host b --nolocal ./where", "0a 1b"),
        ("mpirun --hostfile hosts --rankfile ranks ./where", "0c 1b 2c"),
        ("mpirun -H a:4,b:4 --map-by node --rank-by slot -n 3 ./where", "0a 1a 2b"),
        ("mpirun -H a:4,b:4 --map-by socket:span -n 2 ./where", "0a 1b"),
        ("mpirun -H a:2,b:2 --oversubscribe -n 6 ./where", "0a 1a 2a 3b 4b 5b"),
        ("mpirun -H a:4,b:4 --max-ppn 1 ./where", "0a 1b"),
        ("mpiexec -genv I_MPI_PERHOST 1 -machinefile hosts -n 3 ./where", "0a 1a 2b"),
        ("mpiexec -configfile programs", "0b 1a 2a"),
        ("mpiexec -launcher fork -hosts a,b ./where", "0 1"),
    ]);
    folder.run("mpirun -H a:1 --nooversubscribe -n 2 ./where").failure(2, &["host a", "allows 1"]);
    folder.run("mpirun -H a,b --rankfile ranks -n 4 ./where").failure(2, &["no line for rank 3"]);
    let shown = folder.run("mpirun -H a:2,b -n 2 --display-map true").success().stderr;
    assert_eq!(shown, "lull: host a slots=2 gets ranks 0 and 1\nlull: host b gets no rank\n");
}

#[test]
fn a_host_gets_no_more_wide_ranks_than_have_room() {
    let cpus: usize =
        Job::command("nproc").env("OMP_NUM_THREADS", "").run().success().stdout.trim().parse().unwrap();
    let line = format!("mpirun -H a:2,b:2 --map-by slot:HWTCPUS:PE={cpus} -n 2 ./where");
    Folder::new().check(&[(&line, if cpus > 1 { "0a 1b" } else { "0a 1a" })]);
}

#[test]
fn two_names_of_the_launchers_host_are_one_host() {
    let own = nix::unistd::gethostname().unwrap();
    let line = format!("mpirun -H {},localhost printenv OMPI_COMM_WORLD_LOCAL_RANK", own.display());
    Folder::new().check(&[(&line, "0 1")]);
}

#[test]
fn a_script_with_carriage_returns_is_told_so() {
    Folder::new().run("mpirun ./where\r").failure(127, &["./where", "carriage return"]);
    Folder::new().run("mpirun -n 2\r ./where").failure(2, &[r"2\r"]);
}

#[test]
fn each_program_gets_the_variables_that_are_meant_for_it() {
    let folder = Folder::new();
    script(
        folder.0.path(),
        "local",
        "echo $OMPI_COMM_WORLD_RANK/$OMPI_COMM_WORLD_LOCAL_RANK/$CUDA_VISIBLE_DEVICES",
    );
    folder.check(&[
        (
            "mpiexec -hosts x -genvlist A ./show : -envnone -env B 2 ./show : -envall ./show",
            "0:a: 1::2 2:a:b",
        ),
        ("mpiexec -genvexcl A ./show", "0::b"),
        ("mpirun -x A=1 ./show : -x B=2 ./show : ./show", "0:1:b 1:1:2 2:1:b"),
        (
            "mpirun -H x,y:2 -x CUDA_VISIBLE_DEVICES=4,5,6,7 -gpus-per-proc 2 ./local",
            "0/0/4,5 1/0/4,5 2/1/6,7",
        ),
    ]);
    folder.run("mpirun -n 2 -x CUDA_VISIBLE_DEVICES=4 -gpus-per-proc 1 true").failure(125, &["need 2 GPUs"]);
}

#[test]
fn a_remote_shell_gets_its_arguments() {
    let folder = Folder::new();
    script(folder.0.path(), "login", r#"echo "$1 $2" >called; shift 2; exec "$LULL_RSH" "$@""#);
    let job = folder.job("mpirun --rsh ./login -H a ./where").env("OMPI_MCA_plm_rsh_args", "-p 2222");
    assert_eq!(job.run().success().stdout + &folder.read("called"), "0a\n-p 2222\n");
}

#[test]
fn output_goes_to_files_and_gets_prefixes() {
    let folder = Folder::new();
    folder.write("out.0", "from an earlier job\n");
    let outcome =
        folder.run("mpiexec -hosts a,b -prepend-pattern %h/%s%%: -outfile-pattern out.%r ./speak").success();
    assert!(outcome.stdout.is_empty() && outcome.stderr.contains("b/stderr%:err1\n"), "{outcome}");
    assert_eq!(folder.read("out.0") + &folder.read("out.1"), "a/stdout%:out0\nb/stdout%:out1\n");

    folder.run("mpiexec -n 2 -outfile-pattern all -errfile-pattern ./all ./speak").success();
    assert_eq!(folder.read("all").len(), "out0\n".len() * 4);
    folder.check(&[(
        "mpirun -n 2 --merge-stderr-to-stdout --output-filename logs ./speak",
        "err0 err1 out0 out1",
    )]);
    assert_eq!(folder.read("logs/1/rank.1/stdout").len(), "out1\n".len() * 2);
    folder.run("mpiexec -outfile big head -c 3000000 /dev/zero").success();
    assert_eq!(folder.read("big").len(), 3_000_000);

    folder.run("mpiexec -outfile speak/out ./speak").failure(2, &["speak/out"]);
    folder.run("mpiexec -outfile /dev/full ./speak").failure(125, &["/dev/full", "No space"]);
    folder.run("mpiexec -prepend-pattern %x ./speak").failure(2, &["a % must be followed by"]);
}

#[test]
fn input_goes_to_any_ranks_even_if_some_never_read() {
    let folder = Folder::new();
    let wait = "until [ -e read2 ]; do sleep 0.05; done";
    script(
        folder.0.path(),
        "count",
        &format!("[ $PMI_RANK = 1 ] && {{ {wait}; }}; echo $PMI_RANK:$(wc -c); touch read$PMI_RANK"),
    );
    for (readers, expected) in [
        ("all", "0:2000000 1:2000000 2:2000000"),
        ("2", "0:0 1:0 2:2000000"),
        ("0-1", "0:2000000 1:2000000 2:0"),
        ("none", "0:0 1:0 2:0"),
    ] {
        let job = folder
            .job(&format!("mpirun -H localhost,a:2 --stdin {readers} ./count"))
            .stdin(vec![b'x'; 2_000_000]);
        assert_eq!(job.run().success().sorted_lines().join(" "), expected);
    }
    folder.run("mpirun -n 2 --stdin 2 true").failure(2, &["--stdin names rank 2"]);
}

#[test]
fn bindings_take_hold_and_are_reported() {
    let folder = Folder::new();
    script(folder.0.path(), "cpus", r"sed -n 's/^Cpus_allowed_list:\s*//p' /proc/self/status");
    let all = Job::command(folder.0.path().join("cpus")).run().success().stdout;
    let last = all.trim().rsplit([',', '-']).next().unwrap();
    let outcome =
        folder.run(&format!("mpiexec -hosts a -bind-to user:{last} --report-bindings ./cpus")).success();
    assert_eq!(
        outcome.stdout + &outcome.stderr,
        format!("{last}\nlull: rank 0 on host a is bound to CPU {last}\n")
    );
    folder.check(&[("mpiexec -bind-to machine ./cpus", all.trim())]);
    folder.write("ranks", "rank 0=localhost slot=9999\n");
    folder.run("mpirun --rankfile ranks ./cpus").failure(125, &["rank 0", "no core 9999"]);
}
