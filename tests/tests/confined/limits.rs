//! Past each stated limit, the refusal comes within a cap on memory and processor time.

use lull_tests::{Job, compile_mpi, tempdir};

use crate::after;

fn capped() -> Job {
    after("ulimit -v 1000000 -t 30")
}

#[test]
fn the_launcher_refuses_too_much() {
    for (flags, words) in [
        ("-n 1048577", "1048576"),
        ("-n 4097", "at most 4096"),
        ("-n 1048576 --hosts a,b", "at most 4096"),
        ("--hostfile /dev/zero", "larger than 64 MiB"),
        ("--hosts a:1048577", "1 to 1048576"),
    ] {
        capped().args(flags.split(' ')).arg("true").run().failure(2, &[words]);
    }
    let slurm = capped().env("SLURM_JOB_ID", "1").env("SLURM_JOB_NODELIST", "a[1-9999]b[1-9999]");
    slurm.arg("true").run().failure(2, &["more than 1048576 hosts"]);
}

#[test]
fn an_endless_line_to_the_launcher_is_refused() {
    let job = capped().args(["-n", "1", "bash", "-c", "cat /dev/zero | tr '\\0' x >&$PMI_FD"]);
    job.run().failure(1, &["rank 0", "longer than 65536 bytes"]);
}

#[test]
fn a_line_of_output_may_be_longer_than_memory() {
    let job =
        after("ulimit -v 200000; exec > >(wc -c)").args(["-n", "1", "head", "-c", "300000000", "/dev/zero"]);
    assert_eq!(job.run().success().stdout, "300000000\n");
}

#[test]
fn the_library_refuses_too_much() {
    let folder = tempdir().unwrap();
    capped().args(["-n", "1"]).arg(compile_mpi("limits", &folder)).run().success();
}
