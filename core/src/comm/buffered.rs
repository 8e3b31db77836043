//! Buffered sends.
//!
//! The space that a program attaches is a quota. A message that cannot leave at once is copied,
//! and counts against the quota until it has left, so space never fragments and a message has no overhead.

use super::Comm;
use crate::datatype::Buffer;
use crate::p2p::Completion;
use crate::progress::{ProgressEngine, Request};
use crate::{Result, fail};

/// The buffered sends in progress under one quota.
pub struct BsendBuffer {
    capacity: usize,
    used: usize,
    pending: Vec<(Request, usize)>,
}

impl BsendBuffer {
    /// Room for `capacity` bytes of messages.
    pub fn new(capacity: usize) -> Self {
        Self { capacity, used: 0, pending: Vec::new() }
    }

    /// The bytes that it has room for.
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// Sends without waiting for anything.
    ///
    /// # Safety
    /// `data` is readable until it returns.
    #[inline]
    pub unsafe fn send(&mut self, comm: &Comm, data: &Buffer, to: usize, tag: i32) -> Result<()> {
        let size = data.size();
        // Sweeping only when the list is full keeps the cost of a send constant.
        if size > self.capacity - self.used || self.pending.len() == self.pending.capacity().max(1) {
            self.sweep(comm.progress());
        }
        if size > self.capacity - self.used {
            let (free, capacity) = (self.capacity - self.used, self.capacity);
            fail!(
                Buffer,
                "the message has {size} bytes, but only {free} of the {capacity} attached are free"
            );
        }
        // SAFETY: the caller's promise.
        let request = unsafe { comm.start_detached_send(data, to, tag) }?;
        if request.peek().is_none() {
            self.used += size;
            self.pending.push((request, size));
        }
        comm.progress().tick();
        Ok(())
    }

    /// A request that is done when the messages sent so far have left.
    pub fn flush(&mut self, progress: &'static ProgressEngine) -> Request {
        // One stand-in takes the place of those messages, for a later flush to wait for.
        let (stand_in, completer) = progress.user_request();
        let sends = std::mem::replace(&mut self.pending, vec![(stand_in, self.used)]);
        progress.spawn(async move {
            for (send, _) in sends {
                send.await;
            }
            completer.complete(Completion::EMPTY);
            Completion::EMPTY
        })
    }

    fn sweep(&mut self, progress: &ProgressEngine) {
        progress.test(|_| Some(()));
        self.pending.retain(|(request, _)| request.peek().is_none());
        self.pending.reserve(self.pending.len());
        self.used = self.pending.iter().map(|(_, size)| size).sum();
    }
}
