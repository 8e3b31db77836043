//! Strings, which Fortran pads with blanks and C ends with a zero.

use std::ffi::CStr;
use std::ptr::null_mut;
use std::slice;

use crate::constants::MPI_MAX_LIBRARY_VERSION_STRING;
use crate::marker::{MPI_F_ARGV_NULL, MPI_F_ARGVS_NULL};
use crate::{Address, read, write};

unsafe extern "C" {
    fn PMPI_Comm_rank(comm: i32, rank: Address) -> i32;
}

/// A string that C reads.
pub struct Text(Vec<u8>);

impl Text {
    pub unsafe fn new(text: Address, length: usize) -> Self {
        // SAFETY: the caller's promise.
        let Self(mut bytes) = unsafe { Self::indented(text, length) };
        bytes.drain(..bytes.iter().take_while(|&&byte| byte == b' ').count());
        Self(bytes)
    }

    /// The same with its leading blanks.
    pub unsafe fn indented(text: Address, length: usize) -> Self {
        // An empty string may have no address.
        let first = if length == 0 { std::ptr::dangling() } else { text.cast_const().cast::<u8>() };
        // SAFETY: the caller's promise.
        let bytes = unsafe { slice::from_raw_parts(first, length) };
        let end = bytes.iter().rposition(|&byte| byte != b' ').map_or(0, |last| last + 1);
        Self([&bytes[..end], &[0]].concat())
    }

    pub fn raw(&self) -> Address {
        self.0.as_ptr().cast_mut().cast()
    }
}

/// Room for a string that C writes. Fortran gets as much as fits, and keeps what it had if C wrote nothing.
pub struct TextOut {
    place: Address,
    length: usize,
    room: Vec<u8>,
}

impl TextOut {
    pub unsafe fn new(place: Address, length: usize) -> Self {
        // No string of MPI's is longer, however little room the program has.
        Self { place, length, room: vec![b' '; MPI_MAX_LIBRARY_VERSION_STRING as usize] }
    }

    pub fn raw(&mut self) -> Address {
        self.room.as_mut_ptr().cast()
    }
}

impl Drop for TextOut {
    fn drop(&mut self) {
        let Ok(text) = CStr::from_bytes_until_nul(&self.room) else { return };
        let padded = text.to_bytes().iter().chain(std::iter::repeat(&b' '));
        for (at, &byte) in padded.take(self.length).enumerate() {
            // SAFETY: the promise made to `new`.
            unsafe { write(self.place.byte_add(at), byte) };
        }
    }
}

/// The length of a string's room, and then of the string. Only C's counts the final zero.
pub struct TextLength {
    place: Address,
    in_c: i32,
}

impl TextLength {
    pub unsafe fn new(place: Address) -> Self {
        // SAFETY: the caller's promise.
        let length = unsafe { read::<i32>(place) };
        Self { place, in_c: length.saturating_add((length > 0).into()) }
    }

    pub fn raw(&mut self) -> Address {
        (&raw mut self.in_c).cast()
    }
}

impl Drop for TextLength {
    fn drop(&mut self) {
        // SAFETY: the promise made to `new`.
        unsafe { write(self.place, self.in_c - i32::from(self.in_c > 0)) };
    }
}

/// Only the root's arrays of strings are valid.
pub unsafe fn is_root(root: Address, comm: Address) -> bool {
    let mut rank = -1;
    // SAFETY: the caller's promise.
    unsafe { PMPI_Comm_rank(read(comm), (&raw mut rank).cast()) == 0 && rank == read(root) }
}

/// A count that is valid only at the root, and 0 elsewhere.
pub unsafe fn at_root(root: Address, comm: Address, count: Address) -> usize {
    // SAFETY: the caller's promise.
    unsafe { if is_root(root, comm) { read::<i32>(count).max(0) as usize } else { 0 } }
}

/// Strings or lists of them, and C's array of their addresses, which ends with null.
pub struct List<T> {
    _items: Vec<T>,
    addresses: Vec<Address>,
}

pub type Words = List<Text>;
pub type WordLists = List<Words>;

impl<T> List<T> {
    fn of(items: impl Iterator<Item = T>, raw: fn(&T) -> Address) -> Self {
        let items: Vec<_> = items.collect();
        Self { addresses: items.iter().map(raw).chain([null_mut()]).collect(), _items: items }
    }

    pub fn raw(&self) -> Address {
        if self.addresses.len() == 1 { null_mut() } else { self.addresses.as_ptr().cast_mut().cast() }
    }
}

impl Words {
    pub unsafe fn commands(first: Address, length: usize, count: usize) -> Self {
        // SAFETY: the caller's promise.
        Self::of((0..count).map(|at| unsafe { Text::new(first.byte_add(at * length), length) }), Text::raw)
    }

    pub unsafe fn arguments(first: Address, length: usize, is_root: bool) -> Self {
        // SAFETY: the caller's promise. A string of no length is blank.
        unsafe {
            Self::until_blank(first, if is_root && first != MPI_F_ARGV_NULL { length } else { 0 }, length)
        }
    }

    unsafe fn until_blank(first: Address, length: usize, step: usize) -> Self {
        // SAFETY: the caller's promise.
        let words = (0..).map(|at| unsafe { Text::new(first.byte_add(at * step), length) });
        Self::of(words.take_while(|word| word.0 != [0]), Text::raw)
    }
}

impl WordLists {
    /// Each command's arguments are a row of the array.
    pub unsafe fn new(first: Address, length: usize, count: usize) -> Self {
        let rows = 0..if first == MPI_F_ARGVS_NULL { 0 } else { count };
        // SAFETY: the caller's promise.
        let row = |at| unsafe { Words::until_blank(first.byte_add(at * length), length, count * length) };
        Self::of(rows.map(row), Words::raw)
    }
}
