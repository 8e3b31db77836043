//! Learning which ranks share a host.

#![forbid(unsafe_code)]

use std::collections::HashMap;
use std::io;

use lull_pmi::{Reply, Request, mapping};
use lull_transport::Peer;

use super::PmiClient;
use crate::config::WaitMode;

/// A number for the host of each of `size` ranks.
pub fn find(launcher: &PmiClient, rank: Peer, size: usize, mode: WaitMode) -> io::Result<Vec<u32>> {
    let request = Request::Get { space: launcher.space().into(), key: mapping::KEY.into() };
    match launcher.exchange(&request, mode)? {
        Reply::Value(text) if !text.is_empty() => mapping::parse(&text, size).map_err(io::Error::other),
        // MPICH's gforker gives none, nor does Hydra if it is too long for a value.
        _ => by_name(launcher, rank, size, mode),
    }
}

fn by_name(launcher: &PmiClient, rank: Peer, size: usize, mode: WaitMode) -> io::Result<Vec<u32>> {
    let key = |rank| format!("lull-host-{rank}");
    launcher.put(&key(rank), hex::encode(crate::sys::host_name().as_bytes()), mode)?;
    launcher.ask(&Request::BarrierIn, mode)?;
    let mut numbers = HashMap::new();
    let host = |rank| {
        let next = numbers.len() as u32;
        Ok(*numbers.entry(launcher.get(&key(rank), mode)?).or_insert(next))
    };
    (0..size).map(host).collect()
}
