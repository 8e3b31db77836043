//! Objects whose handle stays valid for as long as the program or another object refers to them.

use std::ops::Deref;
use std::sync::{Arc, Weak};

use lull_core::Result;
use parking_lot::Mutex;

use super::Table;

pub type SharedTable<T> = Table<Weak<Shared<T>>>;

pub struct Shared<T: 'static> {
    value: T,
    handle: i32,
    table: &'static SharedTable<T>,
    /// One for each copy of the handle that the program has yet to free.
    given_out: Mutex<Vec<Arc<Self>>>,
}

impl<T> Shared<T> {
    /// Makes an object and gives its handle to the program.
    pub fn create(table: &'static SharedTable<T>, value: T) -> Result<i32> {
        table.insert_with(|handle| {
            let object = Arc::new(Self { value, handle, table, given_out: Mutex::default() });
            object.give_out();
            Arc::downgrade(&object)
        })
    }

    pub fn find(table: &SharedTable<T>, handle: i64) -> Option<Arc<Self>> {
        table.get(handle)?.upgrade()
    }

    /// The handle, which the program must free once more.
    pub fn give_out(self: &Arc<Self>) -> i32 {
        self.given_out.lock().push(self.clone());
        self.handle
    }

    /// The program frees one copy of the handle.
    pub fn take_back(self: &Arc<Self>) {
        self.given_out.lock().pop();
    }
}

impl<T> Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> Drop for Shared<T> {
    fn drop(&mut self) {
        // SAFETY: the last reference is gone, and `find` keeps no entry borrowed.
        unsafe { self.table.remove(self.handle.into()) };
    }
}
