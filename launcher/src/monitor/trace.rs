//! Writing a timeline in Chrome's JSON format, which Perfetto opens even if the end is missing.

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use lull_monitor::status_table::activity;
use lull_monitor::trace::{Record, Waited};
use serde_json::json;

use super::RankSample;
use crate::wire::{Job, Rank};

/// The format's version follows.
const OPENING: &str = r#"[{"ph":"M","name":"lull_trace","pid":0,"args":{"version":"#;

pub struct Trace {
    path: PathBuf,
    file: BufWriter<File>,
    size: u64,
    events: u64,
    /// When the latest call ended.
    end: u64,
    error: Option<io::Error>,
}

impl Trace {
    /// A file that holds anything but a trace is refused: after `--trace` without a name, it is the user's program.
    pub fn create(path: &Path, job: &Job) -> Result<Self> {
        let mut opening = Vec::new();
        if path.is_file() {
            File::open(path).and_then(|file| file.take(OPENING.len() as u64).read_to_end(&mut opening))?;
        }
        ensure!(
            OPENING.as_bytes().starts_with(&opening),
            "{} exists and is no trace; name another file",
            path.display()
        );
        let file =
            BufWriter::new(File::create(path).with_context(|| format!("cannot create {}", path.display()))?);
        let mut trace =
            Self { path: path.into(), file, size: job.size().into(), events: 0, end: 0, error: None };
        write!(trace.file, "{OPENING}1}}}}")?;
        for (rank, host) in (0..).zip(job.host_of_each_rank()) {
            let name = format!("rank {rank} on {}", job.host_name(host));
            for (key, args) in
                [("process_name", json!({"name": name})), ("process_sort_index", json!({"sort_index": rank}))]
            {
                write!(trace.file, ",\n{}", json!({"ph": "M", "name": key, "pid": rank + 1, "args": args}))?;
            }
        }
        // An agent is forked with a copy of the buffer.
        trace.file.flush().with_context(|| format!("cannot write {}", path.display()))?;
        Ok(trace)
    }

    /// Adds a rank's records. `since_start` converts its host's times.
    pub fn add(&mut self, rank: Rank, records: &[u8], since_start: impl Fn(u64) -> u64) {
        if self.error.is_none() {
            let mut records = records.chunks_exact(size_of::<Record>()).map(bytemuck::pod_read_unaligned);
            let written = records.try_for_each(|record| self.write(rank.into(), &record, &since_start));
            self.error = written.and_then(|()| self.file.flush()).err();
        }
    }

    fn write(&mut self, rank: u64, record: &Record, since_start: impl Fn(u64) -> u64) -> io::Result<()> {
        self.events += 1;
        let (process, file) = (rank + 1, &mut self.file);
        let thread = process + u64::from(record.thread) * self.size;
        let began = since_start(record.began);
        write!(file, ",\n{{\"pid\":{process},\"tid\":{thread},\"ts\":{},", Microseconds(began))?;
        let (phase, from, to) = match record.kind {
            Record::SENT => (r#""s""#, rank, record.peer.into()),
            Record::RECEIVED => (r#""f","bp":"e""#, record.peer.into(), rank),
            _ => {
                let duration = Microseconds(record.extent.saturating_sub(record.began));
                self.end = self.end.max(began + duration.0);
                if record.waited != Waited::default() {
                    let Waited { polls, yields, naps, sleeps, wakeups } = record.waited;
                    write!(
                        file,
                        r#""args":{{"polls":{polls},"yields":{yields},"naps":{naps},"sleeps":{sleeps},"wakeups":{wakeups}}},"#
                    )?;
                }
                return write!(file, r#""ph":"X","dur":{duration},"name":{}}}"#, json!(record.call.as_str()));
            }
        };
        let id = (from * self.size + to) << 32 | u64::from(record.number);
        write!(
            file,
            r#""ph":{phase},"cat":"mpi","name":"message","id":"{id:#x}","args":{{"from":{from},"to":{to},"bytes":{}}}}}"#,
            record.extent
        )
    }

    /// Marks the end of each rank's track with its counters.
    fn write_counters(&mut self, samples: &[RankSample]) -> io::Result<()> {
        for RankSample { rank, counts, .. } in samples.iter().filter(|it| it.activity != activity::ABSENT) {
            let args = json!({
                "polls": counts.polls, "yields": counts.yields, "naps": counts.naps, "sleeps": counts.sleeps,
                "wakeups": counts.wakeups, "waiting_ns": counts.waiting,
                "thread_wakeups": counts.thread_wakeups, "thread_time_ns": counts.thread_time,
            });
            let (process, end) = (rank + 1, Microseconds(self.end));
            write!(self.file, ",\n{{\"pid\":{process},\"tid\":{process},\"ts\":{end},")?;
            write!(self.file, r#""ph":"i","name":"counters","args":{args}}}"#)?;
            self.events += 1;
        }
        Ok(())
    }

    /// Ends the file, and says what it holds, given the ranks' last `samples` and how many records were `lost`.
    pub fn finish(mut self, samples: &[RankSample], lost: u64) -> Result<String> {
        let ended = self.error.take().map_or_else(|| self.write_counters(samples), Err);
        let ended = ended.and_then(|()| writeln!(self.file, "\n]")).and_then(|()| self.file.flush());
        ended.with_context(|| format!("cannot write {}", self.path.display()))?;
        let lost = if lost > 0 { format!("; {lost} more came too fast to be kept") } else { String::new() };
        Ok(format!("{} holds {} events for Perfetto{lost}", self.path.display(), self.events))
    }
}

/// Nanoseconds, in the format's unit.
struct Microseconds(u64);

impl std::fmt::Display for Microseconds {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}
