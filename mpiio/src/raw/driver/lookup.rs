//! Getting from a name to the file that it stands for now, past an NFS client's memory of names.
//!
//! A client remembers that a name is absent, or which file it was, until it sees that the folder has changed.
//! Asking the server for the folder's attributes makes it look.

use std::ffi::{CStr, CString};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::{fs, io, iter};

use lull_core::{Error, Result};
use lull_transport::above_stdio;
use nix::fcntl::AT_FDCWD;
use nix::sys::stat::{UtimensatFlags, utimensat};
use nix::sys::statfs::statfs;
use nix::sys::time::TimeSpec;

use super::cache::{Cache, set_direct};
use super::prefix::{self, Prefix};
use super::{Driver, Identity, System, failure};
use crate::raw::Mode;

/// As many symbolic links as Linux follows.
const MAX_LINKS: usize = 40;

/// A file's name as the program gave it.
pub struct Target {
    path: PathBuf,
    prefix: Prefix,
}

impl Target {
    pub fn new(name: &Path) -> Result<Self> {
        prefix::split(name).map(|(prefix, path)| Self { path: path.to_owned(), prefix })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The same file, whatever the working directory is later.
    pub fn absolute(self) -> Self {
        Self { path: std::path::absolute(&self.path).unwrap_or(self.path), ..self }
    }

    pub fn failure(&self, action: &str, cause: &io::Error) -> Error {
        failure(action, &self.path, cause)
    }

    /// The name, and then each that it leads to through symbolic links.
    fn aliases(&self) -> impl Iterator<Item = PathBuf> {
        let follow = |path: &PathBuf| {
            refresh_folders(path);
            Some(folder_of(path).join(fs::read_link(path).ok()?))
        };
        iter::successors(Some(self.path.clone()), follow).take(MAX_LINKS)
    }

    /// Refreshes the name's own folder, which is enough unless a folder or a link on the way has changed.
    pub fn refresh_folder(&self) {
        refresh(folder_of(&self.path));
    }

    /// Refreshes everything on the way to the file.
    pub fn refresh_all(&self) {
        self.aliases().for_each(drop);
    }

    /// Changes the folder's times. A client that saw the folder within the same tick of the server's clock as its
    /// last change does not notice that change until there is another. Only another client's counts.
    pub fn touch_folder(&self) {
        for alias in self.aliases() {
            let now = TimeSpec::UTIME_NOW;
            // Without permission, the other ranks report what they see.
            let _ = utimensat(AT_FDCWD, folder_of(&alias), &now, &now, UtimensatFlags::FollowSymlink);
        }
    }

    /// Whether this client may be wrong about the name, to judge by the nearest folder that exists.
    pub fn may_be_stale(&self) -> bool {
        let nearest = self.path.ancestors().find_map(|path| statfs(folder_of(path)).ok());
        self.prefix == Prefix::Nfs || nearest.is_some_and(|it| System::from(it).remembers_names())
    }

    /// Opens the file, and gives its identity and size. It is created only if `permissions` are given.
    pub fn open(&self, mode: Mode, permissions: Option<u32>) -> io::Result<(Driver, Identity, u64)> {
        let mut options = fs::File::options();
        options.read(mode.read).write(mode.write);
        if let Some(permissions) = permissions {
            options.create(true).create_new(mode.exclusive).mode(permissions);
        }
        let file = above_stdio(|| options.open(&self.path))?;
        let status = fresh_status(&file)?;
        if u32::from(status.stx_mode) & libc::S_IFMT == libc::S_IFDIR {
            return Err(io::Error::from_raw_os_error(libc::EISDIR));
        }
        let system = System::of(&file, &status)?;
        let is_cached = match system {
            System::Nfs => self.prefix == Prefix::Ufs && !mode.write,
            _ => system == System::Cached,
        };
        let is_direct_nfs = system == System::Nfs && !is_cached;
        if is_direct_nfs {
            set_direct(&file, true)?;
        }
        let is_nfs = is_direct_nfs || self.prefix == Prefix::Nfs;
        let driver = Driver {
            cache: is_cached.then(|| Cache::new(&file, mode.write)).transpose()?,
            mapped: (system == System::Local && !is_nfs).then(Default::default),
            file,
            path: self.path.clone(),
            system,
            is_nfs,
            is_remote: is_nfs || is_cached && mode.write,
            is_dirty: false.into(),
            allowed: 0.into(),
        };
        Ok((driver, Identity::new(&status, system), status.stx_size))
    }

    pub fn delete(&self) -> Result<()> {
        self.refresh_all();
        fs::remove_file(&self.path).map_err(|cause| self.failure("delete", &cause))
    }
}

/// Removes a file. It involves no other rank.
pub fn delete(name: &Path) -> Result<()> {
    Target::new(name)?.delete()
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Outermost first, since each is looked up in the one before.
fn refresh_folders(path: &Path) {
    path.ancestors()
        .filter(|it| it.parent().is_some())
        .map(folder_of)
        .collect::<Vec<_>>()
        .into_iter()
        .rev()
        .for_each(refresh);
}

/// If this fails, so will what follows, with the better message.
fn refresh(folder: &Path) {
    if let Ok(folder) = CString::new(folder.as_os_str().as_bytes()) {
        let _ = status_from_server(libc::AT_FDCWD, &folder);
    }
}

pub(super) fn fresh_status(file: &fs::File) -> io::Result<libc::statx> {
    status_from_server(file.as_raw_fd(), c"")
}

fn status_from_server(base: RawFd, path: &CStr) -> io::Result<libc::statx> {
    let (flags, mut status) = (libc::AT_STATX_FORCE_SYNC | libc::AT_EMPTY_PATH, MaybeUninit::zeroed());
    // SAFETY: the path ends with a zero, and the status has room.
    if unsafe { libc::statx(base, path.as_ptr(), flags, libc::STATX_BASIC_STATS, status.as_mut_ptr()) } != 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: it consists of integers, and was zeroed.
    Ok(unsafe { status.assume_init() })
}
