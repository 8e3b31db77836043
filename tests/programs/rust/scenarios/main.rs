//! Small jobs on the safe API that check themselves: `scenarios NAME [RANKS | FOLDER]`. Given `RANKS`, it starts them.

mod collectives;
mod endings;
mod memory;
mod messages;
mod others;
mod strategies;
mod waiting;
mod windows;

use lull_mpi::{Result, World};

type Scenario = (&'static str, fn(&World) -> Result<()>);

fn main() -> Result<()> {
    let wanted = std::env::args().nth(1).expect("usage: scenarios NAME [RANKS]");
    let all = [
        messages::ALL,
        collectives::ALL,
        waiting::ALL,
        strategies::ALL,
        memory::ALL,
        endings::ALL,
        windows::ALL,
        others::ALL,
    ]
    .concat();
    let (_, scenario) = all.into_iter().find(|(name, _)| *name == wanted).expect("no such scenario");
    let world = lull_mpi::launch(std::env::args().nth(2).and_then(|ranks| ranks.parse().ok()).unwrap_or(1))?;
    scenario(&world)?;
    if world.rank() == 0 {
        println!("{wanted}: ok");
    }
    Ok(())
}
