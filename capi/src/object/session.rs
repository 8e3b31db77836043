//! Session handles, and the one runtime that sessions share with `MPI_Init`.
//!
//! A process can join its job only once, but may open a new session after closing its last. So only `MPI_Finalize`
//! leaves the job at once. Otherwise that happens when the process exits.

use std::fmt::Display;
use std::sync::Mutex;

use crate::prelude::*;

static SESSIONS: Table<Session> = Table::new(Class::Session);
/// How many sessions are open, counting that of `MPI_Init`.
static USERS: Mutex<usize> = Mutex::new(0);

pub struct Session {
    pub errhandler: Mutex<Errhandler>,
    pub info: Info,
    pub buffer: BufferSlot,
}

/// Counts one more user of the runtime, and starts it for the first.
pub fn open_runtime(with_threads: bool) -> Result<&'static Runtime> {
    let mut users = lock(&USERS);
    let is_first = Runtime::get().is_none();
    if Runtime::get().is_some_and(Runtime::is_finalized) {
        fail!(Other, "MPI_Finalize has left the job; to use MPI after it, open a session before it");
    }
    // SAFETY: without threads the program promises to make one call at a time.
    let runtime = if is_first { unsafe { Runtime::init() } } else { runtime() }?;
    if with_threads {
        runtime.enable_threads();
    }
    if is_first || with_threads {
        promise_serial_calls(!with_threads);
    }
    crate::chapters::tools::apply_early_writes(runtime);
    *users += 1;
    Ok(runtime)
}

/// Counts one user fewer. After the last, the process leaves the job now or, unless `at_once`, when it exits.
pub fn close_runtime(at_once: bool) -> Result<()> {
    let mut users = lock(&USERS);
    *users -= 1;
    if *users == 0 && at_once {
        drop(users);
        return leave_job();
    }
    lull_mpi::raw::on_exit(at_exit);
    Ok(())
}

fn leave_job() -> Result<()> {
    let flushed = flush_open_files();
    runtime()?.finalize().and(flushed)
}

/// A rank that has failed must not wait for the others, which may be waiting for it.
fn at_exit(status: c_int) {
    if status == 0
        && USERS.try_lock().is_ok_and(|users| *users == 0)
        && runtime().is_ok()
        && let Err(error) = leave_job()
    {
        Runtime::abort(1, &format!("could not finalize: {}", error.cause()));
    }
}

impl Session {
    pub fn find(handle: MPI_Session) -> Option<&'static Self> {
        SESSIONS.get(handle.into())
    }
}

impl Kind for Session {
    type Small = MPI_Session;
    type Large = MPI_Session;
    type Value = &'static Self;
    const IS_HANDLE: bool = true;

    fn read(raw: i64, name: impl Display) -> Result<&'static Self> {
        SESSIONS.get(raw).ok_or_else(|| SESSIONS.refuse(raw, name, MPI_SESSION_NULL.into()))
    }
}

impl Emit for Session {
    type Given = Self;

    fn emit(session: Self) -> Result<i64> {
        SESSIONS.insert(session).map(i64::from)
    }
}

impl From<In<Session>> for Subject {
    fn from(session: In<Session>) -> Self {
        Self::Session(session.raw() as MPI_Session)
    }
}

impl Out<Session> {
    pub fn free(self) -> Result<()> {
        self.get()?;
        SESSIONS.remove(self.input().raw());
        self.set_raw(MPI_SESSION_NULL)
    }
}
