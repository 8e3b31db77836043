//! One rank at one moment. It is plain data, so that it can be sent as it is.

use bytemuck::{Pod, Zeroable};

use crate::status_table::{Counts, ModeWords, WaitItem, WaitSnapshot, activity};

/// What a rank's status and the kernel say of it. Fields are as in its `RankStatus`, unless said.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
#[allow(missing_docs)]
pub struct RankSample {
    pub rank: u32,
    pub internal_threads: u32,
    pub activity: u64,
    /// Not 0 if it has finished and its starter has seen it exit.
    pub has_exited: u64,
    pub pulse: u64,
    pub mode: ModeWords,
    /// The same as `mode`, unless the rank is yet to change.
    pub wants_mode: ModeWords,
    pub progress: u64,
    pub wants_progress: u64,
    pub counts: Counts,
    pub init: [u64; 2],
    pub wait: WaitSnapshot,
    pub process: Process,
    pub breakdown: TimeBreakdown,
}

impl RankSample {
    /// Whether its wait snapshot is of the wait that it is in.
    pub fn is_waiting(&self) -> bool {
        activity::is_waiting(self.activity)
    }

    /// What it waits for, the latest first.
    pub fn awaited(&self) -> impl Iterator<Item = &WaitItem> {
        self.wait.awaited.iter().filter(|item| item.kind != WaitItem::NOTHING)
    }

    /// The call of its wait snapshot.
    pub fn call(&self) -> &str {
        self.wait.call.as_str()
    }

    /// Whether a thread of the program's could act while this one waits.
    pub(super) fn has_free_threads(&self) -> bool {
        self.has_other_threads() && self.process.others == 0
    }

    pub(super) fn has_other_threads(&self) -> bool {
        self.process.threads > 1 + self.internal_threads
    }
}

/// What the kernel says of a rank.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
#[allow(missing_docs)]
pub struct Process {
    pub id: u32,
    /// None, if the kernel says nothing.
    pub threads: u32,
    /// The letter by which `ps` shows the state.
    pub state: u32,
    /// The process that traces it, or 0.
    pub debugger: u32,
    pub peak_memory: u64,
    /// What its other threads do during a wait: one of the constants, or 0 if they may be at work.
    pub others: u32,
    /// How often those have left a core, if they are parked.
    pub switches: u32,
}

impl Process {
    /// They are asleep, and have no means to call lull.
    pub(super) const SHUT_OUT: u32 = 1;
    /// They are asleep, and only one of them could wake another.
    pub(super) const PARKED: u32 = 2;

    pub(super) fn is_sleeping(&self) -> bool {
        self.state == 'S'.into()
    }

    /// Whether it waits for something other than a core.
    pub fn is_blocked(&self) -> bool {
        self.is_sleeping() || self.state == 'D'.into()
    }

    /// Whether a signal or a debugger has stopped it.
    pub fn is_stopped(&self) -> bool {
        self.state == 'T'.into() || self.state == 't'.into()
    }
}

/// Where a rank's time has gone since it initialised, in nanoseconds. Unless said, it is the initialising thread's.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
#[allow(missing_docs)]
pub struct TimeBreakdown {
    pub elapsed: u64,
    /// In waits, and how much of that was asleep and on a core.
    pub waiting: u64,
    pub asleep: u64,
    pub waiting_on_core: u64,
    pub on_core: u64,
    /// Ready to run, while its core ran something else.
    pub off_core: u64,
    /// What the process's other threads have run.
    pub other_threads: u64,
    /// For how long its control group has been held back by a CPU quota.
    pub throttled: u64,
    pub major_faults: u64,
    /// Where it last ran.
    pub core: u32,
    /// Not 0 if it is running or ready to.
    pub is_runnable: u32,
}

impl TimeBreakdown {
    /// What has been added since an earlier breakdown.
    pub fn since(&self, earlier: &Self) -> Self {
        let added = |field: fn(&Self) -> u64| field(self).saturating_sub(field(earlier));
        Self {
            elapsed: added(|it| it.elapsed),
            waiting: added(|it| it.waiting),
            asleep: added(|it| it.asleep),
            waiting_on_core: added(|it| it.waiting_on_core),
            on_core: added(|it| it.on_core),
            off_core: added(|it| it.off_core),
            other_threads: added(|it| it.other_threads),
            throttled: added(|it| it.throttled),
            major_faults: added(|it| it.major_faults),
            ..*self
        }
    }

    /// CPU time outside waits, of all threads.
    pub fn work(&self) -> u64 {
        self.on_core.saturating_sub(self.waiting_on_core) + self.other_threads
    }

    /// The time for which it neither ran, nor could have, nor slept in a wait, unless it waited for its own threads.
    pub fn blocked(&self) -> u64 {
        self.elapsed.saturating_sub(self.on_core + self.off_core + self.asleep + self.other_threads)
    }

    /// A span as a share of the elapsed time.
    pub fn share(&self, span: u64) -> f64 {
        span as f64 / self.elapsed.max(1) as f64
    }
}
