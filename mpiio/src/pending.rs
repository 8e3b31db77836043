//! Reads and writes that go on in the background.

use std::fmt;
use std::mem::ManuallyDrop;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use lull_core::{Buffer, Completion};
use lull_mpi::__private::wire::{Incoming, Span};
use lull_mpi::__private::{AsyncRequest, named};
use lull_mpi::{Element, Result};
use parking_lot::Mutex;

use crate::File;
use crate::raw::{Direction, Operation};
use crate::runtime::{RawFile, Request};

/// A read or write that goes on in the background, and owns its buffer meanwhile. [`wait`](Self::wait) for it, or
/// `.await` it on any executor.
///
/// ```
/// use lull_mpiio::File;
///
/// #[tokio::main(flavor = "current_thread")]
/// async fn main() -> lull_mpi::Result<()> {
///     let world = lull_mpi::init()?;
///     let path = std::env::temp_dir().join(format!("pending-{}", std::process::id()));
///     let file = File::options().read(true).write(true).create(true).delete_on_close(true).open(&world, &path)?;
///     let at = 800 * world.rank() as u64;
///     let buffer = file.start_write(at, vec![0.5; 100])?.await?;
///     assert_eq!(file.start_read(at, buffer)?.await?, [0.5; 100]);
///     file.close()
/// }
/// ```
///
/// Dropping it never waits, and does not stop it. [`File::sync`] and [`File::close`] wait for it then, and report a
/// write that has failed.
#[must_use]
pub struct Pending<'file, T: Element> {
    file: &'file RawFile,
    orphans: &'file Orphans,
    direction: Direction,
    /// `None` once it has given its result.
    in_flight: Option<(AsyncRequest, ManuallyDrop<IoBuffer<T>>)>,
}

/// The memory of an operation. It is leaked if it may still be in use.
struct IoBuffer<T> {
    elements: Vec<T>,
    /// The elements' own bytes, or a copy of them.
    bytes: Incoming<T>,
}

/// Operations whose handles were dropped, and their memory.
#[derive(Default)]
pub(crate) struct Orphans(Mutex<Vec<Orphan>>);

struct Orphan(Request, Direction, ManuallyDrop<Box<dyn Send>>);

/// Stores the whole elements among the bytes that were read, and says how many there are.
///
/// # Safety
/// The elements are still valid for writing.
pub(crate) unsafe fn store_read<T: Element>(into: Incoming<T>, bytes: usize) -> Result<usize> {
    let count = bytes.checked_div(T::WIRE_SIZE).unwrap_or(0);
    // SAFETY: the caller's promise.
    unsafe { into.finish(count * T::WIRE_SIZE) }.map(|()| count)
}

impl<'file, T: Element> Pending<'file, T> {
    pub(crate) fn start(
        file: &'file File,
        direction: Direction,
        mut elements: Vec<T>,
        operation: impl FnOnce(Result<&Buffer>) -> Operation,
    ) -> Result<Self> {
        file.orphans.reap(file.raw());
        // SAFETY: the elements are neither touched nor freed before the request is done, and a call that fails here
        // never uses them.
        unsafe {
            let bytes = Span::of_mut(&mut elements).updated_run();
            let operation = operation(bytes.as_ref().map(|bytes| &bytes.buffer).map_err(Clone::clone));
            let request = AsyncRequest::start(&file.comm, || file.raw().start(operation))?;
            let in_flight = Some((request, ManuallyDrop::new(IoBuffer { elements, bytes: bytes? })));
            Ok(Self { file: file.raw(), orphans: &file.orphans, direction, in_flight })
        }
    }

    /// Whether [`wait`](Self::wait) would return at once.
    pub fn is_done(&self) -> bool {
        self.in_flight.as_ref().is_none_or(|(started, _)| started.request.test().is_some())
    }

    /// Blocks the thread until it is done, and gives back the buffer.
    pub fn wait(mut self) -> Result<Vec<T>> {
        let (started, buffer) = self.in_flight.take().expect("the operation has given its result already");
        named("wait", || self.finish(started.request.wait(), buffer))
    }

    fn finish(&self, completion: Completion, buffer: ManuallyDrop<IoBuffer<T>>) -> Result<Vec<T>> {
        let IoBuffer { mut elements, bytes } = ManuallyDrop::into_inner(buffer);
        let moved = completion.into_result()?.bytes;
        if self.direction == Direction::Read {
            // SAFETY: they are the elements that the bytes stand for.
            let count = unsafe { store_read(bytes, moved) }?;
            elements.truncate(count);
        }
        Ok(elements)
    }
}

impl<T: Element> Unpin for Pending<'_, T> {}

impl<T: Element> Future for Pending<'_, T> {
    type Output = Result<Vec<T>>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let (started, _) = self.in_flight.as_mut().expect("the operation has given its result already");
        let result = ready!(started.poll(context)).and_then(|completion| {
            let (_, buffer) = self.in_flight.take().expect("it has just finished");
            self.finish(completion, buffer)
        });
        let name = if self.direction == Direction::Read { "read" } else { "write" };
        Poll::Ready(result.map_err(|error| error.during(name)))
    }
}

impl<T: Element> Drop for Pending<'_, T> {
    fn drop(&mut self) {
        if let Some((started, buffer)) = self.in_flight.take() {
            let buffer = ManuallyDrop::new(Box::new(ManuallyDrop::into_inner(buffer)) as _);
            self.orphans.0.lock().push(Orphan(started.request, self.direction, buffer));
            self.orphans.reap(self.file);
        }
    }
}

impl<T: Element> fmt::Debug for Pending<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Pending").field(&self.direction).field(&self.file.path()).finish()
    }
}

impl Orphans {
    /// Frees the oldest ones, as far as they are done.
    fn reap(&self, file: &RawFile) {
        let mut list = self.0.lock();
        let done = list.iter().take_while(|orphan| orphan.0.peek().is_some()).count();
        list.drain(..done).for_each(|orphan| orphan.bury(file));
    }

    /// Waits for them all.
    pub fn wait(&self, file: &RawFile) {
        let all = std::mem::take(&mut *self.0.lock());
        all.into_iter().for_each(|orphan| orphan.bury(file));
    }
}

impl Orphan {
    fn bury(self, file: &RawFile) {
        let Self(request, direction, buffer) = self;
        let error = request.wait().error;
        drop(ManuallyDrop::into_inner(buffer));
        error.filter(|_| direction == Direction::Write).into_iter().for_each(|error| file.note_loss(error));
    }
}
