//! Grouping processes by the hardware that they share.

#![forbid(unsafe_code)]

use lull_core::layout::{Layout, Level};

use super::sessions::PROCESS_SETS;
use crate::prelude::*;

const RESOURCE_TYPE: &str = "mpi_hw_resource_type";
const PROCESS_SET: &str = "mpi_pset_name";
const SHARED_MEMORY: &str = "mpi_shared_memory";
const SCHEME: &str = "hwloc://";

fn layout() -> Result<Layout> {
    Layout::allowed().or_else(|error| fail!(Other, "cannot find the process's CPUs: {error}"))
}

/// For each kind of part, whether the process is bound within one.
pub fn MPI_Get_hw_resource_info(hw_info: Out<Info>) -> Result<()> {
    let (layout, mut info) = (layout()?, Info::new());
    for level in Level::all() {
        info.set(format!("{SCHEME}{}", level.name()), layout.enclosing(level).is_some().to_string())?;
    }
    hw_info.set(info)
}

/// A process that is not bound within one part of the kind that is asked for gets `MPI_COMM_NULL`.
pub fn MPI_Comm_split_type(
    comm: In<Comm>,
    split_type: c_int,
    key: c_int,
    info: In<Info>,
    newcomm: Out<Comm>,
) -> Result<()> {
    let (whole, process, hints) = (comm.get()?, runtime()?.process(), info.hints()?);
    let split = |comm: &Comm, colour| progress()?.block_on(comm.split(colour, key.into()));
    if let Some(name) = hints.text(PROCESS_SET).filter(|_| split_type == MPI_COMM_TYPE_RESOURCE_GUIDED) {
        let set = PROCESS_SETS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        let set = set.filter(|_| comm.object().is_ok_and(|object| Session::find(object.session).is_some()));
        // The sets of one name have no member in common, so the first member names each.
        let colour = set.and_then(|(_, members)| whole.first_member_in(members(process).group()));
        return newcomm.set_child(comm, split(whole, colour.map(|colour| colour as i64))?);
    }
    let is_here = |peer| process.host_of(peer) == process.host_of(process.peer());
    // Hosts of different jobs have no numbers on which all agree, but ranks do.
    let first_here = whole.target_group().peers().position(is_here);
    let is_inter = whole.remote_group().is_some();
    let host =
        first_here.map(|first| if is_inter { process.host_of(process.peer()).into() } else { first as i64 });
    let (part, found) = match split_type {
        MPI_UNDEFINED => (split(whole, None)?, None),
        kind if kind == MPI_COMM_TYPE_SHARED => (split(whole, host)?, None),
        kind if kind == MPI_COMM_TYPE_HW_GUIDED || kind == MPI_COMM_TYPE_RESOURCE_GUIDED => {
            let name = hints.text(RESOURCE_TYPE).unwrap_or_default();
            let part = match Level::named(name.strip_prefix(SCHEME).unwrap_or(name)) {
                Some(level) => layout()?.enclosing(level),
                None => (name == SHARED_MEMORY).then_some(0),
            };
            (split(whole, host.zip(part).map(|(host, part)| (part as i64) << 32 | host))?, None)
        }
        // The result must be smaller than the communicator.
        kind if kind == MPI_COMM_TYPE_HW_UNGUIDED => {
            if !whole.group().peers().all(is_here) {
                (split(whole, host)?, Some(SHARED_MEMORY.into()))
            } else if let Some(takers) = split(whole, host.filter(|_| !is_inter))? {
                largest_part(&takers, key)?.unzip()
            } else {
                (None, None)
            }
        }
        _ => {
            return Err(refuse(
                ErrorKind::Arg,
                "split_type",
                split_type,
                "an MPI_COMM_TYPE_ or MPI_UNDEFINED",
            ));
        }
    };
    if let Some(name) = found.filter(|_| info.raw() != MPI_INFO_NULL.into()) {
        info.get()?.lock().set(RESOURCE_TYPE, name)?;
    }
    newcomm.set_child(comm, part)
}

/// Splits the ranks of one host by the largest kind of part that tells any of them apart, and names that kind.
fn largest_part(ranks: &Comm, key: c_int) -> Result<Option<(Comm, String)>> {
    let layout = layout()?;
    for level in Level::all().rev().skip(1) {
        // Those that are in no part stay together, so that all ranks see the same outcome.
        let own = layout.enclosing(level);
        let part = progress()?.block_on(ranks.split(Some(own.map_or(-1, |own| own as i64)), key.into()))?;
        if let Some(part) = part.filter(|part| part.size() < ranks.size()) {
            return Ok(own.map(|_| (part, format!("{SCHEME}{}", level.name()))));
        }
    }
    Ok(None)
}
