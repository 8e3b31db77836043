//! Whether a rank's other threads could still end its wait, as far as `/proc` tells.
//!
//! A thread is *parked* if only another thread of its process can wake it, as with the idle workers of rayon, tokio and
//! OpenMP. If all are, and none has run between two samples, none will run again.

use std::fs;

use nix::libc;

use super::kernel::value;

/// The signals that the runtimes of Rust and C catch for themselves. A handler of any other might wake a thread.
const RUNTIME_SIGNALS: u64 = 1 << (libc::SIGBUS - 1) | 1 << (libc::SIGSEGV - 1) | 0b11 << 31;

/// What tokio registers the socket under on which its signal handlers would write.
const SIGNAL_TOKEN: &str = "1";

/// The threads of one process.
pub struct Threads {
    folder: String,
    ids: Vec<u64>,
}

impl Threads {
    /// Those of the process that has this thread.
    pub fn beside(id: u64) -> Option<Self> {
        let folder = format!("/proc/{id}");
        let entries = fs::read_dir(format!("{folder}/task")).ok()?;
        let ids = entries.map(|it| it.ok()?.file_name().to_str()?.parse().ok()).collect::<Option<_>>()?;
        Some(Self { folder, ids })
    }

    fn read(&self, file: &str) -> Option<String> {
        fs::read_to_string(format!("{}/{file}", self.folder)).ok()
    }

    /// The `status` of a thread, if that is asleep.
    fn sleeper(&self, id: u64) -> Option<String> {
        self.read(&format!("task/{id}/status")).filter(|status| status.contains("\nState:\tS"))
    }

    /// Whether all but those that `are_ignored` are asleep.
    pub fn are_asleep(&self, are_ignored: &[u64]) -> bool {
        self.ids.iter().all(|id| are_ignored.contains(id) || self.sleeper(*id).is_some())
    }

    /// How often those threads have left a core, if all are parked. The `leader` sleeps on the transports instead.
    pub fn switches_if_parked(&self, are_ignored: &[u64], leader: u64) -> Option<u64> {
        let switches = |&id: &u64| {
            let status = self.sleeper(id)?;
            let caught = status.lines().find_map(|line| line.strip_prefix("SigCgt:"))?;
            let has_handlers = u64::from_str_radix(caught.trim(), 16).ok()? & !RUNTIME_SIGNALS != 0;
            (!has_handlers && (id == leader || self.is_parked(id)?)).then_some(())?;
            Some(value(&status, "voluntary_ctxt_switches:")? + value(&status, "nonvoluntary_ctxt_switches:")?)
        };
        self.ids.iter().filter(|id| !are_ignored.contains(id)).map(switches).sum()
    }

    fn is_parked(&self, id: u64) -> Option<bool> {
        let text = self.read(&format!("task/{id}/syscall"))?;
        let mut words = text.split_whitespace();
        let call: libc::c_long = words.next()?.parse().ok()?;
        let mut argument = || u64::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok();
        let [first, second, third, timeout] = [argument()?, argument()?, argument()?, argument()?];
        #[cfg(target_arch = "x86_64")]
        let call = if call == libc::SYS_epoll_wait { libc::SYS_epoll_pwait } else { call };
        Some(match call {
            libc::SYS_futex => {
                let (operation, expected) = (second as i32, u64::from(third as u32));
                let waits =
                    matches!(operation & libc::FUTEX_CMD_MASK, libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET);
                // Joining a thread waits on a shared futex that holds its id.
                let is_private = operation & libc::FUTEX_PRIVATE_FLAG != 0 || self.ids.contains(&expected);
                waits && is_private && timeout == 0
            }
            libc::SYS_epoll_pwait => (timeout as i32) < 0 && self.watches_only_wakers(first as u32)?,
            _ => false,
        })
    }

    /// Whether an epoll has nothing but the descriptors by which an executor's threads wake each other.
    fn watches_only_wakers(&self, epoll: u32) -> Option<bool> {
        let is_waker = |entry: &str| {
            let words: Vec<_> = entry.split_whitespace().collect();
            let [descriptor, "events:", _, "data:", token, ..] = words[..] else { return None };
            let target = fs::read_link(format!("{}/fd/{descriptor}", self.folder)).ok()?;
            let target = target.to_str()?;
            Some(target == "anon_inode:[eventfd]" || token == SIGNAL_TOKEN && self.is_own_pair(target)?)
        };
        let info = self.read(&format!("fdinfo/{epoll}"))?;
        Some(info.lines().filter_map(|line| line.strip_prefix("tfd:")).all(|it| is_waker(it) == Some(true)))
    }

    /// Whether a descriptor's target is the first of a pair of sockets, of which the process has the second too.
    fn is_own_pair(&self, target: &str) -> Option<bool> {
        let inode: u64 = target.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok()?;
        // The line of a socket without a name ends with its inode.
        let (ending, second) = (format!(" {inode}"), format!("socket:[{}]", inode + 1));
        let mut targets =
            fs::read_dir(format!("{}/fd", self.folder)).ok()?.flat_map(|it| fs::read_link(it?.path()));
        Some(
            targets.any(|target| target.as_os_str() == second.as_str())
                && self.read("net/unix")?.lines().any(|line| line.ends_with(&ending)),
        )
    }
}
