//! Process topologies: who a rank's neighbours are.

#![forbid(unsafe_code)]

mod dims;
mod graph;
mod grid;
#[cfg(test)]
mod tests;

pub use dims::fill_dims;
pub use graph::{Adjacency, Edge, Graph};
pub use grid::{Axis, Grid};

/// The three kinds of topology.
#[derive(Clone, Debug)]
pub enum Shape {
    /// A Cartesian grid.
    Grid(Grid),
    /// A graph that every rank knows in full.
    Graph(Graph),
    /// A graph of which each rank knows its own edges.
    Distributed(Adjacency),
}

/// A communicator's topology, as one rank sees it.
#[derive(Clone, Debug)]
pub struct Topology {
    shape: Shape,
    sources: Vec<Option<usize>>,
    destinations: Vec<Option<usize>>,
}

impl Topology {
    /// The view of `rank`, which is part of the shape.
    pub fn new(shape: Shape, rank: usize) -> Self {
        let both_ways = |ranks: Vec<_>| (ranks.clone(), ranks);
        let ends = |edges: &[Edge]| edges.iter().map(|edge| edge.rank).collect();
        let (sources, destinations) = match &shape {
            Shape::Grid(grid) => both_ways(grid.neighbours(rank)),
            Shape::Graph(graph) => both_ways(graph.neighbours(rank).to_vec()),
            Shape::Distributed(edges) => (ends(&edges.incoming), ends(&edges.outgoing)),
        };
        Self::with_neighbours(shape, sources, destinations)
    }

    /// One whose neighbours have been worked out already.
    pub fn with_neighbours(
        shape: Shape,
        sources: Vec<Option<usize>>,
        destinations: Vec<Option<usize>>,
    ) -> Self {
        Self { shape, sources, destinations }
    }

    /// What the topology was made from.
    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    /// Where each block of a neighbourhood collective comes from. `None` is `MPI_PROC_NULL`, as beyond a grid's edge.
    pub fn sources(&self) -> &[Option<usize>] {
        &self.sources
    }

    /// Where each block of a neighbourhood collective goes.
    pub fn destinations(&self) -> &[Option<usize>] {
        &self.destinations
    }

    /// The blocks to receive and their sources, in the order in which those sources send them.
    ///
    /// On a periodic axis of one or two ranks, the same rank lies on both sides. What it sends first goes
    /// downwards, and so arrives from above.
    pub(crate) fn arrivals(&self) -> impl Iterator<Item = (usize, usize)> {
        let swap = usize::from(matches!(self.shape, Shape::Grid(_)));
        (0..self.sources.len()).filter_map(move |index| Some((index ^ swap, self.sources[index ^ swap]?)))
    }
}
