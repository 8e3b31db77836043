//! The ways to open a file.

use std::path::Path;

use lull_core::Info;
use lull_mpi::__private::named;
use lull_mpi::{Comm, Result};

use crate::File;
use crate::raw::Mode;
use crate::runtime::RawFile;

/// How to open a [`File`], in the manner of [`std::fs::OpenOptions`]. All ranks must choose alike.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct OpenOptions {
    mode: Mode,
    hints: Vec<(String, String)>,
}

impl OpenOptions {
    /// Allows reading.
    pub fn read(mut self, read: bool) -> Self {
        self.mode.read = read;
        self
    }

    /// Allows writing.
    pub fn write(mut self, write: bool) -> Self {
        self.mode.write = write;
        self
    }

    /// Creates the file if it does not exist.
    pub fn create(mut self, create: bool) -> Self {
        self.mode.create = create;
        self
    }

    /// Creates the file, and fails if it exists.
    pub fn create_new(mut self, create_new: bool) -> Self {
        self.mode.exclusive = create_new;
        self
    }

    /// Empties the file.
    pub fn truncate(mut self, truncate: bool) -> Self {
        self.mode.truncate = truncate;
        self
    }

    /// Starts the file pointers at the end of the file.
    pub fn append(mut self, append: bool) -> Self {
        self.mode.append = append;
        self
    }

    /// Removes the file in [`File::close`].
    pub fn delete_on_close(mut self, delete: bool) -> Self {
        self.mode.delete_on_close = delete;
        self
    }

    /// Adds a hint, such as `cb_nodes` or `lull_write_behind`.
    pub fn hint(mut self, key: impl Into<String>, value: impl ToString) -> Self {
        self.hints.push((key.into(), value.to_string()));
        self
    }

    /// Opens the file on all the ranks of `comm`, or fails on all with the same cause.
    pub fn open(&self, comm: &Comm, path: impl AsRef<Path>) -> Result<File> {
        named("open", || {
            let mut info = Info::new();
            let info = self.hints.iter().try_for_each(|(key, value)| info.set(key, value)).map(|()| info);
            let mode = Mode { create: self.mode.create || self.mode.exclusive, ..self.mode };
            // SAFETY: the file holds a `Comm`, which keeps it on this thread, and its own threads turn locking on first.
            let untyped = unsafe { comm.raw() };
            Ok(File::new(RawFile::open(untyped, Ok(path.as_ref()), mode, info)?, comm))
        })
    }
}
