//! Collective operations.
//!
//! Each algorithm is one `async fn` over a [`CollTransport`]. Driven on the stack it is the blocking call, spawned it is
//! the non-blocking or persistent one, and the tests run it on a simulated network. `selection` says which
//! algorithm serves which call.
//!
//! # Safety
//! Every entry point asks the same of its caller: the buffers stay valid, and nothing else writes them or reads
//! the ones being written, until the future completes; and once polled, the future is polled to its end.
//! Ranks and counts have been checked already.

#![allow(clippy::missing_safety_doc, reason = "the module states the one contract")]

mod allgather;
mod allreduce;
mod alltoall;
mod barrier;
mod blocks;
mod broadcast;
mod collective;
mod gather;
pub mod inter;
mod intra;
pub mod neighbour;
mod node_map;
mod order;
mod reduce;
mod reduce_scatter;
mod reduction;
mod scan;
mod scatter;
mod scratch;
mod selection;
mod shared;
mod signature;
mod team;
#[cfg(test)]
mod tests;
pub mod topology;
mod transport;
mod tree;

pub use blocks::{Blocks, BufPtr};
pub use collective::{CollArgs, OwnedBlocks, OwnedReduction};
pub use inter::Root;
pub use intra::*;
pub use node_map::NodeMap;
pub use reduction::Reduction;
pub use selection::{ALGORITHMS, force_algorithms};
pub use shared::{AreaPtr, AreaState, Attempt, Begun, reach_of_host};
pub use transport::CollTransport;
