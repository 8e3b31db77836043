//! Processes that start or join others.

use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

use lull_core::{Program, Spawn};

use super::point_to_point::buffered::flush;
use crate::prelude::*;

pub fn MPI_Comm_get_parent(parent: Out<Comm>) -> Result<()> {
    parent.set_raw(CommObject::parent()?)
}

/// Only the root calls `reach`, so only there do the arguments that it reads matter.
fn meet(
    root: In<Rank>,
    comm: In<Comm>,
    newcomm: Out<Comm>,
    reach: impl FnOnce(&'static Runtime) -> Result<Comm>,
) -> Result<()> {
    let local = comm.intra()?;
    newcomm.set_raw(MPI_COMM_NULL)?;
    let root =
        root.below(local.size()).map_err(|error| Error::new(ErrorKind::Root, error.cause().to_owned()))?;
    newcomm.set_child(comm, Some(local.meet(root, || reach(runtime()?))?))
}

/// The `mpiexec` of the prefix that this library was loaded from.
pub fn own_launcher() -> Option<PathBuf> {
    Some(lull_bridge::library_at((own_launcher as *const ()).addr())?.parent()?.join("../bin/mpiexec"))
}

fn program(command: Text, arguments: Words, ranks: usize, info: In<Info>) -> Result<Program> {
    Ok(Program {
        ranks: ranks as u32,
        command: std::iter::once(command.get()?.to_owned()).chain(arguments.to_vec()).collect(),
        hints: info.hints()?.iter().map(|(key, value)| (key.into(), value.into())).collect(),
    })
}

/// All processes start or none does, so all the codes are the same. After a failure only the root knows how many.
fn spawn(
    root: In<Rank>,
    comm: In<Comm>,
    intercomm: Out<Comm>,
    errcodes: ArrayOut<Int>,
    programs: impl FnOnce() -> Result<Vec<Program>>,
) -> Result<()> {
    let mut asked = 0;
    let result = meet(root, comm, intercomm, |runtime| {
        let programs = programs()?;
        asked = programs.iter().map(|program| program.ranks as usize).sum();
        runtime.dpm().start_job(Spawn { programs, launcher: own_launcher(), stand_in: None })
    });
    if !errcodes.address::<c_int>().is_null() {
        errcodes.fill(match result {
            Ok(()) => std::iter::repeat_n(MPI_SUCCESS, intercomm.get()?.target_group().size()),
            Err(_) => std::iter::repeat_n(MPI_ERR_SPAWN.get(), asked),
        })?;
    }
    result
}

pub fn MPI_Comm_spawn(
    command: Text,
    argv: Words,
    maxprocs: In<Natural>,
    info: In<Info>,
    root: In<Rank>,
    comm: In<Comm>,
    intercomm: Out<Comm>,
    array_of_errcodes: ArrayOut<Int>,
) -> Result<()> {
    spawn(root, comm, intercomm, array_of_errcodes, || {
        Ok(vec![program(command, argv, maxprocs.get()?, info)?])
    })
}

pub fn MPI_Comm_spawn_multiple(
    count: In<Natural>,
    array_of_commands: Words,
    array_of_argv: WordLists,
    array_of_maxprocs: Array<Natural>,
    array_of_info: Array<Info>,
    root: In<Rank>,
    comm: In<Comm>,
    intercomm: Out<Comm>,
    array_of_errcodes: ArrayOut<Int>,
) -> Result<()> {
    let nth = |index| {
        let (command, info) = (array_of_commands.at(index), array_of_info.at(index)?.input());
        program(command, array_of_argv.at(index), array_of_maxprocs.get(index)?, info)
    };
    spawn(root, comm, intercomm, array_of_errcodes, || (0..count.get()?).map(nth).collect())
}

pub fn MPI_Open_port(info: In<Info>, port_name: TextOut) -> Result<()> {
    info.hints()?;
    port_name.set("", 1)?;
    port_name.set(runtime()?.dpm().open_port()?, MPI_MAX_PORT_NAME.get() as usize).map(drop)
}

pub fn MPI_Close_port(port_name: Text) -> Result<()> {
    runtime()?.dpm().close_port(&port_name.get()?.to_string_lossy())
}

pub fn MPI_Comm_accept(
    port_name: Text,
    info: In<Info>,
    root: In<Rank>,
    comm: In<Comm>,
    newcomm: Out<Comm>,
) -> Result<()> {
    meet(root, comm, newcomm, |runtime| {
        info.hints().and_then(|_| runtime.dpm().accept(&port_name.get()?.to_string_lossy()))
    })
}

pub fn MPI_Comm_connect(
    port_name: Text,
    info: In<Info>,
    root: In<Rank>,
    comm: In<Comm>,
    newcomm: Out<Comm>,
) -> Result<()> {
    let seconds = |text: &str| {
        let seconds = text.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        seconds.ok_or_else(|| {
            refuse(ErrorKind::InfoValue, "timeout", format!("{text:?}"), "a number of seconds")
        })
    };
    meet(root, comm, newcomm, |runtime| {
        let timeout = info.hints()?.text("timeout").map(seconds).transpose()?;
        runtime.dpm().call_port(&port_name.get()?.to_string_lossy(), timeout)
    })
}

pub fn MPI_Comm_join(fd: In<Natural>, intercomm: Out<Comm>) -> Result<()> {
    // SAFETY: the program keeps the socket open during the call, and any other number just fails.
    let joined = runtime()?.dpm().join(unsafe { BorrowedFd::borrow_raw(fd.get()? as c_int) })?;
    intercomm.set_raw(CommObject::orphan(joined, None, MPI_SESSION_NULL.get(), Info::new())?)
}

pub fn MPI_Comm_disconnect(comm: InOut<Comm>) -> Result<(), Failure> {
    // Delete callbacks may still communicate.
    let (object, parting) = (comm.input().freeable()?, comm.get()?);
    object.name_and_attrs.attributes.clear(comm.input().raw())?;
    flush(&object.buffer)?.wait();
    parting.progress().block_on(parting.disconnect())?;
    comm.free()
}

pub fn MPI_Publish_name(service_name: Text, info: In<Info>, port_name: Text) -> Result<()> {
    info.hints()?;
    let port = port_name.get()?.to_string_lossy();
    if port.len() >= MPI_MAX_PORT_NAME.get() as usize {
        fail!(
            Port,
            "port_name has {} bytes, but must have fewer than {}",
            port.len(),
            MPI_MAX_PORT_NAME.get()
        );
    }
    runtime()?.dpm().publish_name(service_name.get()?.as_bytes(), &port)
}

pub fn MPI_Unpublish_name(service_name: Text, info: In<Info>, _port_name: Text) -> Result<()> {
    info.hints()?;
    runtime()?.dpm().unpublish_name(service_name.get()?.as_bytes())
}

pub fn MPI_Lookup_name(service_name: Text, info: In<Info>, port_name: TextOut) -> Result<()> {
    info.hints()?;
    port_name
        .set(runtime()?.dpm().look_up_name(service_name.get()?.as_bytes())?, MPI_MAX_PORT_NAME.get() as usize)
        .map(drop)
}
