//! A communicator's part in checking that its ranks make the same collective calls.

use std::sync::atomic::Ordering::Relaxed;

use bytemuck::Pod;

use super::create::buffer_of;
use super::{CollContext, Comm};
use crate::coll::{self, Blocks, CollArgs, CollTransport};
use crate::datatype::Buffer;
use crate::net::Router;
use crate::p2p::P2p;
use crate::p2p::calls::{Balance, Call, CallSignature, Digests, LogId, Suspects, explain_logs};
use crate::{Error, ErrorKind, Result};

/// That of a communicator that has made no call, and of the calls that are not checked.
pub(super) const NO_LOG: LogId = LogId::MAX;

impl Comm {
    #[inline(always)]
    pub(super) fn signature_of(&self, collective: &CollArgs) -> CallSignature {
        if self.0.inter.is_none() { collective.signature() } else { collective.signature_between_groups() }
    }

    #[inline(always)]
    pub(super) fn flow_of(&self, collective: &CollArgs, tag: u32) -> u64 {
        let is_counted = collective.is_uneven() && self.0.inter.is_none() && self.0.connections.is_empty();
        if is_counted { collective.flow(tag, self.rank(), self.size()) } else { 0 }
    }

    /// Enters a call in its log.
    #[inline(always)]
    pub(super) fn log_call(&self, call: Call, flow: u64) -> (LogId, Digests) {
        self.progress().with(
            #[inline(always)]
            |p2p| {
                let log = match self.0.log.load(Relaxed) {
                    NO_LOG => self.open_log(p2p),
                    log => log,
                };
                (log, p2p.log_call(log, call, flow))
            },
        )
    }

    #[cold]
    fn open_log(&self, p2p: &mut P2p<Router>) -> LogId {
        let (process, members) = (self.process(), self.everyone().clone());
        let freed = std::mem::take(&mut *process.freed_logs.lock());
        let log =
            p2p.open_log((self.0.context, members), (process.peer(), self.0.connections.is_empty()), freed);
        self.0.log.store(log, Relaxed);
        log
    }
}

impl Drop for super::Shared {
    /// It may happen anywhere, so the next communicator that needs a log retires this one's.
    fn drop(&mut self) {
        let log = *self.log.get_mut();
        if log != NO_LOG {
            self.process.freed_logs.lock().push(log);
        }
    }
}

impl CollContext<&Comm> {
    /// What a typed call without data does instead, so that a rank which has data does not go unnoticed.
    pub(super) async fn meet_neighbours(&self) -> Result<()> {
        let (rank, size) = (self.rank(), self.size());
        // SAFETY: the buffers are empty.
        let (send, receive) = unsafe {
            (
                self.send((rank + 1) % size, Buffer::EMPTY),
                self.receive_next((rank + size - 1) % size, Buffer::EMPTY),
            )
        };
        receive.await.and(send.await).map(drop)
    }

    /// For all ranks of the job, which have found this balance: gives the error that it shows, if any.
    pub(super) async fn audit(&self, balance: Balance) -> Result<Option<Error>> {
        if !balance.has_other_calls() {
            return Ok(balance.lost_data(self.size()).map(|cause| Error::new(ErrorKind::Truncate, cause)));
        }
        let progress = self.comm().progress();
        let mut totals = self.collect(progress.with(|p2p| p2p.log_totals())).await?.concat();
        let suspects = self.announce(Suspects::among(&mut totals).into_iter().collect()).await?.pop();
        let own = suspects.map(|suspects| progress.with(|p2p| p2p.log_for(suspects)));
        let logs = self.collect(own.unwrap_or_default()).await?;
        let pair =
            suspects.filter(|_| self.rank() == 0).map(|it| it.ranks().map(|rank| (rank, &logs[rank][..])));
        let cause = self.announce(explain_logs(pair).into_bytes()).await?;
        Ok(Some(Error::new(ErrorKind::NotSame, String::from_utf8_lossy(&cause).into_owned())))
    }

    /// Gives rank 0 each rank's list, and the others none.
    async fn collect<T: Pod + Send>(&self, mut own: Vec<T>) -> Result<Vec<Vec<T>>> {
        let lengths = self.gather_all(own.len()).await?;
        let lengths = if self.rank() == 0 { &lengths[..] } else { &[] };
        let mut lists: Vec<_> = lengths.iter().map(|&length| vec![T::zeroed(); length]).collect();
        let blocks: Vec<_> = lists.iter_mut().map(|list| buffer_of(list)).collect();
        let own = buffer_of(&mut own);
        // SAFETY: the lists outlive the call.
        unsafe { coll::gatherv(self, Some(&own), Some(Blocks::Listed(&blocks)), 0) }.await?;
        Ok(lists)
    }

    /// Gives every rank the list of rank 0.
    async fn announce<T: Pod + Send>(&self, mut list: Vec<T>) -> Result<Vec<T>> {
        let mut length = [list.len()];
        self.broadcast(&mut length, 0).await?;
        list.resize(length[0], T::zeroed());
        self.broadcast(&mut list, 0).await.map(|()| list)
    }
}
