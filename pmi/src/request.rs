//! What a rank asks of its launcher.

use std::fmt;
use std::str::FromStr;

use crate::fields::{Fields, escape, unescape_text};
use crate::{MAX_LINE, NameRequest, ParseError};

/// An escape triples a byte, and the rest of the line needs a little room.
const MAX_MESSAGE: usize = (MAX_LINE - 64) / 3;

/// A line from a rank. Names, keys and values must hold no space or newline, and portable ones no `=`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the variants explain their fields")]
pub enum Request {
    /// Opens the conversation; `version` is 1. Answered by [`Reply::Init`](crate::Reply::Init).
    Init { version: u32 },
    /// Answered by [`Reply::Maxes`](crate::Reply::Maxes).
    GetMaxes,
    /// Asks which program of the job this rank runs. Answered by [`Reply::AppNum`](crate::Reply::AppNum).
    GetAppNum,
    /// Answered by [`Reply::UniverseSize`](crate::Reply::UniverseSize).
    GetUniverseSize,
    /// Asks for the job's key-value space. Answered by [`Reply::SpaceName`](crate::Reply::SpaceName).
    GetSpaceName,
    /// Stores a value that every rank can get after the next barrier.
    /// Answered by [`Reply::Stored`](crate::Reply::Stored).
    Put { space: String, key: String, value: String },
    /// Answered by [`Reply::Value`](crate::Reply::Value), or by a refusal if the key is absent.
    Get { space: String, key: String },
    /// Answered by [`Reply::BarrierOut`](crate::Reply::BarrierOut) once every rank has sent it.
    BarrierIn,
    /// Publishes, withdraws or looks up a name.
    Name(NameRequest),
    /// Closes the conversation. Answered by [`Reply::Finalized`](crate::Reply::Finalized).
    Finalize,
    /// Ends the whole job, and is never answered.
    ///
    /// The message may hold any text, and is cut after about 21 KiB. Only lull's launcher shows it, and
    /// Slurm reads no line longer than 1 KiB, so give other launchers none.
    Abort { code: i32, message: Option<String> },
    /// A program has found the socket but not `PMI_FD`, and runs as a job of one. Only lull's launcher knows it, and
    /// never answers.
    Singleton,
    /// Asks for the `size` bytes of shared memory that all the host's ranks get which name this `job`. Only lull's
    /// launcher knows it. Answered by [`Reply::Memory`](crate::Reply::Memory).
    Memory { job: u64, size: usize },
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Init { version } => write!(f, "cmd=init pmi_version={version} pmi_subversion=1"),
            Self::GetMaxes => f.write_str("cmd=get_maxes"),
            Self::GetAppNum => f.write_str("cmd=get_appnum"),
            Self::GetUniverseSize => f.write_str("cmd=get_universe_size"),
            Self::GetSpaceName => f.write_str("cmd=get_my_kvsname"),
            Self::Put { space, key, value } => write!(f, "cmd=put kvsname={space} key={key} value={value}"),
            Self::Get { space, key } => write!(f, "cmd=get kvsname={space} key={key}"),
            Self::BarrierIn => f.write_str("cmd=barrier_in"),
            Self::Name(request) => request.fmt(f),
            Self::Singleton => f.write_str("cmd=singleton"),
            Self::Memory { job, size } => write!(f, "cmd=memory job={job} size={size}"),
            Self::Finalize => f.write_str("cmd=finalize"),
            Self::Abort { code, message: None } => write!(f, "cmd=abort exitcode={code}"),
            Self::Abort { code, message: Some(message) } => {
                let message = &message[..message.floor_char_boundary(MAX_MESSAGE)];
                write!(f, "cmd=abort exitcode={code} text={}", escape(message))
            }
        }
    }
}

impl FromStr for Request {
    type Err = ParseError;

    fn from_str(line: &str) -> Result<Self, ParseError> {
        let fields = Fields::new(line)?;
        // A spawn request is the only one that begins with `mcmd`.
        Ok(match fields.find("mcmd").map_or_else(|| fields.text("cmd"), Ok)? {
            "init" => Self::Init { version: fields.number("pmi_version")? },
            "get_maxes" => Self::GetMaxes,
            "get_appnum" => Self::GetAppNum,
            "get_universe_size" => Self::GetUniverseSize,
            "get_my_kvsname" => Self::GetSpaceName,
            "put" => Self::Put {
                space: fields.owned("kvsname")?,
                key: fields.owned("key")?,
                value: fields.owned("value")?,
            },
            "get" => Self::Get { space: fields.owned("kvsname")?, key: fields.owned("key")? },
            "barrier_in" => Self::BarrierIn,
            "finalize" => Self::Finalize,
            "singleton" => Self::Singleton,
            "memory" => Self::Memory { job: fields.number("job")?, size: fields.number("size")? },
            "abort" => Self::Abort {
                code: fields.number("exitcode").unwrap_or(1),
                message: fields.find("text").map(unescape_text),
            },
            other => Self::Name(NameRequest::read(other, fields)?),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_request_survives_the_wire() {
        let (space, key) = (String::from("job"), String::from("key"));
        for request in [
            Request::Init { version: 1 },
            Request::GetMaxes,
            Request::GetAppNum,
            Request::GetUniverseSize,
            Request::GetSpaceName,
            Request::Put { space: space.clone(), key: key.clone(), value: "a=b,(c)".into() },
            Request::Get { space, key },
            Request::BarrierIn,
            Request::Finalize,
            Request::Singleton,
            Request::Memory { job: u64::MAX, size: 4096 },
            Request::Abort { code: -3, message: None },
            Request::Abort { code: 101, message: Some("two\nlines, 100%20 cmd=x \0 é\r\n".into()) },
        ] {
            let line = request.to_string();
            assert!(!line.contains('\n'));
            assert_eq!(format!("{line}\n").parse(), Ok(request));
        }
    }

    #[test]
    fn a_huge_abort_message_is_cut_to_fit() {
        let line = Request::Abort { code: i32::MIN, message: Some("é".repeat(MAX_LINE)) }.to_string();
        let Ok(Request::Abort { message: Some(message), .. }) = line.parse() else { panic!("refused") };
        assert!(message.len() > 20_000 && message.chars().all(|c| c == 'é'));
    }

    #[test]
    fn bad_lines_name_their_fault() {
        let parse = str::parse::<Request>;
        assert_eq!(parse("mcmd=spawn"), Err(ParseError::UnknownCommand("spawn".into())));
        assert_eq!(parse("cmd=get kvsname=job"), Err(ParseError::MissingField("key")));
        assert_eq!(parse(&"x".repeat(MAX_LINE)), Err(ParseError::TooLong));
    }
}
