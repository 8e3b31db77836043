//! What the ranks of a call compare of their arguments.

#![forbid(unsafe_code)]

use super::{CollArgs, OwnedBlocks, OwnedReduction, Root};
use crate::datatype::Buffer;
use crate::p2p::calls::{CallSignature, Collective, Length, flow_of, note_mismatch};
use crate::{Error, ErrorKind};

impl OwnedBlocks {
    #[inline(always)]
    fn block_size(&self) -> usize {
        match self {
            Self::Even(_, count, datatype) => count * datatype.size(),
            Self::Listed(blocks) => blocks.first().map_or(0, Buffer::size),
        }
    }
}

impl OwnedReduction {
    #[inline(always)]
    fn signature(&self, collective: Collective, length: Length) -> CallSignature {
        let signature = CallSignature::from(collective).sized(length);
        if signature.is_empty() {
            signature
        } else {
            signature.reducing(self.op.meaning(), self.op.operand())
        }
    }

    #[inline(always)]
    fn length(&self) -> Length {
        Length::even(self.count.wrapping_mul(self.op.datatype().size()))
    }
}

impl CollArgs {
    #[inline(always)]
    fn collective(&self) -> Collective {
        match self {
            Self::Barrier => Collective::Barrier,
            Self::Broadcast { .. } => Collective::Broadcast,
            Self::Gather { is_even: true, .. } => Collective::Gather,
            Self::Gather { .. } => Collective::Gatherv,
            Self::Scatter { is_even: true, .. } => Collective::Scatter,
            Self::Scatter { .. } => Collective::Scatterv,
            Self::Allgather { .. } => Collective::Allgather,
            Self::Alltoall { send: None | Some(OwnedBlocks::Even(..)), receive: OwnedBlocks::Even(..) } => {
                Collective::Alltoall
            }
            Self::Alltoall { .. } => Collective::Alltoallv,
            Self::Reduce { .. } => Collective::Reduce,
            Self::Allreduce(_) => Collective::Allreduce,
            Self::ReduceScatter { .. } => Collective::ReduceScatter,
            Self::Scan(_) => Collective::Scan,
            Self::Exscan(_) => Collective::Exscan,
            Self::NeighbourAllgather { .. } => Collective::NeighbourAllgather,
            Self::NeighbourAlltoall { .. } => Collective::NeighbourAlltoall,
        }
    }

    /// The bytes of each block that this rank sends and has room for, if all blocks of the call must have one size.
    #[inline(always)]
    fn sides(&self) -> Option<(Option<usize>, Option<usize>)> {
        let one = |block: &Option<Buffer>| block.as_ref().map(Buffer::size);
        let each = |blocks: &Option<OwnedBlocks>| blocks.as_ref().map(OwnedBlocks::block_size);
        Some(match self {
            Self::Gather { send, receive, is_even: true, .. } => (one(send), each(receive)),
            Self::Scatter { send, receive, is_even: true, .. } => (each(send), one(receive)),
            Self::Allgather { send, receive: receive @ OwnedBlocks::Even(..) } => {
                (one(send), Some(receive.block_size()))
            }
            Self::Alltoall {
                send: send @ (None | Some(OwnedBlocks::Even(..))),
                receive: receive @ OwnedBlocks::Even(..),
            } => (each(send), Some(receive.block_size())),
            _ => return None,
        })
    }

    /// Its signature on an intra-communicator.
    #[inline(always)]
    pub(crate) fn signature(&self) -> CallSignature {
        let collective = self.collective();
        let plain = CallSignature::from(collective);
        let sized = || self.sides().map_or(plain, |(sent, room)| plain.sized(Length::of_sides(sent, room)));
        match self {
            Self::Barrier => plain,
            Self::Broadcast { data, root: Root::Rank(root) } => {
                plain.sized(Length::even(data.size())).rooted(*root)
            }
            Self::Reduce { job: Some(job), root: Root::Rank(root) } => {
                job.signature(collective, job.length()).rooted(*root)
            }
            Self::ReduceScatter { job, counts: Some(counts) } => {
                let width = job.op.datatype().size();
                job.signature(
                    collective,
                    Length::listed(counts.iter().map(|count| count.wrapping_mul(width))),
                )
            }
            Self::Allreduce(job) | Self::ReduceScatter { job, .. } | Self::Scan(job) | Self::Exscan(job) => {
                job.signature(collective, job.length())
            }
            Self::Gather { root: Root::Rank(root), .. } | Self::Scatter { root: Root::Rank(root), .. } => {
                sized().rooted(*root)
            }
            Self::Allgather { receive: OwnedBlocks::Listed(blocks), .. } => {
                plain.sized(Length::listed(blocks.iter().map(Buffer::size)))
            }
            _ => sized(),
        }
    }

    /// The same on an inter-communicator, whose two groups give different roots and lengths.
    pub(crate) fn signature_between_groups(&self) -> CallSignature {
        let plain = CallSignature::from(self.collective());
        match self {
            Self::Allreduce(job) if job.count > 0 => plain.reducing(job.op.meaning(), job.op.operand()),
            _ => plain,
        }
    }

    /// Whether only a block's sender and receiver know its length, and nothing travels for an empty one.
    #[inline(always)]
    pub(crate) fn is_uneven(&self) -> bool {
        matches!(self.collective(), Collective::Gatherv | Collective::Scatterv | Collective::Alltoallv)
    }

    /// What such blocks add to the balance of a rank of an intra-communicator.
    #[inline(never)]
    pub(crate) fn flow(&self, tag: u32, rank: usize, size: usize) -> u64 {
        let sent = |to| flow_of(tag, rank, to);
        let received = |from| flow_of(tag, from, rank).wrapping_neg();
        let each = |blocks: &OwnedBlocks, flow: &dyn Fn(usize) -> u64| {
            let has_data = |other: usize| match blocks {
                OwnedBlocks::Listed(blocks) => blocks.get(other).is_some_and(|block| block.size() > 0),
                OwnedBlocks::Even(..) => blocks.block_size() > 0,
            };
            (0..size).filter(|&other| other != rank && has_data(other)).map(flow).fold(0, u64::wrapping_add)
        };
        match self {
            Self::Gather { receive: Some(blocks), root: Root::Rank(root), .. } if *root == rank => {
                each(blocks, &received)
            }
            Self::Scatter { send: Some(blocks), root: Root::Rank(root), .. } if *root == rank => {
                each(blocks, &sent)
            }
            Self::Gather { send: Some(block), root: Root::Rank(root), .. } if block.size() > 0 => sent(*root),
            Self::Scatter { receive: Some(block), root: Root::Rank(root), .. } if block.size() > 0 => {
                received(*root)
            }
            Self::Alltoall { send, receive } => {
                each(send.as_ref().unwrap_or(receive), &sent).wrapping_add(each(receive, &received))
            }
            _ => 0,
        }
    }

    /// The error of a rank whose signature is [lopsided](Length::is_lopsided).
    #[cold]
    pub(crate) fn refuse_sides(&self) -> Error {
        note_mismatch();
        let (sent, room) = self.sides().map_or((0, 0), |(sent, room)| (sent.unwrap_or(0), room.unwrap_or(0)));
        let kind = if sent > room { ErrorKind::Truncate } else { ErrorKind::Count };
        let cause = format!(
            "the two sides of the call disagree about a length: each block that is sent has {sent} bytes, and each that is \
             received {room}; both counts are for one rank's block"
        );
        Error::new(kind, cause)
    }
}
