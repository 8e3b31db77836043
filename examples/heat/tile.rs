//! One rank's rectangle of the grid, with a halo of its neighbours' edges around it.

use std::ops::Range;

use lull_mpi::{Comm, Result};

pub struct Tile {
    /// Which of the whole grid's rows and columns it holds.
    pub rows: Range<usize>,
    pub columns: Range<usize>,
    /// Row by row, halo included. Where there is no neighbour the halo stays zero.
    values: Vec<f64>,
    next: Vec<f64>,
    sides: Vec<Side>,
}

/// An edge that is shared with a neighbour.
struct Side {
    neighbour: usize,
    /// Where in `values` the edge and the halo beside it start, and the distance between their points.
    edge: usize,
    halo: usize,
    stride: usize,
    outgoing: Vec<f64>,
    incoming: Vec<f64>,
}

impl Tile {
    /// The caller's share of a grid with `size` points a side, unless some rank would get none.
    pub fn new(comm: &Comm, size: usize) -> Option<Self> {
        let (rank, ranks) = (comm.rank(), comm.size());
        let across = (1..=ranks.isqrt()).rfind(|&divisor| ranks.is_multiple_of(divisor))?;
        let down = Some(ranks / across).filter(|&down| down <= size)?;
        let share = |index: usize, parts: usize| size * index / parts..size * (index + 1) / parts;
        let (rows, columns) = (share(rank / across, down), share(rank % across, across));

        let (height, width, pitch) = (rows.len(), columns.len(), columns.len() + 2);
        let side = |neighbour, edge, halo, stride, length| Side {
            neighbour,
            edge,
            halo,
            stride,
            outgoing: vec![0.0; length],
            incoming: vec![0.0; length],
        };
        let sides = [
            (rows.start > 0).then(|| side(rank - across, pitch + 1, 1, 1, width)),
            (rows.end < size)
                .then(|| side(rank + across, height * pitch + 1, (height + 1) * pitch + 1, 1, width)),
            (columns.start > 0).then(|| side(rank - 1, pitch + 1, pitch, pitch, height)),
            (columns.end < size).then(|| side(rank + 1, pitch + width, pitch + width + 1, pitch, height)),
        ];
        let values = vec![0.0; (height + 2) * pitch];
        Some(Self {
            rows,
            columns,
            next: values.clone(),
            values,
            sides: sides.into_iter().flatten().collect(),
        })
    }

    fn pitch(&self) -> usize {
        self.columns.len() + 2
    }

    /// Each point's row and column in the whole grid, and its value.
    pub fn points_mut(&mut self) -> impl Iterator<Item = (usize, usize, &mut f64)> {
        let (pitch, columns) = (self.pitch(), &self.columns);
        self.rows.clone().zip(self.values.chunks_mut(pitch).skip(1)).flat_map(move |(row, line)| {
            columns.clone().zip(&mut line[1..]).map(move |(column, value)| (row, column, value))
        })
    }

    /// Fills the halo from the neighbours' edges.
    pub fn exchange_halo(&mut self, comm: &Comm) -> Result<()> {
        comm.scope(|scope| {
            for Side { neighbour, edge, stride, outgoing, incoming, .. } in &mut self.sides {
                let edge = self.values[*edge..].iter().step_by(*stride);
                outgoing.iter_mut().zip(edge).for_each(|(copy, value)| *copy = *value);
                scope.receive_into(incoming, *neighbour, 0)?;
                scope.send(outgoing, *neighbour, 0)?;
            }
            Ok(())
        })?;
        for side in &self.sides {
            let halo = self.values[side.halo..].iter_mut().step_by(side.stride);
            halo.zip(&side.incoming).for_each(|(value, copy)| *value = *copy);
        }
        Ok(())
    }

    /// One explicit step of the five-point stencil.
    pub fn step(&mut self, courant: f64) {
        let pitch = self.pitch();
        for row in 1..=self.rows.len() {
            let line = |row: usize| &self.values[row * pitch..][..pitch];
            let (above, here, below) = (line(row - 1), line(row), line(row + 1));
            let next = &mut self.next[row * pitch..][..pitch];
            for at in 1..pitch - 1 {
                next[at] = here[at]
                    + courant * (above[at] + below[at] + here[at - 1] + here[at + 1] - 4.0 * here[at]);
            }
        }
        std::mem::swap(&mut self.values, &mut self.next);
    }
}
