//! Writing files that other processes may be opening.

use std::fs::{self, DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use nix::sys::resource::{Resource, getrlimit, setrlimit};

use crate::ALIASES;

pub const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// Runs `write`, which makes a file of lull's own grow to `size`. `ulimit -f` is meant for the user's files, so it is
/// lifted meanwhile, as far as it can be. Past that the result is an error, and not `SIGXFSZ`.
pub fn without_soft_size_limit(size: u64, write: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    let (soft, hard) = getrlimit(Resource::RLIMIT_FSIZE)?;
    if size <= soft {
        return write();
    }
    if size > hard {
        let cause = format!("files are limited to {} KiB, so raise `ulimit -f`", hard / 1024);
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, cause));
    }
    setrlimit(Resource::RLIMIT_FSIZE, hard, hard)?;
    let result = write();
    setrlimit(Resource::RLIMIT_FSIZE, soft, hard)?;
    result
}

pub fn make_folder(path: &Path, mode: u32) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(mode).create(path)
}

/// Writes the library of this name, unless it is there. `path` must name the build.
pub fn library(path: &Path, name: &str) -> io::Result<()> {
    if is_library(path, name) { Ok(()) } else { write(path, &crate::library(name), 0o755) }
}

pub fn is_library(path: &Path, name: &str) -> bool {
    fs::metadata(path).is_ok_and(|found| found.len() == crate::built(name).len() as u64)
}

pub fn aliases(folder: &Path) -> io::Result<()> {
    ALIASES.iter().try_for_each(|(alias, name)| link(&folder.join(alias), Path::new(name)))
}

pub fn file(path: &Path, contents: &[u8], mode: u32) -> io::Result<()> {
    if fs::read(path).is_ok_and(|found| found == contents) { Ok(()) } else { write(path, contents, mode) }
}

pub fn link(path: &Path, target: &Path) -> io::Result<()> {
    if fs::read_link(path).is_ok_and(|found| found == target) {
        return Ok(());
    }
    replace(path, |draft| symlink(target, draft))
}

/// For how long an entry has not changed.
pub fn age(path: &Path) -> Option<Duration> {
    Some(fs::symlink_metadata(path).ok()?.modified().ok()?.elapsed().unwrap_or_default())
}

fn write(path: &Path, contents: &[u8], mode: u32) -> io::Result<()> {
    replace(path, |draft| {
        let mut file = OpenOptions::new().write(true).create_new(true).mode(mode).open(draft)?;
        without_soft_size_limit(contents.len() as u64, || file.write_all(contents))?;
        // A file server reports a full disk no sooner, and a crash must not leave a file of the right size but no data.
        file.sync_data()
    })
}

/// A name that no other process uses.
pub fn draft_in(folder: &Path) -> PathBuf {
    // Containers that share the folder repeat process numbers.
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    folder.join(format!(".lull-{}-{}", std::process::id(), now.as_nanos()))
}

/// Makes an entry under another name and renames it, so that a job which starts meanwhile never sees half of it.
fn replace(path: &Path, make: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
    let folder = path.parent().expect("entries are inside a folder");
    let draft = draft_in(folder);
    make_folder(folder, 0o755)?;
    make(&draft).and_then(|()| fs::rename(&draft, path)).inspect_err(|_| {
        let _may_not_exist = fs::remove_file(&draft);
    })
}
