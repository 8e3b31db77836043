//! The untyped core under lull's safe API, its C library and MPI-IO. It is for lull's own crates only, and may change
//! in any release.
//!
//! The modules are layers, listed here from the bottom up. Each imports only from those before it, and by their own
//! paths; the names at this level are for other crates.
//!
//! | Layer | Holds |
//! |---|---|
//! | [`sys`] | Errors, and the operating system |
//! | [`layout`] | Which CPUs share a core, a cache or a socket |
//! | [`config`] | Settings, info objects and limits |
//! | [`datatype`] | Datatypes and packing |
//! | [`op`] | Reduction operations |
//! | [`p2p`] | Matching, the eager and rendezvous protocols, flow control, groups and context ids |
//! | [`net`] | Routing to the transports, bootstrap, and aborting |
//! | [`progress`] | The progress engine, requests, tasks and waiting |
//! | [`coll`] | Collective algorithms, their selection, and topologies |
//! | [`comm`] | Communicators, and the calls on them |
//! | [`rma`] | Windows and their memory |
//! | [`dpm`] | Spawning, ports and names |
//! | [`init`] | Joining and leaving the job |

pub mod coll;
pub mod comm;
pub mod config;
pub mod datatype;
pub mod dpm;
pub mod init;
pub mod layout;
pub mod net;
pub mod op;
pub mod p2p;
pub mod progress;
pub mod rma;
pub mod sys;

pub use comm::{BackgroundCall, CollContext, Comm, Pattern, Transfer};
pub use config::{Info, MAX_RANKS, ProgressMode, Stages, WaitMode};
pub use datatype::{BYTE, Buffer, Datatype, Predefined};
pub use dpm::{Program, Spawn};
pub use init::Runtime;
pub use lull_monitor::{InternalThread, name as name_call, named};
pub use lull_shm_transport::MAX_RANKS as MAX_HOST_RANKS;
pub use net::abort;
pub use op::{BoundOp, Builtin, Op};
pub use p2p::{
    Awaited, Collective, Comparison, Completion, Group, Message, RecvAllocator, SendMode, SendOptions,
    Status, TypeTag,
};
pub use progress::{
    Affinity, Chosen, Completer, Counters, DetachOnDrop, Lingered, Pause, ProgressEngine, ProgressGuard,
    Request, RequestView, Wait, WaitAction, WaitEnd, WaitKind, WaitStrategy, mark_internal_thread,
};
pub use sys::{
    CriticalSection, Error, ErrorKind, ProgramThreads, Result, Threads, on_exit, with_cure, without_signals,
};
