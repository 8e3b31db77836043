//! A job that keeps running until the test lets it go.

use std::fs;
use std::net::SocketAddr;
use std::time::Duration;

use nix::unistd::Pid;

use crate::{Job, Outcome, Running, TempDir, program, tempdir};

/// What the ranks of a [`Lingering`] job do meanwhile.
#[derive(Clone, Copy)]
pub enum Pastime {
    /// They reduce again and again.
    Talking,
    /// They wait for rank 0, which is outside MPI.
    Waiting,
}

/// A running job whose ranks have all talked once.
pub struct Lingering {
    /// The job, for a test that expects it to end by itself.
    pub job: Running,
    /// Each rank's process.
    pub ranks: Vec<Pid>,
    folder: TempDir,
}

impl Lingering {
    /// Starts it with the flags that `configure` adds.
    pub fn start(size: usize, pastime: Pastime, configure: impl FnOnce(Job) -> Job) -> Self {
        Self::start_as(configure(Job::new(size, program("linger"))), size, pastime)
    }

    /// Starts it through another launcher, whose flags ask for `size` ranks.
    pub fn start_under(launcher: Job, size: usize, pastime: Pastime) -> Self {
        Self::start_as(launcher.arg(program("linger")), size, pastime)
    }

    fn start_as(job: Job, size: usize, pastime: Pastime) -> Self {
        let folder = tempdir().expect("a temporary folder");
        let pastime = match pastime {
            Pastime::Talking => "talking",
            Pastime::Waiting => "waiting",
        };
        let mut job = job.arg(pastime).arg(folder.path().join("over")).start();
        let mut ranks = vec![Pid::from_raw(0); size];
        for line in job.wait_for_lines(size) {
            let numbers: Vec<i32> = line.split(' ').map(|word| word.parse().expect("a number")).collect();
            ranks[numbers[0] as usize] = Pid::from_raw(numbers[1]);
        }
        Self { job, ranks, folder }
    }

    /// Whether all ranks but the first, which holds them up, come to sleep without ever waking.
    pub fn falls_asleep(&self) -> bool {
        let activity = || -> Vec<_> {
            let time = |pid| fs::read_to_string(format!("/proc/{pid}/stat")).expect("the process is ours");
            self.ranks[1..]
                .iter()
                .map(|&pid| (time(pid), status_number(pid, "voluntary_ctxt_switches")))
                .collect()
        };
        crate::eventually(Duration::from_secs(60), || {
            let before = activity();
            std::thread::sleep(Duration::from_millis(700));
            activity() == before && before.iter().all(|(stat, _)| stat.contains(") S "))
        })
    }

    /// Has every pair of ranks exchange a checked message, and waits for the end.
    #[track_caller]
    pub fn release(self) -> Outcome {
        fs::write(self.folder.path().join("over"), "").expect("the folder is ours");
        self.job.finish()
    }
}

/// The addresses on which a process listens for TCP connections, in its own network namespace.
pub fn listening_addresses(pid: Pid) -> Vec<SocketAddr> {
    const LISTENING: &str = "0A";
    let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).expect("the process is ours");
    let open: Vec<_> = descriptors.flatten().filter_map(|entry| fs::read_link(entry.path()).ok()).collect();
    let tables =
        ["tcp", "tcp6"].map(|name| fs::read_to_string(format!("/proc/{pid}/net/{name}")).unwrap_or_default());
    let rows = tables.iter().flat_map(|table| table.lines().skip(1));
    rows.map(|row| row.split_whitespace().collect::<Vec<_>>())
        .filter(|row| row[3] == LISTENING && open.contains(&format!("socket:[{}]", row[9]).into()))
        .map(|row| kernel_address(row[1]).expect("the kernel writes addresses in hexadecimal"))
        .collect()
}

fn kernel_address(text: &str) -> Option<SocketAddr> {
    let (ip, port) = text.split_once(':')?;
    let words = (0..ip.len()).step_by(8).filter_map(|at| u32::from_str_radix(&ip[at..at + 8], 16).ok());
    let bytes: Vec<u8> = words.flat_map(u32::to_ne_bytes).collect();
    let ip =
        <[u8; 4]>::try_from(&bytes[..]).map(Into::into).or(<[u8; 16]>::try_from(&bytes[..]).map(Into::into));
    Some(SocketAddr::new(ip.ok()?, u16::from_str_radix(port, 16).ok()?))
}

/// A number from a process's status file, such as `PPid`.
pub fn status_number(pid: Pid, field: &str) -> i32 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).expect("the process is alive");
    let value = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
    value.and_then(|value| value.trim().parse().ok()).expect("the field holds a number")
}
