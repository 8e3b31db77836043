//! Telling a program that a rank has started, which inherits `PMI_FD` but not the socket, from a rank whose wrapper
//! has closed it. Python's `multiprocessing` starts such programs.

#![forbid(unsafe_code)]

use std::os::unix::ffi::OsStrExt;
use std::{env, fs};

/// Together they tell a rank and what it has started from the launcher above it.
const MARKS: [&str; 4] = ["PMI_FD", "PMI_RANK", "PMI_SIZE", lull_monitor::status_table::VARIABLE];

/// Whether an ancestor has taken the launcher's socket under this number for its own.
pub fn is_taken_by_ancestor(descriptor: u16) -> bool {
    let first = Some(std::os::unix::process::parent_id());
    let ancestors = std::iter::successors(first, |&process| field(process, "status", "PPid:", 10));
    ancestors.take_while(|&process| has_our_marks(process)).any(|process| {
        let link = fs::read_link(format!("/proc/{process}/fd/{descriptor}"));
        let flags = field(process, &format!("fdinfo/{descriptor}"), "flags:", 8);
        link.is_ok_and(|link| link.as_os_str().as_bytes().starts_with(b"socket:"))
            && flags.is_some_and(|flags| flags & libc::O_CLOEXEC as u32 != 0)
    })
}

fn field(process: u32, file: &str, name: &str, radix: u32) -> Option<u32> {
    let text = fs::read(format!("/proc/{process}/{file}")).ok()?;
    let text = String::from_utf8_lossy(&text);
    u32::from_str_radix(text.lines().find_map(|line| line.strip_prefix(name))?.trim(), radix).ok()
}

fn has_our_marks(process: u32) -> bool {
    let variables = fs::read(format!("/proc/{process}/environ")).unwrap_or_default();
    let ours =
        MARKS.iter().filter_map(|name| Some([name.as_bytes(), b"=", env::var_os(name)?.as_bytes()].concat()));
    ours.into_iter().all(|mark| variables.split(|&byte| byte == 0).any(|variable| variable == mark))
}
