//! The settings that a rank reads from its environment, from one table.

use std::env::{self, VarError};
use std::str::FromStr;
use std::time::Duration;

use super::wait::WaitMode;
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
        help: "How a rank waits: `adaptive`, `poll`, `yield` or `block`",
        store: |settings, text| text.parse().map(|mode| settings.wait = mode),
    },
    Setting {
        variable: "LULL_TRANSPORT",
        default: "auto",
        help: "`auto` is shared memory within a host and TCP between hosts; `tcp` is TCP everywhere",
        store: |settings, text| {
            settings.is_tcp_only = match text.to_ascii_lowercase().as_str() {
                "auto" => false,
                "tcp" => true,
                _ => fail!(Arg, "{text:?} is no transport; use auto or tcp"),
            };
            Ok(())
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
        variable: "LULL_EAGER_LIMIT",
        default: "64K",
        help: "The largest message that is sent before a receive has matched it",
        store: |settings, text| size(text).map(|bytes| settings.eager_limit = bytes),
    },
    Setting {
        variable: "LULL_BACKLOG",
        default: "16M",
        help: "How much of such messages may wait at one receiver, shared evenly among its senders",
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
];

/// The values of all settings.
#[derive(Clone, Debug, Default)]
pub(crate) struct Settings {
    pub wait: WaitMode,
    pub is_tcp_only: bool,
    pub network: lull_tcp_transport::Options,
    pub connect_timeout: Duration,
    pub eager_limit: usize,
    pub backlog: usize,
    pub algorithms: String,
}

impl Settings {
    pub fn from_environment() -> Result<Self> {
        let mut settings = Self::default();
        for setting in TABLE {
            match env::var(setting.variable) {
                Err(VarError::NotUnicode(_)) => fail!(Arg, "{} is not valid text", setting.variable),
                text => setting.apply(&mut settings, &text.unwrap_or_default())?,
            }
        }
        Ok(settings)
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
