//! What an accumulate or an atomic operation does to the memory of its target.

use super::lock_words::Control;
use crate::datatype::{Buffer, Datatype, Predefined};
use crate::op::{BoundOp, Builtin, Op};
use crate::{Result, fail};

/// How many bytes of scattered operands are gathered at a time.
const PIECE: usize = 8 << 10;

/// A change that is atomic with respect to all others of one target.
pub enum AtomicOp {
    Keep,
    Replace,
    /// The bound operation is that of `element`.
    Combine {
        op: Builtin,
        element: Predefined,
        bound_op: BoundOp,
    },
    /// The operand is a new value, and then the value that it may replace.
    SwapIfEqual,
}

impl AtomicOp {
    #[inline(always)]
    pub fn of(op: Builtin, datatype: &Datatype) -> Result<Self> {
        Ok(match (op, datatype.element()) {
            (Builtin::NoOp, _) => Self::Keep,
            (Builtin::Replace, _) => Self::Replace,
            (_, Some(element)) => {
                Self::Combine { op, element, bound_op: Op::builtin(op).bind(&element.into())? }
            }
            _ if datatype.size() == 0 => Self::Keep,
            _ => fail!(Type, "the target's datatype mixes several types, but must be made of one"),
        })
    }

    /// Copies `target` to `old`, and then changes as much of it as `operand` covers.
    ///
    /// # Safety
    /// The buffers are valid, `old` is no smaller than `target`, and `operand` no larger (or twice as large and
    /// contiguous, for a swap). Only `old` and `operand` may overlap, and only if both are contiguous and small.
    #[inline(always)]
    pub unsafe fn apply(&self, control: Control, target: &Buffer, operand: &Buffer, old: Option<&Buffer>) {
        // SAFETY: the caller's promise.
        control.atomically(|| unsafe {
            match old {
                None => self.change(target, operand),
                // Programs fetch into the very variable that holds the operand.
                Some(old) if target.size() <= 16 => {
                    let before = &mut [0; 16][..target.size()];
                    target.pack(0, before);
                    self.change(target, operand);
                    old.unpack(0, before);
                }
                Some(old) => {
                    old.copy_from(target);
                    self.change(target, operand);
                }
            }
        })
    }

    /// # Safety
    /// As for [`apply`](Self::apply).
    #[inline(always)]
    pub unsafe fn change(&self, target: &Buffer, operand: &Buffer) {
        // SAFETY: the caller's promise.
        unsafe {
            match (self, target.contiguous(), operand.contiguous()) {
                (Self::Keep, ..) => {}
                (Self::Replace, ..) => target.copy_from(operand),
                (Self::Combine { element, bound_op, .. }, Some(to), Some(from)) if !element.has_padding() => {
                    bound_op.apply(from, to, operand.size() / element.size());
                }
                (Self::Combine { element, bound_op, .. }, ..) => {
                    in_pieces(bound_op, *element, target, operand)
                }
                (Self::SwapIfEqual, Some(to), Some(from)) => {
                    let (new, expected) =
                        std::slice::from_raw_parts(from, operand.size()).split_at(target.size());
                    if std::slice::from_raw_parts(to, target.size()) == expected {
                        target.unpack(0, new);
                    }
                }
                (Self::SwapIfEqual, ..) => unreachable!("a swap is of one integer"),
            }
        }
    }
}

/// Combines buffers of any layouts by way of plain arrays.
#[inline(never)]
unsafe fn in_pieces(bound_op: &BoundOp, element: Predefined, target: &Buffer, operand: &Buffer) {
    let (total, piece) = (operand.size() / element.size(), PIECE / element.extent());
    let mut scratch = [[0u8; PIECE]; 3];
    let [packed, left, right] = scratch.each_mut().map(|bytes| bytes.as_mut_ptr());
    for first in (0..total).step_by(piece) {
        let count = piece.min(total - first);
        let (offset, len) = (first * element.size(), count * element.size());
        let array = |base| Buffer::new(base, count, &element.into());
        // SAFETY: the range lies within both buffers, and each scratch array holds `piece` elements.
        unsafe {
            for (source, plain) in [(operand, left), (target, right)] {
                source.pack_raw(offset, packed, len);
                array(plain).unpack_raw(0, packed, len);
            }
            bound_op.apply(left, right, count);
            array(right).pack_raw(0, packed, len);
            target.unpack_raw(offset, packed, len);
        }
    }
}
