//! The copy of the library on a host's own disk.
//!
//! Each build has a folder of its own, so an upgrade never changes a library that a job has loaded. Whoever uses one
//! holds a shared lock on it, which keeps other builds and `systemd-tmpfiles` from removing it.

use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;
use std::{env, io};

use nix::sys::statfs::{self, statfs};
use nix::sys::statvfs::{FsFlags, statvfs};

use crate::files::{self, DAY};
use crate::{BUILD, LIBRARIES, prefix, trusted_path};

/// Begins the name of a copy whose users lock it.
const LOCKED: &str = "lib-";

/// Unpacking takes as long as several launches, so builds that run in turns leave each other's copies for this long.
const GRACE: Duration = Duration::from_secs(60 * 60);

/// The folder with this build's libraries. It stays for as long as this process lives.
pub fn library_folder() -> io::Result<PathBuf> {
    static HELD: OnceLock<(PathBuf, File)> = OnceLock::new();
    if let Some((folder, _)) = HELD.get() {
        return Ok(folder.clone());
    }
    let parent = env::var_os("LULL_CACHE").filter(|parent| !parent.is_empty()).unwrap_or("/var/tmp".into());
    let cache = std::path::absolute(parent)?.join(format!("lull-{}", nix::unistd::geteuid()));
    let explain = |error: io::Error, cure| {
        let text = format!("cannot unpack the C library to {}: {error}{cure}", cache.display());
        io::Error::new(error.kind(), text)
    };
    match unpack(&cache) {
        Ok(held) => Ok(HELD.get_or_init(|| held).0.clone()),
        Err(error) if error.kind() == io::ErrorKind::FileTooLarge => prefix::installed_libraries()
            .ok_or_else(|| explain(error, ", or run `lull prefix` once without it")),
        Err(error) => Err(explain(error, "; set LULL_CACHE to a folder of your own on a local disk")),
    }
}

fn unpack(cache: &Path) -> io::Result<(PathBuf, File)> {
    let cache = private_folder(cache)?;
    let folder = cache.join(format!("{LOCKED}{BUILD}"));
    let lock = hold(&folder)?;
    remove_unused(&cache, &folder);
    LIBRARIES.iter().try_for_each(|name| files::library(&folder.join(name), name))?;
    files::aliases(&folder)?;
    Ok((folder, lock))
}

fn private_folder(folder: &Path) -> io::Result<PathBuf> {
    files::make_folder(folder, 0o700)?;
    // Anybody may have left a link there, which would choose the folder that is cleaned.
    if folder.is_symlink() {
        return Err(io::Error::other("it is a link, and not a folder that only this user can change"));
    }
    let folder = trusted_path(folder)?;
    if statvfs(&folder)?.flags().contains(FsFlags::ST_NOEXEC) {
        return Err(io::Error::other("its file system is mounted `noexec`"));
    }
    // The loader's lists have no way to quote these.
    if folder.to_string_lossy().contains([' ', ':', ';', '$']) {
        return Err(io::Error::other("the loader cannot use a path with a space, `:`, `;` or `$`"));
    }
    Ok(folder)
}

/// Makes the folder and locks it. Another build may remove it until then.
fn hold(folder: &Path) -> io::Result<File> {
    loop {
        files::make_folder(folder, 0o700)?;
        let lock = match File::open(folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            result => result?,
        };
        // Where there are no locks, nobody gets the one that is needed to remove it.
        if lock.lock_shared().is_err() || is_at(&lock, folder) {
            return Ok(lock);
        }
    }
}

fn is_at(open: &File, path: &Path) -> bool {
    let identity = |found: fs::Metadata| (found.dev(), found.ino());
    open.metadata().map(identity).ok() == fs::metadata(path).map(identity).ok()
}

/// Removes other builds' copies, as far as it can.
fn remove_unused(cache: &Path, own: &Path) {
    for copy in fs::read_dir(cache).into_iter().flatten().flatten().filter(|copy| copy.path() != own) {
        let (name, path) = (copy.file_name(), copy.path());
        let is_build = |name: &[u8]| name.len() == BUILD.len() && name.iter().all(u8::is_ascii_hexdigit);
        let is_candidate = match name.as_bytes().strip_prefix(LOCKED.as_bytes()) {
            Some(build) => is_build(build) && files::age(&path) > Some(GRACE),
            // Its users take no lock.
            None => is_build(name.as_bytes()) && files::age(&path) > Some(7 * DAY) && !is_in_use(&path),
        };
        if is_candidate
            && is_local(cache)
            && let Ok(lock) = File::open(&path)
            && lock.try_lock().is_ok()
            && is_at(&lock, &path)
        {
            let _next_time = fs::remove_dir_all(&path);
        }
    }
}

/// On other file systems, a lock may not show the jobs of other hosts.
fn is_local(folder: &Path) -> bool {
    use statfs::{BTRFS_SUPER_MAGIC, EXT4_SUPER_MAGIC, F2FS_SUPER_MAGIC, OVERLAYFS_SUPER_MAGIC, TMPFS_MAGIC};
    let (xfs, zfs) = (statfs::FsType(0x5846_5342), statfs::FsType(0x2fc1_2fc1));
    let local =
        [BTRFS_SUPER_MAGIC, EXT4_SUPER_MAGIC, F2FS_SUPER_MAGIC, OVERLAYFS_SUPER_MAGIC, TMPFS_MAGIC, xfs, zfs];
    statfs(folder).is_ok_and(|found| local.contains(&found.filesystem_type()))
}

/// Whether a process has loaded something from the folder, or has a variable that names it.
fn is_in_use(folder: &Path) -> bool {
    let Ok(processes) = fs::read_dir("/proc") else { return true };
    let name = folder.as_os_str().as_bytes();
    let texts = processes.flatten().flat_map(|it| ["maps", "environ"].map(|file| it.path().join(file)));
    texts.flat_map(fs::read).any(|text| text.windows(name.len()).any(|part| part == name))
}
