//! Whether a transfer goes on while one of its ranks computes.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use lull_mpi::op::Max;

use super::rank::{Rank, compute_for};
use crate::results::measure;
use crate::statistics::median;

const SIZE: usize = 1 << 20;
const STEPS: usize = 3;
/// By this much the rank that computes is first, so that it has surely left MPI.
const HEAD_START: Duration = Duration::from_micros(200);
/// The computation lasts at least so many times as long as the transfer.
const LEAST_RATIO: f64 = 4.0;

impl Rank {
    /// Rank 0 waits for the transfer, which rank 1 starts before it computes.
    pub(super) fn overlap(&self) -> Result<()> {
        let (mut data, mut stamp) = (vec![0; SIZE], 0);
        let mut wait = |sender, computation| {
            let mut step = |_| {
                stamp += 1;
                self.transfer(&mut data, stamp, sender, computation)
            };
            step(0)?;
            let waits = (0..STEPS).map(step).collect::<Result<Vec<_>>>()?;
            Ok::<_, anyhow::Error>(median(&waits).unwrap_or(0.0))
        };
        let alone = [wait(0, Duration::ZERO)?, wait(1, Duration::ZERO)?];
        let longest = self.world.all_reduce(&alone[0].max(alone[1]), Max)?;
        let computation = self.time.max(10 * HEAD_START).max(Duration::from_secs_f64(LEAST_RATIO * longest));
        self.say(0, measure::WAIT_INSIDE, 0, 1e6 * alone[1]);
        let roles = [
            (1, measure::WAIT_FOR_SENDER, measure::SENDER_OVERLAP),
            (0, measure::WAIT_FOR_RECEIVER, measure::RECEIVER_OVERLAP),
        ];
        for (sender, waited, overlap) in roles {
            let took = wait(sender, computation)?;
            self.say(0, waited, 0, 1e6 * took);
            self.say(
                0,
                overlap,
                0,
                100.0 * (1.0 - (took - alone[sender]) / computation.as_secs_f64()).clamp(0.0, 1.0),
            );
        }
        Ok(())
    }

    /// The seconds that this rank spends on one transfer, of which rank 1 computes for some.
    fn transfer(&self, data: &mut [u8], stamp: u8, sender: usize, computation: Duration) -> Result<f64> {
        let (is_sender, peer) = (self.world.rank() == sender, 1 - self.world.rank());
        data.fill(if is_sender { stamp } else { 0 });
        // A rank that slept in the first barrier leaves it late.
        self.world.barrier().and_then(|()| self.world.barrier())?;
        let head_start = HEAD_START.min(computation);
        compute_for(if self.is_first() { head_start } else { Duration::ZERO });
        let began = Instant::now();
        self.world.scope(|scope| {
            match is_sender {
                true => scope.send(&*data, peer, 0).map(drop)?,
                false => scope.receive_into(&mut *data, peer, 0).map(drop)?,
            }
            compute_for(if self.is_first() { Duration::ZERO } else { head_start + computation });
            Ok(())
        })?;
        let took = began.elapsed();
        ensure!(data.iter().all(|&byte| byte == stamp), "wrong data arrived");
        Ok(took.as_secs_f64())
    }
}
