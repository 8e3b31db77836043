//! Communicator handles.

use std::fmt::Display;
use std::sync::OnceLock;

use lull_core::comm::buffered::BsendBuffer;
use lull_core::{Affinity, Completion, CriticalSection, ProgramThreads};
use parking_lot::Mutex;

use crate::prelude::*;

static COMMS: Table<CommObject> = Table::new(Class::Comm);
/// The handle of the communicator to the parents, until it is freed.
static PARENT: Mutex<Option<MPI_Comm>> = Mutex::new(None);
static WORLD: CommObject = CommObject::new(None, 0);
static SELF: CommObject = CommObject::new(None, 0);

/// A communicator, and what C keeps with one.
pub struct CommObject {
    /// Empty before `MPI_Init`, or until `MPI_Comm_idup` completes.
    comm: OnceLock<Comm>,
    usage: Usage,
    /// `None` if neither it nor its ancestors had one set.
    pub errhandler: Mutex<Option<Errhandler>>,
    pub name_and_attrs: NameAndAttrs,
    pub hints: Mutex<Info>,
    pub buffer: AttachedBuffer,
    /// The session that it derives from. If there is none, it is no session's handle.
    pub session: MPI_Session,
}

/// The address and the state of a buffer for buffered sends, if one is attached.
pub type AttachedBuffer = CriticalSection<Option<(usize, BsendBuffer)>, ProgramThreads>;

pub const fn no_buffer() -> AttachedBuffer {
    // SAFETY: only the program's calls use it, one at a time until its threads are enabled.
    unsafe { CriticalSection::new(None, false) }
}

impl CommObject {
    const fn new(errhandler: Option<Errhandler>, session: MPI_Session) -> Self {
        Self {
            comm: OnceLock::new(),
            usage: Usage::new(),
            errhandler: Mutex::new(errhandler),
            name_and_attrs: NameAndAttrs::new(),
            hints: Mutex::new(Info::new()),
            buffer: no_buffer(),
            session,
        }
    }

    #[inline(always)]
    pub fn find(handle: MPI_Comm) -> Option<&'static Self> {
        match handle {
            ..0 => COMMS.get(handle.into()),
            _ if handle == MPI_COMM_WORLD => Some(&WORLD),
            _ => (handle == MPI_COMM_SELF).then_some(&SELF),
        }
    }

    /// Whether the caller may use its handle.
    pub fn is_valid(&self) -> bool {
        self.usage.is_valid()
    }

    /// Gives a handle to a communicator that has no parent.
    pub fn orphan(
        comm: Comm,
        errhandler: Option<Errhandler>,
        session: MPI_Session,
        hints: Info,
    ) -> Result<MPI_Comm> {
        COMMS.insert(Self { comm: comm.into(), hints: hints.into(), ..Self::new(errhandler, session) })
    }

    /// The communicator to the processes that spawned this one, or `MPI_COMM_NULL`.
    pub fn parent() -> Result<MPI_Comm> {
        let mut handle = PARENT.lock();
        if let Some(comm) = runtime()?.dpm().take_parent() {
            let made = *handle.insert(Self::orphan(comm, None, MPI_SESSION_NULL.get(), Info::new())?);
            Self::find(made)
                .inspect(|object| *object.name_and_attrs.name.lock() = Some("MPI_COMM_PARENT".into()));
        }
        Ok(handle.unwrap_or(MPI_COMM_NULL.get()))
    }

    /// Makes the predefined communicators usable.
    pub fn open_predefined(runtime: &'static Runtime) {
        WORLD.comm.get_or_init(|| runtime.process().world().clone());
        SELF.comm.get_or_init(|| runtime.process().alone().clone());
    }
}

/// Keeps the object whose handler serves an operation's errors, if that is a communicator that could be freed.
pub struct Owner(ErrhandlerOwner);

impl Owner {
    #[inline(always)]
    pub fn new(errhandler_owner: ErrhandlerOwner) -> Self {
        if let ErrhandlerOwner::Comm(handle @ ..0) = errhandler_owner {
            COMMS.get(handle.into()).inspect(|object| object.usage.retain());
        }
        Self(errhandler_owner)
    }

    #[inline(always)]
    pub fn errhandler_owner(&self) -> ErrhandlerOwner {
        self.0
    }

    /// The communicator that it keeps, if any.
    #[inline(always)]
    pub fn kept_comm(&self) -> Option<MPI_Comm> {
        if let ErrhandlerOwner::Comm(handle @ ..0) = self.0 { Some(handle) } else { None }
    }

    /// The session that the object derives from, if any.
    pub fn session(&self) -> Option<&'static Session> {
        match self.0 {
            ErrhandlerOwner::Comm(comm) => Session::find(CommObject::find(comm)?.session),
            ErrhandlerOwner::Session(session) => Session::find(session),
            _ => None,
        }
    }
}

impl Clone for Owner {
    fn clone(&self) -> Self {
        Self::new(self.0)
    }
}

impl Drop for Owner {
    #[inline(always)]
    fn drop(&mut self) {
        if let ErrhandlerOwner::Comm(handle @ ..0) = self.0 {
            release(handle.into());
        }
    }
}

#[inline(always)]
fn release(handle: i64) {
    #[inline(never)]
    fn destroy(handle: i64) {
        // SAFETY: its last user has let go.
        unsafe { COMMS.remove(handle) };
    }
    if COMMS.get(handle).is_some_and(|object| object.usage.release()) {
        destroy(handle);
    }
}

/// The runtime, even after the process has left the job.
#[inline(always)]
pub fn any_runtime() -> Option<&'static Runtime> {
    // SAFETY: only the program's calls come here, and it enables threads before it lets them overlap.
    unsafe { Runtime::get() }
}

/// The runtime, from `MPI_Init` or the first session until the process leaves the job.
#[inline(always)]
pub fn runtime() -> Result<&'static Runtime> {
    any_runtime().filter(|runtime| !runtime.progress().is_finalized()).ok_or_else(not_running)
}

/// Its progress engine.
#[inline(always)]
pub fn progress() -> Result<&'static ProgressEngine> {
    runtime().map(Runtime::progress)
}

#[cold]
fn not_running() -> Error {
    let cause = match any_runtime() {
        Some(_) => "MPI_Finalize has been called; this call must come before it",
        None => "MPI_Init has not been called; this call must come after it",
    };
    Error::new(ErrorKind::Other, cause)
}

#[cold]
#[inline(never)]
fn unusable(raw: i64, name: &dyn Display) -> Error {
    match runtime() {
        Err(error) => error,
        Ok(_) if [MPI_COMM_WORLD.into(), MPI_COMM_SELF.into()].contains(&raw) => Error::new(
            ErrorKind::Comm,
            format!("{name} is predefined, and so needs MPI_Init and not only a session"),
        ),
        Ok(_) if COMMS.get(raw).is_none_or(|object| !object.usage.is_valid()) => {
            COMMS.refuse(raw, name, MPI_COMM_NULL.into())
        }
        Ok(_) => {
            Error::new(ErrorKind::Comm, format!("{name} is not ready; wait for its MPI_Comm_idup first"))
        }
    }
}

impl Kind for Comm {
    type Small = MPI_Comm;
    type Large = MPI_Comm;
    type Value = &'static Self;
    const IS_HANDLE: bool = true;

    #[inline(always)]
    fn read(raw: i64, name: impl Display) -> Result<&'static Self> {
        usable(raw, name).map(|(_, comm)| comm)
    }
}

#[inline(always)]
fn usable(raw: i64, name: impl Display) -> Result<(&'static CommObject, &'static Comm)> {
    let object = CommObject::find(raw as MPI_Comm).filter(|object| object.usage.is_valid());
    match object.and_then(|object| Some((object, object.comm.get()?))) {
        Some((object, comm)) if !comm.progress().is_finalized() => Ok((object, comm)),
        _ => Err(unusable(raw, &name)),
    }
}

impl In<Comm> {
    #[inline(always)]
    pub fn object(self) -> Result<&'static CommObject> {
        usable(self.raw(), self.name()).map(|(object, _)| object)
    }

    /// The error handler, which bindings set as soon as `MPI_Comm_idup` has given them the handle.
    pub fn errhandler(self) -> Result<&'static Mutex<Option<Errhandler>>> {
        let made = COMMS.get(self.raw()).filter(|object| object.usage.is_valid() && runtime().is_ok());
        Ok(&made.map_or_else(|| self.object(), Ok)?.errhandler)
    }

    #[inline(always)]
    pub fn errhandler_owner(self) -> ErrhandlerOwner {
        ErrhandlerOwner::Comm(self.raw() as MPI_Comm)
    }

    /// The threads on which its operations may call the program back.
    pub fn affinity(self) -> Result<Affinity> {
        Ok(affinity_at(Session::find(self.object()?.session).map_or_else(world_thread_level, |it| it.level)))
    }

    /// The object, which must not be predefined.
    pub fn freeable(self) -> Result<&'static CommObject> {
        let object = self.object()?;
        predefined_comm_name(self.raw() as MPI_Comm).map_or(Ok(object), |name| {
            Err(refuse(ErrorKind::Comm, self.name(), name, "a communicator that the program made"))
        })
    }

    /// The communicator, which must have one group.
    pub fn intra(self) -> Result<&'static Comm> {
        let comm = self.get()?;
        if comm.remote_group().is_some() {
            return Err(refuse(
                ErrorKind::Comm,
                self.name(),
                "an inter-communicator",
                "an intra-communicator",
            ));
        }
        Ok(comm)
    }

    /// The communicator, which must have two groups, and the remote one.
    pub fn inter(self) -> Result<(&'static Comm, &'static Group)> {
        let comm = self.get()?;
        let error = || refuse(ErrorKind::Comm, self.name(), "an intra-communicator", "an inter-communicator");
        Ok((comm, comm.remote_group().ok_or_else(error)?))
    }

    /// Deletes the communicator's attributes and its handle. Operations in progress go on.
    pub fn free(self) -> Result<(), Failure> {
        let object = self.freeable()?;
        object.name_and_attrs.attributes.clear(self.raw())?;
        PARENT.lock().take_if(|parent| i64::from(*parent) == self.raw());
        if let Some(session) = Session::find(object.session)
            && let Some((_, bsend)) = &mut *object.buffer.enter()
        {
            session.adopt(bsend.flush(progress()?));
        }
        if object.usage.mark_freed() {
            release(self.raw());
        }
        Ok(())
    }

    /// A new object, with no communicator yet, that inherits the error handler.
    fn child(self) -> Result<(MPI_Comm, &'static CommObject)> {
        let parent = self.object()?;
        let handle = COMMS.insert(CommObject::new(parent.errhandler.lock().clone(), parent.session))?;
        Ok((handle, CommObject::find(handle).expect("it was just added")))
    }
}

impl Out<Comm> {
    /// Gives out a communicator made from `parent`, or `MPI_COMM_NULL`.
    pub fn set_child(self, parent: In<Comm>, child: Option<Comm>) -> Result<()> {
        let Some(child) = child else { return self.set_raw(MPI_COMM_NULL) };
        let (handle, object) = parent.child()?;
        object.comm.get_or_init(|| child);
        self.set_raw(handle)
    }

    /// Gives out a duplicate of `original`.
    pub fn set_duplicate(self, original: In<Comm>, hints: Info) -> Result<(), Failure> {
        let comm = original.get()?;
        let duplicate = comm.progress().block_on(comm.dup())?;
        let (handle, object) = original.child()?;
        object.comm.get_or_init(|| duplicate);
        self.inherit(original, (handle, object), hints, || ())
    }

    /// Starts to duplicate `original`. The handle and its attributes are there at once, and the communicator when the
    /// request is done.
    pub fn start_duplicate(self, original: In<Comm>, hints: Info) -> Result<Request, Failure> {
        let (comm, (handle, object)) = (original.get()?, original.child()?);
        // This comes first, so that a callback which fails on one rank does not leave the others waiting.
        let duplicate = comm.dup();
        let mut request = comm.progress().spawn_on(Affinity::Any, async move {
            let made =
                duplicate.await.map(|comm| CommObject::find(handle).map(|object| object.comm.set(comm)));
            Completion { error: made.err(), ..Completion::EMPTY }
        });
        self.inherit(original, (handle, object), hints, || _ = request.finish())?;
        Ok(request)
    }

    /// Gives out a duplicate with the attributes of `original`. If a callback fails, it is removed once it is made.
    fn inherit(
        self,
        original: In<Comm>,
        (handle, object): (MPI_Comm, &CommObject),
        hints: Info,
        await_making: impl FnOnce(),
    ) -> Result<(), Failure> {
        *object.hints.lock() = hints;
        let attributes = &original.object()?.name_and_attrs.attributes;
        if let Err(failure) =
            attributes.copy_to(original.raw(), &object.name_and_attrs.attributes, handle.into())
        {
            await_making();
            // SAFETY: the duplication has ended, and the handle is never given out.
            unsafe { COMMS.remove(handle.into()) };
            self.set_raw(MPI_COMM_NULL)?;
            return Err(failure);
        }
        Ok(self.set_raw(handle)?)
    }

    /// Frees the handle, and leaves a null one.
    pub fn free(self) -> Result<(), Failure> {
        self.input().free()?;
        Ok(self.set_raw(MPI_COMM_NULL)?)
    }
}

pub fn predefined_comm_name(handle: MPI_Comm) -> Option<&'static str> {
    let names = [
        (MPI_COMM_WORLD, "MPI_COMM_WORLD"),
        (MPI_COMM_SELF, "MPI_COMM_SELF"),
        (MPI_COMM_NULL, "MPI_COMM_NULL"),
    ];
    names.into_iter().find(|(known, _)| handle == *known).map(|(_, name)| name)
}
