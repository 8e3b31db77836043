//! One-sided communication.
//!
//! A rank reaches a target *directly*, by loads and stores, if it has the target's memory mapped. Otherwise it sends
//! commands from its `op_queue` to the target's `am_handler`, a task that carries out each origin's commands in order.
//! Within a host, a few accesses at a time go by `cross_memory` instead. Over a fabric, contiguous puts and gets are `remote`
//! reads and writes.
//! All ways meet in the target's `lock_words`, so they exclude each other as locks and accumulates require.

mod access;
pub mod alloc_mem;
mod am_handler;
mod atomic_op;
mod attached;
mod block;
mod create;
mod cross_memory;
mod epoch;
mod hints;
mod lock_words;
mod op_queue;
mod remote;
mod wire;
mod word;

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicUsize};

use lull_transport::RemoteKey;
use parking_lot::Mutex;

pub use access::{CompletesBy, TargetBuf};
pub use create::Memory;
pub use lock_words::LockKind;
pub use wire::INLINE;
pub use word::WordOp;

use crate::comm::Comm;
use crate::config::Info;
use crate::progress::{ProgressGuard, Request};
use crate::{Result, fail};
use alloc_mem::{Anchor, Lease, View};
use attached::Attached;
use block::Block;
use cross_memory::CrossMemory;
use lock_words::Control;
use op_queue::OpQueue;
use remote::Remote;

/// How a window got its memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Flavour {
    Created,
    Allocated,
    Shared,
    Dynamic,
}

/// One rank's memory in a window.
#[derive(Clone, Copy, Debug)]
pub struct Region {
    /// Where the caller has it mapped, or 0.
    pub address: usize,
    /// Its size in bytes.
    pub size: usize,
    /// The bytes in one step of a displacement.
    pub unit: usize,
}

/// Memory that the ranks of a communicator open to each other. Unless it is [freed](Self::free), it goes on
/// serving them until the job ends.
pub struct Window {
    shared: Arc<WinShared>,
    targets: Box<[Target]>,
    /// The targets that are not reached directly.
    distant: Box<[usize]>,
    /// Whether commands can pass between the caller and another rank, either way.
    has_distant_pairs: bool,
    /// That of the caller's memory, if it is registered with a fabric.
    key: Option<RemoteKey>,
    /// An [`epoch::Epoch`].
    epoch: AtomicU8,
    /// How many targets are locked one by one.
    locks: AtomicUsize,
    /// The targets of the access epoch that `start` opened.
    started: Mutex<Vec<usize>>,
    /// How many origins have yet to complete the exposure epoch, if one is open.
    exposure: Mutex<Option<usize>>,
    /// Counts the calls that a program might spin on.
    ticks: AtomicU32,
    /// Counts the first barriers.
    barriers: AtomicU8,
    hints: Mutex<Info>,
    handler: Mutex<Option<Request>>,
}

/// What a window shares with its active-message handler.
struct WinShared {
    comm: Comm,
    flavour: Flavour,
    own: Region,
    control: Control,
    /// The ranks on this host in order, each with its words, and the caller's index among them.
    local_peers: Vec<(usize, Control)>,
    local_rank: usize,
    attached: Mutex<Attached>,
    progress_guard: Mutex<Option<ProgressGuard>>,
    lease: Mutex<Option<Lease>>,
    /// For the memory that peers reach by its address, each with its start.
    anchors: Mutex<Vec<(usize, Anchor)>>,
    /// These keep its addresses valid. The block is there until the window is freed.
    block: Mutex<Option<Block>>,
    _views: Vec<View>,
}

struct Target {
    region: Region,
    /// Only a target that is reached directly has one.
    control: Option<Control>,
    /// The words of any target of this host.
    words: Option<Control>,
    /// The way to one of those that is not mapped.
    cross_memory: Option<CrossMemory>,
    /// The way to one whose memory is registered with a fabric.
    remote: Option<Box<Remote>>,
    /// An [`epoch::AccessState`].
    access: AtomicU8,
    op_queue: Mutex<OpQueue>,
}

impl Window {
    /// A communicator of its ranks, which is the window's own to send on.
    #[inline]
    pub fn comm(&self) -> &Comm {
        &self.shared.comm
    }

    /// How many ranks it has.
    #[inline]
    pub fn ranks(&self) -> usize {
        self.targets.len()
    }

    /// How it got its memory.
    pub fn flavour(&self) -> Flavour {
        self.shared.flavour
    }

    /// The caller's own memory.
    pub fn own(&self) -> Region {
        self.shared.own
    }

    /// A rank's memory.
    pub fn region(&self, rank: usize) -> Result<Region> {
        Ok(self.target(rank)?.region)
    }

    /// The memory of `rank` that the caller can load from and store to; without a rank, that of the first that gave any.
    pub fn mapped(&self, rank: Option<usize>) -> Result<Region> {
        if self.flavour() == Flavour::Dynamic {
            fail!(RmaFlavour, "the window is dynamic, so no memory of it is shared");
        }
        let mapped = |target: &Target| match target.region {
            region if target.control.is_some() && region.size > 0 => region,
            region => Region { address: 0, size: 0, ..region },
        };
        let first = || self.targets.iter().position(|target| target.region.size > 0).unwrap_or(0);
        Ok(mapped(self.target(rank.unwrap_or_else(first))?))
    }

    #[inline(always)]
    fn target(&self, rank: usize) -> Result<&Target> {
        #[cold]
        fn refuse<T>(rank: usize, ranks: usize) -> Result<T> {
            fail!(Rank, "rank {rank} does not exist; the window's ranks are 0 to {}", ranks - 1)
        }
        self.targets.get(rank).map_or_else(|| refuse(rank, self.ranks()), Ok)
    }
}
