//! Which MPI library a rank runs on, and what its loader is told.

use std::fs;
use std::path::{Path, PathBuf};

use lull_tests::{Job, compile_c, compile_mpi, example, fake_rsh, lull, script, tempdir};

use crate::here_and_afar;

/// A library of this name in `folder`, and the flags that link to it.
fn stand_in(name: &str, folder: &Path) -> [String; 3] {
    let built = compile_c(
        "cc",
        "tests/programs/c/other_mpi.c",
        &["-shared", "-fPIC", &format!("-Wl,-soname,{name}")],
        folder,
    );
    fs::rename(built, folder.join(name)).unwrap();
    [
        "-Wl,--no-as-needed".into(),
        folder.join(name).display().to_string(),
        format!("-Wl,-rpath,{}", folder.display()),
    ]
}

fn mpicc() -> PathBuf {
    Path::new(Job::command(lull()).arg("prefix").run().success().stdout.trim_end()).join("bin/mpicc")
}

#[test]
fn the_wrappers_take_other_libraries_spellings_and_never_call_themselves() {
    let cxx = Job::command(mpicc().with_file_name("mpiCC")).env("OMPI_CXX", "own++").arg("-show");
    assert!(cxx.run().success().stdout.starts_with("own++ "));
    assert_eq!(Job::command(mpicc()).arg("-showme:libs").run().success().stdout, "mpi\n");
    let endless = Job::command(mpicc()).env("MPICH_CC", mpicc()).args(["-c", "x.c"]);
    endless.run().failure(1, &["no MPI wrapper", "LULL_CC"]);
}

#[test]
fn a_job_on_another_library_is_told_so_once() {
    let folder = tempdir().unwrap();
    let other = compile_c("cc", "tests/programs/c/other_mpi.c", &[], folder.path());
    for job in here_and_afar(|| Job::new(4, &other)) {
        let outcome = job.run().failure(0, &["lull: rank 0", "another MPI library"]);
        assert_eq!(outcome.stderr.lines().count(), 1, "{outcome}");
    }
}

#[test]
fn nothing_is_said_of_a_job_that_runs_as_asked() {
    let folder = tempdir().unwrap();
    let (other, ring) =
        (compile_c("cc", "tests/programs/c/other_mpi.c", &[], folder.path()), compile_mpi("ring", &folder));
    for job in [
        Job::new(2, other).flag("--keep-mpi"),
        Job::new(2, example("hello")),
        Job::new(2, "env").args(["-i", "sleep", "0.2"]),
        Job::shell(2, "env -u PMI_FD sleep 0.2; env -i sh -c 'sleep 0.2'"),
        Job::new(2, "cksum").arg(&ring),
        Job::new(2, "env").args(["LD_PRELOAD=", "LD_LIBRARY_PATH="]).arg(ring),
    ] {
        assert_eq!(job.run().success().stderr, "");
    }
}

#[test]
fn a_job_on_two_libraries_ends() {
    let folder = tempdir().unwrap();
    let other = compile_c("cc", "tests/programs/c/other_mpi.c", &[], folder.path());
    for job in here_and_afar(|| Job::new(3, example("hello")).args([":", "-n", "1"]).arg(&other)) {
        job.run().failure(1, &["runs on lull's library, but rank 3", "another MPI library"]);
    }
}

#[test]
fn a_wrapper_that_clears_the_environment_is_noticed() {
    let folder = tempdir().unwrap();
    let flags = stand_in("libmpich.so.12", folder.path());
    let other =
        compile_c("cc", "tests/programs/c/other_mpi.c", &flags.each_ref().map(String::as_str), folder.path());
    let mut job = Job::shell(2, r#"env -i "$0"; true"#).arg(other).start();
    job.wait_until(|_, stderr| stderr.contains("a job of one") && stderr.contains("libmpich.so.12"));
}

#[test]
fn so_is_one_whose_program_has_mpich_linked_in() {
    let folder = tempdir().unwrap();
    let other = compile_c("cc", "tests/programs/c/other_mpi.c", &["-DLINKED_IN", "-s"], folder.path());
    for wrapper in ["-i", "-uPMI_FD"] {
        let mut job = Job::new(2, "env").arg(wrapper).arg(&other).start();
        job.wait_until(|_, stderr| stderr.contains("a job of one") && stderr.contains("linked into it"));
    }
}

#[test]
fn lulls_library_says_that_it_has_lost_its_launcher_however_briefly_it_runs() {
    let folder = tempdir().unwrap();
    for program in [compile_mpi("ring", &folder), example("hello")] {
        for wrapper in ["env -i", "env -u PMI_FD -u PMI_RANK -u PMI_SIZE"] {
            let job =
                |ranks| Job::shell(ranks, &format!(r#"{wrapper} "$0"; {wrapper} "$0"; true"#)).arg(&program);
            let outcome = job(3).run().failure(0, &["lull: rank 0", "a job of one"]);
            assert_eq!(outcome.stderr.lines().count(), 1, "{outcome}");
        }
    }
}

#[test]
fn what_a_rank_starts_is_a_world_of_one_but_a_closed_socket_is_an_error() {
    let folder = tempdir().unwrap();
    let program = compile_mpi("offspring", &folder);
    assert_eq!(Job::new(2, &program).run().success().stderr, "");
    let closing = Job::new(2, "bash").args(["-c", r#""$0" {PMI_FD}>&-; exit"#]).arg(&program).run();
    assert!(closing.stderr.contains("a wrapper must leave it open"), "{closing}");
}

#[test]
fn open_mpi_behind_a_wrapper_is_named() {
    let folder = tempdir().unwrap();
    let flags = stand_in("libmpi.so.40", folder.path());
    let flags: Vec<_> = flags.iter().map(String::as_str).chain(["-norpath"]).collect();
    let ring = compile_c(mpicc(), "tests/programs/c/ring.c", &flags, folder.path());
    Job::new(2, "env").arg(ring).run().failure(126, &["lull: ", "linked to Open MPI"]);
}

#[test]
fn a_profiler_that_is_linked_as_a_shared_library_sees_the_calls() {
    let folder = tempdir().unwrap();
    let build =
        |source, flags: &[&str]| compile_c(mpicc(), source, &[flags, &["-norpath"]].concat(), folder.path());
    let profiler = build("tests/programs/c/profiler.c", &["-shared", "-fPIC"]);
    let search = format!("-L{}", folder.path().display());
    let by_name = [&*search, "-l:profiler", "-Wl,-rpath,$ORIGIN"];
    for flags in [&[profiler.to_str().unwrap()][..], &by_name] {
        let ring = build("tests/programs/c/ring.c", flags);
        for job in [Job::new(2, &ring), Job::new(2, &ring).flag("--stage")] {
            let outcome = job.run().success();
            assert_eq!(outcome.stdout.lines().filter(|&call| call == "Allreduce").count(), 2, "{outcome}");
        }
    }
}

#[test]
fn the_loaders_lists_get_no_empty_entry() {
    let job = Job::shell(1, r#"echo "$LD_LIBRARY_PATH"; echo "$LD_PRELOAD""#);
    let outcome = job.env("LD_LIBRARY_PATH", "").env("LD_PRELOAD", "").run().success();
    assert!(outcome.stdout.lines().all(|list| list.starts_with('/') && !list.contains(':')), "{outcome}");
}

#[test]
fn a_ranks_folders_do_not_travel_to_other_hosts() {
    let (folder, here, there) = (tempdir().unwrap(), tempdir().unwrap(), tempdir().unwrap());
    // Like srun, it hands its environment on. The other host has a cache of its own.
    let text = format!(r#"env >>"$0.seen"; shift; LULL_CACHE={} exec sh -c "$*""#, there.path().display());
    let rsh = script(folder.path(), "rsh", &text);
    let job = Job::new(1, lull()).env("LULL_CACHE", here.path()).env("LD_LIBRARY_PATH", "/usr/mine");
    let job = job.args(["run", "--hosts", "far", "--rsh"]).arg(&rsh).args(["sh", "-c", "env"]);
    let (outcome, seen) = (job.run().success(), fs::read_to_string(rsh.with_extension("seen")).unwrap());
    let local = format!("{}/", here.path().display());
    assert!(!seen.contains(&local) && !outcome.stdout.contains(&local), "{seen}{outcome}");
    assert!(
        outcome.stdout.contains(":/usr/mine\n") && seen.contains("LD_LIBRARY_PATH=/usr/mine\n"),
        "{outcome}"
    );
}

#[test]
fn a_staged_launcher_sends_itself_to_further_hosts() {
    let text = r#"echo "$LULL_LAUNCHER"; "$LULL_LAUNCHER" run --hosts b --rsh "$0" printenv LULL_LAUNCHER"#;
    let outcome = Job::shell(1, text).arg(fake_rsh()).flag("--stage").on_fake_hosts("a").run().success();
    assert!(matches!(outcome.sorted_lines()[..], [one, other] if one != other), "{outcome}");
}

#[test]
fn a_local_job_loads_neither_pmix_nor_hwloc() {
    let folder = tempdir().unwrap();
    let job = Job::new(2, compile_mpi("ring", &folder)).flags(["--bind-to", "core"]);
    // The loader names every library that any of the job's processes opens. The variables are an outer launcher's.
    let job = job.env("LD_DEBUG", "files").env("PMIX_RANK", "0").env("PMIX_NAMESPACE", "outer");
    let said = job.run().success().stderr;
    assert!(said.contains("libmpi") && !said.contains("pmix") && !said.contains("hwloc"), "{said}");
}
