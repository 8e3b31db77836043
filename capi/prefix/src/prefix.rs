//! The folder that looks like an installed MPI.
//!
//! It belongs to the command's path, not to its build. An upgrade therefore keeps programs' run paths valid, and two
//! commands in different places leave each other alone.

use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{env, io};

use crate::files::{self, DAY};
use crate::trust::check_permanent;
use crate::{BUILD, LIBRARIES, trusted_path};

const HEADER: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/mpi.h"));
const FORTRAN_HEADER: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/mpif.h"));
/// How long a library stays once an upgrade has replaced it, and how many do.
const RETIRED_FOR: Duration = DAY.saturating_mul(30);
const MOST_RETIRED: usize = 8;
const PACKAGE: &str = "pkgconfig/lull.pc";

/// Brings the prefix up to date, and gives its path.
pub fn install() -> io::Result<PathBuf> {
    let command = env::current_exe()?;
    // An unpacked tarball is complete, and may be read-only. Its command alone may have been replaced, though.
    if let Some(tree) = surrounding_tree(&command)
        && check_name(tree).is_ok()
        && (fill(tree, Path::new(command.file_name().unwrap_or_default())).is_ok() || is_current(tree))
    {
        return Ok(tree.to_owned());
    }
    let installed = data_folder()
        .map_or_else(|| Err(io::Error::other("there is no home folder")), |data| install_in(&data, &command));
    installed.map_err(|error| {
        let cure = "set XDG_DATA_HOME to a folder of your own that all hosts see, or install lull's tarball";
        io::Error::new(error.kind(), format!("cannot install the C toolchain: {error}; {cure}"))
    })
}

/// Brings the command's prefix in this data folder up to date, and gives its path.
pub fn install_in(data: &Path, command: &Path) -> io::Result<PathBuf> {
    let folder = in_data_folder(data, command);
    let installed = files::make_folder(&folder, 0o755).and_then(|()| {
        let prefix = trusted_path(&folder)?;
        check_name(&prefix).and_then(|()| fill(&prefix, command)).map(|()| prefix)
    });
    installed.map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", folder.display())))
}

/// Whether this is the `lib` of some lull's prefix.
pub fn holds_own_library(folder: &Path) -> bool {
    folder.join(PACKAGE).exists()
}

/// The prefix's `lib`, if that holds this build already.
pub fn installed_libraries() -> Option<PathBuf> {
    let command = env::current_exe().ok()?;
    let tree = surrounding_tree(&command).filter(|tree| is_current(tree)).map(Path::to_owned);
    let prefix = tree.or_else(|| trusted_path(&in_data_folder(&data_folder()?, &command)).ok())?;
    is_current(&prefix).then(|| prefix.join("lib"))
}

fn surrounding_tree(command: &Path) -> Option<&Path> {
    command
        .parent()
        .filter(|bin| bin.ends_with("bin"))?
        .parent()
        .filter(|tree| holds_own_library(&tree.join("lib")))
}

pub fn data_folder() -> Option<PathBuf> {
    let chosen = env::var_os("XDG_DATA_HOME").map(PathBuf::from).filter(|data| data.is_absolute());
    chosen.or_else(|| below_home(env::home_dir()))
}

/// The data folder of a home, if that exists.
pub fn below_home(home: Option<PathBuf>) -> Option<PathBuf> {
    Some(home.filter(|home| home.is_absolute() && home.is_dir())?.join(".local/share"))
}

fn in_data_folder(data: &Path, command: &Path) -> PathBuf {
    data.join(format!("lull/{}-{:016x}", env::consts::ARCH, lasting_hash(command.as_os_str().as_bytes())))
}

/// FNV-1a, since every release must arrive at the same name.
pub fn lasting_hash(bytes: &[u8]) -> u64 {
    let mix = |hash: u64, &byte: &u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, mix)
}

/// The linker or the loader would split the run path at these, and so search other folders.
pub fn check_name(prefix: &Path) -> io::Result<()> {
    if prefix.to_string_lossy().contains([':', ',', '$']) {
        return Err(io::Error::other("a run path cannot hold `:`, `,` or `$`"));
    }
    Ok(())
}

/// The file that the library's name leads to.
fn versioned(name: &str) -> String {
    format!("{name}.{BUILD}")
}

fn is_current(prefix: &Path) -> bool {
    LIBRARIES.iter().all(|name| {
        let path = prefix.join("lib").join(name);
        path.read_link().is_ok_and(|target| target == Path::new(&versioned(name)))
            && files::is_library(&path, name)
    })
}

fn fill(prefix: &Path, command: &Path) -> io::Result<()> {
    let module = include_str!("../modulefile").replace("@VERSION@", env!("CARGO_PKG_VERSION"));
    files::file(&prefix.join("share/modulefiles/lull"), module.as_bytes(), 0o644)?;
    let lib = prefix.join("lib");
    LIBRARIES.iter().try_for_each(|name| switch_library(&lib, name))?;
    files::aliases(&lib)?;
    files::file(&prefix.join("include/mpi.h"), HEADER, 0o644)?;
    files::file(&prefix.join("include/mpif.h"), FORTRAN_HEADER, 0o644)?;
    files::file(&prefix.join("bin/mpicc"), include_bytes!("../mpicc"), 0o755)?;
    files::file(&lib.join(PACKAGE), package(&lib).as_bytes(), 0o644)?;
    let mpicc = Path::new("mpicc");
    let links = [
        ("bin/mpicxx", mpicc),
        ("bin/mpic++", mpicc),
        ("bin/mpiCC", mpicc),
        ("bin/mpifort", mpicc),
        ("bin/mpif90", mpicc),
        ("bin/mpif77", mpicc),
        ("bin/mpicc_abi", mpicc),
        ("bin/mpicxx_abi", mpicc),
        ("bin/mpiexec", command),
        ("bin/mpiexec.hydra", command),
        ("bin/mpirun", command),
        ("lib/pkgconfig/mpi.pc", Path::new("lull.pc")),
    ];
    links.into_iter().try_for_each(|(name, target)| files::link(&prefix.join(name), target))
}

/// pkg-config runs no check, so its run path is spelled out. One that followed the tree could be moved anywhere.
fn package(lib: &Path) -> String {
    let is_usable = |path: &&str| !path.contains(['"', '\\', '#', '\n']) && check_permanent(lib).is_ok();
    let flags =
        lib.to_str().filter(is_usable).map(|path| format!(" \"-Wl,-rpath,{path}\" -Wl,--enable-new-dtags"));
    include_str!("../lull.pc")
        .replace("@VERSION@", env!("CARGO_PKG_VERSION"))
        .replace("@RUN_PATH@", &flags.unwrap_or_default())
}

/// Only a link changes. The earlier file stays, since a file server would take it from under other hosts' jobs.
fn switch_library(lib: &Path, name: &str) -> io::Result<()> {
    let (link, target) = (lib.join(name), PathBuf::from(versioned(name)));
    files::library(&lib.join(&target), name)?;
    if link.read_link().is_ok_and(|found| found == target) {
        return Ok(());
    }
    File::open(lib.join(&target))?.set_modified(SystemTime::now())?;
    files::link(&link, &target)?;
    remove_retired(lib, name);
    Ok(())
}

/// Removes the builds that were replaced longer ago than a job lasts. A file's time is when it came into use.
fn remove_retired(lib: &Path, name: &str) {
    let is_build = |file: &str| {
        let build = file.strip_prefix(name).and_then(|rest| rest.strip_prefix('.'));
        build
            .is_some_and(|build| build.len() == BUILD.len() && build.bytes().all(|it| it.is_ascii_hexdigit()))
    };
    let entries = fs::read_dir(lib).into_iter().flatten().flatten();
    let paths = entries.filter(|entry| entry.file_name().to_str().is_some_and(is_build)).map(|it| it.path());
    let mut builds: Vec<_> = paths.filter_map(|path| Some((files::age(&path)?, path))).collect();
    builds.sort();
    for (newer, ((replaced, _), (_, path))) in builds.iter().zip(builds.iter().skip(1)).enumerate() {
        if (*replaced > RETIRED_FOR || newer >= MOST_RETIRED) && !path.ends_with(versioned(name)) {
            let _next_time = fs::remove_file(path);
        }
    }
}
