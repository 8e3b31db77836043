//! The energy that a host's processors use, by the counters in sysfs.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use lull_monitor::reader::format::printable;

/// A counter takes minutes to wrap around, so between readings this far apart it does so at most once.
pub const INTERVAL: Duration = Duration::from_secs(5);
/// The drivers in hwmon whose counters are those of a graphics card.
const GRAPHICS: [&str; 4] = ["amdgpu", "i915", "nouveau", "xe"];

/// A file of microjoules.
struct Counter {
    name: String,
    path: PathBuf,
    /// Where it wraps around, if that is known.
    range: Option<u64>,
    last: u64,
}

/// Sums counters that do not overlap.
pub struct Meter {
    counters: Vec<Counter>,
    /// Since [`Self::start`]. None once a reading was lost.
    microjoules: Option<u64>,
    read_at: Instant,
    /// Why nothing is measured.
    fault: Option<String>,
    has_moved: bool,
}

impl Meter {
    /// It measures nothing if `sysfs` has no counters, or any of them cannot be read.
    pub fn new(sysfs: &Path) -> Self {
        let mut counters = powercap(sysfs);
        let mut fault = counters.iter().find_map(|counter| counter.read().err());
        if counters.is_empty() || fault.is_some() {
            counters = hwmon(sysfs);
            fault = match counters.is_empty() {
                true => fault.or(Some("this host exposes no counter in powercap or hwmon".into())),
                false => counters.iter().find_map(|counter| counter.read().err()),
            };
        }
        counters.retain(|_| fault.is_none());
        Self { counters, microjoules: None, read_at: Instant::now(), fault, has_moved: false }
    }

    pub fn start(&mut self) {
        self.microjoules = self.read().map(|_| 0);
    }

    /// Call it at least once in an [`INTERVAL`]. It reads no file until one has passed.
    pub fn keep_up(&mut self) {
        if self.read_at.elapsed() >= INTERVAL {
            self.microjoules = self.microjoules.zip(self.read().flatten()).map(|(sum, more)| sum + more);
        }
    }

    /// The joules since [`Self::start`]. There are none from counters that stand still, as in some virtual machines.
    pub fn stop(&mut self) -> Option<f64> {
        let used = self.microjoules.take()? + self.read()??;
        self.has_moved |= used > 0;
        (used > 0).then(|| used as f64 / 1e6)
    }

    /// None if a counter cannot be read. Otherwise the microjoules since the last reading, if they are known.
    fn read(&mut self) -> Option<Option<u64>> {
        self.read_at = Instant::now();
        let mut sum = Some(0_u64);
        for counter in &mut self.counters {
            let value = counter.read().map_err(|fault| self.fault = Some(fault)).ok()?;
            let last = std::mem::replace(&mut counter.last, value);
            let wrapped = || counter.range?.checked_sub(last)?.checked_add(value);
            sum = sum.and_then(|sum| sum.checked_add(value.checked_sub(last).or_else(wrapped)?));
        }
        Some(sum)
    }

    /// A sentence on what was measured, or why nothing was.
    pub fn note(&self) -> String {
        let names = self.counters.iter().map(|it| it.name.as_str()).collect::<Vec<_>>().join(" + ");
        printable(&match &self.fault {
            _ if self.has_moved => format!("Energy is that of {names} on one host, whatever else ran there."),
            Some(fault) => format!("Energy is not measured: {fault}."),
            None => format!("Energy is not measured: the counter of {names} did not advance."),
        })
    }
}

impl Counter {
    fn read(&self) -> Result<u64, String> {
        let path = self.path.display();
        match fs::read_to_string(&self.path) {
            Ok(text) => text.trim().parse().map_err(|_| format!("{path} holds no number")),
            Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => {
                Err(format!("only root may read {path}; run as root, or have it made readable"))
            }
            Err(error) => Err(format!("cannot read {path}: {error}")),
        }
    }
}

fn word(path: PathBuf) -> Option<String> {
    Some(fs::read_to_string(path).ok()?.trim().into())
}

/// The names and paths in a folder, in order.
fn entries(folder: &Path) -> Vec<(String, PathBuf)> {
    let all = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut all: Vec<_> = all.map(|it| (it.file_name().to_string_lossy().into_owned(), it.path())).collect();
    all.sort();
    all
}

/// The packages and their memory, or else the platform. The zones of cores lie within their package's.
fn powercap(sysfs: &Path) -> Vec<Counter> {
    // `intel-rapl-mmio` counts the same packages again. AMD's are under `intel-rapl` too.
    let zones = entries(&sysfs.join("class/powercap")).into_iter().filter(|it| !it.0.contains("-mmio"));
    let counter = |(_, zone): (String, PathBuf)| {
        let range = word(zone.join("max_energy_range_uj")).and_then(|it| it.parse().ok());
        Some(Counter { name: word(zone.join("name"))?, path: zone.join("energy_uj"), range, last: 0 })
    };
    let mut counters: Vec<_> = zones.filter_map(counter).filter(|it| it.path.exists()).collect();
    let has_packages = counters.iter().any(|it| it.name.starts_with("package"));
    counters.retain(|it| match has_packages {
        true => it.name.starts_with("package") || it.name == "dram",
        false => it.name == "psys",
    });
    counters
}

/// The sockets of AMD's driver, or else the first counter, since nothing tells which others it includes.
fn hwmon(sysfs: &Path) -> Vec<Counter> {
    let mut counters = Vec::new();
    for (_, chip) in entries(&sysfs.join("class/hwmon")) {
        let Some(driver) = word(chip.join("name")).filter(|it| !GRAPHICS.contains(&it.as_str())) else {
            continue;
        };
        counters.extend(entries(&chip).into_iter().filter_map(|(file, path)| {
            let sensor = file.strip_suffix("_input").filter(|it| it.starts_with("energy"))?;
            let name = word(chip.join(format!("{sensor}_label"))).unwrap_or(format!("{driver}'s {sensor}"));
            Some(Counter { name, path, range: None, last: 0 })
        }));
    }
    let is_socket = |counter: &Counter| counter.name.starts_with("Esocket");
    match counters.iter().any(is_socket) {
        true => counters.retain(is_socket),
        false => counters.truncate(1),
    }
    counters
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A line for each file below `class`: its path and its text.
    const TWO_SOCKETS: &str = "powercap/intel-rapl/enabled 1
        powercap/intel-rapl:0/name package-0
        powercap/intel-rapl:0/energy_uj 262143000000
        powercap/intel-rapl:0/max_energy_range_uj 262143328850
        powercap/intel-rapl:0:0/name core
        powercap/intel-rapl:0:0/energy_uj 0
        powercap/intel-rapl:0:1/name dram
        powercap/intel-rapl:0:1/energy_uj 0
        powercap/intel-rapl:1/name package-1
        powercap/intel-rapl:1/energy_uj 0
        powercap/intel-rapl:2/name psys
        powercap/intel-rapl:2/energy_uj 0
        powercap/intel-rapl-mmio:0/name package-0
        powercap/intel-rapl-mmio:0/energy_uj 0";
    const SENSORS: &str = "hwmon/hwmon0/name i915
        hwmon/hwmon0/energy1_input 0
        hwmon/hwmon1/name amd_energy
        hwmon/hwmon1/energy1_label Ecore000
        hwmon/hwmon1/energy1_input 0
        hwmon/hwmon1/energy2_label Esocket0
        hwmon/hwmon1/energy2_input 5000000";

    fn lay(sysfs: &Path, files: &str) {
        for (path, text) in files.lines().filter_map(|line| line.trim().split_once(' ')) {
            let path = sysfs.join("class").join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{text}\n")).unwrap();
        }
    }

    /// What is measured while a tree goes through these changes, an interval apart.
    fn measured(tree: &str, changes: &[&str]) -> (Option<f64>, String) {
        let sysfs = tempfile::tempdir().unwrap();
        lay(sysfs.path(), tree);
        let mut meter = Meter::new(sysfs.path());
        meter.start();
        for change in changes {
            meter.read_at -= INTERVAL;
            meter.keep_up();
            lay(sysfs.path(), change);
        }
        (meter.stop(), meter.note())
    }

    #[test]
    fn each_joule_counts_once() {
        let zones = ["intel-rapl:0:0", "intel-rapl:0:1", "intel-rapl:1", "intel-rapl:2", "intel-rapl-mmio:0"];
        let change = zones.map(|zone| format!("powercap/{zone}/energy_uj 1000000\n")).concat();
        let (joules, note) = measured(&format!("{TWO_SOCKETS}\n{SENSORS}"), &[&change]);
        assert!(joules == Some(2.0) && note.contains("package-0 + dram + package-1 "), "{joules:?} {note}");
        let change =
            "hwmon/hwmon0/energy1_input 9\nhwmon/hwmon1/energy1_input 9\nhwmon/hwmon1/energy2_input 8000000";
        assert_eq!(measured(SENSORS, &[change]).0, Some(3.0));
    }

    #[test]
    fn a_counter_may_wrap_around_again_and_again() {
        let changes =
            [671_150_u64, 262_143_000_000, 671_150].map(|it| format!("powercap/intel-rapl:0/energy_uj {it}"));
        let changes = changes.each_ref().map(String::as_str);
        assert_eq!(measured(TWO_SOCKETS, &changes[..1]).0, Some(1.0));
        assert_eq!(measured(TWO_SOCKETS, &changes).0, Some(1.0 + 262_143.328_85));
        // Without a range, a counter that went back tells nothing.
        assert_eq!(measured(SENSORS, &["hwmon/hwmon1/energy2_input 7"]).0, None);
    }

    #[test]
    fn a_part_is_never_taken_for_the_whole() {
        let unreadable = TWO_SOCKETS.replace("intel-rapl:1/energy_uj", "intel-rapl:1/energy_uj/folder");
        let grows = "powercap/intel-rapl:0:1/energy_uj 5\nhwmon/hwmon1/energy2_input 6000000";
        for (tree, change, cause) in [
            ("", "", "exposes no counter"),
            (TWO_SOCKETS, "", "did not advance"),
            (&unreadable, grows, "cannot read"),
            (TWO_SOCKETS, &format!("{grows}\npowercap/intel-rapl:1/energy_uj N/A"), "holds no number"),
        ] {
            let (joules, note) = measured(tree, &[change]);
            assert!(joules.is_none() && note.contains(cause), "{joules:?} {note}");
        }
        assert_eq!(measured(&format!("{unreadable}\n{SENSORS}"), &[grows]).0, Some(1.0));
    }
}
