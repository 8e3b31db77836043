//! Starting and ending, threads, versions, time and memory.

use std::os::unix::ffi::OsStrExt;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use lull_core::rma::alloc_mem;
use nix::sys::pthread::{Pthread, pthread_self};
use nix::time::ClockId;
use parking_lot::Mutex;

use super::info::environment;
use crate::prelude::*;

pub const THREAD_LEVELS: [(PerAbi, &str); 4] = [
    (MPI_THREAD_SINGLE, "MPI_THREAD_SINGLE"),
    (MPI_THREAD_FUNNELED, "MPI_THREAD_FUNNELED"),
    (MPI_THREAD_SERIALIZED, "MPI_THREAD_SERIALIZED"),
    (MPI_THREAD_MULTIPLE, "MPI_THREAD_MULTIPLE"),
];

/// Those of MPICH, Intel MPI and Open MPI.
const THREAD_LEVEL_VARIABLES: [&str; 4] = [
    "MPIR_CVAR_DEFAULT_THREAD_LEVEL",
    "MPICH_DEFAULT_THREAD_LEVEL",
    "I_MPI_THREAD_LEVEL_DEFAULT",
    "OMPI_MPI_THREAD_LEVEL",
];

/// The main thread, once initialisation has succeeded.
static MAIN_THREAD: OnceLock<Pthread> = OnceLock::new();
static IS_FINALIZED: AtomicBool = AtomicBool::new(false);

fn initialise(level: c_int) -> Result<()> {
    let Some((_, level_name)) = THREAD_LEVELS.iter().find(|(known, _)| level == *known) else {
        return Err(refuse(ErrorKind::Arg, "required", level, "one of the four MPI_THREAD_ levels"));
    };
    if MAIN_THREAD.get().is_some() {
        fail!(Other, "MPI has been initialised already, which can be done only once");
    }
    let runtime = open_runtime(Some(level))?;
    runtime.progress().await_wire_up();
    CommObject::open_predefined(runtime);
    let mut info = environment();
    info.set("thread_level", level_name)?;
    describe_memory(&mut info)?;
    *ENVIRONMENT.lock() = info;
    MAIN_THREAD.get_or_init(pthread_self);
    Ok(())
}

/// For Rust, whose threads may all make calls. Says whether it has initialised.
pub fn initialise_unless_done() -> Result<bool> {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    if MAIN_THREAD.get().is_some() { Ok(false) } else { initialise(MPI_THREAD_MULTIPLE.get()).map(|()| true) }
}

pub fn is_main_thread() -> bool {
    MAIN_THREAD.get() == Some(&pthread_self())
}

pub fn is_finalized() -> bool {
    IS_FINALIZED.load(Relaxed)
}

pub fn MPI_Init(_argc: *mut c_int, _argv: *mut *mut *mut c_char) -> Result<()> {
    initialise(default_thread_level()?)
}

/// What `MPI_Init` asks for. Users raise it from outside, for a library that needs threads.
fn default_thread_level() -> Result<c_int> {
    let value =
        |name| std::env::var(name).ok().filter(|value| !value.trim().is_empty()).map(|value| (name, value));
    let Some((name, value)) = THREAD_LEVEL_VARIABLES.into_iter().find_map(value) else {
        return Ok(MPI_THREAD_SINGLE.get());
    };
    let word = value.trim().to_ascii_uppercase();
    let word = word.trim_start_matches("MPI_").trim_start_matches("THREAD_");
    let is_meant = |&(index, &(_, level)): &(usize, &(PerAbi, &str))| {
        word.parse() == Ok(index) || level.strip_prefix("MPI_THREAD_") == Some(word)
    };
    match THREAD_LEVELS.iter().enumerate().find(is_meant) {
        Some((_, (level, _))) => Ok(level.get()),
        None => fail!(Arg, "{name} is {value:?}, but must be a level such as MPI_THREAD_MULTIPLE, or 0 to 3"),
    }
}

/// `provided` is an array only so that it may be null, as MPICH allows.
pub fn MPI_Init_thread(
    _argc: *mut c_int,
    _argv: *mut *mut *mut c_char,
    required: c_int,
    provided: ArrayOut<Int>,
) -> Result<()> {
    initialise(required)?;
    provided.at(0).map_or(Ok(()), |provided| provided.set(required))
}

pub fn MPI_Finalize() -> Result<(), Failure> {
    if is_finalized() {
        return Err(Error::new(ErrorKind::Other, "MPI_Finalize has been called before").into());
    }
    for comm in [MPI_COMM_SELF.get(), MPI_COMM_WORLD.get()] {
        In::<Comm>::new(comm.into(), c"comm").object()?.name_and_attrs.attributes.clear(comm.into())?;
    }
    clear_predefined_datatypes()?;
    let closed = close_world();
    IS_FINALIZED.store(true, Relaxed);
    Ok(closed?)
}

/// The whole job ends, whichever the communicator.
pub fn MPI_Abort(_comm: MPI_Comm, errorcode: c_int) -> Result<()> {
    lull_core::abort(errorcode, &format!("called MPI_Abort with code {errorcode}"))
}

pub fn MPI_Initialized(flag: Out<Flag>) -> Result<()> {
    flag.set(MAIN_THREAD.get().is_some())
}

pub fn MPI_Finalized(flag: Out<Flag>) -> Result<()> {
    flag.set(is_finalized())
}

pub fn MPI_Query_thread(provided: Out<Int>) -> Result<()> {
    runtime()?;
    provided.set(world_thread_level())
}

pub fn MPI_Is_thread_main(flag: Out<Flag>) -> Result<()> {
    runtime()?;
    flag.set(is_main_thread())
}

pub fn MPI_Get_version(version: Out<Int>, subversion: Out<Int>) -> Result<()> {
    version.set_raw(MPI_VERSION)?;
    subversion.set_raw(MPI_SUBVERSION)
}

pub fn MPI_Get_library_version(version: TextOut, resultlen: Out<Natural>) -> Result<()> {
    let abi = PerAbi("the ABI of MPICH", "the standard ABI").get();
    let text = format!("lull {}, with {abi}", env!("CARGO_PKG_VERSION"));
    resultlen.set(version.set(text, MPI_MAX_LIBRARY_VERSION_STRING as usize)?)
}

pub fn MPI_Get_processor_name(name: TextOut, resultlen: Out<Natural>) -> Result<()> {
    let host = nix::unistd::gethostname().unwrap_or_default();
    resultlen.set(name.set(host.as_bytes(), MPI_MAX_PROCESSOR_NAME.get() as usize)?)
}

/// It is there for profiling libraries to replace.
pub fn MPI_Pcontrol(_level: c_int) -> Result<()> {
    Ok(())
}

pub fn MPI_Wtime() -> c_double {
    ClockId::CLOCK_MONOTONIC.now().map_or(0.0, |now| Duration::from(now).as_secs_f64())
}

pub fn MPI_Wtick() -> c_double {
    ClockId::CLOCK_MONOTONIC.res().map_or(0.0, |tick| Duration::from(tick).as_secs_f64())
}

pub fn MPI_Alloc_mem(size: In<Aint>, info: In<Info>, baseptr: AddressOut) -> Result<()> {
    let Ok(size) = usize::try_from(size.get()?) else {
        return Err(refuse(ErrorKind::Arg, size.name(), size.raw(), "0 or more"));
    };
    let alignment = if info.raw() == MPI_INFO_NULL.into() { 1 } else { info.hints()?.alignment()? };
    baseptr.set(0)?;
    let Some(address) = alloc_mem::alloc(size, alignment) else {
        fail!(NoMem, "size is {size}, which is more memory than is available")
    };
    baseptr.set(address)
}

pub fn MPI_Free_mem(base: BufMut) -> Result<()> {
    // SAFETY: the program passes what `MPI_Alloc_mem` gave.
    unsafe { alloc_mem::dealloc(base.address().addr()) };
    Ok(())
}
