//! The safe API: typed, borrowing calls over the untyped core.

pub mod collective;
pub mod comm;
pub mod data;
pub mod op;
pub mod parts;
pub mod scope;
pub mod session;
pub mod window;
pub mod world;
