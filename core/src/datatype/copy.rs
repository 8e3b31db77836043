//! The loops that move bytes between scattered memory and a packed stream.

use std::mem::MaybeUninit;
use std::ptr;

use super::dataloop::{Steps, Visitor, step};

/// The C library copies more than this with `rep movsb`.
const PIECE: usize = 2 << 10;

/// On AMD's Zen 3, `rep movsb` is ten times slower if the target is 1 to 31 bytes further into its page than
/// the source. That is just how a large block from `malloc` lies to a chunk of shared memory.
#[inline(always)]
fn needs_pieces(from: *const u8, to: *const u8, len: usize) -> bool {
    len > PIECE && (1..32).contains(&(to.addr().wrapping_sub(from.addr()) % 4096))
}

/// The pieces in which `bytes` are best copied to that place.
#[inline(always)]
pub(crate) fn pieces_for(bytes: &[u8], to: *const u8) -> impl Iterator<Item = &[u8]> {
    bytes.chunks(if needs_pieces(bytes.as_ptr(), to, bytes.len()) { PIECE } else { usize::MAX })
}

/// `ptr::copy_nonoverlapping`, at full speed wherever the two lie.
///
/// # Safety
/// As for `ptr::copy_nonoverlapping`.
#[inline(always)]
pub(super) unsafe fn copy_bytes(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        if needs_pieces(from, to, len) {
            copy_in_pieces(from, to, len);
        } else {
            ptr::copy_nonoverlapping(from, to, len);
        }
    }
}

#[inline(never)]
unsafe fn copy_in_pieces(from: *const u8, to: *mut u8, len: usize) {
    for offset in (0..len).step_by(PIECE) {
        // SAFETY: this is a part of what `copy_bytes` was given.
        unsafe { ptr::copy_nonoverlapping(from.add(offset), to.add(offset), PIECE.min(len - offset)) }
    }
}

/// Packs the runs that it is shown into the stream if `PACK`, and otherwise fills them from it.
pub(super) struct Packer<const PACK: bool> {
    base: *mut u8,
    stream: *mut u8,
}

impl<const PACK: bool> Packer<PACK> {
    /// # Safety
    /// Every run that the packer is shown must be valid memory relative to `base`, and `stream` must have
    /// room for all of them and overlap none. Whichever side is written must be writable.
    pub unsafe fn new(base: *mut u8, stream: *mut u8) -> Self {
        Self { base, stream }
    }

    /// The base is null when offsets are absolute addresses, so it lends no provenance.
    #[inline(always)]
    fn memory(&self, offset: isize) -> *mut u8 {
        ptr::with_exposed_provenance_mut(self.base.expose_provenance().wrapping_add_signed(offset))
    }

    #[inline(always)]
    unsafe fn copy(memory: *mut u8, stream: *mut u8, len: usize) {
        let (from, to) = if PACK { (memory, stream) } else { (stream, memory) };
        // SAFETY: the caller passes part of a run and its place in the stream; see `new`.
        unsafe { copy_bytes(from, to, len) }
    }

    /// Copies `len` bytes, from `N` to `2 * N`, as two moves that may overlap.
    #[inline(always)]
    unsafe fn copy_both_ends<const N: usize>(memory: *mut u8, stream: *mut u8, len: usize) {
        // SAFETY: both moves are within `len` bytes.
        unsafe {
            Self::copy(memory, stream, N);
            Self::copy(memory.add(len - N), stream.add(len - N), N);
        }
    }

    /// Moves four runs of `N` bytes. All are read before any is written, so the stream is met in wide moves.
    #[inline(always)]
    unsafe fn copy_four<const N: usize>([a, b, c, d]: [*mut u8; 4], stream: *mut u8) {
        type Bytes<const N: usize> = MaybeUninit<[u8; N]>;
        let [a, b, c, d] = [a.cast::<Bytes<N>>(), b.cast(), c.cast(), d.cast()];
        let stream = stream.cast::<[Bytes<N>; 4]>();
        // SAFETY: the caller passes four runs and their place in the stream; see `new`. Bytes need no alignment.
        unsafe {
            if PACK {
                *stream = [*a, *b, *c, *d];
            } else {
                [*a, *b, *c, *d] = *stream;
            }
        }
    }

    /// Moves `rows` times `count` runs of `len` bytes, which lie at `place(row, index)`.
    ///
    /// The length is looked at once, so that each loop moves a constant number of bytes without a call.
    #[inline(always)]
    fn copy_all(&mut self, len: usize, rows: usize, count: usize, place: impl Fn(usize, usize) -> *mut u8) {
        let mut stream = self.stream;
        macro_rules! each {
            ($len:expr, $copy:expr $(, $four:expr)?) => {
                for row in 0..rows {
                    let at = |index| place(row, index);
                    let mut index = 0;
                    $(while count - index >= 4 {
                        // SAFETY: moves exactly four runs; see `new`.
                        unsafe { $four([at(index), at(index + 1), at(index + 2), at(index + 3)], stream) };
                        (index, stream) = (index + 4, stream.wrapping_add(4 * $len));
                    })?
                    while index < count {
                        // SAFETY: moves exactly one run; see `new`.
                        unsafe { $copy(at(index), stream, $len) };
                        (index, stream) = (index + 1, stream.wrapping_add($len));
                    }
                }
            };
        }
        match len {
            8 => each!(8, Self::copy, Self::copy_four::<8>),
            4 => each!(4, Self::copy, Self::copy_four::<4>),
            16 => each!(16, Self::copy, Self::copy_four::<16>),
            1 => each!(1, Self::copy, Self::copy_four::<1>),
            2 => each!(2, Self::copy, Self::copy_four::<2>),
            3 => each!(3, Self::copy),
            5..8 => each!(len, Self::copy_both_ends::<4>),
            9..16 => each!(len, Self::copy_both_ends::<8>),
            17..=32 => each!(len, Self::copy_both_ends::<16>),
            33..=64 => each!(len, Self::copy_both_ends::<32>),
            65..=128 => each!(len, Self::copy_both_ends::<64>),
            _ => each!(len, Self::copy),
        }
        self.stream = stream;
    }
}

impl<const PACK: bool> Visitor for Packer<PACK> {
    #[inline(always)]
    fn run(&mut self, offset: isize, len: usize) {
        let (memory, stream) = (self.memory(offset), self.stream);
        // SAFETY: each arm moves exactly the run; see `new`.
        unsafe {
            match len {
                4..8 => Self::copy_both_ends::<4>(memory, stream, len),
                8..=16 => Self::copy_both_ends::<8>(memory, stream, len),
                17..=32 => Self::copy_both_ends::<16>(memory, stream, len),
                1 => Self::copy(memory, stream, 1),
                _ => Self::copy(memory, stream, len),
            }
        }
        self.stream = stream.wrapping_add(len);
    }

    #[inline(never)]
    fn strided(&mut self, offset: isize, len: usize, Steps { count, stride }: Steps) {
        let first = self.memory(offset);
        self.copy_all(len, 1, count, |_, index| first.wrapping_offset(step(0, index, stride)));
    }

    #[inline(never)]
    fn rows(&mut self, offset: isize, len: usize, steps: Steps, rows: Steps) {
        let first = self.memory(offset);
        let place = |row, index| first.wrapping_offset(step(step(0, row, rows.stride), index, steps.stride));
        self.copy_all(len, rows.count, steps.count, place);
    }

    #[inline(never)]
    fn indexed(&mut self, origin: isize, len: usize, offsets: &[i32]) {
        let origin = self.memory(origin);
        // SAFETY: `copy_all` asks only for indices below the count.
        let place =
            |_, index| origin.wrapping_offset(unsafe { *offsets.get_unchecked::<usize>(index) } as isize);
        self.copy_all(len, 1, offsets.len(), place);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_is_exact_at_any_distance() {
        const APART: usize = 4 * 4096;
        for (skew, len) in (0..34).flat_map(|skew| [PIECE, PIECE + 1, 3 * PIECE, 9001].map(|len| (skew, len)))
        {
            let mut memory: Vec<u8> = (0..2 * APART).map(|index| (index % 251) as u8).collect();
            let mut expected = memory.clone();
            expected.copy_within(..len, APART + skew);
            let start = memory.as_mut_ptr();
            // SAFETY: the two ranges are within the memory, and apart.
            unsafe { copy_bytes(start, start.add(APART + skew), len) };
            assert!(memory == expected, "{len} bytes at a skew of {skew}");
        }
    }
}
