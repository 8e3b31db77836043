//! Types of a fixed size, and their bytes in a message.

use std::marker::PhantomData;
use std::mem::offset_of;

use super::{Data, DataMut, Value};
use crate::op::{BitAnd, BitOr, BitXor, Max, Min, Product, Real, Sum};
use lull_core::op::{Arithmetic, Scalar as Ordered};
use lull_core::{Predefined, TypeTag};

/// A type of a fixed size that messages can hold.
///
/// These are elements: the primitive numbers, `bool`, `char`, [`ExactSum`](crate::ExactSum), arrays of elements,
/// tuples of up to six, structs and plain enums with [`#[derive(Element)]`](macro@crate::Element), any
/// [`Plain`](crate::Plain), and the types that [features](crate#features) add.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an element of a message",
    note = "numbers, `bool`, `char`, and arrays and tuples of them are; so are types with `#[derive(Element)]`",
    note = "send a type that owns memory, such as one with a `String` or a `Vec` in it, as `Serde(value)`"
)]
pub trait Element: Wire + Value + DataMut {}

/// A primitive integer of up to 64 bits, or a floating-point number.
pub trait Scalar: Real + PartialOrd + Data<Element = Self> + Wire<Leaf = Self> + sealed::Scalar {}

/// How an element travels: its numbers side by side, in the order of their declaration, as C sends a struct.
///
/// # Safety
/// If `WIRE_IS_PLAIN`, the type's memory is exactly those bytes, and any bytes are a valid value. If
/// `WIRE_TAKES_ANY_BITS`, the same holds for the runs that it lists, and the rest of its memory is padding.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an element of a message",
    note = "numbers, `bool`, `char`, and arrays and tuples of them are; so are types with `#[derive(Element)]`",
    note = "send a type that owns memory, such as one with a `String` or a `Vec` in it, as `Serde(value)`"
)]
pub unsafe trait Wire: Copy + Send + Sync + 'static {
    /// The type itself or, for an array, what it consists of in the end. Ranks must agree on this alone.
    type Leaf: Wire;
    /// The leaf's signature in a [`TypeTag`].
    const WIRE_SIGNATURE: u64;
    /// How many bytes it takes.
    const WIRE_SIZE: usize;
    /// Whether it can be sent from, and received into, its own memory.
    const WIRE_IS_PLAIN: bool;
    /// Whether it can if the gaps in that memory are skipped.
    const WIRE_TAKES_ANY_BITS: bool = Self::WIRE_IS_PLAIN;

    /// The signature that a message carries, which may hold what no constant can.
    #[inline(always)]
    fn named_wire_signature() -> u64 {
        Self::WIRE_SIGNATURE
    }

    /// Lists the offset and length of each run of its bytes, for one that takes any bits and lies at `offset`.
    fn list_wire_runs(offset: usize, runs: &mut Vec<(usize, usize)>) {
        runs.push((offset, Self::WIRE_SIZE));
    }

    /// Fills `bytes`, of which there are `WIRE_SIZE`.
    fn to_wire(&self, bytes: &mut [u8]);
    /// The value that `WIRE_SIZE` bytes stand for, if any.
    fn from_wire(bytes: &[u8]) -> Option<Self>;
    /// Lists its numbers, for converting them in a file.
    fn list_wire_numbers(numbers: &mut Vec<Predefined>);
}

/// An [`Element`] that is no array. One alone is then [`Data`] of just that element, which generic code needs to reduce
/// it by a closure, or to gather it into a slice.
///
/// ```
/// use lull_mpi::{Comm, Result, Single};
///
/// fn last<T: Single>(comm: &Comm, own: T) -> Result<T> {
///     comm.all_reduce(&own, |_, later| later)
/// }
/// # assert_eq!(last(&*lull_mpi::init()?, 'x')?, 'x');
/// # Ok::<(), lull_mpi::Error>(())
/// ```
pub trait Single: Wire {}

/// An element to each of whose numbers the operator `O` applies.
pub trait Reducible<O>: Wire {
    /// The one type that they all have in a message, if there is one. The core's operation on that does the same.
    const WIRE_NUMBER: Option<Predefined>;

    /// Applies it.
    fn combine_numbers(a: Self, b: Self) -> Self;
}

/// The [`Reducible::WIRE_NUMBER`] of a struct, given each field's size in a message and its own.
pub const fn common_number(fields: &[(usize, Option<Predefined>)]) -> Option<Predefined> {
    let (mut index, mut common) = (0, None::<Predefined>);
    while index < fields.len() {
        match (fields[index], common) {
            ((0, _), _) => {}
            ((_, Some(number)), None) => common = Some(number),
            ((_, Some(number)), Some(other)) if number as u8 == other as u8 => {}
            _ => return None,
        }
        index += 1;
    }
    common
}

/// Lets operators apply to a type that is all `$datatype` in a message, given their functions.
macro_rules! reducible {
    ($element:ty as $datatype:path: $($op:ty = $function:expr),*) => {$(
        impl $crate::data::element::Reducible<$op> for $element {
            const WIRE_NUMBER: Option<Predefined> = Some($datatype);

            #[inline(always)]
            fn combine_numbers(a: Self, b: Self) -> Self {
                $function(a, b)
            }
        }
    )*};
}

pub(crate) use reducible;

#[diagnostic::do_not_recommend]
impl<T: Single> Element for T {}
impl<T: Element, const N: usize> Element for [T; N] {}

pub(crate) mod sealed {
    pub trait Scalar {
        const DATATYPE: lull_core::Predefined;
    }
}

/// What a message of `T`s says about its type.
#[inline(always)]
pub fn type_tag_of<T: Wire>() -> TypeTag {
    TypeTag { signature: T::Leaf::named_wire_signature(), name: std::any::type_name::<T::Leaf>() }
}

/// Writes the next field of a struct.
#[inline(always)]
pub fn put_field<T: Wire>(field: T, rest: &mut &mut [u8]) {
    field.to_wire(rest.split_off_mut(..T::WIRE_SIZE).expect("there is room for every field"));
}

/// Reads the next field of a struct.
#[inline(always)]
pub fn take_field<T: Wire>(rest: &mut &[u8]) -> Option<T> {
    T::from_wire(rest.split_off(..T::WIRE_SIZE)?)
}

/// Whether a struct of `size` bytes is plain, given each field's offset, size in a message, and plainness.
pub const fn is_plain_struct(size: usize, fields: &[(usize, usize, bool)]) -> bool {
    let (mut index, mut end) = (0, 0);
    while index < fields.len() {
        let (offset, size, is_plain) = fields[index];
        if !is_plain || (offset != end && size > 0) {
            return false;
        }
        (index, end) = (index + 1, end + size);
    }
    end == size
}

/// Implements a primitive type as the bytes of an integer or float, which `$check` turns back.
macro_rules! primitives {
    ($($primitive:ty as $number:ty: $datatype:expr, $is_plain:literal, $check:expr;)*) => {$(
        impl Single for $primitive {}

        // SAFETY: only the numbers are plain, which have no padding and no invalid values.
        unsafe impl Wire for $primitive {
            type Leaf = Self;
            const WIRE_SIGNATURE: u64 = TypeTag::well_known(stringify!($primitive));
            const WIRE_SIZE: usize = size_of::<Self>();
            const WIRE_IS_PLAIN: bool = $is_plain;

            #[inline(always)]
            fn to_wire(&self, bytes: &mut [u8]) {
                bytes.copy_from_slice(&<$number>::from(*self).to_ne_bytes());
            }

            #[inline(always)]
            fn from_wire(bytes: &[u8]) -> Option<Self> {
                $check(<$number>::from_ne_bytes(bytes.try_into().ok()?))
            }

            fn list_wire_numbers(numbers: &mut Vec<Predefined>) {
                numbers.push($datatype);
            }
        }
    )*};
}

macro_rules! reals {
    ($($number:ty: $datatype:path),*) => {$(
        primitives!($number as $number: $datatype, true, Some;);
        reducible!($number as $datatype: Sum = Arithmetic::add, Product = Arithmetic::mul);
        reducible!($number as $datatype: Min = Ordered::lesser, Max = Ordered::greater);
    )*};
}

macro_rules! scalars {
    ($($number:ty: $datatype:path),*) => {$(
        reals!($number: $datatype);
        impl Scalar for $number {}

        impl sealed::Scalar for $number {
            const DATATYPE: Predefined = $datatype;
        }
    )*};
}

macro_rules! bits {
    ($($bits:ty: $datatype:path),*) => {$(
        reducible!($bits as $datatype: BitAnd = |a, b| a & b, BitOr = |a, b| a | b, BitXor = |a, b| a ^ b);
    )*};
}

macro_rules! integers {
    ($($all:tt)*) => {
        scalars!($($all)*);
        bits!($($all)*);
    };
}

const ISIZE: Predefined = if usize::BITS == 64 { Predefined::Int64 } else { Predefined::Int32 };
const USIZE: Predefined = if usize::BITS == 64 { Predefined::Uint64 } else { Predefined::Uint32 };

integers! {
    i8: Predefined::Int8, i16: Predefined::Int16, i32: Predefined::Int32, i64: Predefined::Int64, isize: ISIZE,
    u8: Predefined::Uint8, u16: Predefined::Uint16, u32: Predefined::Uint32, u64: Predefined::Uint64, usize: USIZE
}

scalars!(f32: Predefined::Float, f64: Predefined::Double);
reals!(i128: Predefined::Integer16);
bits!(bool: Predefined::Uint8, i128: Predefined::Integer16, u128: Predefined::Integer16);
reducible!(u128 as Predefined::Integer16: Sum = u128::wrapping_add, Product = u128::wrapping_mul);

/// MPI has no unsigned integer of that width to compare by.
macro_rules! widest {
    ($($op:ty = $function:path),*) => {$(
        impl Reducible<$op> for u128 {
            const WIRE_NUMBER: Option<Predefined> = None;

            #[inline]
            fn combine_numbers(a: Self, b: Self) -> Self {
                $function(a, b)
            }
        }
    )*};
}

widest!(Min = Ord::min, Max = Ord::max);

primitives! {
    u128 as u128: Predefined::Integer16, true, Some;
    bool as u8: Predefined::Uint8, false, |byte: u8| (byte < 2).then_some(byte == 1);
    char as u32: Predefined::Uint32, false, char::from_u32;
}

// SAFETY: an array has no padding of its own.
unsafe impl<T: Wire, const N: usize> Wire for [T; N] {
    type Leaf = T::Leaf;
    const WIRE_SIGNATURE: u64 = T::WIRE_SIGNATURE;
    const WIRE_SIZE: usize = N * T::WIRE_SIZE;
    const WIRE_IS_PLAIN: bool = T::WIRE_IS_PLAIN;
    const WIRE_TAKES_ANY_BITS: bool = T::WIRE_TAKES_ANY_BITS;

    fn list_wire_runs(offset: usize, runs: &mut Vec<(usize, usize)>) {
        if Self::WIRE_IS_PLAIN {
            return runs.push((offset, Self::WIRE_SIZE));
        }
        (0..N).for_each(|index| T::list_wire_runs(offset + index * size_of::<T>(), runs));
    }

    #[inline]
    fn to_wire(&self, mut bytes: &mut [u8]) {
        self.iter().for_each(|&element| put_field(element, &mut bytes));
    }

    #[inline]
    fn from_wire(mut bytes: &[u8]) -> Option<Self> {
        let elements: [Option<T>; N] = std::array::from_fn(|_| take_field(&mut bytes));
        elements.iter().all(Option::is_some).then(|| elements.map(Option::unwrap))
    }

    fn list_wire_numbers(numbers: &mut Vec<Predefined>) {
        (0..N).for_each(|_| T::list_wire_numbers(numbers));
    }
}

impl<O, T: Reducible<O>, const N: usize> Reducible<O> for [T; N] {
    const WIRE_NUMBER: Option<Predefined> = T::WIRE_NUMBER;

    #[inline]
    fn combine_numbers(a: Self, b: Self) -> Self {
        std::array::from_fn(|index| T::combine_numbers(a[index], b[index]))
    }
}

impl<O, T: ?Sized + Send + Sync + 'static> Reducible<O> for PhantomData<T> {
    const WIRE_NUMBER: Option<Predefined> = None;

    fn combine_numbers(_: Self, _: Self) -> Self {
        Self
    }
}

impl<T: ?Sized + Send + Sync + 'static> Single for PhantomData<T> {}

// SAFETY: it has no bytes.
unsafe impl<T: ?Sized + Send + Sync + 'static> Wire for PhantomData<T> {
    type Leaf = Self;
    const WIRE_SIGNATURE: u64 = TypeTag::hashed("PhantomData", &[]);
    const WIRE_SIZE: usize = 0;
    const WIRE_IS_PLAIN: bool = true;

    fn to_wire(&self, _: &mut [u8]) {}

    fn from_wire(_: &[u8]) -> Option<Self> {
        Some(Self)
    }

    fn list_wire_numbers(_: &mut Vec<Predefined>) {}
}

macro_rules! tuples {
    ($(($($index:tt $field:ident),*))*) => {$(
        impl<$($field: Wire),*> Single for ($($field,)*) {}

        impl<O, $($field: Reducible<O>),*> Reducible<O> for ($($field,)*) {
            const WIRE_NUMBER: Option<Predefined> = common_number(&[$(($field::WIRE_SIZE, $field::WIRE_NUMBER)),*]);

            #[inline]
            fn combine_numbers(a: Self, b: Self) -> Self {
                ($($field::combine_numbers(a.$index, b.$index),)*)
            }
        }

        // SAFETY: `is_plain_struct` checks the layout.
        unsafe impl<$($field: Wire),*> Wire for ($($field,)*) {
            type Leaf = Self;
            const WIRE_SIGNATURE: u64 =
                TypeTag::hashed("()", &[$($field::WIRE_SIGNATURE, $field::WIRE_SIZE as u64),*]);
            const WIRE_SIZE: usize = 0 $(+ $field::WIRE_SIZE)*;
            const WIRE_IS_PLAIN: bool = is_plain_struct(
                size_of::<Self>(),
                &[$((offset_of!(Self, $index), $field::WIRE_SIZE, $field::WIRE_IS_PLAIN)),*],
            );
            const WIRE_TAKES_ANY_BITS: bool = $($field::WIRE_TAKES_ANY_BITS)&&*;

            fn list_wire_runs(offset: usize, runs: &mut Vec<(usize, usize)>) {
                $($field::list_wire_runs(offset + offset_of!(Self, $index), runs);)*
            }

            #[inline]
            fn to_wire(&self, mut bytes: &mut [u8]) {
                $(put_field(self.$index, &mut bytes);)*
            }

            #[inline]
            fn from_wire(mut bytes: &[u8]) -> Option<Self> {
                Some(($(take_field::<$field>(&mut bytes)?,)*))
            }

            fn list_wire_numbers(numbers: &mut Vec<Predefined>) {
                $($field::list_wire_numbers(numbers);)*
            }
        }
    )*};
}

tuples! {
    (0 A, 1 B)
    (0 A, 1 B, 2 C)
    (0 A, 1 B, 2 C, 3 D)
    (0 A, 1 B, 2 C, 3 D, 4 E)
    (0 A, 1 B, 2 C, 3 D, 4 E, 5 F)
}
