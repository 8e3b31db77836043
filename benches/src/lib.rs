//! lull's benchmark harness.
//!
//! To measure a waiting strategy of your own, see [`Lab`]. The rest serves lull's commands, and may change in any release.
//!
//! Whatever is compared runs in [`turns`], and is judged by [`statistics`] and shown in a [`table`].
//!
//! | Module | Compares | For |
//! |---|---|---|
//! | [`experiments`] | Ways to wait, on experiments of its own | `lull bench` |
//! | [`program`] | Any variants, on the user's program | `lull compare` |
//! | `peers` | lull with other MPIs, or with another lull | `compare`, `sweep` and `launch` |
//!
//! The first two gather [`results`], and leave it to the launcher to start the job of each [`trial`].

#![forbid(unsafe_code)]

mod cores;
mod energy;
pub mod experiments;
mod histogram;
mod load;
#[cfg(feature = "peers")]
pub mod peers;
pub mod program;
mod progress_bar;
pub mod results;
pub mod statistics;
pub mod table;
pub mod timing;
pub mod trial;
pub mod turns;

pub use experiments::lab::Lab;

/// The values of a flag's list, such as `poll,block`.
pub fn list<T: std::str::FromStr<Err = lull_core::Error>>(flag: &str, list: &str) -> anyhow::Result<Vec<T>> {
    let values: Result<_, lull_core::Error> = list.split(',').map(|name| name.trim().parse()).collect();
    values.map_err(|error| anyhow::anyhow!("{flag}: {}", error.cause()))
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
