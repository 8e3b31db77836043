//! lull's transport over libfabric, for InfiniBand, RoCE, EFA, Omni-Path and Slingshot.
//!
//! Open a [`Fabric`], and make the [`RdmaTransport`] from it and a TCP transport. Frames go through *cells*, which are
//! buffers that are registered once. Other memory is registered for one transfer or one window.
//!
//! A fabric does not say who has called, nor that a silent peer has died. So two ranks that talk also keep a TCP connection,
//! their *lifeline*. It proves who they are, carries their addresses, and ends when either of them does.

mod cells;
mod connection;
mod fabric;
mod libfabric;
mod locking;
mod provider;
mod transport;
mod wait_descriptor;
mod wire;

pub use fabric::Fabric;
pub use provider::{Choice, Provider, has_adapter};
pub use transport::RdmaTransport;
