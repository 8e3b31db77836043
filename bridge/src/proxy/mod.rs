//! A guest's stand-ins for the core's types that have state.

mod allocator;
pub mod coll_context;
pub mod comm;
pub mod progress;
pub mod request;
pub mod runtime;
pub mod strategy;
pub mod window;
