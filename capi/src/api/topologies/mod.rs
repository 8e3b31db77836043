//! Process topologies.

pub mod graph;
pub mod grid;

use lull_core::coll::topology::Shape;

use crate::prelude::*;

pub fn MPI_Topo_test(comm: In<Comm>, status: Out<Int>) -> Result<()> {
    status.set(match comm.get()?.topology().map(|topology| topology.shape()) {
        Some(Shape::Grid(_)) => MPI_CART.get(),
        Some(Shape::Graph(_)) => MPI_GRAPH.get(),
        Some(Shape::Distributed(_)) => MPI_DIST_GRAPH.get(),
        None => MPI_UNDEFINED,
    })
}

/// Ranks keep their order, which the standard allows whatever `reorder` says.
fn create(comm: In<Comm>, shape: Shape, reorder: In<Flag>, made: Out<Comm>) -> Result<()> {
    reorder.get()?;
    made.set_child(comm, progress()?.block_on(comm.intra()?.with_shape(shape))?)
}

/// The caller's rank in a topology of `size` ranks, if it would have one.
fn map(comm: In<Comm>, size: usize, newrank: Out<Rank>) -> Result<()> {
    newrank.set_or_undefined(Some(comm.intra()?.rank()).filter(|&rank| rank < size))
}

/// Refuses an array that is too short for the answer.
#[inline]
fn check_capacity(capacity: In<Natural>, needed: usize) -> Result<()> {
    if capacity.get()? < needed {
        return Err(refuse(
            ErrorKind::Arg,
            capacity.name(),
            capacity.raw(),
            format_args!("{needed} or more"),
        ));
    }
    Ok(())
}
