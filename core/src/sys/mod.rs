//! Errors, and what the other layers need of the operating system.

mod counted;
mod error;
mod exit;
pub(crate) mod memory_limit;
pub(crate) mod sanitizers;
pub(crate) mod scheduling;
mod signals;
mod threads;
pub mod user_errors;

pub(crate) use counted::{Counted, WithCount};
pub use error::{Error, ErrorKind, Result, host_name, with_cure};
pub(crate) use error::{RankAndHost, set_world_rank};
pub use exit::on_exit;
pub use lull_critical_section::{CriticalSection, CsGuard, Threads};
pub use signals::without_signals;
pub use threads::{AllThreads, ProgramThreads};
