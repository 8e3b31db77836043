//! Communicators: a group, and a context that keeps their messages apart from all others.

mod agreement;
pub mod attribute;
mod background;
pub mod buffered;
mod coll_area;
mod coll_context;
mod collective;
mod create;
mod from_groups;
mod intercomm;
mod p2p;
pub mod partitioned;
mod peer_table;
mod process;
mod quiesce;
mod topology;
mod transfer;

use std::sync::atomic::AtomicU32;
use std::sync::{Arc, OnceLock};

pub use background::BackgroundCall;
pub use coll_context::CollContext;
pub use p2p::Pattern;
pub(crate) use peer_table::{BusinessCard, PeerTable};
pub use process::Process;
pub use transfer::Transfer;

use crate::coll::NodeMap;
use crate::coll::topology::Topology;
use crate::net::ConnectionRef;
use crate::p2p::Group;
use crate::p2p::context::{ALONE, ContextId, ContextOffset, WORLD};
use crate::progress::ProgressEngine;

/// A communicator. Cloning is cheap, and the clones are the same communicator.
#[derive(Clone)]
pub struct Comm(Arc<Shared>);

struct Shared {
    process: &'static Process,
    /// The process's, without the step through it.
    progress: &'static ProgressEngine,
    context: ContextId,
    local: RankMap,
    inter: Option<Box<Inter>>,
    /// One for each member of another job.
    connections: Box<[ConnectionRef]>,
    /// How many collective calls there have been. Their order is the same on all ranks, so it serves as the tag.
    calls: AtomicU32,
    background_calls: AtomicU32,
    /// Where those calls are entered, from the first on.
    log: AtomicU32,
    lanes: coll_area::Lanes,
    /// Set, if ever, before the communicator is given out.
    topology: OnceLock<Arc<Topology>>,
}

/// What an inter-communicator has besides its local group.
struct Inter {
    remote: RankMap,
    /// Both groups in an order on which they agree, for making new communicators.
    both: RankMap,
}

/// Ranks that can be addressed, and the caller's own rank among its own.
struct RankMap {
    group: Group,
    rank: usize,
    node_map: OnceLock<NodeMap>,
}

impl RankMap {
    fn new(group: Group, rank: usize) -> Self {
        Self { group, rank, node_map: OnceLock::new() }
    }
}

impl Comm {
    pub(super) fn world(process: &'static Process) -> Self {
        Self::new(process, WORLD, (0..process.job().size).collect(), process.peer(), None)
    }

    pub(super) fn alone(process: &'static Process) -> Self {
        Self::new(process, ALONE, [process.peer()].into_iter().collect(), 0, None)
    }

    /// The caller is `rank` of `group`. With a `remote` group it is an inter-communicator.
    fn new(
        process: &'static Process,
        context: ContextId,
        group: Group,
        rank: usize,
        remote: Option<Group>,
    ) -> Self {
        let connections = process.peers.connection_refs(context, &group, remote.as_ref());
        let leader = |group: &Group| group.peer(0).map(|peer| process.peers.name_of(peer));
        let inter = remote.map(|remote| {
            let both = if leader(&group) < leader(&remote) {
                RankMap::new(group.peers().chain(remote.peers()).collect(), rank)
            } else {
                RankMap::new(remote.peers().chain(group.peers()).collect(), remote.size() + rank)
            };
            Box::new(Inter { remote: RankMap::new(remote, rank), both })
        });
        Self(Arc::new(Shared {
            process,
            progress: process.progress(),
            context,
            local: RankMap::new(group, rank),
            inter,
            connections,
            calls: AtomicU32::new(0),
            background_calls: AtomicU32::new(0),
            log: AtomicU32::new(agreement::NO_LOG),
            lanes: coll_area::Lanes::default(),
            topology: OnceLock::new(),
        }))
    }

    /// The process that it belongs to.
    #[inline]
    pub fn process(&self) -> &'static Process {
        self.0.process
    }

    /// That process's progress engine.
    #[inline]
    pub fn progress(&self) -> &'static ProgressEngine {
        self.0.progress
    }

    /// The caller's rank in the local group.
    #[inline]
    pub fn rank(&self) -> usize {
        self.0.local.rank
    }

    /// The size of the local group.
    #[inline]
    pub fn size(&self) -> usize {
        self.0.local.group.size()
    }

    /// The local group.
    pub fn group(&self) -> &Group {
        &self.0.local.group
    }

    /// The remote group, if this is an inter-communicator.
    #[inline]
    pub fn remote_group(&self) -> Option<&Group> {
        self.0.inter.as_ref().map(|inter| &inter.remote.group)
    }

    /// The group that ranks in point-to-point calls refer to: the remote one if there is one.
    #[inline]
    pub fn target_group(&self) -> &Group {
        self.remote_group().unwrap_or(&self.0.local.group)
    }

    /// The place of the first of its processes that is in `set`, in an order on which all of them agree.
    pub fn first_member_in(&self, set: &Group) -> Option<usize> {
        self.everyone().peers().position(|peer| set.rank_of(peer).is_some())
    }

    /// The processes of both its groups.
    fn everyone(&self) -> &Group {
        self.0.inter.as_ref().map_or(self.group(), |inter| &inter.both.group)
    }

    /// Whether the two are clones of each other.
    pub fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    #[inline]
    fn context(&self, offset: ContextOffset) -> u64 {
        self.0.context | offset as u64
    }
}
