//! Every kind of read and write: where it goes, and when it is done.

use lull_mpi::raw::coll::Place;
use lull_mpi::raw::{Datatype, Request, Status};
use lull_mpi::{Result, fail};

use super::position::not_negative;
use super::transfer::{Moved, Transfer};
use super::two_phase::Collective;
use super::{File, lock};

/// Which way the data goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Direction {
    Read,
    Write,
}

/// Where in the view an operation starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum At {
    /// So many etypes in.
    Offset(i64),
    /// At the rank's own file pointer, which moves on.
    Individual,
    /// At the shared file pointer, which moves on. In a collective call, ranks take their turns in order.
    Shared,
}

/// Who takes part in an operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// This rank.
    Independent,
    /// All the file's ranks.
    Collective,
}

/// `count` items of a datatype at an address.
#[derive(Clone)]
#[allow(missing_docs)]
pub struct Memory {
    pub base: Place,
    pub count: usize,
    pub datatype: Datatype,
}

/// A read or a write.
#[derive(Clone)]
#[allow(missing_docs)]
pub struct Operation {
    pub direction: Direction,
    pub at: At,
    pub scope: Scope,
    pub memory: Memory,
}

impl File {
    /// Does the operation, and says how many bytes of memory it moved. Only a read that meets the end of the file
    /// moves fewer than all, and the individual file pointer then stops there.
    ///
    /// # Safety
    /// Until it returns, the memory is valid, and nothing else writes it or, in a read, reads it.
    pub unsafe fn run(&self, operation: Operation) -> Result<usize> {
        let (call, transfer) = self.prepare(&operation);
        // SAFETY: the caller's promise.
        let Moved { in_file, in_memory } = unsafe { self.core.perform(call.as_ref(), &transfer) }?;
        let transfer = transfer?;
        if operation.at == At::Individual && in_file < transfer.access.len() {
            let mut state = lock(&self.state);
            let unread = (transfer.access.len() - in_file) / state.unit;
            state.position = (state.position - unread as i64).max(0);
        }
        Ok(in_memory)
    }

    /// Starts the operation on another thread. File pointers have moved on when it returns.
    ///
    /// # Safety
    /// As for [`Self::run`], until the request is done.
    pub unsafe fn start(&self, operation: Operation) -> Result<Request> {
        let (call, transfer) = self.prepare(&operation);
        let refusal = transfer.as_ref().err().cloned();
        let (core, runtime) = (self.core.clone(), self.core.comm.runtime());
        if call.is_some() || transfer.as_ref().map_err(Clone::clone)?.takes_lock {
            runtime.enable_threads();
        }
        let workers = if call.is_some() { &self.collective } else { &self.independent };
        let request = runtime.spawn(workers.submit(move || {
            // SAFETY: the caller's promise. A refused transfer touches no memory, and tells the other ranks.
            let moved = unsafe { core.perform(call.as_ref(), &transfer) }?;
            Ok(Status { bytes: moved.in_memory, ..Status::EMPTY })
        }));
        refusal.map_or(Ok(request), Err)
    }

    /// Begins a split collective.
    ///
    /// # Safety
    /// As for [`Self::run`], until [`Self::end`] returns.
    pub unsafe fn begin(&self, operation: Operation) -> Result<()> {
        if lock(&self.state).split.is_some() {
            fail!(
                Io,
                "a split collective on {:?} has begun already, and must end before the next",
                self.path()
            );
        }
        let direction = operation.direction;
        // SAFETY: the caller's promise.
        let request = unsafe { self.start(operation) }?;
        lock(&self.state).split = Some((direction, request));
        Ok(())
    }

    /// Ends the split collective, and says how many bytes of memory it moved.
    pub fn end(&self, direction: Direction) -> Result<usize> {
        let begun = lock(&self.state).split.take_if(|split| split.0 == direction);
        match begun {
            Some((_, request)) => Ok(request.wait().into_result()?.bytes),
            None => fail!(Io, "no split collective of this kind has begun on {:?}", self.path()),
        }
    }

    /// Takes the operation's place in the file, and in the order of collective calls.
    fn prepare(&self, operation: &Operation) -> (Option<Collective>, Result<Transfer>) {
        let call = (operation.scope == Scope::Collective).then(|| Collective::new(&self.core.comm));
        let etypes = self.measure(operation);
        let start = match (operation.at, &call) {
            (At::Shared, Some(_)) => self.take_turn(etypes.clone().unwrap_or(0)),
            (At::Shared, None) => etypes.clone().and_then(|etypes| self.core.coordinator.advance(etypes)),
            (At::Offset(offset), _) => self.allow_random_access().map(|()| offset),
            (At::Individual, _) => self.allow_random_access().map(|()| 0),
        };
        let transfer = etypes.and_then(|etypes| {
            let mut state = lock(&self.state);
            let start = if operation.at == At::Individual { start.map(|_| state.position) } else { start }?;
            let unit = state.unit;
            let position = u128::from(not_negative("offset", start)?) * unit as u128;
            let access = state.tiling.access(position, etypes as usize * unit)?;
            if operation.at == At::Individual {
                state.position += (access.len() / unit) as i64;
            }
            let (direction, memory, hints) = (operation.direction, operation.memory.clone(), state.hints);
            let (representation, takes_lock) =
                (state.view.representation.clone(), state.is_atomic && self.mode.write);
            Ok(Transfer { direction, access, memory, representation, hints, takes_lock })
        });
        (call, transfer)
    }

    /// How many etypes the operation covers, if it is allowed.
    fn measure(&self, Operation { direction, memory, .. }: &Operation) -> Result<i64> {
        self.allow(*direction)?;
        memory.datatype.size_of(memory.count)?;
        let (representation, unit) = {
            let state = lock(&self.state);
            (state.view.representation.clone(), state.unit)
        };
        let Some(bytes) = memory.count.checked_mul(representation.size(&memory.datatype)?) else {
            fail!(Count, "{} items are more than a file can hold", memory.count);
        };
        if !bytes.is_multiple_of(unit) {
            fail!(
                Io,
                "the data has {bytes} bytes, which is not a whole number of the view's etypes of {unit}"
            );
        }
        Ok((bytes / unit) as i64)
    }

    /// Moves the shared pointer past what all ranks want, and says where this rank's part starts. Collective.
    fn take_turn(&self, etypes: i64) -> Result<i64> {
        let team = self.team();
        let all = team.allgather(etypes)?;
        let sum = |ranks: &[i64]| ranks.iter().fold(0i64, |sum, etypes| sum.saturating_add(*etypes));
        let start = team.on_leader(|| self.core.coordinator.advance(sum(&all)))?;
        Ok(start.saturating_add(sum(&all[..team.rank()])))
    }
}
