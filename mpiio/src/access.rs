//! Reading and writing.

use std::mem::ManuallyDrop;
use std::thread;

use lull_mpi::raw::coll::Place;
use lull_mpi::raw::{Buffer, Request, named, readable, scalar_type, writable};
use lull_mpi::{Data, Element, Result};

use crate::File;
use crate::raw::{self, Direction, Memory, Operation, Scope};

/// Where in the view a read or write starts. A plain `u64` is an offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum At {
    /// So many bytes in.
    Offset(u64),
    /// At this rank's own file pointer, which moves on.
    Own,
    /// At the pointer that all ranks share, which moves on. In a collective call they take turns in rank order.
    Shared,
}

impl From<u64> for At {
    fn from(offset: u64) -> Self {
        Self::Offset(offset)
    }
}

/// The collective forms of a file's reads and writes, which turn many small pieces into few large ones.
#[derive(Clone, Copy, Debug)]
pub struct Collective<'file>(Door<'file>);

#[derive(Clone, Copy, Debug)]
struct Door<'file> {
    file: &'file File,
    scope: Scope,
}

/// A read or write that goes on in the background, and owns its buffer meanwhile.
///
/// Dropping it waits, and leaves the report of a failed write to [`File::sync`] and [`File::close`].
#[must_use]
pub struct Pending<'file, T> {
    file: &'file File,
    direction: Direction,
    /// `None` once it has been waited for.
    request: Option<Request>,
    /// Leaked if it may still be in use.
    data: ManuallyDrop<Vec<T>>,
}

impl<'file> Door<'file> {
    fn operation<T: Element>(self, direction: Direction, at: At, bytes: &Buffer) -> Operation {
        let at = match at {
            At::Offset(offset) => raw::At::Offset(offset.try_into().unwrap_or(i64::MAX)),
            At::Own => raw::At::Individual,
            At::Shared => raw::At::Shared,
        };
        let (base, scalar) = (Place(bytes.contiguous().expect("slices are contiguous")), scalar_type::<T>());
        let memory = Memory { base, count: bytes.size() / scalar.size(), datatype: scalar.into() };
        Operation { direction, at, scope: self.scope, memory }
    }

    fn read<D: Data + ?Sized>(self, at: At, into: &mut D) -> Result<usize> {
        let operation = self.operation::<D::Element>(Direction::Read, at, &writable(into));
        // SAFETY: the data is borrowed until the call returns, and any bytes are valid for it.
        named("read", || unsafe { self.file.raw().run(operation) }.map(elements::<D::Element>))
    }

    fn write<D: Data + ?Sized>(self, at: At, data: &D) -> Result<()> {
        let operation = self.operation::<D::Element>(Direction::Write, at, &readable(data));
        // SAFETY: the data is borrowed until the call returns.
        named("write", || unsafe { self.file.raw().run(operation) }.map(drop))
    }

    fn start<T: Element>(self, direction: Direction, at: At, mut data: Vec<T>) -> Result<Pending<'file, T>> {
        let operation = self.operation::<T>(direction, at, &writable(&mut data));
        let name = if direction == Direction::Read { "start_read" } else { "start_write" };
        // SAFETY: `Pending` neither touches nor frees the elements before the request is done, and a call that fails
        // here never uses them.
        let request = named(name, || unsafe { self.file.raw().start(operation) })?;
        Ok(Pending { file: self.file, direction, request: Some(request), data: ManuallyDrop::new(data) })
    }
}

fn elements<T>(bytes: usize) -> usize {
    bytes.checked_div(size_of::<T>()).unwrap_or(0)
}

impl File {
    fn independent(&self) -> Door<'_> {
        Door { file: self, scope: Scope::Independent }
    }

    /// The forms of reading and writing in which all ranks take part.
    pub fn collective(&self) -> Collective<'_> {
        Collective(Door { file: self, scope: Scope::Collective })
    }

    /// Fills `into` unless the file ends first, and says how many whole elements it read.
    pub fn read<D: Data + ?Sized>(&self, at: impl Into<At>, into: &mut D) -> Result<usize> {
        self.independent().read(at.into(), into)
    }

    /// Writes all of `data`.
    pub fn write<D: Data + ?Sized>(&self, at: impl Into<At>, data: &D) -> Result<()> {
        self.independent().write(at.into(), data)
    }

    /// Starts to fill `into`. Waiting gives it back, cut to what was read.
    pub fn start_read<T: Element>(&self, at: impl Into<At>, into: Vec<T>) -> Result<Pending<'_, T>> {
        self.independent().start(Direction::Read, at.into(), into)
    }

    /// Starts to write `data`. Waiting gives it back.
    pub fn start_write<T: Element>(&self, at: impl Into<At>, data: Vec<T>) -> Result<Pending<'_, T>> {
        self.independent().start(Direction::Write, at.into(), data)
    }
}

impl<'file> Collective<'file> {
    /// [`File::read`], by all ranks.
    pub fn read<D: Data + ?Sized>(self, at: impl Into<At>, into: &mut D) -> Result<usize> {
        self.0.read(at.into(), into)
    }

    /// [`File::write`], by all ranks.
    pub fn write<D: Data + ?Sized>(self, at: impl Into<At>, data: &D) -> Result<()> {
        self.0.write(at.into(), data)
    }

    /// [`File::start_read`], by all ranks. At the shared pointer it waits until all have called it.
    pub fn start_read<T: Element>(self, at: impl Into<At>, into: Vec<T>) -> Result<Pending<'file, T>> {
        self.0.start(Direction::Read, at.into(), into)
    }

    /// [`File::start_write`], by all ranks. At the shared pointer it waits until all have called it.
    pub fn start_write<T: Element>(self, at: impl Into<At>, data: Vec<T>) -> Result<Pending<'file, T>> {
        self.0.start(Direction::Write, at.into(), data)
    }
}

impl<T> Pending<'_, T> {
    /// Whether [`wait`](Self::wait) would return at once.
    pub fn is_done(&self) -> bool {
        self.request.as_ref().is_none_or(|request| request.test().is_some())
    }

    /// Waits until it is done, and gives back the buffer.
    pub fn wait(mut self) -> Result<Vec<T>> {
        named("wait", || self.finish())
    }

    fn finish(&mut self) -> Result<Vec<T>> {
        let Some(request) = self.request.take() else { return Ok(Vec::new()) };
        let outcome = request.wait();
        let mut data = std::mem::take(&mut *self.data);
        let bytes = outcome.into_result()?.bytes;
        if self.direction == Direction::Read {
            data.truncate(elements::<T>(bytes));
        }
        Ok(data)
    }
}

impl<T> Drop for Pending<'_, T> {
    fn drop(&mut self) {
        if !thread::panicking()
            && let Err(error) = self.finish()
            && self.direction == Direction::Write
        {
            self.file.raw().note_loss(error);
        }
    }
}
