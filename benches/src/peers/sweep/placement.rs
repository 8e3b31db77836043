//! Whether the two cores share a cache. A hypervisor may change that at any time, and with it every MPI's times.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Instant;

use anyhow::Result;

use crate::cores;

/// A line takes less within one chiplet, and more between two.
const BORDER_NANOS: u32 = 135;
const TRIPS: u32 = 200;
const BATCHES: u32 = 15;

#[derive(Clone, Copy, PartialEq)]
pub enum Placement {
    Near,
    Far,
}

impl Placement {
    pub const BOTH: [Self; 2] = [Self::Near, Self::Far];

    pub fn title(placement: Option<Self>) -> &'static str {
        placement.map_or("mixed", |it| if it == Self::Near { "near" } else { "far" })
    }

    /// From the times of a line before a measurement and after it. None if the cores moved meanwhile.
    pub fn of(line: [u32; 2]) -> Option<Self> {
        let [before, after] = line.map(|nanos| if nanos < BORDER_NANOS { Self::Near } else { Self::Far });
        (before == after).then_some(before)
    }
}

/// The nanoseconds in which a cache line reaches the other core, in the fastest of some batches.
pub fn time_line() -> Result<u32> {
    let (cores, turn) = (cores::allowed()?, AtomicU32::new(0));
    let play = |side: u32| {
        // The other side waits for this one, so it plays even if it cannot move.
        let moved = cores::confine_to(&cores[side as usize..][..1]);
        let batch = |batch| {
            let start = Instant::now();
            for trip in batch * TRIPS..(batch + 1) * TRIPS {
                while turn.load(Relaxed) != 2 * trip + side {}
                turn.store(2 * trip + side + 1, Relaxed);
            }
            (start.elapsed() / (2 * TRIPS)).subsec_nanos()
        };
        let fastest = (0..BATCHES).map(batch).fold(u32::MAX, u32::min);
        moved.map(|()| fastest)
    };
    let [first, second] = thread::scope(|scope| {
        [0, 1]
            .map(|side| scope.spawn(move || play(side)))
            .map(|it| it.join().expect("playing does not panic"))
    });
    Ok(first?.max(second?))
}
