//! A box that others may point into.

use std::mem::ManuallyDrop;
use std::ptr::NonNull;

/// Owns a value on the heap. Unlike a `Box`, moving it does not claim that nothing else points there.
pub struct AliasableBox<T: ?Sized>(NonNull<T>);

// SAFETY: it owns its value.
unsafe impl<T: Send + ?Sized> Send for AliasableBox<T> {}

impl<T: ?Sized> AliasableBox<T> {
    pub fn new(value: Box<T>) -> Self {
        Self(NonNull::from(Box::leak(value)))
    }

    /// # Safety
    /// It comes from a box that nothing else owns.
    pub unsafe fn from_pointer(pointer: NonNull<T>) -> Self {
        Self(pointer)
    }

    pub fn pointer(&self) -> NonNull<T> {
        self.0
    }

    pub fn into_box(self) -> Box<T> {
        // SAFETY: it came from a box, and is not dropped again.
        unsafe { Box::from_raw(ManuallyDrop::new(self).0.as_ptr()) }
    }
}

impl<T: ?Sized> Drop for AliasableBox<T> {
    fn drop(&mut self) {
        // SAFETY: it came from a box.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}
