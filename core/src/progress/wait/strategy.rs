//! What a way of waiting is told, and what it answers.

use std::time::{Duration, Instant};

/// A way of waiting. The built-in modes are such strategies, and so is any closure `|wait: &Wait| -> WaitAction`.
///
/// A *wait* is a stretch of time in which nothing moves, so one call may hold several: a large message takes a few,
/// and any other traffic ends one too. lull polls before each question and again before each sleep, and keeps the
/// wake-up to itself, so no answer can lose a message.
///
/// A rank has one strategy, which its waiting threads ask in turn. One that panics is dropped, and the rank goes on
/// in the adaptive mode. If it calls lull, that call waits adaptively.
pub trait WaitStrategy: Send {
    /// Says what to do after a poll that has found nothing.
    fn next(&mut self, wait: &Wait) -> WaitAction;

    /// Hears that a yield, a nap or a sleep is over.
    fn paused(&mut self, wait: &Wait, pause: &Pause<'_>) {
        _ = (wait, pause);
    }

    /// Hears that the wait is over. The program goes on only once this returns.
    fn ended(&mut self, wait: &Wait, end: WaitEnd) {
        _ = (wait, end);
    }
}

impl<F: FnMut(&Wait) -> WaitAction + Send> WaitStrategy for F {
    fn next(&mut self, wait: &Wait) -> WaitAction {
        self(wait)
    }
}

impl WaitStrategy for Box<dyn WaitStrategy> {
    fn next(&mut self, wait: &Wait) -> WaitAction {
        (**self).next(wait)
    }

    fn paused(&mut self, wait: &Wait, pause: &Pause<'_>) {
        (**self).paused(wait, pause);
    }

    fn ended(&mut self, wait: &Wait, end: WaitEnd) {
        (**self).ended(wait, end);
    }
}

/// What to do before the next poll.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitAction {
    /// Keep the core.
    Poll,
    /// Offer the core to other threads.
    Yield,
    /// Sleep for this long, whatever arrives. It costs the sender nothing. A nap of over a second is taken for a
    /// `Block` with that limit.
    Nap(Duration),
    /// Sleep until something arrives, or for at most this long.
    Block(Option<Duration>),
}

impl WaitAction {
    const LONGEST_NAP: Duration = Duration::from_secs(1);
    /// No clock overflows with it.
    const LONGEST_LIMIT: Duration = Duration::from_secs(86_400);

    /// What the engine makes of it.
    pub(in crate::progress) fn bounded(self) -> Self {
        match self {
            Self::Nap(time) if time <= Self::LONGEST_NAP => self,
            Self::Nap(time) | Self::Block(Some(time)) => Self::Block(Some(time.min(Self::LONGEST_LIMIT))),
            _ => self,
        }
    }

    /// Whether the thread leaves its core idle.
    pub(in crate::progress) fn rests(self) -> bool {
        matches!(self, Self::Nap(_) | Self::Block(_))
    }
}

/// What a wait is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[repr(u8)]
pub enum WaitKind {
    /// A message, in a receive or a probe.
    Receive,
    /// The receiver of a send, or room for it.
    Send,
    /// The other ranks of a collective call.
    Collective,
    /// A call on a window.
    Window,
    /// A call on a file.
    File,
    /// Anything else, such as the end of the job.
    Other,
}

/// A wait so far.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Wait {
    /// What it is for. Where several threads wait at once, it may be that of another's.
    pub kind: WaitKind,
    /// The world rank that it depends on, if there is just one. In a collective call, that is one who is late.
    pub peer: Option<usize>,
    /// The latest reading of the clock.
    pub now: Instant,
    /// How long it has lasted.
    pub elapsed: Duration,
    /// How much of that has passed since its latest nap or sleep.
    pub awake: Duration,
    /// How often it has yielded.
    pub yields: u32,
    /// How often it has napped.
    pub naps: u32,
    /// How often it has slept.
    pub sleeps: u32,
    /// The bytes that the rank has sent and received since it started.
    pub bytes_moved: u64,
}

impl Wait {
    /// One that begins `now`, for testing a strategy.
    pub fn new(kind: WaitKind, peer: Option<usize>, now: Instant) -> Self {
        let (elapsed, awake) = Default::default();
        Self { kind, peer, now, elapsed, awake, yields: 0, naps: 0, sleeps: 0, bytes_moved: 0 }
    }

    /// Notes a reading of the clock, and gives the time since the one before.
    pub(in crate::progress) fn observe(&mut self, now: Instant) -> Duration {
        let passed = now - std::mem::replace(&mut self.now, now);
        self.elapsed += passed;
        self.awake += passed;
        passed
    }

    /// Notes a pause, whose end has been observed.
    pub(in crate::progress) fn count(&mut self, action: WaitAction) {
        let count = match action {
            WaitAction::Poll => return,
            WaitAction::Yield => &mut self.yields,
            WaitAction::Nap(_) => &mut self.naps,
            WaitAction::Block(_) => &mut self.sleeps,
        };
        *count = count.saturating_add(1);
        if action.rests() {
            self.awake = Duration::ZERO;
        }
    }
}

/// A yield, a nap or a sleep that is over.
pub struct Pause<'a> {
    /// Which it was.
    pub action: WaitAction,
    /// How long it took, which for a timer is longer than was asked.
    pub took: Duration,
    /// Whether a peer, a socket or a thread ended the sleep, and not its limit or a signal.
    pub was_woken: bool,
    #[doc(hidden)]
    pub neighbours: &'a dyn Neighbours,
}

/// What can be found out about the other threads on the caller's core.
pub trait Neighbours {
    /// Whether another rank seems to wait for it.
    fn is_core_wanted(&self) -> bool;

    /// Whether one has lost it in the middle of its own work, and would keep it again.
    fn is_rank_at_work(&self) -> bool;

    /// Whether ranks that have given it up since have had it for most of the pause.
    fn have_ranks_had_core(&self) -> bool;
}

impl Pause<'_> {
    /// Whether another rank of the job seems to wait for this thread's core.
    pub fn is_core_wanted(&self) -> bool {
        self.neighbours.is_core_wanted()
    }

    /// How the wait has ended if the next poll finds something.
    pub(in crate::progress) fn as_end(&self) -> WaitEnd {
        match self.action {
            WaitAction::Poll => WaitEnd::Polled,
            WaitAction::Yield => WaitEnd::Yielded,
            WaitAction::Nap(_) => WaitEnd::Napped,
            WaitAction::Block(_) if self.was_woken => WaitEnd::Woken,
            WaitAction::Block(_) => WaitEnd::TimedOut,
        }
    }
}

/// What a thread had last done when its wait ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[repr(u8)]
pub enum WaitEnd {
    /// It had polled, so it lost no time.
    Polled,
    /// It had yielded.
    Yielded,
    /// It had napped.
    Napped,
    /// It had slept, and was woken.
    Woken,
    /// It had slept until its limit, or a signal.
    TimedOut,
}
