//! A launcher that speaks PMIx, such as `srun --mpi=pmix` and Open MPI's `mpirun`. The protocol is private to `libpmix`.
//!
//! Every function of that library may be called from any thread between `PMIx_Init` and `PMIx_Finalize`, and has done
//! with its arguments when it returns.

mod abi;
mod library;

use std::ffi::{CStr, CString, c_void};
use std::path::Path;
use std::ptr::{null, null_mut};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc;
use std::time::Duration;
use std::{io, thread};

use lull_monitor::InternalThread;
use lull_pmi::{NameAction, NameRequest, Reply};
use lull_transport::{Peer, above_stdio};
use parking_lot::RwLock;

use super::launcher::signed_off;
use crate::sys::without_signals;
use abi::{Functions, Info, Key, Process, Published, Status, Value};

/// How long a launcher may take to accept an abort. One that is cut off from the rest may never.
const ABORT_PATIENCE: Duration = Duration::from_secs(5);

/// Whether the launcher is there, and waits for this process to finalize.
static IS_ATTENDED: AtomicBool = AtomicBool::new(false);

pub struct PmixClient {
    functions: Functions,
    own: Process,
    space: String,
    /// Stands for the library's thread until that is finalized. Calls hold it for reading.
    session: RwLock<Option<InternalThread>>,
}

/// A value that the library has given.
enum Answer {
    Text(String),
    Number(u32),
    Other,
}

impl Answer {
    /// # Safety
    /// The library has filled the value, and nothing else frees its text.
    unsafe fn take(value: &Value<'_>) -> Self {
        // SAFETY: the kind says which member is set, and texts come from `malloc`.
        unsafe {
            match value.kind {
                abi::UINT32 => Self::Number(value.data.number),
                abi::STRING if !value.data.string.is_null() => {
                    let text = CStr::from_ptr(value.data.string).to_string_lossy().into_owned();
                    libc::free(value.data.string.cast_mut().cast());
                    Self::Text(text)
                }
                _ => Self::Other,
            }
        }
    }

    fn text(self) -> io::Result<String> {
        let Self::Text(text) = self else { return Err(io::Error::other("PMIx holds no text there")) };
        Ok(text)
    }
}

impl PmixClient {
    /// Loads the library, and greets the launcher.
    pub fn connect(chosen_library: Option<&Path>) -> io::Result<Self> {
        let (functions, mut own) = (above_stdio(|| library::load(chosen_library))?, Process::NONE);
        // SAFETY: it fills `own`.
        let init = || Ok(unsafe { (functions.init)(&raw mut own, null(), 0) });
        let status = above_stdio(|| without_signals(init))?;
        let space = CStr::from_bytes_until_nul(&own.space).unwrap_or_default().to_string_lossy().into_owned();
        let client =
            Self { functions, own, space, session: RwLock::new(Some(InternalThread::enlist_other(None))) };
        client.call("Init", |_| status).map_err(|error| {
            io::Error::other(format!(
                "PMIX_RANK shows a PMIx launcher, but that cannot be reached: {error}; \
                 set LULL_LIBPMIX to the launcher's own libpmix, or unset PMIX_RANK if there is none"
            ))
        })?;
        IS_ATTENDED.store(true, Relaxed);
        extern "C" fn registered(_: Status, _: usize, _: *mut c_void) {}
        let events = &abi::LOST_SERVER;
        // SAFETY: the events are static, and the handlers have the types that it calls.
        unsafe {
            let register = client.functions.register_event_handler;
            register(events.as_ptr(), events.len(), null(), 0, on_lost_server, registered, null_mut());
        }
        Ok(client)
    }

    fn call(&self, name: &str, call: impl FnOnce(&Functions) -> Status) -> io::Result<()> {
        let session = self.session.read();
        session.as_ref().ok_or_else(signed_off)?;
        self.judge(name, call(&self.functions))
    }

    fn judge(&self, name: &str, status: Status) -> io::Result<()> {
        if status == abi::SUCCESS {
            return Ok(());
        }
        // SAFETY: it gives a static string for any number.
        let cause = unsafe { CStr::from_ptr((self.functions.error_string)(status)) }.to_string_lossy();
        let kind = if status == abi::NOT_FOUND { io::ErrorKind::NotFound } else { io::ErrorKind::Other };
        Err(io::Error::new(kind, format!("PMIx_{name} gave {cause}")))
    }

    pub fn space(&self) -> &str {
        &self.space
    }

    pub fn rank(&self) -> Peer {
        self.own.rank as Peer
    }

    pub fn size(&self) -> io::Result<usize> {
        let size = self.number(abi::WILDCARD, "pmix.job.size").map(|size| size as usize);
        let cure = "if this task has run another MPI program before, start each by itself";
        size.ok_or_else(|| {
            io::Error::other(format!("the PMIx launcher does not give the job's size; {cure}"))
        })
    }

    pub fn app_number(&self) -> Option<i32> {
        self.number(self.own.rank, "pmix.appnum")
    }

    pub fn universe_size(&self) -> Option<i32> {
        self.number(abi::WILDCARD, "pmix.univ.size")
    }

    /// One of those that the launcher gives a process at its start.
    fn number(&self, rank: u32, key: &str) -> Option<i32> {
        let without_waiting = Info { key: Key::new("pmix.optional").ok()?, flags: 0, value: Value::TRUE };
        let Answer::Number(number) = self.fetch(rank, key, &[without_waiting]).ok()? else { return None };
        number.try_into().ok()
    }

    pub fn get(&self, owner: Peer, key: &str) -> io::Result<String> {
        self.fetch(owner as u32, key, &[])?.text()
    }

    fn fetch(&self, rank: u32, key: &str, options: &[Info<'_>]) -> io::Result<Answer> {
        let (owner, key, mut value) = (Process { rank, ..self.own }, Key::new(key)?, null_mut());
        let first = options.first().map_or(null(), std::ptr::from_ref);
        // SAFETY: the pointers are live. On success it gives a value from `malloc`, which is the caller's.
        unsafe {
            self.call("Get", |pmix| (pmix.get)(&owner, &key, first, options.len(), &raw mut value))?;
            let answer = value.as_ref().map_or(Answer::Other, |value| Answer::take(value));
            libc::free(value.cast());
            Ok(answer)
        }
    }

    pub fn put(&self, key: &str, text: &str) -> io::Result<()> {
        let (key, text) = (Key::new(key)?, CString::new(text)?);
        // SAFETY: the pointers are live, and it copies the value.
        self.call("Put", |pmix| unsafe { (pmix.put)(abi::GLOBAL, &key, &Value::text(&text)) })
    }

    /// A barrier that brings all values to every host, so that they outlast their ranks.
    pub fn fence(&self) -> io::Result<()> {
        let everybody = Process { rank: abi::WILDCARD, ..self.own };
        let collect = Info { key: Key::new("pmix.collect")?, flags: 0, value: Value::TRUE };
        // SAFETY: each pointer is to one live item.
        unsafe {
            self.call("Commit", |pmix| (pmix.commit)())?;
            self.call("Fence", |pmix| (pmix.fence)(&everybody, 1, &collect, 1))
        }
    }

    /// Slurm's server keeps no names, and refuses all.
    pub fn serve_name(&self, request: &NameRequest) -> Reply {
        let serve = || {
            let key = Key::new(&format!("lull-{}", request.service()))?;
            // Servers differ in whether they refuse a second publication, or the withdrawal of none.
            Ok(match (request.action(), self.look_up(key)?) {
                (NameAction::Publish { port }, None) => {
                    let port = CString::new(port.as_str())?;
                    let entry = Info { key, flags: 0, value: Value::text(&port) };
                    // SAFETY: the pointer is to one live item.
                    self.call("Publish", |pmix| unsafe { (pmix.publish)(&entry, 1) })?;
                    Reply::Published
                }
                (NameAction::Unpublish, Some(_)) => {
                    let keys = [&raw const key, null()];
                    // SAFETY: the list is live, and ends with null.
                    self.call("Unpublish", |pmix| unsafe { (pmix.unpublish)(keys.as_ptr(), null(), 0) })?;
                    Reply::Unpublished
                }
                (_, port) => request.answer_unchanged(port.as_deref()),
            })
        };
        serve().unwrap_or_else(|error: io::Error| request.refusal(&error.to_string()))
    }

    fn look_up(&self, key: Key) -> io::Result<Option<String>> {
        let mut entry = Published { owner: Process::NONE, key, value: Value::NONE };
        // SAFETY: it fills the one live entry, whose value is then the caller's.
        unsafe {
            match self.call("Lookup", |pmix| (pmix.lookup)(&raw mut entry, 1, null(), 0)) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
                outcome => outcome.map(|()| Answer::take(&entry.value).text().ok()),
            }
        }
    }

    /// Only the first call does anything.
    pub fn finalize(&self) -> io::Result<()> {
        let mut session = self.session.write();
        if session.take().is_none() || !IS_ATTENDED.swap(false, Relaxed) {
            return Ok(());
        }
        // SAFETY: no other call is under way, or will be.
        self.judge("Finalize", unsafe { (self.functions.finalize)(null(), 0) })
    }

    /// The process exits next, so this takes no lock that a waiting thread could hold.
    pub fn abort(&self, code: i32) {
        if !IS_ATTENDED.swap(false, Relaxed) {
            return;
        }
        let (abort, (done, has_ended)) = (self.functions.abort, mpsc::channel::<()>());
        let ask = move || {
            // SAFETY: the flag has kept `finalize` from the library. No list of processes stands for the whole job.
            unsafe { abort(code, c"a rank has aborted the job".as_ptr(), null(), 0) };
            drop(done);
        };
        let _the_exit_may_end_the_job_too = without_signals(|| thread::Builder::new().spawn(ask));
        let _done_or_late = has_ended.recv_timeout(ABORT_PATIENCE);
    }
}

/// Nobody else would end the ranks of a launcher that is killed.
extern "C" fn on_lost_server(
    _: usize,
    _: Status,
    _: *const Process,
    _: *const c_void,
    _: usize,
    _: *const c_void,
    _: usize,
    done: Option<abi::EventDone>,
    context: *mut c_void,
) {
    if IS_ATTENDED.swap(false, Relaxed) {
        crate::net::abort(1, "has lost its launcher");
    }
    // SAFETY: the library asks for this call, with the context that it gave.
    done.inspect(|done| unsafe { done(abi::SUCCESS, null(), 0, null(), null_mut(), context) });
}
