//! One runtime in a process: Rust with the feature `ffi`, beside C, Fortran and Python.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use lull_tests::{
    Job, build_examples, compile_c, compile_mpi, compile_with_mpicc, example, lull, root, tempdir,
};

static GUESTS: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
    let names = ["guest", "lender", "guest-scenarios", "largest"];
    build_examples(&names, "lull-ffi-examples/ffi,lull-ffi-programs/ffi", &[])
});

/// The Python of conda-forge's parallel h5py, whose folder has HDF5, MPICH and mpi4py, and what is built for those.
static WITH_CONDA: LazyLock<(PathBuf, Vec<PathBuf>)> = LazyLock::new(|| {
    let python = python("mpi_mpich");
    let hdf5 = [("HDF5_DIR", python.ancestors().nth(2).unwrap().as_os_str())];
    let built = build_examples(&["hdf5", "moments"], "lull-ffi-examples/python", &hdf5);
    (python, built)
});

fn python(build: &str) -> PathBuf {
    let install = Job::command(root().join("tests/external/with-h5py")).args(["python", build]);
    install.deadline(Duration::from_secs(900)).run().success().stdout.trim_end().into()
}

fn guest(file: &str) -> &'static Path {
    among(&GUESTS, file)
}

fn among<'a>(built: &'a [PathBuf], file: &str) -> &'a Path {
    built.iter().find(|path| path.ends_with(file)).unwrap()
}

fn prefix() -> PathBuf {
    Job::command(lull()).arg("prefix").run().success().stdout.trim_end().into()
}

/// A program that starts its own ranks, and finds `lull` on the PATH.
fn unlaunched(program: &Path) -> Job {
    Job::command(program).env("PATH", lull().parent().unwrap())
}

#[track_caller]
fn verifies(job: Job) {
    assert_eq!(job.run().success().stdout.matches(": verified").count(), 1);
}

#[test]
#[ignore = "needs micromamba"]
fn rust_writes_through_hdf5() {
    let folder = tempdir().unwrap();
    let (hdf5, path) = (among(&WITH_CONDA.1, "hdf5"), folder.path().join("matrix.h5"));
    // With no `lull` to ask, its ranks have the MPICH that HDF5 was linked to.
    Job::command(hdf5)
        .arg(&path)
        .env("PATH", "")
        .run()
        .failure(1, &["libmpi.so.12, which is another MPI", "lull run"]);
    verifies(unlaunched(hdf5).arg(&path));
    verifies(Job::new(3, hdf5).arg(&path).on_fake_hosts("a:2,b:1"));
    let check =
        "import h5py, sys; assert list(h5py.File(sys.argv[1])['matrix'][:].flat) == list(range(9000))";
    Job::command(python("nompi")).args(["-c", check]).arg(&path).run().success();
}

#[test]
#[ignore = "needs micromamba"]
fn mpi4py_hands_an_extension_its_communicators() {
    let folder = tempdir().unwrap();
    fs::copy(among(&WITH_CONDA.1, "libmoments.so"), folder.path().join("moments.so")).unwrap();
    verifies(
        Job::new(3, &WITH_CONDA.0)
            .arg(root().join("examples/ffi/use_moments.py"))
            .env("PYTHONPATH", folder.path()),
    );
}

#[test]
fn a_c_program_links_a_rust_library() {
    let folder = tempdir().unwrap();
    let library = guest("liblargest.so").to_str().unwrap();
    verifies(Job::new(3, compile_with_mpicc("examples/ffi/largest.c", &[library], &folder)));
}

#[test]
fn c_and_two_rust_libraries_share_a_runtime_whichever_initialises() {
    let folder = tempdir().unwrap();
    let copy = folder.path().join("copy.so");
    fs::copy(guest("libguest.so"), &copy).unwrap();
    for (flags, starts) in [(&[][..], &["c", "rust", "session"][..]), (&["-mpi-abi"], &["c"])] {
        let host = compile_with_mpicc("tests/programs/ffi/host.c", flags, &folder);
        for start in starts {
            let job = Job::new(4, &host).arg(start).arg(guest("libguest.so")).arg(&copy);
            assert_eq!(
                job.arg(folder.path().join("file")).run().success().stdout,
                "ok\n".repeat(4),
                "{start}"
            );
        }
    }
}

#[test]
fn rust_lends_communicators_to_c_and_fortran() {
    let [for_c, for_fortran] = [(); 2].map(|()| tempdir().unwrap());
    let (flags, run_path) = (["-shared", "-fPIC"], format!("-Wl,-rpath,{}/lib", prefix().display()));
    let c = compile_with_mpicc("tests/programs/ffi/borrower.c", &flags, &for_c);
    let flags = [&flags[..], &["-norpath", &run_path]].concat();
    let fortran = compile_c(
        prefix().join("bin/mpifort"),
        "tests/programs/ffi/borrower.f90",
        &flags,
        for_fortran.path(),
    );
    let lend = |job: Job, ending| job.args([&c, &fortran]).arg(ending).run();
    for ending in ["by Rust", "by C"] {
        assert_eq!(lend(Job::new(3, guest("lender")), ending).success().stdout, "finalized\n".repeat(3));
    }
    assert_eq!(lend(unlaunched(guest("lender")), "by Rust").success().stdout, "finalized\n".repeat(3));
    lend(Job::new(3, guest("lender")), "failure")
        .failure(1, &["on purpose", "rank 1", "exited with status 1"]);
}

#[test]
fn the_scenarios_pass_through_the_c_library() {
    let scenario = |ranks, name| Job::new(ranks, guest("guest-scenarios")).arg(name);
    let names = "ring order synchronous mistakes scopes collectives modes strategy_is_told strategy_is_shared \
                 window_copies window_atomics window_mistakes spawn";
    for name in names.split(' ') {
        assert!(scenario(2, name).run().success().stdout.contains(": ok\n"), "{name}");
    }
    let folder = tempdir().unwrap();
    scenario(2, "beside_c").args([":", "-n", "3"]).arg(compile_mpi("beside_rust", &folder)).run().success();
    scenario(3, "panic").run().failure(101, &["rank 1", "panicked", "the pressure is -1"]);
    scenario(3, "stuck").run().failure(1, &["deadlock", "waits in receive"]);
}

#[test]
fn a_library_that_does_not_suit_is_refused() {
    let ring = || Job::command(guest("guest-scenarios")).arg("ring");
    ring().env("PATH", "").run().failure(1, &["needs lull's C library", "lull run"]);

    let folder = tempdir().unwrap();
    let (other, mut bytes) =
        (folder.path().join("libmpi.so.12"), fs::read(prefix().join("lib/libmpi.so.12")).unwrap());
    let digest = bytes.windows(9).position(|text| text == b" (source ").unwrap() + 9;
    bytes[digest..][..5].copy_from_slice(b"other");
    fs::write(&other, bytes).unwrap();
    ring()
        .env("LD_PRELOAD", &other)
        .run()
        .failure(1, &["was built with lull", "(source other", "Cargo.lock"]);
}

#[test]
fn a_second_runtime_is_refused() {
    let start = |first| Job::new(2, example("unshared")).arg(first).run();
    start("c").failure(1, &["libmpi.so.12 has started a runtime", "feature `ffi`"]);
    start("rust").failure(15, &["MPI_Init", "the program itself has started a runtime", "feature `ffi`"]);
}

#[test]
fn the_code_in_the_manual_is_that_of_the_examples() {
    let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let files = fs::read_dir(root().join("examples/ffi")).unwrap().map(|entry| entry.unwrap().path());
    let sources: Vec<_> = files.map(|path| words(&fs::read_to_string(path).unwrap())).collect();
    let page = fs::read_to_string(root().join("docs/languages.md")).unwrap();
    let blocks = page.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'));
    let code: Vec<_> = blocks.filter(|(language, _)| ["rust", "c", "python"].contains(language)).collect();
    assert!(code.len() >= 3);
    for (_, block) in code {
        assert!(sources.iter().any(|source| source.contains(&words(block))), "no example has:\n{block}");
    }
}
