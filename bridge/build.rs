//! Names the source that guest and host must both be built from.

use std::fs;
use std::path::{Path, PathBuf};

const FOLDERS: [&str; 3] = ["src", "../core/src", "../mpiio/src"];

fn sources(path: &Path) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(path) else {
        return path.extension().filter(|&it| it == "rs").map(|_| path.into()).into_iter().collect();
    };
    let mut paths: Vec<_> = entries.map(|entry| entry.expect("the folder can be read").path()).collect();
    paths.sort();
    paths.iter().flat_map(|path| sources(path)).collect()
}

fn main() {
    FOLDERS.iter().for_each(|folder| println!("cargo::rerun-if-changed={folder}"));
    let files = FOLDERS.iter().flat_map(|folder| sources(Path::new(folder)));
    let bytes = files.flat_map(|file| fs::read(file).expect("the source can be read"));
    // FNV-1a, since the standard library's hash may differ between compilers.
    let digest = bytes.fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
    });
    println!("cargo::rustc-env=LULL_SOURCE={digest:016x}");
}
