//! Memory that has a descriptor but no name, so that nothing of it outlives its processes.

use std::fs::File;
use std::io;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, SealFlag, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::resource::{Resource, getrlimit};

/// `size` zeroed bytes that cost nothing until they are touched, and that nobody can shrink under a mapping.
/// `label` shows in `/proc`.
pub fn unnamed_memory(label: &str, size: usize) -> io::Result<File> {
    // The kernel counts it as a file, and would answer with a signal.
    if size as u64 > getrlimit(Resource::RLIMIT_FSIZE)?.0 {
        return Err(io::Error::other(format!(
            "its {size} bytes pass the limit on a file's size, though they use no disk; raise `ulimit -f`"
        )));
    }
    let file = match memfd_create(label, MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING) {
        Err(error @ (Errno::EPERM | Errno::ENOSYS)) => {
            return Err(io::Error::other(format!("{error}; the sandbox must allow memfd_create")));
        }
        outcome => File::from(outcome?),
    };
    file.set_len(size as u64)?;
    fcntl(&file, FcntlArg::F_ADD_SEALS(SealFlag::F_SEAL_SHRINK))?;
    Ok(file)
}
