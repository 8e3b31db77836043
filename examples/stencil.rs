//! Diffusion in a periodic cube, with halos that travel meanwhile:
//! `cargo run -p lull-examples --example stencil [SIDE [STEPS]]`.
//!
//! It starts from a wave, which each step only scales by a known factor. That is what it checks.

use std::f64::consts::TAU;
use std::ops::Range;
use std::time::Instant;

use lull_mpi::Result;
use lull_mpi::op::Max;

/// The share of a point that passes to each of its six neighbours in a step.
const RATE: f64 = 0.01;

/// Makes a box of `new` what a step makes of `old`. Both have the `shape`.
fn diffuse(old: &[f64], new: &mut [f64], shape: [usize; 3], [planes, rows, columns]: [Range<usize>; 3]) {
    let (row, plane, length) = (shape[2], shape[1] * shape[2], columns.len());
    let mean = |own: f64, around: f64| (1.0 - 6.0 * RATE) * own + RATE * around;
    for x in planes {
        // All these runs have one length, so one check of bounds serves them all.
        let (first, span) = (x * plane + rows.start * row + columns.start, rows.len() * row);
        let run = |start: usize| &old[start..][..span];
        let (own, new) = (run(first), &mut new[first..][..span]);
        let [a, b, c, d] = [run(first - 1), run(first + 1), run(first - row), run(first + row)];
        let [e, f] = [run(first - plane), run(first + plane)];
        for at in (0..rows.len()).map(|y| y * row) {
            if length == 1 {
                new[at] = mean(own[at], a[at] + b[at] + c[at] + d[at] + e[at] + f[at]);
                continue;
            }
            let end = at + length;
            let (own, new, a, b) = (&own[at..end], &mut new[at..end], &a[at..end], &b[at..end]);
            let (c, d, e, f) = (&c[at..end], &d[at..end], &e[at..end], &f[at..end]);
            (0..length).for_each(|z| new[z] = mean(own[z], a[z] + b[z] + c[z] + d[z] + e[z] + f[z]));
        }
    }
}

/// The points beside the halo along one axis, without those that belong to an earlier one's.
fn rim(shape: [usize; 3], axis: usize, layer: usize) -> [Range<usize>; 3] {
    std::array::from_fn(|other| match other {
        _ if other < axis => 2..shape[other] - 2,
        _ if other == axis => layer..layer + 1,
        _ => 1..shape[other] - 1,
    })
}

fn main() -> Result<()> {
    let world = lull_mpi::launch(4)?;
    let argument =
        |place, default| std::env::args().nth(place).map_or(default, |it| it.parse().expect("a number"));
    let (side, steps): (usize, usize) = (argument(1, 64), argument(2, 100));

    let grid = world.grid([0; 3], [true; 3])?;
    let (place, ranks) = (grid.coordinates(), grid.lengths());
    let start = |axis: usize, place: usize| side * place / ranks[axis];
    let shape = [0, 1, 2].map(|axis| start(axis, place[axis] + 1) - start(axis, place[axis]) + 2);
    assert!(shape.iter().all(|&length| length >= 4), "each rank needs two points along each axis");

    let point = |at: usize| [at / shape[2] / shape[1], at / shape[2] % shape[1], at % shape[2]];
    let is_own = |at: &usize| (0..3).all(|axis| (1..shape[axis] - 1).contains(&point(*at)[axis]));
    // Its frequency is 1, 2 and 3 along the axes.
    let angle = |axis: usize| TAU * (axis + 1) as f64 / side as f64;
    let wave = |at| {
        (0..3)
            .map(|axis| angle(axis) * (start(axis, place[axis]) + point(at)[axis]) as f64)
            .sum::<f64>()
            .sin()
    };
    let mut old =
        Vec::from_iter((0..shape.iter().product()).map(|at| if is_own(&at) { wave(at) } else { f64::NAN }));
    let mut new = old.clone();

    let mut halos = grid.halos(shape, 1)?.without_corners();
    grid.barrier()?;
    let began = Instant::now();
    for _ in 0..steps {
        halos.start(&old)?;
        diffuse(&old, &mut new, shape, shape.map(|length| 2..length - 2));
        halos.finish(&mut old)?;
        for axis in 0..3 {
            for layer in [1, shape[axis] - 2] {
                diffuse(&old, &mut new, shape, rim(shape, axis, layer));
            }
        }
        std::mem::swap(&mut old, &mut new);
    }
    let seconds = began.elapsed().as_secs_f64();

    let factor = (0..3).map(|axis| 2.0 * RATE * (angle(axis).cos() - 1.0)).sum::<f64>() + 1.0;
    let distance = |at: usize| (old[at] - factor.powf(steps as f64) * wave(at)).abs();
    // Unlike `f64::max`, this order lets a NaN win, as `Max` does.
    let error = (0..old.len()).filter(is_own).map(distance).max_by(f64::total_cmp).unwrap_or(0.0);
    let (error, seconds) = grid.all_reduce(&(error, seconds), Max)?;
    assert!(error < 1e-10, "the wave is off by {error}");
    if grid.rank() == 0 {
        println!("{side}³ points on {} ranks in {seconds:.4} s: verified", grid.size());
    }
    Ok(())
}
