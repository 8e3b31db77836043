//! Info objects.

#![forbid(unsafe_code)]

use std::os::unix::ffi::OsStrExt;

use crate::prelude::*;

pub fn MPI_Info_create(info: Out<Info>) -> Result<()> {
    info.set(Info::new())
}

/// The arguments are not needed, since the system knows them.
pub fn MPI_Info_create_env(_argc: c_int, _argv: *mut *mut c_char, info: Out<Info>) -> Result<()> {
    info.set(environment())
}

/// How this process was started, as far as it can tell without asking anyone.
pub fn environment() -> Info {
    let mut words = std::env::args_os();
    let command = words.next();
    let arguments = Some(words.collect::<Vec<_>>().join(" ".as_ref())).filter(|joined| !joined.is_empty());
    let known = [
        ("command", command),
        ("argv", arguments),
        ("maxprocs", Some(lull_core::net::known_size().to_string().into())),
        ("host", nix::unistd::gethostname().ok()),
        ("arch", Some(std::env::consts::ARCH.into())),
        ("wdir", std::env::current_dir().ok().map(Into::into)),
    ];
    let mut info = Info::new();
    for (key, value) in known {
        // A value that is too long for a hint is left out.
        let _ = value.map(|value| info.set(key, value));
    }
    info
}

pub fn MPI_Info_dup(info: In<Info>, newinfo: Out<Info>) -> Result<()> {
    let copy = info.get()?.lock().clone();
    newinfo.set(copy)
}

pub fn MPI_Info_free(info: InOut<Info>) -> Result<()> {
    info.free()
}

pub fn MPI_Info_set(info: In<Info>, key: Text, value: Text) -> Result<()> {
    info.get()?.lock().set(key.get()?, value.get()?)
}

pub fn MPI_Info_delete(info: In<Info>, key: Text) -> Result<()> {
    info.get()?.lock().delete(key.get()?)
}

/// Sets `flag`, and passes the value to `found` if there is one.
fn look_up(
    info: In<Info>,
    key: Text,
    flag: Out<Flag>,
    found: impl FnOnce(&[u8]) -> Result<()>,
) -> Result<()> {
    let (info, key) = (info.get()?.lock(), key.get()?);
    Info::check_key(key)?;
    let value = info.get(key);
    flag.set(value.is_some())?;
    value.map_or(Ok(()), |value| found(value.as_bytes()))
}

pub fn MPI_Info_get(
    info: In<Info>,
    key: Text,
    valuelen: In<Natural>,
    value: TextOut,
    flag: Out<Flag>,
) -> Result<()> {
    let capacity = valuelen.get()? + 1;
    look_up(info, key, flag, |text| value.set(text, capacity).map(drop))
}

pub fn MPI_Info_get_string(
    info: In<Info>,
    key: Text,
    buflen: InOut<Natural>,
    value: TextOut,
    flag: Out<Flag>,
) -> Result<()> {
    let capacity = buflen.get()?;
    look_up(info, key, flag, |text| {
        if capacity > 0 {
            value.set(text, capacity)?;
        }
        buflen.set(text.len() + 1)
    })
}

pub fn MPI_Info_get_valuelen(
    info: In<Info>,
    key: Text,
    valuelen: Out<Natural>,
    flag: Out<Flag>,
) -> Result<()> {
    look_up(info, key, flag, |text| valuelen.set(text.len()))
}

pub fn MPI_Info_get_nkeys(info: In<Info>, nkeys: Out<Natural>) -> Result<()> {
    nkeys.set(info.get()?.lock().iter().len())
}

pub fn MPI_Info_get_nthkey(info: In<Info>, n: In<Natural>, key: TextOut) -> Result<()> {
    let (info, n) = (info.get()?.lock(), n.get()?);
    let Some((found, _)) = info.iter().nth(n) else {
        fail!(Arg, "n is {n}, but must be below {}, the number of keys", info.iter().len())
    };
    key.set(found.as_bytes(), Info::MAX_KEY + 1).map(drop)
}
