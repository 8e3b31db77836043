//! Building what the tests run, at most once for each test process and in the tests' own profile.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Mutex, PoisonError};

use crate::Job;

/// The root of the workspace.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the package is in a workspace")
}

/// The `lull` command. `LULL_UNDER_TEST` names another one to test, such as an installed one.
pub fn lull() -> PathBuf {
    std::env::var_os("LULL_UNDER_TEST").map_or_else(|| build("lull-launcher", "--bin", "lull"), PathBuf::from)
}

/// A program in `examples`.
pub fn example(name: &str) -> PathBuf {
    build("lull-examples", "--example", name)
}

/// A rank program in `tests/src/bin`.
pub fn program(name: &str) -> PathBuf {
    // Cargo has built this package's programs before it runs this package's tests.
    if std::env::var("CARGO_PKG_NAME").as_deref() == Ok(env!("CARGO_PKG_NAME")) {
        let test = std::env::current_exe().expect("the test has a path");
        return test.ancestors().nth(2).expect("tests are in the `deps` folder").join(name);
    }
    build(env!("CARGO_PKG_NAME"), "--bin", name)
}

/// Compiles a C file, given relative to the workspace's root, into `folder`.
pub fn compile_c(compiler: impl AsRef<OsStr>, source: &str, flags: &[&str], folder: &Path) -> PathBuf {
    let source = root().join(source);
    let output = folder.join(source.file_stem().expect("the source has a name"));
    Job::command(compiler).arg(&source).arg("-o").arg(&output).args(flags).run().success();
    output
}

fn build(package: &str, kind: &str, name: &str) -> PathBuf {
    static BUILT: Mutex<BTreeMap<String, PathBuf>> = Mutex::new(BTreeMap::new());
    let mut built = BUILT.lock().unwrap_or_else(PoisonError::into_inner);
    built.entry(format!("{kind} {name}")).or_insert_with(|| cargo_build(&["-p", package, kind, name])).clone()
}

fn cargo_build(target: &[&str]) -> PathBuf {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(root()).args(["build", "--quiet", "--message-format=json-render-diagnostics"]);
    cargo.args(target).args((!cfg!(debug_assertions)).then_some("--release"));
    // These describe the test's package, and build scripts that watch them would run again.
    let describes_test = |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(describes_test)) {
        cargo.env_remove(name);
    }
    let output = cargo.stderr(Stdio::inherit()).output().expect("cargo runs");
    assert!(output.status.success(), "cannot build {target:?}");
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<serde_json::Value>();
    let executables =
        messages.flatten().filter_map(|message| message["executable"].as_str().map(PathBuf::from));
    executables.last().expect("cargo names the executable")
}
