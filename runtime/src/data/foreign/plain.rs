//! Any crate's plain types, through `bytemuck`.

use std::any::type_name;
use std::ops::{Deref, DerefMut};

use bytemuck::{Pod, TransparentWrapper};
use lull_core::{Predefined, TypeTag};

use crate::data::element::{Single, Wire};
use crate::data::type_names::signature_of;

/// Makes an [`Element`](crate::Element) of a type that is `bytemuck::Pod`, whichever crate it is from.
///
/// ```
/// # let world = lull_mpi::init()?;
/// use std::num::Wrapping;
/// use lull_mpi::Plain;
///
/// let mut hashes = vec![Wrapping(u32::MAX); 10];
/// world.broadcast_into(Plain::slice_mut(&mut hashes), 0)?;
/// let add = |a: Plain<Wrapping<u32>>, b: Plain<Wrapping<u32>>| Plain(a.0 + b.0);
/// let Plain(total) = world.all_reduce(&Plain(hashes[0]), add)?;
/// assert_eq!(total, -Wrapping(world.size() as u32));
/// # Ok::<(), lull_mpi::Error>(())
/// ```
///
/// Ranks agree on it if the type's name and size are the same. Its bytes are all that lull knows of it, so it is reduced
/// by closures, and a portable file view does not convert it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, TransparentWrapper)]
#[repr(transparent)]
pub struct Plain<T>(pub T);

impl<T> Plain<T> {
    /// The same values, as elements.
    pub fn slice(values: &[T]) -> &[Self] {
        Self::wrap_slice(values)
    }

    /// The same, to receive into.
    pub fn slice_mut(values: &mut [T]) -> &mut [Self] {
        Self::wrap_slice_mut(values)
    }
}

impl<T> Deref for Plain<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for Plain<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

impl<T: Pod + Send + Sync> Single for Plain<T> {}

// SAFETY: a `Pod` has no padding and no invalid values.
unsafe impl<T: Pod + Send + Sync> Wire for Plain<T> {
    type Leaf = Self;
    const WIRE_SIGNATURE: u64 = TypeTag::hashed("Plain", &[size_of::<T>() as u64]);
    const WIRE_SIZE: usize = size_of::<T>();
    const WIRE_IS_PLAIN: bool = true;

    #[inline]
    fn named_wire_signature() -> u64 {
        signature_of(type_name::<T>(), Self::WIRE_SIGNATURE)
    }

    #[inline]
    fn to_wire(&self, bytes: &mut [u8]) {
        bytes.copy_from_slice(bytemuck::bytes_of(&self.0));
    }

    #[inline]
    fn from_wire(bytes: &[u8]) -> Option<Self> {
        bytemuck::try_pod_read_unaligned(bytes).ok().map(Self)
    }

    fn list_wire_numbers(numbers: &mut Vec<Predefined>) {
        numbers.extend(std::iter::repeat_n(Predefined::Byte, Self::WIRE_SIZE));
    }
}
