//! Writing for a receiver whose cache is far away.
//!
//! Between chiplets or sockets, a line comes no sooner from the writer's cache than from memory, and the writer must
//! then fetch it back before it can use it again. Writing past the cache is twice as fast there, and three times
//! slower between nearby cores. Virtual machines hide their layout and change it, so the distance is measured.
//! Only AMD's processors before Zen 5 are known to gain: across the mesh of a Xeon a load is as slow, but the
//! detour is slower.

use std::time::{Duration, Instant};

use lull_transport::Payload;

use crate::processor::{LONG_COPY, LongCopy};

/// A load from another core's cache that takes longer than this is no better than one from memory.
const FAR: Duration = Duration::from_nanos(85);

/// Writing past the cache has a fixed cost, which smaller fragments do not earn back.
pub const LEAST_STREAMED: usize = 2 << 10;

/// The count of far readings less near ones is kept between zero and this.
const CONVICTION: u8 = 5;

/// What recent readings say of those who read what it writes.
#[derive(Clone, Copy, Default)]
pub struct NonTemporalCopy(u8);

impl NonTemporalCopy {
    /// Times the `load` of a word that only the receiver writes. The reading counts unless it is still `known`.
    pub(crate) fn measure(&mut self, known: u32, load: impl FnOnce() -> u32) -> u32 {
        if *LONG_COPY != LongCopy::FetchesAcrossChiplets {
            return load();
        }
        let (before, start) = (Instant::now(), Instant::now());
        finish_loads();
        let word = load();
        finish_loads();
        if word != known {
            let is_far = start.elapsed() > start - before + FAR;
            self.0 = if is_far { CONVICTION.min(self.0 + 1) } else { self.0.saturating_sub(1) };
        }
        word
    }

    /// Whether a fragment of this size is written past the cache.
    #[inline(always)]
    pub fn streams(&self, size: usize) -> bool {
        size >= LEAST_STREAMED && self.0 > CONVICTION / 2
    }

    /// Fills a fragment with the payload's bytes from `offset` on.
    #[inline(always)]
    pub fn fill<P: Payload + ?Sized>(&self, fragment: &mut [u8], payload: &P, offset: usize) {
        if self.streams(fragment.len()) {
            fill_past_cache(fragment, payload, offset);
        } else {
            payload.copy_to(offset, fragment);
        }
    }
}

#[inline(never)]
fn fill_past_cache<P: Payload + ?Sized>(fragment: &mut [u8], payload: &P, offset: usize) {
    const BATCH: usize = 2 << 10;
    if let Some(bytes) = payload.contiguous() {
        // SAFETY: the stores are finished below.
        unsafe { stream(bytes[offset..][..fragment.len()].as_ptr(), fragment.as_mut_ptr(), fragment.len()) };
    } else {
        let mut packed = [0; BATCH];
        for (index, part) in fragment.chunks_mut(BATCH).enumerate() {
            payload.copy_to(offset + index * BATCH, &mut packed[..part.len()]);
            // SAFETY: as above.
            unsafe { stream(packed.as_ptr(), part.as_mut_ptr(), part.len()) };
        }
    }
    finish_streams();
}

#[cfg(target_arch = "x86_64")]
pub(crate) use x86::{finish_loads, finish_streams, stream};

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::asm;
    use std::arch::x86_64::{_mm_lfence, _mm_sfence};

    use crate::layout::LINE;

    /// # Safety
    /// As for `ptr::copy_nonoverlapping`, and nothing touches `to` until [`finish_streams`].
    pub unsafe fn stream(from: *const u8, to: *mut u8, len: usize) {
        let head = (to.addr().wrapping_neg() % LINE).min(len);
        let tail = len - (len - head) % LINE;
        // SAFETY: the caller's promise, and the lines between head and tail are aligned. Unlike the intrinsics, this
        // may move padding, which is uninitialised.
        unsafe {
            to.copy_from_nonoverlapping(from, head);
            for at in (head..tail).step_by(LINE) {
                asm!(
                    "movdqu {a}, [{from}]",
                    "movdqu {b}, [{from} + 16]",
                    "movdqu {c}, [{from} + 32]",
                    "movdqu {d}, [{from} + 48]",
                    "movntdq [{to}], {a}",
                    "movntdq [{to} + 16], {b}",
                    "movntdq [{to} + 32], {c}",
                    "movntdq [{to} + 48], {d}",
                    from = in(reg) from.add(at),
                    to = in(reg) to.add(at),
                    a = out(xmm_reg) _,
                    b = out(xmm_reg) _,
                    c = out(xmm_reg) _,
                    d = out(xmm_reg) _,
                    options(nostack, preserves_flags),
                );
            }
            to.add(tail).copy_from_nonoverlapping(from.add(tail), len - tail);
        }
    }

    pub fn finish_streams() {
        // SAFETY: every x86-64 processor has it.
        unsafe { _mm_sfence() }
    }

    pub fn finish_loads() {
        // SAFETY: as above.
        unsafe { _mm_lfence() }
    }
}

#[cfg(not(target_arch = "x86_64"))]
pub(crate) unsafe fn stream(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller's promise.
    unsafe { to.copy_from_nonoverlapping(from, len) }
}

#[cfg(not(target_arch = "x86_64"))]
pub(crate) fn finish_streams() {}

#[cfg(not(target_arch = "x86_64"))]
pub(crate) fn finish_loads() {}

#[cfg(test)]
mod tests {
    use super::*;

    struct Scattered<'a>(&'a [u8]);

    impl Payload for Scattered<'_> {
        fn size(&self) -> usize {
            self.0.len()
        }

        fn contiguous(&self) -> Option<&[u8]> {
            None
        }

        fn copy_to(&self, offset: usize, out: &mut [u8]) {
            self.0.copy_to(offset, out);
        }
    }

    #[test]
    fn a_far_receiver_gets_the_same_bytes_at_any_alignment() {
        let bytes: Vec<u8> = (0..9000).map(|index| (index % 251) as u8).collect();
        for (start, offset, length) in [(0, 0, 2048), (1, 7, 2049), (16, 64, 8191), (63, 3, 4100)] {
            let mut memory = [[0; 9000]; 2];
            let [plain, scattered] = memory.each_mut().map(|it| &mut it[start..][..length]);
            NonTemporalCopy(CONVICTION).fill(plain, &bytes[..], offset);
            NonTemporalCopy(CONVICTION).fill(scattered, &Scattered(&bytes), offset);
            for memory in memory {
                assert_eq!(memory[start..][..length], bytes[offset..][..length]);
                assert!(memory[..start].iter().chain(&memory[start + length..]).all(|&byte| byte == 0));
            }
        }
    }
}
