//! The text that `--report` prints.

#![forbid(unsafe_code)]

mod diagnosis;
mod history;
#[cfg(test)]
mod recorded;

use lull_core::WaitMode;
use lull_monitor::status_table::activity;

use super::RankSample;
use crate::text::{self, seconds};
use crate::wire::Job;
pub use history::History;

/// A larger job shows only this many ranks: half that waited least, and half that waited most.
const ROWS: usize = 64;

/// A rank's row in the second table.
fn counters(&RankSample { rank, mode, counts, .. }: &RankSample) -> Vec<String> {
    let numbers =
        [counts.polls, counts.yields, counts.naps, counts.sleeps, counts.wakeups, counts.thread_wakeups];
    let mut row = vec![rank.to_string(), WaitMode::from_words(mode).to_string()];
    row.extend(numbers.map(|number| number.to_string()));
    row.push(seconds(counts.thread_time));
    row
}

/// `launches` say when each host began to start its ranks: by its own clock, and as nanoseconds into the job.
pub fn write(job: &Job, mut history: History, samples: &[RankSample], launches: &[(u64, u64)]) -> String {
    let mut shown: Vec<&RankSample> =
        samples.iter().filter(|sample| sample.activity != activity::ABSENT).collect();
    let Some(longest) = shown.iter().map(|sample| sample.breakdown.elapsed).max() else {
        return "no report: no rank got through MPI_Init in lull's library".into();
    };
    shown.sort_by_key(|sample| sample.breakdown.waiting);
    let left_out = shown.len().saturating_sub(ROWS);
    if left_out > 0 {
        shown.drain(ROWS / 2..ROWS / 2 + left_out);
    }
    shown.sort_by_key(|sample| sample.rank);

    let hosts = job.host_of_each_rank();
    let header = "rank,host,compute,poll,asleep,off core,faults,memory,messages,sent,launch,load,init";
    let rows = shown.iter().map(|sample| {
        let (breakdown, host) = (&sample.breakdown, hosts[sample.rank as usize]);
        let (started, launch) = launches[host as usize];
        vec![
            sample.rank.to_string(),
            job.host_name(host).into(),
            seconds(breakdown.elapsed.saturating_sub(breakdown.waiting)),
            seconds(breakdown.waiting.saturating_sub(breakdown.asleep)),
            seconds(breakdown.asleep),
            seconds(breakdown.off_core),
            breakdown.major_faults.to_string(),
            text::bytes(sample.process.peak_memory),
            sample.wait.messages_sent.to_string(),
            text::bytes(sample.wait.bytes_sent),
            seconds(launch),
            seconds(sample.init[0].saturating_sub(started)),
            seconds(sample.init[1].saturating_sub(sample.init[0])),
        ]
    });
    let mut lines = vec![format!("report on {} after MPI_Init", seconds(longest))];
    lines.extend(text::table(header, &["host"], rows));
    let header = "rank,mode,polls,yields,naps,sleeps,wake-ups,thread wake-ups,thread time";
    lines.extend(text::table(header, &["mode"], shown.iter().copied().map(counters)));
    lines.extend(
        (left_out > 0).then(|| format!("({left_out} ranks that waited neither least nor most are left out)")),
    );
    history.record(samples);
    lines.extend(diagnosis::sentences(&history.intervals(), &hosts, &job.hosts));
    lines.join("\n  ")
}
