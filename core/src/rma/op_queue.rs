//! An origin's commands to one distant target, which travel in batches.
//!
//! An origin stays only so far ahead of its target. Each time that its accesses have cost a share of [`AHEAD`], it sets
//! a *checkpoint*, which is a question that the target answers in turn, and waits for the answer to the one before.

use std::time::{Duration, Instant};

use smallvec::SmallVec;

use super::access::{CompletesBy, TargetBuf};
use super::cross_memory::Rhythm;
use super::wire::{BATCH, Command, INLINE, Opcode, STRIDE, Stream, write_stride};
use super::{Flavour, Target, Window};
use crate::comm::Comm;
use crate::datatype::{Buffer, Stride};
use crate::progress::Request;
use crate::{Result, fail};

/// The memory that a window's accesses may take between two checkpoints, over all its targets.
const AHEAD: usize = 4 << 20;
/// Roughly what a send or receive in progress takes.
const TRANSFER_COST: usize = 256;

/// A batch goes once it has no room for the longest access and the commands that may follow it.
const FULL: usize = BATCH - 2 * INLINE - 6 * size_of::<Command>();

#[derive(Default)]
pub struct OpQueue {
    batch: Vec<u8>,
    /// The addresses that the batch's short results go to, and their size in all.
    results: Vec<Stride>,
    results_size: usize,
    /// How many accesses there have been, and how many of them are known to be complete.
    issued: u64,
    acked: u64,
    /// The number of the latest access that goes on using its origin's memory.
    borrowing: u64,
    /// The answer to the latest access, which makes asking for another needless.
    last_answer: Option<Request>,
    /// What the accesses since the latest checkpoint or acknowledgement have cost, in bytes.
    cost: usize,
    checkpoint: Option<Request>,
    /// How many accesses there had been when an epoch of `start` last ended.
    completed: u64,
    rhythm: Rhythm,
    /// Whether an access since the last acknowledgement may have named memory that is not attached.
    may_miss: bool,
}

impl OpQueue {
    /// Whether no access by message can still be on its way.
    fn is_settled(&self) -> bool {
        self.acked.max(self.completed) == self.issued
    }

    fn push(&mut self, command: Command) {
        self.batch.extend_from_slice(bytemuck::bytes_of(&command));
    }

    /// Notes that the next `size` bytes of short results go to `into`.
    fn add_result(&mut self, into: &Buffer, size: usize) {
        into.for_each_stride(size, |stride| self.results.push(stride));
        self.results_size += size;
    }

    /// Asks for the short results, if there are any.
    fn collect(&mut self, comm: &Comm, rank: usize) -> Option<Request> {
        let into = match self.results[..] {
            [] => return None,
            [Stride { offset, len, count: 1, .. }] => {
                Buffer::bytes(std::ptr::with_exposed_provenance_mut(offset as usize), len)
            }
            _ => Buffer::strided(std::ptr::null_mut(), self.results.iter().copied()),
        };
        self.results.clear();
        self.results_size = 0;
        self.push(Command::new(Opcode::Collect));
        // SAFETY: the promise made to `issue` for each of the results.
        Some(unsafe { Stream::Answers.receive(comm, Some(rank), into) })
    }

    fn dispatch(&mut self, comm: &Comm, rank: usize) -> Option<Request> {
        drop(self.collect(comm, rank));
        let request = (!self.batch.is_empty()).then(|| Stream::Batches.send_copy(comm, rank, &self.batch));
        self.batch.clear();
        request
    }

    /// The same for a batch that can wait for the target's next call, unless the caller solicits that later.
    fn dispatch_unsolicited(&mut self, comm: &Comm, rank: usize) {
        if !self.batch.is_empty() {
            Stream::Batches.send_copy_unsolicited(comm, rank, &self.batch);
            self.batch.clear();
        }
    }

    /// Sets a checkpoint, and gives the one before.
    #[cold]
    fn set_checkpoint(&mut self, comm: &Comm, rank: usize) -> Option<Request> {
        drop(self.collect(comm, rank));
        let answer = Stream::Answers.expect(comm, rank);
        self.push(Command::new(Opcode::Collect));
        self.dispatch(comm, rank);
        (self.cost, self.last_answer) = (0, None);
        self.checkpoint.replace(answer)
    }
}

/// An answer that will acknowledge a target's accesses.
pub struct FlushAck {
    rank: usize,
    issued: u64,
    answer: crate::progress::DetachOnDrop,
    /// Where a dynamic window's answer goes. It is declared after the request, so that it outlives it.
    miss: Option<Box<[u8; size_of::<usize>()]>>,
}

impl Window {
    /// Queues an access to `size` bytes of `target_buf`, which starts `command.offset` into the target's memory.
    ///
    /// # Safety
    /// The buffers stay valid until the access is complete, and the sizes have been checked.
    #[inline(never)]
    pub(super) unsafe fn issue(
        &self,
        mut command: Command,
        target_buf: &TargetBuf<'_>,
        operand: &Buffer,
        result: Option<&Buffer>,
        completes_by: CompletesBy,
    ) -> Option<Request> {
        let (comm, rank, mut strides) = (self.comm(), target_buf.rank, Vec::new());
        match Buffer::new(std::ptr::null_mut(), target_buf.count, target_buf.datatype).contiguous() {
            Some(start) => command.offset = command.offset.wrapping_add(start.addr() as isize),
            None => target_buf.datatype.for_each_stride(0..command.size, |it| write_stride(it, &mut strides)),
        }
        (command.strides, command.operand) = (strides.len() / STRIDE, operand.size());
        let (has_long_strides, has_long_operand) = (strides.len() > INLINE, operand.size() > INLINE);

        let Target { op_queue, words, cross_memory, remote, .. } = &self.targets[rank];
        if let Some(remote) = remote.as_ref().filter(|_| strides.is_empty())
            // SAFETY: the caller's promise.
            && let Some(request) = unsafe { remote.access((comm, rank), &command, operand, result, completes_by) }
        {
            return request;
        }
        let mut op_queue = op_queue.lock();
        if let Some((cross_memory, control)) = cross_memory.as_ref().zip(*words)
            && op_queue.rhythm.count()
            && strides.is_empty()
            && (op_queue.is_settled() || matches!(command.opcode(), Opcode::Put | Opcode::Get))
            // SAFETY: the caller's promise.
            && unsafe { cross_memory.access(control, &command, operand, result) }.is_some()
        {
            return None;
        }
        op_queue.may_miss |= self.flavour() == Flavour::Dynamic
            && !words.is_some_and(|words| {
                strides.is_empty() && words.shows_attached(command.offset as usize, command.size)
            });
        let mut answer = None;
        match result {
            Some(into) if command.has_short_result() => op_queue.add_result(into, command.size),
            Some(into) => {
                drop(op_queue.collect(comm, rank));
                // SAFETY: the caller's promise.
                answer = Some(unsafe { Stream::Answers.receive(comm, Some(rank), into.clone()) });
            }
            None => {}
        }
        op_queue.push(command);
        if !has_long_strides {
            op_queue.batch.extend_from_slice(&strides);
        }
        if !has_long_operand {
            let start = op_queue.batch.len();
            op_queue.batch.resize(start + operand.size(), 0);
            // SAFETY: the caller's promise.
            unsafe { operand.pack(0, &mut op_queue.batch[start..]) };
        }
        let is_urgent = completes_by == CompletesBy::Request || command.size > INLINE || has_long_strides;
        if completes_by == CompletesBy::Request && command.has_short_result() {
            answer = op_queue.collect(comm, rank);
        }
        if is_urgent || op_queue.batch.len() > FULL || op_queue.results_size > BATCH {
            op_queue.dispatch(comm, rank);
        }
        if has_long_strides {
            drop(Stream::Payloads.send_copy(comm, rank, &strides));
        }
        // SAFETY: the caller's promise.
        let payload = has_long_operand.then(|| unsafe { Stream::Payloads.send(comm, rank, operand) });

        op_queue.issued += 1;
        op_queue.last_answer = None;
        if result.is_some() || payload.is_some() {
            op_queue.borrowing = op_queue.issued;
        }
        let transfers =
            usize::from(is_urgent) + usize::from(answer.is_some()) + usize::from(has_long_operand);
        let copied = strides.len() + if has_long_operand { 0 } else { operand.size() };
        op_queue.cost += 2 * size_of::<Command>() + copied + transfers * TRANSFER_COST;
        let request = if completes_by == CompletesBy::Request {
            answer.or(payload)
        } else {
            op_queue.last_answer = answer;
            None
        };
        if op_queue.cost > BATCH && op_queue.cost > AHEAD / self.distant.len() {
            let earlier = op_queue.set_checkpoint(comm, rank);
            drop(op_queue);
            earlier.map(Request::wait);
        }
        request
    }

    /// Sends a command that concerns no memory, with all that waits before it.
    pub(super) fn command(&self, rank: usize, opcode: Opcode) -> Request {
        let mut op_queue = self.targets[rank].op_queue.lock();
        op_queue.push(Command::new(opcode));
        op_queue.dispatch(self.comm(), rank).expect("the batch holds a command")
    }

    /// Asks for an acknowledgement only if the epoch of `start` cannot end without one.
    pub(super) fn ask_before_completion(&self, rank: usize) -> Option<FlushAck> {
        let mut op_queue = self.targets[rank].op_queue.lock();
        op_queue.rhythm.flush();
        let is_needed = op_queue.may_miss || op_queue.borrowing > op_queue.acked;
        drop(op_queue);
        is_needed.then(|| self.request_ack(rank, None))?
    }

    /// Tells a target that this epoch has ended. The next one will follow the target's wait for that.
    pub(super) fn announce_completion(&self, rank: usize) {
        let mut op_queue = self.targets[rank].op_queue.lock();
        if op_queue.is_settled() {
            drop(Stream::Completions.send_copy(self.comm(), rank, &[]));
        } else {
            op_queue.completed = op_queue.issued;
            op_queue.push(Command::new(Opcode::Complete));
            op_queue.dispatch_unsolicited(self.comm(), rank);
        }
    }

    /// Sends what waits for a target, and `last` after it, and asks to hear when all of that is complete.
    pub(super) fn request_ack(&self, rank: usize, last: Option<Opcode>) -> Option<FlushAck> {
        let mut op_queue = self.targets[rank].op_queue.lock();
        op_queue.rhythm.flush();
        if op_queue.acked == op_queue.issued && last.is_none() {
            return None;
        }
        // Short results may be followed by accesses that have none, but are collected after those.
        let latest = op_queue.collect(self.comm(), rank).or(op_queue.last_answer.take());
        last.into_iter().for_each(|opcode| op_queue.push(Command::new(opcode)));
        let mut miss = std::mem::take(&mut op_queue.may_miss).then(Box::default);
        // Only the answer to a flush tells of a miss.
        let answer = latest.filter(|_| last.is_none() && miss.is_none()).unwrap_or_else(|| {
            op_queue.push(Command::new(Opcode::Flush));
            let bytes = miss.as_deref_mut().map_or(&mut [][..], |bytes: &mut [u8; _]| bytes);
            // SAFETY: the `FlushAck` keeps the bytes until it has waited for the request, or detached it.
            unsafe {
                Stream::Answers.receive(
                    self.comm(),
                    Some(rank),
                    Buffer::bytes(bytes.as_mut_ptr(), bytes.len()),
                )
            }
        });
        op_queue.dispatch_unsolicited(self.comm(), rank);
        Some(FlushAck { rank, issued: op_queue.issued, answer: answer.detach_on_drop(), miss })
    }

    /// Sends what waits for a target, and asks for an acknowledgement only if the origin's memory is still in use.
    pub(super) fn ask_for_buffers(&self, rank: usize) -> Option<FlushAck> {
        let mut op_queue = self.targets[rank].op_queue.lock();
        op_queue.rhythm.flush();
        if op_queue.borrowing <= op_queue.acked {
            op_queue.dispatch(self.comm(), rank);
            return None;
        }
        drop(op_queue);
        self.request_ack(rank, None)
    }

    /// `began` is when the answers were found to be late, if they were.
    fn await_ack(&self, ack: FlushAck, began: Option<Instant>) -> Result<()> {
        let FlushAck { rank, issued, miss, answer } = ack;
        let has_data = answer.wait().status.bytes > 0;
        let mut op_queue = self.targets[rank].op_queue.lock();
        op_queue.rhythm.note_answer(began.map_or(Duration::ZERO, |began| began.elapsed()));
        op_queue.acked = op_queue.acked.max(issued);
        if op_queue.acked == op_queue.issued {
            (op_queue.cost, op_queue.checkpoint) = (0, None);
        }
        if let Some(address) = miss.filter(|_| has_data).map(|bytes| usize::from_ne_bytes(*bytes)) {
            fail!(
                RmaRange,
                "an access at {address:#x} was dropped, as rank {rank} has not attached that memory"
            );
        }
        Ok(())
    }

    /// Asks all of `ranks` at once, and waits for every answer. The first failure is the one reported.
    #[inline(never)]
    pub(super) fn await_acks(&self, ranks: &[usize], ask: impl Fn(usize) -> Option<FlushAck>) -> Result<()> {
        if ranks.is_empty() {
            return Ok(());
        }
        let (progress, mut began) = (self.comm().progress(), None);
        let _call = progress.begin_call();
        self.await_remote(ranks);
        let asked: SmallVec<[_; 2]> = ranks.iter().filter_map(|&rank| ask(rank)).collect();
        if let Some(late) = asked.iter().position(|ack| !progress.is_done_soon(&ack.answer.0)) {
            began = Some(Instant::now());
            asked[late..].iter().for_each(|ack| self.comm().solicit_server(ack.rank));
        }
        asked.into_iter().map(|ack| self.await_ack(ack, began)).fold(Ok(()), Result::and)
    }
}
