//! A communicator as the port of one collective call.

use std::borrow::Borrow;
use std::pin::Pin;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};

use lull_transport::{Peer, Solicitation};

use super::intercomm::Witness;
use super::{Comm, ContextOffset, RankMap};
use crate::coll::{CollTransport, NodeMap, Seat, SeatPtr};
use crate::datatype::Buffer;
use crate::net::Router;
use crate::p2p::context::BACKGROUND;
use crate::p2p::matching::Envelope;
use crate::p2p::{FastRecv, P2p, SendMode, SendOptions, Status, TypeTag, hear_name};
use crate::progress::{DetachOnDrop, Request};
use crate::{Result, fail};

/// One collective call's share of a communicator, which it owns or borrows. A persistent call keeps its share and
/// uses it at each start.
#[derive(Clone)]
pub struct CollContext<C = Comm> {
    comm: C,
    offset: ContextOffset,
    tag: u32,
    /// Whether its caller waits for it, so that a receive may poll before it returns.
    is_blocking: bool,
    /// Whether its peers may compute meanwhile.
    is_in_background: bool,
    type_tag: TypeTag,
    seat: Option<SeatPtr>,
}

impl Comm {
    /// Begins the next collective call, on the local group. All ranks must begin their calls in the same order.
    #[inline]
    pub fn call(&self) -> CollContext<&Self> {
        // Not one atomic step, since the order of calls is the caller's to keep.
        let tag = self.0.calls.load(Relaxed);
        self.0.calls.store((tag + 1) % BACKGROUND, Relaxed);
        self.call_on(ContextOffset::Local, tag)
    }

    /// Begins the next non-blocking collective call. These are counted apart because other MPIs do so, and programs
    /// come to rely on it although MPI forbids them to order the two kinds differently.
    #[inline]
    pub(super) fn call_in_background(&self) -> CollContext<&Self> {
        let count = self.0.background_calls.load(Relaxed);
        self.0.background_calls.store((count + 1) % (Envelope::ANY - BACKGROUND), Relaxed);
        CollContext { is_in_background: true, ..self.call_on(ContextOffset::Local, BACKGROUND + count) }
    }

    /// Begins the next collective call, on all the processes of both groups.
    pub(super) fn call_everyone(&self) -> CollContext<&Self> {
        self.call_on(ContextOffset::Both, self.call().tag)
    }

    pub(crate) fn finalize_barrier(&self) -> CollContext<&Self> {
        self.call_on(ContextOffset::Finalize, 0)
    }

    #[inline]
    pub(super) fn call_on(&self, offset: ContextOffset, tag: u32) -> CollContext<&Self> {
        CollContext {
            comm: self,
            offset,
            tag,
            is_blocking: true,
            is_in_background: false,
            type_tag: TypeTag::NONE,
            seat: None,
        }
    }
}

impl<C: Borrow<Comm>> CollContext<C> {
    /// The same call, able to outlive the borrow.
    pub fn owned(&self) -> CollContext {
        let Self { offset, tag, type_tag, .. } = *self;
        CollContext {
            comm: self.comm().clone(),
            offset,
            tag,
            is_blocking: false,
            is_in_background: true,
            type_tag,
            seat: None,
        }
    }

    /// The same call, for data of one type. A message of another type, or a short one, then makes it fail.
    #[inline]
    pub fn with_type_tag(&self, type_tag: TypeTag) -> CollContext<&Comm> {
        CollContext {
            comm: self.comm(),
            offset: self.offset,
            tag: self.tag,
            is_blocking: self.is_blocking,
            is_in_background: self.is_in_background,
            type_tag,
            seat: None,
        }
    }

    /// The same call, at that seat.
    ///
    /// # Safety
    /// The seat is of one of this communicator's lanes, and the call has it until it ends.
    #[inline(always)]
    pub(super) unsafe fn seated(self, seat: Option<&mut Seat>) -> Self {
        // SAFETY: the caller's promise.
        Self { seat: seat.map(|seat| unsafe { SeatPtr::new(seat) }), ..self }
    }

    /// Nudges must not match the call's other messages. A communicator with a board has no remote group.
    #[inline]
    fn for_nudges(&self, tag: u32) -> CollContext<&Comm> {
        CollContext { offset: ContextOffset::Remote, tag, ..self.borrowed() }
    }

    /// The same call, borrowing this one's communicator.
    #[inline]
    pub fn borrowed(&self) -> CollContext<&Comm> {
        CollContext { is_in_background: self.is_in_background, ..self.comm().call_on(self.offset, self.tag) }
    }

    /// The same call's port to the remote group, if the communicator has one.
    #[inline]
    pub fn remote(&self) -> Option<Self>
    where
        C: Clone,
    {
        self.comm().remote_group().map(|_| Self { offset: ContextOffset::Remote, ..self.clone() })
    }

    /// The communicator.
    #[inline]
    pub fn comm(&self) -> &Comm {
        self.comm.borrow()
    }

    #[inline]
    fn rank_map(&self) -> &RankMap {
        let shared = &*self.comm().0;
        match (&shared.inter, self.offset) {
            (Some(inter), ContextOffset::Remote | ContextOffset::Leaders) => &inter.remote,
            (Some(inter), ContextOffset::Both) => &inter.both,
            _ => &shared.local,
        }
    }

    #[inline]
    pub(super) fn peer(&self, rank: usize) -> Peer {
        self.rank_map().group.peer(rank).expect("algorithms address only ranks that exist")
    }

    #[inline(always)]
    fn transfer(&self, fast_recv: FastRecv, into: &Buffer) -> Transfer {
        let (id, done) = match fast_recv {
            FastRecv::Done(status) => (None, status),
            FastRecv::Started(id) => (Some(id), Status::EMPTY),
        };
        let request = Request::new(self.comm().progress(), id, None).detach_on_drop();
        Transfer { request, done, expected: (self.type_tag, into.size()), witness: self.comm().witness() }
    }

    /// The source is a peer, not a rank, so that it means the same in every subgroup.
    #[inline]
    pub(super) fn envelope(&self, source: Peer) -> Envelope {
        Envelope { context: self.comm().context(self.offset), source: source as u32, tag: self.tag }
    }
}

impl<C: Borrow<Comm> + Send + Sync> CollTransport for CollContext<C> {
    type Transfer = Transfer;

    #[inline]
    fn rank(&self) -> usize {
        self.rank_map().rank
    }

    #[inline]
    fn size(&self) -> usize {
        self.rank_map().group.size()
    }

    #[inline]
    fn node_map(&self) -> &NodeMap {
        let (rank_map, process) = (self.rank_map(), self.comm().process());
        rank_map.node_map.get_or_init(|| {
            let hosts: Vec<_> = rank_map.group.peers().map(|peer| process.host_of(peer)).collect();
            // Ranks of different jobs might disagree on whether they are crowded.
            NodeMap::new(&hosts, process.job().terms().is_crowded && self.comm().0.connections.is_empty())
        })
    }

    #[inline]
    unsafe fn send(&self, to: usize, data: Buffer) -> Transfer {
        let process = self.comm().process();
        let (peer, envelope) = (self.peer(to), self.envelope(process.peer()));
        let options = SendOptions(SendMode::Standard, self.comm().type_tag_unless_deserted(self.type_tag));
        let id = process.progress().with(|p2p| {
            // SAFETY: the caller's promise.
            let (id, _) = unsafe { p2p.send(peer, envelope, &data, options) };
            if self.is_in_background {
                p2p.solicit(peer, Solicitation::Expected);
            }
            id
        });
        let request = Request::new(process.progress(), id, None).detach_on_drop();
        Transfer {
            request,
            done: Status::EMPTY,
            expected: (TypeTag::NONE, 0),
            witness: self.comm().witness(),
        }
    }

    #[inline]
    unsafe fn receive(&self, from: usize, into: Buffer) -> Transfer {
        let peer = self.peer(from);
        // SAFETY: the caller's promise.
        let fast_recv = |p2p: &mut P2p<Router>| unsafe {
            p2p.fast_recv(Some(peer), self.envelope(peer), &into, &mut 0, !self.is_in_background)
        };
        self.transfer(self.comm().progress().with(fast_recv), &into)
    }

    #[inline(always)]
    fn result_of(transfer: &Transfer) -> Option<Result<usize>> {
        transfer.request.0.is_trivial().then(|| transfer.check(transfer.done))
    }

    #[inline]
    unsafe fn receive_next(&self, from: usize, into: Buffer) -> Transfer {
        let peer = self.peer(from);
        // SAFETY: the caller's promise.
        unsafe {
            if self.is_blocking && !self.is_in_background {
                self.transfer(self.comm().progress().fast_recv(Some(peer), self.envelope(peer), &into), &into)
            } else {
                self.receive(from, into)
            }
        }
    }

    #[inline(always)]
    fn seat(&self) -> Option<SeatPtr> {
        self.seat
    }

    #[inline(always)]
    fn tag(&self) -> u32 {
        self.tag
    }

    #[inline(always)]
    fn type_tag(&self) -> TypeTag {
        self.type_tag
    }

    fn world_rank(&self, rank: usize) -> usize {
        self.peer(rank)
    }

    #[inline(always)]
    fn linger(&self, on: usize, is_met: impl Fn() -> bool, is_last_on_core: impl FnOnce() -> bool) -> bool {
        self.comm().progress().linger(self.peer(on), !self.is_in_background, is_met, is_last_on_core)
    }

    #[inline(never)]
    fn nudge(&self, to: usize, tag: u32) -> Transfer {
        // SAFETY: the buffer is empty.
        unsafe { self.for_nudges(tag).send(to, Buffer::EMPTY) }
    }

    #[inline(never)]
    fn await_nudge(&self, from: usize) -> Transfer {
        // SAFETY: the buffer is empty.
        unsafe { self.for_nudges(self.tag).receive(from, Buffer::EMPTY) }
    }

    fn check_type(
        &self,
        from: usize,
        signature: u64,
        name: Option<&[u8]>,
        sent: usize,
        room: usize,
    ) -> Result<()> {
        if self.type_tag.signature == 0 || self.type_tag.accepts(signature) && sent == room {
            return Ok(());
        }
        name.inspect(|name| hear_name(signature, 0, name));
        let status = Status { source: self.peer(from) as i32, bytes: sent, signature, ..Status::EMPTY };
        refuse(self.type_tag, room, status).map(drop)
    }
}

/// A collective's send or receive. It gives the bytes received, and lets go of its buffer if dropped early.
pub struct Transfer {
    request: DetachOnDrop,
    /// The status of a message that was received without a request.
    done: Status,
    /// The type and size that a message must have, unless it may be of any type.
    expected: (TypeTag, usize),
    witness: Witness,
}

impl Transfer {
    #[inline(always)]
    fn check(&self, status: Status) -> Result<usize> {
        self.witness.check_message(status)?;
        let (type_tag, size) = self.expected;
        if type_tag.signature == 0 || (type_tag.accepts(status.signature) && status.bytes == size) {
            return Ok(status.bytes);
        }
        refuse(type_tag, size, status)
    }
}

#[cold]
fn refuse(type_tag: TypeTag, size: usize, Status { source, bytes, signature, .. }: Status) -> Result<usize> {
    if !type_tag.accepts(signature) {
        let (theirs, ours) = type_tag.contrast(signature);
        fail!(
            Type,
            "the ranks disagree about the type: world rank {source} has {theirs}, and this one {ours}"
        );
    }
    fail!(
        Count,
        "the ranks disagree about a length: world rank {source} sent {bytes} bytes, and this one expects {size}"
    )
}

#[cold]
fn refuse_longer(Status { source, .. }: Status, size: usize) -> Result<usize> {
    fail!(
        Count,
        "the ranks disagree about a length: world rank {source} sent more than this one's {size} bytes"
    )
}

impl Future for Transfer {
    type Output = Result<usize>;

    #[inline(always)]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        if let Some(result) = <CollContext>::result_of(&self) {
            return Poll::Ready(result);
        }
        Pin::new(&mut self.request.0).poll(context).map(|completion| {
            self.witness.check_error(completion.error.as_ref())?;
            match (self.check(completion.status), completion.error) {
                (Ok(size), Some(_)) if self.expected.0.signature != 0 => {
                    refuse_longer(completion.status, size)
                }
                (Ok(_), Some(error)) => Err(error),
                (checked, _) => checked,
            }
        })
    }
}
