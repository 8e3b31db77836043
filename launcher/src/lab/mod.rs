//! Measuring: `lull bench` runs experiments of its own, and `lull compare` the user's program.
//!
//! Both run each variant as a [`trial`], in turns, and gather [`results`], which [`export`] prints or saves.

pub mod bench;
pub mod compare;
mod csv;
mod export;
mod measure;
mod meter;
mod page;
mod results;
mod trial;

use anyhow::{Result, anyhow};
use lull_mpi::WaitMode;

/// Which variant runs when. Each round begins with another, so that none always follows the same one.
fn turns(variants: usize, rounds: u32) -> impl Iterator<Item = usize> {
    (0..rounds as usize).flat_map(move |round| (0..variants).map(move |turn| (round + turn) % variants))
}

/// The modes of a list such as `poll,block`, or all.
fn modes(list: Option<&str>) -> Result<Vec<WaitMode>> {
    let Some(list) = list else { return Ok(WaitMode::ALL.into()) };
    let modes: lull_mpi::Result<Vec<_>> = list.split(',').map(|name| name.trim().parse()).collect();
    modes.map(distinct).map_err(|error| anyhow!("--wait: {}", error.cause()))
}

/// Without repeats, in the same order.
fn distinct<T: PartialEq>(values: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut kept = Vec::new();
    for value in values {
        if !kept.contains(&value) {
            kept.push(value);
        }
    }
    kept
}
