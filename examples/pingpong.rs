//! Times messages between ranks 0 and 1 in each wait mode: `lull run -n 2 --example pingpong`.

use std::time::Instant;

use lull_mpi::{Comm, Result, WaitMode};

const SIZES: [usize; 5] = [8, 256, 4 << 10, 64 << 10, 4 << 20];

fn main() -> Result<()> {
    let world = lull_mpi::init()?;
    if world.size() < 2 {
        eprintln!("pingpong needs two ranks: lull run -n 2 --example pingpong");
        std::process::exit(2);
    }
    if world.rank() > 1 {
        return Ok(());
    }
    if world.rank() == 0 {
        println!("{:<10}{:>10}{:>14}{:>10}{:>10}", "mode", "bytes", "one way, µs", "GB/s", "sleeps");
    }
    for &mode in WaitMode::ALL {
        for size in SIZES {
            let sleeps_before = world.counters().sleeps;
            let seconds = world.with_wait_mode(mode, || one_way(&world, size))?;
            let (rate, sleeps) = (size as f64 / seconds / 1e9, world.counters().sleeps - sleeps_before);
            if world.rank() == 0 {
                println!("{mode:<10}{size:>10}{:>14.3}{rate:>10.2}{sleeps:>10}", seconds * 1e6);
            }
        }
    }
    Ok(())
}

/// Seconds for one message of `size` bytes. Rounds double until a batch lasts 20 ms.
fn one_way(comm: &Comm, size: usize) -> Result<f64> {
    let (other, mut message) = (1 - comm.rank(), vec![0_u8; size]);
    let mut rounds = 1;
    loop {
        let start = Instant::now();
        for round in 0..rounds {
            if comm.rank() == 0 {
                message[size - 1] = round as u8;
                comm.send(&message, other, 0)?;
                comm.receive_into(&mut message, other, 0)?;
                assert_eq!(message[size - 1], !(round as u8));
            } else {
                comm.receive_into(&mut message, other, 0)?;
                message[size - 1] ^= 0xff;
                comm.send(&message, other, 0)?;
            }
        }
        let (ours, mut theirs) = (start.elapsed().as_secs_f64(), 0.0);
        comm.send_receive((&ours, other, 1), (&mut theirs, other, 1))?;
        if ours.min(theirs) > 0.02 {
            return Ok(ours / f64::from(2 * rounds));
        }
        rounds *= 2;
    }
}
