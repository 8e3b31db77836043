//! A Fourier transform of a cube of complex numbers:
//! `cargo run -p lull-examples --example fft [SIDE [STEPS]]`.
//!
//! Each rank transforms its planes along two axes, an all-to-all turns the cube, and then the third axis is local too.
//! It checks the spectrum of two known waves, and that transforming back and forth gives them again.

use std::f64::consts::TAU;
use std::time::Instant;

use lull_mpi::op::Max;
use lull_mpi::{Comm, Result};
use num_complex::Complex64;

/// The frequencies and the amplitude of each wave.
const WAVES: [([usize; 3], f64); 2] = [([1, 2, 3], 1.0), ([3, 0, 1], 0.5)];

/// Transforms the columns of a matrix that has a row for each of twice as many `roots` of unity.
fn transform_columns(matrix: &mut [Complex64], roots: &[Complex64]) {
    let rows = 2 * roots.len();
    let width = matrix.len() / rows;
    for row in 0..rows {
        let mirrored = row.reverse_bits() >> (usize::BITS - rows.ilog2());
        if row < mirrored {
            let (low, high) = matrix.split_at_mut(mirrored * width);
            low[row * width..][..width].swap_with_slice(&mut high[..width]);
        }
    }
    for half in (0..rows.ilog2()).map(|stage| 1 << stage) {
        for block in matrix.chunks_exact_mut(2 * half * width) {
            let (lows, highs) = block.split_at_mut(half * width);
            for (row, (low, high)) in
                lows.chunks_exact_mut(width).zip(highs.chunks_exact_mut(width)).enumerate()
            {
                let root = roots[row * (roots.len() / half)];
                for (a, b) in low.iter_mut().zip(high) {
                    let turned = root * *b;
                    (*a, *b) = (*a + turned, *a - turned);
                }
            }
        }
    }
}

/// A rank's planes of the cube, one after another.
struct Slab {
    side: usize,
    planes: usize,
    points: Vec<Complex64>,
    sent: Vec<Complex64>,
    received: Vec<Complex64>,
}

impl Slab {
    /// Transforms the cube, whose axes `[x, y, z]` then lie in the order `[z, x, y]`.
    fn transform(&mut self, comm: &Comm, roots: &[Complex64]) -> Result<()> {
        let Self { side, planes, .. } = *self;
        for (x, plane) in self.points.chunks_exact_mut(side * side).enumerate() {
            transform_columns(plane, roots);
            for y in 0..side {
                (0..y).for_each(|z| plane.swap(y * side + z, z * side + y));
            }
            transform_columns(plane, roots);
            for (z, row) in plane.chunks_exact(side).enumerate() {
                self.sent[(z * planes + x) * side..][..side].copy_from_slice(row);
            }
        }
        comm.all_to_all_into(&self.sent, &mut self.received)?;
        let block = planes * side;
        for (z, plane) in self.points.chunks_exact_mut(side * side).enumerate() {
            for (rank, rows) in plane.chunks_exact_mut(block).enumerate() {
                rows.copy_from_slice(&self.received[(rank * planes + z) * block..][..block]);
            }
            transform_columns(plane, roots);
        }
        Ok(())
    }

    /// The greatest distance, on any rank, from what is `expected` at each point.
    fn error(&self, comm: &Comm, expected: impl Fn([usize; 3]) -> Complex64) -> Result<f64> {
        let (side, first) = (self.side, comm.rank() * self.planes);
        let distance = |(at, point): (usize, &Complex64)| {
            (point - expected([first + at / side / side, at / side % side, at % side])).norm()
        };
        // Unlike `f64::max`, this order lets a NaN win, as `Max` does.
        comm.all_reduce(
            &self.points.iter().enumerate().map(distance).max_by(f64::total_cmp).unwrap_or(0.0),
            Max,
        )
    }
}

fn main() -> Result<()> {
    let world = lull_mpi::launch(4)?;
    let argument =
        |place, default| std::env::args().nth(place).map_or(default, |it| it.parse().expect("a number"));
    let (side, steps): (usize, usize) = (argument(1, 64), argument(2, 10));
    assert!(
        side >= 4 && side.is_power_of_two() && side % world.size() == 0,
        "the ranks must share a side of 4, 8, 16, ..."
    );
    let (planes, volume) = (side / world.size(), side.pow(3) as f64);

    let turn = |steps: usize| Complex64::cis(TAU * (steps % side) as f64 / side as f64);
    let backward = Vec::from_iter((0..side / 2).map(turn));
    let forward = Vec::from_iter(backward.iter().map(Complex64::conj));
    let field = |[x, y, z]: [usize; 3]| {
        WAVES.iter().map(|([a, b, c], height)| height * turn(a * x + b * y + c * z)).sum()
    };
    let points = (0..planes * side * side)
        .map(|at| field([world.rank() * planes + at / side / side, at / side % side, at % side]));
    let points = Vec::from_iter(points);
    let mut slab = Slab { side, planes, sent: points.clone(), received: points.clone(), points };

    slab.transform(&world, &forward)?;
    let peak = |[z, x, y]: [usize; 3]| {
        WAVES.iter().find(|wave| wave.0 == [x, y, z]).map_or(0.0, |wave| wave.1 * volume)
    };
    assert!(slab.error(&world, |place| peak(place).into())? < 1e-10 * volume, "the spectrum is wrong");

    let began = Instant::now();
    for step in 0..=steps {
        if step > 0 {
            slab.transform(&world, &forward)?;
        }
        slab.transform(&world, &backward)?;
        slab.points.iter_mut().for_each(|point| *point *= 1.0 / volume);
    }
    let seconds = world.all_reduce(&began.elapsed().as_secs_f64(), Max)?;

    // Each transform has moved the axes on by one place.
    let error =
        slab.error(&world, |place| field(std::array::from_fn(|axis| place[(axis + 2 * steps + 2) % 3])))?;
    assert!(error < 1e-10, "the waves have changed by {error}");
    if world.rank() == 0 {
        println!("{side}³ points on {} ranks in {seconds:.4} s: verified", world.size());
    }
    Ok(())
}
