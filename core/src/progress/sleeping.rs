//! Where threads sleep.
//!
//! With threads, one sleeps on the transports and the others on a condition variable, which that one notifies
//! whenever it gets up.

#![forbid(unsafe_code)]

use std::time::Duration;

use lull_transport::{Transport, WaitSource};

use super::{ProgressEngine, State};
use crate::sys::{AllThreads, CsGuard};

impl ProgressEngine {
    /// Sleeps for at most `limit`, unless the event count has passed `events`. If there was one, gives the state afterwards, and whether a wake-up ended it.
    pub(super) fn doze(
        &self,
        events: u64,
        limit: Option<Duration>,
    ) -> Option<(CsGuard<'_, State, AllThreads>, bool)> {
        let mut state = self.cs.enter();
        let was_woken;
        if state.has_sleeper {
            if self.events() != events {
                return None;
            }
            state.waiters += 1;
            was_woken = state.wait(&self.waiters, limit);
            state.waiters -= 1;
        } else {
            if !state.p2p.transport.arm() {
                return None;
            }
            // Arming has fenced, so `signal` either finds us armed or is seen here.
            if self.events() != events {
                state.p2p.transport.disarm();
                return None;
            }
            state.has_sleeper = true;
            let wait_set = self.wait_set();
            drop(state);
            was_woken = wait_set.wait(limit);
            state = self.cs.enter();
            state.has_sleeper = false;
            state.p2p.transport.disarm();
            if state.waiters > 0 {
                self.waiters.notify_all();
            }
        }
        Some((state, was_woken))
    }
}
