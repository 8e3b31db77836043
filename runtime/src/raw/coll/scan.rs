//! Inclusive and exclusive scans. Costs are for p ranks and m bytes.

use super::Port;
use super::reduction::{Reduction, SLICE};
use super::registry::Scan;
use super::team::Team;
use crate::Result;

/// An exclusive scan leaves rank 0's output alone.
pub(super) async fn run<P: Port>(team: &mut Team<'_, P>, job: Reduction<'_>, inclusive: bool) -> Result<()> {
    let algorithm = team.choose(job.size(), job.is_commutative());
    for part in job.segments(SLICE) {
        match algorithm {
            Scan::Chain => chain(team, part, inclusive).await?,
            Scan::Doubling => doubling(team, part, inclusive).await?,
        }
    }
    Ok(())
}

/// p - 1 rounds, through which segments follow each other. Each rank receives and combines m bytes.
async fn chain<P: Port>(team: &mut Team<'_, P>, job: Reduction<'_>, inclusive: bool) -> Result<()> {
    let slots = job.slots(2, job.count)?;
    let mut prefix = job.input;
    if team.rank > 0 {
        team.receive(team.rank - 1, job.whole(slots.get(0))).await;
        prefix = if inclusive { job.output } else { slots.get(1) };
        job.combine(slots.get(0), job.input, prefix, job.count);
    }
    if team.rank + 1 < team.size {
        team.send(team.rank + 1, job.whole(prefix)).await;
    }
    if inclusive {
        job.copy(team, prefix, job.output, job.count);
    } else if team.rank > 0 {
        job.copy(team, slots.get(0), job.output, job.count);
    }
    Ok(())
}

/// ⌈log p⌉ rounds of m bytes, each of which doubles the run of ranks that a rank has combined.
async fn doubling<P: Port>(team: &mut Team<'_, P>, job: Reduction<'_>, inclusive: bool) -> Result<()> {
    let (rank, size) = (team.rank, team.size);
    let slots = job.slots(2, job.count)?;
    let (earlier, mut run) = (slots.get(0), job.input);
    let mut distance = 1;
    while distance < size {
        let send = (rank + distance < size).then(|| (rank + distance, job.whole(run)));
        let receive = (distance <= rank).then(|| (rank - distance, job.whole(earlier)));
        team.transfer(send.into_iter(), receive.into_iter()).await;
        if distance <= rank {
            let longer = if inclusive { job.output } else { slots.get(1) };
            job.combine(earlier, run, longer, job.count);
            run = longer;
            if !inclusive && distance == 1 {
                job.copy(team, earlier, job.output, job.count);
            } else if !inclusive {
                job.combine(earlier, job.output, job.output, job.count);
            }
        }
        distance *= 2;
    }
    if inclusive {
        job.copy(team, run, job.output, job.count);
    }
    Ok(())
}
