//! Reaching a target of this host whose memory is not mapped, by the kernel's copy.
//!
//! A system call needs nothing of the target, but may cost more than a message and its answer, and far more than a place
//! in a batch. So it serves while the target is slow to answer, because it computes, sleeps or shares a core, and a
//! flush follows every few accesses.

use std::mem::MaybeUninit;
use std::sync::OnceLock;
use std::time::Duration;

use lull_shm_transport::{ProcessMemory, ProcessName};

use super::lock_words::Control;
use super::wire::{Command, INLINE, Opcode};
use crate::datatype::Buffer;

/// So many accesses between two flushes are few.
const FEW: u32 = 3;

/// The longest atomic access. It must lie within a page, so that a write which fails has changed nothing.
const LONGEST_ATOMIC: usize = 256;
const PAGE: usize = 4096;

/// An answer that takes longer than this is slow. Each such time spares the target of so many flushes, up to a limit.
const SLOW: Duration = Duration::from_micros(6);
const FLUSHES_SPARED: u32 = 16;
const MOST_SPARED: u32 = 2048;

/// How an origin's accesses to one target, and that target's answers, have come lately.
#[derive(Default)]
pub struct Rhythm {
    /// Since the last flush.
    accesses: u32,
    were_many: bool,
    was_slow: bool,
    /// After these a message finds out whether the target is still slow.
    spared_flushes: u32,
}

impl Rhythm {
    /// Counts an access, and says whether it should go round the target.
    pub fn count(&mut self) -> bool {
        self.accesses = self.accesses.saturating_add(1);
        self.spared_flushes > 0 && !self.were_many && self.accesses <= FEW
    }

    pub fn flush(&mut self) {
        if self.accesses > 0 {
            self.were_many = std::mem::take(&mut self.accesses) > FEW;
            self.spared_flushes = self.spared_flushes.saturating_sub(1);
        }
    }

    /// One slow answer may be chance.
    pub fn note_answer(&mut self, waited: Duration) {
        if std::mem::replace(&mut self.was_slow, waited > SLOW) && self.was_slow {
            self.spared_flushes =
                MOST_SPARED.min((waited.div_duration_f32(SLOW) * FLUSHES_SPARED as f32) as u32);
        }
    }
}

pub struct CrossMemory {
    name: ProcessName,
    memory: OnceLock<Option<ProcessMemory>>,
    /// Where the target has its window. A dynamic one has no such place.
    base: Option<usize>,
}

impl CrossMemory {
    pub fn new(name: ProcessName, base: Option<usize>) -> Self {
        Self { name, memory: OnceLock::new(), base }
    }

    /// Carries out a command on one run of bytes, or else leaves it to a message. An atomic one must not overtake others.
    ///
    /// # Safety
    /// The buffers are valid, and the sizes and a fixed window's bounds have been checked.
    pub unsafe fn access(
        &self,
        control: Control,
        command: &Command,
        operand: &Buffer,
        result: Option<&Buffer>,
    ) -> Option<()> {
        let (address, size) = (self.base.unwrap_or(0).wrapping_add_signed(command.offset), command.size);
        if size > INLINE || self.base.is_none() && !control.shows_attached(address, size) {
            return None;
        }
        let memory = (*self.memory.get_or_init(|| self.name.open()))?;
        // SAFETY: the caller's promise, and the target has these bytes in its window.
        let is_done = unsafe {
            match command.opcode() {
                Opcode::Put => {
                    memory.write(address, std::slice::from_raw_parts(operand.contiguous()?.cast(), size))
                }
                Opcode::Get => {
                    memory.read(address, std::slice::from_raw_parts_mut(result?.contiguous()?.cast(), size))
                }
                _ if size > LONGEST_ATOMIC || address % PAGE + size > PAGE => false,
                _ => change(memory, control, address, command, operand, result),
            }
        };
        is_done.then_some(())
    }
}

/// # Safety
/// As for [`CrossMemory::access`].
unsafe fn change(
    memory: ProcessMemory,
    control: Control,
    address: usize,
    command: &Command,
    operand: &Buffer,
    result: Option<&Buffer>,
) -> bool {
    let mut room = [[MaybeUninit::<u8>::uninit(); LONGEST_ATOMIC]; 2];
    let [before, after] = room.each_mut().map(|bytes| &mut bytes[..command.size]);
    let atomic_op = command.atomic_op();
    let is_done = control.atomically(|| {
        memory.read(address, before) && {
            after.copy_from_slice(before);
            let copy = Buffer::bytes(after.as_mut_ptr().cast(), after.len());
            // SAFETY: the caller's promise, and the read has filled both copies.
            unsafe {
                atomic_op.change(&copy, operand);
                after.assume_init_ref() == before.assume_init_ref() || memory.write(address, after)
            }
        }
    });
    if let Some(result) = result.filter(|_| is_done) {
        // SAFETY: as above.
        unsafe { result.unpack(0, before.assume_init_ref()) };
    }
    is_done
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 1,000 flushes, of so many accesses each, need a message.
    fn messages(rhythm: &mut Rhythm, accesses: u32, answer: impl Fn(usize) -> u64) -> usize {
        let needs_message = |&flush: &usize| {
            let by_message = (0..accesses).filter(|_| !rhythm.count()).count();
            rhythm.flush();
            (by_message > 0).then(|| rhythm.note_answer(Duration::from_micros(answer(flush)))).is_some()
        };
        (0..1000).filter(needs_message).count()
    }

    #[test]
    fn only_few_accesses_go_round_a_target_and_only_while_it_is_slow() {
        let rhythm = &mut Rhythm::default();
        assert_eq!(messages(rhythm, 1, |flush| if flush % 10 == 0 { 4000 } else { 1 }), 1000);
        assert_eq!(messages(rhythm, FEW + 1, |_| 60), 1000);
        assert!(messages(rhythm, FEW, |_| 60) < 10);
        assert!(messages(rhythm, 1, |_| 1) > 800);
    }
}
