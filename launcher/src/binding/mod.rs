//! Which CPUs each rank may run on: what users ask for, and what that comes to on a host.

mod assign;
#[cfg(test)]
mod tests;

use std::ops::RangeInclusive;
use std::str::FromStr;

use lull_core::layout::{Level, parse_list};
use serde::{Deserialize, Serialize};

pub type Ranges = Vec<RangeInclusive<usize>>;

/// All that the flags say about binding.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Policy {
    pub to: Binding,
    pub spread: Option<Spread>,
    /// The only cores to use.
    pub within: Option<Cores>,
    /// The CPUs that the batch system has set aside for each rank, if that is more than one.
    pub cpus_per_task: Option<usize>,
    /// What a rankfile gives to each rank.
    pub of_rank: Vec<Option<Cores>>,
    pub report: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Binding {
    #[default]
    None,
    /// One core, or else [`Policy::cpus_per_task`].
    Core,
    Parts(#[serde(with = "SerdeLevel")] Level, usize),
    /// The host's ranks divide its cores among them.
    Even,
    /// Each rank gets one CPU, in the order of the kernel's numbers.
    Numbered,
    /// Each rank gets the next of these sets, in the kernel's numbers.
    Listed(Vec<Ranges>),
}

/// How ranks are dealt to the parts of a host, before each is bound within its part.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spread {
    #[serde(with = "SerdeLevel")]
    pub level: Level,
    pub pace: Pace,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Pace {
    /// Each rank is this many parts beyond the last.
    Step(usize),
    /// This many ranks in a row go to each part.
    Fill(usize),
    /// The same, with as many as give each part an even share.
    FillEvenly,
}

/// Cores, counted in order among those that may be used: within a socket, or else within the host. No range means all.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cores(Vec<(Option<usize>, Option<RangeInclusive<usize>>)>);

#[derive(Serialize, Deserialize)]
#[serde(remote = "Level")]
enum SerdeLevel {
    Thread,
    Core,
    L1,
    L2,
    L3,
    Numa,
    Socket,
    Machine,
}

const LEVELS: &str = "hwthread, core, l1cache, l2cache, l3cache, numa, socket or machine";

fn count(text: &str) -> Result<usize, String> {
    let count = text.trim().parse::<u16>().ok().filter(|&count| count > 0);
    count.map(usize::from).ok_or_else(|| format!("{text:?} is not a count"))
}

impl FromStr for Binding {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.to_ascii_lowercase();
        let (name, detail) = text.split_once(':').map_or((&*text, None), |(name, rest)| (name, Some(rest)));
        Ok(match (name, detail, Level::named(name)) {
            ("none", None, _) => Self::None,
            ("core", None, _) => Self::Core,
            ("even", None, _) => Self::Even,
            ("rr", None, _) => Self::Numbered,
            ("user", Some(sets), _) => {
                let set = |set: &str| parse_list(&set.replace('+', ",")).filter(|set| !set.is_empty());
                let sets = sets.split(',').map(set).collect::<Option<_>>();
                Self::Listed(sets.ok_or("expected each rank's CPUs, as in user:0+1,2-5,6")?)
            }
            (_, _, Some(level)) => Self::Parts(level, detail.map_or(Ok(1), count)?),
            _ => return Err(format!("expected none, even, rr, user:LIST, or PART[:N] with {LEVELS}")),
        })
    }
}

impl FromStr for Spread {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, pace) = match (text.split_once(':'), text.split_once('=')) {
            (Some((name, step)), _) => (name, Pace::Step(count(step)?)),
            (_, Some((name, "even"))) => (name, Pace::FillEvenly),
            (_, Some((name, ranks))) => (name, Pace::Fill(count(ranks)?)),
            _ => (text, Pace::Step(1)),
        };
        Ok(Self { level: Level::named(name).ok_or_else(|| format!("expected {LEVELS}"))?, pace })
    }
}

impl FromStr for Cores {
    type Err = String;

    /// Reads `0-3,8`, or with sockets `0:0-3,1:*`. A socket holds until the next one, or until a semicolon.
    fn from_str(text: &str) -> Result<Self, String> {
        let read = || {
            let mut items = Vec::new();
            for group in text.split(';') {
                let mut socket = None;
                for mut item in group.split(',').map(str::trim) {
                    if let Some((number, rest)) = item.split_once(':') {
                        (socket, item) = (Some(number.trim().parse().ok()?), rest.trim());
                    }
                    items.push((socket, if item == "*" { None } else { Some(parse_list(item)?.pop()?) }));
                }
            }
            Some(Self(items))
        };
        read().ok_or_else(|| {
            format!("{text:?} is not a list of cores, such as 0-3,8, or 1:0-3 for those of socket 1")
        })
    }
}
