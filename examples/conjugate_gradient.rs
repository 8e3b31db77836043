//! Solves Poisson's equation on a grid of ranks by conjugate gradients:
//! `cargo run -p lull-examples --example conjugate_gradient`.
//!
//! Its dot products are exact sums, so it takes the same steps to the same bits on any number of ranks. It checks that
//! against a run on one rank, and the result against the known solution.

use std::ops::Range;

use lull_mpi::op::{BitAnd, Max, Sum};
use lull_mpi::{Comm, ExactSum, Grid, Result};

/// Points along each side. Beyond them the solution is zero.
const SIDE: usize = 60;

fn solution(row: usize, column: usize) -> f64 {
    ((7 * row + 13 * column) % 23) as f64 / 23.0
}

/// One rank's rectangle of the points. Its vectors hold them row by row, inside a halo one point wide.
struct Tile {
    grid: Grid<2>,
    ranges: [Range<usize>; 2],
    shape: [usize; 2],
}

impl Tile {
    fn new(comm: &Comm) -> Result<Self> {
        let grid = comm.grid([0, 0], [false, false])?;
        let (place, ranks) = (grid.coordinates(), grid.lengths());
        let ranges =
            [0, 1].map(|axis| SIDE * place[axis] / ranks[axis]..SIDE * (place[axis] + 1) / ranks[axis]);
        Ok(Self { grid, shape: ranges.clone().map(|range| range.len() + 2), ranges })
    }

    fn index(&self, row: usize, column: usize) -> usize {
        (row - self.ranges[0].start + 1) * self.shape[1] + column - self.ranges[1].start + 1
    }

    /// Each point's index in a vector, and its row and column among all points.
    fn points(&self) -> impl Iterator<Item = (usize, usize, usize)> {
        let [rows, columns] = self.ranges.clone();
        rows.flat_map(move |row| columns.clone().map(move |column| (self.index(row, column), row, column)))
    }

    fn zeroes(&self) -> Vec<f64> {
        vec![0.0; self.shape[0] * self.shape[1]]
    }

    /// Sets `product` to the five-point Laplacian of `vector`.
    fn multiply(&self, vector: &mut [f64], product: &mut [f64]) -> Result<()> {
        self.grid.exchange_halos(vector, self.shape, 1)?;
        let pitch = self.shape[1];
        for (at, ..) in self.points() {
            product[at] =
                4.0 * vector[at] - vector[at - 1] - vector[at + 1] - vector[at - pitch] - vector[at + pitch];
        }
        Ok(())
    }

    fn dot(&self, a: &[f64], b: &[f64]) -> Result<f64> {
        let own: ExactSum = self.points().map(|(at, ..)| a[at] * b[at]).sum();
        Ok(self.grid.all_reduce(&own, Sum)?.value())
    }

    /// Gives the solution, and the number of steps to it.
    fn solve(&self) -> Result<(Vec<f64>, usize)> {
        let [mut known, mut x, mut residual, mut product] = [(); 4].map(|()| self.zeroes());
        self.points().for_each(|(at, row, column)| known[at] = solution(row, column));
        self.multiply(&mut known, &mut residual)?;

        let (mut direction, mut norm, mut steps) = (residual.clone(), self.dot(&residual, &residual)?, 0);
        while norm > 1e-20 && steps < SIDE * SIDE {
            self.multiply(&mut direction, &mut product)?;
            let length = norm / self.dot(&direction, &product)?;
            for (at, ..) in self.points() {
                x[at] += length * direction[at];
                residual[at] -= length * product[at];
            }
            let earlier = std::mem::replace(&mut norm, self.dot(&residual, &residual)?);
            self.points().for_each(|(at, ..)| direction[at] = residual[at] + norm / earlier * direction[at]);
            steps += 1;
        }
        Ok((x, steps))
    }
}

fn main() -> Result<()> {
    let world = lull_mpi::launch(4)?;
    let tile = Tile::new(&world)?;
    let (x, steps) = tile.solve()?;

    let errors = tile.points().map(|(at, row, column)| (x[at] - solution(row, column)).abs());
    let error = world.all_reduce(&errors.fold(0.0, f64::max), Max)?;
    assert!(error < 1e-8, "the solution is wrong by {error:e}");

    let whole = Tile::new(&world.split(world.rank(), 0)?)?;
    let (serial, _) = whole.solve()?;
    let is_same = tile.points().all(|(at, row, column)| x[at] == serial[whole.index(row, column)]);
    assert!(world.all_reduce(&is_same, BitAnd)?, "the bits depend on the number of ranks");

    if world.rank() == 0 {
        let [down, across] = tile.grid.lengths();
        println!("conjugate_gradient: {SIDE} × {SIDE} points, {down} × {across} ranks, {steps} steps");
        println!(
            "conjugate_gradient: verified: the largest error is {error:.3e}, and one rank gets the same bits"
        );
    }
    Ok(())
}
