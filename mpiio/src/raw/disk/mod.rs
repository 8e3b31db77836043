//! One rank's descriptor of a file.
//!
//! On NFS, data bypasses the client's page cache. The cache writes back more than was written, which destroys
//! other clients' bytes in the same page, and it serves stale reads. Without it no lock is needed, and a write
//! that has returned is on the server's disk.

mod lookup;
mod pieces;

use std::fs;
use std::io::{self, ErrorKind as Cause};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

pub use lookup::delete;
pub(super) use lookup::{Identity, Target};
use lull_mpi::{Error, ErrorKind, Result};
use nix::errno::Errno;
use nix::fcntl::{FallocateFlags, PosixFadviseAdvice, fallocate, posix_fadvise};
pub(super) use pieces::Piece;

pub(super) struct Disk {
    file: fs::File,
    path: PathBuf,
    /// Whether each call to the disk is a round trip to a server.
    pub is_nfs: bool,
    /// Whether it is on NFS, and yet read through the page cache.
    may_go_stale: bool,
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
        _ => "",
    };
    let errno =
        cause.raw_os_error().map(|number| format!("{:?}, ", Errno::from_raw(number))).unwrap_or_default();
    Error::new(kind, format!("could not {action} {path:?}: {errno}{cause}{advice}"))
}

impl Disk {
    pub fn path(&self) -> &Path {
        &self.path
    }

    fn named<T>(&self, action: &str, outcome: io::Result<T>) -> Result<T> {
        outcome.map_err(|cause| failure(action, &self.path, &cause))
    }

    /// The size as the server has it now.
    pub fn size(&self) -> Result<u64> {
        self.named("get the size of", lookup::fresh_status(&self.file).map(|status| status.stx_size))
    }

    pub fn set_size(&self, size: u64) -> Result<()> {
        self.named("resize", self.file.set_len(size))
    }

    /// Makes sure that the first `size` bytes have room on the disk. Nobody else may be writing them.
    pub fn preallocate(&self, size: u64) -> Result<()> {
        match fallocate(&self.file, FallocateFlags::empty(), 0, size as libc::off_t) {
            _ if size == 0 => Ok(()),
            Err(Errno::EOPNOTSUPP | Errno::EINTR) => self.named("preallocate", self.rewrite(size)),
            outcome => self.named("preallocate", outcome.map_err(io::Error::from)),
        }
    }

    /// Writes back what is there, and zeros where nothing is.
    fn rewrite(&self, size: u64) -> io::Result<()> {
        const CHUNK: u64 = 4 << 20;
        let held = lookup::fresh_status(&self.file)?.stx_size;
        // This descriptor may be write-only.
        let reader = (held > 0).then(|| lookup::reopen_to_read(&self.file)).transpose()?;
        for offset in (0..size).step_by(CHUNK as usize) {
            let mut chunk = vec![0; CHUNK.min(size - offset) as usize];
            reader.as_ref().map_or(Ok(0), |reader| pieces::read_to_end_of(reader, offset, &mut chunk))?;
            self.file.write_all_at(&chunk, offset)?;
        }
        Ok(())
    }

    /// Puts this rank's writes on the disk, and forgets what others' writes may have made stale.
    pub fn sync(&self) -> Result<()> {
        if self.may_go_stale {
            self.size()?;
            let dropped = posix_fadvise(&self.file, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED);
            return self.named("refresh", dropped.map_err(io::Error::from));
        }
        match self.file.sync_data() {
            // Devices such as /dev/null have nothing to sync.
            Err(cause) if cause.kind() == Cause::InvalidInput => Ok(()),
            outcome => self.named("sync", outcome),
        }
    }

    /// Closes, and reports what a plain drop would hide.
    pub fn close(self) -> Result<()> {
        nix::unistd::close(self.file).map_err(|errno| failure("close", &self.path, &errno.into()))
    }
}
