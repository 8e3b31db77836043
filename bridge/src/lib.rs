//! Lets lull's Rust API use the runtime that is in its C library, so that a process of several languages has only one.
//! It is for lull's own crates only, and may change in any release.
//!
//! The C library is the *host*. A program or library that has the Rust API with the feature `ffi` is a *guest*, and
//! takes this crate for `lull_core`. What is plain data there is the same here. What has state is a *proxy* here, whose
//! methods call their namesakes in the host.
//!
//! Both link this crate, built from the same source, and the guest checks that. Compiler, profile, allocator and the
//! versions of other crates may differ, because of these rules:
//!
//! 1. Only `extern "C-unwind"` functions are called across, and a value crosses as [words](abi::Carry).
//! 2. Only the side that made an object or a closure looks into it, or frees it.
//! 3. Neither side is ever unloaded.
//! 4. A guest's panic passes through the host as a C++ exception would. A host's panic ends the job.

#![allow(missing_docs, clippy::missing_safety_doc, reason = "a proxy's methods are described in the core")]
#![allow(
    clippy::macro_metavars_in_unsafe,
    reason = "the macros say which of their arguments are unsafe blocks"
)]

pub mod abi;
pub mod host;
mod loader;
mod plain;
mod proxy;

pub use lull_core::*;

pub use loader::{library_at, preload_into};
pub use proxy::coll_context::{CollContext, Transfer};
pub use proxy::comm::{BackgroundCall, Comm, HostComm, Message};
pub use proxy::progress::{ProgressEngine, RequestView};
pub use proxy::request::{DetachOnDrop, Request};
pub use proxy::runtime::{InternalThread, Runtime, abort, contrast, name_call, named};
pub use proxy::strategy::Chosen;

pub mod coll {
    pub use lull_core::coll::*;

    pub use crate::proxy::coll_context::CollTransport;
}

pub mod rma {
    pub use lull_core::rma::*;

    pub use crate::proxy::window::Window;
}
