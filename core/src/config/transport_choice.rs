//! Which transports a job uses.

use std::str::FromStr;

use super::settings::word;
use crate::Error;

/// The value of `LULL_TRANSPORT`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TransportChoice {
    /// Shared memory within a host. Between hosts, libfabric if all have an adapter, or else TCP.
    #[default]
    Auto,
    /// TCP between all ranks.
    Tcp,
    /// libfabric between all ranks.
    Ofi,
}

impl TransportChoice {
    /// Whether even the ranks of one host share no memory.
    pub fn is_network_only(self) -> bool {
        self != Self::Auto
    }
}

impl FromStr for TransportChoice {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        word(text, "transport", &["auto", "tcp", "ofi"]).map(|word| match word {
            "auto" => Self::Auto,
            "tcp" => Self::Tcp,
            _ => Self::Ofi,
        })
    }
}
