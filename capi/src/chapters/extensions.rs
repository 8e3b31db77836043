//! lull's own functions. They take names, not constants, so that a program built with another `mpi.h` can use them
//! through `dlsym`.

use std::ffi::CString;
use std::sync::LazyLock;

use lull_mpi::{Counters, WaitMode};

use crate::prelude::*;

type Reading = fn(&Counters) -> u64;

const COUNTERS: [(&str, Reading); 5] = [
    ("polls", |counters| counters.polls),
    ("yields", |counters| counters.yields),
    ("sleeps", |counters| counters.sleeps),
    ("wakeups", |counters| counters.wakeups),
    ("waiting_ns", |counters| counters.waiting.as_nanos() as u64),
];

pub fn MPIX_Lull_set_wait_mode(mode: Text) -> Result<()> {
    runtime()?.set_wait_mode(mode.get()?.to_string_lossy().parse()?);
    Ok(())
}

pub fn MPIX_Lull_get_wait_mode(mode: StaticTextOut) -> Result<()> {
    static NAMES: LazyLock<Vec<CString>> =
        LazyLock::new(|| WaitMode::ALL.iter().flat_map(|mode| CString::new(mode.to_string())).collect());
    mode.set(&NAMES[runtime()?.wait_mode() as usize])
}

pub fn MPIX_Lull_get_counter(name: Text, value: Out<LargeCount>) -> Result<()> {
    let wanted = name.get()?;
    let Some((_, read)) = COUNTERS.iter().find(|(name, _)| wanted == *name) else {
        fail!(Arg, "name is {wanted:?}, but must be one of {}", COUNTERS.map(|(name, _)| name).join(", "))
    };
    value.set(read(&runtime()?.counters()) as isize)
}
