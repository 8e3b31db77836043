//! Collective operations.

mod placement;
mod port;

pub use placement::Placement;
pub use port::Port;
