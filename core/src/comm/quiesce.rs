//! The barrier of an ending, which also completes every message that has a receive.

use super::{CollContext, Comm};
use crate::coll::{self, CollTransport, Reduction};
use crate::datatype::Predefined;
use crate::op::{Builtin, Op};
use crate::p2p::calls::{Balance, Collective};
use crate::progress::Request;
use crate::{Error, Result};

#[repr(C)]
struct Sums {
    /// How many processes have sends or receives in progress.
    busy: u64,
    balance: Balance,
}

impl CollContext<&Comm> {
    /// Returns once all processes have made this call, and every message between them that has matched a receive has
    /// arrived whole. What never matches keeps nobody waiting.
    /// It gives the sum of their balances.
    async fn quiesce(&self, own: Balance) -> Result<Balance> {
        let process = self.comm().process();
        let mut sums = Sums { busy: process.progress().with(|p2p| p2p.has_transfers()).into(), balance: own };
        let (add, words) =
            (Op::builtin(Builtin::Sum).bind(&Predefined::Uint64.into())?, (&raw mut sums).cast());
        let job = Reduction::new(words, words, size_of::<Sums>() / size_of::<u64>(), &add);
        // SAFETY: the sums are so many words, and outlive the call.
        unsafe { coll::allreduce(self, job) }.await?;
        if sums.busy == 0 {
            return Ok(sums.balance);
        }
        // All receives are posted by now. The first answer follows a peer's acceptances, and the second its reading
        // of the data that they asked for.
        for _ in 0..2 {
            let ping = |rank| {
                Request::new(
                    process.progress(),
                    process.progress().with(|p2p| p2p.ping(self.peer(rank))),
                    None,
                )
            };
            for answer in (0..self.size()).map(ping).collect::<Vec<_>>() {
                answer.await.into_result()?;
            }
        }
        coll::barrier(self).await.map(|()| sums.balance)
    }

    /// The same for all ranks of the job. If each `is_done` with collectives, it gives any mismatch that none has noticed.
    pub(crate) async fn meet_to_finalize(self, is_done: bool) -> Result<Option<Error>> {
        let progress = self.comm().progress();
        if is_done && !progress.has_tasks() {
            progress.with(|p2p| p2p.close_logs());
        }
        let own = if is_done { progress.with(|p2p| p2p.balance()) } else { Balance::UNSETTLED };
        let balance = self.quiesce(own).await?;
        Box::pin(self.audit(balance)).await
    }
}

impl Comm {
    /// Waits until all its processes have called it, and completes the messages between them that have receives.
    pub async fn quiesce(&self) -> Result<()> {
        self.call_everyone(Collective::Disconnect).quiesce(Balance::UNSETTLED).await.map(drop)
    }
}
