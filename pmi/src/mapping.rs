//! `PMI_process_mapping`: which host runs each rank.
//!
//! The value is `(vector,(FIRST,HOSTS,RANKS),...)`. Each block puts `RANKS` consecutive ranks on each of
//! `HOSTS` consecutive hosts, starting at host `FIRST`. The list repeats until every rank is placed.
//!
//! Hydra 5 also writes a bare host for one rank, and `[ITEMS]xN` for items that repeat.

use std::fmt::Write;
use std::ops::ControlFlow;

use crate::ParseError;

/// The key under which launchers publish the mapping. It can be read before any barrier.
///
/// For a very irregular job the value that lull's launcher gives may exceed [`MAX_VALUE`](crate::MAX_VALUE).
pub const KEY: &str = "PMI_process_mapping";

/// Deeper than any launcher nests repeats, and shallow enough for the stack.
const MAX_DEPTH: usize = 8;

/// Each places at least one rank.
enum Item {
    Block([u32; 3]),
    Repeat(Vec<Item>, u32),
}

/// The host index of each of `size` ranks.
pub fn parse(text: &str, size: usize) -> Result<Vec<u32>, ParseError> {
    let compact = text.replace(' ', "");
    let list = compact.strip_prefix("(vector,").and_then(|rest| rest.strip_suffix(')'));
    let items =
        list.and_then(|mut list| items(&mut list, 0).filter(|items| list.is_empty() && !items.is_empty()));
    let items = items.ok_or_else(|| ParseError::Mapping(text.to_owned()))?;
    // As a cycled iterator, this is optimised into branches that memcheck takes to depend on uninitialised values.
    let mut placed = Vec::with_capacity(size);
    while place(&items, &mut placed, size).is_continue() {}
    Ok(placed)
}

/// Breaks once there are `size` ranks.
fn place(items: &[Item], placed: &mut Vec<u32>, size: usize) -> ControlFlow<()> {
    items.iter().try_for_each(|item| match *item {
        Item::Repeat(ref items, times) => (0..times).try_for_each(|_| place(items, placed, size)),
        Item::Block([first, hosts, ranks]) => (first..first + hosts).try_for_each(|host| {
            placed.resize(placed.len() + (ranks as usize).min(size - placed.len()), host);
            if placed.len() == size { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        }),
    })
}

/// Takes a list from the front of `text`, and leaves out the items that place no rank.
fn items(text: &mut &str, depth: usize) -> Option<Vec<Item>> {
    let mut list = Vec::new();
    loop {
        if depth < MAX_DEPTH && skip(text, "[").is_some() {
            let inner = items(text, depth + 1)?;
            let times = skip(text, "]x").and_then(|()| number(text))?;
            list.extend((times > 0 && !inner.is_empty()).then_some(Item::Repeat(inner, times)));
        } else {
            let [first, hosts, ranks] = if skip(text, "(").is_some() {
                let mut before = |sign| number(text).filter(|_| skip(text, sign).is_some());
                [before(",")?, before(",")?, before(")")?]
            } else {
                [number(text)?, 1, 1]
            };
            first.checked_add(hosts)?;
            list.extend((hosts > 0 && ranks > 0).then_some(Item::Block([first, hosts, ranks])));
        }
        if skip(text, ",").is_none() {
            return Some(list);
        }
    }
}

fn skip(text: &mut &str, sign: &str) -> Option<()> {
    text.strip_prefix(sign).map(|rest| *text = rest)
}

fn number(text: &mut &str) -> Option<u32> {
    let digits;
    (digits, *text) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    digits.parse().ok()
}

/// The mapping in which rank `r` runs on host `hosts[r]`, as short as repetition allows.
pub fn format(hosts: &[u32]) -> String {
    let mut blocks: Vec<[u32; 3]> = Vec::new();
    for run in hosts[..shortest_period(hosts)].chunk_by(|a, b| a == b) {
        let (host, length) = (run[0], run.len() as u32);
        match blocks.last_mut() {
            Some([first, count, ranks]) if *first + *count == host && *ranks == length => *count += 1,
            _ => blocks.push([host, 1, length]),
        }
    }
    let mut text = String::from("(vector");
    for [first, count, ranks] in blocks {
        write!(text, ",({first},{count},{ranks})").expect("a string accepts any text");
    }
    text + ")"
}

/// The length of the shortest prefix whose repetition gives `items`, by Knuth, Morris and Pratt's borders.
fn shortest_period(items: &[u32]) -> usize {
    let mut borders = vec![0; items.len()];
    for end in 1..items.len() {
        let mut border = borders[end - 1];
        while border > 0 && items[end] != items[border] {
            border = borders[border - 1];
        }
        borders[end] = border + usize::from(items[end] == items[border]);
    }
    items.len() - borders.last().unwrap_or(&0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_mapping_wraps_around() {
        assert_eq!(parse("(vector,(0,2,2))", 7), Ok(vec![0, 0, 1, 1, 0, 0, 1]));
        assert_eq!(parse("(vector,(0,1,1),(1,1,3))", 5), Ok(vec![0, 1, 1, 1, 0]));
        assert_eq!(parse("(vector,(0,4000000000,4000000000))", 2), Ok(vec![0, 0]));
    }

    #[test]
    fn bare_hosts_and_repeats_are_read() {
        assert_eq!(parse("(vector,0)", 2), Ok(vec![0, 0]));
        assert_eq!(parse("(vector,(0,2,2),0)", 5), Ok(vec![0, 0, 1, 1, 0]));
        assert_eq!(parse("(vector, [(0,1,2), 1]x2, 2)", 8), Ok(vec![0, 0, 1, 0, 0, 1, 2, 0]));
        assert_eq!(parse("(vector,[[0]x2,1]x4000000000)", 4), Ok(vec![0, 0, 1, 0]));
        let deep = format!("(vector,{}0{})", "[".repeat(9999), "]x1".repeat(9999));
        for text in
            ["(vector,[0]x0)", "(vector,[(0,0,1)]x9)", "(vector,[0])", "(vector,0,)", "(vector,0]x2)", &deep]
        {
            assert!(parse(text, 2).is_err(), "{text}");
        }
    }

    #[test]
    fn malformed_mappings_are_refused() {
        for text in ["", "(vector)", "(vector,(0,0,1))", "(vector,(0,1))", "(vector,(4294967295,2,1))"] {
            assert!(parse(text, 2).is_err(), "{text}");
        }
    }

    #[test]
    fn every_placement_of_seven_ranks_on_three_hosts_survives() {
        for code in 0..3u32.pow(7) {
            let hosts: Vec<u32> = (0..7).map(|rank| code / 3u32.pow(rank) % 3).collect();
            assert_eq!(parse(&format(&hosts), 7), Ok(hosts));
        }
    }

    #[test]
    fn regular_placements_stay_short() {
        let round_robin: Vec<u32> = (0..100_001).map(|rank| rank % 1000).collect();
        assert_eq!(format(&round_robin), "(vector,(0,1000,1))");
    }
}
