//! Choosing how a rank waits, by the program's calls or by `lull top`.

#![forbid(unsafe_code)]

use lull_monitor::OWN_STATUS;
use lull_monitor::status_table::RankStatus;

use super::{Chosen, Counters, ProgressEngine};
use crate::config::{ProgressMode, WaitMode};

impl ProgressEngine {
    /// How this rank waits.
    #[inline]
    pub fn wait_mode(&self) -> WaitMode {
        self.choice.mode()
    }

    /// Changes how this rank waits, waits in progress included. Any thread may call it.
    pub fn set_wait_mode(&self, mode: WaitMode) {
        self.choice.set_mode(mode);
        self.signal();
    }

    /// Changes both the mode and the program's strategy, and gives what they were.
    pub fn replace_wait_choice(&self, chosen: Chosen) -> Chosen {
        let earlier = self.choice.replace(chosen);
        self.signal();
        earlier
    }

    /// How this rank has waited so far.
    pub fn counters(&self) -> Counters {
        self.cs.enter().counters
    }

    /// Takes on the modes that `lull top` has asked for. The caller is outside the critical section.
    #[inline]
    pub(super) fn obey_launcher(&self) {
        if let Some(status) = OWN_STATUS.get().filter(|status| status.has_orders()) {
            self.take_orders(status);
        }
    }

    #[cold]
    fn take_orders(&self, status: &RankStatus) {
        if let Some(words) = status.wants_mode.take() {
            self.set_wait_mode(WaitMode::from_words(words));
        }
        if let Some(&mode) = status.wants_progress.take().and_then(|[at]| ProgressMode::ALL.get(at as usize))
        {
            self.set_progress_mode(mode);
        }
    }
}
