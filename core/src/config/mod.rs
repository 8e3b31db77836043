//! Settings, info objects and limits.

#![forbid(unsafe_code)]

pub mod info;
mod progress_mode;
pub mod settings;
mod stages;
mod transport_choice;
mod wait_mode;

pub use info::Info;
pub use progress_mode::ProgressMode;
pub(crate) use stages::StageKind;
pub use stages::Stages;
pub use transport_choice::TransportChoice;
pub use wait_mode::WaitMode;

/// The most ranks that a job can have.
pub const MAX_RANKS: usize = 1 << 20;
