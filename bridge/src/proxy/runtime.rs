//! The host's runtime as a whole.

use std::ffi::c_int;
use std::io::Write;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use lull_core::{Program, Result, Spawn, TypeTag, fail};
use nix::unistd::Pid;

use super::comm::Comm;
use super::progress::ProgressEngine;
use crate::host::{self, library};
use crate::{calls, carry_as, loader, proxies};

/// It stands for the core's `Process` and `Dpm` too. A guest has one only once the host admits its threads.
pub struct Runtime(pub(super) ());

carry_as! {
    impl for &Runtime as () => () { |_| (), |()| () }
}

impl Runtime {
    /// Initialises MPI unless something else has. Says whether it did.
    pub fn join() -> Result<(&'static Self, bool)> {
        loader::load_host()?;
        let has_initialised = Self(()).initialise()?;
        Ok((Self::admitted()?, has_initialised))
    }

    /// The runtime that something else has started.
    pub fn running() -> Result<&'static Self> {
        loader::load_host()?;
        Self::admitted()
    }

    fn admitted() -> Result<&'static Self> {
        lull_core::sys::set_world_rank(Self(()).admit()?);
        Ok(&Self(()))
    }

    /// # Safety
    /// This guest has joined.
    pub unsafe fn get() -> Option<&'static Self> {
        Some(&Self(()))
    }

    pub fn exists() -> bool {
        loader::has_host() && Self(()).has_begun()
    }

    pub fn progress(&self) -> &'static ProgressEngine {
        &ProgressEngine(())
    }

    pub fn process(&self) -> &Self {
        self
    }

    pub fn dpm(&self) -> &Self {
        self
    }

    pub fn world(&self) -> &'static Comm {
        static WORLD: OnceLock<Comm> = OnceLock::new();
        WORLD.get_or_init(|| self.ask_world())
    }

    pub fn start_job(&self, spawn: Spawn) -> Result<Comm> {
        self.start_programs(spawn.programs)
    }

    /// Other languages keep theirs.
    pub fn take_parent(&self) -> Option<Comm> {
        static IS_TAKEN: AtomicBool = AtomicBool::new(false);
        self.ask_parent().filter(|_| !IS_TAKEN.swap(true, Relaxed))
    }
}

calls! {
    impl Runtime {
        fn has_begun(self: &Self) -> bool = |()| lull_core::Runtime::exists();
        fn initialise(self: &Self) -> Result<bool> = |()| library().initialise();
        pub fn has_launcher(self: &Self) -> bool = |()| host::runtime().job().has_launcher();
        fn admit(self: &Self) -> Result<usize> = |()| library().admit().map(|()| host::runtime().process().peer());
        pub fn finalize(self: &Self) -> Result<()> = |()| library().finalize();
        fn abort(self: &Self, status: i32, cause: String) = |()| lull_core::abort(status, &cause);

        pub fn peer(self: &Self) -> usize = |()| host::runtime().process().peer();
        pub fn host_of(self: &Self, peer: usize) -> u32 = |()| host::runtime().process().host_of(peer);
        fn ask_world(self: &Self) -> Comm = |()| Comm::of(host::runtime().process().world().clone());
        fn ask_parent(self: &Self) -> Option<Comm> = |()| library().parent().map(Comm::of);
        fn start_programs(self: &Self, programs: Vec<Program>) -> Result<Comm> =
            |()| host::runtime().dpm().start_job(Spawn { programs, launcher: library().launcher(), stand_in: None }).map(Comm::of);
        /// The intra-communicator behind a handle of C's.
        pub fn comm_of(self: &Self, handle: c_int) -> Result<Comm> = |()| {
            let comm = library().comm_of(handle)?;
            if comm.remote_group().is_some() {
                fail!(Comm, "the handle is an inter-communicator's; pass what MPI_Intercomm_merge makes of it");
            }
            Ok(Comm::of(comm))
        };

        fn enter(self: &Self, call: &'static str) -> Result<bool> = |()| {
            host::check_running()?;
            lull_monitor::enter(call);
            Ok(lull_monitor::trace::is_on())
        };
        fn name(self: &Self, call: &'static str) = |()| lull_monitor::name(call);
        fn leave(self: &Self) = |()| lull_monitor::leave();
        fn enlist(self: &Self, id: Option<i32>) -> InternalThread =
            |()| InternalThread::of(lull_core::InternalThread::enlist_other(id.map(Pid::from_raw)));
        fn contrast(self: &Self, ours: TypeTag, signature: u64) -> (String, String) = |()| ours.contrast(signature);
    }
}

/// Runs the body of a call, which it names to the launcher. It fails once any language has finalized.
#[inline(always)]
pub fn named<T>(call: &'static str, body: impl FnOnce() -> Result<T>) -> Result<T> {
    let is_traced = loader::is_connected() && Runtime(()).enter(call)?;
    let result = body();
    if is_traced {
        Runtime(()).leave();
    }
    result
}

/// For a guest that has joined.
#[inline]
pub fn name_call(call: &'static str) {
    Runtime(()).name(call);
}

/// [`TypeTag::contrast`], with the names that the host has heard.
pub fn contrast(ours: TypeTag, signature: u64) -> (String, String) {
    Runtime(()).contrast(ours, signature)
}

proxies! {
    #[must_use]
    pub struct InternalThread(lull_core::InternalThread);
}

impl InternalThread {
    /// For a guest that has joined.
    pub fn enlist_other(id: Option<Pid>) -> Self {
        Runtime(()).enlist(id.map(Pid::as_raw))
    }
}

pub fn abort(status: i32, cause: &str) -> ! {
    if loader::is_connected() {
        let _nowhere_to_report = std::io::stdout().flush();
        Runtime(()).abort(status, cause.into());
    }
    lull_core::abort(status, cause)
}
