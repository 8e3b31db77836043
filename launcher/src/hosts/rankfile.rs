//! Open MPI's files of ranks, with lines such as `rank 0=node1 slot=1:0-2`.

use std::path::Path;

use anyhow::{Context, Error, Result, ensure};

use super::{Entry, list};
use crate::binding::Cores;

const SPELLING: &str = "write `rank N=HOST slot=CORES`";

#[derive(Debug, PartialEq)]
pub struct Line {
    /// A name, or `+nX` for the job's host with that index.
    host: String,
    pub cores: Option<Cores>,
}

impl Line {
    pub fn host(&self, hosts: &[Entry]) -> Result<String> {
        let Some(index) = relative(&self.host) else { return Ok(self.host.clone()) };
        let host = hosts.get(index).map(|host| host.name.clone());
        host.with_context(|| {
            format!("the rankfile names {}, but the job has {} hosts", self.host, hosts.len())
        })
    }
}

fn relative(host: &str) -> Option<usize> {
    host.strip_prefix('+')?.strip_prefix(['n', 'N'])?.parse().ok()
}

pub fn read(path: &Path) -> Result<Vec<Line>> {
    parse(&list::read_bytes(path)?).with_context(|| format!("rankfile {}", path.display()))
}

/// A line for each rank, in order.
pub fn parse(bytes: &[u8]) -> Result<Vec<Line>> {
    let mut lines = list::parse_lines(bytes, parse_line)?;
    ensure!(!lines.is_empty(), "it names no rank");
    lines.sort_by_key(|&(rank, _)| rank);
    for (expected, &(rank, _)) in lines.iter().enumerate() {
        ensure!(rank >= expected, "rank {rank} has two lines");
        ensure!(rank == expected, "rank {expected} has no line");
    }
    Ok(lines.into_iter().map(|(_, line)| line).collect())
}

fn parse_line(text: &str) -> Result<(usize, Line)> {
    let text = list::close_up(text, "=");
    let mut words = text.split_whitespace();
    let head = words.next().filter(|word| word.eq_ignore_ascii_case("rank")).and_then(|_| words.next());
    let (rank, host) = head.and_then(|head| head.split_once('=')).context(SPELLING)?;
    let rank = rank.parse().ok().with_context(|| format!("{} is not a rank", list::excerpt(rank)))?;
    if relative(host).is_none() {
        list::counted(host, "1")?;
    }
    let rest = words.collect::<Vec<_>>().join(" ");
    let cores = match rest.split_once('=') {
        Some((key, cores)) if ["slot", "slots"].iter().any(|it| it.eq_ignore_ascii_case(key)) => {
            Some(cores.parse().map_err(Error::msg)?)
        }
        _ => {
            ensure!(rest.is_empty(), "cannot understand {}; {SPELLING}", list::excerpt(&rest));
            None
        }
    };
    Ok((rank, Line { host: host.into(), cores }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_means_the_same_however_it_is_saved() {
        let clean = parse(b"rank 0=a slot=1:0-2,4\nrank 1=+n1\n").unwrap();
        assert_eq!(
            parse("\u{feff}# two\r\nRank 1 = +n1\r\n\r\n rank\t0=a  SLOT = 1:0-2, 4 # x".as_bytes()).unwrap(),
            clean
        );
        let hosts = list::parse_list("x,y").unwrap();
        assert_eq!(clean.iter().map(|line| line.host(&hosts).unwrap()).collect::<Vec<_>>(), ["a", "y"]);
        assert!(clean[1].host(&hosts[..1]).is_err());
    }

    #[test]
    fn a_mistake_is_named() {
        for (text, cause) in [
            ("", "no rank"),
            ("rank 1=a", "rank 0 has no line"),
            ("rank 0=a\nrank 0=b", "rank 0 has two lines"),
            ("rank 0=a\nb slots=2", "line 2: write `rank"),
            ("rank x=a", "\"x\" is not a rank"),
            ("rank 0=-oProxy", "not a host name"),
            ("rank 0=a slot=0 1", "\"0 1\" is not a list of cores"),
            ("rank 0=a slot=2-1", "not a list of cores"),
            ("rank 0=a 3", "cannot understand \"3\""),
        ] {
            let error = format!("{:#}", parse(text.as_bytes()).unwrap_err());
            assert!(error.contains(cause), "{error}");
        }
    }
}
