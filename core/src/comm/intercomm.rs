//! Making an inter-communicator of two groups whose leaders share a peer communicator, and parting them again.

use std::sync::atomic::Ordering::Relaxed;

use bytemuck::{Pod, Zeroable};
use lull_transport::Peer;

use super::Process;
use super::peer_table::BusinessCard;
use super::{CollContext, Comm, ContextId, ContextOffset};
use crate::coll::{self, CollTransport};
use crate::datatype::Buffer;
use crate::p2p::{Collective, Group, Status, TypeTag};
use crate::{Error, ErrorKind, Result, fail};

/// What a leader says of its group.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct GroupInfo {
    context: ContextId,
    /// Zero if the leader could not reach the other.
    size: u64,
    /// The job of all its members, or zero if they are of several.
    job: u64,
}

/// The kinds of error that a leader passes on to its group. Any other is passed on as the first.
const KINDS: [ErrorKind; 4] = [ErrorKind::Other, ErrorKind::Port, ErrorKind::Spawn, ErrorKind::Arg];

/// Marks the messages of a collective call whose data is spoilt. No type has this signature.
const DESERTED: TypeTag = TypeTag { signature: TypeTag::FIRST_INTRODUCED - 1, name: "nothing" };

/// Lets a collective's transfer tell its communicator that a member of another job has left.
///
/// An algorithm goes on after a failure, so ranks that never wait for that member would get spoilt data and no error.
/// So from then on the communicator marks its collectives' messages, and a marked one fails the call that gets it.
pub(super) struct Witness(Option<Comm>);

impl Witness {
    #[inline(always)]
    pub fn check_message(&self, status: Status) -> Result<()> {
        match &self.0 {
            Some(comm) if status.signature == DESERTED.signature => Err(comm.note_desertion(None)),
            _ => Ok(()),
        }
    }

    #[inline(always)]
    pub fn check_error(&self, error: Option<&Error>) -> Result<()> {
        match (&self.0, error) {
            (Some(comm), Some(error)) if error.kind() == ErrorKind::Other => {
                Err(comm.note_desertion(Some(error)))
            }
            _ => Ok(()),
        }
    }
}

/// One group's side of the leaders' exchange.
struct LeaderExchange<'a> {
    group: CollContext<&'a Comm>,
    leader: usize,
    /// For the leader, the way to the other and that one's rank.
    peer_comm: Option<(CollContext<&'a Comm>, usize)>,
}

impl LeaderExchange<'_> {
    /// The leader gives `ours` to the other, and the whole group gets the `count` values of that one.
    async fn trade<T: Pod + Send>(&self, mut ours: Vec<T>, count: usize) -> Result<Vec<T>> {
        let mut theirs = vec![T::zeroed(); count];
        if let Some((peer_comm, other)) = &self.peer_comm {
            peer_comm.swap(*other, &mut ours, &mut theirs).await?;
        }
        self.group.broadcast(&mut theirs, self.leader).await.map(|()| theirs)
    }

    /// Introduces every member of each group to those of the other, and gives the other's.
    async fn introduce(&self, count: usize) -> Result<Vec<Peer>> {
        let process = self.group.comm().process();
        let theirs = loop {
            let (business_card, listening) = process.peers.business_card();
            let ours = self.group.gather_all(business_card).await?;
            let theirs = self.trade(ours.clone(), count).await?;
            listening?;
            BusinessCard::check_listening(ours.iter().chain(&theirs))?;
            if !BusinessCard::are_out_of_reach(ours.iter().chain(&theirs)) {
                break theirs;
            }
            process.peers.spread();
        };
        let peers = theirs.iter().map(|business_card| process.peers.introduce(business_card)).collect();
        // Nobody may call before everybody knows the caller.
        coll::barrier(&self.group).await?;
        self.trade(vec![0_u8], 1).await.map(|_| peers)
    }
}

impl Comm {
    #[inline(always)]
    pub(super) fn witness(&self) -> Witness {
        Witness((!self.0.connections.is_empty()).then(|| self.clone()))
    }

    #[inline(always)]
    pub(super) fn type_tag_unless_deserted(&self, type_tag: TypeTag) -> TypeTag {
        if self.0.connections.first().is_some_and(|connection| connection.is_deserted.load(Relaxed)) {
            DESERTED
        } else {
            type_tag
        }
    }

    #[cold]
    fn note_desertion(&self, error: Option<&Error>) -> Error {
        self.0.connections[0].is_deserted.store(true, Relaxed);
        let cause = "it can never finish: another rank has found that a member of another job has left";
        error.cloned().unwrap_or_else(|| Error::new(ErrorKind::Other, cause))
    }

    /// The inter-communicator of this process and one other.
    pub(crate) fn pair(process: &'static Process, context: ContextId, peer: Peer) -> Self {
        let [own, other] = [process.peer(), peer].map(|peer| Group::from_iter([peer]));
        Self::new(process, context, own, 0, Some(other))
    }

    /// An inter-communicator between this group and another. The rank `leader` passes `peer_comm`: a communicator
    /// through which it reaches the other leader, and that one's rank in it.
    pub async fn connect(&self, leader: usize, peer_comm: Option<(&Self, usize)>, tag: u32) -> Result<Self> {
        self.target_peer(leader)?;
        let reached = peer_comm.map_or(Ok(0), |(peer_comm, other)| peer_comm.target_peer(other));
        let peer_comm = peer_comm.filter(|_| reached.is_ok());
        let peer_comm =
            peer_comm.map(|(peer_comm, other)| (peer_comm.call_on(ContextOffset::Leaders, tag), other));
        let (process, exchange) =
            (self.process(), LeaderExchange { group: self.call(Collective::Connect), leader, peer_comm });
        let job = if self.0.connections.is_empty() { process.progress().job_id() } else { 0 };
        let mut ours = [GroupInfo { context: process.fresh_context(), size: self.size() as u64, job }];
        let mut theirs = [GroupInfo::zeroed()];
        if let Some((peer_comm, other)) = &exchange.peer_comm {
            peer_comm.swap(*other, &mut ours, &mut theirs).await?;
            theirs[0].context = theirs[0].context.min(ours[0].context);
        }
        exchange.group.broadcast(&mut theirs, leader).await?;
        reached?;
        let [GroupInfo { context, size, job: their_job }] = theirs;
        let peers = match size as usize {
            0 => fail!(Rank, "the local leader, rank {leader}, named a remote leader that does not exist"),
            size if job != 0 && job == their_job => {
                exchange.trade(self.group().peers().collect(), size).await?
            }
            size => exchange.introduce(size).await?,
        };
        if let Some(rank) = peers.iter().find_map(|&peer| self.group().rank_of(peer)) {
            fail!(Comm, "rank {rank} of the local group is in both, which must have no member in common");
        }
        Ok(Self::new(process, context, self.group().clone(), self.rank(), Some(Group::from_iter(peers))))
    }

    /// An inter-communicator to a group that this one shares no communicator with. Only `root` calls `reach`, which
    /// gives an inter-communicator between it and the other root. If that fails, it does so for the whole group.
    pub fn meet(&self, root: usize, reach: impl FnOnce() -> Result<Self>) -> Result<Self> {
        self.target_peer(root)?;
        let (process, peer_comm) = (self.process(), (self.rank() == root).then(reach).transpose());
        let (kind, mut cause) = peer_comm.as_ref().map_or_else(
            |error| (KINDS.iter().position(|&kind| kind == error.kind()), error.cause().as_bytes().to_vec()),
            |_| Default::default(),
        );
        let mut events = [cause.len(), kind.unwrap_or(0)];
        process.progress().block_on(async {
            let call = self.call(Collective::Connect);
            call.broadcast(&mut events, root).await?;
            cause.resize(events[0], 0);
            call.broadcast(&mut cause, root).await?;
            let peer_comm = peer_comm?;
            if !cause.is_empty() {
                let cause = format!("the root, rank {root}, reports: {}", String::from_utf8_lossy(&cause));
                return Err(Error::new(KINDS[events[1]], cause));
            }
            self.connect(root, peer_comm.as_ref().map(|peer_comm| (peer_comm, 0)), 0).await
        })
    }

    /// Waits until all its processes have called it, and completes their matched messages. Those of other jobs are
    /// independent of this one from when no communicator with them is left.
    pub async fn disconnect(&self) -> Result<()> {
        self.quiesce().await?;
        if self.0.connections.is_empty() {
            return Ok(());
        }
        self.0.connections.iter().for_each(|connection| connection.disconnect());
        crate::net::report_disconnect();
        // Nobody returns, and so may fail, while another still counts as connected. One that has returned may take
        // its job with it, so this barrier goes on past processes that have gone.
        let call = self.call_everyone(Collective::Disconnect);
        let (rank, size) = (call.rank(), call.size());
        for distance in (0..usize::BITS).map(|step| 1 << step).take_while(|&distance| distance < size) {
            // SAFETY: the buffers are empty.
            let (send, receive) = unsafe {
                (
                    call.send((rank + distance) % size, Buffer::EMPTY),
                    call.receive((rank + size - distance) % size, Buffer::EMPTY),
                )
            };
            let _it_has_gone = (send.await, receive.await);
        }
        Ok(())
    }
}
