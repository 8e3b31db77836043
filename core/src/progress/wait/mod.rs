//! What a rank does while it has nothing to do.

#![forbid(unsafe_code)]

mod adaptive;
mod built_in;
mod choice;
mod counters;
mod predict;
mod purpose;
mod strategy;
mod stretch;
#[cfg(test)]
mod tests;
mod yield_classifier;

pub(super) use adaptive::Adaptive;
pub use choice::Chosen;
pub(crate) use choice::is_in_strategy;
pub(super) use choice::{Choice, Opening};
pub use counters::Counters;
pub(super) use predict::Forecast;
pub use strategy::{Neighbours, Pause, Wait, WaitAction, WaitEnd, WaitKind, WaitStrategy};
pub(super) use stretch::{Stretch, TimedStretch};
