//! Memory for packed bytes and intermediate results.
//!
//! Each thread keeps a few blocks, so that a repeated call neither allocates nor faults pages in. Larger and further
//! blocks go back to the allocator.

#![forbid(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::io;
use std::ops::{Deref, DerefMut};

const MOST_KEPT: usize = 6;
/// 2 MiB, with a margin for aligning arrays within them.
const LARGEST_KEPT: usize = (2 << 20) + (128 << 10);

thread_local! {
    /// A stack, so that nested uses each meet the block that they had in the last call.
    static SPARE: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
    static IS_KEEPING: Cell<bool> = const { Cell::new(true) };
}

/// Zeroes, or bytes left over from earlier calls. They stay where they are when it moves, but not when it is appended
/// to as an [`io::Write`].
#[derive(Default)]
pub struct PooledBytes {
    /// It keeps its greatest length, so that no byte is zeroed twice.
    block: Vec<u8>,
    len: usize,
}

impl PooledBytes {
    /// Gives `None` if there is no memory for `len` bytes.
    #[inline]
    pub fn new(len: usize) -> Option<Self> {
        // The stack is gone if the thread is ending, as it is when `atexit` calls MPI.
        let spare = SPARE.try_with(|spare| spare.borrow_mut().pop()).ok().flatten().unwrap_or_default();
        let block = if spare.len() >= len { spare } else { bytemuck::try_zeroed_vec(len).ok()? };
        Some(Self { block, len })
    }

    /// For a thread that mostly finishes what others have begun, and would only hoard their blocks.
    pub(crate) fn keep_none_on_this_thread() {
        IS_KEEPING.set(false);
    }

    /// How many bytes it has.
    #[inline]
    pub fn size(&self) -> usize {
        self.len
    }

    /// Its first byte. Unlike a slice's method, this leaves earlier pointers valid.
    #[inline]
    pub fn as_mut_ptr(&mut self) -> *mut u8 {
        self.block.as_mut_ptr()
    }
}

impl Deref for PooledBytes {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.block[..self.len]
    }
}

impl DerefMut for PooledBytes {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.block[..self.len]
    }
}

impl io::Write for PooledBytes {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_all(bytes).map(|()| bytes.len())
    }

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        let end = self.len + bytes.len();
        if let Some(spare) = self.block.get_mut(self.len..end) {
            spare.copy_from_slice(bytes);
        } else {
            self.block.truncate(self.len);
            self.block.extend_from_slice(bytes);
        }
        self.len = end;
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for PooledBytes {
    #[inline]
    fn drop(&mut self) {
        if (1..=LARGEST_KEPT).contains(&self.block.capacity()) {
            _ = SPARE.try_with(|spare| {
                let mut spare = spare.borrow_mut();
                if spare.len() < MOST_KEPT && IS_KEEPING.get() {
                    spare.push(std::mem::take(&mut self.block));
                }
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_block_is_used_again_and_grows_when_written_past_its_end() {
        let first = PooledBytes::new(4).unwrap().as_mut_ptr();
        let mut bytes = PooledBytes::new(0).unwrap();
        bytes.write_all(b"abc").unwrap();
        assert_eq!((bytes.as_mut_ptr(), &*bytes), (first, &b"abc"[..]));
        bytes.write_all(b"def").unwrap();
        assert_eq!(&*bytes, b"abcdef");
        assert!(PooledBytes::new(usize::MAX).is_none());
    }
}
