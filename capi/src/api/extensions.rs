//! lull's own functions. They take names, not constants, so that a program built with another `mpi.h` can use them
//! through `dlsym`.

#![forbid(unsafe_code)]

use std::collections::BTreeSet;
use std::ffi::{CStr, CString};

use parking_lot::Mutex;

use super::tools::performance::{COUNTERS, Counter};
use crate::prelude::*;

pub fn MPIX_Lull_set_wait_mode(mode: Text) -> Result<()> {
    progress()?.set_wait_mode(mode.get()?.to_string_lossy().parse()?);
    Ok(())
}

/// A caller may keep the text for ever, so each that has been given out stays.
fn kept(name: impl ToString) -> &'static CStr {
    static KEPT: Mutex<BTreeSet<&CStr>> = Mutex::new(BTreeSet::new());
    let (name, mut kept) = (CString::new(name.to_string()).unwrap_or_default(), KEPT.lock());
    kept.get(&*name).copied().unwrap_or_else(|| {
        let name = &*Box::leak(name.into_boxed_c_str());
        kept.insert(name);
        name
    })
}

pub fn MPIX_Lull_get_wait_mode(mode: StaticTextOut) -> Result<()> {
    mode.set(kept(progress()?.wait_mode()))
}

pub fn MPIX_Lull_set_progress_mode(mode: Text) -> Result<()> {
    progress()?.set_progress_mode(mode.get()?.to_string_lossy().parse()?);
    Ok(())
}

pub fn MPIX_Lull_get_progress_mode(mode: StaticTextOut) -> Result<()> {
    mode.set(kept(progress()?.progress_mode()))
}

pub fn MPIX_Lull_get_counter(name: Text, value: Out<LargeCount>) -> Result<()> {
    let wanted = name.get()?;
    let Some(counter) = COUNTERS.iter().find(|counter| wanted == counter.short_name()) else {
        let names: Vec<_> = COUNTERS.iter().map(Counter::short_name).collect();
        fail!(Arg, "name is {wanted:?}, but must be one of {}", names.join(", "))
    };
    value.set((counter.read)(&progress()?.counters()) as isize)
}
