//! Who sends parts to whom in the collectives that move data.

#![forbid(unsafe_code)]

use std::sync::Arc;

use super::runner::Runner;
use crate::Result;
use lull_core::coll::topology::Topology;
use lull_core::coll::{CollArgs, OwnedBlocks, Root};
use lull_core::fail;
use lull_core::{Buffer, Comm};

#[derive(Clone, Copy)]
pub enum Route {
    Gather(usize),
    Scatter(usize),
    AllGather,
    AllToAll,
    NeighbourAllGather,
    NeighbourAllToAll,
}

impl Route {
    /// How many parts this rank has to send, and how many it receives.
    #[inline(always)]
    pub fn parts(self, comm: &Comm) -> Result<(usize, usize)> {
        let on_root = |root| Ok::<_, crate::Error>(if comm.is_root(root)? { comm.size() } else { 0 });
        let present = |ranks: &[Option<usize>]| ranks.iter().flatten().count();
        Ok(match self {
            Self::Gather(root) => (1, on_root(root)?),
            Self::Scatter(root) => (on_root(root)?, 1),
            Self::AllGather => (1, comm.size()),
            Self::AllToAll => (comm.size(), comm.size()),
            Self::NeighbourAllGather => (1, present(topology(comm)?.sources())),
            Self::NeighbourAllToAll => {
                (present(topology(comm)?.destinations()), present(topology(comm)?.sources()))
            }
        })
    }

    /// Refuses blocks that give this rank's own share two sizes.
    #[inline(always)]
    pub fn check(self, rank: usize, send: &OwnedBlocks, receive: &OwnedBlocks) -> Result<()> {
        let (sent, received) = match self {
            Self::Gather(root) if root == rank => (0, rank),
            Self::Scatter(root) if root == rank => (rank, 0),
            Self::AllGather => (0, rank),
            Self::AllToAll => (rank, rank),
            _ => return Ok(()),
        };
        let (sent, storage) = (send.get(sent).size(), receive.get(received).size());
        if sent != storage {
            fail!(
                Count,
                "this rank's own share has {sent} bytes on one side of the call and {storage} on the other"
            );
        }
        Ok(())
    }

    /// The call, given as many blocks as there are [`parts`](Self::parts), which have passed the [`check`](Self::check).
    /// All ranks agree on `is_even`. It cannot fail, since moving it out of a `Result` would slow a small call.
    #[inline(always)]
    pub fn collective(self, comm: &Comm, send: OwnedBlocks, receive: OwnedBlocks, is_even: bool) -> CollArgs {
        let (rank, topology) = (comm.rank(), || comm.topology().expect("the route has parts").clone());
        match self {
            Self::Gather(root) => {
                let (send, receive) = (Some(send.get(0)), (root == rank).then_some(receive));
                CollArgs::Gather { send, receive, root: Root::Rank(root), is_even }
            }
            Self::Scatter(root) => {
                let (send, receive) = ((root == rank).then_some(send), Some(receive.get(0)));
                CollArgs::Scatter { send, receive, root: Root::Rank(root), is_even }
            }
            Self::AllGather => CollArgs::Allgather { send: Some(send.get(0)), receive },
            Self::AllToAll => CollArgs::Alltoall { send: Some(send), receive },
            Self::NeighbourAllGather => {
                let topology = topology();
                let receive = with_gaps(receive, topology.sources());
                CollArgs::NeighbourAllgather { topology, send: send.get(0), receive }
            }
            Self::NeighbourAllToAll => {
                let topology = topology();
                let (send, receive) =
                    (with_gaps(send, topology.destinations()), with_gaps(receive, topology.sources()));
                CollArgs::NeighbourAlltoall { send, receive, topology }
            }
        }
    }
}

fn topology(comm: &Comm) -> Result<&Arc<Topology>> {
    match comm.topology() {
        Some(topology) => Ok(topology),
        None => {
            fail!(Topology, "the communicator has no neighbours; make one that has with `grid` or `graph`")
        }
    }
}

/// The core has a block for each side of a grid, even where there is no neighbour.
fn with_gaps(blocks: OwnedBlocks, neighbours: &[Option<usize>]) -> OwnedBlocks {
    if neighbours.iter().all(Option::is_some) {
        return blocks;
    }
    let mut present = (0..).map(|index| blocks.get(index));
    let block = |rank: &Option<usize>| rank.and_then(|_| present.next()).unwrap_or(Buffer::EMPTY);
    OwnedBlocks::Listed(neighbours.iter().map(block).collect())
}
