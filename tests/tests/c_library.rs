//! The C library's checks, errors and profiling interface, as C programs meet them.

use lull_tests::{Job, compile_mpi, compile_mpi_with, root, tempdir};

/// Runs a program that checks itself, in shared memory and over TCP.
fn passes(name: &str, ranks: usize) {
    let folder = tempdir().unwrap();
    let program = compile_mpi(name, &folder);
    for transport in ["auto", "tcp"] {
        Job::new(ranks, &program).flags(["--transport", transport]).run().success();
    }
}

#[test]
fn a_bad_argument_is_named_with_what_is_allowed() {
    passes("bad_arguments", 2);
}

#[test]
fn collectives_and_topologies_hold_at_their_edges() {
    passes("collectives", 4);
}

#[test]
fn requests_come_in_numbers_and_outlive_their_parts() {
    passes("requests", 2);
}

#[test]
fn a_split_by_type_follows_the_hosts() {
    let folder = tempdir().unwrap();
    let program = compile_mpi("split_type", &folder);
    Job::new(3, &program).arg("3").run().success();
    Job::new(4, &program).on_fake_hosts("a:2,b:2").arg("2").run().success();
}

#[test]
fn variables_of_other_libraries_raise_the_thread_level() {
    let folder = tempdir().unwrap();
    let program = compile_mpi("thread_level", &folder);
    let run = |name, value| Job::new(1, &program).env(name, value).run();
    assert_eq!(run("MPIR_CVAR_DEFAULT_THREAD_LEVEL", "MPI_THREAD_MULTIPLE").success().stdout, "3");
    assert_eq!(run("I_MPI_THREAD_LEVEL_DEFAULT", "funneled").success().stdout, "1");
    assert_eq!(run("OMPI_MPI_THREAD_LEVEL", "2").success().stdout, "2");
    assert_eq!(run("OMPI_MPI_THREAD_LEVEL", "").success().stdout, "0");
    run("OMPI_MPI_THREAD_LEVEL", "many").failure(12, &["OMPI_MPI_THREAD_LEVEL", "many"]);
}

#[test]
fn a_fatal_error_names_its_call_and_keeps_the_output() {
    let folder = tempdir().unwrap();
    let program = compile_mpi("fatal", &folder);
    let run = |way| Job::new(2, &program).arg(way).run();
    run("early").failure(15, &["MPI_Comm_size", "MPI_Init has not been called"]);
    for (way, status, words) in [
        ("abort", 42, ["rank 1", "MPI_Abort with code 42"]),
        ("rank", 6, ["rank 1", "MPI_Send: dest is 5"]),
        ("late", 15, ["MPI_Barrier", "MPI_Finalize has been called"]),
    ] {
        let outcome = run(way).failure(status, &words);
        assert!(outcome.stdout.contains("last words"), "{outcome}");
    }
}

#[test]
fn a_profiler_sees_the_programs_calls_and_no_others() {
    let [apart, together] = [(); 2].map(|()| tempdir().unwrap());
    let library = compile_mpi_with("profiler", &["-shared", "-fPIC"], &apart);
    let source = root().join("tests/programs/c/profiler.c");
    let preloaded = Job::new(2, compile_mpi("ring", &apart)).env("LD_PRELOAD", library);
    let linked = compile_mpi_with("ring", &[source.to_str().unwrap()], &together);
    for job in [preloaded, Job::new(2, linked)] {
        let outcome = job.flag("-l").run().success();
        for rank in ["[0] ", "[1] "] {
            let calls: Vec<_> = outcome.stdout.lines().filter_map(|line| line.strip_prefix(rank)).collect();
            assert_eq!(
                calls.join(" "),
                "Init Comm_size Cart_create Comm_rank Cart_shift Irecv Send Wait Allreduce Comm_free Finalize"
            );
        }
    }
}
