//! The commonest atomic operations, on one word of a mapped target, without the buffers and kernels of the general way.
//!
//! They take the target's latch too. An atomic instruction alone would not exclude an accumulate of a whole array.

use super::Window;
use crate::datatype::{Class, Predefined, Real};
use crate::op::Builtin;

/// What happens to the word. Each pointer is to one item.
#[derive(Clone, Copy)]
pub enum WordOp {
    /// The operand is not read for [`Builtin::NoOp`].
    Combine(Builtin, *const u8),
    /// The word becomes `new` if it equals `expected`.
    #[allow(missing_docs)]
    SwapIfEqual { new: *const u8, expected: *const u8 },
}

impl Window {
    /// Changes an item of 4 or 8 bytes atomically, and copies what it held to `old`. It does nothing and gives nothing
    /// for any other access, and for any mistake, which are left to [`accumulate`](Self::accumulate).
    ///
    /// # Safety
    /// The operands are readable and `old` is writable.
    #[inline(always)]
    pub unsafe fn change_word(
        &self,
        (rank, displacement): (usize, usize),
        item: Predefined,
        op: WordOp,
        old: Option<*mut u8>,
    ) -> Option<()> {
        let is_integer = match item.class() {
            Class::Signed | Class::Unsigned => true,
            Class::Float(Real::Single | Real::Double) => false,
            _ => return None,
        };
        let is_served = match op {
            WordOp::Combine(Builtin::NoOp, _) => old.is_some(),
            WordOp::Combine(op, _) => matches!(op, Builtin::Sum | Builtin::Replace),
            WordOp::SwapIfEqual { .. } => is_integer,
        };
        let word = self.direct(rank, displacement, item.size()).filter(|_| is_served)?;
        let control = self.targets[rank].control?;
        macro_rules! change {
            ($bits:ty, $float:ty) => {{
                // SAFETY: the caller's promise, and the word lies in the window.
                let read = |item: *const u8| unsafe { item.cast::<$bits>().read_unaligned() };
                let write = |item: *mut u8, bits: $bits| {
                    // SAFETY: as above.
                    unsafe { item.cast::<$bits>().write_unaligned(bits) }
                };
                let add = |left: $bits, right: $bits| match is_integer {
                    true => left.wrapping_add(right),
                    false => (<$float>::from_bits(left) + <$float>::from_bits(right)).to_bits(),
                };
                let before = control.atomically(
                    #[inline(always)]
                    || {
                        let before = read(word);
                        match op {
                            WordOp::Combine(Builtin::Sum, operand) => write(word, add(read(operand), before)),
                            WordOp::Combine(Builtin::Replace, operand) => write(word, read(operand)),
                            WordOp::SwapIfEqual { new, expected } if before == read(expected) => {
                                write(word, read(new))
                            }
                            _ => {}
                        }
                        before
                    },
                );
                old.inspect(|&old| write(old, before));
            }};
        }
        match item.size() {
            4 => change!(u32, f32),
            8 => change!(u64, f64),
            _ => return None,
        }
        Some(())
    }
}
