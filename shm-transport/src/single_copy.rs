//! Reading a message straight out of its sender's memory, with `process_vm_readv`.
//!
//! It serves while the sender computes, and otherwise where `copy_choice` finds it quicker than the pipeline.

use std::mem::MaybeUninit;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU64, fence};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use lull_transport::RemoteKey;

use parking_lot::Mutex;

use crate::copy_choice::Way;
use crate::layout::{CELL, CELLS};
use crate::{ProcessName, Segment, ShmTransport};

/// A sender that has not started another large send for so many microseconds does more than pack them.
const COMPUTING_AFTER: u64 = 150;

fn now() -> u64 {
    crate::turns::now().as_micros() as u64
}

/// The places at which this process has given out keys.
static EXPOSED: Mutex<Vec<(Weak<Segment>, usize)>> = Mutex::new(Vec::new());

/// Makes reads with all keys that this process has given out fail, those under way included.
pub fn withdraw_keys() {
    for (segment, rank) in EXPOSED.lock().iter() {
        segment.upgrade().inspect(|segment| _ = segment.control(*rank).exposure.epoch.fetch_add(1, Release));
    }
    // So a reader that sees later stores to a buffer sees the epoch too.
    fence(SeqCst);
}

/// How a rank's memory is reached.
#[repr(C)]
pub struct Exposure {
    /// A [`ProcessName`].
    name: [AtomicU64; 3],
    /// Keys of an earlier epoch are void.
    epoch: AtomicU64,
    /// When it last gave out a key, in microseconds.
    exposed_at: AtomicU64,
}

impl ShmTransport {
    fn exposure(&self, rank: usize) -> &Exposure {
        &self.doorbell.segment.control(rank).exposure
    }

    pub(crate) fn key_of(&self, bytes: *const u8) -> RemoteKey {
        let own = self.exposure(self.doorbell.rank);
        if own.name[0].load(Relaxed) == 0 {
            EXPOSED.lock().push((Arc::downgrade(&self.doorbell.segment), self.doorbell.rank));
            // The frame that carries the key releases these.
            own.name.iter().zip(ProcessName::own().0).for_each(|(word, value)| word.store(value, Relaxed));
        }
        own.exposed_at.store(now(), Relaxed);
        RemoteKey([bytes.expose_provenance() as u64, own.epoch.load(Relaxed)])
    }

    /// Whether that sender computes.
    fn computes(&self, rank: usize) -> bool {
        self.is_peer_away(rank)
            && now().saturating_sub(self.exposure(rank).exposed_at.load(Relaxed)) > COMPUTING_AFTER
    }

    /// Says whether `into` now holds the bytes. If not, it may hold any, and they will come through the pipeline.
    pub(crate) fn read_if_quicker(
        &mut self,
        rank: usize,
        key: RemoteKey,
        into: &mut [MaybeUninit<u8>],
        is_blocked: bool,
    ) -> bool {
        if is_blocked && self.computes(rank) {
            return self.read_from(rank, key, into);
        } else if !is_blocked && into.len() > CELLS * CELL {
            // That is more than a poll would copy.
            return false;
        } else if self.inbound.copy_choice.way(into.len()) == Way::Pipeline {
            self.inbound.copy_choice.expect(into.len());
            return false;
        }
        let began = Instant::now();
        let is_whole = self.read_from(rank, key, into);
        // One that fails must lose its trial.
        self.inbound.copy_choice.record(
            Way::SingleCopy,
            into.len(),
            if is_whole { began.elapsed() } else { Duration::MAX },
        );
        is_whole
    }

    fn read_from(
        &mut self,
        rank: usize,
        RemoteKey([address, epoch]): RemoteKey,
        into: &mut [MaybeUninit<u8>],
    ) -> bool {
        let theirs = &self.doorbell.segment.control(rank).exposure;
        let is_valid = || theirs.epoch.load(Acquire) == epoch;
        let open = || ProcessName(theirs.name.each_ref().map(|word| word.load(Relaxed))).open();
        let Some(memory) = *self.senders.entry(rank).or_insert_with(open) else { return false };
        let is_read = is_valid() && memory.read(address as usize, into);
        fence(SeqCst);
        is_read && is_valid()
    }
}
