//! Writes the exported symbols, for the functions that the C library declares.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

fn main() {
    let api = lull_capi_generator::Api::read(Path::new(".."));
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    fs::write(out.join("entries.rs"), api.fortran_entries()).expect("OUT_DIR is writable");
    fs::write(out.join("constants.rs"), api.fortran_library_constants()).expect("OUT_DIR is writable");
    println!("cargo::rerun-if-changed=../src");
    // Not MPICH's name: a program that was built with its modules needs its library.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libmpifort_lull.so.1");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-rpath,$ORIGIN,--enable-new-dtags,--no-as-needed");
    println!("cargo::rustc-cdylib-link-arg={}", stand_in(&out).display());
}

/// An empty library with the C library's name. Linking to it records the need for that one, which is built meanwhile.
fn stand_in(out: &Path) -> PathBuf {
    let (source, library) = (out.join("empty.rs"), out.join("libempty.so"));
    fs::write(&source, "").expect("OUT_DIR is writable");
    let mut rustc = Command::new(env::var_os("RUSTC").expect("cargo sets RUSTC"));
    rustc
        .arg(source)
        .arg("-o")
        .arg(&library)
        .args(["--crate-type=cdylib", "-Clink-arg=-Wl,-soname,libmpi.so.12"]);
    rustc.args(env::var("TARGET").map(|target| format!("--target={target}")));
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    assert!(rustc.status().expect("rustc runs").success(), "the stand-in for the C library did not build");
    library
}
