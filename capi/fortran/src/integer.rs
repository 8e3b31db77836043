//! Integers that C counts or stores in another way. An adapter gives Fortran its result when it is dropped.

use crate::constants::MPI_UNDEFINED;
use crate::{Address, read, write};

/// Places for indices of requests, which count from 1 in Fortran.
pub struct Indices {
    first: Address,
    /// Where C says how many there are, unless there is one.
    count: Option<Address>,
}

impl Indices {
    pub unsafe fn one(index: Address) -> Self {
        // SAFETY: the caller's promise. A call that fails may store nothing.
        unsafe { write(index, MPI_UNDEFINED) };
        Self { first: index, count: None }
    }

    pub unsafe fn some(first: Address, count: Address) -> Self {
        // SAFETY: as above.
        unsafe { write(count, MPI_UNDEFINED) };
        Self { first, count: Some(count) }
    }

    pub fn raw(&self) -> Address {
        self.first
    }
}

impl Drop for Indices {
    fn drop(&mut self) {
        // SAFETY: the promise made at the start, and C has stored that many.
        unsafe {
            for at in 0..self.count.map_or(1, |count| read::<i32>(count)) {
                let index = &mut *self.first.cast::<i32>().offset(at as isize);
                *index += i32::from(*index != MPI_UNDEFINED);
            }
        }
    }
}

/// A default integer that C takes for a place as wide as an address.
pub struct Narrowed {
    place: Address,
    wide: isize,
}

impl Narrowed {
    pub unsafe fn new(place: Address) -> Self {
        // SAFETY: the caller's promise.
        Self { place, wide: unsafe { read::<i32>(place) } as isize }
    }

    pub fn raw(&mut self) -> Address {
        (&raw mut self.wide).cast()
    }
}

impl Drop for Narrowed {
    /// The difference between two addresses survives the loss of their high halves, and that is what old programs take.
    fn drop(&mut self) {
        // SAFETY: the promise made to `new`.
        unsafe { write(self.place, self.wide as i32) };
    }
}

/// An array of default integers, as wide as addresses.
pub unsafe fn widened(first: Address, count: Address) -> Vec<isize> {
    // SAFETY: the caller's promise.
    unsafe { (0..read::<i32>(count)).map(|at| *first.cast::<i32>().offset(at as isize) as isize).collect() }
}
