//! A file that is open in the C library's runtime, for the feature `ffi`.

#![allow(missing_docs, clippy::missing_safety_doc, reason = "the methods are those of `raw::File`")]

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use lull_bridge::abi::Table;
use lull_bridge::coll::BufPtr;
use lull_bridge::{Comm, Datatype, Error, Info, Request, Result};
use lull_bridge::{calls, carry_as, carry_enums, carry_structs, proxies};

use crate::raw::{self, At, Direction, Memory, Mode, Operation, Representation, Scope, View, Whence};

/// What the C library must offer.
pub const TABLES: &[Table] = &[File::TABLE, Mode::TABLE];

proxies! {
    pub struct File(raw::File);
}

carry_structs! {
    Mode {
        read: bool, write: bool, create: bool, exclusive: bool, append: bool, sequential: bool,
        delete_on_close: bool, truncate: bool, bits: u32,
    }
    Memory { base: BufPtr, count: usize, datatype: Datatype }
    Operation { direction: Direction, at: At, scope: Scope, memory: Result<Memory> }
    View { displacement: i64, etype: Datatype, filetype: Datatype, representation: Representation }
}

carry_enums! {
    Direction { Read, Write }
    At { Offset(offset: i64), Individual, Shared }
    Scope { Independent, Collective }
    Whence { Start, Current, End }
}

carry_as! {
    impl for Representation as &'static str => Self {
        |representation| representation.name(),
        |name| Self::named(name).expect("Rust has only the standard ones"),
    }
}

impl File {
    pub fn open(comm: &Comm, name: Result<&Path>, mode: Mode, info: Result<Info>) -> Result<Self> {
        mode.open_in_host(comm, name.map(OsString::from), info)
    }

    pub fn close(self) -> Result<()> {
        // SAFETY: it asks nothing of its caller.
        unsafe { self.close_in_host() }
    }

    pub fn path(&self) -> PathBuf {
        self.name().into()
    }
}

calls! {
    impl Mode {
        fn open_in_host(
            self: Self, comm: &lull_bridge::HostComm, name: Result<OsString>, info: Result<Info>,
        ) -> Result<File> =
            |mode| raw::File::open(comm, name.as_ref().map(Path::new).map_err(Error::clone), mode, info).map(File::of);
    }
}

calls! {
    impl File {
        unsafe fn close_in_host(self: Self) -> Result<()> = |file| file.into_real().close();
        fn name(self: &Self) -> OsString = |file| file.path().into();
        pub fn info(self: &Self) -> Result<Info> = |file| file.info();
        pub fn set_view(self: &Self, view: Result<View>, info: Result<Info>) -> Result<()> =
            |file| file.set_view(view, info);
        pub fn set_atomic(self: &Self, is_atomic: bool) -> Result<()> = |file| file.set_atomic(is_atomic);

        pub unsafe fn run(self: &Self, operation: Operation) -> Result<usize> = |file| file.run(operation);
        pub unsafe fn start(self: &Self, operation: Operation) -> Result<Request> =
            |file| file.start(operation).map(Request::from);
        pub fn note_loss(self: &Self, error: Error) = |file| file.note_loss(error);
        pub fn sync(self: &Self) -> Result<()> = |file| file.sync();
        pub fn flush_alone(self: &Self) -> Result<()> = |file| file.flush_alone();
        pub fn flush_write_cache(self: &Self) -> Result<()> = |file| file.flush_write_cache();

        pub fn size(self: &Self) -> Result<u64> = |file| file.size();
        pub fn set_size(self: &Self, size: Result<i64>) -> Result<()> = |file| file.set_size(size);
        pub fn preallocate(self: &Self, size: Result<i64>) -> Result<()> = |file| file.preallocate(size);
        pub fn seek(self: &Self, offset: i64, whence: Whence) -> Result<i64> = |file| file.seek(offset, whence);
        pub fn seek_shared(self: &Self, offset: i64, whence: Result<Whence>) -> Result<i64> =
            |file| file.seek_shared(offset, whence);
        pub fn shared_position(self: &Self) -> Result<i64> = |file| file.shared_position();
    }
}
