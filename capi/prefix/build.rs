//! Builds the C and Fortran libraries and their headers, which the `lull` command carries within itself.
//!
//! Cargo installs no libraries, and a package cannot depend on a `cdylib`, so a second cargo builds them.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// Each library's package and file.
const C: (&str, &str) = ("lull-capi", "libmpi.so");
const FORTRAN: (&str, &str) = ("lull-fortran", "libmpifort.so");

fn main() {
    let out = PathBuf::from(variable("OUT_DIR"));
    println!("cargo::rerun-if-env-changed=LULL_LIBMPI");
    println!("cargo::rerun-if-env-changed=CLIPPY_ARGS");
    let templates = ["../mpi.h.in", "../fortran/mpif.h.in", "../fortran/mpi.F90.in"];
    let manifests = ["../Cargo.toml", "../fortran/Cargo.toml", "../../Cargo.toml", "../../Cargo.lock"];
    for path in [&["mpicc", "lull.pc"][..], &templates, &manifests].concat() {
        println!("cargo::rerun-if-changed={path}");
    }
    let [library, fortran] = match env::var_os("LULL_LIBMPI") {
        Some(prebuilt) => {
            println!("cargo::rerun-if-changed={}", prebuilt.display());
            let [fortran] = build(&out, [FORTRAN]);
            [read(Path::new(&prebuilt)), fortran]
        }
        // Clippy makes no program, so it need not wait for the libraries.
        None if env::var_os("CLIPPY_ARGS").is_some() => Default::default(),
        None => build(&out, [C, FORTRAN]),
    };
    let api = lull_capi_generator::Api::read(Path::new(".."));
    let modules = api.fortran_modules();
    println!("cargo::rustc-env=LULL_MODULES_ID={}", id(&modules));
    let files = [
        (C.1, library),
        (FORTRAN.1, fortran),
        ("mpi.h", api.header().into()),
        ("mpif.h", api.mpif_h().into()),
        ("mpi.F90", modules.into()),
    ];
    println!(
        "cargo::rustc-env=LULL_PREFIX_ID={}",
        id((&files, read(Path::new("mpicc")), read(Path::new("lull.pc"))))
    );
    for (name, contents) in files {
        fs::write(out.join(name), contents).expect("OUT_DIR is writable");
    }
}

fn id(contents: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    contents.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

fn build<const N: usize>(out: &Path, libraries: [(&str, &str); N]) -> [Vec<u8>; N] {
    let (is_release, target) = (variable("PROFILE") == "release", variable("TARGET"));
    // Beside `build/`, so that every configuration of this package shares one.
    let folder = out.ancestors().nth(3).expect("OUT_DIR is PROFILE/build/PACKAGE/out").join("libmpi");
    let mut cargo = Command::new(variable("CARGO"));
    cargo
        .args(["build", "--locked", "--manifest-path", "../Cargo.toml", "--target", &target, "--target-dir"])
        .arg(&folder);
    cargo.args(libraries.map(|(package, _)| format!("--package={package}")));
    cargo.args(is_release.then_some("--profile=libmpi"));
    // Debugging information would be most of the command's size.
    cargo.env("CARGO_PROFILE_DEV_DEBUG", env::var("CARGO_PROFILE_DEV_DEBUG").unwrap_or("false".into()));
    assert!(cargo.status().expect("cargo runs").success(), "the libraries did not build");

    libraries.map(|(_, file)| {
        let library = folder.join(&target).join(if is_release { "libmpi" } else { "debug" }).join(file);
        watch_sources(&library, &folder);
        read(&library)
    })
}

fn watch_sources(library: &Path, built_in: &Path) {
    let rule = fs::read_to_string(library.with_extension("d")).expect("cargo lists the library's sources");
    let sources = rule.split_once(": ").expect("a rule for make").1.trim().replace("\\ ", "\0");
    for source in sources.split(' ').map(|source| source.replace('\0', " ")) {
        // A generated source is always newer than the start of this script.
        if !Path::new(&source).starts_with(built_in) {
            println!("cargo::rerun-if-changed={source}");
        }
    }
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|error| panic!("{name}: {error}"))
}

fn read(file: &Path) -> Vec<u8> {
    fs::read(file).unwrap_or_else(|error| panic!("{}: {error}", file.display()))
}
