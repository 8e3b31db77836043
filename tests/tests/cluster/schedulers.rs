//! lull under a real Slurm, a real Grid Engine and Hydra, and MPICH under lull.

use lull_tests::{
    Job, Lingering, Pastime, compile_c, compile_mpi, example, lull, program, root, script, tempdir,
};
use nix::unistd::Pid;

use crate::lab::{everywhere, greeted_from, hosts, in_lab, nothing_is_left, verifies};

fn slurm_tool(command: &str) -> Job {
    Job::command(command).env("SLURM_CONF", std::env::var_os("SLURM_CONF").unwrap())
}

fn slurm(command: &str) -> Job {
    slurm_tool(command).flags(["-N4", "-n8"])
}

/// Runs the programs through a launcher that puts two ranks on each host.
fn all_run_under(launcher: impl Fn() -> Job) {
    greeted_from(launcher().arg(example("hello")).run(), &[&[0, 1], &[2, 3], &[4, 5], &[6, 7]]);
    verifies(launcher().arg(example("heat")));
    launcher().arg(program("stress")).args(["13", "20"]).run().success();

    let job = Lingering::start_under(launcher(), 8, Pastime::Waiting);
    let memories: Vec<_> = job.ranks.iter().map(|&rank| shared_memory_of(rank)).collect();
    assert!(memories.chunk_by(PartialEq::eq).map(<[_]>::len).eq([2; 4]), "{memories:?}");
    job.release().success();
}

/// The inode of the memory in which a rank meets its neighbours.
fn shared_memory_of(rank: Pid) -> String {
    let maps = std::fs::read_to_string(format!("/proc/{rank}/maps")).unwrap();
    let mapping = maps.lines().find(|line| line.contains("/memfd:lull")).unwrap();
    mapping.split_whitespace().nth(4).unwrap().into()
}

#[test]
#[ignore = "needs root and Slurm"]
fn srun_starts_ranks() {
    in_lab(&["--slurm"], || {
        all_run_under(|| slurm("srun").flag("--mpi=pmi2"));
        verifies(slurm("srun").flags(["--mpi=pmi2", "--distribution=cyclic"]).arg(example("heat")));
        let outcome = slurm("srun").flag("--mpi=none").arg(example("hello")).run();
        assert_eq!(outcome.failure(1, &["use `srun --mpi=pmi2`"]).stdout, "");
    });
}

#[test]
#[ignore = "needs root and Slurm"]
fn lull_run_uses_an_allocation() {
    in_lab(&["--slurm"], || {
        // With no sshd left, only srun can start the agents.
        crate::lab::shell("kill $(cat /run/netns-lab/sshd-*.pid)");
        all_run_under(|| slurm("salloc").arg(lull()).arg("run"));
        nothing_is_left();

        let salloc = |words: &str| slurm_tool("salloc").flags(words.split(' ')).arg(lull()).arg("run");
        greeted_from(salloc("-N2 -n2 -c2").arg(example("hello")).run(), &[&[0], &[1]]);
        greeted_from(
            salloc("-N1 -n2 -wnode1 : -N1 -n1 -wnode2").arg(example("hello")).run(),
            &[&[0, 1], &[2]],
        );
        let exact = salloc("-N2 -n4").args(["--ppn", "1"]).arg(example("hello")).env("SLURM_EXACT", "1");
        greeted_from(exact.run(), &[&[0], &[1]]);
    });
}

#[test]
#[ignore = "needs root and Grid Engine"]
fn grid_engine_starts_the_agents() {
    in_lab(&["--hosts", "2"], || {
        crate::lab::shell("kill $(cat /run/netns-lab/sshd-*.pid)");
        let folder = tempdir().unwrap();
        script(
            folder.path(),
            "job",
            r#""$LULL" run "$HELLO" && exec "$LULL" run "$STRESS" 13 20 >/dev/null"#,
        );
        let submit =
            "qsub -sync y -cwd -V -j y -o output -pe mpi 4 job >&2; status=$?; cat output; exit $status";
        let job = Job::command(root().join("tests/envs/grid-engine"))
            .args(["sh", "-c", submit])
            .current_dir(&folder);
        let job = job.env("LULL", lull()).env("HELLO", example("hello")).env("STRESS", program("stress"));
        // Grid Engine chooses which host is the first.
        let outcome = job.run().success();
        let on =
            |host| outcome.stdout.lines().filter(|line| line.ends_with(&format!("of 4 on {host}"))).count();
        assert_eq!([on("node1"), on("node2")], [2, 2], "{outcome}");
    });
}

#[test]
#[ignore = "needs root and MPICH"]
fn hydra_starts_ranks() {
    in_lab(&[], || {
        all_run_under(|| Job::command("mpiexec.mpich").flags(["-hosts", &hosts(), "-ppn", "2", "-n", "8"]))
    });
}

#[test]
#[ignore = "needs root, Slurm and MPICH"]
fn a_program_built_with_mpicc_starts_on_hosts_whose_var_tmp_is_empty() {
    in_lab(&["--slurm"], || {
        let folder = tempdir().unwrap();
        let loaded = compile_mpi("loaded", &folder);
        // The lab's hosts share their mounts with each other, and with nothing else.
        crate::lab::shell("mount -t tmpfs tmpfs /var/tmp");
        let hydra = Job::command("mpiexec.mpich").flags(["-hosts", &hosts(), "-ppn", "2", "-n", "8"]);
        for launcher in [slurm("srun").flag("--mpi=pmi2"), hydra] {
            let outcome = launcher.arg(&loaded).run().success();
            assert!(outcome.stdout.starts_with("lull\n"), "{outcome}");
        }
        assert_eq!(crate::lab::shell("ls -A /var/tmp"), "");
    });
}

#[test]
#[ignore = "needs root and MPICH"]
fn a_program_built_for_mpich_runs_on_either_library() {
    in_lab(&["--hosts", "2"], || {
        let folder = tempdir().unwrap();
        let loaded = compile_c("mpicc.mpich", "tests/programs/c/loaded.c", &[], folder.path());
        let on_lull = everywhere(Job::new(4, &loaded)).run().success();
        // UCX would take the namespaces for one machine.
        let on_mpich =
            everywhere(Job::new(4, &loaded)).flag("--keep-mpi").env("UCX_TLS", "tcp,self").run().success();
        assert!(
            on_lull.stdout.starts_with("lull") && on_mpich.stdout.starts_with("MPIC"),
            "{on_lull}{on_mpich}"
        );
    });
}
