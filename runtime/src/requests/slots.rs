//! The memory of receives that can be undone. It always holds the whole message, for whichever receive comes next.

use std::any::Any;

use lull_core::{Buffer, Completion, RecvAllocator, fail};

use super::aliasable::AliasableBox;
use crate::Result;
use crate::data::{BounceBuffer, DataMut, Incoming, RecvStorage, Value};
use crate::status::Status;

/// Gives a `T` once its message is whole.
pub trait RecvSlot<T>: Send {
    fn finish(self: Box<Self>, completion: Completion) -> Result<T>;
}

/// Makes the storage for a value when a message has matched.
pub struct ValueSlot<V>(pub Option<Result<RecvStorage<V>>>);

impl<V: Value> ValueSlot<V> {
    #[inline]
    fn buffer(&mut self) -> Buffer {
        self.0.as_mut().and_then(|storage| storage.as_mut().ok()).map_or(Buffer::EMPTY, RecvStorage::buffer)
    }
}

// SAFETY: the storage stays in the slot, and its memory does not move, until another receive inherits it.
unsafe impl<V: Value + Send + 'static> RecvAllocator for ValueSlot<V> {
    fn buffer_for(&mut self, size: usize) -> Buffer {
        self.0 = Some(RecvStorage::new(size));
        self.buffer()
    }

    fn can_inherit_from(&self, owner: &dyn Any) -> bool {
        owner.is::<Self>()
    }

    fn inherit(&mut self, owner: &mut dyn Any) -> Buffer {
        self.0 = owner.downcast_mut::<Self>().expect("it can inherit").0.take();
        self.buffer()
    }
}

impl<V: Value + Send + 'static> RecvSlot<(V, Status)> for ValueSlot<V> {
    fn finish(self: Box<Self>, completion: Completion) -> Result<(V, Status)> {
        // A receive whose sender is lost fails without a match.
        let storage = self.0.transpose()?;
        let status = Status::of(completion, V::type_tag())?;
        Ok((storage.expect("a message has matched").finish()?, status))
    }
}

/// Owns a buffer of the program's. The data may hold its elements inline, so it is not touched until the end.
pub struct BufferSlot<D: DataMut> {
    into: Incoming<D::Element>,
    data: AliasableBox<D>,
    /// Takes a message that does not fit.
    overflow: Option<Result<BounceBuffer>>,
}

impl<D: DataMut> BufferSlot<D> {
    pub fn new(data: D) -> Result<Self> {
        let data = AliasableBox::new(Box::new(data));
        // SAFETY: nothing else points there yet.
        let into = unsafe { data.pointer().as_mut() }.span_mut().incoming()?;
        Ok(Self { into, data, overflow: None })
    }

    pub fn bytes(&self) -> usize {
        self.into.buffer.size()
    }
}

// SAFETY: the slot owns the data and both bounce buffers, none of which moves with it.
unsafe impl<D: DataMut + Send + 'static> RecvAllocator for BufferSlot<D> {
    fn buffer_for(&mut self, size: usize) -> Buffer {
        if self.into.buffer.accepts(size) {
            return self.into.buffer.clone();
        }
        self.overflow.insert(BounceBuffer::new(size)).as_mut().map_or(Buffer::EMPTY, BounceBuffer::buffer)
    }
}

impl<D: DataMut + Send + 'static> RecvSlot<(D, Status)> for BufferSlot<D> {
    fn finish(self: Box<Self>, completion: Completion) -> Result<(D, Status)> {
        let (room, status) = (self.bytes(), Status::of(completion, D::type_tag())?);
        if self.overflow.is_some() {
            let (source, tag, bytes) = (status.source(), status.tag(), status.bytes());
            fail!(
                Truncate,
                "the message from rank {source} with tag {tag} has {bytes} bytes, but the buffer has room for {room}"
            );
        }
        // SAFETY: the data is still in its box.
        unsafe { self.into.finish(status.bytes()) }?;
        Ok((*self.data.into_box(), status))
    }
}
