//! A description of the memory that a message comes from or goes to.

use std::ptr;

use lull_shm_transport::{is_long_store, store_long};

use super::copy::{Packer, copy_bytes};
use super::runs::Report;
use super::{Dataloop, Datatype, Layout, ReduceOnRecv, Repr, Stride};
use crate::sys::Counted;

/// How much [`Buffer::copy_from`] moves at a time when both sides are scattered.
const SCRATCH: usize = 8 << 10;

/// Memory seen as a stream of packed bytes. It owns and borrows nothing: whoever moves bytes through it
/// answers for the memory.
#[derive(Clone, Debug)]
pub struct Buffer {
    base: *mut u8,
    size: usize,
    /// `None` when the bytes are all in one run at `base`.
    layout: Option<Counted<Layout>>,
}

// SAFETY: only unsafe methods follow the pointer.
unsafe impl Send for Buffer {}
// SAFETY: as above.
unsafe impl Sync for Buffer {}

impl Buffer {
    /// No bytes.
    pub const EMPTY: Self = Self::bytes(ptr::dangling_mut(), 0);

    /// `len` bytes at `start`.
    #[inline]
    pub const fn bytes(start: *mut u8, len: usize) -> Self {
        Self { base: start, size: len, layout: None }
    }

    /// `count` items of `datatype` at `base`, which is null if the datatype holds absolute addresses.
    ///
    /// A count that comes from a user must pass [`Datatype::size_of`] first.
    #[inline]
    pub fn new(base: *mut u8, count: usize, datatype: &Datatype) -> Self {
        match datatype.0 {
            Repr::Predefined(basic) if !basic.has_padding() => Self::bytes(base, count * basic.size()),
            _ => Self::laid_out(base, count, datatype.layout()),
        }
    }

    /// The runs of `strides`, one after another, at offsets from `base`.
    pub fn strided(base: *mut u8, strides: impl Iterator<Item = Stride>) -> Self {
        let dataloop = Dataloop::sequence(
            strides.map(|it| Dataloop::solid(it.len).repeated(it.count, it.step).shifted(it.offset)),
        );
        Self::laid_out(
            base,
            1,
            &Counted::new(Layout { size: dataloop.size(), extent: 0, dataloop, grain: 1, reduction: None }),
        )
    }

    /// `size` bytes at `out`, for a receive that combines what it gets.
    pub(crate) fn reducing(out: *mut u8, size: usize, reduction: ReduceOnRecv) -> Self {
        let layout = Layout {
            size,
            extent: 0,
            dataloop: Dataloop::solid(size),
            grain: reduction.width,
            reduction: Some(reduction),
        };
        Self { base: out, size, layout: Some(Counted::new(layout)) }
    }

    fn laid_out(base: *mut u8, count: usize, layout: &Counted<Layout>) -> Self {
        let size = count * layout.size;
        match layout.dataloop.solid_at() {
            _ if size == 0 => Self::bytes(base, 0),
            Some(offset) if count == 1 || layout.extent == layout.size as isize => {
                let start = base.expose_provenance().wrapping_add_signed(offset);
                Self::bytes(ptr::with_exposed_provenance_mut(start), size)
            }
            _ => Self { base, size, layout: Some(layout.clone()) },
        }
    }

    /// The number of packed bytes.
    #[inline]
    pub fn size(&self) -> usize {
        self.size
    }

    /// Whether a message of `size` bytes fits and, as far as a scattered buffer can tell, ends where an element does.
    #[inline(always)]
    pub fn accepts(&self, size: usize) -> bool {
        size == self.size
            || (size < self.size && self.layout.as_ref().is_none_or(|it| size.is_multiple_of(it.grain)))
    }

    /// Where the bytes start, if they are all in one run. May be null if there are none.
    #[inline]
    pub fn contiguous(&self) -> Option<*mut u8> {
        self.layout.is_none().then_some(self.base)
    }

    /// Reports the addresses of the first `size` packed bytes, in order, as [`strided`](Self::strided) takes them.
    #[inline]
    pub fn for_each_stride(&self, size: usize, mut report: impl FnMut(Stride)) {
        let offset = self.base.expose_provenance() as isize;
        match &self.layout {
            None => report(Stride { offset, len: size, step: 0, count: 1 }),
            Some(it) => it.dataloop.walk_copies(offset, it.extent, 0, size, &mut Report(report)),
        }
    }

    /// Describes the same bytes at addresses that are so much higher.
    #[inline]
    pub fn shift(&mut self, distance: isize) {
        self.base = ptr::with_exposed_provenance_mut(self.base.addr().wrapping_add_signed(distance));
    }

    /// The first `size` packed bytes, or all of them if there are fewer.
    #[inline]
    #[must_use]
    pub fn truncated(mut self, size: usize) -> Self {
        self.size = self.size.min(size);
        self
    }

    /// Fills `out` with the packed bytes from `offset` on.
    ///
    /// # Safety
    /// The memory must be readable and not overlap `out`, and `offset + out.len()` is at most the size.
    #[inline(always)]
    pub unsafe fn pack(&self, offset: usize, out: &mut [u8]) {
        // SAFETY: the caller's promise.
        unsafe { self.pack_raw(offset, out.as_mut_ptr(), out.len()) }
    }

    /// A copy of the packed bytes.
    ///
    /// # Safety
    /// The memory must be readable.
    pub(crate) unsafe fn packed(&self) -> Box<[u8]> {
        let mut copy = Box::new_uninit_slice(self.size);
        // SAFETY: the caller's promise, and the packing fills all of the copy.
        unsafe {
            self.pack_raw(0, copy.as_mut_ptr().cast(), self.size);
            copy.assume_init()
        }
    }

    /// Stores `bytes` as the packed bytes from `offset` on.
    ///
    /// # Safety
    /// The memory must be writable and not overlap `bytes`, and `offset + bytes.len()` is at most the size.
    #[inline(always)]
    pub unsafe fn unpack(&self, offset: usize, bytes: &[u8]) {
        // SAFETY: the caller's promise.
        unsafe { self.unpack_raw(offset, bytes.as_ptr(), bytes.len()) }
    }

    /// [`Self::pack`] into memory that may be uninitialised.
    ///
    /// # Safety
    /// As for [`Self::pack`], and `out` has room for `len` bytes.
    #[inline(always)]
    pub unsafe fn pack_raw(&self, offset: usize, out: *mut u8, len: usize) {
        debug_assert!(len == 0 || offset + len <= self.size);
        // SAFETY: the caller's promise. Copying no bytes allows any pointer.
        unsafe {
            match &self.layout {
                None => copy_run(self.base.wrapping_add(offset), out, len),
                Some(layout) => self.copy_scattered::<true>(layout, offset, out, len),
            }
        }
    }

    /// [`Self::unpack`] from a pointer.
    ///
    /// # Safety
    /// As for [`Self::unpack`], and `bytes` holds `len` bytes.
    #[inline(always)]
    pub unsafe fn unpack_raw(&self, offset: usize, bytes: *const u8, len: usize) {
        debug_assert!(len == 0 || offset + len <= self.size);
        // SAFETY: the caller's promise. Copying no bytes allows any pointer.
        unsafe {
            match &self.layout {
                None if is_long_store(len, self.size) => self.store_long(offset, bytes, len),
                None => copy_run(bytes, self.base.wrapping_add(offset), len),
                Some(layout) => self.copy_scattered::<false>(layout, offset, bytes.cast_mut(), len),
            }
        }
    }

    #[inline(never)]
    unsafe fn store_long(&self, offset: usize, bytes: *const u8, len: usize) {
        // SAFETY: the promise made to `unpack_raw`, of which each copy is a part.
        unsafe {
            store_long(bytes, self.base.add(offset), len, offset, |from, to, len| copy_bytes(from, to, len))
        }
    }

    #[inline(never)]
    unsafe fn copy_scattered<const PACK: bool>(
        &self,
        layout: &Layout,
        from: usize,
        stream: *mut u8,
        len: usize,
    ) {
        if let Some(reduction) = layout.reduction.as_ref().filter(|_| !PACK) {
            // SAFETY: the caller vouches for this buffer, and so for the reduction's arrays.
            return unsafe { reduction.take(self.base, from, stream, len) };
        }
        // SAFETY: the walk shows `len` bytes of this buffer, which the caller vouches for.
        let mut packer = unsafe { Packer::<PACK>::new(self.base, stream) };
        layout.dataloop.walk_copies(0, layout.extent, from, len, &mut packer);
    }

    /// Copies all the packed bytes of `source` to the start of this buffer.
    ///
    /// # Safety
    /// `source` must be readable, and this buffer writable and at least as large. They may overlap only if
    /// both are contiguous.
    #[inline]
    pub unsafe fn copy_from(&self, source: &Self) {
        debug_assert!(source.size <= self.size);
        // SAFETY: the caller's promise.
        unsafe {
            match (self.contiguous(), source.contiguous()) {
                (Some(to), Some(from)) if to.addr().abs_diff(from.addr()) < source.size => {
                    ptr::copy(from, to, source.size);
                }
                (Some(to), None) => source.pack_raw(0, to, source.size),
                (_, Some(from)) => self.unpack_raw(0, from, source.size),
                (None, None) => self.copy_through_scratch(source),
            }
        }
    }

    #[inline(never)]
    unsafe fn copy_through_scratch(&self, source: &Self) {
        let mut scratch = std::mem::MaybeUninit::<[u8; SCRATCH]>::uninit();
        for offset in (0..source.size).step_by(SCRATCH) {
            let len = SCRATCH.min(source.size - offset);
            // SAFETY: the promise made to `copy_from`; the scratch is read only where it was just filled.
            unsafe {
                source.pack_raw(offset, scratch.as_mut_ptr().cast(), len);
                self.unpack_raw(offset, scratch.as_ptr().cast(), len);
            }
        }
    }
}

/// `ptr::copy_nonoverlapping`, without a call for the few bytes that most messages hold.
#[inline(always)]
unsafe fn copy_run(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller's promise. Each pair of copies covers `0..len`, overlapping in the middle.
    unsafe {
        let both_ends = |width: usize| {
            ptr::copy_nonoverlapping(from, to, width);
            ptr::copy_nonoverlapping(from.add(len - width), to.add(len - width), width);
        };
        match len {
            8..=16 => both_ends(8),
            4..8 => both_ends(4),
            _ => copy_bytes(from, to, len),
        }
    }
}
