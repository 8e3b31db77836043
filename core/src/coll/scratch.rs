//! Memory that an algorithm needs for the length of a call.

#![forbid(unsafe_code)]

use std::ops::Range;

use super::blocks::BufPtr;
use crate::datatype::{Buffer, PooledBytes};
use crate::{Result, fail};

/// Scratch memory starts on a cache line, which also suits any element.
pub(super) const ALIGNMENT: usize = 64;
const SMALLEST: usize = 256;

/// Bytes left over from earlier calls.
pub(super) struct Scratch {
    start: BufPtr,
    memory: PooledBytes,
}

impl Scratch {
    #[inline]
    pub fn new(size: usize) -> Result<Self> {
        #[cold]
        fn refuse(size: usize) -> Result<Scratch> {
            fail!(NoMem, "there is no memory for {size} bytes of intermediate results")
        }
        if size == 0 {
            return Ok(Self { start: BufPtr(std::ptr::dangling_mut()), memory: PooledBytes::default() });
        }
        let Some(mut memory) = PooledBytes::new(size.saturating_add(ALIGNMENT - 1).max(SMALLEST)) else {
            return refuse(size);
        };
        let start = memory.as_mut_ptr().map_addr(|address| address.next_multiple_of(ALIGNMENT));
        Ok(Self { start: BufPtr(start), memory })
    }

    #[inline]
    pub fn start(&self) -> BufPtr {
        self.start
    }

    #[inline]
    pub fn bytes(&self, range: Range<usize>) -> Buffer {
        debug_assert!(range.end <= self.memory.size().saturating_sub(ALIGNMENT - 1));
        Buffer::bytes(self.start.0.wrapping_add(range.start), range.len())
    }

    /// Some blocks of an array whose blocks have `size` bytes.
    #[inline]
    pub fn blocks(&self, range: Range<usize>, size: usize) -> Buffer {
        self.bytes(range.start * size..range.end * size)
    }
}
