//! The `external32` representation: big-endian, with sizes that are the same on every machine.

use rustc_apfloat::ieee::{Quad, X87DoubleExtended};
use rustc_apfloat::{Float, FloatConvert};

use super::{Buffer, Class, Datatype, Predefined, Real, Recipe};
use crate::Result;

/// How many native bytes are converted at a time. Every basic size divides it.
const SCRATCH: usize = 4096;

impl Datatype {
    /// Converts `count` items at `base` into `out`. Integers that are narrower there lose their high bytes.
    ///
    /// # Safety
    /// The items must be readable, and `out` must have room for `count` times [`Self::external_size`] bytes.
    pub unsafe fn pack_external(&self, base: *const u8, count: usize, mut out: *mut u8) {
        let buffer = Buffer::new(base.cast_mut(), count, self);
        let mut scratch = [0; SCRATCH];
        self.for_each_piece(count, |basic, position, len| {
            // SAFETY: the pieces add up to the buffer's size.
            unsafe { buffer.pack(position, &mut scratch[..len]) };
            let (native, external) = number_sizes(basic);
            for number in scratch[..len].chunks_exact(native) {
                let bytes = to_external(basic, load(number)).to_be_bytes();
                // SAFETY: the numbers add up to the external size.
                unsafe {
                    out.copy_from_nonoverlapping(bytes[16 - external..].as_ptr(), external);
                    out = out.add(external);
                }
            }
        });
    }

    /// Converts `bytes` into the items at `base`, until `count` items are filled or no whole element is left.
    ///
    /// # Safety
    /// The items must be writable, and not overlap `bytes`.
    pub unsafe fn unpack_external(&self, mut bytes: &[u8], base: *mut u8, count: usize) {
        let buffer = Buffer::new(base, count, self);
        let available = self.size_of_external(bytes.len());
        let mut scratch = [0; SCRATCH];
        self.for_each_piece(count, |basic, position, len| {
            let piece = &mut scratch[..len.min(available.saturating_sub(position))];
            let (native, external) = number_sizes(basic);
            for number in piece.chunks_exact_mut(native) {
                let bits = bytes[..external].iter().fold(0, |bits, byte| bits << 8 | u128::from(*byte));
                store(from_external(basic, bits), number);
                bytes = &bytes[external..];
            }
            // SAFETY: the piece is within the buffer.
            unsafe { buffer.unpack(position, piece) };
        });
    }

    /// Calls `convert(basic, packed position, packed length)` for pieces of at most [`SCRATCH`] bytes.
    fn for_each_piece(&self, count: usize, mut convert: impl FnMut(Predefined, usize, usize)) {
        let mut position = 0;
        self.for_each_element(count, &mut |basic, many| {
            let end = position + many * basic.size();
            for start in (position..end).step_by(SCRATCH) {
                convert(basic, start, SCRATCH.min(end - start));
            }
            position = end;
        });
    }

    /// The layout that this datatype has in an `external32` file, as a datatype of bytes.
    pub fn in_external_file(&self) -> Result<Self> {
        self.with_element_sizes(&|basic| Ok(basic.external_size()))
    }

    /// The layout that this datatype has where each basic element takes `size` bytes, as a datatype of bytes.
    pub fn with_element_sizes(&self, size: &dyn Fn(Predefined) -> Result<usize>) -> Result<Self> {
        let recipe = match self.recipe() {
            Some(recipe) => {
                let mut recipe = recipe.clone();
                for item in recipe.ingredients_mut() {
                    *item = item.with_element_sizes(size)?;
                }
                recipe
            }
            None if self.size() == 0 => return Ok(self.clone()),
            None => {
                let mut sizes = Vec::new();
                self.for_each_element(1, &mut |basic, _| sizes.push(size(basic)));
                Recipe::Contiguous { count: sizes.into_iter().sum::<Result<_>>()?, item: Self::BYTE }
            }
        };
        Self::derive(recipe)
    }
}

/// The native and the external size of each number in a basic element.
fn number_sizes(basic: Predefined) -> (usize, usize) {
    let numbers = if matches!(basic.class(), Class::Complex(_)) { 2 } else { 1 };
    (basic.size() / numbers, basic.external_size() / numbers)
}

fn is_extended(basic: Predefined) -> bool {
    matches!(basic.class(), Class::Float(Real::Extended) | Class::Complex(Real::Extended))
}

fn to_external(basic: Predefined, bits: u128) -> u128 {
    if !is_extended(basic) {
        return bits;
    }
    let quad: Quad = X87DoubleExtended::from_bits(bits & ((1 << 80) - 1)).convert(&mut false).value;
    quad.to_bits()
}

fn from_external(basic: Predefined, bits: u128) -> u128 {
    if is_extended(basic) {
        let extended: X87DoubleExtended = Quad::from_bits(bits).convert(&mut false).value;
        return extended.to_bits();
    }
    let spare = 128 - 8 * number_sizes(basic).1;
    if basic.class() == Class::Signed {
        ((bits << spare).cast_signed() >> spare).cast_unsigned()
    } else {
        bits
    }
}

/// Where the low `len` bytes of a `u128` are in memory.
fn low_bytes(len: usize) -> std::ops::Range<usize> {
    if cfg!(target_endian = "little") { 0..len } else { 16 - len..16 }
}

fn load(number: &[u8]) -> u128 {
    let mut bytes = [0; 16];
    bytes[low_bytes(number.len())].copy_from_slice(number);
    u128::from_ne_bytes(bytes)
}

fn store(bits: u128, number: &mut [u8]) {
    number.copy_from_slice(&bits.to_ne_bytes()[low_bytes(number.len())]);
}
