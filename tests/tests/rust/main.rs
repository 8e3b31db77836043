//! The Rust API. Most of these tests start their own ranks.

mod allocation;
mod collectives;
mod files;
mod futures;
mod harness;
mod mismatches;
mod misuse;
mod numbers;
mod overlap;
mod programs;
mod requests;
mod threads;
mod topologies;
mod types;
mod views;
mod windows;

use std::fmt::Debug;

use lull_mpi::{ErrorKind, Result};

/// Too long to be sent before a receive has matched it.
const LARGE: usize = 1 << 20;

#[track_caller]
fn refused<T: Debug>(result: Result<T>, kind: ErrorKind, words: &[&str]) {
    let error = result.unwrap_err();
    assert!(error.kind() == kind && words.iter().all(|word| error.to_string().contains(word)), "{error}");
}

fn executor() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().build().expect("tokio starts")
}
