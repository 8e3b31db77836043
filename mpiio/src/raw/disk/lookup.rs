//! Getting from a name to the file that it stands for now, past an NFS client's memory of names.
//!
//! A client remembers that a name is absent, or which file it was, until it sees that the folder has changed.
//! Asking the server for the folder's attributes makes it look.

use std::ffi::{CStr, CString, OsStr};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::{fs, io, iter};

use bytemuck::{Pod, Zeroable};
use lull_mpi::{Error, Result};
use nix::fcntl::{AT_FDCWD, FcntlArg, OFlag, fcntl};
use nix::sys::stat::{UtimensatFlags, utimensat};
use nix::sys::statfs::{self, FsType};
use nix::sys::time::TimeSpec;

use super::{Disk, failure};
use crate::raw::Mode;

/// File systems that belong to one host, and on which each file keeps one number.
const LOCAL: [FsType; 4] =
    [statfs::EXT4_SUPER_MAGIC, statfs::XFS_SUPER_MAGIC, statfs::BTRFS_SUPER_MAGIC, statfs::TMPFS_MAGIC];
/// As many symbolic links as Linux follows.
const MAX_LINKS: usize = 40;

/// A file's name as the program gave it.
pub struct Target {
    path: PathBuf,
    prefix: Prefix,
}

#[derive(Clone, Copy, PartialEq)]
enum Prefix {
    None,
    Nfs,
    Ufs,
}

/// What tells one file from another across hosts.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Identity {
    inode: u64,
    is_on_nfs: u32,
    is_local: u32,
}

impl Identity {
    /// Whether the two are certainly different files where one was meant. A copy on each host's disk may be read,
    /// and some file systems number a file differently on each host.
    pub fn contradicts(self, other: Self, is_writable: bool) -> bool {
        let is_comparable =
            self.is_on_nfs & other.is_on_nfs != 0 || is_writable && self.is_local & other.is_local != 0;
        is_comparable && self.inode != other.inode
    }
}

impl Target {
    /// Takes off the prefix `nfs:` or `ufs:`. Any other colon is part of the name.
    pub fn new(name: &Path) -> Self {
        let (prefix, path) = match name.as_os_str().as_bytes().split_at_checked(4) {
            Some((b"nfs:" | b"NFS:", path)) => (Prefix::Nfs, Path::new(OsStr::from_bytes(path))),
            Some((b"ufs:" | b"UFS:", path)) => (Prefix::Ufs, Path::new(OsStr::from_bytes(path))),
            _ => (Prefix::None, name),
        };
        Self { path: path.to_owned(), prefix }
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

    /// Whether the nearest folder that exists is on NFS.
    pub fn is_under_nfs(&self) -> bool {
        let nearest = self.path.ancestors().find_map(|path| statfs::statfs(folder_of(path)).ok());
        self.prefix == Prefix::Nfs
            || nearest.is_some_and(|it| it.filesystem_type() == statfs::NFS_SUPER_MAGIC)
    }

    /// Opens the file, and gives its identity and size. It is created only if `permissions` are given.
    pub fn open(&self, mode: Mode, permissions: Option<u32>) -> io::Result<(Disk, Identity, u64)> {
        let mut options = fs::File::options();
        options.read(mode.read).write(mode.write);
        if let Some(permissions) = permissions {
            options.create(true).create_new(mode.exclusive).mode(permissions);
        }
        let file = options.open(&self.path)?;
        let status = fresh_status(&file)?;
        let kind = u32::from(status.stx_mode) & libc::S_IFMT;
        if kind == libc::S_IFDIR {
            return Err(io::Error::from_raw_os_error(libc::EISDIR));
        }
        let system = (kind == libc::S_IFREG).then(|| file_system(&file, &status)).transpose()?;
        let is_on_nfs = system == Some(statfs::NFS_SUPER_MAGIC);
        let may_go_stale = is_on_nfs && self.prefix == Prefix::Ufs && !mode.write;
        if is_on_nfs && !may_go_stale {
            fcntl(&file, FcntlArg::F_SETFL(OFlag::O_DIRECT))?;
        }
        let is_local = system.is_some_and(|system| LOCAL.contains(&system));
        let identity =
            Identity { inode: status.stx_ino, is_on_nfs: is_on_nfs.into(), is_local: is_local.into() };
        let is_nfs = is_on_nfs && !may_go_stale || self.prefix == Prefix::Nfs;
        Ok((Disk { file, path: self.path.clone(), is_nfs, may_go_stale }, identity, status.stx_size))
    }

    pub fn delete(&self) -> Result<()> {
        self.refresh_all();
        fs::remove_file(&self.path).map_err(|cause| self.failure("delete", &cause))
    }
}

/// Removes a file. It involves no other rank.
pub fn delete(name: &Path) -> Result<()> {
    Target::new(name).delete()
}

/// Asking NFS what it is takes a round trip, so the table of mounts is asked first.
fn file_system(file: &fs::File, status: &libc::statx) -> io::Result<FsType> {
    let device = format!("0:{}", status.stx_dev_minor);
    let is_nfs = |mount: &str| {
        let kind = mount.split_once(" - ").and_then(|(_, rest)| rest.split(' ').next());
        mount.split(' ').nth(2) == Some(&device) && matches!(kind, Some("nfs" | "nfs4"))
    };
    let mounts = if status.stx_dev_major == 0 {
        fs::read("/proc/self/mountinfo").unwrap_or_default()
    } else {
        Vec::new()
    };
    if String::from_utf8_lossy(&mounts).lines().any(is_nfs) {
        return Ok(statfs::NFS_SUPER_MAGIC);
    }
    Ok(statfs::fstatfs(file)?.filesystem_type())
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

pub(super) fn reopen_to_read(file: &fs::File) -> io::Result<fs::File> {
    let direct = fcntl(file, FcntlArg::F_GETFL)? & libc::O_DIRECT;
    fs::File::options().read(true).custom_flags(direct).open(format!("/proc/self/fd/{}", file.as_raw_fd()))
}
