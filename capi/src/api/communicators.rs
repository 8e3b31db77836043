//! Asking about, making and freeing communicators.

#![forbid(unsafe_code)]

use std::os::unix::ffi::OsStrExt;

use super::groups::comparison;
use crate::prelude::*;

/// The hints that a communicator keeps. They are promises that lull has no need of, and are false until they are set.
const ASSERTIONS: [&str; 5] = [
    "mpi_assert_no_any_tag",
    "mpi_assert_no_any_source",
    "mpi_assert_exact_length",
    "mpi_assert_allow_overtaking",
    "mpi_assert_strict_persistent_collective_ordering",
];

pub fn MPI_Comm_rank(comm: In<Comm>, rank: Out<Rank>) -> Result<()> {
    rank.set(comm.get()?.rank())
}

pub fn MPI_Comm_size(comm: In<Comm>, size: Out<Natural>) -> Result<()> {
    size.set(comm.get()?.size())
}

pub fn MPI_Comm_group(comm: In<Comm>, group: Out<Group>) -> Result<()> {
    group.set_in(comm.object()?.session, comm.get()?.group().clone())
}

pub fn MPI_Comm_test_inter(comm: In<Comm>, flag: Out<Flag>) -> Result<()> {
    flag.set(comm.get()?.remote_group().is_some())
}

pub fn MPI_Comm_remote_size(comm: In<Comm>, size: Out<Natural>) -> Result<()> {
    size.set(comm.inter()?.1.size())
}

pub fn MPI_Comm_remote_group(comm: In<Comm>, group: Out<Group>) -> Result<()> {
    group.set_in(comm.object()?.session, comm.inter()?.1.clone())
}

pub fn MPI_Comm_compare(comm1: In<Comm>, comm2: In<Comm>, result: Out<Int>) -> Result<()> {
    let (one, other) = (comm1.get()?, comm2.get()?);
    // An inter-communicator's groups are disjoint, so it cannot match an intra-communicator in both.
    let compared = one.group().compare(other.group()).max(one.target_group().compare(other.target_group()));
    result.set_raw(if one.is_same(other) { MPI_IDENT } else { comparison(compared, MPI_CONGRUENT) })
}

pub fn MPI_Comm_set_info(comm: In<Comm>, info: In<Info>) -> Result<()> {
    let (object, given) = (comm.object()?, info.hints()?);
    let mut hints = object.hints.lock();
    *hints = assertions(&[&given, &hints])?;
    Ok(())
}

pub fn MPI_Comm_get_info(comm: In<Comm>, info_used: Out<Info>) -> Result<()> {
    let mut info = assertions(&[&comm.object()?.hints.lock()])?;
    describe_memory(&mut info)?;
    info_used.set(info)
}

/// Each assertion, from the first source that gives it a valid value.
fn assertions(sources: &[&Info]) -> Result<Info> {
    let mut all = Info::new();
    for key in ASSERTIONS {
        let value = sources.iter().find_map(|source| source.text(key)?.parse::<bool>().ok());
        all.set(key, value.unwrap_or(false).to_string())?;
    }
    Ok(all)
}

pub fn MPI_Comm_dup(comm: In<Comm>, newcomm: Out<Comm>) -> Result<(), Failure> {
    newcomm.set_duplicate(comm, Info::new())
}

pub fn MPI_Comm_dup_with_info(comm: In<Comm>, info: In<Info>, newcomm: Out<Comm>) -> Result<(), Failure> {
    newcomm.set_duplicate(comm, info.hints()?)
}

pub fn MPI_Comm_idup(comm: In<Comm>, newcomm: Out<Comm>, request: Out<Request>) -> Result<(), Failure> {
    Ok(request.start(comm, newcomm.start_duplicate(comm, Info::new())?)?)
}

pub fn MPI_Comm_idup_with_info(
    comm: In<Comm>,
    info: In<Info>,
    newcomm: Out<Comm>,
    request: Out<Request>,
) -> Result<(), Failure> {
    Ok(request.start(comm, newcomm.start_duplicate(comm, info.hints()?)?)?)
}

pub fn MPI_Comm_create(comm: In<Comm>, group: In<Group>, newcomm: Out<Comm>) -> Result<()> {
    newcomm.set_child(comm, progress()?.block_on(comm.get()?.create(group.get()?))?)
}

pub fn MPI_Comm_create_group(
    comm: In<Comm>,
    group: In<Group>,
    tag: In<Tag>,
    newcomm: Out<Comm>,
) -> Result<()> {
    newcomm
        .set_child(comm, progress()?.block_on(comm.intra()?.create_group(group.get()?, tag.get()? as u32))?)
}

fn split(comm: In<Comm>, colour: Option<i64>, key: c_int, newcomm: Out<Comm>) -> Result<()> {
    newcomm.set_child(comm, progress()?.block_on(comm.get()?.split(colour, key.into()))?)
}

pub fn MPI_Comm_split(comm: In<Comm>, color: c_int, key: c_int, newcomm: Out<Comm>) -> Result<()> {
    let colour = match color {
        MPI_UNDEFINED => None,
        0.. => Some(color.into()),
        _ => return Err(refuse(ErrorKind::Arg, "color", color, "0 or more, or MPI_UNDEFINED")),
    };
    split(comm, colour, key, newcomm)
}

pub fn MPI_Intercomm_create(
    local_comm: In<Comm>,
    local_leader: In<Rank>,
    peer_comm: In<Comm>,
    remote_leader: In<Rank>,
    tag: In<Tag>,
    newintercomm: Out<Comm>,
) -> Result<()> {
    let local = local_comm.intra()?;
    let leader = local_leader.below(local.size())?;
    // The runtime checks the remote leader, and tells the whole group if it does not exist.
    let peer =
        if leader == local.rank() { Some((peer_comm.get()?, remote_leader.raw() as usize)) } else { None };
    let connected = local.progress().block_on(local.connect(leader, peer, tag.get()? as u32))?;
    newintercomm.set_child(local_comm, Some(connected))
}

/// Makes a communicator that has no parent. Errors go to the handler that it is to have.
fn make_orphan(
    group: In<Group>,
    info: In<Info>,
    errhandler: In<Errhandler>,
    newcomm: Out<Comm>,
    make: impl FnOnce(&'static Runtime, &Group) -> Result<Option<Comm>>,
) -> Result<(), Failure> {
    let handler = errhandler.unless_null(Class::Comm)?;
    let made = info.hints().and_then(|hints| match make(runtime()?, group.get()?)? {
        Some(comm) => CommObject::orphan(comm, handler.clone(), group.session(), hints),
        None => Ok(MPI_COMM_NULL.get()),
    });
    match (made, handler) {
        (Err(error), Some(handler)) => {
            Err(Failure::from(error).on(ErrhandlerOwner::Comm(MPI_COMM_NULL.get())).through(handler))
        }
        (made, _) => Ok(newcomm.set_raw(made?)?),
    }
}

pub fn MPI_Comm_create_from_group(
    group: In<Group>,
    stringtag: Text,
    info: In<Info>,
    errhandler: In<Errhandler>,
    newcomm: Out<Comm>,
) -> Result<(), Failure> {
    make_orphan(group, info, errhandler, newcomm, |runtime, group| {
        runtime.progress().block_on(runtime.process().comm_of(group, stringtag.get()?.as_bytes()))
    })
}

pub fn MPI_Intercomm_create_from_groups(
    local_group: In<Group>,
    local_leader: In<Rank>,
    remote_group: In<Group>,
    remote_leader: In<Rank>,
    stringtag: Text,
    info: In<Info>,
    errhandler: In<Errhandler>,
    newintercomm: Out<Comm>,
) -> Result<(), Failure> {
    make_orphan(local_group, info, errhandler, newintercomm, |runtime, local| {
        if local.size() == 0 || remote_group.raw() == MPI_GROUP_EMPTY.into() {
            return Ok(None);
        }
        let leader = local_leader.below(local.size())?;
        let other_leader = if local.peer(leader) == Some(runtime.process().peer()) {
            let remote = remote_group.get()?;
            remote.peer(remote_leader.below(remote.size())?)
        } else {
            None
        };
        runtime.progress().block_on(runtime.process().intercomm_of(
            local,
            leader,
            other_leader,
            stringtag.get()?.as_bytes(),
        ))
    })
}

pub fn MPI_Intercomm_merge(intercomm: In<Comm>, high: In<Flag>, newintracomm: Out<Comm>) -> Result<()> {
    newintracomm.set_child(intercomm, Some(progress()?.block_on(intercomm.inter()?.0.merge(high.get()?))?))
}

pub fn MPI_Comm_free(comm: InOut<Comm>) -> Result<(), Failure> {
    comm.free()
}
