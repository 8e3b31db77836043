//! One job, from its seed to the verdict. A broken promise is a panic.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use lull_tests::{Job, Outcome, eventually, tempdir};
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::harm::{Harm, LINK_TIMEOUT, Target};
use crate::processes::Newcomers;

/// From the harm until the job has ended and its processes are gone.
const BOUND: Duration = Duration::from_secs(15);
/// The lines with which the job announces its phases. The first is there from the start.
const PHASES: [&str; 5] = ["", "traffic", "overlap", "files", "finalize"];
/// Where the hosts keep their temporary files under ssh.
const HOSTS_FOLDERS: &str = "/run/netns-lab/tmp";

#[derive(Debug)]
pub struct Trial {
    ranks: usize,
    /// With none, the ranks are on the launcher's host.
    hosts: usize,
    flags: Vec<&'static str>,
    harm: Harm,
    phase: &'static str,
    delay: Duration,
    choice: usize,
}

pub struct Ending {
    pub harm: String,
    pub has_failed: bool,
    pub after: Duration,
}

struct Mend(Harm);

impl Drop for Mend {
    fn drop(&mut self) {
        self.0.mend_links();
    }
}

fn beside(name: &str) -> PathBuf {
    env::current_exe().unwrap().with_file_name(name)
}

impl Trial {
    pub fn draw(seed: u64, is_harmed: bool, transport: Option<&'static str>) -> Self {
        let rng = &mut SmallRng::seed_from_u64(seed);
        let hosts =
            if rng.random_bool(if is_harmed { 0.7 } else { 0.3 }) { rng.random_range(2..=4) } else { 0 };
        // Logging in is what takes time, so the many calm jobs mostly go without.
        let uses_ssh = hosts > 0 && rng.random_bool(if is_harmed { 0.5 } else { 0.02 });
        let mut flags = vec!["--wait", ["adaptive", "adaptive", "block", "yield"].choose(rng).unwrap()];
        for (is_given, words) in [
            (hosts > 0 && !uses_ssh, &["--rsh", "quick-ssh"][..]),
            (hosts > 0 && rng.random_bool(0.3), &["--fanout", "1"]),
            (rng.random_bool(if is_harmed { 0.2 } else { 0.02 }), &["--stage"]),
            (rng.random_bool(0.15) || transport.is_some(), &["--transport", transport.unwrap_or("tcp")]),
            (rng.random_bool(0.1), &["--progress", "calls"]),
        ] {
            flags.extend(words.iter().filter(|_| is_given));
        }
        let phase = PHASES.choose(rng).unwrap();
        let length = match *phase {
            "" if uses_ssh => 300_000,
            "finalize" => 2_000,
            _ => 20_000,
        };
        Self {
            ranks: rng.random_range(hosts.max(2)..=8),
            harm: if is_harmed { Harm::draw(rng, hosts > 0) } else { Harm::None },
            delay: Duration::from_micros(length).mul_f64(rng.random::<f64>().powi(2)),
            choice: rng.random_range(0..840),
            hosts,
            flags,
            phase,
        }
    }

    fn job(&self, folder: &Path) -> Job {
        let (patience, hosts) =
            (LINK_TIMEOUT.as_secs().to_string(), (1..=self.hosts).map(|it| format!("node{it}")));
        let hosts = Some(hosts.collect::<Vec<_>>().join(",")).filter(|hosts| !hosts.is_empty());
        Job::command(beside("lull"))
            .flags([
                "run",
                "-n",
                &self.ranks.to_string(),
                "--launch-timeout",
                "8",
                "--link-timeout",
                &patience,
            ])
            .flags(hosts.map(|hosts| format!("--hosts={hosts}")))
            .flags(&self.flags)
            .env("LULL_LINK_TIMEOUT", patience)
            .env("TMPDIR", folder)
            .current_dir(folder)
            .arg(beside("victim"))
            .arg("numbers")
            .deadline(2 * BOUND)
    }

    pub fn run(&self) -> Ending {
        let (folder, processes) = (tempdir().unwrap(), Newcomers::from_now());
        let mut job = self.job(folder.path()).start();
        job.wait_until(|stdout, _| stdout.contains(self.phase));
        thread::sleep(self.delay);
        let mend = Mend(self.harm);
        let has_landed = self.harm.inflict(job.pid(), &processes, self.hosts.max(1), self.choice);
        let (harm, harmed_at) = (if has_landed { self.harm } else { Harm::None }, Instant::now());
        let outcome = job.finish();

        // A host that is still cut off must end its own processes. Only sshd waits for the link to return.
        let is_gone = |spared| eventually(BOUND, || processes.list().iter().all(|(_, name)| name == spared));
        assert!(is_gone("sshd"), "left running: {:?}\n{outcome}", processes.list());
        let after = harmed_at.elapsed();
        drop(mend);
        // Staging over the slowest link takes 20 s, so there the job's deadline is the bound.
        assert!(after < BOUND || matches!(harm, Harm::Delay(_)), "it took {after:?}\n{outcome}");
        self.judge(harm, &outcome, &folder.path().join("numbers"));
        let hosts_folders = fs::read_dir(HOSTS_FOLDERS).unwrap().map(|entry| entry.unwrap().path());
        let entries =
            hosts_folders.chain([folder.path().into(), "/dev/shm".into()]).flat_map(fs::read_dir).flatten();
        let files: Vec<_> =
            entries.flatten().map(|it| it.path()).filter(|it| !it.ends_with("numbers")).collect();
        files.iter().for_each(|file| _ = fs::remove_dir_all(file));
        assert!(files.is_empty(), "left behind: {files:?}\n{outcome}");
        Ending { harm: harm.title(), has_failed: outcome.status != 0, after }
    }

    fn judge(&self, harm: Harm, outcome: &Outcome, file: &Path) {
        let count = 30_000 * self.ranks as u64;
        let whole = format!(
            "traffic\noverlap\nfiles\nfinalize with {} and {count} numbers\n",
            (1..=self.ranks).sum::<usize>()
        );
        assert!(whole.starts_with(&outcome.stdout), "a wrong answer\n{outcome}");
        if outcome.status == 0 || outcome.stdout == whole {
            let is_right = fs::read(file).unwrap().into_iter().eq((0..count).flat_map(u64::to_ne_bytes));
            assert!(is_right && outcome.stdout == whole, "a wrong file or no answer\n{outcome}");
        }
        if outcome.status != 0 {
            assert!(!harm.is_bearable(), "it should have finished\n{outcome}");
            let is_named = outcome.stderr.lines().any(|it| it.starts_with("lull: ") && it.contains(" host "));
            let is_silenced = harm == Harm::Kill(Target::Launcher) && outcome.status == 137;
            let blames_program = ["panicked", "deadlock"].iter().any(|word| outcome.stderr.contains(word));
            assert!((is_named || is_silenced) && !blames_program, "the failure is not named\n{outcome}");
        }
    }
}
