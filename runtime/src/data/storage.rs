//! Where a value that a call returns is received.

use std::alloc::{self, Layout};

use super::{BounceBuffer, Short, Value};
use crate::Result;
use lull_core::Buffer;

/// Memory for one message, which may come from another rank and so have any size.
pub enum RecvStorage<V> {
    /// Only for plain values, so dropping it never runs a user's code.
    Direct(V),
    /// Only for a value whose size is fixed, and is that of the message.
    Inline(Short),
    Bounced(BounceBuffer),
}

impl<V: Value> RecvStorage<V> {
    #[inline(always)]
    pub fn new(bytes: usize) -> Result<Self> {
        if !V::IS_PLAIN && V::BYTES == Some(bytes) && bytes <= size_of::<Short>() {
            return Ok(Self::Inline(Short::default()));
        }
        V::blank(bytes)
            .map_or_else(|| BounceBuffer::new(bytes).map(Self::Bounced), |value| Ok(Self::Direct(value)))
    }

    /// Contiguous, and valid until the storage moves.
    #[inline(always)]
    pub fn buffer(&mut self) -> Buffer {
        match self {
            Self::Direct(value) => value.memory(),
            Self::Inline(bytes) => Buffer::bytes(bytes.as_mut_ptr(), V::BYTES.unwrap_or(0)),
            Self::Bounced(bounce) => bounce.buffer(),
        }
    }

    /// The value, once the buffer has been filled.
    #[inline(always)]
    pub fn finish(self) -> Result<V> {
        match self {
            Self::Direct(value) => Ok(value),
            Self::Inline(bytes) => V::decode(&bytes[..V::BYTES.unwrap_or(0)]),
            Self::Bounced(bounce) => V::decode(&bounce.0),
        }
    }
}

/// So many zeroed values, if there is memory for them. Large ones are not touched.
///
/// # Safety
/// Zeroes are a valid `T`.
pub unsafe fn zeroes<T>(count: usize) -> Option<Vec<T>> {
    let layout = Layout::array::<T>(count).ok()?;
    // SAFETY: the caller's promise. The memory has the layout that a `Vec` of this capacity frees.
    unsafe {
        if layout.size() == 0 {
            return Some((0..count).map(|_| std::mem::zeroed()).collect());
        }
        let start = alloc::alloc_zeroed(layout);
        (!start.is_null()).then(|| Vec::from_raw_parts(start.cast(), count, count))
    }
}
