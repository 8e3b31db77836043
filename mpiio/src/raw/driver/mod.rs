//! One rank's descriptor of a file.
//!
//! On NFS, data bypasses the client's page cache. The cache writes back more than was written, which destroys
//! other clients' bytes in the same page, and it serves stale reads. Without it no lock is needed, and a write
//! that has returned is on the server's disk. Other file systems that clients cache take more: see `cache`.

mod cache;
mod contents;
mod evidence;
mod identity;
mod lookup;
mod mapped;
mod pieces;
mod prefix;
mod system;
mod uninit;

use std::fs;
use std::io::{self, ErrorKind as Cause};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use cache::Cache;
pub(super) use identity::Identity;
pub(super) use lookup::Target;
pub use lookup::delete;
use lull_core::{Error, ErrorKind, Result};
use mapped::MappedWriter;
use nix::errno::Errno;
use nix::fcntl::{FallocateFlags, fallocate};
use nix::sys::resource::{Resource, getrlimit};
pub(super) use pieces::Piece;
pub(super) use system::System;
pub(super) use uninit::{ReadBuf, as_uninit};

pub(super) struct Driver {
    file: fs::File,
    path: PathBuf,
    pub system: System,
    /// Whether it is treated as NFS is.
    pub is_nfs: bool,
    /// Whether each call to the disk is a round trip to a server.
    pub is_remote: bool,
    /// There if this client may keep what has gone stale.
    cache: Option<Cache>,
    /// There if all who write the file share one page cache.
    mapped: Option<MappedWriter>,
    /// Whether this rank has changed the file since its last sync.
    is_dirty: AtomicBool,
    /// How far `ulimit -f` has been found to let this rank write.
    allowed: AtomicU64,
}

/// Fails as a write up to `end` would under `ulimit -f`, but without the signal that kills the process.
pub(super) fn check_size_limit(end: u64) -> io::Result<()> {
    if end > getrlimit(Resource::RLIMIT_FSIZE)?.0 { Err(Errno::EFBIG.into()) } else { Ok(()) }
}

/// The error for a failed system call. `action` completes "could not".
fn failure(action: impl std::fmt::Display, path: &Path, cause: &io::Error) -> Error {
    let kind = match cause.kind() {
        Cause::NotFound => ErrorKind::NoSuchFile,
        Cause::PermissionDenied => ErrorKind::Access,
        Cause::AlreadyExists => ErrorKind::FileExists,
        Cause::StorageFull => ErrorKind::NoSpace,
        Cause::QuotaExceeded => ErrorKind::Quota,
        Cause::ReadOnlyFilesystem => ErrorKind::ReadOnly,
        Cause::ResourceBusy | Cause::ExecutableFileBusy => ErrorKind::FileInUse,
        Cause::InvalidFilename | Cause::NotADirectory | Cause::IsADirectory => ErrorKind::BadFileName,
        _ if cause.raw_os_error() == Some(libc::ELOOP) => ErrorKind::BadFileName,
        _ => ErrorKind::Io,
    };
    let advice = match cause.kind() {
        Cause::StaleNetworkFileHandle => "; the file was removed or replaced on the server",
        Cause::FileTooLarge => "; see `ulimit -f`, and the largest file that the file system allows",
        _ => "",
    };
    let errno =
        cause.raw_os_error().map(|number| format!("{:?}, ", Errno::from_raw(number))).unwrap_or_default();
    let source = cause.raw_os_error().map_or_else(|| cause.kind().into(), io::Error::from_raw_os_error);
    Error::new(kind, format!("could not {action} {path:?}: {errno}{cause}{advice}")).caused_by(source)
}

impl Driver {
    pub fn path(&self) -> &Path {
        &self.path
    }

    fn named<T>(&self, action: &str, result: io::Result<T>) -> Result<T> {
        result.map_err(|cause| failure(action, &self.path, &cause))
    }

    /// The attributes as the server has them now.
    fn status(&self) -> Result<libc::statx> {
        let status = match &self.cache {
            Some(cache) => cache.refresh(&self.file),
            None => lookup::fresh_status(&self.file),
        };
        self.named("get the size of", status)
    }

    /// The size as the server has it now.
    pub fn size(&self) -> Result<u64> {
        self.status().map(|status| status.stx_size)
    }

    /// Whether this client may keep what has gone stale, until its size is asked for or it is refreshed.
    pub fn is_cached(&self) -> bool {
        self.cache.is_some()
    }

    /// Whether a write may undo what another host has written near it meanwhile.
    pub fn writes_pages(&self) -> bool {
        self.cache.as_ref().is_some_and(Cache::writes_pages)
    }

    /// Comes before each change that reaches up to `end`.
    fn prepare_change(&self, end: u64) -> io::Result<()> {
        self.is_dirty.store(true, Relaxed);
        // Asking costs a third of a small write.
        if self.system != System::Device && end > self.allowed.load(Relaxed) {
            check_size_limit(end)?;
            self.allowed.store(end, Relaxed);
        }
        Ok(())
    }

    pub fn set_size(&self, size: u64) -> Result<()> {
        let end = if size > self.size()? { size } else { 0 };
        self.named("resize", self.prepare_change(end).and_then(|()| self.file.set_len(size)))
    }

    /// Makes sure that the first `size` bytes have room on the disk. Nobody else may be writing them.
    pub fn preallocate(&self, size: u64) -> Result<()> {
        self.named("preallocate", self.prepare_change(size))?;
        match fallocate(&self.file, FallocateFlags::empty(), 0, size as libc::off_t) {
            _ if size == 0 => Ok(()),
            Err(Errno::EOPNOTSUPP | Errno::EINTR) => self.rewrite(size),
            result => self.named("preallocate", result.map_err(io::Error::from)),
        }
    }

    /// Writes back what is there, and zeros where nothing is.
    fn rewrite(&self, size: u64) -> Result<()> {
        const CHUNK: u64 = 4 << 20;
        // This descriptor may be write-only.
        let reader = (self.size()? > 0).then(|| cache::reopen_to_read(&self.file)).transpose();
        let reader = self.named("preallocate", reader)?;
        for offset in (0..size).step_by(CHUNK as usize) {
            let mut chunk = vec![0; CHUNK.min(size - offset) as usize];
            if let Some(reader) = &reader {
                self.named("preallocate", ReadBuf::new(&mut chunk).fill_from(reader, offset))?;
            }
            self.write(&[Piece { offset, at: 0, len: chunk.len() }], as_uninit(&chunk))?;
        }
        Ok(())
    }

    /// Puts the file's data on the disk. A write that fails on its way there is reported only here, and only once.
    pub fn sync(&self) -> Result<()> {
        self.is_dirty.store(false, Relaxed);
        match self.file.sync_data() {
            // Devices such as /dev/null have nothing to sync.
            Err(cause) if cause.kind() == Cause::InvalidInput => Ok(()),
            result => self.named("write back", result),
        }
    }

    /// Syncs, if this rank has changed anything.
    pub fn sync_own_changes(&self) -> Result<()> {
        if self.is_dirty.load(Relaxed) { self.sync() } else { Ok(()) }
    }

    /// Forgets what others' writes may have made stale.
    fn refresh(&self) -> Result<()> {
        self.cache.as_ref().map_or(Ok(()), |cache| self.named("refresh", cache.refresh(&self.file).map(drop)))
    }

    /// Closes, and reports what a plain drop would hide.
    pub fn close(self) -> Result<()> {
        nix::unistd::close(self.file).map_err(|errno| failure("close", &self.path, &errno.into()))
    }
}
