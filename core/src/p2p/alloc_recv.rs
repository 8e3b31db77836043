//! Allocating receives, which keep their message in memory of their own, and so can give it back.
//!
//! That is what lets a future be dropped at any moment without losing a message. One that is given back takes its old
//! place among the waiting messages, and the receive that gets it, the *next match*, copies it once it is whole.
//! One that would keep it in the same way *inherits* the memory instead. So a loop that drops its receive again
//! and again copies nothing.

use std::any::Any;
use std::ptr::NonNull;

use lull_transport::{Peer, Transport};

use super::matching::Envelope;
use super::message::Body;
use super::requests::TransferState;
use super::{Message, P2p, Protocol, RequestId};
use crate::datatype::Buffer;

/// A table that has emptied gives back its memory if it has room for more of them than this.
const KEPT: usize = 1024;

/// The memory of an allocating receive. Its method and its destructor run inside the critical section.
///
/// # Safety
/// The buffer that it gives is writable, and nothing else touches it, until the allocator is dropped or used otherwise.
pub unsafe trait RecvAllocator: Any + Send {
    /// Where a message of `size` bytes goes. It is called once.
    fn buffer_for(&mut self, size: usize) -> Buffer;

    /// Whether it can [`inherit`](Self::inherit) from that one.
    fn can_inherit_from(&self, _owner: &dyn Any) -> bool {
        false
    }

    /// Takes the owner's whole message instead of making a buffer, and says where that lies now.
    fn inherit(&mut self, _owner: &mut dyn Any) -> Buffer {
        unreachable!("it cannot inherit")
    }
}

pub(super) struct AllocRecv {
    allocator: NonNull<dyn RecvAllocator>,
    /// The same allocator, once the message has been given back.
    owned: Option<Box<dyn RecvAllocator>>,
    /// The envelope and number of the message that has matched, unless the receive is internal.
    message: Option<(Envelope, u32)>,
    next_match: Option<RequestId>,
    inherits: bool,
}

impl AllocRecv {
    fn new(allocator: NonNull<dyn RecvAllocator>, owned: Option<Box<dyn RecvAllocator>>) -> Self {
        Self { allocator, owned, message: None, next_match: None, inherits: false }
    }
}

// SAFETY: an allocator is `Send`, and only the protocol uses it while the pointer is followed.
unsafe impl Send for AllocRecv {}

impl<T: Transport> P2p<T> {
    /// Starts a receive that asks `allocator` for memory when a message matches it.
    ///
    /// # Safety
    /// `allocator` comes from a `Box`, and nothing else uses it until the receive is done.
    pub unsafe fn alloc_recv(
        &mut self,
        peer: Option<Peer>,
        pattern: Envelope,
        allocator: NonNull<dyn RecvAllocator>,
    ) -> RequestId {
        let protocol = &mut self.protocol;
        let receive = protocol.requests.start(TransferState::Receiving, Buffer::EMPTY, peer);
        protocol.requests[receive].is_allocating = true;
        protocol.alloc_recvs.insert(receive, AllocRecv::new(allocator, None));
        protocol.enter_matching(receive, pattern);
        self.flush();
        receive
    }

    /// Undoes a receive of [`alloc_recv`](Self::alloc_recv), forgets it, and frees its allocator.
    ///
    /// # Safety
    /// The caller owns the allocator, and gives it up.
    pub unsafe fn requeue(&mut self, receive: RequestId) {
        let alloc_recv = self.protocol.alloc_recvs.get_mut(&receive).expect("the receive allocates");
        // SAFETY: the caller's promise.
        alloc_recv.owned = Some(unsafe { Box::from_raw(alloc_recv.allocator.as_ptr()) });
        let Some((envelope, number)) = alloc_recv.message else {
            self.cancel_receive(receive);
            self.protocol.alloc_recvs.remove(&receive);
            return self.abandon(receive);
        };
        let request = &self.protocol.requests[receive];
        let (peer, status) = (request.peer.expect("a message has a sender"), request.completion.status);
        let message = Message::new(
            peer,
            envelope,
            status.signature,
            number,
            status.bytes,
            Body::Returned { owner: receive },
        );
        match self.protocol.posted.take(envelope) {
            Some(next_match) => self.protocol.deliver(message, next_match),
            None => self.protocol.unexpected.put_back(message),
        }
    }
}

impl Protocol {
    /// Finds memory for the message that has matched an allocating receive.
    #[inline(never)]
    pub(super) fn allocate_for(&mut self, receive: RequestId, envelope: Envelope, number: u32, size: usize) {
        let alloc_recv = self.alloc_recvs.get_mut(&receive).expect("the receive allocates");
        alloc_recv.message = Some((envelope, number));
        if !alloc_recv.inherits {
            // SAFETY: the promise made to `alloc_recv`.
            self.requests[receive].buffer = unsafe { alloc_recv.allocator.as_mut() }.buffer_for(size);
        }
    }

    /// Lets a receive that is about to match a message of this `owner` inherit its memory, if it can.
    #[cold]
    pub(super) fn consider_inheriting(&mut self, owner: RequestId, receive: RequestId) {
        if !self.requests[receive].is_allocating {
            return;
        }
        let owners = self.alloc_recvs[&owner].allocator;
        let alloc_recv = self.alloc_recvs.get_mut(&receive).expect("the receive allocates");
        // SAFETY: the promise made to `alloc_recv`, and no data moves while the protocol is here.
        alloc_recv.inherits = unsafe { alloc_recv.allocator.as_ref().can_inherit_from(owners.as_ref()) };
        if alloc_recv.inherits {
            // Until it inherits, only the size is used.
            self.requests[receive].buffer = self.requests[owner].buffer.clone();
        }
    }

    pub(super) fn set_next_match(&mut self, owner: RequestId, next_match: RequestId) {
        self.alloc_recvs.get_mut(&owner).expect("the receive allocates").next_match = Some(next_match);
        if self.requests[owner].state == TransferState::Done {
            self.pass_on(owner);
        }
    }

    /// Gives an allocating receive's message, which is whole, to its next match, if it has one.
    #[inline(never)]
    pub(super) fn pass_on(&mut self, mut owner: RequestId) {
        while let Some(next_match) = self.alloc_recvs.get(&owner).and_then(|alloc_recv| alloc_recv.next_match)
        {
            let successor =
                self.alloc_recvs.get(&next_match).filter(|_| self.requests[next_match].is_allocating);
            if let Some(mut successor) = successor.filter(|it| it.inherits).map(|it| it.allocator) {
                let mut owners = self.alloc_recvs[&owner].allocator;
                // SAFETY: the promise made to `alloc_recv`, for two allocators that are still alive.
                self.requests[next_match].buffer = unsafe { successor.as_mut().inherit(owners.as_mut()) };
            } else {
                let (from, into) = (&self.requests[owner], &self.requests[next_match].buffer);
                let fitting = from.buffer.clone().truncated(from.completion.status.bytes.min(into.size()));
                // SAFETY: the allocator is still alive, the next match's buffer is valid, and the bytes fit.
                unsafe { into.copy_from(&fitting) };
            }
            let error = self.requests.remove(owner).error;
            self.alloc_recvs.remove(&owner);
            if self.alloc_recvs.is_empty() {
                self.alloc_recvs.shrink_to(KEPT);
            }
            let request = &mut self.requests[next_match];
            request.completion.error = error.or(request.completion.error.take());
            let is_allocating = request.is_allocating;
            self.requests.finish(next_match);
            if !is_allocating {
                break;
            }
            owner = next_match;
        }
    }

    /// Starts an internal receive that keeps `size` bytes of the peer's until it has a next match.
    pub(super) fn start_fetch(&mut self, peer: Peer, size: usize) -> RequestId {
        let mut allocator: Box<dyn RecvAllocator> = Box::new(Vec::new());
        let owner = self.requests.start(TransferState::Receiving, allocator.buffer_for(size), Some(peer));
        let request = &mut self.requests[owner];
        (request.is_allocating, request.completion.status.bytes) = (true, size);
        let alloc_recv = AllocRecv::new(NonNull::from(&mut *allocator), Some(allocator));
        self.alloc_recvs.insert(owner, alloc_recv);
        owner
    }

    /// Forgets an internal receive that is done.
    pub(super) fn drop_fetch(&mut self, owner: RequestId) {
        self.requests.remove(owner);
        self.alloc_recvs.remove(&owner);
    }
}

// SAFETY: the vector does not grow again.
unsafe impl RecvAllocator for Vec<u8> {
    fn buffer_for(&mut self, size: usize) -> Buffer {
        *self = vec![0; size];
        Buffer::bytes(self.as_mut_ptr(), size)
    }
}
