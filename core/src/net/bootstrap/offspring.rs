//! Telling a rank from a program that it has started, which inherits the launcher's variables. Python's
//! `multiprocessing` starts such programs.

#![forbid(unsafe_code)]

use std::fs;
use std::os::unix::ffi::OsStrExt;

use super::ancestors::Ancestor;

/// Together they tell a rank and what it has started from the launcher above it.
const PMI_MARKS: [&str; 4] = ["PMI_FD", "PMI_RANK", "PMI_SIZE", lull_monitor::status_table::VARIABLE];
const PMIX_MARKS: [&str; 2] = ["PMIX_NAMESPACE", "PMIX_RANK"];

/// Whether an ancestor has taken the launcher's socket under this number for its own. If not, a wrapper has closed it.
pub fn is_taken_by_ancestor(descriptor: u16) -> bool {
    Ancestor::all().take_while(|process| process.shares(&PMI_MARKS)).any(|process| {
        let link = fs::read_link(process.path(&format!("fd/{descriptor}")));
        let flags = process.number(&format!("fdinfo/{descriptor}"), "flags:", 8);
        link.is_ok_and(|link| link.as_os_str().as_bytes().starts_with(b"socket:"))
            && flags.is_some_and(|flags| flags & libc::O_CLOEXEC as u32 != 0)
    })
}

/// Whether an ancestor is the rank that PMIx's variables name. The launcher would accept this process as that rank too.
pub fn is_below_pmix_rank() -> bool {
    let segment = format!("/memfd:{} ", lull_shm_transport::Segment::LABEL);
    Ancestor::all().take_while(|process| process.shares(&PMIX_MARKS)).any(|process| {
        let descriptors = fs::read_dir(process.path("fd")).into_iter().flatten().flatten();
        let mut files = descriptors.filter_map(|descriptor| fs::read_link(descriptor.path()).ok());
        files.any(|file| file.as_os_str().as_bytes().starts_with(segment.as_bytes()))
    })
}
