//! Solves the heat equation on a square whose edges stay cold, and checks the result against the exact solution:
//! `lull run -n 4 --example heat`. With `--checkpoint` and `--restart`, it goes on from where another run stopped.

mod checkpoint;
mod tile;

use std::error::Error;
use std::f64::consts::PI;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use lull_mpi::Comm;
use lull_mpi::op::Max;

use checkpoint::Checkpoint;
use tile::Tile;

/// The time step as a multiple of the squared spacing. The method is stable up to 0.25.
const COURANT: f64 = 0.2;

/// Solves the heat equation on the unit square, and checks the result.
#[derive(Parser)]
struct Options {
    /// Points along each side
    #[arg(long, default_value_t = 512, value_parser = clap::value_parser!(u32).range(16..))]
    size: u32,
    /// Time steps, counting those before a restart
    #[arg(long, default_value_t = 4000)]
    steps: u32,
    /// Save the grid in this file at the end
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
    /// Save it every so many steps as well
    #[arg(long, value_name = "STEPS", requires = "checkpoint")]
    every: Option<NonZeroU32>,
    /// Go on from a checkpoint, which any number of ranks may have written
    #[arg(long, value_name = "FILE", conflicts_with = "size")]
    restart: Option<PathBuf>,
}

/// Two standing waves that each decay at their own rate. They are unlike along x and y, so that a halo sent the
/// wrong way shows.
fn exact(x: f64, y: f64, time: f64) -> f64 {
    let wave =
        |m: f64, n: f64| (m * PI * x).sin() * (n * PI * y).sin() * (-(m * m + n * n) * PI * PI * time).exp();
    wave(1.0, 1.0) + 0.5 * wave(2.0, 3.0)
}

fn main() -> lull_mpi::Result<ExitCode> {
    let options = Options::parse();
    let world = lull_mpi::init()?;
    solve(&world, &options).or_else(|error| {
        eprintln!("heat: {error}");
        Ok(ExitCode::FAILURE)
    })
}

fn solve(world: &Comm, options: &Options) -> Result<ExitCode, Box<dyn Error>> {
    let restart = options.restart.as_ref().map(|path| Checkpoint::open(world, path)).transpose()?;
    let (size, first_step) = restart.as_ref().map_or((options.size, 0), |saved| (saved.size, saved.step));
    let steps = options.steps;
    if first_step > steps {
        return Err(format!("the checkpoint is of step {first_step}, which is past --steps {steps}").into());
    }
    let spacing = 1.0 / f64::from(size + 1);
    let end = f64::from(steps) * COURANT * spacing * spacing;
    let Some(mut tile) = Tile::new(world, size as usize) else {
        return Err(format!("{size} points a side are too few for {} ranks", world.size()).into());
    };
    let at = |row: usize, column: usize, time| {
        exact((column + 1) as f64 * spacing, (row + 1) as f64 * spacing, time)
    };
    match restart {
        Some(saved) => saved.load(&mut tile)?,
        None => tile.points_mut().for_each(|(row, column, value)| *value = at(row, column, 0.0)),
    }
    let save = |tile: &mut Tile, step| {
        options.checkpoint.as_ref().map_or(Ok(()), |path| checkpoint::save(world, path, tile, size, step))
    };

    let start = Instant::now();
    for step in first_step..steps {
        if step > first_step && options.every.is_some_and(|every| step % every == 0) {
            save(&mut tile, step)?;
        }
        tile.exchange_halo(world)?;
        tile.step(COURANT);
    }
    let seconds = start.elapsed().as_secs_f64();
    save(&mut tile, steps)?;

    let errors = tile.points_mut().map(|(row, column, value)| (*value - at(row, column, end)).abs());
    let error = world.all_reduce(
        &errors.map(|error| if error.is_nan() { f64::INFINITY } else { error }).fold(0.0, f64::max),
        Max,
    )?;
    // The method is of second order, and its error stays below half of this.
    let is_right = error < 2.0 * spacing * spacing;
    if world.rank() == 0 {
        let verdict = if is_right { "verified" } else { "WRONG" };
        println!("heat: {size} × {size} points, {steps} steps, {} ranks, {seconds:.2} s", world.size());
        println!("heat: {verdict}: the largest error against the exact solution is {error:.3e}");
    }
    Ok(if is_right || world.rank() != 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
