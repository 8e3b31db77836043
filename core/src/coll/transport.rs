//! What a collective algorithm needs from a communicator.

use super::NodeMap;
use crate::Result;
use crate::datatype::Buffer;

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
}
