//! Telling a deadlock from a long wait.
//!
//! It is certain if two samples in a row find every rank in the same wait, and
//! - each says that only a packet can end that wait, and their balances show that none is in flight;
//! - none has a debugger, or a second thread that is neither [idle](super::idleness) nor an
//!   [`InternalThread`](crate::InternalThread); and
//! - each is asleep in the kernel or has polled in between, so none has yet to notice a thread's last deed.
//!
//! Packets for a rank that has exited stay in flight for ever. So once one has, only the balances of open sockets count,
//! and the last condition shows that shared memory holds nothing for the others.
//!
//! If a packet from another job could end a wait, all that is only a [`JobStall`]. Several stalls are a deadlock if their
//! balances add up to zero.

use std::time::{Duration, Instant};

use super::explanation::{HostOf, explain};
use super::{Process, RankSample};
use crate::status_table::activity;

/// How long a job stands still before the first warning. Each further one waits twice as long.
const FIRST_WARNING: Duration = Duration::from_secs(5);

/// What to tell the user.
pub enum Finding {
    /// The job can never go on.
    Certain(String),
    /// It seems so, but something might still act.
    Possible(String),
}

/// A job that only other jobs can help on.
#[derive(Clone)]
pub struct JobStall {
    /// The sum of its ranks' [foreign balances](crate::status_table::WaitSnapshot::foreign_balance).
    pub balance: u64,
    /// Why it might go on by itself after all.
    pub doubt: Option<String>,
    /// Indented lines, each after a line break.
    pub explanation: String,
}

/// Compares each sample of a stalled job with the one before.
#[derive(Default)]
pub struct Detector {
    stall: Option<Stall>,
    warnings: u32,
}

struct Stall {
    began: Instant,
    /// The latest of each rank.
    samples: Vec<RankSample>,
    /// Those since which some rank has yet to look for messages, as one that naps may not for many samples.
    earlier: Vec<RankSample>,
    is_told: bool,
    is_settled: bool,
    job_stall: Option<JobStall>,
}

impl Detector {
    /// How long to wait for the next sample of a stalled job.
    pub fn period(&self) -> Duration {
        let lasted = self.stall.as_ref().map_or(Duration::ZERO, |it| it.began.elapsed());
        (lasted / 4).clamp(Duration::from_millis(100), Duration::from_secs(10))
    }

    /// What the latest sample has shown, if the job depends on others.
    pub fn job_stall(&self) -> Option<&JobStall> {
        self.stall.as_ref()?.job_stall.as_ref()
    }

    /// Notes that the job has moved.
    pub fn reset(&mut self) {
        self.stall = None;
    }

    /// Judges the next sample of all ranks.
    pub fn judge(&mut self, samples: &[RankSample], host: HostOf<'_>) -> Option<Finding> {
        if !is_quiet(samples) {
            self.stall = None;
            return None;
        }
        let has_stood = |it: &Stall| it.samples.iter().zip(samples).all(|(old, new)| stands_still(old, new));
        let Some(stall) = self.stall.as_mut().filter(|it| has_stood(it)) else {
            let (began, samples) = (Instant::now(), samples.to_vec());
            let earlier = samples.clone();
            self.stall =
                Some(Stall { began, samples, earlier, is_told: false, is_settled: false, job_stall: None });
            return None;
        };
        stall.samples = samples.into();
        if stall.is_settled || !stall.earlier.iter().zip(samples).all(|(old, new)| is_alert(old, new)) {
            return None;
        }
        let earlier = std::mem::replace(&mut stall.earlier, samples.into());
        let (doubt, lasted) =
            (remaining(&earlier).chain(remaining(samples)).find_map(doubt), stall.began.elapsed());
        if doubt.is_none() {
            stall.is_settled = true;
        } else if stall.is_told || lasted < FIRST_WARNING * 2u32.saturating_pow(self.warnings) {
            return None;
        } else {
            (stall.is_told, self.warnings) = (true, self.warnings + 1);
        }
        let balance = sum(samples.iter().map(|sample| sample.wait.foreign_balance));
        if balance != 0 && remaining(samples).any(|sample| sample.wait.is_exposed != 0) {
            stall.job_stall = Some(JobStall { balance, doubt, explanation: explain(samples, host) });
            return None;
        }
        let Some(doubt) = doubt else {
            let explanation = explain(samples, host);
            return Some(Finding::Certain(format!(
                "deadlock: every rank waits, and no message is on its way{explanation}"
            )));
        };
        Some(Finding::Possible(format!(
            "possible deadlock: every rank has waited for {} s, and no message is on its way; the job is left \
             running, because {doubt}{}",
            lasted.as_secs(),
            explain(samples, host)
        )))
    }
}

fn remaining(samples: &[RankSample]) -> impl Iterator<Item = &RankSample> {
    samples.iter().filter(|sample| sample.has_exited == 0)
}

fn sum(balances: impl Iterator<Item = u64>) -> u64 {
    balances.fold(0, u64::wrapping_add)
}

/// Whether all ranks that remain wait for packets, and none from a rank of the job is known to be on its way.
fn is_quiet(samples: &[RankSample]) -> bool {
    let waits = || remaining(samples).map(|sample| &sample.wait);
    let is_balanced = match waits().count() {
        0 => false,
        all if all == samples.len() => {
            sum(waits().map(|it| it.balance)) == 0 && waits().all(|it| it.is_backed_up == 0)
        }
        _ => sum(waits().map(|it| it.socket_balance)) == 0,
    };
    is_balanced && remaining(samples).all(|sample| sample.is_waiting() && sample.wait.is_passive != 0)
}

fn stands_still(old: &RankSample, new: &RankSample) -> bool {
    if old.has_exited != 0 || new.has_exited != 0 {
        return old.has_exited == new.has_exited;
    }
    let parked = |process: Process| (process.others == Process::PARKED).then_some(process.switches);
    old.wait.serial == new.wait.serial
        && parked(old.process) == parked(new.process)
        && (old.breakdown.other_threads == new.breakdown.other_threads || !new.has_other_threads())
        && !new.process.is_stopped()
        && (new.activity != activity::TESTING || new.pulse != old.pulse)
}

/// Whether the rank would have noticed anything that happened before the `old` sample.
fn is_alert(old: &RankSample, new: &RankSample) -> bool {
    // A rank that the kernel does not show is in doubt anyway.
    let sleeps = new.activity == activity::ASLEEP && (new.process.is_sleeping() || new.process.threads == 0);
    sleeps || new.has_exited != 0 || new.pulse.wrapping_sub(old.pulse) > 2
}

/// Why the rank might go on even so.
fn doubt(sample: &RankSample) -> Option<String> {
    let reason = match sample.process {
        _ if sample.activity == activity::TESTING => "tests in a loop, which it may leave by itself",
        process if process.threads == 0 => "cannot be seen in /proc",
        _ if sample.has_free_threads() => "has other threads, which could act",
        process if process.debugger != 0 => "runs under a debugger",
        _ => return None,
    };
    Some(format!("rank {} {reason}", sample.rank))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sleeper(rank: u32) -> RankSample {
        let mut sample = RankSample { rank, activity: activity::ASLEEP, ..RankSample::default() };
        (sample.wait.is_passive, sample.process.threads, sample.process.state) = (1, 1, 'S'.into());
        sample
    }

    /// Whether two samples are conclusive, if `change` is made to rank 1 in those that `when` marks.
    fn is_certain(when: [bool; 2], change: fn(&mut RankSample)) -> bool {
        let mut detector = Detector::default();
        let findings = when.map(|is_changed| {
            let mut samples = [sleeper(0), sleeper(1)];
            is_changed.then(|| change(&mut samples[1]));
            detector.judge(&samples, &|_| None)
        });
        matches!(findings, [None, Some(Finding::Certain(_))])
    }

    #[test]
    fn any_way_out_in_either_sample_saves_the_job() {
        assert!(is_certain([true; 2], |_| ()));
        assert!(is_certain([true; 2], |sample| (sample.process.threads, sample.internal_threads) = (2, 1)));
        let ways_out: [fn(&mut RankSample); 9] = [
            |sample| sample.wait.is_backed_up = 1,
            |sample| sample.activity = activity::FINISHED,
            |sample| sample.wait.balance = 1,
            |sample| sample.wait.is_passive = 0,
            |sample| sample.activity = activity::RUNNING,
            |sample| sample.activity = activity::TESTING,
            |sample| sample.process.threads = 2,
            |sample| sample.process.threads = 0,
            |sample| sample.process.debugger = 7,
        ];
        for (index, change) in ways_out.into_iter().enumerate() {
            for when in [[true, false], [false, true], [true, true]] {
                assert!(!is_certain(when, change), "way {index} in {when:?}");
            }
        }
    }

    #[test]
    fn idle_threads_save_the_job_only_if_they_have_run() {
        let shut_out = |it: &mut RankSample| (it.process.threads, it.process.others) = (3, Process::SHUT_OUT);
        let parked = |it: &mut RankSample| (it.process.threads, it.process.others) = (3, Process::PARKED);
        assert!(is_certain([true; 2], shut_out) && is_certain([true; 2], parked));
        let mut detector = Detector::default();
        for switches in 0..5 {
            let mut samples = [sleeper(0), sleeper(1)];
            parked(&mut samples[1]);
            samples[1].process.switches = switches;
            assert!(detector.judge(&samples, &|_| None).is_none());
        }
    }

    #[test]
    fn a_connected_job_saves_only_those_who_wait_for_it() {
        assert!(is_certain([true; 2], |sample| sample.wait.foreign_balance = 3));
        assert!(
            !is_certain([true; 2], |sample| (sample.wait.foreign_balance, sample.wait.is_exposed) = (3, 1))
        );
    }

    #[test]
    fn packets_for_a_rank_that_has_exited_save_nobody() {
        let exit = |sample: &mut RankSample| {
            (sample.activity, sample.has_exited, sample.wait.balance) = (activity::FINISHED, 1, 5)
        };
        assert!(is_certain([true; 2], exit));
        assert!(!is_certain([false, true], exit));
    }

    #[test]
    fn a_rank_that_has_not_had_its_turn_saves_the_job() {
        assert!(!is_certain([false, true], |sample| sample.wait.serial = 1));
        assert!(!is_certain([true; 2], |sample| sample.process.state = 'R'.into()));
        assert!(!is_certain([true; 2], |sample| sample.process.state = 'T'.into()));
        assert!(!is_certain([true; 2], |sample| sample.activity = activity::POLLING));
        assert!(!is_certain([true; 2], |sample| sample.activity = activity::NAPPING));
    }

    #[test]
    fn a_rank_that_naps_is_stuck_once_it_has_looked_for_messages_however_many_samples_that_takes() {
        let mut detector = Detector::default();
        let is_stuck = |sample: &u64| {
            let napper = RankSample { activity: activity::NAPPING, pulse: sample / 4, ..sleeper(1) };
            matches!(detector.judge(&[sleeper(0), napper], &|_| None), Some(Finding::Certain(_)))
        };
        assert_eq!((0..100).find(is_stuck), Some(12));
    }
}
