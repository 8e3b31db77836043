//! What `/proc` and the control groups say of a rank.

use std::fs;
use std::path::PathBuf;

use super::{Process, TimeBreakdown};
use crate::{Schedule, control_group};

/// The unit of CPU times in `/proc`, in nanoseconds.
const TICK: u64 = 10_000_000;

/// The thread that initialised a rank.
pub struct Thread {
    pub id: u64,
    folder: String,
    /// The `cpu.stat` of each control group above it, and their throttled time when first seen.
    quotas: Vec<PathBuf>,
    throttled_before: u64,
    /// Other threads' time is known only to a tick, so it is kept from wavering.
    other_threads: u64,
}

impl Thread {
    /// `variable` is in the rank's environment. Without it, the id is from another PID namespace.
    pub fn find(id: u64, variable: &str) -> Option<Self> {
        let environment = fs::read(format!("/proc/{id}/environ")).ok()?;
        environment.split(|&byte| byte == 0).find(|entry| *entry == variable.as_bytes())?;
        let quotas = quota_files(id);
        let throttled_before = throttled(&quotas);
        Some(Self { id, folder: format!("/proc/{id}/task/{id}"), quotas, throttled_before, other_threads: 0 })
    }

    /// The process, and the kernel's part of the breakdown since the thread began.
    pub fn read(&mut self) -> Option<(Process, TimeBreakdown)> {
        let status = fs::read_to_string(format!("{}/status", self.folder)).ok()?;
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.id)).ok()?;
        // These follow the name, which may hold anything. They are numbered as in proc(5).
        let fields: Vec<&str> = stat.rsplit_once(") ")?.1.split(' ').collect();
        let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
        let state = fields[0].chars().next()?;
        let process = Process {
            id: value(&status, "Tgid:")? as u32,
            threads: value(&status, "Threads:")? as u32,
            state: state.into(),
            debugger: value(&status, "TracerPid:")? as u32,
            peak_memory: value(&status, "VmHWM:")? * 1024,
            ..Process::default()
        };
        let Schedule { on_core, off_core } = Schedule::read(&self.folder).unwrap_or_default();
        let others = ((field(14)? + field(15)?) * TICK).saturating_sub(on_core);
        if others > self.other_threads + 2 * TICK {
            self.other_threads = others;
        }
        let breakdown = TimeBreakdown {
            on_core,
            off_core,
            other_threads: self.other_threads,
            throttled: throttled(&self.quotas).saturating_sub(self.throttled_before),
            major_faults: field(12)?,
            core: field(39)? as u32,
            is_runnable: (state == 'R').into(),
            ..TimeBreakdown::default()
        };
        Some((process, breakdown))
    }
}

/// The number that follows `key` at the start of a line.
pub(super) fn value(text: &str, key: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(key)?.split_whitespace().next()?.parse().ok())
}

/// The files that count the throttling of a process.
fn quota_files(id: u64) -> Vec<PathBuf> {
    let files =
        control_group::folders(&id.to_string(), "cpu").into_iter().map(|folder| folder.join("cpu.stat"));
    let has_quota =
        |file: &PathBuf| fs::read_to_string(file).is_ok_and(|text| value(&text, "nr_periods") > Some(0));
    files.filter(has_quota).collect()
}

fn throttled(files: &[PathBuf]) -> u64 {
    let nanoseconds =
        |text: String| value(&text, "throttled_usec").map(|it| it * 1000).or(value(&text, "throttled_time"));
    files.iter().flat_map(fs::read_to_string).filter_map(nanoseconds).sum()
}
