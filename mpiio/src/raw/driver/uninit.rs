//! Reading into and writing from memory that may be uninitialised, as a C program's buffers are.

use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::{fs, io};

use nix::errno::Errno;

/// Memory to read into. Only initialised bytes can be stored through it, so it may stand for a `&mut [u8]` too.
#[derive(Default)]
pub struct ReadBuf<'a>(&'a mut [MaybeUninit<u8>]);

impl<'a> ReadBuf<'a> {
    pub fn new(bytes: &'a mut [u8]) -> Self {
        // SAFETY: the layouts are the same, and no method makes a byte uninitialised.
        Self(unsafe { std::slice::from_raw_parts_mut(bytes.as_mut_ptr().cast(), bytes.len()) })
    }

    pub fn uninit(bytes: &'a mut [MaybeUninit<u8>]) -> Self {
        Self(bytes)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Takes the first `len` bytes off.
    pub fn split_off(&mut self, len: usize) -> Self {
        Self(self.0.split_off_mut(..len).expect("the pieces lie within the memory"))
    }

    pub fn store(&mut self, at: usize, bytes: &[u8]) {
        self.0[at..][..bytes.len()].write_copy_of_slice(bytes);
    }

    /// Fills it from `offset` on unless the file ends first, and says how much it read.
    #[inline]
    pub fn fill_from(&mut self, file: &fs::File, offset: u64) -> io::Result<usize> {
        let mut done = 0;
        while done < self.len() {
            let (rest, at) = (&mut self.0[done..], (offset + done as u64).cast_signed());
            // SAFETY: the kernel writes only within `rest`.
            match Errno::result(unsafe {
                libc::pread(file.as_raw_fd(), rest.as_mut_ptr().cast(), rest.len(), at)
            }) {
                Ok(0) => break,
                Ok(more) => done += more.cast_unsigned(),
                Err(Errno::EINTR) => {}
                Err(errno) => return Err(errno.into()),
            }
        }
        Ok(done)
    }
}

pub fn as_uninit(bytes: &[u8]) -> &[MaybeUninit<u8>] {
    // SAFETY: the layouts are the same, and nothing is written through it.
    unsafe { std::slice::from_raw_parts(bytes.as_ptr().cast(), bytes.len()) }
}

#[inline]
pub fn write_all_at(file: &fs::File, mut bytes: &[MaybeUninit<u8>], mut offset: u64) -> io::Result<()> {
    while !bytes.is_empty() {
        // SAFETY: the kernel reads only within `bytes`.
        let written = unsafe {
            libc::pwrite(file.as_raw_fd(), bytes.as_ptr().cast(), bytes.len(), offset.cast_signed())
        };
        match Errno::result(written) {
            Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
            Ok(more) => (bytes, offset) = (&bytes[more.cast_unsigned()..], offset + more as u64),
            Err(Errno::EINTR) => {}
            Err(errno) => return Err(errno.into()),
        }
    }
    Ok(())
}
