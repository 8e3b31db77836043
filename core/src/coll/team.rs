//! The steps that algorithms are made of, on all of a communicator's ranks or on some of them.
//!
//! The methods here are not marked `unsafe`, although buffers are raw addresses. So they are private to `coll`, and
//! rest on three rules:
//!
//! 1. Whoever makes a [`Team`] vouches for the caller's buffers, and for polling the call to its end.
//! 2. An algorithm passes only parts of those buffers, and scratch memory that it still holds.
//! 3. Each step awaits every transfer that it starts, so none outlives the memory that it uses.

use std::ops::Range;

use smallvec::SmallVec;

use super::node_map::Hosts;
use super::selection::{Algorithm, SelectionKey};
use super::{AreaPtr, CollTransport, Reduction, shared};
use crate::datatype::Buffer;
use crate::{Error, ErrorKind, Result};

/// An exchange keeps at most this many sends, and as many receives, in flight.
const MOST_IN_FLIGHT: usize = 32;

const LONGEST_AWAITED_IN_TURN: usize = 1 << 10;

/// Every pending call has room for so many transfers. Small sends end at once, and take none of it.
type Pending<P> = SmallVec<[<P as CollTransport>::Transfer; 7]>;

/// The ranks that an algorithm runs on, numbered from zero.
///
/// A failed transfer does not stop the algorithm, because the other ranks still wait for this one's messages.
/// The first failure is kept, and ends the call.
pub(super) struct Team<'a, P> {
    pub rank: usize,
    pub size: usize,
    transport: &'a P,
    members: Members<'a>,
    failure: Option<Error>,
}

#[derive(Clone, Copy)]
enum Members<'a> {
    All,
    Host(&'a [u32]),
    /// The root stands in for the usual leader of its host, which saves a hop.
    Leaders {
        usual: &'a [u32],
        root_host: usize,
        root: usize,
    },
}

impl<'a, P: CollTransport> Team<'a, P> {
    /// # Safety
    /// The buffers of the call are valid until its future completes, and that future is not dropped earlier.
    #[inline]
    pub unsafe fn new(transport: &'a P) -> Self {
        Self {
            rank: transport.rank(),
            size: transport.size(),
            transport,
            members: Members::All,
            failure: None,
        }
    }

    /// The result of the whole call.
    #[inline]
    pub fn finish(&mut self) -> Result<()> {
        self.failure.take().map_or(Ok(()), Err)
    }

    #[cold]
    pub fn fail(&mut self, error: Error) {
        self.failure.get_or_insert(error);
    }

    #[inline]
    pub fn choose<A: Algorithm>(&self, bytes: usize, commutative: bool) -> A {
        A::choose(&self.key(bytes, commutative), &self.transport.node_map().forced)
    }

    #[inline]
    pub fn choose_for<A: Algorithm>(&self, job: &Reduction<'_>) -> A {
        let (exact, has_area) = (job.bound_op.is_exact(), shared::can_reduce(self, job));
        let key = SelectionKey { exact, has_area, ..self.key(job.size(), job.is_commutative()) };
        A::choose(&key, &self.transport.node_map().forced)
    }

    #[inline(always)]
    pub fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    #[inline(always)]
    pub fn transport(&self) -> &'a P {
        self.transport
    }

    /// This rank's state in a collective area, if the team's members are those of one.
    #[inline(always)]
    pub fn area_state(&self) -> Option<AreaPtr> {
        self.transport.area_state().filter(|area_state| match self.members {
            Members::All => area_state.size() == self.size,
            Members::Host(_) => true,
            Members::Leaders { .. } => false,
        })
    }

    /// What errors call a member.
    pub fn world_rank(&self, member: usize) -> usize {
        self.transport.world_rank(self.address(member))
    }

    pub fn is_networked(&self) -> bool {
        self.key(0, true).networked
    }

    /// The hosts, if this call should go through one leader on each.
    #[inline]
    pub fn hierarchy<A: Algorithm>(&self, bytes: usize, commutative: bool) -> Option<&'a Hosts> {
        let node_map = self.transport.node_map();
        let hosts = node_map.hosts.as_ref()?;
        let key = SelectionKey {
            widest: hosts.widest,
            consecutive: hosts.consecutive,
            ..self.key(bytes, commutative)
        };
        A::is_hierarchical(&key, &node_map.forced).then_some(hosts)
    }

    #[inline]
    fn key(&self, bytes: usize, commutative: bool) -> SelectionKey {
        let node_map = self.transport.node_map();
        let (crowded, networked) = match self.members {
            Members::All => (node_map.crowded_on_one_host, node_map.networked),
            Members::Host(_) => (node_map.crowded, false),
            Members::Leaders { .. } => (false, true),
        };
        SelectionKey {
            ranks: self.size,
            bytes,
            crowded,
            networked,
            has_area: self.area_state().is_some(),
            widest: 1,
            consecutive: true,
            commutative,
            exact: false,
        }
    }

    /// Narrows the team to this host's ranks, and gives the leader's rank among them.
    pub fn enter_host(&mut self, hosts: &'a Hosts, root: usize) -> usize {
        let (host, position) = hosts.locate(self.transport.rank());
        let ranks = &hosts.order[hosts.span(host)];
        (self.rank, self.size, self.members) = (position, ranks.len(), Members::Host(ranks));
        let (root_host, root_position) = hosts.locate(root);
        if host == root_host { root_position } else { 0 }
    }

    /// On a leader, narrows the team to the leaders, and gives the root's rank among them.
    pub fn enter_leaders(&mut self, hosts: &'a Hosts, root: usize) -> Option<usize> {
        let (host, position) = hosts.locate(self.transport.rank());
        let (root_host, root_position) = hosts.locate(root);
        (position == if host == root_host { root_position } else { 0 }).then(|| {
            (self.rank, self.size) = (host, hosts.leaders.len());
            self.members = Members::Leaders { usual: &hosts.leaders, root_host, root };
            root_host
        })
    }

    /// Widens the team to all ranks again.
    pub fn enter_all(&mut self) {
        (self.rank, self.size, self.members) = (self.transport.rank(), self.transport.size(), Members::All);
    }

    /// The rank in the communicator of a member of the team.
    #[inline]
    pub fn address(&self, member: usize) -> usize {
        match self.members {
            Members::All => member,
            Members::Leaders { root_host, root, .. } if member == root_host => root,
            Members::Host(ranks) | Members::Leaders { usual: ranks, .. } => ranks[member] as usize,
        }
    }

    /// The member that lies `distance` (at most the size) further round the ring.
    #[inline]
    pub fn ahead(&self, distance: usize) -> usize {
        wrap(self.rank + distance, self.size)
    }

    /// The member that lies `distance` (at most the size) back round the ring.
    #[inline]
    pub fn behind(&self, distance: usize) -> usize {
        self.ahead(self.size - distance)
    }

    #[inline]
    fn start_send(&self, to: usize, data: Buffer) -> P::Transfer {
        // SAFETY: rules 1 to 3.
        unsafe { self.transport.send(self.address(to), data) }
    }

    #[inline]
    fn start_receive(&self, from: usize, into: Buffer) -> P::Transfer {
        // SAFETY: rules 1 to 3.
        unsafe { self.transport.receive(self.address(from), into) }
    }

    #[inline]
    fn receive_next(&self, from: usize, into: Buffer) -> P::Transfer {
        // SAFETY: rules 1 to 3.
        unsafe { self.transport.receive_next(self.address(from), into) }
    }

    #[inline]
    pub fn note(&mut self, result: Result<usize>) -> Option<usize> {
        result.map_err(|error| self.fail(error)).ok()
    }

    #[inline]
    fn keep(&mut self, transfer: P::Transfer, pending: &mut Pending<P>) {
        match P::result_of(&transfer) {
            Some(result) => _ = self.note(result),
            None => pending.push(transfer),
        }
    }

    pub(super) async fn send(&mut self, to: usize, data: Buffer) {
        let result = self.start_send(to, data).await;
        self.note(result);
    }

    /// Gives the length of the message, unless it failed.
    pub(super) async fn receive(&mut self, from: usize, into: Buffer) -> Option<usize> {
        let result = self.receive_next(from, into).await;
        self.note(result)
    }

    /// Sends and receives at once.
    pub(super) async fn shift(&mut self, to: usize, data: Buffer, from: usize, into: Buffer) {
        let sending = self.start_send(to, data);
        let result = self.receive_next(from, into).await;
        self.note(result);
        let result = sending.await;
        self.note(result);
    }

    /// Starts all the transfers at once, and waits for them.
    pub(super) fn transfer(
        &mut self,
        sends: impl Iterator<Item = (usize, Buffer)>,
        receives: impl Iterator<Item = (usize, Buffer)>,
    ) -> impl Future<Output = ()> {
        self.transfer_and_copy(sends, receives, None)
    }

    /// The same, and meanwhile copies one buffer to another.
    pub(super) async fn transfer_and_copy(
        &mut self,
        sends: impl Iterator<Item = (usize, Buffer)>,
        receives: impl Iterator<Item = (usize, Buffer)>,
        copy: Option<&(Buffer, Buffer)>,
    ) {
        let mut pending = Pending::<P>::new();
        sends.for_each(|(to, data)| self.keep(self.start_send(to, data), &mut pending));
        for (from, into) in receives {
            // A small message that is about to come needs no request.
            let is_next = pending.is_empty() && into.size() <= LONGEST_AWAITED_IN_TURN;
            let transfer =
                if is_next { self.receive_next(from, into) } else { self.start_receive(from, into) };
            self.keep(transfer, &mut pending);
        }
        copy.inspect(|(from, into)| self.copy(from, into));
        while let Some(transfer) = pending.pop() {
            let result = transfer.await;
            self.note(result);
        }
    }

    /// Sends to and receives from each other member for which the function gives a buffer.
    pub(super) fn exchange(
        &mut self,
        outgoing: impl Fn(usize) -> Option<Buffer>,
        incoming: impl Fn(usize) -> Option<Buffer>,
    ) -> impl Future<Output = ()> {
        self.exchange_at(1..self.size, outgoing, incoming)
    }

    /// An exchange with the ranks at the given distances, round a ring of `distances.end` places.
    ///
    /// A send and its receive lie at the same distance and so in the same batch, which rules out deadlock.
    pub(super) async fn exchange_at(
        &mut self,
        distances: Range<usize>,
        outgoing: impl Fn(usize) -> Option<Buffer>,
        incoming: impl Fn(usize) -> Option<Buffer>,
    ) {
        let (rank, size, ring) = (self.rank, self.size, distances.end);
        let mut first = distances.start;
        while first < ring {
            let batch = first..ring.min(first + MOST_IN_FLIGHT);
            let targets = batch.clone().map(|distance| wrap(rank + distance, ring));
            let sources = batch.map(|distance| wrap(rank + ring - distance, ring));
            self.transfer(
                targets.filter_map(|to| Some((to, (to < size).then(|| outgoing(to))??))),
                sources.filter_map(|from| Some((from, (from < size).then(|| incoming(from))??))),
            )
            .await;
            first += MOST_IN_FLIGHT;
        }
    }

    /// Copies within this rank, as a message to itself would.
    #[inline]
    pub(super) fn copy(&mut self, from: &Buffer, into: &Buffer) {
        if from.size() > into.size() {
            return self.fail(too_long(from.size(), into.size()));
        }
        // SAFETY: rules 1 and 2.
        unsafe { into.copy_from(from) };
    }
}

#[inline]
fn wrap(position: usize, ring: usize) -> usize {
    if position >= ring { position - ring } else { position }
}

#[cold]
fn too_long(sent: usize, capacity: usize) -> Error {
    Error::new(
        ErrorKind::Truncate,
        format!("this rank sends itself {sent} bytes, but has room for {capacity}"),
    )
}
