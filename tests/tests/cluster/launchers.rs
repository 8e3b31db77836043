//! Ranks that a real Slurm, Hydra or Open MPI starts.

use lull_tests::{Job, Lingering, Pastime, compile_mpi, example, program, root, status_number, tempdir};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::lab::{greeted_from, hosts, in_lab, nothing_is_left, shell, slurm, slurm_tool, verifies};

const SLURMS_PROTOCOLS: [&str; 2] = ["--mpi=pmi2", "--mpi=pmix"];

fn hydra() -> Job {
    Job::command("mpiexec.mpich").flags(["-hosts", &hosts(), "-ppn", "2", "-n", "8"])
}

fn open_mpi(version: &str) -> Job {
    Job::command(root().join("tests/envs/open-mpi")).flag(version)
}

/// Runs the programs through a launcher that puts two ranks on each host.
pub fn all_run_under(launcher: impl Fn() -> Job) {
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

/// Launchers differ in the status that they give a failed job.
#[track_caller]
fn fails_with(job: Job, words: &str) {
    let outcome = job.run();
    assert!(outcome.status != 0 && outcome.stderr.contains(words), "{outcome}");
}

#[test]
#[ignore = "needs root and Slurm"]
fn srun_starts_ranks() {
    in_lab(&["--slurm"], || {
        for protocol in SLURMS_PROTOCOLS {
            all_run_under(|| slurm("srun").flag(protocol));
            verifies(slurm("srun").flags([protocol, "--distribution=cyclic"]).arg(example("heat")));
        }
        let outcome = slurm("srun").flag("--mpi=none").arg(example("hello")).run();
        assert_eq!(outcome.failure(1, &["use `srun --mpi=pmi2`"]).stdout, "");
    });
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_rank_that_dies_under_srun_ends_the_job() {
    in_lab(&["--slurm"], || {
        let folder = tempdir().unwrap();
        let launched = compile_mpi("launched", &folder);
        for protocol in SLURMS_PROTOCOLS {
            let srun = |shape: &str| slurm_tool("srun").flag(protocol).flags(shape.split(' ')).arg(&launched);
            fails_with(srun("-N2 -n4").arg("aborting"), "MPI_Abort with code 7");
            for (shape, words) in
                [("-N1 -n2", "has lost rank 1"), ("-N4 -n4", "cannot reach rank 3 on node4")]
            {
                let outcome = srun(shape).arg("vanishing").run();
                // Some versions of Slurm's PMIx plugin end the step themselves.
                let is_told = outcome.stderr.contains(words) || protocol == "--mpi=pmix";
                assert!(outcome.status != 0 && is_told, "{outcome}");
            }
        }
    });
}

#[test]
#[ignore = "needs root and MPICH"]
fn hydra_starts_ranks() {
    in_lab(&[], || all_run_under(hydra));
}

#[test]
#[ignore = "needs root, Slurm and MPICH"]
fn a_wait_for_a_rank_that_has_exited_fails_even_without_a_link() {
    in_lab(&["--slurm"], || {
        let folder = tempdir().unwrap();
        let launched = compile_mpi("launched", &folder);
        for launcher in [hydra(), slurm("srun").flag("--mpi=pmix")] {
            launcher.arg(&launched).arg("deserted").run().success();
        }
    });
}

#[test]
#[ignore = "needs root and MPICH"]
fn hosts_that_are_cut_off_are_noticed_though_their_ranks_never_talked() {
    in_lab(&[], || {
        let folder = tempdir().unwrap();
        let job = hydra().env("LULL_LINK_TIMEOUT", "2").arg(compile_mpi("launched", &folder)).arg("silent");
        let mut job = job.start();
        job.wait_for_lines(8);
        shell("for i in 1 2 3 4; do ip link set to-node$i type bridge_slave isolated on; done");
        let outcome = job.finish();
        assert!(outcome.status != 0 && outcome.stderr.contains("cannot reach rank"), "{outcome}");
    });
}

fn all_work_under_open_mpi(version: &str) {
    in_lab(&[], || {
        let slots = hosts().replace(',', ":2,") + ":2";
        all_run_under(|| open_mpi(version).flags(["--host", &slots, "-n", "8"]));

        let folder = tempdir().unwrap();
        let two = || open_mpi(version).flags(["--host", "head:4", "-n", "2"]).current_dir(&folder);
        two().arg(compile_mpi("offspring", &folder)).run().success();
        two().arg(compile_mpi("processes", &folder)).arg("parent").run().success();
        let launched = compile_mpi("launched", &folder);
        assert_eq!(two().arg(&launched).arg("aborting").run().status, 7);
        fails_with(two().env("LULL_LIBPMIX", "/absent").arg(example("hello")), "set LULL_LIBPMIX");
        let one = |job: Job, host| job.args(["--host", host, "-n", "1"]).arg(&launched).arg("facts");
        one(one(open_mpi(version), "node1").arg(":"), "node2").run().success();

        let job = Lingering::start_under(two(), 2, Pastime::Waiting);
        kill(Pid::from_raw(status_number(job.ranks[0], "PPid")), Signal::SIGKILL).unwrap();
        nothing_is_left();
    });
}

#[test]
#[ignore = "needs root and Open MPI"]
fn open_mpi_4_starts_ranks() {
    all_work_under_open_mpi("4");
}

#[test]
#[ignore = "needs root and Open MPI"]
fn open_mpi_5_starts_ranks() {
    all_work_under_open_mpi("5");
}

#[test]
#[ignore = "needs root, Slurm and MPICH"]
fn a_program_built_with_mpicc_starts_on_hosts_whose_var_tmp_is_empty() {
    in_lab(&["--slurm"], || {
        let folder = tempdir().unwrap();
        let loaded = compile_mpi("loaded", &folder);
        // The lab's hosts share their mounts with each other, and with nothing else.
        shell("mount -t tmpfs tmpfs /var/tmp");
        for launcher in [slurm("srun").flag("--mpi=pmi2"), hydra()] {
            let outcome = launcher.arg(&loaded).run().success();
            assert!(outcome.stdout.starts_with("lull\n"), "{outcome}");
        }
        assert_eq!(shell("ls -A /var/tmp"), "");
    });
}
