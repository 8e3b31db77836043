//! A guest's way of waiting, which the host consults.

use std::time::{Duration, Instant};

use lull_core::progress::Neighbours;
use lull_core::{Pause, Wait, WaitAction, WaitEnd, WaitKind, WaitStrategy};

use crate::abi::Closure;
use crate::{carry_as, carry_enums, proxies};

#[derive(Default)]
pub enum Chosen {
    #[default]
    Default,
    OfGuest(Advice),
    OfHost(HostChoice),
}

proxies! {
    pub struct HostChoice(lull_core::Chosen);
}

/// One of the three methods of a strategy.
pub enum Event {
    Next,
    Paused { action: WaitAction, took: Duration, was_woken: bool, neighbours: Asking },
    Ended(WaitEnd),
}

/// Which of the methods of [`Neighbours`].
enum Question {
    IsCoreWanted,
    IsRankAtWork,
    HaveRanksHadCore,
}

pub struct Asking(Closure<Question, bool>);

/// A strategy. It answers only [`Event::Next`].
pub struct Advice(Closure<(Wait, Event), Option<WaitAction>>);

carry_enums! {
    Chosen { Default, OfGuest(advice: Advice), OfHost(choice: HostChoice) }
    Event {
        Next,
        Paused { action: WaitAction, took: Duration, was_woken: bool, neighbours: Asking },
        Ended(end: WaitEnd),
    }
    Question { IsCoreWanted, IsRankAtWork, HaveRanksHadCore }
}

carry_as! {
    impl for Asking as Closure<Question, bool> => Self { |it| it.0, |it| Self(it) }
    impl for Advice as Closure<(Wait, Event), Option<WaitAction>> => Self { |it| it.0, |it| Self(it) }
    // An `Instant` cannot be taken apart, so the guest reads the clock again.
    impl for Wait as (WaitKind, Option<usize>, [Duration; 2], [u32; 3], u64) => Self {
        |it| (it.kind, it.peer, [it.elapsed, it.awake], [it.yields, it.naps, it.sleeps], it.bytes_moved),
        |(kind, peer, times, counts, bytes)| {
            let mut it = Self::new(kind, peer, Instant::now());
            ([it.elapsed, it.awake], [it.yields, it.naps, it.sleeps], it.bytes_moved) = (times, counts, bytes);
            it
        },
    }
}

impl Chosen {
    pub fn custom(mut strategy: Box<dyn WaitStrategy>) -> Self {
        let advise = move |(wait, event)| {
            match event {
                Event::Next => return Some(strategy.next(&wait)),
                Event::Paused { action, took, was_woken, neighbours } => {
                    strategy.paused(&wait, &Pause { action, took, was_woken, neighbours: &neighbours });
                }
                Event::Ended(end) => strategy.ended(&wait, end),
            }
            None
        };
        // SAFETY: a strategy is `Send`, and the host calls it through `&mut`.
        Self::OfGuest(Advice(unsafe { Closure::new(advise) }))
    }

    /// For the host.
    pub(super) fn of(real: lull_core::Chosen) -> Self {
        Self::OfHost(HostChoice::of(real))
    }

    /// For the host.
    pub(super) fn into_real(self) -> lull_core::Chosen {
        match self {
            Self::Default => lull_core::Chosen::default(),
            Self::OfGuest(advice) => lull_core::Chosen::custom(Box::new(advice)),
            // SAFETY: only the host calls this.
            Self::OfHost(choice) => unsafe { choice.into_real() },
        }
    }
}

impl WaitStrategy for Advice {
    fn next(&mut self, wait: &Wait) -> WaitAction {
        self.0.call((*wait, Event::Next)).expect("a strategy answers this")
    }

    fn paused(&mut self, wait: &Wait, &Pause { action, took, was_woken, neighbours }: &Pause<'_>) {
        let answer = |question| match question {
            Question::IsCoreWanted => neighbours.is_core_wanted(),
            Question::IsRankAtWork => neighbours.is_rank_at_work(),
            Question::HaveRanksHadCore => neighbours.have_ranks_had_core(),
        };
        // SAFETY: the guest calls and drops it on this thread, before it returns.
        let neighbours = Asking(unsafe { Closure::new(answer) });
        self.0.call((*wait, Event::Paused { action, took, was_woken, neighbours }));
    }

    fn ended(&mut self, wait: &Wait, end: WaitEnd) {
        self.0.call((*wait, Event::Ended(end)));
    }
}

impl Neighbours for Asking {
    fn is_core_wanted(&self) -> bool {
        self.0.call(Question::IsCoreWanted)
    }

    fn is_rank_at_work(&self) -> bool {
        self.0.call(Question::IsRankAtWork)
    }

    fn have_ranks_had_core(&self) -> bool {
        self.0.call(Question::HaveRanksHadCore)
    }
}
