//! Another process's memory, by way of `process_vm_readv` and `process_vm_writev`.

use std::hash::{BuildHasher, RandomState};
use std::mem::MaybeUninit;
use std::sync::LazyLock;
use std::time::SystemTime;

/// Lies in each process's own memory. In another namespace, a peer's process id may be a stranger's.
static TOKEN: LazyLock<u64> = LazyLock::new(|| RandomState::new().hash_one(SystemTime::now()));

/// What a process of the same host must be told to find this one's memory: its id, its token, and the token's address.
#[derive(Clone, Copy)]
pub struct ProcessName(pub [u64; 3]);

/// The memory of a process that has shown its token.
#[derive(Clone, Copy)]
pub struct ProcessMemory(libc::pid_t);

impl ProcessName {
    /// The caller's.
    pub fn own() -> Self {
        Self([std::process::id().into(), *TOKEN, std::ptr::from_ref(&*TOKEN).expose_provenance() as u64])
    }

    /// Gives nothing if a sandbox, Yama or a namespace is in the way.
    pub fn open(self) -> Option<ProcessMemory> {
        let Self([process, token, address]) = self;
        let (memory, mut found) = (ProcessMemory(process as libc::pid_t), [MaybeUninit::new(0); 8]);
        let is_read = process != 0 && memory.read(address as usize, &mut found);
        // SAFETY: the bytes began as zeroes.
        (is_read && found.map(|byte| unsafe { byte.assume_init() }) == token.to_ne_bytes()).then_some(memory)
    }
}

fn span(address: usize, iov_len: usize) -> libc::iovec {
    libc::iovec { iov_base: std::ptr::with_exposed_provenance_mut(address), iov_len }
}

impl ProcessMemory {
    /// The most that one system call moves is just under 2 GiB.
    const MOST_AT_ONCE: usize = 1 << 30;

    /// Says whether `into` now holds the bytes. They may be gone, or lie in pages that the kernel cannot pin.
    pub fn read(self, address: usize, into: &mut [MaybeUninit<u8>]) -> bool {
        into.chunks_mut(Self::MOST_AT_ONCE).zip((address..).step_by(Self::MOST_AT_ONCE)).all(
            |(piece, address)| {
                let local = span(piece.as_mut_ptr().expose_provenance(), piece.len());
                // SAFETY: the kernel writes only to the piece, and checks the other process's addresses.
                let count =
                    unsafe { libc::process_vm_readv(self.0, &local, 1, &span(address, piece.len()), 1, 0) };
                usize::try_from(count) == Ok(piece.len())
            },
        )
    }

    /// Says whether all the bytes were written. Those for one page are written wholly or not at all.
    ///
    /// # Safety
    /// The process has opened that memory to the caller.
    pub unsafe fn write(self, address: usize, from: &[MaybeUninit<u8>]) -> bool {
        let local = span(from.as_ptr().expose_provenance(), from.len());
        // SAFETY: the kernel only reads the caller's bytes, and the rest is the caller's promise.
        let count = unsafe { libc::process_vm_writev(self.0, &local, 1, &span(address, from.len()), 1, 0) };
        usize::try_from(count) == Ok(from.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_without_the_token_is_not_opened() {
        let ProcessName([process, token, address]) = ProcessName::own();
        for name in [[process, !token, address], [process, token, 8], [0, token, address]] {
            assert!(ProcessName(name).open().is_none());
        }
    }
}
