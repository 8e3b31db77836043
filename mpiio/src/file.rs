//! An open file, and the calls that do not move data.

use std::io::SeekFrom;
use std::path::Path;
use std::{fmt, thread};

use lull_core::Info;
use lull_mpi::__private::{named, share};
use lull_mpi::{Comm, Result, Shared};

use crate::pending::Orphans;
use crate::raw::{self, Whence};
use crate::runtime::{RawFile, abort};
use crate::view::signed;
use crate::{OpenOptions, View};

/// A file that the ranks of a communicator have opened together.
///
/// Calls marked *collective* must be made by all of them, in the same order. If one fails on any rank, it fails on
/// all, and the error names that rank and its host. Offsets and positions count bytes of the [`View`].
///
/// End with [`close`](Self::close). Dropping the file waits for no other rank, so that `?` cannot hang; it makes
/// this rank's outstanding writes, and ends the job if one is lost.
pub struct File {
    /// `None` only while closing.
    raw: Option<RawFile>,
    pub(crate) orphans: Orphans,
    /// Keeps the runtime alive, and the file on its thread.
    pub(crate) comm: Comm,
}

/// Removes a file, even one that another NFS client has just made. It involves no other rank.
pub fn delete(path: impl AsRef<Path>) -> Result<()> {
    named("delete", || raw::delete(path.as_ref()))
}

fn whence(to: SeekFrom) -> (i64, Whence) {
    match to {
        SeekFrom::Start(offset) => (offset.cast_signed(), Whence::Start),
        SeekFrom::Current(offset) => (offset, Whence::Current),
        SeekFrom::End(offset) => (offset, Whence::End),
    }
}

impl File {
    pub(crate) fn new(raw: RawFile, comm: &Comm) -> Self {
        Self { raw: Some(raw), orphans: Orphans::default(), comm: comm.clone() }
    }

    pub(crate) fn raw(&self) -> &RawFile {
        self.raw.as_ref().expect("the file is open")
    }

    /// Opens a file for reading. Collective.
    pub fn open(comm: &Comm, path: impl AsRef<Path>) -> Result<Self> {
        Self::options().read(true).open(comm, path)
    }

    /// Opens a new or emptied file for reading and writing. Collective.
    pub fn create(comm: &Comm, path: impl AsRef<Path>) -> Result<Self> {
        Self::options().read(true).write(true).create(true).truncate(true).open(comm, path)
    }

    /// The other ways to open a file.
    pub fn options() -> OpenOptions {
        OpenOptions::default()
    }

    /// The same file, for any thread. Only one at a time may make its collective calls.
    pub fn shared(self) -> Shared<Self> {
        // SAFETY: but for the communicator, its fields are `Send` and `Sync`, since a `Pending` borrows them and is.
        unsafe { share(&self.comm.clone(), self) }
    }

    /// Puts all writes on the disk and closes the file. Collective.
    pub fn close(mut self) -> Result<()> {
        named("close", || {
            self.orphans.wait(self.raw());
            self.raw.take().expect("the file is open").close()
        })
    }

    /// Puts all ranks' writes on the disk, and makes them visible to all. Collective.
    pub fn sync(&self) -> Result<()> {
        named("sync", || {
            self.orphans.wait(self.raw());
            self.raw().sync()
        })
    }

    /// The size of the whole file, in bytes.
    pub fn size(&self) -> Result<u64> {
        named("size", || self.raw().size())
    }

    /// Cuts the file, or extends it with zeros. Collective.
    pub fn set_size(&self, size: u64) -> Result<()> {
        named("set_size", || self.raw().set_size(signed(size)))
    }

    /// Reserves room on the disk for the first `size` bytes, and extends the file to them. Collective.
    pub fn preallocate(&self, size: u64) -> Result<()> {
        named("preallocate", || self.raw().preallocate(signed(size)))
    }

    /// Changes this rank's view, and puts both file pointers at its start. Collective.
    pub fn set_view(&self, view: View) -> Result<()> {
        named("set_view", || self.raw().set_view(view.into_raw(), Ok(Info::new())))
    }

    /// In atomic mode, reads and writes that overlap take effect one after another, each as a whole. Collective.
    pub fn set_atomic(&self, is_atomic: bool) -> Result<()> {
        named("set_atomic", || self.raw().set_atomic(is_atomic))
    }

    /// The value in effect of a hint that lull knows.
    pub fn hint(&self, key: &str) -> Option<String> {
        Some(self.raw().info().ok()?.text(key)?.to_owned())
    }

    /// Moves this rank's own file pointer, and says where to.
    pub fn seek(&self, to: SeekFrom) -> Result<u64> {
        let (offset, whence) = whence(to);
        named("seek", || self.raw().seek(offset, whence).map(i64::cast_unsigned))
    }

    /// Moves the shared file pointer, and says where to. Collective.
    pub fn seek_shared(&self, to: SeekFrom) -> Result<u64> {
        let (offset, whence) = whence(to);
        named("seek_shared", || self.raw().seek_shared(offset, Ok(whence)).map(i64::cast_unsigned))
    }

    /// Where the shared file pointer is.
    pub fn shared_position(&self) -> Result<u64> {
        named("shared_position", || self.raw().shared_position().map(i64::cast_unsigned))
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // A panic may have left a collective call that never ends.
        let Some(raw) = self.raw.take() else { return };
        let flushed = if thread::panicking() {
            raw.flush_write_cache()
        } else {
            self.orphans.wait(&raw);
            raw.flush_alone()
        };
        if let Err(error) = flushed {
            abort(1, &format!("dropped a file without closing it, and {}", error.cause()));
        }
    }
}

impl fmt::Debug for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("File").field("path", &self.raw().path()).finish_non_exhaustive()
    }
}
