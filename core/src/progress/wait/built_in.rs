//! The strategy of each wait mode.

use super::predict::{Forecast, Predict};
use super::{Adaptive, Wait, WaitAction, WaitStrategy};
use crate::config::{StageKind, Stages, WaitMode};

/// Gives one answer, whatever it is told.
struct Always(WaitAction);

impl WaitStrategy for Always {
    fn next(&mut self, _: &Wait) -> WaitAction {
        self.0
    }
}

/// A stage that polls or yields lasts for its time, a nap or a sleep happens once, and the last stage repeats.
impl WaitStrategy for Stages {
    fn next(&mut self, wait: &Wait) -> WaitAction {
        let (mut rests, mut awake) = (wait.naps.saturating_add(wait.sleeps), wait.awake);
        let mut action = WaitAction::Block(None);
        for stage in self.iter() {
            let time = stage.time.unwrap_or_default();
            action = match stage.verb {
                StageKind::Poll => WaitAction::Poll,
                StageKind::Yield => WaitAction::Yield,
                StageKind::Nap => WaitAction::Nap(time),
                StageKind::Block => WaitAction::Block(stage.time),
            };
            if rests > 0 {
                rests -= u32::from(action.rests());
            } else if action.rests() || awake < time {
                break;
            } else {
                awake -= time;
            }
        }
        action
    }
}

impl WaitMode {
    /// A new strategy that waits as this mode does, for one of your own to build on.
    pub fn strategy(self) -> Box<dyn WaitStrategy> {
        match self {
            Self::Adaptive | Self::Custom => Box::new(Adaptive::new(None)),
            Self::Poll => Box::new(Always(WaitAction::Poll)),
            Self::Yield => Box::new(Always(WaitAction::Yield)),
            Self::Block => Box::new(Always(WaitAction::Block(None))),
            Self::Predict => Box::new(Predict(Adaptive::new(None), Forecast::default())),
            Self::Stages(stages) => Box::new(stages),
        }
    }

    /// Lends the same, with what the rank has learnt so far.
    pub(in crate::progress) fn with_strategy<R>(
        &self,
        adaptive: &mut Adaptive,
        forecast: &mut Forecast,
        call: impl FnOnce(&mut dyn WaitStrategy) -> R,
    ) -> R {
        match *self {
            Self::Adaptive | Self::Custom => call(adaptive),
            Self::Poll => call(&mut Always(WaitAction::Poll)),
            Self::Yield => call(&mut Always(WaitAction::Yield)),
            Self::Block => call(&mut Always(WaitAction::Block(None))),
            Self::Predict => call(&mut Predict(adaptive, forecast)),
            Self::Stages(mut stages) => call(&mut stages),
        }
    }
}
