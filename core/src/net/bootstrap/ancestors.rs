//! The processes above this one, as `/proc` shows them.

#![forbid(unsafe_code)]

use std::os::unix::ffi::OsStrExt;
use std::{env, fs};

#[derive(Clone, Copy)]
pub struct Ancestor(u32);

impl Ancestor {
    /// The parent comes first.
    pub fn all() -> impl Iterator<Item = Self> {
        let parent = Self(std::os::unix::process::parent_id());
        std::iter::successors(Some(parent), |process| process.number("status", "PPid:", 10).map(Self))
    }

    pub fn path(self, file: &str) -> String {
        format!("/proc/{}/{file}", self.0)
    }

    /// It is empty if it cannot be read.
    pub fn read(self, file: &str) -> Vec<u8> {
        fs::read(self.path(file)).unwrap_or_default()
    }

    /// The number after `name`, which begins a line of the file.
    pub fn number(self, file: &str, name: &str, radix: u32) -> Option<u32> {
        let text = self.read(file);
        let text = String::from_utf8_lossy(&text);
        u32::from_str_radix(text.lines().find_map(|line| line.strip_prefix(name))?.trim(), radix).ok()
    }

    /// Whether it began with this process's values of those of these variables that are set.
    pub fn shares(self, names: &[&str]) -> bool {
        let variables = self.read("environ");
        let entry = |name: &&str| Some([name.as_bytes(), b"=", env::var_os(name)?.as_bytes()].concat());
        names.iter().filter_map(entry).all(|ours| variables.split(|&byte| byte == 0).any(|its| its == ours))
    }
}
