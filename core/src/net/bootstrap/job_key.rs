//! What rank 0 decides for the whole job before it has heard of any other, and publishes through the launcher.

#![forbid(unsafe_code)]

use std::str::FromStr;
use std::{fmt, io};

/// Raised whenever packets or the layout of shared memory change.
pub const WIRE_VERSION: u32 = 3;

pub struct JobKey {
    /// Knowing it is what makes a process one of the job's ranks.
    pub secret: [u8; 32],
    /// Tells the job from others, and is no secret.
    pub id: u64,
    pub is_tcp_only: bool,
}

impl JobKey {
    pub fn draw_up(is_tcp_only: bool) -> io::Result<Self> {
        let mut secret = [0; 32];
        getrandom::fill(&mut secret).map_err(io::Error::other)?;
        Ok(Self { secret, id: fresh_id()?, is_tcp_only })
    }
}

/// A number for a new job, which is never zero.
pub fn fresh_id() -> io::Result<u64> {
    Ok(getrandom::u64()?.max(1))
}

impl fmt::Display for JobKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tcp_only = u8::from(self.is_tcp_only);
        write!(f, "{WIRE_VERSION}-{tcp_only}-{}-{}", self.id, hex::encode(self.secret))
    }
}

impl FromStr for JobKey {
    type Err = io::Error;

    fn from_str(text: &str) -> io::Result<Self> {
        match text.split('-').collect::<Vec<_>>()[..] {
            [version, tcp_only, id, secret] if version.parse() == Ok(WIRE_VERSION) => {
                let secret = hex::FromHex::from_hex(secret).map_err(io::Error::other)?;
                let id = id.parse().map_err(io::Error::other)?;
                Ok(Self { secret, id, is_tcp_only: tcp_only == "1" })
            }
            ref words => Err(io::Error::other(format!(
                "rank 0 speaks wire version {} and this rank {WIRE_VERSION}; build them with one version of lull",
                words[0]
            ))),
        }
    }
}
