//! The safe API: typed calls over the untyped core.

pub mod collective;
pub mod comm;
pub mod data;
pub mod exact;
pub mod grid;
pub mod group;
pub mod local;
pub mod message;
pub mod op;
pub mod requests;
pub mod session;
pub mod shared;
pub mod spawn;
pub mod status;
pub mod window;
pub mod world;
