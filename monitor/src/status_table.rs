//! The memory that a host's agent shares with its ranks: a [`RankStatus`] for each, followed by its trace records.

use std::fs::File;
use std::marker::PhantomData;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, fence};
use std::{env, io};

use bytemuck::{Pod, Zeroable};
use lull_shm_transport::{Mapping, SharedMemory};
use nix::fcntl::{FcntlArg, SealFlag, fcntl};

pub use crate::stream::{Stream, Traffic};
use crate::trace::Record;

/// Tells a rank where its status is, as `LAYOUT,DESCRIPTOR,OFFSET,RECORDS,JOB`.
pub const VARIABLE: &str = "LULL_STATUS_TABLE";
/// Raised whenever anything in this module or a [`Record`] changes. A rank that differs stays out of the table.
const LAYOUT: usize = 3;
const SEALS: SealFlag = SealFlag::F_SEAL_SHRINK.union(SealFlag::F_SEAL_GROW);

/// What a rank is doing, in [`RankStatus::activity`].
#[allow(missing_docs)]
pub mod activity {
    pub const ABSENT: u64 = 0;
    /// It computes, or its waits are too short to be shown.
    pub const RUNNING: u64 = 1;
    pub const POLLING: u64 = 2;
    pub const ASLEEP: u64 = 3;
    /// It was last seen in a tight loop of tests, which it may have left since.
    pub const TESTING: u64 = 4;
    pub const FINISHED: u64 = 5;
    /// It sleeps for a time, and no message wakes it.
    pub const NAPPING: u64 = 6;
    /// The thread that initialised is outside lull, and the wait snapshot is of another, which sleeps. No sample has it.
    pub const DELEGATED: u64 = 7;

    pub fn is_waiting(activity: u64) -> bool {
        matches!(activity, POLLING | ASLEEP | NAPPING | TESTING)
    }
}

/// One rank's part. The agent writes the fields that begin with `wants`, and `trace_read`; the rank writes the rest.
#[repr(C, align(128))]
pub struct RankStatus {
    /// One of [`activity`].
    pub activity: AtomicU64,
    /// Grows while the rank polls or tests.
    pub pulse: AtomicU64,
    /// The thread that initialised.
    pub thread: AtomicU64,
    /// How many of its threads are [`InternalThread`](super::InternalThread)s.
    pub internal_threads: AtomicU64,
    /// The ids of as many of those as are known and fit, and zeros.
    pub internal_ids: [AtomicU64; 6],
    /// The thread that sleeps on the transports beside others, or 0.
    pub leader: AtomicU64,
    /// Its wait mode, and one that it is to change to.
    pub mode: Published<ModeWords, 8>,
    #[allow(missing_docs)]
    pub wants_mode: Order<8>,
    /// The same for the index of its progress mode in `ProgressMode::ALL`.
    pub progress: AtomicU64,
    #[allow(missing_docs)]
    pub wants_progress: Order<1>,
    /// Where it sleeps, as `Doorbell::address` gives it, or zeros.
    pub doorbell: [AtomicU64; 3],
    /// Whether it is to keep its [`Times`], and to show even its short waits.
    pub wants_times: AtomicU64,
    /// When initialisation began and ended.
    pub init: [AtomicU64; 2],
    /// The thread's [`Schedule`](super::Schedule) at the end of that, if its times were wanted by then.
    pub schedule_at_init: Published<super::Schedule, 2>,
    /// How many trace records have been written.
    pub trace_written: AtomicU64,
    /// How many have been read.
    pub trace_read: AtomicU64,
    /// How many found no room.
    pub trace_lost: AtomicU64,
    /// The call that a traced rank is in, if its `began` is not 0.
    pub open_call: Published<Record, { size_of::<Record>() / 8 }>,
    /// From its latest wait that was shown.
    pub snapshot: Published<WaitSnapshot, { size_of::<WaitSnapshot>() / 8 }>,
    /// Kept while they are wanted.
    pub times: Published<Times, { size_of::<Times>() / 8 }>,
    /// From its latest wait that was shown, or from its end.
    pub counts: Published<Counts, { size_of::<Counts>() / 8 }>,
}

impl RankStatus {
    /// Whether it is yet to change a mode.
    #[inline]
    pub fn has_orders(&self) -> bool {
        self.wants_mode.is_pending() || self.wants_progress.is_pending()
    }
}

/// A wait mode, as `WaitMode::to_words` gives it.
pub type ModeWords = [u64; 8];

/// A value that the agent gives, and the rank takes.
#[repr(C)]
pub struct Order<const WORDS: usize> {
    is_pending: AtomicU64,
    value: Published<[u64; WORDS], WORDS>,
}

impl<const WORDS: usize> Order<WORDS> {
    /// Replaces any that has not been taken.
    pub fn give(&self, value: &[u64; WORDS]) {
        self.value.write(value);
        self.is_pending.store(1, Release);
    }

    #[inline]
    fn is_pending(&self) -> bool {
        self.is_pending.load(Relaxed) != 0
    }

    /// The value, if it is yet to be taken.
    pub fn peek(&self) -> Option<[u64; WORDS]> {
        self.value.read().filter(|_| self.is_pending())
    }

    /// Takes the value. If the agent is in the middle of giving another, that is for the next call.
    pub fn take(&self) -> Option<[u64; WORDS]> {
        (self.is_pending.swap(0, Acquire) != 0).then(|| self.value.read())?
    }
}

/// A rank's `Counters`, with times in nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
#[allow(missing_docs)]
pub struct Counts {
    pub polls: u64,
    pub yields: u64,
    pub naps: u64,
    pub sleeps: u64,
    pub wakeups: u64,
    pub waiting: u64,
    pub thread_wakeups: u64,
    pub thread_time: u64,
}

impl std::iter::Sum for Counts {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        let add = |sum: [u64; 8], next: [u64; 8]| std::array::from_fn(|at| sum[at].saturating_add(next[at]));
        bytemuck::cast(all.map(bytemuck::cast).fold([0; 8], add))
    }
}

/// A call's name, cut to fit and padded with zeros.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Name([u64; 4]);

impl Name {
    /// Cuts `text` to fit.
    pub fn new(text: &[u8]) -> Self {
        let mut name = Self::default();
        let length = text.len().min(size_of::<Self>());
        bytemuck::bytes_of_mut(&mut name)[..length].copy_from_slice(&text[..length]);
        name
    }

    /// Empty if it is not text.
    pub fn as_str(&self) -> &str {
        str::from_utf8(bytemuck::bytes_of(self)).unwrap_or_default().trim_end_matches('\0')
    }
}

/// Where a rank stood at one moment.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct WaitSnapshot {
    /// Counts the rank's wait snapshots. It makes a new one whenever it has been active in between.
    pub serial: u64,
    /// Not 0 if, as far as the progress engine knows, only a packet beyond those in the balance can end the wait.
    pub is_passive: u32,
    /// Not 0 once it has called for the end.
    pub is_finalizing: u32,
    /// Not 0 if no other thread of the program's has the means to call lull.
    pub is_confined: u64,
    /// The rank's share of a wrapping sum that is 0 if no packet is in flight.
    pub balance: u64,
    /// Its share of such a sum over the sockets that are open, which leaves out ranks that have exited.
    pub socket_balance: u64,
    /// Its share of such a sum over several jobs, which is 0 only if they are connected to no further one.
    pub foreign_balance: u64,
    /// Not 0 if a packet from another job could make it act.
    pub is_exposed: u32,
    /// Not 0 if packets wait for room in shared memory. One may finish its send by leaving, which takes none in return.
    pub is_backed_up: u32,
    #[allow(missing_docs)]
    pub messages_sent: u64,
    #[allow(missing_docs)]
    pub bytes_sent: u64,
    /// How many receives wait for a message.
    pub posted: u64,
    /// How many messages wait for a receive.
    pub unexpected: u64,
    /// The call that it is in.
    pub call: Name,
    /// A few things that it waits for, the latest first.
    pub awaited: [WaitItem; 3],
    /// The oldest message that waits for a receive.
    pub unreceived: WaitItem,
}

/// Something that a rank waits for, or a message that it has not received.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct WaitItem {
    /// One of the constants.
    pub kind: u32,
    /// The world rank, or `u32::MAX` for any.
    pub peer: u32,
    /// What it is part of.
    pub stream: Stream,
}

impl WaitItem {
    /// The item is empty.
    pub const NOTHING: u32 = 0;
    /// A message from the peer.
    pub const RECEIVE: u32 = 1;
    /// A send that waits for the peer's receive.
    pub const SEND: u32 = 2;
    /// A blocking send that waits for the peer to receive earlier messages.
    pub const CREDIT: u32 = 3;

    /// Marks a peer as a rank of another job.
    pub const FOREIGN: u32 = 1 << 31;

    /// Whether it is part of a collective call.
    pub fn is_collective(&self) -> bool {
        self.stream.is(Traffic::Collective) || self.stream.is(Traffic::NonBlockingCollective)
    }

    /// Whether it is part of the barrier that ends the job.
    pub fn is_finalize_barrier(&self) -> bool {
        self.stream.is(Traffic::Finalize)
    }

    /// The world rank at the other end, if it is one rank.
    pub fn peer(&self) -> Option<u32> {
        (self.kind != Self::NOTHING && self.peer < Self::FOREIGN).then_some(self.peer)
    }

    /// Such as "a message from rank 1 (tag 7, the world communicator)", unless the item is empty.
    pub fn describe(&self) -> Option<String> {
        let stream = self.stream.to_string();
        let (peer, stream) = match self.peer {
            u32::MAX => ("any rank".into(), stream),
            rank @ ..Self::FOREIGN => (format!("rank {rank}"), stream),
            // Only the job that has named a communicator can make sense of its context.
            marked => (
                format!("rank {} of another job", marked - Self::FOREIGN),
                format!("{}a communicator of both", stream.split("communicator").next().unwrap_or_default()),
            ),
        };
        match self.kind {
            Self::RECEIVE => Some(format!("a message from {peer} ({stream})")),
            Self::SEND => Some(format!("{peer} to receive its message ({stream})")),
            Self::CREDIT => Some(format!("{peer} to receive its backlog of earlier messages")),
            _ => None,
        }
    }
}

/// Nanoseconds spent in waits that have ended, and the clocks' readings at the start of one that has not, or 0.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
#[allow(missing_docs)]
pub struct Times {
    pub waiting: u64,
    pub waiting_since: u64,
    pub asleep: u64,
    pub asleep_since: u64,
    /// By the thread's CPU clock.
    pub waiting_cpu: u64,
    pub waiting_cpu_since: u64,
}

/// A value with one writer at a time, under a sequence lock.
#[repr(C)]
pub struct Published<T, const WORDS: usize> {
    /// Odd during a write.
    sequence: AtomicU64,
    words: [AtomicU64; WORDS],
    value: PhantomData<T>,
}

impl<T: Pod, const WORDS: usize> Published<T, WORDS> {
    /// Replaces the value. There is one writer at a time.
    pub fn write(&self, value: &T) {
        let odd = self.sequence.load(Relaxed) | 1;
        self.sequence.store(odd, Relaxed);
        fence(Release);
        store_words(&self.words, value);
        self.sequence.store(odd + 1, Release);
    }

    /// `None` if the writer is in the way, where it may even have been stopped.
    pub fn read(&self) -> Option<T> {
        (0..64).find_map(|_| {
            let before = self.sequence.load(Acquire);
            let value = load_words(&self.words);
            fence(Acquire);
            (before.is_multiple_of(2) && self.sequence.load(Relaxed) == before).then_some(value)
        })
    }
}

pub(super) fn store_words<T: Pod, const WORDS: usize>(words: &[AtomicU64; WORDS], value: &T) {
    words
        .iter()
        .zip(bytemuck::cast::<T, [u64; WORDS]>(*value))
        .for_each(|(word, value)| word.store(value, Relaxed));
}

pub(super) fn load_words<T: Pod, const WORDS: usize>(words: &[AtomicU64; WORDS]) -> T {
    bytemuck::cast(words.each_ref().map(|word| word.load(Relaxed)))
}

pub(super) type Cell = [AtomicU64; size_of::<Record>() / 8];

/// A rank's status and its ring of trace records, which is empty unless the job is traced.
#[derive(Clone, Copy)]
pub struct RankEntry<'a> {
    #[allow(missing_docs)]
    pub status: &'a RankStatus,
    pub(super) ring: &'a [Cell],
}

impl<'a> RankEntry<'a> {
    fn size(records: usize) -> usize {
        (size_of::<RankStatus>() + records * size_of::<Cell>()).next_multiple_of(align_of::<RankStatus>())
    }

    fn at(map: &'a Mapping, offset: usize, records: usize) -> Option<Self> {
        let start = map.as_ptr().wrapping_add(offset).cast::<RankStatus>();
        // SAFETY: it is aligned and inside the mapping, whose file cannot shrink, and consists of atomics.
        (start.is_aligned() && offset + Self::size(records) <= map.size()).then(|| unsafe {
            Self { status: &*start, ring: std::slice::from_raw_parts(start.add(1).cast(), records) }
        })
    }

    /// The calling rank's entry, if it has one in this `job`. The ranks of a job that a rank starts have none.
    pub fn inherited(job: &str) -> Option<RankEntry<'static>> {
        let address = env::var(VARIABLE).ok()?;
        let (numbers, _) = address.rsplit_once(',').filter(|&(_, its_job)| its_job == job)?;
        let numbers: Vec<u64> = numbers.split(',').map_while(|it| it.parse().ok()).collect();
        let [layout, descriptor, offset, records] = numbers.try_into().ok()?;
        let (descriptor, records) =
            (u16::try_from(descriptor).ok()?.into(), u32::try_from(records).ok()? as usize);
        // SAFETY: a closed descriptor only fails the call. The seals tell the table from whatever else a wrapper may
        // have opened under that number.
        let seals = fcntl(unsafe { BorrowedFd::borrow_raw(descriptor) }, FcntlArg::F_GET_SEALS).ok()?;
        if layout != LAYOUT as u64 || !SealFlag::from_bits_retain(seals).contains(SEALS) {
            return None;
        }
        // SAFETY: the launcher left it to the MPI library, and a process starts lull only once.
        let file = unsafe { File::from_raw_fd(descriptor) };
        static MAP: OnceLock<Mapping> = OnceLock::new();
        let map = SharedMemory::open(file).map(offset, Self::size(records)).ok()?;
        RankEntry::at(MAP.get_or_init(|| map), 0, records)
    }
}

/// The agent's end.
pub struct StatusTable {
    memory: SharedMemory,
    map: Mapping,
    records: usize,
}

impl StatusTable {
    /// For this many ranks, each with room for so many trace records. Memory is used only once it is written.
    pub fn new(ranks: usize, records: usize) -> io::Result<Self> {
        let size = ranks * RankEntry::size(records);
        let memory = SharedMemory::create("lull-status", size)?;
        fcntl(memory.file(), FcntlArg::F_ADD_SEALS(SEALS))?;
        Ok(Self { map: memory.map(0, size)?, memory, records })
    }

    /// What each rank must inherit.
    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.memory.file().as_fd()
    }

    /// The value of [`VARIABLE`] for the host's rank of this index, which has the descriptor under this number.
    pub fn address(&self, index: usize, descriptor: i32, job: &str) -> String {
        format!("{LAYOUT},{descriptor},{},{},{job}", index * RankEntry::size(self.records), self.records)
    }

    /// The entry of the host's rank of this index.
    pub fn entry(&self, index: usize) -> RankEntry<'_> {
        RankEntry::at(&self.map, index * RankEntry::size(self.records), self.records)
            .expect("the host has that rank")
    }
}
