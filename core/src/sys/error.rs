//! The one error type, and MPI's error classes.

#![forbid(unsafe_code)]

use std::borrow::Cow;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, OnceLock};
use std::{fmt, io};

/// The result of a call into lull.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What kind of thing went wrong. Each kind is one of MPI's error classes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[repr(u8)]
pub enum ErrorKind {
    /// A buffer is missing, too small, or overlaps another.
    Buffer,
    /// A count or length is not allowed.
    Count,
    /// A datatype is not allowed here.
    Type,
    /// A tag is out of range.
    Tag,
    /// A communicator is not allowed here.
    Comm,
    /// A rank is out of range.
    Rank,
    /// A root is out of range.
    Root,
    /// A group is not allowed here.
    Group,
    /// A reduction does not apply to the datatype.
    Op,
    /// The communicator lacks the topology, or the topology is inconsistent.
    Topology,
    /// The dimensions of a grid are not allowed.
    Dims,
    /// A request is not in a state that allows the call.
    Request,
    /// An info object is not allowed here.
    Info,
    /// The key of a hint is empty or too long.
    InfoKey,
    /// The value of a hint is not allowed.
    InfoValue,
    /// There is no hint with the key.
    InfoNoKey,
    /// The key of an attribute is not allowed here.
    Keyval,
    /// A result does not fit the type that is to hold it.
    ValueTooLarge,
    /// Some other argument is not allowed.
    Arg,
    /// A message is longer than the buffer that receives it.
    Truncate,
    /// A session is not open.
    Session,
    /// A port is not open, or cannot be reached.
    Port,
    /// Nothing is published under a name.
    Name,
    /// A name cannot be published or withdrawn.
    Service,
    /// Processes could not be started.
    Spawn,
    /// Permission to a file was denied.
    Access,
    /// The mode in which to open a file is inconsistent.
    AccessMode,
    /// A path cannot name a file.
    BadFileName,
    /// A function that converts data for a file failed.
    Conversion,
    /// A data representation of that name exists already.
    DuplicateDatarep,
    /// A file that was to be new exists already.
    FileExists,
    /// A file is in use.
    FileInUse,
    /// A file handle is not allowed here.
    File,
    /// Reading or writing a file failed.
    Io,
    /// The ranks gave a collective call arguments that must agree, and do not.
    NotSame,
    /// The file system is full.
    NoSpace,
    /// A file does not exist.
    NoSuchFile,
    /// The disk quota is used up.
    Quota,
    /// A file or its file system is read-only.
    ReadOnly,
    /// A data representation is not known.
    UnsupportedDatarep,
    /// A window is not allowed here.
    Window,
    /// The size of a window's memory is not allowed.
    Size,
    /// A displacement, or its unit, is not allowed.
    Displacement,
    /// An assertion about an epoch is not allowed.
    Assert,
    /// A kind of lock is not known.
    LockType,
    /// A one-sided call does not suit the epochs that are open.
    RmaSync,
    /// An access lies outside its target's window.
    RmaRange,
    /// Memory cannot be attached to a window.
    RmaAttach,
    /// The ranks cannot share memory.
    RmaShared,
    /// The call does not suit the way in which the window got its memory.
    RmaFlavour,
    /// Memory ran out.
    NoMem,
    /// The operation is not available.
    Unsupported,
    /// Anything else, such as a failed start-up.
    Other,
}

/// A failed call. Its text names the operation, the rank, the host and the cause.
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    operation: Option<&'static str>,
    cause: Cow<'static, str>,
    source: Option<Arc<AssertUnwindSafe<io::Error>>>,
}

/// This process's rank in the world, once it is known.
static WORLD_RANK: OnceLock<usize> = OnceLock::new();

/// Has errors name that rank.
pub fn set_world_rank(rank: usize) {
    WORLD_RANK.get_or_init(|| rank);
}

/// Prints as "rank 3 on HOST", or as the host alone before the rank is known.
pub(crate) struct RankAndHost;

impl fmt::Display for RankAndHost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(rank) = WORLD_RANK.get() {
            write!(f, "rank {rank} on ")?;
        }
        f.write_str(&host_name())
    }
}

/// The name of this process's host.
pub fn host_name() -> String {
    nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned()
}

/// Adds the cure for running out of descriptors, which can befall any call that opens something. It goes by the
/// text, since that is all that comes of an error in another process.
pub fn with_cure(cause: Cow<'static, str>) -> Cow<'static, str> {
    if cause.contains(nix::Error::EMFILE.desc()) && !cause.contains("`ulimit -") {
        return format!("{cause}; raise `ulimit -n`").into();
    }
    cause
}

impl Error {
    #[doc(hidden)]
    #[cold]
    pub fn new(kind: ErrorKind, cause: impl Into<Cow<'static, str>>) -> Self {
        Self(Box::new(Details { kind, operation: None, cause: with_cure(cause.into()), source: None }))
    }

    /// Keeps the system's error as its [`source`](std::error::Error::source).
    #[doc(hidden)]
    #[cold]
    #[must_use]
    pub fn caused_by(mut self, source: impl Into<io::Error>) -> Self {
        self.0.source = Some(Arc::new(AssertUnwindSafe(source.into())));
        self
    }

    /// Names the call that the user made, in place of any inner one.
    #[doc(hidden)]
    #[cold]
    #[must_use]
    pub fn during(mut self, operation: &'static str) -> Self {
        self.0.operation = Some(operation);
        self
    }

    /// The class of the error.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// What went wrong, without the operation, rank and host.
    pub fn cause(&self) -> &str {
        &self.0.cause
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} failed on {RankAndHost}: {}", self.0.operation.unwrap_or("a call"), self.0.cause)
    }
}

/// The same text as `Display`, because this is what `main` and `unwrap` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {
    /// The [`io::Error`] behind it, if a call to the system failed on this rank.
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&self.0.source.as_ref()?.0)
    }
}

/// Lets `?` carry a failed read or write out of a function, or a scope, that calls lull too.
impl From<io::Error> for Error {
    fn from(cause: io::Error) -> Self {
        Self::new(ErrorKind::Other, cause.to_string()).caused_by(cause)
    }
}

/// Returns early with an error of the given kind and a formatted cause.
#[doc(hidden)]
#[macro_export]
macro_rules! fail {
    ($kind:ident, $($cause:tt)+) => {
        return Err($crate::Error::new($crate::ErrorKind::$kind, format!($($cause)+)))
    };
}

#[cfg(test)]
mod tests {
    use std::error::Error as _;

    use super::*;

    #[test]
    fn an_error_of_the_system_stays_the_source_and_gets_its_cure() {
        let error = Error::from(io::Error::from_raw_os_error(libc::EMFILE)).during("open");
        let source = error.source().and_then(|source| source.downcast_ref::<io::Error>());
        assert_eq!(source.and_then(io::Error::raw_os_error), Some(libc::EMFILE));
        assert!(error.to_string().ends_with("; raise `ulimit -n`"), "{error}");
    }
}
