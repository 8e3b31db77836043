//! The folder that holds the C library and its toolchain.
//!
//! The `lull` command carries these files and unpacks them on first use. The folder is named after their contents, so
//! an upgrade never changes a library that a job has loaded.

use std::fs::{self, DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};
use std::{env, process};

use nix::sys::statvfs::{FsFlags, statvfs};

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libmpi.so"));
const HEADER: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/mpi.h"));

/// The name of the library with MPICH's ABI.
pub const MPICH_LIBRARY: &str = "libmpi.so.12";
/// The name of the library with the standard ABI.
pub const STANDARD_LIBRARY: &str = "libmpi_abi.so.1";

/// The folder with both libraries in its `lib`, which is all that a rank needs.
pub fn ensure() -> io::Result<PathBuf> {
    let prefix = private_folder()?.join(env!("LULL_PREFIX_ID"));
    let lib = prefix.join("lib");
    file(&lib.join(STANDARD_LIBRARY), LIBRARY, 0o755)?;
    if !has_size(&lib.join(MPICH_LIBRARY), LIBRARY.len()) {
        file(&lib.join(MPICH_LIBRARY), &renamed_library(), 0o755)?;
    }
    // Links, since the loader would take a copy for a second library.
    link(&lib.join("libmpich.so.12"), Path::new(MPICH_LIBRARY))?;
    link(&lib.join("libmpi.so"), Path::new(MPICH_LIBRARY))?;
    link(&lib.join("libmpi_abi.so"), Path::new(STANDARD_LIBRARY))?;
    Ok(prefix)
}

/// The two libraries differ only in the name within them, which programs record when they are linked.
fn renamed_library() -> Vec<u8> {
    let (mut library, width) = (LIBRARY.to_vec(), STANDARD_LIBRARY.len());
    // The table of dynamic names comes before any code or data.
    let start = library.windows(width).position(|bytes| bytes == STANDARD_LIBRARY.as_bytes());
    let name = &mut library[start.expect("the library is linked with that name")..][..width];
    name.copy_from_slice(format!("{MPICH_LIBRARY:\0<width$}").as_bytes());
    library
}

/// The same folder, with the header, the compiler wrappers and the launcher's other names.
pub fn ensure_toolchain() -> io::Result<PathBuf> {
    let prefix = ensure()?;
    file(&prefix.join("include/mpi.h"), HEADER, 0o644)?;
    file(&prefix.join("bin/mpicc"), include_bytes!("../mpicc"), 0o755)?;
    let package = include_str!("../lull.pc").replace("@VERSION@", env!("CARGO_PKG_VERSION"));
    file(&prefix.join("lib/pkgconfig/lull.pc"), package.as_bytes(), 0o644)?;
    let (command, mpicc, package) = (env::current_exe()?, Path::new("mpicc"), Path::new("lull.pc"));
    for (name, target) in [
        ("bin/mpicxx", mpicc),
        ("bin/mpic++", mpicc),
        ("bin/mpicc_abi", mpicc),
        ("bin/mpicxx_abi", mpicc),
        ("bin/mpiexec", &command),
        ("bin/mpirun", &command),
        ("lib/pkgconfig/mpi.pc", package),
    ] {
        link(&prefix.join(name), target)?;
    }
    Ok(prefix)
}

/// By default it is on a local disk, and outlasts a reboot.
fn private_folder() -> io::Result<PathBuf> {
    let user = nix::unistd::geteuid().as_raw();
    let parent = env::var_os("LULL_CACHE").filter(|parent| !parent.is_empty()).unwrap_or("/var/tmp".into());
    let folder = std::path::absolute(parent)?.join(format!("lull-{user}"));
    let checked = DirBuilder::new().recursive(true).mode(0o700).create(&folder).and_then(|()| {
        // Whoever can write there could replace the library.
        let found = fs::symlink_metadata(&folder)?;
        if !found.is_dir() || found.uid() != user || found.mode() & 0o022 != 0 {
            return Err(io::Error::other("it is not a folder that only this user can change"));
        }
        if statvfs(&folder)?.flags().contains(FsFlags::ST_NOEXEC) {
            return Err(io::Error::other("its file system is mounted `noexec`"));
        }
        // The loader's lists have no way to quote these.
        if folder.to_string_lossy().contains([' ', ':', ';']) {
            return Err(io::Error::other(
                "the loader cannot use a path with a space, a colon or a semicolon",
            ));
        }
        Ok(())
    });
    checked.map_err(|error| explained(&folder, &error)).map(|()| folder)
}

fn has_size(path: &Path, size: usize) -> bool {
    fs::metadata(path).is_ok_and(|found| found.len() == size as u64)
}

fn file(path: &Path, contents: &[u8], mode: u32) -> io::Result<()> {
    if has_size(path, contents.len()) {
        return Ok(());
    }
    replace(path, |draft| {
        OpenOptions::new().write(true).create_new(true).mode(mode).open(draft)?.write_all(contents)
    })
}

fn link(path: &Path, target: &Path) -> io::Result<()> {
    if fs::read_link(path).is_ok_and(|found| found == target) {
        return Ok(());
    }
    replace(path, |draft| symlink(target, draft))
}

/// Makes an entry under another name and renames it, so that a job which starts meanwhile never sees half of it.
fn replace(path: &Path, make: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
    // Containers that share the folder repeat process numbers.
    let draft = path.with_added_extension(format!(
        "{}-{:?}",
        process::id(),
        std::time::UNIX_EPOCH.elapsed().unwrap_or_default()
    ));
    let folder = path.parent().expect("entries are inside the prefix");
    let made = DirBuilder::new().recursive(true).mode(0o755).create(folder);
    made.and_then(|()| make(&draft)).and_then(|()| fs::rename(&draft, path)).map_err(|error| {
        let _may_not_exist = fs::remove_file(&draft);
        explained(path, &error)
    })
}

fn explained(path: &Path, error: &io::Error) -> io::Error {
    let cure = "set LULL_CACHE to a folder of your own on a local disk";
    io::Error::new(
        error.kind(),
        format!("cannot unpack the C library to {}: {error}; {cure}", path.display()),
    )
}
