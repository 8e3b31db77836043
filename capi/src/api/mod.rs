//! The declarations. Each module here is one chapter of the coverage page.

// The standard fixes the signatures.
#![allow(clippy::too_many_arguments)]

pub mod abi;
pub mod attributes;
pub mod bindings;
pub mod collectives;
pub mod communicators;
pub mod datatypes;
pub mod environment;
pub mod errors;
pub mod extensions;
pub mod groups;
pub mod handle_conversion;
pub mod hardware;
pub mod info;
pub mod io;
pub mod one_sided;
pub mod partitioned;
pub mod point_to_point;
pub mod processes;
pub mod requests;
pub mod sessions;
pub mod tools;
pub mod topologies;
