//! Waiting for a round of a shared-memory collective to fill.

#![forbid(unsafe_code)]

use std::time::{Duration, Instant};

use lull_shm_transport::{SharesMemory, ShmColl};
use lull_transport::Peer;

use super::{Interest, Leaver, ProgressEngine};
use crate::p2p::matching::Envelope;

/// The last member to arrive on a shared core polls this long for those on other cores. Yielding would only run
/// members that wait for the same thing.
const LAST_ON_CORE: Duration = Duration::from_micros(25);

impl ProgressEngine {
    /// Waits, in the rank's wait mode, until all members have begun the round that this one has.
    ///
    /// `share` is what the round adds to the traffic counts. `name` gives a member's peer, and the call's envelope.
    #[inline(always)]
    pub(crate) fn await_round(
        &self,
        shm_coll: &mut ShmColl,
        share: u64,
        name: impl Fn(usize) -> (Option<Peer>, Envelope),
    ) {
        // Even a rank that always comes last must serve its other operations.
        self.advance();
        self.tick();
        let (mut state, opening) = (self.cs.enter(), self.choice.opening());
        state.p2p.count_round(share);
        let (polls, shares_core) = (state.adaptive.first_polls(opening), state.adaptive.shares_core(opening));
        self.leave_last(state, false, Leaver::Waiter);
        for _ in 0..polls {
            if shm_coll.is_full() {
                return shm_coll.wake_members();
            }
            std::hint::spin_loop();
        }
        self.await_members(shm_coll, shares_core, share, &name);
    }

    #[inline(never)]
    fn await_members(
        &self,
        shm_coll: &mut ShmColl,
        shares_core: bool,
        share: u64,
        name: &dyn Fn(usize) -> (Option<Peer>, Envelope),
    ) {
        if shares_core && !shm_coll.awaits_own_core() {
            let began = Instant::now();
            while !shm_coll.is_full() && began.elapsed() < LAST_ON_CORE {
                std::hint::spin_loop();
            }
        }
        let (absent, call) = name(shm_coll.first_absent());
        self.with(|p2p| {
            p2p.begin_shm_round(share, absent, call);
            p2p.transport.watch(shm_coll);
        });
        if shm_coll.is_full() {
            shm_coll.wake_members();
        }
        let id = shm_coll.id();
        // Each absent member that comes waits for one that is still absent, so one stands for all.
        self.wait_on(absent, &|| Interest::Round(id), |p2p| {
            let is_full = shm_coll.is_full();
            if !is_full && p2p.transport.may_lose_peers() {
                p2p.abort_if_exited(name(shm_coll.first_absent()).0);
            }
            is_full.then(|| {
                p2p.end_shm_round(share);
                p2p.transport.unwatch(shm_coll);
            })
        });
    }
}
