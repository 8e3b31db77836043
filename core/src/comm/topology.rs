//! Making communicators that have a topology. Ranks keep their order.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};

use super::Comm;
use crate::coll::topology::{Adjacency, Edge, Graph, Grid, Shape, Topology};
use crate::coll::{self, Blocks};
use crate::datatype::{BYTE, Buffer};
use crate::p2p::Collective;
use crate::{Result, fail};

/// An edge, as told to the rank at one of its ends.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct EdgeInfo {
    /// One more than its rank, or 0 for `MPI_PROC_NULL`.
    other_end: u32,
    weight: u32,
    is_outgoing: u32,
}

impl Comm {
    /// The topology, if the communicator has one.
    #[inline]
    pub fn topology(&self) -> Option<&Arc<Topology>> {
        self.0.topology.get()
    }

    /// The grid, which the communicator must have.
    #[inline]
    pub fn grid(&self) -> Result<&Grid> {
        match self.topology().map(|topology| topology.shape()) {
            Some(Shape::Grid(grid)) => Ok(grid),
            _ => fail!(Topology, "the communicator has no Cartesian topology"),
        }
    }

    /// The graph, which the communicator must have.
    pub fn graph(&self) -> Result<&Graph> {
        match self.topology().map(|topology| topology.shape()) {
            Some(Shape::Graph(graph)) => Ok(graph),
            _ => fail!(Topology, "the communicator has no graph topology"),
        }
    }

    /// This rank's edges in the distributed graph, which the communicator must have.
    pub fn adjacency(&self) -> Result<&Adjacency> {
        match self.topology().map(|topology| topology.shape()) {
            Some(Shape::Distributed(adjacency)) => Ok(adjacency),
            _ => fail!(Topology, "the communicator has no distributed graph topology"),
        }
    }

    /// A communicator of the first ranks, as many as the shape holds. The others get none.
    pub async fn with_shape(&self, shape: Shape) -> Result<Option<Self>> {
        let size = match &shape {
            Shape::Grid(grid) => grid.size(),
            Shape::Graph(graph) => graph.size(),
            Shape::Distributed(_) => self.size(),
        };
        self.split_with((self.rank() < size).then_some(0), shape).await
    }

    /// Cuts the grid into smaller ones, which have the axes that `keep` marks. If that is none, only rank 0 gets
    /// a communicator, as programs built for MPICH expect.
    pub async fn section(&self, keep: &[bool]) -> Result<Option<Self>> {
        let (grid, copy) = self.grid()?.section(keep, self.rank())?;
        self.split_with((copy == 0 || !grid.axes().is_empty()).then_some(copy as i64), Shape::Grid(grid))
            .await
    }

    async fn split_with(&self, colour: Option<i64>, shape: Shape) -> Result<Option<Self>> {
        let made = self.split(colour, 0).await?;
        Ok(made.inspect(|comm| _ = comm.0.topology.set(Arc::new(Topology::new(shape, comm.rank())))))
    }

    /// Finds this rank's edges in a graph of which any rank may name any edge, each with its source.
    ///
    /// They come in the order of the ranks that named them, so both ends list repeated edges alike.
    pub async fn distribute(&self, edges: &[(Option<usize>, Edge)], is_weighted: bool) -> Result<Adjacency> {
        let mut outgoing = vec![Vec::new(); self.size()];
        for &(source, Edge { rank: target, weight }) in edges {
            for (end, other_end, is_outgoing) in [(source, target, 1), (target, source, 0)] {
                if let Some(end) = end {
                    let other_end = other_end.map_or(0, |rank| rank as u32 + 1);
                    outgoing[end].push(EdgeInfo { other_end, weight, is_outgoing });
                }
            }
        }
        let mut counts: Vec<_> = outgoing.iter().map(Vec::len).collect();
        let blocks = Blocks::even(counts.as_mut_ptr().cast(), size_of::<usize>(), &BYTE);
        // SAFETY: there is a count for each rank, and they outlive the call.
        unsafe { coll::alltoall(&self.call(Collective::Graph), None, blocks).await }?;

        let mut incoming: Vec<_> = counts.iter().map(|&count| vec![EdgeInfo::zeroed(); count]).collect();
        let [send, receive]: [Vec<Buffer>; 2] = [&mut outgoing, &mut incoming]
            .map(|lists| lists.iter_mut().map(|list| super::create::buffer_of(list)).collect());
        // SAFETY: the lists outlive the call.
        unsafe {
            coll::alltoall(
                &self.call(Collective::Graph),
                Some(Blocks::Listed(&send)),
                Blocks::Listed(&receive),
            )
            .await
        }?;

        let mut adjacency = Adjacency { is_weighted, ..Adjacency::default() };
        for edge in incoming.iter().flatten() {
            let list = if edge.is_outgoing == 1 { &mut adjacency.outgoing } else { &mut adjacency.incoming };
            list.push(Edge { rank: (edge.other_end as usize).checked_sub(1), weight: edge.weight });
        }
        Ok(adjacency)
    }
}
