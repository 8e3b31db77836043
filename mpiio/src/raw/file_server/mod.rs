//! The shared file pointer and the locks of atomic mode, without the file system's help.
//!
//! The file's first rank keeps both. Ranks on its host reach the pointer in shared memory. Everything else is a
//! request to a `task` there, which the runtime's progress thread keeps running while the first rank computes. A
//! file on one host that is never atomic has no server, and so no thread.

mod pointer;
mod task;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use lull_core::{Comm, Pattern};
use lull_core::{Error, ErrorKind, Result};
pub(super) use pointer::{Pointer, PointerAddress};
use task::{Opcode, REQUESTS, ServerRequest};

use super::coll_call::{CollCall, readable, writable};

pub(super) struct FileServer {
    comm: Comm,
    /// Always there on the first rank.
    pointer: Option<Arc<Pointer>>,
    /// Whether this rank runs the server.
    is_serving: AtomicBool,
    requests: AtomicU32,
}

impl FileServer {
    /// `is_everywhere` says whether every rank has the pointer in its memory.
    pub fn new(call: &CollCall, comm: &Comm, pointer: Option<Pointer>, is_everywhere: bool) -> Result<Self> {
        let (is_serving, requests) = Default::default();
        let file_server = Self { comm: comm.clone(), pointer: pointer.map(Arc::new), is_serving, requests };
        if !is_everywhere {
            call.agree(file_server.serve())?;
        }
        Ok(file_server)
    }

    /// Starts the server, if this is the first rank. No rank may take a lock until all have returned.
    pub fn serve(&self) -> Result<()> {
        let is_due = self.comm.rank() == 0 && !self.is_serving.load(Relaxed);
        let Some(pointer) = self.pointer.clone().filter(|_| is_due) else { return Ok(()) };
        let progress = self.comm.progress();
        // Alone, a rank is never computing while it waits for itself.
        let progress_guard =
            (self.comm.size() > 1).then(|| progress.require_thread()).transpose().map_err(|cause| {
                Error::new(
                    ErrorKind::Other,
                    format!("could not start the thread that answers other ranks: {cause}"),
                )
                .caused_by(cause)
            })?;
        drop(progress.spawn(task::serve(self.comm.clone(), pointer, progress_guard)));
        self.is_serving.store(true, Relaxed);
        Ok(())
    }

    fn request(&self, opcode: Opcode, arguments: [i64; 2]) -> Result<i64> {
        let reply_tag = (self.requests.fetch_add(1, Relaxed) % i32::MAX as u32 + 1) as i32;
        let (request, mut reply) = ([ServerRequest::new(opcode, arguments, reply_tag)], [0i64]);
        let from = Pattern { source: Some(0), tag: Some(reply_tag) };
        let _call = self.comm.progress().begin_call();
        // SAFETY: both outlive the call, and the send is detached if that ends early.
        unsafe {
            let send = self.comm.start_send_to_server(&readable(&request), 0, REQUESTS)?.detach_on_drop();
            self.comm.receive(writable(&mut reply), from)?.into_result()?;
            send.wait().into_result()?;
        }
        Ok(reply[0])
    }

    /// Moves the shared pointer on, and says where it was.
    pub fn advance(&self, by: i64) -> Result<i64> {
        match &self.pointer {
            Some(pointer) => Ok(pointer.advance(by)),
            None => self.request(Opcode::Advance, [by, 0]),
        }
    }

    /// Runs `action` while no other access in atomic mode conflicts with it.
    pub fn locked<T>(
        &self,
        span: Range<u64>,
        is_exclusive: bool,
        action: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let opcode = if is_exclusive { Opcode::LockToWrite } else { Opcode::LockToRead };
        let ticket = self.request(opcode, [span.start as i64, span.end as i64])?;
        let result = action();
        self.request(Opcode::Unlock, [ticket, 0]).and(result)
    }

    /// Ends the server, once no rank will ask again.
    pub fn stop(&self) -> Result<()> {
        if self.is_serving.load(Relaxed) { self.request(Opcode::Stop, [0, 0]).map(drop) } else { Ok(()) }
    }
}
