//! The first moments of a wait for another member of a collective area, and calls that mostly end within those.

#![forbid(unsafe_code)]

use std::pin::Pin;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use lull_monitor::OWN_STATUS;
use lull_transport::Peer;

use super::wait::{Stretch, WaitAction};
use super::{Leaver, ProgressEngine};
use crate::config::WaitMode;
use crate::p2p::Awaited;

/// The last member to arrive on a shared core polls this long for those on other cores. Yielding would only run
/// members that wait for the same thing.
const LAST_ON_CORE: Duration = Duration::from_micros(25);

/// A look in a collective area is much cheaper than a poll, and the nudge that it saves costs a message. So a blocking call
/// takes this many for each of a receive's first polls ...
const LOOKS_A_POLL: u32 = 4;
/// ... and one in the background a look for so many, which is less time than putting it aside would take.
const POLLS_A_LOOK: u32 = 2;

/// A rank that still waits after so many yields asks for a nudge.
const MOST_YIELDS: u32 = 6;

impl ProgressEngine {
    /// Looks for a moment whether a need for the peer `is_met`, as far as the wait mode polls, and says whether it is.
    #[inline(always)]
    pub(crate) fn linger(
        &self,
        peer: Peer,
        is_blocking: bool,
        is_met: impl Fn() -> bool,
        is_last_on_core: impl FnOnce() -> bool,
    ) -> bool {
        let (polls, shares_core) = {
            let (state, opening) = (self.cs.enter(), self.choice.opening());
            (state.adaptive.first_polls(opening), state.adaptive.shares_core(opening))
        };
        let looks = if is_blocking && polls > 1 { polls * LOOKS_A_POLL } else { polls / POLLS_A_LOOK };
        for look in 1..=looks {
            if is_met() {
                return true;
            }
            if is_blocking && look % (2 * LOOKS_A_POLL * LOOKS_A_POLL) == 0 {
                self.advance();
            }
            std::hint::spin_loop();
        }
        if is_blocking && shares_core && is_last_on_core() {
            let began = Instant::now();
            while !is_met() && began.elapsed() < LAST_ON_CORE {
                std::hint::spin_loop();
            }
        }
        is_met() || is_blocking && polls == 1 && self.yield_until(Awaited::Peer(peer), &is_met)
    }

    /// Yields a few times, for as long as the wait mode would. Ranks that take turns on a core then need no nudges.
    /// While the launcher wants the time of each wait, that is left to the receive.
    #[inline(never)]
    pub(super) fn yield_until(&self, awaited: Awaited, is_met: &dyn Fn() -> bool) -> bool {
        let is_timed = OWN_STATUS.get().is_some_and(|status| status.wants_times.load(Relaxed) != 0);
        if is_timed || !matches!(self.wait_mode(), WaitMode::Adaptive | WaitMode::Yield) {
            return false;
        }
        let (mut stretch, mut yields) = (Stretch::default(), 0);
        while yields < MOST_YIELDS && !is_met() {
            if yields > 0 {
                self.advance();
            }
            let mut state = self.cs.enter();
            let timed = self.time_stretch(&mut state, awaited, &mut stretch);
            if yields == 0 && state.expects_answer(awaited, self.choice.opening(), &timed.wait) {
                drop(state);
                self.spin();
            } else if state.choose(timed) == Some(WaitAction::Yield) {
                drop(state);
                self.pause(WaitAction::Yield, &|| unreachable!("a yield is no sleep"), timed);
                yields += 1;
            } else {
                break;
            }
        }
        stretch.close();
        is_met()
    }

    /// Polls the future of a call in the background. It gives messages from local peers the same moment as a collective area.
    #[inline(always)]
    pub(crate) fn poll_briefly<F: Future + ?Sized>(
        &'static self,
        mut future: Pin<&mut F>,
    ) -> Option<F::Output> {
        if let done @ Some(_) = self.poll_once(future.as_mut()) {
            return done;
        }
        let state = self.cs.enter();
        let polls = state.adaptive.first_polls(self.choice.opening()) / (2 * POLLS_A_LOOK);
        let polls = if state.p2p.transport.has_network() { 0 } else { polls };
        drop(state);
        (0..polls).find_map(|_| {
            std::hint::spin_loop();
            self.advance().then(|| self.poll_once(future.as_mut()))?
        })
    }

    /// Ends a call that has not had to wait. Even a rank that always comes last must serve its other operations.
    #[inline(always)]
    pub(crate) fn end_quick_call(&self) {
        let state = self.cs.enter();
        let is_busy = state.p2p.has_in_flight() || self.tasks.has_work();
        let must_go = self.must_go_away(&state, Leaver::Waiter);
        drop(state);
        if is_busy || must_go {
            self.advance();
            self.go_away_if_needed(Leaver::Waiter);
        }
        self.tick();
    }
}
