//! A communicator as the port of one collective call.

use std::borrow::Borrow;
use std::sync::atomic::Ordering::Relaxed;

use lull_transport::{Peer, Solicitation};

use super::agreement::NO_LOG;
use super::transfer::{Transfer, check_agreement, refuse};
use super::{Comm, ContextOffset, RankMap};
use crate::Result;
use crate::coll::{AreaPtr, AreaState, CollArgs, CollTransport, NodeMap};
use crate::datatype::Buffer;
use crate::net::Router;
use crate::p2p::calls::{Call, CallId, CallSignature, Collective, Digests, Step};
use crate::p2p::context::BACKGROUND;
use crate::p2p::matching::Envelope;
use crate::p2p::{FastRecv, P2p, RequestId, SendMode, SendOptions, Status, TypeTag, hear_name};

/// One collective call's share of a communicator, which it owns or borrows. A persistent call keeps its share and
/// uses it at each start.
#[derive(Clone)]
pub struct CollContext<C = Comm> {
    comm: C,
    offset: ContextOffset,
    id: CallId,
    digests: Digests,
    /// Whether its caller waits for it, so that a receive may poll before it returns.
    is_blocking: bool,
    /// Whether its peers may compute meanwhile.
    is_in_background: bool,
    type_tag: TypeTag,
    area_state: Option<AreaPtr>,
}

impl Comm {
    /// Begins the next collective call, on the local group. All ranks must begin their calls in the same order.
    #[inline]
    pub fn call(&self, collective: Collective) -> CollContext<&Self> {
        self.call_signed(collective.into())
    }

    /// The same for an exchange of halos of this width.
    #[inline]
    pub fn call_for_halos(&self, collective: Collective, width: usize) -> CollContext<&Self> {
        self.call_signed(CallSignature::from(collective).rooted(width))
    }

    #[inline]
    fn call_signed(&self, signature: CallSignature) -> CollContext<&Self> {
        let call = self.next_call();
        let entry = Call { step: call.id.step, signature, type_tag: TypeTag::NONE, is_awaited: false };
        call.logged(entry, 0)
    }

    /// The same for a call that is yet to be [entered](CollContext::enter) in the log.
    #[inline(always)]
    pub(super) fn next_call(&self) -> CollContext<&Self> {
        // Not one atomic step, since the order of calls is the caller's to keep.
        let tag = self.0.calls.load(Relaxed);
        self.0.calls.store((tag + 1) % BACKGROUND, Relaxed);
        self.call_on(ContextOffset::Local, tag)
    }

    /// The same for a non-blocking call. These are counted apart because other MPIs do so, and programs
    /// come to rely on it although MPI forbids them to order the two kinds differently.
    #[inline]
    pub(super) fn next_call_in_background(&self) -> CollContext<&Self> {
        let count = self.0.background_calls.load(Relaxed);
        self.0.background_calls.store((count + 1) % (Envelope::ANY - BACKGROUND), Relaxed);
        CollContext { is_in_background: true, ..self.call_on(ContextOffset::Local, BACKGROUND + count) }
    }

    /// Begins the next collective call, on all the processes of both groups.
    pub(super) fn call_everyone(&self, collective: Collective) -> CollContext<&Self> {
        CollContext { offset: ContextOffset::Both, ..self.call(collective) }
    }

    pub(crate) fn finalize_barrier(&self) -> CollContext<&Self> {
        self.call_on(ContextOffset::Finalize, 0)
    }

    /// A call that is in no log, and so is not checked.
    #[inline]
    pub(super) fn call_on(&self, offset: ContextOffset, tag: u32) -> CollContext<&Self> {
        CollContext {
            comm: self,
            offset,
            id: CallId { log: NO_LOG, step: Step { tag, number: 0 } },
            digests: Digests::default(),
            is_blocking: true,
            is_in_background: false,
            type_tag: TypeTag::NONE,
            area_state: None,
        }
    }
}

impl CollContext<&Comm> {
    #[inline(always)]
    fn logged(self, call: Call, flow: u64) -> Self {
        let (log, digests) = self.comm.log_call(call, flow);
        Self { id: CallId { log, step: call.step }, digests, type_tag: call.type_tag, ..self }
    }

    /// Enters the call in the log as this collective, for data of one type. `number` is that of a [`Step`].
    #[inline(always)]
    pub(super) fn enter(
        self,
        number: u32,
        (collective, signature): (&CollArgs, CallSignature),
        type_tag: TypeTag,
    ) -> Self {
        let step = Step { number, ..self.id.step };
        let flow = self.comm.flow_of(collective, step.tag);
        self.logged(Call { step, signature, type_tag, is_awaited: true }, flow)
    }
}

impl<C: Borrow<Comm>> CollContext<C> {
    #[inline(always)]
    fn with_comm<D>(&self, comm: D) -> CollContext<D> {
        let Self { offset, id, digests, is_blocking, is_in_background, type_tag, .. } = *self;
        CollContext { comm, offset, id, digests, is_blocking, is_in_background, type_tag, area_state: None }
    }

    /// The same call, able to outlive the borrow.
    pub fn owned(&self) -> CollContext {
        CollContext { is_blocking: false, is_in_background: true, ..self.with_comm(self.comm().clone()) }
    }

    /// The same call, for data of one type. A message of another type, or a short one, then makes it fail.
    #[inline]
    pub fn with_type_tag(&self, type_tag: TypeTag) -> CollContext<&Comm> {
        CollContext { type_tag, ..self.borrowed() }
    }

    /// The same call, for what comes before its data and must not depend on its type and length.
    pub(super) fn preliminary(&self) -> CollContext<&Comm> {
        let digests = Digests { whole: self.digests.shape, ..self.digests };
        CollContext { digests, ..self.with_type_tag(TypeTag::NONE) }
    }

    /// Fails if the ranks are known to disagree about the call.
    #[inline(always)]
    pub(super) fn check_agreement(&self) -> Result<()> {
        check_agreement(self.comm().progress(), &self.id)
    }

    /// The same call, with that state of an area.
    ///
    /// # Safety
    /// The state is of one of this communicator's lanes, and the call has it until it ends.
    #[inline(always)]
    pub(super) unsafe fn in_area(self, area_state: Option<&mut AreaState>) -> Self {
        // SAFETY: the caller's promise.
        Self { area_state: area_state.map(|area_state| unsafe { AreaPtr::new(area_state) }), ..self }
    }

    /// Nudges must not match the call's other messages. A communicator with a collective area has no remote group.
    #[inline]
    fn for_nudges(&self) -> CollContext<&Comm> {
        let plain = self.with_type_tag(TypeTag::NONE);
        CollContext { offset: ContextOffset::Remote, digests: Digests::default(), ..plain }
    }

    /// The same call, borrowing this one's communicator.
    #[inline]
    pub fn borrowed(&self) -> CollContext<&Comm> {
        self.with_comm(self.comm())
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
    fn watch(&self, p2p: &mut P2p<Router>, id: RequestId) {
        if self.id.log != NO_LOG {
            p2p.watch(id, self.id);
        }
    }

    #[inline(always)]
    fn transfer(&self, peer: Peer, started: FastRecv, expected: (TypeTag, usize)) -> Transfer {
        Transfer::new(self.comm(), (self.id, peer), started, expected)
    }

    /// The source is a peer, not a rank, so that it means the same in every subgroup. With the digest in it, a message
    /// matches only in a call that agrees with its sender's.
    #[inline]
    pub(super) fn envelope(&self, source: Peer) -> Envelope {
        let source = source as u32 ^ self.digests.whole;
        Envelope { context: self.comm().context(self.offset), source, tag: self.id.step.tag }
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
        // What it would pass on may be spoilt.
        if let Err(error) = self.check_agreement() {
            return Transfer::failed(self.comm(), error);
        }
        let id = process.progress().with(|p2p| {
            // SAFETY: the caller's promise.
            let (id, _) = unsafe { p2p.send(peer, envelope, &data, options) };
            id.inspect(|&id| self.watch(p2p, id));
            if self.is_in_background {
                p2p.solicit(peer, Solicitation::Expected);
            }
            id
        });
        self.transfer(peer, FastRecv { request: id, status: Status::EMPTY }, (TypeTag::NONE, 0))
    }

    #[inline]
    unsafe fn receive(&self, from: usize, into: Buffer) -> Transfer {
        let peer = self.peer(from);
        let started = self.comm().progress().with(|p2p| {
            // SAFETY: the caller's promise.
            let started = unsafe {
                p2p.fast_recv(Some(peer), self.envelope(peer), &into, &mut 0, !self.is_in_background)
            };
            if let Some(id) = started.request {
                self.watch(p2p, id);
            }
            started
        });
        self.transfer(peer, started, (self.type_tag, into.size()))
    }

    #[inline(always)]
    fn result_of(transfer: &Transfer) -> Option<Result<usize>> {
        transfer.result()
    }

    #[inline]
    unsafe fn receive_next(&self, from: usize, into: Buffer) -> Transfer {
        if !self.is_blocking || self.is_in_background {
            // SAFETY: the caller's promise.
            return unsafe { self.receive(from, into) };
        }
        let (peer, progress) = (self.peer(from), self.comm().progress());
        // SAFETY: the caller's promise.
        let started = unsafe { progress.fast_recv(Some(peer), self.envelope(peer), &into) };
        if let Some(id) = started.request {
            progress.with(|p2p| self.watch(p2p, id));
        }
        self.transfer(peer, started, (self.type_tag, into.size()))
    }

    #[inline(always)]
    fn area_state(&self) -> Option<AreaPtr> {
        self.area_state
    }

    #[inline(always)]
    fn tag(&self) -> u32 {
        self.id.step.tag
    }

    #[inline(always)]
    fn digest(&self) -> u32 {
        self.digests.whole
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
        // It is for a call of the other's, which this one's mismatch may not concern.
        let id = CallId { log: NO_LOG, step: Step { tag, number: 0 } };
        // SAFETY: the buffer is empty.
        unsafe { CollContext { id, ..self.for_nudges() }.send(to, Buffer::EMPTY) }
    }

    #[inline(never)]
    fn await_nudge(&self, from: usize) -> Transfer {
        // SAFETY: the buffer is empty.
        unsafe { self.for_nudges().receive(from, Buffer::EMPTY) }
    }

    #[cold]
    fn await_mismatch(&self, with: usize) -> Option<Transfer> {
        let peer = self.peer(with);
        // No message has both a nudge's context and a digest.
        let pattern =
            CollContext { digests: Digests { whole: 1 << 30, shape: 0 }, ..self.for_nudges() }.envelope(peer);
        let id = self.comm().progress().with(|p2p| {
            // SAFETY: the buffer is empty.
            let id = unsafe { p2p.receive(Some(peer), pattern, Buffer::EMPTY) };
            self.watch(p2p, id);
            p2p.demand(id);
            id
        });
        Some(self.transfer(peer, FastRecv::started(id), (TypeTag::NONE, 0)))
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
        let status = Status { bytes: sent, signature, ..Status::EMPTY };
        Err(refuse(self.comm().progress(), (self.id, self.peer(from)), (self.type_tag, room), status))
    }
}
