//! Communicators, and their blocking point-to-point calls.

use std::fmt;
use std::rc::Rc;

use super::data::{Data, Element, Value, readable, writable, zeroes};
use super::session::Session;
use super::world::World;
use crate::raw::{self, Outcome, Pattern, SendMode};
use crate::{Result, fail};

/// Ranks that talk among themselves, apart from all other traffic.
///
/// Of two messages from one rank that a receive accepts, it takes the one sent first. A clone is the same
/// communicator; [`duplicate`](Self::duplicate) makes a separate one. It stays on the thread that called
/// [`init`](crate::init).
#[derive(Clone)]
pub struct Comm {
    raw: raw::Comm,
    session: Rc<Session>,
}

/// The wildcard that accepts every source, or every tag.
#[derive(Clone, Copy, Debug)]
pub struct Any;

/// Which sender a receive accepts: a rank, or [`Any`].
pub trait Source: sealed::Choice<usize> {}
impl Source for usize {}
impl Source for Any {}

/// Which tag a receive accepts: an `i32` from 0 up, or [`Any`].
pub trait Tag: sealed::Choice<i32> {}
impl Tag for i32 {}
impl Tag for Any {}

mod sealed {
    pub trait Choice<T> {
        fn one(self) -> Option<T>;
    }

    impl Choice<usize> for usize {
        fn one(self) -> Option<usize> {
            Some(self)
        }
    }

    impl Choice<i32> for i32 {
        fn one(self) -> Option<i32> {
            Some(self)
        }
    }

    impl<T> Choice<T> for super::Any {
        fn one(self) -> Option<T> {
            None
        }
    }
}

#[inline]
pub(super) fn pattern(from: impl Source, tag: impl Tag) -> Pattern {
    Pattern { source: from.one(), tag: tag.one() }
}

/// Who sent a message, with which tag, and how long it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status(raw::Status);

impl Status {
    /// The sender's rank.
    pub fn source(&self) -> usize {
        self.0.source as usize
    }

    /// The message's tag.
    pub fn tag(&self) -> i32 {
        self.0.tag
    }

    /// The message's size in bytes.
    pub fn bytes(&self) -> usize {
        self.0.bytes
    }

    /// How many whole elements of type `T` the message holds.
    pub fn count<T: Element>(&self) -> usize {
        self.bytes().checked_div(size_of::<T>()).unwrap_or(0)
    }

    /// The status of a receive of `T`s, if it succeeded and ended on an element's edge.
    #[inline]
    pub(super) fn of<T: Element>(outcome: Outcome) -> Result<Self> {
        let status = Self(outcome.into_result()?);
        if status.count::<T>() * size_of::<T>() != status.bytes() {
            return status.refuse::<T>("a whole number of");
        }
        Ok(status)
    }

    #[cold]
    fn refuse<T>(self, amount: &str) -> Result<Self> {
        let (source, bytes, name) = (self.source(), self.bytes(), std::any::type_name::<T>());
        fail!(Type, "the message from rank {source} has {bytes} bytes, which is not {amount} {name}")
    }
}

/// Runs the body of a call, and names the call in its error and to the launcher.
#[inline(always)]
pub fn named<T>(operation: &'static str, body: impl FnOnce() -> Result<T>) -> Result<T> {
    raw::insight::enter(operation);
    let result = body();
    raw::insight::leave();
    result.map_err(|error| error.during(operation))
}

impl Comm {
    pub(super) fn new(raw: raw::Comm, session: Rc<Session>) -> Self {
        Self { raw, session }
    }

    /// The untyped communicator, for lull's own crates. It must not reach another thread unless threads are enabled.
    #[doc(hidden)]
    #[inline]
    pub fn raw(&self) -> &raw::Comm {
        &self.raw
    }

    /// This process's rank, from 0.
    #[inline]
    pub fn rank(&self) -> usize {
        self.raw.rank()
    }

    /// The number of ranks.
    #[inline]
    pub fn size(&self) -> usize {
        self.raw.size()
    }

    /// The communicator of all the job's ranks.
    pub fn world(&self) -> World {
        World(self.sibling(self.raw.runtime().world().clone()))
    }

    fn sibling(&self, raw: raw::Comm) -> Self {
        Self::new(raw, self.session.clone())
    }

    /// Makes a communicator of the same ranks whose messages stay apart from this one's. All ranks must call it.
    pub fn duplicate(&self) -> Result<Self> {
        named("duplicate", || Ok(self.sibling(self.raw.runtime().block_on(self.raw.dup())?)))
    }

    /// Makes a communicator for each colour, and gives the caller's. Its ranks are ordered by `key`, and then as
    /// they are here. All ranks must call it.
    ///
    /// ```
    /// # let world = lull_mpi::init()?;
    /// let row = world.split(world.rank() / 4, 0)?;
    /// assert_eq!(row.rank(), world.rank() % 4);
    /// # Ok::<(), lull_mpi::Error>(())
    /// ```
    pub fn split(&self, colour: usize, key: i64) -> Result<Self> {
        named("split", || {
            let raw = self.raw.runtime().block_on(self.raw.split(Some(colour as i64), key))?;
            Ok(self.sibling(raw.expect("a rank with a colour gets a communicator")))
        })
    }

    /// Sends a message. A small one returns at once; a large one waits until it has been received.
    #[inline]
    pub fn send<D: Data + ?Sized>(&self, data: &D, to: usize, tag: i32) -> Result<()> {
        // SAFETY: the data is borrowed until the call returns.
        named("send", || unsafe { self.raw.send(&readable(data), to, tag, SendMode::Standard) })
    }

    /// Sends a message, and waits until a receive has matched it.
    pub fn send_synchronous<D: Data + ?Sized>(&self, data: &D, to: usize, tag: i32) -> Result<()> {
        // SAFETY: the data is borrowed until the call returns.
        named("send_synchronous", || unsafe {
            self.raw.send(&readable(data), to, tag, SendMode::Synchronous)
        })
    }

    /// Receives a number, an array, or a `Vec` of whatever length was sent.
    ///
    /// ```
    /// # let world = lull_mpi::init()?;
    /// use lull_mpi::Any;
    ///
    /// world.send(&[1.5, 2.5], 0, 7)?;
    /// let (numbers, status) = world.receive::<Vec<f64>>(Any, Any)?;
    /// assert_eq!((numbers, status.source(), status.tag()), (vec![1.5, 2.5], 0, 7));
    /// # Ok::<(), lull_mpi::Error>(())
    /// ```
    #[inline]
    pub fn receive<V: Value>(&self, from: impl Source, tag: impl Tag) -> Result<(V, Status)> {
        named("receive", || match V::LENGTH {
            Some(length) => {
                let mut value = zeroes::<V>(length)?;
                let status = self.receive_into(&mut value, from, tag)?;
                if status.bytes() < size_of::<V>() {
                    status.refuse::<V>("one")?;
                }
                Ok((value, status))
            }
            None => {
                // The message stays where it is if there is no memory for it.
                let found = Status(self.raw.probe(pattern(from, tag))?);
                let mut value = zeroes::<V>(found.bytes().div_ceil(size_of::<V::Element>().max(1)))?;
                let status = self.receive_into(&mut value, found.source(), found.tag())?;
                Ok((value, status))
            }
        })
    }

    /// Receives into the start of `into`. A shorter message leaves the rest as it was. A longer one is an error of
    /// kind [`Truncate`](crate::ErrorKind::Truncate), and is gone.
    #[inline]
    pub fn receive_into<D: Data + ?Sized>(
        &self,
        into: &mut D,
        from: impl Source,
        tag: impl Tag,
    ) -> Result<Status> {
        named("receive_into", || {
            // SAFETY: the data is borrowed until the call returns, and any bytes are valid for it.
            Status::of::<D::Element>(unsafe { self.raw.receive(writable(into), pattern(from, tag)) }?)
        })
    }

    /// Sends one message and receives another at the same time, so that ranks which do this in a ring do not
    /// deadlock.
    #[inline]
    pub fn send_receive<S: Data + ?Sized, R: Data + ?Sized>(
        &self,
        (data, to, send_tag): (&S, usize, i32),
        (into, from, tag): (&mut R, impl Source, impl Tag),
    ) -> Result<Status> {
        named("send_receive", || {
            // SAFETY: both are borrowed until the call returns, and any bytes are valid for `into`.
            let outcome = unsafe {
                self.raw.exchange(&readable(data), to, send_tag, writable(into), pattern(from, tag))
            };
            Status::of::<R::Element>(outcome?)
        })
    }

    /// Waits for a message, and describes it without receiving it.
    pub fn probe(&self, from: impl Source, tag: impl Tag) -> Result<Status> {
        named("probe", || self.raw.probe(pattern(from, tag)).map(Status))
    }

    /// Describes a message if one has arrived. A loop that does nothing else yields its core to those who want it,
    /// except in [`WaitMode::Poll`](crate::WaitMode::Poll).
    pub fn try_probe(&self, from: impl Source, tag: impl Tag) -> Result<Option<Status>> {
        named("try_probe", || Ok(self.raw.try_probe(pattern(from, tag))?.map(Status)))
    }
}

impl fmt::Debug for Comm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Comm").field("rank", &self.rank()).field("size", &self.size()).finish()
    }
}
