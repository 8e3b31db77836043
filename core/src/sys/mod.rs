//! Errors, and what the other layers need of the operating system.

mod claim;
mod counted;
mod error;
mod exit;
pub(crate) mod memory_limit;
pub(crate) mod sanitizers;
pub(crate) mod scheduling;
mod signals;
mod threads;
pub mod user_errors;

pub(crate) use claim::claim_process;
pub(crate) use counted::{Counted, WithCount};
pub(crate) use error::RankAndHost;
pub use error::{Error, ErrorKind, Result, host_name, set_world_rank, with_cure};
pub use exit::on_exit;
pub use lull_critical_section::{CriticalSection, CsGuard, Threads};
pub use signals::without_signals;
pub use threads::{AllThreads, ProgramThreads};
