//! Hostfiles and `--hosts`, in MPICH's spelling (`host:4`) and Open MPI's (`host slots=4`).

use std::io::Read;
use std::net::Ipv6Addr;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::{Entry, MAX_NAME, MAX_RANKS};

const MAX_FILE: u64 = 64 << 20;
const SPELLINGS: &str = "write `HOST`, `HOST:4` or `HOST slots=4`";

pub fn read_file(path: &Path) -> Result<Vec<Entry>> {
    parse_file(&read_bytes(path)?).with_context(|| format!("hostfile {}", path.display()))
}

pub fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(MAX_FILE + 1).read_to_end(&mut bytes));
    read.with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(bytes.len() as u64 <= MAX_FILE, "{} is larger than 64 MiB", path.display());
    Ok(bytes)
}

pub fn parse_file(bytes: &[u8]) -> Result<Vec<Entry>> {
    parse_hosts(bytes, parse_entry)
}

pub fn parse_hosts(bytes: &[u8], parse: impl Fn(&str) -> Result<Entry>) -> Result<Vec<Entry>> {
    let entries = parse_lines(bytes, parse)?;
    ensure!(!entries.is_empty(), "it names no host");
    Ok(entries)
}

/// Parses each line that is neither blank nor a comment, however the file was saved.
pub fn parse_lines<T>(bytes: &[u8], parse: impl Fn(&str) -> Result<T>) -> Result<Vec<T>> {
    parse_lines_cut(bytes, |line| line.split('#').next().unwrap_or_default(), parse)
}

/// The same for a file with comments of its own kind.
pub fn parse_lines_cut<T>(
    bytes: &[u8],
    before_comment: fn(&str) -> &str,
    parse: impl Fn(&str) -> Result<T>,
) -> Result<Vec<T>> {
    let (text, mut entries) = (encoding_rs::UTF_8.decode(bytes).0, Vec::new());
    for (number, line) in (1..).zip(text.lines().flat_map(|line| line.split('\r'))) {
        // Files that were joined with `cat` have a byte order mark in the middle.
        let line = before_comment(line.trim_start_matches('\u{feff}')).trim();
        if !line.is_empty() {
            ensure!(
                !line.contains(char::REPLACEMENT_CHARACTER),
                "line {number}: it is not UTF-8; save it as that"
            );
            entries.push(parse(line).with_context(|| format!("line {number}"))?);
            ensure!(entries.len() <= MAX_RANKS as usize, "it has more than {MAX_RANKS} entries");
        }
    }
    Ok(entries)
}

pub fn parse_list(list: &str) -> Result<Vec<Entry>> {
    let items = list.split(',').map(str::trim).filter(|item| !item.is_empty());
    let entries = items.map(parse_entry).collect::<Result<Vec<_>>>().context("--hosts")?;
    ensure!(!entries.is_empty(), "--hosts names no host");
    Ok(entries)
}

/// A name and a count that came as two words.
pub fn counted(name: &str, slots: &str) -> Result<Entry> {
    check_name(name)?;
    Ok(Entry::new(name, Some(parse_count(slots)?)))
}

pub fn parse_entry(text: &str) -> Result<Entry> {
    let mut text = close_up(text, "=");
    // An IPv6 address may end with a colon that no count follows.
    if !text.split_whitespace().next().is_some_and(is_ipv6) {
        text = close_up(&text, ":");
    }
    let mut words = text.split_whitespace();
    let (name, count) = split_count(words.next().unwrap_or_default());
    let mut entry = Entry::new(name, count.map(parse_count).transpose()?);
    for word in words {
        let (key, value) = word.split_once('=').unwrap_or_default();
        match key.to_ascii_lowercase().as_str() {
            "slots" | "cpu" | "count" => {
                ensure!(entry.slots.replace(parse_count(value)?).is_none(), "the slots are given twice");
            }
            "max_slots" | "max-slots" => entry.max_slots = Some(parse_count(value)?),
            "user" | "username" => entry.name = format!("{value}@{name}"),
            "binding" => bail!("a host cannot have a binding of its own; use --bind-to or --rankfile"),
            "ifhn" => bail!("a host cannot have an interface of its own; use --iface"),
            "port" => bail!("a host cannot have a port of its own here; give it one in ~/.ssh/config"),
            _ => bail!("cannot understand {}; {SPELLINGS}", excerpt(word)),
        }
    }
    check_name(&entry.name)?;
    entry.slots = entry.slots.or(entry.max_slots);
    Ok(entry)
}

/// Removes the spaces around each `sign`.
pub fn close_up(text: &str, sign: &str) -> String {
    text.split(sign).map(str::trim).collect::<Vec<_>>().join(sign)
}

fn is_ipv6(name: &str) -> bool {
    let address = name.rsplit('@').next().and_then(|address| address.split('%').next());
    address.is_some_and(|address| address.parse::<Ipv6Addr>().is_ok())
}

/// An IPv6 address takes a count only if it is in brackets.
fn split_count(word: &str) -> (&str, Option<&str>) {
    match word.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((address, "")) => (address, None),
        Some((address, rest)) if rest.starts_with(':') => (address, Some(&rest[1..])),
        _ if is_ipv6(word) => (word, None),
        _ => word.split_once(':').map_or((word, None), |(name, count)| (name, Some(count))),
    }
}

fn parse_count(text: &str) -> Result<u32> {
    let count = text.parse().ok().filter(|count| (1..=MAX_RANKS).contains(count));
    count.with_context(|| format!("{} is not a number of slots from 1 to {MAX_RANKS}", excerpt(text)))
}

/// The name goes on a command line, where it must be neither an option nor anything that a shell expands.
fn check_name(name: &str) -> Result<()> {
    let plain =
        |c: char| c.is_ascii_alphanumeric() || "._-@".contains(c) || (":%".contains(c) && is_ipv6(name));
    let starts_well = name.starts_with(|c: char| c.is_ascii_alphanumeric() || "_:".contains(c));
    let valid = starts_well && name.len() <= MAX_NAME && name.chars().all(plain);
    ensure!(valid, "{} is not a host name; {SPELLINGS}", excerpt(name));
    Ok(())
}

pub fn excerpt(text: &str) -> String {
    format!("{:?}", &text[..text.floor_char_boundary(60)])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn slots(text: &str) -> Vec<(String, Option<u32>)> {
        crate::hosts::merge(parse_file(text.as_bytes()).unwrap())
            .into_iter()
            .map(|it| (it.name, it.slots))
            .collect()
    }

    #[test]
    fn every_spelling_gives_the_same_hosts() {
        for text in [
            "a:2\nb:1\n",
            "a slots=2\nb slots=1",
            "\u{feff}# cluster\r\n\r\n  a : 2  # big\r\n\u{feff}b\tSLOTS = 1 max_slots=8\r\n",
            "a\rb:1\rA\r",
            "a max-slots=2\nb\u{a0}cpu=1\n",
        ] {
            assert_eq!(slots(text), [("a".into(), Some(2)), ("b".into(), Some(1))], "{text:?}");
        }
    }

    #[test]
    fn only_a_comment_may_be_in_another_encoding() {
        assert_eq!(parse_lines(b"a # caf\xe9", |line| Ok(line.to_owned())).unwrap(), ["a"]);
        assert!(
            parse_lines(b"a\ncaf\xe9", |_| Ok(()))
                .unwrap_err()
                .to_string()
                .contains("line 2: it is not UTF-8")
        );
    }

    #[test]
    fn addresses_and_users_are_names() {
        let names = [("::1".into(), None), ("fd00::2".into(), Some(4)), ("me@127.0.0.2".into(), Some(2))];
        assert_eq!(slots("::1\n[fd00::2]:4\n127.0.0.2:2 user=me"), names);
        assert_eq!(slots("fd00:: slots=2"), [("fd00::".into(), Some(2))]);
    }

    #[test]
    fn an_error_gives_the_line_and_the_word() {
        for (line, word) in [
            ("b:x", "\"x\""),
            ("b:0", "\"0\""),
            ("b:", "\"\""),
            ("b 4", "\"4\""),
            ("b c", "\"c\""),
            ("b,c", "\"b,c\""),
            ("b:2 slots=2", "twice"),
            ("b slots=99999999999", "99999999999"),
            ("-oProxyCommand=x", "-oProxyCommand"),
            ("$(b)", "$(b)"),
            ("slots=4", "slots=4"),
        ] {
            let error = format!("{:#}", parse_file(format!("a\r\n\r\n{line}\r\n").as_bytes()).unwrap_err());
            assert!(error.starts_with("line 3: ") && error.contains(word), "{error}");
        }
    }
}
