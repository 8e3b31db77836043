//! The way between ranks in different network namespaces, which cannot see each other's abstract sockets.
//!
//! They open each other's pipes, and then the segment, below `/proc`. The kernel allows that only to the same user.

#![forbid(unsafe_code)]

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;

use lull_transport::above_stdio;

/// A process, one of its descriptors, and the inode of that. Another PID namespace gives the numbers another meaning.
#[derive(Clone, Copy)]
pub struct Address([u64; 3]);

impl Address {
    pub fn of(descriptor: BorrowedFd<'_>) -> io::Result<Self> {
        let inode = nix::sys::stat::fstat(descriptor)?.st_ino;
        Ok(Self([std::process::id().into(), descriptor.as_raw_fd() as u64, inode]))
    }

    pub fn text(self) -> String {
        self.0.map(|number| number.to_string()).join(".")
    }

    pub fn parse(text: &str) -> Option<Self> {
        let numbers: Vec<_> = text.split('.').map(|number| number.parse().ok()).collect::<Option<_>>()?;
        numbers.try_into().ok().map(Self)
    }

    pub fn open(self) -> io::Result<File> {
        let Self([process, descriptor, inode]) = self;
        let path = format!("/proc/{process}/fd/{descriptor}");
        let open = || {
            if std::fs::metadata(&path)?.ino() != inode {
                return Err(io::ErrorKind::NotFound.into());
            }
            above_stdio(|| File::options().read(true).write(true).open(&path))
        };
        open().map_err(|error| {
            let cure = "give a host's ranks one network namespace, or one user and PID namespace, or use --transport tcp";
            io::Error::other(format!("cannot reach another rank by its socket, nor by {path}: {error}; {cure}"))
        })
    }

    /// Writes `message` to the pipe that this is the address of. It is small enough to stay in one piece.
    pub fn tell(self, message: Self) -> io::Result<()> {
        self.open()?.write_all(message.0.map(u64::to_ne_bytes).as_flattened())
    }
}

/// A pipe on which others tell addresses.
pub struct Mailbox {
    pipe: PipeReader,
    /// Without a writer, the pipe would count as readable.
    _open: PipeWriter,
}

impl Mailbox {
    pub fn open() -> io::Result<Self> {
        above_stdio(io::pipe).map(|(pipe, _open)| Self { pipe, _open })
    }

    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.pipe.as_fd()
    }

    pub fn take(&self) -> io::Result<Address> {
        let mut words = [[0; 8]; 3];
        (&self.pipe).read_exact(words.as_flattened_mut())?;
        Ok(Address(words.map(u64::from_ne_bytes)))
    }
}
