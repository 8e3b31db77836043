//! The settings in the environment, from one table.

use std::env;
use std::io::Write;
use std::str::FromStr;
use std::time::Duration;

use super::{ProgressMode, TransportChoice, WaitMode};
use crate::{Error, ErrorKind, Result, fail};

/// One environment variable.
pub struct Setting {
    /// Its name.
    pub variable: &'static str,
    /// The value that holds when it is unset or empty.
    pub default: &'static str,
    /// What it does, in one line.
    pub help: &'static str,
    store: fn(&mut Settings, &str) -> Result<()>,
}

/// Every setting.
pub const TABLE: &[Setting] = &[
    Setting {
        variable: "LULL_WAIT",
        default: "adaptive",
        help: "How a rank waits: `adaptive`, `poll`, `yield`, `block`, `predict`, or stages as in `poll:20us+block`",
        store: |settings, text| text.parse().map(|mode| settings.wait = mode),
    },
    Setting {
        variable: "LULL_SPIN",
        default: "",
        help: "For how many microseconds `adaptive` polls before it sleeps; by default each rank learns that",
        store: |settings, text| {
            settings.spin = match text.parse() {
                _ if text.is_empty() => None,
                Ok(microseconds @ 0..=10_000_000) => Some(Duration::from_micros(microseconds)),
                _ => fail!(Arg, "{text:?} is no whole number of microseconds from 0 to 10000000"),
            };
            Ok(())
        },
    },
    Setting {
        variable: "LULL_PROGRESS",
        default: "auto",
        help: "Operations advance while a rank computes, `auto`, or only in its `calls`",
        store: |settings, text| text.parse().map(|mode| settings.progress = mode),
    },
    Setting {
        variable: "LULL_TRANSPORT",
        default: "auto",
        help: "`auto` is shared memory within a host, and RDMA or TCP between hosts; `tcp` or `ofi` serves everywhere",
        store: |settings, text| text.parse().map(|choice| settings.transport = choice),
    },
    Setting {
        variable: "LULL_VERBOSE",
        default: "no",
        help: "Whether rank 0 says which transport the network has, and why: `yes` or `no`",
        store: |settings, text| {
            word(text, "answer", &["yes", "no"]).map(|it| settings.is_verbose = it == "yes")
        },
    },
    Setting {
        variable: "LULL_IFACE",
        default: "",
        help: "The interfaces that a job on several hosts listens on, as in `ib0,10.1.0.0/16`; by default all",
        store: |settings, text| optional(text).map(|choice| settings.network.interfaces = choice),
    },
    Setting {
        variable: "LULL_PORT_RANGE",
        default: "",
        help: "The ports to listen on, as in `50000-50100`; by default the kernel chooses",
        store: |settings, text| optional(text).map(|range| settings.network.ports = range),
    },
    Setting {
        variable: "LULL_PORT_REACH",
        default: "host",
        help: "From where `MPI_Open_port` of a job on one host can be called: that `host`, or the `network`",
        store: |settings, text| {
            settings.has_outward_ports = match text.to_ascii_lowercase().as_str() {
                "host" => false,
                "network" => true,
                _ => fail!(Arg, "{text:?} is no reach; use host or network"),
            };
            Ok(())
        },
    },
    Setting {
        variable: "LULL_LINK_TIMEOUT",
        default: "30",
        help: "For how many seconds a peer's host may acknowledge nothing before its link counts as cut",
        store: |settings, text| seconds(text).map(|time| settings.network.link_timeout = time),
    },
    Setting {
        variable: "LULL_CONNECT_TIMEOUT",
        default: "180",
        help: "For how many seconds `MPI_Comm_connect` waits to be accepted",
        store: |settings, text| seconds(text).map(|time| settings.connect_timeout = time),
    },
    Setting {
        variable: "LULL_LIBPMIX",
        default: "",
        help: "The library for a launcher that speaks PMIx; by default the launcher's own, or else libpmix.so.2",
        store: |settings, text| {
            settings.pmix_library = (!text.is_empty()).then(|| text.into());
            Ok(())
        },
    },
    Setting {
        variable: "LULL_EAGER_LIMIT",
        default: "auto",
        help: "The largest message that is sent before a receive has matched it; `auto` is 64K, or 256K where that pays",
        store: |settings, text| {
            (settings.eager_limit, settings.stretched_eager_limit) =
                if text == "auto" { (64 << 10, 256 << 10) } else { (size(text)?, 0) };
            Ok(())
        },
    },
    Setting {
        variable: "LULL_BACKLOG",
        default: "16M",
        help: "How much of such messages may wait at a receiver that is merely slow",
        store: |settings, text| size(text).map(|bytes| settings.backlog = bytes),
    },
    Setting {
        variable: "LULL_COLL",
        default: "",
        help: "Collective algorithms to use whatever the size, as in `allreduce=ring,bcast=binomial`",
        store: |settings, text| {
            text.clone_into(&mut settings.algorithms);
            Ok(())
        },
    },
    Setting {
        variable: "LULL_DEADLOCK",
        default: "end",
        help: "What to do about a certain deadlock: `end` the job, only `warn`, or `ignore` it",
        store: |_, text| word(text, "answer to a deadlock", &["end", "warn", "ignore"]).map(drop),
    },
    elsewhere(
        "LULL_RSH",
        "The command by which `lull run` reaches other hosts; by default the batch system's tool, or ssh",
    ),
    elsewhere("LULL_AGENT", "The path of lull on other hosts; by default the same as on this one"),
    elsewhere(
        "LULL_CACHE",
        "The folder on a local disk into which `lull run` unpacks the C library; by default /var/tmp",
    ),
    elsewhere("LULL_CC", "The C compiler that mpicc calls; by default cc"),
    elsewhere("LULL_CXX", "The C++ compiler that mpicxx calls; by default c++"),
    elsewhere(
        "LULL_FC",
        "The Fortran compiler that mpifort calls; by default gfortran, or another that it finds",
    ),
];

/// A setting that no rank reads, and that may be any text.
const fn elsewhere(variable: &'static str, help: &'static str) -> Setting {
    Setting { variable, default: "", help, store: |_, _| Ok(()) }
}

/// The setting that was probably meant by a variable which is none.
pub fn meant_by(variable: &str) -> Option<&'static str> {
    let name =
        variable.get(..5).filter(|prefix| prefix.eq_ignore_ascii_case("LULL_")).map(|_| &variable[5..])?;
    let is_setting = TABLE.iter().any(|setting| setting.variable == variable);
    let meant = nearest(name, TABLE.iter().map(|setting| &setting.variable[5..])).filter(|_| !is_setting)?;
    TABLE.iter().map(|setting| setting.variable).find(|variable| variable[5..] == *meant)
}

/// The warning for such a variable.
pub fn misspelling(variable: &str) -> Option<String> {
    meant_by(variable).map(|meant| format!("{variable} is no setting, and is ignored; did you mean {meant}?"))
}

/// The word that `text` is a slip for: a few keys away from it, or longer or shorter at the end.
pub(crate) fn nearest<'a>(text: &str, words: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let text = Some(text).filter(|text| text.len() < 100)?.to_ascii_lowercase();
    let near = words.into_iter().filter_map(|word| {
        let lower = word.to_ascii_lowercase();
        let distance = strsim::osa_distance(&text, &lower);
        let overlaps =
            text.len().min(word.len()) >= 3 && (text.starts_with(&lower) || lower.starts_with(&text));
        (overlaps || distance <= (word.len() + 1) / 3).then_some((distance, word))
    });
    near.min().map(|(_, word)| word)
}

/// The one of `words` that `text` is, in whatever case.
pub(super) fn word(text: &str, kind: &str, words: &[&'static str]) -> Result<&'static str> {
    words
        .iter()
        .copied()
        .find(|word| word.eq_ignore_ascii_case(text))
        .ok_or_else(|| refuse_word(text, kind, words))
}

/// The error for a `text` that is none of `words`.
pub(crate) fn refuse_word(text: &str, kind: &str, words: &[&str]) -> Error {
    let (last, others) = words.split_last().expect("there is a choice");
    let guess = nearest(text, words.iter().copied()).map(|word| format!(" (did you mean {word}?)"));
    let choices = others.join(", ");
    Error::new(
        ErrorKind::Arg,
        format!("{text:?} is no {kind}; use {choices} or {last}{}", guess.unwrap_or_default()),
    )
}

/// The values of all settings.
#[derive(Clone, Debug, Default)]
pub(crate) struct Settings {
    pub wait: WaitMode,
    pub progress: ProgressMode,
    pub spin: Option<Duration>,
    pub transport: TransportChoice,
    pub is_verbose: bool,
    pub network: lull_tcp_transport::Options,
    pub has_outward_ports: bool,
    pub connect_timeout: Duration,
    pub pmix_library: Option<std::path::PathBuf>,
    pub eager_limit: usize,
    pub stretched_eager_limit: usize,
    pub backlog: usize,
    pub algorithms: String,
}

impl Settings {
    pub fn from_environment() -> Result<Self> {
        let mut settings = Self::default();
        for setting in TABLE {
            setting
                .apply(&mut settings, &env::var_os(setting.variable).unwrap_or_default().to_string_lossy())?;
        }
        Ok(settings)
    }

    /// Names the variables that look like slips for settings.
    pub fn warn_of_slips() {
        // lull's own launcher has warned already, and one rank is enough.
        let rank = env::var_os("PMI_RANK").or_else(|| env::var_os("PMIX_RANK"));
        if env::var_os("LULL_LAUNCHER").is_none() && rank.is_none_or(|rank| rank == "0") {
            for warning in env::vars_os().filter_map(|(name, _)| misspelling(name.to_str()?)) {
                let _nowhere_to_report = std::io::stderr().write_all(format!("lull: {warning}\n").as_bytes());
            }
        }
    }
}

impl Setting {
    fn apply(&self, settings: &mut Settings, text: &str) -> Result<()> {
        let text = Some(text.trim()).filter(|text| !text.is_empty()).unwrap_or(self.default);
        (self.store)(settings, text)
            .map_err(|error| Error::new(ErrorKind::Arg, format!("{}: {}", self.variable, error.cause())))
    }

    /// Fails, with the reason as the error's [`cause`](Error::cause), if a rank would refuse this value.
    pub fn check(&self, text: &str) -> Result<()> {
        self.apply(&mut Settings::default(), text)
    }
}

fn seconds(text: &str) -> Result<Duration> {
    match text.parse() {
        Ok(seconds @ 1..=86_400) => Ok(Duration::from_secs(seconds)),
        _ => fail!(Arg, "{text:?} is no whole number of seconds from 1 to 86400"),
    }
}

/// A value that may be left empty.
fn optional<T: FromStr<Err = String>>(text: &str) -> Result<Option<T>> {
    (!text.is_empty()).then(|| text.parse()).transpose().map_err(|cause| Error::new(ErrorKind::Arg, cause))
}

/// A number of bytes, with `K`, `M` or `G` for powers of 1,024.
pub fn size(text: &str) -> Result<usize> {
    let digits = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let unit = match text[digits.len()..].to_ascii_lowercase().as_str() {
        "" | "b" => Some(1),
        "k" | "kb" | "kib" => Some(1 << 10),
        "m" | "mb" | "mib" => Some(1 << 20),
        "g" | "gb" | "gib" => Some(1 << 30),
        _ => None,
    };
    match digits.trim_end().parse::<usize>().ok().zip(unit).and_then(|(count, unit)| count.checked_mul(unit))
    {
        Some(bytes) if bytes as u64 <= 1 << 40 => Ok(bytes),
        _ => fail!(Arg, "{text:?} is no size up to 1024G; write it like 4096, 64K or 16M"),
    }
}
