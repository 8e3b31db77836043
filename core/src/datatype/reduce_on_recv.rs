//! Combining a message with an operand while it arrives, which spares a reduction one copy.

use super::copy::copy_bytes;

/// `out[i] = left[i] op right[i]` for `count` elements, at any alignment.
///
/// All three must be valid for `count` elements, and `out` is exactly one of the others or overlaps neither.
pub(crate) type Kernel = unsafe fn(left: *const u8, right: *const u8, out: *mut u8, count: usize);

/// What a receive does with its bytes instead of storing them. They must come in order.
#[derive(Debug)]
pub(crate) struct ReduceOnRecv {
    pub kernel: Kernel,
    /// The size of an element.
    pub width: usize,
    /// The other operand, and whether that is the left one.
    pub ours: *const u8,
    pub ours_first: bool,
    /// Room for the whole message, where pieces that split an element meet.
    pub spare: *mut u8,
}

// SAFETY: only an unsafe method follows the pointers.
unsafe impl Send for ReduceOnRecv {}
// SAFETY: as above.
unsafe impl Sync for ReduceOnRecv {}

impl ReduceOnRecv {
    /// Takes `len` bytes of the message, from `offset` on, and writes the elements that they complete to `out`.
    ///
    /// # Safety
    /// The three arrays reach to `offset + len`. Only `out` and `ours` may overlap, and then exactly.
    pub(super) unsafe fn take(&self, out: *mut u8, offset: usize, bytes: *const u8, len: usize) {
        let start = offset - offset % self.width;
        // SAFETY: the caller's promise. A piece that ended within an element has left that element's start in `spare`.
        unsafe {
            let theirs = if start == offset && len.is_multiple_of(self.width) {
                bytes
            } else {
                copy_bytes(bytes, self.spare.add(offset), len);
                self.spare.add(start)
            };
            let ours = self.ours.add(start);
            let (left, right) = if self.ours_first { (ours, theirs) } else { (theirs, ours) };
            (self.kernel)(left, right, out.add(start), (offset + len - start) / self.width);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::datatype::Buffer;

    unsafe fn subtract(left: *const u8, right: *const u8, out: *mut u8, count: usize) {
        for at in 0..count {
            // SAFETY: the contract of `Kernel`.
            unsafe {
                let [left, right] = [left, right].map(|array| array.cast::<i64>().add(at).read_unaligned());
                out.cast::<i64>().add(at).write_unaligned(left - right);
            }
        }
    }

    #[test]
    fn any_cut_into_pieces_gives_the_same_result() {
        let theirs: Vec<_> = (0..9_i64).map(|at| at * 0x0101_0101_0101_0101).collect();
        let message: &[u8] = bytemuck::cast_slice(&theirs);
        for (piece, ours_first) in (1..=message.len()).flat_map(|piece| [(piece, false), (piece, true)]) {
            let (mut array, mut spare) = ([5_i64; 9], [0_u8; 72]);
            let ours = array.as_mut_ptr().cast::<u8>();
            let reduction =
                ReduceOnRecv { kernel: subtract, width: 8, ours, ours_first, spare: spare.as_mut_ptr() };
            let buffer = Buffer::reducing(ours, message.len(), reduction);
            // SAFETY: all arrays have the message's size.
            message
                .chunks(piece)
                .enumerate()
                .for_each(|(at, bytes)| unsafe { buffer.unpack(at * piece, bytes) });
            let expected = theirs.iter().map(|value| if ours_first { 5 - value } else { value - 5 });
            assert!(array.into_iter().eq(expected), "in pieces of {piece}");
        }
    }
}
