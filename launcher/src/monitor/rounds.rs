//! The coordinator's part: ordering rounds of samples, one at a time, and passing on what they show.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use lull_core::config::settings::misspelling;
use lull_monitor::now;
use lull_monitor::reader::{Detector, Finding};
use tokio::sync::{mpsc, oneshot};
use tokio::task::spawn_local;
use tokio::time::Instant;

use super::clock::{Offset, WARM_UP};
use super::control::{self, Request, Snapshot, Visit};
use super::report::{self, History};
use super::trace::Trace;
use super::{HostSample, JobStall, MonitorConfig, MonitorReply, MonitorRequest, RankSample, Usage};
use crate::failure::{self, Failure};
use crate::process::until;
use crate::text;
use crate::tree::Tree;
use crate::wire::{Down, Host, Job};

/// How often trace records are fetched.
const DRAIN: Duration = Duration::from_millis(10);
/// For how long after a sample for `lull top` ranks go on timing their waits.
const AFTERGLOW: Duration = Duration::from_secs(5);

/// What the user has asked for.
pub struct Options {
    trace: Option<Trace>,
    ends_deadlocks: bool,
    began: u64,
    /// Gets what each host has used.
    pub usage: Option<std::sync::mpsc::Sender<Usage>>,
}

impl Options {
    /// Also tells the job what its agents need to know, and warns of misspelt settings.
    pub fn new(job: &mut Job, report: bool, trace: Option<&Path>) -> Result<Self> {
        let variables = job.environment.iter().chain(&job.programs[0].environment);
        let names: BTreeSet<_> = variables.clone().filter_map(|(name, _)| name.to_str()).collect();
        for warning in names.into_iter().filter_map(misspelling) {
            let _nowhere_to_report = writeln!(std::io::stderr(), "lull: {}", text::printable(&warning));
        }
        let choice =
            variables.rev().find(|(name, _)| name == "LULL_DEADLOCK").map_or(OsStr::new(""), |it| &it.1);
        let is = |word| choice.to_string_lossy().trim().eq_ignore_ascii_case(word);
        let ends_deadlocks = !is("warn");
        job.monitor = MonitorConfig { times: report, trace: trace.is_some(), stalls: !is("ignore") };
        let trace = trace.map(|path| Trace::create(path, job)).transpose().context("--trace")?;
        Ok(Self { trace, ends_deadlocks, began: now(), usage: None })
    }
}

pub enum Event {
    Due,
    Visit(Visit),
}

pub struct Monitor {
    job: Arc<Job>,
    options: Options,
    hosts: Vec<HostState>,
    /// How many hosts are stalled or have ended.
    stalled: usize,
    /// What [`Monitor::take_stall`] gave last.
    stall: Option<JobStall>,
    /// The latest of each rank. It is empty until the first is seen.
    samples: Vec<RankSample>,
    round: Option<Round>,
    rounds: u32,
    /// When the last round ended, and the last one with samples.
    round_ended: Instant,
    sampled: Instant,
    detector: Detector,
    history: Option<History>,
    visits: mpsc::UnboundedReceiver<Visit>,
    /// Those who wait for the next round.
    visitors: Vec<oneshot::Sender<Snapshot>>,
    timed_until: Option<Instant>,
}

#[derive(Clone, Copy, Default)]
struct HostState {
    offset: Offset,
    /// By its own clock.
    started: u64,
    lost: u64,
    is_stalled: bool,
    is_asked: bool,
    has_ended: bool,
}

struct Round {
    asked: u64,
    has_samples: bool,
    unanswered: usize,
    visitors: Vec<oneshot::Sender<Snapshot>>,
}

impl Monitor {
    pub fn new(job: Arc<Job>, options: Options) -> Self {
        let (sender, visits) = mpsc::unbounded_channel();
        // A job runs just as well if `lull top` cannot reach it.
        spawn_local(control::serve(sender));
        Self {
            hosts: vec![HostState::default(); job.hosts.len()],
            stalled: 0,
            stall: None,
            samples: Vec::new(),
            round: None,
            rounds: 0,
            round_ended: Instant::now(),
            sampled: Instant::now(),
            detector: Detector::default(),
            history: job.monitor.times.then(|| History::new(&job)),
            visits,
            visitors: Vec::new(),
            timed_until: None,
            options,
            job,
        }
    }

    fn have_all_exited(&self) -> bool {
        !self.samples.is_empty() && self.samples.iter().all(|sample| sample.has_exited != 0)
    }

    pub fn ends_deadlocks(&self) -> bool {
        self.options.ends_deadlocks
    }

    /// Whether only other jobs can help this one on, if that has changed.
    pub fn take_stall(&mut self) -> Option<Option<JobStall>> {
        let command = || text::command(&self.job.programs[0].command);
        let stall = self.detector.job_stall().map(|stall| JobStall::new(stall.clone(), command()));
        (std::mem::replace(&mut self.stall, stall) != self.stall).then(|| self.stall.clone())
    }

    fn samples_due(&self) -> Option<Instant> {
        let periods = [
            (!self.visitors.is_empty()).then_some(Duration::ZERO),
            (self.stalled == self.hosts.len() && !self.have_all_exited()).then(|| self.detector.period()),
        ];
        let for_history = self.history.as_ref().map(History::due);
        periods.into_iter().flatten().map(|period| self.sampled + period).chain(for_history).min()
    }

    fn round_due(&self) -> Option<Instant> {
        let needs_clocks = self.job.monitor.trace || self.job.monitor.times;
        let warm_up = (needs_clocks && self.rounds < WARM_UP).then_some(self.round_ended);
        let drain = self.job.monitor.trace.then(|| self.round_ended + DRAIN);
        let is_free = self.round.is_none() && self.hosts.iter().any(|host| !host.has_ended);
        [warm_up, drain, self.samples_due()].into_iter().flatten().min().filter(|_| is_free)
    }

    /// The next thing to [`handle`](Self::handle). Dropping the future loses nothing. Samples wait until the agents
    /// `are_up`.
    pub async fn next(&mut self, are_up: bool) -> Event {
        let due = self.round_due().into_iter().chain(self.timed_until).min().filter(|_| are_up);
        tokio::select! {
            Some(visit) = self.visits.recv() => Event::Visit(visit),
            () = until(due) => Event::Due,
        }
    }

    pub fn handle(&mut self, event: Event, tree: &Tree) {
        let (send, moment) = (|send| tree.send(&Down::Monitor(send)), Instant::now());
        match event {
            Event::Visit((Request::Describe, reply)) => drop(reply.send(self.snapshot(Vec::new()))),
            Event::Visit((request, reply)) => {
                if let Request::Change(change) = request {
                    send(MonitorRequest::Change(change));
                }
                if !self.job.monitor.times && self.timed_until.replace(moment + AFTERGLOW).is_none() {
                    send(MonitorRequest::Time(true));
                }
                self.visitors.retain(|visitor| !visitor.is_closed());
                self.visitors.push(reply);
            }
            Event::Due if self.timed_until.take_if(|until| *until <= moment).is_some() => {
                send(MonitorRequest::Time(false))
            }
            Event::Due => {
                let samples = self.samples_due().is_some_and(|due| due <= moment);
                self.hosts.iter_mut().for_each(|host| host.is_asked = !host.has_ended);
                let unanswered = self.hosts.iter().filter(|host| host.is_asked).count();
                let visitors = std::mem::take(&mut self.visitors);
                self.round = Some(Round { asked: now(), has_samples: samples, unanswered, visitors });
                send(MonitorRequest::Sample {
                    samples,
                    records: self.job.monitor.trace && self.rounds >= WARM_UP,
                });
            }
        }
    }

    /// Gives a warning to print, or the failure with which to end the job.
    pub fn hear(&mut self, host: Host, reply: MonitorReply) -> Result<Option<String>, Failure> {
        let state = &mut self.hosts[host as usize];
        let host_sample = match reply {
            MonitorReply::Stalled(is_stalled) => {
                self.stalled = self.stalled + usize::from(is_stalled) - usize::from(state.is_stalled);
                state.is_stalled = is_stalled;
                self.detector.reset();
                return Ok(None);
            }
            MonitorReply::Sampled(host_sample) => {
                let asked = self.round.as_ref().map_or(self.options.began, |round| round.asked);
                state.offset.learn(asked, host_sample.clock, now());
                host_sample
            }
            MonitorReply::Ended(host_sample, usage) => {
                // For a job that is over before its first round, this is all that is known of the clock.
                state.offset.learn(self.options.began, host_sample.clock, now());
                state.has_ended = true;
                self.stalled +=
                    usize::from(self.job.monitor.stalls && !std::mem::replace(&mut state.is_stalled, true));
                self.options.usage.iter().for_each(|sender| _ = sender.send(usage));
                host_sample
            }
        };
        let was_asked = std::mem::take(&mut state.is_asked);
        self.absorb(host, host_sample);
        let is_last = |round: &mut Round| {
            round.unanswered -= usize::from(was_asked);
            round.unanswered == 0
        };
        self.round.take_if(is_last).map_or(Ok(None), |round| self.end_round(round))
    }

    fn absorb(&mut self, host: Host, host_sample: HostSample) {
        let state = &mut self.hosts[host as usize];
        (state.started, state.lost) = (host_sample.started, host_sample.lost);
        for (rank, records) in host_sample.records {
            let since_start = |reading| state.offset.since(self.options.began, reading);
            self.options.trace.iter_mut().for_each(|trace| trace.add(rank, &records, since_start));
        }
        for sample in host_sample.samples {
            if self.samples.is_empty() {
                self.samples =
                    (0..self.job.size()).map(|rank| RankSample { rank, ..RankSample::default() }).collect();
            }
            let rank = sample.rank as usize;
            self.samples[rank] = sample;
        }
    }

    fn end_round(&mut self, round: Round) -> Result<Option<String>, Failure> {
        (self.round_ended, self.rounds) = (Instant::now(), self.rounds.saturating_add(1));
        if !round.has_samples {
            return Ok(None);
        }
        self.sampled = self.round_ended;
        round
            .visitors
            .into_iter()
            .for_each(|visitor| drop(visitor.send(self.snapshot(self.samples.clone()))));
        if let Some(history) = self.history.as_mut().filter(|history| history.due() <= self.round_ended) {
            history.record(&self.samples);
        }
        if self.stalled < self.hosts.len() {
            return Ok(None);
        }
        let hosts = self.job.host_of_each_rank();
        for (sample, &host) in self.samples.iter_mut().zip(&hosts) {
            sample.has_exited |= u64::from(self.hosts[host as usize].has_ended);
        }
        match self
            .detector
            .judge(&self.samples, &|rank| Some(self.job.host_name(hosts[rank as usize]).into()))
        {
            Some(Finding::Certain(text)) if self.options.ends_deadlocks => {
                Err(Failure::new(failure::RANK, text))
            }
            Some(Finding::Certain(text) | Finding::Possible(text)) => Ok(Some(text)),
            None => Ok(None),
        }
    }

    fn snapshot(&self, samples: Vec<RankSample>) -> Snapshot {
        let hosts =
            self.job.host_of_each_rank().into_iter().map(|host| self.job.host_name(host).into()).collect();
        let age = Duration::from_nanos(now() - self.options.began);
        Snapshot { command: text::command(&self.job.programs[0].command), age, hosts, samples }
    }

    /// What is left to say once the job has ended, or what failed.
    pub fn conclude(&mut self) -> Vec<Result<String, Failure>> {
        let report = self.history.take().map(|history| {
            let launches = self
                .hosts
                .iter()
                .map(|host| (host.started, host.offset.since(self.options.began, host.started)));
            Ok(report::write(&self.job, history, &self.samples, &launches.collect::<Vec<_>>()))
        });
        let trace = self.options.trace.take().map(|trace| {
            let lost = self.hosts.iter().map(|host| host.lost).sum();
            trace.finish(&self.samples, lost).map_err(|error| Failure::from_error(error, failure::HOST))
        });
        report.into_iter().chain(trace).collect()
    }
}
