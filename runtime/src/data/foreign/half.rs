//! The 16-bit floats of `half`.

use half::{bf16, f16};
use lull_core::op::Scalar;
use lull_core::{Predefined, TypeTag};

use crate::data::element::{Single, Wire, reducible};
use crate::op::{Max, Min, Product, Sum};

macro_rules! halves {
    ($($half:ident: $datatype:path),*) => {$(
        impl Single for $half {}

        // SAFETY: it is a transparent `u16`, and any bits are a number or a NaN.
        unsafe impl Wire for $half {
            type Leaf = Self;
            const WIRE_SIGNATURE: u64 = TypeTag::hashed(stringify!($half), &[]);
            const WIRE_SIZE: usize = 2;
            const WIRE_IS_PLAIN: bool = true;

            #[inline(always)]
            fn to_wire(&self, bytes: &mut [u8]) {
                self.to_bits().to_wire(bytes);
            }

            #[inline(always)]
            fn from_wire(bytes: &[u8]) -> Option<Self> {
                u16::from_wire(bytes).map(Self::from_bits)
            }

            fn list_wire_numbers(numbers: &mut Vec<Predefined>) {
                numbers.push($datatype);
            }
        }

        reducible! {
            $half as $datatype:
            Sum = std::ops::Add::add,
            Product = std::ops::Mul::mul,
            Min = |a: Self, b: Self| Self::from_f32(a.to_f32().lesser(b.to_f32())),
            Max = |a: Self, b: Self| Self::from_f32(a.to_f32().greater(b.to_f32()))
        }
    )*};
}

halves!(f16: Predefined::CFloat16, bf16: Predefined::Bfloat16);
