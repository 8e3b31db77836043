//! What a launcher answers.

use std::fmt;
use std::str::FromStr;

use crate::ParseError;
use crate::fields::{Fields, escape, unescape_text};

/// A line from the launcher.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the variants explain their fields")]
pub enum Reply {
    /// The launcher speaks this major version.
    Init { version: u32 },
    /// The largest sizes that the launcher accepts, each counting C's terminator.
    Maxes { space_name: usize, key: usize, value: usize },
    /// The index of this rank's program in the job. Slurm answers -1.
    AppNum(i32),
    /// How many ranks could usefully run; negative if unknown.
    UniverseSize(i32),
    /// The name of the job's key-value space.
    SpaceName(String),
    /// A put succeeded.
    Stored,
    /// A get succeeded.
    Value(String),
    /// Every rank has entered the barrier.
    BarrierOut,
    /// A name is published.
    Published,
    /// A name is withdrawn.
    Unpublished,
    /// The port that a name stands for.
    Port(String),
    /// The memory's descriptor comes with this line.
    Memory,
    /// The rank may exit.
    Finalized,
    /// A request failed. `command` is the reply's name on the wire, such as `get_result`.
    Refused { command: String, reason: String },
}

impl Reply {
    /// The answer to a get of an absent key.
    pub fn no_such_key() -> Self {
        Self::Refused { command: "get_result".into(), reason: "key_not_found".into() }
    }

    /// The answer of a launcher that cannot lend memory.
    pub fn no_memory(reason: String) -> Self {
        Self::Refused { command: "memory_result".into(), reason }
    }
}

impl fmt::Display for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Old clients read some fields by position, so the order is Hydra's.
        match self {
            Self::Init { version } => {
                write!(f, "cmd=response_to_init pmi_version={version} pmi_subversion=1 rc=0")
            }
            Self::Maxes { space_name, key, value } => {
                write!(f, "cmd=maxes kvsname_max={space_name} keylen_max={key} vallen_max={value} rc=0")
            }
            Self::AppNum(index) => write!(f, "cmd=appnum appnum={index} rc=0"),
            Self::UniverseSize(size) => write!(f, "cmd=universe_size size={size} rc=0"),
            Self::SpaceName(name) => write!(f, "cmd=my_kvsname kvsname={name} rc=0"),
            Self::Stored => f.write_str("cmd=put_result rc=0 msg=success"),
            Self::Value(value) => write!(f, "cmd=get_result rc=0 msg=success value={value}"),
            Self::BarrierOut => f.write_str("cmd=barrier_out rc=0"),
            Self::Published => f.write_str("cmd=publish_result info=ok rc=0 msg=success"),
            Self::Unpublished => f.write_str("cmd=unpublish_result info=ok rc=0 msg=success"),
            Self::Port(port) => write!(f, "cmd=lookup_result port={} info=ok rc=0 msg=success", escape(port)),
            Self::Memory => f.write_str("cmd=memory_result rc=0"),
            Self::Finalized => f.write_str("cmd=finalize_ack rc=0"),
            Self::Refused { command, reason } => {
                write!(f, "cmd={command} rc=-1 msg={}", reason.replace(char::is_whitespace, "_"))
            }
        }
    }
}

impl FromStr for Reply {
    type Err = ParseError;

    fn from_str(line: &str) -> Result<Self, ParseError> {
        let fields = Fields::new(line)?;
        let command = fields.text("cmd")?;
        if let Some(code) = fields.find("rc").filter(|&code| code != "0") {
            let reason = fields.rest("msg").map_or_else(|| format!("error {code}"), str::to_owned);
            return Ok(Self::Refused { command: command.to_owned(), reason });
        }
        Ok(match command {
            "response_to_init" => Self::Init { version: fields.number("pmi_version")? },
            "maxes" => Self::Maxes {
                space_name: fields.number("kvsname_max")?,
                key: fields.number("keylen_max")?,
                value: fields.number("vallen_max")?,
            },
            "appnum" => Self::AppNum(fields.number("appnum")?),
            "universe_size" => Self::UniverseSize(fields.number("size")?),
            "my_kvsname" => Self::SpaceName(fields.owned("kvsname")?),
            "put_result" => Self::Stored,
            "get_result" => Self::Value(fields.owned("value")?),
            "barrier_out" => Self::BarrierOut,
            // Slurm's name service gives no code.
            _ if fields.find("info") == Some("fail") => {
                Self::Refused { command: command.into(), reason: "failed".into() }
            }
            "publish_result" => Self::Published,
            "unpublish_result" => Self::Unpublished,
            "lookup_result" => Self::Port(unescape_text(fields.text("port")?)),
            "memory_result" => Self::Memory,
            "finalize_ack" => Self::Finalized,
            other => return Err(ParseError::UnknownCommand(other.to_owned())),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_reply_survives_the_wire() {
        for reply in [
            Reply::Init { version: 1 },
            Reply::Maxes { space_name: 256, key: 64, value: 1024 },
            Reply::AppNum(-1),
            Reply::UniverseSize(8),
            Reply::SpaceName("job".into()),
            Reply::Stored,
            Reply::Value("(vector,(0,1,2))".into()),
            Reply::Value(String::new()),
            Reply::BarrierOut,
            Reply::Memory,
            Reply::Finalized,
            Reply::no_such_key(),
        ] {
            assert_eq!(format!("{reply}\n").parse(), Ok(reply));
        }
    }

    #[test]
    fn other_launchers_spellings_are_read() {
        let parse = |line: &str| line.parse::<Reply>().unwrap();
        assert_eq!(
            parse("cmd=response_to_init rc=0 pmi_version=1 pmi_subversion=1"),
            Reply::Init { version: 1 }
        );
        assert_eq!(parse("cmd=barrier_out\n"), Reply::BarrierOut);
        assert_eq!(parse("cmd=get_result rc=0 value=x found=TRUE \n"), Reply::Value("x".into()));
        assert!(matches!(parse("cmd=get_result rc=1\n"), Reply::Refused { .. }));
        assert!(matches!(parse("cmd=get_result rc=-1 msg=not_found value=unknown"), Reply::Refused { .. }));
    }
}
