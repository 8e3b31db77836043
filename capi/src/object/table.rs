//! The tables behind handles.
//!
//! A handle is a negative `int`, unlike every null handle. From the top its bits are: a one, the table's number (4),
//! the entry's generation (5) and the entry's index (22). An entry holds the handle that is live in it, so a look-up is two
//! loads and a comparison. An entry that has run through its generations rests until 1,024 others have, so a stale handle
//! is refused until some 32,000 more have been freed.

use std::alloc::{Layout, alloc_zeroed};
use std::cell::UnsafeCell;
use std::collections::VecDeque;
use std::fmt::Display;
use std::mem::MaybeUninit;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI32, AtomicPtr};

use lull_core::{CriticalSection, ProgramThreads};
use lull_core::{Error, ErrorKind, Result, fail};

const INDEX_BITS: u32 = 22;
const GENERATION_BITS: u32 = 5;
const CHUNK: usize = 1 << 12;
const GENERATIONS: i32 = ((1 << GENERATION_BITS) - 1) << INDEX_BITS;
const RESTING: usize = 1024;
const CAPACITY: usize = 1 << INDEX_BITS;

/// What a table holds. The numbers avoid 1, whose handles MPICH gives to predefined pairs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Class {
    Comm = 2,
    Datatype,
    Errhandler,
    File,
    Group,
    Info,
    Keyval,
    Message,
    Op,
    Request,
    Win,
    Session,
}

impl Class {
    /// Any thread may use some objects at any time. Others are too dear to make for a lock to matter.
    const fn always_locks(self) -> bool {
        matches!(self, Self::Errhandler | Self::Info | Self::Session | Self::Comm | Self::File | Self::Win)
    }
}

/// Objects by handle. Entries never move, so a look-up takes no lock.
pub struct Table<T> {
    class: Class,
    vacant: CriticalSection<Vacant, ProgramThreads>,
    chunks: [AtomicPtr<Entry<T>>; CAPACITY / CHUNK],
}

struct Vacant {
    /// The next handle of each entry that has been emptied.
    emptied: Vec<i32>,
    /// The same for entries whose generations start again, oldest first.
    resting: VecDeque<i32>,
    first_unused: usize,
}

impl Vacant {
    #[inline(always)]
    fn empty<T>(&mut self, entry: &Entry<T>, handle: i32) {
        entry.handle.store(0, Relaxed);
        let generation = handle.wrapping_add(1 << INDEX_BITS) & GENERATIONS;
        match handle & !GENERATIONS | generation {
            next if generation == 0 => self.resting.push_back(next),
            next => self.emptied.push(next),
        }
    }
}

struct Entry<T> {
    /// Zero when there is no value. Its `Release` store pairs with the `Acquire` load in `entry`.
    handle: AtomicI32,
    value: UnsafeCell<MaybeUninit<T>>,
}

// SAFETY: values are shared and moved between threads only as `T` allows.
unsafe impl<T: Send + Sync> Sync for Table<T> {}

impl<T> Table<T> {
    pub const fn new(class: Class) -> Self {
        let vacant = Vacant { emptied: Vec::new(), resting: VecDeque::new(), first_unused: 0 };
        Self {
            class,
            // SAFETY: the program makes one call at a time until its threads are enabled. That is not so for calls on
            // what always locks, and lull's own threads make and free no handle.
            vacant: unsafe { CriticalSection::new(vacant, class.always_locks()) },
            chunks: [const { AtomicPtr::new(std::ptr::null_mut()) }; CAPACITY / CHUNK],
        }
    }

    #[inline(always)]
    pub fn insert(&self, value: T) -> Result<i32> {
        self.insert_with(|_| value)
    }

    /// Adds a value that knows its own handle.
    #[inline(always)]
    pub fn insert_with(&self, make: impl FnOnce(i32) -> T) -> Result<i32> {
        self.try_insert_with(|handle| Ok(make(handle)))
    }

    /// Likewise, but making the value may fail. It is made only once it has a place, and straight into that.
    #[inline(always)]
    pub fn try_insert_with(&self, make: impl FnOnce(i32) -> Result<T>) -> Result<i32> {
        let handle = self.with_vacant(|vacant| vacant.emptied.pop().map_or_else(|| self.grow(vacant), Ok))?;
        let entry = self.place(handle).expect("a vacant handle has a chunk");
        match make(handle) {
            // SAFETY: the entry is empty, and its handle is this thread's alone.
            Ok(value) => unsafe { entry.value.get().cast::<T>().write(value) },
            Err(error) => {
                self.with_vacant(|vacant| vacant.emptied.push(handle));
                return Err(error);
            }
        }
        entry.handle.store(handle, Release);
        Ok(handle)
    }

    /// The object, until it is [removed](Self::remove).
    #[inline(always)]
    pub fn get(&self, handle: i64) -> Option<&T> {
        // SAFETY: the entry is live, and whoever removes it promises that the reference is out of use.
        self.entry(handle).map(|entry| unsafe { (*entry.value.get()).assume_init_ref() })
    }

    /// # Safety
    /// No reference that [`get`](Self::get) gave for this handle is used again. Other threads hold none, if the
    /// program frees no object during a call that uses it.
    #[inline(always)]
    pub unsafe fn remove(&self, handle: i64) -> Option<T> {
        self.with_vacant(
            #[inline(always)]
            |vacant| {
                let entry = self.entry(handle)?;
                vacant.empty(entry, handle as i32);
                // SAFETY: the entry was live, and no one can reuse it before the lock is released.
                Some(unsafe { (*entry.value.get()).assume_init_read() })
            },
        )
    }

    /// The error for a handle that is not in the table.
    #[cold]
    #[inline(never)]
    pub fn refuse(&self, handle: i64, name: impl Display, null: i64) -> Error {
        self.error(handle, &name, null)
    }

    fn error(&self, handle: i64, name: &dyn Display, null: i64) -> Error {
        let (kind, noun, null_name) = match self.class {
            Class::Comm => (ErrorKind::Comm, "a communicator", "MPI_COMM_NULL"),
            Class::Datatype => (ErrorKind::Type, "a datatype", "MPI_DATATYPE_NULL"),
            Class::Errhandler => (ErrorKind::Arg, "an error handler", "MPI_ERRHANDLER_NULL"),
            Class::File => (ErrorKind::File, "an open file", "MPI_FILE_NULL"),
            Class::Group => (ErrorKind::Group, "a group", "MPI_GROUP_NULL"),
            Class::Info => (ErrorKind::Info, "an info object", "MPI_INFO_NULL"),
            Class::Keyval => {
                (ErrorKind::Keyval, "an attribute key that the program made", "MPI_KEYVAL_INVALID")
            }
            Class::Message => (ErrorKind::Request, "a matched message", "MPI_MESSAGE_NULL"),
            Class::Op => (ErrorKind::Op, "an operation", "MPI_OP_NULL"),
            Class::Request => (ErrorKind::Request, "a request", "MPI_REQUEST_NULL"),
            Class::Win => (ErrorKind::Window, "a window", "MPI_WIN_NULL"),
            Class::Session => (ErrorKind::Session, "an open session", "MPI_SESSION_NULL"),
        };
        let bits = handle as i32;
        let was_ours = bits >> (INDEX_BITS + GENERATION_BITS)
            == self.first_handle() >> (INDEX_BITS + GENERATION_BITS)
            && bits as usize % CAPACITY < self.with_vacant(|vacant| vacant.first_unused);
        let value = match handle {
            _ if handle == null => null_name.to_owned(),
            _ if was_ours => format!("{bits:#x}, which has been freed"),
            _ => format!("{bits:#x}"),
        };
        crate::param::refuse(kind, name, value, noun)
    }

    fn first_handle(&self) -> i32 {
        i32::MIN | (self.class as i32) << (INDEX_BITS + GENERATION_BITS)
    }

    #[inline(always)]
    fn place(&self, handle: i32) -> Option<&Entry<T>> {
        let index = handle as usize % CAPACITY;
        let chunk = self.chunks[index / CHUNK].load(Acquire);
        // SAFETY: a chunk has `CHUNK` entries, and is never freed.
        (!chunk.is_null()).then(|| unsafe { &*chunk.add(index % CHUNK) })
    }

    #[inline(always)]
    fn entry(&self, handle: i64) -> Option<&Entry<T>> {
        self.place(handle as i32)
            .filter(|entry| handle < 0 && i64::from(entry.handle.load(Acquire)) == handle)
    }

    #[cold]
    fn grow(&self, vacant: &mut Vacant) -> Result<i32> {
        let index = vacant.first_unused;
        if (vacant.resting.len() > RESTING || index == CAPACITY)
            && let Some(rested) = vacant.resting.pop_front()
        {
            return Ok(rested);
        }
        if index == CAPACITY {
            fail!(
                Other,
                "all {CAPACITY} handles of type {:?} are in use; free those that are done with",
                self.class
            );
        }
        if index.is_multiple_of(CHUNK) {
            // SAFETY: the layout is not empty. Zeros are empty entries, and cost no memory until they are used.
            let chunk = unsafe { alloc_zeroed(Layout::new::<[Entry<T>; CHUNK]>()) };
            if chunk.is_null() {
                fail!(NoMem, "there is no memory for more handles of type {:?}", self.class);
            }
            self.chunks[index / CHUNK].store(chunk.cast(), Release);
        }
        vacant.first_unused += 1;
        Ok(self.first_handle() | index as i32)
    }

    #[inline(always)]
    fn with_vacant<R>(&self, change: impl FnOnce(&mut Vacant) -> R) -> R {
        change(&mut self.vacant.enter())
    }
}
