//! The predefined datatypes, in one table.

#![forbid(unsafe_code)]

use std::ffi::{c_long, c_longlong};

/// How the bits of one number are to be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Real {
    Half,
    Brain,
    Single,
    Double,
    /// The x87's 80 bits, padded to 16 bytes.
    Extended,
    Quad,
}

impl Real {
    const LONG_DOUBLE: Self = if cfg!(target_arch = "x86_64") { Self::Extended } else { Self::Quad };
}

/// What a predefined datatype holds, which decides the reductions that apply and how it is converted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    Signed,
    Unsigned,
    Logical,
    Byte,
    /// Moved, but never computed with.
    Opaque,
    Float(Real),
    Complex(Real),
    /// A value and an index, laid out as a C struct.
    Pair(Predefined, Predefined),
}

const LONG: usize = size_of::<c_long>();
const LONG_LONG: usize = size_of::<c_longlong>();
const ADDRESS: usize = size_of::<isize>();

macro_rules! predefined {
    ($($variant:ident = $code:literal, $name:literal, $size:expr, $external:expr, $class:expr;)*) => {
        /// A datatype that MPI names. The discriminant is the low byte of MPICH's handle, where that is unique.
        ///
        /// It fills a word, so that a `Datatype` moves as two. A byte beside a pointer is copied in pieces that stall.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(usize)]
        pub enum Predefined {
            $(#[doc = concat!("`", $name, "`")] $variant = $code,)*
        }

        impl Predefined {
            /// Every predefined datatype.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The inverse of `self as u8`.
            #[inline]
            pub const fn from_code(code: u8) -> Option<Self> {
                match code {
                    $($code => Some(Self::$variant),)*
                    _ => None,
                }
            }

            /// The name in C.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// Bytes of data, without padding.
            #[inline]
            pub const fn size(self) -> usize {
                match self { $(Self::$variant => $size,)* }
            }

            /// Bytes in the `external32` representation.
            pub const fn external_size(self) -> usize {
                match self { $(Self::$variant => $external,)* }
            }

            #[inline]
            pub(crate) const fn class(self) -> Class {
                use Class::*;
                match self { $(Self::$variant => $class,)* }
            }
        }
    };
}

// Variant = code, name, size, external32 size, class.
predefined! {
    Char = 0x01, "MPI_CHAR", 1, 1, Signed;
    UnsignedChar = 0x02, "MPI_UNSIGNED_CHAR", 1, 1, Unsigned;
    Short = 0x03, "MPI_SHORT", 2, 2, Signed;
    UnsignedShort = 0x04, "MPI_UNSIGNED_SHORT", 2, 2, Unsigned;
    Int = 0x05, "MPI_INT", 4, 4, Signed;
    Unsigned = 0x06, "MPI_UNSIGNED", 4, 4, Unsigned;
    Long = 0x07, "MPI_LONG", LONG, 4, Signed;
    UnsignedLong = 0x08, "MPI_UNSIGNED_LONG", LONG, 4, Unsigned;
    LongLong = 0x09, "MPI_LONG_LONG_INT", LONG_LONG, 8, Signed;
    Float = 0x0a, "MPI_FLOAT", 4, 4, Float(Real::Single);
    Double = 0x0b, "MPI_DOUBLE", 8, 8, Float(Real::Double);
    LongDouble = 0x0c, "MPI_LONG_DOUBLE", 16, 16, Float(Real::LONG_DOUBLE);
    Byte = 0x0d, "MPI_BYTE", 1, 1, Byte;
    Wchar = 0x0e, "MPI_WCHAR", 4, 2, Opaque;
    Packed = 0x0f, "MPI_PACKED", 1, 1, Opaque;
    Lb = 0x10, "MPI_LB", 0, 0, Opaque;
    Ub = 0x11, "MPI_UB", 0, 0, Opaque;
    FloatInt = 0x12, "MPI_FLOAT_INT", 8, 8, Pair(Self::Float, Self::Int);
    DoubleInt = 0x13, "MPI_DOUBLE_INT", 12, 12, Pair(Self::Double, Self::Int);
    LongInt = 0x14, "MPI_LONG_INT", LONG + 4, 8, Pair(Self::Long, Self::Int);
    ShortInt = 0x15, "MPI_SHORT_INT", 6, 6, Pair(Self::Short, Self::Int);
    TwoInt = 0x16, "MPI_2INT", 8, 8, Pair(Self::Int, Self::Int);
    LongDoubleInt = 0x17, "MPI_LONG_DOUBLE_INT", 20, 20, Pair(Self::LongDouble, Self::Int);
    SignedChar = 0x18, "MPI_SIGNED_CHAR", 1, 1, Signed;
    UnsignedLongLong = 0x19, "MPI_UNSIGNED_LONG_LONG", LONG_LONG, 8, Unsigned;
    Character = 0x1a, "MPI_CHARACTER", 1, 1, Signed;
    Integer = 0x1b, "MPI_INTEGER", 4, 4, Signed;
    Real = 0x1c, "MPI_REAL", 4, 4, Float(Real::Single);
    Logical = 0x1d, "MPI_LOGICAL", 4, 4, Logical;
    Complex = 0x1e, "MPI_COMPLEX", 8, 8, Complex(Real::Single);
    DoublePrecision = 0x1f, "MPI_DOUBLE_PRECISION", 8, 8, Float(Real::Double);
    TwoInteger = 0x20, "MPI_2INTEGER", 8, 8, Pair(Self::Integer, Self::Integer);
    TwoReal = 0x21, "MPI_2REAL", 8, 8, Pair(Self::Real, Self::Real);
    DoubleComplex = 0x22, "MPI_DOUBLE_COMPLEX", 16, 16, Complex(Real::Double);
    TwoDoublePrecision = 0x23, "MPI_2DOUBLE_PRECISION", 16, 16, Pair(Self::DoublePrecision, Self::DoublePrecision);
    Real2 = 0x26, "MPI_REAL2", 2, 2, Float(Real::Half);
    Real4 = 0x27, "MPI_REAL4", 4, 4, Float(Real::Single);
    Complex8 = 0x28, "MPI_COMPLEX8", 8, 8, Complex(Real::Single);
    Real8 = 0x29, "MPI_REAL8", 8, 8, Float(Real::Double);
    Complex16 = 0x2a, "MPI_COMPLEX16", 16, 16, Complex(Real::Double);
    Real16 = 0x2b, "MPI_REAL16", 16, 16, Float(Real::Quad);
    Complex32 = 0x2c, "MPI_COMPLEX32", 32, 32, Complex(Real::Quad);
    Integer1 = 0x2d, "MPI_INTEGER1", 1, 1, Signed;
    Complex4 = 0x2e, "MPI_COMPLEX4", 4, 4, Complex(Real::Half);
    Integer2 = 0x2f, "MPI_INTEGER2", 2, 2, Signed;
    Integer4 = 0x30, "MPI_INTEGER4", 4, 4, Signed;
    Integer8 = 0x31, "MPI_INTEGER8", 8, 8, Signed;
    Integer16 = 0x32, "MPI_INTEGER16", 16, 16, Signed;
    CxxBool = 0x33, "MPI_CXX_BOOL", 1, 1, Logical;
    CxxFloatComplex = 0x34, "MPI_CXX_FLOAT_COMPLEX", 8, 8, Complex(Real::Single);
    CxxDoubleComplex = 0x35, "MPI_CXX_DOUBLE_COMPLEX", 16, 16, Complex(Real::Double);
    CxxLongDoubleComplex = 0x36, "MPI_CXX_LONG_DOUBLE_COMPLEX", 32, 32, Complex(Real::LONG_DOUBLE);
    Int8 = 0x37, "MPI_INT8_T", 1, 1, Signed;
    Int16 = 0x38, "MPI_INT16_T", 2, 2, Signed;
    Int32 = 0x39, "MPI_INT32_T", 4, 4, Signed;
    Int64 = 0x3a, "MPI_INT64_T", 8, 8, Signed;
    Uint8 = 0x3b, "MPI_UINT8_T", 1, 1, Unsigned;
    Uint16 = 0x3c, "MPI_UINT16_T", 2, 2, Unsigned;
    Uint32 = 0x3d, "MPI_UINT32_T", 4, 4, Unsigned;
    Uint64 = 0x3e, "MPI_UINT64_T", 8, 8, Unsigned;
    CBool = 0x3f, "MPI_C_BOOL", 1, 1, Logical;
    CFloatComplex = 0x40, "MPI_C_COMPLEX", 8, 8, Complex(Real::Single);
    CDoubleComplex = 0x41, "MPI_C_DOUBLE_COMPLEX", 16, 16, Complex(Real::Double);
    CLongDoubleComplex = 0x42, "MPI_C_LONG_DOUBLE_COMPLEX", 32, 32, Complex(Real::LONG_DOUBLE);
    Aint = 0x43, "MPI_AINT", ADDRESS, 8, Signed;
    Offset = 0x44, "MPI_OFFSET", 8, 8, Signed;
    Count = 0x45, "MPI_COUNT", 8, 8, Signed;
    CFloat16 = 0x46, "MPIX_C_FLOAT16", 2, 2, Float(Real::Half);
    Logical1 = 0x47, "MPI_LOGICAL1", 1, 1, Logical;
    Logical2 = 0x48, "MPI_LOGICAL2", 2, 2, Logical;
    Logical4 = 0x49, "MPI_LOGICAL4", 4, 4, Logical;
    Logical8 = 0x4a, "MPI_LOGICAL8", 8, 8, Logical;
    Logical16 = 0x4b, "MPI_LOGICAL16", 16, 16, Logical;
    Bfloat16 = 0x4c, "MPIX_BFLOAT16", 2, 2, Float(Real::Brain);
}

impl Predefined {
    /// The value and index types of a pair.
    #[inline]
    pub const fn pair(self) -> Option<(Self, Self)> {
        match self.class() {
            Class::Pair(value, index) => Some((value, index)),
            _ => None,
        }
    }

    /// Whether an array of this type has padding in it. Only some pairs do.
    #[inline]
    pub const fn has_padding(self) -> bool {
        matches!(self, Self::DoubleInt | Self::LongInt | Self::ShortInt | Self::LongDoubleInt)
    }

    /// The distance between the elements of an array.
    #[inline]
    pub const fn extent(self) -> usize {
        if self.has_padding() { self.size().next_power_of_two() } else { self.size() }
    }

    /// The alignment that C gives the type.
    pub const fn alignment(self) -> usize {
        match self.class() {
            Class::Complex(_) | Class::Pair(..) => self.extent() / 2,
            _ if self.size() == 0 => 1,
            _ => self.size(),
        }
    }

    /// From the first byte of data to just past the last.
    #[inline]
    pub(super) const fn true_extent(self) -> usize {
        match self.pair() {
            Some((_, index)) => self.extent() / 2 + index.size(),
            None => self.size(),
        }
    }
}
