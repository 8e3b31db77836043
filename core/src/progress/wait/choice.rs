//! How a rank has chosen to wait. Any thread may read or change that at any time.

use std::cell::Cell;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicU32};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use lull_monitor::OWN_STATUS;

use super::WaitStrategy;
use crate::config::settings::Settings;
use crate::config::{StageKind, WaitMode};

/// A first stage that polls for less than this would be over before the first reading of the clock.
const BLIND_POLLS: Duration = Duration::from_micros(4);

/// For so long a thread waits for its turn with the rank's strategy. Then it polls, and tries again.
const TURN: Duration = Duration::from_millis(1);

thread_local! {
    static IS_IN_STRATEGY: Cell<bool> = const { Cell::new(false) };
}

/// Whether the caller's stack holds the rank's own strategy.
pub fn is_in_strategy() -> bool {
    IS_IN_STRATEGY.get()
}

/// All that a wait needs to know of its mode before it reads the clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Opening {
    /// It polls, unless the core is shared.
    Adaptive,
    /// It polls, and never does anything else.
    Poll,
    /// It polls for a while.
    PollsFirst,
    /// Its strategy decides from the first poll on.
    Asks,
}

impl From<WaitMode> for Opening {
    #[inline]
    fn from(mode: WaitMode) -> Self {
        match mode {
            WaitMode::Adaptive | WaitMode::Predict => Self::Adaptive,
            WaitMode::Poll => Self::Poll,
            WaitMode::Stages(stages) => match stages.iter().next() {
                Some(first) if first.verb == StageKind::Poll && first.time >= Some(BLIND_POLLS) => {
                    Self::PollsFirst
                }
                _ => Self::Asks,
            },
            WaitMode::Yield | WaitMode::Block | WaitMode::Custom => Self::Asks,
        }
    }
}

/// A strategy of the program's. It is gone once it has panicked.
type Installed = Arc<parking_lot::Mutex<Option<Box<dyn WaitStrategy>>>>;

/// A rank's wait mode, and the strategy that [`WaitMode::Custom`] stands for.
#[derive(Clone, Default)]
pub struct Chosen {
    mode: WaitMode,
    strategy: Option<Installed>,
}

impl Chosen {
    /// The choice of this strategy.
    pub fn custom(strategy: Box<dyn WaitStrategy>) -> Self {
        Self { mode: WaitMode::Custom, strategy: Some(Arc::new(Some(strategy).into())) }
    }
}

#[derive(Default)]
pub struct Choice {
    opening: AtomicU8,
    /// The mode's index in [`WaitMode::ALL`], if it is there, which saves taking the lock.
    named: AtomicU8,
    /// Counts the changes.
    serial: AtomicU32,
    /// The standard library's lock allocates nothing on a C program's threads.
    chosen: Mutex<Chosen>,
    changed: Condvar,
}

impl Choice {
    pub fn new(settings: &Settings) -> Self {
        let choice = Self::default();
        choice.set_mode(settings.wait);
        choice
    }

    fn lock(&self) -> MutexGuard<'_, Chosen> {
        self.chosen.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline(always)]
    pub fn opening(&self) -> Opening {
        match self.opening.load(Relaxed) {
            0 => Opening::Adaptive,
            1 => Opening::Poll,
            2 => Opening::PollsFirst,
            _ => Opening::Asks,
        }
    }

    /// Whoever sees a serial, and then asks for the [`mode`](Self::mode), gets that one's or a later one.
    pub fn serial(&self) -> u32 {
        self.serial.load(Acquire)
    }

    #[inline]
    pub fn mode(&self) -> WaitMode {
        WaitMode::ALL.get(usize::from(self.named.load(Relaxed))).copied().unwrap_or_else(|| self.lock().mode)
    }

    pub fn set_mode(&self, mode: WaitMode) {
        let mut chosen = self.lock();
        chosen.mode =
            if mode == WaitMode::Custom && chosen.strategy.is_none() { WaitMode::Adaptive } else { mode };
        self.announce(&chosen);
    }

    /// Gives what was chosen before, so that the program's destructor runs outside the lock.
    pub fn replace(&self, new: Chosen) -> Chosen {
        let mut chosen = self.lock();
        let old = std::mem::replace(&mut *chosen, new);
        self.announce(&chosen);
        old
    }

    fn announce(&self, &Chosen { mode, .. }: &Chosen) {
        self.opening.store(Opening::from(mode) as u8, Relaxed);
        self.named
            .store(WaitMode::ALL.iter().position(|&it| it == mode).map_or(u8::MAX, |at| at as u8), Relaxed);
        self.serial.fetch_add(1, Release);
        OWN_STATUS.get().inspect(|status| status.mode.write(&mode.to_words()));
        self.changed.notify_all();
    }

    /// Sleeps for this long, or until the choice is no longer that of `serial`.
    pub fn nap(&self, time: Duration, serial: u32) {
        drop(self.changed.wait_timeout_while(self.lock(), time, |_| self.serial() == serial));
    }

    /// Calls the program's strategy, unless another thread keeps it or it is gone. The caller is outside the critical
    /// section, and afterwards looks again at what it waits for, since the strategy may have called lull.
    pub fn consult<R>(&self, call: impl FnOnce(&mut dyn WaitStrategy) -> R) -> Option<R> {
        let installed = self.lock().strategy.clone()?;
        let was_inside = IS_IN_STRATEGY.replace(true);
        let answer = installed.try_lock_for(TURN).and_then(|mut slot| {
            let answer = slot.as_mut().and_then(|strategy| contain(|| call(&mut **strategy)));
            if answer.is_none() {
                self.dismiss(&installed);
                contain(|| drop(slot.take()));
            }
            answer
        });
        // It may have been replaced meanwhile, and its destructor is the program's too.
        contain(|| drop(installed));
        IS_IN_STRATEGY.set(was_inside);
        answer
    }

    #[cold]
    fn dismiss(&self, installed: &Installed) {
        let mut chosen = self.lock();
        if chosen.strategy.take_if(|present| Arc::ptr_eq(present, installed)).is_some() {
            if chosen.mode == WaitMode::Custom {
                chosen.mode = WaitMode::Adaptive;
            }
            self.announce(&chosen);
            drop(chosen);
            let warning = b"lull: a wait strategy has panicked, so its rank goes on in the adaptive mode\n";
            let _nowhere_to_report = std::io::stderr().write_all(warning);
        }
    }
}

/// Stops a panic of the program's code. Dropping its payload could panic again.
fn contain<R>(call: impl FnOnce() -> R) -> Option<R> {
    catch_unwind(AssertUnwindSafe(call)).map_err(std::mem::forget).ok()
}
