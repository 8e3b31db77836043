//! The shared file pointer and the locks of atomic mode, without the file system's help.
//!
//! The file's first rank keeps both. Ranks on its host reach the pointer in shared memory. Everything else is a
//! request to its `server`, which runs inside any of its MPI calls, and on the `attendant`'s thread once a request
//! has rung for that. So nobody waits while the first rank computes, and a program that uses neither feature has no
//! thread in its runtime.

mod attendant;
mod pointer;
mod server;

use std::ops::Range;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use attendant::{Bell, Duty};
use lull_mpi::raw::{Comm, Pattern};
use lull_mpi::{Error, ErrorKind, Result};
pub(super) use pointer::{Pointer, Whereabouts};
use server::{Ask, REQUESTS, Verb};

use super::team::{Team, readable, writable};

pub(super) struct Coordinator {
    comm: Comm,
    /// Always there on the first rank.
    pointer: Option<Arc<Pointer>>,
    /// How to wake the first rank, where there is no pointer.
    bell: Option<Bell>,
    /// On the first rank, once its server runs.
    duty: OnceLock<Duty>,
    requests: AtomicU32,
}

impl Coordinator {
    /// `is_everywhere` says whether every rank has the pointer in its memory.
    pub fn new(team: &Team, comm: &Comm, pointer: Option<Pointer>, is_everywhere: bool) -> Result<Self> {
        let (pointer, duty, requests) = (pointer.map(Arc::new), OnceLock::new(), AtomicU32::new(0));
        let mut coordinator = Self { comm: comm.clone(), pointer, bell: None, duty, requests };
        if !is_everywhere {
            let address =
                team.agree(coordinator.serve().map(Duty::fit_bell).transpose().map_err(thread_failure))?;
            coordinator.bell = Bell::at(&team.broadcast_bytes(address.unwrap_or_default(), 0)?);
        }
        Ok(coordinator)
    }

    /// Starts the server, if this is the first rank.
    fn serve(&self) -> Option<&Duty> {
        let pointer = self.pointer.as_ref().filter(|_| self.comm.rank() == 0)?;
        Some(self.duty.get_or_init(|| {
            let duty = Duty::new(self.comm.runtime());
            drop(self.comm.runtime().spawn(server::serve(self.comm.clone(), pointer.clone(), duty.clone())));
            duty
        }))
    }

    /// Gets ready for locks. No rank may take one until all have returned.
    pub fn expect_locks(&self) -> Result<()> {
        // Alone, a rank is never computing while it waits for itself.
        self.serve().filter(|_| self.comm.size() > 1).map_or(Ok(()), Duty::attend).map_err(thread_failure)
    }

    fn ask(&self, verb: Verb, arguments: [i64; 2]) -> Result<i64> {
        let reply_tag = (self.requests.fetch_add(1, Relaxed) % i32::MAX as u32 + 1) as i32;
        let (ask, mut reply) = ([Ask::new(verb, arguments, reply_tag)], [0i64]);
        if let (Some(bell), Some(first), None) = (&self.bell, self.comm.group().peer(0), &self.pointer) {
            bell.ring(self.comm.runtime(), first);
        }
        let from = Pattern { source: Some(0), tag: Some(reply_tag) };
        // SAFETY: both outlive the call.
        unsafe { self.comm.exchange(&readable(&ask), 0, REQUESTS, writable(&mut reply), from) }?
            .into_result()?;
        Ok(reply[0])
    }

    /// Moves the shared pointer on, and says where it was.
    pub fn advance(&self, by: i64) -> Result<i64> {
        match &self.pointer {
            Some(pointer) => Ok(pointer.advance(by)),
            None => self.ask(Verb::Advance, [by, 0]),
        }
    }

    /// Runs `action` while no other access in atomic mode conflicts with it.
    pub fn locked<T>(
        &self,
        span: Range<u64>,
        is_exclusive: bool,
        action: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let verb = if is_exclusive { Verb::LockToWrite } else { Verb::LockToRead };
        let ticket = self.ask(verb, [span.start as i64, span.end as i64])?;
        let outcome = action();
        self.ask(Verb::Unlock, [ticket, 0]).and(outcome)
    }

    /// Ends the server, once no rank will ask again.
    pub fn stop(&self) -> Result<()> {
        self.duty.get().map_or(Ok(()), |_| self.ask(Verb::Stop, [0, 0]).map(drop))
    }
}

fn thread_failure(cause: std::io::Error) -> Error {
    Error::new(ErrorKind::Other, format!("could not start the thread that answers other ranks: {cause}"))
}
