//! The collective steps that the ranks of a file take together.

use std::thread;
use std::time::{Duration, Instant};

use bytemuck::Pod;
use lull_core::coll::{self, Blocks, BufPtr, CollTransport, Reduction};
use lull_core::{Buffer, Builtin, CollContext, Collective, Comm, Datatype, Op, Predefined};
use lull_core::{Error, ErrorKind, Result};

/// The kinds that an error keeps on its way to other ranks. The first stands in for the rest.
const KINDS: &[ErrorKind] = {
    use ErrorKind::*;
    &[
        Other,
        Access,
        AccessMode,
        Arg,
        BadFileName,
        Buffer,
        Conversion,
        Count,
        FileExists,
        FileInUse,
        Info,
        InfoKey,
        InfoValue,
        Io,
        NoMem,
        NoSpace,
        NoSuchFile,
        NotSame,
        Quota,
        ReadOnly,
        Type,
        Unsupported,
        UnsupportedDatarep,
        ValueTooLarge,
    ]
};

/// One collective call on a file. All ranks make theirs in the same order, but may use them on any thread.
pub(super) struct CollCall(CollContext);

/// The memory of `values`, for a transfer that only reads it.
pub(super) fn readable<T: Pod>(values: &[T]) -> Buffer {
    Buffer::bytes(values.as_ptr().cast_mut().cast(), size_of_val(values))
}

pub(super) fn writable<T: Pod>(values: &mut [T]) -> Buffer {
    Buffer::bytes(values.as_mut_ptr().cast(), size_of_val(values))
}

fn one_each<T: Pod>(first: *mut T) -> Blocks<'static> {
    static BYTE: Datatype = Datatype::BYTE;
    Blocks::Even(BufPtr(first.cast()), size_of::<T>(), &BYTE)
}

impl CollCall {
    pub fn new(comm: &Comm) -> Self {
        Self(comm.call(Collective::File).owned())
    }

    pub fn transport(&self) -> &CollContext {
        &self.0
    }

    pub fn rank(&self) -> usize {
        self.0.rank()
    }

    pub fn size(&self) -> usize {
        self.0.size()
    }

    pub fn wait<T>(&self, future: impl Future<Output = T>) -> T {
        self.0.comm().progress().block_on(future)
    }

    /// Lets time pass, while the rank's other traffic goes on.
    pub fn pause(&self, milliseconds: u64) {
        let end = Instant::now() + Duration::from_millis(milliseconds);
        while Instant::now() < end {
            self.0.comm().progress().test(|_| Some(()));
            thread::sleep(Duration::from_millis(1));
        }
    }

    pub fn barrier(&self) -> Result<()> {
        self.wait(coll::barrier(&self.0))
    }

    /// The root's value.
    pub fn broadcast<T: Pod>(&self, value: T, root: usize) -> Result<T> {
        let mut values = [value];
        self.fill(&mut values, root).map(|()| values[0])
    }

    /// The root's bytes, however many.
    pub fn broadcast_bytes(&self, mut bytes: Vec<u8>, root: usize) -> Result<Vec<u8>> {
        bytes.resize(self.broadcast(bytes.len(), root)?, 0);
        self.fill(&mut bytes, root).map(|()| bytes)
    }

    fn fill<T: Pod>(&self, values: &mut [T], root: usize) -> Result<()> {
        let values = writable(values);
        // SAFETY: the values are borrowed until the call ends.
        self.wait(unsafe { coll::broadcast(&self.0, &values, root) })
    }

    /// Every rank's value.
    pub fn allgather<T: Pod>(&self, own: T) -> Result<Vec<T>> {
        let mut all = vec![own; self.size()];
        // SAFETY: `all` has a block for each rank, and outlives the call.
        self.wait(unsafe { coll::allgather(&self.0, None, one_each(all.as_mut_ptr())) })?;
        Ok(all)
    }

    /// What each rank has for this one, given what `make` says that this one has for each.
    pub fn alltoall<T: Pod>(&self, make: impl FnMut(usize) -> T) -> Result<Vec<T>> {
        let mut outgoing: Vec<_> = (0..self.size()).map(make).collect();
        let mut incoming = outgoing.clone();
        let (send, receive) = (one_each(outgoing.as_mut_ptr()), one_each(incoming.as_mut_ptr()));
        // SAFETY: both have a block for each rank, and outlive the call.
        self.wait(unsafe { coll::alltoall(&self.0, Some(send), receive) })?;
        Ok(incoming)
    }

    /// The flags that any rank has.
    pub fn any(&self, flags: u8) -> Result<u8> {
        Ok(self.allgather(flags)?.into_iter().fold(0, |all, flags| all | flags))
    }

    fn min(&self, own: u64) -> Result<u64> {
        let (op, mut least) = (Op::builtin(Builtin::Min).bind(&Predefined::Uint64.into())?, 0u64);
        let job = Reduction::new((&raw const own).cast(), (&raw mut least).cast(), 1, &op);
        // SAFETY: both numbers outlive the call.
        self.wait(unsafe { coll::allreduce(&self.0, job) })?;
        Ok(least)
    }

    /// Waits for all ranks. If any has failed, all get the error of the first, which then names its rank and host.
    pub fn agree<T>(&self, result: Result<T>) -> Result<T> {
        let first = self.min(if result.is_err() { self.rank() as u64 } else { u64::MAX })?;
        if first == u64::MAX {
            return result;
        }
        let report = result.err().map(|error| self.describe(&error)).unwrap_or_default();
        let report = self.broadcast_bytes(report, first as usize)?;
        Err(Error::new(KINDS[usize::from(report[0])], String::from_utf8_lossy(&report[1..]).into_owned()))
    }

    /// [`Self::agree`] for a call whose argument `name` must have the same `value` on all ranks.
    pub fn agree_on<T>(&self, name: &str, value: i64, result: Result<T>) -> Result<T> {
        let leaders = self.broadcast(value, 0)?;
        self.agree(result.and_then(|result| {
            if value != leaders {
                lull_core::fail!(
                    NotSame,
                    "{name} differs from the first rank's, but must be the same on all"
                );
            }
            Ok(result)
        }))
    }

    /// Runs `action` on the first rank alone, and tells all how it went.
    pub fn on_leader(&self, action: impl FnOnce() -> Result<i64>) -> Result<i64> {
        self.broadcast(self.agree(if self.rank() == 0 { action() } else { Ok(0) })?, 0)
    }

    fn describe(&self, error: &Error) -> Vec<u8> {
        let kind = KINDS.iter().position(|kind| *kind == error.kind()).unwrap_or(0);
        let (rank, host) = (self.0.comm().process().peer(), nix::unistd::gethostname().unwrap_or_default());
        let joint = if error.cause().starts_with("could not") { "" } else { ":" };
        let text = format!("rank {rank} on {}{joint} {}", host.display(), error.cause());
        [&[kind as u8], text.as_bytes()].concat()
    }
}
