//! Reaching a target on another host by the fabric's own reads and writes.
//!
//! They serve puts and gets that are contiguous at both ends. Nothing orders them with commands, so whatever completes a
//! target's accesses waits for these first.

use std::collections::VecDeque;
use std::ptr::{slice_from_raw_parts_mut, with_exposed_provenance_mut};
use std::sync::Arc;

use lull_transport::{Access, Direction, Peer, RemoteKey, Transport};
use parking_lot::Mutex;

use super::access::CompletesBy;
use super::wire::{Command, INLINE, Opcode};
use super::{Region, Window};
use crate::Result;
use crate::comm::Comm;
use crate::datatype::Buffer;
use crate::p2p::{Awaited, Collective};
use crate::progress::{Leaver, Request};

/// An origin waits for the oldest of so many accesses to a target.
const MOST_AHEAD: usize = 64;

/// The way to one target.
pub struct Remote {
    key: RemoteKey,
    /// Shorter accesses go as commands.
    shortest: usize,
    /// The accesses that may be under way, oldest first. Several threads may wait for one.
    pending: Mutex<VecDeque<Arc<Request>>>,
}

/// The way to each rank, if its memory is registered.
type Remotes = Vec<Option<Box<Remote>>>;

/// The shortest access that is worth a remote read or write, if the caller's transport has those.
pub fn shortest_access(comm: &Comm) -> Option<usize> {
    comm.progress().with(|p2p| p2p.transport.shortest_access())
}

/// Registers the caller's `own` memory, and gives its key and the ways to the others. All ranks
/// call it.
///
/// # Safety
/// The memory stays valid until the key is [revoked](revoke).
pub unsafe fn exchange_keys(comm: &Comm, own: Region) -> Result<(Option<RemoteKey>, Remotes)> {
    let bytes = slice_from_raw_parts_mut(with_exposed_provenance_mut(own.address), own.size);
    let shortest = shortest_access(comm);
    let is_of_use = shortest.is_some_and(|shortest| own.size >= shortest);
    // SAFETY: the caller's promise.
    let key =
        is_of_use.then(|| comm.progress().with(|p2p| unsafe { p2p.transport.register(bytes) })).flatten();
    let words = key.map_or([0; 3], |RemoteKey([first, second])| [1, first, second]);
    let all = comm
        .progress()
        .block_on(comm.call(Collective::Window).gather_all(words))
        .inspect_err(|_| revoke(comm, key))?;
    let remote = |[has_key, first, second]: [u64; 3]| {
        let (key, shortest) = (RemoteKey([first, second]), shortest.filter(|_| has_key != 0)?);
        Some(Box::new(Remote { key, shortest, pending: Mutex::default() }))
    };
    Ok((key, all.into_iter().map(remote).collect()))
}

pub fn revoke(comm: &Comm, key: Option<RemoteKey>) {
    key.inspect(|&key| comm.progress().with(|p2p| p2p.transport.deregister(key)));
}

impl Remote {
    /// Starts a command on one run of the memory of `rank`, or else leaves it to a message. Gives the request that the
    /// caller has asked for, if any.
    ///
    /// # Safety
    /// As for [`Window::issue`].
    pub unsafe fn access(
        &self,
        (comm, rank): (&Comm, usize),
        command: &Command,
        operand: &Buffer,
        result: Option<&Buffer>,
        completes_by: CompletesBy,
    ) -> Option<Option<Request>> {
        let (direction, local) = match command.opcode() {
            _ if command.size < self.shortest => return None,
            Opcode::Put => (Direction::Write, operand),
            Opcode::Get => (Direction::Read, result?),
            _ => return None,
        };
        let (peer, local) =
            (comm.group().peer(rank)?, slice_from_raw_parts_mut(local.contiguous()?, command.size));
        let access =
            Access { peer, direction, local, key: self.key, offset: command.offset.try_into().ok()? };
        let (progress, is_copied) =
            (comm.progress(), direction == Direction::Write && command.size <= INLINE);
        let has_twin = completes_by == CompletesBy::Request && !is_copied;
        // SAFETY: the caller's promise.
        let (id, twin) = progress
            .with_last(Leaver::Starter, |p2p| unsafe { p2p.start_access(access, is_copied, has_twin) })?;
        let mut pending = self.pending.lock();
        pending.push_back(Arc::new(Request::new(progress, Some(id), None)));
        let oldest = (pending.len() > MOST_AHEAD).then(|| pending[0].clone());
        drop(pending);
        oldest.inspect(|oldest| self.await_all(comm, Some(peer), std::slice::from_ref(oldest)));
        Some(twin.map(|twin| Request::new(progress, Some(twin), None)))
    }

    /// Waits for these accesses, which were the oldest, and forgets them.
    fn await_all(&self, comm: &Comm, peer: Option<Peer>, accesses: &[Arc<Request>]) {
        let Some(last) = accesses.last() else { return };
        comm.progress().wait_for(Awaited::request(peer), |requests| {
            accesses.iter().all(|access| requests.is_done(access)).then_some(())
        });
        let mut pending = self.pending.lock();
        let count = pending.iter().position(|access| Arc::ptr_eq(access, last)).map_or(0, |index| index + 1);
        pending.drain(..count);
    }
}

impl Window {
    /// Waits until the remote reads and writes so far to these ranks are complete at both ends.
    pub(super) fn await_remote(&self, ranks: &[usize]) {
        for &rank in ranks {
            if let Some(remote) = &self.targets[rank].remote {
                let accesses: Vec<_> = remote.pending.lock().iter().cloned().collect();
                remote.await_all(self.comm(), self.comm().group().peer(rank), &accesses);
            }
        }
    }
}
