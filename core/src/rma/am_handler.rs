//! The task that carries out the commands of the origins that cannot reach this rank's memory themselves.
//!
//! It finishes each command, answer included, before it looks at the next, and an origin collects its short results
//! before it asks for any other answer. So an answer tells an origin that all its earlier commands are complete at both
//! ends.

use std::ptr::with_exposed_provenance_mut;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::lock_words::{LockKind, LockWaiter, Ticket};
use super::wire::{BATCH, Command, INLINE, Opcode, STRIDE, Stream, read_strides, view};
use super::{Flavour, WinShared};
use crate::datatype::Buffer;
use crate::p2p::Completion;
use crate::progress::Request;

struct AmHandler {
    shared: Arc<WinShared>,
    /// The origins that wait for this rank's lock.
    queue: Vec<(usize, Ticket, LockWaiter)>,
    /// The first address that each origin named and that was not attached.
    misses: FxHashMap<usize, usize>,
    /// The short results that the batch in hand has yet to collect.
    results: Vec<u8>,
}

/// Serves until it is told to stop.
pub async fn serve(shared: Arc<WinShared>) -> Completion {
    let mut handler =
        AmHandler { shared, queue: Vec::new(), misses: FxHashMap::default(), results: Vec::new() };
    let mut batch = Box::<[u8]>::new_uninit_slice(BATCH);
    loop {
        let into = Buffer::bytes(batch.as_mut_ptr().cast(), BATCH);
        // SAFETY: the batch has that size, and a task runs to its end.
        let status =
            unsafe { Stream::Batches.receive(&handler.shared.comm, None, into) }.listening().await.status;
        let received = &batch[..status.bytes];
        // SAFETY: these bytes have just been written.
        let mut rest: &[u8] = unsafe { std::slice::from_raw_parts(received.as_ptr().cast(), received.len()) };
        while let Some(head) = rest.split_off(..size_of::<Command>()) {
            let command: Command = bytemuck::pod_read_unaligned(head);
            if command.opcode() == Opcode::Stop {
                return Completion::EMPTY;
            }
            handler.handle(status.source as usize, command, &mut rest).await;
        }
        handler.grant_locks();
    }
}

impl AmHandler {
    async fn handle(&mut self, origin: usize, command: Command, rest: &mut &[u8]) {
        let WinShared { comm, control, .. } = &*self.shared;
        match command.opcode() {
            Opcode::Put | Opcode::Get | Opcode::Accumulate | Opcode::Fetch => {
                self.access(origin, command, rest).await
            }
            Opcode::Collect => {
                // SAFETY: the results stay as they are until the send is done.
                unsafe { Stream::Answers.send(comm, origin, &view(&self.results)) }.await;
                self.results.clear();
            }
            Opcode::LockShared => self.enqueue(origin, LockKind::Shared),
            Opcode::LockExclusive => self.enqueue(origin, LockKind::Exclusive),
            Opcode::UnlockShared => drop(self.shared.wake(control.release(LockKind::Shared))),
            Opcode::UnlockExclusive => drop(self.shared.wake(control.release(LockKind::Exclusive))),
            Opcode::Flush => {
                // Local peers that hear of this answer may look at the memory directly.
                std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
                let miss = self.misses.remove(&origin).map(usize::to_ne_bytes);
                drop(Stream::Answers.send_copy(comm, origin, miss.as_ref().map_or(&[], |bytes| bytes)));
            }
            Opcode::Complete => drop(Stream::Completions.send_copy(comm, comm.rank(), &[])),
            Opcode::Stop => unreachable!("it ends the loop"),
        }
    }

    fn enqueue(&mut self, origin: usize, kind: LockKind) {
        let control = self.shared.control;
        self.queue.push((origin, control.queue_for(kind), control.watch()));
    }

    fn grant_locks(&mut self) {
        let WinShared { comm, control, local_rank, .. } = &*self.shared;
        let granted = self
            .queue
            .iter()
            .take_while(|(_, ticket, _)| control.is_granted_or_watched(*ticket, *local_rank));
        for (origin, ..) in self.queue.drain(..granted.count()) {
            drop(Stream::Grants.send_copy(comm, origin, &[]));
        }
    }

    async fn access(&mut self, origin: usize, command: Command, rest: &mut &[u8]) {
        let (mut strides, mut operand, opcode) = (Vec::new(), Vec::new(), command.opcode());
        let strides = self.take(origin, command.strides * STRIDE, rest, &mut strides).await;
        let target = self.locate(origin, &command, strides);
        let WinShared { comm, control, .. } = &*self.shared;
        if opcode == Opcode::Put && command.operand > INLINE {
            // SAFETY: the target lies in the window.
            unsafe { Stream::Payloads.receive(comm, Some(origin), target.unwrap_or(Buffer::EMPTY)) }.await;
            return;
        }
        let operand = view(self.take(origin, command.operand, rest, &mut operand).await);
        let (mut long_result, is_short) = (Vec::new(), command.has_short_result());
        let results = if is_short { &mut self.results } else { &mut long_result };
        let start = results.len();
        results.resize(start + if is_short || opcode == Opcode::Fetch { command.size } else { 0 }, 0);
        let old = Buffer::bytes(results[start..].as_mut_ptr(), results.len() - start);
        // SAFETY: the target lies in the window, the origin has checked the sizes, and the answer is awaited.
        unsafe {
            let answer = match (opcode, target) {
                (_, None) => Buffer::EMPTY,
                (Opcode::Get, Some(target)) if is_short => return old.copy_from(&target),
                (Opcode::Get, Some(target)) => target,
                (Opcode::Put, Some(target)) => return target.copy_from(&operand),
                (_, Some(target)) => {
                    command.atomic_op().apply(
                        *control,
                        &target,
                        &operand,
                        (opcode == Opcode::Fetch).then_some(&old),
                    );
                    old
                }
            };
            if opcode.is_answered_with_data() && !is_short {
                Stream::Answers.send(comm, origin, &answer).await;
            }
        }
    }

    /// The next `len` bytes from `origin`: out of the batch, or out of a message that `spare` receives.
    async fn take<'a, 'b: 'a>(
        &self,
        origin: usize,
        len: usize,
        rest: &mut &'b [u8],
        spare: &'a mut Vec<u8>,
    ) -> &'a [u8] {
        if len <= INLINE {
            return rest.split_off(..len).expect("a batch holds whole commands");
        }
        *spare = vec![0; len];
        // SAFETY: the bytes are borrowed until they have come.
        unsafe {
            Stream::Payloads.receive(&self.shared.comm, Some(origin), Buffer::bytes(spare.as_mut_ptr(), len))
        }
        .await;
        spare
    }

    /// The memory that a command names. Origins check its bounds themselves, except in a dynamic window.
    fn locate(&mut self, origin: usize, command: &Command, strides: &[u8]) -> Option<Buffer> {
        let address = self.shared.own.address.wrapping_add_signed(command.offset);
        if self.shared.flavour == Flavour::Dynamic {
            let attached = self.shared.attached.lock();
            let miss = match strides {
                [] => (!attached.covers(address, command.size)).then_some(address),
                _ => (read_strides(strides).find(|&stride| !attached.covers_stride(address, stride)))
                    .map(|stride| address.wrapping_add_signed(stride.offset)),
            };
            if let Some(miss) = miss {
                self.misses.entry(origin).or_insert(miss);
                return None;
            }
        }
        let base = with_exposed_provenance_mut(address);
        Some(match strides {
            [] => Buffer::bytes(base, command.size),
            _ => Buffer::strided(base, read_strides(strides)),
        })
    }
}

impl WinShared {
    /// Makes the local peers whose bits are set look at a lock again, by sending each an empty batch. One that waits
    /// for no lock may be outside MPI, and gets none.
    pub(super) fn wake(&self, local_ranks: u64) -> Vec<Request> {
        let named = (0..64).filter(|bit| local_ranks >> bit & 1 != 0);
        let peers = named.flat_map(|bit| self.local_peers.iter().skip(bit).step_by(64));
        let woken = peers.filter(|(_, control)| control.is_watching());
        woken.map(|&(rank, _)| Stream::Batches.send_copy(&self.comm, rank, &[])).collect()
    }
}
