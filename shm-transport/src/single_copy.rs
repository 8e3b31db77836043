//! Reading a message straight out of its sender's memory, with `process_vm_readv`.
//!
//! It serves while the sender computes, and otherwise where `copy_choice` finds it quicker than the pipeline.

use std::mem::MaybeUninit;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU64, fence};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant, SystemTime};

use lull_transport::RemoteKey;

use nix::time::ClockId;
use parking_lot::Mutex;

use crate::copy_choice::Way;
use crate::layout::{CELL, CELLS};
use crate::{Segment, ShmTransport};

/// The most that one system call moves is just under 2 GiB.
const MOST_AT_ONCE: usize = 1 << 30;

/// A sender that has not started another large send for so many microseconds does more than pack them.
const COMPUTING_AFTER: u64 = 150;

fn now() -> u64 {
    ClockId::CLOCK_MONOTONIC.now().map_or(0, |time| Duration::from(time).as_micros() as u64)
}

/// Lies in each process's own memory. In another namespace, a sender's process id may be a stranger's.
static TOKEN: OnceLock<u64> = OnceLock::new();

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
    process: AtomicU64,
    token: AtomicU64,
    token_address: AtomicU64,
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
        if own.process.load(Relaxed) == 0 {
            let token = TOKEN.get_or_init(|| {
                std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), SystemTime::now())
            });
            EXPOSED.lock().push((Arc::downgrade(&self.doorbell.segment), self.doorbell.rank));
            own.token.store(*token, Relaxed);
            own.token_address.store(std::ptr::from_ref(token).expose_provenance() as u64, Relaxed);
            // The frame that carries the key releases these.
            own.process.store(std::process::id().into(), Relaxed);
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
        if is_whole {
            self.inbound.copy_choice.record(Way::SingleCopy, into.len(), began.elapsed());
        }
        is_whole
    }

    fn read_from(
        &mut self,
        rank: usize,
        RemoteKey([address, epoch]): RemoteKey,
        into: &mut [MaybeUninit<u8>],
    ) -> bool {
        let theirs = self.exposure(rank);
        let is_valid = || theirs.epoch.load(Acquire) == epoch;
        if !is_valid() {
            return false;
        }
        let pieces = into.chunks_mut(MOST_AT_ONCE).zip((address..).step_by(MOST_AT_ONCE));
        let outcome = pieces.into_iter().try_for_each(|(piece, address)| read(theirs, address, piece));
        fence(SeqCst);
        let is_whole = outcome.is_ok() && is_valid();
        self.is_read_refused = outcome == Err(Failure::Refused);
        is_whole
    }
}

#[derive(PartialEq)]
enum Failure {
    /// A sandbox, Yama or a namespace is in the way, and will stay so.
    Refused,
    /// The bytes are gone, or lie in pages that the kernel cannot pin.
    Unreadable,
}

fn read(theirs: &Exposure, address: u64, into: &mut [MaybeUninit<u8>]) -> Result<(), Failure> {
    const TOKEN_SIZE: usize = size_of::<u64>();
    let mut token = 0_u64;
    let span = |address: u64, iov_len| libc::iovec {
        iov_base: std::ptr::without_provenance_mut(address as usize),
        iov_len,
    };
    let remote = [span(theirs.token_address.load(Relaxed), TOKEN_SIZE), span(address, into.len())];
    let local = [
        libc::iovec { iov_base: (&raw mut token).cast(), iov_len: TOKEN_SIZE },
        libc::iovec { iov_base: into.as_mut_ptr().cast(), iov_len: into.len() },
    ];
    let process = theirs.process.load(Relaxed) as libc::pid_t;
    // SAFETY: the kernel writes only to the token and to `into`, and checks the other process's addresses.
    let count = unsafe { libc::process_vm_readv(process, local.as_ptr(), 2, remote.as_ptr(), 2, 0) };
    match usize::try_from(count) {
        _ if token != theirs.token.load(Relaxed) => Err(Failure::Refused),
        Ok(count) if count == TOKEN_SIZE + into.len() => Ok(()),
        _ => Err(Failure::Unreadable),
    }
}
