//! Carrying out a read or a write whose place is settled: converted or not, locked or not, alone or together.

use lull_mpi::Result;
use lull_mpi::raw::Buffer;

use super::file::Core;
use super::hints::{Hints, Toggle};
use super::team::writable;
use super::tiling::Access;
use super::two_phase::{Collective, Wish};
use super::{Direction, Memory, Representation, independent, lock, scratch};

pub(super) struct Transfer {
    pub direction: Direction,
    /// It has as many bytes as the memory has in the file's representation, or none.
    pub access: Access,
    pub memory: Memory,
    pub representation: Representation,
    pub hints: Hints,
    pub takes_lock: bool,
}

/// How many bytes a transfer has moved, counted on each side of the conversion.
pub(super) struct Moved {
    pub in_file: usize,
    pub in_memory: usize,
}

impl Transfer {
    /// The data as the file has it, and the converted copy that holds it, if it is one.
    unsafe fn stage(&self) -> Result<(Buffer, Option<Vec<u8>>)> {
        let Memory { base, count, datatype } = &self.memory;
        if self.representation.is_as_in_memory() || self.access.is_empty() {
            return Ok((Buffer::new(base.0, *count, datatype), None));
        }
        let mut copy = scratch(self.access.len())?;
        if self.direction == Direction::Write {
            // SAFETY: the caller vouches for the memory, and the copy has its size in the file.
            unsafe { self.representation.encode(&self.memory, &mut copy) }?;
        }
        Ok((writable(&mut copy), Some(copy)))
    }
}

impl Core {
    /// A transfer that was refused still takes part in `call`.
    ///
    /// # Safety
    /// The transfer's memory is valid and this call's alone, as [`File::run`](super::File::run) asks.
    pub unsafe fn perform(&self, call: Option<&Collective>, transfer: &Result<Transfer>) -> Result<Moved> {
        // SAFETY: the caller's promise, and `staged` outlives every use of its buffer.
        unsafe {
            let staged = transfer.as_ref().map_err(Clone::clone).and_then(|it| Ok((it, it.stage()?)));
            let ready = staged.as_ref().map(|(transfer, (data, _))| (*transfer, data)).map_err(Clone::clone);
            let moved = match call {
                Some(call) => self.together(call, ready),
                None => ready.and_then(|(transfer, data)| self.alone(transfer, data)),
            }?;
            let (Transfer { direction, representation, memory, .. }, (_, copy)) = staged?;
            let in_memory = match (copy, direction) {
                (None, _) => moved,
                (Some(_), Direction::Write) => memory.count * memory.datatype.size(),
                (Some(mut copy), Direction::Read) => representation.decode(&mut copy[..moved], memory)?,
            };
            Ok(Moved { in_file: moved, in_memory })
        }
    }

    unsafe fn alone(&self, transfer: &Transfer, data: &Buffer) -> Result<usize> {
        let Transfer { direction, access, hints, takes_lock, .. } = transfer;
        // SAFETY: the promise made to `perform`.
        let (direct, hold) = (
            || unsafe { self.direct(transfer, data) },
            || unsafe { lock(&self.backlog).hold(&self.disk, access, data, hints.write_behind) },
        );
        match direction {
            _ if access.is_empty() => Ok(0),
            _ if *takes_lock => {
                self.coordinator.locked(access.span(), *direction == Direction::Write, direct)
            }
            Direction::Write if hold()? => Ok(access.len()),
            Direction::Write => direct(),
            Direction::Read => {
                let held_back = {
                    let mut backlog = lock(&self.backlog);
                    backlog.clear_way(&self.disk, access)?;
                    backlog.end()
                };
                let moved = direct()?;
                if moved == access.len() || held_back <= access.offset(moved) {
                    return Ok(moved);
                }
                // The file is longer than it seemed.
                lock(&self.backlog).flush(&self.disk)?;
                direct()
            }
        }
    }

    unsafe fn direct(
        &self,
        Transfer { direction, access, hints, .. }: &Transfer,
        data: &Buffer,
    ) -> Result<usize> {
        let hole = match hints.sieve {
            Toggle::Automatic => self.disk.cheap_hole(),
            Toggle::Enable => u32::MAX as usize,
            Toggle::Disable => 0,
        };
        // SAFETY: the promise made to `perform`.
        unsafe {
            match direction {
                Direction::Read => independent::read(&self.disk, access, data, hole),
                Direction::Write => independent::write(&self.disk, access, data).map(|()| access.len()),
            }
        }
    }

    unsafe fn together(&self, call: &Collective, ready: Result<(&Transfer, &Buffer)>) -> Result<usize> {
        let wish = ready.clone().and_then(|(Transfer { direction, access, hints, takes_lock, .. }, _)| {
            let mut backlog = lock(&self.backlog);
            let (toggle, cleared) = match direction {
                Direction::Read => (hints.collective_read, backlog.flush(&self.disk)),
                Direction::Write => (hints.collective_write, backlog.clear_way(&self.disk, access)),
            };
            cleared.map(|()| {
                Wish::new(&self.site, hints, if *takes_lock { Toggle::Disable } else { toggle }, access)
            })
        });
        let (stripes, (transfer, data)) = (call.plan(&self.site, wish)?, ready?);
        let access = &transfer.access;
        // SAFETY: the promise made to `perform`.
        call.control.agree(unsafe {
            match (stripes, transfer.direction) {
                (None, _) => self.alone(transfer, data),
                (Some(stripes), Direction::Read) => call.read(&self.disk, &stripes, access, data),
                (Some(stripes), Direction::Write) => {
                    call.write(&self.disk, &stripes, access, data).map(|()| access.len())
                }
            }
        })
    }

    /// A collective write that is never held back.
    ///
    /// # Safety
    /// The buffer is readable, and as long as the access.
    pub unsafe fn write_together(
        &self,
        call: &Collective,
        hints: &Hints,
        what: Result<(&Access, &Buffer)>,
    ) -> Result<()> {
        let wish =
            what.clone().map(|(access, _)| Wish::new(&self.site, hints, hints.collective_write, access));
        let (stripes, (access, data)) = (call.plan(&self.site, wish)?, what?);
        // SAFETY: the caller's promise.
        call.control.agree(unsafe {
            match stripes {
                Some(stripes) => call.write(&self.disk, &stripes, access, data),
                None => independent::write(&self.disk, access, data),
            }
        })
    }
}
