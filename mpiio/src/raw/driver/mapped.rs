//! Writing many short pieces of a local file through a mapping of its pages.
//!
//! Only the pieces' own bytes change, so ranks need no lock, as they would to read the holes and write them back. The
//! kernel does the copying: a store of ours would raise `SIGBUS` if the disk were full or the file cut short meanwhile.

use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::{fs, io};

use lull_transport::above_stdio;
use memmap2::{MmapOptions, MmapRaw};
use nix::errno::Errno;

use super::Piece;

/// Pieces that start further apart than this cost more in page faults than in requests.
const MAX_STEP: u64 = 2 << 10;
/// Fewer pieces than this do not pay for a mapping.
pub const MIN_PIECES: usize = 16;
/// The most that is mapped at once.
const MAX_SPAN: u64 = 16 << 20;
/// The most pieces that one system call takes.
const IOV_MAX: usize = 1024;

/// Cuts pieces into groups, each of which ascends in short steps.
pub fn groups(pieces: &[Piece]) -> impl Iterator<Item = &[Piece]> {
    pieces.chunk_by(|last, next| {
        (last.end()..=last.offset + MAX_STEP).contains(&next.offset)
            && last.offset / MAX_SPAN == next.offset / MAX_SPAN
    })
}

#[derive(Default)]
pub struct MappedWriter {
    /// A descriptor that can read too, as a mapping needs, if the file's own cannot. It stays open, since closing
    /// it would end the program's locks on the file.
    reopened: OnceLock<Option<fs::File>>,
    /// Whether a sandbox or the file system has ruled it out.
    is_refused: AtomicBool,
}

impl MappedWriter {
    /// Writes the first pieces of a group that lies within the file's size, and says how many. Whatever stops it is
    /// left for a plain write to meet and report.
    pub fn write(&self, file: &fs::File, group: &[Piece], memory: &[MaybeUninit<u8>]) -> usize {
        let (Some(first), Some(last)) = (group.first(), group.last()) else { return 0 };
        if self.is_refused.load(Relaxed) {
            return 0;
        }
        let mut done = 0;
        let outcome = self.map(file, first.offset, (last.end() - first.offset) as usize).and_then(|pages| {
            group.chunks(IOV_MAX).try_for_each(|pieces| {
                scatter(&pages, first.offset, pieces, memory).map(|()| done += pieces.len())
            })
        });
        if outcome.is_err_and(|cause| !matches!(cause.raw_os_error(), Some(libc::EFAULT | libc::ENOMEM))) {
            self.is_refused.store(true, Relaxed);
        }
        done
    }

    fn map(&self, file: &fs::File, offset: u64, len: usize) -> io::Result<MmapRaw> {
        let map = |file| MmapOptions::new().offset(offset).len(len).map_raw(file);
        map(file).or_else(|cause| {
            let path = format!("/proc/self/fd/{}", file.as_raw_fd());
            let reopen = || above_stdio(|| fs::File::options().read(true).write(true).open(&path)).ok();
            match cause.kind() {
                io::ErrorKind::PermissionDenied => {
                    map(self.reopened.get_or_init(reopen).as_ref().ok_or(cause)?)
                }
                _ => Err(cause),
            }
        })
    }
}

/// Copies pieces to the `pages`, which show the file from `origin` on.
fn scatter(pages: &MmapRaw, origin: u64, pieces: &[Piece], memory: &[MaybeUninit<u8>]) -> io::Result<()> {
    let (mut from, mut to) = (Vec::<libc::iovec>::new(), Vec::with_capacity(pieces.len()));
    let (mut total, mut next) = (0, 0);
    for &Piece { offset, at, len } in pieces {
        let (start, bytes) = ((offset - origin) as usize, &memory[at..][..len]);
        assert!(start <= pages.len() && len <= pages.len() - start);
        to.push(libc::iovec { iov_base: pages.as_mut_ptr().wrapping_add(start).cast(), iov_len: len });
        // The kernel pins each source anew, so neighbours are joined.
        match from.last_mut() {
            Some(last) if at == next => last.iov_len += len,
            _ => from.push(libc::iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: len }),
        }
        (total, next) = (total + len, at + len);
    }
    // SAFETY: the kernel reads only within `memory`, and writes only within the pages, to which no reference exists.
    let copied = Errno::result(unsafe {
        libc::process_vm_readv(libc::getpid(), to.as_ptr(), to.len() as _, from.as_ptr(), from.len() as _, 0)
    })?;
    if copied.cast_unsigned() == total { Ok(()) } else { Err(Errno::EFAULT.into()) }
}
