//! Memory that other ranks read and write without its owner's help.
//!
//! No reference to that memory is ever made, and every access is one of the core's atomic updates. So no two
//! accesses race, whatever the program does, and locks are only the program's means to group them.

use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::Range;

use super::comm::{Comm, named};
use super::data::element::Reducible;
use super::data::{Data, DataMut, Element, RecvStorage, Scalar, type_tag_of};
use super::op::sealed::Named;
use super::shared::{Shared, share};
use crate::Result;
use lull_core::fail;
use lull_core::rma::{CompletesBy, Flavour, INLINE, LockKind, Memory, Region, TargetBuf};
use lull_core::{Buffer, Builtin, Collective, Datatype, Info, Predefined, Request};
use parking_lot::ReentrantMutex;

/// An array of elements on each rank of a communicator, which all of them can reach. Each access is atomic.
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
pub struct Window<T: Element> {
    /// `None` only while it is being freed.
    raw: Option<lull_core::rma::Window>,
    /// One for each rank. The core lets a process ask for a rank's lock only once at a time.
    turns: Box<[ReentrantMutex<()>]>,
    /// Keeps the window on the thread that joined the job.
    comm: Comm,
    element: PhantomData<T>,
}

#[inline(always)]
fn place(rank: usize, index: usize, count: usize, datatype: &Datatype) -> TargetBuf<'_> {
    TargetBuf { rank, displacement: index.try_into().unwrap_or(isize::MAX), count, datatype }
}

/// An operator of [`op`](crate::op) that a target can apply to its elements without its program's help. All the numbers
/// of an element must have one type:
///
/// ```compile_fail,E0080
/// # let world = lull_mpi::init().unwrap();
/// world.window::<(f64, u32)>(1).unwrap().accumulate(&(0.5, 1), 0, 0, lull_mpi::op::Sum);
/// ```
pub trait Accumulator<T>: sealed::Accumulator<T> {}

impl<T: Reducible<O>, O: Named> Accumulator<T> for O {}

mod sealed {
    pub trait Accumulator<T> {
        const UPDATE: super::Update;
    }
}

/// An operation, and the type of the numbers that it is applied to.
type Update = (Builtin, Predefined);

const READ: Update = (Builtin::NoOp, Predefined::Byte);
const WRITE: Update = (Builtin::Replace, Predefined::Byte);

impl<T: Reducible<O>, O: Named> sealed::Accumulator<T> for O {
    const UPDATE: Update =
        (O::BUILTIN, T::WIRE_NUMBER.expect("a window accumulates only elements whose numbers have one type"));
}

#[inline(always)]
fn update_of<T, O: Accumulator<T>>(_: O) -> Update {
    O::UPDATE
}

/// Makes a window in which the caller has so many `T`s, of `unit` bytes each.
pub(super) fn open_window<T: Element>(
    comm: &Comm,
    flavour: Flavour,
    length: usize,
    unit: usize,
) -> Result<lull_core::rma::Window> {
    let (comm, own) = (comm.untyped(), [type_tag_of::<T>().signature, unit as u64]);
    let types = comm.progress().block_on(comm.call(Collective::Window).gather_all(own))?;
    if let Some(rank) = types.iter().position(|&other| other != own) {
        fail!(NotSame, "rank {rank} makes a window of another type than {}", std::any::type_name::<T>());
    }
    let region = Region { address: 0, size: length.saturating_mul(unit), unit };
    // SAFETY: the window allocates its own memory.
    unsafe { lull_core::rma::Window::new(comm, Memory { flavour, region }, &Info::new()) }
}

impl Comm {
    /// Makes a [`Window`] in which the caller has `length` elements, whose bits are zero. All ranks must call it, with
    /// the same type and any lengths. If some host lacks the memory, it fails on all of them.
    pub fn window<T: Element>(&self, length: usize) -> Result<Window<T>> {
        const { assert!(T::WIRE_SIZE > 0, "the elements of a window have at least one byte") };
        named("window", || {
            let raw = open_window::<T>(self, Flavour::Allocated, length, T::WIRE_SIZE)?;
            raw.lock_all(true)?;
            let turns = (0..self.size()).map(|_| ReentrantMutex::new(())).collect();
            Ok(Window { raw: Some(raw), turns, comm: self.clone(), element: PhantomData })
        })
    }
}

impl<T: Element> Window<T> {
    /// The same window, for any thread. A rank's threads take turns at holding another's lock.
    pub fn shared(self) -> Shared<Self> {
        // SAFETY: the core's window is for any thread, once threads are enabled.
        unsafe { share(&self.comm.clone(), self) }
    }

    #[inline]
    fn raw(&self) -> &lull_core::rma::Window {
        self.raw.as_ref().expect("only freeing takes it")
    }

    /// Returns once the buffers are no longer in use, even by a panic. Only one of them may be long.
    #[inline(always)]
    fn update(
        &self,
        (op, number): Update,
        operand: &Buffer,
        old: Option<&Buffer>,
        rank: usize,
        index: usize,
    ) -> Result<()> {
        let datatype = Datatype::predefined(number);
        let place = place(rank, index, old.unwrap_or(operand).size() / number.size(), &datatype);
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

    /// How many elements a rank has.
    pub fn length(&self, rank: usize) -> Result<usize> {
        named("length", || Ok(self.raw().region(rank)?.size / T::WIRE_SIZE))
    }

    /// Writes `data` to a rank's elements, from `index` on.
    #[inline]
    pub fn put<D: Data<Element = T> + ?Sized>(&self, data: &D, rank: usize, index: usize) -> Result<()> {
        named("put", || self.update(WRITE, &data.outgoing()?.buffer, None, rank, index))
    }

    /// Reads a range of a rank's elements.
    pub fn get(&self, rank: usize, range: Range<usize>) -> Result<Vec<T>> {
        named("get", || {
            let length = self.length(rank)?;
            if range.start > range.end || range.end > length {
                fail!(
                    RmaRange,
                    "{range:?} is no range of the {length} elements that rank {rank} has in the window"
                );
            }
            let mut storage = RecvStorage::new(range.len() * T::WIRE_SIZE)?;
            self.update(READ, &Buffer::EMPTY, Some(&storage.buffer()), rank, range.start)?;
            storage.finish()
        })
    }

    /// Fills `data` from a rank's elements, from `index` on.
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
            self.update(READ, &Buffer::EMPTY, Some(&into.buffer), rank, index)?;
            // SAFETY: the data is still borrowed.
            unsafe { into.finish(bytes) }
        })
    }

    /// Combines `data` into a rank's elements, from `index` on.
    #[inline]
    pub fn accumulate<D: Data<Element = T> + ?Sized>(
        &self,
        data: &D,
        rank: usize,
        index: usize,
        operator: impl Accumulator<T>,
    ) -> Result<()> {
        named("accumulate", || self.update(update_of(operator), &data.outgoing()?.buffer, None, rank, index))
    }

    /// Combines `value` into one element, and gives what that was before.
    #[inline]
    pub fn fetch_and_accumulate(
        &self,
        value: T,
        rank: usize,
        index: usize,
        operator: impl Accumulator<T>,
    ) -> Result<T> {
        named("fetch_and_accumulate", || self.fetch(update_of(operator), value, rank, index))
    }

    /// Replaces one element, and gives what it was before.
    #[inline]
    pub fn swap(&self, value: T, rank: usize, index: usize) -> Result<T> {
        named("swap", || self.fetch(WRITE, value, rank, index))
    }

    #[inline]
    fn fetch(&self, update: Update, value: T, rank: usize, index: usize) -> Result<T> {
        let mut old = RecvStorage::<T>::new(T::WIRE_SIZE)?;
        if T::WIRE_SIZE <= INLINE {
            self.update(update, &value.outgoing()?.buffer, Some(&old.buffer()), rank, index)?;
        } else {
            // Only the answer shows that the operand has gone, so a panic meanwhile must leak it.
            // SAFETY: the value is borrowed.
            let operand = ManuallyDrop::new(unsafe { value.span().copied() }?);
            let result = self.update(update, &operand.buffer, Some(&old.buffer()), rank, index);
            drop(ManuallyDrop::into_inner(operand));
            result?;
        }
        old.finish()
    }

    /// Replaces one integer by `new` if it equals `expected`, and gives what it was before.
    #[inline]
    pub fn compare_and_swap(&self, mut expected: T, mut new: T, rank: usize, index: usize) -> Result<T>
    where
        T: Scalar + Eq,
    {
        named("compare_and_swap", || {
            let (mut old, datatype) = (new, T::DATATYPE.into());
            let place = place(rank, index, 1, &datatype);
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
        let _turn = self.turns.get(rank).map(ReentrantMutex::lock);
        named("lock", || self.raw().acquire(rank, kind))?;
        let _unlock = Unlock(self.raw(), rank, kind);
        work()
    }

    /// Waits until all ranks have called it, and gives the memory back.
    pub fn free(mut self) -> Result<()> {
        named("free", || self.raw.take().map_or(Ok(()), lull_core::rma::Window::free))
    }
}

impl<T: Element> Drop for Window<T> {
    fn drop(&mut self) {
        if let Some(raw) = self.raw.as_ref().filter(|_| !std::thread::panicking()) {
            let _only_dynamic_windows_fail = raw.flush_all(false);
        }
    }
}

impl<T: Element> std::fmt::Debug for Window<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let length = self.raw().own().size / T::WIRE_SIZE;
        f.debug_struct("Window").field("ranks", &self.raw().ranks()).field("length", &length).finish()
    }
}
