//! `lull run` in a real Slurm and a real Grid Engine, and MPICH under it.

use lull_tests::{Job, compile_c, example, lull, program, root, script, tempdir};

use crate::lab::{everywhere, greeted_from, in_lab, nothing_is_left, slurm, slurm_tool};
use crate::launchers::all_run_under;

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
