//! The job that `chaos` harms: `victim FILE`. Rank 0 announces each phase, and every rank checks what it gets.
//!
//! Afterwards FILE holds the numbers from 0 up, as `u64`.

use std::time::{Duration, Instant};

use lull_mpi::op::Sum;
use lull_mpi::{Comm, Result};
use lull_mpiio::File;

const ROUNDS: usize = 60;
const BLOCK: usize = 500;

fn traffic(world: &Comm) -> Result<usize> {
    let (rank, size) = (world.rank(), world.size());
    let mut answer = 0;
    for round in 0..ROUNDS {
        let (to, from) = ((rank + round) % size, (rank + size - round % size) % size);
        let message = |sender| vec![(sender * ROUNDS + round) as u32; 1 << (round % 17)];
        let mut received = message(size);
        world.send_receive((&message(rank), to, 0), (&mut received, from, 0))?;
        assert!(received == message(from), "round {round} brought wrong bytes");
        answer += world.all_reduce(&(rank + 1), Sum)?;
    }
    Ok(answer / ROUNDS)
}

/// Each rank in turn computes for longest, with sends, receives and a collective in flight.
fn overlap(world: &Comm) -> Result<()> {
    let (rank, size, immediate) = (world.rank(), world.size(), world.immediate());
    for round in 0..ROUNDS / 4 {
        let (to, from) = ((rank + round) % size, (rank + size - round % size) % size);
        let message = |sender| vec![(sender * ROUNDS + round) as u32; 1 << (3 * round % 19)];
        let receive = immediate.receive::<Vec<u32>>(from, 1);
        let send = immediate.send_synchronous(message(rank), to, 1);
        let sum = immediate.all_reduce(vec![1_u32; 1 << round], Sum);
        let (began, time) = (Instant::now(), Duration::from_micros(300 * ((rank + round) % 4) as u64));
        while began.elapsed() < time {
            std::hint::spin_loop();
        }
        assert!(sum.wait()? == vec![size as u32; 1 << round], "round {round} brought wrong sums");
        assert!(receive.wait()?.0 == message(from), "round {round} brought wrong bytes");
        send.wait()?;
    }
    Ok(())
}

fn write_and_read(world: &Comm, path: &str) -> Result<()> {
    let file = File::create(world, path)?;
    let block = |round: usize, rank| {
        let first = ((round * world.size() + rank) * BLOCK) as u64;
        (8 * first, (first..).take(BLOCK).collect::<Vec<u64>>())
    };
    for round in 0..ROUNDS {
        let (offset, numbers) = block(round, world.rank());
        file.collective().write(offset, &numbers)?;
    }
    file.sync()?;
    world.barrier()?;
    file.sync()?;
    for round in 0..ROUNDS {
        let ((offset, numbers), mut found) = (block(round, round % world.size()), vec![0_u64; BLOCK]);
        file.read(offset, &mut found)?;
        assert!(found == numbers, "the file holds wrong bytes at {offset}");
    }
    file.close()
}

fn main() -> Result<()> {
    let world = lull_mpi::init()?;
    let announce = |news: &str| (world.rank() == 0).then(|| println!("{news}"));
    announce("traffic");
    let answer = traffic(&world)?;
    announce("overlap");
    overlap(&world)?;
    announce("files");
    write_and_read(&world, &std::env::args().nth(1).expect("usage: victim FILE"))?;
    announce(&format!("finalize with {answer} and {} numbers", ROUNDS * world.size() * BLOCK));
    Ok(())
}
