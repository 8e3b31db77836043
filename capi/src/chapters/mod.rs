//! The declarations. Each module here is one chapter of the coverage page.

// The standard fixes the signatures.
#![allow(clippy::too_many_arguments)]

pub mod datatypes;
pub mod errors;
pub mod info;
