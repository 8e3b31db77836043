//! Arrays of integers or handles. Their lengths come from other arguments, and they may be null if empty or unused.

use std::ffi::{CStr, c_void};
use std::fmt;

use lull_core::Result;

use super::{Emit, Kind, Name, Out, null_pointer};

/// An array that the library reads.
pub type Array<K> = ArrayOut<K>;

/// An array that the library writes, and may read.
pub struct ArrayOut<K>(Out<K>);

impl<K> Clone for ArrayOut<K> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K> Copy for ArrayOut<K> {}

/// What `element` gives for each index below `len`, which is the program's word and so may be absurd.
#[inline(always)]
pub fn tabulate<T>(len: usize, element: impl Fn(usize) -> Result<T>) -> Result<Vec<T>> {
    const MOST_TRUSTED: usize = 1 << 20;
    let mut elements = Vec::with_capacity(len.min(MOST_TRUSTED));
    for index in 0..len {
        elements.push(element(index)?);
    }
    Ok(elements)
}

/// The name of one element.
#[derive(Clone, Copy)]
pub struct Element(Name, usize);

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}[{}]", self.0, self.1)
    }
}

impl<K: Kind> ArrayOut<K> {
    /// # Safety
    /// As for [`Out::new`], for each element that the standard lets the call use.
    #[inline(always)]
    pub unsafe fn new(first: *mut c_void, large: bool, name: &'static CStr) -> Self {
        // SAFETY: the caller's promise; `at` refuses null.
        Self(unsafe { Out::new(first, large, name) })
    }

    /// The place of one element.
    #[inline]
    pub fn at(self, index: usize) -> Result<Out<K>> {
        if self.0.place.is_null() { Err(null_pointer(self.0.name)) } else { Ok(self.0.offset(index)) }
    }

    /// What one holds, unchecked, unless the array is null.
    #[inline(always)]
    pub fn raw_at(self, index: usize) -> Option<i64> {
        (!self.0.place.is_null()).then(|| self.0.offset(index).input().raw())
    }

    /// One element.
    #[inline]
    pub fn get(self, index: usize) -> Result<K::Value> {
        K::read(self.at(index)?.input().raw(), self.element_name(index))
    }

    /// The first `len` elements.
    pub fn to_vec(self, len: usize) -> Result<Vec<K::Value>> {
        tabulate(len, |index| self.get(index))
    }

    /// Stores `values` from the start.
    #[inline]
    pub fn fill(self, values: impl IntoIterator<Item = K::Given>) -> Result<()>
    where
        K: Emit,
    {
        values.into_iter().enumerate().try_for_each(|(index, value)| self.at(index)?.set(value))
    }

    /// For comparing with markers such as `MPI_UNWEIGHTED`.
    pub fn address<T>(self) -> *const T {
        self.0.place.cast()
    }

    pub fn name(self) -> Name {
        self.0.name
    }

    #[inline]
    pub fn element_name(self, index: usize) -> Element {
        Element(self.0.name, index)
    }
}
