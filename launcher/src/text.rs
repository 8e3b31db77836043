//! Figures, lists and tables as people read them.

use std::ffi::OsString;
use std::io::{self, Write};

use anyhow::Context;
pub use lull_monitor::reader::format::{bytes, number, numbered, printable, ranks, table};

/// Writes to standard output. A reader that has seen enough, such as `head`, is no failure.
pub fn print(text: &str) -> anyhow::Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(error).context("cannot write the output")
        }
        _ => Ok(()),
    }
}

pub fn seconds(nanoseconds: u64) -> String {
    match nanoseconds {
        0 => "0 s".into(),
        1..999_500_000 => format!("{:.*} ms", usize::from(nanoseconds < 9_950_000), nanoseconds as f64 / 1e6),
        _ => format!("{} s", number(nanoseconds as f64 / 1e9)),
    }
}

/// Words as a shell would need them, on one line.
pub fn command(words: &[OsString]) -> String {
    let words: Vec<_> = words.iter().map(|word| printable(&word.to_string_lossy())).collect();
    shlex::try_join(words.iter().map(String::as_str)).expect("NUL is not printable")
}

/// Ascending numbers as the kernel lists CPUs: `0-3,8`.
pub fn ranges(numbers: &[usize]) -> String {
    let range = |run: &[usize]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    numbers.chunk_by(|low, high| low + 1 == *high).map(range).collect::<Vec<_>>().join(",")
}
