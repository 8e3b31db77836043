//! Making a host's status table, and taking samples of the ranks on it.

use std::io;
use std::os::fd::BorrowedFd;
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::sync::{Arc, OnceLock};

use super::idleness::Threads;
use super::kernel::Thread;
use super::{Process, RankSample, TimeBreakdown};
use crate::now;
use crate::status_table::{self, RankEntry, RankStatus, StatusTable, activity};
use crate::waking::interrupt_sleep;

/// The status table, as those who start ranks need it.
pub struct StatusHandles {
    table: StatusTable,
    job: String,
    /// The number under which ranks inherit the descriptor, once one has been started.
    number: OnceLock<i32>,
}

impl StatusHandles {
    /// What each rank must inherit.
    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.table.descriptor()
    }

    /// The variable for the rank of this local index. All ranks inherit the descriptor under one `number`.
    pub fn variable(&self, local: usize, number: i32) -> (&'static str, String) {
        (status_table::VARIABLE, self.table.address(local, *self.number.get_or_init(|| number), &self.job))
    }
}

/// The reader of one host's status table.
pub struct Sampler {
    handles: Arc<StatusHandles>,
    ranks: Vec<SampledRank>,
    /// The sum of the ranks' serials at the last glance, if all were waiting.
    serials: Option<u64>,
}

struct SampledRank {
    thread: Option<Thread>,
    /// The latest sample, which stays once the rank has finished or gone.
    sample: RankSample,
}

impl Sampler {
    /// For these `ranks` of the `job`, each with room for so many trace records.
    pub fn new(job: &str, ranks: impl IntoIterator<Item = u32>, records: usize) -> io::Result<Self> {
        let unsampled =
            |rank| SampledRank { thread: None, sample: RankSample { rank, ..RankSample::default() } };
        let ranks: Vec<_> = ranks.into_iter().map(unsampled).collect();
        let handles = StatusHandles {
            table: StatusTable::new(ranks.len(), records)?,
            job: job.into(),
            number: OnceLock::new(),
        };
        Ok(Self { handles: Arc::new(handles), ranks, serials: None })
    }

    /// What the ranks must be given.
    pub fn handles(&self) -> &Arc<StatusHandles> {
        &self.handles
    }

    /// How many it has.
    pub fn ranks(&self) -> usize {
        self.ranks.len()
    }

    /// Each rank's, in order.
    pub fn entries(&self) -> impl Iterator<Item = RankEntry<'_>> {
        (0..self.ranks()).map(|local| self.handles.table.entry(local))
    }

    /// Each rank's latest.
    pub fn samples(&self) -> impl Iterator<Item = RankSample> {
        self.ranks.iter().map(|rank| rank.sample)
    }

    /// Whether the rank of this local index has left the job.
    pub fn has_finished(&self, local: usize) -> bool {
        local < self.ranks()
            && self.handles.table.entry(local).status.activity.load(Acquire) == activity::FINISHED
    }

    /// Notes that the process of the rank of this local index has exited.
    pub fn note_exit(&mut self, local: usize) {
        if self.has_finished(local) {
            let sample = &mut self.ranks[local].sample;
            read_status(self.handles.table.entry(local).status, sample);
            sample.has_exited = 1;
        }
    }

    /// Whether all ranks have exited or are in the waits that they were in at the last call. It asks the kernel nothing.
    pub fn is_stalled(&mut self) -> bool {
        let serial = |status: &RankStatus| {
            may_be_stuck(status.activity.load(Acquire)).then_some(())?;
            status.snapshot.read().filter(|wait| wait.is_passive != 0).map(|it| it.serial)
        };
        let serials = (self.entries().zip(&self.ranks).filter(|(_, rank)| rank.sample.has_exited == 0))
            .try_fold(0, |sum: u64, (entry, _)| Some(sum.wrapping_add(serial(entry.status)?)));
        std::mem::replace(&mut self.serials, serials) == serials && serials.is_some()
    }

    /// Takes a new sample of each rank.
    pub fn refresh_all(&mut self) -> Vec<RankSample> {
        (0..self.ranks()).map(|local| self.refresh(local)).collect()
    }

    /// Takes a new sample of the rank of this local index.
    pub fn refresh(&mut self, local: usize) -> RankSample {
        let (status, SampledRank { thread, sample }) =
            (self.handles.table.entry(local).status, &mut self.ranks[local]);
        let (seen, id) = (status.activity.load(Acquire), status.thread.load(Relaxed));
        if seen == activity::ABSENT || seen == activity::FINISHED && sample.activity == seen {
            return *sample;
        }
        if thread.as_ref().is_none_or(|thread| thread.id != id) {
            let (name, value) = self.handles.variable(local, 0);
            *thread = Thread::find(id, &format!("{name}={value}"));
        }
        // The kernel comes first: a rank whose wait is unchanged afterwards was in that wait when the kernel spoke.
        let mut kernel = thread.as_mut().and_then(Thread::read);
        if let Some((process, _)) = kernel.as_mut().filter(|(it, _)| it.threads > 1 && may_be_stuck(seen)) {
            (process.others, process.switches) = judge_others(status, id, seen).unwrap_or_default();
        }
        read_status(status, sample);
        if sample.activity == activity::DELEGATED {
            let is_parked = kernel.is_some_and(|(process, _)| process.others == Process::PARKED);
            sample.activity =
                if is_parked && seen == sample.activity { activity::ASLEEP } else { activity::RUNNING };
        }
        if kernel.is_none() && thread.is_some() {
            sample.process.threads = 0;
        } else {
            let (process, breakdown) = kernel.unwrap_or_default();
            (sample.process, sample.breakdown) =
                (process, complete(breakdown, status).unwrap_or(sample.breakdown));
            // A rank that was just falling asleep at one sample is woken at the next.
            if status.has_orders() && process.id != 0 {
                let _it_obeys_later =
                    interrupt_sleep(process.id, status.doorbell.each_ref().map(|it| it.load(Relaxed)));
            }
        }
        *sample
    }
}

fn may_be_stuck(seen: u64) -> bool {
    activity::is_waiting(seen) || seen == activity::DELEGATED
}

/// [`Process::others`] and [`Process::switches`], for a rank whose initialising thread has this id.
fn judge_others(status: &RankStatus, id: u64, seen: u64) -> Option<(u32, u32)> {
    let mut ignored: Vec<_> = status.internal_ids.iter().map(|it| it.load(SeqCst)).collect();
    ignored.extend((seen != activity::DELEGATED).then_some(id));
    let threads = Threads::beside(id)?;
    if status.snapshot.read()?.is_confined != 0 {
        return threads.are_asleep(&ignored).then_some((Process::SHUT_OUT, 0));
    }
    Some((Process::PARKED, threads.switches_if_parked(&ignored, status.leader.load(SeqCst))? as u32))
}

fn read_status(status: &RankStatus, sample: &mut RankSample) {
    let (activity, wait) = (status.activity.load(Acquire), status.snapshot.read());
    let (mode, progress) = (status.mode.read().unwrap_or(sample.mode), status.progress.load(Relaxed));
    *sample = RankSample {
        internal_threads: status.internal_threads.load(SeqCst) as u32,
        // A rank that is in the middle of writing a snapshot is doing something.
        activity: if wait.is_some() { activity } else { activity::RUNNING },
        pulse: status.pulse.load(Relaxed),
        mode,
        wants_mode: status.wants_mode.peek().unwrap_or(mode),
        progress,
        wants_progress: status.wants_progress.peek().map_or(progress, |[wanted]| wanted),
        counts: status.counts.read().unwrap_or(sample.counts),
        init: status.init.each_ref().map(|time| time.load(Relaxed)),
        wait: wait.unwrap_or(sample.wait),
        ..*sample
    };
}

/// Adds the rank's part to the kernel's, and counts both from the end of initialisation.
fn complete(kernel: TimeBreakdown, status: &RankStatus) -> Option<TimeBreakdown> {
    let (times, at_init, now) = (status.times.read()?, status.schedule_at_init.read()?, now());
    let open = |since: u64, now: u64| if since == 0 { 0 } else { now.saturating_sub(since) };
    Some(TimeBreakdown {
        elapsed: open(status.init[1].load(Relaxed), now),
        waiting: times.waiting + open(times.waiting_since, now),
        asleep: times.asleep + open(times.asleep_since, now),
        waiting_on_core: times.waiting_cpu + open(times.waiting_cpu_since, kernel.on_core),
        on_core: kernel.on_core.saturating_sub(at_init.on_core),
        off_core: kernel.off_core.saturating_sub(at_init.off_core),
        ..kernel
    })
}
