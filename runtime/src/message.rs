//! The blocking point-to-point calls.

use super::comm::{Comm, named};
use super::data::{
    DataMut, Element, Outgoing, Payload, RecvStorage, Short, Span, Value, count_of, misfit, type_tag_of,
};
use super::status::{Source, Status, Tag, pattern};
use crate::Result;
use lull_core::{Buffer, Message, Pattern, SendMode, SendOptions};

/// # Messages
///
/// Sender and receiver must agree on the type of the elements. If they do not, the receive uses the message up and
/// fails with an error of kind [`Type`](crate::ErrorKind::Type) that names both. What C sends passes for any type.
impl Comm {
    /// Sends a message. A small one returns at once; a large one waits until it has been received.
    #[inline]
    pub fn send<P: Payload + ?Sized>(&self, data: &P, to: usize, tag: i32) -> Result<()> {
        named("send", || self.send_in(SendMode::Standard, data, to, tag))
    }

    /// Sends a message, and waits until a receive has matched it.
    pub fn send_synchronous<P: Payload + ?Sized>(&self, data: &P, to: usize, tag: i32) -> Result<()> {
        named("send_synchronous", || self.send_in(SendMode::Synchronous, data, to, tag))
    }

    #[inline(always)]
    fn send_in<P: Payload + ?Sized>(&self, mode: SendMode, data: &P, to: usize, tag: i32) -> Result<()> {
        let (mut short, options) = (Short::default(), SendOptions(mode, P::type_tag()));
        match data.outgoing_within(&mut short) {
            // SAFETY: the data and the copy are borrowed until the call returns.
            Some(buffer) => unsafe { self.untyped().send(&buffer, to, tag, options) },
            None => self.send_outgoing(&data.outgoing()?, to, tag, options),
        }
    }

    /// Apart, so that most calls have no bounce buffer to move about.
    #[inline(never)]
    fn send_outgoing(&self, data: &Outgoing, to: usize, tag: i32, options: SendOptions) -> Result<()> {
        // SAFETY: the caller borrows the data.
        unsafe { self.untyped().send(&data.buffer, to, tag, options) }
    }

    /// Receives an element, or a `Vec` or `String` of whatever length was sent.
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
        named("receive", || match V::BYTES {
            Some(bytes) => self.receive_fixed(bytes, pattern(from, tag)),
            None => self.receive_claimed(self.untyped().claim(pattern(from, tag))?),
        })
    }

    /// Like [`receive`](Self::receive), if a message has arrived. No other thread can take it in between, as one
    /// could after [`try_probe`](Self::try_probe).
    pub fn try_receive<V: Value>(&self, from: impl Source, tag: impl Tag) -> Result<Option<(V, Status)>> {
        named("try_receive", || {
            self.untyped()
                .try_claim(pattern(from, tag))?
                .map(|message| self.receive_claimed(message))
                .transpose()
        })
    }

    #[inline(always)]
    fn receive_fixed<V: Value>(&self, bytes: usize, pattern: Pattern) -> Result<(V, Status)> {
        let mut storage = RecvStorage::new(bytes)?;
        // SAFETY: the storage stays here until the call returns.
        let status =
            Status::of(unsafe { self.untyped().receive(storage.buffer(), pattern) }?, V::type_tag())?;
        if status.bytes() != bytes {
            return Err(misfit::<V>(status.bytes(), "one"));
        }
        Ok((storage.finish()?, status))
    }

    fn receive_claimed<V: Value>(&self, message: Message) -> Result<(V, Status)> {
        let mut storage = RecvStorage::new(message.status().bytes);
        // The sender is answered even if there is no memory.
        let buffer = storage.as_mut().map_or(Buffer::EMPTY, RecvStorage::buffer);
        let _call = self.untyped().progress().begin_call();
        // SAFETY: the storage stays here until the receive is done or detached.
        let completion =
            unsafe { self.untyped().progress().receive_claimed(message, buffer) }.wait_or_detach();
        let (storage, status) = (storage?, Status::of(completion, V::type_tag())?);
        Ok((storage.finish()?, status))
    }

    /// Receives into the start of `into`. A shorter message leaves the rest as it was. A longer one is an error of
    /// kind [`Truncate`](crate::ErrorKind::Truncate), and is gone. After any error, `into` holds valid elements of
    /// no particular value.
    #[inline]
    pub fn receive_into<D: DataMut + ?Sized>(
        &self,
        into: &mut D,
        from: impl Source,
        tag: impl Tag,
    ) -> Result<Status> {
        named("receive_into", || {
            let (into, from, mut short) = (into.span_mut(), pattern(from, tag), Short::default());
            let copy = into.is_short_copy().then(|| Buffer::bytes(short.as_mut_ptr(), into.bytes()));
            let Some(buffer) = (if copy.is_some() { copy } else { into.in_place() }) else {
                // SAFETY: the data is borrowed until the call returns.
                return unsafe { self.receive_bounced(&into, from) };
            };
            // SAFETY: the data and the copy are borrowed until the call returns.
            unsafe {
                let status = Status::of(self.untyped().receive(buffer, from)?, D::type_tag())?;
                count_of::<D::Element>(status.bytes())?;
                if into.is_short_copy() {
                    into.store_short(&short[..status.bytes()])?;
                }
                Ok(status)
            }
        })
    }

    /// # Safety
    /// The elements are valid for writing.
    #[inline(never)]
    unsafe fn receive_bounced<T: Element>(&self, into: &Span<T>, from: Pattern) -> Result<Status> {
        let mut into = into.incoming()?;
        // SAFETY: the caller's promise.
        unsafe {
            let status = Status::of(self.untyped().receive(into.take_buffer(), from)?, type_tag_of::<T>())?;
            into.finish(status.bytes()).map(|()| status)
        }
    }

    /// Sends one message and receives another at the same time, so that ranks which do this in a ring do not
    /// deadlock.
    ///
    /// ```
    /// # let world = lull_mpi::init()?;
    /// let (rank, size) = (world.rank(), world.size());
    /// let (right, left) = ((rank + 1) % size, (rank + size - 1) % size);
    /// let mut theirs = 0;
    /// world.send_receive((&rank, right, 0), (&mut theirs, left, 0))?;
    /// assert_eq!(left, theirs);
    /// # Ok::<(), lull_mpi::Error>(())
    /// ```
    #[inline]
    pub fn send_receive<P: Payload + ?Sized, D: DataMut + ?Sized>(
        &self,
        (data, to, send_tag): (&P, usize, i32),
        (into, from, tag): (&mut D, impl Source, impl Tag),
    ) -> Result<Status> {
        named("send_receive", || {
            let (data, mut into, from) = (data.outgoing()?, into.span_mut().incoming()?, pattern(from, tag));
            // SAFETY: both are borrowed until the call returns.
            unsafe {
                let data = (&data.buffer, P::type_tag());
                let completion =
                    self.untyped().exchange_typed(data, to, send_tag, into.take_buffer(), from)?;
                let status = Status::of(completion, D::type_tag())?;
                into.finish(status.bytes()).map(|()| status)
            }
        })
    }

    /// Like [`send_receive`](Self::send_receive), and what is received replaces what was sent.
    pub fn send_receive_in_place<D: DataMut + ?Sized>(
        &self,
        data: &mut D,
        (to, send_tag): (usize, i32),
        (from, tag): (impl Source, impl Tag),
    ) -> Result<Status> {
        named("send_receive_in_place", || {
            let (span, from) = (data.span_mut(), pattern(from, tag));
            // SAFETY: the data is borrowed until the call returns, and is sent from a copy.
            unsafe {
                let (copy, mut into) = (span.copied()?, span.incoming()?);
                let copy = (&copy.buffer, D::type_tag());
                let completion =
                    self.untyped().exchange_typed(copy, to, send_tag, into.take_buffer(), from)?;
                let status = Status::of(completion, D::type_tag())?;
                into.finish(status.bytes()).map(|()| status)
            }
        })
    }

    /// Waits for a message, and describes it without receiving it.
    pub fn probe(&self, from: impl Source, tag: impl Tag) -> Result<Status> {
        named("probe", || self.untyped().probe(pattern(from, tag)).map(Status))
    }

    /// Describes a message if one has arrived. A loop that does nothing else yields its core to those who want it,
    /// except in [`WaitMode::Poll`](crate::WaitMode::Poll).
    pub fn try_probe(&self, from: impl Source, tag: impl Tag) -> Result<Option<Status>> {
        named("try_probe", || Ok(self.untyped().try_probe(pattern(from, tag))?.map(Status)))
    }
}
