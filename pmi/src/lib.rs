//! The PMI-1 text protocol that ranks speak to their launcher: both ends, the [`server`], and no socket.
//!
//! A rank writes one [`Request`] as a line on the socket named by `PMI_FD` and reads one [`Reply`].
//! Both print without the final newline, and parse with or without it. Fields are found by key, because
//! launchers differ in their order and in which ones they send.
//!
//! ```
//! use lull_pmi::{Reply, Request};
//!
//! let get = Request::Get { space: "job".into(), key: "address-3".into() };
//! assert_eq!(get.to_string(), "cmd=get kvsname=job key=address-3");
//! let reply: Reply = "cmd=get_result rc=0 msg=success value=abc\n".parse()?;
//! assert_eq!(reply, Reply::Value("abc".into()));
//! # Ok::<(), lull_pmi::ParseError>(())
//! ```

#![forbid(unsafe_code)]

pub mod exit;
mod fields;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod journal;
pub mod mapping;
mod names;
mod reply;
mod request;
pub mod server;
pub mod spawn;

pub use journal::Journal;
pub use names::{NameAction, NameRequest, Names};
pub use reply::Reply;
pub use request::Request;

/// lull's launcher gives a rank its socket under the first free number from this one up.
pub const FIRST_DESCRIPTOR: i32 = 20;
/// The name of the process at the other end of that socket.
pub const AGENT_NAME: &std::ffi::CStr = c"lull-agent";

/// The longest line, with its newline, that either end must accept.
pub const MAX_LINE: usize = 64 * 1024;
/// The size of the longest name of a key-value space, counting C's terminator.
pub const MAX_SPACE_NAME: usize = 256;
/// The size of the longest key that every launcher accepts, counting C's terminator.
pub const MAX_KEY: usize = 64;
/// The size of the longest value that every launcher accepts, counting C's terminator.
pub const MAX_VALUE: usize = 1024;

/// Why a line or a process mapping was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ParseError {
    /// The line is longer than [`MAX_LINE`].
    #[error("a PMI line is longer than {MAX_LINE} bytes")]
    TooLong,
    /// The `cmd` field names something that this crate does not know.
    #[error("unsupported PMI command {0:?}")]
    UnknownCommand(String),
    /// A field that the command needs is absent.
    #[error("a PMI line lacks the field `{0}`")]
    MissingField(&'static str),
    /// The named field should hold a number.
    #[error("the PMI field `{0}` holds {1:?}, which is not a number in range")]
    NotANumber(&'static str, String),
    /// The text is not a process mapping.
    #[error("cannot read the process mapping {0:?}")]
    Mapping(String),
}
