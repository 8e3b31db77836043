//! One integer or handle, going in or out.

use std::ffi::{CStr, c_void};
use std::marker::PhantomData;

use lull_core::{Error, ErrorKind, Result};

use super::{Emit, Kind, Name, Raw, Word};
use crate::abi::{MPI_UNDEFINED, WideHandle, is_standard};

/// An argument passed by value.
pub struct In<K> {
    raw: i64,
    name: Name,
    kind: PhantomData<fn() -> K>,
}

impl<K> Clone for In<K> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K> Copy for In<K> {}

impl<K: Kind> In<K> {
    #[inline(always)]
    pub fn new(raw: i64, name: &'static CStr) -> Self {
        Self { raw, name: name.into(), kind: PhantomData }
    }

    #[inline(always)]
    pub fn get(self) -> Result<K::Value> {
        K::read(self.raw, self.name)
    }

    /// The argument as it came, unchecked.
    #[inline(always)]
    pub fn raw(self) -> i64 {
        self.raw
    }

    #[inline(always)]
    pub fn name(self) -> Name {
        self.name
    }
}

#[cold]
#[inline(never)]
fn too_large(name: Name, raw: i64) -> Error {
    let cause = format!("{name} would be {raw}, which an int cannot hold; use the function's _c form");
    Error::new(ErrorKind::ValueTooLarge, cause)
}

/// A place for a result. Null is refused before the body runs.
pub struct Out<K> {
    pub(super) place: *mut c_void,
    pub(super) name: Name,
    pub(super) large: bool,
    kind: PhantomData<fn() -> K>,
}

/// An [`Out`] that holds an argument too. If that is a communicator or a file, its error handler serves the call.
pub type InOut<K> = Out<K>;

impl<K> Clone for Out<K> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K> Copy for Out<K> {}

impl<K: Kind> Out<K> {
    /// # Safety
    /// `place` is valid for a `K::Large` if `large`, and otherwise for a `K::Small`, as the process's ABI has them.
    #[inline(always)]
    pub unsafe fn new(place: *mut c_void, large: bool, name: &'static CStr) -> Self {
        Self { place, name: name.into(), large, kind: PhantomData }
    }

    #[inline(always)]
    fn is_pointer() -> bool {
        K::IS_HANDLE && is_standard()
    }

    /// Whether the call is a large-count form.
    pub fn is_large(self) -> bool {
        self.large
    }

    /// The argument that the place holds.
    #[inline(always)]
    pub fn input(self) -> In<K> {
        // SAFETY: the promise made to `new`.
        let raw = unsafe {
            if Self::is_pointer() {
                (self.place.cast::<WideHandle>().read() as i32).into()
            } else if self.large {
                self.place.cast::<K::Large>().read().widen()
            } else {
                self.place.cast::<K::Small>().read().widen()
            }
        };
        In { raw, name: self.name, kind: PhantomData }
    }

    #[inline(always)]
    pub fn get(self) -> Result<K::Value> {
        self.input().get()
    }

    #[inline(always)]
    pub fn set(self, value: K::Given) -> Result<()>
    where
        K: Emit,
    {
        self.set_raw(K::emit(value)?)
    }

    /// Stores a constant, such as a null handle.
    #[inline(always)]
    pub fn set_raw(self, raw: impl Raw) -> Result<()> {
        let raw = raw.into_raw();
        if self.store(raw).is_none() {
            return Err(too_large(self.name, raw));
        }
        Ok(())
    }

    /// Stores the value, or `MPI_UNDEFINED` if there is none or it does not fit.
    #[inline(always)]
    pub fn set_or_undefined(self, value: Option<K::Given>) -> Result<()>
    where
        K: Emit,
    {
        match value.map(K::emit).transpose()?.and_then(|raw| self.store(raw)) {
            Some(()) => Ok(()),
            None => self.set_raw(MPI_UNDEFINED),
        }
    }

    #[inline(always)]
    fn store(self, raw: i64) -> Option<()> {
        // SAFETY: the promise made to `new`.
        unsafe {
            if Self::is_pointer() {
                self.place.cast::<WideHandle>().write(raw as WideHandle);
            } else if self.large {
                self.place.cast::<K::Large>().write(Word::narrow(raw)?);
            } else {
                self.place.cast::<K::Small>().write(Word::narrow(raw)?);
            }
        }
        Some(())
    }

    /// The place `index` elements on.
    #[inline(always)]
    pub(super) fn offset(self, index: usize) -> Self {
        let width = if Self::is_pointer() {
            size_of::<WideHandle>()
        } else if self.large {
            size_of::<K::Large>()
        } else {
            size_of::<K::Small>()
        };
        Self { place: self.place.wrapping_byte_add(index * width), ..self }
    }
}
