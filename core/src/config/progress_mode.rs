//! Where a rank's operations advance.

use std::fmt;
use std::str::FromStr;

use crate::Error;

/// Where a rank's operations advance.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[repr(u8)]
pub enum ProgressMode {
    /// Also while the rank computes: a peer that waits for it wakes its progress thread.
    #[default]
    Auto,
    /// Only inside the rank's calls. No thread is started.
    Calls,
}

impl ProgressMode {
    /// Every mode, in the order of their discriminants.
    pub const ALL: &[Self] = &[Self::Auto, Self::Calls];

    const NAMES: &[&str] = &["auto", "calls"];
}

/// The name that `--progress` takes.
impl fmt::Display for ProgressMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(Self::NAMES[*self as usize])
    }
}

impl FromStr for ProgressMode {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let index = Self::NAMES.iter().position(|known| known.eq_ignore_ascii_case(name.trim()));
        index
            .map(|index| Self::ALL[index])
            .ok_or_else(|| super::settings::refuse_word(name, "progress mode", Self::NAMES))
    }
}
