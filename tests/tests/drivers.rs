//! Every program in `tests/programs` is run by something.

use std::fs;
use std::path::{Path, PathBuf};

use lull_tests::root;

fn files(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

/// Without its comments, since a mention runs nothing.
fn code(path: &Path) -> String {
    let text = String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned();
    let is_comment = |line: &&str| ["//", "# "].iter().any(|start| line.trim_start().starts_with(start));
    text.lines().filter(|line| !is_comment(line)).collect::<Vec<_>>().join("\n")
}

/// Whether a test's or a script's `code` uses the program at this path below `tests/programs`.
fn drives(code: &str, program: &str) -> bool {
    let quotes = |name: &str| code.contains(&format!("\"{name}\""));
    let has_path = |path: &str| code.contains(&format!("programs/{path}"));
    let path = Path::new(program);
    let stem = |path: &Path| path.file_stem().unwrap().to_str().unwrap().to_owned();
    match program.split('/').collect::<Vec<_>>()[..] {
        ["rust", binary, ..] => ["program", "beside"]
            .iter()
            .any(|finder| code.contains(&format!("{finder}(\"{}\")", stem(Path::new(binary))))),
        ["ffi", "Cargo.toml"] => code.contains("lull-ffi-programs"),
        ["ffi", source] if source.ends_with(".rs") => quotes(&stem(path)),
        ["misuse", _] => has_path("misuse\""),
        [.., "CMakeLists.txt"] => has_path(path.parent().unwrap().to_str().unwrap()),
        ["c", folder, _] if code.contains(&format!("\"{folder}/")) => {
            quotes(&stem(path)) || quotes(&format!("{folder}/{}", stem(path)))
        }
        ["c", _] if code.contains("compile_mpi(") && quotes(&stem(path)) => true,
        _ => has_path(program),
    }
}

#[test]
fn every_program_has_a_driver() {
    let (tests, programs) = (root().join("tests"), root().join("tests/programs"));
    let is_driver = |path: &PathBuf| {
        let is_test = path.extension().is_none_or(|it| it == "rs") && !path.ends_with("tests/drivers.rs");
        is_test && (!path.starts_with(&programs) || path.starts_with(programs.join("rust/chaos")))
    };
    let drivers: Vec<_> = files(&tests).into_iter().filter(is_driver).map(|path| code(&path)).collect();
    let sources = files(&programs);
    let is_run = |source: &PathBuf| {
        if source.extension().is_some_and(|it| it == "h") {
            let included = format!("{}\"", source.file_name().unwrap().display());
            return sources.iter().any(|other| code(other).contains(&included));
        }
        let name = source.strip_prefix(&programs).unwrap().to_str().unwrap();
        drivers.iter().any(|driver| drives(driver, name))
    };
    let unused: Vec<_> = sources.iter().filter(|source| !is_run(source)).collect();
    assert!(
        unused.is_empty(),
        "no test or script gives the path of these, or compiles them by name: {unused:#?}"
    );
}

#[test]
fn a_mere_namesake_is_no_driver() {
    assert!(drives(r#"compile_mpi("ring", &folder)"#, "c/ring.c"));
    assert!(!drives(r#"scenario(2, "ring")"#, "c/ring.c"));
    assert!(!drives(r#"compile_mpi("ring", &folder)"#, "c/standard/ring.c"));
    assert!(!drives("mpicc tests/programs/c/string.c", "c/ring.c"));
}
