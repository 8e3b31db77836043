//! The command by itself, as installing leaves it.

use std::fs;

use lull_tests::{Job, compile_mpi, lull, script, tempdir};

#[test]
fn many_first_jobs_at_once_unpack_one_library() {
    let (folder, cache) = (tempdir().unwrap(), tempdir().unwrap());
    let ring = compile_mpi("ring", &folder);
    let jobs: Vec<_> = (0..8).map(|_| Job::new(2, &ring).env("LULL_CACHE", cache.path()).start()).collect();
    jobs.into_iter().for_each(|job| drop(job.finish().success()));
    let files =
        Job::command("find").arg(cache.path()).args(["-type", "f", "-printf", "%f\n"]).run().success();
    assert_eq!(files.sorted_lines(), ["libmpi.so.12", "libmpi_abi.so.1", "libmpifort_lull.so.1"]);
}

#[test]
fn a_job_outlives_an_upgrade() {
    let folder = tempdir().unwrap();
    let (installed, go) = (folder.path().join("lull"), folder.path().join("go"));
    Job::command("cp").arg(lull()).arg(&installed).run().success();
    let job = Job::command(&installed).args(["run", "-n", "2"]).arg(compile_mpi("spawning_late", &folder));
    let mut job = job.arg(&go).start();
    job.wait_for_lines(2);
    fs::rename(script(folder.path(), "other-release", "exit 1"), installed).unwrap();
    fs::write(go, "").unwrap();
    job.finish().success();
}

#[test]
fn it_describes_itself() {
    let print = |words: &str| Job::command(lull()).args(words.split(' ')).run().success().stdout;
    assert_eq!(print("--version"), format!("lull {}\n", env!("CARGO_PKG_VERSION")));
    let page = print("man");
    assert!(page.contains("LULL RUN") && page.contains(r"\-\-hostfile") && !page.contains("LULL AGENT"));
    let ask = "COMP_WORDS=(lull run --hostf) COMP_CWORD=2; _lull lull --hostf run; echo $COMPREPLY";
    let answer = Job::command("bash").stdin(print("completions bash") + ask).run().success();
    assert_eq!(answer.stdout, "--hostfile\n");
    assert!(["zsh", "fish"].iter().all(|shell| print(&format!("completions {shell}")).contains("hostfile")));
}
