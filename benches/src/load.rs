//! Noticing that other work uses the cores, by looking at them between runs.

use std::io::Write;
use std::time::{Duration, Instant};

use crate::cores;

/// The kernel counts in hundredths of a second.
const LOOK: Duration = Duration::from_millis(100);
const BETWEEN_LOOKS: Duration = Duration::from_secs(4);
/// The cores' worth of other work from which a machine counts as busy.
const BUSY: f64 = 0.4;

/// How many cores were busy at each look.
#[derive(Default)]
pub struct Load {
    looks: Vec<f64>,
    looked_at: Option<Instant>,
}

impl Load {
    /// Looks, unless it just has. It warns at once the first time that the machine is busy.
    pub fn between_runs(&mut self) {
        if self.looked_at.is_some_and(|at| at.elapsed() < BETWEEN_LOOKS) {
            return;
        }
        // What the last run left the kernel to clear up is over by the second look.
        let busy = Some(look()).map(|first| if first < BUSY { first } else { first.min(look()) });
        if busy >= Some(BUSY) && self.warning().is_none() {
            let _only_advice = writeln!(
                std::io::stderr(),
                "{}lull: warning: the machine is busy with other work, which distorts the figures",
                crate::progress_bar::clearing()
            );
        }
        self.looks.extend(busy);
        self.looked_at = Some(Instant::now());
    }

    /// A sentence for the results, if the machine was ever busy.
    pub fn warning(&self) -> Option<String> {
        let busy: Vec<f64> = self.looks.iter().copied().filter(|&cores| cores >= BUSY).collect();
        let most = busy.iter().copied().reduce(f64::max)?;
        Some(format!(
            "The machine was BUSY at {} of {} checks, with other work on up to {most:.1} cores. \
             Measure again when it is quiet.",
            busy.len(),
            self.looks.len()
        ))
    }
}

fn look() -> f64 {
    let read = || std::fs::read_to_string("/proc/stat").unwrap_or_default();
    let before = read();
    std::thread::sleep(LOOK);
    busy_cores(&before, &read(), &cores::allowed().unwrap_or_default())
}

/// How many of `cores` worked between two readings of `/proc/stat`. Time that a hypervisor stole counts.
fn busy_cores(before: &str, after: &str, cores: &[usize]) -> f64 {
    let ticks = |text: &str, core| {
        let name = format!("cpu{core} ");
        let line = text.lines().find_map(|line| line.strip_prefix(&name))?;
        let ticks: Vec<f64> = line.split_whitespace().flat_map(str::parse).collect();
        let [user, nice, system, idle, disk, interrupts, soft, stolen, ..] = ticks[..] else { return None };
        Some((user + nice + system + interrupts + soft + stolen, idle + disk))
    };
    let share = |core| {
        let (before, after) = (ticks(before, core)?, ticks(after, core)?);
        let (worked, idled) = ((after.0 - before.0).max(0.0), (after.1 - before.1).max(0.0));
        Some(worked / (worked + idled).max(1.0))
    };
    cores.iter().filter_map(share).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_work_on_the_allowed_cores_counts() {
        let before = "cpu  9 9 9 9 9 9 9 9\ncpu0 50 0 7 900 3 0 0 0 0 0\ncpu1 10 0 0 40 0 0 0 0 0 0\ncpu10 0 0 0 0 0 0 0 0";
        let after = "cpu  9 9 9 9 9 9 9 9\ncpu0 50 0 7 908 5 0 0 0 0 0\ncpu1 11 2 0 45 0 0 0 2 1 0\ncpu10 9 0 1 0 0 0 0 0";
        let busy = |cores| busy_cores(before, after, cores);
        assert_eq!([busy(&[0]), busy(&[0, 1]), busy(&[1, 10, 77])], [0.0, 0.5, 1.5]);
        assert_eq!(busy_cores("", "", &[0]), 0.0);
    }

    #[test]
    fn a_quiet_machine_gets_no_warning() {
        let warning = |looks: &[f64]| Load { looks: looks.into(), looked_at: None }.warning();
        assert_eq!(warning(&[0.0, 0.2]), None);
        assert!(
            warning(&[0.0, 1.5, 0.5]).unwrap().contains("2 of 3 checks, with other work on up to 1.5 cores")
        );
    }
}
