//! Shared ownership that is free of atomic writes until something is shared.
//!
//! Most datatypes and groups have one owner all their life. Dropping an `Arc` of one takes two atomic writes, which
//! cost as much as allocating and freeing it.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

/// An `Arc` without weak references.
pub(crate) struct Counted<T: ?Sized>(NonNull<WithCount<T>>, PhantomData<WithCount<T>>);

/// What a [`Counted`] points to. A box of it coerces to one of a trait object.
pub(crate) struct WithCount<T: ?Sized> {
    owners: AtomicUsize,
    value: T,
}

impl<T> WithCount<T> {
    #[inline(always)]
    pub fn boxed(value: T) -> Box<Self> {
        Box::new(Self { owners: AtomicUsize::new(1), value })
    }
}

// SAFETY: as for `Arc`, any owner may read the value, and the last one drops it.
unsafe impl<T: ?Sized + Send + Sync> Send for Counted<T> {}
// SAFETY: as above.
unsafe impl<T: ?Sized + Send + Sync> Sync for Counted<T> {}

impl<T> Counted<T> {
    #[inline(always)]
    pub fn new(value: T) -> Self {
        WithCount::boxed(value).into()
    }

    /// Whether both are clones of one.
    #[inline]
    pub fn is_same(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T: ?Sized> Counted<T> {
    #[inline(always)]
    fn whole(&self) -> &WithCount<T> {
        // SAFETY: it lives as long as it has an owner.
        unsafe { self.0.as_ref() }
    }

    #[inline(never)]
    unsafe fn destroy(&mut self) {
        // SAFETY: it came from a box, and the caller is its last owner.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}

impl<T: ?Sized> From<Box<WithCount<T>>> for Counted<T> {
    #[inline(always)]
    fn from(whole: Box<WithCount<T>>) -> Self {
        Self(Box::leak(whole).into(), PhantomData)
    }
}

impl<T: ?Sized> Clone for Counted<T> {
    #[inline]
    fn clone(&self) -> Self {
        // Clones can be forgotten without end, and the count must not wrap.
        if self.whole().owners.fetch_add(1, Relaxed) > isize::MAX as usize {
            std::process::abort();
        }
        Self(self.0, PhantomData)
    }
}

impl<T: ?Sized> Drop for Counted<T> {
    #[inline]
    fn drop(&mut self) {
        // Only an owner can clone, so a count of one cannot rise. Both reads pair with other owners' subtractions.
        let owners = &self.whole().owners;
        if owners.load(Acquire) == 1 || owners.fetch_sub(1, AcqRel) == 1 {
            // SAFETY: this is the last owner.
            unsafe { self.destroy() }
        }
    }
}

impl<T: ?Sized> Deref for Counted<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.whole().value
    }
}

impl<T: Default> Default for Counted<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T: ?Sized + fmt::Debug> fmt::Debug for Counted<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    #[test]
    fn the_last_owner_on_any_thread_drops_the_value_once() {
        let witness = Arc::new(());
        for threads in (0..4).cycle().take(40) {
            let (first, witness) = (Counted::new(witness.clone()), &witness);
            std::thread::scope(|scope| {
                for owner in (0..threads).map(|_| first.clone()) {
                    scope.spawn(move || assert_eq!((Arc::strong_count(witness), &*owner), (2, witness)));
                }
                drop(first);
            });
            assert_eq!(Arc::strong_count(witness), 1);
        }
    }
}
