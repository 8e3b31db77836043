//! What the fuzzers in `fuzz/` check of the launcher's parsers.

use std::io::Write;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::hosts::placement::{Order, place};
use crate::hosts::universe::Universe;
use crate::hosts::{self, allocation, list, rankfile, slurm};
use crate::process;
use crate::tree::link::{Reader, encode};
use crate::wire::{Down, Up};

/// The least that a pipe holds.
const PIPE: usize = 4096;

/// Whatever is accepted as hosts can be dealt ranks, handed to a spawned job, and put on a command line.
pub fn hostfile(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let _ = (slurm::expand_names(&text), slurm::expand_counts(&text), rankfile::parse(bytes));
    let allocated = [allocation::grid_engine_hosts(bytes), allocation::lsf_pairs(&text)];
    for entries in [list::parse_file(bytes), list::parse_list(&text)].into_iter().chain(allocated).flatten() {
        let hosts = hosts::merge(entries);
        let is_plain = |name: &str| !name.starts_with('-') && !name.contains([' ', '$', '`', ';', '\'', '"']);
        assert!(hosts.iter().all(|host| is_plain(&host.name)));
        let size = 1 + bytes.len() % 50;
        for placed in [Order::Block, Order::RoundRobin].map(|order| place(&hosts, size as u32, order)) {
            let Ok(placed) = placed else { continue };
            assert!(placed.len() == size && placed.iter().all(|&host| (host as usize) < hosts.len()));
            let mut universe = Universe::after(&hosts, &placed, "here");
            assert_eq!(universe.deal(size).len(), size);
            list::parse_list(universe.variable().1.to_str().unwrap()).unwrap();
        }
    }
}

/// Whatever is read from a link, in either direction, survives being sent on.
pub fn agent_link(bytes: &[u8]) {
    let bytes = &bytes[..bytes.len().min(PIPE - 5)];
    let framed = [&(bytes.len() as u32).to_le_bytes(), bytes, b"\n"].concat();
    for stream in [bytes, &framed] {
        for relay in [relayed::<Down>, relayed::<Up>] {
            let once = relay(stream);
            assert_eq!(relay(&once), once);
        }
    }
}

fn relayed<T: Serialize + DeserializeOwned>(stream: &[u8]) -> Vec<u8> {
    let (output, input) = process::pipe().unwrap();
    std::fs::File::from(input).write_all(stream).unwrap();
    tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap().block_on(async {
        let (mut reader, mut frames) = (Reader::new(process::receiver(output).unwrap()), Vec::new());
        while let Ok(Some(message)) = reader.receive::<T>().await {
            encode(Some(message), &mut frames).unwrap();
        }
        frames
    })
}

#[test]
fn the_samples_pass() {
    hostfile(include_bytes!("../../fuzz/seeds/hostfile/mixed"));
    hostfile(include_bytes!("../../fuzz/seeds/hostfile/slurm"));
    let mut frames = Vec::new();
    encode(Some(Down::Signal(9)), &mut frames).unwrap();
    assert_eq!(relayed::<Down>(&frames), frames);
    agent_link(&frames);
    agent_link(&[255; 9]);
}
