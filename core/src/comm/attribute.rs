//! Values that a user caches on a communicator or a datatype.

use std::ops::Deref;

use crate::sys::{CriticalSection, ProgramThreads};

/// The key of an attribute, which decides what copying and deleting its value mean.
pub trait Keyval {
    /// How the callbacks know the object.
    type Owner: Copy;
    /// What is stored under it.
    type Value: Clone;
    /// How the callbacks fail.
    type Error;

    /// Keeps the key for as long as it lives.
    type Ref: Clone + Deref<Target = Self>;

    /// Keeps the key.
    fn retain(&self) -> Self::Ref;

    /// Whether [`delete`](Self::delete) does anything.
    fn deletes(&self) -> bool;

    /// The value that a duplicate of `owner` gets, if any.
    fn copy(&self, owner: Self::Owner, value: &Self::Value) -> Result<Option<Self::Value>, Self::Error>;

    /// Releases a value. If this fails, the attribute stays.
    fn delete(&self, owner: Self::Owner, value: &Self::Value) -> Result<(), Self::Error>;
}

/// The attributes of one object, oldest first. Callbacks run with no lock held, so they may use these very attributes.
pub struct Attributes<K: Keyval>(CriticalSection<Vec<Entry<K>>, ProgramThreads>);

type Entry<K> = (<K as Keyval>::Ref, <K as Keyval>::Value);

#[inline(always)]
fn position<K: Keyval>(entries: &[Entry<K>], key: &K) -> Option<usize> {
    entries.iter().position(|(held, _)| std::ptr::eq(&**held, key))
}

#[inline(always)]
fn remove<T>(entries: &mut Vec<T>, at: usize) -> Option<T> {
    if at + 1 == entries.len() { entries.pop() } else { Some(entries.remove(at)) }
}

impl<K: Keyval> Attributes<K> {
    /// None.
    ///
    /// # Safety
    /// One thread at a time uses them until [`ProgramThreads`] are enabled.
    #[inline(always)]
    pub const unsafe fn new() -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { CriticalSection::new(Vec::new(), false) })
    }

    /// Whether there is none.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.0.enter().is_empty()
    }

    /// What `read` makes of the value under `key`.
    #[inline(always)]
    pub fn get<R>(&self, key: &K, read: impl FnOnce(&K::Value) -> R) -> Option<R> {
        let entries = self.0.enter();
        position(&entries, key).map(|at| read(&entries[at].1))
    }

    /// Deletes the value under `key`, if there is one, and stores another.
    #[inline(always)]
    pub fn set(&self, owner: K::Owner, key: &K, value: K::Value) -> Result<(), K::Error> {
        let (key, mut entries) = (key.retain(), self.0.enter());
        if position(&entries, &*key).is_some() {
            drop(entries);
            self.delete(owner, &key)?;
            entries = self.0.enter();
        }
        entries.push((key, value));
        Ok(())
    }

    /// Deletes the value under `key`, if there is one.
    #[inline]
    pub fn delete(&self, owner: K::Owner, key: &K) -> Result<(), K::Error> {
        // The callback may free the key, and the attribute too.
        let _kept = if key.deletes() { Some(self.call_delete(owner, key)?) } else { None };
        let mut entries = self.0.enter();
        let _removed = position(&entries, key).and_then(|at| remove(&mut entries, at));
        drop(entries);
        Ok(())
    }

    #[inline(never)]
    fn call_delete(&self, owner: K::Owner, key: &K) -> Result<K::Ref, K::Error> {
        let kept = key.retain();
        self.get(key, Clone::clone).map_or(Ok(()), |value| key.delete(owner, &value)).map(|()| kept)
    }

    /// Deletes every value, newest first, and stops at a callback that fails.
    #[inline]
    pub fn clear(&self, owner: K::Owner) -> Result<(), K::Error> {
        loop {
            let Some(key) = self.0.enter().last().map(|(key, _)| key.clone()) else { return Ok(()) };
            self.delete(owner, &key)?;
        }
    }

    /// Gives `duplicate`, the attributes of the new object `new_owner`, what each key's callback chooses.
    /// If one fails, the copies made so far are deleted.
    pub fn copy_to(&self, owner: K::Owner, duplicate: &Self, new_owner: K::Owner) -> Result<(), K::Error> {
        let originals = self.0.enter().clone();
        for (key, value) in originals {
            match key.copy(owner, &value) {
                Ok(copy) => duplicate.0.enter().extend(copy.map(|copy| (key, copy))),
                Err(error) => {
                    // The first failure is the one to report.
                    let _ = duplicate.clear(new_owner);
                    return Err(error);
                }
            }
        }
        Ok(())
    }
}
