//! What a collective algorithm needs from a communicator.

use super::{AreaPtr, NodeMap};
use crate::Result;
use crate::datatype::Buffer;
use crate::p2p::TypeTag;

/// One collective call on one communicator.
///
/// The context and the tag are already fixed, and messages between two ranks match in the order in which they
/// were started. A rank may address itself.
pub trait CollTransport: Send + Sync {
    /// Gives the number of bytes moved, or a `Truncate` error if a message was too long.
    ///
    /// It must be awaited to the end, even after another transfer has failed.
    type Transfer: Future<Output = Result<usize>> + Unpin + Send;

    /// This process's rank in its own group.
    fn rank(&self) -> usize;

    /// The number of ranks that can be addressed.
    fn size(&self) -> usize;

    /// Where those ranks run.
    fn node_map(&self) -> &NodeMap;

    /// Starts a send at once.
    ///
    /// # Safety
    /// `data` stays readable and unchanged until the transfer ends.
    unsafe fn send(&self, to: usize, data: Buffer) -> Self::Transfer;

    /// Starts a receive at once.
    ///
    /// # Safety
    /// `into` stays writable, and nothing else touches it, until the transfer ends.
    unsafe fn receive(&self, from: usize, into: Buffer) -> Self::Transfer;

    /// The result of a transfer that ended as it started, and so need not be awaited.
    #[inline]
    fn result_of(_transfer: &Self::Transfer) -> Option<Result<usize>> {
        None
    }

    /// Starts a receive that will be awaited next, so that the transport may look for its message first.
    ///
    /// # Safety
    /// As for [`receive`](Self::receive).
    #[inline]
    unsafe fn receive_next(&self, from: usize, into: Buffer) -> Self::Transfer {
        // SAFETY: the caller's promise.
        unsafe { self.receive(from, into) }
    }

    /// The call's state in the collective area of its ranks on this host. Without one, none of the following is called.
    #[inline]
    fn area_state(&self) -> Option<AreaPtr> {
        None
    }

    /// Tells the call from those around it.
    fn tag(&self) -> u32 {
        0
    }

    /// Is the same on all ranks that agree about the call.
    fn digest(&self) -> u32 {
        0
    }

    /// The type of the call's data.
    fn type_tag(&self) -> TypeTag {
        TypeTag::NONE
    }

    /// What errors call a rank.
    fn world_rank(&self, rank: usize) -> usize {
        rank
    }

    /// Fails if the call's type does not allow `sent` bytes, of a type with that signature and name, in that `room`.
    fn check_type(
        &self,
        _from: usize,
        _signature: u64,
        _name: Option<&[u8]>,
        _sent: usize,
        _room: usize,
    ) -> Result<()> {
        Ok(())
    }

    /// Looks for a moment whether a need for a rank `is_met`, and says whether it is. It may look for longer if no rank that
    /// shares its core has anything to do.
    fn linger(&self, _on: usize, is_met: impl Fn() -> bool, _is_last_on_core: impl FnOnce() -> bool) -> bool {
        is_met()
    }

    /// Sends an empty message to a rank's call of that tag, apart from all its other messages.
    fn nudge(&self, to: usize, _tag: u32) -> Self::Transfer {
        unreachable!("rank {to} is in no collective area")
    }

    /// Receives such a message.
    fn await_nudge(&self, from: usize) -> Self::Transfer {
        unreachable!("rank {from} is in no collective area")
    }

    /// For a call that is known not to fit a rank's: starts a transfer that fails with what they disagree about.
    fn await_mismatch(&self, _with: usize) -> Option<Self::Transfer> {
        None
    }
}
