//! Memory that other ranks read and write without its owner's help.
//!
//! No reference to that memory is ever made, and every access is one of the core's atomic updates. So no two
//! accesses race, whatever the program does, and locks are only the program's means to group them.

use std::marker::PhantomData;
use std::ops::Range;

use super::comm::{Comm, named};
use super::data::{Data, DataMut, RecvStorage, Scalar};
use super::op::{self, Operator};
use crate::Result;
use lull_core::fail;
use lull_core::rma::{CompletesBy, Flavour, INLINE, LockKind, Memory, Region, TargetBuf};
use lull_core::{Buffer, Builtin, Datatype, Info, Request};

/// An array of numbers on each rank of a communicator, which all of them can reach. Each access is atomic.
///
/// Within a host an access is a plain copy. Between hosts it goes on while the target computes or sleeps. One rank's
/// accesses to a target take effect in order. Others are sure to see a write after [`flush`](Self::flush) or
/// [`fence`](Self::fence).
///
/// ```
/// use lull_mpi::op::Sum;
///
/// let world = lull_mpi::init()?;
/// let counter = world.window::<u64>(if world.rank() == 0 { 1 } else { 0 })?;
/// // Whichever rank is free takes the next task.
/// while let task @ ..100 = counter.fetch_and_accumulate(1, 0, 0, Sum)? {
///     println!("rank {} does task {task}", world.rank());
/// }
/// counter.free()?;
/// # Ok::<(), lull_mpi::Error>(())
/// ```
///
/// Dropping a window cannot wait for the other ranks, so it leaves the memory open to them until the job ends.
/// [`free`](Self::free) gives it back.
pub struct Window<T: Scalar> {
    /// `None` only while it is being freed.
    raw: Option<lull_core::rma::Window>,
    datatype: Datatype,
    /// Keeps the window on the thread that joined the job.
    _comm: Comm,
    number: PhantomData<T>,
}

/// An operator of [`op`] that a target can apply to its numbers without its program's help.
pub trait Accumulator<T>: sealed::Accumulator {}

impl<T, O: Operator<T> + sealed::Accumulator> Accumulator<T> for O {}

mod sealed {
    pub trait Accumulator {
        fn code(self) -> lull_core::Builtin;
    }
}

macro_rules! accumulators {
    ($($name:ident = $builtin:ident),*) => {$(
        impl sealed::Accumulator for op::$name {
            #[inline]
            fn code(self) -> Builtin {
                Builtin::$builtin
            }
        }
    )*};
}

accumulators!(Sum = Sum, Product = Prod, Min = Min, Max = Max, BitAnd = Band, BitOr = Bor, BitXor = Bxor);

impl Comm {
    /// Makes a [`Window`] in which the caller has `length` zeroes. All ranks must call it, with the same type and any
    /// lengths. If some host lacks the memory, it fails on all of them.
    pub fn window<T: Scalar>(&self, length: usize) -> Result<Window<T>> {
        named("window", || {
            let datatype = T::DATATYPE;
            let region =
                Region { address: 0, size: length.saturating_mul(size_of::<T>()), unit: size_of::<T>() };
            let types = self
                .untyped()
                .progress()
                .block_on(self.untyped().call(lull_core::Collective::Window).gather_all(datatype as u8))?;
            if let Some(rank) = types.iter().position(|&other| other != datatype as u8) {
                fail!(
                    NotSame,
                    "rank {rank} makes a window of another type than {}",
                    std::any::type_name::<T>()
                );
            }
            // SAFETY: the window allocates its own memory.
            let raw = unsafe {
                lull_core::rma::Window::new(
                    self.untyped(),
                    Memory { flavour: Flavour::Allocated, region },
                    &Info::new(),
                )
            }?;
            raw.lock_all(true)?;
            Ok(Window { raw: Some(raw), datatype: datatype.into(), _comm: self.clone(), number: PhantomData })
        })
    }
}

impl<T: Scalar> Window<T> {
    #[inline]
    fn raw(&self) -> &lull_core::rma::Window {
        self.raw.as_ref().expect("only freeing takes it")
    }

    #[inline]
    fn place(&self, rank: usize, index: usize, bytes: usize) -> TargetBuf<'_> {
        let displacement = index.try_into().unwrap_or(isize::MAX);
        TargetBuf { rank, displacement, count: bytes / size_of::<T>(), datatype: &self.datatype }
    }

    /// Returns once the buffers are no longer in use, even by a panic. Only one of them may be long.
    #[inline]
    fn update(
        &self,
        op: Builtin,
        operand: &Buffer,
        old: Option<&Buffer>,
        rank: usize,
        index: usize,
    ) -> Result<()> {
        let place = self.place(rank, index, old.unwrap_or(operand).size());
        let may_batch = old.is_none() && operand.size() <= INLINE;
        let completes_by = if may_batch { CompletesBy::Epoch } else { CompletesBy::Request };
        // SAFETY: the callers borrow the buffers. A short operand is copied at once, and the request covers the rest.
        self.finish(unsafe { self.raw().accumulate(op, operand, old, &place, completes_by) }?);
        Ok(())
    }

    #[inline]
    fn finish(&self, request: Option<Request>) {
        request.map_or_else(|| self.raw().tick(), |request| _ = request.wait_or_detach());
    }

    /// How many numbers a rank has.
    pub fn length(&self, rank: usize) -> Result<usize> {
        named("length", || Ok(self.raw().region(rank)?.size / size_of::<T>()))
    }

    /// Writes `data` to a rank's numbers, from `index` on.
    #[inline]
    pub fn put<D: Data<Element = T> + ?Sized>(&self, data: &D, rank: usize, index: usize) -> Result<()> {
        named("put", || self.update(Builtin::Replace, &data.outgoing()?.buffer, None, rank, index))
    }

    /// Reads a range of a rank's numbers.
    pub fn get(&self, rank: usize, range: Range<usize>) -> Result<Vec<T>> {
        named("get", || {
            let length = self.length(rank)?;
            if range.start > range.end || range.end > length {
                fail!(
                    RmaRange,
                    "{range:?} is no range of the {length} numbers that rank {rank} has in the window"
                );
            }
            let mut storage = RecvStorage::new(range.len() * size_of::<T>())?;
            self.update(Builtin::NoOp, &Buffer::EMPTY, Some(&storage.buffer()), rank, range.start)?;
            storage.finish()
        })
    }

    /// Fills `data` from a rank's numbers, from `index` on.
    #[inline]
    pub fn get_into<D: DataMut<Element = T> + ?Sized>(
        &self,
        data: &mut D,
        rank: usize,
        index: usize,
    ) -> Result<()> {
        named("get", || {
            let into = data.span_mut().incoming()?;
            let bytes = into.buffer.size();
            self.update(Builtin::NoOp, &Buffer::EMPTY, Some(&into.buffer), rank, index)?;
            // SAFETY: the data is still borrowed.
            unsafe { into.finish(bytes) }
        })
    }

    /// Combines `data` into a rank's numbers, from `index` on.
    #[inline]
    pub fn accumulate<D: Data<Element = T> + ?Sized>(
        &self,
        data: &D,
        rank: usize,
        index: usize,
        operator: impl Accumulator<T>,
    ) -> Result<()> {
        named("accumulate", || self.update(operator.code(), &data.outgoing()?.buffer, None, rank, index))
    }

    /// Combines `value` into one number, and gives what that was before.
    #[inline]
    pub fn fetch_and_accumulate(
        &self,
        value: T,
        rank: usize,
        index: usize,
        operator: impl Accumulator<T>,
    ) -> Result<T> {
        named("fetch_and_accumulate", || self.fetch(operator.code(), value, rank, index))
    }

    /// Replaces one number, and gives what it was before.
    #[inline]
    pub fn swap(&self, value: T, rank: usize, index: usize) -> Result<T> {
        named("swap", || self.fetch(Builtin::Replace, value, rank, index))
    }

    #[inline]
    fn fetch(&self, op: Builtin, value: T, rank: usize, index: usize) -> Result<T> {
        let mut old = value;
        self.update(op, &value.outgoing()?.buffer, Some(&old.memory()), rank, index).map(|()| old)
    }

    /// Replaces one integer by `new` if it equals `expected`, and gives what it was before.
    #[inline]
    pub fn compare_and_swap(&self, mut expected: T, mut new: T, rank: usize, index: usize) -> Result<T>
    where
        T: Eq,
    {
        named("compare_and_swap", || {
            let (mut old, place) = (new, self.place(rank, index, size_of::<T>()));
            let items = [&raw mut new, &raw mut expected, &raw mut old].map(<*mut T>::cast);
            // SAFETY: each is one item, and the request is waited for or detached.
            self.finish(unsafe { self.raw().compare_and_swap(items, &place, CompletesBy::Request) }?);
            Ok(old)
        })
    }

    /// Waits until the caller's writes to a rank have taken effect.
    #[inline]
    pub fn flush(&self, rank: usize) -> Result<()> {
        named("flush", || self.raw().flush(rank))
    }

    /// Waits until all ranks have called it, and all their writes have taken effect.
    pub fn fence(&self) -> Result<()> {
        named("fence", || self.raw().settle())
    }

    /// Runs `work` while no other rank holds the lock of `rank`, and flushes the writes to that rank before letting
    /// go. The lock keeps out only those who ask for it, and a caller that asks twice waits for ever.
    pub fn with_lock<R>(&self, rank: usize, work: impl FnOnce() -> Result<R>) -> Result<R> {
        self.holding(rank, LockKind::Exclusive, work)
    }

    /// Like [`with_lock`](Self::with_lock), but other callers of this function may hold the lock too.
    pub fn with_shared_lock<R>(&self, rank: usize, work: impl FnOnce() -> Result<R>) -> Result<R> {
        self.holding(rank, LockKind::Shared, work)
    }

    fn holding<R>(&self, rank: usize, kind: LockKind, work: impl FnOnce() -> Result<R>) -> Result<R> {
        struct Unlock<'a>(&'a lull_core::rma::Window, usize, LockKind);
        impl Drop for Unlock<'_> {
            fn drop(&mut self) {
                let _only_dynamic_windows_fail = self.0.release(self.1, self.2);
            }
        }
        named("lock", || self.raw().acquire(rank, kind))?;
        let _unlock = Unlock(self.raw(), rank, kind);
        work()
    }

    /// Waits until all ranks have called it, and gives the memory back.
    pub fn free(mut self) -> Result<()> {
        named("free", || self.raw.take().map_or(Ok(()), lull_core::rma::Window::free))
    }
}

impl<T: Scalar> Drop for Window<T> {
    fn drop(&mut self) {
        if let Some(raw) = self.raw.as_ref().filter(|_| !std::thread::panicking()) {
            let _only_dynamic_windows_fail = raw.flush_all(false);
        }
    }
}

impl<T: Scalar> std::fmt::Debug for Window<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let length = self.raw().own().size / size_of::<T>();
        f.debug_struct("Window").field("ranks", &self.raw().ranks()).field("length", &length).finish()
    }
}
