//! A collective call as a value, which can outlive its caller and run any number of times.

use std::sync::Arc;

use super::inter::{self, Root};
use super::topology::Topology;
use super::{Blocks, BufPtr, CollTransport, Reduction, intra, neighbour};
use crate::datatype::{Buffer, Datatype};
use crate::op::BoundOp;
use crate::{Result, fail};

/// [`Blocks`] that own their description.
#[derive(Clone, Debug)]
pub enum OwnedBlocks {
    /// See [`Blocks::Even`].
    Even(BufPtr, usize, Datatype),
    /// See [`Blocks::Listed`].
    Listed(Vec<Buffer>),
}

impl OwnedBlocks {
    /// One of the blocks.
    #[inline(always)]
    pub fn get(&self, index: usize) -> Buffer {
        self.view().get(index)
    }

    #[inline]
    pub(super) fn view(&self) -> Blocks<'_> {
        match self {
            Self::Even(base, count, datatype) => Blocks::Even(*base, *count, datatype),
            Self::Listed(blocks) => Blocks::Listed(blocks),
        }
    }
}

/// A [`Reduction`] that owns its operation.
#[derive(Clone)]
#[allow(missing_docs, reason = "these are the arguments of `Reduction::new`")]
pub struct OwnedReduction {
    pub input: BufPtr,
    pub output: BufPtr,
    pub count: usize,
    pub op: BoundOp,
}

impl OwnedReduction {
    #[inline]
    pub(crate) fn view(&self) -> Reduction<'_> {
        Reduction::new(self.input.0, self.output.0, self.count, &self.op)
    }
}

/// One rank's arguments to a collective. `None` means "in place", or that this rank has no such argument.
#[derive(Clone)]
#[allow(missing_docs, reason = "each is described at the function that it calls")]
pub enum CollArgs {
    Barrier,
    Broadcast { data: Buffer, root: Root },
    Gather { send: Option<Buffer>, receive: Option<OwnedBlocks>, root: Root, is_even: bool },
    Scatter { send: Option<OwnedBlocks>, receive: Option<Buffer>, root: Root, is_even: bool },
    Allgather { send: Option<Buffer>, receive: OwnedBlocks },
    Alltoall { send: Option<OwnedBlocks>, receive: OwnedBlocks },
    Reduce { job: Option<OwnedReduction>, root: Root },
    Allreduce(OwnedReduction),
    ReduceScatter { job: OwnedReduction, counts: Option<Vec<usize>> },
    Scan(OwnedReduction),
    Exscan(OwnedReduction),
    NeighbourAllgather { topology: Arc<Topology>, send: Buffer, receive: OwnedBlocks },
    NeighbourAlltoall { topology: Arc<Topology>, send: OwnedBlocks, receive: OwnedBlocks },
}

#[inline]
fn view(blocks: &Option<OwnedBlocks>) -> Option<Blocks<'_>> {
    blocks.as_ref().map(OwnedBlocks::view)
}

/// Awaits the collective that `args` name, with its future where the macro `place` puts it.
macro_rules! run_within {
    ($args:ident, $transport:ident, $place:ident) => {
        match $args {
            Self::Barrier => $place!(intra::barrier($transport)).await,
            Self::Broadcast { data, root: Root::Rank(root) } => {
                $place!(intra::broadcast($transport, data, *root)).await
            }
            Self::Gather { send, receive, root: Root::Rank(root), is_even } => match is_even {
                true => $place!(intra::gather($transport, send.as_ref(), view(receive), *root)).await,
                false => $place!(intra::gatherv($transport, send.as_ref(), view(receive), *root)).await,
            },
            Self::Scatter { send, receive, root: Root::Rank(root), is_even } => match is_even {
                true => $place!(intra::scatter($transport, view(send), receive.as_ref(), *root)).await,
                false => $place!(intra::scatterv($transport, view(send), receive.as_ref(), *root)).await,
            },
            Self::Allgather { send, receive } => {
                $place!(intra::allgather($transport, send.as_ref(), receive.view())).await
            }
            Self::Alltoall { send, receive } => {
                $place!(intra::alltoall($transport, view(send), receive.view())).await
            }
            Self::Reduce { job: Some(job), root: Root::Rank(root) } => {
                $place!(intra::reduce($transport, job.view(), *root)).await
            }
            Self::Allreduce(job) => $place!(intra::allreduce($transport, job.view())).await,
            Self::ReduceScatter { job, counts: None } => {
                $place!(intra::reduce_scatter_block($transport, job.view())).await
            }
            Self::ReduceScatter { job, counts: Some(counts) } => {
                $place!(intra::reduce_scatter($transport, job.view(), counts)).await
            }
            Self::Scan(job) => $place!(intra::scan($transport, job.view())).await,
            Self::Exscan(job) => $place!(intra::exscan($transport, job.view())).await,
            Self::NeighbourAllgather { topology, send, receive } => {
                $place!(neighbour::allgather($transport, topology, send, receive.view())).await
            }
            Self::NeighbourAlltoall { topology, send, receive } => {
                $place!(neighbour::alltoall($transport, topology, send.view(), receive.view())).await
            }
            Self::Broadcast { .. } | Self::Gather { .. } | Self::Scatter { .. } | Self::Reduce { .. } => {
                fail!(Root, "the root of an intra-communicator must be given by its rank")
            }
        }
    };
}

macro_rules! inline {
    ($future:expr) => {
        $future
    };
}

macro_rules! boxed {
    ($future:expr) => {
        Box::pin($future)
    };
}

impl CollArgs {
    /// Runs the call on an intra-communicator. It allocates nothing, and has room for the largest collective's state.
    pub async unsafe fn within<P: CollTransport>(&self, transport: &P) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { run_within!(self, transport, inline) }
    }

    /// The same for a call of which thousands may be pending. It allocates room for just its own state.
    pub async unsafe fn within_boxed<P: CollTransport>(&self, transport: &P) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { run_within!(self, transport, boxed) }
    }

    /// Runs the call on an inter-communicator.
    pub async unsafe fn between<P: CollTransport>(&self, local: &P, remote: &P) -> Result<()> {
        let empty = Buffer::EMPTY;
        // SAFETY: the caller's promise.
        unsafe {
            match self {
                Self::Barrier => inter::barrier(local, remote).await,
                Self::Broadcast { data, root } => inter::broadcast(local, remote, data, *root).await,
                Self::Gather { send, receive, root, .. } => {
                    let receive = view(receive).unwrap_or(Blocks::NONE);
                    inter::gather(local, remote, send.as_ref().unwrap_or(&empty), receive, *root).await
                }
                Self::Scatter { send, receive, root, .. } => {
                    let send = view(send).unwrap_or(Blocks::NONE);
                    inter::scatter(local, remote, send, receive.as_ref().unwrap_or(&empty), *root).await
                }
                Self::Allgather { send: Some(send), receive } => {
                    inter::allgather(local, remote, send, receive.view()).await
                }
                Self::Alltoall { send: Some(send), receive } => {
                    inter::alltoall(local, remote, send.view(), receive.view()).await
                }
                Self::Allgather { .. } | Self::Alltoall { .. } => {
                    fail!(Buffer, "nothing can be done in place on an inter-communicator")
                }
                Self::Reduce { job: Some(job), root } => {
                    inter::reduce(local, remote, job.view(), *root).await
                }
                Self::Reduce { job: None, .. } => Ok(()),
                Self::Allreduce(job) => inter::allreduce(local, remote, job.view()).await,
                Self::ReduceScatter { job, counts } => {
                    inter::reduce_scatter(local, remote, job.view(), counts.as_deref()).await
                }
                Self::Scan(_)
                | Self::Exscan(_)
                | Self::NeighbourAllgather { .. }
                | Self::NeighbourAlltoall { .. } => {
                    fail!(Comm, "this collective needs an intra-communicator")
                }
            }
        }
    }
}
