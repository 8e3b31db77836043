//! Carrying out a read or a write whose place is settled: converted or not, locked or not, alone or together.

use lull_core::Result;
use lull_core::{Affinity, Buffer, Status};

use super::coll_call::writable;
use super::file::Core;
use super::flat_view::Access;
use super::hints::{Hints, Toggle};
use super::open::Sharing;
use super::two_phase::{AccessInfo, Collective, FileDomains};
use super::{Direction, Memory, Representation, independent, scratch};

pub(super) struct Transfer {
    pub direction: Direction,
    /// It has as many bytes as the memory has in the file's representation, or none.
    pub access: Access,
    pub memory: Memory,
    pub representation: Representation,
    pub hints: Hints,
    pub takes_lock: bool,
    /// The data as the file has it, unless that is as it is in memory.
    pub converted: Option<Vec<u8>>,
}

/// How many bytes a transfer has moved, counted on each side of the conversion.
pub(super) struct Moved {
    pub in_file: usize,
    pub in_memory: usize,
}

/// The [`Transfer::converted`] of `len` bytes. It may run the program's code.
///
/// # Safety
/// In a write, the memory is readable. It has `len` bytes in the representation.
pub(super) unsafe fn convert(
    direction: Direction,
    memory: &Memory,
    representation: &Representation,
    len: usize,
) -> Result<Option<Vec<u8>>> {
    if representation.is_as_in_memory() || len == 0 {
        return Ok(None);
    }
    let mut copy = scratch(len)?;
    if direction == Direction::Write {
        // SAFETY: the caller's promise.
        unsafe { representation.encode(memory, &mut copy) }?;
    }
    Ok(Some(copy))
}

impl Core {
    /// A transfer that was refused still takes part in `call`. The program's code runs where `affinity` allows.
    ///
    /// # Safety
    /// The transfer's memory is valid and this call's alone, as [`File::run`](super::File::run) asks.
    pub unsafe fn perform(
        &self,
        call: Option<&Collective>,
        transfer: Result<Transfer>,
        affinity: Affinity,
    ) -> Result<Moved> {
        let located = transfer.map(|mut transfer| {
            let Memory { base, count, datatype } = &transfer.memory;
            let in_place = || Buffer::new(base.0, *count, datatype);
            (transfer.converted.as_deref_mut().map_or_else(in_place, writable), transfer)
        });
        let ready = located.as_ref().map(|(_, transfer)| transfer).map_err(Clone::clone);
        let domains = call.map(|call| self.plan(call, ready)).transpose()?.flatten();
        let (data, transfer) = located?;
        let (access, driver) = (&transfer.access, &self.driver);
        // SAFETY: the caller's promise, and the transfer keeps the converted copy until the data has moved.
        let moved = unsafe {
            let moved = match (call.zip(domains), transfer.direction) {
                (None, _) => self.alone(&transfer, &data),
                (Some((call, domains)), Direction::Read) => call.read(driver, &domains, access, &data),
                (Some((call, domains)), Direction::Write) => {
                    call.write(driver, &domains, access, &data).map(|()| access.len())
                }
            };
            moved.and_then(|in_file| {
                Ok(Moved { in_file, in_memory: self.finish(transfer, in_file, affinity)? })
            })
        };
        match call {
            Some(call) => call.control.agree(moved),
            None => moved,
        }
    }

    /// Converts what was read, and says how many bytes of memory the `moved` ones of the file stand for.
    #[inline]
    unsafe fn finish(&self, transfer: Transfer, moved: usize, affinity: Affinity) -> Result<usize> {
        let Transfer { direction, memory, representation, converted, .. } = transfer;
        let Some(mut copy) = converted.filter(|_| moved > 0) else { return Ok(moved) };
        if direction == Direction::Write {
            return Ok(memory.count * memory.datatype.size());
        }
        let is_free = affinity == Affinity::Any || !representation.is_registered();
        // SAFETY: the promise made to `perform`, which waits for this.
        let mut decode = move || unsafe { representation.decode(&mut copy[..moved], &memory) };
        if is_free {
            return decode();
        }
        let decoded = async move { decode().map(|bytes| Status { bytes, ..Status::EMPTY }) };
        Ok(self.comm.progress().spawn_on(affinity, decoded).wait().into_result()?.bytes)
    }

    #[inline]
    unsafe fn alone(&self, transfer: &Transfer, data: &Buffer) -> Result<usize> {
        let Transfer { direction, access, hints, takes_lock, .. } = transfer;
        // SAFETY: the promise made to `perform`.
        let (direct, hold) = (
            || unsafe { self.direct(transfer, data) },
            || unsafe { self.write_cache.lock().hold(&self.driver, access, data, hints.write_behind) },
        );
        match direction {
            _ if access.is_empty() => Ok(0),
            _ if *takes_lock => {
                let span = if self.sharing == Sharing::Pages { 0..i64::MAX as u64 } else { access.span() };
                self.file_server.locked(span, *direction == Direction::Write, direct)
            }
            Direction::Write if hold()? => Ok(access.len()),
            Direction::Write => direct(),
            Direction::Read => {
                let held_back = {
                    let mut write_cache = self.write_cache.lock();
                    write_cache.clear_way(&self.driver, access)?;
                    write_cache.end()
                };
                let moved = direct()?;
                if moved == access.len() || held_back <= access.offset(moved) {
                    return Ok(moved);
                }
                // The file is longer than it seemed.
                self.write_cache.lock().flush(&self.driver)?;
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
            Toggle::Automatic => self.driver.cheap_hole(),
            Toggle::Enable => u32::MAX as usize,
            Toggle::Disable => 0,
        };
        // SAFETY: the promise made to `perform`.
        unsafe {
            match direction {
                Direction::Read => independent::read(&self.driver, access, data, hole),
                Direction::Write => independent::write(&self.driver, access, data).map(|()| access.len()),
            }
        }
    }

    /// How the ranks should share the work, or `None` if each works alone. It fails if any rank has.
    fn plan(&self, call: &Collective, ready: Result<&Transfer>) -> Result<Option<FileDomains>> {
        let info = ready.and_then(|Transfer { direction, access, hints, takes_lock, .. }| {
            let mut write_cache = self.write_cache.lock();
            let (toggle, cleared) = match direction {
                Direction::Read => (hints.collective_read, write_cache.flush(&self.driver)),
                Direction::Write => (hints.collective_write, write_cache.clear_way(&self.driver, access)),
            };
            let toggle =
                if *takes_lock || self.sharing == Sharing::Copies { Toggle::Disable } else { toggle };
            cleared.map(|()| AccessInfo::new(&self.layout, hints, toggle, access))
        });
        call.plan(&self.layout, info)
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
        let info = what
            .clone()
            .map(|(access, _)| AccessInfo::new(&self.layout, hints, hints.collective_write, access));
        let (domains, (access, data)) = (call.plan(&self.layout, info)?, what?);
        // SAFETY: the caller's promise.
        call.control.agree(unsafe {
            match domains {
                Some(domains) => call.write(&self.driver, &domains, access, data),
                None => independent::write(&self.driver, access, data),
            }
        })
    }
}
