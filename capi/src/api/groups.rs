//! Groups.

#![forbid(unsafe_code)]

use lull_core::Comparison;
use smallvec::SmallVec;

use crate::prelude::*;

pub fn MPI_Group_size(group: In<Group>, size: Out<Natural>) -> Result<()> {
    size.set(group.get()?.size())
}

pub fn MPI_Group_rank(group: In<Group>, rank: Out<Rank>) -> Result<()> {
    rank.set_or_undefined(group.get()?.rank_of(runtime()?.process().peer()))
}

/// One element of an array of ranks in `group`.
#[inline(always)]
fn member(group: &Group, ranks: Array<Rank>, index: usize, also_allowed: &str) -> Result<usize> {
    let rank = ranks.get(index)?;
    let error = || no_such_rank(&ranks.element_name(index), rank.into(), group.size(), also_allowed);
    usize::try_from(rank).ok().filter(|&rank| rank < group.size()).ok_or_else(error)
}

pub fn MPI_Group_translate_ranks(
    group1: In<Group>,
    n: In<Natural>,
    ranks1: Array<Rank>,
    group2: In<Group>,
    ranks2: ArrayOut<Rank>,
) -> Result<()> {
    let (from, to) = (group1.get()?, group2.get()?);
    (0..n.get()?).try_for_each(|index| {
        if ranks1.get(index)? == MPI_PROC_NULL {
            return ranks2.at(index)?.set_raw(MPI_PROC_NULL);
        }
        let peer = from.peer(member(from, ranks1, index, " or MPI_PROC_NULL")?);
        ranks2.at(index)?.set_or_undefined(peer.and_then(|peer| to.rank_of(peer)))
    })
}

/// `identical` is what the same members in the same order amount to.
pub fn comparison(compared: Comparison, identical: PerAbi) -> PerAbi {
    match compared {
        Comparison::Identical => identical,
        Comparison::Similar => MPI_SIMILAR,
        Comparison::Unequal => MPI_UNEQUAL,
    }
}

pub fn MPI_Group_compare(group1: In<Group>, group2: In<Group>, result: Out<Int>) -> Result<()> {
    result.set_raw(comparison(group1.get()?.compare(group2.get()?), MPI_IDENT))
}

pub fn MPI_Group_union(group1: In<Group>, group2: In<Group>, newgroup: Out<Group>) -> Result<()> {
    newgroup.set_in(group1.session(), group1.get()?.union(group2.get()?))
}

pub fn MPI_Group_intersection(group1: In<Group>, group2: In<Group>, newgroup: Out<Group>) -> Result<()> {
    newgroup.set_in(group1.session(), group1.get()?.intersection(group2.get()?))
}

pub fn MPI_Group_difference(group1: In<Group>, group2: In<Group>, newgroup: Out<Group>) -> Result<()> {
    newgroup.set_in(group1.session(), group1.get()?.difference(group2.get()?))
}

/// What `select` makes of a group and some of its ranks.
#[inline(always)]
fn select_from(
    group: &Group,
    n: In<Natural>,
    ranks: Array<Rank>,
    select: fn(&Group, &[usize]) -> Result<Group>,
) -> Result<Group> {
    let mut listed = SmallVec::<[usize; 32]>::new();
    for index in 0..n.get()? {
        listed.push(member(group, ranks, index, "")?);
    }
    select(group, &listed)
}

pub fn MPI_Group_incl(
    group: In<Group>,
    n: In<Natural>,
    ranks: Array<Rank>,
    newgroup: Out<Group>,
) -> Result<()> {
    let (session, group) = (group.session(), group.get()?);
    newgroup.set_in(session, select_from(group, n, ranks, Group::include)?)
}

pub fn MPI_Group_excl(
    group: In<Group>,
    n: In<Natural>,
    ranks: Array<Rank>,
    newgroup: Out<Group>,
) -> Result<()> {
    let (session, group) = (group.session(), group.get()?);
    newgroup.set_in(session, select_from(group, n, ranks, Group::exclude)?)
}

pub fn MPI_Group_range_incl(
    group: In<Group>,
    n: In<Natural>,
    ranges: Ranges,
    newgroup: Out<Group>,
) -> Result<()> {
    let (session, group) = (group.session(), group.get()?);
    newgroup.set_in(session, group.include(&group.ranks_in(ranges.get(n.get()?)?)?)?)
}

pub fn MPI_Group_range_excl(
    group: In<Group>,
    n: In<Natural>,
    ranges: Ranges,
    newgroup: Out<Group>,
) -> Result<()> {
    let (session, group) = (group.session(), group.get()?);
    newgroup.set_in(session, group.exclude(&group.ranks_in(ranges.get(n.get()?)?)?)?)
}

pub fn MPI_Group_free(group: InOut<Group>) -> Result<()> {
    group.free()
}
