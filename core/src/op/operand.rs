//! What a built-in operation takes an element's bits for.

#![forbid(unsafe_code)]

use bytemuck::{Pod, Zeroable};

use super::Builtin;
use crate::datatype::{Class, Predefined, Real};

/// Ranks that differ in this would get a wrong result, whatever their types are called. It is zero if the bits are not
/// read as numbers, and the size of an integer.
#[derive(Clone, Copy, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Operand(u8);

const REAL: u8 = 32;
const COMPLEX: u8 = 64;
/// The same bit, in an integer.
const UNSIGNED: u8 = COMPLEX;
const PAIR: u8 = 128;

impl Operand {
    #[inline(always)]
    pub(super) fn of(op: Builtin, element: Predefined) -> Self {
        const OF_CODE: [u8; 256] = {
            let (mut operands, mut at) = ([0; 256], 0);
            while at < Predefined::ALL.len() {
                operands[Predefined::ALL[at] as usize] = code_of(Predefined::ALL[at]);
                at += 1;
            }
            operands
        };
        let code = OF_CODE[element as usize];
        Self(match op {
            Builtin::Band | Builtin::Bor | Builtin::Bxor => 0,
            Builtin::Min | Builtin::Max | Builtin::MinLoc | Builtin::MaxLoc => code,
            Builtin::Prod if code & REAL != 0 => code,
            // A sign changes no other result's bits, and a complex sum is one of twice as many reals.
            _ => code & !UNSIGNED,
        })
    }

    /// Such as "4-byte integers".
    pub(crate) fn name(self) -> Option<String> {
        const REALS: [&str; 6] = ["half", "bfloat16", "single", "double", "extended", "quadruple"];
        let (code, kind) = (self.0 % REAL, if self.0 & COMPLEX == 0 { "reals" } else { "complex numbers" });
        let name = match self.0 & REAL {
            0 if self.0 & UNSIGNED != 0 => format!("{code}-byte unsigned integers"),
            0 => (code > 0).then(|| format!("{code}-byte integers"))?,
            _ => format!("{}-precision {kind}", REALS.get(usize::from(code))?),
        };
        Some(if self.0 & PAIR == 0 { name } else { name + " with their places" })
    }
}

const fn code_of(element: Predefined) -> u8 {
    const fn real(real: Real) -> u8 {
        REAL | real as u8
    }
    match element.class() {
        Class::Signed | Class::Logical => element.size() as u8,
        Class::Unsigned => UNSIGNED | element.size() as u8,
        Class::Byte | Class::Opaque => 0,
        Class::Float(kind) => real(kind),
        Class::Complex(kind) => COMPLEX | real(kind),
        Class::Pair(value, _) => PAIR | code_of(value),
    }
}
