//! Building what the tests run, at most once for each test process and in the tests' own profile.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use escargot::CargoBuild;
use escargot::error::CargoResult;
use escargot::format::Message;

use crate::Job;

/// The root of the workspace.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the package is in a workspace")
}

/// The `lull` command. `LULL_UNDER_TEST` names another one to test, such as an installed one.
pub fn lull() -> PathBuf {
    std::env::var_os("LULL_UNDER_TEST").map_or_else(|| built("lull"), PathBuf::from)
}

/// A program in `examples`.
pub fn example(name: &str) -> PathBuf {
    built(name)
}

/// A rank program in `tests/programs/rust`.
pub fn program(name: &str) -> PathBuf {
    built(name)
}

/// Compiles a C file, given relative to the workspace's root, into `folder`.
pub fn compile_c(compiler: impl AsRef<OsStr>, source: &str, flags: &[&str], folder: &Path) -> PathBuf {
    let source = root().join(source);
    let output = folder.join(source.file_stem().expect("the source has a name"));
    Job::command(compiler).arg(&source).arg("-o").arg(&output).args(flags).run().success();
    output
}

/// Compiles `tests/programs/c/NAME.c` into `folder`, with lull's own `mpicc`.
pub fn compile_mpi(name: &str, folder: impl AsRef<Path>) -> PathBuf {
    compile_mpi_with(name, &[], folder)
}

/// The same, with more `flags`.
pub fn compile_mpi_with(name: &str, flags: &[&str], folder: impl AsRef<Path>) -> PathBuf {
    compile_with_mpicc(&format!("tests/programs/c/{name}.c"), flags, folder)
}

/// The same for any C file, given relative to the workspace's root.
pub fn compile_with_mpicc(source: &str, flags: &[&str], folder: impl AsRef<Path>) -> PathBuf {
    let prefix = Job::command(lull()).arg("prefix").run().success().stdout;
    let prefix = prefix.trim_end();
    // For a prefix below /tmp, mpicc would choose a run path in the real home.
    let run_path = format!("-Wl,-rpath,{prefix}/lib");
    let flags = [&["-Wall", "-Werror", "-pthread", "-norpath", &run_path], flags].concat();
    compile_c(format!("{prefix}/bin/mpicc"), source, &flags, folder.as_ref())
}

static PROGRAMS: LazyLock<Vec<PathBuf>> =
    LazyLock::new(|| build_all().unwrap_or_else(|error| panic!("the workspace does not build: {error}")));

fn built(name: &str) -> PathBuf {
    let found = PROGRAMS.iter().find(|path| path.ends_with(name));
    found.unwrap_or_else(|| panic!("the workspace has no program called {name}")).clone()
}

fn build_all() -> CargoResult<Vec<PathBuf>> {
    build(CargoBuild::new().args(["--bins", "--examples"]))
}

/// Builds examples that need `features`, with these `variables` set, and gives their programs and libraries.
pub fn build_examples(names: &[&str], features: &str, variables: &[(&str, &OsStr)]) -> Vec<PathBuf> {
    let cargo = names.iter().fold(CargoBuild::new().features(features), CargoBuild::example);
    let cargo = variables.iter().fold(cargo, |cargo, (name, value)| cargo.env(name, value));
    build(cargo).unwrap_or_else(|error| panic!("{names:?} do not build: {error}"))
}

fn build(cargo: CargoBuild) -> CargoResult<Vec<PathBuf>> {
    // With the same packages and features as `cargo test --workspace`, so that nothing is compiled twice.
    let cargo =
        cargo.manifest_path(root().join("Cargo.toml")).current_release().args(["--quiet", "--workspace"]);
    // These describe the test's package, and build scripts that watch them would run again.
    let describes_test = |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    let names =
        std::env::vars_os().map(|(name, _)| name).filter(|name| name.to_str().is_some_and(describes_test));
    let mut programs = Vec::new();
    for message in names.fold(cargo, CargoBuild::env_remove).exec()? {
        match message?.decode()? {
            Message::CompilerArtifact(artifact) => {
                programs.extend(artifact.filenames.into_iter().map(PathBuf::from))
            }
            Message::CompilerMessage(said) => eprint!("{}", said.message.rendered.unwrap_or_default()),
            _ => {}
        }
    }
    Ok(programs)
}
