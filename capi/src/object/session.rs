//! Session handles, and the one runtime that sessions share with `MPI_Init`.
//!
//! A process leaves the job when the last of them ends, and comes back with the next session.

use std::fmt::Display;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;

use lull_core::Affinity;
use parking_lot::Mutex;

use crate::prelude::*;

static SESSIONS: Table<Session> = Table::new(Class::Session);
/// How many sessions are open, counting that of `MPI_Init`.
static USERS: Mutex<usize> = Mutex::new(0);
/// The thread level of `MPI_Init`, or -1 before it.
static WORLD_LEVEL: AtomicI32 = AtomicI32::new(-1);

pub struct Session {
    pub errhandler: Mutex<Errhandler>,
    pub info: Info,
    pub buffer: AttachedBuffer,
    pub level: c_int,
    /// The operations in progress whose requests the program has freed.
    freed: Mutex<Vec<Request>>,
}

/// The thread level of what derives from no session.
pub fn world_thread_level() -> c_int {
    Some(WORLD_LEVEL.load(Relaxed)).filter(|&level| level >= 0).unwrap_or(MPI_THREAD_MULTIPLE.get())
}

/// The threads on which the program may be called back for a call that is made now, at this thread level.
pub fn affinity_at(level: c_int) -> Affinity {
    match level {
        _ if level == MPI_THREAD_MULTIPLE => Affinity::Any,
        _ if level == MPI_THREAD_SERIALIZED => Affinity::Program,
        _ => Affinity::caller(),
    }
}

/// Counts one more user of the runtime: `MPI_Init` with its thread level, or else a session.
pub fn open_runtime(world_level: Option<c_int>) -> Result<&'static Runtime> {
    let mut users = USERS.lock();
    let runtime = match any_runtime() {
        Some(runtime) => runtime,
        None if world_level.is_none() => Runtime::init_locally()?,
        // SAFETY: the program makes one call at a time, unless threads are enabled below.
        None => unsafe { Runtime::init() }.inspect(|_| promise_serial_calls(true))?,
    };
    // Each session may have a thread of its own, which may open it while another thread is in a call.
    if world_level.is_none_or(|level| level == MPI_THREAD_MULTIPLE) {
        enable_threads(runtime, *users > 0);
    }
    if runtime.progress().is_finalized() {
        runtime.rejoin()?;
    }
    crate::api::tools::apply_early_writes(runtime);
    world_level.inspect(|&level| WORLD_LEVEL.store(level, Relaxed));
    *users += 1;
    Ok(runtime)
}

fn enable_threads(runtime: &Runtime, may_be_calls: bool) {
    if may_be_calls {
        runtime.progress().enable_threads_abruptly()
    } else {
        runtime.progress().enable_threads_on_demand()
    }
    share_requests(may_be_calls);
}

/// Lets any thread make calls from now on, as safe Rust may, whatever level the program has asked for.
pub fn admit_threads(is_main_thread: bool) -> Result<()> {
    let _nothing_opens = USERS.lock();
    let runtime = runtime()?;
    if is_serial() {
        enable_threads(runtime, !is_main_thread || world_thread_level() == MPI_THREAD_SERIALIZED);
    }
    Ok(())
}

/// Ends the use that `MPI_Init` began, together with the other ranks.
pub fn close_world() -> Result<()> {
    let (runtime, mut users) = (runtime()?, USERS.lock());
    if *users == 1 {
        *users = 0;
        let flushed = flush_open_files();
        return runtime.finalize().and(flushed);
    }
    drop(users);
    runtime.finalize_world().and(close_session())
}

/// Counts one user fewer. After the last, the process leaves the job.
pub fn close_session() -> Result<()> {
    let (runtime, mut users) = (runtime()?, USERS.lock());
    *users -= 1;
    if *users > 0 {
        return Ok(());
    }
    lull_core::on_exit(at_exit);
    let flushed = flush_open_files();
    runtime.leave().and(flushed)
}

fn at_exit(status: c_int) {
    if let Some(runtime) = any_runtime().filter(|runtime| status == 0 && runtime.progress().is_finalized())
        && let Err(error) = runtime.sign_off()
    {
        lull_core::abort(1, &format!("could not finalize: {}", error.cause()));
    }
}

impl Session {
    pub fn new(errhandler: Errhandler, info: Info, level: c_int) -> Self {
        Self { errhandler: errhandler.into(), info, buffer: no_buffer(), level, freed: Mutex::default() }
    }

    /// Takes on an operation that the program will not wait for.
    pub fn adopt(&self, request: Request) {
        let mut freed = self.freed.lock();
        // Sweeping only when the list is full keeps the cost of each constant.
        if freed.len() == freed.capacity() {
            freed.retain(|request| request.peek().is_none());
            let left = freed.len();
            freed.reserve(left);
        }
        freed.push(request);
    }

    /// Waits for those operations.
    pub fn complete_adopted(&self) -> Result<()> {
        let freed = std::mem::take(&mut *self.freed.lock());
        freed.into_iter().map(|request| request.wait().into_result().map(drop)).fold(Ok(()), Result::and)
    }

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

impl From<In<Session>> for ErrhandlerOwner {
    fn from(session: In<Session>) -> Self {
        Self::Session(session.raw() as MPI_Session)
    }
}

impl Out<Session> {
    pub fn free(self) -> Result<()> {
        self.get()?;
        // SAFETY: the program frees it, so no other call is using it.
        unsafe { SESSIONS.remove(self.input().raw()) };
        self.set_raw(MPI_SESSION_NULL)
    }
}
