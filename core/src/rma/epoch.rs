//! Synchronisation: fences, post-start-complete-wait, locks and flushes.

#![forbid(unsafe_code)]

use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::sync::atomic::fence;

use super::access::CompletesBy;
use super::block::Block;
use super::lock_words::{Control, LockKind, SPINS, Ticket};
use super::wire::{Opcode, Stream};
use super::{Target, Window, remote};
use crate::p2p::{Collective, Group};
use crate::progress::{Request, RequestView};
use crate::{Result, coll, fail};

/// Of the calls that need no message, one in so many makes progress and may yield, as programs spin on them.
const TICKS: u32 = 64;

/// So many of a window's barriers go by messages. Only further ones pay for setting up a shared-memory collective.
const FEW_BARRIERS: u8 = 4;

/// The access epochs that concern the whole window.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Epoch {
    /// None, or only locks on single targets.
    Closed,
    Started,
    Fenced,
    AllLocked,
    /// Like `AllLocked`, but the program has asserted that no lock is needed.
    AllNoCheck,
}

/// Why one target may be accessed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AccessState {
    Nothing,
    Started,
    Shared,
    Exclusive,
    NoCheck,
}

impl Window {
    #[inline(always)]
    fn is_in(&self, epoch: Epoch) -> bool {
        self.epoch.load(Relaxed) == epoch as u8
    }

    #[inline(always)]
    fn is_all_locked(&self) -> bool {
        self.epoch.load(Relaxed) >= Epoch::AllLocked as u8
    }

    #[inline(always)]
    fn is_locked(&self, target: &Target) -> bool {
        self.is_all_locked() || target.access.load(Relaxed) >= AccessState::Shared as u8
    }

    fn enter(&self, epoch: Epoch) {
        self.epoch.store(epoch as u8, Relaxed);
    }

    #[inline(always)]
    pub(super) fn may_access(&self, target: &Target) -> bool {
        self.epoch.load(Relaxed) >= Epoch::Fenced as u8
            || target.access.load(Relaxed) != AccessState::Nothing as u8
    }

    #[inline(always)]
    pub(super) fn check_access(&self, target: &Target, rank: usize, completes_by: CompletesBy) -> Result<()> {
        #[cold]
        fn refuse(rank: usize) -> Result<()> {
            fail!(RmaSync, "no epoch gives access to rank {rank}; first lock it, or call fence or start")
        }
        match completes_by {
            CompletesBy::Request => self.check_locked(target, rank),
            _ if self.may_access(target) => Ok(()),
            CompletesBy::Epoch => refuse(rank),
        }
    }

    #[inline(always)]
    fn check_locked(&self, target: &Target, rank: usize) -> Result<()> {
        #[cold]
        fn refuse(rank: usize) -> Result<()> {
            fail!(RmaSync, "rank {rank} is not locked, and this call belongs between a lock and its unlock")
        }
        if self.is_locked(target) { Ok(()) } else { refuse(rank) }
    }

    /// Refuses if an epoch of `start` or `lock_all` is open.
    #[inline]
    fn check_may_lock(&self) -> Result<()> {
        if self.is_in(Epoch::Started) {
            fail!(RmaSync, "the epoch that start opened is still open; complete it first");
        } else if self.is_all_locked() {
            fail!(RmaSync, "all ranks are still locked; unlock them first");
        }
        Ok(())
    }

    /// Refuses if any access epoch but a fence's is open.
    fn check_no_access(&self) -> Result<()> {
        if self.locks.load(Relaxed) > 0 {
            let rank = self.targets.iter().position(|target| self.is_locked(target)).unwrap_or(0);
            fail!(RmaSync, "rank {rank} is still locked; unlock it first");
        }
        self.check_may_lock()
    }

    fn check_no_exposure(&self) -> Result<()> {
        if self.exposure.lock().is_some() {
            fail!(RmaSync, "the epoch that post opened is still open; wait for it first");
        }
        Ok(())
    }

    /// Orders the caller's loads and stores with those of other ranks.
    #[inline]
    pub fn sync(&self) {
        fence(SeqCst);
        self.tick();
    }

    /// Notes a call that a program might spin on.
    #[inline(always)]
    pub fn tick(&self) {
        let ticks = self.ticks.load(Relaxed).wrapping_add(1);
        self.ticks.store(ticks, Relaxed);
        if ticks.is_multiple_of(TICKS) {
            self.comm().progress().test(|_| None::<()>);
        }
    }

    /// Returns once all ranks have called it, and all their accesses are complete.
    pub fn settle(&self) -> Result<()> {
        let acked = self.await_acks(&self.distant, |rank| self.request_ack(rank, None));
        let barriers = self.barriers.load(Relaxed);
        self.barriers.store(barriers.saturating_add(1), Relaxed);
        if barriers < FEW_BARRIERS {
            return self
                .comm()
                .progress()
                .block_on(coll::barrier(&self.comm().call(Collective::Fence)))
                .and(acked);
        }
        self.comm().barrier().and(acked)
    }

    /// Ends an epoch on all ranks, and opens the next unless this `is_last`.
    pub fn fence(&self, is_last: bool) -> Result<()> {
        self.check_no_access().and_then(|()| self.check_no_exposure())?;
        self.enter(if is_last { Epoch::Closed } else { Epoch::Fenced });
        self.settle()
    }

    /// Refuses while an epoch is open that would keep the window from being freed.
    pub fn check_idle(&self) -> Result<()> {
        self.check_no_access().and_then(|()| self.check_no_exposure())
    }

    /// Waits until no rank uses the window any more, and ends it. Epochs that are open are not looked at.
    pub fn free(self) -> Result<()> {
        let settled = self.settle();
        remote::revoke(self.comm(), self.key);
        drop(self.command(self.comm().rank(), Opcode::Stop));
        let handler = self.handler.lock().take();
        handler.map(Request::wait);
        self.shared.anchors.lock().clear();
        drop(self.shared.lease.lock().take());
        if settled.is_ok() {
            self.shared.block.lock().take().into_iter().for_each(Block::retire);
        }
        settled
    }

    fn ranks_of(&self, group: &Group) -> Result<Vec<usize>> {
        let rank_of = |(index, peer)| match self.comm().group().rank_of(peer) {
            Some(rank) => Ok(rank),
            None => fail!(Group, "rank {index} of the group is not in the window"),
        };
        group.peers().enumerate().map(rank_of).collect()
    }

    /// Opens the caller's memory to `origins`. If `is_nocheck`, none has called `start` yet, and all say so too.
    pub fn post(&self, origins: &Group, is_nocheck: bool) -> Result<()> {
        let origins = self.check_no_exposure().and_then(|()| self.ranks_of(origins))?;
        *self.exposure.lock() = Some(origins.len());
        if !is_nocheck {
            origins.into_iter().for_each(|rank| drop(Stream::Posts.send_copy(self.comm(), rank, &[])));
        }
        Ok(())
    }

    /// Waits until `targets` have posted, unless `is_nocheck`, and opens an epoch of access to them.
    pub fn start(&self, targets: &Group, is_nocheck: bool) -> Result<()> {
        let ranks = self.check_no_access().and_then(|()| self.ranks_of(targets))?;
        for &rank in &ranks {
            if !is_nocheck {
                Stream::Posts.take(self.comm(), Some(rank));
            }
            self.targets[rank].access.store(AccessState::Started as u8, Relaxed);
        }
        *self.started.lock() = ranks;
        self.enter(Epoch::Started);
        Ok(())
    }

    /// Ends the epoch that [`start`](Self::start) opened.
    pub fn complete(&self) -> Result<()> {
        if !self.is_in(Epoch::Started) {
            fail!(RmaSync, "there is no epoch to complete; call start first");
        }
        self.enter(Epoch::Closed);
        let ranks = std::mem::take(&mut *self.started.lock());
        let acked = self.await_acks(&ranks, |rank| self.ask_before_completion(rank));
        for rank in ranks {
            self.targets[rank].access.store(AccessState::Nothing as u8, Relaxed);
            self.announce_completion(rank);
        }
        acked
    }

    /// Ends the epoch that [`post`](Self::post) opened if all its origins have completed, which it awaits if it
    /// `may_wait`. Says whether it did.
    pub fn end_exposure(&self, may_wait: bool) -> Result<bool> {
        let Some(mut origins) = *self.exposure.lock() else {
            fail!(RmaSync, "there is no epoch to wait for; call post first")
        };
        self.tick();
        while origins > 0 && (may_wait || Stream::Completions.has_message(self.comm())) {
            Stream::Completions.take(self.comm(), None);
            origins -= 1;
        }
        *self.exposure.lock() = (origins > 0).then_some(origins);
        Ok(origins == 0)
    }

    /// Waits for a rank's lock, whatever the epoch.
    #[inline]
    pub fn acquire(&self, rank: usize, kind: LockKind) -> Result<()> {
        match self.target(rank)?.words {
            Some(control) => {
                let ticket = control.queue_for(kind);
                if !control.is_granted(ticket) {
                    self.await_turn(control, ticket);
                }
            }
            None => {
                let _call = self.comm().progress().begin_call();
                let grant = Stream::Grants.expect(self.comm(), rank);
                drop(self.command(
                    rank,
                    if kind == LockKind::Shared { Opcode::LockShared } else { Opcode::LockExclusive },
                ));
                // The target only passes the lock on. The wait is for its holder, who may be any rank.
                self.comm().progress().wait_until(|requests| requests.is_done(&grant).then_some(()));
                grant.wait();
            }
        }
        Ok(())
    }

    #[cold]
    fn await_turn(&self, control: Control, ticket: Ticket) {
        if !(0..SPINS).inspect(|_| std::hint::spin_loop()).any(|_| control.is_granted(ticket)) {
            let _watch = self.shared.control.watch();
            let check = |_: &RequestView<'_>| {
                control.is_granted_or_watched(ticket, self.shared.local_rank).then_some(())
            };
            self.comm().progress().wait_until(check);
        }
    }

    /// Completes the accesses to a rank, and gives back the lock that [`acquire`](Self::acquire) took.
    #[inline]
    pub fn release(&self, rank: usize, kind: LockKind) -> Result<()> {
        let target = self.target(rank)?;
        let Some(control) = target.words else {
            let opcode =
                if kind == LockKind::Shared { Opcode::UnlockShared } else { Opcode::UnlockExclusive };
            return self.await_acks(&[rank], |rank| self.request_ack(rank, Some(opcode)));
        };
        let flushed = self.complete_at(target, rank);
        match control.release(kind) {
            0 => self.tick(),
            local_ranks => wait_all(self.shared.wake(local_ranks)),
        }
        flushed
    }

    /// Opens an epoch of access to one rank. If `is_nocheck`, no lock conflicts, and none is taken.
    #[inline]
    pub fn lock(&self, rank: usize, kind: LockKind, is_nocheck: bool) -> Result<()> {
        let target = self.check_may_lock().and_then(|()| self.target(rank))?;
        let access = match kind {
            _ if is_nocheck => AccessState::NoCheck,
            LockKind::Shared => AccessState::Shared,
            LockKind::Exclusive => AccessState::Exclusive,
        };
        if target.access.compare_exchange(AccessState::Nothing as u8, access as u8, Relaxed, Relaxed).is_err()
        {
            fail!(RmaSync, "rank {rank} is locked already; unlock it first");
        }
        self.enter(Epoch::Closed);
        self.locks.fetch_add(1, Relaxed);
        if is_nocheck { Ok(()) } else { self.acquire(rank, kind) }
    }

    /// Ends the epoch that [`lock`](Self::lock) opened.
    #[inline]
    pub fn unlock(&self, rank: usize) -> Result<()> {
        let target = self.target(rank)?;
        let released = match target.access.load(Relaxed) {
            access if access == AccessState::Shared as u8 => self.release(rank, LockKind::Shared),
            access if access == AccessState::Exclusive as u8 => self.release(rank, LockKind::Exclusive),
            access if access == AccessState::NoCheck as u8 => self.flush(rank),
            _ => fail!(RmaSync, "rank {rank} has no lock of its own to unlock"),
        };
        target.access.store(AccessState::Nothing as u8, Relaxed);
        self.locks.fetch_sub(1, Relaxed);
        released
    }

    /// Opens an epoch of shared access to all ranks.
    pub fn lock_all(&self, is_nocheck: bool) -> Result<()> {
        self.check_no_access()?;
        if !is_nocheck {
            // In order, or two callers could each queue behind a writer that waits for the other.
            (0..self.ranks()).try_for_each(|rank| self.acquire(rank, LockKind::Shared))?;
        }
        self.enter(if is_nocheck { Epoch::AllNoCheck } else { Epoch::AllLocked });
        Ok(())
    }

    /// Ends the epoch that [`lock_all`](Self::lock_all) opened.
    pub fn unlock_all(&self) -> Result<()> {
        if !self.is_all_locked() {
            fail!(RmaSync, "the ranks have not been locked all together");
        }
        let unlock = self.is_in(Epoch::AllLocked).then_some(Opcode::UnlockShared);
        self.enter(Epoch::Closed);
        self.sync();
        let is_local = |rank: usize| self.targets[rank].words.is_some();
        let acked =
            self.await_acks(&self.distant, |rank| self.request_ack(rank, unlock.filter(|_| !is_local(rank))));
        for rank in (0..self.ranks()).filter(|&rank| unlock.is_some() && is_local(rank)) {
            self.release(rank, LockKind::Shared)?;
        }
        acked
    }

    /// Completes the accesses to a locked rank, at both ends.
    #[inline(always)]
    pub fn flush(&self, rank: usize) -> Result<()> {
        let target = self.target(rank)?;
        self.check_locked(target, rank)?;
        self.sync();
        self.complete_at(target, rank)
    }

    #[inline(always)]
    fn complete_at(&self, target: &Target, rank: usize) -> Result<()> {
        if target.control.is_some() {
            Ok(())
        } else {
            self.await_acks(&[rank], |rank| self.request_ack(rank, None))
        }
    }

    /// Completes the accesses to a locked rank, at the origin.
    #[inline(always)]
    pub fn flush_local(&self, rank: usize) -> Result<()> {
        let target = self.target(rank)?;
        self.check_locked(target, rank)?;
        fence(Acquire);
        self.tick();
        if target.control.is_some() {
            Ok(())
        } else {
            self.await_acks(&[rank], |rank| self.ask_for_buffers(rank))
        }
    }

    /// Completes the accesses to all locked ranks: at both ends, unless it `is_local`.
    #[inline]
    pub fn flush_all(&self, is_local: bool) -> Result<()> {
        if !self.is_all_locked() && self.locks.load(Relaxed) == 0 {
            fail!(RmaSync, "no rank is locked, and this call belongs between a lock and its unlock");
        }
        self.sync();
        if self.distant.is_empty() {
            return Ok(());
        }
        let ask = |rank| if is_local { self.ask_for_buffers(rank) } else { self.request_ack(rank, None) };
        self.await_acks(&self.distant, ask)
    }
}

fn wait_all(requests: Vec<Request>) {
    requests.into_iter().for_each(|request| _ = request.wait());
}
