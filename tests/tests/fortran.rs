//! The Fortran interfaces, and how `mpifort` comes by its modules.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use lull_tests::{Job, compile_c, compile_mpi_with, lull, on_each_transport, root, script, tempdir};

/// The macros that make a program use `mpif.h`, `mpi` and `mpi_f08`.
const INTERFACES: [&str; 3] = ["-DF77", "-DF90", "-DF08"];

fn mpifort(prefix: Job) -> PathBuf {
    Path::new(prefix.arg("prefix").run().success().stdout.trim_end()).join("bin/mpifort")
}

/// It gets no run path, so its libraries come from `lull run`.
fn compile(source: &str, flags: &[&str], folder: &Path) -> PathBuf {
    let modules = format!("-J{}", folder.display());
    compile_c(mpifort(Job::command(lull())), source, &[&["-norpath", &modules], flags].concat(), folder)
}

#[test]
fn arguments_are_converted_in_each_interface() {
    // The modules take this for a compiler whose descriptors lull cannot read.
    let unknown = ["-DF08", "-fc=gfortran -U__GFORTRAN__"];
    for flags in INTERFACES.map(|interface| [interface, "-w"]).into_iter().chain([unknown]) {
        let folder = tempdir().unwrap();
        let program = compile("tests/programs/fortran/arguments.F90", &flags, folder.path());
        Job::new(2, program).current_dir(&folder).run().success();
    }
}

#[test]
fn array_sections_move_the_right_elements() {
    for interface in ["-DF90", "-DF08"] {
        let folder = tempdir().unwrap();
        let program = compile("tests/programs/fortran/sections.F90", &[interface, "-O1"], folder.path());
        for job in on_each_transport(|| Job::new(2, &program).current_dir(&folder)) {
            job.run().success();
        }
    }
}

#[test]
fn tools_in_both_languages_see_each_call_once() {
    let folder = tempdir().unwrap();
    let in_c = compile_mpi_with("profiler", &["-shared", "-fPIC"], &folder);
    for (interface, transfer) in INTERFACES.into_iter().zip([
        "transfer in Fortran\nSend",
        "transfer in Fortran\nSend",
        "Irecv\ntransfer in Fortran",
    ]) {
        let program = compile("tests/programs/fortran/profiled.F90", &[interface, "-w"], folder.path());
        let outcome = Job::new(1, program).env("LD_PRELOAD", &in_c).run().success();
        assert_eq!(outcome.stdout, format!("Init\nComm_rank\nbarrier in Fortran\n{transfer}\nFinalize\n"));
    }
}

#[test]
fn fixed_form_builds_with_any_kind_of_linking_and_can_be_staged() {
    let folder = tempdir().unwrap();
    for flags in [&["-std=f2003", "-Wl,--fatal-warnings"][..], &["-no-pie", "-fno-pie", "-Wl,--as-needed"]] {
        let program = compile("tests/programs/fortran/fixed.f", flags, folder.path());
        for flag in ["--wait=adaptive", "--stage"] {
            assert_eq!(Job::new(2, &program).flag(flag).run().success().stdout, "2 0.5 T\n".repeat(2));
        }
    }
}

/// A compiler of this release that notes each build of the modules, and makes only an object file.
fn noting_compiler(folder: &Path, name: &str, release: u32) -> PathBuf {
    let build = r#"echo "$PWD" >>"$0.builds"; cc -c -xc /dev/null -o mpi.o"#;
    script(folder, name, &format!("case $* in --version) echo {release};; *mpi.F90) {build};; esac"))
}

/// Asks which folder the modules are in.
fn show(mpifort: &Path, data: &Path, compiler: impl AsRef<OsStr>) -> Job {
    Job::command(mpifort).arg("-compile-info").env("XDG_DATA_HOME", data).env("LULL_FC", compiler)
}

fn modules(command: &str) -> PathBuf {
    command.split_whitespace().rfind(|word| word.starts_with("-I")).unwrap()[2..].into()
}

#[test]
fn each_compiler_builds_its_modules_once_even_in_a_parallel_make() {
    let folder = tempdir().unwrap();
    let data = folder.path().join("data");
    let mpifort = mpifort(Job::command(lull()).env("XDG_DATA_HOME", &data));
    let compiler = noting_compiler(folder.path(), "fc", 1);
    let jobs: Vec<_> = (0..8).map(|_| show(&mpifort, &data, &compiler).start()).collect();
    let found: Vec<_> = jobs.into_iter().map(|job| modules(&job.finish().success().stdout)).collect();
    assert!(found.iter().all(|it| *it == found[0]) && found[0].join("libmpimodules.a").exists(), "{found:?}");
    assert_eq!(fs::read_to_string(compiler.with_extension("builds")).unwrap().lines().count(), 1);

    for (name, release) in [("other", 1), ("fc", 2)] {
        let compiler = noting_compiler(folder.path(), name, release);
        assert_ne!(modules(&show(&mpifort, &data, compiler).run().success().stdout), found[0]);
    }
}

#[test]
fn modules_go_to_the_user_if_the_prefix_cannot_take_them() {
    let folder = tempdir().unwrap();
    let mpifort = mpifort(Job::command(lull()).env("XDG_DATA_HOME", folder.path().join("site")));
    // This stops root too, as permissions would not.
    let obstacle = mpifort.parent().unwrap().with_file_name("lib").join("fortran");
    fs::write(&obstacle, "").unwrap();
    let compiler = noting_compiler(folder.path(), "fc", 1);
    let [home, cache] = ["home", "cache"].map(|name| folder.path().join(name));
    for (data, expected) in [(&home, &home), (&obstacle, &cache)] {
        let outcome = show(&mpifort, data, &compiler).env("LULL_CACHE", &cache).run().success();
        assert!(modules(&outcome.stdout).starts_with(expected), "{outcome}");
    }
}

#[test]
fn a_compiler_that_is_missing_or_fails_is_named() {
    let folder = tempdir().unwrap();
    let mpifort = mpifort(Job::command(lull()));
    Job::command(&mpifort).arg("-fc=absent-fc").run().failure(127, &["absent-fc", "LULL_FC"]);
    Job::command(&mpifort).env("LULL_FC", &mpifort).run().failure(1, &["wrapper", "LULL_FC"]);

    let old = script(
        folder.path(),
        "old",
        r#"case $* in *mpi.F90) echo 'no modules' >&2; exit 1;; esac; gfortran "$@""#,
    );
    let job = Job::command(&mpifort).args(["-w", "-fallow-argument-mismatch", "-c"]).env("LULL_FC", old);
    let outcome = job.arg(root().join("tests/programs/fortran/fixed.f")).current_dir(&folder).run().success();
    assert!(["no modules", "only mpif.h"].iter().all(|words| outcome.stderr.contains(words)), "{outcome}");
    assert!(folder.path().join("fixed.o").exists());
}
