//! The sends, receives and tasks that have started and whose completion nobody has taken yet.

#![forbid(unsafe_code)]

use std::ops::{Index, IndexMut};
use std::task::Waker;

use lull_transport::Peer;

use super::calls::CallId;
use super::matching::{Envelope, Retention};
use crate::datatype::Buffer;
use crate::{Error, Result};

/// A request's place in the table.
pub type RequestId = u32;

/// Usually there is one at most.
pub type Wakers = smallvec::SmallVec<[Waker; 2]>;

/// A table that has emptied gives back its memory if it has room for more requests than this.
const KEPT: usize = 4096;

/// What a finished receive or a probe says of its message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status {
    /// The sender's rank in the communicator, or -1 if there was no message.
    pub source: i32,
    /// The tag, or -1 if there was no message.
    pub tag: i32,
    /// The packed size of what was received.
    pub bytes: usize,
    /// Whether the request was cancelled.
    pub cancelled: bool,
    /// The signature of the [`TypeTag`](super::TypeTag) that the message was sent with.
    pub signature: u64,
}

impl Status {
    /// The status of anything but a receive.
    pub const EMPTY: Self = Self { source: -1, tag: -1, bytes: 0, cancelled: false, signature: 0 };
}

/// How a request ended. A truncated receive has both a status and an error.
#[derive(Clone, Debug)]
pub struct Completion {
    /// What is known of the message.
    pub status: Status,
    /// What went wrong, if anything.
    pub error: Option<Error>,
}

impl Completion {
    /// The completion of a send that succeeded.
    pub const EMPTY: Self = Self { status: Status::EMPTY, error: None };

    /// The status, unless there is an error.
    #[inline]
    pub fn into_result(self) -> Result<Status> {
        self.error.map_or(Ok(self.status), Err)
    }
}

impl From<Result<Status>> for Completion {
    fn from(result: Result<Status>) -> Self {
        match result {
            Ok(status) => Self { status, error: None },
            Err(error) => Self { status: Status::EMPTY, error: Some(error) },
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TransferState {
    /// A receive that waits at this place in the table of posted receives.
    Posted(u32),
    /// A receive that cannot be matched or posted until a sender has decided on a cancellation.
    Parked,
    Receiving,
    Sending,
    /// Finished by something other than the movement of its own data.
    Elsewhere,
    Done,
    Unused,
}

pub struct RequestState {
    pub state: TransferState,
    pub buffer: Buffer,
    /// The only peer that it depends on, if there is one.
    pub peer: Option<Peer>,
    pub completion: Completion,
    pub waker: Option<Waker>,
    /// Whether nobody will take the completion.
    pub is_abandoned: bool,
    /// Whether it is a receive that can give its message back.
    pub is_allocating: bool,
    /// Whether it is the receive by which a server listens.
    pub is_listening: bool,
    /// Whether it belongs to the collective `call`.
    pub is_watched: bool,
    pub call: CallId,
    /// Whether a transport or a peer uses its memory between calls, until it is done.
    pub is_lent: bool,
    /// Whether it counts among the transfers in flight.
    is_in_flight: bool,
    /// Whether it is a send that went by rendezvous only for want of credit, and has had no CTS.
    pub is_deferred: bool,
    /// Whether it is a send whose RTS has had its CTS.
    pub is_accepted: bool,
    /// The memory behind `buffer`, once a send has had to let go of its caller's.
    pub copy: Option<Box<[u8]>>,
    /// A send's envelope, for saying what a rank waits for.
    pub sent_as: Envelope,
}

#[derive(Default)]
pub struct RequestTable {
    /// Entries are reused where they lie, since moving one in and out would cost as much as a message.
    table: Vec<RequestState>,
    free: Vec<RequestId>,
    /// How many have ever finished.
    pub finished: u64,
    /// How many sends and receives are unfinished, and how many servers stand in for their listening receives.
    pub in_flight: usize,
    retention: Retention,
    /// To be woken once the critical section has been left.
    pub wakers: Wakers,
}

impl RequestTable {
    /// Every entry, in use or not.
    pub fn entries(&self) -> &[RequestState] {
        &self.table
    }

    pub fn is_empty(&self) -> bool {
        self.free.len() == self.table.len()
    }

    #[inline(always)]
    pub fn start(&mut self, state: TransferState, buffer: Buffer, peer: Option<Peer>) -> RequestId {
        let id = self.free.pop().unwrap_or_else(|| self.grow());
        let request = &mut self[id];
        (request.state, request.buffer, request.peer) = (state, buffer, peer);
        request.completion.status = Status::EMPTY;
        (request.is_allocating, request.is_listening, request.is_lent) = (false, false, false);
        (request.is_watched, request.is_in_flight) = (false, true);
        self.in_flight += 1;
        id
    }

    #[cold]
    fn grow(&mut self) -> RequestId {
        self.table.push(RequestState {
            state: TransferState::Unused,
            buffer: Buffer::EMPTY,
            peer: None,
            completion: Completion::EMPTY,
            waker: None,
            is_abandoned: false,
            is_allocating: false,
            is_listening: false,
            is_watched: false,
            call: CallId::default(),
            is_lent: false,
            is_in_flight: false,
            is_deferred: false,
            is_accepted: false,
            copy: None,
            sent_as: Envelope { context: 0, source: 0, tag: 0 },
        });
        RequestId::try_from(self.table.len() - 1).expect("fewer than 2³² requests are in progress")
    }

    #[inline(always)]
    pub fn finish(&mut self, id: RequestId) {
        self.finished += 1;
        self.discount(id);
        let request = &mut self[id];
        request.state = TransferState::Done;
        if request.waker.is_some() || request.is_abandoned || request.copy.is_some() {
            self.tidy_up(id);
        }
    }

    /// Has every future polled again.
    pub fn wake_all(&mut self) {
        self.wakers.extend(self.table.iter_mut().filter_map(|request| request.waker.take()));
    }

    /// No longer counts it as a transfer in flight.
    #[inline(always)]
    pub fn discount(&mut self, id: RequestId) {
        self.in_flight -= usize::from(std::mem::take(&mut self[id].is_in_flight));
    }

    #[inline(never)]
    fn tidy_up(&mut self, id: RequestId) {
        let request = &mut self.table[id as usize];
        self.wakers.extend(request.waker.take());
        request.copy = None;
        if std::mem::take(&mut request.is_abandoned) {
            self.remove(id);
        }
    }

    /// Forgets a request that is done.
    #[inline(always)]
    pub fn remove(&mut self, id: RequestId) -> Completion {
        let request = &mut self[id];
        debug_assert!(!request.is_in_flight);
        let completion =
            Completion { status: request.completion.status, error: request.completion.error.take() };
        (request.state, request.buffer) = (TransferState::Unused, Buffer::EMPTY);
        self.free.push(id);
        if self.free.len() > KEPT && self.free.len() == self.table.len() {
            self.consider_release();
        }
        completion
    }

    #[cold]
    fn consider_release(&mut self) {
        if self.retention.should_release(self.table.len()) {
            (self.table, self.free) = Default::default();
        }
    }
}

impl Index<RequestId> for RequestTable {
    type Output = RequestState;

    #[inline]
    fn index(&self, id: RequestId) -> &RequestState {
        &self.table[id as usize]
    }
}

impl IndexMut<RequestId> for RequestTable {
    #[inline]
    fn index_mut(&mut self, id: RequestId) -> &mut RequestState {
        &mut self.table[id as usize]
    }
}
