//! The commands that an origin sends to a target's active-message handler.
//!
//! A batch is a row of commands, each followed by its strides and then its operand. Either of those that is longer
//! than [`INLINE`] follows the batch as a message of its own instead.

use bytemuck::{Pod, Zeroable};

use super::atomic_op::AtomicOp;
use crate::comm::{Comm, Pattern};
use crate::datatype::{Buffer, Predefined, Stride};
use crate::op::Builtin;
use crate::p2p::SendMode;
use crate::progress::Request;

/// An operand of up to this many bytes is copied by the call that gives it.
pub const INLINE: usize = 8 << 10;
/// The most bytes in a batch.
pub const BATCH: usize = 32 << 10;

/// A result of up to this many bytes waits at the target, to be answered together with others.
pub const SHORT_RESULT: usize = 1 << 10;

/// The separate streams of a window's communicator.
#[derive(Clone, Copy)]
pub enum Stream {
    Batches,
    /// Strides and operands that did not fit.
    Payloads,
    /// The answers to all commands but `Lock`, in order.
    Answers,
    Grants,
    Posts,
    /// One for each origin that has ended its part in an exposure epoch, from that origin or from the handler.
    Completions,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Opcode {
    Put,
    Get,
    Accumulate,
    /// An accumulate that is answered with the old contents.
    Fetch,
    /// Is answered with the short results since the last such command, if any, one after another.
    Collect,
    LockShared,
    LockExclusive,
    UnlockShared,
    UnlockExclusive,
    /// Is answered with nothing, or with the first address that the origin missed since it last asked.
    Flush,
    /// Ends the origin's part in an exposure epoch, after its other commands.
    Complete,
    /// From the handler's own rank.
    Stop,
}

impl Opcode {
    const ALL: [Self; 12] = {
        use Opcode::*;
        [
            Put,
            Get,
            Accumulate,
            Fetch,
            Collect,
            LockShared,
            LockExclusive,
            UnlockShared,
            UnlockExclusive,
            Flush,
            Complete,
            Stop,
        ]
    };

    pub fn is_answered_with_data(self) -> bool {
        matches!(self, Self::Get | Self::Fetch)
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Command {
    opcode: u32,
    /// A [`Builtin`], or 0 for a swap.
    op: u16,
    element: u16,
    /// From the start of the target's memory.
    pub offset: isize,
    /// The packed bytes that it concerns.
    pub size: usize,
    /// How many strides say where they lie. With none, they are one run.
    pub strides: usize,
    /// The size of the operand.
    pub operand: usize,
}

impl Command {
    pub fn new(opcode: Opcode) -> Self {
        Self { opcode: opcode as u32, ..Self::zeroed() }
    }

    pub fn atomic(opcode: Opcode, atomic_op: &AtomicOp) -> Self {
        let (op, element) = match *atomic_op {
            AtomicOp::Keep => (Builtin::NoOp as u16, Predefined::Byte),
            AtomicOp::Replace => (Builtin::Replace as u16, Predefined::Byte),
            AtomicOp::Combine { op, element, .. } => (op as u16, element),
            AtomicOp::SwapIfEqual => (0, Predefined::Byte),
        };
        Self { op, element: element as u16, ..Self::new(opcode) }
    }

    pub fn opcode(&self) -> Opcode {
        Opcode::ALL[self.opcode as usize]
    }

    /// Whether its result waits for the [`Opcode::Collect`] that follows in its batch.
    pub fn has_short_result(&self) -> bool {
        self.opcode().is_answered_with_data() && self.size <= SHORT_RESULT
    }

    pub fn atomic_op(&self) -> AtomicOp {
        let element = Predefined::from_code(self.element as u8).expect("the origin names an element");
        Builtin::from_code(self.op as u8).map_or(AtomicOp::SwapIfEqual, |op| {
            AtomicOp::of(op, &element.into()).expect("the origin has checked the operation")
        })
    }
}

type StrideWords = [isize; 4];
pub const STRIDE: usize = size_of::<StrideWords>();

pub fn write_stride(Stride { offset, len, step, count }: Stride, bytes: &mut Vec<u8>) {
    bytes.extend_from_slice(bytemuck::bytes_of(&[offset, len as isize, step, count as isize]));
}

pub fn read_strides(bytes: &[u8]) -> impl Iterator<Item = Stride> {
    let words = bytes.chunks_exact(STRIDE).map(bytemuck::pod_read_unaligned::<StrideWords>);
    words.map(|[offset, len, step, count]| Stride { offset, len: len as usize, step, count: count as usize })
}

/// A buffer that must only be read.
pub fn view(bytes: &[u8]) -> Buffer {
    Buffer::bytes(bytes.as_ptr().cast_mut(), bytes.len())
}

impl Stream {
    /// # Safety
    /// As for [`Comm::start_send`].
    pub unsafe fn send(self, comm: &Comm, to: usize, data: &Buffer) -> Request {
        // SAFETY: the caller's promise.
        let started = unsafe {
            match self {
                Self::Batches | Self::Payloads => comm.start_send_to_server(data, to, self as i32),
                _ => comm.start_send(data, to, self as i32, SendMode::Standard),
            }
        };
        started.expect("the rank exists")
    }

    /// Sends bytes, from a copy if they cannot go at once.
    pub fn send_copy(self, comm: &Comm, to: usize, bytes: &[u8]) -> Request {
        // SAFETY: the send lets go of the bytes while they are still borrowed.
        let mut request = unsafe { self.send(comm, to, &view(bytes)) };
        request.detach();
        request
    }

    /// The same, but a handler takes them only in a call of its rank's, or after [`Comm::solicit_server`].
    pub fn send_copy_unsolicited(self, comm: &Comm, to: usize, bytes: &[u8]) {
        // SAFETY: the send lets go of the bytes while they are still borrowed.
        unsafe { comm.start_send(&view(bytes), to, self as i32, SendMode::Standard) }
            .expect("the rank exists")
            .detach();
    }

    /// # Safety
    /// As for [`Comm::start_receive`].
    pub unsafe fn receive(self, comm: &Comm, source: Option<usize>, into: Buffer) -> Request {
        // SAFETY: the caller's promise.
        unsafe { comm.start_receive(into, Pattern { source, tag: Some(self as i32) }) }
            .expect("the rank exists")
    }

    /// Waits for a message that holds nothing, and takes it.
    pub fn take(self, comm: &Comm, source: Option<usize>) {
        // SAFETY: there are no bytes.
        unsafe { comm.receive(Buffer::EMPTY, Pattern { source, tag: Some(self as i32) }) }
            .expect("the rank exists");
    }

    /// Whether any rank's message has come.
    pub fn has_message(self, comm: &Comm) -> bool {
        matches!(comm.try_probe(Pattern { source: None, tag: Some(self as i32) }), Ok(Some(_)))
    }

    /// Starts to receive a message that holds nothing.
    pub fn expect(self, comm: &Comm, source: usize) -> Request {
        // SAFETY: there are no bytes.
        unsafe { self.receive(comm, Some(source), Buffer::EMPTY) }
    }
}
