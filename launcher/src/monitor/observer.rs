//! The agent's part: answering the monitor from its host's status table.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use lull_monitor::now;
use lull_monitor::reader::{Sampler, StatusHandles};
use lull_monitor::status_table::RankStatus;
use lull_monitor::trace::Record;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use tokio::time::Instant;

use super::{HostSample, MonitorConfig, MonitorReply, MonitorRequest, Usage};
use crate::wire::{Host, Job, Rank};

/// How often the agent glances at the status table for a stall.
const GLANCE: Duration = Duration::from_millis(400);
/// The trace records that a host has room for between two samples, and the least that a rank gets.
const HOST_RECORDS: usize = 1 << 18;
const LEAST_RECORDS: usize = 1 << 12;

pub struct Observer {
    sampler: Sampler,
    config: MonitorConfig,
    started: u64,
    glance_at: Option<Instant>,
    is_stalled: bool,
}

impl Observer {
    pub fn new(job: &Job, host: Host) -> io::Result<Self> {
        let mine = (0..).zip(job.host_of_each_rank()).filter(|&(_, its)| its == host);
        let (ranks, config): (Vec<Rank>, _) = (mine.map(|(rank, _)| rank).collect(), job.monitor);
        let records = if config.trace { (HOST_RECORDS / ranks.len().max(1)).max(LEAST_RECORDS) } else { 0 };
        let sampler = Sampler::new(&job.name, ranks, records)?;
        let mut observer = Self { sampler, config, started: 0, glance_at: None, is_stalled: false };
        if config.times {
            observer.obey(MonitorRequest::Time(true));
        }
        Ok(observer)
    }

    /// Notes that the ranks are about to be started.
    pub fn start(&mut self) -> Arc<StatusHandles> {
        self.started = now();
        self.glance_at = self.config.stalls.then(|| Instant::now() + GLANCE);
        self.sampler.handles().clone()
    }

    fn statuses(&self) -> impl Iterator<Item = &RankStatus> {
        self.sampler.entries().map(|entry| entry.status)
    }

    /// Whether the ranks' last samples are needed, for the report or the end of the trace.
    fn keeps_samples(&self) -> bool {
        self.config.times || self.config.trace
    }

    /// When to [`glance`](Self::glance) next.
    pub fn deadline(&self) -> Option<Instant> {
        self.glance_at
    }

    pub fn glance(&mut self) -> Option<MonitorReply> {
        self.glance_at = Some(Instant::now() + GLANCE);
        let is_stalled = self.sampler.is_stalled();
        (std::mem::replace(&mut self.is_stalled, is_stalled) != is_stalled)
            .then_some(MonitorReply::Stalled(is_stalled))
    }

    pub fn obey(&mut self, request: MonitorRequest) -> Option<MonitorReply> {
        match request {
            MonitorRequest::Sample { samples, records } => {
                return Some(MonitorReply::Sampled(self.sample(samples, records)));
            }
            MonitorRequest::Time(wanted) => {
                self.statuses().for_each(|status| status.wants_times.store(wanted.into(), Relaxed))
            }
            MonitorRequest::Change(change) => {
                for status in self.statuses() {
                    change.wait.inspect(|mode| status.wants_mode.give(mode));
                    change.progress.inspect(|&mode| status.wants_progress.give(&[mode]));
                }
            }
        }
        None
    }

    /// Takes the last sample of a rank that has just finished. It still exists, since it waits for the agent's reply.
    pub fn hears_from(&mut self, local: usize) {
        if self.keeps_samples() && self.sampler.has_finished(local) {
            self.sampler.refresh(local);
        }
    }

    /// Notes that the rank of this local index has exited.
    pub fn note_exit(&mut self, local: usize) {
        self.sampler.note_exit(local);
    }

    /// Takes samples of ranks that are about to be killed.
    pub fn before_stop(&mut self) {
        self.sample(self.keeps_samples(), false);
    }

    /// The last reply, once no rank is left.
    pub fn end(&mut self) -> MonitorReply {
        let mut host_sample = self.sample(false, self.config.trace);
        // Other jobs may still count on these ranks.
        if self.keeps_samples() || self.sampler.samples().any(|sample| sample.wait.foreign_balance != 0) {
            host_sample.samples = self.sampler.samples().collect();
        }
        for (sample, status) in self.sampler.samples().zip(self.statuses()).filter(|_| self.config.trace) {
            if let Some(call) = status.open_call.read().filter(|call| call.began != 0) {
                host_sample
                    .records
                    .push((sample.rank, pack(&[Record { extent: host_sample.clock, ..call }])));
            }
        }
        let usage = getrusage(UsageWho::RUSAGE_CHILDREN).map(|usage| Usage {
            cpu: Duration::from_micros((usage.user_time() + usage.system_time()).num_microseconds() as u64),
            switches: (usage.voluntary_context_switches() + usage.involuntary_context_switches()) as u64,
            peak_memory: usage.max_rss() as u64 * 1024,
            counts: self.statuses().filter_map(|status| status.counts.read()).sum(),
        });
        MonitorReply::Ended(host_sample, usage.unwrap_or_default())
    }

    fn sample(&mut self, samples: bool, records: bool) -> HostSample {
        let (clock, samples) = (now(), if samples { self.sampler.refresh_all() } else { Vec::new() });
        let mut host_sample =
            HostSample { clock, started: self.started, samples, records: Vec::new(), lost: 0 };
        for (sample, entry) in
            self.sampler.samples().zip(self.sampler.entries()).filter(|_| self.config.trace)
        {
            host_sample.lost += entry.status.trace_lost.load(Relaxed);
            host_sample.records.extend(records.then(|| (sample.rank, pack(&entry.drain()))));
        }
        host_sample
    }
}

fn pack(records: &[Record]) -> Bytes {
    Bytes::copy_from_slice(bytemuck::cast_slice(records))
}
